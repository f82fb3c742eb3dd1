"""The Trade-off page's first tab: the verdict, the chart of all models, and the reasons on a click."""

import streamlit as st

from faircore.formatting import format_percent, strip_cli_options
from faircore.reporting.blocks import Bullets
from faircore.reporting.model_tables import tabulate_candidates, tabulate_comparison, tabulate_models
from faircore.reporting.text.models.overview import describe_failed_runs
from faircore.reporting.text.models.recommendation import list_selection_evidence, summarize_selection
from faircore.selection.current import compute_current_selection_rate
from faircore.selection.result import SelectionResult, find_mismatched_selection_rate
from faircore.studies.spec import REFERENCE_METHODS
from views.tradeoff import controls, explorer
from widgets import blocks, errors, navigation, session, text
from widgets.binding import bind_value
from widgets.training import render_train_button

LINKS_BY_ACTION = frozendict(
    add_groups=("Go to Data", "data"),
    use_answers=("Go to Train", "train"),
    retrain=("Go to Train", "train"),
    choose_measure=("Go to the report", "report"),
    report=("Go to the report", "report"),
)
DETAIL_BUILDERS = frozendict(
    {
        "Why this answer": lambda result: [Bullets(list_selection_evidence(result))],
        "Each group, before and after": lambda result: tabulate_comparison(result).blocks,
        "Every model's figures": lambda result: tabulate_models(result).blocks,
        "How the choice was made": lambda result: tabulate_candidates(result).blocks,
    }
)


def render_selection_tab(result: SelectionResult) -> None:
    """Render the finding, the criteria and the chart, and below them the details and further training."""
    summary = summarize_selection(result)
    note = " ".join([*summary.caveats, strip_cli_options(summary.next_step)])
    with text.render_finding(summary.headline, summary.label, text.TONES_BY_VERDICT[summary.verdict], note):
        _render_next_step(result)
    controls.render_criteria(result)
    explorer.render_explorer(result)
    for message in describe_failed_runs(result.comparable.summaries):
        errors.render_info(message)
    if any(model.card.decides_with_group for model in result.comparable.models):
        binding = bind_value(result.study, "allow_group_use", result.review.allow_group_use)
        st.toggle("Allow methods that decide with an inferred group", **binding)
    _render_train_buttons(result)
    for title, build_blocks in DETAIL_BUILDERS.items():
        expander = st.expander(title, key=f"tradeoff-{title}", on_change="rerun")
        blocks.render_open_container(
            expander, lambda build: blocks.render_blocks(build(result), "tradeoff"), build_blocks
        )


def _render_next_step(result: SelectionResult) -> None:
    study, action, model = result.study, result.next_action, result.recommendation.model
    if not study.has_rows:
        return
    if action == "sweep_strengths":
        render_train_button(study, "Try other strengths", is_primary=True, sweeps=("strength",))
    elif action == "sweep_columns":
        render_train_button(study, "Leave out each column", is_primary=True, sweeps=("columns",))
    elif action == "raise_max_loss":
        if st.button("Allow any loss", type="primary"):
            session.update_review(study, max_loss=None)
            st.rerun()
    elif action in LINKS_BY_ACTION:
        navigation.render_button(*LINKS_BY_ACTION[action])
    elif model and st.button("Audit the named model", type="primary"):
        session.update_review(study, audited="own" if model.is_current else "model", model=None)
        navigation.switch_page("audit")


def _render_train_buttons(result: SelectionResult) -> None:
    study, spec = result.study, result.comparable.spec
    with st.container(horizontal=True):
        if find_mismatched_selection_rate(result.recommendation.models) and (
            current_rate := compute_current_selection_rate(study, result.review)
        ):
            label = f"Train at your own share, {format_percent(current_rate)}"
            render_train_button(study, label, select=current_rate, sweeps=("strength",))
        if result.next_action != "sweep_strengths":
            render_train_button(study, "Try other strengths", sweeps=("strength",))
        if not set(REFERENCE_METHODS) <= set(spec.methods):
            render_train_button(study, "Add the reference models", methods=REFERENCE_METHODS)
        if result.recommendation.status != "no_groups":
            render_train_button(study, "Add GapCap's curve", methods=("gapcap",), sweeps=("strength",))
