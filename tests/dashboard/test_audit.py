"""The Audit and Report pages in a browser."""

import hashlib

import pandas as pd
import pytest
from playwright.sync_api import expect

from helpers.audits import build_decision_table, simulate_applicants
from helpers.browser import (
    click_button,
    download_file,
    download_text,
    navigate_to,
    wait_for_training,
    wait_until_rendered,
)
from helpers.controls import (
    enter_value,
    get_summary,
    get_value_mark,
    mark_value,
    move_slider,
    select_option,
)
from helpers.server import NO_WARM_UP_COMMAND, find_free_port, serve_dashboard
from helpers.uploads import upload_on_audit_page

MARKUP_NAME = "![x](y) <b>"


def get_rows(page, verdict):
    """Locate the rows of the findings table that have `verdict`."""
    return page.locator(f".st-key-main-chart tr.is-{verdict}")


def download_report(page):
    return download_text(page).replace("&#39;", "'")


def test_uploaded_spreadsheet_is_audited_and_downloaded_as_report_and_csv(page, dashboard_url, tmp_path):
    path = tmp_path / "hiring.xlsx"
    build_decision_table((MARKUP_NAME, 300, 1000), ("@home", 500, 1000), (None, 160, 400)).to_excel(
        path, index=False, engine="openpyxl"
    )
    upload_on_audit_page(page, dashboard_url, path)
    click_button(page, "Audit these decisions")
    expect(get_summary(page)).to_contain_text(MARKUP_NAME)
    expect(get_rows(page, "beyond")).to_contain_text("0.60")
    page.get_by_text("Counts and rates").click()
    expect(page.get_by_role("row").filter(has_text="Not recorded")).to_contain_text("400")

    enter_value(page, "Limit on the ratio", "0.4")
    select_option(page, "Reference for group", MARKUP_NAME)
    page.reload()
    expect(get_rows(page, "within")).to_contain_text("1.67")

    navigate_to(page, "Report")
    page.get_by_role("textbox", name="Prepared by").fill("The audit team")
    report = download_report(page)
    assert 'class="summary within"' in report
    assert "Prepared by The audit team" in report
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("Prepared by The audit team")
    assert hashlib.sha256(path.read_bytes()).hexdigest() in report
    groups = pd.read_csv(download_file(page, "Counts and rates").path())
    sizes = dict(zip(groups["group"], groups["people"], strict=True))
    assert sizes == {MARKUP_NAME: 1000, "'@home": 1000, "Not recorded": 400}

    page.get_by_text("A guess at a named person's group").click()
    assert "inferred" not in download_text(page, "Each person's decision")
    page.get_by_text("Add inferred groups").click()
    assert "inferred chance" in download_text(page, "Each person's decision")


def test_question_replaces_the_verdict_until_it_is_answered(page, dashboard_url, tmp_path):
    rows = [
        ("F", "Hired"),
        ("F", "Rejected"),
        ("M", "Hired"),
        ("M", "Rejected"),
        *[("F", "Pending")] * 2,
    ] * 300
    pd.DataFrame(rows, columns=["sex", "status"]).to_csv(tmp_path / "pending.csv", index=False)
    upload_on_audit_page(page, dashboard_url, tmp_path / "pending.csv")
    click_button(page, "Audit these decisions")
    for title in ("Report", "Audit"):
        navigate_to(page, title)
        expect(page.get_by_text("Would give:")).to_have_count(2)
        expect(get_summary(page)).to_have_count(0)
        expect(page.get_by_role("button", name="Download the report")).to_have_count(0)
    expect(page.get_by_text("(ratio 0.50)")).to_be_visible()

    click_button(page, "'Pending' and 'Rejected' count as unfavourable")
    page.reload()
    expect(get_summary(page)).to_contain_text("0.50")

    click_button(page, "Change columns or values")
    expect(get_value_mark(page, "Pending in status", "Unfavourable")).to_be_checked()
    mark_value(page, "Pending in status", "No decision")
    click_button(page, "Save changes")
    assert 'class="summary within"' in download_report(page)


def test_download_reflects_uncommitted_input_other_tabs_and_server_restart(page, tmp_path):
    simulate_applicants(600)[["group", "score", "hired"]].to_csv(tmp_path / "scores.csv", index=False)
    port = find_free_port()
    with serve_dashboard(tmp_path / "home", port=port, command=NO_WARM_UP_COMMAND) as server:
        upload_on_audit_page(page, server.url, tmp_path / "scores.csv")
        click_button(page, "Audit these decisions")
        click_button(page, "Change columns or values")
        select_option(page, "Decision or score column", "score")
        page.get_by_role("spinbutton", name="Threshold").fill("0.25")
        page.get_by_text("At or above it").click()
        click_button(page, "Save changes")
        expect(page.locator(".findings")).to_contain_text("'score' is 0.25 or more")
        second_tab = page.context.new_page()
        second_tab.goto(f"{server.url}/audit")
        expect(second_tab.locator(".findings")).to_contain_text("'score' is 0.25 or more")

        page.get_by_role("spinbutton", name="Threshold").fill("0.5")
        assert "'score' is 0.5 or more" in download_report(page)
        assert "'score' is 0.5 or more" in download_report(second_tab)
        expect(second_tab.get_by_role("spinbutton", name="Threshold")).to_have_value("0.5")
        navigate_to(second_tab, "Start")
        click_button(second_tab, "Audit an example")
        second_tab.close()
    with serve_dashboard(tmp_path / "home", port=port, command=NO_WARM_UP_COMMAND):
        expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-connection-state", "CONNECTED")
        wait_until_rendered(page)
        assert "'score' is 0.5 or more" in download_report(page)


def test_hiring_example_offers_each_next_step_as_a_button(page, dashboard_url):
    page.goto(f"{dashboard_url}/audit")
    click_button(page, "Try a simulated hiring file")
    click_button(page, "Compare within 'job'")
    expect(page.locator(".findings.small")).to_contain_text("Technician")
    click_button(page, "More")
    page.get_by_text("New York's Local Law 144 tables").click()
    wait_until_rendered(page)
    page.keyboard.press("Escape")
    click_button(page, "Summary to publish")
    page.get_by_role("textbox", name="Source and explanation").fill("Applicants in 2026")
    page.get_by_test_id("stDateInput").get_by_role("spinbutton").first.click()
    wait_until_rendered(page)
    page.keyboard.type("20250301")
    summary = download_text(page, "Download the summary")
    assert "1 March 2025" in summary and "Applicants in 2026" in summary
    page.keyboard.press("Escape")
    page.locator(".st-key-finding-actions").get_by_role("button").first.click()
    expect(page.get_by_role("heading", name="Train", exact=True)).to_be_visible()


def test_like_for_like_step_asks_for_the_controls(page, dashboard_url, tmp_path):
    simulate_applicants(1500)[["group", "noise", "hired"]].to_csv(tmp_path / "hiring.csv", index=False)
    upload_on_audit_page(page, dashboard_url, tmp_path / "hiring.csv")
    click_button(page, "Audit these decisions")
    click_button(page, "Compare like for like")
    page.get_by_role("dialog").get_by_text("noise", exact=True).click()
    page.get_by_role("button", name="Compare", exact=True).click()
    expect(page.locator(".st-key-main-chart tr.scoped")).to_contain_text("South")


@pytest.mark.usefixtures("cached_example")
def test_model_audit_reveals_hidden_groups_on_the_page_but_not_in_the_report(page, dashboard_url):
    page.goto(dashboard_url)
    click_button(page, "Show me an example")
    navigate_to(page, "Audit")
    expect(page.get_by_role("combobox", name="Whose decisions")).to_be_visible()
    wait_for_training(page)
    select_option(page, "Whose decisions", "Unconstrained")
    click_button(page, "More")
    select_option(page, "Repeat", "2")
    row = get_rows(page, "beyond").first
    interval_width = row.locator(".bar").first.bounding_box()["width"]
    move_slider(page, "What if blank groups are not random?", "End")
    assert row.locator(".bar").first.bounding_box()["width"] > interval_width
    page.get_by_text("Reveal the hidden groups").click()
    expect(page.locator(".ytick").filter(has_text="Truth")).to_be_visible()
    report = download_report(page)
    assert "The decisions of Unconstrained" in report and "repeat 2" in report
    assert "Truth" not in report
