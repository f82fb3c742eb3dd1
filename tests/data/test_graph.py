"""Crossing groupings, and importing `Graph` without the readers."""

import subprocess
import sys

import numpy as np

from faircore.data.graph import Grouping, cross_groupings

SEX = Grouping("sex", np.array([1, 0, 0, 1, -1]), ("F", "M"))
TEAM = Grouping("team", np.array([2, 2, 0, 2, 0]), ("A × B", "C", "D"))


def test_cross_groupings_orders_occupied_combinations_and_propagates_unknown():
    crossed = cross_groupings([SEX, TEAM])
    assert (crossed.column, crossed.names) == ("sex × team", ("F × A × B", "F × D", "M × D"))
    assert crossed.codes.tolist() == [2, 1, 0, 2, -1]
    assert crossed.counts.tolist() == [1, 1, 2]


def test_cross_groupings_drops_empty_groups_of_single_grouping():
    crossed = cross_groupings([TEAM])
    assert (crossed.names, crossed.factors) == (("A × B", "D"), ())
    assert crossed.codes.tolist() == [1, 1, 0, 1, 0]


def test_cross_groupings_widens_codes_beyond_int16():
    row_indices, names = np.arange(200 * 200), tuple(map(str, range(200)))
    crossed = cross_groupings(
        [Grouping("a", row_indices // 200, names), Grouping("b", row_indices % 200, names)]
    )
    np.testing.assert_array_equal(crossed.codes, row_indices)


def test_levels_are_exact_when_a_value_contains_the_separator():
    crossed = cross_groupings([TEAM, SEX])
    assert crossed.factor_columns == ("team", "sex")
    assert crossed.levels == (("A × B", "F"), ("D", "F"), ("D", "M"))
    assert crossed.get_levels("A × B × M") == ("A × B", "M")


def test_levels_are_recovered_from_stored_names_without_factors():
    stored = Grouping("sex × race", np.array([0]), ("F × Black",))
    assert (stored.factor_columns, stored.levels) == (("sex", "race"), (("F", "Black"),))


def test_importing_graph_loads_neither_pandas_nor_arrow():
    script = "import sys, faircore.data.graph; print(sorted({'pandas', 'pyarrow'} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
