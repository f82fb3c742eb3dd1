"""The trade-off chart, and beside it the slider that moves along one curve."""

from collections.abc import Mapping

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from faircore.errors import CannotRun
from faircore.reporting.bar_charts import render_rate_changes
from faircore.reporting.charts.tradeoff import plot_tradeoff
from faircore.reporting.text.glossary import GLOSSARY
from faircore.reporting.text.models.recommendation import describe_cost
from faircore.selection.gapcap import CAP_CHOICES, build_cap_overrides, get_cap_options, solve_cap
from faircore.selection.group_effects import compute_decision_changes, compute_group_rates
from faircore.selection.models import ModelResult
from faircore.selection.result import SelectionResult
from faircore.selection.sweeps import group_curves
from faircore.studies.run import RunDetail
from views.tradeoff import model_dialog
from widgets import charts, errors, session, text
from widgets.binding import bind_index, bind_value
from widgets.form import Form
from widgets.training import render_train_button

CHART_HEIGHT_PX = 325
MAX_VISIBLE_GROUPS, GROUPS_HEIGHT_PX = 7, 112
MAX_CAP_POINTS = 30.0
CHART_HELP = (
    "Top left is best, or with both gaps bottom left. The star is the slider: click a point to move it. "
    "Sideways bars are 95% sampling intervals, and upright bars run from the lowest to the highest repeat. "
    "The dashed line is roughly your limit, and the wide line is the frontier."
) + "".join(
    f"\n\n**{term.capitalize()}:** {GLOSSARY[term]}" for term in ("frontier", "noise floor", "test people")
)


@st.fragment
def render_explorer(result: SelectionResult) -> None:
    """Render the chart and the slider, which starts at the last clicked model or else at the named one."""
    study, recommendation = result.study, result.recommendation
    models_by_key = {model.spec.key: model for model in recommendation.models}
    named_key = (recommendation.model or recommendation.models[-1]).spec.key
    clicks = st.session_state.setdefault(f"{Form.from_study(study, named_key).key}.clicks", [named_key])
    # Each click makes a new form, which resets the widgets to that model and clears the chart's selection.
    form = Form.from_study(study, named_key, len(clicks))
    left, right = charts.create_main_container().columns([13, 7], gap="medium")
    with right, st.container(gap="xxsmall"):
        model = _render_curve_controls(result, form, models_by_key.get(clicks[-1], models_by_key[named_key]))
    with left, st.container(gap=None):
        chart_container = st.container()
        view_form = Form.from_study(study, recommendation.is_conflict_decisive)
        show_both_gaps = st.toggle(
            "Plot one gap against the other",
            recommendation.is_conflict_decisive,
            help=CHART_HELP,
            **view_form.store_as("both-gaps"),
        )
    figure = plot_tradeoff(
        recommendation, slider_model=model, show_both_gaps=show_both_gaps, height=CHART_HEIGHT_PX
    )
    with chart_container:
        if figure is None:
            st.caption("There is no chart, because this gap is undefined on the test people.")
            return
        key = f"{form.key}.chart"

        def select_clicked_model() -> None:
            for point in st.session_state[key].selection.points:
                if clicked_model := models_by_key.get(point.get("customdata")):
                    clicks.append(clicked_model.spec.key)
                    if _is_solvable(result, clicked_model):
                        session.update_review(study, **get_cap_options(clicked_model))

        charts.render_chart(
            figure,
            "Every model's usefulness against its gap",
            key=key,
            selection_mode="points",
            on_select=select_clicked_model,
        )


def _is_solvable(result: SelectionResult, model: ModelResult) -> bool:
    """Return whether `model` is GapCap and the study has the rows to solve it for any cap."""
    return model.spec.method == "gapcap" and result.study.has_rows


def _render_curve_controls(result: SelectionResult, form: Form, default: ModelResult) -> ModelResult | None:
    """Render the selector of a curve, its slider and the effects, and return the model at the slider."""
    curves = group_curves(
        result.recommendation.models,
        lambda model: model.card.title if _is_solvable(result, model) else model.curve_title,
    )
    header = st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall")
    title = header.selectbox(
        "Curve",
        curves,
        [default in curve for curve in curves.values()].index(True),
        label_visibility="collapsed",
        **form.store_as("curve"),
    )
    model = max(curves[title], key=lambda model: (model is default, model.spec.strength is None))
    if _is_solvable(result, model):
        return _render_cap_controls(result, curves[title], header)
    models_by_strength = {model.strength: model for model in curves[title]}
    if len(models_by_strength) > 1 and (knob := model.card.strength):
        model = models_by_strength[
            st.select_slider(
                "Strength",
                models_by_strength,
                model.strength,
                format_func="{:g}".format,
                help=f"{knob.title}. Each stop is a trained model, marked on the chart by the star.",
                **form.store_as(f"strength.{title}"),
            )
        ]
    _render_open_button(result, model, header)
    _render_effects(result, model)
    return model


def _render_cap_controls(
    result: SelectionResult, trained_models: list[ModelResult], header: DeltaGenerator
) -> ModelResult | None:
    """Render GapCap's slider, whose position is saved, and return its model unless it has no solution."""
    # A fragment rerun keeps `result`, whose `review` predates the slider's last change.
    study, review = result.study, (session.get_study() or result.study).review
    with st.container(horizontal=True, gap="small"):
        cap_points = round(100 * review.cap, 1)
        st.slider(
            "Aim (points)",
            max_value=max(MAX_CAP_POINTS, cap_points),
            step=0.5,
            format="%g",
            help="The gap that GapCap aims for. No training is needed, and the star follows the slider.",
            **bind_value(study, "cap", cap_points, lambda points: {"cap": points / 100}),
        )
        st.selectbox("Gap to cap", width=130, **bind_index(study, "capped", CAP_CHOICES, review.capped))
    try:
        solution = solve_cap(study, trained_models[0], review)
    except CannotRun as error:
        errors.render_info(str(error))
        return None
    if model := next((model for model in trained_models if model.spec == solution.model.spec), None):
        _render_open_button(result, model, header)
    else:
        overrides = build_cap_overrides(result.comparable.spec, review)
        with header:
            render_train_button(study, "Keep this aim", **overrides)
    note = "" if solution.is_cap_met else "Out of reach. "
    _render_effects(result, solution.model, solution.details, note)
    return solution.model


def _render_open_button(result: SelectionResult, model: ModelResult, header: DeltaGenerator) -> None:
    if header.button("Open", help="Open this model, to audit it, save it or look inside it."):
        model_dialog.open_dialog(result.study, model)


def _render_effects(
    result: SelectionResult,
    model: ModelResult,
    details: Mapping[int, RunDetail] = frozendict(),
    note: str = "",
) -> None:
    """Render `model`'s cost, each group's rate, and the decisions that differ from the reference model's."""
    study, review, reference = result.study, result.review, result.recommendation.reference
    text.render_caption(note + describe_cost(model, result.recommendation))
    if not study.has_rows or not (rates := compute_group_rates(model, review)):
        return
    changes = compute_decision_changes(study, review, model, reference, review.repeat, details)
    baseline = text.escape_markdown(reference.inline_title if reference else "the reference")
    st.markdown(
        f"**Share selected**{', and who gains or loses' if changes else ''}",
        help=f"A grey tick is the share under {baseline}. Beside each bar is how many test people would gain "
        "and lose the favourable decision, in one repeat. Each repeat has a gap of its own, so their mean "
        "can exceed the gap between these bars. Small groups are not shown.",
    )
    reference_rates = compute_group_rates(reference, review) if reference else {}
    with st.container(
        height=GROUPS_HEIGHT_PX if len(rates) > MAX_VISIBLE_GROUPS else "content", border=False
    ):
        st.html(
            render_rate_changes(
                rates, reference_rates, changes, study.graph.grouping.labels, GROUPS_HEIGHT_PX
            )
        )
