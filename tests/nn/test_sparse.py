import numpy as np
import pytest
import torch
from scipy import sparse
from torch.testing import assert_close
from torch_geometric.utils import scatter, softmax

from faircore.nn.sparse import CsrPattern, SparseMatrix, aggregate_attention, take_columns


@pytest.fixture(params=range(3))
def matrix(request):
    """A random asymmetric matrix whose first row is empty."""
    torch.manual_seed(request.param)
    dense = np.random.default_rng(request.param).random((9, 9), np.float32)
    dense[dense < 0.6] = dense[0] = 0
    return sparse.csr_array(dense)


def assert_same_value_and_gradient(actual, expected, *inputs):
    assert_close(actual, expected)
    grad_output = torch.randn_like(actual)
    assert_close(
        torch.autograd.grad(actual, inputs, grad_output), torch.autograd.grad(expected, inputs, grad_output)
    )


def test_matmul_matches_dense(matrix):
    x = torch.randn(9, 4, requires_grad=True)
    assert_same_value_and_gradient(SparseMatrix.from_scipy(matrix) @ x, torch.tensor(matrix.toarray()) @ x, x)


def test_channel_matmul_matches_dense_with_weight_gradient(matrix):
    edge_weight = torch.randn(3, matrix.nnz, requires_grad=True)
    x = torch.randn(3, 9, 5, requires_grad=True)
    dense = torch.zeros(3, 9, 9)
    dense[:, *map(torch.tensor, matrix.nonzero())] = edge_weight
    assert_same_value_and_gradient(
        SparseMatrix(CsrPattern(matrix), edge_weight) @ x, dense @ x, edge_weight, x
    )


def test_take_columns_matches_dense(matrix):
    x_target, x_source = (torch.randn(2, 9, requires_grad=True) for _ in range(2))
    pattern = CsrPattern(matrix)
    actual = take_columns(x_target, pattern.target) * take_columns(x_source, pattern.source)
    dense = (x_target[:, :, None] * x_source[:, None, :])[:, *map(torch.tensor, matrix.nonzero())]
    assert_same_value_and_gradient(actual, dense, x_target, x_source)


def test_attention_matches_pyg_softmax_and_scatter(matrix):
    target, source = (torch.tensor(index).long() for index in matrix.nonzero())
    scores = torch.randn(matrix.nnz, requires_grad=True)
    x = torch.randn(9, 4, requires_grad=True)
    expected = scatter(softmax(scores, target)[:, None] * x[source], target, dim_size=9)
    assert_same_value_and_gradient(aggregate_attention(CsrPattern(matrix), scores, x), expected, scores, x)


def test_matmul_with_empty_matrix_is_zero():
    assert not (SparseMatrix.from_scipy(sparse.csr_array((4, 4), dtype=np.float32)) @ torch.ones(4, 2)).any()
