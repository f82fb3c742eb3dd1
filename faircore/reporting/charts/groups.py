"""Charts of groups: their shares, and inferred groups against recorded ones."""

from collections.abc import Mapping, Sequence

import numpy as np
import plotly.graph_objects as go

from faircore.inspection.groups import GroupInference
from faircore.reporting.charts.network import NetworkSample, plot_network
from faircore.reporting.charts.theme import (
    ACCENT,
    DARK_TEXT,
    NEUTRAL,
    create_figure,
    escape_plotly_text,
    get_group_style,
    with_opacity,
    wrap_label,
)
from faircore.stats.contingency import divide_or_nan

MAX_LABELLED_COLUMNS = 10
_UNIT_AXIS = {"range": [-0.02, 1.02], "tickformat": ".0%"}


def plot_group_shares(shares_by_category: Mapping[str, np.ndarray], group_names: Sequence[str]) -> go.Figure:
    """Plot a labelled bar for each group in each category. A group with no share has no legend entry."""
    bars = [
        go.Bar(
            x=[wrap_label(category, 48 // len(shares_by_category)) for category in shares_by_category],
            y=[shares[group] for shares in shares_by_category.values()],
            name=escape_plotly_text(name),
            marker=get_group_style(group).to_bar_marker(),
            texttemplate="%{y:.0%}",
            textposition="outside",
            textfont={"size": 14},
            cliponaxis=False,
            hoverinfo="skip",
        )
        for group, name in enumerate(group_names)
        if any(np.isfinite(shares[group]) for shares in shares_by_category.values())
    ]
    return create_figure(bars, height=340, xaxis={"tickangle": 0}, yaxis={"visible": False}, bargap=0.2)


def plot_heatmap(
    values: np.ndarray,
    cell_labels: Sequence[Sequence[str]],
    row_names: Sequence[str],
    column_names: Sequence[str],
    *,
    x_title: str,
    y_title: str,
) -> go.Figure:
    """Plot a matrix of `values` in [0, 1]. Above `MAX_LABELLED_COLUMNS`, labels appear only on hover."""
    trace = go.Heatmap(
        z=values,
        text=cell_labels,
        texttemplate="%{text}" if len(column_names) <= MAX_LABELLED_COLUMNS else None,
        textfont={"size": 14 if len(column_names) <= 4 else 11, "color": DARK_TEXT},
        hoverinfo="text",
        colorscale=[(0, "#E4F1F2"), (1, "#4DB8C0")],
        zmin=0,
        zmax=1,
        showscale=False,
        xgap=3,
        ygap=3,
    )
    x_axis, y_axis = (
        {"tickvals": list(range(len(names))), "ticktext": [wrap_label(name, width) for name in names]}
        | {"showgrid": False, "zeroline": False, "ticklabeloverflow": "allow"}
        for names, width in ((column_names, 16), (row_names, 24))
    )
    return create_figure(
        [trace],
        x_title=x_title,
        y_title=y_title,
        height=max(320, 120 + 28 * len(row_names)),
        xaxis=x_axis,
        yaxis=y_axis | {"autorange": "reversed"},
    )


def plot_confusion_matrix(inference: GroupInference) -> go.Figure:
    """Plot the confusion matrix, normalised by true group."""
    counts = inference.confusion_matrix
    shares = divide_or_nan(counts, counts.sum(axis=1, keepdims=True))
    labels = [
        [f"{count:,}<br>{share:.0%}" if count else "0" for count, share in zip(*row, strict=True)]
        for row in zip(counts, shares, strict=True)
    ]
    return plot_heatmap(
        shares, labels, inference.group_names, inference.names, x_title="Inferred as", y_title="True group"
    )


def plot_roc_curves(inference: GroupInference) -> go.Figure:
    """Plot each group's one-vs-rest ROC curve."""
    traces = []
    for group in np.unique(inference.evaluation_groups):
        x, y = inference.compute_roc_curve(group)
        name = escape_plotly_text(inference.group_names[group])
        traces.append(go.Scatter(x=x, y=y, mode="lines", name=name, line=get_group_style(group).to_line(2.5)))
    return _create_diagonal_figure(traces, "Coin toss", "Others mistaken for members", "Members found")


def plot_membership_calibration(inference: GroupInference) -> go.Figure:
    """Plot each group's observed share of members against the predicted probability."""
    traces = []
    for group in np.unique(inference.evaluation_groups):
        curve, style = inference.compute_calibration_curve(group), get_group_style(group)
        traces.append(
            go.Scatter(
                x=curve.predicted,
                y=curve.observed,
                customdata=curve.row_counts,
                name=escape_plotly_text(inference.group_names[group]),
                mode="lines+markers",
                line=style.to_line(),
                marker=style.to_marker(),
                hovertemplate="Claimed %{x:.0%}, really %{y:.0%}, among %{customdata:,} people"
                "<extra></extra>",
            )
        )
    return _create_diagonal_figure(traces, "Exactly right", "Chance claimed", "Share who really are members")


def plot_confidence_histogram(inference: GroupInference) -> go.Figure:
    """Plot a histogram of the highest membership probability of rows with no visible group."""
    confidences = inference.membership[~inference.visible_mask].max(axis=1).clip(0, 1)
    row_counts, bin_edges = np.histogram(confidences, 20, (0, 1))
    bars = go.Bar(
        x=bin_edges[:-1] + 0.025,
        y=row_counts,
        marker={"color": ACCENT},
        hovertemplate="%{y:,}<extra></extra>",
    )
    return create_figure(
        [bars],
        x_title="Chance claimed for the likeliest group",
        y_title="People",
        height=300,
        xaxis=_UNIT_AXIS,
    )


def plot_inferred_shares(inference: GroupInference) -> go.Figure:
    """Plot each group's mean probability and, if there are evaluation rows, its recorded share of them."""
    shares = {"Everyone, inferred": inference.membership.mean(axis=0, dtype=float)}
    if row_count := len(inference.evaluation_indices):
        shares = {
            "People checked, inferred": inference.membership[inference.evaluation_indices].mean(
                axis=0, dtype=float
            ),
            "People checked, on record": inference.confusion_matrix.sum(axis=1) / row_count,
        }
    return plot_group_shares(shares, inference.names)


def plot_inferred_network(sample: NetworkSample, inference: GroupInference) -> go.Figure:
    """Plot `sample` by inferred group. Nodes whose group was given are faded, and errors are ringed."""
    return plot_network(
        sample,
        np.where(inference.visible_mask, inference.true_groups, inference.predicted_groups),
        inference.names,
        faded_mask=inference.visible_mask,
        ringed_mask=inference.error_mask,
        ring_name="Mistake",
    )


def _create_diagonal_figure(
    traces: list[go.Scatter], diagonal_name: str, x_title: str, y_title: str
) -> go.Figure:
    """Create a figure of `traces` on the unit square, over the line y = x."""
    line = {"color": with_opacity(NEUTRAL, 0.7), "dash": "dot", "width": 1.5}
    diagonal = go.Scatter(x=[0, 1], y=[0, 1], mode="lines", name=diagonal_name, line=line, hoverinfo="skip")
    return create_figure(
        [diagonal, *traces], x_title=x_title, y_title=y_title, height=320, xaxis=_UNIT_AXIS, yaxis=_UNIT_AXIS
    )
