"""Pool workers backed by a Dask cluster. Only the client machine accesses the store."""

import secrets
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from distributed import Client, KilledWorker, WorkerPlugin, get_worker

from faircore.data.graph import Graph
from faircore.errors import InputError
from faircore.studies.provenance import compute_source_digest
from faircore.studies.run import RunSpec
from faircore.studies.workers.executor import (
    OUT_OF_MEMORY_REMEDY,
    RunExecutor,
    RunResult,
    TrainingUnavailableError,
    build_failed_result,
)
from faircore.studies.workers.process import CallCancelledError
from faircore.studies.workers.queue import Assignment

CONNECT_TIMEOUT_SECONDS = 10
WORKER_TIMEOUT_SECONDS = 120
_executor_lock = threading.Lock()
"""Serializes the threads of one Dask worker, which share a `RunExecutor`."""


class GraphPlugin(WorkerPlugin):
    """Carries the graph. Dask sends a plugin once to each worker, including any that replaces a dead one."""

    def __init__(self, graph: Graph) -> None:
        self.graph = replace(graph, table=None)  # The source columns never leave the client machine.
        self.executor = RunExecutor()
        self.source_digest = compute_source_digest()


def train_remotely(plugin_name: str, run: RunSpec, device: str) -> RunResult:
    """Execute `run` on the current Dask worker, with the graph in the plugin `plugin_name`."""
    plugin = get_worker().plugins[plugin_name]
    assert isinstance(plugin, GraphPlugin)
    if plugin.source_digest != compute_source_digest():
        raise TrainingUnavailableError(
            "The cluster has another version of faircore. Install the same one everywhere."
        )
    with _executor_lock:
        return plugin.executor.run(plugin_name, plugin.graph, run, device)


@dataclass(eq=False)
class ClusterWorker:
    """Submits runs to the Dask worker at `address`, so that they share stages. Dask reassigns if it dies."""

    client: Client
    address: str
    plugin_name: str

    def warm_up(self, methods: Sequence[str]) -> None:
        """Do nothing, since a cluster's workers are already running."""

    def run(self, assignment: Assignment) -> RunResult:
        assignment.record_progress("On the cluster", 0)
        future = self.client.submit(
            train_remotely,
            self.plugin_name,
            assignment.run,
            assignment.study.spec.device,
            workers=[self.address],
            allow_other_workers=True,
            pure=False,
        )
        while not assignment.cancelled.is_set():
            try:
                return future.result(timeout=1)
            except TimeoutError:
                continue
            except KilledWorker:
                return build_failed_result(
                    assignment.run, f"It stopped every worker that tried it. {OUT_OF_MEMORY_REMEDY}"
                )
        future.cancel()
        raise CallCancelledError

    def close(self) -> None:
        """Do nothing, since the user manages the cluster."""


@contextmanager
def connect_cluster(scheduler: str, graph: Graph) -> Iterator[list[ClusterWorker]]:
    """Yield the current workers of `scheduler`. Each holds `graph` until the block exits."""
    try:
        client = Client(scheduler, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler}. Check the address that “dask scheduler” printed."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
        except TimeoutError:
            raise InputError(
                f"The scheduler has no workers. Start one with: dask worker {scheduler}"
            ) from None
        plugin_name = f"faircore-{secrets.token_hex(8)}"
        client.register_plugin(GraphPlugin(graph), name=plugin_name)
        try:
            yield [ClusterWorker(client, address, plugin_name) for address in client.nthreads()]
        finally:
            with suppress(OSError):  # The scheduler has exited, and the plugin with it.
                client.unregister_worker_plugin(plugin_name)
