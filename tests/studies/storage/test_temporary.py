import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from faircore.studies.storage.temporary import TemporaryStoreDirectory
from helpers.server import wait_until

CHILD_SCRIPT = """
import os, sys, tempfile, time
from faircore.studies.storage.temporary import TemporaryStoreDirectory

tempfile.tempdir = sys.argv[1]
directory = TemporaryStoreDirectory()
(directory.path / "rows").write_text("people")
print(os.getpid(), flush=True)
time.sleep(120)
"""


@pytest.fixture
def temp_root(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


@pytest.fixture
def child_process(temp_root):
    with subprocess.Popen([sys.executable, "-c", CHILD_SCRIPT, temp_root], stdout=subprocess.PIPE) as process:
        yield psutil.Process(int(process.stdout.readline()))
        process.kill()


def read_row_files(directory):
    return [path.read_text() for path in Path(directory).rglob("rows")]


def test_directory_is_deleted_with_its_last_reference(temp_root):
    store_directory = TemporaryStoreDirectory()
    (store_directory.path / "rows").write_text("people")
    TemporaryStoreDirectory()
    assert read_row_files(temp_root) == ["people"]
    del store_directory
    assert not list(temp_root.iterdir())


@pytest.mark.parametrize("signal_method", ["terminate", "kill"])
def test_directory_is_deleted_when_its_process_is_signalled(child_process, temp_root, signal_method):
    TemporaryStoreDirectory()
    assert read_row_files(temp_root) == ["people"]
    getattr(child_process, signal_method)()
    wait_until(lambda: not list(temp_root.iterdir()), 30)


def test_abandoned_directory_is_deleted_on_next_use(child_process, temp_root):
    for process in [*child_process.children(), child_process]:
        process.kill()
    child_process.wait()
    assert read_row_files(temp_root) == ["people"]
    TemporaryStoreDirectory()
    assert not list(temp_root.iterdir())
