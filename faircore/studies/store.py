"""The store of saved studies: one record per study, over a shared artifact cache."""

import logging
import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Self

import numpy as np
from platformdirs import user_data_path

from faircore.data.graph import Graph
from faircore.errors import InputError
from faircore.stats.contingency import UNKNOWN
from faircore.studies.review import ReviewOptions
from faircore.studies.run import RunSpec
from faircore.studies.spec import MAX_RUNS, NO_HIDDEN_GROUPS, StudySpec
from faircore.studies.storage.artifact_cache import (
    cache_graph,
    collect_garbage,
    write_graph_files,
    write_survey_file,
)
from faircore.studies.storage.files import lock_store, wrap_write_errors, write_atomically
from faircore.studies.storage.records import (
    CACHE_DIRECTORY,
    MAX_NAME_LENGTH,
    RECORDS_DIRECTORY,
    StudyMetadata,
    StudyRecord,
    read_record,
)
from faircore.studies.storage.serialization import FORMAT_VERSION
from faircore.studies.storage.temporary import TemporaryStoreDirectory
from faircore.studies.study import Study, clear_row_caches
from faircore.survey.design import Survey
lazy from faircore.data.reading.validation import check_trainable
lazy from faircore.survey.answers import add_answers, add_answers_or_warn

OPERATOR = "local"
"""The owner of studies created from the command line, from Python, or with the operator token."""


def get_data_directory() -> Path:
    """Return the default store's directory: FAIRCORE_HOME, or else the platform's user data directory."""
    return Path(os.environ.get("FAIRCORE_HOME") or user_data_path("faircore", appauthor=False)).absolute()


@dataclass(frozen=True)
class StudyStore:
    """The saved studies in a directory, as one owner may access them.

    Attributes
    ----------
    owner
        None gives access to every owner's studies, and assigns new ones to `OPERATOR`.
    retention
        The lifetime of new studies, except those of built-in data. None keeps them until they are deleted.
    temporary_directory
        Keeps `directory` alive, if it is temporary.
    """

    directory: Path = field(default_factory=get_data_directory)
    owner: str | None = None
    retention: timedelta | None = None
    temporary_directory: TemporaryStoreDirectory | None = None

    @classmethod
    def create_temporary(cls) -> Self:
        """Create a store that is deleted once it and its studies are garbage-collected."""
        temporary_directory = TemporaryStoreDirectory()
        return cls(temporary_directory.path, temporary_directory=temporary_directory)

    def list_studies(self) -> list[Study]:
        """Return the accessible studies, most recently opened first."""
        studies = self._iter_studies(self.owner or "*")
        return sorted(studies, key=lambda study: study.record.opened, reverse=True)

    def open_study(self, study_id: str) -> Study:
        """Open a study. Another owner's study raises the same `InputError` as a nonexistent one."""
        return self._read_study(self._find_record(study_id))

    def add_graph(self, graph: Graph, review: ReviewOptions | None = None, name: str = "") -> Study:
        """Save `graph` as a new study with no runs."""
        metadata = StudyMetadata.from_graph(graph, name, review=review or ReviewOptions())
        with self.open_transaction():
            return self.write_record(
                self.allocate_study(metadata, **self._cache_graph(graph, None, metadata))
            )

    def create_study(
        self,
        graph: Graph,
        spec: StudySpec,
        name: str = "",
        *,
        survey: Survey | None = None,
        is_lesson: bool = False,
    ) -> Study:
        """Save a study to be trained, or return the owner's identical one with its graph files repaired."""
        _check_trainable(graph)
        metadata = StudyMetadata.from_graph(graph, name, spec=spec, runs=spec.list_runs())
        with self.open_transaction():
            fields = self._cache_graph(graph, survey, metadata) | {"is_lesson": is_lesson}
            for study in self._iter_studies(self._new_study_owner):
                is_identical = study.spec == spec and fields.items() <= dict(study.record).items()
                if is_identical and study.runs and name.strip() in ("", study.name):
                    return self._update_fields(study, stopped=False)
            return self.write_record(self.allocate_study(metadata, **fields))

    def create_repeat(
        self, graph: Graph, original: Study, device: str, survey: Survey | None = None
    ) -> Study:
        """Save a study with the runs of `original`, under a unique cache key so that all are retrained."""
        spec = StudySpec(**dict(original.spec) | {"device": device})
        metadata = StudyMetadata.from_graph(
            graph, f"{original.name} (repeated)", spec=spec, runs=original.runs
        )
        with self.open_transaction():
            location = cache_graph(self.directory, graph, survey, metadata, sharing_scope=secrets.token_hex())
            return self.write_record(self.allocate_study(metadata, **location))

    def extend_study(self, study_id: str, spec: StudySpec, extra_runs: Sequence[RunSpec] = ()) -> Study:
        """Add the runs of `spec` and `extra_runs` to a study, and drop its failed and cancelled runs.

        A study never mixes results from different code, devices or survey answers. If it has such results,
        a copy with no results is saved and returned.
        """
        graph = self.open_study(study_id).graph
        _check_trainable(graph)
        spec = spec.with_graph(graph) if graph.survey else spec
        requested_runs = [*spec.list_runs(), *extra_runs]
        with self.open_transaction():
            study = self.open_study(study_id)
            waiting_runs = [] if study.record.stopped else study.list_unfinished_runs()
            completed_runs = [summary.spec for summary in study.list_completed_summaries()]
            all_runs = [*completed_runs, *waiting_runs, *requested_runs]
            if graph.survey:
                all_runs = [
                    run.model_copy(update=NO_HIDDEN_GROUPS) for run in all_runs if not run.without_clues
                ]
            runs = tuple({run.key: run for run in all_runs}.values())
            if len(runs) > MAX_RUNS:
                raise InputError(f"A study holds at most {MAX_RUNS:,} runs. Start a new study for these.")
            if study.is_resumable and spec.device == study.spec.device:
                return self._update_fields(study, spec=spec, runs=runs, stopped=False)
            if not completed_runs:
                return self._move_to_new_cache(study, graph, study.review, spec=spec, runs=runs)
            metadata = StudyMetadata.from_graph(
                graph, f"{study.name} (trained again)", spec=spec, runs=runs, review=study.review
            )
            return self._save_copy(study, graph, metadata)

    def make_resumable(self, study: Study) -> Study:
        """Prepare `study` for training its remaining runs. As in `extend_study`, the result may be a copy."""
        if study.has_rows:
            _ = study.graph  # Raises if the graph is damaged, even when every run is complete.
        study.discard_damaged_runs()
        is_current = study.is_complete and not study.has_changed_answers
        return study if is_current else self.extend_study(study.id, study.spec, study.runs)

    def replace_graph(self, study_id: str, graph: Graph) -> Study:
        """Replace the graph of a study that has no runs, for example with one that has outcomes."""
        with self.open_transaction():
            if (study := self.open_study(study_id)).runs:
                raise InputError(f"“{study.name}” already has models trained on its data. Start a new study.")
            return self._move_to_new_cache(study, graph, study.review)

    def change_graph(self, study_id: str, graph: Graph, **review_changes: Any) -> Study:
        """Give a study `graph`, which is another reading of its data, and apply `review_changes`.

        If the study has runs that do not fit `graph` or have yet to end, it is left unchanged, and a copy
        with no runs is saved and returned. Either keeps the survey, with a warning if it does not fit.
        """
        graph = graph.remove_answers()
        with self.open_transaction():
            study = self.open_study(study_id)
            review = study.review.replace(**review_changes)
            if not study.runs:
                return self._move_to_new_cache(study, graph, review)
            answered_graph = add_answers_or_warn(graph, survey) if (survey := study.survey) else graph
            if _is_trained_alike(answered_graph, study.graph) and not study.list_unfinished_runs():
                files = write_graph_files(study.cache_directory, graph)
                return self._update_fields(study, **files, graph_metadata=graph.metadata, review=review)
            review = review.replace(audited="own", model=None, repeat=0, setting=None)
            metadata = StudyMetadata.from_graph(graph, f"{study.name} (changed)", review=review)
            return self._save_copy(study, graph, metadata)

    def save_survey(self, study: Study, survey: Survey | None) -> Study:
        """Replace or remove a study's follow-up survey. Its runs are kept, and audited with the new answers.

        Raises
        ------
        InputError
            If `survey` does not fit the study's data, or cannot be saved. The study is then unchanged.
        """
        if survey:
            add_answers(self.open_study(study.id).graph, survey)
        with self.open_transaction():
            study = self.open_study(study.id)
            study = self._update_fields(study, survey_file=write_survey_file(study.cache_directory, survey))
            collect_garbage(self.directory)
        return study

    def update_record(self, study_id: str, **changes: Any) -> Study:
        """Change fields of a study's `StudyRecord`."""
        with self.open_transaction():
            return self._update_fields(self.open_study(study_id), **changes)

    def update_review(self, study_id: str, **changes: Any) -> Study:
        """Validate and change fields of a study's `ReviewOptions`."""
        with self.open_transaction():
            study = self.open_study(study_id)
            return self._update_fields(
                study, review=study.review.replace(**changes), opened=datetime.now(UTC)
            )

    def rename_study(self, study_id: str, name: str) -> Study:
        """Change a study's name, truncated to `MAX_NAME_LENGTH`."""
        if not name.strip():
            raise InputError("A study's name cannot be blank.")
        return self.update_record(study_id, name=name.strip()[:MAX_NAME_LENGTH])

    def mark_opened(self, study_id: str) -> Study:
        """Open a study, and make it the first in `list_studies`."""
        with suppress(InputError):  # A full disk must not prevent reading.
            self.update_record(study_id, opened=datetime.now(UTC))
        return self.open_study(study_id)

    def move_to_owner(self, owner: str) -> None:
        """Transfer every accessible study to `owner`."""
        with self.open_transaction():
            for study in self.list_studies():
                self._update_fields(study, owner=owner)
                study.record_path.unlink()

    def delete_study(self, study_id: str) -> None:
        """Delete a study, and its data and runs unless another study refers to them."""
        path = self._find_record(study_id)
        with wrap_write_errors(f"Study {study_id}", "deleted"), lock_store(self.directory):
            path.unlink(missing_ok=True)
            collect_garbage(self.directory)
        clear_row_caches()

    @contextmanager
    def open_transaction(self) -> Iterator[None]:
        """Lock the store. On an error, delete unreferenced files and convert an `OSError` to `InputError`."""
        with wrap_write_errors(f"The study (in {self.directory})"):
            for subdirectory in ("", CACHE_DIRECTORY, RECORDS_DIRECTORY):
                (self.directory / subdirectory).mkdir(mode=0o700, parents=True, exist_ok=True)
            with lock_store(self.directory):
                try:
                    yield
                except BaseException:
                    collect_garbage(self.directory)
                    raise

    def allocate_study(self, metadata: StudyMetadata, **record_fields: Any) -> Study:
        """Give a new study an id and a cache directory. Call `write_record` in the same transaction."""
        now = datetime.now(UTC)
        defaults = {
            "id": secrets.token_hex(6),
            "owner": self._new_study_owner,
            "opened": now,
            "expires": now + self.retention
            if self.retention and not metadata.graph_metadata.built_in
            else None,
        }
        record = StudyRecord.model_validate(dict(metadata) | defaults | record_fields)
        study = Study(self.directory, record, self.temporary_directory)
        study.cache_directory.mkdir(mode=0o700, exist_ok=True)
        return study

    def write_record(self, study: Study) -> Study:
        """Write the record of `study`, which makes it visible, and return `study`."""
        study.record_path.parent.mkdir(mode=0o700, exist_ok=True)
        record = study.record.model_copy(update={"format": FORMAT_VERSION})
        write_atomically(study.record_path, record.model_dump_json().encode())
        return study

    @property
    def _new_study_owner(self) -> str:
        return self.owner or OPERATOR

    def _cache_graph(self, graph: Graph, survey: Survey | None, metadata: StudyMetadata) -> dict[str, Any]:
        """Call `cache_graph`, sharing runs between owners only for built-in data."""
        sharing_scope = "everyone" if graph.metadata.built_in else self._new_study_owner
        return cache_graph(self.directory, graph, survey, metadata, sharing_scope)

    def _save_copy(self, original: Study, graph: Graph, metadata: StudyMetadata) -> Study:
        """Save a new study with the owner, the expiry and the survey of `original`."""
        owner_store = replace(self, owner=original.record.owner)
        study_copy = owner_store.allocate_study(
            metadata,
            **owner_store._cache_graph(graph, original.survey, metadata),
            is_lesson=original.record.is_lesson,
            expires=original.record.expires,
        )
        return self.write_record(study_copy)

    def _move_to_new_cache(
        self, study: Study, graph: Graph, review: ReviewOptions, **metadata_fields: Any
    ) -> Study:
        """Point a study with no results at the cache directory for `graph` and the installed code."""
        metadata = StudyMetadata.from_graph(graph, study.name, review=review, **metadata_fields)
        location = replace(self, owner=study.record.owner)._cache_graph(graph, study.survey, metadata)
        changes = dict(metadata) | location | {"created": study.record.created, "stopped": False}
        moved_study = self._update_fields(study, **changes)
        collect_garbage(self.directory)
        return moved_study

    def _update_fields(self, study: Study, **changes: Any) -> Study:
        return self.write_record(replace(study, record=study.record.model_copy(update=changes)))

    def _find_record(self, study_id: str) -> Path:
        if study_id.isalnum():  # Excludes glob wildcards and path separators.
            for path in self.directory.glob(f"{RECORDS_DIRECTORY}/{self.owner or '*'}/{study_id}.json"):
                return path
        raise InputError(
            f"There is no saved study “{study_id}”. List the studies with: faircore studies list"
        )

    def _read_study(self, record_path: Path) -> Study:
        return Study(self.directory, read_record(record_path), self.temporary_directory)

    def _iter_studies(self, owner_pattern: str) -> Iterator[Study]:
        """Yield the studies of the matching owners, logging and skipping unreadable records."""
        for path in self.directory.glob(f"{RECORDS_DIRECTORY}/{owner_pattern}/*.json"):
            try:
                yield self._read_study(path)
            except InputError as error:
                logging.getLogger(__name__).warning("%s", error)


def _is_trained_alike(graph: Graph, other: Graph) -> bool:
    """Return whether training reads the same data from both graphs."""
    return (
        (graph.fingerprint, graph.factor_fingerprint) == (other.fingerprint, other.factor_fingerprint)
        and graph.metadata.weight_column == other.metadata.weight_column
        and graph.has_repeated_ids == other.has_repeated_ids
        and (not graph.has_repeated_ids or np.array_equal(graph.ids, other.ids))
    )


def _check_trainable(graph: Graph) -> None:
    if (graph.labels == UNKNOWN).all():
        raise InputError(
            "Training needs an outcome. Name its column (--label) and favourable value (--favourable)."
        )
    check_trainable(graph)
