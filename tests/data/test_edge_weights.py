"""Rows that are not links, timed edge lists, and matrices in binary files."""

import io
import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import io as scipy_io
from scipy import sparse

from faircore import InputError, read_graph
from helpers.tables import get_warnings, make_upload, to_csv_text

NODE_COUNT, EDGE_COUNT = 60, 150
NODES = pd.DataFrame({"id": np.arange(1, NODE_COUNT + 1), "x": np.arange(NODE_COUNT) % 7})
PAIRS = np.random.default_rng(0).permutation(np.transpose(np.triu_indices(NODE_COUNT, 1)))[:400]
WEIGHTS = np.where(np.arange(len(PAIRS)) < EDGE_COUNT, 1 + np.arange(len(PAIRS)) % 3, 0)
EXPECTED_EDGES = sorted(PAIRS[:EDGE_COUNT].tolist())
MATRIX = sparse.coo_array((WEIGHTS, tuple(PAIRS.T)), shape=(NODE_COUNT, NODE_COUNT)).tocsr()


def read_edge_pairs(edges, **options):
    return read_graph(NODES, edges, id="id", **options).edges.T.tolist()


def save_upload(name, save, *arguments, **keywords):
    save(content := io.BytesIO(), *arguments, **keywords)
    return make_upload(content.getvalue(), name)


def build_weighted_table(**columns):
    return pd.DataFrame({"a": PAIRS[:, 0] + 1, "b": PAIRS[:, 1] + 1, **columns})


@pytest.mark.parametrize(
    ("columns", "has_header"),
    [
        ({"Weight": WEIGHTS / 4, "year": 2024}, True),
        ({"calls": WEIGHTS}, True),
        ({"friends": np.where(WEIGHTS, "yes", "no")}, True),
        ({"weight": WEIGHTS}, False),
    ],
)
def test_zero_weight_is_no_edge(columns, has_header):
    upload = make_upload(to_csv_text(build_weighted_table(**columns), header=has_header), "links.csv")
    graph = read_graph(NODES, upload, id="id")
    assert graph.edges.T.tolist() == EXPECTED_EDGES
    assert "250 rows" in get_warnings(graph, "zero_weights")[0].message


def test_zero_in_an_attribute_keeps_the_edge():
    assert len(read_edge_pairs(build_weighted_table(time=WEIGHTS))) == len(PAIRS)
    assert len(read_edge_pairs(build_weighted_table(met=WEIGHTS), source="a", target="b")) == len(PAIRS)


@pytest.mark.parametrize("suffix", ["graphml", "gexf", "gml", "pajek", "json", "object"])
def test_zero_weight_in_a_network_is_no_edge(suffix):
    network = nx.Graph()
    network.add_weighted_edges_from(build_weighted_table(weight=WEIGHTS).to_numpy().tolist())
    if suffix == "json":
        network = make_upload(json.dumps(nx.node_link_data(network)), "links.json")
    elif suffix != "object":
        write = getattr(nx, f"write_{suffix}")
        network = save_upload(f"links.{suffix}", lambda file: write(network, file))
    assert read_graph(network).edges.shape[1] == EDGE_COUNT


def build_timed_upload(times, header=False):
    table = pd.DataFrame({"time": times, "i": PAIRS[:EDGE_COUNT, 0] + 1, "j": PAIRS[:EDGE_COUNT, 1] + 1})
    return make_upload(to_csv_text(table, sep=" ", header=header), "contacts.dat")


@pytest.mark.parametrize("distinct_count", [3, 5, 50])
@pytest.mark.parametrize("step", [1, 20])
def test_timed_edges_are_read_or_raise_a_question(step, distinct_count):
    times = step * (1 + np.arange(EDGE_COUNT) * distinct_count // EDGE_COUNT)
    assert read_edge_pairs(build_timed_upload(times, header=True)) == EXPECTED_EDGES
    upload, options = build_timed_upload(times), {}
    if times.max() <= NODE_COUNT:
        with pytest.raises(InputError, match="--source"):
            read_edge_pairs(upload)
        options = {"source": "column 2", "target": "column 3"}
    assert read_edge_pairs(upload, **options) == EXPECTED_EDGES


@pytest.mark.parametrize(
    "upload",
    [
        save_upload("a.mat", scipy_io.savemat, {"A": MATRIX, "info": np.ones((NODE_COUNT, 4)), "n": 60}),
        save_upload("dense.mat", scipy_io.savemat, {"A": MATRIX.toarray() > 0}),
        save_upload("csr.npz", sparse.save_npz, MATRIX),
        save_upload("coo.npz", sparse.save_npz, MATRIX.tocoo()),
        save_upload("dense.npz", np.savez, adjacency=MATRIX.toarray()),
        save_upload(
            "parts.npz",
            np.savez,
            **{f"adj_{part}": getattr(MATRIX, part) for part in ("data", "indices", "indptr", "shape")},
        ),
        save_upload("a.npy", np.save, MATRIX.toarray()),
    ],
    ids=lambda upload: upload.name,
)
def test_binary_matrix_follows_the_row_order(upload):
    assert read_edge_pairs(upload) == EXPECTED_EDGES
    with pytest.raises(InputError, match="60 rows for 59 people"):
        read_graph(NODES[1:], upload, id="id")


def test_one_of_several_matrices_must_be_chosen():
    upload = save_upload("a.mat", scipy_io.savemat, {"advice": MATRIX, "self": np.eye(NODE_COUNT)})
    with pytest.raises(InputError, match="--links-sheet"):
        read_edge_pairs(upload)
    assert read_edge_pairs(upload, links_sheet="advice") == EXPECTED_EDGES


@pytest.mark.parametrize(
    "upload",
    [
        save_upload("objects.npz", np.savez, adjacency=np.full((2, 2), None)),
        save_upload("objects.npy", np.save, np.full((2, 2), None)),
        make_upload("source,target\n1,2\n" * 20, "text.mat"),
        make_upload("source,target\n1,2\n", "text.npz"),
    ],
    ids=lambda upload: upload.name,
)
def test_pickled_or_damaged_matrix_raises_input_error(upload):
    with pytest.raises(InputError, match="cannot be read"):
        read_edge_pairs(upload)


def test_pajek_written_by_networkx_keeps_attributes():
    network = nx.path_graph(["ann", "bo b", "cy"])
    nx.set_node_attributes(network, {"ann": "F", "bo b": "M", "cy": "F"}, "sex")
    nx.set_node_attributes(network, "New York", "city")
    table = read_graph(save_upload("a.net", lambda file: nx.write_pajek(network, file))).table
    assert table.columns == ("id", "sex", "city")
    assert table.get_text("sex").to_pylist() == ["F", "M", "F"]
    assert table.get_text("city").to_pylist() == ["New York"] * 3


def test_two_mode_pajek_matrix_links_the_modes():
    text = "*Vertices 5 2\n*Matrix\n1 0 1\n0 1 0\n"
    assert read_graph(make_upload(text, "a.net")).edges.T.tolist() == [[0, 2], [0, 4], [1, 3]]
    with pytest.raises(InputError, match="does not match"):
        read_graph(make_upload(text.replace("5 2", "5"), "a.net"))
