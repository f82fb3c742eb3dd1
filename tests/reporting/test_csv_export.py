import csv
import io

import pandas as pd
import pytest
from typer.testing import CliRunner

from faircore import read_graph
from faircore.audit.inputs import build_column_input
from faircore.audit.options import AuditOptions
from faircore.cli import app
from faircore.reporting.auditing import audit_decisions
from faircore.reporting.csv_export import encode_csv, write_csv_tables
from helpers.audits import build_decision_table, mask_groups_randomly, simulate_applicants


def parse_encoded_csv(table):
    return list(csv.reader(io.StringIO(encode_csv(table).decode("utf-8-sig"))))


def test_formulas_are_escaped_and_other_values_unchanged():
    formulas, harmless = ["=1+1", "+1", "-2", "@SUM(A1)", " =1", "\t1"], [">50K", "$10-$20", "007", "Zoë"]
    table = pd.DataFrame({"=name": pd.Categorical(formulas + harmless), "gap": -0.5})
    names = [f"'{formula}" for formula in formulas] + harmless
    assert parse_encoded_csv(table) == [["'=name", "gap"], *([name, "-0.5"] for name in names)]


def test_text_containing_semicolon_is_quoted():
    assert b'"a;=1+1"' in encode_csv(pd.DataFrame({"name": ["a;=1+1"]}))


def export_tables(directory, table, *options):
    table.to_csv(directory / "people.csv", index=False)
    arguments = ["audit", "--nodes", str(directory / "people.csv"), "--decision", "hired", "--group", "group"]
    result = CliRunner().invoke(app, [*arguments, "--csv", str(directory / "out"), *options])
    assert result.exit_code == 0, result.output
    return {path.stem.removeprefix("audit-"): pd.read_csv(path) for path in (directory / "out").iterdir()}


def test_tables_have_readable_headings_and_rows_for_each_stratum(tmp_path):
    clerks, drivers = (
        build_decision_table(("A", 20, 100), ("B", 40, 100)),
        build_decision_table(("A", 30, 50), ("B", 40, 50)),
    )
    table = pd.concat([clerks.assign(job="Clerk"), drivers.assign(job="Driver")])
    tables = export_tables(tmp_path, table, "--by", "job")
    assert [header for table in tables.values() for header in table if "_" in header] == []
    rates = tables["groups"].query("group == 'A'").set_index("among")["selection rate"]
    assert rates.to_dict() == pytest.approx({"Everyone": 1 / 3, "job: Clerk": 0.2, "job: Driver": 0.6})
    # The Mantel–Haenszel odds ratio: (20·60/200 + 30·10/100) / (80·40/200 + 20·40/100)
    assert tables["like-for-like"]["odds ratio"].tolist() == pytest.approx([9 / 24])


def test_summary_tables_omit_small_group_name_and_decisions(tmp_path):
    table = build_decision_table(("A", 30, 100), ("B", 50, 100), ("Rare", 1, 2)).assign(
        job=["Clerk", "Driver"] * 101
    )
    tables = export_tables(tmp_path, table, "--by", "job")
    assert [name for name, table in tables.items() if "Rare" in table.to_csv()] == ["people"]
    small_row = (
        tables["groups"].query("among == 'Everyone'").set_index("group").loc["1 group of under 5 people"]
    )
    assert small_row["people"] == 2 and pd.isna(small_row["selected"])


def test_inferred_groups_are_exported_only_on_request_and_agree_with_recorded_columns(tmp_path):
    table = mask_groups_randomly(simulate_applicants(600), 0.3).assign(sex=["Man", "Woman"] * 300)
    default_table = export_tables(tmp_path, table, "--group", "sex")["people"]
    assert not default_table.filter(like="inferred").columns.any()
    inferred_table = export_tables(tmp_path, table, "--group", "sex", "--inferred-groups")["people"]
    pd.testing.assert_frame_equal(inferred_table[list(default_table)], default_table)
    probabilities = inferred_table.filter(like="inferred")
    assert (probabilities.notna().all(axis=1) == table.group.isna()).all()
    assert probabilities.filter(like="Woman")[table.sex == "Man"].max(axis=None) == 0


def test_people_table_has_ids_of_column_that_was_not_chosen_as_id(tmp_path):
    table = build_decision_table(("A", 30, 100), ("B", 50, 100)).assign(applicant_id=range(7001, 7201))
    people = export_tables(tmp_path, table.assign(email=table.applicant_id.map("{}@example.org".format)))
    assert people["people"]["id"].tolist() == table.applicant_id.tolist()


def test_reused_directory_keeps_no_table_of_earlier_audit(tmp_path):
    graph = read_graph(simulate_applicants(200), group="group", drop="hired")
    (tmp_path / "audit-notes.csv").write_text("kept")
    for by, extra_names in [("performed", {"like-for-like"}), ((), set())]:
        options = AuditOptions.from_column("hired", threshold=None, by=by)
        audit_input = build_column_input(graph, options)
        write_csv_tables(audit_decisions(audit_input, options), audit_input, tmp_path)
        names = {path.stem.removeprefix("audit-") for path in tmp_path.iterdir()}
        assert names == {"groups", "gaps", "people", "notes", *extra_names}
