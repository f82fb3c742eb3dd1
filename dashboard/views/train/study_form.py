"""The form for a study's features and `StudySpec`. Its defaults are the current study's own settings."""

from functools import reduce
from typing import Any

import numpy as np
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from faircore.data.graph import Graph
from faircore.data.reading.builder import drop_feature_column
from faircore.data.reading.protected import find_protected_inputs
from faircore.data.schema import ColumnRole
from faircore.data.splits import MISSINGNESS_LABELS, MissingnessMechanism
from faircore.formatting import format_percent, format_quoted_list
from faircore.methods.card import Knob, MethodCard
from faircore.methods.registry import METHODS
from faircore.methods.settings import BACKBONE_TITLES, ParameterValue
from faircore.reporting.text.models.overview import format_prediction_target
from faircore.selection.current import compute_current_selection_rate
from faircore.stats.contingency import UNKNOWN
from faircore.studies.spec import (
    MAX_SEEDS,
    REFERENCE_METHODS,
    StudySpec,
    Sweep,
    get_default_missing_share,
    parse_method_names,
)
from faircore.studies.study import Study
from widgets import text
from widgets.form import Form
from widgets.training import FRAMEWORK_METHODS

FEATURE_WARNING_CODES = frozenset(
    {"group_copy", "label_leak", "strong_proxy", "strong_predictor", "protected_input"}
)
SWEEP_LABELS: frozendict[Sweep, tuple[str, str]] = frozendict(
    {
        "strength": ("Weaker and stronger settings", "Gives each method a curve of accuracy against gap."),
        "columns": ("Each column left out", "Shows which columns drive the gap, and what each is worth."),
        "missing": ("Every share of missing groups", "From 0 to 100%, for each of the three reasons."),
        "ablations": (
            "Each framework with a part removed",
            "Shows which parts of fairGNN-WOD and DFGR matter.",
        ),
        "parameters": ("Other values of each parameter", "Shows how much the results depend on them."),
    }
)
"""The label and tooltip of each sweep's checkbox."""


def select_features(study: Study) -> Graph:
    """Return the graph to train on. Feature columns can be removed only before the first run."""
    graph = study.graph
    if study.runs or graph.metadata.built_in or graph.table is None:
        return graph
    columns = list(dict.fromkeys(graph.feature_sources))
    decision = study.review.decision
    # A study saved by an earlier version may have protected features that nobody put back.
    restored_columns = set(
        map(graph.table.match_column, graph.encoding.choices.keep if graph.encoding else ())
    )
    excluded_columns = {decision and decision.name, *(find_protected_inputs(graph).keys() - restored_columns)}
    selected_columns = st.multiselect(
        text.escape_markdown(f"Predict {format_prediction_target(graph)} from"),
        columns,
        [column for column in columns if column not in excluded_columns],
        help="Remove what is not known when the decision is made, what the law forbids, and any earlier "
        "score or decision that the models should not copy. This cannot be changed after training.",
        **Form.from_study(study, study.record.graph_file, decision).store_as("train-inputs"),
    )
    graph = reduce(
        drop_feature_column, [column for column in columns if column not in selected_columns], graph
    )
    for warning in graph.metadata.warnings:
        if warning.code in FEATURE_WARNING_CODES:
            st.warning(text.escape_markdown(warning.message))
    if protected := graph.encoding and graph.encoding.get_columns(ColumnRole.PROTECTED):
        text.render_caption(
            f"No model reads what looks like a protected characteristic: {format_quoted_list(protected)}. "
            "To use one, put it back on Data."
        )
    return graph


def select_spec(
    study: Study, graph: Graph, defaults: StudySpec, form: Form, details_container: DeltaGenerator
) -> StudySpec:
    """Render the form, and return its `StudySpec`. `defaults` is used only if the study already has runs.

    The sweeps and the methods' parameters go in `details_container`.
    """
    current_rate = compute_current_selection_rate(study, study.review)
    if not study.runs:
        missing_share = get_default_missing_share(graph.metadata)
        defaults = StudySpec(
            methods=FRAMEWORK_METHODS,
            seeds=3,
            missing=missing_share,
            select=current_rate,
            sweeps=("strength",),
        )
    methods = _select_methods(defaults, form)
    left, right = st.columns([5, 3])
    with left:
        selection_rate = _select_selection_rate(defaults.select, current_rate, form)
    seed_count = right.number_input(
        "Repeats",
        min_value=1,
        max_value=MAX_SEEDS,
        value=defaults.seeds,
        help="Each repeat splits the people afresh. More repeats give steadier figures.",
        **form.store_as("seeds"),
    )
    missing_share, mechanism = _select_missingness(graph, defaults, form)
    with details_container.expander(
        "Try more settings in the same study", expanded=bool(set(defaults.sweeps) - {"strength"})
    ):
        sweeps = [
            sweep
            for sweep, (label, tooltip) in SWEEP_LABELS.items()
            if not (sweep == "missing" and graph.survey)
            and st.checkbox(label, sweep in defaults.sweeps, help=tooltip, **form.store_as(f"sweep-{sweep}"))
        ]
    with details_container.expander("Change a method's settings"):
        backbone = st.radio(
            "What the models are built on",
            list(BACKBONE_TITLES),
            list(BACKBONE_TITLES).index(defaults.backbone),
            format_func=BACKBONE_TITLES.__getitem__,
            **form.store_as("backbone"),
        )
        overrides = {name: _select_overrides(METHODS[name], graph, defaults, form) for name in methods}
    return StudySpec(
        **defaults.model_dump(include={"shares", "reasons", "columns"}),
        methods=(*REFERENCE_METHODS, *methods),
        seeds=seed_count,
        select=selection_rate,
        missing=missing_share,
        reason=mechanism,
        backbone=backbone,
        sweeps=sweeps,
        strengths={name: strength for name, (strength, _) in overrides.items() if strength is not None},
        parameters={name: parameters for name, (_, parameters) in overrides.items() if parameters},
    ).with_graph(graph)


def _select_methods(defaults: StudySpec, form: Form) -> list[str]:
    all_methods = dict.fromkeys(parse_method_names("all") + defaults.methods)
    return st.multiselect(
        "Methods",
        [name for name in all_methods if name not in REFERENCE_METHODS],
        [name for name in defaults.methods if name not in REFERENCE_METHODS],
        format_func=lambda name: METHODS[name].title,
        help="Two references are always trained too: a model that ignores fairness, and the same answer for "
        "everyone.",
        **form.store_as("methods"),
    )


def _select_selection_rate(
    default_rate: float | None, current_rate: float | None, form: Form
) -> float | None:
    """Return the selection rate for all models. The two given rates are shown rounded but returned exact."""
    exact_rates = {
        min(max(round(100 * rate, 1), 0.1), 99.9): rate for rate in (current_rate, default_rate) if rate
    }
    # The input can be emptied only if its default is None, so the initial value goes in session state.
    state = form.store_as(f"select-{default_rate}")
    initial_percent = next((rounded for rounded, rate in exact_rates.items() if rate == default_rate), None)
    st.session_state.setdefault(state["key"], initial_percent)
    own_rate = f" Your own decisions select {format_percent(current_rate, 1)}." if current_rate else ""
    percent = st.number_input(
        "Share of people selected (%)",
        min_value=0.1,
        max_value=99.9,
        value=None,
        step=1.0,
        format="%g",
        placeholder="Automatic",
        help="Every model gives the favourable decision to this share of people, so that none closes a gap "
        f"by selecting fewer or everyone. If empty, it is the unconstrained model's share.{own_rate}",
        **state,
    )
    return percent and exact_rates.get(percent, percent / 100)


def _select_missingness(graph: Graph, defaults: StudySpec, form: Form) -> tuple[float, MissingnessMechanism]:
    if graph.survey:
        st.caption("The methods learn groups from the survey's answers, with their weights. None is hidden.")
        return 0.0, "random"
    if np.all(graph.groups == UNKNOWN):
        fallback = (
            "The clues stand in for it." if graph.proxies else "fairGNN-WOD can still look for clusters."
        )
        st.caption(f"No group is recorded, so there is none to hide. {fallback}")
        return 0.0, "random"
    left, right = st.columns(2)
    percent = left.slider(
        "Share of groups to hide",
        min_value=0,
        max_value=100,
        value=round(100 * defaults.missing),
        step=5,
        format="%d%%",
        help="An experiment: hides this share of the recorded groups from the methods, on top of any blanks "
        "in the data. The truth is kept, but only to check the results. For real use, leave it at 0%.",
        **form.store_as("missing"),
    )
    mechanism = right.selectbox(
        "Why they are missing",
        list(MISSINGNESS_LABELS),
        list(MISSINGNESS_LABELS).index(defaults.reason),
        format_func=MISSINGNESS_LABELS.__getitem__,
        disabled=not percent,
        **form.store_as("reason"),
    )
    return percent / 100, mechanism


def _select_overrides(
    card: MethodCard, graph: Graph, defaults: StudySpec, form: Form
) -> tuple[float | None, dict[str, ParameterValue]]:
    """Return the method's strength, or None for its default, and the parameters that differ from theirs."""
    st.markdown(f"**{text.escape_markdown(card.title)}**")
    text.render_caption(card.idea)
    strength, parameters = None, {}
    with st.container(horizontal=True):
        if card.strength:
            default = defaults.strengths.get(card.name, card.strength.default)
            value = _select_parameter(card.strength, default, graph, form, card.name)
            strength = None if value == card.strength.default else value
        for name, knob in card.parameters.items():
            default = defaults.parameters.get(card.name, {}).get(name, knob.default)
            if (
                value := _select_parameter(knob, default, graph, form, f"{card.name}-{name}")
            ) != knob.default:
                parameters[name] = value
    return strength, parameters


def _select_parameter(knob: Knob, default: Any, graph: Graph, form: Form, name: str) -> Any:
    """Render a multiselect of feature columns if `default` is a tuple, and otherwise a number input."""
    if isinstance(default, tuple):
        columns = list(dict.fromkeys(graph.feature_sources))
        default_columns = [column for column in default if column in columns]
        return tuple(
            st.multiselect(
                knob.title, columns, default_columns, placeholder="Chosen for you", **form.store_as(name)
            )
        )
    is_count = isinstance(knob.default, int) and knob.minimum >= 1
    return st.number_input(
        knob.title,
        min_value=float(knob.minimum),
        max_value=float(knob.maximum) if np.isfinite(knob.maximum) else None,
        value=float(default),
        step=1.0 if is_count else 0.01,
        format="%g",
        width=260,
        **form.store_as(name),
    )
