"""A temporary directory for personal data, which is deleted however its process ends."""

import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
lazy from joblib.externals.loky.backend import resource_tracker

DIRECTORY_PREFIX = "faircore-scratch-"
LOCK_NAME = "in-use.lock"
STORE_NAME = "studies"


class TemporaryStoreDirectory:
    """A private directory at `path`, deleted when this object is garbage-collected.

    If the process is killed, loky's resource tracker deletes it. If the tracker is killed too, or the power
    fails, the next `TemporaryStoreDirectory` created on this machine does.
    """

    def __init__(self) -> None:
        _remove_abandoned_directories()
        root = tempfile.mkdtemp(prefix=DIRECTORY_PREFIX)
        resource_tracker.register(root, "folder")
        lock = FileLock(Path(root, LOCK_NAME), thread_local=False)
        lock.acquire()
        self.path = Path(root, STORE_NAME)
        self.path.mkdir()
        weakref.finalize(self, _remove_directory, root, lock)


def _remove_directory(root: str, lock: FileLock) -> None:
    lock.release()
    shutil.rmtree(root, ignore_errors=True)
    resource_tracker.unregister(root, "folder")


def _remove_abandoned_directories() -> None:
    """Delete each directory that contains `STORE_NAME` and is unlocked.

    `STORE_NAME` is created only after the lock is acquired, and the OS releases a dead process's locks.
    """
    for root in Path(tempfile.gettempdir()).glob(f"{DIRECTORY_PREFIX}*"):
        with suppress(OSError):  # It is locked, or belongs to another account.
            if (root / STORE_NAME).is_dir() and not root.is_symlink():
                with FileLock(root / LOCK_NAME, blocking=False):
                    pass
                shutil.rmtree(root)
