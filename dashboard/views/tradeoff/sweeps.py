"""The Trade-off page's tabs for sweeps over missingness, ablations and parameters."""

import numpy as np
import streamlit as st

from faircore.data.splits import MISSINGNESS_LABELS
from faircore.methods.registry import METHODS
from faircore.reporting.charts.sweeps import plot_ablations, plot_missing_curves, plot_parameter_curve
from faircore.reporting.text.models.overview import describe_failed_runs, describe_pending_runs
from faircore.reporting.text.models.sweeps import (
    describe_ablations,
    describe_missing_curves,
)
from faircore.selection.models import GAP_NAMES, ModelResult, pool_runs
from faircore.selection.result import SelectionResult
from faircore.selection.sweeps import (
    build_missing_curves,
    build_parameter_curve,
    find_ablations,
    find_models_without_proxies,
)
from faircore.stats.contingency import UNKNOWN
from faircore.studies.study import Study
from views.tradeoff import controls
from widgets import charts, errors, models, text
from widgets.form import Form
from widgets.training import FRAMEWORK_METHODS, render_train_button

ERROR_BAR_CAPTION = "Bars run from the lowest to the highest repeat."


def render_missingness_tab(result: SelectionResult) -> None:
    """Render each method's metrics against the share of hidden groups."""
    study, review, spec = result.study, result.review, result.comparable.spec
    if study.has_rows and (study.graph.survey or np.all(study.graph.groups == UNKNOWN)):
        text.render_summary("Hiding groups needs data with recorded groups, and without a survey's answers.")
        return
    swept_mechanisms = [
        mechanism
        for mechanism in MISSINGNESS_LABELS
        if len({run.missing for run in study.runs if run.reason == mechanism}) > 1
    ]
    if not swept_mechanisms:
        text.render_summary(
            "See how the gap, accuracy and the inferred groups hold up as 0% to 100% of groups go missing."
        )
        _render_missingness_buttons(study)
        return
    summary_container = st.container()
    with controls.create_row():
        mechanism = st.selectbox(
            "Why groups are missing",
            swept_mechanisms,
            format_func=MISSINGNESS_LABELS.__getitem__,
            width=280,
            **Form.from_study(study).store_as("swept-mechanism"),
        )
        controls.render_metric_selectors(study)
    summaries = study.summaries()
    all_models = pool_runs(summaries)
    curves = build_missing_curves(all_models, spec, mechanism)
    without_proxies = find_models_without_proxies(all_models, spec)
    with summary_container:
        _render_sweep_summary(study, describe_missing_curves(curves, without_proxies, review.measure))
    cells = (st.container(), *charts.create_grid(2))
    for cell, metric in zip(cells, (review.measure, review.utility, "proxy_auc"), strict=True):
        figure = plot_missing_curves(curves, metric, without_proxies)
        figure.update_layout(showlegend=metric == review.measure)
        charts.render_chart(figure, "Each method as groups go missing", cell, key=metric)
    st.caption(ERROR_BAR_CAPTION)
    for message in describe_failed_runs(summary for summary in summaries if summary.spec.reason == mechanism):
        errors.render_info(message)
    text.render_glossary(GAP_NAMES[review.measure], "group AUC")
    _render_missingness_buttons(study)


def render_ablation_tab(result: SelectionResult) -> None:
    """Render one method's ablations, and its metrics against each of its parameters."""
    study, review, spec = result.study, result.review, result.comparable.spec
    ablated_methods = {card.ablation_of for card in METHODS.values()}
    methods = [name for name in spec.methods if name in ablated_methods or _get_swept_parameters(name)]
    if not methods:
        text.render_summary("None of this study's models has parts to remove or settings to vary.")
        render_train_button(study, "Train fairGNN-WOD and DFGR", is_primary=True, methods=FRAMEWORK_METHODS)
        return
    summary_container = st.container()
    all_models = pool_runs(study.summaries())
    with controls.create_row():
        method = st.selectbox(
            "Method",
            methods,
            format_func=lambda name: METHODS[name].title,
            width=220,
            **Form.from_study(study).store_as("ablated-method"),
        )
        controls.render_metric_selectors(study)
    if ablations := find_ablations(all_models, spec, method):
        with summary_container:
            _render_sweep_summary(study, describe_ablations(ablations, review.measure))
        for cell, metric in zip(charts.create_grid(2), (review.measure, review.utility), strict=True):
            charts.render_chart(plot_ablations(ablations, metric), "The method without each part", cell)
        text.render_caption(
            f"{ERROR_BAR_CAPTION} Each was trained again with that one part switched off (an ablation)."
        )
        models.render_method_card(METHODS[method])
    else:
        with summary_container:
            text.render_summary("Remove one part at a time, or vary each setting, to see which matter.")
        render_train_button(study, "Remove each part in turn", is_primary=True, sweeps=("ablations",))
    _render_parameter_curves(result, all_models, method)


def _render_sweep_summary(study: Study, headline: str) -> None:
    """Render `headline`, unless unfinished runs could still change it."""
    pending_count = len(study.list_unfinished_runs())
    text.render_summary(describe_pending_runs(pending_count) if pending_count else headline)


def _render_missingness_buttons(study: Study) -> None:
    with st.container(horizontal=True):
        render_train_button(
            study, "Hide groups at random", is_primary=True, sweeps=("missing",), reasons=["random"]
        )
        render_train_button(
            study,
            "Hide them for each of three reasons",
            sweeps=("missing",),
            reasons=list(MISSINGNESS_LABELS),
        )


def _get_swept_parameters(method: str) -> dict[str, str]:
    """Return the title of each parameter of `method` that has sweep values, by name."""
    return {name: knob.title for name, knob in METHODS[method].parameters.items() if knob.sweep}


def _render_parameter_curves(result: SelectionResult, all_models: list[ModelResult], method: str) -> None:
    review = result.review
    text.render_heading("How much the settings matter")
    render_train_button(result.study, "Vary each setting", sweeps=("parameters",))
    for parameter, title in _get_swept_parameters(method).items():
        curve = build_parameter_curve(all_models, result.comparable.spec, method, parameter)
        if len(curve) > 1:
            for cell, metric in zip(charts.create_grid(2), (review.measure, review.utility), strict=True):
                charts.render_chart(
                    plot_parameter_curve(curve, title, metric), f"The method along: {title}", cell
                )
