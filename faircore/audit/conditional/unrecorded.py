"""Find the parts of a file, such as a site or a period, in which almost nobody's group is recorded."""

import re
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import bdtr

from faircore.audit.conditional.covariates import Strata
from faircore.audit.group_statistics import GroupStatistics
from faircore.data.reading.columns.nonresponse import REFUSAL_PHRASES, is_nonresponse
from faircore.data.reading.parsing.categories import normalize_value
from faircore.stats.contingency import MIN_GROUP_SIZE
from faircore.stats.suppression import MIN_CELL_SIZE

MAX_RELATIVE_RESPONSE_RATE = 0.1
"""The estimate of missing groups floors its propensities at this fraction, so cannot represent such rows."""
MAX_NONRESPONDENT_SHARE = 0.1
"""The largest share of rows with a blank or unknown value that is attributed to individual nonresponse."""


@dataclass(frozen=True, eq=False)
class UnrecordedPart:
    """The `row_count` rows in which `column` is one of `values`. `recorded_count` of them have a group."""

    statistics: GroupStatistics
    column: str
    values: tuple[str, ...]
    row_count: int
    recorded_count: int


def find_unrecorded_part(
    statistics: GroupStatistics, strata: Strata, sizes: np.ndarray, alpha: float
) -> UnrecordedPart | None:
    """Return the values whose response rate is significantly low, and a small fraction of the other rows'.

    Parameters
    ----------
    sizes : (len(strata.names), K + 1)
        The number of rows by value and group, with the unknown group last.
    alpha
        The error rate over all of the column's values.
    """
    totals, recorded = sizes.sum(axis=1), sizes[:, :-1].sum(axis=1)
    if np.array_equal(recorded, totals) or np.array_equal(recorded, sizes[:, :-1].max(axis=1)):
        # If no value has two groups, the column identifies people or their groups, and not a part.
        return None
    people_per_row = statistics.person_count / statistics.overall_rate.total
    other_rates = (recorded.sum() - recorded) / np.maximum(totals.sum() - totals, 1)
    is_testable = totals * people_per_row >= MIN_CELL_SIZE
    codes = np.flatnonzero(is_testable & (recorded < MAX_RELATIVE_RESPONSE_RATE * other_rates * totals))
    p_values = bdtr(
        np.ceil(recorded[codes] * people_per_row),
        (totals[codes] * people_per_row).astype(int),
        recorded.sum() / totals.sum(),
    )
    significant = [
        code
        for code in codes[p_values * is_testable.sum() <= alpha]
        if not _is_individual_nonresponse(normalize_value(strata.names[code]), totals[code] / totals.sum())
    ]
    row_count = int(totals[significant].sum())
    if row_count * people_per_row < MIN_GROUP_SIZE:
        return None
    values = tuple(strata.names[code] for code in significant)
    return UnrecordedPart(statistics, strata.column, values, row_count, int(recorded[significant].sum()))


def _is_individual_nonresponse(key: str, share: float) -> bool:
    """Return whether `key` is a refusal to answer, which is self-reported, or unknown in a small `share`."""
    return is_nonresponse(key) and bool(share <= MAX_NONRESPONDENT_SHARE or re.search(REFUSAL_PHRASES, key))
