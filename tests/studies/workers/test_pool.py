import itertools
import os
import queue
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

from faircore.errors import InputError
from faircore.methods.estimator import FitContext
from faircore.methods.reference import Gcn
from faircore.studies.spec import StudySpec
from faircore.studies.store import StudyStore
from faircore.studies.workers import executor
from faircore.studies.workers.pool import WorkerPool, create_local_pool, get_worker_count
from helpers.graphs import build_small_graph
from helpers.server import wait_until
from helpers.studies import ThreadWorker, create_trained_study, dump_summaries, train_in_process

SWEEP = StudySpec(methods="gcn", seeds=4, sweeps=["missing"], shares=[1], reasons=["random"])


@pytest.fixture(scope="module")
def expected_summaries(tmp_path_factory):
    return dump_summaries(
        create_trained_study(tmp_path_factory.mktemp("uninterrupted"), build_small_graph(), SWEEP)
    )


@pytest.fixture(scope="module")
def pool():
    with create_local_pool(1) as local_pool:
        yield local_pool


@pytest.fixture
def suspended_sweep(pool, tmp_path, monkeypatch):
    """A sweep whose worker is suspended in its third run, and that worker's process."""
    (worker,) = pool.workers
    call_counter, run, suspended = itertools.count(1), worker.run, queue.SimpleQueue()

    def run_with_third_suspended(assignment):
        if next(call_counter) == 3:
            psutil.Process(worker.process.pid).suspend()
            suspended.put(psutil.Process(worker.process.pid))
        return run(assignment)

    monkeypatch.setattr(worker, "run", run_with_third_suspended)
    pool.submit(study := StudyStore(tmp_path).create_study(build_small_graph(), SWEEP))
    process = suspended.get(timeout=120)
    yield study, process
    with suppress(psutil.NoSuchProcess):
        process.kill()


def test_killed_worker_fails_one_run_and_resume_retrains_it(pool, suspended_sweep, expected_summaries):
    study, process = suspended_sweep
    before = study.summaries()
    process.kill()
    wait_until(lambda: not pool.get_progress(study).is_active)
    (failed,) = [summary for summary in study.summaries() if summary.status != "done"]
    assert "worker stopped" in failed.message
    assert all(summary in study.summaries() for summary in before)
    assert dump_summaries(pool.train_study(study)) == expected_summaries


def test_cancel_kills_an_unresponsive_worker(pool, suspended_sweep, expected_summaries):
    study, process = suspended_sweep
    pool.cancel_study(study)
    wait_until(lambda: not process.is_running())
    assert len(study.summaries()) == 2
    assert dump_summaries(pool.train_study(study)) == expected_summaries


def test_cancel_keeps_a_responsive_worker(pool, tmp_path, monkeypatch):
    monkeypatch.setattr("faircore.studies.workers.process.CANCEL_GRACE_SECONDS", 120)
    large_study = StudyStore(tmp_path).create_study(build_small_graph(30_000), StudySpec(methods="wod"))
    pool.submit(large_study)
    wait_until(lambda: any(0 < fraction < 0.5 for _, _, fraction in pool.get_progress(large_study).running))
    pid = pool.workers[0].process.pid
    pool.cancel_study(large_study)
    assert pool.train_study(
        StudyStore(tmp_path).create_study(build_small_graph(), StudySpec(methods="constant"))
    ).is_complete
    assert pool.workers[0].process.pid == pid
    assert not large_study.is_complete


def test_unavailable_device_stops_the_study(pool, tmp_path):
    study = StudyStore(tmp_path).create_study(build_small_graph(), StudySpec(methods="gcn", device="cuda:99"))
    with pytest.raises(InputError, match="“cuda:99” cannot be used"):
        pool.train_study(study)
    assert study.summaries() == []


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's always-full device")
@pytest.mark.parametrize("writes_left", [6, 7])
def test_full_disk_keeps_finished_runs(tmp_path, monkeypatch, expected_summaries, writes_left):
    study = StudyStore(tmp_path).create_study(build_small_graph(), SWEEP)
    write_counter, make_file = itertools.count(1), tempfile.mkstemp

    def make_file_on_full_disk(**options):
        descriptor, name = make_file(**options)
        if next(write_counter) > writes_left:
            with Path("/dev/full").open("wb") as full_device:
                os.dup2(full_device.fileno(), descriptor)
        return descriptor, name

    with monkeypatch.context() as patch:
        patch.setattr(tempfile, "mkstemp", make_file_on_full_disk)
        with pytest.raises(InputError, match="No space left on device"):
            train_in_process(study)
        with pytest.raises(InputError, match="No space left on device"):
            StudyStore(tmp_path).create_study(build_small_graph(seed=1), SWEEP)
        assert dump_summaries(StudyStore(tmp_path).mark_opened(study.id)) == expected_summaries[:3]
    assert not list(tmp_path.rglob(".partial*"))
    assert dump_summaries(train_in_process(study)) == expected_summaries


@pytest.mark.parametrize(
    ("fail", "message"),
    [
        (lambda *_: np.empty(2**55), "It ran out of memory"),
        (lambda *_: torch.empty(2**55), "It ran out of memory"),
        (lambda *_: 1 / 0, "ZeroDivision"),
    ],
)
def test_failed_or_skipped_run_does_not_affect_others(tmp_path, monkeypatch, fail, message):
    monkeypatch.setattr(Gcn, "fit", fail)
    graph = replace(build_small_graph(), groups=np.full(200, -1, np.int16))
    gcn, dfgr, constant = create_trained_study(
        tmp_path, graph, StudySpec(methods="gcn,dfgr,constant", seeds=1)
    ).summaries()
    assert (gcn.status, dfgr.status, constant.status) == ("failed", "skipped", "done")
    assert message in gcn.message
    assert "recorded" in dfgr.message


def test_study_deleted_during_training_is_not_written_back(tmp_path, monkeypatch):
    store = StudyStore(tmp_path)
    sibling_study = store.create_study(build_small_graph(), StudySpec(methods="constant"))
    study, fit = store.create_study(build_small_graph(), SWEEP), Gcn.fit
    monkeypatch.setattr(Gcn, "fit", lambda *arguments: store.delete_study(study.id) or fit(*arguments))
    with pytest.raises(InputError, match="deleted while it was training"):
        train_in_process(study)
    assert list(sibling_study.cache_directory.iterdir()) == [sibling_study.graph_path]


def test_sweep_computes_each_stage_once(tmp_path, monkeypatch):
    computed, get_or_compute = [], FitContext.get_or_compute

    def record_computation(context, key, compute, **options):
        return get_or_compute(
            context, key, lambda: computed.append((context.data_key, key)) or compute(), **options
        )

    monkeypatch.setattr(FitContext, "get_or_compute", record_computation)
    worker = ThreadWorker()
    with WorkerPool([worker]) as pool:
        pool.train_study(StudyStore(tmp_path).create_study(build_small_graph(), SWEEP))
    assert len(worker.executed_runs) == 8
    assert 0 < len(computed) == len(set(computed))
    assert len(worker.executor.stage_caches) == executor.MAX_CACHED_SEEDS


def test_stage_caches_are_cleared_when_memory_grows(tmp_path):
    worker = executor.RunExecutor(baseline_memory=-executor.STAGE_MEMORY_BYTES)
    worker.run("cache_key", build_small_graph(), SWEEP.list_runs()[0], "cpu")
    assert worker.stage_caches == {}


def test_worker_count_is_read_from_the_environment(monkeypatch):
    monkeypatch.setenv("FAIRCORE_WORKERS", "3")
    assert get_worker_count() == 3
    monkeypatch.setenv("FAIRCORE_WORKERS", "none")
    with pytest.raises(InputError, match="FAIRCORE_WORKERS"):
        get_worker_count()
