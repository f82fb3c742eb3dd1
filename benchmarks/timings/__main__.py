"""Time every feature on 400, 30,000 and 300,000 people and on DBLP: python -m benchmarks.timings

FAIRCORE_DATA must name a directory of real graphs.
"""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.tables import format_markdown_table
from benchmarks.timings import interfaces
from benchmarks.timings.fits import FitCost, measure_fit
from benchmarks.timings.samples import get_dblp_sample, write_simulated_sample
from faircore.studies.spec import parse_method_names

SIZES = (400, 30_000, 300_000)
MILLION = 1_000_000


def format_growth(small: FitCost, large: FitCost) -> str:
    """Format the ratios of time and of memory, `large` over `small`."""
    return f"{large.seconds / small.seconds:.1f} / {large.added_bytes / max(small.added_bytes, 1):.1f}"


def main(
    million: Annotated[bool, typer.Option(help="Instead, fit both frameworks to a million people.")] = False,
) -> None:
    """Print the table."""
    with tempfile.TemporaryDirectory() as directory:
        print(
            format_markdown_table((measure_million_nodes if million else measure_features)(Path(directory)))
        )


def measure_features(directory: Path) -> list[dict[str, str]]:
    """Time each feature on each sample, and each method's growth between the two largest sizes."""
    samples = [*(write_simulated_sample(size, directory) for size in SIZES), get_dblp_sample()]
    methods = [name for name in parse_method_names("all") if name != "constant"]
    columns, costs = {}, []
    interfaces.measure_python(samples[0], interfaces.Timings())  # Pays for the imports.
    for sample in samples:
        columns[sample.name] = timings = interfaces.Timings()
        interfaces.measure_python(sample, timings)
        graph = sample.read()
        costs.append({f"Python: fit `{method}`": measure_fit(graph, method) for method in methods})
        timings |= {feature: cost.seconds for feature, cost in costs[-1].items()}
        interfaces.measure_command_line(sample, timings, directory)
        interfaces.measure_browser(sample, timings, directory)
    return [
        {"Work": feature}
        | {name: f"{timings[feature]:.2f}" for name, timings in columns.items()}
        | {
            "Growth: time / memory": format_growth(costs[1][feature], costs[2][feature])
            if feature in costs[0]
            else ""
        }
        for feature in columns[samples[0].name]
    ]


def measure_million_nodes(directory: Path) -> list[dict[str, str]]:
    """Measure time and peak process memory for each framework."""
    graph = write_simulated_sample(MILLION, directory).read()
    size = f"{graph.node_count:,} people, {graph.edges.shape[1]:,} links"
    costs = {method: measure_fit(graph, method) for method in ("wod", "dfgr")}
    return [
        {
            size: f"`{method}`",
            "Seconds": f"{cost.seconds:.0f}",
            "Peak memory (GB)": f"{cost.peak_bytes / 1e9:.1f}",
        }
        for method, cost in costs.items()
    ]


if __name__ == "__main__":
    typer.run(main)
