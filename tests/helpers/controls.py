"""Locating page elements and operating widgets, by keyboard where a user could."""

from playwright.sync_api import expect

from .browser import click_button, wait_until_rendered


def get_summary(page):
    """Locate the page's opening statement of its result."""
    return page.locator(".st-key-finding")


def get_charts(page):
    return page.locator(".js-plotly-plot")


def move_slider(page, label, *keys):
    slider = page.get_by_role("slider", name=label)
    for key in keys:
        slider.press(key)
    wait_until_rendered(page)


def enter_value(page, label, value, role="spinbutton"):
    """Type `value` into an input and commit it with Enter."""
    page.get_by_role(role, name=label).fill(str(value))
    page.keyboard.press("Enter")
    wait_until_rendered(page)


def pick_option(page, label, option):
    """Select `option` in a selectbox or multiselect, leaving a multiselect's dropdown open."""
    combobox = page.get_by_role("combobox", name=label).first
    # A scroll event closes an open dropdown, and a rerun can replace it, so both must finish first.
    combobox.hover()
    wait_until_rendered(page)
    combobox.click()
    combobox.fill(option)
    page.get_by_role("option", name=option, exact=True).click()
    wait_until_rendered(page)


def select_option(page, label, option):
    """Select `option` and press Escape. Inside a dialog use `pick_option`, since Escape closes the dialog."""
    pick_option(page, label, option)
    page.keyboard.press("Escape")


def request_single_runs(page):
    """Set the Train form to one repeat and no sweep."""
    enter_value(page, "Repeats", 1)
    page.get_by_text("Try more settings in the same study").click()
    page.get_by_text("Weaker and stronger settings").click()
    wait_until_rendered(page)


def open_example(page, url):
    page.goto(url)
    wait_until_rendered(page)
    click_button(page, "Show me an example")
    expect(page.get_by_text("of recorded groups hidden")).to_be_visible()
    assert not page.get_by_role("button", name="Cancel training").count(), "use the cached_example fixture"


def get_value_mark(page, label, mark):
    """Locate the `mark` button of the value whose control is labelled "VALUE in COLUMN"."""
    return page.get_by_role("radiogroup", name=label, exact=True).get_by_role("radio", name=mark, exact=True)


def mark_value(page, label, mark):
    get_value_mark(page, label, mark).click()
    wait_until_rendered(page)
