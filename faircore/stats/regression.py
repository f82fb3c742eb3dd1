"""Logistic regression of the decision on the group and on control variables.

    logit P(selected | group g, terms x, stratum s) = effect_g + slopes · x + intercept_s

When groups are missing, each row enters once per group, with its AIPW weight. Those weights can be negative
and a million rows are common, which is why the model is not fitted by a library.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import block_diag

from faircore.stats.contingency import group_indices_by_code, sum_by_code
from faircore.stats.intervals import (
    UNDEFINED_INTERVAL,
    Interval,
    compute_log_wald_interval,
    compute_two_sided_p,
)
from faircore.stats.logistic import sigmoid
from faircore.stats.newton import Derivatives, NewtonResult, maximize_likelihood

BATCH_SIZE = 16_384
"""Rows per batch, so that each operation works within the CPU cache."""
WARM_START_ROW_COUNT = 100_000
MAX_EVALUATIONS = 60
TOLERANCE, LARGE_SAMPLE_TOLERANCE = 1e-8, 0.02
"""With many rows the log-likelihood is so nearly quadratic that an earlier final step is as accurate."""
RIDGE_PENALTY = 1e-7
"""Keeps the information invertible when controls are collinear, and has no other effect."""
MAX_STANDARD_ERROR = 5.0
"""A log odds ratio with a larger standard error is not identified by the data, and is undefined."""

_exact_sigmoid = partial(sigmoid, max_log_odds=500)
"""Clipped only against overflow, so that the fit is the maximum likelihood estimate."""


@dataclass(frozen=True, eq=False)
class RegressionFit:
    """A fitted model with K groups and C controls. Its methods take the codes of two groups.

    Attributes
    ----------
    effects : (K,)
        Each group's intercept on the log odds of the favourable decision.
    variances : (K, K)
        The variance of effects[g] − effects[h].
    rates : (K, K)
        The mean predicted rate of group g's rows under group h's effect (marginal standardisation).
    control_log_odds : (K, C)
        Each control's mean contribution to the log odds of each group's rows.
    bias_bounds
        The lowest and the highest amount by which a log odds ratio may be shifted. Intervals and p-values
        allow for both.
    """

    effects: np.ndarray
    variances: np.ndarray
    rates: np.ndarray
    control_log_odds: np.ndarray
    bias_bounds: tuple[float, float] = (0, 0)

    def compute_odds_ratio(self, group: int, reference: int) -> Interval:
        """Compute the adjusted odds ratio, with its Wald interval."""
        variance = self.variances[group, reference]
        if not variance < MAX_STANDARD_ERROR**2:
            return UNDEFINED_INTERVAL
        interval = compute_log_wald_interval(self.effects[group] - self.effects[reference], variance)
        return Interval(*(np.exp([0, *self.bias_bounds]) * interval).tolist())

    def compute_p_value(self, group: int, reference: int) -> float:
        """Compute the p-value of the Wald test that the adjusted odds ratio is 1."""
        log_odds_ratio = math.log(self.compute_odds_ratio(group, reference).value)
        nearest_to_zero = float(np.clip(0, *np.add(log_odds_ratio, self.bias_bounds)))
        return compute_two_sided_p(nearest_to_zero / self.variances[group, reference] ** 0.5)

    def compute_raw_odds_ratio(self, group: int, reference: int) -> float:
        """Compute the unadjusted odds ratio."""
        return math.exp(
            _compute_logit(self.rates[group, group]) - _compute_logit(self.rates[reference, reference])
        )

    def compute_raw_gap(self, group: int, reference: int) -> float:
        """Compute the unadjusted difference of selection rates."""
        return self.rates[group, group] - self.rates[reference, reference]

    def compute_adjusted_gap(self, group: int, reference: int) -> Interval:
        """Compute the group's rate minus the rate that its rows would have under the reference's effect."""
        rate, counterfactual = self.rates[group, [group, reference]]
        log_odds_ratios = np.log(self.compute_odds_ratio(group, reference))
        # The marginal log odds ratio is smaller than the conditional one (non-collapsibility).
        conditional = log_odds_ratios[0]
        attenuation = (
            (_compute_logit(rate) - _compute_logit(counterfactual)) / conditional
            if abs(conditional) > 1e-9
            else 1
        )
        return Interval(
            *(rate - _exact_sigmoid(_compute_logit(rate) - attenuation * log_odds_ratios)).tolist()
        )

    def decompose_gap(self, group: int, reference: int) -> np.ndarray:
        """Split the explained gap among the controls, (C,), by a linearised Oaxaca–Blinder decomposition."""
        explained = self.rates[group, reference] - self.rates[reference, reference]
        midpoint = (self.rates[group, reference] + self.rates[reference, reference]) / 2
        parts = midpoint * (1 - midpoint) * (self.control_log_odds[group] - self.control_log_odds[reference])
        # The linearisation error is allocated by absolute size, since signed parts may nearly cancel.
        return parts + (explained - parts.sum()) * np.abs(parts) / max(np.abs(parts).sum(), 1e-300)


class _Batch(NamedTuple):
    """b rows, with their weights, (k, b), for the k groups in the slice `groups`, and their terms, (t, b).

    `strata`, (b,), holds their stratum codes, or is None for a model without strata.
    """

    row_indices: np.ndarray
    groups: slice
    weights: np.ndarray
    terms: np.ndarray
    selected: np.ndarray
    strata: np.ndarray | None

    def compute_log_odds(self, slopes: np.ndarray) -> np.ndarray:
        """Compute the log odds without the group's effect, (b,). `slopes` ends with the intercepts."""
        log_odds = slopes[: len(self.terms)] @ self.terms
        return (
            log_odds
            if self.strata is None
            else log_odds + np.append(0, slopes[len(self.terms) :])[self.strata]
        )

    def sum_terms(self, row_weights: np.ndarray, slope_count: int) -> np.ndarray:
        """Sum the terms, and then the stratum indicators, under each of `row_weights`: (m, `slope_count`)."""
        sums = row_weights @ self.terms.T
        return sums if self.strata is None else np.hstack([sums, self.sum_strata(row_weights, slope_count)])

    def sum_strata(self, row_weights: np.ndarray, slope_count: int) -> np.ndarray:
        """Sum each of `row_weights`, (m, b), within each stratum but the baseline, whose code is 0."""
        assert self.strata is not None
        count = slope_count - len(self.terms)
        sums = [np.bincount(self.strata, weights, count + 1)[1:] for weights in row_weights]
        return np.reshape(sums, (len(row_weights), count))


def fit_group_regression(
    decisions: np.ndarray,
    terms: np.ndarray,
    term_controls: np.ndarray,
    *,
    groups: np.ndarray,
    group_count: int,
    weights: np.ndarray | None = None,
    person_codes: np.ndarray | None = None,
    strata: np.ndarray | None = None,
) -> RegressionFit | None:
    """Fit the model by weighted maximum likelihood.

    Parameters
    ----------
    decisions : bool, (n,)
    terms : (t, n)
        The encoded controls.
    term_controls : (t, C)
        One-hot rows that assign each term to its control.
    groups : (n,)
        Codes below `group_count`, or `UNKNOWN`.
    weights : (n, K), optional
        Each row's weight for each group, used in place of `groups`. By default, rows whose group is
        `UNKNOWN` are dropped.
    person_codes : (n,), optional
        Cluster codes. With them, each variance is at least its cluster-robust (sandwich) estimate.
    strata : (n,), optional
        Stratum codes. Each stratum gets an intercept, and together they are one more control, the last.

    Returns
    -------
    RegressionFit or None
        None if there are no rows, or if the fit does not converge.
    """
    if strata is not None:
        strata = _set_baseline_stratum(strata, decisions)
        term_controls = block_diag(term_controls, np.ones((strata.max(), 1)))

    def build_batches(row_indices: np.ndarray, group_slice: slice, row_weights: np.ndarray) -> list[_Batch]:
        row_terms, selected = terms.take(row_indices, axis=1), decisions[row_indices].astype(float)
        row_strata = None if strata is None else strata[row_indices]
        slices = (slice(start, start + BATCH_SIZE) for start in range(0, len(row_indices), BATCH_SIZE))
        return [
            _Batch(
                row_indices[rows],
                group_slice,
                row_weights[:, rows],
                row_terms[:, rows],
                selected[rows],
                None if row_strata is None else row_strata[rows],
            )
            for rows in slices
        ]

    if weights is None:
        batches = [
            *build_batches(members, slice(group, group + 1), np.ones((1, len(members))))
            for group, members in enumerate(group_indices_by_code(groups + 1)[1:])
        ]
    else:
        batches = build_batches(
            np.arange(len(groups)), slice(0, group_count), np.ascontiguousarray(weights.T, float)
        )
    if not batches:
        return None
    coefficients, covariance, converged = _fit_coefficients(batches, group_count, len(term_controls))
    if not converged:
        return None
    effects, slopes = coefficients[:group_count], coefficients[group_count:]
    sizes, selected_counts = np.zeros(group_count), np.zeros((group_count, group_count))
    term_sums, influences = np.zeros((group_count, len(slopes))), []
    for batch in batches:
        batch = batch._replace(terms=batch.terms.astype(float))
        probabilities = _exact_sigmoid(effects[:, None] + batch.compute_log_odds(slopes))
        sizes[batch.groups] += batch.weights.sum(axis=1)
        selected_counts[batch.groups] += batch.weights @ probabilities.T
        term_sums[batch.groups] += batch.sum_terms(batch.weights, len(slopes))
        if person_codes is not None:
            residuals = batch.weights * (batch.selected - probabilities[batch.groups])
            via_slopes = residuals.sum(axis=0)[:, None] * np.column_stack(
                [batch.compute_log_odds(column) for column in covariance[group_count:, :group_count].T]
            )
            influences.append(residuals.T @ covariance[batch.groups, :group_count] + via_slopes)
    variances = _compute_contrast_variances(covariance[:group_count, :group_count])
    if person_codes is not None:
        row_indices = np.concatenate([batch.row_indices for batch in batches])
        cluster_influences = sum_by_code(person_codes[row_indices], np.concatenate(influences))
        variances = np.maximum(
            variances, _compute_contrast_variances(cluster_influences.T @ cluster_influences)
        )
    sizes = np.maximum(sizes, 1e-9)[:, None]
    rates = np.clip(selected_counts / sizes, 1e-12, 1 - 1e-12)
    return RegressionFit(effects, variances, rates, (term_sums / sizes * slopes) @ term_controls)


def _set_baseline_stratum(strata: np.ndarray, decisions: np.ndarray) -> np.ndarray:
    """Give code 0 to the stratum with the most information. A baseline with one decision would diverge."""
    sizes, selected_counts = np.bincount(strata), np.bincount(strata, decisions)
    baseline = np.argmax(selected_counts * (sizes - selected_counts) / np.maximum(sizes, 1))
    return (strata.astype(np.intp) - baseline) % len(sizes)


def _fit_coefficients(batches: list[_Batch], group_count: int, slope_count: int) -> NewtonResult:
    """Fit the effects, then the slopes, as one vector. A large sample is warm-started from a subsample."""
    start = np.zeros(group_count + slope_count)
    solve = partial(maximize_likelihood, penalty=start + RIDGE_PENALTY, max_evaluations=MAX_EVALUATIONS)
    stride = sum(len(batch.row_indices) for batch in batches) // WARM_START_ROW_COUNT
    if stride > 1:
        subsample = [
            batch._replace(
                weights=batch.weights[:, ::stride],
                terms=batch.terms[:, ::stride].copy(),
                selected=batch.selected[::stride],
                strata=None if batch.strata is None else batch.strata[::stride],
            )
            for batch in batches
        ]
        warm_start = solve(partial(_compute_derivatives, subsample, group_count), start, tolerance=len(start))
        start = warm_start.coefficients if warm_start.converged else start
    tolerance = LARGE_SAMPLE_TOLERANCE if stride > 1 else TOLERANCE
    return solve(partial(_compute_derivatives, batches, group_count), start, tolerance=tolerance)


def _compute_derivatives(batches: list[_Batch], group_count: int, coefficients: np.ndarray) -> Derivatives:
    gradient, information = np.zeros_like(coefficients), np.zeros((len(coefficients), len(coefficients)))
    slopes, slope_count = slice(group_count, None), len(coefficients) - group_count
    first_intercept = group_count + len(batches[0].terms)
    terms, intercepts = slice(group_count, first_intercept), np.arange(first_intercept, len(coefficients))
    for batch in batches:
        batch, groups = batch._replace(terms=batch.terms.astype(float)), batch.groups
        probabilities = _exact_sigmoid(
            coefficients[groups, None] + batch.compute_log_odds(coefficients[slopes])
        )
        residuals = batch.weights * (batch.selected - probabilities)
        curvatures = batch.weights * probabilities * (1 - probabilities)
        gradient[groups] += residuals.sum(axis=1)
        gradient[slopes] += batch.sum_terms(residuals.sum(axis=0, keepdims=True), slope_count)[0]
        information[groups, groups] += np.diag(curvatures.sum(axis=1))
        information[groups, slopes] += batch.sum_terms(curvatures, slope_count)
        information[terms, slopes] += batch.sum_terms(batch.terms * curvatures.sum(axis=0), slope_count)
    # A row has one stratum, so the intercepts' block is diagonal.
    information[intercepts, intercepts] = information[:group_count, intercepts].sum(axis=0)
    information = np.triu(information) + np.triu(information, 1).T
    return Derivatives(None, gradient, information)


def _compute_logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


def _compute_contrast_variances(covariance: np.ndarray) -> np.ndarray:
    """Compute the variance of the difference of each two variables, (K, K), from their covariance."""
    return np.add.outer(np.diag(covariance), np.diag(covariance)) - 2 * covariance
