"""The Trade-off page's widgets, each bound to one of the study's saved options."""

from collections.abc import Mapping
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from faircore.formatting import capitalize_first
from faircore.reporting.text.glossary import GLOSSARY
from faircore.selection.models import GAP_NAMES, UTILITY_NAMES
from faircore.selection.result import SelectionResult
from faircore.studies.review import MAX_LOSS_POINTS
from faircore.studies.study import Study
from widgets.binding import bind_index, bind_optional_number, bind_value

MIN_SLIDER_LIMIT = 0.5


def create_row() -> DeltaGenerator:
    """Return a horizontal container for widgets."""
    return st.container(horizontal=True, vertical_alignment="top", gap="small")


def render_criteria(result: SelectionResult) -> None:
    """Render the options that decide which model is named."""
    study, review = result.study, result.review
    with create_row():
        st.slider(
            "Limit on the ratio",
            min_value=min(MIN_SLIDER_LIMIT, review.limit),
            max_value=1.0,
            step=0.01,
            width=170,
            help="The lowest acceptable ratio of two groups' selection rates, here and on Audit. 0.8 is "
            "the US four-fifths rule, and higher is stricter.",
            **bind_value(study, "limit", review.limit),
        )
        models = [model for model in result.recommendation.models if not model.is_nearly_constant]
        if any((model.compute_mean("selection_rate") or 0) > 0.5 for model in models):
            st.number_input(
                "Limit on refusals",
                min_value=1.0,
                step=0.1,
                width=145,
                help="How many times as often one group may be refused. Lower is stricter.",
                **bind_value(study, "refusal_limit", review.refusal_limit),
            )
        st.number_input(
            "Tolerable loss (points)",
            min_value=0.0,
            max_value=float(MAX_LOSS_POINTS),
            step=0.5,
            format="%g",
            placeholder="Not set",
            width=180,
            help="Names the smallest gap that loses at most this much usefulness, and this much AUC, "
            "against your own model, or else the unconstrained one. It is judged on validation people. "
            "One point of AUC is 0.01.",
            **bind_optional_number(study, "max_loss", review.max_loss),
        )
        render_metric_selectors(study)


def render_metric_selectors(study: Study) -> None:
    """Render the selectors of the gap metric and the utility metric."""
    _render_metric_selector(study, "Gap", "measure", GAP_NAMES)
    _render_metric_selector(study, "Usefulness", "utility", UTILITY_NAMES)


def _render_metric_selector(study: Study, label: str, option_name: str, terms: Mapping[Any, str]) -> None:
    st.selectbox(
        label,
        format_func=lambda metric: capitalize_first(terms[metric]),
        help="\n\n".join(f"**{capitalize_first(term)}:** {GLOSSARY[term]}" for term in terms.values()),
        width=200,
        **bind_index(study, option_name, terms, getattr(study.review, option_name)),
    )
