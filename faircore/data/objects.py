"""Conversion between `Graph` and the graph objects of networkx and PyTorch Geometric."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
lazy import torch
lazy from torch_geometric.data import Data
lazy from torch_geometric.utils import to_undirected

from faircore.data.graph import Graph
from faircore.data.options import ReadOptions
from faircore.data.reading import read_graph
from faircore.data.reading.builder import read_with_encoding
from faircore.data.schema import TableEncoding
from faircore.errors import InputError

GROUP_ATTRIBUTES = ("group", "groups", "sens", "sensitive")


def from_networkx(graph: Any, **options: Any) -> Graph:
    """Read a networkx graph, with its node attributes as the columns.

    Parameters
    ----------
    graph
        Any networkx graph. Edge weights and directions are ignored.
    **options
        As for `read_graph`.

    Returns
    -------
    Graph
    """
    return read_graph(graph, **options)


def from_pyg(
    data: Any,
    *,
    group: Any = None,
    label: Any = "y",
    feature_names: Sequence[str] | None = None,
    **options: Any,
) -> Graph:
    """Read a PyG `Data` object.

    Parameters
    ----------
    data
        An object with `x` of shape (n, d), and optionally `ids` and one of `edge_index`, `adj` and `adj_t`.
        Its other arrays of shape (n,), such as predictions and masks, become columns that no model reads
        unless they are in `keep`. They can be a `decision`, or be named in `where`.
    group, label
        The name of an attribute of `data`, one of `feature_names`, or an array of shape (n,). `group`
        defaults to the first of `GROUP_ATTRIBUTES` that `data` has, and a negative code in it means unknown.
    feature_names
        The name of each column of `data.x`. By default `data.feature_names`, or else x0, x1 and so on.
    **options
        As for `read_graph`. `favourable` defaults to 1, and `unlabelled` to -1 if the labels also hold 0.

    Returns
    -------
    Graph
    """
    nodes = _extract_features(data, feature_names)
    defaults: dict[str, Any] = {"read_as": dict.fromkeys(nodes, "number") | options.pop("read_as", {})}
    attributes = _extract_attributes(data, nodes)
    nodes = nodes.assign(**attributes)
    if group is None:
        group = next((name for name in GROUP_ATTRIBUTES if name in data), None)
    if group is not None:
        defaults["group"] = column = _add_column(nodes, data, group, "group")
        if pd.api.types.is_numeric_dtype(nodes[column]):
            defaults["unknown_groups"] = nodes[column][nodes[column] < 0].unique()
        defaults["group_names"] = dict(enumerate(getattr(data, "group_names", ())))
    if label is not None:
        defaults["label"] = column = _add_column(nodes, data, label, "outcome")
        defaults |= {"favourable": 1, "unlabelled": [-1] if {-1, 0} <= set(nodes[column].unique()) else []}
    clues = options.pop("clues", ())
    stated = ReadOptions().replace(**defaults | options)
    unused = [name for name in attributes if name not in (stated.label, *stated.group, *stated.keep)]
    graph = read_graph(
        nodes, _extract_edges(data), clues=clues, **defaults | options | {"drop": (*stated.drop, *unused)}
    )
    return graph if "id" in options else _attach_ids(graph, data)


def read_pyg_with_encoding(
    encoding: TableEncoding | None, data: Any, feature_names: Sequence[str] | None = None, **options: Any
) -> Graph:
    """Read a new `Data` object with an earlier graph's `encoding`, as `read_with_encoding` reads a table."""
    nodes = _extract_features(data, feature_names)
    nodes = nodes.assign(**_extract_attributes(data, nodes))
    return _attach_ids(read_with_encoding(encoding, nodes, _extract_edges(data), **options), data)


def to_pyg(graph: Graph) -> Data:
    """Convert a graph to a PyG `Data` object that `from_pyg` can read back.

    Parameters
    ----------
    graph
        A graph with n nodes, d encoded features and m undirected edges.

    Returns
    -------
    Data
        `x` (n, d) holds the encoded features, and `edge_index` (2, 2m) each edge in both directions.
        `y` (n,) is 1 for a favourable outcome, and `group` (n,) indexes `group_names`.
        In both, -1 is unknown.
    """
    return Data(
        x=torch.tensor(graph.features),
        edge_index=to_undirected(torch.tensor(graph.edges, dtype=torch.long), num_nodes=graph.node_count),
        y=torch.tensor(graph.labels, dtype=torch.long),
        group=torch.tensor(graph.groups, dtype=torch.long),
        group_names=list(graph.group_names),
        feature_names=list(graph.feature_names),
        ids=graph.ids.tolist(),
    )


def _to_array(values: Any) -> np.ndarray:
    if not hasattr(values, "detach"):
        return np.asarray(values)
    tensor = values.detach().cpu().to_dense()
    is_low_precision = tensor.is_floating_point() and tensor.element_size() < 4  # NumPy has no bfloat16.
    return (tensor.float() if is_low_precision else tensor).numpy()


def _extract_features(data: Any, names: Sequence[str] | None) -> pd.DataFrame:
    if getattr(data, "x", None) is None:
        raise InputError(
            f"The {type(data).__name__} object has no node features. Give one homogeneous Data object, "
            "whose x has one row per node."
        )
    features = _to_array(data.x).reshape(len(data.x), -1).astype(np.float32)
    if names is None:
        names = getattr(data, "feature_names", [f"x{index}" for index in range(features.shape[1])])
    if len(names) != features.shape[1]:
        raise InputError(f"x has {features.shape[1]} columns, but there are {len(names)} feature names.")
    return pd.DataFrame(features, columns=list(map(str, names)))


def _extract_attributes(data: Any, features: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return the other arrays of `data` that have one value for each node, such as predictions and masks."""
    return {
        name: _to_array(values).ravel()
        for name, values in data.items()
        if getattr(values, "shape", None) in ((len(features),), (len(features), 1))
        if name not in ("x", "ids", *features.columns) and not name.startswith("edge_")
    }


def _attach_ids(graph: Graph, data: Any) -> Graph:
    """Replace the row indices that `graph` has as ids with `data.ids`, if there are any."""
    if "ids" not in data:
        return graph
    ids = np.array(
        data.ids.tolist() if hasattr(data.ids, "tolist") else data.ids, np.dtypes.StringDType()
    ).ravel()
    if len(ids) != len(data.x):
        raise InputError(f"x has {len(data.x):,} rows, but there are {len(ids):,} ids.")
    ids = ids[graph.ids.astype(int)]  # The row indices that any filter has left.
    return replace(graph, ids=ids, has_repeated_ids=len(np.unique(ids[ids != ""])) < np.sum(ids != ""))


def _add_column(nodes: pd.DataFrame, data: Any, name_or_values: Any, role: str) -> str:
    """Add an attribute of `data`, or an array, to `nodes` unless it is a column already. Return its name."""
    name, values = role, name_or_values
    if isinstance(name_or_values, str):
        name = name_or_values
        if name in nodes:
            return name
        if name not in data:
            raise InputError(
                f"The Data object has no attribute '{name}' for the {role}. It has {', '.join(data.keys())}. "
                "Name another, or give None."
            )
        values = data[name]
    values = _to_array(values)
    if values.size != len(nodes):
        raise InputError(
            f"The {role} needs one value for each of the {len(nodes):,} nodes, but has {values.size:,}."
        )
    nodes[name] = values.ravel()
    return name


def _extract_edges(data: Any) -> pd.DataFrame | None:
    if data.edge_index is not None:
        if data.edge_index.ndim != 2 or len(data.edge_index) != 2:
            raise InputError(f"edge_index must have the shape (2, m), not {tuple(data.edge_index.shape)}.")
        edges = pd.DataFrame(_to_array(data.edge_index).T, columns=["source", "target"])
        if "edge_weight" in data:
            edges["edge_weight"] = _to_array(data.edge_weight).ravel()
        # A placeholder column makes the reader warn that the attribute is ignored.
        return edges.assign(edge_attr=1) if "edge_attr" in data else edges
    adjacency = next((data[name] for name in ("adj_t", "adj") if name in data), None)
    if adjacency is None:
        return None
    if isinstance(adjacency, torch.Tensor):
        adjacency = adjacency.to_sparse_coo().coalesce()
        sources, targets = _to_array(adjacency.indices()[:, adjacency.values() != 0])
    else:  # A SciPy or NumPy matrix.
        sources, targets = adjacency.nonzero()
    return pd.DataFrame({"source": sources, "target": targets})
