"""Every file format gives the same graph, and an unreadable file raises an error with the cause."""

import gzip
import io
import json
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
lazy import torch
lazy from torch_geometric.data import Data
lazy from torch_geometric.transforms import ToSparseTensor

from faircore.data.datasets import read_template
from faircore.data.objects import from_networkx, from_pyg, to_pyg
from faircore.data.reading import read_graph
from faircore.errors import InputError
from helpers.tables import (
    ROLE_OPTIONS,
    assert_same_graph,
    build_clean_graph,
    build_edge_table,
    build_node_table,
    get_warnings,
    make_upload,
    make_workbook_upload,
    make_zip_upload,
    to_csv_text,
)
lazy from faircore.studies.execute import execute_run
lazy from faircore.studies.run import RunSpec

NODES, EDGES = build_node_table(), build_edge_table()


def build_networkx_graph(graph_type=nx.Graph, nodes=NODES):
    graph = graph_type()
    for row in nodes.to_dict("records"):
        graph.add_node(row.pop("id"), **{name: value for name, value in row.items() if pd.notna(value)})
    graph.add_edges_from(EDGES.to_numpy().tolist())
    return graph


def make_network_upload(write, name, graph=None):
    content = io.BytesIO()
    write(graph or build_networkx_graph(), content)
    return make_upload(content.getvalue(), name)


def make_table_uploads(convert, suffix):
    return make_upload(convert(NODES), f"people.{suffix}"), make_upload(convert(EDGES), f"links.{suffix}")


FORMATS = {
    "tsv": lambda: make_table_uploads(lambda table: to_csv_text(table, sep="\t"), "tsv"),
    "whitespace": lambda: make_table_uploads(lambda table: to_csv_text(table, sep=" ", na_rep="NA"), "txt"),
    "gzip": lambda: make_table_uploads(lambda table: gzip.compress(to_csv_text(table).encode()), "csv.gz"),
    "parquet": lambda: make_table_uploads(pd.DataFrame.to_parquet, "parquet"),
    "workbook": lambda: [make_workbook_upload({"Links": EDGES, "People": NODES})],
    "two workbooks": lambda: [
        make_workbook_upload({"Sheet1": NODES}),
        make_workbook_upload({"Sheet1": EDGES}),
    ],
    "zip": lambda: [
        make_zip_upload(
            {
                "x/a.txt": to_csv_text(EDGES, header=False),
                "x/b.csv": to_csv_text(NODES),
                "__MACOSX/._b.csv": "",
            }
        )
    ],
    "zip of workbooks": lambda: [
        make_zip_upload(
            {
                "edges.xlsx": make_workbook_upload({"A": EDGES}).content,
                "b.xlsx": make_workbook_upload({"A": NODES}).content,
            }
        )
    ],
    "graphml": lambda: [make_network_upload(nx.write_graphml, "net.graphml")],
    "gzipped graphml": lambda: [
        make_upload(gzip.compress(make_network_upload(nx.write_graphml, "").content), "net.graphml.gz")
    ],
    "gexf": lambda: [make_network_upload(nx.write_gexf, "net.gexf")],
    "gml": lambda: [make_network_upload(nx.write_gml, "net.gml")],
    "json with edges": lambda: [
        make_upload(json.dumps(nx.node_link_data(build_networkx_graph(), edges="edges")), "net.json")
    ],
    "json with links": lambda: [
        make_upload(json.dumps(nx.node_link_data(build_networkx_graph(), edges="links")), "net.json")
    ],
    "pandas": lambda: [NODES, EDGES],
    "pandas with types": lambda: [
        NODES.astype({"gender": "category", "joined": "datetime64[ns]", "score": "Float32"}).set_index("id"),
        EDGES.astype(float),
    ],
    "networkx": lambda: [build_networkx_graph(nx.MultiDiGraph)],
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_graph(name):
    graph = read_graph(*FORMATS[name](), **ROLE_OPTIONS)
    assert_same_graph(graph, build_clean_graph())
    assert graph.fingerprint == build_clean_graph().fingerprint


def test_predictions_are_identical_across_formats():
    graphs = (read_graph(*FORMATS[name](), **ROLE_OPTIONS) for name in ("tsv", "workbook", "gexf"))
    first, *others = (execute_run(graph, RunSpec(method="gcn"))[1].scores for graph in graphs)
    assert np.ptp(first) > 0 and all(np.array_equal(first, other) for other in others)


def test_paths_are_read_like_uploads(tmp_path):
    NODES.to_csv(tmp_path / "people.csv", index=False)
    EDGES.to_parquet(tmp_path / "links.parquet")
    assert_same_graph(
        read_graph(str(tmp_path / "people.csv"), tmp_path / "links.parquet", **ROLE_OPTIONS),
        build_clean_graph(),
    )


def test_graphml_keeps_a_column_named_label():
    graph = build_networkx_graph(nodes=NODES.rename(columns={"hired": "label"}))
    assert_same_graph(
        read_graph(
            make_network_upload(nx.write_graphml, "net.graphml", graph), **ROLE_OPTIONS | {"label": "label"}
        ),
        build_clean_graph(),
    )


def test_weights_and_direction_are_reported_as_ignored():
    directed = build_networkx_graph(nx.DiGraph)
    nx.set_edge_attributes(directed, 2.0, "weight")
    graph = from_networkx(directed, **ROLE_OPTIONS)
    assert get_warnings(graph, "weights_ignored") and get_warnings(graph, "direction_ignored")
    assert (
        "'strength'"
        in get_warnings(read_graph(NODES, EDGES.assign(strength=2), **ROLE_OPTIONS), "weights_ignored")[
            0
        ].message
    )
    assert not get_warnings(build_clean_graph(), "weights_ignored")


@pytest.fixture
def pyg_data():
    edge_index = torch.tensor(build_clean_graph().edges, dtype=torch.long)
    return Data(
        x=torch.tensor(NODES[["income", "score", "share"]].to_numpy(), dtype=torch.float32),
        edge_index=torch.cat([edge_index, edge_index.flip(0)], dim=1),
        y=torch.tensor(build_clean_graph().labels),
        sens=torch.tensor(build_clean_graph().groups),
    )


def test_pyg_gives_the_same_graph(pyg_data):
    graph = from_pyg(
        pyg_data, feature_names=["income", "score", "share"], group_names={0: "Female", 1: "Male"}
    )
    assert graph.fingerprint == build_clean_graph(drop=["city", "member", "joined"]).fingerprint


def test_pyg_round_trip():
    graph = build_clean_graph()
    data = to_pyg(graph)
    assert data.validate() and data.is_undirected() and data.num_edges == 360
    np.testing.assert_array_equal(data.x, graph.features)
    round_tripped = from_pyg(data)
    assert (round_tripped.group_names, round_tripped.feature_names) == (
        graph.group_names,
        graph.feature_names,
    )
    for attribute in ("edges", "labels", "groups"):
        np.testing.assert_array_equal(getattr(round_tripped, attribute), getattr(graph, attribute))


def test_pyg_group_inside_x_is_never_a_feature(pyg_data):
    pyg_data.x[:, 2] = pyg_data.sens
    assert (
        from_pyg(pyg_data).feature_sources
        == from_pyg(pyg_data, group="x2").feature_sources
        == ("x0", "x1", "x1")
    )


def test_pyg_error_names_the_missing_attribute(pyg_data):
    with pytest.raises(InputError, match="no attribute 'race'"):
        from_pyg(pyg_data, group="race")


def test_pandas_intervals_and_non_default_index():
    nodes = NODES.assign(gender=pd.cut(NODES["income"], [0, 40_000, 90_000])).drop(columns="income")
    assert read_graph(nodes, **ROLE_OPTIONS).group_names == ("(0, 40000]", "(40000, 90000]")
    edges = pd.DataFrame({"source": [5, 6, 89], "target": [6, 7, 8]})
    with pytest.raises(InputError, match="They fit 'index'"):
        read_graph(NODES[5:], edges)


def test_permuted_index_needs_an_id():
    nodes, edges = NODES[::-1], pd.DataFrame({"source": [0, 1], "target": [1, 2]})
    with pytest.raises(InputError, match="id='index'"):
        read_graph(nodes, edges)
    graph = read_graph(nodes, edges, id="index")
    assert set(graph.ids[graph.edges.ravel()]) == {"0", "1", "2"}


@pytest.mark.parametrize(
    "convert",
    [
        lambda network: network,
        lambda network: list(network.edges),
        lambda network: torch.tensor(list(network.edges)).T,
        nx.to_numpy_array,
        nx.to_scipy_sparse_array,
    ],
)
def test_edges_may_be_python_objects(convert):
    network = nx.path_graph(len(NODES))
    assert read_graph(NODES, convert(network)).edges.T.tolist() == list(map(list, network.edges))


def test_csv_and_excel_templates_give_the_same_graph():
    options = {"id": "id", "label": "outcome", "favourable": "approved", "group": "group"}
    from_text = read_graph(
        make_upload(read_template("people.csv")), make_upload(read_template("links.csv")), **options
    )
    assert_same_graph(
        read_graph(make_upload(read_template("people-and-links.xlsx"), "t.xlsx"), **options), from_text
    )
    assert from_text.group_names == ("Northside", "Southside")
    assert {warning.code for warning in from_text.metadata.warnings} <= {"isolated_people"}


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        (make_upload(pickle.dumps(NODES), "people.pkl"), "can run any code"),
        (make_upload(pickle.dumps(NODES), "renamed.csv"), "can run any code"),
        (make_upload(gzip.compress(pickle.dumps(NODES)), "renamed.gz"), "can run any code"),
        (make_zip_upload({"graph/data.pkl": b""}, "graph.bin"), "can run any code"),
        (make_upload(b"anything", "graph.pt"), "can run any code"),
        (make_upload(b""), "does not hold a table"),
        (make_upload("Dear all,\n\nThe figures follow next week.\nAnn\n"), "table"),
        (make_upload("<!DOCTYPE html>\n<html>\n<p>a, b</p>\n<p>c, d</p>"), "does not hold a table"),
        (make_upload("%PDF-1.7\n1 0 obj\n2 0 obj\n"), "does not hold a table"),
        (make_upload(np.random.default_rng(0).bytes(5000), "photo.png"), "table"),
        (make_zip_upload({"word/document.xml": "<a/>"}, "letter.docx"), "does not hold a table"),
        (make_upload(gzip.compress(to_csv_text(NODES).encode())[:-200], "cut.csv.gz"), "damaged"),
        (make_upload(make_workbook_upload({"A": NODES}).content[:-200], "cut.xlsx"), "damaged"),
        (make_upload(NODES.to_parquet()[:-200], "cut.parquet"), "damaged"),
        (make_upload(b"\xd0\xcf\x11\xe0 and no more", "old.xls"), "damaged"),
        (make_upload("<graphml><graph>", "cut.graphml"), "cannot be read"),
        (make_upload("graph [ node [", "cut.gml"), "cannot be read"),
        (make_upload('[{"id": 1}]', "rows.json"), "not node-link JSON"),
        (make_upload("[" * 100_000, "deep.json"), "cannot be read"),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_unreadable_file_error_names_the_file_and_cause(file, reason):
    with pytest.raises(InputError, match=reason) as exception_info:
        read_graph(file, **ROLE_OPTIONS)
    assert file.name in str(exception_info.value)


@pytest.mark.filterwarnings("ignore:Sparse")
def test_pyg_reads_sparse_adjacency():
    data = Data(x=torch.eye(4), y=torch.tensor([0, 1, 0, 1]), edge_index=torch.tensor([[0, 3], [2, 1]]))
    assert from_pyg(ToSparseTensor()(data)).edges.tolist() == [[0, 1], [2, 3]]


def test_opendocument_spreadsheet_is_read():
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = [("id", "gender"), ("a", "Female"), ("b", "Male")]
    body = "".join(f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in rows)
    members = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f'<table:table table:name="A">{body}</table:table>',
    }
    assert read_graph(make_zip_upload(members, "people.ods"), group="gender").group_names == (
        "Female",
        "Male",
    )
