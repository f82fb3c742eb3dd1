"""The content-addressed cache of graphs and runs in a store.

    work/CACHE_KEY/graph-HASH.npz       the graph, without any survey answers
    work/CACHE_KEY/columns-HASH.npz     its source columns
    work/CACHE_KEY/survey-HASH.npz      a follow-up survey's design and answers
    work/CACHE_KEY/RUN_KEY.json, .npz   a run's summary and arrays
    work/CACHE_KEY/RUN_KEY-SURVEY.json  its summary with other answers than it was trained on

`CACHE_KEY` hashes everything besides the `RunSpec` that determines a result, and the scope that may share
it. Identical runs therefore have one path, and are trained once.
"""

import hashlib
import shutil
from pathlib import Path

from faircore.data.graph import Graph
from faircore.errors import InputError
from faircore.studies.storage.files import pack_arrays, write_atomically
from faircore.studies.storage.records import (
    CACHE_DIRECTORY,
    RECORDS_DIRECTORY,
    StudyMetadata,
    StudyRecord,
    read_record,
)
from faircore.studies.storage.serialization import pack_columns, pack_graph
from faircore.survey.design import Survey
lazy from faircore.survey.answers import add_answers_or_warn

HASH_LENGTH = 32


def cache_graph(
    store_directory: Path, graph: Graph, survey: Survey | None, metadata: StudyMetadata, sharing_scope: str
) -> dict[str, str | None]:
    """Write `graph` and `survey` to the cache unless intact copies exist. Return the `StudyRecord` fields."""
    graph = graph.remove_answers()
    fingerprint = (add_answers_or_warn(graph, survey) if survey and metadata.runs else graph).fingerprint
    cache_key = hash_values(
        sharing_scope,
        fingerprint,
        metadata.source_digest,
        metadata.versions,
        metadata.spec.device,
        graph.factor_fingerprint,
    )
    directory = store_directory / CACHE_DIRECTORY / cache_key
    directory.mkdir(mode=0o700, exist_ok=True)
    survey_file = write_survey_file(directory, survey)
    return write_graph_files(directory, graph) | {
        "cache_key": cache_key,
        "fingerprint": fingerprint,
        "survey_file": survey_file,
        "training_survey_file": survey_file if metadata.runs else None,
    }


def write_survey_file(directory: Path, survey: Survey | None) -> str | None:
    """Write any `survey` to the cache directory `directory`, and return the file's stem."""
    return f"survey-{_write_artifact(directory, 'survey', pack_arrays({}, survey))}" if survey else None


def write_graph_files(directory: Path, graph: Graph) -> dict[str, str | None]:
    """Write `graph` and its columns to the cache directory `directory`. Return their `StudyRecord` fields."""
    columns = pack_columns(graph)
    return {
        "graph_file": _write_artifact(directory, "graph", pack_graph(graph)),
        "columns_file": f"columns-{_write_artifact(directory, 'columns', columns)}" if columns else None,
    }


def collect_garbage(store_directory: Path) -> None:
    """Delete the cached files and directories that no study record refers to."""
    record_contents = {
        path: path.read_bytes() for path in store_directory.glob(f"{RECORDS_DIRECTORY}/*/*.json")
    }
    for directory in store_directory.glob(f"{CACHE_DIRECTORY}/" + "[0-9a-f]" * HASH_LENGTH):
        cache_key = directory.name.encode()
        try:
            records = [read_record(path) for path, content in record_contents.items() if cache_key in content]
        except InputError:
            continue  # A record that this release cannot read may refer to any file in the directory.
        if not records:
            shutil.rmtree(directory)
            continue
        referenced_stems = {*_list_file_stems(record) for record in records}
        for path in directory.iterdir():
            if path.stem not in referenced_stems:
                path.unlink()


def hash_values(*values: object) -> str:
    """Return a hex digest of the `repr` of `values`, for use as a file name."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:HASH_LENGTH]


def _list_file_stems(record: StudyRecord) -> list[str | None]:
    stems = [
        f"graph-{record.graph_file}",
        record.columns_file,
        record.survey_file,
        record.training_survey_file,
    ]
    return [*stems, *(*(run.key, f"{run.key}-{record.survey_file}") for run in record.runs)]


def _write_artifact(directory: Path, prefix: str, content: bytes) -> str:
    """Ensure that `directory`/`prefix`-HASH.npz holds `content`, and return HASH."""
    content_hash = hashlib.sha256(content).hexdigest()[:HASH_LENGTH]
    path = directory / f"{prefix}-{content_hash}.npz"
    if not path.exists() or path.read_bytes() != content:
        write_atomically(path, content)
    return content_hash
