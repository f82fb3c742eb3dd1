import re
from dataclasses import replace

import numpy as np

from faircore.reporting.bar_charts import (
    Bar,
    render_bars,
    render_group_sizes,
    render_model_gaps,
    render_rate_changes,
    render_rates_by_model,
)
from faircore.reporting.charts.theme import get_group_style
from faircore.selection.group_effects import GroupRate
from faircore.stats.contingency import MIN_GROUP_SIZE
from helpers.graphs import build_small_graph
from helpers.runs import build_recommendation, build_run_with_gap

HEIGHT_PX = 300


def list_bars(html):
    """List each bar's colour and its width in percent."""
    matches = re.findall(r'class="bar" style="background: (#\w+); width: ([\d.]+)%', html)
    return [(colour, float(width)) for colour, width in matches]


def test_text_is_escaped_and_a_zero_value_has_zero_width():
    markup = '"><img>'
    for is_compact in (False, True):
        panels = {markup: [Bar(0, markup, "#000000", markup)]}
        html = render_bars([markup], panels, markup, HEIGHT_PX, is_compact=is_compact)
        assert "<img" not in html
        assert list_bars(html) == [("#000000", 0)]


def test_small_group_has_no_share_of_favourable_outcomes():
    graph = build_small_graph()
    groups = (np.arange(len(graph.groups)) < MIN_GROUP_SIZE - 1).astype(np.int16)
    html = render_group_sizes(replace(graph, groups=groups), HEIGHT_PX)
    assert len(list_bars(html)) == 2
    assert html.count("favourable") == 1


def test_panels_share_a_scale_and_omit_suppressed_groups():
    rates_by_model = {"A": {0: GroupRate(0.8, 1), 2: GroupRate(0.4, 0.5)}, "B": {2: GroupRate(0.2, 1)}}
    html = render_rates_by_model(rates_by_model, ["North", "Suppressed", "South"], HEIGHT_PX)
    north_colour, south_colour = get_group_style(0).colour, get_group_style(2).colour
    assert list_bars(html) == [(north_colour, 100), (south_colour, 50), (south_colour, 25)]
    assert "Suppressed" not in html


def test_rate_and_reference_rate_are_on_a_unit_scale():
    html = render_rate_changes({0: GroupRate(0.4, 1)}, {0: GroupRate(0, None)}, [], ["North"], HEIGHT_PX)
    assert list_bars(html) == [(get_group_style(0).colour, 40)]
    assert 'class="reference" style="left: 0.0%"' in html


def test_gap_is_labelled_with_its_interval():
    (model,) = build_recommendation(build_run_with_gap("unconstrained", 0.2, group_size=100)).models
    _, low, high = model.estimate_gap("dp_gap")
    assert f"20.0<small>{100 * low:.1f} to {100 * high:.1f}" in render_model_gaps([model], HEIGHT_PX)
