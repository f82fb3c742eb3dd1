"""The forms in which PyG objects hold features, edges and ids."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from torch_geometric.data import Data

from faircore.data.objects import from_pyg, to_pyg
from faircore.errors import InputError
from helpers.tables import build_clean_graph

ADJACENCY = np.eye(6, k=1, dtype=np.float32)
PATH_EDGES = [[node, node + 1] for node in range(5)]
NODE_FIELDS = {"x": torch.arange(12.0).reshape(6, 2), "y": torch.tensor([0, 1] * 3)}


@pytest.mark.parametrize("name", ["adj", "adj_t"])
@pytest.mark.parametrize(
    "convert", [torch.tensor, lambda array: torch.tensor(array).to_sparse(), sparse.csr_array]
)
def test_adjacency_matrix_is_read(name, convert):
    assert from_pyg(Data(**NODE_FIELDS, **{name: convert(ADJACENCY)})).edges.T.tolist() == PATH_EDGES


def test_zero_edge_weight_is_no_edge():
    data = Data(**NODE_FIELDS, edge_index=torch.tensor(PATH_EDGES).T, edge_weight=torch.arange(5.0))
    assert from_pyg(data).edges.T.tolist() == PATH_EDGES[1:]


def test_bfloat16_features_and_a_pandas_index_of_names_are_read():
    data = Data(x=NODE_FIELDS["x"].bfloat16(), y=NODE_FIELDS["y"])
    graph = from_pyg(data, feature_names=pd.Index(["a", "b"]), keep=["a", "b"])
    assert graph.feature_names == ("a", "b")
    np.testing.assert_array_equal(graph.features, from_pyg(Data(**NODE_FIELDS), keep=["x0", "x1"]).features)


def test_round_trip_keeps_ids():
    graph = build_clean_graph()
    restored = from_pyg(to_pyg(graph))
    assert restored.ids.tolist() == graph.ids.tolist()
    np.testing.assert_array_equal(restored.edges, graph.edges)


def test_other_node_attributes_are_columns_that_no_model_reads():
    attributes = {"pred": torch.tensor([1, 1, 0, 0, 1, 0]), "test_mask": torch.arange(6) > 1}
    data = Data(**NODE_FIELDS, **attributes, edge_index=torch.tensor(PATH_EDGES).T)
    assert from_pyg(data).fingerprint == from_pyg(Data(**NODE_FIELDS, edge_index=data.edge_index)).fingerprint
    assert from_pyg(data, where={"test_mask": True}).table.get_text("pred").to_pylist() == list("0010")
    assert "pred" in from_pyg(data, keep="pred").feature_sources


def test_transposed_edge_index_raises_input_error():
    with pytest.raises(InputError, match=r"not \(5, 2\)"):
        from_pyg(Data(**NODE_FIELDS, edge_index=torch.tensor(PATH_EDGES)))
