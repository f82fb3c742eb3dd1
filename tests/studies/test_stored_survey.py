"""A follow-up survey in a saved study, and its effect on the study's runs."""

import io
from copy import replace
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from faircore import compare, load_dataset, read_graph
from faircore.api.studies import export_study
from faircore.audit.gaps import estimate_max_gap
from faircore.audit.inputs import AuditInput, build_column_input
from faircore.data.reading.rebuild import rebuild_graph, recover_options
from faircore.data.splits import split_nodes
from faircore.data.visible import to_visible_graph
from faircore.errors import InputError
from faircore.network.groups import estimate_group_weights
from faircore.network.mixing import estimate_assortativity
from faircore.selection.audit_subject import get_run_statistics
from faircore.selection.models import pool_runs
from faircore.stats.adjacency import build_adjacency
from faircore.stats.contingency import UNKNOWN
from faircore.studies import store as store_module
from faircore.studies.archive import import_study
from faircore.studies.execute import execute_run
from faircore.studies.model import Model
from faircore.studies.repeat import resolve_repeat_graph
from faircore.studies.review import ReviewOptions
from faircore.studies.run import RunSpec
from faircore.studies.spec import StudySpec
from faircore.studies.store import StudyStore
from faircore.studies.study import clear_row_caches
from faircore.survey.answers import add_answers, simulate_answers
from faircore.survey.planning import SurveyPlanner
from helpers.studies import create_trained_study, train_in_process

REVIEW = ReviewOptions.from_column("approved", "yes", ())
READ_OPTIONS = {"id": "person", "group": "group", "label": "repaid", "favourable": "yes", "drop": "approved"}


def build_table(size=1500):
    """Simulate loans whose approvals depend on `area`, which is a proxy of the group."""
    rng = np.random.default_rng(0)
    is_south = rng.random(size) < 0.4
    income, noise, error = rng.normal(size=(3, size))
    area = noise - 2.5 * is_south
    return pd.DataFrame(
        {
            "person": [f"person-{index:05}" for index in range(size)],
            "group": np.where(is_south, "South", "North"),
            "income": income.round(2),
            "area": area.round(2),
            "repaid": np.where(income + 0.4 * area + 0.5 * error > -0.4, "yes", "no"),
            "approved": np.where(income + 0.6 * area > 0, "yes", "no"),
        }
    )


@pytest.fixture(scope="module")
def full_graph():
    return read_graph(build_table(), **READ_OPTIONS)


@pytest.fixture(scope="module")
def graph():
    return read_graph(build_table().assign(group=""), **READ_OPTIONS)


@pytest.fixture(scope="module")
def survey(graph, full_graph):
    planner = SurveyPlanner.from_input(build_column_input(graph, REVIEW), REVIEW)
    return simulate_answers(planner.draw_wave(300), full_graph)


@pytest.fixture
def store(tmp_path):
    return StudyStore(tmp_path)


@pytest.fixture
def study(store, graph, survey):
    return store.save_survey(store.add_graph(graph, REVIEW), survey)


def list_survey_files(store):
    return list(store.directory.glob("work/*/survey-*"))


def test_survey_persists_until_the_study_is_deleted(store, study, graph, survey):
    store.delete_study(store.add_graph(graph).id)
    store.rename_study(study.id, "Renamed")
    clear_row_caches()
    reopened = StudyStore(store.directory).open_study(study.id)
    assert reopened.survey == survey
    assert reopened.graph.survey.waves[0].answered == 300
    assert b"person-0" not in reopened.record_path.read_bytes()
    store.delete_study(study.id)
    assert not list_survey_files(store)


def test_replaced_survey_leaves_no_file(store, study, survey):
    assert store.save_survey(study, replace(survey, answers={})).graph.survey is None
    assert len(list_survey_files(store)) == 1
    assert store.save_survey(study, None).survey is None
    assert not list_survey_files(store)


def test_failed_save_keeps_the_earlier_survey(store, study, survey, monkeypatch):
    with pytest.raises(InputError, match="differs"):
        store.save_survey(study, replace(survey, digests={"the number of rows": "0"}))

    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(store_module, "write_atomically", raise_disk_full)
    with pytest.raises(InputError, match="No space"):
        store.save_survey(study, replace(survey, answers={}))
    clear_row_caches()
    assert store.open_study(study.id).survey == survey


def test_survey_that_does_not_fit_new_roles_is_kept_with_a_warning(store, study, survey):
    options = recover_options(study.graph)
    changed = store.change_graph(study.id, rebuild_graph(study.graph, options.replace(group=("income",))))
    assert changed.survey == survey and changed.graph.survey is None
    assert changed.graph.metadata.warnings[0].code == "survey_unused"
    restored = store.change_graph(study.id, rebuild_graph(changed.graph, options))
    assert restored.graph.fingerprint == study.graph.fingerprint
    assert "survey_unused" not in {warning.code for warning in restored.graph.metadata.warnings}


@pytest.mark.parametrize("include_rows", [True, False])
def test_only_an_export_with_rows_holds_the_survey(store, study, survey, include_rows):
    export_study(study, file := io.BytesIO(), include_rows=include_rows)
    assert import_study(store, file, "export").survey == (survey if include_rows else None)
    with ZipFile(file) as archive:
        assert any(b"person-0" in archive.read(name) for name in archive.namelist()) == include_rows


@pytest.fixture(scope="module")
def earlier_study(tmp_path_factory, graph, survey):
    """A study that was trained before its answers arrived."""
    directory, spec = (
        tmp_path_factory.mktemp("trained"),
        StudySpec(methods="unconstrained,dfgr,gapcap", seeds=1),
    )
    return StudyStore(directory).save_survey(create_trained_study(directory, graph, spec), survey)


@pytest.fixture(scope="module")
def retrained_study(earlier_study):
    return train_in_process(StudyStore(earlier_study.directory).make_resumable(earlier_study))


def compute_true_gap(study, method, full_graph):
    decisions = study.detail(method).decisions
    return np.ptp(np.bincount(full_graph.groups, decisions) / np.bincount(full_graph.groups))


def test_earlier_runs_are_evaluated_with_the_answers_as_in_their_audit(earlier_study, full_graph):
    assert earlier_study.has_changed_answers and not earlier_study.training_graph.group_names
    (model,) = pool_runs(earlier_study.summaries())
    statistics = get_run_statistics(earlier_study, earlier_study.review, model.spec)
    gap = estimate_max_gap(statistics.pooled, "dp_gap").value
    assert model.compute_mean("dp_gap") == pytest.approx(gap) == earlier_study.table().dp_gap[0]
    assert gap == pytest.approx(compute_true_gap(earlier_study, "unconstrained", full_graph), abs=0.1)


def test_earlier_runs_can_be_exported_and_repeated(store, earlier_study, graph):
    export_study(earlier_study, file := io.BytesIO(), include_rows=True)
    imported = import_study(store, file, "export")
    assert imported.has_changed_answers and imported.summaries() == earlier_study.summaries()
    assert resolve_repeat_graph(imported, None, None).fingerprint == graph.fingerprint


def test_training_again_uses_the_answers_and_hides_nothing(earlier_study, retrained_study, full_graph):
    assert retrained_study.id != earlier_study.id and not retrained_study.has_changed_answers
    assert {run.missing for run in retrained_study.runs} == {0}
    gaps = [compute_true_gap(retrained_study, method, full_graph) for method in retrained_study.spec.methods]
    assert max(gaps[1:]) < gaps[0] / 2


def test_repeat_without_rows_needs_the_survey(store, retrained_study, graph, survey):
    export_study(retrained_study, file := io.BytesIO(), include_rows=False)
    imported = import_study(store, file, "export")
    assert resolve_repeat_graph(imported, graph, survey) is graph
    with pytest.raises(InputError, match="--survey"):
        resolve_repeat_graph(imported, graph, None)


@pytest.mark.parametrize("method", ["dfgr", "gapcap"])
def test_saved_model_decides_without_the_answers(retrained_study, method):
    model = Model.of(retrained_study, method)
    assert b"person-0" not in model.to_bytes()
    predictions = model.predict(build_table().drop(columns="group"))
    np.testing.assert_array_equal(predictions.favourable, retrained_study.detail(method).decisions)


def test_hiding_groups_is_refused_with_a_survey(graph, survey):
    with pytest.raises(InputError, match="--missing"):
        compare(graph, missing=0.4, survey=survey)


def test_answers_of_test_people_are_invisible(graph, survey):
    answered, split = add_answers(graph, survey), split_nodes(graph, 0)
    visible = to_visible_graph(answered, split, split.test[:0])
    assert np.any(answered.survey.groups[split.test] != UNKNOWN)
    assert np.all(np.maximum(visible.groups, visible.survey.groups)[split.test] == UNKNOWN)
    assert not visible.survey.inclusion_probabilities[split.test].any()
    np.testing.assert_array_equal(visible.groups[split.train], answered.survey.groups[split.train])


def test_inferred_groups_give_the_true_gap_when_blanks_follow_the_decision():
    table = build_table(6000).assign(
        area=lambda table: table.area + np.random.default_rng(1).normal(0, 3, 6000)
    )
    full_graph = read_graph(table, **READ_OPTIONS)
    decisions = execute_run(full_graph, RunSpec(method="unconstrained"))[1].decisions
    is_blank = np.random.default_rng(2).random(6000) < np.where(
        (table.group == "South") & ~decisions, 0.9, 0.4
    )
    graph = read_graph(table.assign(group=table.group.mask(is_blank)), **READ_OPTIONS)
    survey = SurveyPlanner.from_input(build_column_input(graph, REVIEW), REVIEW).draw_wave(800)

    def compute_error(data):
        detail = execute_run(data, RunSpec(method="penalty", missing=0))[1]
        rows = detail.split.train
        estimated, true = detail.membership[rows], np.eye(2)[full_graph.groups[rows]]
        return np.ptp(decisions[rows] @ (estimated / estimated.sum(axis=0) - true / true.sum(axis=0)))

    assert compute_error(graph) > 0.2
    assert compute_error(add_answers(graph, simulate_answers(survey, full_graph))) < 0.05


def test_answers_alone_give_the_true_assortativity():
    full_graph = replace(load_dataset("lending", dials={"size": 2000}), table=None, encoding=None)
    graph, adjacency = (
        replace(full_graph, groups=np.full(2000, UNKNOWN)),
        build_adjacency(full_graph.edges, 2000),
    )

    def build_input(data):
        return AuditInput(data, graph.labels == 1, np.arange(2000))

    def estimate_value(data):
        weights = estimate_group_weights(build_input(data), adjacency)
        return estimate_assortativity(weights, adjacency, graph.edges).value

    planner = SurveyPlanner.from_input(build_input(graph), REVIEW)
    surveys = [simulate_answers(planner.draw_wave(300, seed), full_graph) for seed in range(4)]
    values = [estimate_value(add_answers(graph, survey)) for survey in surveys]
    assert values == pytest.approx([estimate_value(full_graph)] * 4, abs=0.04)
