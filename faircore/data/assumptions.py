"""Assumptions made in reading a file, as data. `faircore.audit.assumptions` tests them on the verdict."""

from typing import Any, Literal

from pydantic import BaseModel

from faircore.data.options import DecisionColumn, ReadOptions, validate_options
from faircore.errors import InputError

type Trigger = Literal["any_change", "gap_change", "new_gap"]


class Reading(BaseModel, frozen=True):
    """One way to read a file, and the options that state it.

    Attributes
    ----------
    description
        A clause such as "'NA' is a group". It quotes no rare value, so it is safe in a report.
    changes
        Fields of `ReadOptions` or `DecisionColumn`. A sequence extends the present value, a mapping updates
        it, and a scalar replaces it. They may quote rare values.
    trigger
        For an alternative, the difference from the applied reading that raises a question. "any_change": any
        other verdict or worst-off group. "gap_change": the same, except between "within" and "cannot_tell",
        which a change in the number of groups causes by chance. "new_gap": only a flagged gap that the
        applied reading lacks, significant after correcting for the number of such alternatives.
    """

    description: str
    changes: dict[str, Any]
    trigger: Trigger = "any_change"

    @property
    def read_fields(self) -> set[str]:
        """The fields of `ReadOptions` in `changes`."""
        return self.changes.keys() - DecisionColumn.model_fields.keys()

    def apply_to[Options: (ReadOptions, DecisionColumn)](self, options: Options) -> Options:
        """Return `options` with those `changes` that are among its fields."""
        values: dict[str, Any] = dict(options)
        for name in self.changes.keys() & values.keys():
            present: Any = values[name]
            change: Any = self.changes[name]
            if isinstance(present, tuple) and isinstance(change, tuple | list):
                change = tuple(dict.fromkeys((*present, *change)))
            values[name] = present | change if isinstance(present, dict) else change
        return validate_options(type(options), values)


class Assumption(BaseModel, frozen=True):
    """A reading that no option states, and its plausible alternatives, the most plausible first.

    `kind` is a stable identifier. Once any of the readings is applied to the options, the generator must
    not propose the assumption again.
    """

    kind: str
    column: str | None = None
    applied: Reading
    alternatives: tuple[Reading, ...] = ()


class ReadingError(InputError):
    """The file is ambiguous whatever the verdict. Applying any of `readings` to the options resolves it."""

    def __init__(self, message: str, readings: tuple[Reading, ...] = ()) -> None:
        super().__init__(message)
        self.readings = readings
