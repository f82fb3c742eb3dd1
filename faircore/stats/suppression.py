"""Small-cell suppression: the minimum cell size, and the rules that stop subtraction from undoing it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy import optimize, sparse

MIN_CELL_SIZE = 5
"""No statistic or value that describes fewer people than this is disclosed."""
MIN_BLOCK_GROUPS = 3
ZERO_TOLERANCE = 1e-6
CELL_COST = 1e-3
"""The cost of changing one cell. It breaks ties in favour of the perturbation with the fewest cells."""
MAX_PROGRAM_CELLS, MIN_PROGRAM_STRATA = 80, 4
"""A linear program has the strata that fit in this many cells, and at least this many strata."""
ROUNDING_DENOMINATORS = (1000, 500, 200, 100, 50, 20, 10, 5, 4, 3, 2)
MIN_ROUNDING_WIDTH = 4
"""The fewest people that one step of a rounded rate stands for."""


def is_small_cell(size: Any) -> Any:
    """Return whether a count is positive but below `MIN_CELL_SIZE`, elementwise for an array."""
    return (size > 0) & (size < MIN_CELL_SIZE)


def find_cells_to_pool(sizes: ArrayLike, pool_size: float = 0) -> list[int]:
    """Choose the cells of a one-way table that must be reported only as a sum.

    These are the cells below `MIN_CELL_SIZE`, then the next smallest for as long as the pool is itself a
    small cell, which the table's total would reveal (complementary suppression).

    Parameters
    ----------
    sizes : (K,)
    pool_size
        The count that the pool holds already.

    Returns
    -------
    list of int
        Indices into `sizes`, smallest cell first.
    """
    sizes = np.asarray(sizes)
    pooled_indices = []
    for index in np.argsort(sizes, kind="stable").tolist():
        if sizes[index] < MIN_CELL_SIZE or is_small_cell(pool_size):
            pooled_indices.append(index)
            pool_size += sizes[index]
    return pooled_indices


def has_small_group(cells: ArrayLike) -> bool:
    """Return whether any known group of a (K + 1, 3, 2) contingency table is a small cell."""
    return bool(is_small_cell(np.asarray(cells).sum(axis=(1, 2))[:-1]).any())


def pool_small_groups(cells: ArrayLike) -> np.ndarray:
    """Copy a (K + 1, 3, 2) contingency table, adding the groups of `find_cells_to_pool` to its last row."""
    cells = np.array(cells)
    sizes = cells.sum(axis=(1, 2))
    pooled_groups = find_cells_to_pool(sizes[:-1], sizes[-1])
    cells[-1] += cells[pooled_groups].sum(axis=0)
    cells[pooled_groups] = 0
    return cells


def find_withheld_links(endpoint_counts: np.ndarray) -> tuple[np.ndarray, bool]:
    """Choose the cells of a mixing matrix to withhold, given that its row totals are public.

    The cells form a square block of groups that holds every cell of under `MIN_CELL_SIZE` links. It has at
    least three groups, because the row totals and the trace determine a smaller block.

    Parameters
    ----------
    endpoint_counts : (K, K)
        The number of links between each two groups, which may be estimated. The diagonal counts each twice.

    Returns
    -------
    is_withheld : bool, (K, K)
    is_trace_withheld : bool
        Whether the share of links within groups, and so the assortativity, would disclose a small count.
    """
    link_counts = np.rint(endpoint_counts / (1 + np.eye(len(endpoint_counts)))).clip(0)
    in_block, totals = is_small_cell(link_counts).any(axis=1), link_counts.sum(axis=1)
    if not in_block.any():
        return np.outer(in_block, in_block), False
    spare_groups = [
        group for group in np.argsort(totals, kind="stable") if totals[group] and not in_block[group]
    ]
    in_block[spare_groups[: max(MIN_BLOCK_GROUPS - in_block.sum(), 0)]] = True
    block = link_counts[np.ix_(in_block, in_block)]
    is_trace_withheld = (
        len(block) < MIN_BLOCK_GROUPS or min(block.trace(), np.triu(block, 1).sum()) < MIN_CELL_SIZE
    )
    return np.outer(in_block, in_block), bool(is_trace_withheld)


def merge_small_bins(bins: Iterable[np.ndarray]) -> list[np.ndarray]:
    """Merge each bin of under `MIN_CELL_SIZE` row indices with an adjacent bin, keeping their order."""
    merged: list[np.ndarray] = []
    for row_indices in bins:
        if merged and min(len(row_indices), len(merged[-1])) < MIN_CELL_SIZE:
            row_indices = np.concatenate([merged.pop(), row_indices])
        merged.append(row_indices)
    return merged


def round_rate(low: float, high: float, total: float) -> tuple[float, float, float] | None:
    """Round a rate so that every count from `low` to `high`, out of `total`, gives the same value.

    Return the value and the lowest and highest rate that round to it, or None if even the coarsest step of
    `ROUNDING_DENOMINATORS` separates those counts.
    """
    for denominator in ROUNDING_DENOMINATORS:
        first, last = (round(count / total * denominator) for count in (low, high))
        if first == last and total >= MIN_ROUNDING_WIDTH * denominator:
            return (
                first / denominator,
                max((first - 0.5) / denominator, 0),
                min((first + 0.5) / denominator, 1),
            )
    return None


@dataclass(frozen=True, eq=False)
class Perturbation:
    """A change to the data: how many records of each cell, and of each row, move between two `states`."""

    states: tuple[int, int]
    cells: np.ndarray
    cell_changes: np.ndarray
    rows: np.ndarray
    row_changes: np.ndarray


@dataclass(frozen=True, eq=False)
class LinkedTables:
    """Tables whose rows are sums over the cells of one cross-classification.

    Attributes
    ----------
    cell_rows : int, (cell_count, table_count)
        The rows that contain each cell. Each column draws on its own set of row indices.
    state_counts : (cell_count, state_count)
        The number of records of each cell in each state, such as refused and selected.
    cell_sizes : (cell_count,)
        The number of people that each cell describes. The small cells are protected.
    cell_groups, cell_strata : (cell_count,)
        Each cell's combination of groups, and its stratum. They only select the cells of a linear program.
    are_disjoint
        Whether no person is in two cells, so that `cell_sizes` can be added.
    """

    cell_rows: np.ndarray
    state_counts: np.ndarray
    cell_sizes: np.ndarray
    cell_groups: np.ndarray
    cell_strata: np.ndarray
    are_disjoint: bool = True

    def find_perturbations(self, row_costs: np.ndarray, next_states: np.ndarray) -> list[Perturbation]:
        """Find, for each small cell, other data in which that cell differs and few rows do.

        If every row that a perturbation changes is suppressed, both data sets give the same published rows,
        so no method can tell them apart. A union of cells stays constant only if it also has a cell that
        offsets each perturbation. These cells are chosen so that such a union is never small.

        This is the sequential linear programming heuristic for secondary cell suppression.

        Parameters
        ----------
        row_costs : (row_count,)
            The cost of suppressing each row: 0 if it is suppressed already, and infinite if it must be
            published. A cell that the latter rows disclose gets no perturbation.
        next_states : int, (state_count,)
            The state to which a record in each state is changed.
        """
        costs, perturbations = row_costs.astype(float), []
        is_unprotected = is_small_cell(self.cell_sizes)
        state_totals = self.state_counts.sum(axis=0)
        # Cells in suppressed rows come first: they have little choice, and later cells reuse their rows.
        for cell in np.argsort(-(costs[self.cell_rows] == 0).sum(axis=1), kind="stable"):
            if not is_unprotected[cell]:
                continue
            state = min(np.flatnonzero(self.state_counts[cell]).tolist(), key=state_totals.__getitem__)
            for perturbation in self._protect_cell(cell, (state, next_states[state]), costs):
                perturbations.append(perturbation)
                costs[perturbation.rows] = 0
                cells, changes = perturbation.cells, perturbation.cell_changes
                for other, change in zip(cells, changes, strict=True):
                    offset_sizes = self.cell_sizes[cells[changes * change < 0]]
                    if abs(change) == 1 and np.all(offset_sizes >= self._compute_min_offset_size(other)):
                        is_unprotected[other] = False
        return perturbations

    @cached_property
    def _stratum_sizes(self) -> np.ndarray:
        return np.bincount(self.cell_strata)

    def _compute_min_offset_size(self, cell: int) -> int:
        """Return the number of people that make a union with `cell` large enough to disclose."""
        return MIN_CELL_SIZE - self.are_disjoint * self.cell_sizes[cell]

    def _protect_cell(self, cell: int, states: tuple[int, int], costs: np.ndarray) -> Iterator[Perturbation]:
        """Yield one perturbation of `cell`, or several if its group has only small cells to offset it.

        The caller updates `costs` after each.
        """
        is_available = self.state_counts[:, states[1]] > 0
        is_available[cell] = False
        is_same_group = self.cell_groups == self.cell_groups[cell]
        remaining_size = self._compute_min_offset_size(cell)
        while remaining_size > 0:
            can_decrease = is_available & (self.cell_sizes >= remaining_size)
            siblings = is_available & is_same_group
            has_enough_siblings = self.are_disjoint and self.cell_sizes[siblings].sum() >= remaining_size
            if has_enough_siblings and not can_decrease[siblings].any():
                can_decrease |= siblings
            if not (perturbation := self._perturb_cell(cell, states, can_decrease, costs)):
                return
            yield perturbation
            offset_cells = perturbation.cells[perturbation.cell_changes < 0]
            is_available[offset_cells] = False
            remaining_size -= self.cell_sizes[offset_cells].min(initial=MIN_CELL_SIZE)

    def _perturb_cell(
        self, cell: int, states: tuple[int, int], can_decrease: np.ndarray, costs: np.ndarray
    ) -> Perturbation | None:
        """Change one record of `cell` between `states`, and offset it so that the changed rows cost least."""
        can_increase = self.state_counts[:, states[0]] > 0
        partners = np.flatnonzero(can_decrease & (self.cell_groups == self.cell_groups[cell]))
        partners = partners if len(partners) else np.flatnonzero(can_decrease)
        # The cost of offsetting the change in each partner alone. No program is needed if one is 0.
        own_rows, partner_rows = self.cell_rows[cell], self.cell_rows[partners]
        pair_costs = np.where(partner_rows == own_rows, 0, costs[partner_rows] + costs[own_rows]).sum(axis=1)
        partners = partners[np.argsort(pair_costs, kind="stable")]
        if (pair_costs == 0).any():
            return self._build_perturbation(states, np.array([cell, partners[0]]), np.array([1.0, -1.0]))
        ranked_strata = list(dict.fromkeys(self.cell_strata[np.r_[cell, partners]].tolist()))
        stratum_count = max(MAX_PROGRAM_CELLS // self._stratum_sizes.max(), MIN_PROGRAM_STRATA)
        cells = np.flatnonzero(np.isin(self.cell_strata, ranked_strata[:stratum_count]))
        rows, row_indices = np.unique(self.cell_rows[cells], return_inverse=True)
        # The variables are the increase of each cell and of each row, and then their decreases.
        cell_indices, size = np.repeat(np.arange(len(cells)), self.cell_rows.shape[1]), len(cells) + len(rows)
        entries = np.r_[np.ones(len(cell_indices)), -np.ones(len(rows))]
        entry_rows = np.r_[row_indices.ravel(), : len(rows)]
        entry_columns = np.r_[cell_indices, len(cells) : size]
        matrix = sparse.csc_array(
            (np.r_[entries, -entries], (np.tile(entry_rows, 2), np.r_[entry_columns, entry_columns + size]))
        )
        is_optional = np.isfinite(costs[rows])
        row_limits = np.where(is_optional, np.inf, 0)
        solution = optimize.milp(
            np.tile(np.r_[np.full(len(cells), CELL_COST), np.where(is_optional, costs[rows], 0)], 2),
            constraints=(matrix, 0, 0),
            bounds=(
                np.r_[cells == cell, np.zeros(len(rows) + size)],
                np.r_[can_increase[cells], row_limits, can_decrease[cells], row_limits],
            ),
        ).x
        if solution is None:
            return None
        return self._build_perturbation(
            states, cells, (solution[:size] - solution[size:])[: len(cells)].round(9)
        )

    def _build_perturbation(
        self, states: tuple[int, int], cells: np.ndarray, changes: np.ndarray
    ) -> Perturbation:
        is_changed = np.abs(changes) > ZERO_TOLERANCE
        cells, changes = cells[is_changed], changes[is_changed]
        row_changes = np.bincount(self.cell_rows[cells].ravel(), np.repeat(changes, self.cell_rows.shape[1]))
        rows = np.flatnonzero(np.abs(row_changes) > ZERO_TOLERANCE)
        return Perturbation(states, cells, changes, rows, row_changes[rows].round(6))
