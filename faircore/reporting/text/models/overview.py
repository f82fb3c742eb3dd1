"""The summary of a study that the dashboard and the CLI share: its data, settings, runs and base models."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime

from faircore.data.graph import Graph
from faircore.data.splits import MISSINGNESS_LABELS
from faircore.formatting import (
    format_count,
    format_people,
    format_percent,
    format_quoted_list,
    join_with_and,
    quote_value,
)
from faircore.methods.registry import get_method_card
from faircore.selection.comparable import find_comparable_runs
from faircore.selection.models import ModelResult
from faircore.studies.review import ComparisonSetting
from faircore.studies.run import RunSummary
from faircore.studies.spec import StudySpec
from faircore.studies.study import Study

MAX_LISTED_COLUMNS = 12


def format_prediction_target(graph: Graph) -> str:
    """Return the label as a phrase, such as "whether 'repaid' is yes"."""
    column, favourable = quote_value(graph.metadata.label_column or "outcome"), graph.metadata.favourable_name
    return column if favourable == "favourable" else f"whether {column} is {favourable}"


def describe_model_inputs(graph: Graph) -> str:
    """State what the models predict, and from which columns."""
    columns = format_quoted_list(dict.fromkeys(graph.feature_sources), MAX_LISTED_COLUMNS)
    edges = ", and from the links" if graph.edges.size else ""
    return f"The models predict {format_prediction_target(graph)} from {columns}{edges}."


def describe_protected_inputs(study: Study) -> str:
    """State which protected columns the models of `study` decide on, or return "" if there are none."""
    columns = [f"{quote_value(name)} ({kind})" for name, kind in study.protected_inputs.items()]
    if not columns:
        return ""
    return (
        f"The trained models decide on protected characteristics: {join_with_and(columns)}. "
        "The law may forbid this. Take legal advice before using them, or train again without these columns."
    )


def format_setting(setting: ComparisonSetting, all_settings: Iterable[ComparisonSetting] = ()) -> str:
    """Return `setting` as a phrase. The backbone is named only if it varies in `all_settings`."""
    phrases = ["no group hidden"]
    if setting.missing:
        mechanism = MISSINGNESS_LABELS[setting.reason].lower()
        phrases = [f"{format_percent(setting.missing)} of groups hidden ({mechanism})"]
    if setting.select:
        phrases.append(f"{format_percent(setting.select, 1)} of people selected")
    if any(other.backbone != setting.backbone for other in all_settings):
        phrases.append(f"the {setting.backbone} backbone")
    return join_with_and(phrases)


def describe_study_spec(spec: StudySpec) -> str:
    """State the number of seeds and the setting of `spec`."""
    return f"{format_count(spec.seeds, 'repeat')}, with {format_setting(ComparisonSetting.from_spec(spec))}."


def describe_study(study: Study) -> str:
    """State what `study` contains, when it was saved and when it expires."""
    record = study.record
    origin = "imported from a study saved" if record.imported else "saved"
    sentences = [
        f"{format_people(record.row_count)} in {record.graph_metadata.name}, {origin} on "
        f"{_format_timestamp(record.created)}."
    ]
    if decision := study.review.decision:
        sentences.append(f"Your own decisions, in {quote_value(decision.name)}.")
    if study.runs:
        spec = find_comparable_runs(study, study.review).spec
        titles = [get_method_card(method).title for method in spec.methods]
        sentences += [f"{join_with_and(titles)}.", describe_study_spec(spec)]
    if pending_count := len(study.list_unfinished_runs()):
        sentences.append(f"{format_count(pending_count, 'run')} still to train.")
    if not study.has_rows:
        sentences.append("It came without people's rows, so it holds figures only.")
    if record.expires:
        sentences.append(f"This server deletes it on {_format_timestamp(record.expires)}.")
    return " ".join(sentences)


def describe_pending_runs(pending_count: int) -> str:
    """State that `pending_count` runs have not finished."""
    return f"Results are incomplete, with {format_count(pending_count, 'run')} still to come."


def describe_failed_runs(summaries: Iterable[RunSummary]) -> list[str]:
    """Return one sentence for each method and cause of skipped or failed runs."""
    run_counts = Counter(
        (summary.spec.method, summary.status, summary.message)
        for summary in summaries
        if summary.status != "done"
    )
    return [
        f"{get_method_card(method).title} {'was skipped' if status == 'skipped' else 'failed'} in "
        f"{format_count(run_count, 'run')}. {message}"
        for (method, status, message), run_count in run_counts.items()
    ]


def list_method_notes(models: Sequence[ModelResult]) -> list[str]:
    """Return each distinct note of the first runs, prefixed by its methods unless it starts with one."""
    titles_by_note: dict[str, dict[str, None]] = {}
    for model in models:
        for note in model.runs[0].notes:
            titles_by_note.setdefault(note, {})[model.card.title] = None
    return [
        note if note.startswith(tuple(titles)) else f"{join_with_and(list(titles))}: {note}"
        for note, titles in titles_by_note.items()
    ]


def _format_timestamp(timestamp: datetime) -> str:
    return f"{timestamp.astimezone():%d %b %Y, %H:%M %Z}".removeprefix("0")
