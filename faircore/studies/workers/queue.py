"""The scheduling policy: which run is next, and on which worker. `WorkerPool` provides the locking."""

import itertools
import threading
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path

from faircore.methods.registry import get_method_card
from faircore.studies.run import RunSpec
from faircore.studies.study import Study
from faircore.studies.workers.executor import MAX_CACHED_SEEDS

type AssignmentId = tuple[Path, str]
"""A cache directory and a run key. Studies that request an identical run share its assignment."""

# A rough upper bound on a fit's memory, used only to keep large fits from running concurrently.
BYTES_PER_ROW = 4000
BYTES_PER_CELL = 40
BYTES_PER_EDGE = 200


@dataclass(eq=False)
class Assignment:
    """A run in progress on a worker, with its current `stage` and the `fraction` of that stage completed."""

    study: Study
    run: RunSpec
    stage: str = "Starting"
    fraction: float = 0.0
    cancelled: threading.Event = field(default_factory=threading.Event)

    @property
    def id(self) -> AssignmentId:
        return self.study.cache_directory, self.run.key

    def record_progress(self, stage: str, fraction: float) -> None:
        self.stage, self.fraction = stage, fraction


@dataclass(eq=False)
class Job:
    """A queued study. `stage_workers` maps a seed or stage key to the last worker that was given it."""

    study: Study
    remaining: dict[AssignmentId, RunSpec]
    stage_workers: dict[Hashable, object] = field(default_factory=dict)

    @property
    def owner(self) -> str:
        return self.study.record.owner


class FairQueue:
    """Serves owners round-robin, one run at a time, so that a large sweep does not starve other owners."""

    def __init__(self, memory_limit: float) -> None:
        self.memory_limit = memory_limit
        self.jobs: dict[str, Job] = {}
        self.running: dict[AssignmentId, Assignment] = {}
        self._last_turns: dict[str, int] = {}
        self._turn_counter = itertools.count(1)

    def add_study(self, study: Study) -> None:
        """Queue the unfinished runs of `study`, or update its job if it is already queued."""
        remaining = {(study.cache_directory, run.key): run for run in study.list_unfinished_runs()}
        if remaining:
            job = self.jobs.setdefault(study.id, Job(study, remaining))
            job.study, job.remaining = study, remaining

    def remove_study(self, study: Study) -> None:
        """Dequeue `study`, and cancel the running assignments that no other study needs."""
        self.jobs.pop(study.id, None)
        for assignment_id, assignment in self.running.items():
            if not any(assignment_id in job.remaining for job in self.jobs.values()):
                assignment.cancelled.set()

    def take_assignment(self, worker: object) -> Assignment | None:
        """Return the next assignment for `worker`, or None if it must wait."""
        for job in self._sort_jobs():
            waiting_runs = [
                run for assignment_id, run in job.remaining.items() if assignment_id not in self.running
            ]
            if not waiting_runs:
                continue
            if not self._has_memory_for(job.study):
                return None
            run = min(
                waiting_runs, key=lambda run: (_rank_urgency(job, run), *_rank_affinity(job, run, worker))
            )
            job.stage_workers[_get_stage_key(run)] = job.stage_workers[run.seed] = worker
            self._last_turns[job.owner] = next(self._turn_counter)
            assignment = Assignment(job.study, run)
            self.running[assignment.id] = assignment
            return assignment
        return None

    def release_assignment(self, assignment: Assignment, *, saved: bool) -> None:
        """End an assignment. Unless it was `saved`, its run stays queued for the studies that need it."""
        del self.running[assignment.id]
        if saved:
            for job in self.jobs.values():
                job.remaining.pop(assignment.id, None)
            self.jobs = {study_id: job for study_id, job in self.jobs.items() if job.remaining}

    def list_assignments(self, study: Study) -> list[Assignment]:
        """Return the running assignments that `study` needs."""
        job = self.jobs.get(study.id)
        return [
            assignment
            for assignment_id, assignment in self.running.items()
            if job and assignment_id in job.remaining
        ]

    def get_position(self, study: Study) -> int:
        """Return the owner's position among the waiting owners: 1 is next, and 0 is not waiting."""
        if study.id not in self.jobs or self.list_assignments(study):
            return 0
        owners = dict.fromkeys(job.owner for job in self._sort_jobs() if not self.list_assignments(job.study))
        return list(owners).index(study.record.owner) + 1

    def _sort_jobs(self) -> list[Job]:
        """Order jobs by the owner's running count, last turn and arrival, and then by remaining runs."""
        running_counts = Counter(assignment.study.record.owner for assignment in self.running.values())
        owners = dict.fromkeys(job.owner for job in self.jobs.values())
        arrival_order = {owner: index for index, owner in enumerate(owners)}
        return sorted(
            self.jobs.values(),
            key=lambda job: (
                running_counts[job.owner],
                self._last_turns.get(job.owner, 0),
                arrival_order[job.owner],
                len(job.remaining),
            ),
        )

    def _has_memory_for(self, study: Study) -> bool:
        used_bytes = sum(_estimate_memory(assignment.study) for assignment in self.running.values())
        return not self.running or used_bytes + _estimate_memory(study) <= self.memory_limit


def _estimate_memory(study: Study) -> int:
    record = study.record
    row_bytes = BYTES_PER_ROW + BYTES_PER_CELL * record.feature_count
    return record.row_count * row_bytes + record.edge_count * BYTES_PER_EDGE


def _get_stage_key(run: RunSpec) -> Hashable:
    """Return a key that is equal for runs that share their expensive stages."""
    card = get_method_card(run.method)
    visible_groups = None if card.demographics == "none" else (run.missing, run.reason)
    return run.seed, card.ablation_of or card.name, visible_groups


def _rank_urgency(job: Job, run: RunSpec) -> int:
    """Return a sort key for a strength sweep: seed 0's base runs, the other base runs, then the rest.

    A model can be named once the first of these end. With over `MAX_CACHED_SEEDS` seeds all runs rank
    equally, because the stages that a sweep shares would be evicted before it began.
    """
    spec = job.study.spec
    if "strength" not in spec.sweeps or spec.seeds > MAX_CACHED_SEEDS:
        return 0
    return 2 if spec.is_swept_strength(run) else min(run.seed, 1)


def _rank_affinity(job: Job, run: RunSpec, worker: object) -> tuple[int, int]:
    """Return a sort key: stages cached on `worker` first, then uncomputed ones, then another worker's."""
    ranks = {worker: 0, None: 1}
    stage_worker, seed_worker = job.stage_workers.get(_get_stage_key(run)), job.stage_workers.get(run.seed)
    return ranks.get(stage_worker, 2), ranks.get(seed_worker, 2)
