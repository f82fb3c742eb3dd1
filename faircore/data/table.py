"""A table of unparsed input cells, and conversions to its Arrow columns."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from faircore.data.schema import DataWarning, ValueLabels
from faircore.errors import InputError
from faircore.formatting import format_quoted_list, quote_value

PADDING_CHARACTERS = "\0\x1a \t\r\n\u00a0\u200b\u202f\u3000\ufeff"
MAX_EXACT_INTEGER = 1e15
"""Spreadsheets keep 15 significant digits."""
NULL_STRING = pa.scalar(None, pa.string())


@dataclass(frozen=True, eq=False)
class Table:
    """Named Arrow columns of strings or, from a typed format, of numbers.

    Attributes
    ----------
    name
        The name used in messages, such as the file name.
    header
        The raw column names. They may be blank or duplicated, or be the first row of a headerless edge list.
    arrays
        One array per entry of `header`.
    line_numbers
        Each row's 1-based line in the source file, or None if the format has no lines.
    separator
        The delimiter, if the source is a text file.
    decimal, date_order
        The `ReadOptions` of the same names.
    value_labels
        The labels that the file declares, whether or not they have replaced the codes in `arrays`.
    matrix_size
        If set, the cells are 0-based row indices into a node table of this many rows, and not ids.
    """

    name: str
    header: tuple[str, ...]
    arrays: tuple[pa.ChunkedArray, ...]
    line_numbers: np.ndarray | None = None
    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    warnings: tuple[DataWarning, ...] = ()
    value_labels: ValueLabels = field(default_factory=dict)
    matrix_size: int | None = None

    @cached_property
    def _arrays_by_name(self) -> dict[str, pa.ChunkedArray]:
        arrays: dict[str, pa.ChunkedArray] = {}
        duplicate_counts: Counter[str] = Counter()
        for number, (raw_name, array) in enumerate(zip(self.header, self.arrays, strict=True), 1):
            name = base_name = " ".join(raw_name.split()) or f"Unnamed: {number}"
            while name in arrays:
                duplicate_counts[base_name] += 1
                name = f"{base_name} ({duplicate_counts[base_name] + 1})"
            arrays[name] = array
        return arrays

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The column names, made unique and non-empty."""
        return tuple(self._arrays_by_name)

    @property
    def row_count(self) -> int:
        """The number of data rows."""
        return len(self.arrays[0])

    @cached_property
    def row_numbers(self) -> np.ndarray:
        """The 1-based row numbers used in messages and by `skip_rows`: `line_numbers` if there are any."""
        return np.arange(1, self.row_count + 1) if self.line_numbers is None else self.line_numbers

    def match_column(self, name: str) -> str | None:
        """Return the column equal to `name`, ignoring case, whitespace and underscores, or None."""
        if name in self._arrays_by_name:
            return name
        key = _normalize_name(name)
        return next((column for column in self.columns if _normalize_name(column) == key), None)

    def resolve_column(self, name: str) -> str:
        """Return the column that matches `name`, or raise `InputError` with the closest name."""
        if column := self.match_column(name):
            return column
        closest = get_close_matches(name, self.columns, n=1)
        hint = f"Did you mean {quote_value(closest[0])}? " if closest else ""
        raise InputError(
            f"{self.name} has no column {quote_value(name)}. "
            f"{hint}Its columns are {format_quoted_list(self.columns, 15)}."
        )

    def get_cells(self, column: str) -> pa.ChunkedArray:
        """Return `column` with its stored type."""
        return self._arrays_by_name[self.resolve_column(column)]

    def get_text(self, column: str) -> pa.ChunkedArray:
        """Return `column` as trimmed strings, with null for a blank."""
        return to_text(self.get_cells(column))

    def get_preview(self, row_count: int = 5, column_count: int = 40) -> pd.DataFrame:
        """Return the first rows and columns as strings, indexed by row number."""
        columns = {
            name: to_text(self.get_cells(name)[:row_count]).to_pylist()
            for name in self.columns[:column_count]
        }
        return pd.DataFrame(columns, index=self.row_numbers[:row_count]).fillna("")

    def format_row(self, row_index: int) -> str:
        """Return the location of a row for a message, such as "row 12"."""
        return f"row {self.row_numbers[row_index]}"

    def take_rows(self, row_indices: np.ndarray) -> Self:
        """Return the rows at `row_indices`, which keep their row numbers."""
        arrays = tuple(array.take(row_indices) for array in self.arrays)
        return replace(self, arrays=arrays, line_numbers=self.row_numbers[row_indices])

    def select_columns(self, columns: Sequence[str]) -> Self:
        """Return a table of only `columns`."""
        return replace(self, header=tuple(columns), arrays=tuple(map(self.get_cells, columns)))

    def with_warning(self, code: str, message: str, column: str | None = None, example: str = "") -> Self:
        """Return a copy with one more `DataWarning`."""
        return self.with_warnings([DataWarning(code=code, column=column, message=message, example=example)])

    def with_warnings(self, warnings: Iterable[DataWarning]) -> Self:
        """Return a copy with `warnings` appended."""
        return replace(self, warnings=(*self.warnings, *warnings))

    def with_header_as_row(self) -> Self:
        """Return a copy whose first row is the current header, with generated column names."""
        arrays = tuple(
            pa.chunked_array([[cell or None], *array.cast(pa.string()).chunks], pa.string())
            for cell, array in zip(self.header, self.arrays, strict=True)
        )
        return replace(
            self,
            header=generate_column_names(len(self.header)),
            arrays=arrays,
            line_numbers=np.concatenate(
                [self.row_numbers[:1] - 1 if self.row_count else [1], self.row_numbers]
            ),
        )


@dataclass(frozen=True, eq=False)
class InputTables:
    """The unparsed tables of one dataset.

    Attributes
    ----------
    id_column
        The column of `nodes` that edges refer to, if the format defines one.
    sheet_names
        The sheets or zip members among which the tables were chosen, if there were several.
    proxy_tables
        Tables of group shares by surname or geography.
    file_hashes
        The SHA-256 of each input file, by name.
    sheet_tables
        If several sheets have the columns of `nodes`, each one's table, with the chosen sheet first.
    is_filtered
        Whether the graph's row filters and missing values are already applied to `nodes`.
    """

    name: str
    nodes: Table
    edges: Table | None = None
    id_column: str | None = None
    sheet_names: tuple[str, ...] = ()
    proxy_tables: tuple[Table, ...] = ()
    file_hashes: dict[str, str] = field(default_factory=dict)
    sheet_tables: dict[str, Table] = field(default_factory=dict)
    is_filtered: bool = False


def generate_column_names(count: int) -> tuple[str, ...]:
    """Return "column 1" to "column `count`", for a table without a header."""
    return tuple(f"column {number}" for number in range(1, count + 1))


def convert_frame(frame: pd.DataFrame, name: str) -> Table:
    """Convert a DataFrame to a `Table`. A named index becomes a column."""
    if any(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    if frame.shape[1] == 0:
        raise InputError(f"{name} has no columns.")
    return Table(name, tuple(map(str, frame.columns)), tuple(to_cells(column) for _, column in frame.items()))


def is_numeric(cells: pa.ChunkedArray) -> bool:
    """Return whether `cells` has an integer or floating-point type."""
    return pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)


def to_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert cells of any type to trimmed strings, with null for a blank."""
    text = pc.utf8_trim(cells.cast(pa.string()), PADDING_CHARACTERS)
    is_empty = pc.equal(pc.binary_length(text), 0)
    return pc.if_else(is_empty, NULL_STRING, text) if pc.any(is_empty).as_py() else text


def to_cells(values: Sequence[Any] | pd.Series | pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert Python or Arrow values to a numeric array if all are numbers, and otherwise to strings."""
    try:
        cells = (
            values
            if isinstance(values, pa.ChunkedArray)
            else pa.chunked_array(pa.array(values, from_pandas=True))
        )
        if pa.types.is_floating(cells.type):
            return _convert_exact_integers(cells)
        return cells if is_numeric(cells) else cells.cast(pa.string())
    except pa.ArrowException, OverflowError, TypeError:
        return to_text_cells(values.to_pylist() if isinstance(values, pa.ChunkedArray) else values)


def to_text_cells(values: Iterable[Any]) -> pa.ChunkedArray:
    """Convert Python values of mixed types to the strings that a CSV file would hold."""
    return pa.chunked_array([list(map(_format_cell, values))], pa.string())


def _normalize_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").casefold().split())


def _convert_exact_integers(floats: pa.ChunkedArray) -> pa.ChunkedArray:
    """Replace NaN with null, and cast to int64 if lossless, so that 1200.0 is not written 1.2e+03."""
    floats = pc.if_else(pc.is_nan(floats), None, floats)
    try:
        is_inexact = pc.any(pc.greater(pc.abs(floats), MAX_EXACT_INTEGER)).as_py()
        return floats if is_inexact else floats.cast(pa.int64())
    except pa.ArrowInvalid:
        return floats


def _format_cell(value: Any) -> str | None:
    if isinstance(value, str):
        return value or None
    if isinstance(value, float) and value.is_integer() and abs(value) <= MAX_EXACT_INTEGER:
        return str(int(value))
    return None if pd.isna(value) is True else str(value)
