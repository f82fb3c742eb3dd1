"""Each result page shows a short finding and its whole main chart without scrolling."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from faircore.lessons.course import LESSONS
from helpers.browser import click_button, navigate_to, wait_for_training, wait_until_rendered
from helpers.controls import open_example, request_single_runs, select_option
from helpers.uploads import upload_files

LAPTOP_VIEWPORT, PROJECTOR_VIEWPORT = {"width": 1366, "height": 768}, {"width": 1280, "height": 720}
MAX_FINDING_WORDS = 40
MIN_CHART_HEIGHT_PX = 100
AUDIT_PAGES = ("Audit", "Report", "Start")
RESULT_PAGES = ("Network", "Groups", "Inside the models", "Trade-off", *AUDIT_PAGES, "Survey")
RACE_SHARES = {
    "White": 0.36,
    "Black or African American": 0.17,
    "Hispanic or Latino": 0.15,
    "Asian": 0.12,
    "Two or more races": 0.08,
    "American Indian or Alaska Native": 0.06,
    "Native Hawaiian or Other Pacific Islander": 0.06,
}


def write_seven_group_files(directory, row_count=1200):
    """Write 60 columns of applicants, a tenth with no race, and their edges. Return both paths."""
    rng = np.random.default_rng(0)
    groups = rng.choice(len(RACE_SHARES), row_count, p=list(RACE_SHARES.values()))
    features = rng.normal(size=(row_count, 56))
    features[:, :3] -= 0.2 * groups[:, None]
    merit = features[:, :5].sum(axis=1) + 1
    nodes = pd.DataFrame(features.round(2)).add_prefix("measure_")
    nodes = nodes.assign(
        id=range(row_count),
        race=pd.Series(list(RACE_SHARES))[groups].mask(rng.random(row_count) < 0.1).to_numpy(),
        decision=np.where(merit + rng.normal(size=row_count) > 0, "approved", "denied"),
        repaid=np.where(merit + rng.normal(size=row_count) > 0, "yes", "no"),
    )
    order = np.argsort(groups + rng.normal(size=row_count))
    nodes.to_csv(directory / "applicants.csv", index=False)
    pd.DataFrame({"source": order[:-1], "target": order[1:]}).to_csv(directory / "links.csv", index=False)
    return directory / "applicants.csv", directory / "links.csv"


def list_layout_faults(page, name):
    """List the ways in which the open page's first screen fails, each prefixed with `name`."""
    finding, chart = page.locator(".st-key-finding"), page.locator(".st-key-main-chart")
    expect(chart.locator(".main-svg, table, img, iframe").first).to_be_visible()
    expect(page.get_by_test_id("stSkeleton")).to_have_count(0)
    word_count = len(finding.locator(".finding-headline").inner_text().split())
    finding_box, chart_box = finding.bounding_box(), chart.bounding_box()
    bottom = chart_box["y"] + chart_box["height"]
    overflow = chart.evaluate("element => element.scrollWidth - element.clientWidth")
    checks = {
        f"the finding has {word_count} words": 0 < word_count <= MAX_FINDING_WORDS,
        "the finding is not above the chart": 0 <= finding_box["y"] <= chart_box["y"] - finding_box["height"],
        f"the chart is {chart_box['height']} px high": chart_box["height"] >= MIN_CHART_HEIGHT_PX,
        f"the chart ends at {bottom} px": bottom <= page.viewport_size["height"],
        f"the chart is {overflow} px too wide": overflow <= 0,
    }
    return [f"{name}: {message}" for message, is_met in checks.items() if not is_met]


def visit_pages(page, titles):
    """Open each page in `titles`, and list the layout faults of all."""
    faults = []
    for title in titles:
        navigate_to(page, title)
        faults += list_layout_faults(page, title)
    return faults


@pytest.mark.usefixtures("cached_example")
def test_examples_fit_the_first_screen_without_external_requests(page, dashboard_url):
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.set_viewport_size(LAPTOP_VIEWPORT)
    page.goto(dashboard_url)
    wait_until_rendered(page)
    faults = list_layout_faults(page, "Start with no study")
    click_button(page, "Audit an example")
    faults += visit_pages(page, AUDIT_PAGES)
    open_example(page, dashboard_url)
    faults += visit_pages(page, RESULT_PAGES)
    click_button(page, "Play the respondents")
    assert faults + list_layout_faults(page, "Survey with answers") == []
    assert [url for url in requested_urls if not url.startswith((dashboard_url, "data:", "blob:"))] == []


def test_seven_groups_and_sixty_columns_fit_the_first_screen(page, dashboard_url, tmp_path):
    page.set_viewport_size(LAPTOP_VIEWPORT)
    page.goto(f"{dashboard_url}/data")
    upload_files(page, *write_seven_group_files(tmp_path))
    select_option(page, "Outcome column", "repaid")
    click_button(page, "Audit these decisions")
    navigate_to(page, "Train")
    request_single_runs(page)
    click_button(page, "Start training")
    wait_for_training(page)
    assert visit_pages(page, RESULT_PAGES) == []


def test_lessons_fit_a_projector_with_their_controls(page, dashboard_url):
    page.set_viewport_size(PROJECTOR_VIEWPORT)
    page.goto(f"{dashboard_url}/learn")
    for lesson in LESSONS:
        page.get_by_role("radio", name=lesson.title).click()
        wait_until_rendered(page)
        page.get_by_text(lesson.options[0], exact=True).click()
        wait_until_rendered(page)
        expect(page.locator(".st-key-finding")).to_have_count(0)
        page.get_by_text("Reveal the answer").click()
        wait_for_training(page)
        assert list_layout_faults(page, lesson.title) == []
        for control in lesson.controls:
            expect(page.locator(f".st-key-{control.name}")).to_be_in_viewport(ratio=1)
        is_correct = page.locator(".finding-badge").inner_text() == lesson.options[0]
        expect(page.locator(".finding-note")).to_contain_text("is right" if is_correct else "You guessed")
        if lesson.sequel:
            page.get_by_text(lesson.sequel.title, exact=True).click()
            click_button(page, lesson.sequel.controls[0].button)
            expect(page.locator(".st-key-main-chart .ytick")).to_have_count(2)
            assert list_layout_faults(page, lesson.sequel.title) == []
