"""Detect the columns of a share table that overlap other columns."""

import re

import numpy as np

from faircore.data.reading.proxies.alignment import get_canonical_label

MIN_ROW_COUNT = 3
MAX_SAMPLE_SIZE = 2000
MIN_COVERED_FRACTION = 0.8
"""The fraction of a subtotal that its parts must cover in a typical row. Small groups may have no column."""
MIN_PARTIAL_ROW_COUNT = 10
"""In fewer rows, only an exact sum is evidence."""
ROUNDING_TOLERANCE = 0.02


def find_subtotals(groups: tuple[str, ...], numbers: np.ndarray) -> dict[int, list[int]]:
    """Return the index of each subtotal among `groups`, with the indices of the columns that it includes.

    A subtotal is the sum of two or more other columns of `numbers`, (rows, groups), in every row. With a
    third column, "Not X" beside "X" is one whatever the numbers, since those two include everyone.
    """
    numbers = np.nan_to_num(numbers)
    numbers = numbers[numbers.any(axis=1)]
    sample = numbers[:: len(numbers) // MAX_SAMPLE_SIZE + 1]
    subtotals = {
        index: parts
        for index in range(len(groups))
        if len(sample) >= MIN_ROW_COUNT and len(parts := _find_parts(sample, index)) > 1
    }
    labels = {
        index: get_canonical_label(group) for index, group in enumerate(groups) if index not in subtotals
    }
    for index in labels:
        negation = re.fullmatch(r"no[nt][\W_]*(.+)", groups[index], re.IGNORECASE)
        if negation and len(labels) > 2 and (negated := get_canonical_label(negation[1])) in labels.values():
            subtotals[index] = [other for other in labels if other != index and labels[other] != negated]
    return subtotals


def _find_parts(numbers: np.ndarray, index: int) -> list[int]:
    """Subtract each column that fits, largest first. Return them if little of column `index` remains."""
    totals = numbers[:, index]
    is_integral = np.all(numbers % 1 == 0)
    tolerances = ROUNDING_TOLERANCE * totals + (1 if is_integral else 0.005 * numbers.sum(axis=1))
    remainders, parts = totals.copy(), []
    for other in np.argsort(-numbers.sum(axis=0)).tolist():
        if (
            other != index
            and numbers[:, other].any()
            and np.all(remainders - numbers[:, other] >= -tolerances)
        ):
            remainders -= numbers[:, other]
            parts.append(other)
    is_exact = np.all(remainders <= tolerances)
    # Shares that sum to a whole leave no room for a subtotal, however large one group is.
    is_whole = any(np.allclose(numbers.sum(axis=1), scale, rtol=ROUNDING_TOLERANCE) for scale in (1, 100))
    is_covered = np.mean(remainders <= (1 - MIN_COVERED_FRACTION) * totals) > 0.5
    is_partial = is_covered and not is_whole and len(numbers) >= MIN_PARTIAL_ROW_COUNT
    return sorted(parts) if is_exact or is_partial else []
