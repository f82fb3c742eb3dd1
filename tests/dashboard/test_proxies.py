"""Auditing with groups inferred from surnames and ZIP codes, in a browser."""

import re

import numpy as np
import pandas as pd
from playwright.sync_api import expect

from helpers.browser import click_button, download_text, navigate_to, wait_until_rendered
from helpers.controls import get_summary, select_option
from helpers.uploads import set_input_file, upload_files

WHITE_SURNAMES = ["Yoder", "Schmidt", "O'Connell", "Olson Jr."]
HISPANIC_SURNAMES = ["García", "Hernandez-Ruiz", "VAZQUEZ", "Peña"]
ZIP_CODES = ["2134", "60618-1234", "85004", "78704"]


def simulate_named_applicants(size=1500):
    """Return the Hispanic mask and the table of applicants, in which that group is hired half as often."""
    rng = np.random.default_rng(0)
    is_hispanic = rng.random(size) < 0.35
    return is_hispanic, pd.DataFrame(
        {
            "surname": np.where(
                is_hispanic, rng.choice(HISPANIC_SURNAMES, size), rng.choice(WHITE_SURNAMES, size)
            ),
            "postcode": rng.choice(ZIP_CODES, size),
            "hired": np.where(rng.random(size) < np.where(is_hispanic, 0.2, 0.4), "yes", "no"),
        }
    )


def upload_table(page, url, path, table):
    table.to_csv(path, index=False)
    page.goto(url)
    click_button(page, "Audit decisions")
    upload_files(page, path)


def test_census_proxy_audit_report_contains_no_surnames(page, dashboard_url, tmp_path):
    upload_table(page, dashboard_url, tmp_path / "applicants.csv", simulate_named_applicants()[1])
    select_option(page, "Surname column", "surname")
    select_option(page, "ZIP code column", "postcode")
    click_button(page, "Audit these decisions")
    expect(get_summary(page)).to_contain_text("Hispanic")
    expect(get_summary(page)).to_contain_text("inferred")
    report = download_text(page)
    assert "inferred" in report and "for 100% of people" in report
    assert not re.search(r"\b(yoder|schmidt|connell|olson|garcía|hernandez|vazquez|peña)\b", report, re.I)
    assert report.count("<tr") < 200
    navigate_to(page, "Groups")
    expect(get_summary(page)).to_contain_text("never to label a person")


def test_groups_page_evaluates_a_share_table_against_recorded_groups(page, dashboard_url, tmp_path):
    is_hispanic, table = simulate_named_applicants()
    table["ethnicity"] = np.where(table.index < 300, np.where(is_hispanic, "Roma", "Gadjo"), "")
    shares = pd.DataFrame(
        {"surname": WHITE_SURNAMES + HISPANIC_SURNAMES, "A": [9] * 4 + [2] * 4, "Roma": [1] * 4 + [8] * 4}
    )
    shares.to_csv(tmp_path / "names.csv", index=False)
    upload_table(page, dashboard_url, tmp_path / "applicants.csv", table)
    page.get_by_text("Infer groups from names").click()
    page.get_by_role("tab", name="Your own tables").click()
    set_input_file(page, page.locator("input[type=file]").last, tmp_path / "names.csv")
    expect(page.get_by_text("Say which is which")).to_be_visible()
    click_button(page, "Rename the clues' groups")
    page.get_by_role("textbox", name="A", exact=True).fill("Gadjo")
    page.keyboard.press("Enter")
    wait_until_rendered(page)
    page.keyboard.press("Escape")
    click_button(page, "Audit these decisions")
    navigate_to(page, "Groups")
    expect(get_summary(page)).to_contain_text("group AUC is 1.00, checked on 300 people")
