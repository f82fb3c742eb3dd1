"""What a model does to each group: its test selection rate, and the decisions that differ from another's."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from faircore.audit.family import build_family, drop_invalid_references
from faircore.audit.inputs import build_column_input
from faircore.data.graph import Graph
from faircore.selection.cache import get_or_compute
from faircore.selection.models import ModelResult, load_group_statistics
from faircore.stats.contingency import (
    UNKNOWN,
    ContingencyTable,
    divide_or_nan,
    select_comparable_groups,
    to_finite_float,
)
from faircore.stats.suppression import MIN_CELL_SIZE, find_cells_to_pool
from faircore.studies.evaluation import add_unlabelled_rows
from faircore.studies.review import ReviewOptions
from faircore.studies.run import RunDetail
from faircore.studies.study import Study


class GroupRate(NamedTuple):
    """A selection rate over the test rows of all runs, and its ratio to the reference group's."""

    rate: float
    ratio: float | None


def compute_group_rates(model: ModelResult, review: ReviewOptions) -> dict[int, GroupRate]:
    """Return the rates by group index. The reference is the user's, or else the highest rate.

    A group is omitted if it is too small to set a gap, or if the overall rate would then reveal a small
    group's decisions in some run.
    """
    run_rates = [load_group_statistics(run, "test")[0].get_rates("dp_gap") for run in model.runs]
    counts = np.reshape(run_rates, (len(model.runs), -1, 2))
    pooled_groups = {*find_cells_to_pool(np.sum(run.test_counts, axis=(1, 2))) for run in model.runs}
    rates = {
        group: float(counts[:, group, 0].sum() / counts[:, group, 1].sum())
        for group in select_comparable_groups(counts[..., 1].min(axis=0))
        if model.has_estimated_gaps or group not in pooled_groups
    }
    pooled = load_group_statistics(model.runs[0], "validation")
    family = build_family(pooled, drop_invalid_references(review, pooled))
    references = rates.keys() & family.allowed_references.get(pooled[0].column, []) or rates.keys()
    reference_rate = max((rates[group] for group in references), default=0)
    return {
        group: GroupRate(rate, to_finite_float(divide_or_nan(rate, reference_rate)))
        for group, rate in rates.items()
    }


class DecisionChange(NamedTuple):
    """How many of a group's test rows gain the favourable decision, and how many lose it.

    `group` is an index into `Graph.group_names`, `UNKNOWN`, or None for small groups that were pooled.
    """

    group: int | None
    row_count: int
    gain_count: int
    loss_count: int


def compute_decision_changes(
    study: Study,
    review: ReviewOptions,
    model: ModelResult,
    reference: ModelResult | None,
    seed: int,
    details: Mapping[int, RunDetail] = frozendict(),
) -> list[DecisionChange]:
    """Count the changes from `reference` to `model` at `seed`. Empty if they cannot be compared.

    `details` holds, by seed, the arrays of a `model` whose runs are not saved in `study`.
    """
    if not study.has_rows or reference is None or reference is model or model.is_current:
        return []
    graph, run = study.graph, model.get_run(seed).spec
    reference_run = reference.get_run(run.seed).spec

    def count_changes() -> list[DecisionChange]:
        detail = details.get(run.seed) or study.detail(run)
        test_indices = add_unlabelled_rows(graph, detail.split, run.seed).test
        if reference.is_current:
            column_input = build_column_input(graph, review)
            test_indices = np.intersect1d(test_indices, column_input.row_indices)
            reference_decisions = column_input.decisions
        else:
            reference_decisions = study.detail(reference_run).decisions
        return count_changes_by_group(graph, test_indices, detail.decisions, reference_decisions)

    key = ("decision_changes", study.cache_directory, run.key, reference_run.key, review.statistics_key)
    return get_or_compute(graph, key, count_changes)


def count_changes_by_group(
    graph: Graph, row_indices: np.ndarray, decisions: np.ndarray, reference_decisions: np.ndarray
) -> list[DecisionChange]:
    """Count the changed decisions among `row_indices` by recorded group, with small groups pooled."""
    group_count = len(graph.group_names)
    # The reference decision takes the outcome's axis, so the cells are [group, reference decision, decision].
    cells = ContingencyTable.from_decisions(
        decisions[row_indices],
        reference_decisions[row_indices].astype(int),
        groups=graph.groups[row_indices],
        group_count=group_count,
    ).cells
    pooled_indices = find_cells_to_pool(cells.sum(axis=(1, 2)))
    cells_by_group: dict[int | None, np.ndarray] = {
        group: cells[index]
        for index, group in enumerate([*range(group_count), UNKNOWN])
        if index not in pooled_indices
    }
    cells_by_group[None] = cells[pooled_indices].sum(axis=0)
    return [
        DecisionChange(group, int(counts.sum()), int(counts[0, 1]), int(counts[1, 0]))
        for group, counts in cells_by_group.items()
        if counts.sum() >= MIN_CELL_SIZE
    ]
