"""What is kept of a survey between the draw and the answers. The field names are stored keys."""

from datetime import date
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, Field, model_validator

from faircore.data.options import DecisionColumn

PROBABILITY_DTYPE = np.dtype("<f4")


class Wave(BaseModel, frozen=True, ser_json_bytes="base64", val_json_bytes="base64"):
    """One draw.

    Attributes
    ----------
    ids
        The people drawn, in sorted order, which tells nothing about them.
    packed_probabilities
        The chance that this wave drew each of `SurveyFrame.ids`. It hints at a person's group.
    """

    drawn: date
    seed: int
    ids: tuple[str, ...] = Field(repr=False)
    packed_probabilities: bytes = Field(repr=False)

    @property
    def probabilities(self) -> np.ndarray:
        return np.frombuffer(self.packed_probabilities, PROBABILITY_DTYPE).astype(float)


class Survey(BaseModel, frozen=True):
    """A survey's design, and its answers so far.

    Attributes
    ----------
    name, file_hashes
        The data from which it was drawn, and the SHA-256 of each of its files.
    id_column, group_columns
        The headings of the list of people to ask.
    decision, digests
        The audited column, if any, and the result of `SurveyFrame.compute_digests` for it.
    frame_size
        The length of `SurveyFrame.ids`.
    answers
        For each person who replied, their text under each of `group_columns`.
    """

    version: Literal[1] = 1
    name: str
    file_hashes: frozenset[str]
    id_column: str
    group_columns: tuple[str, ...]
    decision: DecisionColumn | None
    digests: dict[str, str] = Field(repr=False)
    frame_size: int
    waves: tuple[Wave, ...] = Field(default=(), min_length=1)
    answers: dict[str, tuple[str, ...]] = Field(default={}, repr=False)

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if (
            any(len(wave.probabilities) != self.frame_size for wave in self.waves)
            or any(len(values) != len(self.group_columns) for values in self.answers.values())
            or not self.answers.keys() <= set(self.drawn_ids)
        ):
            raise ValueError(
                "`waves` or `answers` do not match `frame_size`, `group_columns` and the drawn ids."
            )
        return self

    @property
    def drawn_ids(self) -> list[str]:
        """The people of every wave."""
        return [*wave.ids for wave in self.waves]

    @property
    def returned_waves(self) -> list[Wave]:
        """The waves with an answer. Any other is still out, so its people have not declined."""
        return [wave for wave in self.waves if self.count_replies(wave)]

    @property
    def has_wave_out(self) -> bool:
        """Whether the last wave has no answer yet."""
        return not self.count_replies(self.waves[-1])

    def count_replies(self, wave: Wave) -> int:
        """Return how many of `wave` replied, including those who declined to give a group."""
        return len(self.answers.keys() & wave.ids)

    def compute_probabilities(self) -> np.ndarray:
        """Return each person's chance of being in `returned_waves`. A wave skips those drawn before."""
        returned, chances, undrawn = self.returned_waves, np.zeros(1), np.ones(1)
        for wave in self.waves:
            chances = chances + undrawn * wave.probabilities * (wave in returned)
            undrawn = undrawn * (1 - wave.probabilities)
        return chances
