"""Comparison of a study with a retraining of the same runs."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

from faircore.data.graph import Graph
from faircore.errors import InputError
from faircore.studies.redaction import redact_run_summary
from faircore.studies.run import RunSpec, RunSummary
from faircore.studies.study import Study
from faircore.survey.design import Survey
lazy from faircore.data.reading.builder import drop_feature_column
lazy from faircore.survey.answers import add_answers_or_warn

ABSOLUTE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class MetricDifference:
    """A value that differs between two trainings of `run`. `figure` is "status" or, say, "test accuracy"."""

    run: RunSpec
    figure: str
    before: float | str | None
    now: float | str | None


class EnvironmentChange(NamedTuple):
    """A changed `component` of the training environment: a library's name, "source" or "device"."""

    component: str
    before: str | None
    now: str


@dataclass(frozen=True)
class RepeatResult:
    """The result of `faircore.repeat`.

    Attributes
    ----------
    study
        The retrained study.
    run_count
        The number of runs compared, which are those that the original had completed.
    differences
        Each status that differs, and each metric that differs by more than `ABSOLUTE_TOLERANCE`.
    changes
        The changes of software and device, which are the usual cause of differences.
    """

    study: Study
    run_count: int
    differences: tuple[MetricDifference, ...]
    changes: tuple[EnvironmentChange, ...]

    @property
    def matches(self) -> bool:
        """Whether there are no `differences`."""
        return not self.differences

    @classmethod
    def from_studies(cls, original: Study, retrained: Study) -> Self:
        """Compare the runs that `original` completed with the same runs in `retrained`."""
        old_summaries, new_summaries = original.list_completed_summaries(), retrained.summaries()
        if not original.has_rows:
            # The export was redacted, so only redacted metrics are comparable.
            old_summaries = [redact_run_summary(summary) for summary in old_summaries]
            new_summaries = [redact_run_summary(summary) for summary in new_summaries]
        old_by_key = {summary.spec.key: summary for summary in old_summaries}
        pairs = [(old_by_key[new.spec.key], new) for new in new_summaries if new.spec.key in old_by_key]
        old_environment = _get_environment(original)
        changes = tuple(
            EnvironmentChange(component, old_environment.get(component), value)
            for component, value in _get_environment(retrained).items()
            if old_environment.get(component) != value
        )
        return cls(retrained, len(pairs), tuple(*_find_differences(old, new) for old, new in pairs), changes)


def resolve_repeat_graph(original: Study, graph: Graph | None, survey: Survey | None) -> Graph:
    """Return `graph`, by default the original's, if with `survey` it has the fingerprint of `original`."""
    if not original.list_completed_summaries():
        raise InputError(f"“{original.name}” has no finished run to repeat.")
    record = original.record
    if graph is None and not original.has_rows:
        raise InputError(
            f"“{original.name}” was exported without people's rows. "
            f"Name its data too ({record.graph_metadata.name}), as you did when it was made. In Python, "
            "give it as `graph`."
        )
    graph = (graph or original.graph).remove_answers()
    if (
        (decision := original.review.decision)
        and graph.table
        and graph.features.shape[1] > record.feature_count
    ):
        # `compare` removed the user's decisions from the features that the data options give.
        graph = drop_feature_column(graph, graph.table.match_column(decision.name) or "")
    if (add_answers_or_warn(graph, survey) if survey else graph).fingerprint != record.fingerprint:
        raise InputError(
            f"This is not the data of “{original.name}”, or its columns are read differently. The study had "
            f"{record.row_count:,} people, {record.edge_count:,} links and {record.feature_count:,} "
            f"features; this has {graph.node_count:,}, {graph.edges.shape[1]:,} and "
            f"{graph.features.shape[1]:,}. The groups' names (--group-name) and any survey's answers "
            "(--survey) must be the same too."
        )
    return graph


def _get_environment(study: Study) -> dict[str, str]:
    return study.record.versions | {"source": study.record.source_digest, "device": study.spec.device}


def _find_differences(old: RunSummary, new: RunSummary) -> list[MetricDifference]:
    if old.status != new.status:
        return [MetricDifference(new.spec, "status", old.status, new.status)]
    subsets = {"test": (old.test, new.test), "validation": (old.validation, new.validation)}
    return [
        MetricDifference(new.spec, f"{subset} {metric}", value, new_metrics.get(metric))
        for subset, (old_metrics, new_metrics) in subsets.items()
        for metric, value in old_metrics.items()
        if not _is_close(value, new_metrics.get(metric))
    ]


def _is_close(first: float | None, second: float | None) -> bool:
    if first is None or second is None:
        return first is second
    return math.isclose(first, second, abs_tol=ABSOLUTE_TOLERANCE)
