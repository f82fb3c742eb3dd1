"""Model selection on trained studies."""

import copy
import gc
import json
import weakref
from copy import replace
from pathlib import Path

import numpy as np
import pytest

import faircore
from faircore.audit.evaluation import evaluate_audit
from faircore.reporting.auditing import audit_decisions
from faircore.reporting.charts.tradeoff import plot_tradeoff
from faircore.reporting.model_tables import format_change_group, tabulate_column_ablations, tabulate_models
from faircore.reporting.selection_json import serialize_selection
from faircore.reporting.text.audit.result import describe_audit
from faircore.reporting.text.models.recommendation import describe_selection, list_selection_evidence
from faircore.selection.audit_subject import build_study_input, get_chosen_model, get_study_statistics
from faircore.selection.gapcap import build_cap_overrides, get_cap_options, solve_cap
from faircore.selection.group_effects import compute_group_rates, count_changes_by_group
from faircore.selection.models import pool_runs
from faircore.selection.result import select_model
from faircore.studies.evaluation import compute_run_metrics
from faircore.studies.review import ComparisonSetting, ReviewOptions
from faircore.studies.spec import StudySpec
from faircore.studies.store import StudyStore
from faircore.studies.study import clear_row_caches
from faircore.studies.workers.executor import RunExecutor
from helpers.graphs import build_small_graph
from helpers.loans import build_loan_table
from helpers.runs import build_run_summary
from helpers.studies import create_trained_study, train_in_process

TABLE = build_loan_table()
APPROVED = TABLE.score.to_numpy() >= 600
SPEC = StudySpec(methods=("constant", "unconstrained"), seeds=2, missing=0.3, select=APPROVED.mean())


def train_loan_study(directory, table=TABLE, **spec_changes):
    """Train `SPEC` on `table`, with its score at a threshold of 600 as the current model."""
    graph = faircore.read_graph(table, group="group", label="repaid", favourable="yes", drop="score")
    store = StudyStore(directory)
    study = store.create_study(graph, SPEC.model_copy(update=spec_changes).with_graph(graph))
    return train_in_process(
        store.update_review(study.id, decision={"name": "score", "is_score": True}, threshold=600)
    )


def select_with_options(study, **options):
    return select_model(study, study.review.replace(**options))


def compute_parity_gap(decisions, row_indices=slice(None)):
    return np.ptp(TABLE.assign(decision=decisions).iloc[row_indices].groupby("group").decision.mean())


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return train_loan_study(tmp_path_factory.mktemp("loans"), sweeps=("columns",))


def test_current_model_is_evaluated_on_the_same_test_rows(study):
    test_splits = [study.detail(SPEC.build_base_run("unconstrained", seed)).split.test for seed in (0, 1)]
    is_correct = (TABLE.repaid == "yes") == APPROVED
    current = serialize_selection(select_with_options(study))["current"]
    assert current["dp_gap"] == pytest.approx(
        np.mean([compute_parity_gap(APPROVED, rows) for rows in test_splits])
    )
    assert current["accuracy"] == pytest.approx(np.mean([is_correct[rows].mean() for rows in test_splits]))


def test_dropping_the_proxy_column_is_chosen_over_the_current_model(study):
    result = select_with_options(study)
    table, headline = tabulate_column_ablations(result), describe_selection(result)
    assert table.rows[0]["Column left out"] == "area"
    assert table.finding.startswith("Leaving out 'area' narrows the parity gap most")
    assert "Unconstrained without 'area'" in headline[0]
    payload = json.loads(json.dumps(serialize_selection(result)))
    assert payload["model"]["selection_rate"] == pytest.approx(payload["current"]["selection_rate"], abs=0.03)

    assert payload["model"] == payload["better_on_both"]
    assert payload["model"]["auc_change"] == pytest.approx(
        payload["model"]["auc"] - payload["current"]["auc"]
    )
    test_rows = np.concatenate(
        [study.detail(run.spec).split.test for run in result.recommendation.model.runs]
    )
    rates = TABLE.assign(approved=APPROVED).iloc[test_rows].groupby("group").approved.mean()
    assert payload["current"]["groups"] == [
        {"group": group, "rate": pytest.approx(rate), "ratio": pytest.approx(rate / rates.max())}
        for group, rate in rates.items()
    ]
    against_south = serialize_selection(select_with_options(study, reference="South"))["current"]["groups"]
    assert [group["ratio"] for group in against_south] == pytest.approx(list(rates / rates["South"]))

    detail = study.detail(get_chosen_model(study, study.review).spec)
    south_rows = detail.split.test[TABLE.group.to_numpy()[detail.split.test] == "South"]
    expected_change = {
        "group": "South",
        "people": len(south_rows),
        "gain": np.sum(detail.decisions[south_rows] > APPROVED[south_rows]),
        "lose": np.sum(detail.decisions[south_rows] < APPROVED[south_rows]),
    }
    assert expected_change in payload["changes"]


@pytest.mark.parametrize("lower_is_favourable", [False, True])
def test_alternative_thresholds_have_their_reported_selection_rates(study, lower_is_favourable):
    thresholds = serialize_selection(select_with_options(study, lower_is_favourable=lower_is_favourable))[
        "cut_offs"
    ]
    sign = -1 if lower_is_favourable else 1
    expected_rates = [np.mean(sign * TABLE.score >= sign * result["threshold"]) for result in thresholds]
    assert len(thresholds) == 5
    assert [result["selection_rate"] for result in thresholds] == pytest.approx(expected_rates, abs=0.03)
    assert expected_rates == sorted(expected_rates)


@pytest.mark.parametrize("limit", [0.05, 0.5, 0.8, 0.99])
def test_recommendation_agrees_with_the_audit_of_the_chosen_model(study, limit):
    result = select_with_options(study, limit=limit, audited="model", repeat=1)
    audit = audit_decisions(build_study_input(study, result.review), result.review)
    assert result.recommendation.audit.verdict == audit.verdict
    assert list_selection_evidence(result)[1] == f"Its audit (repeat 2) says: {audit.summary}"
    assert not (audit.flagged and result.recommendation.status == "recommended")


def test_current_model_is_recommended_when_it_dominates(tmp_path):
    table = TABLE.assign(score=np.where(TABLE.repaid == "yes", 700, 500))
    result = select_with_options(train_loan_study(tmp_path, table, seeds=1), limit=0.3, refusal_limit=4)
    assert describe_selection(result)[0].startswith("Recommended: keep your")


def test_current_model_has_no_utility_when_decisions_are_the_labels(study):
    result = select_with_options(study, decision={"name": "repaid", "selected": "yes"}, threshold=None)
    current = serialize_selection(result)["current"]
    assert (current["accuracy"], current["eo_gap"]) == (None, None)
    assert "Your own model" in plot_tradeoff(result.recommendation).layout.shapes[1].label.text
    assert "accuracy is agreement with them" in " ".join(list_selection_evidence(result))
    assert "selects" in " ".join(list_selection_evidence(result))


def test_selection_works_without_rows_and_on_format_version_1(study, tmp_path):
    faircore.export(study, tmp_path / "redacted.faircore", people=False)
    redacted = faircore.open_study(tmp_path / "redacted.faircore")
    assert "Unconstrained without 'area'" in describe_selection(select_with_options(redacted))[0]
    assert select_with_options(redacted, limit=0.1).recommendation.audit.verdict == "cannot_tell"
    version_1 = faircore.open_study(Path(__file__).parent.parent / "studies" / "version-1.faircore")
    result = select_with_options(version_1)
    assert result.recommendation.choice
    assert len(tabulate_models(result).rows) == len(version_1.spec.methods)


def test_extending_a_study_keeps_earlier_models_and_defers_the_choice(tmp_path):
    original = train_loan_study(tmp_path, seeds=1)
    gapcap_spec = original.spec.model_copy(update={"methods": ("gapcap",)})
    capped_runs = [
        gapcap_spec.build_base_run("gapcap", strength=0.05).model_copy(update={"parameters": parameters})
        for parameters in ({}, {"parity": 0, "opportunity": 1})
    ]
    extended = StudyStore(tmp_path).extend_study(original.id, gapcap_spec, capped_runs)
    result = select_with_options(extended)
    assert describe_selection(result)[-1] == "Results are incomplete, with 3 runs still to come."
    assert result.recommendation.choice is None
    extended.save_run(*RunExecutor().run("", extended.graph, capped_runs[0], "cpu"))
    provisional = select_with_options(extended).recommendation
    assert (provisional.status, provisional.model is None, provisional.audit) == ("incomplete", False, None)

    titles = [row["Model"] for row in tabulate_models(select_with_options(train_in_process(extended))).rows]
    assert titles[2:] == [
        "Unconstrained",
        "GapCap",
        "GapCap (parity gap capped at 5 points)",
        "GapCap (equal opportunity gap capped at 5 points)",
    ]

    all_missing_spec = gapcap_spec.model_copy(update={"missing": 1})
    all_missing = train_in_process(StudyStore(tmp_path).extend_study(original.id, all_missing_spec))
    assert "GapCap was skipped" in " ".join(list_selection_evidence(select_with_options(all_missing)))
    earlier = select_with_options(all_missing, setting=ComparisonSetting.from_spec(gapcap_spec))
    assert [row["Model"] for row in tabulate_models(earlier).rows] == titles
    assert "skipped" not in " ".join(list_selection_evidence(earlier))


@pytest.mark.parametrize(
    ("missing", "limit", "expected_action"),
    [(0, 0.99, "compare_models"), (0, None, "test_model"), (0.4, None, "hide_fewer_groups")],
)
def test_next_step_for_a_trained_model_is_not_another_file(tmp_path, missing, limit, expected_action):
    graph = faircore.load_dataset("lending", dials={"size": 1000})
    spec = StudySpec(methods="unconstrained", seeds=1, missing=missing)
    study = train_in_process(StudyStore(tmp_path).create_study(graph, spec))
    statistics = get_study_statistics(study, study.review)
    audits = (
        describe_audit(evaluate_audit(statistics, study.review.replace(limit=limit or swept_limit)))
        for swept_limit in (0.6, 0.5, 0.4, 0.3, 0.2)
    )
    audit = next(audit for audit in audits if limit or audit.verdict == "cannot_tell")
    assert audit.next_step.action == expected_action


def test_solving_a_cap_matches_training_at_that_cap(tmp_path):
    study = train_loan_study(tmp_path, seeds=1)
    spec = replace(study.spec, methods=("gapcap",))
    review = study.review.replace(cap=0.035, capped="Equal opportunity")
    for gapcap_spec in (spec, replace(spec, **build_cap_overrides(spec, review))):
        study = train_in_process(StudyStore(tmp_path).extend_study(study.id, gapcap_spec))
    default_model, capped_model = pool_runs(study.summaries())[-2:]
    solved_model = solve_cap(study, default_model, review).model
    assert solved_model.spec == capped_model.spec
    assert solved_model.runs[0].test.items() <= capped_model.runs[0].test.items()
    assert get_cap_options(capped_model) == {"cap": 0.035, "capped": "Equal opportunity"}


def test_gapcap_curves_for_different_gaps_are_all_compared(tmp_path):
    store = StudyStore(tmp_path)
    both_gaps, opportunity_gap = (
        StudySpec(methods="gapcap", seeds=1, parameters={"gapcap": {"parity": parity, "opportunity": 1}})
        for parity in (1, 0)
    )
    study = store.extend_study(store.create_study(build_small_graph(), both_gaps).id, opportunity_gap)
    assert select_with_options(study).comparable.pending_count == 2


def test_choice_uses_estimated_gaps_with_proxies_and_no_recorded_groups(tmp_path):
    signal = np.where(TABLE.group == "South", 1.5, -1.5) + np.random.default_rng(1).normal(size=len(TABLE))
    south_probability = 1 / (1 + 1.5 * np.exp(-3 * signal))
    table = TABLE.drop(columns=["group", "score"]).assign(
        south=south_probability, north=1 - south_probability
    )
    graph = faircore.read_graph(
        table, label="repaid", favourable="yes", chances={"South": "south", "North": "north"}
    )
    spec = StudySpec(methods=("unconstrained",), seeds=1, missing=0, sweeps=("columns",), columns=("area",))
    study = create_trained_study(tmp_path, graph, spec)
    result = select_with_options(study)
    headline = describe_selection(result)
    assert headline[0].startswith("Best found: Unconstrained without 'area', not shown")
    assert "Estimated parity gap" in headline[0]
    detail = study.detail(spec.build_base_run("unconstrained"))
    true_gap = compute_parity_gap(detail.decisions, detail.split.test)
    assert serialize_selection(result)["models"][0]["dp_gap"] == pytest.approx(true_gap, abs=0.03)


def test_validation_statistics_ignore_hidden_groups_and_test_rows(study):
    graph, detail = study.graph, study.detail(SPEC.build_base_run("unconstrained"))
    test_indices = detail.split.test
    unseen_indices = np.concatenate([detail.hidden, test_indices])
    groups, labels = graph.groups.copy(), graph.labels.copy()
    groups[unseen_indices], labels[test_indices] = 1 - groups[unseen_indices], 1 - labels[test_indices]
    original, flipped = (
        compute_run_metrics(
            variant, detail.split, detail.hidden, detail.decisions, detail.scores, lambda: None
        )
        for variant in (graph, copy.replace(graph, groups=groups, labels=labels))
    )
    assert original["validation_tallies"][0]["estimates"]
    assert original["validation_tallies"] == flipped["validation_tallies"]


def test_cache_does_not_keep_the_graph_alive(study):
    serialize_selection(select_with_options(study))
    graph_reference = weakref.ref(study.graph)
    clear_row_caches()
    gc.collect()
    assert graph_reference() is None


def test_decision_changes_pool_a_small_group_with_the_next_smallest():
    groups = np.repeat([0, 1, 2], [20, 8, 1]).astype(np.int16)
    graph = copy.replace(build_small_graph(29), groups=groups, group_names=("Large", "Small", "Singleton"))
    row_indices = np.arange(29)
    changes = count_changes_by_group(graph, row_indices, row_indices >= 18, row_indices < 1)
    assert changes == [(0, 20, 2, 1), (None, 9, 9, 0)]
    assert [format_change_group(change, graph) for change in changes] == ["Large", "Everyone else"]


@pytest.mark.parametrize(
    ("sizes", "expected_groups"), [((60, 40, 30, 2), [0, 1]), ((60, 40, 30, 9), [0, 1, 2])]
)
def test_group_rates_omit_a_small_group_and_its_complement(sizes, expected_groups):
    groups = np.repeat(range(4), sizes)
    (model,) = pool_runs([build_run_summary("wod", (np.arange(len(groups)) % 3 == 0, groups))])
    assert list(compute_group_rates(model, ReviewOptions())) == expected_groups


def test_no_model_is_named_without_a_group_column(tmp_path):
    graph = faircore.read_graph(TABLE[:300].drop(columns="group"), label="repaid", favourable="yes")
    payload = faircore.recommend(
        create_trained_study(tmp_path, graph, StudySpec(methods="unconstrained", seeds=1))
    )
    assert (payload["standing"], payload["next_action"]) == ("no_groups", "add_groups")
    assert (payload["model"], payload["reference"]["groups"]) == (None, [])


def test_headline_warns_of_an_inverted_score(study):
    warning = "worse than a coin toss: check which"
    assert warning in " ".join(describe_selection(select_with_options(study, lower_is_favourable=True)))
    assert warning not in " ".join(describe_selection(select_with_options(study)))


def test_reasons_state_that_gaps_span_crossed_group_columns(tmp_path):
    table = TABLE[:600].assign(sex=["F", "M"] * 300)
    graph = faircore.read_graph(table, group=["group", "sex"], label="repaid", favourable="yes")
    study = create_trained_study(tmp_path, graph, StudySpec(methods=("unconstrained",), seeds=1))
    assert "combinations of 'group' and 'sex'" in list_selection_evidence(select_with_options(study))[-1]


def test_gaps_include_unlabelled_rows_when_only_approved_rows_have_labels(tmp_path):
    study = train_loan_study(tmp_path, TABLE.assign(repaid=TABLE.repaid.where(APPROVED)), missing=0)
    result = select_with_options(study)
    payload = serialize_selection(result)
    current, unconstrained = payload["current"], payload["models"][-1]
    assert current["dp_gap"] == pytest.approx(compute_parity_gap(APPROVED), abs=0.04)
    assert current["accuracy"] is None
    decisions = study.detail(result.comparable.models[-1].spec).decisions
    assert unconstrained["dp_gap"] == pytest.approx(compute_parity_gap(decisions), abs=0.04)
    assert unconstrained["selection_rate"] == pytest.approx(APPROVED.mean(), abs=0.03)
    assert "your own model has no accuracy" in " ".join(payload["evidence"])
    audit_input = build_study_input(study, study.review.replace(audited="model"))
    assert np.mean(APPROVED[audit_input.row_indices]) == pytest.approx(APPROVED.mean(), abs=0.04)
