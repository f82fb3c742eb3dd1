"""Reading a large graph from CSV, against `pandas.read_csv` on the same two files."""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from benchmarks.tables import format_markdown_table
from faircore.data.reading import read_graph
from faircore.data.simulate import ID_COLUMN, SimulationParameters, simulate

ROLES = {"id": ID_COLUMN, "label": "loan", "favourable": "approved", "group": "community"}
ID_FORMATS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "row numbers": lambda ids: ids,
    "scattered 12-digit numbers": lambda ids: 10**11 + ids * 899_809,
    "text": lambda ids: "P" + ids.astype(str),
}


def measure_fastest_call(function: Callable[[], object], repeats: int) -> float:
    """Return the minimum wall-clock seconds of `function` over `repeats` calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    """Print one row for each id format."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    nodes, edges = simulate(
        dials=SimulationParameters.model_validate({"size": arguments.people, "links_per_person": 10})
    )
    edges = edges.sample(frac=1, random_state=0)
    print(f"{len(nodes):,} people and {len(edges):,} links\n")
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        paths = Path(directory, "people.csv"), Path(directory, "links.csv")
        for name, form in ID_FORMATS.items():
            nodes.assign(**{ID_COLUMN: form(nodes[ID_COLUMN])}).to_csv(paths[0], index=False)
            edges.apply(form).to_csv(paths[1], index=False)
            pandas_seconds = measure_fastest_call(lambda: list(map(pd.read_csv, paths)), arguments.repeats)
            faircore_seconds = measure_fastest_call(lambda: read_graph(*paths, **ROLES), arguments.repeats)
            metrics = {
                "pandas.read_csv (s)": pandas_seconds,
                "read_graph (s)": faircore_seconds,
                "Ratio": faircore_seconds / pandas_seconds,
            }
            rows.append({"Ids": name} | {title: f"{value:.2f}" for title, value in metrics.items()})
        print(format_markdown_table(rows))


if __name__ == "__main__":
    main()
