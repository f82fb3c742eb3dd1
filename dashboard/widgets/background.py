"""Worker processes for imports and computation that would stall every session."""

import threading
import time
from collections.abc import Callable
from typing import Any, Literal

import streamlit as st

from faircore.inspection.projection import warm_up_umap
from faircore.studies.workers.process import CallCancelledError, WorkerCrashedError, WorkerProcess

TIMEOUT_SECONDS = 300

type WorkerName = Literal["maps", "network"]
"""The network analysis has its own worker, so that it never waits for UMAP to compile."""

_workers = {name: (WorkerProcess(low_priority=True), threading.Lock()) for name in ("maps", "network")}


def start_worker() -> None:
    """Start the "maps" worker and warm up UMAP in it. Workers exit with the server."""
    _workers["maps"][0].warm_up(warm_up_umap)


def run_in_worker[T](name: WorkerName, function: Callable[..., T], *arguments: Any) -> T:
    """Return `function(*arguments)` computed in worker `name`. A timeout raises `CallCancelledError`."""
    worker, lock = _workers[name]
    with lock:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        return worker.call(function, *arguments, cancelled=lambda: time.monotonic() > deadline)


def call_in_worker[T](name: WorkerName, function: Callable[..., T], *arguments: Any) -> T:
    """Return `function(*arguments)` computed in worker `name`. A timeout or a crash stops the script."""
    try:
        return run_in_worker(name, function, *arguments)
    except CallCancelledError, WorkerCrashedError:
        st.error("The server is too busy to draw this. Reload the page to try again.")
        st.stop()
