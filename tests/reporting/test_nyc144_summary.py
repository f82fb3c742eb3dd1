"""The summary that Local Law 144 requires to be published."""

import html
import re
from datetime import date

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from faircore import InputError, read_graph, write_nyc144_summary, write_report
from faircore.audit import audit
from faircore.cli import app
from faircore.studies.review import ReviewOptions
from faircore.studies.store import StudyStore

STATEMENTS = frozendict(data_source="Applicants of 2025, from <our> system", distribution_date="2025-03-01")


@pytest.fixture(scope="module")
def applicants():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "sex": rng.choice(["Female", "Male"], 1000),
            "race": rng.choice(["Asian", "Black", "White"], 1000),
            "score": rng.normal(size=1000),
        }
    )
    table.loc[:11, "race"] = "American Indian"
    table.loc[20:49, "sex"] = None
    return table.assign(hired=np.where(table.score > 0.5, "yes", "no"))


def read_cells(path):
    """Return the cells of each table row in the HTML file at `path`."""
    rows = [row.partition("</tr>")[0] for row in path.read_text().split("<tr>")[1:]]
    return [[html.unescape(cell) for cell in re.findall(r"<t[hd][^>]*>([^<]*)", row)] for row in rows]


def test_summary_has_statements_unknown_count_and_every_category(applicants, tmp_path):
    result = audit(applicants, decision="score", group=["sex", "race"], standard="nyc-144")
    path = write_nyc144_summary(result, tmp_path / "summary.html", **STATEMENTS)
    cells = {name: values for name, *values in read_cells(path)}
    assert cells["Source and explanation of the data"] == [STATEMENTS["data_source"]]
    assert cells["Distribution date of the tool"] == ["1 March 2025"]
    assert cells["In an unknown category"] == ["30"]
    assert cells["Category"] == ["Individuals", "Selected", "Scoring rate", "Impact ratio"]
    is_above = applicants.score > applicants.score.median()
    for keys in (applicants.sex, applicants.race, applicants.sex + " × " + applicants.race):
        counts = is_above.groupby(keys).agg(["size", "sum", "mean"])
        for name, size, selected, rate in counts.itertuples():
            assert cells[name][:3] == [str(size), str(selected), f"{rate:.1%}"]
            assert float(cells[name][3]) == pytest.approx(rate / counts["mean"].max(), abs=0.005)
    assert "Not ready" not in path.read_text() and "<script" not in path.read_text()
    assert read_cells(path)[0] in read_cells(write_report(result, tmp_path / "report.html", **STATEMENTS))


def test_summary_names_each_missing_statement(applicants, tmp_path):
    result = audit(applicants, decision="hired", group="race", standard="nyc-144", leave_out_small=True)
    path = write_nyc144_summary(result, tmp_path / "summary.html")
    alert = re.search(r'class="alert">(.*)</p>', path.read_text())[1]
    for expected in ("Not ready to publish", "source of the data", "distribution date", "under 2%", "sex"):
        assert expected in alert
    cells = {name: values for name, *values in read_cells(path)}
    assert cells["Distribution date of the tool"] == ["Not stated"]
    assert cells["American Indian"][::3] == ["12", "left out"]


def test_summary_needs_the_standard(applicants, tmp_path):
    with pytest.raises(InputError, match="--standard nyc-144"):
        write_nyc144_summary(audit(applicants, decision="hired", group="sex"), tmp_path / "summary.html")


def test_cli_summary_uses_saved_statements_unless_overridden(applicants, tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRCORE_HOME", str(tmp_path))
    graph = read_graph(applicants, group=["sex", "race"])
    study = StudyStore(tmp_path).add_graph(graph, ReviewOptions(decision={"name": "hired"}, **STATEMENTS))
    assert study.review.distribution_date == date(2025, 3, 1)
    paths = ["--output", str(tmp_path / "report.html"), "--summary", str(tmp_path / "summary.html")]
    result = CliRunner().invoke(app, ["report", study.id, *paths, "--data-source", "Test data"])
    assert result.exit_code == 0, result.output
    cells = read_cells(tmp_path / "summary.html")
    assert ["Distribution date of the tool", "1 March 2025"] in cells
    assert ["Source and explanation of the data", "Test data"] in cells
