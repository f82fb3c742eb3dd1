"""Detect the format of each input, and read it into node, edge and proxy tables."""

import csv
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from faircore.data.limits import EDGE_LIMIT, NODE_LIMIT, check_shape
from faircore.data.options import ReadOptions
from faircore.data.reading.edges.layouts import convert_edge_index
from faircore.data.reading.formats.binary import (
    MATRIX_SUFFIXES,
    READSTAT_FUNCTIONS,
    read_edge_array,
    read_matrix_file,
    read_parquet,
    read_statistical_file,
)
from faircore.data.reading.formats.grid import NoTableError, TableReaders
from faircore.data.reading.formats.network import is_network_file, read_network_file, read_networkx_graph
from faircore.data.reading.formats.text import read_delimited_text
from faircore.data.reading.formats.workbook import open_workbook
from faircore.data.reading.sheets import read_edge_sheet, read_sheets, select_sheets
from faircore.data.reading.sources import (
    ByteSource,
    Upload,
    hash_files,
    list_zip_members,
    open_source,
    unpack_source,
)
from faircore.data.table import InputTables, Table, convert_frame
from faircore.errors import InputError

ZIP_MAGIC, XLS_MAGIC, PARQUET_MAGIC = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"
WORKBOOK_MEMBERS = {"xl/workbook.xml", "content.xml"}
TEXT_SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".dat", ".nodes", ".edges", ".edgelist", ".adjlist"}
TABLE_SUFFIXES = {*TEXT_SUFFIXES, ".xlsx", ".xlsm", ".xls", ".ods", ".parquet", *READSTAT_FUNCTIONS}
CORRUPT_FILE_ERRORS = (
    OSError,
    EOFError,
    NotImplementedError,
    zlib.error,
    zipfile.BadZipFile,
    csv.Error,
    pa.ArrowException,
    CalamineError,
)


def read_tables(
    nodes: Any,
    edges: Any = None,
    options: ReadOptions | None = None,
    proxy_files: Any = (),
    decision_columns: Sequence[str] = (),
) -> InputTables:
    """Read the inputs of `read_graph` (paths, uploads, DataFrames or a networkx graph) into tables.

    A sheet that has one of `decision_columns` holds people, never edges.
    """
    options = options or ReadOptions()
    tables, edge_table = run_concurrently(
        lambda: _read_node_input(nodes, options, decision_columns, with_edges=edges is None),
        lambda: None if edges is None else _read_edge_input(edges, options),
    )
    node_table = replace(tables.nodes, decimal=options.decimal, date_order=options.date_order)
    if not node_table.row_count:
        raise InputError(
            f"{node_table.name} has no people in it. Add one row for each person under the header."
        )
    check_shape(node_table.name, node_table.row_count, len(node_table.header), NODE_LIMIT)
    if edge_table := edge_table or tables.edges:
        edge_table = convert_edge_index(edge_table)
        check_shape(edge_table.name, edge_table.row_count, len(edge_table.header), EDGE_LIMIT)
    proxy_files = proxy_files if isinstance(proxy_files, list | tuple) else [proxy_files]
    proxy_files = [file for file in proxy_files if file is not None]
    return replace(
        tables,
        nodes=node_table,
        edges=edge_table,
        proxy_tables=read_proxy_tables(proxy_files, options.decimal, options.encoding) or tables.proxy_tables,
        file_hashes=tables.file_hashes | hash_files(nodes, edges, *proxy_files),
    )


def read_proxy_tables(
    files: Sequence[Any], decimal: str | None = None, encoding: str | None = None
) -> tuple[Table, ...]:
    """Read tables of group shares from paths, uploads or DataFrames."""
    options = ReadOptions().replace(decimal=decimal, encoding=encoding, links_sheet="")
    return tuple(
        convert_frame(file, f"table {number} of clues")
        if isinstance(file, pd.DataFrame)
        else read_tables(file, options=options).nodes
        for number, file in enumerate(files, 1)
    )


def run_concurrently[First, Second](
    first: Callable[[], First], second: Callable[[], Second]
) -> tuple[First, Second]:
    """Call both in parallel, as Arrow and NumPy release the GIL. An error in `first` has priority."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(second)
        return first(), future.result()


def _read_node_input(
    nodes: Any, options: ReadOptions, decision_columns: Sequence[str], *, with_edges: bool
) -> InputTables:
    """Read the node table and, if `with_edges`, an edge table from the same file."""
    if isinstance(nodes, InputTables):
        return nodes
    if isinstance(nodes, pd.DataFrame):
        # A separate edge table may refer to a non-default index, so name it to keep it as a column.
        if not with_edges and nodes.index.is_unique and not nodes.index.equals(pd.RangeIndex(len(nodes))):
            nodes = nodes.rename_axis([name or "index" for name in nodes.index.names])
            if (
                not options.id
                and nodes.index.nlevels == 1
                and pd.RangeIndex(len(nodes)).isin(nodes.index).all()
            ):
                raise InputError(
                    "The links could refer to the DataFrame's index or to its row order, which differ. "
                    f"For the index, give id={nodes.index.name!r}. For the rows' positions, call "
                    "reset_index(drop=True) first."
                )
        return InputTables("Your table", convert_frame(nodes, "The table of people"))
    if hasattr(nodes, "is_multigraph"):  # Duck typing avoids importing networkx.
        return _wrap_network_tables("Your network", *read_networkx_graph(nodes, "The network"))
    with _open_input(nodes) as source:
        if source.suffix in MATRIX_SUFFIXES:
            raise InputError(
                f"{source.name} can only hold links (--edges). Save the people as CSV, in the matrix's order."
            )
        if is_network_file(source):
            return _wrap_network_tables(source.name, *read_network_file(source, options.encoding))
        readers = _build_readers(source, options.encoding)
        tables = read_sheets(source.name, readers, options, decision_columns, with_edges=with_edges)
        return select_sheets(tables, options) if options.all_sheets else tables


def _wrap_network_tables(name: str, nodes: Table, edges: Table) -> InputTables:
    return InputTables(name, nodes, edges if edges.row_count else None, id_column=nodes.columns[0])


def _read_edge_input(edges: Any, options: ReadOptions) -> Table:
    if isinstance(edges, pd.DataFrame):
        return convert_frame(edges, "The table of links")
    if hasattr(edges, "is_multigraph"):
        return read_networkx_graph(edges, "The network")[1]
    if isinstance(edges, list | tuple) or hasattr(edges, "shape"):
        return read_edge_array(edges, "The array of links")
    with _open_input(edges) as source:
        if source.suffix in MATRIX_SUFFIXES:
            return read_matrix_file(source, options.links_sheet)
        if is_network_file(source):
            return read_network_file(source, options.encoding)[1]
        return read_edge_sheet(source.name, _build_readers(source, options.encoding), options)


@contextmanager
def _open_input(file: Any) -> Iterator[ByteSource]:
    """Open a path or an upload, and convert `CORRUPT_FILE_ERRORS` raised in the block to `InputError`."""
    if not isinstance(file, str | PathLike | Upload):
        raise InputError(
            f"Give a path, a pandas DataFrame or a networkx graph, not a {type(file).__name__}. "
            "Read a PyG object with faircore.from_pyg."
        )
    file = file if isinstance(file, Upload) else Path(file)
    try:
        yield open_source(file)
    except MemoryError:
        raise InputError(f"{file.name} does not fit in memory. Use fewer columns or people.") from None
    except CORRUPT_FILE_ERRORS as error:
        reason = str(error).partition("\n")[0][:120].rstrip(".")
        raise InputError(
            f"{file.name} cannot be read ({reason}). It may be damaged: save it again."
        ) from None


def _build_readers(
    source: ByteSource,
    encoding: str | None,
    *,
    is_zip_member: bool = False,
    sas_catalog: ByteSource | None = None,
) -> TableReaders:
    """Return a reader for each table in `source`, whose format is detected by suffix or magic number."""
    magic = source.read(4)
    if source.suffix in READSTAT_FUNCTIONS:
        return {source.name: partial(read_statistical_file, source, encoding, sas_catalog)}
    if magic == PARQUET_MAGIC:
        return {source.name: partial(read_parquet, source)}
    if magic == XLS_MAGIC:
        return open_workbook(source, [])
    if magic != ZIP_MAGIC:
        return {source.name: partial(read_delimited_text, source, encoding)}
    members = list_zip_members(source)
    if not WORKBOOK_MEMBERS.isdisjoint(member.name for member in members):
        return open_workbook(source, members)
    if is_zip_member:
        raise NoTableError(source.name)
    return _build_zip_readers(members, encoding)


def _build_zip_readers(members: list[ByteSource], encoding: str | None) -> TableReaders:
    readers: TableReaders = {}
    sas_catalog = next((member for member in members if member.suffix == ".sas7bcat"), None)
    for member in map(unpack_source, members):
        if member.suffix in TABLE_SUFFIXES:
            member_readers = _build_readers(member, encoding, is_zip_member=True, sas_catalog=sas_catalog)
            for name, reader in member_readers.items():
                readers[f"{member.name}/{name}" if len(member_readers) > 1 else member.name] = reader
    return readers
