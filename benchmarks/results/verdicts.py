"""Paired intervals over seeds, and the verdict that a set of them gives on a claim."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtrit

from faircore.selection.models import ModelResult
from faircore.stats.intervals import UNDEFINED_INTERVAL, Interval
from faircore.stats.multiple_testing import ALPHA

ClaimVerdict = Literal["holds here", "doesn't", "cannot tell", "not comparable"]


def compute_paired_differences(
    first: ModelResult | None, second: ModelResult | float | None, metric: str
) -> np.ndarray:
    """Return `first` − `second` on each seed where both have `metric`. `second` may be a constant."""
    if first is None or second is None:
        return np.empty(0)
    values = first.get_values_by_seed(metric)
    other = (
        second.get_values_by_seed(metric)
        if isinstance(second, ModelResult)
        else dict.fromkeys(values, second)
    )
    return np.array([value - other[seed] for seed, value in values.items() if seed in other])


def compute_mean_interval(values: np.ndarray, comparison_count: int = 1) -> Interval:
    """Return Student's 95% interval for the mean, Bonferroni-corrected for `comparison_count`."""
    if len(values) < 2:
        return UNDEFINED_INTERVAL
    if values.any() and np.ptp(values) < 1e-9:
        # On a small test set a few seeds can agree exactly by chance, which says nothing of their spread.
        return UNDEFINED_INTERVAL._replace(value=float(values[0]))
    critical = stdtrit(len(values) - 1, 1 - ALPHA / (2 * comparison_count))
    mean, half_width = float(values.mean()), float(critical * values.std(ddof=1) / len(values) ** 0.5)
    return Interval(mean, mean - half_width, mean + half_width)


def format_interval(interval: Interval) -> str:
    """Format a signed difference and its interval."""
    if np.isnan(interval.value):
        return "undefined"
    ends = "no interval" if np.isnan(interval.low) else f"{interval.low:+.3f} to {interval.high:+.3f}"
    return f"{interval.value:+.3f} ({ends})".replace("-", "−")


class ClaimOutcome(NamedTuple):
    """A verdict, and the index of the comparison that settled it or left it open."""

    verdict: ClaimVerdict
    deciding_index: int


def evaluate_claim_margins(margins: Sequence[np.ndarray], required_count: int) -> ClaimOutcome:
    """Test whether at least `required_count` of the per-seed `margins` have a mean above zero.

    Requiring all of them is an intersection-union test and needs no correction. Other tests use Bonferroni's.
    """
    count = len(margins)
    lows = [compute_mean_interval(margin, 1 if required_count == count else count).low for margin in margins]
    highs = [compute_mean_interval(margin, count).high for margin in margins]
    # NaN sorts last, so an undefined interval neither supports nor refutes.
    weakest_support = int(np.argsort(np.negative(lows))[required_count - 1])
    weakest_refutation = int(np.argsort(highs)[count - required_count])
    if lows[weakest_support] > 0:
        return ClaimOutcome("holds here", weakest_support)
    if highs[weakest_refutation] < 0:
        return ClaimOutcome("doesn't", weakest_refutation)
    return ClaimOutcome("cannot tell", weakest_support)
