"""Text files: CSV, TSV, whitespace-separated tables and adjacency lists."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from faircore.data.limits import COLUMN_LIMIT, EDGE_LIMIT, SizeLimit, check_shape
from faircore.data.reading.formats.grid import (
    COMMENT_PATTERN,
    MARGIN_ROW_COUNT,
    NUMBER_PATTERN,
    NoTableError,
    TableOptions,
    extract_table,
    has_number,
)
from faircore.data.reading.sources import ByteSource, EncodingError
from faircore.data.table import Table
from faircore.errors import InputError
from faircore.formatting import format_count

SEPARATORS = "\t;|,"
DOS_END_OF_FILE = b"\x1a"
SAMPLE_BYTES, SAMPLE_ROWS, BLOCK_BYTES = 2**19, 200, 2**21
EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*$', re.MULTILINE)
DOCUMENT_PREFIX = re.compile(r"\s*(%PDF|<[!?a-zA-Z][^,;\t\n]*>\s*[<\n]|[\[{]\s*[\[{\"\\])")
"""Matches the start of a PDF, HTML, XML or JSON document."""
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1a]")

csv.field_size_limit(max(csv.field_size_limit(), BLOCK_BYTES))  # The default rejects cells over 128 KB.

DELIMITED_TOKEN = re.compile(r'"[^"]*"|[^,;\t|\[\]]+')
WHITESPACE_TOKEN = re.compile(r'"[^"]*"|\S+')
SOURCE_PREFIX = re.compile(r"^[^\s,;|#%]+: ", re.MULTILINE)
"""Matches "ann: " in "ann: bo cy"."""
MIN_RAGGED_LINES = 3
"""Fewer lines of an unusual width may be a title and a footnote, or edges that lack their weight."""
WEIGHTED_EDGE_WIDTH = 3


def read_delimited_text(source: ByteSource, encoding: str | None, options: TableOptions) -> Table:
    """Read a delimited text file into a table of strings, detecting its separator."""
    _check_size(source, options.row_limit)
    content = source.read_text(encoding).encode().removesuffix(DOS_END_OF_FILE)
    sample = content[:SAMPLE_BYTES].decode(errors="ignore")
    if DOCUMENT_PREFIX.match(sample):
        raise NoTableError(source.name)
    if len(CONTROL_CHARACTER.findall(sample)) > 1 + len(sample) / 20:  # A binary file that decoded.
        raise EncodingError(source.name, encoding)
    if options.is_edge_table and (edges := _read_adjacency_list(source.name, content, sample)):
        return edges
    separator, width = _detect_separator(sample, options)
    if width < 2:
        raise NoTableError(source.name)
    COLUMN_LIMIT.check(width, source.name)
    content = _strip_padding(content, sample.encode(), separator.encode())
    grid, ragged_widths = _parse_grid(source.name, content, separator, width, options)
    table = replace(extract_table(source.name, grid, options, ragged_widths), separator=separator)
    short_lines = [line for line, cell_count in ragged_widths.items() if cell_count < len(table.header)]
    if (
        short_lines
        and not options.is_edge_table
        and len(short_rows := np.intersect1d(table.row_numbers, short_lines))
    ):
        message = (
            f"{source.name} has {format_count(len(short_rows), 'row')} with too few cells, "
            f"first row {short_rows[0]}. The last cells are read as blank."
        )
        return table.with_warning("short_rows", message)
    return table


def _read_adjacency_list(name: str, content: bytes, sample: str) -> Table | None:
    """Return the edge table in the UTF-8 `content`, or None if it is not an adjacency list.

    Each line holds a node followed by its neighbours. In `sample`, the start of the text, every line must
    begin with a different node, and the lines must be ragged or all have a `SOURCE_PREFIX`.
    """
    head = "\n".join(sample.splitlines()[:1000])
    is_delimited = re.search(r"^[^#%\n]*\S[,;\t|]\s*\w", head, re.MULTILINE)
    token_pattern = DELIMITED_TOKEN if is_delimited else WHITESPACE_TOKEN
    head_rows = list(_parse_lines(head, token_pattern).values())
    if not head_rows or len({row[0] for row in head_rows}) < len(head_rows):
        return None
    if not (_are_ragged(head_rows) or len(SOURCE_PREFIX.findall(head)) == len(head_rows)):
        return None
    rows = _parse_lines(content.decode(), token_pattern)
    (first_line, first_row), *later_rows = rows.items()
    later_tokens = {*row for _, row in later_rows}
    if not any(NUMBER_PATTERN.fullmatch(token) or token in later_tokens for token in first_row):
        if len(first_row) >= max(map(len, head_rows)):
            return None  # A header that names every column outweighs the ragged widths.
        del rows[first_line]
    degrees = [len(row) - 1 for row in rows.values()]
    EDGE_LIMIT.check(sum(degrees), name)
    sources = pa.array([row[0] for row in rows.values()]).take(np.repeat(range(len(rows)), degrees))
    targets = pa.array([*row[1:] for row in rows.values()])
    arrays = (pa.chunked_array([sources]), pa.chunked_array([targets]))
    return Table(name, ("source", "target"), arrays, np.repeat(list(rows), degrees))


def _check_size(source: ByteSource, row_limit: SizeLimit) -> None:
    """Check the size limits by counting unquoted newlines and separators, before the file is loaded."""
    line_count = width = 0
    in_quotes = False
    for chunk in source.iter_chunks():
        characters = np.frombuffer(chunk, np.uint8)
        if in_quotes or b'"' in chunk:
            is_unquoted = np.logical_xor.accumulate(characters == ord('"')) == in_quotes
            characters, in_quotes = characters[is_unquoted], not is_unquoted[-1]
        line_count += int(np.count_nonzero(characters == ord("\n")))
        if not width:
            separator_count = max(np.count_nonzero(characters == ord(separator)) for separator in SEPARATORS)
            width = 1 + int(separator_count) // (1 + max(line_count, chunk.count(b"\r")))
        check_shape(source.name, line_count - MARGIN_ROW_COUNT, width, row_limit)


def _detect_separator(sample: str, options: TableOptions) -> tuple[str, int]:
    """Return the separator that splits the lines of `sample` most consistently, and the column count."""
    numbered_lines = enumerate(islice(io.StringIO(sample, newline=None), 5 * SAMPLE_ROWS), 1)
    nonempty = {
        number: line for number, line in numbered_lines if line.strip() and not COMMENT_PATTERN.match(line)
    }
    lines = [line for number, line in nonempty.items() if not options.is_skipped(number)] or list(
        nonempty.values()
    )
    if len(sample.encode()) > SAMPLE_BYTES - 4:  # The last line may be truncated.
        lines = lines[:-1] or lines
    declared = EXCEL_SEPARATOR_LINE.match(sample)
    scores = {
        separator: _score_separator(lines, separator)
        for separator in (declared[1] if declared else SEPARATORS)
    }
    separator = max(scores, key=lambda candidate: scores[candidate][0])
    score, width = scores[separator]
    space_score, space_width = _score_separator([" ".join(line.split()) for line in lines[:SAMPLE_ROWS]], " ")
    if space_score > max(0.8, score) and (score < 0.5 or (separator == "\t" and not _is_tab_table(lines))):
        return " ", space_width
    return separator, width


def _is_tab_table(lines: list[str]) -> bool:
    """Return whether a header and the rows below it have equally many tabs, whatever notes surround them."""
    table_lines = [line for line in lines[:SAMPLE_ROWS] if "\t" in line]
    start = lines.index(table_lines[0])
    return (
        lines[start : start + len(table_lines)] == table_lines
        and len({line.count("\t") for line in table_lines}) == 1
        and not has_number([*table_lines[0].split()])
    )


def _score_separator(lines: list[str], separator: str) -> tuple[float, int]:
    """Return a score in [0, 1] and the column count.

    The score averages the fraction of rows that `separator` splits and the fraction with the modal width.
    """
    rows = islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), SAMPLE_ROWS)
    widths = [len(row) for row in rows]
    width_counts = Counter(width for width in widths if width > 1)
    if not width_counts:
        return 0, 1
    modal_width = max(width_counts, key=lambda width: (width_counts[width], width))
    header_width = next(width for width in widths if width >= modal_width)
    score = (width_counts[modal_width] + width_counts.total()) / (2 * len(widths))
    return score, modal_width if separator == " " else header_width


def _strip_padding(content: bytes, sample: bytes, separator: bytes) -> bytes:
    """Remove the spaces that Arrow would read as empty cells, or that precede an opening quotation mark."""
    if separator == b" ":
        is_padded = content.startswith(b" ") or any(padding in content for padding in (b"  ", b"\t", b"\n "))
        return b"\n".join(b" ".join(line.split()) for line in content.splitlines()) if is_padded else content
    padded_quote = re.compile(b"(^|" + re.escape(separator) + b') +"', re.MULTILINE)
    return padded_quote.sub(rb'\1"', content) if b' "' in sample and padded_quote.search(sample) else content


def _parse_grid(
    name: str, content: bytes, separator: str, width: int, options: TableOptions
) -> tuple[list[pa.ChunkedArray], dict[int, int]]:
    """Return `width` string columns with one entry per line, and the cell count of each ragged line."""
    ragged_lines: dict[int, str] = {}

    def record_ragged_line(row: arrow_csv.InvalidRow) -> str:
        ragged_lines[row.number] = row.text
        return "skip"

    try:
        grid = _parse_with_arrow(content, separator, width, None)
    except pa.ArrowInvalid:
        grid = _parse_with_arrow(content, separator, width, record_ragged_line)
    if b'"' in content and content.count(b'"') % 2:
        _check_quotes_closed(name, grid, ragged_lines)
    ragged_rows = {
        line_number: []
        if options.is_skipped(line_number)
        else _split_ragged_line(name, line_number, text, separator, width)
        for line_number, text in ragged_lines.items()
    }
    ragged_widths = {line_number: len(row) for line_number, row in ragged_rows.items()}
    return (_insert_rows(grid, ragged_rows) if ragged_rows else grid).columns, ragged_widths


def _parse_with_arrow(
    content: bytes, separator: str, width: int, invalid_row_handler: Callable[..., str] | None
) -> pa.Table:
    """Parse `content`. Arrow numbers invalid rows only on one thread, so a handler disables threads."""
    names = list(map(str, range(width)))
    block_size = max(BLOCK_BYTES, BLOCK_BYTES * width // 100)
    return arrow_csv.read_csv(
        pa.BufferReader(content),
        arrow_csv.ReadOptions(
            column_names=names, use_threads=invalid_row_handler is None, block_size=block_size
        ),
        arrow_csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=b'"' in content,
            ignore_empty_lines=False,
            invalid_row_handler=invalid_row_handler,
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )


def _check_quotes_closed(name: str, grid: pa.Table, ragged_lines: dict[int, str]) -> None:
    """Raise `InputError` if an unclosed quotation mark has put the rest of the file into the last cell."""
    last_line = len(grid) + len(ragged_lines)
    if "\n" in (ragged_lines.get(last_line) or grid.columns[-1][-1].as_py() or "").strip():
        raise InputError(f"Row {last_line} of {name} opens a quotation mark that is never closed. Remove it.")


def _split_ragged_line(name: str, line_number: int, text: str, separator: str, width: int) -> list[str]:
    """Return at most `width` cells, or raise `InputError` if further cells hold data."""
    if COMMENT_PATTERN.match(text):
        return []
    cells = next(csv.reader(io.StringIO(text), delimiter=separator), [])
    if not any(cell.strip() for cell in cells[width:]):
        return cells[:width]
    if separator == " " and line_number <= 3 and not cells[0].isdigit():  # A title.
        return [text]
    raise InputError(
        f"Row {line_number} of {name} has {len(cells)} cells where the table has {width} columns. "
        f"Put quotation marks round any value that holds {separator!r}, or leave the row out (--skip-rows)."
    )


def _insert_rows(grid: pa.Table, rows: dict[int, list[str]]) -> pa.Table:
    """Pad `rows` with nulls, and insert them into `grid` at their 1-based line numbers."""
    padded = [
        [cell or None for cell in row] + [None] * (grid.num_columns - len(row)) for row in rows.values()
    ]
    inserted = pa.table(
        [pa.array(column, pa.string()) for column in zip(*padded, strict=True)], grid.column_names
    )
    insertion_indices = np.array(list(rows)) - np.arange(1, len(rows) + 1)
    order = np.insert(np.arange(len(grid)), insertion_indices, len(grid) + np.arange(len(rows)))
    return pa.concat_tables([grid, inserted]).take(order)


def _are_ragged(rows: list[list[str]]) -> bool:
    width_counts = Counter(map(len, rows))
    if len(width_counts) < 2 or max(width_counts) < 3:
        return False
    modal_width = width_counts.most_common(1)[0][0]
    ragged_rows = [row for row in rows if len(row) != modal_width]
    targets = {*row[1:] for row in rows}
    return len(ragged_rows) >= MIN_RAGGED_LINES or (
        modal_width != WEIGHTED_EDGE_WIDTH and any(row[0] in targets for row in ragged_rows)
    )


def _parse_lines(text: str, token_pattern: re.Pattern[str]) -> dict[int, list[str]]:
    """Return the tokens of each line that is not empty or a comment, by 1-based line number."""
    rows = {
        line_number: [
            token
            for match in token_pattern.findall(line.replace(": ", "\t", 1).removesuffix(":"))
            if (token := match.strip("\"' "))
        ]
        for line_number, line in enumerate(text.splitlines(), 1)
        if not (COMMENT_PATTERN.match(line) or line.startswith("#"))
    }
    return {line_number: row for line_number, row in rows.items() if row}
