"""Sparse-dense products with custom gradients. No operation allocates an (E, width) tensor."""

import warnings
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta", UserWarning)

MAX_ATTENTION_SCORE = 15.0
"""Scores are clipped to this magnitude, so that the softmax needs no per-row shift to avoid overflow."""


class CsrPattern:
    """The sparsity pattern of a CSR matrix. Edge e sends a message from `source[e]` to `target[e]`.

    Attributes
    ----------
    rowptr : int32, (rows + 1,)
        The offset of each row's first edge.
    source : int32, (E,)
        The column index of each edge.
    """

    def __init__(self, matrix: sparse.csr_array, device: torch.device | str = "cpu") -> None:
        self.shape = matrix.shape
        # 32-bit indices halve the memory that a product reads per edge.
        self.rowptr, self.source = (
            torch.as_tensor(index, dtype=torch.int32, device=device)
            for index in (matrix.indptr, matrix.indices)
        )

    @property
    def num_edges(self) -> int:
        return len(self.source)

    @cached_property
    def degree(self) -> Tensor:
        """The number of edges in each row."""
        return self.rowptr.diff()

    @cached_property
    def target(self) -> Tensor:
        """The row index of each edge."""
        return torch.repeat_interleave(self.degree)

    @cached_property
    def transposed(self) -> tuple[CsrPattern, Tensor]:
        """The transposed pattern, and the index in this pattern of each of its edges."""
        edge_ids, device = np.arange(self.num_edges, dtype=np.int32), self.source.device
        csr_arrays = (edge_ids, self.source.cpu().numpy(), self.rowptr.cpu().numpy())
        transpose = sparse.csr_array(csr_arrays, shape=self.shape).T.tocsr()
        return CsrPattern(transpose, device), torch.as_tensor(transpose.data, device=device)

    def sample_neighbors(self, rows: Tensor) -> Tensor:
        """Sample one source node for each of `rows`, which must all have a nonzero degree."""
        offsets = torch.randint(2**30, rows.shape, device=rows.device) % self.degree[rows]
        return self.source[self.rowptr[rows] + offsets].long()

    def compute_edge_products(self, x_target: Tensor, x_source: Tensor) -> Tensor:
        """Return the inner product ⟨x_target[i], x_source[j]⟩ for each edge (i, j), with shape (E,)."""
        zeros = torch.sparse_csr_tensor(
            self.rowptr, self.source, x_target.new_zeros(self.num_edges), self.shape, check_invariants=False
        )
        return torch.sparse.sampled_addmm(zeros, x_target, x_source.T).values()

    def aggregate_sum(self, edge_weight: Tensor, x: Tensor) -> Tensor:
        """Return Σⱼ edge_weight[i, j]·x[j]. `embedding_bag` prefetches rows, so it beats a CSR product."""
        return embedding_bag(
            self.source, x, self.rowptr, mode="sum", per_sample_weights=edge_weight, include_last_offset=True
        )


class SparseMatrix:
    """One sparse matrix per channel, on a shared pattern.

    `matrix @ x` takes x with shape (C, n, width), or (n, width) for a single channel. It is
    differentiable in x and in `edge_weight`, and caches its transpose for later backward passes.

    Parameters
    ----------
    pattern
        The positions of the nonzero entries.
    edge_weight : (C, E)
        Their values.
    """

    def __init__(self, pattern: CsrPattern, edge_weight: Tensor) -> None:
        self.pattern, self.edge_weight = pattern, edge_weight

    @classmethod
    def from_scipy(cls, matrix: sparse.csr_array, device: torch.device | str = "cpu") -> Self:
        """Create a single-channel matrix with constant weights."""
        return cls(CsrPattern(matrix, device), torch.as_tensor(matrix.data, device=device)[None])

    @cached_property
    def transposed(self) -> SparseMatrix:
        pattern, permutation = self.pattern.transposed
        return SparseMatrix(pattern, take_columns(self.edge_weight.detach(), permutation))

    def __matmul__(self, x: Tensor) -> Tensor:
        if x.dim() == 2:
            return (self @ x.unsqueeze(0)).squeeze(0)
        return _SparseMatmul.apply(self, self.edge_weight, x.contiguous())


class _SparseMatmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: SparseMatrix, edge_weight: Tensor, x: Tensor) -> Tensor:
        ctx.matrix = matrix
        ctx.save_for_backward(x if ctx.needs_input_grad[1] else None)
        outputs = list(
            map(matrix.pattern.aggregate_sum, edge_weight.detach().contiguous(), x.detach(), strict=True)
        )
        return outputs[0][None] if len(outputs) == 1 else torch.stack(outputs)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        matrix, (x,) = ctx.matrix, ctx.saved_tensors
        grad_output = grad_output.contiguous()
        grad_weight = grad_x = None
        if ctx.needs_input_grad[1]:
            grad_weight = torch.stack(
                list(map(matrix.pattern.compute_edge_products, grad_output, x, strict=True))
            )
        if ctx.needs_input_grad[2]:
            grad_x = matrix.transposed @ grad_output
        return None, grad_weight, grad_x


def take_columns(values: Tensor, index: Tensor) -> Tensor:
    """Return `values[:, index]`. Selecting row by row is faster than indexing the second dimension."""
    return torch.stack([row.index_select(0, index) for row in values])


def aggregate_attention(pattern: CsrPattern, scores: Tensor, x: Tensor) -> Tensor:
    """Return Σⱼ softmaxⱼ(scores[i, j])·x[j] for each row i, or 0 for a row with no edges.

    Parameters
    ----------
    pattern
        The edges.
    scores : (E,)
        Unnormalized attention scores.
    x : (n, width)
        Source node features.
    """
    matrix = SparseMatrix(pattern, scores.clamp(-MAX_ATTENTION_SCORE, MAX_ATTENTION_SCORE).exp()[None])
    # The column of ones yields the softmax denominator in the same product.
    sums = matrix @ torch.cat([x, x.new_ones(len(x), 1)], dim=1)
    return sums[:, :-1] / torch.where(pattern.degree[:, None] > 0, sums[:, -1:], 1)
