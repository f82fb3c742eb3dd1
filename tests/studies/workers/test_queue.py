import pytest

from faircore.studies.spec import StudySpec
from faircore.studies.store import StudyStore
from faircore.studies.workers.queue import FairQueue
from helpers.graphs import build_small_graph


@pytest.fixture
def queue():
    return FairQueue(memory_limit=float("inf"))


@pytest.fixture
def enqueue_study(queue, data_directory):
    def add_study(owner, built_in=False, **spec):
        study = StudyStore(owner=owner).create_study(
            build_small_graph(built_in=built_in), StudySpec(**{"methods": "gcn"} | spec)
        )
        queue.add_study(study)
        return study

    return add_study


def iter_assignments(queue):
    while assignment := queue.take_assignment("worker"):
        yield assignment
        queue.release_assignment(assignment, saved=True)


def test_owners_are_served_round_robin(queue, enqueue_study):
    enqueue_study("ann", seeds=3)
    enqueue_study("ann", seeds=1, methods="gin")
    enqueue_study("ben", seeds=2)
    enqueue_study("cat", seeds=1)
    assert [
        (assignment.study.record.owner, assignment.run.method) for assignment in iter_assignments(queue)
    ] == [
        *[("ann", "gin"), ("ben", "gcn"), ("cat", "gcn")],
        *[("ann", "gcn"), ("ben", "gcn"), ("ann", "gcn"), ("ann", "gcn")],
    ]


def test_position_follows_the_turn_order(queue, enqueue_study):
    studies = [enqueue_study(owner) for owner in ("ann", "ben", "cat")]
    assignment = queue.take_assignment("worker")
    assert [queue.get_position(study) for study in studies] == [0, 1, 2]
    queue.release_assignment(assignment, saved=True)
    queue.take_assignment("worker")
    assert [queue.get_position(study) for study in studies] == [2, 0, 1]


def test_identical_built_in_runs_are_trained_once(queue, enqueue_study):
    for student in range(30):
        enqueue_study(f"student{student}", built_in=True, seeds=2)
    assert [assignment.run.seed for assignment in iter_assignments(queue)] == [0, 1]
    assert queue.jobs == {}


def test_shared_run_is_cancelled_only_when_no_study_needs_it(queue, enqueue_study):
    ann, ben = (enqueue_study(owner, built_in=True) for owner in ("ann", "ben"))
    assignment = queue.take_assignment("worker")
    queue.remove_study(ann)
    assert not assignment.cancelled.is_set()
    queue.remove_study(ben)
    assert assignment.cancelled.is_set()


def test_runs_that_share_stages_stay_on_one_worker(queue, enqueue_study):
    enqueue_study("ann", methods="wod,dfgr", seeds=2, sweeps=["strength"])
    runs_by_worker = {"left": set(), "right": set()}
    while queue.jobs:
        for worker, assignment in [(worker, queue.take_assignment(worker)) for worker in runs_by_worker]:
            runs_by_worker[worker].add((assignment.run.method, assignment.run.seed))
            queue.release_assignment(assignment, saved=True)
    assert runs_by_worker == {"left": {("wod", 0), ("wod", 1)}, "right": {("dfgr", 0), ("dfgr", 1)}}


@pytest.mark.parametrize(("seed_count", "expected_count"), [(3, 6), (4, 1)])
def test_base_strengths_run_first_if_every_seed_stays_cached(
    queue, enqueue_study, seed_count, expected_count
):
    enqueue_study("ann", methods="wod,dfgr", seeds=seed_count, sweeps=["strength"])
    is_swept = [assignment.run.strength is not None for assignment in iter_assignments(queue)]
    assert is_swept.index(True) == expected_count


def test_no_worker_idles_while_runs_wait(queue, enqueue_study):
    enqueue_study("ann", methods="wod", seeds=1, sweeps=["strength"])
    assert queue.take_assignment("left").run != queue.take_assignment("right").run


def test_runs_over_the_memory_limit_are_serialized(queue, enqueue_study):
    queue.memory_limit = 1
    enqueue_study("ann")
    first = queue.take_assignment("left")
    assert queue.take_assignment("right") is None
    queue.release_assignment(first, saved=True)
    assert queue.take_assignment("right").run.seed == 1
