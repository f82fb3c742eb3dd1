"""Confidence intervals and tests for binomial rates, their differences and their ratios.

They are implemented here because importing statsmodels or `scipy.stats` takes longer than most audits.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import permutations
from typing import NamedTuple

import numpy as np

from faircore.stats.contingency import ContingencyTable, Measure, Rate
from faircore.stats.multiple_testing import Z95, compute_critical_value

MAX_RATIO = 1e9
NOISE_FLOOR_DRAW_COUNT = 4000


class Interval(NamedTuple):
    """A point estimate with its confidence limits. All three are NaN if it is undefined."""

    value: float
    low: float
    high: float


UNDEFINED_INTERVAL = Interval(math.nan, math.nan, math.nan)


def compute_wilson_interval(rate: Rate, z: float = Z95) -> Interval:
    """Compute the Wilson score interval of a rate p = x / n at the critical value `z`.

    The limits are (x + z²/2 ± z √(x (1 − p) + z²/4)) / (n + z²).
    """
    if not rate.total > 0:
        return UNDEFINED_INTERVAL
    value, denominator = rate.value, rate.total + z * z
    centre = (rate.selected + z * z / 2) / denominator
    margin = z * math.sqrt(rate.selected * (1 - value) + z * z / 4) / denominator
    return Interval(value, min(max(centre - margin, 0), value), max(min(centre + margin, 1), value))


def compute_newcombe_interval(group: Rate, reference: Rate, z: float = Z95) -> Interval:
    """Compute Newcombe's hybrid score interval of `group` − `reference`.

    Each limit combines, in quadrature, the matching half-widths of the two Wilson intervals.
    """
    first, second = compute_wilson_interval(group, z), compute_wilson_interval(reference, z)
    gap = first.value - second.value
    return Interval(
        gap,
        gap - math.hypot(first.value - first.low, second.high - second.value),
        gap + math.hypot(first.high - first.value, second.value - second.low),
    )


def is_ratio_above(group: Rate, reference: Rate, limit: float, z: float = Z95) -> bool:
    """Test `group` / `reference` > `limit` by the one-sided Miettinen–Nurminen score test.

    The Gart–Nam skewness correction is applied where it makes the test stricter. Without it, a single
    selection in a small group can be significant.

    Parameters
    ----------
    group, reference : Rate
    limit : float
        The ratio under the null hypothesis.
    z : float
        The critical value.
    """
    total = group.total + reference.total
    selected = group.selected + reference.selected
    if not (group.selected > 0 and reference.total > 0):
        return False
    # The maximum likelihood rates under the null hypothesis are the smaller root of a quadratic.
    linear_term = limit * (group.total + reference.selected) + group.selected + reference.total
    discriminant = max(linear_term**2 - 4 * total * limit * selected, 0)
    null_reference = 2 * selected / (linear_term + math.sqrt(discriminant))
    null_group = limit * null_reference
    group_variance = null_group * (1 - null_group) / group.total
    reference_variance = limit**2 * null_reference * (1 - null_reference) / reference.total
    variance = max(group_variance + reference_variance, 1e-300)
    third_moment = (
        group_variance * (1 - 2 * null_group) / group.total
        - limit * reference_variance * (1 - 2 * null_reference) / reference.total
    )
    skewness_correction = max((z * z - 1) * third_moment / (6 * variance), 0)
    score = group.value - limit * reference.value - skewness_correction
    return score > z * math.sqrt(variance * total / max(total - 1, 1))


@lru_cache(maxsize=2**14)
def compute_ratio_interval(
    group: Rate, reference: Rate, z: float = Z95, z_high: float | None = None
) -> Interval:
    """Compute the score interval of `group` / `reference` by inverting `is_ratio_above`.

    Parameters
    ----------
    group, reference : Rate
    z, z_high : float
        The critical values of the lower and the upper limit. `z_high` defaults to `z`.

    Returns
    -------
    Interval
        If `reference.selected` is 0, the value is NaN and the upper limit infinite, but the lower is finite.
    """
    if not (group.total > 0 and reference.total > 0 and group.selected + reference.selected > 0):
        return UNDEFINED_INTERVAL
    value = group.value / reference.value if reference.selected else math.nan
    inverse_low = _find_lower_ratio_limit(reference, group, z_high or z)
    high = 1 / inverse_low if inverse_low else math.inf
    return Interval(value, _find_lower_ratio_limit(group, reference, z), high)


def _find_lower_ratio_limit(group: Rate, reference: Rate, z: float) -> float:
    def is_accepted(limit: float) -> bool:
        return not is_ratio_above(group, reference, limit, z)

    if is_accepted(1 / MAX_RATIO):
        return 0.0
    return find_threshold(is_accepted, 1 / MAX_RATIO, MAX_RATIO) or MAX_RATIO


def find_threshold(
    predicate: Callable[[float], bool], low: float, high: float, digits: int = 8
) -> float | None:
    """Find where a monotone `predicate` becomes true, by geometric bisection of positive [low, high].

    The relative precision is 10^−`digits`. Returns None if `predicate(high)` is false.
    """
    if not predicate(high):
        return None
    while high > low * (1 + 10.0**-digits):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if predicate(middle) else (middle, high)
    return high


def compute_log_wald_interval(log_value: float, variance: float) -> Interval:
    """Compute the 95% Wald interval of a ratio from its logarithm and the `variance` of that logarithm."""
    margin = Z95 * math.sqrt(variance)
    return Interval(*np.exp([log_value, log_value - margin, log_value + margin]).tolist())


def compute_pooled_z(group: Rate, reference: Rate) -> float:
    """Compute the two-proportion z statistic, (p₁ − p₂) / √(p (1 − p) (1/n₁ + 1/n₂)) with p pooled."""
    if not (group.total > 0 and reference.total > 0):
        return math.nan
    pooled = (group.selected + reference.selected) / (group.total + reference.total)
    variance = pooled * (1 - pooled) * (1 / group.total + 1 / reference.total)
    return (group.value - reference.value) / math.sqrt(variance) if variance > 0 else 0.0


def compute_two_sided_p(z: float) -> float:
    """Compute the two-sided p-value of a standard normal statistic."""
    return math.erfc(abs(z) / math.sqrt(2))


@lru_cache(maxsize=2**14)
def compute_fisher_p(group: Rate, reference: Rate) -> float:
    """Compute the two-sided p-value of Fisher's exact test, on counts rounded to integers.

    It sums the hypergeometric probabilities that are no greater than the observed one. An audit needs
    hundreds of these, and SciPy's implementation is ten times slower.
    """
    observed, group_size, reference_size = map(round, (group.selected, group.total, reference.total))
    selected = observed + round(reference.selected)
    mean = selected * group_size / max(group_size + reference_size, 1)
    # Counts outside this radius have a probability below float precision, relative to the observed one.
    radius = abs(observed - mean) + 12 * math.sqrt(mean) + 40
    min_count = max(selected - reference_size, 0, int(mean - radius))
    counts = np.arange(min_count, min(selected, group_size, int(mean + radius)), dtype=float)
    pmf_ratios = (
        (group_size - counts)
        * (selected - counts)
        / ((counts + 1) * (reference_size - selected + counts + 1))
    )
    log_pmf = np.concatenate([[0], np.cumsum(np.log(pmf_ratios))])
    pmf = np.exp(log_pmf - log_pmf.max())
    return min(float(pmf[log_pmf <= log_pmf[observed - min_count] + 1e-7].sum() / pmf.sum()), 1.0)


def compute_max_gap_interval(table: ContingencyTable, measure: Measure = "dp_gap") -> Interval:
    """Compute the highest rate minus the lowest, with a simultaneous interval that can include zero.

    Each limit is the maximum over the Bonferroni-adjusted Newcombe intervals of all ordered pairs of groups.
    """
    rates = _get_comparable_rates(table, measure)
    if not rates:
        return UNDEFINED_INTERVAL
    z = compute_critical_value(math.comb(len(rates), 2))
    intervals = [compute_newcombe_interval(*pair, z) for pair in permutations(rates, 2)]
    value, low, high = np.max(intervals, axis=0).tolist()
    return Interval(value, max(low, 0.0), high)


def estimate_noise_floor(table: ContingencyTable, measure: Measure = "dp_gap") -> float | None:
    """Estimate the expected maximum gap if all groups had the pooled rate, by a seeded simulation."""
    rates = _get_comparable_rates(table, measure)
    if not rates:
        return None
    selected, totals = np.array(rates).T
    sizes = np.ceil(totals).astype(int)
    shape = NOISE_FLOOR_DRAW_COUNT, len(sizes)
    draws = np.random.default_rng(0).binomial(sizes, selected.sum() / totals.sum(), shape)
    return float(np.ptp(draws / sizes, axis=1).mean())


def _get_comparable_rates(table: ContingencyTable, measure: Measure) -> list[Rate]:
    """Return the rates of the known, non-empty groups, or an empty list if their gap is undefined."""
    rates = [
        rate for rate, size in zip(table.get_rates(measure)[:-1], table.group_sizes[:-1], strict=True) if size
    ]
    return rates if len(rates) > 1 and all(rate.total for rate in rates) else []
