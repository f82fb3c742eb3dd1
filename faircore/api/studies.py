"""Public functions that train, repeat and export studies."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO

from faircore.data.graph import Graph
from faircore.errors import InputError
from faircore.reporting.text.export import describe_export_contents, summarize_audit_for_export
from faircore.studies.archive import open_study, should_export_rows, write_archive
from faircore.studies.repeat import RepeatResult, resolve_repeat_graph
from faircore.studies.review import MAX_LOSS_POINTS, ReviewOptions
from faircore.studies.spec import StudySpec, get_default_missing_share
from faircore.studies.storage.files import open_atomically, wrap_write_errors
from faircore.studies.store import StudyStore
from faircore.studies.study import Study
from faircore.studies.workers.pool import StudyProgressCallback, WorkerPool, get_shared_pool
lazy from faircore.audit.assumptions import check_assumptions, count_assumptions
lazy from faircore.audit.inputs import build_column_input
lazy from faircore.data.reading.builder import drop_feature_column
lazy from faircore.reporting.auditing import audit_study
lazy from faircore.reporting.selection_json import serialize_selection
lazy from faircore.reporting.text.audit.questions import describe_questions, raise_questions
lazy from faircore.selection.result import select_model
lazy from faircore.studies.workers.cluster import connect_cluster
lazy from faircore.survey.files import apply_survey, list_sources


def compare(
    graph: Graph,
    methods: str | Sequence[str] = "gcn,wod,dfgr",
    *,
    missing: float | None = None,
    current: str | None = None,
    selected: Any = (),
    refused: Any = (),
    undecided: Any = (),
    threshold: float | None = None,
    lower_is_favourable: bool = False,
    max_loss: float | None = None,
    survey: Any = None,
    save: bool = False,
    name: str = "",
    workers: int | None = None,
    scheduler: str | None = None,
    watch: StudyProgressCallback | None = None,
    **settings: Any,
) -> Study:
    """Train methods on a graph, in parallel, and wait for the results.

    Parameters
    ----------
    graph
        From `load_dataset`, `read_graph`, `from_pyg` or `from_networkx`.
    methods
        Keys of `faircore.METHODS`, or "all".
    missing
        The fraction of recorded groups to hide. By default 0.4 for built-in data, and otherwise 0.
    current, selected, refused, undecided, threshold, lower_is_favourable
        The column of your own decisions or scores, and how to read it, as in `faircore.audit.audit`. It is
        removed from the features, and its selection rate is the default for `select`.
    max_loss
        The tolerable loss of accuracy and of AUC, in points: `recommend` names the smallest gap within it.
        It is saved with the study, and adds the "strength" sweep. Otherwise each method has one strength.
    survey
        A follow-up survey's directory and any files of answers, as for `faircore.audit.audit`. Methods learn
        groups from the answers, and every gap is a two-phase estimate. No group can then be hidden.
    save, name
        Either one saves the study. Otherwise it is deleted when the returned object is garbage-collected.
    workers, scheduler, watch
        As for `train`.
    **settings
        The other fields of `StudySpec`, such as `seeds`, `reason`, `select`, `sweeps` and `device`.

    Returns
    -------
    Study
        Every run is done, skipped or failed.

    Raises
    ------
    InputError
        If an argument is invalid, the graph cannot be trained on, or a run cannot be saved.
    QuestionError
        Before training, if the audit of `current` depends on how the file is read.

    Examples
    --------
    >>> study = compare(load_dataset("lending"), ["gcn", "wod"], seeds=3)  # doctest: +SKIP
    >>> study.table().groupby("method")["dp_gap"].mean()  # doctest: +SKIP
    """
    if not isinstance(graph, Graph):
        raise InputError(
            f"compare takes a graph, not a {type(graph).__name__}. Make one with faircore.load_dataset, "
            "read_graph, from_pyg or from_networkx."
        )
    if isinstance(settings.get("sweeps"), str):
        settings["sweeps"] = settings["sweeps"].split(",")
    if max_loss is not None:
        if not 0 <= max_loss <= MAX_LOSS_POINTS:
            raise InputError(
                f"max_loss (--max-loss) must be from 0 to {MAX_LOSS_POINTS} points, not {max_loss:g}."
            )
        settings["sweeps"] = tuple(dict.fromkeys([*settings.get("sweeps", ()), "strength"]))
    review = None
    if current is not None:
        review = ReviewOptions.from_column(
            current,
            selected,
            undecided,
            refused=refused,
            threshold=threshold,
            lower_is_favourable=lower_is_favourable,
        )
        graph, selection_rate = _extract_current_decisions(graph, review)
        settings["select"] = settings.get("select") or selection_rate
    answered_graph, design = apply_survey(graph, survey)
    if graph.survey and not design:
        raise InputError("This graph has a survey's answers. Give the survey too, as in survey=study.survey.")
    if design and (missing or "missing" in settings.get("sweeps", ())):
        raise InputError(
            "Groups cannot be hidden (--missing, --sweep-missing) together with a survey (--survey), since "
            "the hidden people had no chance of being asked. Leave one of them out."
        )
    spec = StudySpec(
        methods=methods if isinstance(methods, str) else ",".join(methods),
        missing=get_default_missing_share(graph.metadata) if missing is None else missing,
        **settings,
    ).with_graph(answered_graph)
    store = StudyStore() if save or name else StudyStore.create_temporary()
    study = store.create_study(graph, spec, name, survey=design)
    if study.review.max_loss != max_loss:
        study = store.update_review(study.id, max_loss=max_loss)
    if review:
        study = store.update_review(
            study.id, decision=review.decision, threshold=threshold, lower_is_favourable=lower_is_favourable
        )
    return train(study, workers=workers, scheduler=scheduler, watch=watch)


def recommend(study: Study) -> dict[str, Any]:
    """Name the model to adopt, under the study's saved limits and `max_loss`.

    Parameters
    ----------
    study
        A trained study.

    Returns
    -------
    dict
        The "recommendation" object of `faircore compare --json`. "model" is the named model, or None.
    """
    return serialize_selection(select_model(study, study.review))


def train(
    study: Study,
    *,
    survey: Any = None,
    workers: int | None = None,
    scheduler: str | None = None,
    watch: StudyProgressCallback | None = None,
) -> Study:
    """Train the unfinished and failed runs of a study, and wait for the results.

    Parameters
    ----------
    study
        A saved or opened study.
    survey
        A follow-up survey or more answers, as for `compare`, to save in the study first.
    workers
        The number of local processes. By default FAIRCORE_WORKERS, or one per core as memory allows.
    scheduler
        The address of a Dask scheduler, whose workers are used in place of local processes.
    watch
        Called a few times a second with a `StudyProgress`.

    Returns
    -------
    Study
        `study`, or a fully retrained copy if its results came from different code or answers.
    """
    store = StudyStore(study.directory, temporary_directory=study.temporary_directory)
    if survey is not None:
        _, design = apply_survey(study.graph, [*list_sources(study.survey), *list_sources(survey)])
        study = store.save_survey(study, design)
    study = store.make_resumable(study)
    if scheduler is None:
        return get_shared_pool(workers).train_study(study, watch)
    if not find_spec("distributed"):
        raise InputError("Training on a cluster needs Dask. Install it with: pip install 'dask[distributed]'")
    with connect_cluster(scheduler, study.graph) as cluster_workers, WorkerPool(cluster_workers) as pool:
        return pool.train_study(study, watch)


def repeat(
    study: Study | str | Path,
    graph: Graph | None = None,
    *,
    survey: Any = None,
    device: str = "cpu",
    save: bool = False,
    **train_options: Any,
) -> RepeatResult:
    """Retrain every run of a study, reusing nothing, and compare the metrics with the original's.

    Parameters
    ----------
    study
        A study, the id of a saved one, or the path of an export.
    graph, survey
        The original data and any survey, as for `compare`. A study exported without rows needs them.
    device
        "cpu", "cuda" or "cuda:N".
    save
        Whether to save the retrained study.
    **train_options
        `workers`, `scheduler` and `watch`, as for `train`.

    Returns
    -------
    RepeatResult
        Its `matches` is True if `differences` is empty.
    """
    original = study if isinstance(study, Study) else open_study(study)
    store = StudyStore() if save else StudyStore.create_temporary()
    design = apply_survey(graph, survey)[1] if graph else None
    design = design or original.read_survey(original.record.training_survey_file)
    study_copy = store.create_repeat(resolve_repeat_graph(original, graph, design), original, device, design)
    return RepeatResult.from_studies(original, train(study_copy, **train_options))


def export(study: Study, path: str | Path, *, people: bool | None = None) -> str:
    """Write a study as one file, which `open_study` reads.

    Parameters
    ----------
    study
        The study to export.
    path
        The file to write, by convention with the suffix ".faircore".
    people
        Whether to include the rows, with their inferred groups. By default, only for simulated data.

    Returns
    -------
    str
        A description of what the file holds.
    """
    include_rows = should_export_rows(study) if people is None else people
    with wrap_write_errors(path), open_atomically(Path(path)) as file:
        export_study(study, file, include_rows=include_rows)
    return describe_export_contents(include_rows)


def export_study(study: Study, target: BinaryIO, *, include_rows: bool) -> None:
    """Write `study` to `target`. Without its rows, the audit of its decision column is stored as text."""
    exported_audit = None
    if not include_rows and study.has_rows and study.review.decision:
        exported_audit = summarize_audit_for_export(audit_study(study, study.review.replace(audited="own")))
    write_archive(study, target, include_rows=include_rows, exported_audit=exported_audit)


def _extract_current_decisions(graph: Graph, review: ReviewOptions) -> tuple[Graph, float]:
    """Return `graph` without the decision column among its features, and that column's selection rate."""
    if graph.table is None:
        raise InputError("`current` names a column, so the graph must come from a table, through read_graph.")
    audit_input = build_column_input(graph, review)
    checks = check_assumptions(count_assumptions(audit_input, review), review)
    raise_questions(describe_questions(checks, review))
    selection_rate = float(audit_input.decisions[audit_input.row_indices].mean())
    return drop_feature_column(graph, str(audit_input.column)), selection_rate
