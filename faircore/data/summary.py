"""A summary of a graph and of how it was read, for `faircore inspect`, the Data page and the report."""

from typing import Any

import numpy as np

from faircore.data.graph import Graph
from faircore.formatting import format_count, format_people
from faircore.stats.contingency import UNKNOWN

SERIOUS_WARNING_CODES = frozenset(
    {"group_copy", "label_leak", "strong_proxy", "strong_predictor", "protected_input", "unclear_column"}
    | {"small_group", "one_group", "merged_cells", "few_clues", "outcome_reading", "absent_value"}
    | {"repeated_ids", "blank_ids", "possible_id", "unknown_ends"}
    | {"unread_cells", "short_rows", "missing_codes", "short_header"}
    | {"encoding"}  # No reader emits this code, but stored studies may hold it.
)
"""Warnings that may require a different option or a corrected file. The others report routine cleaning."""


def summarize_graph(graph: Graph) -> dict[str, Any]:
    """Return the counts, columns and warnings of `graph` as JSON values, without any per-person row."""
    encoding = graph.encoding
    unknown_count, *group_sizes = np.bincount(graph.groups + 1, minlength=len(graph.group_names) + 1).tolist()
    return {
        "name": graph.metadata.name,
        "simulated": graph.metadata.simulated,
        "nodes": graph.node_count,
        "edges": graph.edges.shape[1],
        "links_are_similarity": graph.metadata.links_are_similarity,
        "features": list(dict.fromkeys(graph.feature_sources)),
        "encoded_features": graph.features.shape[1],
        "groups": dict(zip(graph.group_names, group_sizes, strict=True)),
        "empty_groups": list(encoding.empty_groups) if encoding else [],
        "unknown_group": unknown_count,
        "labelled": int(np.sum(graph.labels != UNKNOWN)),
        "favourable": int(np.sum(graph.labels == 1)),
        "left_out": encoding.left_out if encoding else {},
        "columns": [column.model_dump(mode="json") for column in encoding.columns] if encoding else [],
        "warnings": [warning.model_dump() for warning in graph.metadata.warnings],
        "fingerprint": graph.fingerprint,
    }


def describe_graph(graph: Graph) -> str:
    """Return sentences that give the counts of nodes, edges, groups, unknown groups and survey answers."""
    size_text = format_people(graph.node_count)
    if graph.edges.size:
        edge_noun = "similarity link" if graph.metadata.links_are_similarity else "link"
        size_text += f" and {format_count(graph.edges.shape[1], edge_noun)}"
    unknown_count = int(np.sum(graph.groups == UNKNOWN))
    answer_count = np.sum(graph.survey.groups != UNKNOWN) if graph.survey else 0
    answers_text = f" A survey has answers from {answer_count:,}." if answer_count else ""
    if unknown_count == graph.node_count:
        return f"{size_text}. Nobody's group is recorded.{answers_text}"
    size_text += f", in {format_count(len(graph.group_names), 'group')}"
    if not unknown_count:
        return f"{size_text}. Everyone's group is recorded."
    return (
        f"{size_text}. The group is {'not recorded' if answer_count else 'unknown'} for "
        f"{format_people(unknown_count)} ({unknown_count / graph.node_count:.0%}).{answers_text}"
    )
