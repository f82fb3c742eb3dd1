"""Charts of learnt representations: probe scores, channels, the mask, prototypes and UMAP embeddings."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import plotly.graph_objects as go

from faircore.data.graph import GraphMetadata
from faircore.formatting import format_auc, format_percent
from faircore.inspection.representations import ChannelMetrics, ProbeComparison, ProbeTargets
from faircore.reporting.charts.groups import plot_heatmap
from faircore.reporting.charts.theme import (
    ACCENT,
    DARK_TEXT,
    FAINT,
    NEUTRAL,
    UNKNOWN_NAME,
    SeriesStyle,
    create_figure,
    escape_plotly_text,
    get_group_style,
    get_outcome_style,
    get_series_style,
    wrap_label,
)
from faircore.reporting.text.models.inspection import format_target_noun
from faircore.stats.contingency import UNKNOWN

CHANCE_AUC = 0.5
MIN_BADGE_DISTANCE = 0.1
"""The minimum distance between two prototype badges, as a fraction of the plot's side."""
MAX_SUBPLOT_COLUMNS = 4
_LABEL_MARGIN = 0.1
_BLANK_AXIS = {
    "showticklabels": False,
    "showgrid": False,
    "zeroline": False,
    "showline": True,
    "mirror": True,
    "linecolor": FAINT,
}
_BEFORE_STYLE, _AFTER_STYLE = SeriesStyle(NEUTRAL, "circle", pattern="/"), SeriesStyle(ACCENT, "circle")
_SOURCE_SERIES = frozendict(
    trees=("Trees, on own columns", SeriesStyle(NEUTRAL, "circle")),
    network=("Network, on own columns", SeriesStyle("#B4BDC4", "circle", pattern="/")),
    tree_links=("Links, through the trees", SeriesStyle(ACCENT, "circle")),
    message_passing=("Links, through message passing", SeriesStyle("#6CCBD1", "circle", pattern="/")),
)
_CATEGORY_AXIS = {"type": "category", "autorange": "reversed", "showgrid": False}

type AucPairs = dict[str, tuple[float | None, float | None]]


def _plot_auc_pairs(aucs_by_label: AucPairs) -> go.Figure:
    """Plot each label's probe AUC before and after. The bars are horizontal, so labels fit at any width."""
    bars = [
        go.Bar(
            y=list(aucs_by_label),
            x=[None if auc is None else auc - CHANCE_AUC for auc in aucs],
            base=CHANCE_AUC,
            orientation="h",
            name=name,
            marker=style.to_bar_marker(),
            text=[format_auc(auc) for auc in aucs],
            textposition="outside",
            constraintext="none",
            textfont={"size": 12},
            cliponaxis=False,
            hoverinfo="skip",
        )
        for name, style, aucs in zip(
            ("Before", "After"),
            (_BEFORE_STYLE, _AFTER_STYLE),
            zip(*aucs_by_label.values(), strict=True),
            strict=True,
        )
    ]
    min_auc = min([CHANCE_AUC, *filter(None, sum(aucs_by_label.values(), ()))])
    x_range = [min_auc - _LABEL_MARGIN if min_auc < CHANCE_AUC else min_auc, 1 + _LABEL_MARGIN]
    return create_figure(
        bars,
        x_title="Readability",
        xaxis={"range": x_range, "tickvals": [0.5, 0.75, 1], "showgrid": True},
        yaxis=_CATEGORY_AXIS,
    )


def plot_probe_comparison(probes: ProbeComparison, targets: ProbeTargets) -> go.Figure:
    """Plot the probe AUCs of a whole representation, for the group and for the outcome."""
    noun = format_target_noun(targets).capitalize()
    return _plot_auc_pairs(
        {
            noun: (probes.before.group, probes.after.group),
            f"{noun}, by<br>boosted trees": (None, probes.boosted_auc),
            "Outcome": (probes.before.outcome, probes.after.outcome),
        }
    )


def plot_channel_probes(metrics: ChannelMetrics) -> go.Figure:
    """Plot the group probe's AUC in each channel, which changes only in the masked one."""
    aucs: AucPairs = {
        f"Channel {index + 1}": (
            metrics.before[index].group if index == metrics.masked_channel else None,
            scores.group,
        )
        for index, scores in enumerate(metrics.after[:-1])
    }
    return _plot_auc_pairs(aucs).update_layout(height=max(320, 110 + 36 * len(aucs)))


def plot_attribution(attributions_by_title: Mapping[str, Mapping[str, float]]) -> go.Figure:
    """Plot each model's `RunSummary.attribution` as a stacked bar, beside its unchanged decisions."""
    titles, attributions = (
        [wrap_label(title, 24) for title in attributions_by_title],
        attributions_by_title.values(),
    )
    traces = [
        go.Bar(
            y=titles,
            x=shares,
            name=name,
            orientation="h",
            marker=style.to_bar_marker(),
            text=[format_percent(share) if share >= 0.04 else "" for share in shares],
            textposition="inside",
            insidetextanchor="middle",
            textfont={"color": DARK_TEXT},
            hovertemplate="%{x:.1%}",
        )
        for source, (name, style) in _SOURCE_SERIES.items()
        for shares in [[attribution[source] for attribution in attributions]]
    ]
    agreements = [
        f"{format_percent(attribution['same_without_message_passing'], 1)} same without message passing<br>"
        f"{format_percent(attribution['same_without_links'], 1)} without any links"
        for attribution in attributions
    ]
    label_axis = {"overlaying": "y", "side": "right", "automargin": True, "matches": "y", "showgrid": False}
    return create_figure(
        [*traces, go.Bar(y=titles, x=[0] * len(titles), orientation="h", yaxis="y2", showlegend=False)],
        x_title="Share of what moves a person's score",
        height=120 + 48 * len(titles),
        barmode="stack",
        legend={"traceorder": "normal"},
        xaxis={"range": [0, 1], "tickformat": ".0%"},
        yaxis=_CATEGORY_AXIS,
        yaxis2=_CATEGORY_AXIS | label_axis | {"tickvals": titles, "ticktext": agreements},
    )


def plot_mask_weights(metrics: ChannelMetrics) -> go.Figure:
    """Plot the mask's weight on each dimension of its channel, with a cross at each zero."""
    dimensions = np.arange(1, len(metrics.gates) + 1)
    zeroed = dimensions[metrics.gates == 0]
    cross = {"symbol": "x", "color": NEUTRAL, "size": 9}
    return create_figure(
        [
            go.Bar(x=dimensions, y=metrics.gates, name="Let through", marker=_AFTER_STYLE.to_bar_marker()),
            go.Scatter(x=zeroed, y=0 * zeroed, mode="markers", name="Shut", marker=cross, cliponaxis=False),
        ],
        x_title=f"Value in channel {metrics.masked_channel + 1}",
        y_title="Mask weight",
        height=320,
        yaxis={"range": [-0.05, 1.05]},
        showlegend=True,
    )


def plot_channel_dependence(metrics: ChannelMetrics) -> go.Figure:
    """Plot the linear CKA of each pair of channels."""
    names = _list_ordinals(len(metrics.dependence))
    labels = [[format_auc(None if np.isnan(cka) else cka) for cka in row] for row in metrics.dependence]
    return plot_heatmap(metrics.dependence, labels, names, names, x_title="Channel", y_title="Channel")


def plot_within_group_shares(metrics: ChannelMetrics) -> go.Figure:
    """Plot each channel's share of edge weight within groups, against the share under uniform weights."""
    shares, uniform_share = metrics.within_group_weight_shares, metrics.within_group_edge_share
    points = go.Scatter(
        x=_list_ordinals(len(shares)),
        y=shares,
        mode="markers+text",
        marker=_AFTER_STYLE.to_marker(14),
        texttemplate="%{y:.0%}",
        textposition="top center",
        cliponaxis=False,
        hoverinfo="skip",
    )
    # The minimum span keeps a small difference from filling the chart.
    y_range = [max(0, min(shares) - 0.1), min(1, max(shares) + 0.1)]
    return create_figure(
        [points],
        x_title="Channel",
        y_title="Link weight within a group",
        height=320,
        xaxis={"type": "category"},
        yaxis={"range": y_range, "tickformat": ".0%"},
    ).add_hline(uniform_share, line={"color": NEUTRAL, "dash": "dot"})


def plot_edge_similarity(similarities: Mapping[int, np.ndarray], feature_names: Sequence[str]) -> go.Figure:
    """Plot the result of `compute_edge_similarity`. The colour saturates at ±20%."""
    values = np.array(list(similarities.values()))
    labels = [[f"{value:+z.0%}" for value in row] for row in values]
    row_names, channel_names = (
        [feature_names[index] for index in similarities],
        _list_ordinals(values.shape[1]),
    )
    return plot_heatmap(5 * np.abs(values), labels, row_names, channel_names, x_title="Channel", y_title="")


def plot_prototype_shares(shares: np.ndarray, targets: ProbeTargets) -> go.Figure:
    """Plot the (K, m) `shares` of each prototype in each group."""
    bars = [
        go.Bar(
            x=_list_ordinals(len(group_shares)),
            y=group_shares,
            name=escape_plotly_text(name),
            marker=get_group_style(group).to_bar_marker(),
        )
        for group, (name, group_shares) in enumerate(zip(targets.group_names, shares, strict=True))
    ]
    return create_figure(
        bars,
        x_title="Prototype",
        y_title="Share of the group",
        height=320,
        xaxis={"type": "category"},
        yaxis={"tickformat": "~%", "hoverformat": ".1%"},
    )


def _list_ordinals(count: int) -> list[str]:
    return [str(index + 1) for index in range(count)]


class ColourEncoding(NamedTuple):
    """Each row's series code, and the name and style of each series by code."""

    codes: np.ndarray
    series: dict[int, tuple[str, SeriesStyle]]


def encode_group_colours(targets: ProbeTargets) -> ColourEncoding:
    """Colour rows by group."""
    names = {UNKNOWN: UNKNOWN_NAME} | dict(enumerate(targets.group_names))
    return ColourEncoding(
        targets.groups, {group: (name, get_group_style(group)) for group, name in names.items()}
    )


def encode_outcome_colours(targets: ProbeTargets, metadata: GraphMetadata) -> ColourEncoding:
    """Colour rows by label."""
    names = enumerate((metadata.unfavourable_name, metadata.favourable_name))
    return ColourEncoding(targets.labels, {label: (name, get_outcome_style(label)) for label, name in names})


def encode_prototype_colours(assignment: np.ndarray) -> ColourEncoding:
    """Colour rows by the prototype with the largest weight in the (n, m) `assignment`."""
    series = {index: (str(index + 1), get_series_style(index)) for index in range(assignment.shape[1])}
    return ColourEncoding(assignment.argmax(axis=1), series)


def plot_embeddings(
    embeddings_by_title: Mapping[str, np.ndarray], encoding: ColourEncoding, prototype_count: int = 0
) -> go.Figure:
    """Plot a subplot for each embedding, with one legend.

    An embedding holds the first rows of `encoding`, followed by `prototype_count` prototypes.
    """
    traces, axes = [], {}
    for number, (title, embedding) in enumerate(embeddings_by_title.items(), 1):
        points = embedding[: len(embedding) - prototype_count]
        subplot = [
            go.Scatter(
                x=x, y=y, mode="markers", name=wrap_label(name, 40), marker=style.to_marker(5, opacity=0.7)
            )
            for code, (name, style) in encoding.series.items()
            for x, y in [points[encoding.codes[: len(points)] == code].T]
            if len(x)
        ]
        if prototype_count:
            subplot += _build_prototype_traces(
                embedding[-prototype_count:], np.ptp(embedding, axis=0).clip(min=1)
            )
        for trace in subplot:
            trace.update(xaxis=f"x{number}", yaxis=f"y{number}", legendgroup=trace.name)
            trace.showlegend = number == 1 and bool(trace.name)
        traces += subplot
        axis_title = {"text": title if embedding.any() else f"{title}: nothing is left", "standoff": 6}
        axes[f"xaxis{number}"] = _BLANK_AXIS | {"title": axis_title}
        axes[f"yaxis{number}"] = _BLANK_AXIS
    row_count = math.ceil(len(embeddings_by_title) / MAX_SUBPLOT_COLUMNS)
    column_count = math.ceil(len(embeddings_by_title) / row_count)
    return create_figure(
        traces,
        height=60 + 260 * row_count,
        grid={
            "rows": row_count,
            "columns": column_count,
            "pattern": "independent",
            "xgap": 0.05,
            "ygap": 0.15,
        },
        margin={"l": 2, "r": 10, "b": 32},
        hovermode=False,
        showlegend=True,
        legend={"itemsizing": "constant", "tracegroupgap": 0},
    ).update_layout(axes)


def _build_prototype_traces(anchors: np.ndarray, extent: np.ndarray) -> list[go.Scatter]:
    """Draw a numbered badge near each of `anchors`, with a leader line to it."""
    badges = compute_badge_positions(anchors, extent)
    line_x, line_y = np.stack([anchors, badges, np.full_like(anchors, np.nan)], axis=1).reshape(-1, 2).T
    return [
        go.Scatter(x=line_x, y=line_y, mode="lines", line=_BEFORE_STYLE.to_line(1)),
        go.Scatter(
            x=badges[:, 0],
            y=badges[:, 1],
            mode="markers+text",
            name="Prototype",
            marker={
                "size": 21,
                "color": "#FFFFFF",
                "opacity": 0.9,
                "line": {"color": DARK_TEXT, "width": 1.5},
            },
            text=np.arange(1, len(anchors) + 1),
            textfont={"color": DARK_TEXT, "size": 11},
        ),
    ]


def compute_badge_positions(anchors: np.ndarray, extent: np.ndarray) -> np.ndarray:
    """Greedily put a badge at the nearest free position to each of `anchors`. `extent` is (width, height)."""
    steps = np.linspace(-0.5, 0.5, 41)
    offsets = np.array(sorted(product(steps, steps), key=lambda offset: math.hypot(*offset)))
    positions = np.empty((0, 2))
    for anchor in anchors / extent:
        is_free = (np.linalg.norm(anchor + offsets[:, None] - positions, axis=2) >= MIN_BADGE_DISTANCE).all(
            axis=1
        )
        positions = np.vstack([positions, anchor + offsets[is_free.argmax()]])
    return positions * extent
