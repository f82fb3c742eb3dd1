"""A dashboard server on loopback, for browser tests and benchmarks."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

STARTUP_TIMEOUT_SECONDS = 120
NO_WARM_UP_COMMAND = (
    sys.executable,
    "-c",
    "from faircore.cli import main; from faircore.studies.workers.process import WorkerProcess\n"
    "WorkerProcess.warm_up = lambda *_: None; main()",
)
"""A `command` for a server that trains nothing. Its workers start on first use, so none imports torch."""


class DashboardServer(NamedTuple):
    url: str
    process: subprocess.Popen
    data_directory: Path

    def list_training_workers(self) -> list[psutil.Process]:
        """Return the child processes whose environment is that of a training worker, oldest first."""
        children = psutil.Process(self.process.pid).children(recursive=True)
        workers = [child for child in children if "MALLOC_MMAP_MAX_" in child.environ()]
        return sorted(workers, key=psutil.Process.create_time)

    @contextmanager
    def suspend_training(self) -> Iterator[None]:
        """Suspend the training workers, so that no run ends in the block."""
        workers = self.list_training_workers()
        for worker in workers:
            worker.suspend()
        try:
            yield
        finally:
            for worker in workers:
                worker.resume()


def wait_until(condition: Callable[[], object], timeout_seconds: float = 120) -> object:
    """Return the first truthy value of `condition()`."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition is still false after {timeout_seconds} s"
        time.sleep(0.02)
    return value


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serve_dashboard(
    data_directory: Path,
    *options: str,
    port: int | None = None,
    command: Sequence[str | Path] = (sys.executable, "-m", "faircore"),
    streamlit_app: Path | None = None,
) -> Iterator[DashboardServer]:
    """Run `faircore dashboard` on `data_directory`, or `streamlit run` on `streamlit_app`."""
    port = port or find_free_port()
    command = [*command, "dashboard", f"--port={port}", "--no-browser"]
    if streamlit_app:
        command = [sys.executable, "-m", "streamlit", "run", streamlit_app]
        command += [f"--server.port={port}", "--server.headless=true"]
    process = subprocess.Popen(
        [*command, *options],
        env=os.environ
        | {"FAIRCORE_HOME": str(data_directory), "STREAMLIT_CLIENT_SHOW_ERROR_DETAILS": "full"},
        stdout=subprocess.DEVNULL,
    )
    try:
        wait_until(lambda: process.poll() is not None or is_listening(port), STARTUP_TIMEOUT_SECONDS)
        assert process.poll() is None, "the dashboard did not start"
        yield DashboardServer(f"http://127.0.0.1:{port}", process, data_directory)
    finally:
        process.kill()
        process.wait()
