"""Small-cell suppression, so that no table of an audit discloses a person's decision, outcome or value."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from faircore.audit.group_statistics import GroupStatistics
from faircore.audit.inputs import AuditInput
from faircore.audit.sample import GroupedSample
from faircore.data.graph import CROSS_SEPARATOR, Grouping
from faircore.data.table import Table
from faircore.stats.contingency import MIN_GROUP_SIZE, UNKNOWN
from faircore.stats.multiple_testing import Z95
from faircore.stats.suppression import MIN_CELL_SIZE, LinkedTables, is_small_cell

_GROUP_WORDS = (
    "african|alaskan?|american|and|any|asian|background|binary|black|british|caribbean|eastern|ethnic|group|"
    "hawaiian|hispanic|indian|islander|latin[oax]|middle|mixed|more|multiple|native|non|north|not|or|other|"
    "pacific|races?|south|two|white"
)
SAFE_NAME_PATTERN = re.compile(rf"[\w+<>.-]{{1,16}}|(({_GROUP_WORDS})\b[ ,/-]*)+", re.IGNORECASE)
"""One short word, or only words from standard group names. Other text may be a note about a person."""


GRAND_TOTAL = 0
"""The index of the row that sums every cell. The rows of the tables follow it."""
# The cost of suppressing a row, relative to a group of a crossed table in one stratum.
TOTAL_COST, MAX_COST = 0.1, 1e4
POOLED_WEIGHT, SINGLE_COLUMN_WEIGHT, UNKNOWN_WEIGHT, ADVERSE_WEIGHT = 25, 5, 4, 4
STATE_COUNT = 6
"""A record's state is 2 × outcome + decision, which flattens the last two axes of a `ContingencyTable`."""


def redact_rare_group_names(audit_input: AuditInput) -> tuple[AuditInput, set[str]]:
    """Replace rare group names that may be free text. Return the new input, and all the rare names."""
    graph, rare_names = audit_input.graph, set()

    def redact_names(grouping: Grouping, codes: np.ndarray) -> dict[str, str]:
        if audit_input.person_codes is not None:
            codes = np.unique(np.column_stack([codes, audit_input.person_codes]), axis=0)[:, 0]
        sizes = np.bincount(codes + 1, minlength=len(grouping.names) + 1)[1:]
        small_names = [name for name, size in zip(grouping.names, sizes, strict=True) if is_small_cell(size)]
        rare_names.update(small_names)
        unsafe_names = [
            name
            for name in small_names
            if not (SAFE_NAME_PATTERN.fullmatch(name) or name.startswith(f"{grouping.column} "))
        ]
        placeholders = {name: f"Small group {number}" for number, name in enumerate(unsafe_names, 1)}
        return {name: placeholders.get(name, name) for name in grouping.names}

    if graph.group_factors:
        name_maps = [redact_names(factor, factor.codes) for factor in graph.merge_answers().group_factors]
        factors = tuple(
            replace(factor, names=tuple(name_map.values()))
            for factor, name_map in zip(graph.group_factors, name_maps, strict=True)
        )
        group_names = tuple(
            CROSS_SEPARATOR.join(
                name_map.get(level, level) for name_map, level in zip(name_maps, levels, strict=True)
            )
            for levels in graph.grouping.levels
        )
        graph = replace(graph, group_names=group_names, group_factors=factors)
    else:
        groups = graph.merge_answers().groups if audit_input.true_groups is None else audit_input.true_groups
        graph = replace(graph, group_names=tuple(redact_names(graph.grouping, groups).values()))
    return replace(audit_input, graph=graph), rare_names


def is_rare_value(table: Table | None, text: str) -> bool:
    """Return whether `text`, less any "column=" prefix, is free text in under `MIN_CELL_SIZE` table cells."""
    value = text.split("=")[-1]
    if table is None or SAFE_NAME_PATTERN.fullmatch(value) or table.match_column(text):
        return False
    match_counts = (pc.sum(pc.equal(table.get_text(column), value)).as_py() or 0 for column in table.columns)
    return sum(match_counts) < MIN_CELL_SIZE


def suppress_cells(
    samples: Sequence[GroupedSample],
    pooled: list[GroupStatistics],
    stratified: list[list[GroupStatistics]],
    stratum_codes: np.ndarray | None,
    *,
    publishes_groups: bool = False,
) -> tuple[list[GroupStatistics], list[list[GroupStatistics]], bool]:
    """Suppress rows, over all tables together, until they disclose no set of under `MIN_CELL_SIZE` people.

    The protected sets are the small unions of cells, where a cell is a combination of a stratum and a value
    or a blank in each group column.

    Parameters
    ----------
    samples, pooled
        The rows and the statistics of each grouping.
    stratified
        For each grouping, its statistics in each stratum.
    stratum_codes : (n,) or None
    publishes_groups
        Whether the decisions of every pooled group must be published, as Local Law 144 requires.

    Returns
    -------
    pooled, stratified
        Copies with their suppression fields set.
    shows_total : bool
        Whether the total number selected may be shown.
    """
    tables = [*pooled, *(*stratum_tables for stratum_tables in stratified)]
    offsets = np.cumsum([GRAND_TOTAL + 1, *(len(table.names) + 1 for table in tables)])
    table_rows = [slice(start, stop) for start, stop in pairwise(offsets)]
    pooled_cells = _cross_classify(samples, offsets)
    cells = pooled_cells if stratum_codes is None else _cross_classify(samples, offsets, stratum_codes)
    costs = _compute_costs(tables, table_rows, cells, len(pooled))
    pooled_rows = table_rows[: len(pooled)]
    for rows in pooled_rows if publishes_groups else ():
        costs[rows][:-1] = np.inf

    count_changes, is_cell_changed = np.zeros((len(costs), 2)), np.zeros(len(costs), bool)
    for perturbation in cells.find_perturbations(costs, _choose_next_states(cells)):
        changes = perturbation.row_changes * (1 if perturbation.states[1] % 2 else -1)
        np.minimum.at(count_changes[:, 0], perturbation.rows, np.floor(changes))
        np.maximum.at(count_changes[:, 1], perturbation.rows, np.ceil(changes))
        is_cell_changed[cells.cell_rows[perturbation.cells]] = True
    is_suppressed = (costs == 0) | count_changes.any(axis=1)
    is_outcome_suppressed = _suppress_outcomes(
        pooled, pooled_rows, pooled_cells, np.where(is_suppressed, 0, costs)
    )

    def mark_table(table: GroupStatistics, rows: slice) -> GroupStatistics:
        groups = np.array([*range(len(table.names)), UNKNOWN])
        is_hidden = is_suppressed[rows]
        if table.is_inferred:
            # Inferred rates give no recorded count, so only the size behind them can suppress them.
            is_hidden = np.append(is_small_cell(np.array(table.get_sizes("dp_gap"))), is_hidden[UNKNOWN])
            # If nearly everyone answered a survey, the unknown row less the estimates is a small group's.
            is_hidden[UNKNOWN] |= bool(table.survey_estimates) and is_hidden.any()
        return replace(
            table,
            suppressed=frozenset(groups[is_hidden].tolist()),
            outcomes_suppressed=frozenset(groups[is_hidden | is_outcome_suppressed[rows]].tolist()),
            count_changes={
                int(group): tuple(count_changes[rows][group].tolist())
                for group in groups[is_suppressed[rows]]
            },
            has_perturbed_missing=bool(is_cell_changed[rows][UNKNOWN]),
        )

    marked = map(mark_table, tables, table_rows, strict=True)
    pooled = [next(marked) for _ in pooled]
    stratified = [[next(marked) for _ in stratum_tables] for stratum_tables in stratified]
    pooled = [
        replace(table, suppressed_in_strata=frozenset(*stratum.suppressed for stratum in stratum_tables))
        for table, stratum_tables in zip(pooled, stratified, strict=True)
    ]
    has_small_surveyed_group = any(table.survey_estimates and table.suppressed for table in pooled)
    return pooled, stratified, not (is_suppressed[GRAND_TOTAL] or has_small_surveyed_group)


def _suppress_outcomes(
    pooled: list[GroupStatistics], table_rows: list[slice], cells: LinkedTables, decision_costs: np.ndarray
) -> np.ndarray:
    """Return whether each row's confusion matrix is suppressed. Only rows of the pooled tables have one."""
    costs = np.zeros_like(decision_costs)
    for table, rows in zip(pooled, table_rows, strict=True):
        sizes = np.minimum(_compute_smallest_margins(table.counts.cells), _get_person_counts(table))
        costs[rows] = np.where(is_small_cell(sizes), 0, np.minimum(decision_costs[rows], MAX_COST))
    if pooled[0].counts.cells[:, :2].any():
        cells = replace(
            cells, cell_sizes=np.minimum(cells.cell_sizes, _compute_smallest_margins(cells.state_counts))
        )
        for perturbation in cells.find_perturbations(costs, _choose_next_states(cells)):
            costs[perturbation.rows] = 0
    return costs == 0


def _cross_classify(
    samples: Sequence[GroupedSample], offsets: np.ndarray, stratum_codes: np.ndarray | None = None
) -> LinkedTables:
    """Count the records of each cell by state. `offsets` holds the index of each table's first row."""
    sample = samples[0]
    strata = np.zeros(len(sample.groups), np.intp) if stratum_codes is None else stratum_codes.astype(np.intp)
    cell_codes = strata
    for factor in samples[1:] or samples:
        keys = cell_codes * (len(factor.grouping.names) + 1) + factor.groups + 1
        cell_codes, cell_keys = pd.factorize(keys, sort=True)
    members = np.empty(len(cell_keys), np.intp)
    members[cell_codes] = np.arange(len(cell_codes))
    states = sample.labels % 3 * 2 + sample.decisions
    state_counts = np.bincount(cell_codes * STATE_COUNT + states, minlength=len(members) * STATE_COUNT)
    if sample.person_codes is not None:
        cell_codes = pd.unique(sample.person_codes * len(members) + cell_codes) % len(members)
    cell_rows = [np.full(len(members), GRAND_TOTAL)]
    for index, table in enumerate(samples):
        groups = table.groups[members].astype(np.intp) % (len(table.grouping.names) + 1)
        cell_rows.append(offsets[index] + groups)
        if stratum_codes is not None:
            stratum_count = (len(offsets) - 1) // len(samples) - 1
            cell_rows.append(offsets[len(samples) + index * stratum_count + strata[members]] + groups)
    return LinkedTables(
        np.column_stack(cell_rows),
        state_counts.reshape(-1, STATE_COUNT),
        cell_sizes=np.bincount(cell_codes),
        cell_groups=np.unique([table.groups[members] for table in samples], axis=1, return_inverse=True)[1],
        cell_strata=strata[members],
        are_disjoint=sample.person_codes is None,
    )


def _get_person_counts(table: GroupStatistics) -> np.ndarray:
    """Return the number of distinct people recorded in each row of `table`, with the unknown group last."""
    return table.repeats["dp_gap"].person_counts if table.repeats else table.counts.group_sizes


def _compute_costs(
    tables: list[GroupStatistics], table_rows: list[slice], cells: LinkedTables, pooled_count: int
) -> np.ndarray:
    """Return the cost of suppressing each row of `tables`, whose first `pooled_count` are pooled."""
    # Small cells are left out, so that no cost depends on their decisions.
    is_large, min_selected = ~is_small_cell(cells.cell_sizes), np.zeros(table_rows[-1].stop)
    np.add.at(
        min_selected, cells.cell_rows[is_large], cells.state_counts[is_large, 1::2].sum(axis=1)[:, None]
    )
    # Where only one decision has outcomes, the published number of outcomes is close to the total.
    counts = tables[0].counts
    is_total_implied = counts.cells[:, :2].any() and not counts.supports_error_rates
    row_costs = [
        _compute_row_costs(table, min_selected[rows], is_pooled=index < pooled_count)
        for index, (table, rows) in enumerate(zip(tables, table_rows, strict=True))
    ]
    return np.concatenate([[MAX_COST if is_total_implied else TOTAL_COST], *row_costs])


def _compute_row_costs(table: GroupStatistics, min_selected: np.ndarray, *, is_pooled: bool) -> np.ndarray:
    """Return what a reader loses with each row of `table`, which is 0 for a small row.

    `min_selected`, (K + 1,), is a lower bound of each selected count, and finds the highest rate.
    """
    sizes = _get_person_counts(table)
    is_large = sizes >= MIN_GROUP_SIZE
    costs = (1 + sizes / max(sizes.sum(), 1)) * np.where(is_large, 1, 0.5)
    costs *= (POOLED_WEIGHT if is_pooled else 1) * (1 if table.factors else SINGLE_COLUMN_WEIGHT)
    if is_small_cell(sizes[:-1]).any():
        # The loss stays in the table that has the small group.
        costs /= 2
    if is_large[:-1].any():
        # Every gap of the table needs its reference, which is usually the highest or the largest group.
        rates = (min_selected / np.maximum(table.counts.group_sizes, 1))[:-1]
        references = [np.argmax(np.where(is_large[:-1], rates, -1)), np.argmax(sizes[:-1])]
        costs[references] *= max(is_large[:-1].sum() - 1, 1)
        # A group that is too small for a rounded rate would lose its whole finding.
        highest = rates[references[0]]
        is_adverse = (highest - rates) * np.sqrt(sizes[:-1]) > Z95 * np.sqrt(highest * (1 - highest))
        costs[:-1] *= np.where(is_adverse & ~is_large[:-1], ADVERSE_WEIGHT, 1)
    if is_pooled and is_large[UNKNOWN]:
        # Every estimate of the table needs the unknown group.
        costs[UNKNOWN] *= UNKNOWN_WEIGHT * len(sizes)
    return np.where(is_small_cell(sizes), 0, costs)


def _choose_next_states(cells: LinkedTables) -> np.ndarray:
    """Return, for each state, the commonest with the other decision, preferring another outcome."""
    outcomes, decisions = np.divmod(np.arange(STATE_COUNT), 2)
    is_same_outcome = outcomes[:, None] == outcomes
    scores = np.where(is_same_outcome, 0.5, cells.state_counts.sum(axis=0))
    return np.argmax(np.where(decisions[:, None] == decisions, -1, scores), axis=1)


def _compute_smallest_margins(counts: np.ndarray) -> np.ndarray:
    """Return the smallest positive row or column total of each confusion matrix in `counts`, (n, 3, 2)."""
    confusion_matrices = counts.reshape(-1, 3, 2)[:, :2]
    margins = np.hstack([confusion_matrices.sum(axis=1), confusion_matrices.sum(axis=2)])
    return np.where(margins > 0, margins, MIN_CELL_SIZE).min(axis=1)
