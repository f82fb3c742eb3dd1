"""Augmented inverse probability weighting (AIPW) for rows whose group is missing at random.

Row i counts towards group g with the weight

    w_ig = p_ig + R_i (1[S_i = g] − p_ig) / π_i

where p is the membership model, R indicates that the group S is recorded, and π is the response propensity
P(R = 1). The estimator is doubly robust: it is consistent if either p or π is correct.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from faircore.stats.contingency import (
    UNKNOWN,
    BaseMeasure,
    ContingencyTable,
    Rate,
    RatePair,
    get_measure_rows,
    group_indices_by_code,
    sum_by_code,
)
from faircore.stats.intervals import UNDEFINED_INTERVAL, Interval
from faircore.stats.logistic import RidgeLogisticModel, compute_correlations
from faircore.stats.missing_patterns import MissingPattern
from faircore.stats.multiple_testing import Z95, compute_critical_value

MIN_STRATUM_SIZE = 30
"""The propensity is stratified by outcome only if each stratum has this many recorded rows."""
MIN_RELATIVE_PROPENSITY = 0.1
"""Each propensity is truncated below at this fraction of the recorded rows' median."""
SCREENING_MULTIPLIER = 50
"""A feature enters the propensity model only if it is significant among this many times as many tests."""
MAX_SCREENING_ROWS = 20_000
MIN_UNEXPLAINED_SHARE = 0.3
"""Even a confident membership model can misclassify a row whose group is missing."""
SEPARATION_Z, MIN_SEPARATION = 2.5, 0.02
"""A membership model separates a group from the rest if their mean probabilities differ by `SEPARATION_Z`
standard errors plus `MIN_SEPARATION`."""
MAX_TRANSLATION = 1 / 3
"""The maximum shrinkage of a correction, in standard errors (Efron and Morris's limited translation).

It removes noise when the membership model is correct, and adds at most 6% to the error when it is not.
"""


def compute_aipw_weights(
    membership: np.ndarray, groups: np.ndarray, strata: np.ndarray | None = None
) -> np.ndarray:
    """Compute the AIPW weights w, with a constant propensity in each stratum.

    Parameters
    ----------
    membership : (n, K)
        Cross-fitted probabilities, such as those of `MembershipModel.fit_predict`.
    groups : (n,)
        Group codes, or `UNKNOWN`.
    strata : (n,), optional
        Small non-negative integers, such as the decision. By default there is one stratum.

    Returns
    -------
    weights : (n, K)
        Rows sum to 1. A weight can be negative.
    """
    strata = np.zeros(len(groups), np.int8) if strata is None else strata
    return compute_weights_and_residuals(membership, groups, strata, np.ones(len(groups)))[0]


def compute_weights_and_residuals(
    membership: np.ndarray,
    groups: np.ndarray,
    strata: np.ndarray,
    sample_weights: np.ndarray,
    propensities: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights, and residuals whose outer products estimate their covariance; both are (n, K).

    `propensities`, (n,), refine π within strata, and are calibrated to each stratum's response rate under
    `sample_weights`, (n,). The results are not multiplied by `sample_weights`.
    """
    weights, scaled_residuals = membership.astype(np.float64), np.zeros(membership.shape)
    recorded_rows = np.flatnonzero(groups != UNKNOWN)
    if not len(recorded_rows):
        return weights, scaled_residuals
    recorded_strata = strata[recorded_rows].astype(np.intp)
    recorded_weights = sample_weights[recorded_rows]
    recorded_counts = np.bincount(recorded_strata)[recorded_strata]
    missing_totals = np.bincount(strata, sample_weights * (groups == UNKNOWN))[recorded_strata]
    missing_odds = np.ones(len(recorded_rows))
    if propensities is not None:
        missing_odds = np.maximum(1 / propensities[recorded_rows].astype(np.float64) - 1, 1e-6)
    # Each recorded row also represents a share of its stratum's missing rows, in proportion to its odds.
    shares = missing_odds / np.bincount(recorded_strata, missing_odds * recorded_weights)[recorded_strata]
    missing_odds = shares * missing_totals
    one_hot = np.eye(membership.shape[1]).take(groups[recorded_rows], axis=0)
    residuals = one_hot - weights.take(recorded_rows, axis=0)
    weights[recorded_rows] += residuals * (1 + missing_odds)[:, None]
    centring_weights = np.where(recorded_counts > 1, shares * recorded_weights, 0)[:, None]
    residuals -= sum_by_code(recorded_strata, residuals * centring_weights)[recorded_strata]
    variance_factors = (
        missing_odds * (1 + missing_odds) * recorded_counts / np.maximum(recorded_counts - 1, 1)
    )
    scaled_residuals[recorded_rows] = residuals * np.sqrt(variance_factors)[:, None]
    return weights, scaled_residuals


def compute_unexplained_share(membership: np.ndarray) -> float:
    """Compute the share of the groups' Gini impurity that calibrated `membership`, (n, K), leaves."""
    impurity = 1 - np.mean(np.sum(membership**2, axis=1), dtype=np.float64)
    marginal_impurity = 1 - np.sum(membership.mean(axis=0, dtype=np.float64) ** 2)
    return min(float(impurity / max(marginal_impurity, 1e-6)), 1)


def compute_pseudo_covariance(membership: np.ndarray) -> np.ndarray:
    """Compute the covariance of one extra misclassified row, (K, K), since a small sample may contain none.

    It counts fully for an uninformative `membership`, (n, K), and less for a confident one.
    """
    group_count, share = (
        membership.shape[1],
        max(compute_unexplained_share(membership), MIN_UNEXPLAINED_SHARE),
    )
    return share * (group_count * np.eye(group_count) - 1) / max(group_count - 1, 1)


@dataclass(frozen=True, eq=False)
class AipwEstimate:
    """The estimated group × decision counts for one measure.

    Attributes
    ----------
    recorded, imputed : (K, 2)
        Counts by [group, decision]: of the recorded rows, and of the missing rows as allocated to groups.
    covariance : (2, K, K)
        For each decision, the covariance of `imputed` that is due to missingness alone.
    max_counts, plausible_counts : (K, 2) or None
        Upper bounds on `imputed`: given the group columns that the missing rows do have, and given the
        membership model too.
    """

    recorded: np.ndarray
    imputed: np.ndarray
    covariance: np.ndarray
    max_counts: np.ndarray | None = None
    plausible_counts: np.ndarray | None = None

    def get_rate(self, group: int) -> Rate:
        """Return a group's estimated counts."""
        refused, selected = self._counts[group]
        return Rate(selected, refused + selected)

    def compute_finite_sample_interval(self, group: int, reference: int, z: float = Z95) -> Interval:
        """Compute the Wald interval of the gap that these rows would show if every group were recorded."""
        if not (self.get_rate(group).total > 0 and self.get_rate(reference).total > 0):
            return UNDEFINED_INTERVAL
        gap = self.get_rate(group).value - self.get_rate(reference).value
        margin = z * self._compute_imputation_variances(group, reference, 1)[2] ** 0.5
        return Interval(gap, gap - margin, gap + margin)

    def compute_effective_rate(self, group: int, design_effect: float = 1) -> Rate:
        """Scale a group's rate to the sample size at which a binomial rate has its variance."""
        rate = self.get_rate(group)
        if not rate.total > 0:
            return rate
        variance = rate.smoothed * (1 - rate.smoothed) / rate.total
        return rate.scale(variance / (variance * design_effect + self._compute_rate_covariance(group, group)))

    def compute_effective_rates(
        self, group: int, reference: int, weight: float = 1.0, design_effects: tuple[float, float] = (1, 1)
    ) -> RatePair:
        """Scale both rates to effective sample sizes that keep the variance of group − `weight` · reference.

        Score intervals on the result have the influence function's variance, and behave well near 0 and 1.

        Parameters
        ----------
        group, reference : int
        weight : float
            1 for a difference, or the null value of a ratio.
        design_effects
            The factors by which repeated people and sampling weights inflate the two sampling variances.
        """
        rates = self.get_rate(group), self.get_rate(reference)
        if not all(rate.total > 0 for rate in rates):
            return rates
        *variances, contrast_variance = self._compute_imputation_variances(group, reference, weight)
        correlation_factor = contrast_variance / max(sum(variances), 1e-300)
        effective_rates = []
        for rate, factor, variance, design_effect in zip(
            rates, (1, weight), variances, design_effects, strict=True
        ):
            smoothed = (rate.selected + 1) / (rate.total + 2)
            sampling_variance = factor**2 * smoothed * (1 - smoothed) / rate.total
            total_variance = sampling_variance * design_effect + correlation_factor * variance
            effective_rates.append(rate.scale(sampling_variance / total_variance))
        return effective_rates[0], effective_rates[1]

    @cached_property
    def _counts(self) -> list[list[float]]:
        return (self.recorded + self.imputed).tolist()

    def _compute_imputation_variances(
        self, group: int, reference: int, weight: float
    ) -> tuple[float, float, float]:
        """Return the imputation variances of group, of `weight` · reference and of their difference."""
        first = self._compute_rate_covariance(group, group)
        second = weight**2 * self._compute_rate_covariance(reference, reference)
        return (
            first,
            second,
            max(first + second - 2 * weight * self._compute_rate_covariance(group, reference), 0),
        )

    def _compute_rate_covariance(self, group: int, other: int) -> float:
        """Apply the delta method: a refusal changes a rate r by −r / n, and a selection by (1 − r) / n."""
        first, second = self.get_rate(group), self.get_rate(other)
        p, q = first.smoothed, second.smoothed
        refused, selected = self.covariance[:, group, other].tolist()
        return (p * q * refused + (1 - p) * (1 - q) * selected) / (first.total * second.total)


@dataclass(frozen=True, eq=False)
class AipwEstimator:
    """The AIPW estimator for a sample in which some groups are missing.

    Attributes
    ----------
    decisions : bool, (n,)
    labels, groups : (n,)
        `UNKNOWN` where missing.
    membership : (n, K)
        Cross-fitted probabilities.
    features : (n, d) or None
        Candidate predictors for the propensity model.
    missing_patterns
        With crossed group columns, which of them the incomplete rows have.
    person_codes : (n,) or None
        Cluster codes, if a person can have several rows.
    external_share : float
        The share of the membership model's training rows that are outside this sample. The model then has
        information that the correction lacks, so the correction is shrunk: see `MAX_TRANSLATION`.
    sample_weights : (n,) or None
        Positive sampling weights with mean 1. The estimated counts are then sums of weights.
    """

    decisions: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    membership: np.ndarray
    features: np.ndarray | None = None
    missing_patterns: Sequence[MissingPattern] = ()
    person_codes: np.ndarray | None = None
    external_share: float = 0.0
    sample_weights: np.ndarray | None = None

    @property
    def weights(self) -> np.ndarray:
        """The AIPW weights, (n, K)."""
        return self._weights_and_residuals[0]

    def estimate_measures(self) -> dict[BaseMeasure, AipwEstimate]:
        """Estimate the counts of each measure that is identified."""
        return {
            measure: estimate
            for measure, row_indices in get_measure_rows(self.labels).items()
            if (estimate := self._estimate_rows(row_indices, *self._weights_and_residuals))
        }

    def estimate_strata(self, strata: np.ndarray) -> list[AipwEstimate | None]:
        """Estimate selection counts in each of `strata`, (n,), from its recorded rows; None if it cannot."""
        weights, residuals = self._compute_weights(2 * strata + self.decisions)
        return [
            self._estimate_rows(row_indices, weights, residuals)
            for row_indices in group_indices_by_code(strata)
        ]

    @cached_property
    def _row_weights(self) -> np.ndarray:
        return np.ones(len(self.groups)) if self.sample_weights is None else self.sample_weights

    @cached_property
    def _response_strata(self) -> np.ndarray:
        """The strata of the propensity: the decision, crossed with the outcome if there are enough rows."""
        cells = ContingencyTable.from_decisions(
            self.decisions, self.labels, groups=self.groups, group_count=self.membership.shape[1]
        ).cells
        strata = self.decisions.astype(np.int8)
        if np.all((cells[UNKNOWN] == 0) | (cells[:-1].sum(axis=0) >= MIN_STRATUM_SIZE)):
            return strata + 2 * (self.labels % 3)
        return strata

    @cached_property
    def _propensities(self) -> np.ndarray | None:
        candidates = [self.membership] if self.features is None else [self.membership, self.features]
        if self.sample_weights is not None and np.ptp(self.sample_weights):
            log_weights = np.log(self.sample_weights)
            candidates.append(((log_weights - log_weights.mean()) / log_weights.std())[:, None])
        return _estimate_propensities(self.groups != UNKNOWN, self._response_strata, candidates)

    @cached_property
    def _weights_and_residuals(self) -> tuple[np.ndarray, np.ndarray]:
        return self._compute_weights(self._response_strata)

    @cached_property
    def _pseudo_residual_covariance(self) -> np.ndarray:
        return compute_pseudo_covariance(self.membership)

    def _compute_weights(self, strata: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return weights and residuals. A partly missing row is corrected by rows with the same answers."""
        if not self.missing_patterns:
            return compute_weights_and_residuals(
                self.membership, self.groups, strata, self._row_weights, self._propensities
            )
        group_count = self.membership.shape[1]
        one_hot = np.eye(group_count + 1, group_count)[self.groups]
        weights, residuals = one_hot.copy(), np.zeros_like(one_hot)
        for pattern in self.missing_patterns:
            rows = np.flatnonzero(pattern.mask | (self.groups != UNKNOWN))
            pattern_weights, pattern_residuals = compute_weights_and_residuals(
                pattern.condition_membership(self.membership, rows),
                self.groups[rows],
                strata[rows].astype(np.intp) * len(pattern.compatible) + pattern.answer_codes[rows],
                self._row_weights[rows],
                None if self._propensities is None else self._propensities[rows],
            )
            weights[rows] += pattern_weights - one_hot[rows]
            residuals[rows] += pattern_residuals
        return weights, residuals

    def _estimate_rows(
        self, row_indices: np.ndarray, weights: np.ndarray, residuals: np.ndarray
    ) -> AipwEstimate | None:
        """Return None if positivity fails: some decision occurs only among rows whose group is missing."""
        is_selected, decision_estimates = self.decisions[row_indices], []
        for rows in (row_indices[~is_selected], row_indices[is_selected]):
            is_missing = self.groups[rows] == UNKNOWN
            if is_missing.any() and is_missing.all():
                return None
            decision_estimates.append(
                self._impute_counts(rows[~is_missing], rows[is_missing], weights, residuals)
            )
        recorded, imputed, covariance, max_counts, plausible_counts = map(
            np.array, zip(*decision_estimates, strict=True)
        )
        return AipwEstimate(recorded.T, imputed.T, covariance, max_counts.T, plausible_counts.T)

    def _impute_counts(
        self, recorded_rows: np.ndarray, missing_rows: np.ndarray, weights: np.ndarray, residuals: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Return one decision's slice of each field of `AipwEstimate`."""
        recorded_weights, missing_weights = self._row_weights[recorded_rows], self._row_weights[missing_rows]
        recorded = np.bincount(self.groups[recorded_rows], recorded_weights, weights.shape[1])
        missing_total = missing_weights.sum()
        max_counts = np.full(len(recorded), missing_total)
        if self.missing_patterns:
            max_counts = np.sum(
                [
                    pattern.count_compatible(missing_rows, self._row_weights)
                    for pattern in self.missing_patterns
                ],
                axis=0,
            )
        if not max_counts.any():
            return (
                recorded,
                max_counts,
                np.zeros_like(self._pseudo_residual_covariance),
                max_counts,
                max_counts,
            )
        residuals = residuals[recorded_rows] * recorded_weights[:, None]
        if self.person_codes is not None:
            residuals = sum_by_code(
                np.unique(self.person_codes[recorded_rows], return_inverse=True)[1], residuals
            )
        missing_odds = missing_total / recorded_weights.sum()
        pseudo_variance = missing_odds * (1 + missing_odds) * np.mean(recorded_weights**2)
        covariance = residuals.T @ residuals + self._pseudo_residual_covariance * pseudo_variance
        predicted = missing_weights @ weights[missing_rows]
        correction = recorded_weights @ weights[recorded_rows] - recorded
        max_shrinkage = MAX_TRANSLATION * self.external_share * np.sqrt(np.diag(covariance))
        imputed = predicted + correction - np.clip(correction, -max_shrinkage, max_shrinkage)
        # Each imputed count must lie between 0 and its maximum.
        imputed = np.maximum(imputed, 0) + 1e-12 * recorded
        imputed = np.minimum(imputed * predicted.sum() / imputed.sum(), max_counts)
        max_shares = _estimate_max_shares(
            self.membership[recorded_rows], self.groups[recorded_rows], self.membership[missing_rows]
        )
        return (
            recorded,
            imputed,
            covariance,
            max_counts,
            np.minimum(max_shares * missing_total, max_counts),
        )


def _estimate_max_shares(
    recorded_membership: np.ndarray, groups: np.ndarray, missing_membership: np.ndarray
) -> np.ndarray:
    """Estimate an upper confidence limit on each group's share of the missing rows, (K,).

    Their mean probability of a group is a mixture of its members' mean and of the other rows' mean.
    """
    shares = np.ones(recorded_membership.shape[1])
    for group, probabilities in enumerate(recorded_membership.T):
        samples = [
            probabilities[groups == group],
            probabilities[groups != group],
            missing_membership[:, group],
        ]
        if min(map(len, samples)) < MIN_STRATUM_SIZE:
            continue
        member_mean, other_mean, missing_mean = (sample.mean(dtype=float) for sample in samples)
        margin = SEPARATION_Z * np.sqrt(sum(sample.var(dtype=float) / len(sample) for sample in samples))
        if member_mean - other_mean > margin + MIN_SEPARATION:
            shares[group] = np.clip((missing_mean - other_mean + margin) / (member_mean - other_mean), 0, 1)
    return shares


def _estimate_propensities(
    is_recorded: np.ndarray, strata: np.ndarray, candidates: list[np.ndarray]
) -> np.ndarray | None:
    """Fit π, (n,), on `strata` and the significant columns of `candidates`; None if there are none."""
    subsample = slice(None, None, len(is_recorded) // MAX_SCREENING_ROWS + 1)
    response_rates = np.bincount(strata, is_recorded) / np.maximum(np.bincount(strata), 1)
    residuals = is_recorded[subsample] - response_rates[strata[subsample]]
    column_count = sum(matrix.shape[1] for matrix in candidates)
    min_correlation = compute_critical_value(SCREENING_MULTIPLIER * column_count) / np.sqrt(len(residuals))
    predictors = [
        matrix[:, np.abs(compute_correlations(matrix[subsample], residuals)) > min_correlation]
        for matrix in candidates
    ]
    if not any(matrix.size for matrix in predictors):
        return None
    indicators = strata[:, None] == np.flatnonzero(np.bincount(strata))
    inputs = np.column_stack([indicators, *predictors]).astype(np.float32)
    model = RidgeLogisticModel.fit(inputs[subsample], is_recorded[subsample])
    propensities = model.predict_proba(inputs).astype(np.float64)
    return np.maximum(propensities, MIN_RELATIVE_PROPENSITY / np.median(1 / propensities[is_recorded]))
