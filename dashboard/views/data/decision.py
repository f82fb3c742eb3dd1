"""Selecting a column of decisions or scores, and the rule that says which of its values are favourable.

Only what the user changes becomes an option, because an option closes the audit's question about it.
"""

from dataclasses import dataclass

import numpy as np
import streamlit as st

from faircore.audit.options import AuditOptions
from faircore.data.options import DecisionColumn, ReadOptions
from faircore.data.reading.columns.decisions import MAX_DECISION_VALUES, find_sentinel_scores, read_decisions
from faircore.data.reading.columns.outcomes import infer_favourable_values
from faircore.data.reading.parsing.categories import (
    BLANK_VALUE,
    MISSING_TOKENS,
    CategoricalColumn,
    normalize_value,
    parse_categories,
)
from faircore.data.reading.parsing.inference import is_mostly_numeric
from faircore.data.reading.parsing.numbers import parse_numbers
from faircore.data.reading.rows.counts import resolve_wide_decision
from faircore.data.table import Table
from faircore.errors import InputError
from faircore.formatting import quote_value
from faircore.reporting.text.audit.context import describe_cutoff_rule
from views.data import value_table
from widgets import text
from widgets.form import MAX_VALUE_OPTIONS, Form, call_memoized, compute_cached

DIRECTION_LABELS = frozendict({False: "At or above it", True: "At or below it"})
"""Labels for the values of `lower_is_favourable`."""
FAVOURABLE, UNFAVOURABLE, NO_DECISION = MARKS = ("Favourable", "Unfavourable", "No decision")
ONLY_BLANKS = ("",)
"""An `undecided` that excludes only blank cells. An empty one would let the reader infer further values."""


@dataclass(frozen=True)
class _ColumnProfile:
    """What the form needs to know about a candidate decision column.

    Attributes
    ----------
    categories
        The distinct values, or None if there are so many numbers that they can only be scores.
    is_numeric
        Whether the column has more than two distinct numbers, and so may hold scores.
    range_text
        The minimum and maximum score as the file writes them, without `sentinel_values`.
    non_score_values
        Values that may mean "no score": `sentinel_values`, repeated outliers and non-numeric text.
    sentinel_values
        Likely missing-value codes, such as -99.
    """

    categories: CategoricalColumn | None
    is_numeric: bool = False
    range_text: str = ""
    non_score_values: tuple[str, ...] = ()
    sentinel_values: tuple[str, ...] = ()


def get_decision_name(table: Table, options: AuditOptions) -> str | None:
    """Return the name in `table` of the decision column of `options`."""
    return table.match_column(options.decision.name) if options.decision else None


def select_decision_column(form: Form, table: Table, defaults: AuditOptions) -> str | None:
    """Render the selector of the decision column."""
    return form.select_one(
        "Decision or score column",
        table.columns,
        get_decision_name(table, defaults),
        help="What your organisation decided about each person, or the score that it gave them.",
    )


def select_decision_rule(
    form: Form, table: Table, name: str | None, defaults: AuditOptions, read_options: ReadOptions
) -> AuditOptions | None:
    """Render the rule for the decision column `name`, and return `defaults` with that column and rule.

    The result has no `decision` if `name` is None, and is None while the rule is incomplete.
    """
    cleared_options = defaults.replace(decision=None, threshold=None, lower_is_favourable=False)
    if not name:
        return cleared_options
    if name != get_decision_name(table, defaults):
        defaults = cleared_options
    default_column = defaults.decision or DecisionColumn(name=name)
    key = f"{form.key}.decision"
    form = Form(f"{key}.{name}")
    if read_options.decision_count:
        column = _select_counted_decision(form, resolve_wide_decision(read_options, default_column))
        return cleared_options.replace(decision=column) if column else None
    profile = compute_cached(
        f"{key}.values", (table, name), lambda: _inspect_column(table, name), "Reading the column"
    )
    if profile is None:
        return None
    max_value_count = MAX_VALUE_OPTIONS if default_column.refused else MAX_DECISION_VALUES
    if profile.is_numeric and (
        profile.categories is None
        or st.toggle("These numbers are scores", default_column.is_score, **form.store_as("scores"))
    ):
        options = _select_threshold(form, profile, defaults, default_column)
    elif profile.categories is None or len(profile.categories.names) > max_value_count:
        st.info("This column has too many different values for decisions, and they are not scores.")
        return None
    else:
        counts = value_table.count_people(table, name, read_options)
        default_column = DecisionColumn(name=name) if default_column.is_score else default_column
        column = _select_value_marks(form, table, counts, default_column)
        options = cleared_options.replace(decision=column) if column else None
    if options is None or (column := options.decision) is None:
        return None
    decisions = compute_cached(
        f"{key}.read", (table, column), lambda: read_decisions(table, column), "Checking"
    )
    if decisions is None:
        return None
    if options.threshold is not None:
        is_selected = decisions.compute_selected(options.threshold, options.lower_is_favourable)
        rule_text = describe_cutoff_rule(
            decisions.column.name,
            decisions.resolve_threshold(options.threshold),
            in_percent=decisions.in_percent,
            lower_is_favourable=options.lower_is_favourable,
        )
        selection_rate = is_selected[~np.isnan(decisions.values)].mean()
        text.render_caption(f"{selection_rate:.0%} are selected: those for whom {rule_text}.")
    return options


def _inspect_column(table: Table, name: str) -> _ColumnProfile:
    if not is_mostly_numeric(table, name):
        return _ColumnProfile(parse_categories(table, name))
    numbers, unparsed_indices = parse_numbers(table, name)
    distinct_count = len(np.unique(numbers[~np.isnan(numbers)]))
    categories = parse_categories(table, name) if distinct_count <= MAX_DECISION_VALUES else None
    if distinct_count <= 2:
        return _ColumnProfile(categories)
    cells = table.get_text(name)
    sentinels, outliers = ([f"{value:.10g}" for value in values] for values in find_sentinel_scores(numbers))
    scores = np.where(np.isin(numbers, list(map(float, sentinels))), np.nan, numbers)
    minimum, maximum = cells.take([np.nanargmin(scores), np.nanargmax(scores)]).to_pylist()
    return _ColumnProfile(
        categories,
        is_numeric=True,
        range_text=f"{minimum} to {maximum}",
        non_score_values=(*sentinels, *outliers, *cells.take(unparsed_indices).unique().to_pylist()),
        sentinel_values=tuple(sentinels),
    )


def _select_threshold(
    form: Form, profile: _ColumnProfile, defaults: AuditOptions, default_column: DecisionColumn
) -> AuditOptions | None:
    threshold = st.number_input(
        "Threshold",
        value=defaults.threshold,
        format="%g",
        placeholder=profile.range_text,
        width=320,
        **form.store_as("threshold"),
    )
    lower_is_favourable = st.radio(
        "Which scores are favourable?",
        list(DIRECTION_LABELS),
        index=None if defaults.threshold is None else int(defaults.lower_is_favourable),
        format_func=DIRECTION_LABELS.__getitem__,
        horizontal=True,
        **form.store_as("direction"),
    )
    undecided = default_column.undecided
    if profile.non_score_values:
        default_values = [
            value for value in undecided or profile.sentinel_values if value not in ("", BLANK_VALUE)
        ]
        non_scores = st.multiselect(
            "Values that mean no score",
            list(dict.fromkeys([*profile.non_score_values, *default_values])),
            default_values,
            **form.store_as("non_scores"),
        )
        if non_scores != default_values:
            undecided = tuple(non_scores) or ONLY_BLANKS
    if threshold is None or lower_is_favourable is None:
        st.info("Give the score at which the decision changes, and the side that a person would want.")
        return None
    column = DecisionColumn(name=default_column.name, undecided=undecided, is_score=True)
    return defaults.replace(decision=column, threshold=threshold, lower_is_favourable=lower_is_favourable)


def _select_counted_decision(form: Form, default_column: DecisionColumn) -> DecisionColumn | None:
    """Ask which decision a column of counts counts. The reader turns it into a yes/no column."""
    name, labels = default_column.name, {"yes": "The favourable decision", "no": "The unfavourable decision"}
    default = next(iter(default_column.selected), None)
    selected = st.radio(
        text.escape_markdown(f"{quote_value(name)} counts the people who got"),
        labels,
        index=list(labels).index(default) if default in labels else None,
        format_func=labels.__getitem__,
        **form.store_as("counted"),
    )
    if selected is None:
        return None
    return default_column if selected == default else DecisionColumn(name=name, selected=(selected,))


def _select_value_marks(
    form: Form, table: Table, counts: dict[str, int], default_column: DecisionColumn
) -> DecisionColumn | None:
    """Render each value with its mark, and return the least specific column that gives those marks."""
    name = default_column.name
    default_marks = call_memoized(_read_marks, table, default_column)
    if default_marks is None:
        favourable = infer_favourable_values(call_memoized(parse_categories, table, name), name)
        default_column = DecisionColumn(name=name, selected=favourable)
        default_marks = call_memoized(_read_marks, table, default_column)
    if default_marks is None:
        default_marks = {
            value: NO_DECISION if normalize_value(value) in MISSING_TOKENS else UNFAVOURABLE
            for value in counts
        }
    marks = {}
    with value_table.create_table(name, len(counts)):
        for value, count in counts.items():
            with value_table.create_row(value, count):
                marks[value] = value_table.select_mark(form, name, value, MARKS, default_marks[value])
    selected, refused, undecided = (tuple(value for value in marks if marks[value] == mark) for mark in MARKS)
    if marks == default_marks and (selected or call_memoized(_read_marks, table, default_column)):
        return default_column
    if not selected:
        st.info("Mark which decision is the favourable one: the one that a person would want.")
        return None
    changed = {value for value in marks if marks[value] != default_marks[value]}
    if not default_column.refused and changed.isdisjoint(refused):
        stated = tuple(value for value in undecided if value in changed or value in default_column.undecided)
        for values in (stated, undecided):
            column = DecisionColumn(name=name, selected=selected, undecided=values)
            if call_memoized(_read_marks, table, column) == marks:
                return column
    return DecisionColumn(name=name, selected=selected, refused=refused, undecided=undecided)


def _read_marks(table: Table, column: DecisionColumn) -> dict[str, str] | None:
    """Return the mark that the reader gives each value under `column`, or None if it cannot read it."""
    try:
        values = read_decisions(table, column).values
    except InputError:
        return None
    categories = value_table.parse_values(table, column.name)
    labels = np.empty(len(categories.names))
    labels[categories.codes] = values
    marks: dict[float, str] = {1: FAVOURABLE, 0: UNFAVOURABLE}
    return {
        name: marks.get(label, NO_DECISION)
        for name, label in zip(categories.names, labels.tolist(), strict=True)
    }
