"""Emptying a bound number input, which the seeded journey never does."""

from playwright.sync_api import expect

from helpers.audits import build_decision_table
from helpers.browser import click_button
from helpers.controls import enter_value
from helpers.loans import build_loan_table
from helpers.uploads import upload_on_audit_page


def assert_values(page, role, expected_values):
    for label, value in expected_values.items():
        expect(page.get_by_role(role, name=label)).to_have_value(value)


def audit_loan_scores(page, url, path):
    build_loan_table().to_csv(path, index=False)
    upload_on_audit_page(page, url, path)
    enter_value(page, "Threshold", 600)
    page.get_by_text("At or above it").click()
    click_button(page, "Audit these decisions")


def test_emptying_a_limit_restores_its_saved_value(page, dashboard_url, tmp_path):
    build_decision_table(("A", 900, 1000), ("B", 950, 1000)).to_csv(tmp_path / "hiring.csv", index=False)
    upload_on_audit_page(page, dashboard_url, tmp_path / "hiring.csv")
    click_button(page, "Audit these decisions")
    enter_value(page, "Limit on the ratio", 0.7)
    saved_limits = {"Limit on the ratio": "0.70", "Limit on refusals": "1.50"}
    for label in saved_limits:
        enter_value(page, label, "")
    assert_values(page, "spinbutton", saved_limits)
    page.reload()
    assert_values(page, "spinbutton", saved_limits)


def test_emptying_the_threshold_selects_the_median_under_local_law_144(page, dashboard_url, tmp_path):
    audit_loan_scores(page, dashboard_url, tmp_path / "loans.csv")
    click_button(page, "More")
    page.get_by_text("New York's Local Law 144 tables").click()
    click_button(page, "'North' is Male, and 'South' is Female")
    enter_value(page, "Threshold", "")
    page.reload()
    expect(page.locator(".findings")).to_contain_text("median")
    assert_values(page, "spinbutton", {"Threshold": ""})
