"""Missingness patterns of crossed group columns.

A row that has a sex but no race can only belong to a crossed group of that sex.
"""

from dataclasses import dataclass

import numpy as np

from faircore.stats.contingency import UNKNOWN


@dataclass(frozen=True, eq=False)
class MissingPattern:
    """The incomplete rows that have the same subset of the group columns.

    Attributes
    ----------
    mask : bool, (n,)
        True for the rows with this pattern.
    answer_codes : (n,)
        Every row's combination of values in the observed columns, as a row index of `compatible`.
    compatible : bool, (answer_count, K)
        Whether each crossed group agrees with each combination.
    """

    mask: np.ndarray
    answer_codes: np.ndarray
    compatible: np.ndarray

    def condition_membership(self, membership: np.ndarray, row_indices: np.ndarray) -> np.ndarray:
        """Condition `membership[row_indices]` on the observed columns; all 0 if no group is compatible."""
        probabilities = membership[row_indices] * self.compatible[self.answer_codes[row_indices]]
        return probabilities / np.maximum(probabilities.sum(axis=1, keepdims=True), 1e-30)

    def count_compatible(self, row_indices: np.ndarray, sample_weights: np.ndarray) -> np.ndarray:
        """Sum `sample_weights` over the `row_indices` with this pattern that each group could hold, (K,)."""
        answer_counts = np.bincount(
            self.answer_codes[row_indices],
            self.mask[row_indices] * sample_weights[row_indices],
            len(self.compatible),
        )
        return answer_counts @ self.compatible


def build_missing_patterns(
    cell_codes: np.ndarray, cell_count: int, column_codes: np.ndarray, row_indices: np.ndarray
) -> list[MissingPattern]:
    """Partition the rows whose crossed group is missing by which group columns they have.

    Parameters
    ----------
    cell_codes : (n,)
        The crossed group, below `cell_count`. `UNKNOWN` if any column is missing.
    column_codes : (n, c)
        The code in each group column, or `UNKNOWN`.
    row_indices
        The rows that the patterns describe, in the order of their arrays.

    Returns
    -------
    list of MissingPattern
        Empty if every incomplete row lacks all the columns.
    """
    is_recorded = cell_codes != UNKNOWN
    # A cell with no recorded row gets a code that matches no answer.
    cell_answers = np.full((cell_count, column_codes.shape[1]), UNKNOWN - 1)
    cell_answers[cell_codes[is_recorded]] = column_codes[is_recorded]
    answers, is_missing = column_codes[row_indices], ~is_recorded[row_indices]
    column_bits = 2 ** np.arange(answers.shape[1])
    bitmasks = (answers != UNKNOWN) @ column_bits
    if not bitmasks[is_missing].any():
        return []
    patterns = []
    for bitmask in np.unique(bitmasks[is_missing]):
        is_observed = (bitmask & column_bits) > 0
        keys = np.zeros(len(answers), np.intp)
        for column in answers[:, is_observed].T:
            keys = keys * (int(column.max()) + 2) + column + 1
        _, first_rows, answer_codes = np.unique(keys, return_index=True, return_inverse=True)
        compatible = (answers[first_rows][:, None, is_observed] == cell_answers[None, :, is_observed]).all(
            axis=2
        )
        patterns.append(MissingPattern(is_missing & (bitmasks == bitmask), answer_codes, compatible))
    return patterns
