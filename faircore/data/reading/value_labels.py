"""Apply the value labels of Stata, SPSS and SAS files, in training and in a file to score."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import pyarrow as pa

from faircore.data.reading.columns.nonresponse import is_nonresponse
from faircore.data.reading.parsing.categories import factorize_cells, normalize_value, parse_categories
from faircore.data.reading.parsing.sentinels import SENTINEL_PATTERN
from faircore.data.schema import TableEncoding, ValueLabels
from faircore.data.table import Table
from faircore.stats.suppression import MIN_CELL_SIZE


def apply_value_labels(values: list[Any], labels: Mapping[Any, str]) -> list[Any]:
    """Replace codes with their `labels`, unless the column is a scale with only some points labelled.

    A scale stays numeric, with None for a labelled code that means "missing".
    """
    codes = sorted(value for value in set(values) if isinstance(value, int | float) and value == value)
    if unlabelled := [code for code in codes if code not in labels]:
        missing_codes = {code for code in codes if _is_missing_code(code, labels.get(code), unlabelled)}
        is_labelled = [code in labels for code in codes if code not in missing_codes]
        has_adjacent_labels = any(map(all, pairwise(is_labelled)))
        if len(is_labelled) > 2 and (not has_adjacent_labels or len(unlabelled) > sum(is_labelled)):
            return [None if value in missing_codes else value for value in values]
    return [labels.get(value, value) for value in values]


def select_value_labels(table: Table) -> ValueLabels:
    """Return the labels that occur in `table`, without those held by fewer than `MIN_CELL_SIZE` rows."""
    selected = {}
    for column in filter(table.match_column, table.value_labels):
        categories = parse_categories(table, column)
        counts = dict(zip(categories.keys, categories.counts, strict=True))
        selected[column] = {
            code: label
            for code, label in table.value_labels[column].items()
            if counts.get(normalize_value(label), 0) >= MIN_CELL_SIZE
        }
    return {column: labels for column, labels in selected.items() if labels}


def align_value_labels(table: Table, encoding: TableEncoding) -> Table:
    """Convert each column of a file to score to codes or to labels, whichever the training data had."""
    arrays = dict(zip(table.columns, table.arrays, strict=True))
    encoders = {encoder.name: encoder for encoder in encoding.encoders}
    labels_by_column = {
        table.match_column(name): labels for name, labels in (encoding.value_labels or {}).items()
    }
    for name in (*encoders, *encoding.choices.group):
        if (column := table.match_column(name)) is None:
            continue
        file_labels, encoder = table.value_labels.get(column, {}), encoders.get(name)
        if encoding.value_labels is None:
            mapping = file_labels
        elif training_labels := labels_by_column.get(column):
            mapping = file_labels or training_labels
        elif encoder and (encoder.kind == "number" or not file_labels.keys().isdisjoint(encoder.seen)):
            mapping = {
                normalize_value(label): code
                for code, label in file_labels.items()
                if not is_nonresponse(normalize_value(label))
            }
        else:
            continue
        if mapping:
            arrays[column] = _map_cells(table.get_text(column), mapping)
    return replace(table, arrays=tuple(arrays.values()))


def _is_missing_code(code: float, label: str | None, unlabelled: Collection[float]) -> bool:
    """Return whether `label` records a nonresponse, or `code` is a sentinel apart from the scale."""
    if label is None:
        return False
    is_apart = code < 0 <= min(unlabelled) or code > max(unlabelled) + 1
    return is_nonresponse(normalize_value(label)) or (
        is_apart and bool(SENTINEL_PATTERN.fullmatch(f"{code:.10g}"))
    )


def _map_cells(cells: pa.ChunkedArray, mapping: Mapping[str, str]) -> pa.ChunkedArray:
    """Replace the cells whose key is in `mapping`.

    Where a numeral is both a key and a target, as in 1 = "0" and 2 = "1", it is replaced only if more of
    the column's values are keys than are targets.
    """
    texts, codes = factorize_cells(cells)
    text_by_key = [(normalize_value(text), text) for text in texts.to_pylist()]
    keys, targets = {key for key, _ in text_by_key}, set(map(normalize_value, mapping.values()))
    if len(keys & mapping.keys()) <= len(keys & targets):
        mapping = {key: target for key, target in mapping.items() if key not in targets}
    mapped = pa.array([mapping.get(key, text) for key, text in text_by_key], pa.string())
    return pa.chunked_array([mapped.take(pa.array(codes, mask=codes < 0))])
