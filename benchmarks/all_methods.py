"""One seed of every method on Credit, in steps of PyG's stock GCN: python -m benchmarks.all_methods"""

import time

from benchmarks.stock import measure_stock_step
from benchmarks.tables import format_markdown_table
from faircore.data.datasets import load_dataset
from faircore.methods.registry import METHODS
from faircore.studies.execute import execute_run
from faircore.studies.run import RunSpec
from faircore.studies.spec import parse_method_names


def main() -> None:
    """Run the methods one after another, sharing no stage, and print each duration."""
    graph = load_dataset("credit")
    step_seconds, seconds = measure_stock_step(graph), {}
    for method in parse_method_names("all"):
        start = time.perf_counter()
        summary, _ = execute_run(graph, RunSpec(method=method))
        assert summary.status == "done", summary.message
        seconds[METHODS[method].title] = time.perf_counter() - start
    seconds[f"All {len(seconds)}"] = sum(seconds.values())
    print(
        format_markdown_table(
            {"Method": name, "Seconds": f"{duration:.2f}", "Stock steps": f"{duration / step_seconds:.0f}"}
            for name, duration in seconds.items()
        )
    )
    print(f"\nOne stock step takes {1000 * step_seconds:.0f} ms.")


if __name__ == "__main__":
    main()
