"""A report and a figures-only export quote common cell values, and no rare one."""

from zipfile import ZipFile

import pytest

import faircore
from faircore.studies.review import ReviewOptions
from faircore.studies.store import StudyStore
from helpers.audits import audit_table, build_decision_table

RARE_DECISION = "Hired (CEO nephew)"


def build_table_with_rare_decision():
    table = build_decision_table(("A", 30, 100), ("B", 60, 100))
    table.loc[0, "hired"] = RARE_DECISION
    return table


@pytest.mark.parametrize(
    "options",
    [
        {"selected": ["yes", RARE_DECISION]},
        {"selected": "yes", "refused": ["no", RARE_DECISION]},
        {"selected": "yes", "undecided": RARE_DECISION},
        {"selected": "yes"},
    ],
)
def test_rare_decision_value_is_not_quoted(options):
    result = audit_table(build_table_with_rare_decision(), **options)
    assert "nephew" not in result.model_dump_json() and "'hired' is 'yes'" in result.data.subject


def test_figures_only_export_holds_no_rare_decision_value(data_directory, tmp_path):
    graph = faircore.read_graph(build_table_with_rare_decision(), group="group", drop="hired")
    review = ReviewOptions(decision={"name": "hired", "selected": ["yes", RARE_DECISION]})
    faircore.export(StudyStore().add_graph(graph, review), tmp_path / "study.faircore", people=False)
    with ZipFile(tmp_path / "study.faircore") as archive:
        assert b"nephew" not in archive.read("study.json")


@pytest.mark.parametrize("prefix", ["", "group:"])
def test_renamed_group_codes_are_shown(prefix):
    table = build_decision_table(("1", 30, 100), ("2", 60, 100))
    result = audit_table(table, group_names={f"{prefix}1": "Older men", f"{prefix}2": "Women"})
    assert result.data.settings["Reading: group names"] == f"{prefix}1 = Older men; {prefix}2 = Women"
