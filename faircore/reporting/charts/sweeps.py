"""Charts of one metric against one setting. Error bars span the minimum and maximum over seeds."""

from collections.abc import Mapping, Sequence

import plotly.graph_objects as go

from faircore.reporting.charts.theme import ACCENT, ALERT, create_figure, get_method_style, wrap_label
from faircore.reporting.charts.tradeoff import build_error_bars, build_metric_axis, get_axis_scale
from faircore.selection.models import ModelResult
from faircore.selection.sweeps import SweepCurve


def plot_missing_curves(
    curves: Mapping[str, SweepCurve], metric: str, models_without_proxies: Sequence[ModelResult] = ()
) -> go.Figure:
    """Plot `metric` by missing rate for each method, with `models_without_proxies` hollow at 100%."""
    traces = [
        _build_sweep_trace([(100 * rate, model) for rate, model in curve], metric)
        for curve in curves.values()
    ]
    for model in models_without_proxies:
        marker = {"symbol": f"{get_method_style(model.spec.method).symbol}-open", "line": {"width": 2}}
        traces.append(
            _build_sweep_trace([(100, model)], metric).update(name=model.title, mode="markers", marker=marker)
        )
    return create_figure(
        traces,
        x_title="Share of groups missing",
        height=340,
        xaxis={"ticksuffix": "%", "range": [-4, 104], "dtick": 20},
        yaxis=build_metric_axis(metric),
        showlegend=True,
    )


def plot_parameter_curve(curve: SweepCurve, title: str, metric: str) -> go.Figure:
    """Plot `metric` against the parameter called `title`, on a categorical axis."""
    trace = _build_sweep_trace([(f"{value:g}", model) for value, model in curve], metric)
    return create_figure(
        [trace], x_title=title, height=300, xaxis={"type": "category"}, yaxis=build_metric_axis(metric)
    )


def plot_ablations(models: Sequence[ModelResult], metric: str) -> go.Figure:
    """Plot `metric` with one row for a full method and each ablation, as `find_ablations` returns them."""
    labels = ["In full", *(f"Without {ablation.card.removed_part}" for ablation in models[1:])]
    traces = [
        _build_sweep_trace([(wrap_label(label, 24), model)], metric)
        for label, model in zip(labels, models, strict=True)
    ]
    for trace in traces:
        trace.update(x=trace.y, y=trace.x, error_x=trace.error_y.to_plotly_json(), error_y=None)
    y_axis = {"type": "category", "autorange": "reversed"}
    return create_figure(traces, height=360, xaxis=build_metric_axis(metric), yaxis=y_axis, showlegend=False)


def plot_threshold_curve(
    metrics_by_percent: Mapping[int, Mapping[str, float | None]], metric: str, current_percent: int
) -> go.Figure:
    """Plot `metric` against the percentage of rows selected, with a marker at `current_percent`."""
    scale = get_axis_scale(metric)
    values = {percent: scale * (metrics[metric] or 0) for percent, metrics in metrics_by_percent.items()}
    curve = go.Scatter(
        x=list(values),
        y=list(values.values()),
        mode="lines",
        line={"color": ACCENT, "width": 3},
        showlegend=False,
    )
    marker = go.Scatter(
        x=[current_percent],
        y=[values[current_percent]],
        mode="markers",
        name="Your dial",
        marker={"color": ALERT, "size": 16},
        cliponaxis=False,
    )
    return create_figure(
        [curve, marker],
        x_title="Share of applicants approved",
        height=340,
        showlegend=True,
        hovermode=False,
        xaxis={"ticksuffix": "%", "range": [-3, 103]},
        yaxis=build_metric_axis(metric),
    )


def _build_sweep_trace(points: Sequence[tuple[float | str, ModelResult]], metric: str) -> go.Scatter:
    card, scale = points[0][1].card, get_axis_scale(metric)
    style = get_method_style(card.name)
    samples = [
        (x, [scale * value for value in values])
        for x, model in points
        if (values := model.get_values(metric))
    ]
    means = [sum(values) / len(values) for _, values in samples]
    return go.Scatter(
        x=[x for x, _ in samples],
        y=means,
        name=card.title,
        mode="lines+markers",
        line=style.to_line(),
        marker=style.to_marker(11, line={"width": 2 if card.ablation_of else 0}),
        error_y=build_error_bars(means, [(min(values), max(values)) for _, values in samples], style.colour),
    )
