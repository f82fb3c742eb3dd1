import base64
import hashlib
import html
import json
import re
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest
from typer.testing import CliRunner

from faircore import read_graph, write_report
from faircore.api.studies import export_study
from faircore.audit import audit
from faircore.cli import app
from faircore.data.reading.builder import drop_feature_column
from faircore.errors import InputError
from faircore.reporting.auditing import audit_decisions, audit_study
from faircore.reporting.html_report import render_report
from faircore.selection.audit_subject import build_study_input
from faircore.server.service import resolve_owner
from faircore.studies.archive import open_study
from faircore.studies.review import ReviewOptions
from faircore.studies.spec import StudySpec
from faircore.studies.store import StudyStore
from helpers.audits import build_decision_table, mask_groups_randomly, simulate_applicants
from helpers.graphs import build_small_graph
from helpers.studies import create_trained_study

SPECIAL_NAMES = [">50K", "$10-$20", "![x](y)", "<b>", "=1+1", "</script><i>"]
FLOAT32_TOLERANCE = 1e-7


@pytest.fixture
def render_body(tmp_path):
    """Return a function that writes a report and returns its unescaped body, which excludes plotly.js."""

    def write_and_read(source, **changes):
        text = write_report(source, tmp_path / "report.html", **changes).read_text()
        return html.unescape(text.partition("<body>")[2])

    return write_and_read


def extract_first_page(text):
    return text.partition("</header>")[0]


def train_study(directory, missing, methods=("constant", "unconstrained")):
    return create_trained_study(
        directory, build_small_graph(600), StudySpec(methods=methods, seeds=1, missing=missing)
    )


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return train_study(tmp_path_factory.mktemp("study"), 0.4)


def test_report_loads_offline_and_escapes_group_names(page, tmp_path):
    table = build_decision_table(
        *((name, 20 + 10 * index, 100) for index, name in enumerate(SPECIAL_NAMES)), (None, 20, 50)
    )
    result = audit(table, decision="hired", group="group")
    path = write_report(result, tmp_path / "report.html", prepared_by="<img src=x>")
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(path.as_uri())
    ticks = page.get_by_role("img", name="Selection rate by group").locator(".ytick")
    ticks.first.wait_for()
    assert {tick.strip() for tick in ticks.all_text_contents()} == {*SPECIAL_NAMES, "Not recorded"}
    assert set(SPECIAL_NAMES) <= set(page.locator("tbody th").all_inner_texts())
    assert "Prepared by <img src=x>" in page.locator("header").inner_text()
    assert (requests, errors) == ([path.as_uri()], [])


def test_printed_report_keeps_its_page_budget(page, tmp_path):
    rng, row_count = np.random.default_rng(0), 2500
    origins = [f"Of the {number}th of some origins with long names" for number in range(4, 11)]
    table = mask_groups_randomly(simulate_applicants(row_count), 0.2).assign(
        origin=rng.choice(origins, row_count),
        applied=rng.choice(pd.date_range("2025-01-01", "2025-12-31").astype(str), row_count),
    )
    result = audit(
        table,
        decision="score",
        threshold=0,
        group=["origin", "group"],
        by="applied",
        period="quarter",
        control="district",
        label="performed",
        favourable="good",
    )
    page.goto(write_report(result, tmp_path / "report.html").as_uri())
    assert "deciding gap" in page.locator("#evidence h2").first.inner_text()
    assert page.evaluate(
        "[...document.querySelectorAll('.sheet')].every(s => s.scrollWidth <= s.clientWidth)"
    )
    first_page = page.locator("#first-page")
    assert first_page.evaluate("element => parseFloat(getComputedStyle(element).fontSize)") >= 9
    assert set(origins) <= set(first_page.locator(".figures tbody th").all_inner_texts())
    scrollbars = page.locator(".legend .scrollbar").all()
    assert [scrollbar.get_attribute("height") for scrollbar in scrollbars] == ["0", "0"]
    for removed_selector, max_page_count in (("#appendices", 5), ("#evidence", 1)):
        page.locator(removed_selector).evaluate("element => element.remove()")
        for paper in ("A4", "Letter"):
            assert 1 <= len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) <= max_page_count


def test_report_contains_every_warning_and_no_row_id(render_body):
    table = mask_groups_randomly(simulate_applicants(300), 0.3)
    table.loc[1, "person"] = table.person[0]
    table["hired"] = table.hired.map({"yes": "Y"})
    result = audit(table, id="person", decision="hired", group="group")
    assert "repeated_ids" in {warning.code for warning in result.warnings}
    assert "blank_decisions" in {note.kind for note in result.assumptions}
    text = render_body(result)
    assert [warning.code for warning in result.warnings if warning.message not in text] == []
    assert "a blank is read as" in extract_first_page(text)
    assert "person-0" not in text


def test_report_is_independent_of_single_member_groups_decisions(render_body):
    """Swap the decisions of two single-member groups."""

    def render_normalized(is_hired):
        table = build_decision_table(
            ("A", 30, 100), ("B", 50, 100), ("on leave, ill", is_hired, 1), ("C", 1 - is_hired, 1)
        )
        text = render_body(audit(table, decision="hired", group="group"))
        return re.sub(r"[0-9a-f]{64}|[0-9a-f-]{36}", "", text)

    assert render_normalized(True) == render_normalized(False)
    assert "on leave" not in render_normalized(True)
    assert "2 groups of under 5 people" in render_normalized(True)


def test_cli_report_has_file_hash_author_and_references(tmp_path):
    path = tmp_path / "people.csv"
    simulate_applicants(400).assign(sex=["F", "M"] * 200).to_csv(path, index=False)
    options = ["--nodes", str(path), "--decision", "hired", "--group", "group", "--group", "sex"]
    options += ["--reference", "South", "--reference", "F", "--prepared-by", "Compliance"]
    result = CliRunner().invoke(app, ["audit", *options, "--report", str(tmp_path / "r.html")])
    assert result.exit_code == 0, result.output
    text = (tmp_path / "r.html").read_text()
    assert hashlib.sha256(path.read_bytes()).hexdigest() in text
    assert "Prepared by Compliance" in text
    assert "South, as chosen" in text and "F, as chosen" in text


def test_study_report_has_alternatives_and_glossary(study, render_body):
    text = render_body(study, limit=0.9)
    assert "decisions of Unconstrained" in extract_first_page(text)
    assert "Is there a better model?" in extract_first_page(text)
    for expected in (
        "Same answer for everyone",
        "<td>0.9</td>",
        study.record.fingerprint,
        ">Parity gap</th><td>The",
    ):
        assert expected in text
    assert "person-0" not in text


def test_current_model_is_audited_and_compared_with_trained_models(render_body, tmp_path):
    table = simulate_applicants(1200).assign(mark=lambda rows: rows.noise + (rows.performed == "good") * 2)
    table.loc[0, "group"] = "Loner"
    graph = read_graph(table, id="person", label="performed", favourable="good", group="group", drop="hired")
    spec, review = StudySpec(methods=("unconstrained",), seeds=1), {"name": "score", "is_score": True}
    study = create_trained_study(tmp_path / "home", drop_feature_column(graph, "score"), spec)
    text = render_body(study, decision=review, threshold=0)
    for expected in ("'score' is 0 or more", "Your own model</th>", "Unconstrained"):
        assert expected in extract_first_page(text)
    assert re.search(r"Your own model</th>.*class=.interval", text)
    assert "Loner" not in text


def test_preview_is_the_first_page_with_its_recommendation(study):
    arguments = audit_study(study, study.review), study, study.review
    preview = render_report(*arguments, first_page_only=True)
    assert "Is there a better model?" in preview and len(preview) < 50_000
    assert extract_first_page(preview).partition("<body>")[2] in render_report(*arguments)


def test_constant_model_is_reported_as_cannot_tell(study, render_body):
    text = render_body(study, model=study.spec.build_base_run("constant"))
    assert 'class="summary cannot_tell"' in text


def test_study_exported_without_rows_reports_saved_metrics(study, render_body, tmp_path):
    def render_export(source):
        with (tmp_path / "figures.faircore").open("wb") as file:
            export_study(source, file, include_rows=False)
        return render_body(open_study(str(tmp_path / "figures.faircore")))

    assert "Unconstrained" in render_export(study)
    graph = read_graph(build_decision_table(("A", 30, 100), ("B", 50, 100)), group="group")
    column_study = StudyStore(tmp_path / "home").add_graph(graph, ReviewOptions(decision={"name": "hired"}))
    text = render_export(column_study)
    expected = audit_decisions(build_study_input(column_study, column_study.review), column_study.review)
    assert expected.summary in extract_first_page(text)
    assert ">30.0%</td>" in text


def test_format_1_studies_are_reported(render_body, tmp_path):
    with ZipFile(Path(__file__).parents[1] / "studies" / "version-1.zip") as archive:
        archive.extractall(tmp_path)
    saved = [
        study
        for study in StudyStore(tmp_path / "home", resolve_owner("a" * 64)).list_studies()
        if study.name != "Lesson"
    ]
    assert ["Group, most serious first" in extract_first_page(render_body(study)) for study in saved] == [
        True
    ] * 3
    for name in ("models-figures", "scores-figures"):
        assert "figures only" in extract_first_page(
            render_body(open_study(str(tmp_path / f"{name}.faircore")))
        )


def test_model_is_audited_on_test_rows_and_true_groups_need_reveal(study):
    review = ReviewOptions()
    hidden, revealed = audit_study(study, review), audit_study(study, review, reveal=True)
    assert (hidden.people, hidden.unknown_group) == (180, 72)
    assert (hidden.truth, hidden.gaps[0].truth, hidden.gaps[0].filled_in) == (None, None, None)
    test_gap = study.get_summary(study.spec.build_base_run("unconstrained")).test["dp_gap"]
    assert abs(revealed.gaps[0].truth.value) == pytest.approx(test_gap)


def test_report_shows_clusters_when_all_groups_are_hidden(render_body, tmp_path):
    text = render_body(train_study(tmp_path, 1, ("unconstrained",)))
    assert 'class="summary cannot_tell"' in text
    assert "Cluster A" in text


@pytest.fixture(scope="module")
def proxy_audit():
    """Return an audit of groups inferred from proxies, and the probabilities that could identify a row."""
    rng = np.random.default_rng(0)
    probabilities = rng.beta(0.4, 0.4, 2000).round(6)
    hired = rng.random(2000) < np.where(rng.random(2000) < probabilities, 0.25, 0.55)
    table = pd.DataFrame({"south": probabilities, "north": 1 - probabilities, "hired": hired.astype(int)})
    result = audit(table, decision="hired", chances={"South": "south", "North": "north"})
    distinctive = probabilities[(probabilities > 0.01) & (probabilities < 0.99)]
    return result, np.concatenate([distinctive, 1 - distinctive])


def find_leaked_probabilities(text, probabilities):
    """Return the `probabilities` that occur in `text`: as decimals, percentages or Plotly's binary arrays."""
    numbers = [
        float(digits) / (100 if percent_sign else 1)
        for digits, percent_sign in re.findall(r"(\d+\.\d+)(%?)", text)
    ]
    for dtype, encoded in re.findall(r'"dtype":"(f[48])","bdata":("[^"]*")', text):
        numbers.extend(np.frombuffer(base64.b64decode(json.loads(encoded)), dtype))
    is_match = np.isclose(probabilities[:, None], numbers, rtol=0, atol=FLOAT32_TOLERANCE)
    return probabilities[is_match.any(axis=1)].tolist()


def test_proxy_report_says_groups_are_inferred_and_leaks_no_probability(proxy_audit, render_body):
    result, probabilities = proxy_audit
    text = render_body(result)
    assert "inferred" in extract_first_page(text)
    assert "South (estimated)" in text and "Recorded only" not in text
    assert find_leaked_probabilities(text, probabilities) == []
    # A rounded probability cannot be matched by value, but a table of individuals would be far longer.
    assert text.count("<tr>") < 100


@pytest.mark.parametrize("format_spec", [".6f", ".4%"])
def test_leak_check_finds_probability_in_table_cell(proxy_audit, render_body, format_spec):
    result, probabilities = proxy_audit
    cell = format(probabilities[0], format_spec)
    data = result.data.model_copy(update={"settings": {"Leak": cell}})
    text = render_body(result.model_copy(update={"data": data}))
    assert f"<td>{cell}</td>" in text
    assert probabilities[0] in find_leaked_probabilities(text, probabilities)


def test_leak_check_finds_probability_in_chart_data(proxy_audit):
    _, probabilities = proxy_audit
    figure = go.Figure(go.Scatter(y=probabilities[:3].astype(np.float32)))
    text = figure.to_html(full_html=False, include_plotlyjs=False)
    assert set(probabilities[:3]) <= set(find_leaked_probabilities(text, probabilities))


def test_write_report_refuses_pdf_path(study, tmp_path):
    with pytest.raises(InputError, match="HTML"):
        write_report(study, tmp_path / "report.pdf")
