"""Locate benchmark files: in FAIRCORE_DATA, else in the cache, else at their pinned URL."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import cast

from platformdirs import user_cache_path
lazy import pooch
lazy import requests

from faircore.errors import InputError

BASE_URL = "https://raw.githubusercontent.com"
TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class PinnedFile:
    """A file at one commit of a GitHub repository. `blob_id` is git's hash of its content."""

    repository: str
    commit: str
    path: str
    blob_id: str

    @property
    def name(self) -> str:
        """The last component of `path`."""
        return PurePosixPath(self.path).name

    @property
    def url(self) -> str:
        """The download URL."""
        return f"{BASE_URL}/{self.repository}/{self.commit}/{self.path}"


def compute_blob_id(content: bytes) -> str:
    """Return git's object id for a file with this `content`."""
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()


def find_local_copy(dataset_name: str, file: PinnedFile) -> Path | None:
    """Return the copy in FAIRCORE_DATA, which is not verified, else a verified cached copy, else None."""
    data_directory = os.environ.get("FAIRCORE_DATA")
    if data_directory and (path := Path(data_directory, dataset_name, file.name)).is_file():
        return path
    path = _get_cache_path(dataset_name, file)
    return path if path.is_file() and compute_blob_id(path.read_bytes()) == file.blob_id else None


def fetch_file(dataset_name: str, file: PinnedFile) -> Path:
    """Return a local copy of `file`, downloading it to the cache if there is none."""
    if path := find_local_copy(dataset_name, file):
        return path
    path = _get_cache_path(dataset_name, file)

    def download_and_verify(url: str, temporary_path: str, _: object) -> None:
        # pooch's `known_hash` cannot express a blob id, which hashes a header as well as the content.
        pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)(url, temporary_path, None)
        if compute_blob_id(Path(temporary_path).read_bytes()) != file.blob_id:
            raise ValueError("its checksum does not match, so it was discarded")

    pooch.get_logger().setLevel("WARNING")
    try:
        path.unlink(missing_ok=True)  # A cached file that gets here is corrupt.
        pooch.retrieve(file.url, None, path.name, path.parent, downloader=download_and_verify)
        return path
    except requests.HTTPError as error:
        response = cast(requests.Response, error.response)
        reason = f"the server answered {response.status_code} {response.reason}"
    except requests.exceptions.SSLError:
        reason = "the server's certificate is not trusted. REQUESTS_CA_BUNDLE can name your organisation's"
    except requests.RequestException:
        reason = "the connection failed, stalled or was cut off"
    except (OSError, ValueError) as error:  # The cache is not writable, or the checksum differs.
        reason = str(error)
    raise InputError(
        f"{file.url} could not be downloaded: {reason}. Try again, or put the file in a subdirectory "
        f"'{dataset_name}' of the directory that FAIRCORE_DATA names."
    )


def _get_cache_path(dataset_name: str, file: PinnedFile) -> Path:
    return user_cache_path("faircore") / "benchmarks" / dataset_name / file.name
