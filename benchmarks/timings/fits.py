"""The time and peak memory of one fit, in a process of its own. Memory is read from Linux's /proc."""

import ctypes
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from faircore.data.datasets import load_dataset
from faircore.data.graph import Graph
from faircore.data.simulate import SimulationParameters
from faircore.studies.execute import execute_run
from faircore.studies.run import RunSpec
from faircore.studies.workers.process import WorkerProcess

REPEAT_BELOW_SECONDS = 1.0
"""A fit quicker than this is timed twice more, and the middle time kept."""


class FitCost(NamedTuple):
    """The fit's seconds, the memory that the run added, and its process's peak, in bytes."""

    seconds: float
    added_bytes: int
    peak_bytes: int


def measure_fit(graph: Graph, method: str) -> FitCost:
    """Fit in a new process, after a tiny fit has paid for the imports."""
    with closing(WorkerProcess()) as process:
        return process.call(_measure_fit, graph, RunSpec(method=method, missing=0))


def _measure_fit(graph: Graph, run: RunSpec) -> FitCost:
    execute_run(load_dataset(dials=SimulationParameters(size=200)), run)
    # Freed pages that are still resident would hide the first megabytes that a fit takes.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _read_peak_memory()
    summary, _ = execute_run(graph, run)
    assert summary.status == "done", summary.message
    peak_bytes, times = _read_peak_memory(), [summary.seconds]
    if summary.seconds < REPEAT_BELOW_SECONDS:
        times += [execute_run(graph, run)[0].seconds for _ in range(2)]
    return FitCost(sorted(times)[len(times) // 2], peak_bytes - before, peak_bytes)


def _read_peak_memory() -> int:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024
