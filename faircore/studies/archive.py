"""Export and import of a study as one zip file: study.json and, with rows, the data and runs/KEY.npz.

An imported archive is untrusted. Entries are read only by known names, arrays are validated, and results
get a unique cache key, so that no other study reuses them.
"""

import json
import secrets
import shutil
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
from pydantic import BaseModel

from faircore.data.graph import Graph, GraphMetadata
from faircore.errors import InputError
from faircore.stats.contingency import UNKNOWN
from faircore.studies.redaction import redact_run_summary, redact_study_metadata
from faircore.studies.run import RunDetail, RunSummary
from faircore.studies.storage.files import unpack_arrays, wrap_read_errors, write_atomically
from faircore.studies.storage.migrations import VERSION_1_COLUMNS_ENTRY, migrate_manifest
from faircore.studies.storage.records import ExportedAudit, StudyMetadata
from faircore.studies.storage.serialization import (
    FORMAT_VERSION,
    pack_graph,
    read_format_version,
    unpack_columns,
    unpack_detail,
    unpack_graph,
)
from faircore.studies.store import StudyStore
from faircore.studies.study import Study, load_graph

ARCHIVE_SUFFIX = ".faircore"
MAX_UNPACKED_UPLOAD_BYTES = 2 * 10**9
MAX_MANIFEST_BYTES = 64 * 10**6
_MANIFEST_ENTRY = "study.json"
_GRAPH_ENTRY = "graph.npz"
_COLUMNS_ENTRY = "columns.npz"
_SURVEY_ENTRIES = frozendict(survey_file="survey.npz", training_survey_file="training-survey.npz")
"""The entry of each `StudyRecord` field that names a survey."""


class ArchiveManifest(BaseModel, frozen=True):
    """The content of study.json, which is the only entry of an archive without rows."""

    format: int = FORMAT_VERSION
    holds_people: bool
    study: StudyMetadata
    summaries: tuple[RunSummary, ...]


def should_export_rows(study: Study) -> bool:
    """Return whether an export includes rows by default, which it does only for simulated data."""
    return study.has_rows and study.record.graph_metadata.simulated


def write_archive(
    study: Study, target: BinaryIO, *, include_rows: bool, exported_audit: ExportedAudit | None = None
) -> None:
    """Write `study` and its ended runs to `target`.

    Without `include_rows`, the content is redacted, and `exported_audit` stands in for the user's decisions.
    """
    metadata = StudyMetadata(**{name: getattr(study.record, name) for name in StudyMetadata.model_fields})
    summaries = study.list_saved_summaries() if include_rows else study.summaries()
    entry_paths: dict[str, Path | None] = {}
    if include_rows:
        done_runs = (summary.spec for summary in summaries if summary.status == "done")
        entry_paths = {f"runs/{run.key}.npz": study.get_detail_path(run) for run in done_runs}
        entry_paths[_GRAPH_ENTRY] = study.graph_path
        entry_paths[_COLUMNS_ENTRY] = study.columns_path
        for field, entry in _SURVEY_ENTRIES.items():
            entry_paths[entry] = study.get_file_path(getattr(study.record, field))
    else:
        metadata = metadata.model_copy(update={"protected_inputs": study.protected_inputs})
        table = study.graph.table if study.has_rows and metadata.review.decision else None
        metadata = redact_study_metadata(metadata, exported_audit, table)
        summaries = [redact_run_summary(summary) for summary in summaries]
    manifest = ArchiveManifest(holds_people=include_rows, study=metadata, summaries=tuple(summaries))
    with ZipFile(target, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(_MANIFEST_ENTRY, manifest.model_dump_json())
        for entry, path in ((entry, path) for entry, path in entry_paths.items() if path):
            with wrap_read_errors(f"“{study.name}”"):
                # Detect damaged arrays now, not when the backup is restored.
                unpack_arrays(content := path.read_bytes())
            archive.writestr(entry, content)


def import_study(store: StudyStore, source: Path | BinaryIO, display_name: str) -> Study:
    """Add the archive `source` to `store` atomically. A file object is treated as a size-limited upload."""
    with wrap_read_errors(display_name), ZipFile(source) as archive:
        max_bytes = None if isinstance(source, Path) else MAX_UNPACKED_UPLOAD_BYTES
        _check_unpacked_size(archive, display_name, max_bytes, store.directory)
        manifest_json = _read_entry(archive, _MANIFEST_ENTRY)
        is_version_1 = read_format_version(manifest_json, display_name) == 1
        columns_entry = VERSION_1_COLUMNS_ENTRY if is_version_1 else _COLUMNS_ENTRY
        columns = _read_entry(archive, columns_entry) if columns_entry in archive.namelist() else None
        manifest = ArchiveManifest.model_validate(migrate_manifest(json.loads(manifest_json), columns))
        _validate_manifest(manifest)
        with store.open_transaction():
            return store.write_record(_extract_study(archive, manifest, columns, store))


def open_study(id_or_file: str | Path) -> Study:
    """Open a saved or exported study.

    Parameters
    ----------
    id_or_file
        The id of a saved study, or the path of an export. An export is opened in a temporary store, and is
        not added to the saved studies.

    Returns
    -------
    Study

    Raises
    ------
    InputError
        If there is no such study, or the file is damaged or has a newer format.
    """
    name, path = str(id_or_file), Path(id_or_file)
    if name.isalnum() and not path.is_file():
        return StudyStore().open_study(name)
    return import_study(StudyStore.create_temporary(), path, name)


def _check_unpacked_size(archive: ZipFile, display_name: str, max_bytes: int | None, directory: Path) -> None:
    """Reject an archive whose declared size exceeds `max_bytes` or the free space under `directory`."""
    _require_valid(all(entry.compress_type in (ZIP_STORED, ZIP_DEFLATED) for entry in archive.infolist()))
    _require_valid(archive.getinfo(_MANIFEST_ENTRY).file_size <= MAX_MANIFEST_BYTES)
    size = sum(entry.file_size for entry in archive.infolist())
    if max_bytes and size > max_bytes:
        raise InputError(
            f"{display_name} unpacks to {size / 1e9:.1f} GB, "
            f"and an upload may unpack to {max_bytes / 1e9:g} GB at most."
        )
    existing_directory = next(path for path in (directory, *directory.parents) if path.exists())
    if size > shutil.disk_usage(existing_directory).free:
        raise InputError(
            f"{display_name} unpacks to {size / 1e9:.1f} GB, which is more than the disk has free."
        )


def _read_entry(archive: ZipFile, entry: str) -> bytes:
    """Read `entry`, up to the declared size that `_check_unpacked_size` accepted."""
    with archive.open(entry) as file:
        return file.read(archive.getinfo(entry).file_size)


def _extract_study(
    archive: ZipFile, manifest: ArchiveManifest, columns: bytes | None, store: StudyStore
) -> Study:
    """Validate the archive's arrays and write them to a new cache directory. The record is not written."""
    metadata, has_rows = manifest.study, manifest.holds_people
    survey_stems = {
        field: f"survey-{secrets.token_hex(16)}"
        for field, entry in _SURVEY_ENTRIES.items()
        if has_rows and entry in archive.namelist()
    }
    study = store.allocate_study(
        metadata.model_copy(update={"graph_metadata": _clear_built_in(metadata.graph_metadata)}),
        cache_key=secrets.token_hex(16),
        graph_file=secrets.token_hex(16) if has_rows else None,
        columns_file=f"columns-{secrets.token_hex(16)}" if has_rows and columns else None,
        imported=True,
        stopped=True,
        **survey_stems,
    )
    if has_rows:
        graph = unpack_graph(_read_entry(archive, _GRAPH_ENTRY))
        _validate_graph(unpack_columns(graph, columns) if columns else graph, metadata)
        write_atomically(
            study.graph_path, pack_graph(replace(graph, metadata=_clear_built_in(graph.metadata)))
        )
    if columns and study.columns_path:
        write_atomically(study.columns_path, columns)
    for field, stem in survey_stems.items():
        write_atomically(study.cache_directory / f"{stem}.npz", _read_entry(archive, _SURVEY_ENTRIES[field]))
    if survey_stems:
        _require_valid(study.graph.node_count == metadata.row_count)  # Raises for a damaged survey.
    if has_rows:
        _require_valid(load_graph(*study.training_paths).fingerprint == metadata.fingerprint)
    for summary in manifest.summaries:
        packed_detail = None
        if has_rows and summary.status == "done":
            packed_detail = _read_entry(archive, f"runs/{summary.spec.key}.npz")
            _validate_detail(unpack_detail(packed_detail), metadata.row_count)
        study.save_run(summary, packed_detail)
    return study


def _clear_built_in(metadata: GraphMetadata) -> GraphMetadata:
    """Unset `built_in`, which would make imported data shared between owners and exempt from expiry."""
    return metadata.model_copy(update={"built_in": False, "imported_built_in": metadata.is_published})


def _validate_manifest(manifest: ArchiveManifest) -> None:
    metadata = manifest.study
    for method in {*metadata.spec.methods, *(run.method for run in metadata.runs)}:
        metadata.spec.build_base_run(method)  # Raises for an unknown method or setting.
    _require_valid({summary.spec.key for summary in manifest.summaries} <= {run.key for run in metadata.runs})
    if done := [summary for summary in manifest.summaries if summary.status == "done"]:
        _require_valid(all("selection_rate" in summary.test.keys() & summary.validation for summary in done))
        counts = np.array([(summary.test_counts, summary.validation_counts) for summary in done])
        _require_valid(counts.shape[3:] == (3, 2))


def _validate_graph(graph: Graph, metadata: StudyMetadata) -> None:
    """Check shapes and index ranges, since the sparse kernels do no bounds checking."""
    row_count, group_count = metadata.row_count, len(graph.group_names)
    _require_valid(
        graph.features.dtype == np.float32 and graph.features.shape == (row_count, metadata.feature_count)
    )
    _require_valid(graph.labels.shape == graph.groups.shape == graph.ids.shape == (row_count,))
    _require_valid(len(graph.feature_names) == len(graph.feature_sources) == metadata.feature_count)
    _require_valid(graph.edges.shape == (2, metadata.edge_count) and _is_in_range(graph.edges, 0, row_count))
    _require_valid(
        _is_in_range(graph.labels, UNKNOWN, 2) and _is_in_range(graph.groups, UNKNOWN, group_count)
    )
    _require_valid(graph.table is None or graph.table.row_count == row_count)
    for factor in graph.group_factors:
        _require_valid(
            factor.codes.shape == (row_count,) and _is_in_range(factor.codes, UNKNOWN, len(factor.names))
        )
    _require_valid(graph.proxies is None or graph.proxies.probabilities.shape == (row_count, group_count))


def _validate_detail(detail: RunDetail, row_count: int) -> None:
    index_arrays = (detail.hidden, *vars(detail.split).values())
    _require_valid(detail.scores.shape == detail.decisions.shape == (row_count,))
    _require_valid(all(_is_in_range(indices, 0, row_count) for indices in index_arrays))
    _require_valid(detail.membership is None or detail.membership.shape[:-1] == (row_count,))


def _is_in_range(values: np.ndarray, start: int, stop: int) -> bool:
    return values.dtype.kind == "i" and bool(np.all((start <= values) & (values < stop)))


def _require_valid(condition: bool) -> None:
    if not condition:
        raise ValueError("The archive does not conform to the stored format.")
