"""Look up and validate node ids, which are kept as the text that was written."""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import cached_property
from typing import Self, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from faircore.data.reading.parsing.categories import factorize_cells, take_by_code
from faircore.data.table import Table, to_text
from faircore.errors import InputError
from faircore.formatting import format_count, quote_value
from faircore.stats.contingency import UNKNOWN

type ArrowArray = pa.Array | pa.ChunkedArray

DECIMAL_ID_PATTERN = re.compile(r"-?\d+(\.\d*)?[eE][-+]?\d{1,2}|-?\d+[.,]0{1,2}|-?\d+\.0{4,}")
THOUSANDS_ID_PATTERN = re.compile(r"[1-9]\d{0,2}([,. '\u00a0\u202f]\d{3})+")
ROUNDED_ID_PATTERN = r"^\d[.,]\d{1,16}[eE]\+?(1[5-9]|[2-9]\d)$|^\d[.,]\d{1,5}E\+1\d$"
"""The exponent notation in which a spreadsheet or a float writes a long id that has lost digits."""
MAX_SLOTS_PER_ID = 10
"""Integer ids get a direct-address table if it needs at most this many slots for each id."""
MAX_FIXED_WIDTH = 64
"""With a longer id, ids are stored at variable width, so that the others are not padded to its length."""
LOOKUP_BATCH_SIZE = 2**19
"""Endpoints are looked up in batches, since allocating memory for millions at once is slow."""


class IdIndex:
    """Maps ids, such as the endpoints of edges, to row indices."""

    def __init__(self, text: pa.ChunkedArray) -> None:
        self.text = text

    @classmethod
    def from_row_numbers(cls, row_count: int, start: int = 0) -> Self:
        """Index a table that has no id column by consecutive integers from `start`."""
        return cls(pa.chunked_array([np.arange(start, start + row_count)]).cast(pa.string()))

    @cached_property
    def unique_integers(self) -> np.ndarray | None:
        """The ids as int64, or None if they repeat or the conversion is lossy."""
        integers = _to_integers(self.text)
        return integers if integers is not None and np.diff(np.sort(integers)).all() else None

    def to_numpy(self) -> np.ndarray:
        """Return the ids as a NumPy string array. A fixed width needs no Python string for each."""
        text = self.text.fill_null("")
        width = max(1, pc.max(pc.utf8_length(text)).as_py())
        if width > MAX_FIXED_WIDTH:
            return np.array(text.to_pylist(), np.dtypes.StringDType())
        padded = pc.utf8_rpad(text, width, "\0").combine_chunks()
        concatenated = pc.binary_join(pa.ListArray.from_arrays([0, len(padded)], padded), "")[0].as_py()
        return np.frombuffer(bytearray(concatenated, "utf-32-le"), f"<U{width}")

    def find_rows(self, endpoints: pa.ChunkedArray) -> np.ndarray:
        """Return each endpoint's row index, or `UNKNOWN`. An exact match wins, so 007 and 7 stay distinct."""
        if self.unique_integers is None or not len(endpoints):
            return self._lookup_text(endpoints)
        starts = range(0, len(endpoints), LOOKUP_BATCH_SIZE)
        return np.concatenate(
            [self._lookup_batch(endpoints.slice(start, LOOKUP_BATCH_SIZE)) for start in starts]
        )

    def _lookup_batch(self, endpoints: pa.ChunkedArray) -> np.ndarray:
        integers = _to_integers(endpoints)
        return self._lookup_text(endpoints) if integers is None else self._integer_lookup(integers)

    @cached_property
    def _integer_lookup(self) -> Callable[[np.ndarray], np.ndarray]:
        """Hashing integers is twice as fast as matching text, and direct addressing is faster still."""
        ids = cast(np.ndarray, self.unique_integers)
        if ids.min() < 0 or ids.max() > MAX_SLOTS_PER_ID * len(ids):
            return pd.Index(ids).get_indexer
        rows_by_id = np.full(ids.max() + 2, UNKNOWN, np.int32)  # The last slot is for out-of-range ids.
        rows_by_id[ids] = np.arange(len(ids))
        return lambda integers: rows_by_id.take(integers.clip(-1, len(rows_by_id) - 1))

    def _lookup_text(self, endpoints: pa.ChunkedArray) -> np.ndarray:
        """Match exactly, then without padding, then as integers in another notation."""
        endpoints = endpoints.cast(pa.string())
        row_indices = find_indices(endpoints, self.text)
        if len(unmatched := np.flatnonzero(row_indices == UNKNOWN)):
            texts, codes = factorize_cells(to_text(endpoints.take(unmatched)))
            trimmed_rows = find_indices(texts, self.text)
            normalized_rows = find_indices(
                self._restore_zeros(_normalize_integers(texts)), self._normalized_text
            )
            fallback_rows = np.where(trimmed_rows == UNKNOWN, normalized_rows, trimmed_rows)
            row_indices[unmatched] = take_by_code(fallback_rows, codes, UNKNOWN)
        return row_indices

    def _restore_zeros(self, texts: ArrowArray) -> ArrowArray:
        """Restore the leading zeros that a spreadsheet drops. If the ids vary in width, that is ambiguous."""
        widths = pc.unique(pc.utf8_length(self._normalized_text.drop_null()))
        if len(widths) != 1:
            return texts
        return pc.if_else(pc.ascii_is_decimal(texts), pc.utf8_lpad(texts, widths[0].as_py(), "0"), texts)

    @cached_property
    def _normalized_text(self) -> ArrowArray:
        return self.text if self.unique_integers is not None else _normalize_integers(self.text)


def check_ids_not_rounded(table: Table, column: str) -> None:
    """Raise `InputError` if an id in `column` lost its last digits before the file was saved."""
    cells = table.get_cells(column)
    if pa.types.is_integer(cells.type):
        return
    text = cells.cast(pa.string())
    row = pc.index(pc.match_substring_regex(text, ROUNDED_ID_PATTERN), True).as_py()
    if row >= 0:
        raise InputError(
            f"The id {quote_value(text[row].as_py())} in {table.format_row(row)} of {table.name} has lost "
            f"its last digits, as long numbers do in a spreadsheet. Export {quote_value(column)} again as "
            "text."
        )


def deduplicate_rows(table: Table, column: str, *, has_edges: bool) -> tuple[Table, bool]:
    """Drop exact duplicates of rows with an id in `column`, and return whether repeated ids remain.

    Rows that share an id but differ elsewhere raise `InputError` if `has_edges`. Otherwise they show that a
    person can have several rows, so none is dropped: merging a person's equal decisions would bias each rate
    towards one half.
    """
    if IdIndex(table.get_cells(column)).unique_integers is not None:
        return table, False
    if has_edges:
        check_ids_not_rounded(table, column)
    unique_ids, codes = factorize_cells(table.get_text(column))
    if len(blank_rows := np.flatnonzero(codes == UNKNOWN)):
        message = f"{quote_value(column)} is blank in {format_count(len(blank_rows), 'row')}."
        example = f"The first is {table.format_row(blank_rows[0])}."
        table = table.with_warning("blank_ids", message, column, example)
    if len(unique_ids) + len(blank_rows) == table.row_count:
        return table, False
    shared_id_rows = np.flatnonzero(pd.Index(codes).duplicated(keep=False) & (codes != UNKNOWN))
    cells = {
        index: to_text(array.take(shared_id_rows)).to_pandas() for index, array in enumerate(table.arrays)
    }
    is_duplicate = pd.DataFrame(cells).duplicated().to_numpy()
    distinct_rows = shared_id_rows[~is_duplicate]
    if len(conflicting_rows := distinct_rows[pd.Index(codes[distinct_rows]).duplicated()]):
        problem, example = _describe_conflict(table, column, codes, conflicting_rows)
        if has_edges:
            raise InputError(
                f"{problem} {example} Links need one row for each id: remove the repeats or change the id "
                "column."
            )
        message = f"{problem} Every row counts, and intervals allow for people with several."
        return table.with_warning("repeated_ids", message, column, example), True
    table = table.take_rows(np.delete(np.arange(table.row_count), shared_id_rows[is_duplicate]))
    message = f"Left out {format_count(is_duplicate.sum(), 'row')} that repeated an earlier one, id and all."
    return table.with_warning("repeated_ids", message, column), False


def _describe_conflict(
    table: Table, column: str, codes: np.ndarray, conflicting_rows: np.ndarray
) -> tuple[str, str]:
    """Return a message that quotes no id, and an example that does."""
    row = conflicting_rows[0]
    locations = f"{table.format_row(int(np.argmax(codes == codes[row])))} and {table.format_row(row)}"
    id_count = format_count(len(np.unique(codes[conflicting_rows])), "repeated id")
    return (
        f"{quote_value(column)} in {table.name} has {id_count} with different details.",
        f"The first is {quote_value(table.get_text(column)[row].as_py())}, in {locations}.",
    )


def find_indices(queries: ArrowArray, ids: ArrowArray) -> np.ndarray:
    """Return each query's index in `ids`, or `UNKNOWN`."""
    if len(queries) >= len(ids) / 100:
        return pc.index_in(queries, ids, skip_nulls=True).fill_null(UNKNOWN).to_numpy().copy()
    # Hash the shorter array, so that two header cells do not cost a hash table of a million ids.
    candidates = pc.indices_nonzero(pc.is_in(ids, queries, skip_nulls=True)).to_numpy().astype(np.int32)
    matches = pc.index_in(queries, ids.take(candidates), skip_nulls=True).fill_null(UNKNOWN).to_numpy()
    return np.append(candidates, [UNKNOWN]).astype(np.int32)[matches]


def _to_integers(cells: pa.ChunkedArray) -> np.ndarray | None:
    """Return `cells` as int64, or None if any is null, is not an integer or has a leading zero."""
    if cells.null_count or pa.types.is_floating(cells.type):
        return None
    try:
        cells[:100].cast(pa.int64())  # Fails fast on a column of text.
        integers = cells.cast(pa.int64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    if pa.types.is_string(cells.type):
        starts_with_zero = pc.starts_with(cells, "0")
        if (
            pc.any(starts_with_zero).as_py()
            and pc.any(pc.not_equal(cells.filter(starts_with_zero), "0")).as_py()
        ):
            return None
    return integers


def _normalize_integers(texts: ArrowArray) -> ArrowArray:
    """Rewrite 8.38e+02, 838.0 and 1,838 as plain digits, by exact decimal arithmetic."""
    if not pc.any(pc.match_substring_regex(texts, r"^-?\d.*\D")).as_py():
        return texts
    return pa.array([text and _normalize_integer(text) for text in texts.to_pylist()], pa.string())


def _normalize_integer(text: str) -> str:
    if THOUSANDS_ID_PATTERN.fullmatch(text):
        return re.sub(r"\D", "", text)
    if DECIMAL_ID_PATTERN.fullmatch(text) and (number := Decimal(text.replace(",", "."))) == int(number):
        return str(int(number))
    return text
