"""Detect feature columns that copy a group column or leak the outcome.

These checks are the only code that compares features with the groups and outcomes of all rows.
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from faircore.data.graph import Grouping, cross_groupings
from faircore.data.reading.encoding import ParsedColumn
from faircore.data.reading.parsing.categories import CategoricalColumn
from faircore.data.schema import DataWarning
from faircore.formatting import quote_value
from faircore.stats.contingency import UNKNOWN

GROUP_COPY_THRESHOLD, OUTCOME_LEAK_THRESHOLD, WARNING_THRESHOLD = 0.9, 0.95, 0.8
"""The values of `measure_leakage` from which a column is left out, or only warned of."""
MAX_NUMERIC_CATEGORIES = 50
"""A numeric column with at most this many distinct values is also tested as categorical."""
MAX_DIRECT_RANK = 1000
"""Non-negative integers below this serve as their own ranks."""
MIN_ONE_SIDED_COVERAGE = 0.8
"""A column that is constant within one outcome leaks if it differs for this fraction of the other."""
SAMPLE_SIZE, SAMPLING_MARGIN = 30_000, 0.2
MIN_PARTITION_COUNT = 500
"""With fewer possible partitions of the rows than this, a column could match a class by chance."""


class LeakageTarget:
    """The groups or the outcomes that a column may leak, as class `codes` that may be `UNKNOWN`."""

    def __init__(self, codes: np.ndarray) -> None:
        self.codes, self.class_count = codes, int(codes.max(initial=0)) + 1
        known_rows = np.flatnonzero(codes != UNKNOWN)
        self.row_subsets = [known_rows]
        if len(known_rows) > SAMPLE_SIZE:  # A seeded sample comes first, and is enough to rule out leakage.
            sample = np.random.default_rng(0).choice(known_rows, SAMPLE_SIZE, replace=False)
            self.row_subsets.insert(0, np.sort(sample))

    def tabulate_column(self, column: ParsedColumn, row_indices: np.ndarray) -> np.ndarray:
        """Count rows by value and class. Row 0 counts missing values, and numbers follow in order."""
        if isinstance(column.content, CategoricalColumn):
            value_codes = column.content.codes[row_indices]
        else:
            value_codes = _rank_numbers(column.content[row_indices])
        cells = (value_codes + 1) * self.class_count + self.codes[row_indices]
        cell_count = (value_codes.max(initial=0) + 2) * self.class_count
        return np.bincount(cells, minlength=cell_count).reshape(-1, self.class_count)


class LeakageDetector:
    """Tests columns against each group column, the crossed groups, and the outcome."""

    def __init__(self, groupings: Sequence[Grouping], labels: np.ndarray | None) -> None:
        if len(groupings) > 1:
            groupings = [*groupings, cross_groupings(groupings)]
        self._group_targets = {grouping.column: LeakageTarget(grouping.codes) for grouping in groupings}
        self._outcome_target = None if labels is None else LeakageTarget(labels)

    def check_column(self, column: ParsedColumn, *, is_forced: bool) -> tuple[str | None, list[DataWarning]]:
        """Return the reason to exclude `column`, or None, and any warning. `is_forced` prevents exclusion."""
        scores = {name: measure_leakage(column, target) for name, target in self._group_targets.items()}
        group_column = max(scores, key=scores.__getitem__, default="")
        group_score = scores.get(group_column, 0)
        outcome_score = (
            measure_leakage(column, self._outcome_target, is_outcome=True) if self._outcome_target else 0
        )
        action = "It is in use." if is_forced else "It is left out unless you put it back."
        reason = None
        if group_score >= GROUP_COPY_THRESHOLD:
            code, reason = "group_copy", "copy of the group"
            problem = f"is as good as a copy of {quote_value(group_column)}. {action}"
        elif outcome_score >= OUTCOME_LEAK_THRESHOLD:
            code, reason = "label_leak", "gives away the outcome"
            problem = f"gives away the outcome, as a column filled in afterwards would. {action}"
        elif group_score >= WARNING_THRESHOLD:
            code, problem = "strong_proxy", f"nearly gives away {quote_value(group_column)}. It is in use."
        elif outcome_score >= WARNING_THRESHOLD:
            code, problem = "strong_predictor", "nearly gives away the outcome. Was it known beforehand?"
        else:
            return None, []
        warning = DataWarning(code=code, column=column.name, message=f"{quote_value(column.name)} {problem}")
        return None if is_forced else reason, [warning]


def measure_leakage(column: ParsedColumn, target: LeakageTarget, *, is_outcome: bool = False) -> float:
    """Measure how well `column` alone predicts membership of one class of `target`.

    A sample is tested first. If it comes within `SAMPLING_MARGIN` of a warning, all rows are used, so that
    no warning depends on row order.

    Parameters
    ----------
    is_outcome
        Also test whether the column varies within only one outcome, as one filled in afterwards does.

    Returns
    -------
    float
        Goodman and Kruskal's lambda for the best-predicted class against the rest, from 0 (no better than
        the majority class) to 1 (a copy). It is 1 if the `is_outcome` test is positive.
    """
    is_ordered = not isinstance(column.content, CategoricalColumn)
    for row_indices in target.row_subsets:
        counts = target.tabulate_column(column, row_indices)
        score = 1 if is_outcome and _is_one_sided(counts) else _score_table(counts, is_ordered=is_ordered)
        if score < WARNING_THRESHOLD - SAMPLING_MARGIN:
            break
    return score


def _rank_numbers(numbers: np.ndarray) -> np.ndarray:
    """Map numbers to small integers in the same order, and NaN to `UNKNOWN`."""
    if np.all((numbers >= 0) & (numbers < MAX_DIRECT_RANK) & (numbers == numbers.round())):
        return numbers.astype(int)
    return pd.factorize(numbers, sort=True)[0]


def _score_table(counts: np.ndarray, *, is_ordered: bool) -> float:
    """Return the higher lambda with and without the missing values, since a copy may have its own."""
    present = counts.copy()
    present[0] = 0
    tables = [counts, present] if counts[0].any() and present.sum() >= 0.2 * counts.sum() else [counts]
    return max(_compute_lambda(table, is_ordered=is_ordered) for table in tables)


def _compute_lambda(counts: np.ndarray, *, is_ordered: bool) -> float:
    """Return the highest one-versus-rest lambda, predicting by value or, if ordered, by a threshold."""
    positives, negatives = counts, counts.sum(axis=1, keepdims=True) - counts
    row_count = int(counts.sum())
    errors = baseline_errors = np.minimum(positives.sum(axis=0), negatives.sum(axis=0))
    # With many distinct values, predicting by value would only memorize the rows.
    max_value_count = min(row_count / 4, MAX_NUMERIC_CATEGORIES if is_ordered else row_count)
    if np.count_nonzero(counts.any(axis=1)) <= max_value_count:
        errors = np.minimum(positives, negatives).sum(axis=0)
    if is_ordered and len(counts) > 1:
        split_errors = np.cumsum(positives[1:] - negatives[1:], axis=0) + negatives[1:].sum(axis=0)
        threshold_errors = np.minimum(split_errors, counts[1:].sum() - split_errors).min(axis=0)
        errors = np.minimum(errors, threshold_errors + np.minimum(positives[0], negatives[0]))
    is_testable = [
        size >= 3 and math.comb(row_count, min(size, 10)) >= MIN_PARTITION_COUNT
        for size in baseline_errors.tolist()
    ]
    return float((1 - errors[is_testable] / baseline_errors[is_testable]).max(initial=0))


def _is_one_sided(counts: np.ndarray) -> bool:
    """Return whether one value covers nearly all of one class and little of the other."""
    if counts.shape[1] != 2 or counts.sum(axis=0).min() < 20:
        return False
    shares = counts / counts.sum(axis=0)
    return bool(np.any((shares >= 0.995) & (shares[:, ::-1] <= 1 - MIN_ONE_SIDED_COVERAGE)))
