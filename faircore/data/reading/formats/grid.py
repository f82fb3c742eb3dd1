"""Locate the table in a grid of cells: its header row, and the rows and columns that hold data."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faircore.data.limits import SizeLimit
from faircore.data.reading.parsing.categories import MISSING_TOKENS
from faircore.data.reading.parsing.inference import is_named_like_id
from faircore.data.table import PADDING_CHARACTERS, Table, generate_column_names, to_text
from faircore.errors import InputError
from faircore.formatting import format_count

type CellGrid = Sequence[pa.ChunkedArray]
"""Columns of equal length."""
type CellRow = list[str | None]


type TableReaders = dict[str, Callable[[TableOptions], Table]]
"""For each table in a file, by name, a function that reads it on demand."""

MARGIN_ROW_COUNT = 30
"""The number of rows at the top and at the bottom that may be titles and footnotes."""
NUMBER_PATTERN = re.compile(r"[-+−(]?[$€£]? ?\d[\d.,\s]*(e[-+]?\d+)?[%)€]?", re.IGNORECASE)
UNIT_PATTERN = re.compile(r"\(\D.*\)|\[\D.*\]|[-–:+=]+")
COMMENT_PATTERN = re.compile(r"(#+|%+|//)(\s|$)|```")
CAPTION_PATTERN = re.compile(r"[^\d:]+: [^\W\d]")


@dataclass(frozen=True)
class TableOptions:
    """Options for reading one table. `header_row` and `skip_rows` are as in `ReadOptions`."""

    row_limit: SizeLimit
    header_row: int | None = None
    skip_rows: tuple[tuple[int, int], ...] = ()
    is_edge_table: bool = False

    def is_skipped(self, line_number: int) -> bool:
        """Return whether the 1-based `line_number` is above `header_row` or within `skip_rows`."""
        return line_number < (self.header_row or 0) or any(
            first <= line_number <= last for first, last in self.skip_rows
        )


class NoTableError(InputError):
    """The file or sheet called `name` holds no table."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} does not hold a table. Save it as CSV or Excel, with at least two columns, their names "
            "in one row, and one row for each person or link."
        )


def extract_table(
    name: str, grid: CellGrid, options: TableOptions, ragged_lines: Collection[int] = ()
) -> Table:
    """Return the table in `grid`, without titles, empty rows and columns, repeated headers or footnotes.

    `ragged_lines` holds the line numbers that were padded to the width of `grid`.
    """
    grid = list(filter(_has_content, grid))
    if len(grid) < 2:
        raise NoTableError(name)
    row_indices = _find_nonempty_rows(grid)
    header_line = options.header_row
    if header_line is None:
        candidates = [index for index in row_indices[:MARGIN_ROW_COUNT] if not options.is_skipped(index + 1)]
        candidates = candidates or [row_indices[0]]
        header_line = 1 + int(candidates[_find_header_index(get_grid_rows(grid, np.array(candidates)))])
    elif header_line and header_line - 1 not in row_indices:
        raise InputError(
            f"Row {header_line} of {name} is empty. Give the number of the header row (--header-row)."
        )
    header: CellRow = (
        get_grid_rows(grid, np.array([header_line - 1]))[0]
        if header_line
        else [*generate_column_names(len(grid))]
    )
    row_indices = row_indices[np.searchsorted(row_indices, header_line) :]
    footnote_count = _count_footnote_rows(get_grid_rows(grid, row_indices[-MARGIN_ROW_COUNT:]))
    row_indices = row_indices[: len(row_indices) - footnote_count]
    if header_line and len(row_indices) and not has_number(header):
        repeated_headers = _find_duplicate_rows(grid, header_line - 1)
        row_indices = row_indices[~np.isin(row_indices, repeated_headers)]

    is_contiguous = len(row_indices) and row_indices[-1] - row_indices[0] == len(row_indices) - 1
    arrays = [
        column[row_indices[0] : row_indices[-1] + 1] if is_contiguous else column.take(row_indices)
        for column in grid
    ]
    used = [index for index, column in enumerate(arrays) if header[index] or _has_content(column)]
    table = Table(name, tuple(header[i] or "" for i in used), tuple(arrays[i] for i in used), row_indices + 1)
    if len(used) > 1 and all(table.header[:-1]) and not table.header[-1]:
        table = _align_short_header(table, is_header_ragged=header_line in ragged_lines)
    if footnote_count:
        message = f"Left out {format_count(footnote_count, 'row')} of notes at the end of {name}."
        return table.with_warning("other_rows", message)
    return table


def get_grid_rows(grid: CellGrid, row_indices: np.ndarray) -> list[CellRow]:
    """Return the rows at the ascending `row_indices` as trimmed strings, with None for a blank."""
    if not len(row_indices):
        return []
    offsets = pa.array(row_indices - row_indices[0])
    columns = (
        column[row_indices[0] : row_indices[-1] + 1].take(offsets).cast(pa.string()) for column in grid
    )
    cells = to_text(pa.chunked_array([*column.chunks for column in columns]).combine_chunks())
    return cells.to_numpy(zero_copy_only=False).reshape(len(grid), len(row_indices)).T.tolist()


def is_word(cell: str) -> bool:
    """Return whether `cell` is neither a number nor a missing-value token."""
    return cell.casefold() not in MISSING_TOKENS and not NUMBER_PATTERN.fullmatch(cell)


def has_number(row: CellRow) -> bool:
    """Return whether any cell of `row` is a number."""
    return any(NUMBER_PATTERN.fullmatch(cell) for cell in row if cell)


def are_mostly_numbers(cells: list[str]) -> bool:
    """Return whether more than 60% of `cells` are numbers."""
    return sum(bool(NUMBER_PATTERN.fullmatch(cell)) for cell in cells) > 0.6 * len(cells)


def is_unit_row(row: CellRow) -> bool:
    """Return whether `row` holds only units and rules, such as "(years)" and "---"."""
    return all(UNIT_PATTERN.fullmatch(cell) for cell in row if cell)


def _align_short_header(table: Table, *, is_header_ragged: bool) -> Table:
    """Shift the header right if the first column holds row names, for which R writes no column name."""
    first, second = map(to_text, table.arrays[:2])
    first, second = first.filter(second.is_valid()), second.drop_null()  # A subtotal's second cell is blank.
    is_first_numbered = to_text(table.arrays[0][:3]).to_pylist() == ["1", "2", "3"]
    is_last_filled = table.arrays[-1].null_count < table.row_count / 2
    # After a shift, an id-like first name would label the second column, which would need distinct values.
    min_unique_count = len(second) / (10 if is_header_ragged else 1)
    is_aligned = is_named_like_id(table.header[0]) and len(second.unique()) < min_unique_count
    may_have_row_names = len(first.unique()) == len(first) > table.row_count / 2 and not is_aligned
    if may_have_row_names and sum([is_header_ragged, is_first_numbered, is_last_filled]) >= 2:
        message = f"The header of {table.name} is one name short, so the first column is read as row names."
        return replace(table, header=("", *table.header[:-1])).with_warning("short_header", message)
    message = f"The last column of {table.name} has no name. Check that the others have the right ones."
    return table.with_warning("short_header", message) if is_last_filled else table


def _has_content(column: pa.ChunkedArray) -> bool:
    last_cell = column[-1].as_py() if len(column) else None  # Fast path: this cell nearly always decides.
    return bool(last_cell and last_cell.strip(PADDING_CHARACTERS)) or to_text(column).null_count < len(column)


def _find_rows_where(
    grid: CellGrid, predicate: Callable[[int, pa.ChunkedArray], pa.ChunkedArray]
) -> np.ndarray:
    """Return the indices of the rows where `predicate(column_index, cells)` holds in every column.

    Each column tests only the rows that passed so far, so most columns are never read.
    """
    row_indices = pc.indices_nonzero(predicate(0, grid[0])).to_numpy().astype(int)
    for column_index, column in enumerate(grid[1:], 1):
        if not len(row_indices):
            break
        row_indices = row_indices[
            pc.indices_nonzero(predicate(column_index, column.take(row_indices))).to_numpy()
        ]
    return row_indices


def _find_nonempty_rows(grid: CellGrid) -> np.ndarray:
    empty_rows = _find_rows_where(grid, lambda _, cells: pc.utf8_is_space(cells).fill_null(True))
    return np.delete(np.arange(len(grid[0]), dtype=np.int32), empty_rows)


def _find_duplicate_rows(grid: CellGrid, row_index: int) -> np.ndarray:
    """Return the indices of the later rows that equal the row at `row_index` in all its non-null cells."""
    columns = [column[row_index:] for column in grid if column[row_index].is_valid]
    later_cells = [column[1:] for column in columns]
    return (
        row_index + 1 + _find_rows_where(later_cells, lambda index, cells: pc.equal(cells, columns[index][0]))
    )


def _find_filled_columns(*rows: CellRow) -> set[int]:
    return {index for row in rows for index, cell in enumerate(row) if cell}


def _is_header(row: CellRow, later_rows: list[CellRow]) -> bool:
    """Return whether `row` spans `later_rows` and has a word above each of their numeric columns."""
    if (
        has_number(row)
        or is_unit_row(row)
        or not _find_filled_columns(row) >= _find_filled_columns(*later_rows) - {0}
    ):
        return False
    columns = (list(filter(None, column)) for column in zip(*later_rows, strict=True))
    numeric_column_names = [
        cell for cell, column in zip(row, columns, strict=False) if are_mostly_numbers(column)
    ]
    return bool(numeric_column_names) and all(cell and is_word(cell) for cell in numeric_column_names)


def _find_header_index(rows: list[CellRow]) -> int:
    """Return the first row that spans most columns, unless it is a comment, or a title above a header."""
    widths = [len(_find_filled_columns(row)) for row in rows]
    width_threshold = max(sorted(widths)[-2:][0] / 2, 1)  # Half the second-largest width.
    candidates = [index for index, width in enumerate(widths) if width > width_threshold] or [0]
    for index, next_index in pairwise(candidates):
        row, next_row = rows[index], rows[next_index]
        may_be_title = (
            _find_filled_columns(row) != _find_filled_columns(next_row)
            or has_number(row)
            or len(set(row)) < len(row)
        )
        is_comment = _is_caption(row) or all(COMMENT_PATTERN.match(line[0] or "") for line in (row, next_row))
        if not (is_comment or (may_be_title and _is_header(next_row, rows[next_index + 1 :]))):
            return index
    return candidates[-1]


def _is_caption(row: CellRow) -> bool:
    """Return whether `row` is a label and its value, such as "Exported by:" and a name."""
    first, second, *_ = (cell or "" for cell in row)
    return first.endswith(":") and not second.endswith(":")


def _count_footnote_rows(rows: list[CellRow]) -> int:
    """Count the trailing `rows` that hold a single sentence, or a caption split at its commas."""
    for count, row in enumerate(reversed(rows)):
        first, *rest = row
        is_sentence = first and not any(rest) and (" " in first or COMMENT_PATTERN.match(first))
        is_caption = (
            first
            and CAPTION_PATTERN.match(first)
            and len(_find_filled_columns(row)) < len(_find_filled_columns(rows[0])) - 1
        )
        if not (is_sentence or is_caption):
            return count
    return len(rows)
