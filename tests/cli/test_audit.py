import json
import subprocess
import sys

import pandas as pd
import pytest

from faircore.cli import main
from helpers.audits import mask_groups_randomly, simulate_applicants

AUDIT_COMMAND = "audit --nodes people.csv --group group --decision"


@pytest.fixture
def run_cli(data_directory, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    mask_groups_randomly(simulate_applicants(), 0.3).drop(columns="performed").to_csv(
        "people.csv", index=False
    )

    def run_command(line):
        monkeypatch.setattr("sys.argv", ["faircore", *line.split()])
        with pytest.raises(SystemExit) as exit_info:
            main()
        printed = capsys.readouterr()
        return exit_info.value.code, printed.out + printed.err

    return run_command


def test_json_has_the_public_keys_and_torch_is_not_imported(run_cli):
    script = """import atexit, sys, faircore.cli
atexit.register(lambda: print("torch" in sys.modules))
faircore.cli.main()"""
    arguments = [sys.executable, "-c", script, *f"{AUDIT_COMMAND} hired --json --report report.html".split()]
    printed, imported_torch = subprocess.run(
        arguments, capture_output=True, check=True, text=True
    ).stdout.splitlines()
    result, table = json.loads(printed), pd.read_csv("people.csv")
    assert imported_torch == "False"
    assert result["unknown_group"] == table.group.isna().sum()
    assert {
        group["name"]: group["count"] for group in result["groups"]
    } == table.group.value_counts().to_dict()
    (gap,) = result["gaps"]
    assert (gap["group"], gap["reference"]) == ("South", "North")
    for estimate_key in ("recorded", "estimated"):
        assert (
            gap["bounds"]["low"]
            < gap[estimate_key]["low"]
            < gap[estimate_key]["value"]
            < gap[estimate_key]["high"]
            < 0
        )


@pytest.mark.parametrize(
    ("options", "status", "expected_text"),
    [
        ("hired", 0, "Large gap found"),
        ("hired --fail-on-gap", 3, "Large gap found"),
        ("hired --fail-on-gap --reference south", 3, "In this group's favour"),
        ("hired --fail-on-gap --limit 0.4", 0, "Within the limit"),
        ("hired --fail-on-gap --limit 0.62", 3, "Likely beyond"),
        ("hired --standard nyc-144", 2, "--group-name group:North=NAME"),
        (
            "hired --control score noise --standard nyc-144 "
            "--group-name North=White --group-name South=Black",
            0,
            "Local Law 144",
        ),
        ("noise --threshold 0 --fail-on-gap", 0, "'noise' is 0 or more"),
        ("hird --fail-on-gap", 2, "people.csv has no column 'hird'"),
    ],
)
def test_exit_status_and_output(run_cli, options, status, expected_text):
    actual_status, printed = run_cli(f"{AUDIT_COMMAND} {options}")
    assert actual_status == status
    assert expected_text in printed


def test_multi_value_option_equals_repeated_option(run_cli):
    status, printed = run_cli(f"{AUDIT_COMMAND} hired --control district noise --json --fail-on-gap")
    assert (status, json.loads(printed)["controls"]) == (3, ["district", "noise"])
    assert run_cli(f"{AUDIT_COMMAND} hired --control district --control noise --json")[1] == printed
    assert "unexpected extra argument" in run_cli(f"{AUDIT_COMMAND} hired noise")[1]


def test_control_characters_in_group_names_are_escaped(run_cli):
    simulate_applicants(300).replace("South", "So\x1b[2Juth").to_csv("people.csv", index=False)
    for output in ("", "--json"):
        status, printed = run_cli(f"{AUDIT_COMMAND} hired {output}")
        assert status == 0 and "[2Juth" in printed and "\x1b" not in printed


def test_csv_has_inferred_groups_only_on_request(run_cli):
    run_cli(f"{AUDIT_COMMAND} hired --id person --csv plain")
    run_cli(f"{AUDIT_COMMAND} hired --id person --csv asked --inferred-groups")
    assert list(pd.read_csv("plain/audit-people.csv")) == ["id", "selected", "recorded group"]
    assert "inferred chance of South" in pd.read_csv("asked/audit-people.csv")
    assert pd.read_csv("plain/audit-groups.csv")["people"].sum() == 3000
    assert pd.read_csv("plain/audit-gaps.csv").group.tolist() == ["South"]


@pytest.mark.parametrize(
    "line",
    [
        "audit --nodes audit-people.csv --decision hired --report ./audit-people.csv",
        "audit --nodes audit-people.csv --decision hired --csv .",
        "report audit-people.csv --output audit-people.csv",
        "studies save-model audit-people.csv --method gcn --output audit-people.csv",
    ],
)
def test_output_never_overwrites_an_input(run_cli, tmp_path, line):
    path = (tmp_path / "people.csv").rename("audit-people.csv")
    before = path.read_bytes()
    status, printed = run_cli(line)
    assert status == 2 and "is an input" in printed
    assert path.read_bytes() == before
