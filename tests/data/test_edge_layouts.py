"""Every edge table layout gives the same edges, or an error that names the option to set."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from faircore.data.reading import read_graph
from faircore.errors import InputError
from helpers.tables import get_warnings, make_upload, make_workbook_upload, to_csv_text

NODE_COUNT = 40
IDS = np.random.default_rng(0).permutation(NODE_COUNT) + 1
NODE_TABLE = pd.DataFrame({"id": IDS, "sex": ["Female", "Male"] * 20, "years": np.arange(NODE_COUNT) % 7})
RING = nx.relabel_nodes(nx.circulant_graph(NODE_COUNT, [1, 2, 3]), dict(enumerate(IDS.tolist())))
INDEX_BY_ID = {node_id: index for index, node_id in enumerate(IDS.tolist())}
EXPECTED_EDGES = sorted(sorted(map(INDEX_BY_ID.get, pair)) for pair in RING.edges)
EDGE_LIST = pd.DataFrame(RING.edges)
NEIGHBOUR_COLUMNS = pd.DataFrame({"id": IDS} | {f"friend{step}": np.roll(IDS, -step) for step in (1, 2, 3)})
ADJACENCY_LISTS = [line.split() for line in nx.generate_adjlist(RING)]
MATRIX = nx.to_pandas_adjacency(RING, sorted(RING), dtype=int)
UNLABELLED_MATRIX = nx.to_numpy_array(RING, IDS.tolist(), dtype=int)
PAJEK_VERTICES = f"*Vertices {NODE_COUNT}\n" + "".join(
    f'{index + 1} "{node_id}"\n' for node_id, index in INDEX_BY_ID.items()
)

EDGE_FILES = {
    "lists of one length": to_csv_text(NEIGHBOUR_COLUMNS, header=False, sep=";"),
    "lists of any length": "# made by networkx\n" + "\n".join(map(" ".join, ADJACENCY_LISTS[::-1])),
    "lists with a header": "id,friends\n" + "\n".join(map(",".join, ADJACENCY_LISTS)),
    "padded lists": "\n".join(
        ",".join([*cells, *[""] * (7 - len(cells))]) for cells in ADJACENCY_LISTS[::-1]
    ),
    "lists with a colon": "\n".join(f"{first}: {' '.join(rest)}" for first, *rest in ADJACENCY_LISTS),
    "lists in one cell": to_csv_text(pd.DataFrame({"id": IDS, "knows": [str(list(RING[i])) for i in IDS]})),
    "nominations": to_csv_text(NEIGHBOUR_COLUMNS),
    "nominations with gaps": to_csv_text(NEIGHBOUR_COLUMNS.assign(friend4=0, friend5=None)),
    "nominations among other columns": to_csv_text(NODE_TABLE.merge(NEIGHBOUR_COLUMNS)),
    "two rows": to_csv_text(EDGE_LIST.T, header=False),
    "two rows from pandas": EDGE_LIST.T.to_csv(),
    "matrix": MATRIX.to_csv(),
    "matrix with a corner and blanks": MATRIX.replace(0, None).to_csv(index_label="id"),
    "matrix named above": to_csv_text(MATRIX),
    "matrix named beside": MATRIX.to_csv(header=False),
    "matrix from R": MATRIX.to_csv(index_label=False, sep=" "),
    "bare matrix": to_csv_text(pd.DataFrame(UNLABELLED_MATRIX), header=False, sep=" "),
    "matrix from pandas": pd.DataFrame(np.triu(UNLABELLED_MATRIX) * 0.5).to_csv(),
    "pairs with weights": to_csv_text(EDGE_LIST.assign(weight=1 + EDGE_LIST.index % 5), header=False),
    "Pajek": PAJEK_VERTICES + "*Edges\n" + "".join(f"{a + 1} {b + 1} 1\n" for a, b in EXPECTED_EDGES),
    "Pajek lists": PAJEK_VERTICES
    + "% a remark\n*Arcslist\n"
    + "".join(f"{a + 1} {b + 1}\n" for a, b in EXPECTED_EDGES),
    "Pajek matrix": PAJEK_VERTICES
    + "*Matrix\n"
    + to_csv_text(pd.DataFrame(UNLABELLED_MATRIX), header=False, sep=" "),
}


@pytest.mark.parametrize("layout", EDGE_FILES)
def test_every_layout_gives_the_same_edges(layout):
    graph = read_graph(NODE_TABLE, make_upload(EDGE_FILES[layout], "links.txt"), id="id")
    assert graph.edges.T.tolist() == EXPECTED_EDGES and not get_warnings(graph, "unknown_ends")


def test_short_first_adjacency_list_is_not_a_title():
    adjacency_lists = f"{IDS[0]},{IDS[1]}\n" + to_csv_text(NEIGHBOUR_COLUMNS[1:], header=False)
    assert (
        read_graph(NODE_TABLE, make_upload(adjacency_lists, "links.csv"), id="id").edges.shape[1]
        == len(EXPECTED_EDGES) - 2
    )


def test_adjacency_matrix_on_a_worksheet():
    workbook = make_workbook_upload({"Sheet1": MATRIX.reset_index(), "Sheet2": NODE_TABLE})
    assert read_graph(workbook, id="id").edges.T.tolist() == EXPECTED_EDGES


def test_more_than_two_id_columns_require_source_and_target():
    edges = NEIGHBOUR_COLUMNS.set_axis(["employee", "manager", "mentor", "buddy"], axis=1)
    with pytest.raises(InputError, match=r"all hold ids.*--target"):
        read_graph(NODE_TABLE, edges, id="id")
    assert (
        read_graph(NODE_TABLE, edges, id="id", source="employee", target="mentor").edges.shape[1]
        == NODE_COUNT
    )
    assert (
        read_graph(NODE_TABLE, edges, id="id", target=["manager", "mentor", "buddy"]).edges.T.tolist()
        == EXPECTED_EDGES
    )


def test_headerless_files_keep_their_first_row():
    nodes = make_upload("".join(f"{node_id} {node_id % 2}\n" for node_id in range(NODE_COUNT)))
    edges = make_upload(
        "".join(f"{node_id} {node_id + 2}\n" for node_id in range(NODE_COUNT - 2)), "links.txt"
    )
    graph = read_graph(nodes, edges, header_row=0, group="column 2")
    assert graph.node_count == NODE_COUNT and graph.edges.shape[1] == 38
    np.testing.assert_array_equal(*graph.groups[graph.edges])


@pytest.mark.parametrize("by_id", [True, False])
def test_row_filter_keeps_the_induced_subgraph(by_id):
    edges = EDGE_LIST if by_id else pd.DataFrame(EXPECTED_EDGES)
    graph = read_graph(NODE_TABLE, edges, id="id" if by_id else None, where={"sex": "Male"})
    assert graph.edges.T.tolist() == [[a // 2, b // 2] for a, b in EXPECTED_EDGES if a % 2 and b % 2]
    assert not get_warnings(graph, "unknown_ends")


GEXF = """<gexf xmlns="{}"><graph><attributes class="node">
<attribute id="0" title="sex" type="string"><default>Male</default></attribute>
<attribute id="1" title="marks" type="listdouble"/></attributes><nodes>
<node id="a"><attvalues><attvalue for="0" value="Female"/><attvalue for="1" value="[1.5]"/></attvalues></node>
<node id="b"/><node id="c"/></nodes><edges><edge source="a" target="c"/></edges></graph></gexf>"""
NODE_ATTRIBUTES = [{"sex": "Female"}, {"sex": "Male"}, {"sex": "Male"}]


def to_node_link_json(key, ids, *pairs):
    nodes = [{key: id} | node for id, node in zip(ids, NODE_ATTRIBUTES, strict=True)]
    return json.dumps({"nodes": nodes, "links": [{"source": a, "target": b} for a, b in pairs]})


NETWORK_FILES = {
    "gephi.gexf": GEXF.format("http://www.gexf.net/1.3"),
    "standard.gexf": GEXF.format("http://gexf.net/1.3"),
    "for-all.graphml": """<graphml><key id="s" for="all" attr.name="sex"><default>Male</default></key><graph>
        <node id="a"><data key="s">Female</data></node><node id="b"/><node id="c"/>
        <edge source="a" target="c"/></graph></graphml>""",
    "repeated.gml": """graph [ node [ id 0 sex "Female" ] node [ id 1 sex "Male" ] node [ id 2 sex "Male" ]
        edge [ source 0 target 2 ] edge [ source 2 target 0 ] ]""",
    "by-index.json": to_node_link_json("id", "abc", (0, 2)),
    "by-index-with-names.json": to_node_link_json("name", "abc", (0, 2)),
    "by-name.json": to_node_link_json("name", "abc", ("a", "c")),
    "unknown-endpoint.json": to_node_link_json("id", "abc", ("a", "c"), ("a", "c"), ("a", "z")),
    "project.paj": "*Network x\n*Vertices 3\n*Edges\n1 3\n*Partition sex\n*Vertices 3\nFemale\nMale\nMale\n",
}


@pytest.mark.parametrize("name", NETWORK_FILES)
def test_network_file_dialects(name):
    graph = read_graph(make_upload(NETWORK_FILES[name], name), group="sex")
    assert graph.groups.tolist() == [0, 1, 1] and graph.edges.tolist() == [[0], [2]]
