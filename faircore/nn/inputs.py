"""Network inputs: node features and adjacency, with lazily cached aggregations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from faircore.nn.sparse import SparseMatrix
from faircore.stats.adjacency import normalize_gcn, normalize_rows


@dataclass(frozen=True, eq=False)
class Adjacency:
    """A binary adjacency matrix and its normalizations. Row i holds the source nodes of target node i."""

    matrix: sparse.csr_array
    device: str = "cpu"

    @cached_property
    def sum(self) -> SparseMatrix:
        """A, for sum aggregation."""
        return SparseMatrix.from_scipy(self.matrix, self.device)

    @cached_property
    def mean(self) -> SparseMatrix:
        """D⁻¹A, for mean aggregation."""
        return SparseMatrix.from_scipy(normalize_rows(self.matrix), self.device)

    @cached_property
    def gcn(self) -> SparseMatrix:
        """Â = D^-½ (A + I) D^-½."""
        return SparseMatrix.from_scipy(normalize_gcn(self.matrix), self.device)

    @cached_property
    def edge_index(self) -> Tensor:
        """The edges in PyG's (2, E) format."""
        return torch.stack([self.sum.pattern.source, self.sum.pattern.target]).long()


@dataclass(frozen=True, eq=False)
class GraphInputs:
    """Node features `x` with shape (n, d), and the adjacency.

    `GraphInputs(other_x, inputs.adj)` shares the cached normalizations, and is differentiable in `other_x`.
    """

    x: Tensor
    adj: Adjacency

    @cached_property
    def x_hops(self) -> Tensor:
        """[X, D⁻¹AX, (D⁻¹A)²X], with shape (n, 3d)."""
        x_mean = self.adj.mean @ self.x
        return torch.cat([self.x, x_mean, self.adj.mean @ x_mean], dim=1)

    @cached_property
    def x_gcn(self) -> Tensor:
        """ÂX."""
        return self.adj.gcn @ self.x

    @cached_property
    def x_sum(self) -> Tensor:
        """AX."""
        return self.adj.sum @ self.x


def sample_subgraph(inputs: GraphInputs, rows: Tensor, num_neighbors: Sequence[int] = (4, 4)) -> GraphInputs:
    """Sample a computation tree for each of `rows`, which become the first nodes of the result.

    As in GraphSAGE, a node at hop i receives from `num_neighbors[i]` neighbors, drawn with replacement.
    """
    pattern, hop_nodes, hop_degrees = inputs.adj.mean.pattern, [rows], []
    for neighbor_count in num_neighbors:
        hop_degrees.append(neighbor_count * (pattern.degree[hop_nodes[-1]] > 0))
        hop_nodes.append(pattern.sample_neighbors(hop_nodes[-1].repeat_interleave(hop_degrees[-1])))
    rowptr = np.r_[0, to_numpy(torch.cat([*hop_degrees, torch.zeros_like(hop_nodes[-1])]).cumsum(0))]
    num_nodes = len(rowptr) - 1
    csr_arrays = np.ones(rowptr[-1], np.float32), np.arange(len(rows), num_nodes), rowptr
    adj = Adjacency(sparse.csr_array(csr_arrays, shape=(num_nodes, num_nodes)), inputs.adj.device)
    return GraphInputs(inputs.x[torch.cat(hop_nodes)], adj)


def to_numpy(tensor: Tensor) -> np.ndarray:
    """Detach `tensor` and return it as a NumPy array."""
    return tensor.detach().cpu().numpy()


def select_rows(tensor: Tensor, rows: Tensor | None) -> Tensor:
    """Return `tensor[rows]`, or all of `tensor` if `rows` is None."""
    return tensor if rows is None else tensor.index_select(0, rows)
