"""The editor of each column's role and of what its values mean, for an upload and for a saved study."""

from typing import Any, NamedTuple

import streamlit as st

from faircore.audit.options import AuditOptions
from faircore.data.options import DecisionColumn, ReadOptions
from faircore.data.reading.columns.outcomes import infer_favourable_values
from faircore.data.reading.parsing.categories import parse_categories
from faircore.data.reading.rows.counts import infer_wide_counts
from faircore.data.reading.suggestions import (
    find_protected_columns,
    suggest_decision,
    suggest_group,
    suggest_id,
    suggest_outcome,
    suggest_status_column,
)
from faircore.data.table import InputTables, Table
from faircore.formatting import format_quoted_list, quote_value
from views.data import decision, groups
from widgets import errors, text
from widgets.form import Form, call_memoized
from widgets.outcome import select_outcome

KIND_LABELS = frozendict(category="Read as categories", number="Read as numbers", date="Read as dates")


class ColumnRoles(NamedTuple):
    """The editor's state. `options.drop` holds only the columns that the user left out."""

    options: ReadOptions
    audit_options: AuditOptions

    @property
    def graph_options(self) -> ReadOptions:
        """`options`, with the decision column excluded from the features."""
        column = self.audit_options.decision
        return self.options.replace(drop=(*self.options.drop, column.name)) if column else self.options


def suggest_roles(tables: InputTables, options: ReadOptions) -> ColumnRoles:
    """Return `options` with the roles that the column names suggest."""
    table = tables.nodes
    group, label = call_memoized(suggest_group, table), call_memoized(suggest_outcome, table)
    decision_name = call_memoized(suggest_decision, table) or call_memoized(suggest_status_column, table)
    # An audit needs no outcome, so one whose favourable value is unclear must not block it.
    if label and decision_name:
        label = (
            label if infer_favourable_values(call_memoized(parse_categories, table, label), label) else None
        )
    edge_file_id = tables.edges and tables.file_hashes
    id_column = (
        None if tables.id_column else call_memoized(lambda *_: suggest_id(tables), table, edge_file_id)
    )
    return ColumnRoles(
        options.replace(
            group=group, label=label, id=None if id_column in (decision_name, label, *group) else id_column
        ),
        AuditOptions(decision=DecisionColumn(name=decision_name) if decision_name else None),
    )


def select_column_roles(
    form: Form, tables: InputTables, defaults: ColumnRoles, *, has_edges: bool
) -> ColumnRoles | None:
    """Render the editor, and return `defaults` with the user's changes, or None while it is incomplete."""
    table, options = tables.nodes, defaults.options
    decision_container, group_container, outcome_container = st.columns(3)
    values_container = st.container()
    with decision_container:
        decision_name = decision.select_decision_column(form, table, defaults.audit_options)
    with group_container:
        options = groups.replace_group_columns(options, _select_group_columns(form, table, options))
    with outcome_container:
        options = options.replace(**select_outcome(form, table, options))
    with st.expander(f"{errors.OTHER_COLUMNS_LABEL}: id, counts, weights, leave out, put back"):
        options = options.replace(**_select_row_columns(form, tables, options, has_edges=has_edges))
        options = options.replace(**_select_feature_options(form, table, options, decision_name))
    if conflict := _describe_conflict(options, decision_name):
        errors.render_error(conflict)
        return None
    with values_container:
        options = _select_row_layout(form, table, options, decision_name, defaults, has_edges=has_edges)
        audit_options = decision.select_decision_rule(
            form, table, decision_name, defaults.audit_options, options
        )
        for column in options.group:
            options = groups.select_group_values(form, table, options, column)
    if audit_options is None or (options.label and not options.favourable):
        return None
    if not (decision_name or options.label):
        st.info("Choose the column of decisions to audit, or of outcomes for a model to predict.")
        return None
    return ColumnRoles(options, audit_options)


def list_roles(options: ReadOptions, decision_name: str | None) -> list[tuple[str, str]]:
    """Return each (column, role) that `options` assigns. The decision may also serve as the outcome."""
    assignments = [
        (decision_name, "the decision"),
        (options.label if options.label != decision_name else None, "the outcome"),
        *((column, "a group column") for column in options.group),
        (options.id, "the id"),
        (options.count, "the count"),
        (options.weight, "the weight"),
    ]
    return [(column, role) for column, role in assignments if column]


def _select_row_layout(
    form: Form,
    table: Table,
    options: ReadOptions,
    name: str | None,
    defaults: ColumnRoles,
    *,
    has_edges: bool,
) -> ReadOptions:
    """Return `options` with the side-by-side counts or the funnel stages of the decision column `name`."""
    saved = defaults.options
    is_same_decision = name == decision.get_decision_name(table, defaults.audit_options)
    candidate, options = options, options.replace(decision_count=None, other_counts=(), stages={})
    if name is None or has_edges:
        return options
    if not is_same_decision or (options.count, options.id) != (saved.count, saved.id):
        candidate = options
    column = defaults.audit_options.decision if is_same_decision else None
    candidate = infer_wide_counts(table, candidate, column or DecisionColumn(name=name))
    if not (candidate.decision_count or candidate.stages):
        return options
    label = "Each stage includes the people of the next" if candidate.stages else "These numbers count people"
    return candidate if st.toggle(label, True, **form.store_as(f"{label}.{name}")) else options


def _describe_conflict(options: ReadOptions, decision_name: str | None) -> str | None:
    roles_by_column: dict[str, str] = {}
    for column, role in list_roles(options, decision_name):
        if (other := roles_by_column.setdefault(column, role)) != role:
            return f"{quote_value(column)} is both {other} and {role}. A column has one role, so change one."
    return None


def _select_group_columns(form: Form, table: Table, defaults: ReadOptions) -> list[str]:
    columns = form.select_many(
        "Group columns",
        table.columns,
        defaults.group,
        placeholder="Choose",
        help="Such as sex or ethnicity. Several columns make intersections. They are never model inputs.",
    )
    other_columns = [name for name in call_memoized(find_protected_columns, table) if name not in columns]
    if columns and other_columns:
        text.render_caption(f"You can also add {format_quoted_list(other_columns)}.")
    return columns


def _select_row_columns(
    form: Form, tables: InputTables, defaults: ReadOptions, *, has_edges: bool
) -> dict[str, Any]:
    """Return the id, count and weight columns."""
    columns, (left, middle, right) = tables.nodes.columns, st.columns(3)
    changes = {}
    if not tables.id_column:
        # A new edge file may suggest another id column, which resets the widget.
        changes["id"] = Form(f"{form.key}.{defaults.id}").select_one(
            "Id column",
            columns,
            defaults.id,
            help="Rows with the same id are one person. Links name people by it, or by row numbers from 0.",
            container=left,
        )
    if not has_edges:
        changes["count"] = form.select_one(
            "Each row stands for",
            columns,
            defaults.count,
            none_label="One person",
            help="The column that says how many people a row counts.",
            container=middle,
        )
    changes["weight"] = form.select_one(
        "Sampling weights",
        columns,
        defaults.weight,
        help="For a survey or a sample. An audit uses them, and models cannot be trained with them.",
        container=right,
    )
    return changes


def _select_feature_options(
    form: Form, table: Table, defaults: ReadOptions, decision_name: str | None
) -> dict[str, Any]:
    """Return `drop`, `keep` and `read_as`. Only the columns with no other role are offered."""
    assigned = dict(list_roles(defaults, decision_name))
    columns = [name for name in table.columns if name not in assigned]
    left, middle, _ = st.columns(3)
    dropped = form.select_many(
        "Leave out",
        columns,
        [name for name in defaults.drop if name in columns],
        help="Neither the audit nor any model reads these.",
        container=left,
    )
    columns = [name for name in columns if name not in dropped]
    default_restored = [name for name in defaults.keep if name in columns]
    restored = form.select_many(
        "Put back",
        columns,
        default_restored,
        help="Let models use a column that faircore kept from them, such as a protected characteristic.",
        container=middle,
    )
    if restored == default_restored:
        restored = [name for name in defaults.keep if name not in dropped]
    kinds: dict[str, str] = {name: kind for name, kind in defaults.read_as.items() if name not in columns}
    for container, (kind, label) in zip(st.columns(3), KIND_LABELS.items(), strict=True):
        default = [name for name in columns if defaults.read_as.get(name) == kind]
        kinds |= dict.fromkeys(form.select_many(label, columns, default, container=container), kind)
    return {"drop": dropped, "keep": restored, "read_as": kinds}
