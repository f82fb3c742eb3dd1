"""The Start page: the current study's finding or, for a newcomer, a picture of what the product does."""

import streamlit as st

from faircore.formatting import strip_cli_options
from faircore.studies.study import Study
from widgets import charts, current_study, navigation, session, text
lazy from faircore.reporting.bar_charts import render_rates_by_model
lazy from faircore.reporting.charts.network import plot_network
lazy from faircore.reporting.findings_table import render_findings_table
lazy from faircore.reporting.text.models.recommendation import summarize_selection
lazy from faircore.selection.audit_subject import is_auditing_column
lazy from faircore.selection.comparable import find_comparable_runs
lazy from faircore.selection.group_effects import compute_group_rates
lazy from faircore.selection.result import select_model
lazy from widgets import models, progress, questions
lazy from widgets.audit import get_audit, get_statistics, render_audit_finding

STATIC_DIRECTORY = navigation.VIEWS_DIRECTORY.parent / "static"
CHART_HEIGHT_PX = 340
PURPOSE = (
    "faircore checks whether decisions about people favour one group over another, even when many people's "
    "group was never recorded. It says how sure you can be, and what a model with a smaller gap would cost."
)
CAPTIONS_BY_IMAGE = frozendict(
    {
        "table.svg": "**1. Bring decisions**  \nBlank groups are fine.",
        "people.svg": "**2. Allow for the missing groups**  \nColumns and links between people are evidence.",
        "verdict.svg": "**3. Get a verdict**  \nThen compare alternatives.",
    }
)
ENTRY_POINTS = (
    ("**I have decisions to check**", "Audit decisions", current_study.start_new_study),
    ("**I want a better model**", "Choose data", current_study.start_new_study),
    ("**I am teaching**", "Open the lessons", lambda: navigation.switch_page("learn")),
)


def render_example_buttons(button_type: text.ButtonType) -> None:
    current_study.render_lending_example_button("Show me an example", button_type)
    current_study.render_hiring_example_button("Audit an example")
    current_study.render_network_example_button()


def render_illustration() -> None:
    columns = charts.create_main_container().columns([6, 11.5, 6], gap=None)
    for column, (file_name, caption) in zip(columns, CAPTIONS_BY_IMAGE.items(), strict=True):
        column.image(STATIC_DIRECTORY / file_name, width="stretch")
        column.markdown(caption, text_alignment="center")


def render_audit(study: Study) -> None:
    """Render the finding and the table of the Audit page, or the question that stands in their place."""
    statistics = get_statistics(study)
    audit = statistics and get_audit(study, statistics)
    if not audit:
        navigation.render_link("Change what is audited", "audit")
    elif audit.questions:
        questions.render_study_question(study, audit.questions)
    else:
        with render_audit_finding(audit):
            navigation.render_button("Open the audit", "audit")
        if audit.rows:
            charts.create_main_container().html(render_findings_table(audit))


def render_selection(study: Study) -> None:
    """Render the finding of the Trade-off page, above the network and the named models' selection rates."""
    result, graph = select_model(study, study.review), study.graph
    summary = summarize_selection(result)
    note = " ".join([*summary.caveats, strip_cli_options(summary.next_step)])
    with text.render_finding(summary.headline, summary.label, text.TONES_BY_VERDICT[summary.verdict], note):
        navigation.render_button("Compare the models", "tradeoff")
    rates_by_model = {
        model.title: rates
        for model in result.recommendation.named_models
        if (rates := compute_group_rates(model, study.review))
    }
    row = charts.create_main_container().container(horizontal=True, gap="medium")
    if rates_by_model:
        with row.container(gap=None):
            st.markdown(
                "**Share of each group selected**", help="On test people. Small groups are not shown."
            )
            st.html(render_rates_by_model(rates_by_model, graph.grouping.labels, CHART_HEIGHT_PX))
    if graph.edges.size:
        with row.container(gap=None):
            sample = charts.get_network_sample(graph)
            st.markdown("**Who is linked to whom**", help=sample.caption)
            figure = plot_network(sample, graph.groups, graph.grouping.labels, height=CHART_HEIGHT_PX)
            charts.render_chart(figure, "The network by group")
    models.render_settings_caption(study)


text.render_title("Start")
study = session.get_study()
if not (study and study.has_rows and (study.review.decision or study.runs)):
    with text.render_finding(PURPOSE, "Find the gap"):
        render_example_buttons("primary")
    render_illustration()
else:
    progress.render_progress(study)
    has_models = bool(study.runs) and find_comparable_runs(study, study.review).has_base_models
    if is_auditing_column(study, study.review):
        render_audit(study)
        if has_models:
            headline = summarize_selection(select_model(study, study.review)).headline
            st.markdown(f"**Alternatives.** {text.escape_markdown(headline)}")
            navigation.render_link("Compare the models", "tradeoff")
    elif has_models:
        render_selection(study)
    else:
        render_illustration()
        models.render_settings_caption(study)
    with st.container(horizontal=True):
        render_example_buttons("secondary")

grid = st.grid(3, border=True)
for description, label, open_page in ENTRY_POINTS:
    with grid.cell():
        st.markdown(description)
        if st.button(label):
            open_page()
if not study:
    charts.load_plotly()
