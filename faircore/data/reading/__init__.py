"""Read a user's files into a `Graph`."""

from typing import Any

# Lazy, so that importing one module of this package does not load every reader.
lazy from faircore.data.graph import Graph
lazy from faircore.data.options import ReadOptions
lazy from faircore.data.reading.builder import build_graph
lazy from faircore.data.reading.files import read_tables
lazy from faircore.data.reading.validation import check_both_outcomes


def read_graph(nodes: Any, edges: Any = None, *, clues: Any = (), **options: Any) -> Graph:
    """Read a table of people, and optionally the edges between them, into a graph.

    Parameters
    ----------
    nodes
        A path, an `Upload`, a DataFrame or a networkx graph. A workbook, a zip or a network file
        may also contain the edges.
    edges
        A path, an `Upload`, a DataFrame or a networkx graph. Or pairs of ids, of shape (m, 2) or (2, m), or
        a sparse or dense adjacency matrix in the order of `nodes`.
    clues
        Proxy tables, as paths or DataFrames, that give each group's share of a name or a place.
    **options
        The fields of `ReadOptions`, such as `id`, `label`, `favourable`, `unlabelled`, `group` and `drop`.

    Returns
    -------
    Graph
        Its `metadata.warnings` list the problems and assumptions found while reading.

    Raises
    ------
    InputError
        If a file is unreadable or ambiguous, an option is invalid, or the outcome has only one class.
    """
    read_options = ReadOptions().replace(**options)
    graph = build_graph(read_tables(nodes, edges, read_options, clues), read_options)
    check_both_outcomes(graph)
    return graph
