"""Edge lists and sparse adjacency matrices."""

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.linalg import LinearOperator, cg, eigsh

from faircore.stats.contingency import UNKNOWN, divide_or_nan

PAGERANK_DAMPING, PAGERANK_TOLERANCE = 0.85, 1e-6


def canonicalize_edges(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Convert pairs of node indices to the form of `Graph.edges`.

    Parameters
    ----------
    sources, targets : int, (m,)
        The endpoints of each edge, in either direction.

    Returns
    -------
    int32, (2, m')
        Sorted undirected edges, lower index first, without duplicates or self-loops.
    """
    pairs = np.empty((len(sources), 2), "<i4")
    high, low = np.maximum(sources, targets, out=pairs[:, 0]), np.minimum(sources, targets, out=pairs[:, 1])
    keys = pairs.view("<i8").ravel()  # Sorting one int64 per pair is several times faster than a lexsort.
    keys.sort()
    keep_mask = low != high
    keep_mask[1:] &= keys[1:] != keys[:-1]
    return keys[keep_mask].view("<i4").reshape(-1, 2).T[::-1].copy()


def build_adjacency(edges: np.ndarray, node_count: int) -> sparse.csr_array:
    """Return the symmetric binary adjacency matrix of (2, m) `edges`, which hold each edge once."""
    weights = np.ones(edges.shape[1], np.float32)
    upper = sparse.csr_array((weights, tuple(edges)), shape=(node_count, node_count))
    return upper + upper.T


def compute_degrees(matrix: sparse.csr_array) -> np.ndarray:
    """Return the number of stored entries in each row, as float32."""
    return np.diff(matrix.indptr).astype(np.float32)


def compute_pagerank(matrix: sparse.csr_array) -> np.ndarray:
    """Return each node's PageRank times n, so that the mean is 1, for a symmetric binary `matrix`.

    PageRank is proportional to D u, where (D − damping · A) u = 1. The system is positive definite, and
    conjugate gradients solve it in fewer products than power iteration. An isolated node's D is 1.
    """
    degrees = np.maximum(compute_degrees(matrix), 1)
    system = LinearOperator(
        matrix.shape, lambda vector: degrees * vector - PAGERANK_DAMPING * (matrix @ vector), dtype=np.float32
    )
    preconditioner = sparse.diags_array(1 / degrees)
    ranks = degrees * cg(system, np.ones_like(degrees), rtol=PAGERANK_TOLERANCE, M=preconditioner)[0]
    return ranks / ranks.mean(dtype=float)


def compute_same_group_shares(edges: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the share of each node's neighbours in its group, (n,), over the edges with both groups known.

    It is NaN for a node with no such edge.
    """
    edges = edges[:, np.all(groups[edges] != UNKNOWN, axis=0)]
    same_group_edges = edges[:, np.equal(*groups[edges])]
    return divide_or_nan(
        *(np.bincount(subset.ravel(), minlength=len(groups)) for subset in (same_group_edges, edges))
    )


def scale_matrix(
    matrix: sparse.csr_array, row_scale: np.ndarray, column_scale: np.ndarray | None = None
) -> sparse.csr_array:
    """Return diag(row_scale) · matrix · diag(column_scale), sharing the index arrays of `matrix`."""
    values = matrix.data * np.repeat(row_scale, np.diff(matrix.indptr))
    if column_scale is not None:
        values *= column_scale[matrix.indices]
    return sparse.csr_array((values.astype(np.float32), matrix.indices, matrix.indptr), shape=matrix.shape)


def normalize_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    """Return the mean aggregation matrix D^-1 A. The row of an isolated node is zero."""
    return scale_matrix(matrix, 1 / np.maximum(compute_degrees(matrix), 1))


def normalize_gcn(matrix: sparse.csr_array) -> sparse.csr_array:
    """Return D^-1/2 (A + I) D^-1/2 (Kipf and Welling, 2017), where D holds the degrees of A + I."""
    with_self_loops = matrix + sparse.eye_array(matrix.shape[0], dtype=np.float32, format="csr")
    scale = compute_degrees(with_self_loops) ** -0.5
    return scale_matrix(with_self_loops, scale, scale)


def compute_leading_eigenvectors(matrix: sparse.csr_array, count: int = 8) -> np.ndarray:
    """Return the regularized spectral embedding, (n, min(count, n - 2)), in order of decreasing eigenvalue.

    The adjacency matrix is normalized symmetrically by degree + mean degree.
    """
    node_count = matrix.shape[0]
    count = min(count, node_count - 2)
    if not matrix.nnz:
        return np.zeros((node_count, count), np.float32)
    scale = (compute_degrees(matrix) + matrix.nnz / node_count) ** -0.5
    initial_vector = np.random.default_rng(0).random(node_count, np.float32)
    normalized = scale_matrix(matrix, scale, scale)
    _, vectors = eigsh(normalized, count, which="LA", v0=initial_vector, tol=0.02, rng=0)
    return vectors[:, ::-1].copy()
