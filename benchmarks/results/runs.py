"""Training the runs behind the results page, each distinct fit once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed

from faircore.data.graph import Graph
from faircore.methods.estimator import StageCache
from faircore.methods.registry import METHODS
from faircore.methods.settings import BackboneName
from faircore.selection.models import ModelResult, pool_runs
from faircore.studies.run import RunSpec, RunSummary
from faircore.studies.spec import parse_method_names
from faircore.studies.storage.files import write_atomically
lazy from faircore.studies.execute import execute_run

PAPERS_BACKBONE: BackboneName = "gcn"
MISSING_SHARES = (0.4, 1.0)


def build_run_spec(
    method: str, missing: float, backbone: BackboneName = "trees", use_proxies: bool = False, **settings: Any
) -> RunSpec:
    """Build a run with the settings that `method` ignores normalised, so that equal fits have equal keys."""
    if METHODS[method].demographics == "none":
        missing, use_proxies = MISSING_SHARES[0], False
    backbone = "trees" if method == "constant" else backbone
    return RunSpec(
        method=method, missing=missing, backbone=backbone, without_clues=not use_proxies, **settings
    )


TABLE_RUNS = [
    build_run_spec(method, missing) for method in parse_method_names("all") for missing in MISSING_SHARES
]
ABLATION_RUNS = [
    build_run_spec(method, missing, use_proxies=use_proxies)
    for missing, use_proxies in ((0.4, False), (1.0, False), (1.0, True))
    for method in ("unconstrained", "wod-paper", "wod", "dfgr-paper", "dfgr", "penalty")
]
"""Each framework with and without our penalty, and the penalty alone."""


@dataclass(frozen=True)
class Results:
    """One graph's finished runs, pooled over seeds, by the key of their first seed."""

    graph: Graph
    models: dict[str, ModelResult]

    def __getitem__(self, run: RunSpec) -> ModelResult | None:
        """Return None for a run that was skipped on every seed."""
        return self.models.get(run.key)


def train_runs(
    graphs: Mapping[str, Graph],
    requested_runs: Mapping[str, list[RunSpec]],
    seed_count: int,
    directory: Path,
    workers: int,
) -> dict[str, Results]:
    """Train what `directory` lacks. A worker takes a whole seed of a graph, so that its runs share stages."""
    jobs = [
        (name, seed)
        for seed in range(seed_count)
        for name in sorted(graphs, key=lambda n: -graphs[n].node_count)
    ]
    trained = Parallel(workers, return_as="generator")(
        delayed(_train_seed)(graphs[name], requested_runs[name], seed, directory) for name, seed in jobs
    )
    summaries: dict[str, list[RunSummary]] = {name: [] for name in graphs}
    for (name, seed), finished in zip(jobs, trained, strict=True):
        print(f"{name}, seed {seed}: {len(finished)} runs", flush=True)
        summaries[name] += finished
    return {
        name: Results(graphs[name], {_with_seed(model.spec, 0).key: model for model in pool_runs(finished)})
        for name, finished in summaries.items()
    }


def _train_seed(
    graph: Graph, requested_runs: Iterable[RunSpec], seed: int, directory: Path
) -> list[RunSummary]:
    directory = directory / graph.fingerprint[:16]
    directory.mkdir(parents=True, exist_ok=True)
    stages: StageCache = {}
    paths = {directory / f"{run.key}.json": run for run in (_with_seed(run, seed) for run in requested_runs)}
    for path, run in paths.items():
        if not path.exists():
            write_atomically(path, execute_run(graph, run, stages=stages)[0].model_dump_json().encode())
    return [RunSummary.model_validate_json(path.read_bytes()) for path in paths]


def _with_seed(run: RunSpec, seed: int) -> RunSpec:
    return run.model_copy(update={"seed": seed})
