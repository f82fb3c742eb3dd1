"""The Learn page in a browser."""

import re

from playwright.sync_api import expect

from helpers.browser import click_button, navigate_to, wait_until_rendered
from helpers.controls import get_summary, move_slider


def submit_guess(page, lesson, guess):
    page.get_by_text(lesson).click()
    wait_until_rendered(page)
    page.get_by_text(guess, exact=True).click()
    wait_until_rendered(page)
    expect(get_summary(page)).to_have_count(0)
    page.get_by_text("Reveal the answer").click()


def test_shared_link_reproduces_the_result_and_reset_clears_it(page, open_browser_session, dashboard_url):
    page.goto(f"{dashboard_url}/learn")
    submit_guess(page, "4. A gap of zero", "A small gap, and useful")
    move_slider(page, "Share of applicants approved", "PageDown", "PageDown")
    expect(get_summary(page)).to_contain_text("Approving 80%")
    navigate_to(page, "Start")
    page.go_back()
    expect(get_summary(page)).to_contain_text("Approving 80%")
    click_button(page, "Share")
    expect(page.get_by_text("opens on this computer only")).to_be_visible()
    link = page.get_by_test_id("stCode").inner_text().strip()
    assert page.context.cookies()
    assert not any(cookie["value"] in link for cookie in page.context.cookies())

    student_page = open_browser_session()
    student_page.goto(link)
    expect(get_summary(student_page)).to_contain_text(page.locator(".finding-headline").inner_text())
    click_button(student_page, "Reset")
    expect(get_summary(student_page)).to_have_count(0)
    expect(student_page).not_to_have_url(re.compile("approve|reveal"))
