"""Find the columns that change what a row stands for: a count, a person's id or a sampling weight."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from faircore.data.reading.parsing.categories import factorize_cells
from faircore.data.reading.parsing.inference import (
    ENTITY_WORDS,
    is_mostly_numeric,
    is_named_like_id,
    split_column_name,
)
from faircore.data.reading.parsing.numbers import parse_numbers
from faircore.data.table import Table, to_text
from faircore.errors import InputError
from faircore.stats.contingency import MIN_GROUP_SIZE, UNKNOWN

PERSON_NOUNS = "(people|persons?|applicants?|candidates?|employees?)"
COUNT_NAME_PATTERN = re.compile(
    rf"n|freq(uency)?|(head ?)?counts?|count of .*|{PERSON_NOUNS} count|applicants|candidates"
    rf"|((number|no) of|num|n|#|total) {PERSON_NOUNS}"
)
MAX_TABLE_ROWS, MAX_TABLE_COLUMNS = 100_000, 15
MIN_PAIRED_SHARE, MIN_SPARSE_PAIRED_SHARE = 0.6, 0.3
"""The share of rows whose key occurs with another decision too. It is lower if zero counts are omitted."""
MAX_DISPERSION = 0.25
"""Records of people have χ² / df of at least 1 against equally frequent decisions, and a tabulation 0."""
MIN_EVIDENCE_COUNT = 16
"""With fewer keys, or degrees of freedom, an inexact pattern may be chance."""
MAX_DECISION_LEVELS = 200
MIN_COUNT_RATIO = 5

MAX_SCANNED_COLUMNS, HEAD_ROW_COUNT = 50, 5000
MIN_EXPECTED_CONFLICTS, MAX_CONFLICT_RATIO = 7, 0.1
"""If chance predicts 7 rows whose group differs from their id's, observing none has p < 0.001."""
MAX_MEAN_ROWS, MAX_ROW_RATIO = 60, 6
"""Limits on a person's mean row count, and on the largest over the mean. Categories are more skewed."""
MIN_SINGLETON_SHARE = 0.9
"""If this share of the values occur once, the column is no category, however often the others repeat."""
SHARED_NAME_PATTERN = re.compile(
    r"(?!.*\b(last.*first|first.*last)\b)"  # A full name identifies a person.
    r".*(\b((first|given|fore|last|family|sur)(name)?|date|(zip|post(al)?)(code)?)s?\d*\b|birth)"
)
"""Columns that can determine a group, although different people share their values."""

WEIGHT_NAME_PATTERN = re.compile(
    r"weight|wgh?t|wt\d*\b|\bwt|^[fps]?w\d?$|gewicht|\bpoids|\bpeso\b|\bponder|\bipw\b|raking|expansion|grossing"
)
MASS_NAME_PATTERN = re.compile(
    r"body|birth|baby|(over|under) ?weight|weighted|loss|gain(?!st)"
    r"|\b(kgs?|lbs?|pounds|g|grams|oz|tons?)\b|körper"
)
"""Names that contain a word for weight, but are a mass or a weighted score."""
AMBIGUOUS_NAME_PATTERN = re.compile(
    r"(?!.*(sampl|survey|design|final|strat|probab)).*\b(weight|wt|gewicht|poids|peso)\b.*"
)
WEIGHT_SAMPLE_SIZE = 500
MAX_WEIGHT_COLUMNS = 3
"""A survey file may also have dozens of replicate weights."""


def is_small_table(table: Table) -> bool:
    """Return whether `table` is small enough to be a frequency table."""
    return table.row_count <= MAX_TABLE_ROWS and len(table.columns) <= MAX_TABLE_COLUMNS


def parse_quantities(table: Table, column: str) -> np.ndarray | None:
    """Return `column` with 0 for a blank, or None unless it is numeric, non-negative and not all 0."""
    try:
        values = np.nan_to_num(parse_numbers(table, column)[0]) if is_mostly_numeric(table, column) else None
    except InputError:
        return None
    return values if values is not None and values.min() >= 0 < values.max() else None


def combine_codes(columns: Sequence[np.ndarray], row_count: int) -> np.ndarray:
    """Number the distinct combinations of the codes in `columns` from 0."""
    keys = np.zeros(row_count, np.int64)
    for codes in columns:
        keys = pd.factorize(keys * (codes.max() + 2) + codes + 1)[0]
    return keys


def find_count_columns(
    table: Table,
    decision_column: str,
    groups: np.ndarray,
    role_columns: Collection[str | None],
    *,
    is_score: bool = False,
) -> list[str]:
    """Return the numeric columns, other than `role_columns`, that may count the people in each row.

    A frequency table lists each combination of its key columns once for each decision. If a key column was
    dropped, it lists every decision equally often, and the counts hold the whole gap between `groups`. A
    column that is named like a count needs neither pattern, unless the table has a column of personal values.
    The first pattern does not apply if `is_score`, since people's scores rarely repeat either.
    """
    if not is_small_table(table):
        return []
    codes = {name: factorize_cells(table.get_text(name))[1] for name in table.columns}
    decisions = np.unique(codes.pop(decision_column), return_inverse=True)[1]
    if decisions.max() >= MAX_DECISION_LEVELS:
        decisions, is_score = np.zeros_like(decisions), True
    distinct_counts = {name: column_codes.max() + 1 for name, column_codes in codes.items()}
    numeric = [name for name in codes if is_mostly_numeric(table, name) and distinct_counts[name] > 2]
    categorical = [name for name in codes if name not in numeric and distinct_counts[name] < table.row_count]
    discrete = [name for name in numeric if distinct_counts[name] <= table.row_count / 2]
    matches = {}
    for column in (name for name in codes if name not in role_columns):
        values = parse_quantities(table, column)
        if values is None or values.max() <= 1 or _is_serial(values):
            continue
        base_keys = combine_codes([codes[name] for name in categorical if name != column], table.row_count)
        keys = combine_codes(
            [base_keys, *(codes[name] for name in discrete if name != column)], table.row_count
        )
        is_named = bool(COUNT_NAME_PATTERN.fullmatch(" ".join(split_column_name(column))))
        is_alone = all(name == column or name in categorical for name in codes)
        has_wide_range = values.max() >= MIN_COUNT_RATIO * max(values.min(), 2)
        if (
            (
                not is_score
                and any(_has_unique_decisions(key, decisions, values.min() == 1) for key in (keys, base_keys))
            )
            or (is_named and all(name in (column, *categorical, *discrete) for name in codes))
            or (
                _has_balanced_decisions(base_keys, decisions)
                and ((is_alone and has_wide_range) or _has_interaction(values, groups, decisions))
            )
        ):
            matches[column] = (is_named, not np.any(values % 1))
    return [column for column, rank in matches.items() if rank == max(matches.values())]


def find_person_column(table: Table, groups: np.ndarray, role_columns: Collection[str | None]) -> str | None:
    """Return a column whose values repeat and, unless it is named like a person's id, determine `groups`."""
    ranks = {}
    for column in table.columns[:MAX_SCANNED_COLUMNS]:
        cells, is_id = table.get_cells(column), is_named_like_id(column)
        is_person_id = is_id and not ENTITY_WORDS.isdisjoint(split_column_name(column))
        if column in role_columns or pa.types.is_floating(cells.type):
            continue
        head = to_text(cells[:HEAD_ROW_COUNT])
        if not is_person_id and _test_dependency(factorize_cells(head)[1], groups[:HEAD_ROW_COUNT]) is False:
            continue
        if not is_id and (
            SHARED_NAME_PATTERN.match(" ".join(split_column_name(column)))
            or len(head.unique()) < len(head) / MAX_MEAN_ROWS
            or pc.any(pc.match_substring_regex(head, r"^-|^\d*[.,]\d+$")).as_py()
        ):
            continue
        ids, codes = factorize_cells(to_text(cells))
        sizes = np.bincount(codes[codes != UNKNOWN])
        if len(ids) < MIN_GROUP_SIZE or sizes.max() == 1:
            continue
        is_category = sizes.max() > MAX_ROW_RATIO * sizes.mean() and np.mean(sizes == 1) < MIN_SINGLETON_SHARE
        is_plausible = is_id or not (is_category or _is_banded(ids, codes, groups))
        if is_person_id or (is_plausible and _test_dependency(codes, groups)):
            ranks[column] = (is_person_id, is_id, len(ids))
    return max(ranks, key=ranks.__getitem__, default=None)


def find_weight_columns(table: Table, role_columns: Collection[str | None]) -> list[str]:
    """Return up to `MAX_WEIGHT_COLUMNS` columns that are named like sampling weights, or have a mean of 1."""
    columns = (name for name in table.columns if name not in role_columns and _is_weight_column(table, name))
    return list(islice(columns, MAX_WEIGHT_COLUMNS))


def _is_serial(values: np.ndarray) -> bool:
    """Return whether `values` are row numbers: at least 20, and nearly all one constant step apart."""
    steps = np.diff(np.sort(values))
    return len(values) >= 20 and bool(np.median(steps) and np.mean(steps == np.median(steps)) >= 0.9)


def _count_by_decision(
    keys: np.ndarray, decisions: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    shape = keys.max() + 1, decisions.max() + 1
    return np.bincount(keys * shape[1] + decisions, weights, shape[0] * shape[1]).reshape(shape)


def _has_unique_decisions(keys: np.ndarray, decisions: np.ndarray, is_sparse: bool) -> bool:
    """Return whether no key repeats a decision, although most keys have several rows."""
    counts = _count_by_decision(keys, decisions)
    sizes = counts.sum(axis=1)
    is_large = np.count_nonzero(sizes > 1) >= MIN_EVIDENCE_COUNT
    min_share = MIN_SPARSE_PAIRED_SHARE if is_sparse and is_large else MIN_PAIRED_SHARE
    return bool(counts.max() == 1 and sizes[sizes > 1].sum() >= min_share * len(keys))


def _has_balanced_decisions(keys: np.ndarray, decisions: np.ndarray) -> bool:
    """Return whether each key has every decision equally often, or too nearly so for chance."""
    counts = _count_by_decision(keys, decisions)
    expected = counts.mean(axis=1, keepdims=True)
    degrees = counts.size - len(counts)
    max_statistic = MAX_DISPERSION * degrees if degrees >= MIN_EVIDENCE_COUNT else 0
    return degrees > 0 and bool(np.sum((counts - expected) ** 2 / expected) <= max_statistic)


def _has_interaction(values: np.ndarray, groups: np.ndarray, decisions: np.ndarray) -> bool:
    """Test the group × decision interaction of log(1 + `values`) by two-way ANOVA, at p < 0.003."""
    groups, logs = np.unique(groups, return_inverse=True)[1], np.log1p(values)
    sizes = _count_by_decision(groups, decisions)
    means = _count_by_decision(groups, decisions, logs) / np.maximum(sizes, 1)
    residuals = means - means.mean(axis=1, keepdims=True)
    residuals -= np.average(residuals, axis=0, weights=sizes.sum(axis=1))
    degrees = (sizes.shape[0] - 1) * (sizes.shape[1] - 1)
    critical_value = degrees + 3 * np.sqrt(2 * degrees) + 4
    return bool(
        np.sum(sizes * residuals**2) > critical_value * np.var(logs - means[groups, decisions]) + 1e-9
    )


def _test_dependency(codes: np.ndarray, groups: np.ndarray) -> bool | None:
    """Return whether `codes` determine `groups`, or None if too few codes repeat to tell."""
    is_known = (codes != UNKNOWN) & (groups != UNKNOWN)
    codes, groups = codes[is_known], groups[is_known]
    group_by_code = np.full(codes.max(initial=0) + 1, UNKNOWN)
    group_by_code[codes] = groups
    repeat_count = len(codes) - np.count_nonzero(group_by_code != UNKNOWN)
    expected = repeat_count * (1 - np.sum((np.bincount(groups) / max(len(groups), 1)) ** 2))
    if expected < MIN_EXPECTED_CONFLICTS:
        return None
    return bool(np.count_nonzero(group_by_code[codes] != groups) <= MAX_CONFLICT_RATIO * expected)


def _is_banded(ids: pa.Array, codes: np.ndarray, groups: np.ndarray) -> bool:
    """Return whether `ids` are integers of which `groups` are intervals, as age bands are of ages."""
    if not pc.all(pc.ascii_is_decimal(ids)).as_py():
        return False
    is_known = (codes != UNKNOWN) & (groups != UNKNOWN)
    ordered = groups[is_known][np.argsort(ids.cast(pa.float64()).to_numpy()[codes[is_known]], kind="stable")]
    return bool(np.count_nonzero(np.diff(ordered)) < len(np.unique(ordered)))


def _is_weight_column(table: Table, column: str) -> bool:
    name = " ".join(split_column_name(column))
    is_named = bool(WEIGHT_NAME_PATTERN.search(name))
    if MASS_NAME_PATTERN.search(name) or not (is_named or column in table.columns[:MAX_SCANNED_COLUMNS]):
        return False
    head = parse_quantities(
        replace(table, header=(column,), arrays=(table.get_cells(column)[:WEIGHT_SAMPLE_SIZE],)), column
    )
    if head is None or not (is_named or (head.all() and 1 / 3 < head.mean() < 3 and np.any(head % 1))):
        return False
    if (weights := parse_quantities(table, column)) is None or weights.max() == weights.min():
        return False
    if not is_named:  # Normalized weights sum to the row count, apart from rounding.
        tolerance = (0.01 if np.allclose(weights, weights.round(2)) else 0.001) * min(1, 3 * weights.std())
        return abs(weights.sum() - len(weights)) < tolerance * np.sqrt(len(weights))
    if AMBIGUOUS_NAME_PATTERN.fullmatch(name) and _are_body_weights(weights):
        return False
    # Whole numbers may be a flag or, under a name such as "W" or "PW", an unrelated count.
    return bool(np.any(weights % 1) or (weights.max() > 1 and (len(name) > 2 or name == "wt")))


def _are_body_weights(weights: np.ndarray) -> bool:
    """Return whether the median is an adult's, in kilograms or pounds, and the spread is as small."""
    weights = weights[weights > 0]
    is_continuous = len(np.unique(weights)) >= min(10, len(weights) / 2)
    return bool(is_continuous and 40 <= np.median(weights) <= 250 and weights.std() < 0.4 * weights.mean())
