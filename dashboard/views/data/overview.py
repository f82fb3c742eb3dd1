"""An overview of a graph: its groups and network, its warnings, and its columns."""

from itertools import groupby
from operator import attrgetter

import pandas as pd
import streamlit as st

from faircore.audit.options import AuditOptions
from faircore.data.graph import Graph
from faircore.data.reading.features import summarize_dropped_column
from faircore.data.schema import ColumnRole, ColumnSummary, DataWarning
from faircore.data.summary import SERIOUS_WARNING_CODES, describe_graph
from faircore.formatting import format_count
from faircore.reporting.bar_charts import render_group_sizes
from faircore.reporting.charts.network import plot_network
from faircore.reporting.text.models.overview import format_prediction_target
from faircore.studies.review import ReviewOptions
from widgets import charts, current_study, errors, form, navigation, session, text

MAX_WARNINGS_PER_CODE = 4
CHART_HEIGHT_PX = 390
ROLE_LABELS = frozendict(
    {
        ColumnRole.FEATURE: "model input",
        ColumnRole.PROTECTED: "audit only",
        ColumnRole.LEFT_OUT: "not a model input",
    }
)


def render_new_study_preview(graph: Graph, audit_options: AuditOptions) -> None:
    """Render the overview of `graph`, below a button that saves it as the current study."""
    text.render_summary(describe_graph(graph), key="preview")
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button("Audit these decisions" if audit_options.decision else "Use this data", type="primary"):
            st.session_state.pop(current_study.get_data_view_key(session.get_study()), None)
            session.set_study(session.get_store().add_graph(graph, ReviewOptions(**dict(audit_options))))
            if not graph.metadata.built_in:
                form.clear_state(form.UPLOAD_KEY)
            navigation.switch_page("audit" if audit_options.decision else "train")
        st.caption("This starts a new study. Your other studies are kept.")
    render_overview(graph, audit_options)


def render_overview(graph: Graph, audit_options: AuditOptions) -> None:
    """Render the charts, the warnings that could change a result, and everything else in an expander."""
    warnings = graph.metadata.warnings
    with charts.create_main_container():
        _render_charts(graph)
    if serious_warnings := [warning for warning in warnings if warning.code in SERIOUS_WARNING_CODES]:
        st.warning(_format_warnings("Check before going on", serious_warnings), icon=":material/warning:")
    with st.expander("How the data was read", key="data-details"):
        if notes := [warning for warning in warnings if warning.code not in SERIOUS_WARNING_CODES]:
            st.info(_format_warnings("What was tidied", notes), icon=":material/info:")
        _render_columns(graph, audit_options)


def _format_warnings(heading: str, warnings: list[DataWarning]) -> str:
    """Return `warnings` as a Markdown list under `heading`, truncating long runs of one code."""
    lines = [f"**{heading}**"]
    for _, same_code in groupby(sorted(warnings, key=attrgetter("code")), attrgetter("code")):
        messages = [
            text.escape_markdown(f"{warning.message} {errors.replace_cli_hints(warning.example)}")
            for warning in same_code
        ]
        if (excess_count := len(messages) - MAX_WARNINGS_PER_CODE) > 1:
            messages[MAX_WARNINGS_PER_CODE:] = [f"There are {excess_count:,} more like this."]
        lines += [f"- {message}" for message in messages]
    return "\n".join(lines)


def _render_charts(graph: Graph) -> None:
    metadata = graph.metadata
    cells = charts.create_grid(2 if graph.edges.size else 1)
    if graph.edges.size:
        with cells[0]:
            ends = "similar people, who may be strangers" if metadata.links_are_similarity else "two people"
            sample = charts.get_network_sample(graph)
            tooltip = f"Each line joins {ends}. Links have no direction or weight. {sample.caption}"
            st.markdown("**Network**", help=tooltip)
            figure = plot_network(sample, graph.groups, graph.grouping.labels, height=CHART_HEIGHT_PX)
            charts.render_chart(figure, "The network by group")
    with cells[-1]:
        outcome_tooltip = metadata.label_column and text.escape_markdown(
            f"Past outcomes, before any training: {format_prediction_target(graph)}, among the people "
            "who have one."
        )
        st.markdown("**Groups**", help=outcome_tooltip)
        st.html(render_group_sizes(graph, CHART_HEIGHT_PX))


def _render_columns(graph: Graph, audit_options: AuditOptions) -> None:
    """Render each column's role and type, with the features last."""
    feature_count = format_count(len(set(graph.feature_sources)), "column")
    text.render_heading(
        "Columns",
        f"Models learn from {feature_count}. The id, the group and the outcome are never among them.",
    )
    columns = graph.encoding.columns if graph.encoding else ()
    decision = audit_options.decision
    decision_name = graph.table.match_column(decision.name) if graph.table and decision else None
    rows = [
        _describe_column(column, is_decision=column.name == decision_name)
        for column in sorted(columns, key=lambda column: column.role == "feature")
    ]
    table = pd.DataFrame(rows, columns=["Column", "Used as", "Read as", "Details"])
    st.dataframe(table, hide_index=True, column_config={"Details": st.column_config.Column(width="large")})


def _describe_column(column: ColumnSummary, *, is_decision: bool) -> tuple[str, str, str, str]:
    """Return a column's name, role, type and details. "left out" is only for a column that nothing reads."""
    if column == summarize_dropped_column(column.name):
        role, detail = ("decision", "") if is_decision else ("left out", column.detail)
    else:
        role, detail = ROLE_LABELS.get(column.role, str(column.role)), column.detail
        role = f"decision, {role}" if is_decision else role
    return column.name, role, column.kind or "", detail
