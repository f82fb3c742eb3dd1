"""The group × outcome × decision contingency table, and its rates. Undefined values are None or NaN."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from faircore.stats.suppression import MIN_CELL_SIZE

UNKNOWN = -1
"""The code of a missing outcome in `labels` and of a missing group in `groups`."""
MIN_GROUP_SIZE = 20
"""A group with fewer recorded members gets no firm verdict."""

Measure = Literal["dp_gap", "eo_gap"]
"""Demographic parity (selection rates) or equal opportunity (true positive rates)."""
BaseMeasure = Literal[Measure, "fp_gap"]
"""A selection rate in one slice of the outcomes: each `Measure`, or among the unfavourable outcomes."""
ErrorMeasure = Literal["fn_gap", "fp_gap"]
"""The rate of refusals among favourable outcomes, and of selections among unfavourable ones."""
GapMeasure = Literal[Measure, "refusal_gap", ErrorMeasure]
"""What an audit compares: each `BaseMeasure`, and each key of `COMPLEMENTS`."""
OUTCOME_SLICES: frozendict[BaseMeasure, slice] = frozendict(
    {"dp_gap": slice(0, 3), "eo_gap": slice(1, 2), "fp_gap": slice(0, 1)}
)
"""The part of a contingency table's outcome axis that each measure counts."""
COMPLEMENTS: frozendict[GapMeasure, BaseMeasure] = frozendict({"refusal_gap": "dp_gap", "fn_gap": "eo_gap"})
"""The measures that are refusal rates, each with the selection rate that it complements."""


def get_base_measure(measure: GapMeasure) -> BaseMeasure:
    """Return the `BaseMeasure` that counts the same rows as `measure`."""
    return cast(BaseMeasure, COMPLEMENTS.get(measure, measure))


def get_measure_rows(labels: np.ndarray) -> dict[BaseMeasure, np.ndarray]:
    """Return the indices of the rows that each measure counts."""
    return {
        "dp_gap": np.arange(len(labels)),
        "eo_gap": np.flatnonzero(labels == 1),
        "fp_gap": np.flatnonzero(labels == 0),
    }


class Rate(NamedTuple):
    """A binomial proportion, `selected` out of `total`. Estimated counts may be fractional."""

    selected: float
    total: float

    @property
    def value(self) -> float:
        """The proportion, or NaN if `total` is 0."""
        return self.selected / self.total if self.total > 0 else np.nan

    @property
    def smoothed(self) -> float:
        """The posterior mean under the Jeffreys prior, which is never 0 or 1."""
        return (self.selected + 0.5) / (self.total + 1)

    def scale(self, factor: float) -> Rate:
        """Multiply both counts by `factor`."""
        return Rate(self.selected * factor, self.total * factor)

    def to_complement(self) -> Rate:
        """Return the rate of the opposite decision."""
        return Rate(self.total - self.selected, self.total)


type RatePair = tuple[Rate, Rate]
"""The rates of a group and of its reference."""


@dataclass(frozen=True, eq=False)
class ContingencyTable:
    """Row counts by group, outcome and decision. Every property has shape (K + 1,), unknown group last.

    Attributes
    ----------
    cells : (K + 1, 3, 2)
        Indexed by [group, outcome, decision]. The last group and the last outcome hold missing values, so
        `UNKNOWN` indexes both.
    """

    cells: np.ndarray

    @classmethod
    def from_decisions(
        cls,
        decisions: np.ndarray,
        labels: np.ndarray | None,
        *,
        groups: np.ndarray,
        group_count: int,
        sample_weights: np.ndarray | None = None,
    ) -> Self:
        """Cross-tabulate rows.

        Parameters
        ----------
        decisions : bool, (n,)
            True where the decision is favourable.
        labels : (n,) or None
            1, 0 or `UNKNOWN`. None if no outcome is known.
        groups : (n,)
            Codes below `group_count`, or `UNKNOWN`.
        sample_weights : (n,) or None
            If given, each cell is the sum of its rows' weights.
        """
        outcomes = 2 if labels is None else labels % 3
        flat_indices = (groups.astype(np.intp) % (group_count + 1)) * 6 + outcomes * 2 + decisions
        return cls(np.bincount(flat_indices, sample_weights, (group_count + 1) * 6).reshape(-1, 3, 2))

    @property
    def group_sizes(self) -> np.ndarray:
        return self.cells.sum(axis=(1, 2))

    @property
    def selected_counts(self) -> np.ndarray:
        return self.cells[:, :, 1].sum(axis=1)

    @property
    def selection_rate(self) -> np.ndarray:
        return divide_or_nan(self.selected_counts, self.group_sizes)

    @property
    def true_positive_rate(self) -> np.ndarray:
        return divide_or_nan(self.cells[:, 1, 1], self.cells[:, 1].sum(axis=1))

    @property
    def false_positive_rate(self) -> np.ndarray:
        return divide_or_nan(self.cells[:, 0, 1], self.cells[:, 0].sum(axis=1))

    @property
    def precision(self) -> np.ndarray:
        return divide_or_nan(self.cells[:, 1, 1], self.cells[:, :2, 1].sum(axis=1))

    @property
    def supports_error_rates(self) -> bool:
        """Whether every decision that occurs has at least one known outcome."""
        pooled = self.cells.sum(axis=0)
        return bool(np.all(pooled[:2].any(axis=0) == pooled.any(axis=0)))

    def get_rates(self, measure: BaseMeasure) -> list[Rate]:
        """Return the rate that `measure` compares for each group, unknown last."""
        decision_counts = self.cells[:, OUTCOME_SLICES[measure]].sum(axis=1).tolist()
        return [Rate(selected, refused + selected) for refused, selected in decision_counts]

    def compute_gap(self, rates: np.ndarray) -> float | None:
        """Apply `compute_max_gap` to the (K + 1,) `rates` of the known, non-empty groups."""
        return compute_max_gap(rates[:-1][self.group_sizes[:-1] > 0])


def compute_max_gap(rates: ArrayLike) -> float | None:
    """Return the highest rate minus the lowest, or None if there are under two rates or any is NaN."""
    return to_finite_float(np.ptp(np.asarray(rates, float))) if np.size(rates) > 1 else None


def select_comparable_groups(sizes: ArrayLike) -> list[int]:
    """Return the indices of the groups over which a maximum gap is taken.

    These are the groups of at least `MIN_GROUP_SIZE` or, if there are under two, of at least `MIN_CELL_SIZE`.
    """
    sizes = np.asarray(sizes)
    min_size = MIN_GROUP_SIZE if np.sum(sizes >= MIN_GROUP_SIZE) > 1 else MIN_CELL_SIZE
    return np.flatnonzero(sizes >= min_size).tolist()


def sum_by_code(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Sum the rows of `values`, (n, c), that share a code. The result is (codes.max() + 1, c)."""
    return np.column_stack([np.bincount(codes, column) for column in values.T])


def group_indices_by_code(codes: np.ndarray) -> list[np.ndarray]:
    """Return the row indices of each code from 0 to `codes.max()`."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


def divide_or_nan(numerator: np.ndarray | float, denominator: np.ndarray | float) -> np.ndarray:
    """Divide elementwise, giving NaN where `denominator` is 0."""
    return np.divide(numerator, np.where(np.equal(denominator, 0), np.nan, denominator))


def to_finite_float(value: np.ndarray | float) -> float | None:
    """Convert a scalar to `float`, or to None if it is NaN or infinite."""
    return float(value) if np.isfinite(value) else None
