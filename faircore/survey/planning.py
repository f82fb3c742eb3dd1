"""Plan a survey's size, and draw its people."""

from copy import replace
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
from pydantic import BaseModel

from faircore.audit.inputs import AuditInput
from faircore.audit.options import AuditOptions
from faircore.data.reading.parsing.categories import take_by_code
from faircore.errors import InputError
from faircore.formatting import format_people
from faircore.stats.suppression import MIN_CELL_SIZE
from faircore.survey.chances import simulate_verdicts
from faircore.survey.design import PROBABILITY_DTYPE, Survey, Wave
from faircore.survey.frame import SurveyFrame
from faircore.survey.targets import Target, list_targets

UNIFORM_SHARE = 0.2
"""The share of a wave that is spread evenly, because the membership model can be wrong."""
DEFAULT_RESPONSE_RATE = 0.7
PLANNED_SIZES = (50, 100, 150, 200, 300, 400, 600, 800, 1000, 1500, 2000, 3000, 5000, 10_000)
MAX_PLANNED_ROWS = 20_000
MIN_GAIN_PER_PERSON = 0.0003
"""The recommended size is that beyond which each further person adds less than this to the chance."""


class SurveyPlan(BaseModel, frozen=True):
    """The chance of a settled verdict against the number asked.

    Attributes
    ----------
    chances
        By increasing number asked, the chance of any verdict other than "cannot_tell". It is an average over
        the gaps that the present audit leaves plausible.
    population_size
        The number of people who can still be drawn.
    assumes_groups
        Whether the data shows under two groups, so that the plan assumes `targets.ASSUMED_SHARES`.
    """

    chances: dict[int, float]
    recommended_size: int
    response_rate: float
    population_size: int
    assumes_groups: bool


@dataclass(frozen=True, eq=False)
class SurveyPlanner:
    """The slow part of planning and drawing, which no size, seed or response rate affects.

    Attributes
    ----------
    survey
        The waves so far.
    shares : (p,)
        Each of `frame.ids`' share of a wave: 0 for someone who is not audited.
    sort_keys : (p,)
        The order in which people are laid out for systematic sampling: by decision, then by likely group.
    response_rate
        The share of the earlier waves who gave a group, or else `DEFAULT_RESPONSE_RATE`.
    """

    survey: Survey
    frame: SurveyFrame
    targets: list[Target]
    shares: np.ndarray
    sort_keys: np.ndarray
    response_rate: float

    @classmethod
    def from_input(
        cls, audit_input: AuditInput, options: AuditOptions, survey: Survey | None = None
    ) -> SurveyPlanner:
        """Score everyone with a missing group by |influence on the gaps| × √(p (1 − p)).

        Parameters
        ----------
        audit_input
            Its graph must already have the answers of `survey`, from `add_answers`.
        survey
            The earlier waves, if any.

        Raises
        ------
        InputError
            If too few people can be asked.
        """
        graph = audit_input.graph
        if graph.encoding and (graph.encoding.choices.count or graph.encoding.choices.decision_count):
            raise InputError("A table of counts names nobody to ask. Use a file with a row for each person.")
        frame = SurveyFrame.from_graph(graph)

        def sum_by_person(row_indices: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
            by_row = np.bincount(row_indices, values, graph.node_count)
            return np.bincount(frame.person_codes, by_row[frame.row_indices], len(frame.ids))

        row_counts = sum_by_person(audit_input.row_indices)
        if (count := np.count_nonzero(row_counts)) < MIN_CELL_SIZE:
            raise InputError(
                f"A survey needs at least {MIN_CELL_SIZE} people with a decision, an id and no recorded "
                f"group, and {graph.metadata.name} has {count}."
            )
        targets = list_targets(audit_input, options, frame.codes_by_row)
        variances = np.zeros(graph.node_count)
        for target in targets:
            for contrast in target.contrasts:
                row_variances = target.compute_variances(contrast)
                # Normalising keeps a small group's comparison from taking the whole sample.
                variances[target.row_indices] += row_variances / max(row_variances.sum(), 1e-300)
        scores = sum_by_person(np.arange(graph.node_count), np.sqrt(variances))
        targeted, uniform = scores / max(scores.sum(), 1e-300), (row_counts > 0) / count
        shares = (1 - UNIFORM_SHARE) * targeted + UNIFORM_SHARE * uniform
        lead = targets[0]
        sort_keys = sum_by_person(
            lead.row_indices, 2 * lead.decisions + lead.membership[:, lead.contrasts[0].group]
        )
        waves = graph.survey.waves if graph.survey else ()
        response_rate = sum(wave.answered for wave in waves) / max(sum(wave.asked for wave in waves), 1)
        return cls(
            survey or frame.start_survey(audit_input.get_decision_column(options)),
            frame,
            targets,
            shares,
            sort_keys / np.maximum(row_counts, 1),
            response_rate or DEFAULT_RESPONSE_RATE,
        )

    @property
    def population_size(self) -> int:
        """The number of people who can still be drawn."""
        return int(np.count_nonzero(self.shares[self._is_undrawn]))

    def compute_plan(self, response_rate: float | None = None, extra_size: int | None = None) -> SurveyPlan:
        """Simulate the next wave at each of `PLANNED_SIZES`, and at `extra_size`.

        `response_rate` is by default that of the earlier waves, or else `DEFAULT_RESPONSE_RATE`.
        """
        waves, population_size = self.survey.returned_waves, self.population_size
        if response_rate is None:
            response_rate = self.response_rate
        if not 0 < response_rate <= 1:
            raise InputError(
                f"The response rate (--response-rate) must be above 0 and at most 1, not {response_rate:g}."
            )
        if not population_size:
            raise InputError("Everyone with no recorded group has been drawn already.")
        sizes = sorted({min(size, population_size) for size in (*PLANNED_SIZES, extra_size or 0) if size > 0})
        earlier = self.survey.compute_probabilities() if waves else np.zeros(len(self.shares))
        scales, is_flagged, is_within = np.array(list(map(self._compute_scale, sizes))), [], []
        for target in self.targets:
            # The rows are in random order, so the first of them stand for all.
            codes = self.frame.codes_by_row[target.row_indices[:MAX_PLANNED_ROWS]]
            shares, previous = (take_by_code(values, codes, 0) for values in (self.shares, earlier))
            combined = previous + (1 - previous) * np.minimum(np.outer(scales, shares), 1)
            flagged, within = simulate_verdicts(target, combined, previous if waves else None, response_rate)
            is_flagged.append(flagged)
            is_within.append(within)
        is_settled = np.any(is_flagged, axis=0) | np.all(is_within, axis=0)
        chances = np.maximum.accumulate(is_settled.mean(axis=0))  # Any decrease is simulation error.
        return SurveyPlan(
            chances=dict(zip(sizes, chances.tolist(), strict=True)),
            recommended_size=sizes[np.argmax(chances - MIN_GAIN_PER_PERSON * np.array(sizes))],
            response_rate=response_rate,
            population_size=population_size,
            assumes_groups=self.targets[0].is_assumed,
        )

    def draw_wave(self, size: int, seed: int = 0) -> Survey:
        """Return the survey with one more wave, of `size` people or of all who are left.

        It is a systematic sample with unequal probabilities, so its size is exact and each decision and each
        likely group gets its share.
        """
        if size < MIN_CELL_SIZE or seed < 0:
            raise InputError(
                f"Ask at least {format_people(MIN_CELL_SIZE)} (--size), with a seed of 0 or more (--seed)."
            )
        size, rng = min(size, self.population_size), np.random.default_rng([seed, len(self.survey.waves)])
        probabilities = np.minimum(self.shares * self._compute_scale(size), 1)
        order = rng.permutation(np.flatnonzero(self._is_undrawn & (probabilities > 0)))
        order = order[np.argsort(self.sort_keys[order].round(3), kind="stable")]
        boundaries = np.cumsum(probabilities[order])
        drawn = order[np.searchsorted(boundaries[:-1], rng.random() + np.arange(size), side="right")]
        wave = Wave(
            drawn=date.today(),
            seed=seed,
            ids=self.frame.ids[np.unique(drawn)].tolist(),
            packed_probabilities=probabilities.astype(PROBABILITY_DTYPE).tobytes(),
        )
        return replace(self.survey, waves=(*self.survey.waves, wave))

    @cached_property
    def _is_undrawn(self) -> np.ndarray:
        is_undrawn = np.ones(len(self.shares), bool)
        is_undrawn[np.searchsorted(self.frame.ids, np.array(self.survey.drawn_ids, str))] = False
        return is_undrawn

    @cached_property
    def _descending_shares(self) -> np.ndarray:
        return -np.sort(-self.shares[self._is_undrawn & (self.shares > 0)])

    def _compute_scale(self, size: int) -> float:
        """Return the factor at which `shares`, capped at 1, sum to `size` over those not yet drawn."""
        shares = self._descending_shares
        # If the first k shares are capped, the rest take this scale. The largest is the consistent one.
        scales = (size - np.arange(size)) / (shares[size:].sum() + np.cumsum(shares[:size][::-1])[::-1])
        return float(scales.max(initial=0))
