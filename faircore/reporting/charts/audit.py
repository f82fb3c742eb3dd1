"""Charts of an audit: each group's selection rate and calibration, each gap's estimates, and a survey."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import plotly.graph_objects as go

from faircore.audit.results import Breakdown, DisparityEstimate, Finding, Gap, GroupRow, Range
from faircore.formatting import UNDEFINED_TEXT, format_percent
from faircore.reporting.charts.theme import (
    ACCENT,
    ALERT,
    NEUTRAL,
    UNKNOWN_NAME,
    SeriesStyle,
    create_figure,
    escape_plotly_text,
    get_group_style,
    with_opacity,
    wrap_label,
)
from faircore.reporting.text.audit.survey import SurveyStage, describe_survey_ratio, format_stage_ratio
from faircore.reporting.text.audit.terms import VERDICT_BADGES, format_ratio_range
from faircore.stats.contingency import UNKNOWN
lazy from faircore.survey.planning import SurveyPlan

FRAME_HEIGHT, ROW_HEIGHT, LINE_HEIGHT, RATIO_TEXT_WIDTH = 100, 30, 14, 130
MIN_LINE_CHART_HEIGHT, LEGEND_LINE_HEIGHT, LEGEND_PADDING = 280, 17, 5
NAME_WIDTH, TICK_WIDTH, LEGEND_WIDTH, AXIS_TITLE_WIDTH = 36, 16, 22, 72
MAX_TICKS = 8
PLAN_TICKS = (10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000)
MAX_AXIS_RATIO = 2.0
_DEFAULT_ESTIMATE_STYLE = SeriesStyle(ACCENT, "circle")
_ESTIMATE_STYLES = frozendict(
    {
        "Estimated": SeriesStyle(ACCENT, "diamond"),
        "With the survey": SeriesStyle(ACCENT, "diamond"),
        "Before the survey": SeriesStyle(NEUTRAL, "circle"),
        "Weighted": SeriesStyle(ACCENT, "diamond"),
        "Blanks not random": SeriesStyle(ACCENT, ""),
        "Extra blanks": SeriesStyle(ACCENT, ""),
        "Bounds": SeriesStyle(NEUTRAL, ""),
        "Blanks filled in": SeriesStyle(ALERT, "x"),
        "Truth": SeriesStyle("#9370DB", "star"),
    }
)
"""The style of each kind of estimate. One with no symbol is drawn as an interval alone."""


class _VerticalLine(NamedTuple):
    x: float
    label: str
    colour: str
    dash: str = "dash"


class _RatioRow(NamedTuple):
    label: str
    ratio: Range
    style: SeriesStyle


def plot_selection_rates(breakdown: Breakdown, limit: float) -> go.Figure:
    """Plot each group's selection rate with its 95% interval, and the lowest rate that `limit` allows."""
    groups = [
        (group, get_group_style(index), rate)
        for index, group in enumerate(breakdown.groups)
        if (rate := _get_selection_rate(group)).value is not None
    ]
    rows = [(_format_group_label(group), style, rate) for group, style, rate in groups]
    unknown_count = breakdown.unknown_group
    unknown_selected = None if breakdown.is_weighted or breakdown.is_surveyed else breakdown.unknown_selected
    if unknown_count and unknown_selected is not None and any(group.count for group in breakdown.groups):
        rows.append((UNKNOWN_NAME, get_group_style(UNKNOWN), Range(value=unknown_selected / unknown_count)))
    bars = [
        go.Bar(
            x=[rate.value],
            y=[row_index],
            orientation="h",
            width=0.62,
            marker=style.to_bar_marker(),
            opacity=0.85,
            error_x=_build_interval_bars([rate]),
            hovertext=f"{escape_plotly_text(label)}: {format_percent(rate.value, 1)}",
            hoverinfo="text",
        )
        for row_index, (label, style, rate) in enumerate(rows)
    ]
    limit_lines = [
        _VerticalLine(limit * rate.value, f"{limit:g} of the reference's rate", ALERT)
        for group, _, rate in groups
        if group.name == breakdown.reference and rate.value and len(groups) > 1
    ]
    x_axis = {
        "title": {"text": "Share selected, with its 95% interval"},
        "tickformat": ".0%",
        "rangemode": "tozero",
    }
    return _create_row_figure(bars, [label for label, _, _ in rows], x_axis, limit_lines)


def plot_rate_trends(breakdown: Breakdown) -> go.Figure:
    """Plot each group's selection rate in each stratum, where the strata are periods in time order."""
    strata, traces = breakdown.strata, []
    rates_by_stratum = [
        {group.name: _get_selection_rate(group) for group in stratum.groups} for stratum in strata
    ]
    for index, group in enumerate(breakdown.groups):
        rates = [rates_by_group.get(group.name, Range()) for rates_by_group in rates_by_stratum]
        # Offset the groups horizontally, so that their intervals don't overlap.
        offset = 0.3 * ((index + 0.5) / len(breakdown.groups) - 0.5)
        if any(rate.value is not None for rate in rates):
            x = [stratum_index + offset for stratum_index in range(len(strata))]
            traces.append(_build_group_trace(index, group, x, rates))
    ticks = range(0, len(strata), math.ceil(len(strata) / MAX_TICKS))
    return create_figure(
        traces,
        x_title=escape_plotly_text(strata[0].column),
        y_title="Share selected",
        **_build_legend_layout(traces),
        xaxis={
            "tickvals": list(ticks),
            "ticktext": [wrap_label(strata[tick].value, TICK_WIDTH) for tick in ticks],
            "range": [-0.5, len(strata) - 0.5],
            "showgrid": False,
            "zeroline": False,
        },
        yaxis={"tickformat": ".0%", "rangemode": "tozero", "ticksuffix": " "},
    )


def plot_score_calibration(breakdown: Breakdown) -> go.Figure:
    """Plot each group's share of favourable outcomes against the score."""
    traces = [
        _build_group_trace(
            index,
            group,
            [score_bin.score for score_bin in bins],
            [score_bin.favourable for score_bin in bins],
        )
        for index, group in enumerate(breakdown.groups)
        if (bins := group.calibration)
    ]
    return create_figure(
        traces,
        x_title="Score",
        y_title="Favourable outcomes",
        **_build_legend_layout(traces),
        yaxis={"tickformat": ".0%"},
    )


def plot_gap_estimates(gap: Gap, estimates: dict[str, DisparityEstimate]) -> go.Figure:
    """Plot the ratio of each of `estimates`, by label, over the band of ratios within `gap.limit`."""
    rows = [
        _RatioRow(label, estimate.ratio, _ESTIMATE_STYLES.get(label, _DEFAULT_ESTIMATE_STYLE))
        for label, estimate in estimates.items()
    ]
    return _plot_ratios(rows, gap.limit, "Ratio to the reference group (1 is no gap)")


def plot_survey_stages(
    finding: Finding, stages: Sequence[SurveyStage], true_ratio: float | None = None
) -> go.Figure:
    """Plot the ratio of `finding`'s groups at each of `stages`, and a line at `true_ratio` if it is known."""
    rows = [
        _RatioRow(
            f"{stage.label}: {VERDICT_BADGES[stage.verdict]}",
            stage.ratio,
            _ESTIMATE_STYLES["With the survey" if index else "Before the survey"],
        )
        for index, stage in enumerate(stages)
    ]
    lines = [_VerticalLine(true_ratio, "", _ESTIMATE_STYLES["Truth"].colour, "dot")] if true_ratio else []
    figure = _plot_ratios(rows, finding.limit, describe_survey_ratio(finding), lines, empty_text="")
    for index, row in enumerate(rows):
        text = format_stage_ratio(row.ratio, finding.limit)
        figure.add_annotation(x=1, xref="paper", xanchor="left", y=index, text=f" {text}", showarrow=False)
    for x, _, colour, _ in lines:
        # The label is a line above the limit's, which may be close.
        position = {"x": x, "y": 1, "yref": "paper", "yanchor": "bottom", "yshift": LINE_HEIGHT}
        figure.add_annotation(**position, text=f"<b>Truth {x:.2f}</b>", font_color=colour, showarrow=False)
    return figure.update_layout(margin_r=RATIO_TEXT_WIDTH)


def plot_survey_plan(plan: SurveyPlan, size: int) -> go.Figure:
    """Plot the chance of a settled verdict against the number asked, with a marker at `size`."""
    hover = {"hovertemplate": "Ask %{x:,}: %{y:.0%}<extra></extra>", "cliponaxis": False}
    curve = go.Scatter(
        x=list(plan.chances),
        y=list(plan.chances.values()),
        mode="lines+markers",
        line={"color": ACCENT, "width": 3},
        **hover,
    )
    marker = go.Scatter(
        x=[size],
        y=[plan.chances[size]],
        mode="markers+text",
        marker={"color": ALERT, "size": 16},
        text=f"<b>Ask {size:,}</b>",
        textposition="bottom center" if plan.chances[size] > 0.2 else "top center",
        **hover,
    )
    return create_figure(
        [curve, marker],
        x_title="People asked",
        y_title="Chance of a settled verdict",
        showlegend=False,
        xaxis={"type": "log", "tickvals": PLAN_TICKS, "tickformat": ",d", "showgrid": False},
        yaxis={"tickformat": ".0%", "range": [0, 1.03], "ticksuffix": " "},
    )


def _plot_ratios(
    rows: Sequence[_RatioRow],
    limit: float,
    x_title: str,
    lines: Sequence[_VerticalLine] = (),
    empty_text: str = UNDEFINED_TEXT,
) -> go.Figure:
    """Plot `rows` over the band of ratios within `limit`. A row with no ratio shows `empty_text`."""
    lower_limit, upper_limit = sorted((limit, 1 / limit))
    ratios = [*(row.ratio for row in rows), *(Range(value=line.x) for line in lines)]
    x_min, x_max = _compute_ratio_axis_range(ratios, lower_limit)
    placeholder = {"x": [(x_min + x_max) / 2], "mode": "text", "text": empty_text, "hoverinfo": "skip"}
    traces = [
        *(_build_estimate_traces(index, row, x_max, limit) or [go.Scatter(y=[index], **placeholder)])
        for index, row in enumerate(rows)
    ]
    lines = [_VerticalLine(limit, f"Limit {limit:g}", ALERT), _VerticalLine(1, "", NEUTRAL, "solid"), *lines]
    band = {
        "type": "rect",
        "x0": lower_limit,
        "x1": upper_limit,
        "fillcolor": with_opacity(ACCENT, 0.13),
        "line": {"width": 0},
    }
    x_axis = {
        "title": {"text": wrap_label(x_title, AXIS_TITLE_WIDTH)},
        "showgrid": False,
        "range": [x_min, x_max],
    }
    return _create_row_figure(traces, [row.label for row in rows], x_axis, lines, [band])


def _get_selection_rate(group: GroupRow) -> Range:
    """Return the inferred selection rate of `group`, or else its rounded or its recorded rate."""
    if group.inferred_count:
        return group.inferred_rate
    if group.approximate_rate.value is not None:
        return Range(value=group.approximate_rate.value)
    return Range(value=group.rate, low=group.low, high=group.high)


def _format_group_label(group: GroupRow) -> str:
    return f"{group.label} (estimated)" if group.inferred_count else group.label


def _build_group_trace(index: int, group: GroupRow, x: list[float], rates: list[Range]) -> go.Scatter:
    style = get_group_style(index)
    return go.Scatter(
        x=x,
        y=[rate.value for rate in rates],
        name=wrap_label(_format_group_label(group), LEGEND_WIDTH),
        mode="lines+markers",
        marker=style.to_marker(),
        line=style.to_line(),
        error_y=_build_interval_bars(rates) | {"color": style.colour, "thickness": 1, "width": 0},
        hoverinfo="y+name",
    )


def _build_legend_layout(traces: Sequence[go.Scatter]) -> dict[str, Any]:
    """Put the legend on the right, and make the figure tall enough that Plotly hides no entry."""
    legend_height = sum(
        LEGEND_PADDING + LEGEND_LINE_HEIGHT * (1 + trace.name.count("<br>")) for trace in traces
    )
    return {
        "height": max(MIN_LINE_CHART_HEIGHT, FRAME_HEIGHT + legend_height),
        "showlegend": True,
        "legend": {"orientation": "v", "x": 1.02, "y": 1, "yanchor": "top"},
    }


def _build_estimate_traces(row_index: int, row: _RatioRow, x_max: float, limit: float) -> list[go.Scatter]:
    """Draw one estimate's interval and value. An interval that passes `x_max` ends in an arrow."""
    label, ratio, style = row
    hover = {"hovertext": f"{label}: {format_ratio_range(ratio, limit)}", "hoverinfo": "text"}
    traces = []
    if ratio.low is not None:
        is_clipped = ratio.high is None or ratio.high > x_max
        traces.append(
            go.Scatter(
                x=[ratio.low, x_max if is_clipped else ratio.high],
                y=[row_index, row_index],
                mode="lines+markers",
                line=style.to_line(3 if style.symbol else 8),
                marker={
                    "color": style.colour,
                    "line": {"width": 1 if is_clipped else 3, "color": style.colour},
                    "symbol": ["line-ns-open", "triangle-right" if is_clipped else "line-ns-open"],
                    "size": 12,
                },
                cliponaxis=False,
                **hover,
            )
        )
    if ratio.value is not None and style.symbol:
        traces.append(
            go.Scatter(x=[ratio.value], y=[row_index], mode="markers", marker=style.to_marker(13), **hover)
        )
    return traces


def _compute_ratio_axis_range(ratios: list[Range], limit: float) -> tuple[float, float]:
    """Return a range that covers `limit` and every value and lower bound. Upper bounds may be clipped."""
    values = [value for ratio in ratios for value in (ratio.value, ratio.low) if value is not None]
    max_upper_bound = MAX_AXIS_RATIO * max([1, *values])
    upper_bounds = [min(ratio.high, max_upper_bound) for ratio in ratios if ratio.high is not None]
    visible = [limit, min(1 / limit, MAX_AXIS_RATIO), *values, *upper_bounds]
    margin = (max(visible) - min(visible)) * 0.05 + 0.01
    return min(visible) - margin, max(visible) + margin


def _build_interval_bars(intervals: list[Range]) -> dict[str, object]:
    def compute_length(start: float | None, end: float | None) -> float | None:
        return None if start is None or end is None else end - start

    return {
        "array": [compute_length(interval.value, interval.high) for interval in intervals],
        "arrayminus": [compute_length(interval.low, interval.value) for interval in intervals],
        "color": "#7C8791",
        "thickness": 2,
        "width": 5,
    }


def _create_row_figure(
    traces: Sequence[Any],
    row_labels: list[str],
    x_axis: dict[str, Any],
    lines: list[_VerticalLine],
    bands: Sequence[dict[str, Any]] = (),
) -> go.Figure:
    """Create a figure with a row for each of `row_labels`, from the top, crossed by `lines` and `bands`."""
    line_shapes = [
        {
            "type": "line",
            "x0": x,
            "x1": x,
            "line": {"color": colour, "dash": dash, "width": 1 if dash == "solid" else 2},
        }
        for x, label, colour, dash in lines
    ]
    above_plot = {"y": 1, "yref": "paper", "yanchor": "bottom", "showarrow": False}
    ticks = [wrap_label(label, NAME_WIDTH) for label in row_labels]
    extra_line_count = max((tick.count("<br>") for tick in ticks), default=0)
    return create_figure(
        traces,
        height=FRAME_HEIGHT + (ROW_HEIGHT + LINE_HEIGHT * extra_line_count) * len(ticks),
        showlegend=False,
        margin={"t": 38},
        xaxis=x_axis,
        yaxis={
            "tickvals": list(range(len(ticks))),
            "ticktext": [f"{tick}  " for tick in ticks],
            "range": [len(ticks) - 0.5, -0.5],
            "showgrid": False,
            "zeroline": False,
        },
        shapes=[shape | {"yref": "paper", "y0": 0, "y1": 1} for shape in (*bands, *line_shapes)],
        annotations=[
            {"x": line.x, "text": line.label, "font": {"color": line.colour}} | above_plot
            for line in lines
            if line.label
        ],
    )
