"""The dialog with one model's details. Opening it does not change the study's chosen model."""

import re

import streamlit as st

from faircore.reporting.text.models.metrics import describe_model_rows, format_model_metrics
from faircore.selection.models import ModelResult
from faircore.studies.model import MODEL_SUFFIX, Model, describe_transductive_method
from faircore.studies.run import RunSpec
from faircore.studies.study import Study
from widgets import models, navigation, session, text
from widgets.download import render_download_button


def open_dialog(study: Study, model: ModelResult) -> None:
    """Open the dialog for `model`."""
    st.dialog(text.escape_markdown(model.title), width="large")(_render_details)(study, model)


def _render_details(study: Study, model: ModelResult) -> None:
    if model.is_current:
        st.markdown(model.card.idea)
    else:
        models.render_method_card(model.card)
    seeds = [run.spec.seed for run in model.runs]
    seed = st.selectbox(
        "Repeat",
        seeds,
        seeds.index(model.get_run(study.review.repeat).spec.seed),
        format_func=lambda seed: f"{seed + 1} of {len(seeds)}",
        help="Each repeat is a model of its own, trained on another split of the people.",
        width=140,
    )
    run = model.get_run(seed)
    run_result = ModelResult((run,))
    if run_result.is_nearly_constant:
        st.warning("This repeat gives nearly everyone the same answer.")
    for note in run.notes:
        st.warning(text.escape_markdown(note))
    text.render_table([format_model_metrics(run_result)])
    text.render_caption(f"This is repeat {seed + 1} alone. {describe_model_rows([run_result])}")
    if study.has_rows:
        _render_actions(study, model, run.spec)


def _render_actions(study: Study, model: ModelResult, run: RunSpec) -> None:
    with st.container(horizontal=True):
        if st.button("Audit this model", type="primary"):
            subject = {"audited": "own"} if model.is_current else {"audited": "model", "model": model.spec}
            session.update_review(study, **subject, repeat=run.seed)
            navigation.switch_page("audit")
        if model.card.kind == "framework" and st.button("Look inside it"):
            models.set_inspected_run(study, run)
            navigation.switch_page("inside")
        if not model.is_current:
            _render_save_button(study, model, run)


def _render_save_button(study: Study, model: ModelResult, run: RunSpec) -> None:
    if not model.card.scores_new_graphs:
        text.render_caption(describe_transductive_method(model.card.title))
        return
    run_title = f"{model.title}, repeat {run.seed + 1}"
    render_download_button(
        text.escape_markdown(f"Save this model: {run_title}, from {study.name}"),
        lambda: Model.of(study, run).to_bytes(),
        re.sub(r"[^\w.]+", "-", f"{study.name[:40]} {study.id} {run_title}").strip("-.") + MODEL_SUFFIX,
        key=f"save-model-{study.id}-{run.key}",
        help="One file that scores new people with the command “faircore predict”.",
    )
