"""The Trade-off page: each model's utility against its gap."""

import streamlit as st

from faircore.methods.registry import METHODS
from faircore.reporting.model_tables import tabulate_column_ablations, tabulate_thresholds
from faircore.selection.audit_subject import get_chosen_model
from faircore.selection.comparable import find_comparable_runs
from faircore.selection.result import SelectionResult, select_model
from faircore.studies.spec import REFERENCE_METHODS
from faircore.studies.study import Study
from views.tradeoff import controls, model_selection, sweeps
from widgets import blocks, models, results, session, text, training


def render_alternatives_tab(result: SelectionResult) -> None:
    """Render the column ablations and other thresholds, neither of which needs groups at decision time."""
    tables = [
        table for table in (tabulate_column_ablations(result), tabulate_thresholds(result)) if table.rows
    ]
    placeholder = (
        "Leave out one column at a time, to see which drive the gap and what each is worth in accuracy."
    )
    text.render_summary(*[table.finding for table in tables] or [placeholder])
    with controls.create_row():
        controls.render_metric_selectors(result.study)
        training.render_train_button(
            result.study, "Leave out each column in turn", is_primary=True, sweeps=("columns",)
        )
    for table in tables:
        text.render_heading(table.title)
        blocks.render_blocks(table._replace(finding="").blocks, table.title)


def render_methods_tab(result: SelectionResult) -> None:
    cards = [card for card in METHODS.values() if card.kind != "ablation"]
    trained_methods = result.comparable.spec.methods
    trained_count = sum(card.name in trained_methods for card in cards)
    text.render_summary(f"This study includes {trained_count} of the {len(cards)} methods.")
    training.render_train_button(result.study, "Train the rest", methods=tuple(card.name for card in cards))
    grid = st.grid(3, min_column_width=340, border=True)
    for card in cards:
        with grid.cell():
            badge = " :green-badge[In this study]" if card.name in trained_methods else ""
            st.markdown(f"**{card.title}**{badge}")
            models.render_method_card(card)


def render_footer(study: Study) -> None:
    """Name the model that the user chose for the audit, with a button to revert to the recommended one."""
    with st.container(horizontal=True, vertical_alignment="center"):
        title = get_chosen_model(study, study.review).title
        st.caption(text.escape_markdown(f"You chose {title} for the audit and the report."), width="content")
        if st.button("Go back to the recommendation", type="tertiary"):
            session.update_review(study, model=None)
            st.rerun()


text.render_title("Trade-off")
study = models.require_results(needs_rows=False, is_live=True)
with st.container(key="compact-alert"):
    results.render_protected_inputs(study)
models.render_setting_selector(study)
if not find_comparable_runs(study, study.review).models:
    training.stop_for_missing_methods(
        study, "No model has a result to compare.", (*REFERENCE_METHODS, *training.FRAMEWORK_METHODS)
    )
result = select_model(study, study.review)
tab_renderers = {
    "Choose a model": model_selection.render_selection_tab,
    "Simple alternatives": render_alternatives_tab,
    "As groups go missing": sweeps.render_missingness_tab,
    "What each part does": sweeps.render_ablation_tab,
    "About the methods": render_methods_tab,
}
blocks.render_tabs(tab_renderers, "tradeoff-view", result)
models.render_settings_caption(study)
if study.has_rows and study.review.model:
    render_footer(study)
