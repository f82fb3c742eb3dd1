"""The worker-side execution of runs, shared by local and cluster workers."""

import logging
import re
from collections.abc import Hashable
from dataclasses import dataclass, field

import psutil
lazy import torch

from faircore.data.graph import Graph
from faircore.errors import InputError
from faircore.methods.estimator import ProgressCallback, StageCache, ignore_progress
from faircore.studies.run import RunSpec, RunSummary
from faircore.studies.storage.serialization import pack_detail
from faircore.studies.workers.process import CallCancelledError
lazy from faircore.studies.execute import execute_run

type RunResult = tuple[RunSummary, bytes | None]
"""A run's summary and, if its status is "done", its packed `RunDetail`."""

OUT_OF_MEMORY_REMEDY = "Try fewer workers, a smaller graph or a machine with more memory."
MAX_CACHED_SEEDS = 3
STAGE_MEMORY_BYTES = 2**30
_TORCH_OUT_OF_MEMORY_PATTERN = re.compile("DefaultCPUAllocator|bad_alloc|bad allocation|out of memory")
"""Torch raises a plain RuntimeError, whose message depends on the platform and the device."""


class TrainingUnavailableError(InputError):
    """No run of the study can succeed on this worker, so the study stops."""


def build_failed_result(run: RunSpec, message: str) -> RunResult:
    """Return the result of a failed run."""
    return RunSummary(spec=run, status="failed", message=message), None


@dataclass
class RunExecutor:
    """Executes runs, with an LRU cache of the stages of the last `MAX_CACHED_SEEDS` seeds."""

    stage_caches: dict[Hashable, StageCache] = field(default_factory=dict)
    baseline_memory: int = 0

    def run(
        self,
        cache_key: str,
        graph: Graph,
        run: RunSpec,
        device: str,
        progress: ProgressCallback = ignore_progress,
    ) -> RunResult:
        """Train `run`, sharing stages within `cache_key`. An exception in the method fails only this run."""
        _check_device(device)
        try:
            stages = self._get_stage_cache((cache_key, run.seed))
            summary, detail = execute_run(graph, run, stages=stages, progress=progress, device=device)
            return summary, pack_detail(detail) if detail else None
        except CallCancelledError:
            raise
        except InputError as error:
            return build_failed_result(run, str(error))
        except Exception as error:
            if isinstance(error, MemoryError) or _TORCH_OUT_OF_MEMORY_PATTERN.search(str(error)):
                self.stage_caches.clear()
                return build_failed_result(run, f"It ran out of memory. {OUT_OF_MEMORY_REMEDY}")
            logging.getLogger(__name__).debug("%s failed", run, exc_info=True)
            return build_failed_result(run, f"It stopped with an error: {type(error).__name__}: {error}")
        finally:
            self._limit_memory()

    def _get_stage_cache(self, key: Hashable) -> StageCache:
        self.stage_caches[key] = self.stage_caches.pop(key, {})
        if len(self.stage_caches) > MAX_CACHED_SEEDS:
            del self.stage_caches[next(iter(self.stage_caches))]
        return self.stage_caches[key]

    def _limit_memory(self) -> None:
        """Clear the caches if resident memory has grown too far. Stages have no size of their own to sum."""
        resident_bytes = psutil.Process().memory_info().rss
        if not self.baseline_memory:
            self.baseline_memory = resident_bytes
        elif resident_bytes > self.baseline_memory + max(STAGE_MEMORY_BYTES, self.baseline_memory // 2):
            self.stage_caches.clear()
            self.baseline_memory = 0


def _check_device(device: str) -> None:
    if device == "cpu":
        return
    try:
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError) as error:
        reason = str(error).splitlines()[0].rstrip(".")
        raise TrainingUnavailableError(
            f"The device “{device}” cannot be used: {reason}. Leave it out to train on the CPU."
        ) from None
