"""Seconds for each feature on one sample, from Python, the command line and the browser."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import expect

from benchmarks.pages import TIMEOUT_MS, get_sidebar_link, measure_action
from benchmarks.timings.samples import Sample
from faircore.audit import audit
from tests.helpers.browser import (
    click_button,
    launch_chromium,
    track_reruns,
    wait_for_training,
    wait_until_rendered,
)
from tests.helpers.controls import select_option
from tests.helpers.server import serve_dashboard
from tests.helpers.uploads import upload_files

RESULT_PAGES = ("Groups", "Inside the models", "Trade-off", "Audit", "Report")


class Timings(dict[str, float]):
    """Seconds by feature name."""

    @contextmanager
    def record_duration(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self[name] = time.perf_counter() - start


def measure_python(sample: Sample, timings: Timings) -> None:
    """Read and audit. The outcome column stands in for the decisions."""
    with timings.record_duration("Python: `read_graph`"):
        sample.read()
    columns: dict[str, Any] = {
        "id": sample.id,
        "group": sample.group,
        "undecided": sample.unlabelled,
        "refused": sample.refused,
    }
    with timings.record_duration("Python: `audit`, reading included"):
        audit(sample.nodes, sample.edges, decision=sample.label, selected=sample.favourable, **columns)


def measure_command_line(sample: Sample, timings: Timings, directory: Path) -> None:
    """Run each command in a new process."""

    def run_command(name: str, *arguments: str) -> str:
        with timings.record_duration(f"Command: {name}"):
            command = [sys.executable, "-m", "faircore", *arguments]
            environment = os.environ | {"FAIRCORE_HOME": str(directory / "studies")}
            return subprocess.check_output(
                command, cwd=directory, env=environment, text=True, stderr=subprocess.DEVNULL
            )

    run_command("`--help`", "--help")
    run_command("`inspect`", "inspect", *sample.files, *sample.outcome)
    decisions = [f"--decision={sample.label}", f"--selected={sample.favourable}"]
    run_command(
        "`audit`",
        "audit",
        *sample.files,
        *decisions,
        *(f"--undecided={value}" for value in sample.unlabelled),
        *(f"--refused={value}" for value in sample.refused),
    )
    compare = (
        "compare",
        *sample.files,
        *sample.outcome,
        "--methods=unconstrained,dfgr",
        "--seeds=1",
        "--json",
    )
    study = json.loads(run_command("`compare`, `unconstrained` and `dfgr`", *compare))["study"]
    run_command("the same `compare` again", *compare)
    run_command("`report`", "report", study)
    run_command("`studies save-model`", "studies", "save-model", study, "--method=dfgr", "--output=model")
    run_command("`predict`", "predict", "model", *sample.files, "--output=scores.csv")


def measure_browser(sample: Sample, timings: Timings, directory: Path) -> None:
    """Upload, train both frameworks once, and open each page of results twice."""
    with launch_chromium() as browser, serve_dashboard(directory / "dashboard") as server:
        page = browser.new_page()
        track_reruns(page)
        page.set_default_timeout(TIMEOUT_MS)
        expect.set_options(timeout=TIMEOUT_MS)
        page.goto(f"{server.url}/data")
        wait_until_rendered(page)
        with timings.record_duration("Browser: upload both files, to a preview"):
            upload_files(page, sample.nodes, sample.edges)
            if page.get_by_role("combobox", name="Outcome column").input_value() != sample.label:
                select_option(page, "Outcome column", sample.label)
            if not page.locator(".st-key-preview").count():
                select_option(page, "Favourable values", sample.favourable)
            for value in sample.unlabelled:
                select_option(page, "Values that mean no outcome yet", value)
            expect(page.locator(".st-key-preview")).to_be_visible()
        click_button(page, "Use this data")
        page.get_by_role("spinbutton", name="Repeats").fill("1")
        page.keyboard.press("Enter")
        wait_until_rendered(page)
        with timings.record_duration("Browser: train both frameworks"):
            click_button(page, "Start training")
            expect(page.get_by_text("1 repeat, with")).to_be_visible()
            wait_for_training(page)
        for visit in ("first time", "again"):
            waits = [measure_action(page, get_sidebar_link(page, title).click) for title in RESULT_PAGES]
            timings[f"Browser: slowest page of results, {visit}"] = max(waits)
            print(sample.name, visit, dict(zip(RESULT_PAGES, waits, strict=True)), file=sys.stderr)
