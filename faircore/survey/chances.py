"""The chance that a survey settles the verdict: a simulation of the audit's rule, by normal approximation."""

import math
from statistics import NormalDist

import numpy as np

from faircore.stats.aipw import compute_unexplained_share
from faircore.stats.two_phase import compute_decline_tilts
from faircore.survey.targets import Contrast, Target

DRAW_COUNT = 1000


def simulate_verdicts(
    target: Target, probabilities: np.ndarray, earlier: np.ndarray | None, response_rate: float
) -> tuple[np.ndarray, np.ndarray]:
    """Simulate surveys of populations that are plausible given the present audit.

    Parameters
    ----------
    probabilities : (S, m)
        For each size of survey, the inclusion probability over all waves of the first m of the target's rows.
    earlier : (m,) or None
        The same for the waves whose answers `target` already includes.
    response_rate
        The chance that someone who is asked answers.

    Returns
    -------
    is_flagged, is_within : bool, (DRAW_COUNT, S)
        Whether any comparison is flagged, and whether all are firmly within the limit.
    """
    rng, totals = np.random.default_rng(0), target.missing.sum(axis=0)
    noise = rng.normal(size=(DRAW_COUNT, *target.missing.shape))
    odds = target.missing * np.exp(noise * target.spreads * (earlier is None)) + 1e-9
    counts = target.recorded + odds * totals / odds.sum(axis=1, keepdims=True) + 0.5
    shares = (target.missing + 1e-9) / (totals + 1e-9 * len(target.missing))
    row_count = probabilities.shape[1]
    expansion = len(target.decisions) / max(row_count, 1)
    asked = np.rint(expansion * probabilities @ np.eye(2)[target.decisions[:row_count]]).astype(int)
    answered = rng.binomial(asked, response_rate, (DRAW_COUNT, *asked.shape))
    tilts = compute_decline_tilts(
        answered, asked - answered, shares, compute_unexplained_share(target.membership)
    )
    # The rows that move to a group under its tilt, for each row that the other groups have.
    moves = totals * (1 - response_rate) * shares * (tilts - 1) / (1 + shares * (tilts - 1))
    errors = rng.normal(size=(len(shares), DRAW_COUNT, 1))
    variance_factors = _compute_variance_factors(probabilities, response_rate)

    is_flagged, is_within = np.zeros(answered.shape[:2], bool), np.ones(answered.shape[:2], bool)
    for contrast in target.contrasts:
        pair, slopes = [contrast.group, contrast.reference], target.compute_slopes(contrast)
        variances = expansion * target.compute_variances(contrast)[:row_count]
        survey_variances = noise_variances = variance_factors @ variances
        if earlier is not None:
            # A later estimate differs from the present one by the variance that it removes.
            present_variance = _compute_variance_factors(earlier, response_rate) @ variances
            noise_variances = np.maximum(present_variance - survey_variances, 0)
        counted, sizes = counts[:, pair, int(not contrast.is_refusal)], counts[:, pair].sum(axis=2)
        log_ratios = np.log(counted / sizes) @ [[1], [-1]] + errors[contrast.group] * np.sqrt(noise_variances)
        shifts = (moves * (slopes - np.sum(shares * slopes, axis=0)))[:, :, pair]
        errors_of_ratio = np.sqrt(np.sum(1 / counted - 1 / sizes, axis=1, keepdims=True) + survey_variances)
        low, high = (
            log_ratios + shifts.min(axis=(2, 3), initial=0),
            log_ratios + shifts.max(axis=(2, 3), initial=0),
        )
        flagged, within = _apply_rule(contrast, low, high, errors_of_ratio)
        is_flagged, is_within = is_flagged | flagged, is_within & within
    return is_flagged, is_within


def _compute_variance_factors(probabilities: np.ndarray, response_rate: float) -> np.ndarray:
    """Return 1 / π − 1 for the chance π of an answer, or 0 for a row that cannot be asked."""
    chances = probabilities * response_rate
    return 1 / np.where(chances > 0, chances, 1) - 1


def _apply_rule(
    contrast: Contrast, low: np.ndarray, high: np.ndarray, error: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Apply `DecisionRule.choose_verdict` to log ratios from `low` to `high`, with standard `error`."""
    rule = contrast.rule
    limit, z = -math.log(rule.limit), NormalDist().inv_cdf(1 - rule.alpha / 2)
    is_flagged = np.maximum(low, -high) > np.maximum(limit, z * error)
    return is_flagged, (low - rule.z_low * error > -limit) & (high + rule.z_high * error < limit)
