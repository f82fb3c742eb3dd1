"""Planning and drawing, beside the audit of the same file: python -m benchmarks.survey.speed [ROWS]

40% of groups are blank. The first table is the least processor time of three, from a table in memory. The
second is elapsed time from a CSV file, through each interface.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.audit_speed import measure_call, simulate_applicants
from benchmarks.pages import get_sidebar_link, measure_action
from benchmarks.tables import format_markdown_table
from benchmarks.timings.interfaces import Timings
from faircore import draw_sample
from faircore.audit import audit
from tests.helpers.browser import (
    click_button,
    download_file,
    launch_chromium,
    track_reruns,
    wait_until_rendered,
)
from tests.helpers.controls import enter_value
from tests.helpers.server import serve_dashboard
from tests.helpers.uploads import set_input_file, upload_on_audit_page

REPEAT_COUNT, SMALL_ROW_COUNT = 3, 4000
OPTIONS: dict[str, Any] = {"id": "id", "group": "group", "decision": "hired"}


def hide_groups(truth: pd.DataFrame) -> pd.DataFrame:
    return truth.assign(group=truth.group.mask(np.random.default_rng(0).random(len(truth)) < 0.4))


def compute_row(name: str, truth: pd.DataFrame) -> dict[str, str]:
    table = hide_groups(truth)

    def write_sample() -> None:
        with tempfile.TemporaryDirectory() as directory:
            draw_sample(table, size=300, output=directory, **OPTIONS)

    audit_seconds, _ = measure_call(lambda: audit(table, **OPTIONS), REPEAT_COUNT)
    sample_seconds, _ = measure_call(write_sample, REPEAT_COUNT)
    sample = draw_sample(table, size=300, **OPTIONS)
    answers = sample.people[["id"]].merge(truth[["id", "group"]])
    survey_seconds, _ = measure_call(
        lambda: audit(table, survey=[sample.design, answers], **OPTIONS), REPEAT_COUNT
    )
    return {
        "Table": name,
        "`audit` (s)": f"{audit_seconds:.2f}",
        "`draw_sample` (s)": f"{sample_seconds:.2f}",
        "Ratio": f"{sample_seconds / audit_seconds:.2f}",
        "`audit` with answers (s)": f"{survey_seconds:.2f}",
    }


def measure_interfaces(truth: pd.DataFrame, directory: Path) -> Timings:
    """Draw 300 people and audit their answers, from Python, the command line and the browser."""
    path, answers_path, timings = directory / "people.csv", directory / "answers.csv", Timings()
    hide_groups(truth).to_csv(path, index=False)
    with timings.record_duration("Python: plan and draw"):
        sample = draw_sample(path, size=300, **OPTIONS)
    sample.people[["id"]].merge(truth[["id", "group"]]).to_csv(answers_path, index=False)
    with timings.record_duration("Python: audit with answers"):
        audit(path, survey=[sample.design, answers_path], **OPTIONS)
    options = [f"--nodes={path}", *(f"--{name}={value}" for name, value in OPTIONS.items())]
    for name, arguments in {
        "plan and draw": ["sample", "--size=300", "--output=survey"],
        "audit with answers": ["audit", "--survey", "survey", answers_path.name],
    }.items():
        with timings.record_duration(f"Command: {name}"):
            subprocess.check_output([sys.executable, "-m", "faircore", *arguments, *options], cwd=directory)
    with launch_chromium() as browser, serve_dashboard(directory / "dashboard") as server:
        page = browser.new_page()
        track_reruns(page)
        upload_on_audit_page(page, server.url, path)
        click_button(page, "Audit these decisions")
        timings["Browser: open the plan"] = measure_action(page, get_sidebar_link(page, "Survey").click)
        enter_value(page, "People to ask", 300)
        with timings.record_duration("Browser: draw and download"):
            people = pd.read_csv(download_file(page, "Draw and download the list").path())
        people[["id"]].merge(truth[["id", "group"]]).to_csv(answers_path, index=False)
        wait_until_rendered(page)
        with timings.record_duration("Browser: upload answers, to the verdict"):
            set_input_file(page, page.locator("input[type=file]"), answers_path)
            page.get_by_text("300 of 300").first.wait_for()
    return timings


def main(row_count: int) -> None:
    truth = simulate_applicants(row_count).drop(columns="performed")
    truth["id"] = [f"A{index:07}" for index in np.random.default_rng(0).permutation(row_count)]
    tables = {"14 columns": truth, "3 columns": truth[["id", "group", "hired"]]}
    print(format_markdown_table(compute_row(name, table) for name, table in tables.items()), end="\n\n")
    columns = {}
    for size in (SMALL_ROW_COUNT, row_count):
        with tempfile.TemporaryDirectory() as directory:
            columns[f"{size:,}"] = measure_interfaces(truth[:size], Path(directory))
    rows = pd.DataFrame(columns).map("{:.2f}".format).reset_index(names="Work")
    print(format_markdown_table(rows.to_dict("records")))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
