"""Every method on the CPU and on a GPU, at two sizes: python -m benchmarks.timings.devices

FAIRCORE_DATA must name a directory of real graphs.
"""

import tempfile
from pathlib import Path
from typing import Annotated

import typer
from joblib import Parallel, delayed

from benchmarks.tables import format_markdown_table
from benchmarks.timings.samples import write_simulated_sample
from faircore.data.datasets import load_dataset
from faircore.data.graph import Graph
from faircore.data.simulate import SimulationParameters
from faircore.studies.execute import execute_run
from faircore.studies.run import RunSpec, RunSummary
from faircore.studies.spec import parse_method_names


def fit_method(graph: Graph, method: str, device: str) -> RunSummary:
    """Fit `method`, after a tiny fit has paid for the imports and for loading the device's kernels."""
    run = RunSpec(method=method)
    execute_run(load_dataset(dials=SimulationParameters(size=200)), run, device=device)
    summary, _ = execute_run(graph, run, device=device)
    assert summary.status == "done", summary.message
    return summary


def main(
    size: Annotated[int, typer.Option(help="The number of people in the simulated graph.")] = 1_000_000,
    device: str = "cuda",
    workers: Annotated[int, typer.Option(help="The number of CPU fits at a time, on one core each.")] = 1,
) -> None:
    """Print each fit's seconds on both devices, and the largest change in its results."""
    with tempfile.TemporaryDirectory() as directory:
        simulated = write_simulated_sample(size, Path(directory)).read()
    methods = [name for name in parse_method_names("all") if name != "constant"]
    rows = {method: {"Method": f"`{method}`"} for method in methods}
    for name, graph in {"Credit": load_dataset("credit"), f"{size:,}": simulated}.items():
        cpu_runs = Parallel(workers, max_nbytes=None)(
            delayed(fit_method)(graph, method, "cpu") for method in methods
        )
        for method, cpu_run in zip(methods, cpu_runs, strict=True):
            device_run = fit_method(graph, method, device)
            rows[method][f"{name}: cpu (s)"] = f"{cpu_run.seconds:.1f}"
            rows[method][f"{name}: {device} (s)"] = f"{device_run.seconds:.1f}"
            change = max(
                abs(device_run.test[metric] - cpu_run.test[metric]) for metric in ("accuracy", "dp_gap")
            )
            rows[method][f"{name}: change"] = f"{change:.3f}"
    print(format_markdown_table(rows.values()))


if __name__ == "__main__":
    typer.run(main)
