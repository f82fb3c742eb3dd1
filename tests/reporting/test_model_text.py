"""The wording of recommendations, sweeps and prototype findings."""

import re

import numpy as np
import pytest

from faircore.inspection.representations import ProbeComparison, ProbeScores, ProbeTargets
from faircore.reporting.text.models.inspection import describe_readability
from faircore.reporting.text.models.metrics import format_utility_change
from faircore.reporting.text.models.recommendation import (
    describe_recommendation,
    list_headline_caveats,
    list_recommendation_reasons,
)
from faircore.reporting.text.models.sweeps import (
    describe_ablations,
    describe_missing_curves,
)
from faircore.selection.models import pool_runs
from faircore.selection.sweeps import build_missing_curves, find_ablations, find_models_without_proxies
from faircore.studies.run import RunSpec, RunSummary
from faircore.studies.spec import StudySpec
from helpers.runs import (
    build_decisions,
    build_recommendation,
    build_run_summary,
    build_run_with_both_gaps,
    build_run_with_gap,
    build_runs_with_gaps,
)

UNCONSTRAINED = build_run_with_gap("unconstrained", 0.2, 0.85)
SPEC = StudySpec(methods=("wod", "dfgr"))


def test_headline_names_most_accurate_model_within_limit_and_its_cost():
    constant = build_run_summary("constant", build_decisions((1, 1), 20_000), 0.99)
    runs = (
        constant,
        UNCONSTRAINED,
        build_run_with_gap("wod", 0.02, 0.8),
        build_run_with_gap("dfgr", 0.03, 0.82),
    )
    assert describe_recommendation(build_recommendation(*runs, verdict="within")) == (
        "Recommended: DFGR, within the limit in its audit. Parity gap 3 points (Unconstrained: 20 points), "
        "accuracy −3.0 points, AUC −0.030."
    )


@pytest.mark.parametrize("max_loss", [None, 1.5])
@pytest.mark.parametrize("verdict", ["within", "cannot_tell", "beyond"])
def test_headline_has_at_most_40_words(verdict, max_loss):
    recommendation = build_recommendation(
        build_run_with_both_gaps("own", 0, 0.25),
        build_run_with_both_gaps("gapcap", 0.2, 0, strength=0.05, parameters={"parity": 0, "opportunity": 1}),
        verdict=verdict,
        max_loss=max_loss,
        measure="eo_gap",
        utility="balanced_accuracy",
        allow_group_use=True,
    )
    assert recommendation.model.spec.method == "gapcap"
    assert len(describe_recommendation(recommendation).split()) <= 40


def test_cost_uses_the_chosen_measure_and_utility():
    recommendation = build_recommendation(
        UNCONSTRAINED, build_run_with_gap("dfgr", 0.02), measure="eo_gap", utility="balanced_accuracy"
    )
    assert re.search(
        "Equal opportunity gap 2 points.*balanced accuracy", describe_recommendation(recommendation)
    )


@pytest.mark.parametrize(
    ("utility", "value", "reference_value", "expected"),
    [
        ("accuracy", 0.8206, 0.8304, "−0.9 points"),
        ("accuracy", 0.8204, 0.8196, "+0.0 points"),
        ("auc", 0.8264, 0.8136, "+0.012"),
        ("auc", 0.8, None, "0.800"),
        ("auc", None, 0.8, "undefined"),
    ],
)
def test_utility_change_equals_the_difference_of_displayed_values(utility, value, reference_value, expected):
    models = pool_runs([build_run_with_gap("wod", 0, value), build_run_with_gap("dfgr", 0, reference_value)])
    assert format_utility_change(*models, utility) == expected


@pytest.mark.parametrize("verdict", ["cannot_tell", "beyond"])
def test_caveats_name_the_other_measure_when_it_decides_the_verdict(verdict):
    run = build_run_with_gap("wod", 0.01, group_size=100)
    recommendation = build_recommendation(run, verdict=verdict, parity_verdict="within")
    assert list_headline_caveats(recommendation)[0].endswith("the equal opportunity gap does not.")


def test_reasons_warn_when_gap_reduction_is_not_significant():
    recommendation = build_recommendation(
        build_run_with_gap("unconstrained", 0.12, 0.85, group_size=50),
        build_run_with_gap("wod", 0.04, group_size=50),
    )
    assert "its smaller gap could be luck" in " ".join(list_recommendation_reasons(recommendation))


def test_headline_states_unverified_cost_when_no_group_is_visible():
    decisions, groups = build_decisions((0.5, 0.5), 500)
    split = (decisions, np.full_like(groups, -1))
    recommendation = build_recommendation(
        build_run_summary("unconstrained", split, 0.8), build_run_summary("wod", split, 0.78)
    )
    headline = describe_recommendation(recommendation)
    assert recommendation.status == "no_groups"
    assert "fairGNN-WOD: accuracy −2.0 points" in list_headline_caveats(recommendation)[0]
    assert "nobody can know whose gap a method closed" in headline


def test_headline_warns_when_the_other_gap_widens():
    recommendation = build_recommendation(
        build_run_with_both_gaps("unconstrained", 0.3, 0), build_run_with_both_gaps("wod", 0, 0.2)
    )
    assert describe_recommendation(recommendation).startswith("Narrowing either gap widens the other.")
    assert list_headline_caveats(recommendation) == [
        "The equal opportunity gap widens from 0 points to 20 points under fairGNN-WOD."
    ]


@pytest.mark.parametrize(("constant_accuracy", "expects_caveat"), [(0.79, True), (0.5, False)])
def test_reasons_warn_when_constant_model_is_nearly_as_accurate(constant_accuracy, expects_caveat):
    constant = build_run_summary("constant", build_decisions((1, 1), 20_000), constant_accuracy)
    reasons = list_recommendation_reasons(
        build_recommendation(constant, build_run_with_gap("wod", 0.02, 0.8))
    )
    assert (
        "is 80.0%, and giving everyone the same answer scores 79.0%" in " ".join(reasons)
    ) == expects_caveat


def test_missing_sweep_states_gap_growth():
    runs = [build_run_with_gap("wod", gap, missing=missing) for missing, gap in ((1, 0.3), (0, 0.02))]
    runs += [build_run_with_gap("dfgr", 0.02, missing=missing) for missing in (0, 0.8)]
    runs.append(build_run_with_gap("wod", 0.9, missing=1, reason="group"))
    runs.append(RunSummary(spec=RunSpec(method="dfgr", missing=1), status="skipped", message="No groups."))
    curves = build_missing_curves(pool_runs(runs), SPEC, "random")
    finding = describe_missing_curves(curves, [], "dp_gap")
    assert finding == "From 0% to 100% missing, fairGNN-WOD's parity gap goes from 2 points to 30 points."


def test_missing_sweep_states_the_benefit_of_proxies():
    runs = [build_run_with_gap("wod", 0.04, missing=0), build_run_with_gap("wod", 0.05, missing=1)]
    models = pool_runs([*runs, build_run_with_gap("wod", 0.25, missing=1, without_clues=True)])
    curves = build_missing_curves(models, SPEC, "random")
    finding = describe_missing_curves(curves, find_models_without_proxies(models, SPEC), "dp_gap")
    assert finding.endswith("to 5 points. With no group and no clues, fairGNN-WOD's is 25 points.")


def test_ablation_with_the_largest_effect_is_reported():
    runs = build_runs_with_gaps("wod", 0.1, 0.12)
    runs += build_runs_with_gaps("wod-nf", 0.2, 0.4) + build_runs_with_gaps("wod-ni", 0.05, 0.07)
    finding = describe_ablations(find_ablations(pool_runs(runs), SPEC, "wod"), "dp_gap")
    assert finding.endswith("from 11 points to 30 points, though 2 repeats cannot tell that from luck.")


@pytest.mark.parametrize(
    ("auc", "boosted_auc", "row_count", "expected_badge"),
    [
        (0.55, 0.55, 200, "Hard to read"),
        (0.55, 0.7, 200, "Partly readable"),
        (0.9, 0.7, 200, "Still readable"),
        (0.55, 0.55, 90, "Only 90 test people"),
        (None, None, 200, "Unchecked"),
    ],
)
def test_readability_verdict_follows_the_strongest_probe(auc, boosted_auc, row_count, expected_badge):
    targets = ProbeTargets(np.arange(row_count) % 2, ("North", "South"), None, is_inferred=True)
    probes = ProbeComparison(ProbeScores(0.9, 0.8), ProbeScores(auc, 0.8), boosted_auc)
    attribution = {"message_passing": 0.1, "same_without_links": 0.99}
    finding = describe_readability("DFGR's prototypes", probes, targets, attribution)
    assert finding.badge == expected_badge
    assert len(f"{finding.badge} {finding.headline} {finding.note}".split()) <= 36
    assert ("99.0% of decisions are the same" in finding.note) == (auc is not None)
