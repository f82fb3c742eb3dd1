"""A seeded random walk in Chromium over controls, pages, studies and tabs, during and after training.

After each step, every control must show the saved value, and the store must hold only what the visitor set.
Controls are discovered on the page, so a new one is covered without a change here. Set FAIRCORE_JOURNEY to
"SEED,STEPS" for another walk, with STEPS in each of its two phases.
"""

import os
import random
import re
import secrets
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import parse_qs, urlsplit

import numpy as np
from playwright.sync_api import Page, expect

from faircore import read_graph
from faircore.server.service import resolve_owner
from faircore.studies.review import ReviewOptions
from faircore.studies.spec import REFERENCE_METHODS, StudySpec
from faircore.studies.store import StudyStore
from helpers.browser import click_button, navigate_to, wait_until_rendered
from helpers.controls import enter_value
from helpers.discovery import change_control, read_controls
from helpers.loans import build_loan_table
from helpers.server import wait_until
from helpers.studies import train_in_process

SEED, STEP_COUNT = map(int, os.environ.get("FAIRCORE_JOURNEY", "0,10").split(","))
SKIPPED_PAGES = ("Start", "Studies", "Network", "Learn")
"""Pages with no control that belongs to the current study, which has no links."""
SLOW_OPTIONS = ("Simulated example", "Public benchmark")
TRANSIENT_KEY_PREFIX = "inferred-"
"""The consent to export inferred groups, which is meant to reset on a page change."""
FIELDS_BY_OPTION = {"model": {"model", "audited"}, "standard": {"standard", "leave_out_small"}}
"""The fields of `ReviewOptions` that a control saves, where they are not just the option in its key."""
DERIVED_OPTIONS = ("model", "repeat", "setting")
"""Options whose control shows a default that depends on the other options and on the finished runs."""
DERIVED_PAGES = ("/tradeoff",)
"""Pages whose unsaved controls start again from the recommendation, which any change or run can move."""


def parse_option(control):
    """Return the study id and the option name in the key of a bound `control`, or None for another."""
    match = re.fullmatch(r"option-([0-9a-f]{12})-(.+)-[0-9a-f]{32}", control.key)
    return match and match.groups()


def normalize_value(value):
    """Return `value` as a float if it is numeric text, so that "0.80" equals "0.8"."""
    with suppress(ValueError):
        return float(value) if isinstance(value, str) else value
    return value


def shows_stored_value(control, stored_value):
    """Compare `control` with its stored field, or return True if the page words the field's values."""
    value = normalize_value(control.value)
    match control.kind:
        case "stNumberInput" | "stSlider" if isinstance(stored_value, float):
            return isinstance(value, str) or any(np.isclose(value, [stored_value, 100 * stored_value]))
        case "stCheckbox":
            return value == bool(stored_value)
        case "stMultiSelect":
            return value == list(stored_value)
        case "stTextInput":
            return value == stored_value
    return True


@dataclass
class Tab:
    """A browser tab, with the study that it should show and the values of its unsaved controls."""

    page: Page
    study_id: str
    history: list = field(default_factory=list)
    drafts: dict = field(default_factory=dict)


class Visitor:
    """Takes steps, and keeps a model of the stored options and of the values that controls must show."""

    def __init__(self, page, url, store):
        self.rng, self.store, self.change_counts = random.Random(SEED), store, Counter()
        self.expected_reviews = self.read_reviews()
        self.option_values, self.default_values = {}, {}
        self.tabs = list(map(Tab, (page, page.context.new_page()), self.expected_reviews, strict=True))
        for tab in self.tabs:
            tab.page.goto(f"{url}/train?study={tab.study_id}")
            wait_until_rendered(tab.page)

    @property
    def tab(self):
        return self.tabs[0]

    @property
    def page(self):
        return self.tab.page

    @property
    def study(self):
        return self.store.open_study(self.tab.study_id)

    def read_reviews(self):
        studies = sorted(self.store.list_studies(), key=lambda study: study.name)
        return {study.id: dict(study.review) for study in studies}

    def get_value_table(self, control):
        """Return the dictionary and the key under which the model holds the value of `control`."""
        study, path = self.study, urlsplit(self.page.url).path
        results = study.review.model_dump_json(), len(study.runs), len(study.summaries())
        if option := parse_option(control):
            # A control for another study would save to that study.
            assert option[0] == study.id
            key = control.label, results if option[1] in DERIVED_OPTIONS else None
            return self.option_values.setdefault(option, {}), key
        # An unsaved control may reset when the saved values that its form starts from change.
        review = study.review
        defaults = len(study.runs), review.setting, review.threshold, review.lower_is_favourable
        form = study.id, path, (results, self.change_counts.total()) if path in DERIVED_PAGES else defaults
        if (form, control.label) in self.tab.drafts:
            return self.tab.drafts, (form, control.label)
        # An untouched control shows one value in every tab, given the same study and the same drafts.
        drafts = repr(sorted(repr(item) for item in self.tab.drafts.items() if item[0][0][0] == study.id))
        return self.default_values, (form, control.label, results, drafts)

    def assert_consistent(self):
        """Compare the address, the toolbar, the store and every control with the model."""
        assert parse_qs(urlsplit(self.page.url).query)["study"] == [self.tab.study_id]
        expect(self.page.locator(".st-key-current-study")).to_contain_text(self.tab.study_id)
        assert self.read_reviews() == self.expected_reviews
        for control in read_controls(self.page):
            values, key = self.get_value_table(control)
            value = normalize_value(control.value)
            assert value == values.setdefault(key, value), control
            if (option := parse_option(control)) and option[1] in ReviewOptions.model_fields:
                assert shows_stored_value(control, self.expected_reviews[option[0]][option[1]]), control

    def set_control(self):
        """Change one of the least changed controls, after opening one of the page's tabs or popovers."""
        main = self.page.get_by_test_id("stMain")
        openers = main.locator("[role=tab], [data-testid=stPopoverButton]:not(.st-key-current-study *)")
        if openers.count() and self.rng.random() < 0.4:
            openers.nth(self.rng.randrange(openers.count())).click()
            wait_until_rendered(self.page)
            self.assert_consistent()
        controls = [
            control
            for control in read_controls(self.page)
            if control.is_enabled and not control.key.startswith(TRANSIENT_KEY_PREFIX)
        ]
        if controls := [control for control in controls if control.is_in_popover] or controls:
            self.rng.shuffle(controls)
            control = min(controls, key=lambda control: self.change_counts[control.label])
            self.change_counts[control.label] += 1
            value = change_control(self.page, control, self.rng, SLOW_OPTIONS)
            print(f"  {control.label}: {control.value!r} -> {value!r}")
            self.record_change(control, value)
            self.assert_consistent()
            if not parse_option(control):
                self.leave_and_return()
        self.close_popover()

    def close_popover(self):
        if self.page.get_by_test_id("stPopoverBody").count():
            self.page.keyboard.press("Escape")
            wait_until_rendered(self.page)

    def leave_and_return(self):
        """Check that unsaved values survive a visit to another page."""
        title = self.page.get_by_role("heading", level=1).inner_text()
        self.close_popover()
        navigate_to(self.page, "Studies")
        navigate_to(self.page, title)
        self.assert_consistent()

    def record_change(self, control, value):
        if option := parse_option(control):
            study_id, name = option
            fields = FIELDS_BY_OPTION.get(name, {name.split("-")[0]})
            saved = {field: getattr(self.study.review, field) for field in fields}
            is_saved = self.expected_reviews[study_id] | saved != self.expected_reviews[study_id]
            assert is_saved == (value != control.value), control
            self.expected_reviews[study_id] |= saved
            for changed_option in {name, *fields}:
                self.option_values.pop((study_id, changed_option), None)
            values, key = self.get_value_table(control)
        else:
            values, key = self.tab.drafts, self.get_value_table(control)[1][:2]
        values[key] = normalize_value(value)

    def visit_page(self):
        """Visit another page. One with saved options is three times as likely as one without."""
        links = self.page.get_by_test_id("stSidebarNavLink").locator("p").all_inner_texts()
        current_title = self.page.get_by_role("heading", level=1).inner_text()
        titles = [title for title in links if title not in (*SKIPPED_PAGES, current_title)]
        weights = [3 if title in ("Audit", "Trade-off") else 1 for title in titles]
        self.tab.history.append(self.page.url)
        navigate_to(self.page, self.rng.choices(titles, weights)[0])

    def switch_study(self):
        self.tab.history.append(self.page.url)
        (self.tab.study_id,) = self.expected_reviews.keys() - {self.tab.study_id}
        navigate_to(self.page, "Studies")
        self.page.locator(f".st-key-open-{self.tab.study_id} button").first.click()
        wait_until_rendered(self.page)

    def switch_tab(self):
        self.tabs.reverse()
        self.page.bring_to_front()
        # Playwright emulates focus for every tab, so Chromium sends no event.
        self.page.evaluate("window.dispatchEvent(new Event('focus'))")
        wait_until_rendered(self.page)

    def reload_page(self):
        self.tab.drafts.clear()
        self.page.reload()
        wait_until_rendered(self.page)

    def go_back(self):
        """Press Back until the address is the one before the last visit or switch of study."""
        url = self.tab.history.pop() if self.tab.history else self.page.url
        self.tab.study_id = parse_qs(urlsplit(url).query)["study"][0]
        while self.page.url != url:
            self.page.go_back()
            wait_until_rendered(self.page)

    def walk(self):
        """Take `STEP_COUNT` steps, each a move and a change of one control. Every kind of move occurs."""
        moves = [self.switch_study, self.switch_tab, self.reload_page, self.go_back, *[self.visit_page] * 6]
        for index in range(STEP_COUNT):
            if index % len(moves) == 0:
                self.rng.shuffle(moves)
            (move := moves[index % len(moves)])()
            print(move.__name__, self.page.url)
            self.assert_consistent()
            self.set_control()


def create_studies(store):
    """Train two studies of one file: one of sex and race with a score, and one at two settings."""
    table, rng = build_loan_table(600), np.random.default_rng(0)
    table["sex"] = table.pop("group").map({"North": "Male", "South": "Female"}).mask(rng.random(600) < 0.1)
    table["race"], table["site"] = rng.choice(["White", "Black"], 600), rng.choice(["East", "West"], 600)
    outcome = {"label": "repaid", "favourable": "yes", "drop": ["score"]}
    review = ReviewOptions(decision={"name": "score", "is_score": True}, threshold=560)
    first = store.add_graph(read_graph(table, group=["sex", "race"], **outcome), review, "A")
    second = store.add_graph(read_graph(table, group="sex", **outcome), name="B")
    for study, methods, missing_share in (
        (first, (), 0),
        (second, (), 0.2),
        (second, ("dfgr", "gapcap"), 0.4),
    ):
        spec = StudySpec(methods=(*REFERENCE_METHODS, *methods), seeds=1, missing=missing_share)
        train_in_process(store.extend_study(study.id, spec))


def test_controls_show_the_saved_values_and_only_changes_are_saved(page, dashboard_server):
    token = secrets.token_hex(32)
    page.context.add_cookies([{"name": "faircore_visitor", "value": token, "url": dashboard_server.url}])
    store = StudyStore(dashboard_server.data_directory, resolve_owner(token))
    create_studies(store)
    visitor = Visitor(page, dashboard_server.url, store)
    study_id = visitor.study.id

    with dashboard_server.suspend_training():
        enter_value(visitor.page, "Repeats", 2)
        click_button(visitor.page, "Start training")
        visitor.walk()
        assert store.open_study(study_id).list_unfinished_runs()
    wait_until(lambda: store.open_study(study_id).is_complete)
    for tab in visitor.tabs:
        expect(tab.page.get_by_role("button", name="Cancel training")).to_have_count(0)
        wait_until_rendered(tab.page)
    visitor.assert_consistent()
    visitor.walk()
