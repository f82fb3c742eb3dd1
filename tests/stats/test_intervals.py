import numpy as np
import pytest
from scipy.stats import binom, fisher_exact
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from faircore.stats.contingency import ContingencyTable, Rate
from faircore.stats.intervals import (
    compute_fisher_p,
    compute_max_gap_interval,
    compute_newcombe_interval,
    compute_ratio_interval,
    compute_wilson_interval,
    estimate_noise_floor,
    is_ratio_above,
)


def build_table(*rates):
    cells = np.zeros((len(rates) + 1, 3, 2), int)
    cells[:-1, 2] = [(total - selected, selected) for selected, total in rates]
    return ContingencyTable(cells)


@pytest.mark.parametrize("counts", [(30, 100, 50, 100), (0, 10, 10, 10), (56, 70, 48, 80), (1, 1, 3, 900)])
def test_wilson_and_newcombe_intervals_match_statsmodels(counts):
    group, reference = Rate(*counts[:2]), Rate(*counts[2:])
    expected = proportion_confint(*group, method="wilson")
    assert compute_wilson_interval(group)[1:] == pytest.approx(expected, abs=1e-12)
    expected = confint_proportions_2indep(*counts, method="newcomb")
    assert compute_newcombe_interval(group, reference)[1:] == pytest.approx(expected)


@pytest.mark.parametrize("counts", [(300, 1000, 500, 1000), (560, 700, 480, 800), (90, 400, 2000, 9000)])
def test_ratio_interval_is_close_to_statsmodels_score_interval(counts):
    expected = confint_proportions_2indep(*counts, method="score", compare="ratio")
    interval = compute_ratio_interval(Rate(*counts[:2]), Rate(*counts[2:]))
    assert (interval.low, interval.high) == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize(("group_size", "reference_size"), [(20, 300), (300, 20), (30, 30)])
def test_ratio_test_has_exact_type_one_error_below_five_percent(group_size, reference_size):
    group_counts, reference_counts = np.arange(group_size + 1), np.arange(reference_size + 1)
    is_rejected = np.array(
        [
            [is_ratio_above(Rate(a, group_size), Rate(b, reference_size), 1.25) for b in reference_counts]
            for a in group_counts
        ]
    )
    for rate in np.geomspace(0.002, 0.8, 60):
        group_pmf = binom.pmf(group_counts, group_size, 1.25 * rate)
        assert group_pmf @ is_rejected @ binom.pmf(reference_counts, reference_size, rate) < 0.05


def test_ratio_to_zero_rate_is_undefined_but_has_lower_limit():
    value, low, high = compute_ratio_interval(Rate(10, 100), Rate(0, 100))
    assert np.isnan(value) and low > 2 and high == np.inf
    assert np.isnan(compute_ratio_interval(Rate(0, 100), Rate(0, 100))).all()


def test_max_gap_interval_can_include_zero():
    assert compute_max_gap_interval(build_table((50, 100), (45, 100), (55, 100))).low == 0
    expected = compute_newcombe_interval(Rate(50, 100), Rate(30, 100))
    assert compute_max_gap_interval(build_table((30, 100), (50, 100)))[:] == pytest.approx(expected)
    assert np.isnan(compute_max_gap_interval(build_table((30, 100))).value)


def test_noise_floor_is_mean_absolute_gap_under_null_hypothesis():
    standard_error = (0.25 * (1 / 200 + 1 / 600)) ** 0.5
    assert estimate_noise_floor(build_table((70, 200), (330, 600))) == pytest.approx(
        standard_error * 0.798, rel=0.04
    )
    assert estimate_noise_floor(build_table((70, 200))) is None


@pytest.mark.parametrize(
    "counts",
    [
        (6, 23, 41, 68),
        (0, 5, 5, 5),
        (5, 10, 5, 10),
        (0, 9, 0, 30),
        (40, 40, 1, 3),
        (9000, 50_000, 9400, 51_000),
    ],
)
def test_fisher_p_matches_scipy(counts):
    group, reference = Rate(*counts[:2]), Rate(*counts[2:])
    expected = fisher_exact(
        [[rate.selected, rate.to_complement().selected] for rate in (group, reference)]
    ).pvalue
    assert compute_fisher_p(group, reference) == pytest.approx(expected, rel=1e-6)
