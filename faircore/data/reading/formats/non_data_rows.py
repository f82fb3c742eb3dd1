"""Detect totals and extra header rows in a node table, and a header that is really data."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faircore.data.reading.formats.grid import (
    MARGIN_ROW_COUNT,
    NUMBER_PATTERN,
    CellRow,
    are_mostly_numbers,
    get_grid_rows,
    has_number,
    is_unit_row,
    is_word,
)
from faircore.data.reading.parsing.categories import MISSING_TOKENS
from faircore.data.reading.parsing.dates import compute_date_fraction
from faircore.data.reading.parsing.inference import is_mostly_numeric, is_named_like_id
from faircore.data.reading.parsing.numbers import parse_numbers
from faircore.data.table import Table, to_text
from faircore.errors import InputError
from faircore.formatting import format_count, format_quoted_list

TOTAL_REGEX = r"(grand |sub-? ?)?totaa?l[es]?|gesamt\w*|(zwischen)?summe|ergebnis"
SUMMARY_LABEL_REGEX = rf"(?i)(^|\W)({TOTAL_REGEX}|sum|count|average|mean)\W*$|^({TOTAL_REGEX})\W"
"""Matches labels such as "Total", "Leeds Count" and "Subtotal for York"."""
MAX_LABEL_COLUMNS, MAX_EXTRA_HEADERS, MAX_SCANNED_COLUMNS = 6, 3, 50
MIN_SUMMED_VALUES, MAX_SUM_CHECK_ROWS, MAX_COINCIDENTAL_SUM = 5, 20_000, 1000


def check_header(table: Table) -> None:
    """Raise `InputError` if the header's cells resemble the data below them."""
    header = table.header[:MAX_SCANNED_COLUMNS]
    pandas_names = tuple(map(str, range(len(header))))
    if len(header) > 3 and (header[:4] == pandas_names[:4] or header[-3:] == pandas_names[-3:]):
        return
    data_votes = header_votes = 0
    for cell, column in zip(header, table.arrays, strict=False):
        sample = to_text(column[: 10 * MARGIN_ROW_COUNT]).drop_null()
        values = sample.to_pylist()
        if cell and are_mostly_numbers(values) and is_word(cell):
            return
        is_date = compute_date_fraction(pa.array([cell])) and compute_date_fraction(sample)
        if cell in values or is_date or (NUMBER_PATTERN.fullmatch(cell) and are_mostly_numbers(values)):
            data_votes += 1
        elif cell and len(set(values)) <= len(values) / 4:
            header_votes += 1
    if data_votes > header_votes:
        raise InputError(
            f"The first row of {table.name} looks like a person, not like the names of columns: "
            f"{format_quoted_list(header, 4)}. "
            "Give the number of the header row, or 0 if there is none (--header-row)."
        )


def drop_non_data_rows(table: Table) -> Table:
    """Drop totals, and rows of units or survey questions that follow the header, with a warning."""
    extra_header_count = 0
    while extra_header_count < MAX_EXTRA_HEADERS and _is_extra_header(table, extra_header_count):
        extra_header_count += 1
    dropped = sorted(
        {
            *range(extra_header_count),
            *_find_summaries_by_label(table),
            *_find_summaries_by_sum(table),
            *_find_summaries_by_id(table),
        }
    )
    if not dropped:
        return table
    message = (
        f"Left out {format_count(len(dropped), 'row')} of headings, units or totals in {table.name}, "
        f"starting at {table.format_row(dropped[0])}."
    )
    return table.take_rows(np.delete(np.arange(table.row_count), dropped)).with_warning("other_rows", message)


def _is_extra_header(table: Table, row_index: int) -> bool:
    """Return whether a row holds units, or words that do not occur elsewhere in their columns."""
    grid = table.arrays[:MAX_SCANNED_COLUMNS]
    row_indices = np.arange(row_index, min(row_index + MARGIN_ROW_COUNT, table.row_count))
    row, *later_rows = get_grid_rows(grid, row_indices) or [[]]
    if len(later_rows) < 2 or not any(row) or has_number(row):
        return False
    if is_unit_row(row):
        return True
    word_count = sum(is_word(cell) for cell in row if cell)
    mismatches, numeric_count = [], 0
    for cell, later_cells, column in zip(row, zip(*later_rows, strict=True), grid, strict=True):
        if not (cell and is_word(cell)):
            continue
        values = list(filter(None, later_cells))
        if are_mostly_numbers(values):
            mismatches.append(True)
            numeric_count += 1
        elif len(set(values)) <= len(values) / 3:
            mismatches.append(pc.sum(pc.equal(to_text(column), cell)).as_py() == 1)
    # One word, such as "years", is enough if it is above numbers and the rest of the row is blank.
    return (len(mismatches) >= 2 or word_count == numeric_count == 1) and all(mismatches)


def _find_summaries_by_label(table: Table) -> list[int]:
    """Return the indices of rows with a label such as "Total" and otherwise only numbers and blanks."""
    summary_indices: list[int] = []
    for column in table.arrays[:MAX_LABEL_COLUMNS]:
        row_indices = _find_matching_rows(column, SUMMARY_LABEL_REGEX)
        if not 0 < len(row_indices) <= table.row_count / 2:
            continue
        rows = get_grid_rows(table.arrays[:MAX_SCANNED_COLUMNS], row_indices)
        summary_mask = list(map(_is_summary_row, rows))
        if not any(summary_mask) or _are_data_rows(table, row_indices, rows):
            continue
        # A label that also occurs in a data row, such as the rating "Average", is a category.
        labels = column.take(row_indices).to_pylist()
        categories = {label for label, is_summary in zip(labels, summary_mask, strict=True) if not is_summary}
        summary_indices += row_indices[[label not in categories for label in labels]].tolist()
    return summary_indices


def _find_summaries_by_id(table: Table) -> list[int]:
    """Return the indices of rows with words such as "Leeds office" for an id, and only numbers and blanks."""
    if not is_named_like_id(table.columns[0]):
        return []
    row_indices = _find_matching_rows(table.arrays[0], r"^\D+$|\pL .*\d")
    if len(row_indices) > table.row_count / 10:
        return []
    rows = get_grid_rows(table.arrays[:MAX_SCANNED_COLUMNS], row_indices)
    return [
        index
        for index, row in zip(row_indices.tolist(), rows, strict=True)
        if is_word(row[0] or "-") and _is_summary_row(row)
    ]


def _find_summaries_by_sum(table: Table) -> list[int]:
    """Return the indices of rows with a blank cell whose numbers all equal a subtotal or the grand total."""
    null_masks = [
        column.is_null().to_numpy()
        for column in table.arrays[:MAX_SCANNED_COLUMNS]
        if 0 < column.null_count < table.row_count / 5
    ]
    if not null_masks or table.row_count > MAX_SUM_CHECK_ROWS:
        return []
    has_blank, numbers = np.any(null_masks, axis=0), _parse_numeric_columns(table)
    # A small number within the range of the complete rows can equal a sum by coincidence.
    is_large = abs(numbers) > abs(numbers[~has_blank]).max(axis=0, initial=0).clip(max=MAX_COINCIDENTAL_SUM)
    prefix_sums = np.cumsum(numbers, axis=0) - numbers
    summary_indices, block_start, subtotal_sums = [], 0, np.zeros(numbers.shape[1])
    for index in np.flatnonzero(has_blank & is_large.any(axis=1)).tolist():
        is_nonzero = numbers[index] != 0
        subtotal, grand_total = (
            prefix_sums[index] - prefix_sums[block_start],
            prefix_sums[index] - subtotal_sums,
        )
        for start, total in ((block_start, subtotal), (0, grand_total)):
            is_sum = np.all(abs(numbers[index] - total)[is_nonzero] < 0.01)
            if is_sum and np.count_nonzero(numbers[start:index, is_nonzero]) >= MIN_SUMMED_VALUES:
                summary_indices.append(index)
                block_start, subtotal_sums = (
                    min(index + 1, table.row_count - 1),
                    subtotal_sums + numbers[index],
                )
                break
    return summary_indices


def _find_matching_rows(column: pa.ChunkedArray, label_regex: str) -> np.ndarray:
    """Return the indices of the cells that match `label_regex`. A column of digits is not searched."""
    if pc.all(pc.ascii_is_decimal(column)).as_py():
        return np.empty(0, int)
    return pc.indices_nonzero(pc.match_substring_regex(column, label_regex)).to_numpy().astype(int)


def _parse_numeric_columns(table: Table) -> np.ndarray:
    """Return the numeric columns as a (rows, columns) array, with 0 for a blank."""
    table = replace(table, decimal="point")  # Sums agree with either decimal mark.
    names = [name for name in table.columns[:MAX_SCANNED_COLUMNS] if is_mostly_numeric(table, name)]
    columns = [np.nan_to_num(parse_numbers(table, name)[0]) for name in names]
    return np.reshape(columns, (len(names), table.row_count)).T


def _are_data_rows(table: Table, row_indices: np.ndarray, rows: list[CellRow]) -> bool:
    """Return whether most of several `rows` have no blank, and no number above those of all other rows."""
    is_complete = np.array(list(map(all, rows)))
    if is_complete.sum() < MIN_SUMMED_VALUES:
        return False
    numbers = _parse_numeric_columns(table)
    is_in_range = np.all(numbers[row_indices] <= np.delete(numbers, row_indices, axis=0).max(axis=0), axis=1)
    return bool(np.mean(is_complete & is_in_range) > 0.5)


def _is_summary_row(row: CellRow) -> bool:
    """Return whether `row` is a label among numbers and blanks. The label "Total" is enough alone."""
    words = [cell for cell in row if cell and is_word(cell)]
    has_blank = any(not cell or cell.casefold() in MISSING_TOKENS for cell in row)
    if any(re.fullmatch(rf"({TOTAL_REGEX}):?", word, re.IGNORECASE) for word in words):
        return len(words) <= 1 + has_blank
    return len(words) == 1 and has_blank
