"""Serialization of graphs and run arrays. The key names in this module are part of the stored format."""

import json
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from pydantic import BaseModel
lazy import pyarrow as pa

from faircore.data.graph import Graph, GraphMetadata, Grouping
from faircore.data.schema import TableEncoding
from faircore.data.splits import Split
from faircore.errors import InputError
from faircore.stats.proxies import GroupProxies
from faircore.studies.run import RunDetail
from faircore.studies.storage.files import add_key_prefix, pack_arrays, select_key_prefix, unpack_arrays
from faircore.studies.storage.migrations import (
    is_version_1_columns,
    migrate_activations,
    migrate_columns,
    migrate_graph_metadata,
)
lazy from faircore.data.reading.filters import filter_table
lazy from faircore.data.table import InputTables, Table

FORMAT_VERSION = 3
_GRAPH_ARRAY_FIELDS = ("features", "edges", "labels", "groups")
_PROXY_KEYS = frozendict(
    probabilities="clues/chances", geographic_prior="clues/place", population_shares="clues/overall"
)


class _VersionHeader(BaseModel, frozen=True):
    """The one field that every format version has."""

    format: int


class GraphHeader(BaseModel, frozen=True):
    """The fields of a `Graph` that are not arrays. `format` is absent from version 1 files.

    `parts` has the group names of each of `Graph.group_factors`. Before version 3, only `ColumnsHeader` did.
    """

    format: int = 1
    group_names: tuple[str, ...]
    feature_names: tuple[str, ...]
    feature_sources: tuple[str, ...]
    about: GraphMetadata
    encoding: TableEncoding | None
    parts: dict[str, tuple[str, ...]] = {}


class ColumnsHeader(BaseModel, frozen=True):
    """The group names of each of `Graph.group_factors`, and the number and date formats of `Graph.table`."""

    parts: dict[str, tuple[str, ...]]
    decimal: str | None
    date_order: str | None


def read_format_version(header_json: bytes, display_name: str) -> int:
    """Return the `format` field of `header_json`. Raise `InputError` if it exceeds `FORMAT_VERSION`."""
    version = _VersionHeader.model_validate_json(header_json).format
    if version > FORMAT_VERSION:
        raise InputError(
            f"{display_name} was saved by a newer faircore "
            f"(format {version}; this one reads format {FORMAT_VERSION}). Update faircore to open it."
        )
    return version


def pack_graph(graph: Graph) -> bytes:
    """Serialize the fields of `graph` that training reads. `pack_columns` serializes the others."""
    arrays = {field: getattr(graph, field) for field in _GRAPH_ARRAY_FIELDS}
    for field, key in _PROXY_KEYS.items():
        if (array := getattr(graph.proxies, field, None)) is not None:
            arrays[key] = array
    header = GraphHeader(
        format=FORMAT_VERSION,
        group_names=graph.group_names,
        feature_names=graph.feature_names,
        feature_sources=graph.feature_sources,
        about=graph.metadata,
        encoding=graph.encoding,
        parts={factor.column: factor.names for factor in graph.group_factors},
    )
    if graph.group_factors:
        arrays["parts"] = [factor.codes for factor in graph.group_factors]
    if isinstance(graph.ids.dtype, np.dtypes.StringDType):  # NumPy would pickle it.
        arrays["ids_json"] = np.frombuffer(json.dumps(graph.ids.tolist()).encode(), np.uint8)
    else:
        arrays["ids"] = np.asarray(graph.ids, dtype=str)
    return pack_arrays(arrays, header)


def unpack_graph(content: bytes) -> Graph:
    """Deserialize the output of `pack_graph`, in any format version."""
    arrays = unpack_arrays(content)
    header = GraphHeader.model_validate_json(arrays["header"].tobytes())
    proxy_arrays = {field: arrays[key] for field, key in _PROXY_KEYS.items() if key in arrays}
    return Graph(
        features=arrays["features"],
        edges=arrays["edges"],
        labels=arrays["labels"],
        groups=arrays["groups"],
        ids=arrays["ids"]
        if "ids" in arrays
        else np.array(json.loads(arrays["ids_json"].tobytes()), np.dtypes.StringDType()),
        group_names=header.group_names,
        feature_names=header.feature_names,
        feature_sources=header.feature_sources,
        metadata=migrate_graph_metadata(header.about, header.format),
        encoding=header.encoding,
        group_factors=_unpack_factors(header.parts, arrays.get("parts", ())),
        proxies=GroupProxies(**proxy_arrays) if proxy_arrays else None,
        # The format has no key for this field.
        has_repeated_ids=any(warning.code == "repeated_ids" for warning in header.about.warnings),
    )


def pack_columns(graph: Graph) -> bytes | None:
    """Serialize `graph.table` and `graph.group_factors`, or return None if the graph has no table."""
    if (table := graph.table) is None:
        return None
    arrays = {"cells": _pack_cells(table), "parts": [factor.codes for factor in graph.group_factors]}
    if table.line_numbers is not None:
        arrays["line_numbers"] = table.line_numbers
    if (source := graph.source) and graph.encoding:
        choices = graph.encoding.choices
        rows = source.nodes if source.is_filtered else filter_table(source.nodes, choices)
        # Expanding counts and dropping duplicates cannot be undone from `table`.
        if choices.count or choices.decision_count or rows.row_count != table.row_count:
            arrays["source_cells"] = _pack_cells(rows)
    return pack_arrays(
        arrays,
        ColumnsHeader(
            parts={factor.column: factor.names for factor in graph.group_factors},
            decimal=table.decimal,
            date_order=table.date_order,
        ),
    )


def unpack_columns(graph: Graph, content: bytes) -> Graph:
    """Return `graph` with the `table` and `group_factors` that `pack_columns` serialized as `content`."""
    arrays = unpack_arrays(content)
    if is_version_1_columns(arrays):
        return migrate_columns(graph, arrays)
    header = ColumnsHeader.model_validate_json(arrays["header"].tobytes())
    name, source = graph.metadata.name, None
    if "source_cells" in arrays:
        source = InputTables(name, _unpack_cells(arrays["source_cells"], name, header), is_filtered=True)
    table = _unpack_cells(arrays["cells"], name, header)
    if "line_numbers" in arrays:
        table = replace(table, line_numbers=arrays["line_numbers"].reshape(table.row_count))
    return replace(
        graph,
        group_factors=_unpack_factors(header.parts, arrays["parts"]),
        table=table,
        source=source,
    )


def _pack_cells(table: Table) -> np.ndarray:
    cells = pa.table(list(table.arrays), list(table.columns))
    stream = pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, cells.schema) as writer:
        writer.write_table(cells.combine_chunks())
    return np.frombuffer(stream.getvalue(), np.uint8)


def _unpack_cells(content: np.ndarray, name: str, header: ColumnsHeader) -> Table:
    cells = pa.ipc.open_stream(pa.py_buffer(content)).read_all()
    cells.validate(full=True)
    return Table(
        name,
        tuple(cells.column_names),
        tuple(cells.columns),
        decimal=header.decimal,
        date_order=header.date_order,
    )


def _unpack_factors(
    names_by_column: dict[str, tuple[str, ...]], code_arrays: Iterable[np.ndarray]
) -> tuple[Grouping, ...]:
    factors = zip(names_by_column.items(), code_arrays, strict=True)
    return tuple(Grouping(column, codes, names) for (column, names), codes in factors)


def pack_detail(detail: RunDetail) -> bytes:
    """Serialize the arrays of a run."""
    return pack_arrays(
        {field: array for field, array in vars(detail).items() if isinstance(array, np.ndarray)}
        | add_key_prefix("split", vars(detail.split))
        | add_key_prefix("exhibits", detail.exhibits)
        | add_key_prefix("model", detail.model)
    )


def unpack_detail(content: bytes) -> RunDetail:
    """Deserialize the output of `pack_detail`, in any format version."""
    arrays = unpack_arrays(content)
    return RunDetail(
        split=Split(**select_key_prefix("split", arrays)),
        hidden=arrays["hidden"],
        scores=arrays["scores"],
        decisions=arrays["decisions"],
        membership=arrays.get("membership"),
        exhibits=migrate_activations(select_key_prefix("exhibits", arrays)),
        model=select_key_prefix("model", arrays),
    )
