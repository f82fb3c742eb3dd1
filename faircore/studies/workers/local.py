"""A pool worker backed by a child process on this machine."""

import gc
import pkgutil
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from faircore.methods.registry import get_method_card
from faircore.studies.run import RunSpec
from faircore.studies.storage.files import wrap_read_errors
from faircore.studies.study import clear_row_caches, load_graph
from faircore.studies.workers.executor import (
    OUT_OF_MEMORY_REMEDY,
    RunExecutor,
    RunResult,
    build_failed_result,
)
from faircore.studies.workers.process import WorkerCrashedError, WorkerProcess, report_progress
from faircore.studies.workers.queue import Assignment

_PRELOADED_MODULES = ("faircore.studies.execute", "sklearn.ensemble", "sklearn.linear_model")
_executor = RunExecutor()


class LocalWorker:
    """The parent's handle on the child process, in which this module's private functions run."""

    def __init__(self, *, low_priority: bool = False) -> None:
        self.process = WorkerProcess(low_priority=low_priority, on_idle=_clear_caches)

    def warm_up(self, methods: Sequence[str]) -> None:
        self.process.warm_up(_import_methods, tuple(methods))

    def run(self, assignment: Assignment) -> RunResult:
        try:
            return self.process.call(
                _train_run,
                assignment.study.training_paths,
                assignment.run,
                assignment.study.spec.device,
                progress=assignment.record_progress,
                cancelled=assignment.cancelled.is_set,
            )
        except WorkerCrashedError:
            return build_failed_result(
                assignment.run, f"Its worker stopped, perhaps for lack of memory. {OUT_OF_MEMORY_REMEDY}"
            )

    def close(self) -> None:
        self.process.close()


def _train_run(paths: tuple[Path, Path | None, Path | None], run: RunSpec, device: str) -> RunResult:
    _import_method(run.method)
    with wrap_read_errors("The study's data"):
        graph = load_graph(*paths)
    return _executor.run(paths[0].parent.name, graph, run, device, report_progress)


def _clear_caches() -> None:
    """Drop all row-level data, so that an idle worker retains none."""
    _executor.stage_caches.clear()
    clear_row_caches()


def _import_methods(methods: Sequence[str]) -> None:
    for method in methods:
        report_progress("Starting", 0)  # Raises if a request is waiting, which ends the warm-up.
        _import_method(method)


@cache
def _import_method(method: str) -> None:
    """Import a method with garbage collection off, since scanning torch's objects adds 20% to the time."""
    gc.collect()
    gc.disable()
    for name in (*_PRELOADED_MODULES, get_method_card(method).estimator):
        pkgutil.resolve_name(name)
    gc.freeze()
    gc.enable()
