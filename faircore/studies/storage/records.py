"""A study's JSON record, which a store keeps at studies/OWNER/ID.json."""

import json
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from faircore.data.graph import Graph, GraphMetadata
from faircore.studies.provenance import compute_source_digest, get_library_versions
from faircore.studies.review import ReviewOptions
from faircore.studies.run import RunSpec
from faircore.studies.spec import MAX_RUNS, StudySpec
from faircore.studies.storage.files import wrap_read_errors
from faircore.studies.storage.migrations import migrate_study_record
from faircore.studies.storage.serialization import FORMAT_VERSION, read_format_version

type HexDigest = Annotated[str, Field(pattern=r"^[0-9a-f]{8,64}$")]
type FileStem = Annotated[str, Field(pattern=r"^[a-z]+-[0-9a-f]{8,64}$")]

MAX_NAME_LENGTH = 120
RECORDS_DIRECTORY = "studies"
CACHE_DIRECTORY = "work"
_STORED_KEYS = frozendict(
    graph_metadata="about",
    row_count="people",
    edge_count="links",
    feature_count="columns",
    source_digest="source",
    exported_audit="audit_figures",
    cache_key="shelf",
)
"""The JSON key of each field that is stored under another name."""


class ExportedAudit(BaseModel, frozen=True):
    """The rendered findings and group table of an audit, for an export that has no rows to audit."""

    sentences: tuple[str, ...]
    groups: tuple[dict[str, str], ...]


class StudyMetadata(BaseModel, frozen=True):
    """The data, code and options of a study. It is independent of the store, and is part of an export.

    Attributes
    ----------
    fingerprint
        `Graph.fingerprint` of the data, with any survey answers that its runs are trained on.
    source_digest, versions
        The code that trains its runs. See `faircore.studies.provenance`.
    spec
        The specification that was last trained.
    runs
        Every run requested so far. They are stored because a later release may expand `spec` differently.
    protected_inputs
        `Study.protected_inputs`, for an export that has no graph to find them in.
    """

    model_config = ConfigDict(
        alias_generator=lambda field: _STORED_KEYS.get(field, field),
        validate_by_name=True,
        serialize_by_alias=True,
    )

    format: int = FORMAT_VERSION
    name: str = Field(max_length=MAX_NAME_LENGTH)
    created: AwareDatetime
    graph_metadata: GraphMetadata
    fingerprint: HexDigest
    row_count: int
    edge_count: int
    feature_count: int
    source_digest: HexDigest
    versions: dict[str, str]
    spec: StudySpec = StudySpec()
    runs: tuple[RunSpec, ...] = Field(default=(), max_length=MAX_RUNS)
    review: ReviewOptions = ReviewOptions()
    exported_audit: ExportedAudit | None = None
    protected_inputs: dict[str, str] = {}

    @classmethod
    def from_graph(cls, graph: Graph, name: str = "", **fields: Any) -> Self:
        """Describe a study of `graph` created now by the installed code. `name` defaults to the graph's."""
        return cls(
            name=(name.strip() or graph.metadata.name)[:MAX_NAME_LENGTH],
            created=datetime.now(UTC),
            graph_metadata=graph.metadata,
            fingerprint=graph.fingerprint,
            row_count=graph.node_count,
            edge_count=graph.edges.shape[1],
            feature_count=graph.features.shape[1],
            source_digest=compute_source_digest(),
            versions=get_library_versions(),
            **fields,
        )

    def is_from_installed_code(self) -> bool:
        """Return whether `source_digest` and `versions` match the installed code."""
        return (self.source_digest, self.versions) == (compute_source_digest(), get_library_versions())


class StudyRecord(StudyMetadata, frozen=True):
    """A study's metadata, and its location and state in one store.

    Attributes
    ----------
    cache_key
        The name of its directory in the artifact cache. Studies that may share runs have the same key.
    graph_file, columns_file
        The graph's content hash and the columns file's stem. Both are None if it was imported without rows.
    survey_file, training_survey_file
        The file stem of its follow-up survey: as it is now, and as it was when its runs were requested.
    stopped
        Whether its owner cancelled training, in which case it does not resume automatically.
    is_lesson
        Whether the Learn page created it.
    """

    id: HexDigest
    owner: str
    cache_key: HexDigest
    graph_file: HexDigest | None = None
    columns_file: FileStem | None = None
    survey_file: FileStem | None = None
    training_survey_file: FileStem | None = None
    opened: AwareDatetime
    expires: AwareDatetime | None = None
    imported: bool = False
    stopped: bool = False
    is_lesson: bool = False


def read_record(path: Path) -> StudyRecord:
    """Read the record at `path`, in any format version. Raise `InputError` if it is unreadable."""
    with wrap_read_errors(f"Study {path.stem}"):
        return _parse_record(path.read_bytes(), path)


@lru_cache(maxsize=256)
def _parse_record(content: bytes, path: Path) -> StudyRecord:
    read_format_version(content, f"Study {path.stem}")
    cache_root = path.parents[2] / CACHE_DIRECTORY
    return StudyRecord.model_validate(migrate_study_record(json.loads(content), cache_root))
