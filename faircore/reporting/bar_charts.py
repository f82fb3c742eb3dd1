"""Small horizontal bar charts as self-contained HTML, which a browser draws without Plotly's delay."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from faircore.data.graph import Graph
from faircore.formatting import format_percent
from faircore.reporting.charts.theme import UNKNOWN_NAME, get_group_style, get_method_style
from faircore.reporting.findings_table import TEMPLATES
from faircore.reporting.text.models.metrics import format_mean_utility
from faircore.selection.group_effects import DecisionChange, GroupRate
from faircore.selection.models import ModelResult
from faircore.stats.contingency import MIN_GROUP_SIZE, UNKNOWN


class Bar(NamedTuple):
    """A bar from 0 to `value`, labelled with `text`. `reference` is drawn as a tick."""

    value: float
    text: str
    colour: str
    note: str = ""
    reference: float | None = None
    interval: tuple[float, ...] = ()


def render_bars(
    labels: Sequence[str],
    panels: Mapping[str, Sequence[Bar | None]],
    alt_text: str,
    height: int,
    *,
    is_compact: bool = False,
) -> Markup:
    """Render a row for each of `labels` and a column for each heading in `panels`, in about `height` pixels.

    All bars share one scale, and None leaves a cell empty. With `is_compact` there are no headings, the scale
    ends at 1, and each label is drawn over its bar. All text is escaped.
    """
    rows = list(zip(labels, zip(*panels.values(), strict=True), strict=True))
    ends = [max([bar.value, bar.reference or 0, *bar.interval]) for _, bars in rows for bar in bars if bar]
    html = TEMPLATES.get_template("bars.html").render(
        rows=rows,
        headings=list(panels),
        axis_end=1 if is_compact else max(ends, default=0) or 1,
        alt_text=alt_text,
        height=height,
        is_compact=is_compact,
    )
    return Markup(html)


def render_group_sizes(graph: Graph, height: int) -> Markup:
    """Render each group's size, with its share of favourable outcomes if it has `MIN_GROUP_SIZE` outcomes."""
    names = dict(enumerate(graph.grouping.labels)) | {UNKNOWN: UNKNOWN_NAME}
    bars = {
        group: Bar(len(labels), f"{len(labels):,}", get_group_style(group).colour, _format_outcomes(labels))
        for group in names
        if len(labels := graph.labels[graph.groups == group])
    }
    panels = {f"People, by {graph.metadata.group_column or 'group'}": list(bars.values())}
    return render_bars([names[group] for group in bars], panels, "Each group's size and outcomes", height)


def render_model_gaps(models: Sequence[ModelResult], height: int) -> Markup:
    """Render each model's test parity gap in points, with its 95% interval and its accuracy."""
    panels = {"Parity gap (points), with its 95% interval": list(map(_build_gap_bar, models))}
    return render_bars([model.title for model in models], panels, "Each model's parity gap", height)


def render_rates_by_model(
    rates_by_model: Mapping[str, Mapping[int, GroupRate]], labels: Sequence[str], height: int
) -> Markup:
    """Render a panel of group rates for each model. A group with no rate under any model has no row."""
    groups = sorted({*rates for rates in rates_by_model.values()})
    panels = {
        title: [_build_rate_bar(group, rates[group]) if group in rates else None for group in groups]
        for title, rates in rates_by_model.items()
    }
    alt_text = "Each group's share selected by each model"
    return render_bars([labels[group] for group in groups], panels, alt_text, height)


def render_rate_changes(
    rates: Mapping[int, GroupRate],
    reference_rates: Mapping[int, GroupRate],
    changes: Sequence[DecisionChange],
    labels: Sequence[str],
    height: int,
) -> Markup:
    """Render a bar for each group's rate, a tick for its reference rate, and how many gain and lose."""
    notes = {change.group: f"{change.gain_count:,} gain, {change.loss_count:,} lose" for change in changes}
    bars = [
        _build_rate_bar(group, rate, notes.get(group, ""), reference_rates.get(group))
        for group, rate in rates.items()
    ]
    alt_text = "Each group's share selected under the slider's model"
    return render_bars([labels[group] for group in rates], {"": bars}, alt_text, height, is_compact=True)


def _build_rate_bar(group: int, rate: GroupRate, note: str = "", reference: GroupRate | None = None) -> Bar:
    colour = get_group_style(group).colour
    return Bar(rate.rate, f"{rate.rate:.0%}", colour, note, reference.rate if reference else None)


def _build_gap_bar(model: ModelResult) -> Bar:
    gap, low, high = 100 * np.array(model.estimate_gap("dp_gap"), float)
    colour = get_method_style(model.spec.method).colour
    note = f"accuracy {format_mean_utility(model, 'accuracy')}" if model.compute_mean("accuracy") else ""
    return Bar(gap, f"{gap:.1f}", colour, note, interval=(low, high) if np.isfinite(low + high) else ())


def _format_outcomes(labels: np.ndarray) -> str:
    outcomes = labels[labels != UNKNOWN]
    return f"{format_percent(outcomes.mean())} favourable" if len(outcomes) >= MIN_GROUP_SIZE else ""
