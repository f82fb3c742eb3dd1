"""The Network page, from uploaded files to the report."""

import html
import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from faircore import read_graph
from faircore.reporting.text.network import FIXED_HEADLINES
from faircore.server.service import get_service
from faircore.studies.review import ReviewOptions
from helpers.app import OWNER_TOKEN, visit_page
from helpers.browser import click_button, download_text, navigate_to, wait_until_rendered
from helpers.controls import enter_value, get_summary, move_slider
from helpers.uploads import upload_files

ROW_COUNT = 1000
ID_PREFIX = "employee-"


@pytest.fixture(scope="module")
def tables():
    """Return people hired by their neighbours' mean seniority, a tenth with a blank sex, and their edges."""
    rng = np.random.default_rng(0)
    network = nx.stochastic_block_model([ROW_COUNT // 2] * 2, [[0.013, 0.003], [0.003, 0.013]], seed=0)
    adjacency, is_man = nx.to_scipy_sparse_array(network), np.arange(ROW_COUNT) < ROW_COUNT // 2
    seniority = rng.normal(size=ROW_COUNT) + is_man
    signal = adjacency @ seniority / np.maximum(adjacency.sum(axis=1), 1) + rng.normal(0, 0.2, ROW_COUNT)
    ids = np.array([f"{ID_PREFIX}{index}" for index in rng.permutation(ROW_COUNT)])
    nodes = pd.DataFrame(
        {
            "id": ids,
            "sex": pd.Series(np.where(is_man, "M", "F")).mask(rng.random(ROW_COUNT) < 0.1),
            "seniority": seniority.round(2),
            "hired": np.where(signal > 0.5, "yes", "no"),
        }
    )
    edges = pd.DataFrame(ids[np.array(network.edges)], columns=["source", "target"])
    return nodes.sample(frac=1, random_state=0), edges


def read_displayed_gap(page):
    return float(page.get_by_role("heading", name="Gap:").inner_text().split()[1])


def test_upload_gives_a_report_with_the_networks_share_and_no_id(page, dashboard_url, tables, tmp_path):
    paths = tmp_path / "people.csv", tmp_path / "links.csv"
    for table, path in zip(tables, paths, strict=True):
        table.to_csv(path, index=False)
    page.goto(f"{dashboard_url}/data")
    upload_files(page, *paths)
    click_button(page, "Audit these decisions")
    navigate_to(page, "Network")
    expect(get_summary(page)).to_contain_text("The network contributes")
    headline = page.locator(".finding-headline").inner_text()
    assert int(re.search(r"About (\d+)% of that goes with the network", headline)[1]) > 50

    edge_path = page.locator(".st-key-network-picture .js-line").first
    observed_gap, observed_path = read_displayed_gap(page), edge_path.get_attribute("d")
    move_slider(page, "Rewire the links", "End")
    assert abs(read_displayed_gap(page)) < observed_gap / 4
    expect(edge_path).not_to_have_attribute("d", observed_path)

    nodes, edges = tables
    person_id = nodes["id"][nodes["sex"].isna()].iloc[0]
    enter_value(page, "Open at one person", person_id, "textbox")
    expect(
        page.get_by_text(f"This person and {(edges == person_id).sum(axis=None)} neighbour")
    ).to_be_visible()
    expect(page.locator(".st-key-network-picture .legend")).to_contain_text("Not recorded")
    for title in ("Who is linked to whom", "Single columns", "Who is affected"):
        page.get_by_text(title).click()
        wait_until_rendered(page)
    expect(page.get_by_text("Neighbours' 'seniority'")).to_be_visible()

    navigate_to(page, "Report")
    report = html.unescape(download_text(page))
    assert headline in report
    assert ID_PREFIX not in report


def test_page_without_a_study_or_links_explains_why(downloads, tables):
    def read_html():
        return html.unescape("".join(element.proto.body for element in visit_page("network").get("html")))

    assert FIXED_HEADLINES["no_study"] in read_html()
    graph, review = read_graph(tables[0], id="id", group="sex"), ReviewOptions(decision={"name": "hired"})
    get_service().get_store(OWNER_TOKEN).add_graph(graph, review)
    assert FIXED_HEADLINES["no_links"] in read_html()
