import numpy as np
import pytest

from faircore.stats.suppression import (
    LinkedTables,
    find_cells_to_pool,
    has_small_group,
    is_small_cell,
    merge_small_bins,
    pool_small_groups,
    round_rate,
)


def test_small_cell_is_positive_and_below_five():
    assert is_small_cell(np.array([0, 1, 4, 5])).tolist() == [False, True, True, False]


@pytest.mark.parametrize(
    ("sizes", "pool_size", "expected"),
    [([50, 5, 20], 0, []), ([50, 2, 20], 0, [1, 2]), ([50, 3, 2], 0, [2, 1]), ([50, 2, 20], 3, [1])],
)
def test_next_smallest_cell_is_pooled_only_while_pool_is_small(sizes, pool_size, expected):
    assert find_cells_to_pool(sizes, pool_size) == expected


def test_small_groups_are_pooled_with_unknown_group():
    cells = np.zeros((4, 3, 2), int)
    cells[:, 2] = [(30, 20), (1, 1), (15, 5), (0, 0)]
    pooled = pool_small_groups(cells)
    assert pooled[:, 2].tolist() == [[30, 20], [0, 0], [0, 0], [16, 6]]
    assert has_small_group(cells) and not has_small_group(pooled)


def test_small_bins_are_merged_with_adjacent_bins():
    bins = np.split(np.arange(30), [2, 12, 27])
    assert [len(row_indices) for row_indices in merge_small_bins(bins)] == [12, 18]


def find_changed_rows(decision_counts, row_costs):
    """Return the changed rows of a one-way table, in which row 0 is the total and row i + 1 is cell i."""
    counts = np.array(decision_counts)
    cells = np.arange(len(counts))
    tables = LinkedTables(
        np.column_stack([0 * cells, cells + 1]), counts, counts.sum(axis=1), cells, 0 * cells
    )
    perturbations = tables.find_perturbations(np.array(row_costs), next_states=np.array([1, 0]))
    return sorted({*perturbation.rows.tolist() for perturbation in perturbations})


@pytest.mark.parametrize(
    ("row_costs", "expected"),
    [([1, 3, 2, 0], [0, 3]), ([9, 3, 2, 0], [2, 3]), ([np.inf, np.inf, np.inf, 0], [])],
)
def test_cheapest_row_offsets_small_cell(row_costs, expected):
    assert find_changed_rows([(30, 20), (20, 20), (1, 1)], row_costs) == expected


def test_cell_at_its_bound_cannot_offset_small_cell():
    assert find_changed_rows([(30, 20), (40, 0), (2, 0)], [9, 3, 2, 0]) == [1, 3]


@pytest.mark.parametrize(("second_cell", "expected"), [((1, 1), [1, 2, 3]), ((1, 2), [2, 3])])
def test_small_cells_offset_each_other_only_if_their_union_is_not_small(second_cell, expected):
    assert find_changed_rows([(30, 20), (1, 1), second_cell], [9, 3, 0, 0]) == expected


@pytest.mark.parametrize(
    ("low", "high", "total", "expected"),
    [(160, 161, 401, 0.4), (412, 413, 1001, 0.41), (12, 13, 40, 0.3), (13, 15, 40, 0.4), (0, 20, 20, None)],
)
def test_rounded_rate_is_equal_for_every_count_in_range(low, high, total, expected):
    value, lowest, highest = round_rate(low, high, total) or (None, 0, 1)
    assert value == expected and lowest <= low / total and high / total <= highest
