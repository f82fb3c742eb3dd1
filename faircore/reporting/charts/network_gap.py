"""Charts of a network analysis: a gap's parts and its curve under rewiring, and the evidence for them."""

from collections.abc import Iterable, Sequence
from operator import attrgetter

import numpy as np
import plotly.graph_objects as go

from faircore.audit.results import Range
from faircore.network.results import ModelNetworkPart, NetworkAnalysis, NetworkGap
from faircore.reporting.charts.theme import (
    ACCENT,
    ALERT,
    DARK_TEXT,
    NEUTRAL,
    create_figure,
    escape_plotly_text,
    get_group_style,
    with_opacity,
    wrap_label,
)
from faircore.reporting.text.network import (
    PART_LABELS,
    format_band,
    format_model_reduction,
    format_term,
    get_group_label,
)

NETWORK_PARTS = ("neighbour_columns", "position")
MAX_TERMS, LABEL_WIDTH, BAR_HEIGHT = 10, 40, 42
MUTED = with_opacity(NEUTRAL, 0.5)


def plot_gap_parts(gap: NetworkGap, label_width: int = LABEL_WIDTH) -> go.Figure:
    """Plot `gap` and its four parts with their intervals. A part that widens the gap is positive."""
    estimates = {"gap": gap.gap, **dict(gap.parts)}
    labels = [PART_LABELS.get(name, "Whole gap") for name in estimates]
    colours = [ACCENT if name in NETWORK_PARTS else MUTED for name in estimates]
    return _plot_bars(labels, *_convert_to_points(estimates.values(), gap.gap), colours, label_width)


def plot_gap_terms(gap: NetworkGap) -> go.Figure:
    """Plot the largest single terms of the parts of `gap`."""
    terms = gap.columns[:MAX_TERMS]
    colours = [ACCENT if term.part in NETWORK_PARTS else MUTED for term in terms]
    return _plot_bars(list(map(format_term, terms)), *_convert_to_points(terms, gap.gap), colours)


def plot_model_parts(models: Sequence[ModelNetworkPart]) -> go.Figure:
    """Plot the network part of each of `models`, in the direction of their largest gap."""
    largest_gap = max((model.gap for model in models), key=lambda gap: abs(gap.value or 0), default=Range())
    values, errors = _convert_to_points((model.network_part for model in models), largest_gap)
    return _plot_bars(list(map(format_model_reduction, models)), values, errors, ACCENT)


def plot_mixing(result: NetworkAnalysis) -> go.Figure:
    """Plot the share of each group's links that lead to each group, coloured by its excess over chance."""
    labels = {group.name: wrap_label(group.label, 18) for group in result.groups}
    heatmap = go.Heatmap(
        x=[labels[cell.neighbour_group] for cell in result.mixing],
        y=[labels[cell.group] for cell in result.mixing],
        z=[0 if cell.withheld else (cell.share.value or 0) - cell.chance for cell in result.mixing],
        text=[
            "withheld" if cell.withheld else f"<b>{cell.share.value:z.0%}</b> ({cell.chance:.0%})"
            for cell in result.mixing
        ],
        texttemplate="%{text}",
        textfont={"color": DARK_TEXT, "size": 13},
        colorscale=["#E9A872", "#EEF1F3", "#5FBFC6"],
        zmid=0,
        showscale=False,
        xgap=2,
        ygap=2,
    )
    return create_figure(
        [heatmap],
        x_title="Share of links that lead to this group (and by chance)",
        height=140 + BAR_HEIGHT * len(labels),
        hovermode=False,
        xaxis={"type": "category", "showgrid": False},
        yaxis={"type": "category", "showgrid": False, "autorange": "reversed"},
    )


def plot_affected(result: NetworkAnalysis, gap: NetworkGap, group_names: Sequence[str]) -> go.Figure:
    """Plot the effect on each band of the two groups of `gap`, coloured by their index in `group_names`."""
    pair = gap.group, gap.reference
    cells = [cell for cell in sorted(result.affected, key=attrgetter("measure", "low")) if cell.group in pair]
    traces = [
        go.Bar(
            x=[
                100 * (cell.network_effect if cell.rewired_change is None else cell.rewired_change)
                for cell in cells
                if cell.group == name
            ],
            y=[format_band(cell) for cell in cells if cell.group == name],
            name=escape_plotly_text(get_group_label(result, name)),
            orientation="h",
            texttemplate="%{x:+.1f}",
            textposition="outside",
            cliponaxis=False,
            # Local Law 144 renames groups, so `name` may be absent from `group_names`.
            marker=get_group_style([*group_names, *pair].index(name)).to_bar_marker(),
        )
        for name in pair
    ]
    return create_figure(
        traces,
        x_title="Points that the network adds"
        if result.declined
        else "Points gained if links ignored groups",
        height=460,
        hovermode=False,
        xaxis={"zerolinecolor": NEUTRAL},
        yaxis={"autorange": "reversed", "categoryarray": list(dict.fromkeys(map(format_band, cells)))},
    )


def plot_rewiring_curve(gap: NetworkGap, fraction: float) -> go.Figure:
    """Plot `gap.curve` and its control, with a marker at `fraction`. A gap that reverses is negative."""
    fractions = [step.fraction for step in gap.curve]
    values, errors = _convert_to_points((step.gap for step in gap.curve), gap.gap)
    control_values, _ = _convert_to_points((step.control_gap for step in gap.curve), gap.gap)
    line = {"x": fractions, "mode": "lines"}
    traces = [
        go.Scatter(
            **line,
            y=values,
            name="At random",
            line={"color": ACCENT, "width": 3},
            error_y={"array": errors, "thickness": 1},
        ),
        go.Scatter(
            **line, y=control_values, name="Keeping the mixing", line={"color": NEUTRAL, "dash": "dash"}
        ),
        go.Scatter(
            x=[fraction],
            y=[np.interp(fraction, fractions, values)],
            marker={"color": ALERT, "size": 16},
            mode="markers",
            showlegend=False,
        ),
    ]
    return create_figure(
        traces,
        x_title="Links rewired",
        y_title="Gap, in points",
        hovermode=False,
        xaxis={"tickformat": ".0%", "tickvals": fractions, "range": [-0.06, 1.06]},
        yaxis={"rangemode": "tozero", "zerolinecolor": NEUTRAL},
    )


def _plot_bars(
    labels: Sequence[str],
    values: list[float],
    errors: list[float],
    colours: Sequence[str],
    label_width: int = LABEL_WIDTH,
) -> go.Figure:
    """Plot horizontal bars with intervals of half-width `errors`. Each label ends with its value."""
    ticks = [
        f"{wrap_label(label, label_width)}  <b>{value:z.1f}</b> "
        for label, value in zip(labels, values, strict=True)
    ]
    return create_figure(
        [
            go.Bar(
                x=values,
                y=ticks,
                orientation="h",
                marker_color=colours,
                error_x={"array": errors, "color": NEUTRAL},
            )
        ],
        x_title="Points, with 95% intervals",
        height=90 + BAR_HEIGHT * len(labels),
        hovermode=False,
        xaxis={"zerolinecolor": NEUTRAL},
        yaxis={"autorange": "reversed", "showgrid": False},
    )


def _convert_to_points(estimates: Iterable[Range], gap: Range) -> tuple[list[float], list[float]]:
    """Return values in the direction of `gap`, and half-widths, rounded so that a report holds no more."""
    scale = -100 if (gap.value or 0) < 0 else 100
    rows = [(estimate.value or 0, (estimate.high or 0) - (estimate.low or 0)) for estimate in estimates]
    values, widths = scale * np.reshape(rows, (-1, 2)).T
    return values.round(1).tolist(), abs(widths / 2).round(1).tolist()
