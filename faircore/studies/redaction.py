"""Removal of disclosive content from exported studies and saved models."""

from typing import Any

import numpy as np

from faircore.data.graph import CROSS_SEPARATOR, Graph
from faircore.data.reading.columns.decisions import redact_decision_values
from faircore.data.schema import ColumnEncoder, TableEncoding
from faircore.data.table import Table
from faircore.stats.classification import compute_decision_metrics
from faircore.stats.contingency import UNKNOWN
from faircore.stats.suppression import MIN_CELL_SIZE, has_small_group, is_small_cell, pool_small_groups
from faircore.studies.run import RunSummary
from faircore.studies.storage.records import ExportedAudit, StudyMetadata


def redact_study_metadata(
    metadata: StudyMetadata, exported_audit: ExportedAudit | None, table: Table | None
) -> StudyMetadata:
    """Drop the data warnings and the rare decision values of `table`, and attach `exported_audit`."""
    review = metadata.review
    if table is not None and review.decision:
        review = review.replace(decision=redact_decision_values(table, review.decision))
    return metadata.model_copy(
        update={
            "graph_metadata": metadata.graph_metadata.model_copy(update={"warnings": ()}),
            "review": review,
            "exported_audit": exported_audit or metadata.exported_audit,
        }
    )


def redact_run_summary(summary: RunSummary) -> RunSummary:
    """Pool small groups into the unknown group, and drop the gaps and statistics that involve them.

    An unknown group that is small on its own is left out, of the overall metrics too.
    """
    changes: dict[str, Any] = {}
    for subset in ("test", "validation") if summary.status == "done" else ():
        if _has_small_cell(getattr(summary, f"{subset}_tallies")):
            changes[f"{subset}_tallies"] = []
        counts, metrics = np.array(getattr(summary, f"{subset}_counts")), getattr(summary, subset)
        if has_small_group(counts):
            counts, metrics = pool_small_groups(counts), metrics | {"dp_gap": None, "eo_gap": None}
        if is_small_cell(counts[UNKNOWN].sum()):
            counts[UNKNOWN] = 0
            metrics = metrics | compute_decision_metrics(counts)
        changes |= {f"{subset}_counts": counts.tolist(), subset: metrics}
    return summary.model_copy(update=changes)


def _has_small_cell(tables: list[dict[str, Any]]) -> bool:
    """Return whether a row of `tables`, or the difference between two of them, is small."""
    sizes = [np.sum(table["counts"], axis=(1, 2)) for table in tables]
    remainders = []
    for index, factor in enumerate(tables[1:]):
        levels = np.array([name.split(CROSS_SEPARATOR)[index] for name in tables[0]["names"]], str)
        # The people recorded in this factor's group who are blank in another column.
        remainders += [
            size - sizes[0][:-1][levels == name].sum()
            for name, size in zip(factor["names"], sizes[index + 1], strict=False)
        ]
    if remainders:
        remainders.append(sizes[0][UNKNOWN] - sum(remainders))
    answer_sizes = [table.get("estimates", {}).get("dp_gap", {}).get("sizes", []) for table in tables]
    return any(is_small_cell(np.array(values)).any() for values in (*sizes, remainders, *answer_sizes))


def redact_group_names(graph: Graph, *, reads_groups: bool) -> tuple[str, ...]:
    """Replace small groups' names with "Group N", and all names unless the model `reads_groups`."""
    sizes = np.bincount(graph.groups + 1, minlength=len(graph.group_names) + 1)[1:]
    return tuple(
        name if reads_groups and size >= MIN_CELL_SIZE else f"Group {number}"
        for number, (name, size) in enumerate(zip(graph.group_names, sizes, strict=True), 1)
    )


def redact_encoding(graph: Graph, *, reads_groups: bool) -> TableEncoding | None:
    """Return the parts of `graph.encoding` that scoring needs, without rare categories or small groups."""
    if (encoding := graph.encoding) is None:
        return None
    group_names = redact_group_names(graph, reads_groups=reads_groups)
    group_aliases = {
        value: alias
        for value, alias in encoding.choices.group_names.items()
        if any(alias in name for name in group_names)
    }
    read_options = encoding.choices.replace(
        group=encoding.choices.group if reads_groups else (),
        group_names=group_aliases,
        unknown_groups=(),
        where={},
    )
    used_columns = {name.casefold() for name in (*encoding.feature_sources, *read_options.group)}
    value_labels = encoding.value_labels and {
        name: labels for name, labels in encoding.value_labels.items() if name.casefold() in used_columns
    }
    return encoding.model_copy(
        update={
            "value_labels": value_labels,
            "choices": read_options,
            "encoders": tuple(
                _redact_rare_levels(encoder, graph.node_count) for encoder in encoding.encoders
            ),
            "group_names": group_names,
            "columns": (),
            "empty_groups": (),
        }
    )


def _redact_rare_levels(encoder: ColumnEncoder, row_count: int) -> ColumnEncoder:
    """Remove the rare categories. One that has its own feature becomes a placeholder that matches no cell."""
    shares = dict(zip(encoder.levels, encoder.shares, strict=True))
    other_share = 1 - sum(shares.values()) - encoder.blank_share
    common_keys = tuple(
        key for key in encoder.seen if round(shares.get(key, other_share) * row_count) >= MIN_CELL_SIZE
    )
    levels = dict(
        (key, label) if key in common_keys else (f"\0{index}", "")
        for index, (key, label) in enumerate(encoder.levels.items())
    )
    return encoder.model_copy(update={"seen": common_keys, "levels": levels})
