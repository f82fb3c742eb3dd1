"""The Groups page: inferred group membership, evaluated against the recorded groups."""

from copy import replace

import numpy as np
import streamlit as st

from faircore.data.graph import Graph
from faircore.inspection.groups import GroupInference
from faircore.inspection.profiles import compute_feature_profile
from faircore.reporting.charts.groups import (
    plot_confidence_histogram,
    plot_confusion_matrix,
    plot_inferred_network,
    plot_inferred_shares,
    plot_membership_calibration,
    plot_roc_curves,
)
from faircore.reporting.charts.network import plot_network
from faircore.reporting.text.glossary import GLOSSARY
from faircore.reporting.text.models.inspection import (
    describe_feature_profile,
    describe_group_inference,
    format_group_share_rows,
)
from faircore.studies.run import RunDetail
from faircore.studies.study import Study
from widgets import blocks, charts, current_study, models, navigation, text, training
from widgets.form import Form

PROXY_SOURCE, MODEL_SOURCE = "The clues alone", "A trained model"


def select_option(study: Study, label: str, options: tuple[str, ...], tooltip: str | None = None) -> str:
    """Render a segmented control that starts on the first of `options` and persists for `study`."""
    state = Form.from_study(study).store_as(label)
    return st.segmented_control(label, options, default=options[0], required=True, help=tooltip, **state)


def build_inference(study: Study, detail: RunDetail) -> GroupInference:
    """Return a run's inferred groups. Clusters from before any group was known are matched to the answers."""
    graph = study.training_graph
    if study.graph.group_names and not graph.group_names and detail.membership is not None:
        graph, cluster_count = study.graph, detail.membership.shape[1]
        padding = np.eye(cluster_count, max(cluster_count, len(graph.group_names)))
        detail = replace(detail, hidden=np.arange(graph.node_count), membership=detail.membership @ padding)
    return GroupInference.from_run(graph.merge_answers(), detail)


def render_main_charts(graph: Graph, inference: GroupInference, network_colours: str | None) -> None:
    """Render the network, or the group shares if `network_colours` is None, beside the inference's errors."""
    figure = plot_inferred_shares(inference)
    if network_colours:
        sample = charts.get_network_sample(graph)
        figure = (
            plot_inferred_network(sample, inference)
            if network_colours == "Inferred group"
            else plot_network(sample, inference.true_groups, inference.group_names)
        )
    plot_errors = plot_confidence_histogram if inference.auc is None else plot_confusion_matrix
    figures = {"People by group": figure, "Mistakes or confidence of the inference": plot_errors(inference)}
    with charts.create_main_container():
        for cell, (alt_text, figure) in zip(charts.create_grid(2), figures.items(), strict=True):
            charts.render_chart(figure.update_layout(height=charts.MAIN_CHART_HEIGHT_PX), alt_text, cell)
    if network_colours:
        has_faded_nodes = network_colours == "Inferred group" and inference.visible_mask.any()
        fading_note = " Faint people's groups were given, not inferred." if has_faded_nodes else ""
        st.caption(sample.caption + fading_note)


def render_evaluation(inference: GroupInference) -> None:
    left, right = charts.create_grid(2)
    charts.render_titled_chart(
        left,
        "How well groups separate",
        f"Group AUC is the area under a curve. {GLOSSARY['group AUC']}",
        plot_roc_curves(inference),
        "The ROC curve of each group",
    )
    charts.render_titled_chart(
        right,
        "Is its confidence earned?",
        "Calibration: on the dotted line, people given an 80% chance are members 80% of the time.",
        plot_membership_calibration(inference),
        "Claimed against real chances of membership",
    )


def render_group_table(graph: Graph, inference: GroupInference) -> None:
    rows = format_group_share_rows(inference)
    for group_index, row in enumerate(rows):
        row_indices = ((inference.predicted_groups == group_index) & ~inference.visible_mask).nonzero()[0]
        profile = compute_feature_profile(graph.features, row_indices, graph.feature_names)
        row["People inferred as this"] = describe_feature_profile(profile)
    text.render_table(rows)


text.render_title("Groups")
study = current_study.require_rows()
graph, candidates = study.graph, models.list_inspectable_models(study, lambda card: card.infers_groups)
if not graph.proxies:
    study = models.require_results()
    if not candidates:
        message = "No model in this study has inferred anyone's group."
        training.stop_for_missing_methods(study, message, training.FRAMEWORK_METHODS)

finding_container, network_colours, run = st.container(), None, None
with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
    source = PROXY_SOURCE if graph.proxies else MODEL_SOURCE
    if graph.proxies and candidates:
        source = select_option(study, "Groups inferred by", (PROXY_SOURCE, MODEL_SOURCE))
    if source == PROXY_SOURCE:
        inference, subject = GroupInference.from_proxies(graph.merge_answers()), "The clues"
    else:
        model, run = models.select_inspected_run(study, candidates)
        inference, subject = build_inference(study, study.detail(run)), model.card.title
        network_colours = "Inferred group" if graph.edges.size else None
    if network_colours and inference.auc is not None:
        tooltip = "The recorded groups include those hidden from the method."
        network_colours = select_option(study, "Colour by", ("Inferred group", "Recorded group"), tooltip)
with finding_container, text.render_finding(*describe_group_inference(inference, subject)):
    if study.has_changed_answers:
        navigation.render_link("Train again with the survey's answers", "train")
    navigation.render_link(*("Look inside", "inside") if run else ("Audit the decisions", "audit"))
render_main_charts(graph, inference, network_colours)

if inference.auc is not None:
    blocks.render_open_container(
        st.expander("Separation and calibration", key="groups-evaluation", on_change="rerun"),
        render_evaluation,
        inference,
    )
blocks.render_open_container(
    st.expander("Each group's share and profile", key="groups-table", on_change="rerun"),
    render_group_table,
    graph,
    inference,
)
if run:
    models.render_settings_caption(study, run)
else:
    notes = [warning.message for warning in graph.metadata.warnings if warning.code in ("clues", "few_clues")]
    st.caption(text.format_bullets(notes))
