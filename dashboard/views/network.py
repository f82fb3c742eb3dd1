"""The Network page: how much of a gap goes with the links, and what rewiring them would do."""

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from faircore.network.counterfactual import FRACTIONS
from faircore.network.results import NetworkAnalysis, NetworkGap
from faircore.reporting.blocks import Block, Chart, Paragraph, Section
from faircore.reporting.charts import network_gap
from faircore.reporting.charts.network import plot_network, rewire_sample, sample_neighbourhoods
from faircore.reporting.charts.theme import get_group_style, get_outcome_style
from faircore.reporting.text import network as network_text
from faircore.selection.audit_subject import build_study_input, has_decisions, is_auditing_column
from faircore.selection.cache import get_or_compute
from faircore.selection.network import compare_model_parts
from faircore.stats.contingency import UNKNOWN
from faircore.studies.study import Study
from views.audit import controls
from widgets import background, blocks, charts, current_study, navigation, progress, session, text
from widgets.audit import get_network_analysis, require_settled_audit
from widgets.form import Form

PICTURE_HEIGHT_PX, CURVE_HEIGHT_PX, PARTS_HEIGHT_PX = 350, 330, 420
TONES_BY_VERDICT: frozendict[str, text.Tone] = frozendict(network="adverse", cannot_tell="uncertain")


def stop_with_explanation(reason: str) -> None:
    """Render why there is no finding, with the ways to get one, and stop the script."""
    with (
        finding_container,
        text.render_finding(network_text.FIXED_HEADLINES[reason], network_text.VERDICT_LABELS[reason]),
    ):
        current_study.render_network_example_button("primary")
        navigation.render_link("Bring people and links", "data")
    st.stop()


@st.fragment
def render_rewiring(study: Study, result: NetworkAnalysis, gap: NetworkGap) -> None:
    """Render the slider and the curve beside the picture. Their controls rerun only this function."""
    (curve_column, picture_column), step = st.columns([2, 3]), 0
    with curve_column, st.container(gap=None):
        if result.declined:
            st.info(text.escape_markdown(network_text.DECLINE_NOTES[result.declined]))
        else:
            step = st.select_slider(
                "**Rewire the links**",
                range(len(FRACTIONS)),
                format_func=lambda index: f"{FRACTIONS[index]:.0%}",
                help="Links are swapped at random, everyone keeps their number of links, and the decisions "
                "are made again at the same selection rate. The dashed line swaps only links that join the "
                "same groups. If it stays level, the gap moves because groups mix.",
                **Form.from_study(study).store_as("rewired-step"),
            )
            st.subheader(network_text.format_step(gap, step), anchor=False, text_alignment="center")
            figure = network_gap.plot_rewiring_curve(gap, FRACTIONS[step])
            charts.render_chart(
                figure.update_layout(height=CURVE_HEIGHT_PX),
                "The gap as links are rewired",
                key="rewiring-curve",
            )
    with picture_column, st.container(gap=None):
        render_picture(study, gap, step)


def render_picture(study: Study, gap: NetworkGap, step: int) -> None:
    """Render a sample of the network, or one person's neighbourhood, at index `step` of `FRACTIONS`."""
    graph, form = study.graph, Form.from_study(study)
    with st.container(horizontal=True):
        colour = st.segmented_control(
            "Colour by",
            ("Group", "Decision"),
            default="Group" if np.any(graph.groups != UNKNOWN) else "Decision",
            required=True,
            help="Recorded groups and actual decisions, at every step of the slider. No group is inferred, "
            "and those outside this gap are faint. A link is coloured if both its ends match. In a sample, "
            "the drawn links are swapped among themselves.",
            **form.store_as("network-colour"),
        )
        person_id = st.text_input(
            "Open at one person", placeholder="Their id", **form.store_as("person")
        ).strip()
    is_person = graph.ids == person_id if person_id else np.zeros(graph.node_count, bool)
    node = int(is_person.argmax()) if is_person.any() else None
    samples = get_or_compute(
        graph,
        ("rewired_samples", node),
        lambda: (
            rewire_sample(graph, FRACTIONS) if node is None else sample_neighbourhoods(graph, node, FRACTIONS)
        ),
    )
    pair_codes = [code for code, name in enumerate(graph.group_names) if name in (gap.group, gap.reference)]
    figure = plot_network(
        samples[step],
        graph.groups if colour == "Group" else get_decision_codes(study),
        graph.grouping.labels if colour == "Group" else ("Not selected", "Selected"),
        faded_mask=~np.isin(graph.groups, pair_codes) if pair_codes and colour == "Group" else None,
        ringed_mask=is_person,
        ring_name="This person",
        height=PICTURE_HEIGHT_PX,
        get_style=get_group_style if colour == "Group" else get_outcome_style,
        has_coloured_edges=True,
    )
    charts.render_chart(figure, f"The network by {colour.lower()}", key="network-picture")
    st.caption(("**Nobody has that id.** " if person_id and node is None else "") + samples[step].caption)


def get_decision_codes(study: Study) -> np.ndarray:
    """Return each person's decision as 1, 0 or `UNKNOWN`. A model decides on everyone."""
    audit_input = build_study_input(study, study.review)
    has_decision = np.full(study.graph.node_count, not is_auditing_column(study, study.review))
    has_decision[audit_input.row_indices] = True
    return np.where(has_decision, audit_input.decisions, UNKNOWN)


def plot_models(study: Study, gap: NetworkGap) -> go.Figure:
    """Plot the network part of each trained method, which the worker computes once."""
    run_keys = tuple(summary.spec.key for summary in study.summaries())
    key = "model_parts", study.id, run_keys, study.review.model_dump_json(), gap.group, gap.reference
    with st.spinner("Splitting each model's gap"):
        models = get_or_compute(
            study.graph,
            key,
            lambda: background.call_in_worker("network", compare_model_parts, study, study.review, gap),
        )
    return network_gap.plot_model_parts(models)


def build_evidence(study: Study, result: NetworkAnalysis, gap: NetworkGap) -> dict[str, list[Block | None]]:
    """Return the blocks of each collapsed section, by title. A chart is computed only when it is opened."""
    return {
        "How far each model cuts the network's part": [
            Paragraph("On test people. A cut is given if the unconstrained model has a clear part.", True),
            Chart("The network's part of each model's gap", lambda: plot_models(study, gap))
            if study.summaries()
            else Paragraph("Train models on the Train page to compare them here."),
        ],
        "Who is linked to whom": [
            Paragraph(network_text.describe_assortativity(result), True),
            Chart("Links between groups, against chance", lambda: network_gap.plot_mixing(result)),
        ],
        "Single columns": [Chart("The gap's largest terms", lambda: network_gap.plot_gap_terms(gap))],
        "Who is affected": [
            Paragraph("Changes in the selection rate. Bands with few people are omitted.", True),
            Chart("Effects by band", lambda: network_gap.plot_affected(result, gap, study.graph.group_names)),
        ],
        "All figures, as tables": network_text.build_network_blocks(result),
    }


text.render_title("Network")
finding_container = st.container()
if session.get_study() is None:
    stop_with_explanation("no_study")
study = current_study.require_rows()
with finding_container:
    progress.render_progress(study)
if not (graph := study.graph).edges.size:
    stop_with_explanation("no_links")
if not has_decisions(study):
    navigation.stop_with_empty_state(
        "There are no decisions to analyse yet.", "Choose or train some", "audit"
    )
with (options_row := st.container(horizontal=True, vertical_alignment="bottom")):
    controls.render_subject_controls(study, options_row)
if graph.metadata.links_are_similarity and is_auditing_column(study, study.review):
    stop_with_explanation("no_links" if graph.encoding and not graph.encoding.had_links else "similarity")
with finding_container:
    require_settled_audit(study)
    with st.spinner("Splitting the gap and rewiring the links", show_time=True):
        result = get_network_analysis(study, background.call_in_worker)
if not result.gaps:
    stop_with_explanation(result.verdict)

gap, gaps_by_title = result.gaps[0], network_text.list_selectable_gaps(result)
if len(gaps_by_title) > 1 or result.verdict in network_text.FIXED_HEADLINES:  # These name no group.
    state = Form.from_study(study, *gaps_by_title).store_as("network-gap")
    gap = gaps_by_title[options_row.selectbox("Gap", gaps_by_title, width=420, **state)]
headline, verdict = network_text.describe_gap(result, gap)
with (
    finding_container,
    text.render_finding(
        headline,
        network_text.VERDICT_LABELS[verdict],
        TONES_BY_VERDICT.get(verdict, "neutral"),
        "Choose another model below, such as the unconstrained one."
        if verdict == "no_gap" and study.runs
        else "",
    ),
):
    navigation.render_link("Get the report", "report")
if verdict == "similarity":
    with charts.create_main_container():
        render_rewiring(study, result, gap)
    st.stop()
parts_column, rewiring_column = charts.create_main_container().columns([1, 2])
with parts_column, st.container(gap=None):
    st.markdown(
        "**What the gap goes with**",
        help="The four parts sum to the whole gap, and the coloured two are the network's.\n\n"
        "**Own columns:** the groups differ in their own columns.\n\n"
        "**Neighbours:** the people that they are linked to differ.\n\n"
        "**Position:** they differ in how many links they have, and how central they are.\n\n"
        "**Unexplained:** the rest, including any direct effect of the group.",
    )
    charts.render_chart(
        network_gap.plot_gap_parts(gap, label_width=14).update_layout(height=PARTS_HEIGHT_PX),
        "The gap and its four parts",
    )
with rewiring_column:
    render_rewiring(study, result, gap)
sections = [
    Section(title, children, collapsed=True) for title, children in build_evidence(study, result, gap).items()
]
blocks.render_blocks([Paragraph(" ".join([result.subject, *result.notes]), True), *sections], "network")
