"""Binary files: Parquet, Stata, SPSS and SAS tables, and MATLAB, NumPy and SciPy adjacency matrices.

No pickle is ever loaded.
"""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
lazy import pyarrow.parquet as pq
lazy import pyreadstat
lazy from scipy import io as scipy_io
lazy from scipy import sparse

from faircore.data.limits import CELL_LIMIT, EDGE_LIMIT, NODE_LIMIT, UNPACKED_LIMIT, check_shape
from faircore.data.reading.formats.grid import NoTableError, TableOptions
from faircore.data.reading.parsing.categories import normalize_value
from faircore.data.reading.sources import ByteSource, list_zip_members
from faircore.data.reading.value_labels import apply_value_labels
from faircore.data.table import Table, to_cells
from faircore.errors import InputError
from faircore.formatting import format_quoted_list

READSTAT_FUNCTIONS = frozendict(
    {
        ".dta": "read_dta",
        ".sav": "read_sav",
        ".zsav": "read_sav",
        ".por": "read_por",
        ".sas7bdat": "read_sas7bdat",
        ".xpt": "read_xport",
    }
)
"""The name of the pyreadstat function that reads each suffix."""

MATRIX_SUFFIXES = {".mat", ".npz", ".npy"}
CSR_PARTS = ("data", "indices", "indptr", "shape")


def read_parquet(source: ByteSource, options: TableOptions) -> Table:
    """Read a Parquet file, after checking the size that its footer declares."""
    with source.open() as stream:
        file = pq.ParquetFile(stream)
        metadata = file.metadata
        check_shape(source.name, metadata.num_rows, metadata.num_columns, options.row_limit)
        byte_count = sum(
            metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups)
        )
        UNPACKED_LIMIT.check(byte_count, source.name)
        arrow_table = file.read(use_threads=False)
    if not arrow_table.num_columns:
        raise NoTableError(source.name)
    return Table(source.name, tuple(arrow_table.column_names), tuple(map(to_cells, arrow_table.columns)))


def read_statistical_file(
    source: ByteSource, encoding: str | None, sas_catalog: ByteSource | None, options: TableOptions
) -> Table:
    """Read a Stata, SPSS or SAS file, replacing codes with value labels, which SAS keeps in `sas_catalog`."""
    read = getattr(pyreadstat, READSTAT_FUNCTIONS[source.suffix])
    keywords = {"encoding": encoding} if encoding and source.suffix != ".por" else {}
    content = b"".join(source.iter_chunks())
    try:
        _, metadata = read(io.BytesIO(content), metadataonly=True, **keywords)
        check_shape(source.name, metadata.number_rows or 0, metadata.number_columns, options.row_limit)
        columns, metadata = read(io.BytesIO(content), output_format="dict", **keywords)
        label_sets = metadata.value_labels
        if sas_catalog:
            label_sets = pyreadstat.read_sas7bcat(io.BytesIO(sas_catalog.read()), encoding)[1].value_labels
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeDecodeError) as error:
        raise InputError(
            f"{source.name} cannot be read ({error}). Save it again, or set its encoding (--encoding)."
        ) from None
    value_labels = {}
    for name, values in columns.items():
        if labels := label_sets.get(metadata.variable_to_label.get(name)):
            columns[name] = apply_value_labels(list(values), labels)
            value_labels[name] = {normalize_value(str(code)): label for code, label in labels.items()}
    arrays = tuple(to_cells(list(values)) for values in columns.values())
    return Table(source.name, tuple(columns), arrays, value_labels=value_labels)


def read_matrix_file(source: ByteSource, variable: str | None) -> Table:
    """Return an edge table of 0-based row indices from the square matrix `variable`, or from the only one."""
    try:
        matrices = {
            name: array for name, array in _load_variables(source).items() if _is_square_matrix(array)
        }
        if variable in matrices:
            matrices = {variable: matrices[variable]}
        if len(matrices) != 1:
            raise InputError(
                f"{source.name} holds the square matrices {format_quoted_list(matrices)}. "
                "Say which holds the links (--links-sheet)."
                if matrices
                else f"{source.name} holds no square matrix of numbers. Save the links as CSV."
            )
        (matrix,) = matrices.values()
        return convert_adjacency_matrix(matrix, source.name)
    except InputError:
        raise
    except NotImplementedError:
        raise InputError(f"{source.name} is in MATLAB's HDF5 format. Save it again with -v7.") from None
    except (ValueError, TypeError, LookupError, scipy_io.matlab.MatReadError) as error:
        raise InputError(f"{source.name} cannot be read as a matrix ({error}). Save it again.") from None


def convert_adjacency_matrix(matrix: Any, name: str) -> Table:
    """Return an edge table of 0-based row indices from a square matrix, sparse or dense."""
    NODE_LIMIT.check(matrix.shape[0], name)
    if hasattr(matrix, "check_format"):  # Converting out-of-range indices would crash the process.
        matrix.check_format()
    EDGE_LIMIT.check(matrix.nnz if sparse.issparse(matrix) else int(np.count_nonzero(matrix)), name)
    rows, columns = matrix.nonzero() if sparse.issparse(matrix) else np.nan_to_num(matrix).nonzero()
    arrays = (pa.chunked_array([rows]), pa.chunked_array([columns]))
    return Table(name, ("source", "target"), arrays, matrix_size=matrix.shape[0])


def read_edge_array(edges: Any, name: str) -> Table:
    """Convert an adjacency matrix, an (m, 2) sequence of id pairs, or a (2, m) `edge_index`."""
    array = edges if sparse.issparse(edges) else np.asarray(edges)
    if _is_square_matrix(array) and array.shape != (2, 2):
        return convert_adjacency_matrix(array, name)
    if sparse.issparse(array) or array.ndim != 2 or 2 not in array.shape:
        raise InputError(f"{name} must have the shape (m, 2), (2, m) or (n, n), not {array.shape}.")
    return Table(name, ("source", "target"), tuple(map(to_cells, array.T if array.shape[1] == 2 else array)))


def _is_square_matrix(array: Any) -> bool:
    shape: tuple[int, ...] = getattr(array, "shape", ())
    return len(shape) == 2 and shape[0] == shape[1] > 1 and array.dtype.kind in "biuf"


def _load_variables(source: ByteSource) -> Mapping[str, Any]:
    content = io.BytesIO(b"".join(source.iter_chunks()))
    if source.suffix == ".mat":
        for _, shape, kind in scipy_io.whosmat(content):
            CELL_LIMIT.check(0 if kind in ("sparse", "logical") else np.prod(shape, dtype=float), source.name)
        return scipy_io.loadmat(content, spmatrix=False)
    if source.suffix == ".npy":
        return {source.name: np.load(content, allow_pickle=False)}
    list_zip_members(source)  # Checks the unpacked size.
    archive = np.load(content, allow_pickle=False)
    if "format" in archive:
        content.seek(0)
        return {source.name: sparse.load_npz(content)}
    if "adj_indptr" in archive:  # The layout of the public node-classification benchmarks.
        *arrays, shape = (archive[f"adj_{part}"] for part in CSR_PARTS)
        return {"adj": sparse.csr_array(tuple(arrays), shape=tuple(shape))}
    return dict(archive)
