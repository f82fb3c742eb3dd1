"""The trade-off chart: every model's test utility against its test gap."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import plotly.graph_objects as go

from faircore.formatting import capitalize_first
from faircore.reporting.charts.theme import (
    ACCENT,
    ALERT,
    DARK_TEXT,
    NEUTRAL,
    SeriesStyle,
    create_figure,
    escape_plotly_text,
    get_method_style,
    with_opacity,
    wrap_label,
)
from faircore.reporting.text.models.metrics import (
    PERCENT_UTILITIES,
    format_mean_gap,
    format_mean_utility,
    format_utility,
)
from faircore.selection.models import GAP_NAMES, UTILITY_NAMES, ModelResult, compute_pareto_front
from faircore.selection.sweeps import group_curves
from faircore.stats.contingency import Measure
from faircore.studies.review import ReviewOptions
lazy from faircore.selection.result import Recommendation

MIN_UTILITY_SPAN = 0.03
"""The smallest range of the utility axis, so that a negligible difference does not look large."""
_FRONT_STYLE = {
    "mode": "lines",
    "hoverinfo": "skip",
    "line": {"color": with_opacity(ACCENT, 0.2), "width": 9},
}
_STAR_MARKER = {"symbol": "star", "size": 18, "color": "#F5C211", "line": {"color": DARK_TEXT, "width": 1}}
_RING_MARKER = {"symbol": "circle-open", "size": 28, "color": ACCENT, "line": {"width": 3}}
_COLUMN_ABLATION_STYLE = SeriesStyle(NEUTRAL, "triangle-left")
_OVERLAY = {"mode": "markers", "hoverinfo": "skip", "cliponaxis": False}


class _Axes(NamedTuple):
    """The plotted metrics, and the range of the y axis before `get_axis_scale` is applied."""

    x_metric: Measure
    y_metric: str
    y_min: float
    y_max: float

    @classmethod
    def from_models(cls, models: Sequence[ModelResult], x_metric: Measure, y_metric: str) -> Self:
        """Fit the range to `models`. A constant model that would flatten the rest is clamped to its edge."""
        values = [*model.get_values(y_metric) for model in models if not model.is_nearly_constant]
        values = values or [*model.get_values(y_metric) for model in models]
        span = max(max(values) - min(values), MIN_UTILITY_SPAN)
        y_min = 0 if y_metric in GAP_NAMES else min(values) - 0.15 * span
        return cls(x_metric, y_metric, y_min, max(values) + 0.15 * span)

    def format_label(self, model: ModelResult) -> str:
        """Return the text beside a marker: the constant model's title, and any value outside the range."""
        value = model.compute_mean(self.y_metric) or 0
        title = f" {model.title}" if model.spec.method == "constant" else ""
        if self.y_min <= value <= self.y_max:
            return title
        return f"{title} {'↓' if value < self.y_min else '↑'} {format_utility(value, self.y_metric)}"

    def get_coordinates(self, models: Sequence[ModelResult]) -> dict[str, list[float]]:
        values = np.clip([model.compute_mean(self.y_metric) or 0 for model in models], self.y_min, self.y_max)
        return {
            "x": [100 * (model.compute_mean(self.x_metric) or 0) for model in models],
            "y": (get_axis_scale(self.y_metric) * values).tolist(),
        }


def plot_tradeoff(
    recommendation: Recommendation,
    *,
    audited_model: ModelResult | None = None,
    slider_model: ModelResult | None = None,
    show_both_gaps: bool = False,
    height: int = 420,
) -> go.Figure | None:
    """Plot each model's test utility, or its other gap, against its gap. None if no model has both.

    A ring marks `audited_model`, or else the recommendation's choice, and a star marks `slider_model`. Each
    model's marker has its run key as `customdata`.
    """
    review = recommendation.review
    measure, y_metric = review.measure, review.other_measure if show_both_gaps else review.utility

    def get_objectives(model: ModelResult) -> tuple[float | None, float | None]:
        return model.compute_mean(measure), model.compute_mean(y_metric)

    models = [model for model in recommendation.models if None not in get_objectives(model)]
    if not models:
        return None
    axes = _Axes.from_models(models, measure, y_metric)
    usable_models = [model for model in models if not model.is_nearly_constant]
    front = [] if show_both_gaps else compute_pareto_front(usable_models, get_objectives)
    traces = [
        go.Scatter(
            **axes.get_coordinates(front), name="Frontier", showlegend=not slider_model, **_FRONT_STYLE
        )
    ]
    series: dict[object, list[ModelResult]] = {}
    for title, curve in group_curves(models).items():
        series.setdefault(bool(curve[0].spec.without) or title, []).extend(curve)
    traces += [_build_curve_trace(curve, axes) for curve in series.values()]
    # GapCap's slider can be between the trained models.
    models += [slider_model] if slider_model and None not in get_objectives(slider_model) else []
    for name, marker, marked_model in (
        ("Audited" if audited_model else "Named above", _RING_MARKER, audited_model or recommendation.model),
        ("Slider", _STAR_MARKER, slider_model),
    ):
        if marked := [model for model in models if marked_model and model.spec == marked_model.spec]:
            points = axes.get_coordinates(marked[:1]) | _build_intervals(marked[0], axes)
            traces.append(
                go.Scatter(**points, name=name, marker=marker, showlegend=marker is _RING_MARKER, **_OVERLAY)
            )
    typical_model = max(models, key=lambda model: (not model.is_nearly_constant, not model.is_current))
    y_range = [get_axis_scale(y_metric) * bound for bound in (axes.y_min, axes.y_max)]
    return create_figure(
        traces,
        height=height,
        xaxis=build_metric_axis(measure),
        yaxis=build_metric_axis(y_metric) | {"range": y_range},
        shapes=_build_guide_shapes(recommendation, typical_model, y_metric),
        legend={"font": {"size": 12}, "y": 1.06},
        showlegend=True,
        margin={"b": 48},
        hovermode="closest",
        clickmode="event+select",
    )


def get_axis_scale(metric: str) -> int:
    """Return the factor from `metric` to its axis. Gaps are plotted in percentage points."""
    return 100 if metric in GAP_NAMES else 1


def build_metric_axis(metric: str) -> dict[str, object]:
    """Return the title and number format of an axis for a gap, a utility or "proxy_auc"."""
    if metric == "proxy_auc":
        return {"title": {"text": "Group AUC"}, "range": [0.45, 1.02], "hoverformat": ".2f"}
    if metric in GAP_NAMES:
        return {
            "title": {"text": f"{capitalize_first(GAP_NAMES[metric])} (points)"},
            "rangemode": "tozero",
            "hoverformat": ".1f",
        }
    return {
        "title": {"text": capitalize_first(UTILITY_NAMES[metric])},
        "tickformat": ".1~%" if metric in PERCENT_UTILITIES else "",
    }


def build_error_bars(
    centres: Sequence[float], ranges: Sequence[tuple[float, float]], colour: str
) -> dict[str, object]:
    """Return translucent error bars from each of `centres` to both ends of its range."""
    return {
        "array": [max(high - centre, 0) for centre, (_, high) in zip(centres, ranges, strict=True)],
        "arrayminus": [max(centre - low, 0) for centre, (low, _) in zip(centres, ranges, strict=True)],
        "color": with_opacity(colour, 0.4),
        "thickness": 1.2,
        "width": 0,
    }


def convert_limit_to_gap(model: ModelResult, review: ReviewOptions, measure: Measure) -> float | None:
    """Return the gap at which the two extreme groups' ratio reaches the limit, at their joint selection rate.

    With weights w and 1 − w, a joint rate p and a ratio r, the rates are r·b and b = p / (w·r + 1 − w). This
    is only a visual guide, because a verdict also accounts for sampling error.
    """
    group_rates = model.compute_mean_counts(measure).get_rates(measure)[:-1]
    rates = sorted(group_rates, key=lambda rate: rate.value)
    if len(rates) < 2:
        return None
    selected_count, row_count = np.add(rates[0], rates[-1])
    joint_rate, weight = selected_count / row_count, rates[0].total / row_count

    def compute_gap(rate: float, ratio: float) -> float:
        return rate * abs(1 - ratio) / (weight * ratio + 1 - weight)

    if measure == "dp_gap" and joint_rate > 0.5:
        return min(compute_gap(joint_rate, review.limit), compute_gap(1 - joint_rate, review.refusal_limit))
    return compute_gap(joint_rate, review.limit)


def _build_guide_shapes(
    recommendation: Recommendation, typical_model: ModelResult, y_metric: str
) -> list[dict[str, object]]:
    """Draw the noise floor, the gap of a current model that has no utility, and the limit."""
    review = recommendation.review
    full_height = {"y0": 0, "y1": 1, "yref": "paper", "layer": "below"}

    def build_line(gap: float, text: str, dash: str, colour: str, anchor: str) -> dict[str, object]:
        alignment = {"textposition": "end", "textangle": 0, "xanchor": anchor, "yanchor": "top"}
        label = {"text": text, "font": {"color": colour}, **alignment}
        line = {"color": colour, "dash": dash, "width": 2}
        return {"type": "line", "x0": 100 * gap, "x1": 100 * gap, **full_height, "line": line, "label": label}

    shapes: list[dict[str, object]] = []
    if noise_floor := typical_model.estimate_noise_floor(review.measure):
        label = {"text": " Noise floor", "textposition": "top left", "font": {"color": NEUTRAL}}
        band = {"fillcolor": with_opacity(NEUTRAL, 0.15), "line": {"width": 0}, "label": label}
        shapes.append({"type": "rect", "x0": 0, "x1": 100 * noise_floor, **full_height, **band})
    for model in recommendation.models:
        if model.compute_mean(y_metric) is None and (gap := model.compute_mean(review.measure)) is not None:
            # The label faces the other models, since the line may be at the edge of the chart.
            anchor = "right" if gap > (typical_model.compute_mean(review.measure) or 0) else "left"
            colour = get_method_style(model.spec.method).colour
            shapes.append(build_line(gap, f"<br><br> {model.title} ", "solid", colour, anchor))
    if (limit_gap := convert_limit_to_gap(typical_model, review, review.measure)) is not None:
        shapes.append(build_line(limit_gap, " About your limit", "dash", ALERT, "left"))
        if y_metric in GAP_NAMES and (
            y_gap := convert_limit_to_gap(typical_model, review, review.other_measure)
        ):
            box = {
                "type": "rect",
                "x0": 0,
                "x1": 100 * limit_gap,
                "y0": 0,
                "y1": 100 * y_gap,
                "layer": "below",
            }
            label = {"text": "Both within ", "textposition": "bottom right", "font": {"color": ACCENT}}
            shapes.append(
                box | {"fillcolor": with_opacity(ACCENT, 0.15), "line": {"width": 0}, "label": label}
            )
    return shapes


def _build_curve_trace(models: Sequence[ModelResult], axes: _Axes) -> go.Scatter:
    """Draw `models`, connected by a line unless they are column ablations."""
    card, is_ablation = models[0].card, bool(models[0].spec.without)
    style = _COLUMN_ABLATION_STYLE if is_ablation else get_method_style(card.name)
    name = "Without one column" if is_ablation else models[0].curve_title
    return go.Scatter(
        **axes.get_coordinates(models),
        name=wrap_label(name + (" (uses inferred group)" if card.decides_with_group else ""), 70),
        mode="markers+text" if is_ablation or len(models) == 1 else "lines+markers+text",
        line=style.to_line(),
        marker=style.to_marker(
            [13 if model.has_default_settings else 9 for model in models], opacity=1, line={"width": 0}
        ),
        unselected={"marker": {"opacity": 1}},
        cliponaxis=False,
        customdata=[model.spec.key for model in models],
        hovertext=[_format_hover_text(model) for model in models],
        hoverinfo="text",
        text=list(map(axes.format_label, models)),
        textposition="top right",
        textfont={"size": 12},
        showlegend=card.name != "constant",
    )


def _build_intervals(model: ModelResult, axes: _Axes) -> dict[str, object]:
    """Return error bars: the gap's 95% interval, and the range of the y metric over runs."""
    gap, low, high = np.multiply(100, model.estimate_gap(axes.x_metric))
    values = get_axis_scale(axes.y_metric) * np.array(model.get_values(axes.y_metric))
    return {
        "error_x": build_error_bars([gap], [(low, high)], NEUTRAL),
        "error_y": build_error_bars([values.mean()], [(values.min(), values.max())], NEUTRAL),
    }


def _format_hover_text(model: ModelResult) -> str:
    lines = [f"{name}: {format_mean_gap(model, measure)}" for measure, name in GAP_NAMES.items()]
    lines += [f"{name}: {format_mean_utility(model, utility)}" for utility, name in UTILITY_NAMES.items()]
    return "<br>".join([f"<b>{escape_plotly_text(model.title)}</b>", *lines])
