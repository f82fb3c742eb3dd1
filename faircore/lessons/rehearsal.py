"""A follow-up survey of built-in data, whose true groups are known, so that its respondents can be played."""

from collections.abc import Hashable
from copy import replace
from dataclasses import dataclass
from functools import cached_property

import plotly.graph_objects as go

from faircore.audit.evaluation import evaluate_audit
from faircore.audit.family import drop_invalid_references
from faircore.audit.inputs import AuditInput
from faircore.audit.options import AuditOptions
from faircore.audit.results import Audit
from faircore.audit.statistics import compute_statistics
from faircore.data.graph import Graph
from faircore.reporting.charts.audit import plot_survey_stages
from faircore.reporting.text.audit.result import describe_audit
from faircore.reporting.text.audit.survey import BEFORE_LABEL, SurveyStage, compute_ratio_range
from faircore.selection.cache import get_or_compute
from faircore.survey.answers import add_answers
from faircore.survey.design import Survey


@dataclass(frozen=True, eq=False)
class SurveyRehearsal:
    """Decisions with missing groups, and their cached audit after each wave of a survey.

    Attributes
    ----------
    audit_input
        Its graph has no answers.
    complete_graph
        The same rows, with every group recorded.
    """

    audit_input: AuditInput
    options: AuditOptions
    complete_graph: Graph

    @cached_property
    def true_audit(self) -> Audit:
        """The audit with every group recorded."""
        complete = self.complete_graph
        graph = replace(self.audit_input.graph, groups=complete.groups, group_factors=complete.group_factors)
        return self._run_audit(replace(self.audit_input, graph=graph))

    def build_input(self, survey: Survey | None) -> AuditInput:
        """Return `audit_input` with the answers of `survey`."""
        graph = self.audit_input.graph
        return replace(self.audit_input, graph=add_answers(graph, survey) if survey else graph)

    def get_audit(self, survey: Survey | None) -> Audit:
        """Return the audit with the answers of `survey`."""
        return get_or_compute(
            self, build_survey_key(survey), lambda: self._run_audit(self.build_input(survey))
        )

    def plot_waves(self, survey: Survey | None) -> go.Figure:
        """Plot the first row's ratio before `survey` and after each returned wave, with the true ratio."""
        audits, row = {BEFORE_LABEL: self.get_audit(None)}, self.get_audit(survey).rows[0]
        for wave in survey.returned_waves if survey else ():
            assert survey
            earlier = replace(survey, waves=survey.waves[: survey.waves.index(wave) + 1])
            answers = {
                person: survey.answers[person] for person in earlier.drawn_ids if person in survey.answers
            }
            audits[f"{len(answers):,} answers"] = self.get_audit(replace(earlier, answers=answers))
        stages = [
            SurveyStage(label, audit.verdict, compute_ratio_range(audit, row))
            for label, audit in audits.items()
        ]
        return plot_survey_stages(row, stages, compute_ratio_range(self.true_audit, row).value)

    def _run_audit(self, audit_input: AuditInput) -> Audit:
        statistics = compute_statistics(audit_input, self.options)
        return describe_audit(
            evaluate_audit(statistics, drop_invalid_references(self.options, statistics.pooled))
        )


def build_survey_key(survey: Survey | None) -> Hashable:
    """Return a cache key for the waves and the answers of `survey`."""
    return survey and (survey.waves, frozenset(survey.answers.items()))
