import pytest
from scipy import stats

from faircore.selection.models import pool_runs
from faircore.selection.sweeps import build_parameter_curve, compute_paired_difference
from faircore.studies.spec import StudySpec
from helpers.runs import build_run_with_gap, build_runs_with_gaps


@pytest.mark.parametrize("after", [(0.2, 0.22, 0.24), (0.3, 0.02, 0.1), (0.0, 0.01, 0.02)])
def test_paired_difference_matches_paired_t_test(after):
    before = (0.1, 0.12, 0.11)
    models = pool_runs(build_runs_with_gaps("wod", *before) + build_runs_with_gaps("wod-nf", *after))
    difference = compute_paired_difference(*models, "dp_gap")
    assert difference.is_significant == (stats.ttest_rel(after, before).pvalue < 0.05)


@pytest.mark.parametrize(
    ("after", "expected_value", "is_significant"),
    [((0.1, 0.2), 0, False), ((0.2, 0.3), 0.1, True), ((0.3,), 0.2, False)],
)
def test_paired_difference_with_no_variance(after, expected_value, is_significant):
    models = pool_runs(build_runs_with_gaps("wod", 0.1, 0.2) + build_runs_with_gaps("wod-nf", *after))
    assert compute_paired_difference(*models, "dp_gap") == (pytest.approx(expected_value), is_significant)


def test_parameter_curve_holds_other_parameters_fixed():
    parameter_sets = ({}, {"channels": 8}, {"channels": 2}, {"channels": 6, "alpha": 7})
    models = pool_runs(build_run_with_gap("wod", 0.1, parameters=parameters) for parameters in parameter_sets)
    curve = build_parameter_curve(models, StudySpec(methods=("wod", "dfgr")), "wod", "channels")
    assert [value for value, _ in curve] == [2, 4, 8]
