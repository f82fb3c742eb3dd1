"""The options of an audit."""

import math
from collections.abc import Hashable
from typing import Any, Literal, Self

from pydantic import BaseModel

from faircore.data.options import DecisionColumn, StringTuple, validate_options
from faircore.errors import InputError

FOUR_FIFTHS = 0.8
DEFAULT_REFUSAL_LIMIT = 1.5
"""This project's default. Unlike the four-fifths rule, it has no legal source."""

AuditStandard = Literal["nyc-144"]
Period = Literal["day", "month", "quarter", "year"]


class AuditOptions(BaseModel, frozen=True):
    """Audit options, shared by the dashboard, the command line and Python, and stored with a study.

    Attributes
    ----------
    decision
        The column of decisions or scores to audit.
    threshold, lower_is_favourable
        A score at or above `threshold` is favourable, or at or below it with `lower_is_favourable`.
    limit
        The lowest acceptable ratio between two groups' selection rates.
    refusal_limit
        The highest acceptable ratio between two groups' refusal rates. It applies where refusal is the
        rarer decision.
    reference
        The reference groups, at most one for each group column, as "name" or "column=name".
    by
        The columns to stratify by. Several columns are crossed.
    period
        The period into which the dates in `by` are binned. If None, it depends on their range.
    control
        The columns to adjust for by logistic regression.
    standard, leave_out_small
        The legal standard whose tables are reported, and whether its impact ratios exclude categories
        with under 2% of the rows.
    """

    decision: DecisionColumn | None = None
    threshold: float | None = None
    lower_is_favourable: bool = False
    limit: float = FOUR_FIFTHS
    refusal_limit: float = DEFAULT_REFUSAL_LIMIT
    reference: StringTuple = ()
    by: StringTuple = ()
    period: Period | None = None
    control: StringTuple = ()
    standard: AuditStandard | None = None
    leave_out_small: bool = False

    @classmethod
    def from_column(
        cls,
        name: str,
        selected: Any = (),
        undecided: Any = (),
        *,
        refused: Any = (),
        threshold: float | None = None,
        **fields: Any,
    ) -> Self:
        """Build validated options for the column `name`, which holds scores if `threshold` is given."""
        column = validate_options(
            DecisionColumn,
            {
                "name": name,
                "selected": selected,
                "refused": refused,
                "undecided": undecided,
                "is_score": threshold is not None,
            },
        )
        options = cls().replace(decision=column, threshold=threshold, **fields)
        options.validate_limits()
        return options

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with `changes` applied."""
        return validate_options(type(self), dict(self) | changes)

    @property
    def statistics_key(self) -> Hashable:
        """The options that `compute_statistics` reads, as a cache key for its result."""
        return (
            self.decision,
            self.threshold,
            self.lower_is_favourable,
            self.by,
            self.period,
            self.control,
            self.standard,
        )

    def validate_limits(self) -> None:
        """Raise `InputError` if `limit` or `refusal_limit` is out of range."""
        if not 0 < self.limit <= 1:
            raise InputError(
                f"The limit (--limit) must be a ratio above 0 and at most 1, such as 0.8, not {self.limit:g}."
            )
        if not 1 <= self.refusal_limit < math.inf:
            raise InputError(
                "The limit on refusals (--refusal-limit) must be a ratio of 1 or more, such as 1.5, "
                f"not {self.refusal_limit:g}."
            )
