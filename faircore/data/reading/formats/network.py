"""Convert GraphML, GEXF, Pajek, GML, node-link JSON and networkx graphs to a node and an edge table.

Only GML is parsed by networkx. Its XML readers reject a file with an unknown namespace or attribute type and
ignore attribute defaults, and its Pajek reader skips some edge sections.
"""

import json
import re
from itertools import batched, dropwhile
from typing import Any
from xml.etree.ElementTree import Element

lazy import networkx as nx
lazy from defusedxml import DefusedXmlException, ElementTree

from faircore.data.limits import EDGE_LIMIT, NODE_LIMIT, check_shape
from faircore.data.reading.sources import ByteSource
from faircore.data.table import Table, to_cells
from faircore.errors import InputError

XML_SUFFIXES, PAJEK_SUFFIXES = {".graphml", ".gexf", ".xml"}, {".net", ".paj"}
LAYOUT_ATTRIBUTES = {"viz", "graphics", "LabelGraphics"}
PARSE_ERRORS = (SyntaxError, ValueError, LookupError, TypeError, AttributeError, RecursionError)
NODE_MARKERS, EDGE_MARKERS = (b"<node ", b"node ["), (b"<edge ", b"edge [", b'"source"')

PAJEK_TOKEN = re.compile(r'"([^"]*)"|(\S+)')
PAJEK_COORDINATE = re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?")
PAJEK_DRAWING_OPTIONS = {
    *("s_size", "x_fact", "y_fact", "phi", "r", "q", "ic", "bc", "bw"),
    *("lc", "la", "lr", "lphi", "fos", "font"),
}


def is_network_file(source: ByteSource) -> bool:
    """Return whether `source` is GraphML, GEXF, GML, node-link JSON or Pajek."""
    return source.suffix in {".gml", ".json", *XML_SUFFIXES} or _is_pajek(source)


def read_network_file(source: ByteSource, encoding: str | None) -> tuple[Table, Table]:
    """Return the node and edge tables of a network file. XML declares its own encoding."""
    _check_size(source)
    try:
        if source.suffix in XML_SUFFIXES:
            return _parse_xml_network(source.name, source.read())
        if _is_pajek(source):
            return _parse_pajek(source.name, source.read_text(encoding))
        if source.suffix == ".gml":
            return read_networkx_graph(_parse_gml(source.read_text(encoding)), source.name)
        return _parse_node_link_json(source.name, source.read_text(encoding))
    except InputError:
        raise
    except (*PARSE_ERRORS, nx.NetworkXError) as error:
        raise InputError(f"{source.name} cannot be read as a network ({error}). Export it again.") from None


def read_networkx_graph(graph: nx.Graph, name: str) -> tuple[Table, Table]:
    """Return the node and edge tables of a networkx graph."""
    NODE_LIMIT.check(len(graph), name)
    return _build_tables(
        name, list(graph.nodes(data=True)), list(graph.edges(data="weight")), graph.is_directed()
    )


def _is_pajek(source: ByteSource) -> bool:
    prefix = source.read(20).lower().lstrip(b"\xef\xbb\xbf \r\n")
    return source.suffix in PAJEK_SUFFIXES or prefix.startswith((b"*vertices", b"*network"))


def _check_size(source: ByteSource) -> None:
    """Check the node and edge limits by counting markers, before the file is loaded."""
    node_count = edge_count = 0
    for chunk in source.iter_chunks():
        node_count += sum(map(chunk.count, NODE_MARKERS))
        edge_count += sum(map(chunk.count, EDGE_MARKERS))
        NODE_LIMIT.check(node_count, source.name)
        EDGE_LIMIT.check(edge_count, source.name)


def _build_tables(
    name: str, nodes: list[tuple[Any, dict[str, Any]]], edges: list[tuple[Any, Any, Any]], is_directed: bool
) -> tuple[Table, Table]:
    """Return the node table, whose first column is the node id, and the edge table.

    A node is (id, attributes), and an edge is (source id, target id, weight or None).
    """
    # A node omits its missing attributes, so the nodes with the most attributes set the column order.
    key_orders = sorted(dict.fromkeys(tuple(attributes) for _, attributes in nodes), key=len, reverse=True)
    keys = dict.fromkeys(key for key_order in key_orders for key in key_order if key not in LAYOUT_ATTRIBUTES)
    check_shape(name, len(nodes), len(keys), NODE_LIMIT)
    ids = [str(node) for node, _ in nodes]
    if len(set(ids)) < len(ids):
        raise InputError(f"{name} gives two nodes the same id. Export it again with one id for each.")
    columns = {str(key): [attributes.get(key) for _, attributes in nodes] for key in keys}
    for column in ("id", "label"):
        if list(map(str, columns.get(column, ()))) == ids:
            columns.pop(column, None)
    id_column = "node" if "id" in columns else "id"
    node_table = Table(name, (id_column, *columns), tuple(map(to_cells, (ids, *columns.values()))))
    edge_columns = {"source": [str(edge[0]) for edge in edges], "target": [str(edge[1]) for edge in edges]}
    if any(weight is not None for _, _, weight in edges):
        edge_columns["weight"] = [weight for _, _, weight in edges]
    edge_table = Table(name, tuple(edge_columns), tuple(map(to_cells, edge_columns.values())))
    if is_directed:
        edge_table = edge_table.with_warning(
            "direction_ignored", "The links' direction is ignored: each joins both people."
        )
    return node_table, edge_table


def _parse_gml(text: str) -> nx.Graph:
    """Parse GML. The `label` attribute is the node id if it is unique, and otherwise an ordinary column."""
    # networkx rejects duplicate edges unless the file declares a multigraph.
    text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", re.sub(r"\bmultigraph [01]", "", text), count=1)
    graph = nx.parse_gml(text, label=None)
    labels = nx.get_node_attributes(graph, "label")
    return nx.relabel_nodes(graph, labels) if len(set(labels.values())) == len(graph) else graph


def _parse_node_link_json(name: str, text: str) -> tuple[Table, Table]:
    """Parse node-link JSON, whose edges refer to each node's `id`, its `name` or, as in D3, its index."""
    document = json.loads(text)
    if not isinstance(document, dict) or "nodes" not in document:
        raise InputError(f"{name} is not node-link JSON: it needs a list of 'nodes' and a list of 'links'.")
    nodes, edge_records = document["nodes"], document.get("links") or document.get("edges") or []
    id_key = next((key for key in ("id", "name") if all(key in node for node in nodes)), None)
    ids = [str(node.pop(id_key)) if id_key == "id" else str(index) for index, node in enumerate(nodes)]
    edges = [
        (record["source"], record["target"], record.get("weight", record.get("value")))
        for record in edge_records
    ]
    endpoints = {*edge[:2] for edge in edges}
    are_indices = endpoints <= set(range(len(nodes)))
    if id_key == "name" and not are_indices:
        ids = [str(node.pop(id_key)) for node in nodes]
    elif are_indices and not set(map(str, endpoints)) <= set(ids):
        edges = [(ids[source], ids[target], weight) for source, target, weight in edges]
    return _build_tables(name, list(zip(ids, nodes, strict=True)), edges, bool(document.get("directed")))


def _parse_xml_network(name: str, content: bytes) -> tuple[Table, Table]:
    """Parse GraphML or GEXF in any namespace. Attribute values stay strings."""
    try:
        root = ElementTree.fromstring(content)
    except DefusedXmlException:
        raise InputError(
            f"{name} declares XML entities, which can expand without limit, so it is not read. "
            "Export it again without a DOCTYPE."
        ) from None
    if (graph := root.find("{*}graph")) is None:
        raise ValueError("it holds no graph")
    if root.tag.endswith("gexf"):
        title_attribute, keys = "title", graph.findall("{*}attributes[@class='node']/{*}attribute")
    else:
        title_attribute = "attr.name"
        keys = [
            key
            for key in root.findall("{*}key")
            if key.get("for", "all") in ("node", "all") and not key.get("yfiles.type")
        ]
    titles = {key.attrib["id"]: key.get(title_attribute, key.attrib["id"]) for key in keys}
    defaults = {titles[key.attrib["id"]]: key.findtext("{*}default") for key in keys}
    defaults = {title: value for title, value in defaults.items() if value is not None}
    # networkx declares one key for each type that the weights have.
    weight_titles = {
        key.attrib["id"]: "weight"
        for key in root.iterfind("{*}key")
        if key.get("attr.name", "").lower() == "weight" and key.get("for") != "node"
    }
    return _build_tables(
        name,
        [
            (node.attrib["id"], defaults | _read_attributes(node, titles))
            for node in graph.iterfind(".//{*}node")
        ],
        [
            (
                edge.attrib["source"],
                edge.attrib["target"],
                _read_attributes(edge, weight_titles).get("weight") if weight_titles else edge.get("weight"),
            )
            for edge in graph.iterfind(".//{*}edge")
        ],
        is_directed="directed" in (graph.get("edgedefault"), graph.get("defaultedgetype")),
    )


def _read_attributes(node: Element, titles: dict[str, str]) -> dict[str, Any]:
    """Return the GraphML `data` and GEXF `attvalue` children of `node`, by title."""
    values = {child.get("key"): child.text for child in node.iterfind("{*}data")} | {
        child.get("for", child.get("id")): child.get("value")
        for child in node.iterfind("{*}attvalues/{*}attvalue")
    }
    label = {"label": node.get("label")} if "label" in node.attrib else {}
    return label | {titles[key]: value for key, value in values.items() if key in titles}


def _parse_pajek(name: str, text: str) -> tuple[Table, Table]:
    """Parse Pajek. Labels are the node ids if unique. Attributes, partitions and vectors become columns."""
    sections: list[tuple[list[str], list[list[str]]]] = []
    for line in map(str.strip, text.splitlines()):
        if line.startswith("*"):
            sections.append((line.split(), []))
        elif line and not line.startswith("%"):
            sections[-1][1].append([quoted or unquoted for quoted, unquoted in PAJEK_TOKEN.findall(line)])
    labels: dict[str, str] = {}
    columns: dict[str, list[str]] = {}
    attributes: dict[str, dict[str, str]] = {}
    edges: list[tuple[str, str, str | None]] = []
    is_directed, first_mode_size = False, 0
    pending_column = None
    for (keyword, *arguments), rows in sections:
        keyword = keyword.lower()
        is_directed |= keyword.startswith("*arcs") and bool(rows)
        if keyword in ("*partition", "*vector", "*permutation"):
            pending_column = " ".join(arguments).removesuffix(".clu").removesuffix(".vec") or keyword[1:]
        elif keyword == "*vertices" and pending_column:
            columns[pending_column], pending_column = [row[0] for row in rows], None
        elif keyword == "*vertices":
            if labels:
                raise InputError(f"{name} holds several networks. Save the one that you want on its own.")
            NODE_LIMIT.check(int(arguments[0]), name)
            labels = {str(number): str(number) for number in range(1, int(arguments[0]) + 1)}
            labels |= {row[0]: row[1] for row in rows if len(row) > 1}
            attributes = {row[0]: _parse_pajek_attributes(row[2:]) for row in rows}
            first_mode_size = int(arguments[1]) if len(arguments) > 1 else 0
        elif keyword in ("*edges", "*arcs"):
            edges += [
                (row[0], row[1], row[2] if len(row) > 2 and row[2] not in ("1", "1.0") else None)
                for row in rows
            ]
        elif keyword in ("*edgeslist", "*arcslist"):
            edges += [(row[0], target, None) for row in rows for target in row[1:]]
        elif keyword == "*matrix":
            edges += _parse_pajek_matrix(rows, len(labels), first_mode_size)
    ids = labels if len(set(labels.values())) == len(labels) else {number: number for number in labels}
    nodes = [
        (
            ids[number],
            {"label": label}
            | attributes.get(number, {})
            | {title: values[index] for title, values in columns.items()},
        )
        for index, (number, label) in enumerate(labels.items())
    ]
    return _build_tables(
        name, nodes, [(ids[source], ids[target], weight) for source, target, weight in edges], is_directed
    )


def _parse_pajek_attributes(tokens: list[str]) -> dict[str, str]:
    """Return the name-value pairs that follow a vertex's coordinates and shape, except drawing options."""
    tokens = list(dropwhile(PAJEK_COORDINATE.fullmatch, tokens))
    pairs = batched(tokens[len(tokens) % 2 :], 2, strict=True)  # An odd first token is the shape.
    return {key: value for key, value in pairs if key not in PAJEK_DRAWING_OPTIONS}


def _parse_pajek_matrix(
    rows: list[list[str]], vertex_count: int, first_mode_size: int
) -> list[tuple[str, str, None]]:
    """Return an edge for each non-zero cell. In a two-mode network, the columns are the second mode."""
    cells, width = [*row for row in rows], vertex_count - first_mode_size
    if len(cells) != (first_mode_size or vertex_count) * width:
        raise ValueError("the size of its *Matrix does not match its *Vertices")
    return [
        (str(1 + index // width), str(1 + first_mode_size + index % width), None)
        for index, cell in enumerate(cells)
        if float(cell)
    ]
