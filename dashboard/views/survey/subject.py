"""The page's survey: the study's own, or a rehearsal on the groups that a model's audit hides."""

from copy import replace
from dataclasses import dataclass
from typing import Self

import numpy as np
import streamlit as st

from faircore.audit.results import Audit
from faircore.data.datasets import reveal_groups
from faircore.lessons.rehearsal import SurveyRehearsal, build_survey_key
from faircore.selection.audit_subject import build_study_input, get_audited_run
from faircore.studies.study import Study
from faircore.survey.design import Survey
from faircore.survey.planning import SurveyPlanner
from faircore.survey.targets import list_targets
from widgets import session
from widgets.audit import require_settled_audit
from widgets.form import Form, compute_cached


@dataclass(frozen=True)
class SurveySubject:
    """A study's survey, and its audit with the answers so far.

    Attributes
    ----------
    input_key
        Identifies the data, the decisions and the audit's options, but not the survey.
    rehearsal
        None unless the data is built in, with known groups.
    session_key
        The session-state key of `survey`, or None if it is saved in the study.
    """

    study: Study
    survey: Survey | None
    audit: Audit
    input_key: str
    rehearsal: SurveyRehearsal | None
    session_key: str | None = None

    @classmethod
    def from_study(cls, study: Study) -> Self:
        """Load the survey and the audit. If the audit fails or has a question, stop the script."""
        audit, run = require_settled_audit(study), get_audited_run(study, study.review)
        input_key = repr((study.graph_path, study.columns_path, run and run.key, study.review.audit_key))
        rehearsal = _get_rehearsal(input_key, study) if study.graph.metadata.built_in else None
        if not rehearsal or rehearsal.audit_input.true_groups is None:
            return cls(study, study.survey, audit, input_key, rehearsal)
        session_key = f"{Form.from_study(study, input_key).key}.survey"
        survey = st.session_state.get(session_key)
        return cls(study, survey, rehearsal.get_audit(survey), input_key, rehearsal, session_key)

    @property
    def form(self) -> Form:
        """The namespace of the page's widgets. It changes with `survey`, so a stale click does nothing."""
        return Form.from_study(self.study, self.session_key, build_survey_key(self.survey))

    def save(self, survey: Survey) -> None:
        """Replace the survey, or remove it if `survey` has no wave."""
        if self.session_key:
            st.session_state[self.session_key] = survey if survey.waves else None
        else:
            session.get_store().save_survey(self.study, survey if survey.waves else None)

    def get_planner(self) -> SurveyPlanner | None:
        """Return the cached planner of the next wave, or render the input error and return None."""
        inputs = self.input_key, build_survey_key(self.survey)
        return compute_cached("survey.planner", inputs, self._build_planner, "Planning the survey")

    def _build_planner(self) -> SurveyPlanner:
        study, review = self.study, self.study.review
        if self.rehearsal and self.session_key:
            return SurveyPlanner.from_input(self.rehearsal.build_input(self.survey), review, self.survey)
        audit_input = build_study_input(study, review)
        if audit_input.column:
            return SurveyPlanner.from_input(audit_input, review, self.survey)
        # Other repeats and training use the answers too, so all rows are sampled. The chance of a settled
        # verdict is still that of the audited test rows.
        all_rows = replace(audit_input, graph=study.graph, row_indices=np.arange(study.graph.node_count))
        planner = SurveyPlanner.from_input(all_rows, review, self.survey)
        return replace(planner, targets=list_targets(audit_input, review, planner.frame.codes_by_row))


@st.cache_resource(max_entries=16, show_spinner=False)
def _get_rehearsal(input_key: str, _study: Study) -> SurveyRehearsal | None:
    """Return the rehearsal of `_study`'s audit, cached across sessions by `input_key`."""
    complete_graph, audit_input = reveal_groups(_study.graph), build_study_input(_study, _study.review)
    audit_input = replace(audit_input, graph=audit_input.graph.remove_answers())
    return SurveyRehearsal(audit_input, _study.review, complete_graph) if complete_graph else None
