"""The Inside the models page: fairGNN-WOD's channels and mask, and DFGR's prototypes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from faircore.formatting import format_percent
from faircore.inspection.projection import MAX_PROJECTED_ROWS, compute_umap_embedding
from faircore.inspection.representations import (
    ChannelMetrics,
    ProbeTargets,
    compute_edge_similarity,
    compute_prototype_shares,
    get_endpoint_groups,
    measure_channels,
    measure_prototypes,
    summarize_prototypes,
)
from faircore.reporting.charts.representations import (
    ColourEncoding,
    encode_group_colours,
    encode_outcome_colours,
    encode_prototype_colours,
    plot_attribution,
    plot_channel_dependence,
    plot_channel_probes,
    plot_edge_similarity,
    plot_embeddings,
    plot_mask_weights,
    plot_probe_comparison,
    plot_prototype_shares,
    plot_within_group_shares,
)
from faircore.reporting.text.glossary import GLOSSARY
from faircore.reporting.text.models.inspection import (
    READABILITY_DEFINITION,
    describe_feature_profile,
    describe_readability,
    describe_within_group_shares,
)
from faircore.selection.models import ModelResult
from faircore.studies.run import RunDetail, RunSpec
from faircore.studies.study import Study
from widgets import background, blocks, charts, models, navigation, text, training
from widgets.form import Form


@st.cache_resource(max_entries=256, show_spinner=False)
def call_cached(
    cache_key: tuple[str, ...], _function: Callable[..., Any], _arguments: tuple[Any, ...]
) -> Any:
    """Call `_function` in the worker, once per `cache_key`. Streamlit does not hash `_` parameters."""
    return background.call_in_worker("maps", _function, *_arguments)


@dataclass(frozen=True)
class InspectedRun:
    """The run that the page shows, with its saved arrays and the labels that probes predict."""

    study: Study
    spec: RunSpec
    detail: RunDetail
    targets: ProbeTargets

    def compute_cached(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return `function(*arguments)`, cached across sessions under this run and `name`."""
        with st.spinner("Looking inside. The first time after an install, this can take a minute."):
            return call_cached((self.study.record.cache_key, self.spec.key, name), function, arguments)

    def plot_projections(
        self, activations_by_title: dict[str, np.ndarray], colours: ColourEncoding
    ) -> go.Figure:
        """Plot a UMAP projection of each (n, d) array, with the run's prototypes if it has any."""
        prototypes = self.detail.exhibits.get("prototypes", ())
        embeddings = {
            title: self.compute_cached(
                title, compute_umap_embedding, np.vstack([activations[:MAX_PROJECTED_ROWS], *prototypes])
            )
            for title, activations in activations_by_title.items()
        }
        return plot_embeddings(embeddings, colours, len(prototypes))


def select_colours(run: InspectedRun) -> ColourEncoding:
    encodings = {
        "Group": encode_group_colours(run.targets),
        "Outcome": encode_outcome_colours(run.targets, run.study.graph.metadata),
    }
    if "assignment" in run.detail.exhibits:
        encodings["Prototype"] = encode_prototype_colours(run.detail.exhibits["assignment"])
    label = st.segmented_control(
        "Colour by",
        list(encodings),
        default="Group",
        required=True,
        help=f"**UMAP:** {GLOSSARY['UMAP']} A map that looks mixed proves nothing: trust the readability.\n\n"
        f"**Readability:** {READABILITY_DEFINITION}\n\n**Probe:** {GLOSSARY['probe']}",
        **Form.from_study(run.study, *encodings).store_as("colour"),
    )
    return encodings[label]


def render_attribution(study: Study, selected_models: list[ModelResult], seed: int) -> None:
    """Render the attribution of each method's base model, or of its entry in `selected_models`."""
    candidates = [*selected_models, *models.list_inspectable_models(study, lambda _: True)]
    models_by_method = {model.spec.method: model for model in reversed(candidates)}
    attributions = {
        model.title: attribution
        for model in candidates
        if model is models_by_method[model.spec.method] and (attribution := model.get_run(seed).attribution)
    }
    if not attributions:
        st.caption("No run here records how much comes from the trees and the links. Train again to see it.")
        return
    charts.render_titled_chart(
        st.container(),
        "Where the decisions come from",
        "Test people are scored again as each part is removed, from right to left, at one selection rate.",
        plot_attribution(attributions),
        "The share of each model's scores that comes from the trees and from the links",
    )


def render_channels(run: InspectedRun, metrics: ChannelMetrics, colours: ColourEncoding) -> None:
    projection_container = st.container()
    cells = charts.create_grid(3, 3, min_column_width=280)
    for cell, (heading, caption, figure) in zip(
        cells,
        [
            ("The group in each channel", GLOSSARY["channel"], plot_channel_probes(metrics)),
            ("The mask", GLOSSARY["mask"], plot_mask_weights(metrics)),
            (
                "Overlap",
                "0 is unrelated, and 1 is the same information twice.",
                plot_channel_dependence(metrics),
            ),
        ],
        strict=True,
    ):
        charts.render_titled_chart(cell, heading, caption, figure, heading)
    channels = run.detail.exhibits["channels"].swapaxes(0, 1)
    # UMAP is slow, so the charts below the projections are rendered first.
    with projection_container:
        activations = {f"Channel {number}": channel for number, channel in enumerate(channels, 1)}
        charts.render_chart(run.plot_projections(activations, colours), "A map of people in each channel")


def render_channel_links(run: InspectedRun, metrics: ChannelMetrics) -> None:
    graph, (left, right) = run.study.training_graph, charts.create_grid(2)
    charts.render_titled_chart(
        left,
        "Whom each channel listens to",
        "How much more alike its linked people are than on the average link.",
        plot_edge_similarity(
            compute_edge_similarity(graph.features, run.detail.exhibits), graph.feature_names
        ),
        "The likeness of linked people in each column, by channel",
    )
    if not np.isnan(metrics.within_group_edge_share):
        charts.render_titled_chart(
            right,
            "Links within a group",
            f"{describe_within_group_shares(metrics)} The dotted line weighs all links equally.",
            plot_within_group_shares(metrics),
            "Each channel's link weight within groups",
        )


def render_prototypes(run: InspectedRun) -> None:
    charts.render_titled_chart(
        st.container(),
        "Who uses each prototype",
        f"{GLOSSARY['prototype']} Level bars mean that groups use it alike.",
        plot_prototype_shares(
            compute_prototype_shares(run.detail.exhibits["assignment"], run.targets), run.targets
        ),
        "Each prototype's share of each group",
    )
    text.render_table(
        {
            "Prototype": str(number),
            "Share of people": format_percent(summary.share),
            "Favourable decisions": format_percent(summary.selection_rate),
            "Its closest people, against everyone": describe_feature_profile(summary.profile),
        }
        for number, summary in enumerate(summarize_prototypes(run.study.training_graph, run.detail), 1)
    )


text.render_title("Inside the models")
study = models.require_results()
finding_container = st.container()
framework_models = models.list_inspectable_models(
    study, lambda card: (card.ablation_of or card.name) in training.FRAMEWORK_METHODS
)
if not framework_models:
    render_attribution(study, [], seed=0)
    with finding_container:
        message = "This page looks inside fairGNN-WOD and DFGR, and neither has a result yet."
        training.stop_for_missing_methods(study, message, training.FRAMEWORK_METHODS)

with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
    model, spec = models.select_inspected_run(study, framework_models)
    detail = study.detail(spec)
    run = InspectedRun(study, spec, detail, ProbeTargets.from_run(study.training_graph, detail))
    colours = select_colours(run)
with charts.create_main_container():
    projection_column, probe_column = st.columns([2.2, 1])

exhibits = detail.exhibits
tab_renderers = {"Trees and links": partial(render_attribution, study, [model], spec.seed)}
if "channels" in exhibits:
    endpoint_groups = get_endpoint_groups(study.training_graph, detail, run.targets)
    with finding_container:
        metrics = run.compute_cached("probes", measure_channels, exhibits, run.targets, endpoint_groups)
    stage, probes = "fairGNN-WOD's mask", metrics.joint_probes
    channel, name = exhibits["channels"][:, metrics.masked_channel], f"Channel {metrics.masked_channel + 1}"
    activations = {f"{name}, before the mask": channel, f"{name}, after the mask": channel * metrics.gates}
    tab_renderers["Channels"] = partial(render_channels, run, metrics, colours)
    if exhibits["links"].size:
        tab_renderers["Links by channel"] = partial(render_channel_links, run, metrics)
else:
    with finding_container:
        stage, probes = (
            "DFGR's prototypes",
            run.compute_cached("probes", measure_prototypes, exhibits, run.targets),
        )
    activations = {"Before the prototypes": exhibits["h"], "After the prototypes": exhibits["h_prime"]}
    tab_renderers["Prototypes"] = partial(render_prototypes, run)

finding = describe_readability(stage, probes, run.targets, model.get_run(spec.seed).attribution)
with finding_container, text.render_finding(*finding):
    navigation.render_link("Compare the models", "tradeoff")
figure = plot_probe_comparison(probes, run.targets).update_layout(height=charts.MAIN_CHART_HEIGHT_PX)
figure.update_xaxes(title_text="Readability, all channels" if "channels" in exhibits else "Readability")
charts.render_chart(figure, "Readability of the group and the outcome, before and after", probe_column)
with projection_column:
    figure = run.plot_projections(activations, colours).update_layout(height=charts.MAIN_CHART_HEIGHT_PX)
    charts.render_chart(figure, f"Maps of people before and after {stage}", key="projections")
blocks.render_tabs(tab_renderers, "-".join(tab_renderers))
models.render_settings_caption(study, spec)
