"""Selecting the outcome column and its favourable values, on upload or when training first needs them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import streamlit as st

from faircore.data.options import DecisionColumn, ReadOptions
from faircore.data.reading.columns.decisions import read_decisions
from faircore.data.reading.columns.outcomes import infer_favourable_values, infer_pending_values
from faircore.data.reading.parsing.categories import parse_categories
from faircore.data.reading.rebuild import can_rebuild, rebuild_graph, recover_options
from faircore.data.reading.suggestions import suggest_outcome
from faircore.data.reading.validation import check_trainable
from faircore.data.table import Table
from faircore.stats.contingency import UNKNOWN
from faircore.studies.study import Study
from widgets import errors, navigation, session, text
from widgets.form import MAX_VALUE_OPTIONS, Form, call_memoized


def select_outcome(form: Form, table: Table, defaults: ReadOptions) -> dict[str, Any]:
    """Return `label`, `favourable` and `unlabelled` for `ReadOptions`."""
    column_name = form.select_one(
        "Outcome column",
        table.columns,
        defaults.label,
        help="What really happened, such as whether a loan was repaid. Only training needs it.",
    )
    if column_name is None:
        return {"label": None, "favourable": (), "unlabelled": ()}
    categories = call_memoized(parse_categories, table, column_name)
    values = categories.names[:MAX_VALUE_OPTIONS]
    favourable: Sequence[str] = defaults.favourable
    unlabelled: Sequence[str] = defaults.unlabelled
    if column_name != defaults.label or not favourable:
        favourable = infer_favourable_values(categories, column_name)
        unlabelled = infer_pending_values(categories) if len(values) > 2 else ()
    favourable = form.select_many(
        "Favourable values", values, favourable, scope=column_name, placeholder="Choose"
    )
    if len(values) > 2:
        unlabelled = form.select_many(
            "Values that mean no outcome yet",
            values,
            unlabelled,
            scope=column_name,
            help="Blanks always do. Every value in neither list is unfavourable.",
        )
    if not favourable:
        st.info("Choose which outcome is the favourable one: the one that a person would want.")
    return {"label": column_name, "favourable": favourable, "unlabelled": unlabelled}


def require_outcome(study: Study) -> None:
    """Return if `study` has an outcome column. Otherwise render a form for one, and stop the script."""
    graph = study.graph
    if graph.metadata.label_column:
        return
    if graph.table is None or not can_rebuild(graph):
        navigation.stop_with_empty_state(
            "This data has no outcome to learn from. Upload it again with one.", "Data", "data"
        )
    text.render_summary(
        "To look for a better model, say what it should predict: what really happened to each person."
    )
    st.caption(
        "If you have only the decisions, choose those. A model then learns to repeat them with a smaller "
        "gap, and its accuracy means agreement with them, bias and all."
    )
    with st.container(width=420):
        defaults = call_memoized(_suggest_outcome_options, graph.table, study.review.decision)
        outcome_options = select_outcome(
            Form.from_study(study, "outcome", study.record.graph_file), graph.table, defaults
        )
    if st.button("Use this outcome", type="primary", disabled=not outcome_options["favourable"]):
        with errors.handle_input_error(errors.render_data_error):
            with st.spinner("Checking the data"):
                graph = rebuild_graph(graph, recover_options(graph).replace(**outcome_options))
                check_trainable(graph)
                session.get_store().replace_graph(study.id, graph)
            st.rerun()
    st.stop()


def _suggest_outcome_options(table: Table, decision: DecisionColumn | None) -> ReadOptions:
    """Return a column named like an outcome or else `decision`, with its values marked as in the audit."""
    label = suggest_outcome(table)
    if not decision or decision.is_score or label not in (None, table.match_column(decision.name)):
        return ReadOptions(label=label)
    decisions = read_decisions(table, decision)
    categories = parse_categories(table, decisions.column.name)
    favourable, unlabelled = (
        tuple(categories.names[code] for code in np.unique(categories.codes[mask]) if code != UNKNOWN)
        for mask in (decisions.values == 1, np.isnan(decisions.values))
    )
    return ReadOptions(label=decisions.column.name, favourable=favourable, unlabelled=unlabelled)
