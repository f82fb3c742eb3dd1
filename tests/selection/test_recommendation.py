import numpy as np
import pytest

from faircore.reporting.text.models.recommendation import describe_recommendation, list_recommendation_reasons
from helpers.runs import (
    build_decisions,
    build_recommendation,
    build_run_summary,
    build_run_with_both_gaps,
    build_run_with_gap,
)

UNCONSTRAINED = build_run_with_gap("unconstrained", 0.2, 0.85)
CONSTANT = build_run_summary("constant", build_decisions((1, 1), 20_000), 0.99)
METHODS = ("unconstrained", "wod", "dfgr", "fairgnn", "fairrf", "ksmote")


@pytest.mark.parametrize(
    ("rates", "group_size", "audit_verdict", "expected"),
    [
        ((0.5, 0.48), 20_000, "within", "recommended"),
        ((0.5, 0.48), 20_000, "cannot_tell", "recommended"),
        ((0.5, 0.48), 100, "within", "recommended"),
        ((0.5, 0.48), 100, "cannot_tell", "promising"),
        ((0.5, 0.48), 20_000, "likely_beyond", "flagged"),
        ((0.5, 0.48), 20_000, "beyond", "flagged"),
        ((0.1, 0.05), 5000, "within", "flagged"),
    ],
)
def test_status_combines_validation_and_audit_verdicts(rates, group_size, audit_verdict, expected):
    run = build_run_summary("wod", build_decisions(rates, group_size))
    recommendation = build_recommendation(run, verdict=audit_verdict)
    assert recommendation.status == expected
    assert describe_recommendation(recommendation).startswith("Recommended") == (expected == "recommended")


def test_limit_is_not_met_when_a_group_has_no_validation_rows():
    decisions, groups = build_decisions((0.5, 0.1, 0.5), 5000)
    run = build_run_summary("wod", (decisions, np.where(groups == 1, -1, groups)), test=(decisions, groups))
    assert build_recommendation(run).status == "promising"


def test_chance_level_model_is_not_chosen():
    recommendation = build_recommendation(UNCONSTRAINED, build_run_with_gap("wod", 0, 0.52, group_size=500))
    assert recommendation.model.spec.method == "unconstrained"
    assert "coin toss: fairGNN-WOD" in " ".join(list_recommendation_reasons(recommendation))


def test_nearly_constant_model_is_not_chosen():
    recommendation = build_recommendation(
        CONSTANT, build_run_summary("wod", build_decisions((0.99, 0.99), 20_000))
    )
    assert (recommendation.status, recommendation.choice) == ("no_model", None)


def test_test_metrics_do_not_affect_the_choice_but_a_dominating_model_is_reported():
    worse_on_test = build_run_with_gap("wod", 0.01, 0.82, test=build_decisions((0.53, 0.47), 1000))
    run = build_run_with_gap("dfgr", 0.01, 0.8)
    better_on_test = run.model_copy(update={"test": run.test | {"accuracy": 0.9}})
    recommendation = build_recommendation(UNCONSTRAINED, worse_on_test, better_on_test)
    assert recommendation.model.spec.method == "wod"
    assert "take no part in the choice: DFGR" in " ".join(list_recommendation_reasons(recommendation))


def test_gapcap_needs_allow_group_use_and_cannot_pass_on_validation_rows():
    runs = (UNCONSTRAINED, build_run_with_gap("gapcap", 0, 0.84))
    disallowed, allowed = build_recommendation(*runs), build_recommendation(*runs, allow_group_use=True)
    assert disallowed.model.spec.method == "unconstrained"
    assert "inferred group: GapCap" in " ".join(list_recommendation_reasons(disallowed))
    assert (allowed.status, allowed.model.spec.method) == ("promising", "gapcap")


def sample_runs(rng):
    """Draw two runs of each method, on 2 to 4 groups of a random size and a random base selection rate."""
    groups = np.repeat(np.arange(rng.integers(2, 5)), rng.choice([30, 300, 3000]))
    base_rate = rng.choice([0.1, 0.5, 0.85])
    runs = []
    for method in METHODS:
        rates = base_rate + min(base_rate, 1 - base_rate) * rng.uniform(0, 0.6) * rng.uniform(-1, 1, 4)
        accuracy = rng.uniform(0.7, 0.9)
        for seed in range(2):
            validation, test = [(rng.random(len(groups)) < rates[groups], groups) for _ in range(2)]
            runs.append(build_run_summary(method, validation, accuracy, test=test, seed=seed))
    return runs


@pytest.mark.parametrize("seed", range(8))
def test_choice_is_non_dominated_and_its_loss_is_monotonic_in_the_limit(seed):
    rng = np.random.default_rng(seed)
    runs, measure = sample_runs(rng), rng.choice(["dp_gap", "eo_gap"])
    passing_losses, fallback_methods = [], set()
    for limit, refusal_limit in zip(np.linspace(0.2, 1, 7), np.linspace(4, 1, 7), strict=True):
        recommendation = build_recommendation(
            *runs, limit=limit, refusal_limit=refusal_limit, measure=measure
        )
        choice, candidates = recommendation.choice, recommendation.candidates
        if passing := [candidate for candidate in candidates if set(candidate.run_verdicts) == {"within"}]:
            assert choice in passing and choice.loss == min(candidate.loss for candidate in passing)
            assert not fallback_methods
            passing_losses.append(choice.loss)
        else:
            fallback_methods.add(choice.model.spec.method)
            assert not any(
                other.gap < choice.gap and other.other_gap < choice.other_gap and other.loss < choice.loss
                for other in candidates
            )
    assert passing_losses == sorted(passing_losses)


@pytest.mark.parametrize(
    ("max_loss", "expected"),
    [(0, "unconstrained"), (1, "fairrf"), (2.9, "fairrf"), (3, "wod"), (100, "dfgr")],
)
def test_max_loss_names_the_smallest_validation_gap_within_it(max_loss, expected):
    runs = (
        UNCONSTRAINED,
        build_run_with_gap("fairrf", 0.15, 0.84),
        build_run_with_gap("wod", 0.05, 0.82, test=build_decisions((0.7, 0.3), 1000)),
        build_run_with_gap("dfgr", 0.01, 0.7),
    )
    assert build_recommendation(CONSTANT, *runs, max_loss=max_loss).model.spec.method == expected


def test_model_that_passes_in_every_run_is_preferred_to_one_at_the_limit():
    runs = [
        build_run_with_gap(method, gap, accuracy, seed=seed)
        for method, accuracy, gaps in (("wod", 0.84, (0.11, 0.08, 0.08)), ("dfgr", 0.83, (0.03,) * 3))
        for seed, gap in enumerate(gaps)
    ]
    assert build_recommendation(*runs).model.spec.method == "dfgr"


def test_loss_is_paired_by_seed_when_a_model_has_fewer_runs():
    easier_split = build_run_with_gap("unconstrained", 0.2, 0.95, seed=1)
    recommendation = build_recommendation(
        UNCONSTRAINED, easier_split, build_run_with_gap("wod", 0, 0.84), max_loss=1
    )
    assert (recommendation.model.spec.method, recommendation.choice.loss) == ("wod", 0.01)


@pytest.mark.parametrize("max_loss", [None, 0, 1, 5])
@pytest.mark.parametrize("lossy_gap", [0.12, 0.18])
def test_large_auc_loss_is_not_chosen_over_halving_the_gap_at_no_loss(lossy_gap, max_loss):
    recommendation = build_recommendation(
        build_run_with_gap("own", 0.5, 0.85, auc=0.8),
        build_run_with_gap("dfgr", lossy_gap, 0.85, auc=0.718),
        build_run_with_gap("wod", 0.24, 0.85, auc=0.8),
        max_loss=max_loss,
    )
    assert recommendation.status == "flagged"
    assert recommendation.model.spec.method == recommendation.dominating_model.spec.method == "wod"


def test_passing_model_that_keeps_its_auc_is_preferred_to_a_more_accurate_one():
    recommendation = build_recommendation(
        build_run_with_gap("own", 0.3, 0.85, auc=0.8),
        build_run_with_gap("dfgr", 0.01, 0.86, auc=0.7),
        build_run_with_gap("wod", 0.05, 0.85, auc=0.8),
    )
    assert (recommendation.status, recommendation.model.spec.method) == ("recommended", "wod")


@pytest.mark.parametrize(("max_loss", "method"), [(None, "wod"), (10, "wod"), (None, "gapcap")])
def test_model_that_dominates_the_current_one_is_named_beside_the_choice(max_loss, method):
    recommendation = build_recommendation(
        build_run_with_gap("own", 0.3, 0.8),
        build_run_with_gap(method, 0.2, 0.81),
        build_run_with_gap("dfgr", 0.01, 0.75),
        max_loss=max_loss,
    )
    assert [model.spec.method for model in recommendation.named_models] == ["own", "dfgr", method]


def test_less_discriminatory_alternative_is_named_even_if_it_costs_more_than_it_closes():
    recommendation = build_recommendation(UNCONSTRAINED, build_run_with_gap("wod", 0.18, 0.8))
    assert (recommendation.status, recommendation.model.spec.method) == ("flagged", "wod")


@pytest.mark.parametrize(("middle_gaps", "expects_conflict"), [((0.13, -0.13), True), ((0.01, 0.01), False)])
def test_conflict_is_found_unless_one_model_closes_both_gaps(middle_gaps, expects_conflict):
    recommendation = build_recommendation(
        build_run_with_both_gaps("unconstrained", 0.25, 0),
        build_run_with_both_gaps("wod", *middle_gaps, strength=0.1),
        build_run_with_both_gaps("wod", 0, -0.25),
    )
    assert recommendation.model.strength == 0.1
    assert recommendation.is_conflict_decisive == expects_conflict


def test_false_recommendation_rate_is_low_when_every_model_is_at_the_limit():
    rng, groups, recommended_count = np.random.default_rng(0), np.repeat([0, 1], 5000), 0
    for _ in range(40):
        splits = [rng.permutation(10_000)[:2000] for _ in range(3)]
        runs = []
        for method in METHODS:
            decisions, accuracy = rng.random(10_000) < 0.5 - 0.1 * groups, rng.uniform(0.7, 0.9)
            runs += [
                build_run_summary(method, (decisions[row_indices], groups[row_indices]), accuracy, seed=seed)
                for seed, row_indices in enumerate(splits)
            ]
        recommended_count += build_recommendation(*runs).status == "recommended"
    assert recommended_count <= 2
