"""Tables of model metrics."""

import streamlit as st

from faircore.reporting.text.models.metrics import describe_model_rows, format_model_rows
from faircore.reporting.text.models.overview import (
    describe_failed_runs,
    describe_protected_inputs,
    list_method_notes,
)
from faircore.selection.comparable import find_comparable_runs
from faircore.selection.result import list_base_models
from faircore.studies.study import Study
from widgets import text


def render_model_results(study: Study) -> None:
    """Render the metrics of the models trained so far, and a warning for runs that failed or were skipped."""
    for message in describe_failed_runs(find_comparable_runs(study, study.review).summaries):
        st.warning(text.escape_markdown(message))
    if not (base_models := list_base_models(study)):
        return
    text.render_table(format_model_rows(base_models))
    with st.expander("How to read this table", type="compact"):
        text.render_caption(describe_model_rows(base_models))
        text.render_glossary(
            "parity gap", "equal opportunity gap", "balanced accuracy", "outcome AUC", "selection rate"
        )
    if notes := list_method_notes(base_models):
        st.expander("Notes from the methods", type="compact").text("\n\n".join(notes))


def render_protected_inputs(study: Study) -> None:
    """Render a warning if the trained models read a protected characteristic."""
    if message := describe_protected_inputs(study):
        st.warning(text.escape_markdown(message), icon=":material/warning:")
