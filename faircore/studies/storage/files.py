"""File primitives: error conversion, atomic writes, the store lock, and pickle-free .npz containers."""

import io
import os
import tempfile
import threading
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import BadZipFile

import numpy as np
from pydantic import BaseModel
lazy from filelock import FileLock

from faircore.errors import InputError

type Arrays = dict[str, np.ndarray]

REPLACE_RETRY_COUNT = 20
REPLACE_RETRY_SECONDS = 0.05
_CORRUPTION_ERRORS = (
    ValueError,
    KeyError,
    TypeError,
    EOFError,
    MemoryError,
    RuntimeError,
    BadZipFile,
    zlib.error,
)
_thread_lock = threading.Lock()


@contextmanager
def wrap_read_errors(display_name: str, file_kind: str = "study") -> Iterator[None]:
    """Convert any error from an unreadable or corrupt file to an `InputError` about `display_name`."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{display_name} cannot be read: {error.strerror or error}.") from error
    except _CORRUPTION_ERRORS as error:
        raise InputError(
            f"{display_name} is damaged, or is not a faircore {file_kind}. "
            "Use another copy, or create it again."
        ) from error


@contextmanager
def wrap_write_errors(display_name: object, action: str = "saved") -> Iterator[None]:
    """Convert an `OSError` to an `InputError` that says `display_name` could not be `action`."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{display_name} could not be {action}: {error.strerror}. Nothing saved earlier is lost. "
            "Check that the directory exists, is writable and has free space, then try again."
        ) from error


@contextmanager
def open_atomically(path: Path) -> Iterator[BinaryIO]:
    """Open an owner-only file that replaces `path` on success. A crash or full disk leaves `path` as is."""
    descriptor, partial_name = tempfile.mkstemp(dir=path.parent, prefix=".partial-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        _replace_with_retries(Path(partial_name), path)
    finally:
        Path(partial_name).unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    """Write `content` to `path` through `open_atomically`."""
    with open_atomically(path) as file:
        file.write(content)


def save_file(path: str | os.PathLike[str], content: bytes) -> Path:
    """Write a file that the user named, and return its path. Raise `InputError` if that fails."""
    with wrap_write_errors(path):
        write_atomically(Path(path), content)
    return Path(path)


@contextmanager
def lock_store(directory: Path) -> Iterator[None]:
    """Lock the store in `directory` across processes, since a server and the CLI may share it."""
    # FileLock polls, so the threads of one process queue on an in-process lock first.
    with _thread_lock, FileLock(directory / "lock", mode=0o600):
        yield


def pack_arrays(arrays: Mapping[str, Any], header: BaseModel | None = None) -> bytes:
    """Serialize `arrays` as an .npz file, with `header` as JSON bytes under the key "header"."""
    if header is not None:
        arrays = {**arrays, "header": np.frombuffer(header.model_dump_json().encode(), np.uint8)}
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def unpack_arrays(content: bytes) -> Arrays:
    """Deserialize an .npz file. A compressed one is rejected, since it may be a decompression bomb."""
    with np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as arrays:
        assert arrays.zip
        if sum(entry.file_size for entry in arrays.zip.infolist()) > len(content):
            raise ValueError("The .npz entries are compressed.")
        return {key: np.asarray(array) for key, array in arrays.items()}


def add_key_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Return `arrays` with each key changed to "`prefix`/key"."""
    return {f"{prefix}/{key}": array for key, array in arrays.items()}


def select_key_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Return the arrays whose keys start with "`prefix`/", without that prefix."""
    start = f"{prefix}/"
    return {key.removeprefix(start): array for key, array in arrays.items() if key.startswith(start)}


def _replace_with_retries(source: Path, target: Path) -> None:
    """Rename `source` to `target`. Windows refuses while a reader or virus scanner has `target` open."""
    for _ in range(REPLACE_RETRY_COUNT):
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(REPLACE_RETRY_SECONDS)
    source.replace(target)
