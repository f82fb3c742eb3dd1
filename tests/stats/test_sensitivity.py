from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faircore.audit.evaluation import evaluate_audit
from faircore.audit.gaps import compute_gap_sensitivity
from faircore.audit.inputs import AuditInput, build_column_input
from faircore.audit.options import AuditOptions
from faircore.audit.statistics import compute_statistics
from faircore.data.reading import read_graph
from faircore.data.splits import MISSINGNESS_LABELS, sample_hidden_indices
from faircore.reporting.auditing import audit_decisions
from faircore.reporting.text.audit.result import describe_audit
from faircore.stats.aipw import AipwEstimate
from faircore.stats.contingency import Rate
from faircore.stats.sensitivity import apply_odds_tilt, compute_gap_bounds
from helpers.audits import build_decision_table
from helpers.graphs import build_small_graph

DEFAULT_OPTIONS = AuditOptions()
RATES = st.builds(
    lambda selected, refused: Rate(selected, selected + refused), st.integers(0, 3), st.integers(0, 3)
)
NONEMPTY_RATES = RATES.filter(lambda rate: rate.total)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(NONEMPTY_RATES, NONEMPTY_RATES, RATES, st.integers(2, 3))
def test_manski_bounds_match_exhaustive_enumeration(group, reference, missing, group_count):
    is_selected = np.arange(missing.total) < missing.selected
    gaps = []
    for assignment in map(np.array, product(range(group_count), repeat=missing.total)):
        group_rate, reference_rate = (
            (rate.selected + is_selected[assignment == code].sum())
            / (rate.total + np.sum(assignment == code))
            for code, rate in enumerate((group, reference))
        )
        gaps.append(group_rate - reference_rate)
    bounds = compute_gap_bounds(group, reference, missing, missing)
    assert (bounds.low, bounds.high) == pytest.approx((min(gaps), max(gaps)))


@pytest.mark.parametrize("mechanism", [*MISSINGNESS_LABELS, "decision"])
def test_bounds_contain_true_and_estimated_gap_under_every_missingness_mechanism(mechanism):
    graph = build_small_graph(600)
    row_indices = np.arange(graph.node_count)
    audit_input = AuditInput(graph, graph.features[:, 0] + graph.features[:, 1] > 1, row_indices)
    for seed, share in enumerate((0.2, 0.5, 0.7)):
        if mechanism == "decision":
            hidden = sample_hidden_indices(graph, row_indices[~audit_input.decisions], share, "random", seed)
        else:
            hidden = sample_hidden_indices(graph, row_indices, share, mechanism, seed)
        gaps = audit_decisions(audit_input.mask_groups(hidden), DEFAULT_OPTIONS, reveal=True).all_gaps
        assert len(gaps) == 2
        for gap, field in product([gap for gap in gaps if not gap.withheld], ("truth", "estimated")):
            assert gap.bounds.low - 1e-9 <= getattr(gap, field).value <= gap.bounds.high + 1e-9


def test_odds_tilt_multiplies_one_groups_nonresponse_odds():
    estimate = AipwEstimate(
        np.array([[60, 40], [40, 60]]), np.array([[30.0, 20], [20, 30]]), np.zeros((2, 2, 2))
    )
    imputed = apply_odds_tilt(estimate, 0, False, 2).imputed
    assert imputed.tolist() == [[37.5, 20], [12.5, 30]]
    assert (imputed[0, 0] / 60) / (imputed[1, 0] / 40) == 2


def test_sensitivity_range_widens_with_gamma_and_reaches_limit_at_tipping_point():
    table = build_decision_table(("A", 280, 1000), ("B", 500, 1000), (None, 400, 1000))
    graph = read_graph(table, group="group", drop="hired")
    audit_input = build_column_input(graph, AuditOptions(decision={"name": "hired"}))
    statistics = compute_statistics(audit_input, DEFAULT_OPTIONS)
    result = describe_audit(evaluate_audit(statistics, DEFAULT_OPTIONS))
    gap = result.gaps[0]
    untilted, at_tipping_point, at_max_gamma = (
        compute_gap_sensitivity(statistics, result, gap, gamma) for gamma in (1, gap.tipping.gamma, 100)
    )
    assert (untilted.low, untilted.high) == pytest.approx((gap.estimated.low, gap.estimated.high))
    assert at_tipping_point.ratio.high == pytest.approx(0.8, abs=0.005)
    assert at_max_gamma.low < at_tipping_point.low < untilted.low
