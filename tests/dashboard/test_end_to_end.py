"""Every page in a browser, from an upload through training to the report."""

import re

import pytest
from playwright.sync_api import expect

from helpers.browser import click_button, navigate_to, wait_for_training
from helpers.controls import get_charts, get_summary, move_slider, request_single_runs, select_option
from helpers.uploads import upload_files


def assert_result_pages_render(page, test_count):
    navigate_to(page, "Groups")
    expect(get_summary(page)).to_contain_text(
        re.compile(rf"group AUC is [01]\.\d+, checked on {test_count} people")
    )
    expect(get_charts(page)).to_have_count(2)
    expect(page.get_by_text("Inferred as").first).to_be_visible()

    navigate_to(page, "Inside the models")
    expect(get_summary(page)).to_contain_text(
        re.compile(r"mask.*readability goes from [01]\.\d+ to [01]\.\d+")
    )
    expect(page.get_by_text("without any links").first).to_be_attached()
    projections = page.locator(".st-key-projections")
    expect(projections.locator(".point").nth(90)).to_be_attached()
    page.get_by_role("tab", name="Channels", exact=True).click()
    expect(page.locator(".x4title")).to_contain_text("Channel 4")
    select_option(page, "Model", "DFGR")
    expect(get_summary(page)).to_contain_text(re.compile(r"prototypes.*readability goes from [01]\.\d+"))
    expect(projections.locator(".textpoint")).to_have_count(24)
    page.get_by_role("tab", name="Prototypes").click()
    expect(page.get_by_role("table")).to_contain_text("Higher:")

    navigate_to(page, "Start")
    headline = page.locator(".finding-headline").inner_text()
    navigate_to(page, "Trade-off")
    expect(get_summary(page)).to_contain_text(headline)
    expect(get_charts(page).first).to_contain_text("fairGNN-WOD")

    navigate_to(page, "Audit")
    expect(page.get_by_role("heading", name="Audit", exact=True)).to_be_visible()
    headline = page.locator(".finding-headline").inner_text()
    navigate_to(page, "Report")
    expect(get_summary(page)).to_contain_text(headline)


def test_uploaded_real_graph_renders_on_every_page(page, dashboard_url, real_graphs_directory):
    page.goto(f"{dashboard_url}/data")
    upload_files(
        page, *(real_graphs_directory / "nba" / name for name in ("nba.csv", "nba_relationship.txt"))
    )
    select_option(page, "Outcome column", "SALARY")
    select_option(page, "Favourable values", "1")
    expect(page.get_by_test_id("stMultiSelect").filter(has_text="Group columns")).to_contain_text("country")
    expect(page.locator(".st-key-preview")).to_contain_text(re.compile("403 people.*10,621 links"))
    click_button(page, "Use this data")

    navigate_to(page, "Train")
    move_slider(page, "Share of groups to hide", *["ArrowRight"] * 8)
    request_single_runs(page)
    click_button(page, "Start training")
    expect(page.get_by_text("1 repeat, with 40% of groups hidden")).to_be_visible()
    wait_for_training(page)
    assert_result_pages_render(page, "94")
    navigate_to(page, "Trade-off")
    expect(page.locator(".finding-clear")).to_have_count(0)
    navigate_to(page, "Audit")
    expect(page.get_by_role("table").first).to_contain_text("country = 1")


@pytest.mark.usefixtures("cached_example")
def test_page_without_a_study_offers_the_example(page, dashboard_url):
    page.goto(f"{dashboard_url}/groups")
    expect(get_summary(page)).to_contain_text("There is no study yet")
    click_button(page, "Use the example")
    expect(get_summary(page)).to_contain_text("the group AUC is")
