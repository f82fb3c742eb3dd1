"""The report's network section."""

import html
import pickle
import re
from copy import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from faircore import InputError, analyze_network, read_graph, write_report
from faircore.audit import audit
from faircore.audit.results import Range
from faircore.cli import app
from faircore.reporting.charts.network_gap import plot_mixing
from faircore.reporting.html_report import render_report
from faircore.reporting.network_section import FAILURE_NOTE, TITLE
from faircore.reporting.text.network import FIXED_HEADLINES, build_network_blocks
from faircore.studies.review import ReviewOptions

READ_OPTIONS = {"id": "id", "group": "sex", "decision": "hired"}


@pytest.fixture(scope="module")
def tables():
    """Return 400 people, hired by their neighbours' mean seniority, and their homophilous edges."""
    rng = np.random.default_rng(0)
    network = nx.stochastic_block_model([200, 200], [[0.03, 0.008], [0.008, 0.03]], seed=0)
    adjacency, is_man = nx.to_scipy_sparse_array(network), np.arange(400) < 200
    seniority = rng.normal(size=400) + is_man
    signal = adjacency @ seniority / np.maximum(adjacency.sum(axis=1), 1) + rng.normal(0, 0.2, 400)
    ids, order = np.array([f"person-{index}" for index in rng.permutation(400)]), rng.permutation(400)
    nodes = pd.DataFrame(
        {
            "id": ids,
            "sex": np.where(is_man, "M", "F"),
            "seniority": seniority,
            "hired": np.where(signal > 0.5, "yes", "no"),
        }
    )
    return nodes.iloc[order], pd.DataFrame(ids[np.array(network.edges)], columns=["source", "target"])


@pytest.fixture(scope="module")
def analysis(tables):
    return analyze_network(*tables, **READ_OPTIONS)


@pytest.fixture(scope="module")
def column_audit(tables):
    return audit(*tables, **READ_OPTIONS)


def read_body(path):
    return html.unescape(path.read_text().partition("<body>")[2])


def test_report_of_an_audit_has_the_share_and_no_id(column_audit, analysis, tmp_path):
    body = read_body(write_report(column_audit, tmp_path / "report.html"))
    first_page, _, evidence = body.partition("</header>")
    assert re.search(r"(All|About \d+%) of that goes with the network.*association", first_page)
    assert analysis.headline in evidence and "Assortativity is" in evidence
    assert "person-" not in body and b"person-" not in pickle.dumps(column_audit)


@pytest.mark.parametrize("command", ["audit", "network"])
def test_command_writes_the_section(tables, analysis, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    for table, name in zip(tables, ("nodes.csv", "edges.csv"), strict=True):
        table.to_csv(name, index=False)
    arguments = f"{command} --nodes nodes.csv --edges edges.csv --id id --group sex --decision hired --report"
    assert isinstance(CliRunner().invoke(app, [*arguments.split(), "edges.csv"]).exception, InputError)
    assert CliRunner().invoke(app, [*arguments.split(), "report.html"]).exit_code == 0
    assert analysis.headline in read_body(tmp_path / "report.html")


def test_no_links_give_no_section_and_similarity_gives_an_explanation(tables, tmp_path):
    assert TITLE not in read_body(write_report(audit(tables[0], **READ_OPTIONS), tmp_path / "report.html"))
    graph = read_graph(*tables, id="id", group="sex", label="hired", favourable="yes")
    graph = replace(graph, metadata=replace(graph.metadata, links_are_similarity=True))
    body = read_body(write_report(audit(graph, decision="hired"), tmp_path / "report.html"))
    assert FIXED_HEADLINES["similarity"] in body.partition("</header>")[2]


def test_failed_analysis_still_gives_the_report_and_preview_runs_none(column_audit, caplog):
    def raise_error():
        raise MemoryError

    arguments = column_audit, None, ReviewOptions()
    assert TITLE not in render_report(*arguments, first_page_only=True, get_network=raise_error)
    assert not caplog.records
    assert FAILURE_NOTE in render_report(*arguments, get_network=raise_error)


def test_small_link_count_is_withheld_from_the_result_and_every_rendering(tables, column_audit, tmp_path):
    nodes, edges = tables
    sex = nodes.set_index("id").sex
    is_within = edges.source.map(sex) == edges.target.map(sex)
    result = analyze_network(nodes, edges[is_within | ((~is_within).cumsum() <= 3)], **READ_OPTIONS)
    assert [result.assortativity, *(cell.share for cell in result.mixing)] == [Range()] * 5
    assert set(plot_mixing(result).data[0].text) == {"withheld"}
    body = read_body(write_report(column_audit, tmp_path / "report.html", network=result))
    assert "Assortativity is withheld" in body and "stay within the group" not in body


def test_links_of_a_small_group_do_not_follow_by_subtraction(tables):
    nodes = tables[0].assign(sex=tables[0].sex.mask(tables[0].index < 2, "X"))
    result = analyze_network(nodes, tables[1], **READ_OPTIONS)
    assert [cell.group for cell in result.mixing] == ["F", "F", "M", "M"]
    assert sum(cell.share.value for cell in result.mixing) == pytest.approx(2)


def test_dropped_links_are_reported(tables):
    nodes, edges = tables
    result = analyze_network(nodes[40:], edges, **READ_OPTIONS)
    (message,) = (warning.message for warning in result.warnings if warning.code == "unknown_ends")
    assert message in str(result) and message in build_network_blocks(result)[-1].sentences


def test_gap_does_not_disclose_the_decision_of_one_blank(tables):
    nodes = tables[0].assign(sex=tables[0].sex.mask(tables[0].index == 0))
    rates = nodes.hired.eq("yes").groupby(nodes.sex).mean()
    (gap,) = analyze_network(nodes, tables[1], **READ_OPTIONS).gaps
    assert gap.gap.value == pytest.approx(rates["F"] - rates["M"], abs=1e-9)
