"""Paths, uploads and archive members as byte streams, decompressed within the size limits."""

import gzip
import hashlib
import io
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import IO, cast

from faircore.data.assumptions import Reading, ReadingError
from faircore.data.limits import UNPACKED_LIMIT, UPLOAD_LIMIT
from faircore.errors import InputError

CHUNK_BYTES = 2**20
GZIP_MAGIC = b"\x1f\x8b"
PICKLE_MAGICS = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))
PICKLE_SUFFIXES = {".pkl", ".pickle", ".gpickle", ".pt", ".pth", ".joblib"}


class EncodingError(ReadingError):
    """The file called `name` is not text in `encoding`, or in UTF-8 if that is None."""

    def __init__(self, name: str, encoding: str | None) -> None:
        self.file_name = name
        problem = f"is not {encoding} text" if encoding else "is not a table, or is not UTF-8 text"
        super().__init__(
            f"{name} {problem}. Save it as CSV UTF-8, or set its encoding (--encoding). Excel on Windows "
            "usually saves CSV as cp1252 (Western European), and Unicode Text as utf-16.",
            tuple(
                Reading(description=f"read it as Excel's {label}", changes={"encoding": codec})
                for codec, label in (("cp1252", "CSV (Western European)"), ("utf-16", "Unicode Text"))
            ),
        )


class PickleRejectedError(InputError):
    """The file called `name` is a pickle, which is unsafe to load."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} is a pickle or PyTorch file. Opening one can run any code hidden in it, so it is "
            "never read. Save the data as CSV or Parquet, or load it yourself in Python and pass the object."
        )


@dataclass(frozen=True)
class Upload:
    """A file held in memory."""

    name: str
    content: bytes = field(repr=False)


@dataclass(frozen=True)
class ByteSource:
    """A named binary stream that can be opened repeatedly."""

    name: str
    open: Callable[[], AbstractContextManager[IO[bytes]]]

    @property
    def suffix(self) -> str:
        """The lower-case file extension, ignoring a final ".gz"."""
        return PurePosixPath(self.name.lower().removesuffix(".gz")).suffix

    def read(self, size: int = -1) -> bytes:
        """Return the first `size` bytes, or all bytes by default."""
        with self.open() as stream:
            return stream.read(size)

    def read_text(self, encoding: str | None) -> str:
        """Decode the content with `encoding`, or UTF-8 if it is None, and drop any byte-order mark."""
        try:
            return self.read().decode(encoding or "utf-8").removeprefix("\ufeff")
        except UnicodeError:
            raise EncodingError(self.name, encoding) from None

    def iter_chunks(self) -> Iterator[bytes]:
        """Yield the content in chunks, enforcing `UNPACKED_LIMIT` without holding all of it."""
        byte_count = 0
        with self.open() as stream:
            while chunk := stream.read(CHUNK_BYTES):
                byte_count += len(chunk)
                UNPACKED_LIMIT.check(byte_count, self.name)
                yield chunk


def open_source(file: Path | Upload) -> ByteSource:
    """Return the content of a path or an upload, decompressed if it is gzipped."""
    if isinstance(file, Upload):
        UPLOAD_LIMIT.check(len(file.content), file.name)
        return unpack_source(ByteSource(file.name, partial(io.BytesIO, file.content)))
    path = file.expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    UNPACKED_LIMIT.check(path.stat().st_size, path.name)
    return unpack_source(ByteSource(path.name, lambda: path.open("rb")))


def unpack_source(source: ByteSource) -> ByteSource:
    """Return `source`, decompressed if it is gzipped. Raise `PickleRejectedError` for a pickle."""
    if source.read(2) == GZIP_MAGIC:
        source = ByteSource(source.name, partial(_open_gzip, source))
    if source.suffix in PICKLE_SUFFIXES or source.read(2) in PICKLE_MAGICS:
        raise PickleRejectedError(source.name)
    return source


def list_zip_members(source: ByteSource) -> list[ByteSource]:
    """Return the files in a zip archive, except hidden ones such as those that macOS adds."""
    archive = zipfile.ZipFile(io.BytesIO(b"".join(source.iter_chunks())))
    UNPACKED_LIMIT.check(sum(member.file_size for member in archive.infolist()), source.name)
    members = []
    for member in archive.infolist():
        base_name = PurePosixPath(member.filename).name
        if member.flag_bits & 1:
            raise InputError(f"{source.name} is protected by a password. Unpack it and use the files inside.")
        if base_name == "data.pkl":  # The payload of `torch.save`.
            raise PickleRejectedError(source.name)
        if not member.is_dir() and not base_name.startswith("."):
            members.append(ByteSource(member.filename, partial(archive.open, member)))
    return members


def hash_files(*files: object) -> dict[str, str]:
    """Return the SHA-256 of each path or upload before decompression, by name. Other objects are skipped."""
    hashes = {}
    for file in files:
        if isinstance(file, Upload):
            hashes[file.name] = hashlib.sha256(file.content).hexdigest()
        elif isinstance(file, str | PathLike):
            with Path(file).expanduser().open("rb") as stream:
                hashes[Path(file).name] = hashlib.file_digest(stream, "sha256").hexdigest()
    return hashes


@contextmanager
def _open_gzip(source: ByteSource) -> Iterator[IO[bytes]]:
    with source.open() as compressed, gzip.open(compressed) as stream:
        yield cast(IO[bytes], stream)
