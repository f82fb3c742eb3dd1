"""A child process that serves cancellable function calls with progress reports.

Loky starts the process. Unlike multiprocessing's spawn, it does not re-run the caller's script, so scripts
and notebooks need no `__main__` guard. Loky's executor is not used: it cannot cancel one call or receive its
progress, and it outlives a killed parent.
"""

import multiprocessing
import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, ClassVar, NamedTuple

import psutil
from joblib.externals.loky.backend.process import LokyProcess

from faircore.methods.estimator import ProgressCallback, ignore_progress

CANCEL_GRACE_SECONDS = 1.5
"""How long a cancelled call has to return before its process, with its warm imports, is killed."""
POLL_SECONDS = 0.1
IDLE_SECONDS = 60
LOW_PRIORITY = psutil.BELOW_NORMAL_PRIORITY_CLASS if sys.platform == "win32" else 5
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    # Otherwise glibc releases large tensors' memory after each step, and faults it in again for the next.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    "PYTHONSAFEPATH": "1",  # A random.py in the working directory must not shadow the standard library.
}


class CallCancelledError(Exception):
    """The caller cancelled the call."""


class WorkerCrashedError(Exception):
    """The process exited before it responded."""


class _Request(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...] = ()
    expects_response: bool = False


class WorkerProcess:
    """Serves one call at a time. It starts on first use, restarts after a crash, and exits with its parent.

    Parameters
    ----------
    low_priority
        Whether to lower its CPU priority, so that the dashboard stays responsive.
    on_idle
        Called in the child after `IDLE_SECONDS` without a request.
    """

    def __init__(self, *, low_priority: bool = False, on_idle: Callable[[], None] | None = None) -> None:
        self.low_priority, self.on_idle = low_priority, on_idle
        self._process: LokyProcess | None = None
        self._lock = threading.RLock()

    @property
    def pid(self) -> int | None:
        """The child's process id, or None if it is not started."""
        return self._process.pid if self._process else None

    def warm_up(self, function: Callable[..., object], *arguments: Any) -> None:
        """Start the process and call `function` in it without waiting. Do nothing if it is started."""
        with self._lock:
            if self._process is None:
                self._send_request(_Request(function, arguments))

    def call[Result](
        self,
        function: Callable[..., Result],
        *arguments: Any,
        progress: ProgressCallback = ignore_progress,
        cancelled: Callable[[], bool] = lambda: False,
    ) -> Result:
        """Call `function(*arguments)` in the child, and return its result or raise its exception.

        `progress` receives its `report_progress` calls. `cancelled` is polled until it returns True, after
        which `CallCancelledError` is raised. `WorkerCrashedError` is raised if the child exits.
        """
        pipe = self._send_request(_Request(function, arguments, expects_response=True))
        deadline = None
        while deadline is None or time.monotonic() < deadline:
            if deadline is None and cancelled():
                _send_message(pipe, _Request(_cancel_call))
                deadline = time.monotonic() + CANCEL_GRACE_SECONDS
            try:
                if not pipe.poll(POLL_SECONDS):
                    continue
                kind, payload = pipe.recv()
            except EOFError, OSError:
                break
            if kind == "returned":
                return payload
            if kind == "raised":
                raise payload
            progress(*payload)
        self.close()
        raise CallCancelledError if cancelled() else WorkerCrashedError

    def close(self) -> None:
        """Kill the process."""
        with self._lock:
            if self._process is not None and self._process.is_alive():
                with suppress(psutil.NoSuchProcess):
                    psutil.Process(self._process.pid).kill()
                self._process.join()
            self._process = None

    def _send_request(self, request: _Request) -> Connection:
        with self._lock:
            if self._process is None or not self._process.is_alive():
                self._start_process()
            pipe = self._pipe
        _send_message(pipe, request)
        return pipe

    def _start_process(self) -> None:
        # multiprocessing forbids a daemon, such as a Pool worker, to have children that could outlive it.
        multiprocessing.current_process().daemon = False
        self._pipe, child_pipe = multiprocessing.Pipe()
        with child_pipe:
            process = LokyProcess(
                target=_serve_requests, args=(child_pipe, self.on_idle), env=ENVIRONMENT, daemon=True
            )
            process.start()
        self._process = process
        if self.low_priority:
            with suppress(psutil.Error):  # It inherited an even lower priority.
                psutil.Process(process.pid).nice(LOW_PRIORITY)


def _send_message(pipe: Connection, message: object) -> None:
    with suppress(OSError):  # The next read detects that the other end is closed.
        pipe.send(message)


class _ChildState:
    """The global state of the child process."""

    requests: ClassVar[queue.SimpleQueue[bytes]] = queue.SimpleQueue()
    pipe: ClassVar[Connection]
    next_report_time: ClassVar[float] = 0.0


def report_progress(stage: str, fraction: float) -> None:
    """Send progress from the child to the caller. Raise `CallCancelledError` if a newer request waits."""
    if not _ChildState.requests.empty():
        raise CallCancelledError
    if time.monotonic() > _ChildState.next_report_time:
        _ChildState.next_report_time = time.monotonic() + POLL_SECONDS
        _send_message(_ChildState.pipe, ("progress", (stage, fraction)))


def _cancel_call() -> None:
    """Do nothing. While this request is queued, `report_progress` cancels the current call."""


def _serve_requests(pipe: Connection, on_idle: Callable[[], None] | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl+C.
    os.dup2(2, 1)  # Keep library output off the parent's stdout, which may carry JSON.
    _ChildState.pipe = pipe
    threading.Thread(target=_receive_requests, daemon=True).start()
    while True:
        try:
            _handle_request(pickle.loads(_ChildState.requests.get(timeout=IDLE_SECONDS)))
        except queue.Empty:
            if on_idle:
                on_idle()


def _handle_request(request: _Request) -> None:
    try:
        response = "returned", request.function(*request.arguments)
    except Exception as error:
        error.add_note(traceback.format_exc())
        response = "raised", error
    if request.expects_response:
        _send_message(_ChildState.pipe, response)


def _receive_requests() -> None:
    """Queue requests, and exit when the pipe closes, which it does even if the parent is killed."""
    try:
        while True:
            _ChildState.requests.put(_ChildState.pipe.recv_bytes())
    finally:
        os._exit(0)
