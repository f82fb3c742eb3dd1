import itertools
import pickle
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

import pytest

import faircore
from faircore.studies.spec import StudySpec
from helpers.graphs import build_small_graph
from helpers.server import find_free_port, is_listening, wait_until
from helpers.studies import create_trained_study, dump_summaries

distributed = pytest.importorskip("distributed")
LOOPBACK_OPTIONS = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two workers, each its own process."""
    with ExitStack() as stack:

        def start_dask(*arguments):
            process = stack.enter_context(
                subprocess.Popen([sys.executable, "-m", "dask", *arguments, *LOOPBACK_OPTIONS])
            )
            stack.callback(process.kill)
            return process

        port = find_free_port()
        address = f"tcp://127.0.0.1:{port}"
        start_dask("scheduler", "--port", str(port), "--idle-timeout", "120s")
        options = ("--nthreads=1", "--no-nanny", "--death-timeout=60", f"--local-directory={tmp_path}")
        workers = [start_dask("worker", address, *options) for _ in range(2)]
        wait_until(lambda: is_listening(port))
        client = stack.enter_context(distributed.Client(address, set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        yield client, workers


def test_cluster_matches_local_results_despite_a_killed_worker(cluster, tmp_path, monkeypatch):
    client, workers = cluster
    address, graph = client.scheduler.address, build_small_graph()
    spec = {"methods": "gcn,dfgr", "seeds": 2}
    assert dump_summaries(faircore.compare(graph, **spec, missing=0.4, scheduler=address)) == dump_summaries(
        create_trained_study(tmp_path, graph, StudySpec(**spec))
    )
    assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    save_counter, save_run = itertools.count(1), faircore.Study.save_run

    def save_and_kill_worker(*arguments):
        save_run(*arguments)
        if next(save_counter) == 3:
            workers[0].kill()

    monkeypatch.setattr(faircore.Study, "save_run", save_and_kill_worker)
    spec = {"methods": "gcn,gin", "seeds": 4}
    remote = faircore.compare(graph, **spec, missing=0.4, scheduler=address)
    assert workers[0].poll() is not None
    assert dump_summaries(remote) == dump_summaries(create_trained_study(tmp_path, graph, StudySpec(**spec)))
    (plugins,) = client.run(lambda dask_worker: list(dask_worker.plugins)).values()
    assert not any(name.startswith("faircore") for name in plugins)


def test_graph_plugin_omits_source_columns():
    from faircore.studies.workers.cluster import GraphPlugin

    graph = replace(build_small_graph(), table="Ada Lovelace")
    assert b"Lovelace" not in pickle.dumps(GraphPlugin(graph))


def test_unreachable_scheduler_raises_input_error(monkeypatch):
    monkeypatch.setattr("faircore.studies.workers.cluster.CONNECT_TIMEOUT_SECONDS", 0.1)
    address = f"tcp://127.0.0.1:{find_free_port()}"
    with pytest.raises(faircore.InputError, match=f"No Dask scheduler answers at {address}"):
        faircore.compare(build_small_graph(), "constant", scheduler=address)
