import os
import subprocess
import sys
import time
from contextlib import closing, suppress

import psutil
import pytest

from faircore.studies.workers.process import WorkerCrashedError, WorkerProcess, report_progress
from helpers.server import wait_until

UNGUARDED_SCRIPT = """
import multiprocessing, os, time
from faircore.studies.workers.process import WorkerProcess

multiprocessing.current_process().daemon = True
worker = WorkerProcess()
worker.call(print, "noise")
print(os.getpid(), worker.call(os.getpid), flush=True)
worker.call(time.sleep, 120)
"""


@pytest.fixture(scope="module")
def worker():
    with closing(WorkerProcess()) as process:
        yield process


def test_calls_share_one_child_that_forwards_progress_and_errors(worker):
    pid, reports = worker.call(os.getpid), []
    worker.call(report_progress, "Half way", 0.5, progress=lambda *report: reports.append(report))
    assert reports == [("Half way", 0.5)]
    with pytest.raises(ValueError, match="invalid literal"):
        worker.call(int, "seven")
    assert worker.call(os.getpid) == pid != os.getpid()


def test_crash_fails_only_one_call(worker):
    with pytest.raises(WorkerCrashedError):
        worker.call(os._exit, 1)
    assert worker.call(abs, -2) == 2


def test_call_after_warm_up_gets_its_own_response():
    with closing(WorkerProcess()) as worker:
        worker.warm_up(time.sleep, 0.1)
        assert worker.call(len, bytes(5_000_000)) == 5_000_000


def test_script_needs_no_main_guard_and_worker_exits_with_killed_parent(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], stdout=subprocess.PIPE) as script:
        parent, child = (psutil.Process(int(pid)) for pid in script.stdout.readline().split())
        parent.kill()

        def has_exited():
            with suppress(psutil.NoSuchProcess):
                return child.status() == psutil.STATUS_ZOMBIE
            return True

        assert wait_until(has_exited, 30)
