"""The output that commands share: escaped text, a progress bar, a study's results and exit statuses."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

import typer
lazy from tqdm import tqdm

lazy from faircore.reporting.selection_json import serialize_selection
lazy from faircore.reporting.terminal import escape_control_characters, format_study_text
lazy from faircore.reporting.text.models.overview import describe_failed_runs
lazy from faircore.selection.result import select_model
lazy from faircore.studies.evaluation import flatten_run_summary
lazy from faircore.studies.study import Study
lazy from faircore.studies.workers.pool import StudyProgress, StudyProgressCallback


class ExitStatus(IntEnum):
    """The nonzero exit statuses. `CHECK_FAILED` is for `audit --fail-on-gap` and `compare --study`."""

    NO_RUN_SUCCEEDED = 1
    BAD_INPUT = 2
    CHECK_FAILED = 3
    INTERRUPTED = 130


def print_text(text: str, *, err: bool = False) -> None:
    """Print `text` with its control characters escaped, to stderr if `err`."""
    typer.echo(escape_control_characters(text), err=err)


@contextmanager
def show_progress_bar() -> Iterator[StudyProgressCallback]:
    """Yield a callback that draws a progress bar on stderr. Ctrl+C in the block exits with a message."""
    bar = None

    def update_bar(progress: StudyProgress) -> None:
        nonlocal bar
        if bar is None:
            bar = tqdm(desc="Training", total=progress.run_count, initial=progress.ended_count, unit="run")
        if progress.ended_count != bar.n:
            bar.update(progress.ended_count - bar.n)

    try:
        yield update_bar
    except KeyboardInterrupt:
        print_text("\nStopped. Finished runs are saved, and “faircore studies resume” carries on.", err=True)
        raise typer.Exit(ExitStatus.INTERRUPTED) from None
    finally:
        if bar is not None:
            bar.close()


def print_study(study: Study, as_json: bool, **extra_json_fields: Any) -> None:
    """Print the results of `study` as text or JSON, and explain skipped and failed runs on stderr."""
    summaries = study.summaries()
    selection = select_model(study, study.review)
    for message in describe_failed_runs(summaries):
        print_text(message, err=True)
    if not as_json:
        print_text(format_study_text(selection))
        return
    document = {
        "study": study.id,
        **study.record.model_dump(mode="json", include={"name", "spec", "fingerprint", "versions"}),
        "protected_inputs": study.protected_inputs,
        "runs": [flatten_run_summary(summary) for summary in summaries],
        "recommendation": serialize_selection(selection),
        **extra_json_fields,
    }
    typer.echo(json.dumps(document))
