"""Train every method on the real graphs and write the result pages: python -m benchmarks.results

FAIRCORE_DATA must name a directory of real graphs. Finished runs are kept, so an interrupted command resumes.
"""

from pathlib import Path
from typing import Annotated

import typer

from benchmarks.graphs import REAL_GRAPHS, add_simulated_proxies, load_real_graph
from benchmarks.results.claims import CLAIMS
from benchmarks.results.page import PAGE_NAMES, render_results_page
from benchmarks.results.runs import ABLATION_RUNS, TABLE_RUNS, train_runs
from faircore.studies.provenance import compute_source_digest

ROOT = Path(__file__).parents[2]


def main(
    seeds: Annotated[int, typer.Option(min=2)] = 5,
    graph: Annotated[
        list[str] | None, typer.Option(help=f"Only these, of: {', '.join(REAL_GRAPHS)}.")
    ] = None,
    output_directory: Path = ROOT / "docs",
    runs: Annotated[Path | None, typer.Option(help="Keep runs here, even if the code has changed.")] = None,
    workers: Annotated[int, typer.Option(help="By default, one for each core.")] = -1,
) -> None:
    """Write the summary page and its appendix."""
    graphs = {name: add_simulated_proxies(load_real_graph(name)) for name in graph or REAL_GRAPHS}
    requested_runs = {
        name: [*TABLE_RUNS, *ABLATION_RUNS, *(run for claim in CLAIMS for run in claim.list_runs(name))]
        for name in graphs
    }
    results = train_runs(
        graphs, requested_runs, seeds, runs or ROOT / "build/results" / compute_source_digest(), workers
    )
    for name in PAGE_NAMES:
        (output_directory / name).write_text(render_results_page(name, results, seeds))
        print(f"Wrote {output_directory / name}")


if __name__ == "__main__":
    typer.run(main)
