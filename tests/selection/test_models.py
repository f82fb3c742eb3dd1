import math

import numpy as np
import pytest

from faircore.reporting.text.models.metrics import describe_model_rows, format_model_rows
from faircore.selection.models import compute_pareto_front, pool_runs, restrict_to_shared_seeds
from helpers.runs import build_decisions, build_run_summary, build_run_with_gap


def test_pool_runs_merges_seeds_but_not_other_settings():
    runs = [
        build_run_with_gap("wod", 0.1),
        build_run_with_gap("wod", 0.2, seed=1),
        build_run_with_gap("wod", 0.3, strength=7),
    ]
    skipped = build_run_with_gap("wod", 0.9, seed=2).model_copy(update={"status": "skipped"})
    default, stronger = pool_runs([*runs, skipped])
    assert default.compute_mean("dp_gap") == pytest.approx(0.15)
    assert (default.title, stronger.title) == ("fairGNN-WOD", "fairGNN-WOD (strength 7)")


def test_gapcap_title_names_the_capped_gap():
    parameter_sets = ({}, {"parity": 0, "opportunity": 1}, {"opportunity": 1})
    models = pool_runs(
        build_run_with_gap("gapcap", 0, group_size=50, strength=0.02, parameters=parameters)
        for parameters in parameter_sets
    )
    assert [model.title for model in models] == [
        "GapCap (parity gap capped at 2 points)",
        "GapCap (equal opportunity gap capped at 2 points)",
        "GapCap (both gaps capped at 2 points)",
    ]


def test_models_are_restricted_to_shared_seeds():
    runs = [
        build_run_with_gap("wod", 0.1),
        build_run_with_gap("wod", 0, seed=1),
        build_run_with_gap("dfgr", 0.08),
    ]
    gaps = [model.compute_mean("dp_gap") for model in restrict_to_shared_seeds(pool_runs(runs))]
    assert gaps == pytest.approx([0.1, 0.08])


def test_pareto_front_matches_brute_force():
    objectives = dict(enumerate(map(tuple, np.random.default_rng(0).integers(1, 400, (40, 2)))))
    expected = {
        index
        for index, point in objectives.items()
        if not any(
            other[0] <= point[0] and other[1] >= point[1] and other != point for other in objectives.values()
        )
    }
    assert set(compute_pareto_front(objectives, objectives.get)) == expected


def test_gap_interval_over_many_seeds_converges_to_that_of_all_rows():
    (model,) = pool_runs(build_run_with_gap("wod", 0, group_size=900, seed=seed) for seed in range(100))
    margin_on_all_rows = 1.96 * math.sqrt(2 * 0.25 / 3000)
    assert model.estimate_gap("dp_gap").high == pytest.approx(margin_on_all_rows, rel=0.03)


def test_gaps_of_opposite_sign_do_not_cancel_across_seeds():
    (model,) = pool_runs(
        build_run_with_gap("wod", 0.1 * (-1) ** seed, group_size=1000, seed=seed) for seed in range(10)
    )
    assert model.estimate_gap("dp_gap").value == pytest.approx(0.1)
    assert model.estimate_gap("dp_gap").high > 0.12


def test_gap_is_undefined_with_one_group():
    (model,) = pool_runs([build_run_summary("wod", build_decisions((0.5,), 100))])
    assert model.compute_mean("dp_gap") is None
    assert math.isnan(model.estimate_gap("dp_gap").high)


@pytest.mark.parametrize("rates", [(0.6, 0.5), (0.6,)])
def test_displayed_gap_does_not_depend_on_a_singleton_group(rates):
    decisions, groups = build_decisions(rates, 100)
    with_selected, with_refused = (
        pool_runs([build_run_summary("wod", (np.append(decisions, decision), np.append(groups, 2)))])
        for decision in (True, False)
    )
    gaps = [format_model_rows(models)[0]["Parity gap"] for models in (with_selected, with_refused)]
    assert gaps[0] == gaps[1]
    assert gaps[0].startswith("10.0" if len(rates) > 1 else "undefined")
    assert "too small to judge" in describe_model_rows(with_selected)


def test_one_constant_run_in_ten_does_not_make_a_model_constant():
    runs = [build_run_summary("wod", build_decisions((0.7, 0.7), 100), seed=seed) for seed in range(9)]
    (model,) = pool_runs([*runs, build_run_summary("wod", build_decisions((1, 1), 100), seed=9)])
    assert (model.is_nearly_constant, model.constant_run_count) == (False, 1)
    assert format_model_rows([model])[0]["Model"] == "fairGNN-WOD"


@pytest.mark.parametrize(("positive_count", "expected"), [(20, False), (500, True)])
def test_nearly_constant_threshold_scales_with_the_rarer_outcome(positive_count, expected):
    run = build_run_summary("wod", build_decisions((0.015, 0.015), 1000))
    counts = [[[1000 - positive_count - 5, 5], [positive_count - 10, 10], [0, 0]]] * 2 + [[[0, 0]] * 3]
    (model,) = pool_runs([run.model_copy(update={"validation_counts": counts})])
    assert model.is_nearly_constant == expected
