"""A handle on one saved study: its data, its runs and the reviewer's options."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from zipfile import is_zipfile

lazy import pandas as pd

from faircore.data.graph import Graph
from faircore.errors import InputError
from faircore.studies.review import ReviewOptions
from faircore.studies.run import RunDetail, RunSpec, RunSummary
from faircore.studies.spec import MAX_RUNS, StudySpec
from faircore.studies.storage.files import unpack_arrays, wrap_read_errors, write_atomically
from faircore.studies.storage.records import CACHE_DIRECTORY, RECORDS_DIRECTORY, StudyRecord
from faircore.studies.storage.serialization import unpack_columns, unpack_detail, unpack_graph
from faircore.studies.storage.temporary import TemporaryStoreDirectory
from faircore.survey.design import Survey
lazy from faircore.data.reading.protected import find_protected_inputs
lazy from faircore.studies.evaluation import compute_updated_summary, flatten_run_summary
lazy from faircore.survey.answers import add_answers_or_warn


@dataclass(frozen=True)
class Study:
    """A saved study. Its methods read from disk, so they return runs as these finish.

    Attributes
    ----------
    directory
        The root of the store that holds it.
    record
        Its record at the time that it was opened.
    temporary_directory
        Keeps a temporary store alive for as long as the study is referenced.
    """

    directory: Path
    record: StudyRecord
    temporary_directory: TemporaryStoreDirectory | None = None

    def __repr__(self) -> str:
        return f"Study(id={self.id!r}, name={self.name!r}, runs={len(self.runs)})"

    @property
    def id(self) -> str:
        """The identifier that `open_study` and the command line accept."""
        return self.record.id

    @property
    def name(self) -> str:
        """The display name."""
        return self.record.name

    @property
    def spec(self) -> StudySpec:
        """The specification that was last trained."""
        return self.record.spec

    @property
    def review(self) -> ReviewOptions:
        """The reviewer's options."""
        return self.record.review

    @property
    def runs(self) -> tuple[RunSpec, ...]:
        """Every requested run, finished or not."""
        return self.record.runs

    @cached_property
    def runs_by_key(self) -> dict[str, RunSpec]:
        """`runs`, indexed by `RunSpec.key`."""
        return {run.key: run for run in self.runs}

    @property
    def has_rows(self) -> bool:
        """False if it was imported without rows, and so has summaries but no graph or run details."""
        return self.record.graph_file is not None

    @property
    def is_resumable(self) -> bool:
        """Whether the installed code and the survey's answers are those that its runs are trained with."""
        return self.record.is_from_installed_code() and not self.has_changed_answers

    @cached_property
    def has_changed_answers(self) -> bool:
        """Whether `graph` has other survey answers than its runs are trained on."""
        record = self.record
        has_other_file = bool(self.runs) and record.survey_file != record.training_survey_file
        return has_other_file and self.graph.fingerprint != record.fingerprint

    @property
    def is_complete(self) -> bool:
        """Whether every run is done or skipped."""
        return len(self.list_completed_summaries()) == len(self.runs_by_key)

    @property
    def record_path(self) -> Path:
        """The file of its record. The study exists for as long as this file does."""
        return self.directory / RECORDS_DIRECTORY / self.record.owner / f"{self.id}.json"

    @cached_property
    def cache_directory(self) -> Path:
        """The directory of its graph and runs, which other studies may share."""
        return self.directory / CACHE_DIRECTORY / self.record.cache_key

    @property
    def graph_path(self) -> Path:
        """The file of its graph."""
        self._require_rows()
        return self.cache_directory / f"graph-{self.record.graph_file}.npz"

    @property
    def columns_path(self) -> Path | None:
        """The file of its source columns, or None if the graph did not come from a table."""
        return self.get_file_path(self.record.columns_file)

    @property
    def survey(self) -> Survey | None:
        """The design of its follow-up survey, with every wave and the answers so far."""
        return self.read_survey(self.record.survey_file)

    @property
    def has_wave_out(self) -> bool:
        """Whether it has a survey whose last wave has no answer yet."""
        return bool(self.survey and self.survey.has_wave_out)

    @property
    def training_paths(self) -> tuple[Path, Path | None, Path | None]:
        """The arguments of `load_graph` for the data that its runs are trained on."""
        survey_path = self.get_file_path(self.record.training_survey_file)
        return self.graph_path, survey_path and self.columns_path, survey_path

    @property
    def graph(self) -> Graph:
        """The data, with the answers of `survey`. It is cached and shared, so do not mutate it."""
        with wrap_read_errors(f"The data of “{self.name}”"):
            return load_graph(self.graph_path, self.columns_path, self.get_file_path(self.record.survey_file))

    @property
    def training_graph(self) -> Graph:
        """`graph` with the answers that its runs are trained on. A `RunDetail` refers to these groups."""
        return load_graph(*self.training_paths) if self.has_changed_answers else self.graph

    @property
    def protected_inputs(self) -> dict[str, str]:
        """The characteristic of each protected column that its models read, such as {"DOB": "age"}."""
        if not self.has_rows:
            return self.record.protected_inputs
        return find_protected_inputs(self.graph) if self.runs else {}

    def table(self) -> pd.DataFrame:
        """Return a row for each ended run, with its settings, status and test metrics."""
        return pd.DataFrame([flatten_run_summary(summary) for summary in self.summaries()])

    def summaries(self) -> list[RunSummary]:
        """Return the summaries of the ended (done, skipped or failed) runs, in the order of `runs`."""
        return [summary for run in self.runs_by_key.values() if (summary := self.get_summary(run))]

    def list_saved_summaries(self) -> list[RunSummary]:
        """Return `summaries` as training saved them, which is without any later answers."""
        return [summary for key in self.runs_by_key if (summary := self._read_summary(key))]

    def detail(self, run: RunSpec | str) -> RunDetail:
        """Return the row-level arrays of a run.

        Parameters
        ----------
        run
            One of `runs`, with the status "done". A method's name stands for its run with seed 0.

        Returns
        -------
        RunDetail
            Cached and shared, so do not mutate it.

        Raises
        ------
        InputError
            If the study has no rows, or the run's file is missing or damaged.
        """
        run = self.spec.build_base_run(run) if isinstance(run, str) else run
        with wrap_read_errors(f"A run of “{self.name}”"):
            return _load_detail(self.get_detail_path(run))

    def get_summary(self, run: RunSpec) -> RunSummary | None:
        """Return the summary of `run`, or None if it has not ended. It uses the survey's present answers."""
        summary, stem = self._read_summary(run.key), f"{run.key}-{self.record.survey_file}"
        if not (summary and summary.status == "done" and self.has_changed_answers):
            return summary
        if not (updated := self._read_summary(stem)):
            updated = compute_updated_summary(self.graph, summary, self.detail(run))
            with suppress(OSError):  # A full disk must not prevent reading.
                write_atomically(self._get_summary_path(stem), updated.model_dump_json().encode())
        return updated

    def get_file_path(self, stem: str | None) -> Path | None:
        """Return the file that `record` names as `stem`, if it names one."""
        return self.cache_directory / f"{stem}.npz" if stem else None

    def read_survey(self, stem: str | None) -> Survey | None:
        """Return the survey that `record` names as `stem`, if it names one."""
        with wrap_read_errors(f"The survey of “{self.name}”"):
            return _load_survey(path) if (path := self.get_file_path(stem)) else None

    def get_detail_path(self, run: RunSpec) -> Path:
        """Return the file of the arrays of `run`."""
        self._require_rows()
        return self.cache_directory / f"{run.key}.npz"

    def list_completed_summaries(self) -> list[RunSummary]:
        """Return the summaries of the done and skipped runs, which resuming does not retrain."""
        return [summary for summary in self.list_saved_summaries() if summary.status != "failed"]

    def list_unfinished_runs(self) -> list[RunSpec]:
        """Return the runs that have no summary."""
        return [run for key, run in self.runs_by_key.items() if not self._read_summary(key)]

    def save_run(self, summary: RunSummary, packed_detail: bytes | None) -> None:
        """Save a run. The summary is written last, because its presence marks the run as ended."""
        if packed_detail is not None:
            write_atomically(self.get_detail_path(summary.spec), packed_detail)
        write_atomically(self._get_summary_path(summary.spec.key), summary.model_dump_json().encode())

    def discard_failed_runs(self) -> None:
        """Delete the summaries of failed runs, which makes them unfinished."""
        for summary in self.list_saved_summaries():
            if summary.status == "failed":
                self._get_summary_path(summary.spec.key).unlink(missing_ok=True)

    def discard_damaged_runs(self) -> None:
        """Delete the summaries of runs whose arrays are missing or truncated, which makes them unfinished."""
        for summary in self.list_saved_summaries() if self.has_rows else ():
            if summary.status == "done" and not is_zipfile(self.get_detail_path(summary.spec)):
                self._get_summary_path(summary.spec.key).unlink(missing_ok=True)

    def _get_summary_path(self, run_key: str) -> Path:
        return self.cache_directory / f"{run_key}.json"

    def _read_summary(self, run_key: str) -> RunSummary | None:
        path = self._get_summary_path(run_key)
        try:
            return _load_summary(str(path), path.stat().st_mtime_ns)
        except FileNotFoundError, ValueError:
            # A damaged summary counts as missing, so resuming retrains the run.
            return None

    def _require_rows(self) -> None:
        if not self.has_rows:
            raise InputError(
                f"“{self.name}” was exported without people's rows, so it holds figures only. "
                "Train it again on the original data, or ask for an export that includes them."
            )


@lru_cache(maxsize=4)
def load_graph(graph_path: Path, columns_path: Path | None, survey_path: Path | None) -> Graph:
    """Load a graph, with any source columns and answers. The paths are content-addressed, so it is cached."""
    if survey_path:
        return add_answers_or_warn(load_graph(graph_path, columns_path, None), _load_survey(survey_path))
    graph = unpack_graph(graph_path.read_bytes())
    return unpack_columns(graph, columns_path.read_bytes()) if columns_path else graph


def clear_row_caches() -> None:
    """Evict every graph, survey and `RunDetail` from this process's caches."""
    load_graph.cache_clear()
    _load_survey.cache_clear()
    _load_detail.cache_clear()


@lru_cache(maxsize=4)
def _load_survey(path: Path) -> Survey:
    return Survey.model_validate_json(unpack_arrays(path.read_bytes())["header"].tobytes())


@lru_cache(maxsize=24)
def _load_detail(path: Path) -> RunDetail:
    return unpack_detail(path.read_bytes())


@lru_cache(maxsize=MAX_RUNS)
def _load_summary(path: str, modified_ns: int) -> RunSummary:
    """Parse the summary at `path`. `modified_ns` only invalidates the cache."""
    return RunSummary.model_validate_json(Path(path).read_bytes())
