"""Sensitivity of a gap to groups that are missing not at random.

There are three analyses: Manski bounds, assigning the excess missing rows to one group, and an odds tilt Γ.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from faircore.stats.aipw import AipwEstimate
from faircore.stats.contingency import Rate, divide_or_nan
from faircore.stats.intervals import compute_pooled_z, find_threshold

MAX_GAMMA = 100
SIGNIFICANT_EXCESS_Z, MIN_EXCESS_Z = 1.645, 0.5
"""The z by which one decision's missing rate must exceed the other's to affect any verdict, and to affect an
all-clear. Nonresponse in a small group can hide a gap while barely changing the overall missing rate."""


class GapBounds(NamedTuple):
    """The extreme values of a difference of rates, and of their ratio."""

    low: float
    high: float
    ratio_low: float
    ratio_high: float


def compute_gap_bounds(
    group: Rate, reference: Rate, group_missing: Rate, reference_missing: Rate
) -> GapBounds | None:
    """Compute the Manski bounds of `group` − `reference` and of their ratio, with no assumption.

    At each extreme, every refused missing row is in one group and every selected missing row in the other.

    Parameters
    ----------
    group, reference : Rate
        The recorded counts.
    group_missing, reference_missing : Rate
        The counts of the missing rows that could belong to each.

    Returns
    -------
    GapBounds or None
        None if either group has no recorded row.
    """
    if not (group.total and reference.total):
        return None

    def compute_extremes(rate: Rate, missing: Rate) -> np.ndarray:
        lowest = Rate(rate.selected, rate.total + missing.total - missing.selected)
        highest = Rate(rate.selected + missing.selected, rate.total + missing.selected)
        return np.array([lowest.value, highest.value])

    group_rates = compute_extremes(group, group_missing)
    reference_rates = compute_extremes(reference, reference_missing)[::-1]
    return GapBounds(*(group_rates - reference_rates), *divide_or_nan(group_rates, reference_rates))


class ExcessMissing(NamedTuple):
    """The missing rows of one decision beyond what the other decision's nonresponse odds would give.

    Attributes
    ----------
    selected
        The decision with the higher missing rate.
    share, variance
        The share of its missing rows that are in excess, and that share's variance (0 unless significant).
    is_significant
        Whether z exceeds `SIGNIFICANT_EXCESS_Z`.
    """

    selected: bool
    share: float
    variance: float
    is_significant: bool


def find_excess_missing(recorded: Rate, missing: Rate, design_effect: float = 1) -> ExcessMissing | None:
    """Test whether missingness depends on the decision. The excess share is 1 − lower odds / higher odds.

    Parameters
    ----------
    recorded, missing : Rate
        The counts of all rows with, and without, a recorded group.
    design_effect : float
        The factor by which repeated people inflate a variance.

    Returns
    -------
    ExcessMissing or None
        None if |z| is at most `MIN_EXCESS_Z`, or if a decision has no recorded row.
    """
    missing_counts, recorded_counts = (
        np.array([rate.to_complement().selected, rate.selected], float) for rate in (missing, recorded)
    )
    if not all(recorded_counts > 0):
        return None
    missing_rates = map(Rate, missing_counts, missing_counts + recorded_counts, strict=True)
    z = compute_pooled_z(*(rate.scale(1 / design_effect) for rate in missing_rates))
    if not abs(z) > MIN_EXCESS_Z:
        return None
    odds = missing_counts / recorded_counts
    odds_ratio = odds.min() / odds.max()
    log_variance = np.sum(1 / (missing_counts + 0.5) + 1 / (recorded_counts + 0.5))
    is_significant = bool(abs(z) > SIGNIFICANT_EXCESS_Z)
    variance = design_effect * odds_ratio**2 * log_variance if is_significant else 0
    return ExcessMissing(bool(z < 0), float(1 - odds_ratio), float(variance), is_significant)


def assign_excess_missing(estimate: AipwEstimate, excess: ExcessMissing, group: int) -> AipwEstimate:
    """Reallocate the excess missing rows to `group`, up to its `estimate.plausible_counts`."""
    decision = int(excess.selected)
    imputed, covariance = estimate.imputed.copy(), estimate.covariance.copy()
    full_shift = -imputed[:, decision]
    full_shift[group] += imputed[:, decision].sum()
    share = excess.share
    if estimate.plausible_counts is not None and full_shift[group] > 0:
        capacity = estimate.plausible_counts[group, decision] - imputed[group, decision]
        share = np.clip(capacity / full_shift[group], 0, share)
    imputed[:, decision] += share * full_shift
    if share == excess.share:
        covariance[decision] += excess.variance * np.outer(full_shift, full_shift)
    return replace(estimate, imputed=imputed, covariance=covariance)


def apply_odds_tilt(estimate: AipwEstimate, group: int, selected: bool, gamma: float) -> AipwEstimate:
    """Reallocate one decision's missing rows as if one group had `gamma` times the assumed nonresponse odds.

    Parameters
    ----------
    estimate : AipwEstimate
    group : int
    selected : bool
        Whether the tilt applies to the group's selected rows or to its refused rows.
    gamma : float
        The odds ratio Γ. 1 means missing at random.
    """
    imputed, decision = estimate.imputed.copy(), int(selected)
    counts = imputed[:, decision]
    if missing_count := counts.sum():
        # A group with no recorded row of this decision may have missing ones: assume half a recorded row.
        min_count = missing_count / estimate.recorded[:, decision].sum() / 2
        counts[group] += (gamma - 1) * max(counts[group], min_count)
        counts *= missing_count / counts.sum()
        if estimate.max_counts is not None:
            np.minimum(counts, estimate.max_counts[:, decision], out=counts)
    return replace(estimate, imputed=imputed)


def list_tilt_scenarios(group: int, reference: int) -> list[tuple[int, bool]]:
    """List the four (group, selected) arguments of `apply_odds_tilt` for a comparison."""
    return list(product((group, reference), (False, True)))


def find_tipping_point(
    estimate: AipwEstimate, group: int, reference: int, evaluate: Callable[[AipwEstimate], object]
) -> tuple[float, int, bool] | None:
    """Find the smallest Γ, to within 1%, that changes `evaluate(estimate)` in any tilt scenario.

    Returns
    -------
    tuple or None
        (Γ, the tilted group, the tilted decision), or None if no Γ up to `MAX_GAMMA` changes the result.
    """
    baseline = evaluate(estimate)

    def find_gamma(tilted_group: int, selected: bool) -> float | None:
        def is_changed(gamma: float) -> bool:
            return evaluate(apply_odds_tilt(estimate, tilted_group, selected, gamma)) != baseline

        return find_threshold(is_changed, 1, MAX_GAMMA, digits=2)

    scenarios = list_tilt_scenarios(group, reference)
    return min(
        ((gamma, *scenario) for scenario in scenarios if (gamma := find_gamma(*scenario))), default=None
    )
