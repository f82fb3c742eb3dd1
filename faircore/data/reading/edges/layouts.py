"""Find the endpoints in an edge list, an adjacency matrix, a two-row edge index or neighbour lists."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faircore.data.options import ReadOptions
from faircore.data.reading.columns.ids import IdIndex
from faircore.data.reading.parsing.categories import mask_missing_tokens
from faircore.data.reading.parsing.inference import is_mostly_numeric, is_named_like_id, split_column_name
from faircore.data.reading.parsing.numbers import compute_number_fraction, parse_numbers
from faircore.data.reading.parsing.sentinels import SENTINEL_PATTERN
from faircore.data.table import Table, to_text
from faircore.errors import InputError
from faircore.formatting import format_quoted_list
from faircore.stats.contingency import UNKNOWN

ENDPOINT_COLUMNS = ("source", "target")
MAX_EDGE_LIST_WIDTH = 4
"""A wider table that is square, or has at most two rows, is not an edge list."""
PLACEHOLDER_REGEX = rf"^(0|{SENTINEL_PATTERN.pattern})$"

ENDPOINT_SAMPLE_SIZE = 2000
MAX_CANDIDATE_COLUMNS = 50
MATCH_RATE_MARGIN = 0.05
ENDPOINT_WORD_PAIRS = (("source", "target"), ("from", "to"), ("src", "dst"), ("sender", "receiver"))
WEIGHT_WORDS = {"weight", "weights", "w", "strength", "count", "value", "edge", "link", "tie"}
TIME_WORDS = {"time", "timestamp", "t", "date", "day", "week", "month", "year", "wave", "period", "step"}
NON_ENDPOINT_WORDS = WEIGHT_WORDS | TIME_WORDS | {"unnamed", "index"}


def convert_to_edge_list(
    edges: Table, id_index: IdIndex, options: ReadOptions
) -> tuple[Table, tuple[str, str]]:
    """Return a table with one row per edge, and the names of its source and target columns."""
    if edges.matrix_size is not None:
        _check_matrix_size(edges, edges.matrix_size, id_index)
        return replace(edges, arrays=tuple(map(id_index.text.take, edges.arrays))), ENDPOINT_COLUMNS
    if is_adjacency_matrix(edges, len(id_index.text)):
        return _convert_matrix(edges, id_index), ENDPOINT_COLUMNS
    if _is_header_an_edge(edges, id_index):
        edges = edges.with_header_as_row()
    targets = list(map(edges.resolve_column, options.target))
    if len(targets) > 1:
        source = edges.resolve_column(
            options.source or next((column for column in edges.columns if column not in targets), "")
        )
    elif not targets and (columns := _find_neighbour_columns(edges, id_index)):
        source, *targets = columns
    else:
        source, target = _choose_endpoint_columns(edges, id_index, options.source, *targets)
        if not _detect_list_delimiter(edges.get_cells(target), id_index):
            return edges, (source, target)
        targets = [target]
    return _convert_neighbour_lists(edges, source, targets, id_index), ENDPOINT_COLUMNS


def convert_edge_index(edges: Table) -> Table:
    """Transpose a row of sources above a row of targets, as in PyG's `edge_index`. Other tables pass."""
    if (
        edges.row_count not in (1, 2)
        or len(edges.header) <= MAX_EDGE_LIST_WIDTH
        or find_named_endpoints(edges)
    ):
        return edges
    grid = edges.with_header_as_row() if edges.row_count == 1 else edges
    first_column = 0 if edges.header[0] else 1  # pandas writes its index in an unnamed first column.
    pairs = [to_text(column).to_pylist() for column in grid.arrays[first_column:]]
    sources, targets = (pa.chunked_array([row], pa.string()) for row in zip(*pairs, strict=True))
    return _build_edge_list(grid, sources, targets, np.ones(len(pairs), int))


def is_adjacency_matrix(edges: Table, node_count: int) -> bool:
    """Return whether `edges` is numeric and square, apart from row and column labels."""
    width = len(edges.header)
    is_square = 0 <= width - edges.row_count <= 2 and (width > MAX_EDGE_LIST_WIDTH or width >= node_count > 2)
    return (
        is_square
        and not find_named_endpoints(edges)
        and all(is_mostly_numeric(edges, column) for column in edges.columns[1:])
    )


def find_named_endpoints(edges: Table) -> list[str]:
    """Return two columns named by one of the `ENDPOINT_WORD_PAIRS`, or an empty list."""
    for word_pair in ENDPOINT_WORD_PAIRS:
        columns = [
            next((column for column in edges.columns if word in split_column_name(column)), "")
            for word in word_pair
        ]
        if all(columns) and columns[0] != columns[1]:
            return columns
    return []


def _choose_endpoint_columns(
    edges: Table, id_index: IdIndex, source: str | None = None, target: str | None = None
) -> tuple[str, str]:
    """Return `source` and `target`. Each defaults to the next column ranked by id matches, then by name."""
    columns = list(edges.columns[:MAX_CANDIDATE_COLUMNS])
    if len(columns) > 2:
        named_columns = find_named_endpoints(edges)

        def rank_column(column: str) -> tuple[bool, ...]:
            words = split_column_name(column)
            return (
                _compute_match_rate(edges, [column], id_index) < 0.5,
                column not in named_columns,
                words == ["id"] or not NON_ENDPOINT_WORDS.isdisjoint(words),
            )

        columns.sort(key=rank_column)
        if rank_column(columns[0]) == rank_column(columns[2]) and _is_leading_attribute(
            edges, columns, id_index
        ):
            columns.append(columns.pop(0))
    requested = [name and edges.resolve_column(name) for name in (source, target)]
    remaining = (column for column in columns if column not in requested)
    source, target = (name or next(remaining, "") for name in requested)
    if not (source and target) or source == target:
        raise InputError(
            f"{edges.name} needs two columns, one for each end. It has {format_quoted_list(edges.columns)}."
        )
    return source, target


def find_id_candidates(nodes: Table, columns: Iterable[str]) -> dict[str, IdIndex]:
    """Index those of `columns` whose values are at least 90% distinct, with id-like names first."""
    samples = {column: to_text(nodes.get_cells(column)[:ENDPOINT_SAMPLE_SIZE]) for column in columns}
    candidates = [column for column, sample in samples.items() if len(sample.unique()) >= 0.9 * len(sample)]
    return {
        column: IdIndex(nodes.get_text(column))
        for column in sorted(candidates, key=is_named_like_id, reverse=True)
    }


def find_best_id_column(edges: Table, nodes: Table) -> tuple[str | None, float]:
    """Return the node column that matches the most edges (None for row indices), and its match rate."""
    candidates = [
        *find_id_candidates(nodes, nodes.columns[:MAX_CANDIDATE_COLUMNS]).items(),
        (None, IdIndex.from_row_numbers(nodes.row_count)),
    ]
    best_column, best_rate = None, 0.0
    for column, id_index in candidates:
        if best_rate == 1:
            break
        if (
            rate := _compute_match_rate(edges, _choose_endpoint_columns(edges, id_index), id_index)
        ) > best_rate:
            best_column, best_rate = column, rate
    return best_column, best_rate


def _build_edge_list(
    edges: Table, sources: pa.ChunkedArray, targets: pa.ChunkedArray, row_indices: np.ndarray
) -> Table:
    """Return a two-column table. Each edge keeps the row number of the row of `edges` that it came from."""
    return replace(
        edges, header=ENDPOINT_COLUMNS, arrays=(sources, targets), line_numbers=edges.row_numbers[row_indices]
    )


def _is_header_an_edge(edges: Table, id_index: IdIndex) -> bool:
    """Return whether the first two header cells of a text file or sheet are numbers or hold a node id."""
    if edges.line_numbers is None or not edges.header[0]:
        return False
    cells = pa.chunked_array([edges.header[:2]], pa.string())
    return compute_number_fraction(to_text(cells)) == 1 or bool(np.any(id_index.find_rows(cells) != UNKNOWN))


def _convert_matrix(edges: Table, id_index: IdIndex) -> Table:
    """Return an edge for each non-zero cell. Without id labels, the matrix follows the order of the nodes."""
    has_row_labels = len(edges.get_text(edges.columns[0]).unique()) == edges.row_count
    size = len(edges.header) - has_row_labels
    has_header = edges.row_count == size
    grid = edges if has_header else edges.with_header_as_row()
    column_labels = pa.chunked_array([edges.header[-size:]], pa.string()) if has_header else None
    row_labels = grid.get_text(grid.columns[0]) if has_row_labels else None
    if grid.row_count != size:
        raise InputError(
            f"{edges.name} looks like a matrix, but has {grid.row_count:,} rows and {size:,} columns."
        )
    axis_ids = [
        labels
        for labels in (row_labels, column_labels)
        if labels is not None and not _are_default_labels(labels, id_index)
    ]
    if not axis_ids:
        _check_matrix_size(edges, size, id_index)
    axis_ids = axis_ids or [id_index.text]
    nonzero_rows = [
        np.flatnonzero(np.nan_to_num(parse_numbers(grid, column)[0])) for column in grid.columns[-size:]
    ]
    row_indices = np.concatenate(nonzero_rows)
    column_indices = np.repeat(np.arange(size), list(map(len, nonzero_rows)))
    return _build_edge_list(
        grid, axis_ids[0].take(row_indices), axis_ids[-1].take(column_indices), row_indices
    )


def _check_matrix_size(edges: Table, size: int, id_index: IdIndex) -> None:
    if size != len(id_index.text):
        raise InputError(
            f"The matrix in {edges.name} has {size:,} rows for {len(id_index.text):,} people. "
            "Give it one row for each, or save it as CSV with each person's id in its first row and column."
        )


def _are_default_labels(labels: pa.ChunkedArray, id_index: IdIndex) -> bool:
    """Return whether `labels` are the defaults of pandas (0, 1, 2) or R (V1, V2, V3), and not node ids."""
    defaults = (list(map(str, range(len(labels)))), [f"V{index + 1}" for index in range(len(labels))])
    return labels.to_pylist() in defaults and UNKNOWN in id_index.find_rows(labels)


def _find_neighbour_columns(edges: Table, id_index: IdIndex) -> list[str]:
    """Return a source column and its neighbour columns (friend1, friend2, ...), or [] for an edge list."""
    if len(edges.header) < 3 or find_named_endpoints(edges):
        return []
    unique_counts = {}
    for column in edges.columns[:MAX_CANDIDATE_COLUMNS]:
        if NON_ENDPOINT_WORDS.isdisjoint(split_column_name(column)):
            sample = to_text(edges.get_cells(column)[:ENDPOINT_SAMPLE_SIZE])
            values = sample.filter(_is_endpoint(sample, id_index)).unique()
            if len(values) and np.mean(id_index.find_rows(pa.chunked_array([values])) != UNKNOWN) >= 0.8:
                unique_counts[column] = len(values)
    if len(id_columns := list(unique_counts)) < 3:
        return []
    # Weights and years may match ids by coincidence, but have far fewer distinct values.
    min_unique_count = max(unique_counts[column] for column in id_columns[1:]) / 2
    endpoint_columns = [column for column in id_columns if unique_counts[column] >= min_unique_count]
    stems = {column: re.sub(r"[\d_ ]+", "", column) for column in edges.columns}
    stem, stem_count = Counter(stems[column] for column in id_columns).most_common(1)[0]
    if stem == "column":  # The table has no header.
        if len(endpoint_columns) > 2 and len(edges.get_text(id_columns[0]).unique()) == edges.row_count:
            return list(edges.columns)
    elif 2 < stem_count < len(id_columns):
        source = next(column for column in id_columns if stems[column] != stem)
        return [source, *(column for column in edges.columns if stems[column] == stem)]
    # In `time i j`, the first two columns are not the two with the most distinct ids.
    if len(endpoint_columns) > 2 or (len(endpoint_columns) == 2 and endpoint_columns != id_columns[:2]):
        raise InputError(
            f"In {edges.name}, {format_quoted_list(id_columns)} all hold ids. Say which is one end "
            "of a link (--source), and which one or several are its other end (--target)."
        )
    return []


def _convert_neighbour_lists(edges: Table, source: str, targets: list[str], id_index: IdIndex) -> Table:
    """Return an edge from `source` to each id in the `targets` columns. A cell may hold several ids."""
    neighbours = pa.chunked_array([*edges.get_text(column).chunks for column in targets], pa.string())
    row_indices = np.tile(np.arange(edges.row_count), len(targets))
    if delimiter := _detect_list_delimiter(neighbours, id_index):
        tokens, cell_indices = _split_lists(neighbours, delimiter)
        neighbours, row_indices = to_text(tokens), row_indices[cell_indices]
    is_endpoint = _is_endpoint(neighbours, id_index)
    row_indices = row_indices[is_endpoint]
    sources = edges.get_cells(source).take(row_indices)
    return _build_edge_list(edges, sources, neighbours.filter(is_endpoint), row_indices)


def _detect_list_delimiter(cells: pa.ChunkedArray, id_index: IdIndex) -> str | None:
    """Return the regex that separates the ids in cells such as "2;3;4", or None if cells hold one id."""
    sample = to_text(cells[:ENDPOINT_SAMPLE_SIZE]).drop_null()
    unmatched = sample.filter(id_index.find_rows(sample) == UNKNOWN)
    for delimiter in (r"[,;|]", r"\s+"):
        tokens, _ = _split_lists(unmatched.filter(pc.match_substring_regex(unmatched, delimiter)), delimiter)
        if len(tokens) and np.mean(id_index.find_rows(tokens) != UNKNOWN) > 0.8:
            return delimiter
    return None


def _split_lists(cells: pa.ChunkedArray, delimiter: str) -> tuple[pa.ChunkedArray, np.ndarray]:
    """Return the tokens of cells such as "[2, 3]", and the index of each token's cell."""
    lists = pc.split_pattern_regex(cells, delimiter)
    return pc.utf8_trim(pc.list_flatten(lists), "[](){}'\" "), pc.list_parent_indices(lists).to_numpy()


def _is_endpoint(cells: pa.ChunkedArray, id_index: IdIndex) -> np.ndarray:
    """Return a mask that excludes placeholders (blank, "n/a", 0 or 999), unless they are node ids."""
    is_placeholder = pc.match_substring_regex(mask_missing_tokens(cells), PLACEHOLDER_REGEX).fill_null(True)
    return ~is_placeholder.to_numpy() | (id_index.find_rows(cells) != UNKNOWN)


def _is_leading_attribute(edges: Table, columns: list[str], id_index: IdIndex) -> bool:
    """Return whether rows look like `time i j`: the next two columns match more ids, and more often."""
    first_rate, *rates = (_compute_match_rate(edges, [column], id_index) for column in columns[:3])
    second_count, third_count = (len(edges.get_cells(column).unique()) for column in columns[1:3])
    return first_rate < min(rates) - MATCH_RATE_MARGIN and third_count >= second_count / 2


def _compute_match_rate(edges: Table, columns: Iterable[str], id_index: IdIndex) -> float:
    """Return the fraction of a sample of `edges` in which all of `columns` hold known ids."""
    sample = np.arange(0, edges.row_count, 1 + edges.row_count // ENDPOINT_SAMPLE_SIZE)
    is_matched = np.all(
        [id_index.find_rows(edges.get_cells(column).take(sample)) != UNKNOWN for column in columns], axis=0
    )
    return float(is_matched.mean()) if edges.row_count else 0
