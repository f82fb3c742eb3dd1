"""`faircore inspect` and the data options that every command shares."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from faircore.cli import app
from faircore.errors import InputError
from helpers.tables import build_clean_graph, build_edge_table, build_node_table

CLI_SCRIPT = """
import atexit, sys
atexit.register(lambda: print(*{"torch", "sklearn", "networkx"} & set(sys.modules), end=""))
from faircore.cli import main
main()
"""


@pytest.fixture
def file_options(tmp_path):
    build_node_table().to_csv(tmp_path / "people.csv", index=False)
    build_edge_table().to_csv(tmp_path / "links.csv", index=False)
    paths = ["--nodes", str(tmp_path / "people.csv"), "--edges", str(tmp_path / "links.csv")]
    return [*paths, "--id", "id", "--label", "hired", "--favourable", "yes"]


def run_inspect(*arguments):
    return CliRunner().invoke(app, ["inspect", *arguments], catch_exceptions=False).stdout


def run_inspect_subprocess(*arguments):
    return subprocess.run(
        [sys.executable, "-c", CLI_SCRIPT, "inspect", *arguments], capture_output=True, text=True
    )


def test_stdout_is_only_json_and_torch_is_not_imported(file_options):
    summary = json.loads(run_inspect_subprocess(*file_options, "--group", "gender", "--json").stdout)
    nodes = build_node_table()
    assert (summary["nodes"], summary["edges"], summary["labelled"]) == (90, 180, 90)
    assert summary["favourable"] == sum(nodes["hired"] == "yes")
    assert summary["features"] == ["city", "income", "score", "share", "member", "joined"]
    assert summary["groups"] == nodes["gender"].value_counts().to_dict()
    assert summary["unknown_group"] == nodes["gender"].isna().sum()
    assert [(warning["code"], warning["column"]) for warning in summary["warnings"]] == [
        ("identifier", "name")
    ]


def test_bad_input_exits_with_2_and_no_traceback(file_options):
    process = run_inspect_subprocess(*file_options, "--group", "race")
    assert (process.returncode, process.stdout) == (2, "")
    assert process.stderr.startswith("Error: people.csv has no column 'race'")


def test_options_reach_the_reader(file_options):
    options = (
        "--group income --cuts income=20000,50000 --drop city --keep name --read-as share=category --json"
    )
    read_options = {
        "cuts": {"income": [20_000, 50_000]},
        "drop": "city",
        "keep": "name",
        "read_as": {"share": "category"},
    }
    assert (
        json.loads(run_inspect(*file_options, *options.split()))["fingerprint"]
        == build_clean_graph(group="income", **read_options).fingerprint
    )


def test_where_skip_rows_and_missing_value_apply(file_options):
    options = "--where city=Zürich --where city=New_York --skip-rows 2-11 --missing-value gender=Male --json"
    arguments = [option.replace("_", " ") for option in options.split()]
    summary = json.loads(run_inspect(*file_options, "--group", "gender", *arguments))
    expected_rows = build_node_table()[10:].query("city != 'São Paulo'")
    assert (summary["nodes"], summary["groups"]) == (
        len(expected_rows),
        {"Female": sum(expected_rows.gender == "Female")},
    )


def test_control_characters_are_escaped(tmp_path):
    build_node_table().replace("Male", "\x1b[2JMale").to_csv(tmp_path / "people.csv", index=False)
    printed = run_inspect_subprocess("--nodes", str(tmp_path / "people.csv"), "--group", "gender").stdout
    assert "\x1b" not in printed and "\\x1b[2JMale" in printed


def test_default_dataset_is_lending_and_dial_changes_it():
    printed = run_inspect("--dial", "size=300")
    assert printed.startswith("Loan applications (simulated)\n300 people")
    assert "favourable: 'approved'; unfavourable: 'refused'" in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--dataset lending --nodes a.csv", "not both"),
        ("--edges a.csv", "Add --nodes"),
        ("--nodes absent.csv", "no file absent.csv"),
        ("--read-as income", "an equals sign"),
        ("--read-as income=colour", "cannot be 'colour'"),
        ("--group income --cuts income=low", "cannot be 'low'"),
    ],
)
def test_invalid_options_raise_input_error(arguments, message):
    with pytest.raises(InputError, match=message):
        run_inspect(*arguments.split())
