"""Load test: each of 30 concurrent visitors opens the example, reads its pages and trains more models."""

import asyncio
import random
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import psutil
import typer
from streamlit.proto.WidgetStates_pb2 import WidgetState
from websockets.asyncio.client import connect

from benchmarks.tables import format_markdown_table
from benchmarks.visitor import Visitor
from faircore.studies.store import StudyStore
from faircore.studies.workers.pool import get_worker_count
from tests.helpers.server import serve_dashboard

PAGES = {"groups": "Groups", "inside": "Inside the models", "tradeoff": "Trade-off", "audit": "Audit"}
ARRIVAL_SECONDS = 5
READING_SECONDS = (3, 9)
TIMEOUT_SECONDS = 900


async def simulate_visitor(url: str, visitor_index: int) -> Visitor:
    rng = random.Random(visitor_index)
    await asyncio.sleep(rng.uniform(0, ARRIVAL_SECONDS))
    stream = f"{url.replace('http', 'ws')}/_stcore/stream"
    async with connect(stream, proxy=None, max_size=None, open_timeout=None, ping_interval=None) as socket:
        visitor = Visitor(socket)
        await visitor.open_page("", "Start")
        await visitor.click_button("Show me an example", "Ask for the example")
        await visitor.wait_for_training()
        for page, title in (*PAGES.items(), ("train", "Train")):
            await asyncio.sleep(rng.uniform(*READING_SECONDS))
            await visitor.open_page(page, title)
        # A distinct missing share per visitor, so that no run is served from the cache.
        share = WidgetState(id=visitor.get_widget_id("slider", "Share of groups to hide"))
        share.double_array_value.data.append(41 + visitor_index)
        repeats = WidgetState(id=visitor.get_widget_id("number_input", "Repeats"), double_value=1)
        sweep = WidgetState(
            id=visitor.get_widget_id("checkbox", "Weaker and stronger settings"), bool_value=False
        )
        await visitor.click_button("Start training", "Start training", share, repeats, sweep)
        await visitor.wait_for_training()
        return visitor


async def run_visitors(url: str, server: psutil.Process, visitor_count: int) -> tuple[list[Visitor], int]:
    """Return the finished visitors, and the peak resident bytes of the server and its workers."""
    tasks, peak_memory = (
        asyncio.gather(*(simulate_visitor(url, visitor_index) for visitor_index in range(visitor_count))),
        0,
    )
    async with asyncio.timeout(TIMEOUT_SECONDS):
        while not tasks.done():
            peak_memory = max(
                peak_memory, sum(process.memory_info().rss for process in (server, *server.children()))
            )
            await asyncio.sleep(0.5)
    return tasks.result(), peak_memory


def main(visitors: int = typer.Option(30, min=1, max=50)) -> None:
    with tempfile.TemporaryDirectory() as directory, serve_dashboard(Path(directory)) as dashboard:
        start, server = time.perf_counter(), psutil.Process(dashboard.process.pid)
        completed_visitors, peak_memory = asyncio.run(run_visitors(dashboard.url, server, visitors))
        seconds, cpu_seconds = time.perf_counter() - start, sum(server.cpu_times()[:2])
        finished_count = sum(study.is_complete for study in StudyStore(Path(directory)).list_studies())
    waits = defaultdict(list)
    for step, wait in (entry for visitor in completed_visitors for entry in visitor.waits):
        waits[step].append(wait)
    rows = [
        {
            "Step": step,
            "Times": len(durations),
            "Median (s)": f"{np.median(durations):.2f}",
            "95th percentile (s)": f"{np.percentile(durations, 95):.2f}",
        }
        for step, durations in waits.items()
    ]
    print(format_markdown_table(rows), end="\n\n")
    errors = [error for visitor in completed_visitors for error in visitor.errors]
    print(
        f"{visitors} visitors, {get_worker_count()} workers: {finished_count} of {visitors} studies "
        f"finished in {seconds:.0f} s, with {len(errors)} errors. Peak memory {peak_memory / 1e9:.2f} GB. "
        f"The pages took {cpu_seconds:.0f} s of processor time.",
        *set(errors),
        sep="\n",
    )
    raise typer.Exit(bool(errors) or finished_count != visitors)


if __name__ == "__main__":
    typer.run(main)
