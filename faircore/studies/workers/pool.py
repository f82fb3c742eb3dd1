"""A fixed set of workers that trains queued studies and saves each run as it ends."""

import atexit
import logging
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Protocol, Self

import psutil
from joblib import cpu_count

from faircore.errors import InputError
from faircore.studies.run import RunSpec
from faircore.studies.storage.files import lock_store, wrap_write_errors
from faircore.studies.study import Study
from faircore.studies.workers.executor import RunResult
from faircore.studies.workers.local import LocalWorker
from faircore.studies.workers.process import CallCancelledError
from faircore.studies.workers.queue import Assignment, FairQueue

BYTES_PER_WORKER = 2**30
USABLE_MEMORY_FRACTION = 0.75
PROGRESS_INTERVAL_SECONDS = 0.2


class Worker(Protocol):
    """Trains one run at a time."""

    def warm_up(self, methods: Sequence[str]) -> None:
        """Start importing `methods`, without waiting."""

    def run(self, assignment: Assignment) -> RunResult:
        """Train the run, or raise `CallCancelledError` soon after `assignment.cancelled` is set."""

    def close(self) -> None:
        """Release the worker's resources."""


@dataclass(frozen=True)
class StudyProgress:
    """A snapshot of a study's training.

    Attributes
    ----------
    ended_count, run_count
        The number of done, skipped or failed runs, and of all runs.
    is_active
        Whether the study is queued or training.
    running
        Each run in progress, with its stage and the fraction of that stage completed.
    queue_position
        The owner's position in the queue: 1 is next, and 0 is not waiting.
    error
        Why the whole study stopped, such as a full disk.
    """

    ended_count: int
    run_count: int
    is_active: bool
    running: tuple[tuple[RunSpec, str, float], ...] = ()
    queue_position: int = 0
    error: str = ""


type StudyProgressCallback = Callable[[StudyProgress], None]


class WorkerPool:
    """Runs one thread per worker, local or remote, that takes assignments from a shared `FairQueue`."""

    def __init__(self, workers: Sequence[Worker], memory_limit: float = float("inf")) -> None:
        self.workers = workers
        self._queue = FairQueue(memory_limit)
        self._condition = threading.Condition()
        self._errors: dict[str, str] = {}
        self._is_closed = False
        for worker in workers:
            threading.Thread(target=self._process_assignments, args=(worker,), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def warm_up(self, methods: Sequence[str], worker_count: int | None = None) -> None:
        """Have the first `worker_count` workers, by default all, import `methods` in the background."""
        for worker in self.workers[:worker_count]:
            worker.warm_up(methods)

    def submit(self, study: Study) -> None:
        """Queue the unfinished and failed runs of `study`."""
        with self._condition:
            self._errors.pop(study.id, None)
            if study.id not in self._queue.jobs:
                study.discard_failed_runs()
            self._queue.add_study(study)
            self._condition.notify_all()

    def cancel_study(self, study: Study) -> None:
        """Stop training `study`. Its ended runs stay saved."""
        with self._condition:
            self._queue.remove_study(study)
            self._condition.notify_all()

    def get_progress(self, study: Study) -> StudyProgress:
        """Return the current progress of `study`."""
        run_count = len(study.runs_by_key)
        with self._condition:
            if job := self._queue.jobs.get(study.id):
                return StudyProgress(
                    run_count - len(job.remaining),
                    run_count,
                    is_active=True,
                    running=tuple(
                        (assignment.run, assignment.stage, assignment.fraction)
                        for assignment in self._queue.list_assignments(study)
                    ),
                    queue_position=self._queue.get_position(study),
                )
        return StudyProgress(
            len(study.list_saved_summaries()),
            run_count,
            is_active=False,
            error=self._errors.get(study.id, ""),
        )

    def train_study(self, study: Study, progress_callback: StudyProgressCallback | None = None) -> Study:
        """Train `study` and wait, calling `progress_callback` periodically. An interrupt cancels it."""
        self.submit(study)
        try:
            while True:
                with self._condition:
                    self._condition.wait_for(
                        lambda: study.id not in self._queue.jobs, PROGRESS_INTERVAL_SECONDS
                    )
                progress = self.get_progress(study)
                if progress_callback:
                    progress_callback(progress)
                if progress.error:
                    raise InputError(progress.error)
                if not progress.is_active:
                    return study
        finally:
            self.cancel_study(study)

    def close(self) -> None:
        """Cancel every study and close the workers."""
        with self._condition:
            self._is_closed = True
            for job in list(self._queue.jobs.values()):
                self._queue.remove_study(job.study)
            self._condition.notify_all()
        for worker in self.workers:
            worker.close()

    def _process_assignments(self, worker: Worker) -> None:
        while assignment := self._wait_for_assignment(worker):
            self._release_assignment(assignment, *_run_assignment(worker, assignment))
            del assignment  # The reference would keep a temporary store alive while this thread waits.

    def _wait_for_assignment(self, worker: Worker) -> Assignment | None:
        with self._condition:
            while not self._is_closed:
                if assignment := self._queue.take_assignment(worker):
                    return assignment
                self._condition.wait()
            return None

    def _release_assignment(self, assignment: Assignment, saved: bool, error: str) -> None:
        with self._condition:
            self._queue.release_assignment(assignment, saved=saved)
            if error and not assignment.cancelled.is_set():
                self._errors[assignment.study.id] = error
                self._queue.remove_study(assignment.study)
            self._condition.notify_all()


def _run_assignment(worker: Worker, assignment: Assignment) -> tuple[bool, str]:
    """Train and save a run. Return whether it was saved, and an error message if the study must stop."""
    try:
        _save_result(assignment.study, worker.run(assignment))
    except CallCancelledError:
        return False, ""
    except InputError as error:
        return False, str(error)
    except Exception as error:
        logging.getLogger(__name__).exception("Training stopped")
        return False, f"Training stopped: {type(error).__name__}: {error}. Finished runs are saved."
    return True, ""


def _save_result(study: Study, result: RunResult) -> None:
    with wrap_write_errors(f"A finished run (in {study.directory})"), lock_store(study.directory):
        if not study.record_path.exists():
            raise InputError(f"“{study.name}” was deleted while it was training.")
        study.save_run(*result)


def get_worker_count() -> int:
    """Return FAIRCORE_WORKERS if set, or else the core count limited by `BYTES_PER_WORKER`."""
    if setting := os.environ.get("FAIRCORE_WORKERS"):
        if not setting.isdecimal() or not int(setting):
            raise InputError(f"FAIRCORE_WORKERS must be a whole number from 1, not “{setting}”.")
        return int(setting)
    return max(1, min(cpu_count(), int(_get_memory_limit() // BYTES_PER_WORKER)))


def create_local_pool(worker_count: int | None = None, *, low_priority: bool = False) -> WorkerPool:
    """Create a pool of local processes, which start on first use."""
    if worker_count is not None and worker_count < 1:
        raise InputError(f"`workers` must be at least 1, not {worker_count}.")
    workers = [LocalWorker(low_priority=low_priority) for _ in range(worker_count or get_worker_count())]
    return WorkerPool(workers, _get_memory_limit())


@cache
def get_shared_pool(worker_count: int | None) -> WorkerPool:
    """Return the local pool of this size that stays warm until the program exits."""
    pool = create_local_pool(worker_count)
    atexit.register(pool.close)
    return pool


def _get_memory_limit() -> float:
    return USABLE_MEMORY_FRACTION * psutil.virtual_memory().total
