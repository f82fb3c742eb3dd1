import pytest

from faircore.methods.registry import METHODS
from faircore.reporting.charts.theme import get_group_style, get_method_style
from faircore.reporting.charts.tradeoff import plot_tradeoff
from helpers.runs import build_decisions, build_recommendation, build_run_summary, build_run_with_gap


def test_colour_and_symbol_pairs_are_unique():
    assert len({get_method_style(method)[:2] for method in (*METHODS, "own")}) == len(METHODS) + 1
    assert len({get_group_style(group)[:2] for group in range(-1, 50)}) == 51


@pytest.mark.parametrize(("accuracy", "expected_note"), [(0.799, ""), (0.5, " ↓ 50.0%")])
def test_constant_model_is_always_within_the_axis_range(accuracy, expected_note):
    constant = build_run_summary("constant", build_decisions((1, 1), 100), accuracy)
    figure = plot_tradeoff(
        build_recommendation(constant, build_run_with_gap("unconstrained", 0.2, group_size=100))
    )
    (trace,) = figure.select_traces({"name": "Same answer for everyone"})
    assert figure.layout.yaxis.range[0] <= trace.y[0] <= figure.layout.yaxis.range[1]
    assert trace.text == (f" Same answer for everyone{expected_note}",)
    # The noise floor is the mean absolute difference of two Binomial(100, 0.5) counts.
    assert figure.layout.shapes[0].x1 == pytest.approx(5.6, abs=0.3)


@pytest.mark.parametrize("rates", [(0.1, 0.08), (0.5, 0.4), (0.9, 0.85)])
def test_model_exactly_at_the_limit_lies_on_the_limit_line(rates):
    figure = plot_tradeoff(build_recommendation(build_run_summary("wod", build_decisions(rates, 1000))))
    assert figure.layout.shapes[-1].x0 == pytest.approx(100 * (rates[0] - rates[1]))


@pytest.mark.parametrize(("show_both_gaps", "expected_y"), [(False, 0.82), (True, 10)])
def test_curve_is_ordered_by_strength_and_the_star_marks_the_slider(show_both_gaps, expected_y):
    recommendation = build_recommendation(
        build_run_with_gap("wod", 0.02, strength=2), build_run_with_gap("wod", 0.1, 0.82, strength=0.1)
    )
    figure = plot_tradeoff(
        recommendation, slider_model=recommendation.models[1], show_both_gaps=show_both_gaps
    )
    (curve,), (star,) = (figure.select_traces({"name": name}) for name in ("fairGNN-WOD", "Slider"))
    assert curve.x == pytest.approx((10, 2))
    assert (*star.x, *star.y) == pytest.approx((10, expected_y))
