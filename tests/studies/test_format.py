"""Compatibility with files that users already have. Change the code to fit the fixtures, never the reverse.

The fixtures hold synthetic data only.

- version-1.faircore (release 0.1.0): an export of five methods.
- version-1.zip (release 0.1.0): a store with two audits, a study and a lesson; their exports; a saved model;
  and the counts and scores that the release computed.
- version-2.zip (release 0.2.0): a study with proxies and a score column, as a store, as both kinds of
  export, and as a saved model.
- version-3.zip (release 0.3.0): the same kinds of file, for a study with a protected column and `refused`.
"""

import json
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

import faircore
from faircore.data.schema import ColumnRole
from faircore.reporting.auditing import audit_study
from faircore.server.service import resolve_owner
from faircore.studies.spec import StudySpec
from faircore.studies.store import StudyStore
from helpers.studies import train_in_process


@pytest.fixture(scope="module")
def study():
    return faircore.open_study(Path(__file__).parent / "version-1.faircore")


def test_version_1_archive_opens_with_all_runs(study, tmp_path):
    assert (study.name, study.graph.node_count) == ("Version 1", 200)
    assert study.table()["method"].tolist() == ["constant", "unconstrained", "wod", "dfgr", "gapcap"]
    for summary in study.summaries():
        detail = study.detail(summary.spec)
        is_correct = detail.decisions == study.graph.labels
        assert is_correct[detail.split.test].mean() == pytest.approx(summary.test["accuracy"])
    assert {"channels", "gates"} <= study.detail(study.runs[2]).exhibits.keys()
    faircore.write_report(study, tmp_path / "report.html")
    assert "fairGNN-WOD" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("method", ["constant", "unconstrained", "wod", "dfgr"])
def test_version_1_models_reproduce_recorded_scores(study, method):
    predictions = faircore.Model.of(study, method).predict(study.graph)
    np.testing.assert_allclose(
        predictions["score"], study.detail(study.spec.build_base_run(method)).scores, atol=1e-4
    )


@pytest.fixture
def version_1_directory(tmp_path):
    with ZipFile(Path(__file__).parent / "version-1.zip") as archive:
        archive.extractall(tmp_path)
    return tmp_path


def open_studies_by_name(directory):
    return {
        study.name: study for study in StudyStore(directory / "home", resolve_owner("a" * 64)).list_studies()
    }


def count_selections(study):
    audit = audit_study(study, study.review, strict_references=True)
    return {
        breakdown.by: {row.name: [row.selected, row.count] for row in breakdown.groups}
        for breakdown in audit.breakdowns
    }


@pytest.mark.parametrize("name", ["Hiring", "Scores"])
def test_version_1_audit_counts_match_in_store_and_export(version_1_directory, name):
    expected = json.loads((version_1_directory / "expected.json").read_text("utf-8"))[name]
    assert count_selections(open_studies_by_name(version_1_directory)[name]) == expected
    exported = faircore.open_study(version_1_directory / f"{name.lower()}.faircore")
    assert count_selections(exported) == expected
    faircore.export(exported, version_1_directory / "again.faircore", people=True)
    assert count_selections(faircore.open_study(version_1_directory / "again.faircore")) == expected


def test_version_1_store_keeps_options_and_is_not_rewritten_on_read(version_1_directory):
    before = {path: path.read_bytes() for path in version_1_directory.glob("home/*/*/*")}
    studies = open_studies_by_name(version_1_directory)
    assert {name: study.record.is_lesson for name, study in studies.items()} == {
        "Hiring": False,
        "Scores": False,
        "Models": False,
        "Lesson": True,
    }
    assert (studies["Hiring"].review.limit, studies["Hiring"].review.reference) == (0.9, ("M",))
    assert (studies["Scores"].review.threshold, studies["Scores"].review.lower_is_favourable) == (55, True)
    review = studies["Models"].review
    assert (review.model.method, review.measure, review.limit) == ("unconstrained", "eo_gap", 0.8)
    assert studies["Models"].is_complete
    for name in ("Hiring", "Scores", "Models"):
        assert name in faircore.write_report(studies[name], version_1_directory / "report.html").read_text(
            "utf-8"
        )
    assert before == {path: path.read_bytes() for path in version_1_directory.glob("home/*/*/*")}


def test_renaming_or_deleting_a_version_1_study_leaves_others_intact(version_1_directory):
    store, studies = StudyStore(version_1_directory / "home"), open_studies_by_name(version_1_directory)
    expected = count_selections(studies["Hiring"])
    store.rename_study(studies["Hiring"].id, "Renamed")
    store.delete_study(studies["Models"].id)
    assert count_selections(open_studies_by_name(version_1_directory)["Renamed"]) == expected


def test_version_1_audit_extends_in_place_and_trained_study_is_copied(version_1_directory):
    store, studies, spec = (
        StudyStore(version_1_directory / "home"),
        open_studies_by_name(version_1_directory),
        StudySpec(methods="constant", seeds=1),
    )
    expected = count_selections(studies["Scores"])
    audit = train_in_process(store.extend_study(studies["Scores"].id, spec))
    assert (audit.id, audit.is_complete, count_selections(audit)) == (studies["Scores"].id, True, expected)
    assert store.extend_study(studies["Models"].id, spec).name == "Models (trained again)"
    assert len(open_studies_by_name(version_1_directory)["Models"].summaries()) == 4


def test_version_1_exports_without_rows_and_model_file_open(version_1_directory):
    assert len(faircore.open_study(version_1_directory / "models-figures.faircore").table()) == 4
    assert faircore.open_study(version_1_directory / "scores-figures.faircore").name == "Scores"
    predictions = faircore.Model.load(version_1_directory / "unconstrained.faircore-model").predict(
        version_1_directory / "people.csv"
    )
    np.testing.assert_allclose(
        predictions["score"],
        json.loads((version_1_directory / "expected.json").read_text("utf-8"))["scores"],
        atol=1e-4,
    )


def test_version_2_store_exports_and_model_open(tmp_path):
    with ZipFile(Path(__file__).parent / "version-2.zip") as archive:
        archive.extractall(tmp_path)
    (stored_study,) = StudyStore(tmp_path / "home").list_studies()
    predictions = faircore.Model.load(tmp_path / "unconstrained.faircore-model").predict(
        tmp_path / "people.csv"
    )
    for study in (stored_study, faircore.open_study(tmp_path / "whole.faircore")):
        assert (study.name, study.review.decision.name, study.review.threshold) == ("Version 2", "score", 55)
        assert (study.graph.table.row_count, study.graph.proxies.probabilities.shape) == (160, (160, 2))
        np.testing.assert_allclose(predictions["score"], study.detail(study.runs[0]).scores, atol=1e-4)
        assert "GapCap" in faircore.write_report(study, tmp_path / "report.html").read_text("utf-8")
    redacted_study = faircore.open_study(tmp_path / "figures.faircore")
    assert [row["Group"] for row in redacted_study.record.exported_audit.groups] == ["F", "M"]


def test_version_3_store_exports_and_model_open(tmp_path):
    with ZipFile(Path(__file__).parent / "version-3.zip") as archive:
        archive.extractall(tmp_path)
    (stored_study,) = StudyStore(tmp_path / "home").list_studies()
    model = faircore.Model.load(tmp_path / "unconstrained.faircore-model")
    scores = model.predict(tmp_path / "people.csv")["score"]
    for study in (stored_study, faircore.open_study(tmp_path / "whole.faircore")):
        assert (study.record.format, study.review.decision.refused) == (3, ("Denied",))
        assert study.graph.encoding.get_columns(ColumnRole.PROTECTED) == ["age"]
        np.testing.assert_allclose(scores, study.detail(study.runs[0]).scores, atol=1e-4)
        assert "Version 3" in faircore.write_report(study, tmp_path / "report.html").read_text()
    assert len(faircore.open_study(tmp_path / "figures.faircore").table()) == 1
