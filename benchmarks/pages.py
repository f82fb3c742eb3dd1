"""Page latency in Chromium, on a new server: python -m benchmarks.pages [--baseline CHECKOUT]

A click is timed inside the browser, until the page's script has ended and its charts are drawn.
Credit is read from FAIRCORE_DATA.
"""

import compileall
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import typer
from playwright.sync_api import Browser, Locator, Page, expect

from benchmarks.tables import format_markdown_table
from tests.helpers.browser import (
    click_button,
    launch_chromium,
    navigate_to,
    track_reruns,
    wait_for_training,
    wait_until_rendered,
)
from tests.helpers.server import serve_dashboard

READING_SECONDS = 5
"""How long a first visitor looks at the Start page before clicking."""
REPEATS = 3
TIMEOUT_MS = 600_000
PAGE_TITLES = (
    "Start",
    "Data",
    "Train",
    "Groups",
    "Inside the models",
    "Audit",
    "Report",
    "Learn",
    "Trade-off",
)
_TIMER_SCRIPT = """() => {
    const app = document.querySelector('[data-testid=stApp]');
    let start = null, ran = false;
    const begin = () => { start ??= performance.now() };
    for (const event of ['pointerdown', 'keydown']) addEventListener(event, begin, true);
    const undrawn = '[data-testid=stPlotlyChart]:not(:has(.main-svg)), [data-testid=stSkeleton]';
    new MutationObserver(() => { ran = true }).observe(app, {attributeFilter: ['data-test-script-state']});
    window.waited = new Promise((done, fail) => {
        setTimeout(fail, 120000, 'The page did not answer.');
        const ended = () => ran && app.dataset.testScriptState == 'notRunning';
        const loaded = () => [...document.querySelectorAll('iframe')]
            .every(frame => frame.contentDocument?.body?.innerText);
        const poll = () => ended() && !document.querySelector(undrawn) && loaded()
            ? done((performance.now() - start) / 1000) : requestAnimationFrame(poll);
        poll();
    });
}"""
Row = tuple[str, float]


def measure_action(page: Page, action: Callable[[], None]) -> float:
    """Return the seconds from the click or key press in `action` until the page is rendered."""
    page.evaluate(_TIMER_SCRIPT)
    action()
    seconds = page.evaluate("() => window.waited")
    wait_until_rendered(page)
    return seconds


def get_sidebar_link(page: Page, title: str) -> Locator:
    return page.get_by_test_id("stSidebarNavLink").filter(has=page.get_by_text(title, exact=True))


def measure_example(page: Page, url: str, visitor: str) -> Iterator[Row]:
    start = time.perf_counter()
    page.goto(url, wait_until="commit")
    button = page.get_by_role("button", name="Show me an example")
    page.wait_for_function("document.body?.innerText.includes('Show me an example')")
    yield f"Start paints, {visitor}", time.perf_counter() - start
    time.sleep(READING_SECONDS)
    button.hover()
    start = time.perf_counter()
    button.click()
    # 0.2 draws its bars with Plotly, and later releases in HTML.
    page.wait_for_function("document.querySelector('.js-plotly-plot .bars, .bar-chart .bar')")
    yield f"The example's first result, {visitor}", time.perf_counter() - start
    # 0.2 shows its first result once every run has ended, and later releases while the rest are training.
    page.wait_for_function("!document.body.innerText.includes('Cancel training')")
    yield f"The example's last run, {visitor}", time.perf_counter() - start
    wait_until_rendered(page)


def train_benchmark(page: Page, title: str) -> None:
    navigate_to(page, "Data")
    page.get_by_text("Public benchmark", exact=True).click()
    page.get_by_role("combobox", name="Benchmark").click()
    page.get_by_role("option").filter(has_text=re.compile(f"^{title}")).click()
    wait_until_rendered(page)
    click_button(page, "Use this data")
    navigate_to(page, "Train")
    # Releases differ in their default sweeps, and each must train the same models.
    if page.get_by_label("Weaker and stronger settings").and_(page.locator(":checked")).count():
        page.get_by_text("Try more settings in the same study").click()
        page.get_by_text("Weaker and stronger settings").click()
        wait_until_rendered(page)
    click_button(page, "Start training")
    wait_for_training(page)


def measure_median_action(page: Page, *actions: Callable[[], None]) -> float:
    """Return the median latency of the last action. The earlier ones reset the page."""
    return statistics.median([measure_action(page, action) for action in actions][-1] for _ in range(REPEATS))


def measure_model_switch(page: Page, title: str) -> float:
    """Return the latency of selecting a model on Inside the models. 0.2 has radio buttons for that."""
    option = page.get_by_role("radio", name=title)
    if not option.count():
        page.get_by_role("combobox", name="Model").click()
        option = page.get_by_role("option", name=title).first
    return measure_action(page, option.click)


def measure_pages(page: Page) -> Iterator[Row]:
    """Time the actions that every release has, and end on Trade-off."""
    inside_link, studies_link = (get_sidebar_link(page, title) for title in ("Inside the models", "Studies"))
    yield "New probes and maps of fairGNN-WOD", measure_action(page, inside_link.click)
    yield "New probes and maps of DFGR", measure_model_switch(page, "DFGR")
    seconds = [measure_model_switch(page, name) for name in ("fairGNN-WOD", "DFGR", "fairGNN-WOD")]
    yield "Switch framework", statistics.median(seconds)
    group, outcome = (page.get_by_role("radio", name=name) for name in ("Group", "Outcome"))
    yield "Recolour the maps", measure_median_action(page, outcome.click, group.click)
    for title in PAGE_TITLES:
        link = get_sidebar_link(page, title)
        yield f"Open {title}", measure_median_action(page, studies_link.click, link.click)
    page.get_by_role("slider", name="Limit on the ratio").focus()
    yield "Move the limit", measure_median_action(page, lambda: page.keyboard.press("ArrowRight"))


def measure_curve(page: Page) -> Iterator[Row]:
    """Time GapCap's slider and a model's dialog, on Trade-off. The patterns match every release's labels."""
    click_button(page, re.compile("^Add GapCap"))
    wait_for_training(page)
    if (curve_selector := page.get_by_role("combobox", name="Curve")).count():
        curve_selector.click()
        page.get_by_role("option", name="GapCap").click()
        wait_until_rendered(page)
    button = page.get_by_test_id("stButton").get_by_role("button", name=re.compile("^Open( this model)?$"))
    yield "Open a model", measure_action(page, button.first.click)
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    wait_until_rendered(page)
    slider = page.get_by_role("slider", name=re.compile(r"(Aim|aims for) \(points\)"))
    yield "Move GapCap's slider", measure_median_action(page, lambda: slider.press("ArrowRight"))


def measure_checkout(browser: Browser, checkout: Path, benchmark_title: str) -> dict[str, float]:
    """Return the seconds of each action, on a new server that runs the code in `checkout`."""
    for package in ("faircore", "dashboard"):  # As pip does. PYTHONDONTWRITEBYTECODE would prevent caching.
        compileall.compile_dir(checkout / package, quiet=1)
    command = ("env", f"--chdir={checkout}", f"PYTHONPATH={checkout}", sys.executable, "-m", "faircore")
    with (
        tempfile.TemporaryDirectory() as directory,
        serve_dashboard(Path(directory), command=command) as server,
        browser.new_page() as page,
    ):
        track_reruns(page)
        page.set_default_timeout(TIMEOUT_MS)
        rows = list(measure_example(page, server.url, "first visitor"))
        with browser.new_page() as later_page:
            later_page.set_default_timeout(TIMEOUT_MS)
            rows += measure_example(later_page, server.url, "later visitor")
        train_benchmark(page, benchmark_title)
        rows += measure_pages(page)
        rows += measure_curve(page)
    return dict(rows)


def main(
    baseline: Annotated[Path | None, typer.Option(help="Another checkout to time in the same run.")] = None,
    benchmark: Annotated[str, typer.Option(help="The start of a public benchmark's title.")] = "Credit",
) -> None:
    checkouts = {"Seconds": Path.cwd()} | ({"Baseline": baseline.resolve()} if baseline else {})
    with launch_chromium() as browser:
        expect.set_options(timeout=TIMEOUT_MS)
        with browser.new_page() as page:  # Otherwise the first checkout's time includes Chromium's start-up.
            page.set_content("Warm-up")
            page.screenshot()
        columns = {name: measure_checkout(browser, path, benchmark) for name, path in checkouts.items()}
    rows = (
        {"Wait": action}
        | {name: f"{seconds[action]:.2f}" if action in seconds else "" for name, seconds in columns.items()}
        for action in columns["Seconds"]
    )
    print(format_markdown_table(rows))


if __name__ == "__main__":
    typer.run(main)
