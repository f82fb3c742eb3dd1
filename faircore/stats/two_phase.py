"""Two-phase estimation of groups, from a follow-up survey of the rows whose group is missing.

Each missing row counts towards group g with its probability p_g. Each row that answered adds its residual,
1[S = g] − p_g, with the inverse of its inclusion probability, normalised within its decision. The inclusion
probabilities are known, so the estimate is consistent whatever the reason for the blanks and however wrong p
is (Zrnic and Candès, "Active statistical inference", 2024). Only those who decline need an assumption.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from faircore.stats.aipw import AipwEstimate, compute_pseudo_covariance, compute_weights_and_residuals
from faircore.stats.contingency import (
    UNKNOWN,
    BaseMeasure,
    divide_or_nan,
    get_measure_rows,
    group_indices_by_code,
    sum_by_code,
)
from faircore.stats.newton import Derivatives, maximize_likelihood
from faircore.stats.sensitivity import SIGNIFICANT_EXCESS_Z
from faircore.stats.suppression import is_small_cell

MIN_PROBABILITY = 1e-4
SLOPE_PENALTY, SHIFT_PENALTY = 4.0, 0.5
"""The prior precisions of a calibration's coefficients, around no change."""
MAX_CALIBRATION_ROWS = 3000
EXCESS_MARGIN = 0.5
"""The standard errors by which the decisions' log odds ratio of declining is taken to exceed its estimate."""
MAX_UNDETECTED_TILT = 4.0
"""Unless the decisions differ significantly, a group has at most this times the others' odds of declining."""


def calibrate_membership(
    predictions: list[np.ndarray],
    is_allowed: np.ndarray,
    decisions: np.ndarray,
    answers: np.ndarray,
    inclusion_probabilities: np.ndarray | None = None,
) -> np.ndarray:
    """Refit group probabilities to the answers: softmax(Σ slope · log p + shift[group, decision]).

    A model of the recorded rows can be wrong about the missing ones, and would then add variance.

    Parameters
    ----------
    predictions : list of (n, K)
        Probabilities that do not depend on the row's own answer.
    is_allowed : bool, (n, K)
        Whether each group agrees with the row's recorded group columns.
    decisions : bool, (n,)
    answers : (n,)
        Group codes, or `UNKNOWN`.
    inclusion_probabilities : (n,), optional
        If given, answers are weighted by their inverse. The weighted residuals of each decision then sum to
        about 0, so the probabilities alone give the two-phase estimate.

    Returns
    -------
    membership : (n, K)
    """
    logs = np.log(np.maximum(np.stack(predictions, axis=2), MIN_PROBABILITY))
    group_count, slope_count = logs.shape[1:]
    rows = np.flatnonzero(answers != UNKNOWN)[:MAX_CALIBRATION_ROWS]
    shift_terms = np.eye(2 * group_count).reshape(2, group_count, -1)[decisions[rows].astype(int)]
    terms, targets = np.concatenate([logs[rows], shift_terms], axis=2), np.eye(group_count)[answers[rows]]
    weights = np.ones(len(rows)) if inclusion_probabilities is None else 1 / inclusion_probabilities[rows]
    # Kish's effective sample size is their sum, so that the priors count for more if weights are uneven.
    weights = (weights * weights.sum() / max(weights @ weights, 1))[:, None]

    def predict_rows(coefficients: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        slopes, shifts = coefficients[:slope_count], coefficients[slope_count:].reshape(2, group_count)
        odds = np.exp(logs[rows] @ (slopes + 1 / slope_count) + shifts[decisions[rows].astype(int)])
        odds *= is_allowed[rows]
        return odds / np.maximum(odds.sum(axis=1, keepdims=True), 1e-300)

    def compute_derivatives(coefficients: np.ndarray) -> Derivatives:
        probabilities = predict_rows(coefficients, rows)
        centred = terms - np.einsum("ik,ikp->ip", probabilities, terms)[:, None]
        scaled = (centred * np.sqrt(weights * probabilities)[..., None]).reshape(-1, len(coefficients))
        log_likelihood = np.sum(weights * targets * np.log(probabilities + 1e-300))
        return Derivatives(
            log_likelihood, np.einsum("ik,ikp->p", weights * targets, centred), scaled.T @ scaled
        )

    penalty = np.repeat([SLOPE_PENALTY, SHIFT_PENALTY], [slope_count, 2 * group_count])
    fit = maximize_likelihood(compute_derivatives, np.zeros(len(penalty)), penalty, tolerance=1e-4)
    return predict_rows(fit.coefficients, slice(None))


def compute_decline_tilts(
    answered: np.ndarray, declined: np.ndarray, shares: np.ndarray, unexplained_share: float
) -> np.ndarray:
    """Apply the extra-blanks test to those who were asked, as an odds tilt Γ for each group and decision.

    If one decision's odds of declining are OR times the other's, a group with a share q of that decision's
    answers accounts for all the excess at Γ = 1 + (OR − 1) / q. A survey is too small to detect every such
    excess, so OR is raised by `EXCESS_MARGIN`, within `MAX_UNDETECTED_TILT`.

    Parameters
    ----------
    answered, declined : (..., 2)
        The number of people by decision.
    shares : (..., K, 2)
        Each group's share of each decision's missing rows.
    unexplained_share
        The share of the groups' variance that the membership model leaves, to which a tilt's effect is
        proportional.

    Returns
    -------
    tilts : (..., K, 2)
        At least 1.
    """
    log_odds = np.log((declined + 0.5) / (answered + 0.5))
    log_ratios = log_odds - log_odds[..., ::-1]
    error = np.sqrt(np.sum(1 / (declined + 0.5) + 1 / (answered + 0.5), axis=-1, keepdims=True))
    observed, raised = (
        1 + np.expm1(np.maximum(log_ratio, 0))[..., None, :] / np.maximum(shares, MIN_PROBABILITY)
        for log_ratio in (log_ratios, log_ratios + EXCESS_MARGIN * error)
    )
    is_significant = (log_ratios > SIGNIFICANT_EXCESS_Z * error)[..., None, :]
    tilts = np.minimum(raised, np.maximum(observed * is_significant, MAX_UNDETECTED_TILT))
    return np.where(declined[..., None, :] > 0, tilts**unexplained_share, 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class TwoPhaseEstimate(AipwEstimate):
    """The estimated counts after a survey.

    `imputed` holds only the rows that those who declined represent, and `recorded` all the others, so that a
    sensitivity analysis moves only what is still assumed.

    Attributes
    ----------
    sizes : (K,)
        The number of people whose group is known, by record or by answer.
    tilts : (K, 2)
        The result of `compute_decline_tilts`.
    """

    sizes: np.ndarray
    tilts: np.ndarray


@dataclass(frozen=True, eq=False)
class TwoPhaseEstimator:
    """The estimator for a sample in which some of the rows with a missing group were surveyed.

    Attributes
    ----------
    decisions, labels, groups, person_codes, sample_weights
        As in `AipwEstimator`.
    answers : (n,)
        The group that a row of `UNKNOWN` group gave, or `UNKNOWN`.
    inclusion_probabilities : (n,)
        For a row that was asked, the probability of that. 0 for the others.
    membership : (n, K)
        The result of `calibrate_membership`.
    """

    decisions: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    answers: np.ndarray
    inclusion_probabilities: np.ndarray
    membership: np.ndarray
    person_codes: np.ndarray | None = None
    sample_weights: np.ndarray | None = None

    @property
    def weights(self) -> np.ndarray:
        """Unbiased estimates of the group indicators, (n, K). Rows sum to 1, and a weight can be negative."""
        return self._weights_and_residuals[0]

    def estimate_measures(self) -> dict[BaseMeasure, AipwEstimate]:
        """Estimate the counts of each measure."""
        return {measure: self._estimate_rows(rows) for measure, rows in get_measure_rows(self.labels).items()}

    def estimate_strata(self, strata: np.ndarray) -> list[AipwEstimate | None]:
        """Estimate selection counts in each of `strata`, (n,)."""
        return list(map(self._estimate_rows, group_indices_by_code(strata)))

    def count_effective_rows(self, codes: np.ndarray, code_count: int) -> np.ndarray:
        """Return counts by [code, group, decision], scaled to effective sample sizes for comparing groups.

        A code may have few answers, so its variance is at least what a simple random sample would have.
        """
        keys, row_weights = 2 * codes.astype(np.intp) + self.decisions, self._row_weights[:, None]
        weights, residuals = self._weights_and_residuals
        spreads = (
            self.membership
            * (1 - self.membership)
            * (self._is_missing * self._missing_odds[self.decisions.astype(int)])[:, None]
        )
        counts, observed, expected = (
            np.column_stack([np.bincount(keys, column, 2 * code_count) for column in values.T]).reshape(
                code_count, 2, -1
            )
            for values in (
                weights * row_weights,
                (residuals * row_weights) ** 2,
                spreads * row_weights**2,
            )
        )
        counts = np.maximum(counts, 0)
        deviations = (1 - (counts + 0.5) / (counts.sum(axis=1, keepdims=True) + 1)) ** 2
        # A row that one group gains is lost to another, which at most doubles the variance of their gap.
        variances = np.sum(
            deviations * (counts * np.mean(row_weights**2) + 2 * np.maximum(observed, expected)), axis=1
        )
        scales = np.nan_to_num(divide_or_nan(np.sum(deviations * counts, axis=1), variances))
        return (counts * scales[:, None]).transpose(0, 2, 1)

    @cached_property
    def _row_weights(self) -> np.ndarray:
        return np.ones(len(self.groups)) if self.sample_weights is None else self.sample_weights

    @cached_property
    def _is_missing(self) -> np.ndarray:
        return self.groups == UNKNOWN

    @cached_property
    def _is_answered(self) -> np.ndarray:
        return self.answers != UNKNOWN

    @cached_property
    def _is_asked(self) -> np.ndarray:
        return self._is_missing & (self.inclusion_probabilities > 0)

    @cached_property
    def _response_rates(self) -> np.ndarray:
        """The estimated share of each decision's missing rows that would answer, (2,)."""
        asked = self._is_asked
        inverses = self._row_weights[asked] / self.inclusion_probabilities[asked]
        totals = (
            np.bincount(self.decisions[asked], inverses * mask, 2) for mask in (self._is_answered[asked], 1)
        )
        return np.nan_to_num(divide_or_nan(*totals))

    @cached_property
    def _missing_odds(self) -> np.ndarray:
        """The number of unanswered missing rows for each answered one, by decision, (2,)."""
        answered, missing = (
            np.bincount(self.decisions[mask], minlength=2) for mask in (self._is_answered, self._is_missing)
        )
        return (missing - answered) / np.maximum(answered, 1)

    @cached_property
    def _weights_and_residuals(self) -> tuple[np.ndarray, np.ndarray]:
        group_count, rows = self.membership.shape[1], np.flatnonzero(self._is_missing)
        weights = np.eye(group_count + 1, group_count)[self.groups]
        residuals, strata = np.zeros_like(weights), self.decisions[rows].astype(np.intp)
        weights[rows], residuals[rows] = compute_weights_and_residuals(
            self.membership[rows],
            self.answers[rows],
            strata,
            self._row_weights[rows],
            self.inclusion_probabilities[rows] * self._response_rates[strata],
        )
        return weights, residuals

    @cached_property
    def _pseudo_covariances(self) -> np.ndarray:
        """The covariance of one extra misclassified answer of each decision, (2, K, K)."""
        covariances = []
        for decision, odds in enumerate(self._missing_odds):
            rows = np.flatnonzero(self._is_answered & (self.decisions == decision))
            inverses = 1 / self.inclusion_probabilities[rows] if len(rows) else np.ones(1)
            scale = np.mean(self._row_weights**2) * np.mean(inverses**2) / inverses.mean() ** 2
            covariances.append(odds * (1 + odds) * scale)
        return np.multiply.outer(covariances, compute_pseudo_covariance(self.membership[self._is_missing]))

    @cached_property
    def _tilts(self) -> np.ndarray:
        answered, declined = (
            np.array(
                [
                    self._count_people(np.flatnonzero(mask & (self.decisions == decision)))
                    for decision in (0, 1)
                ]
            )
            for mask in (self._is_answered, self._is_asked & ~self._is_answered)
        )
        missing, rows = self._is_missing, np.flatnonzero(self._is_answered)
        counts = np.maximum(sum_by_code(self.decisions[missing].astype(np.intp), self.weights[missing]), 0)
        counts = np.pad(counts, ((0, 2 - len(counts)), (0, 0)))
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)
        one_hot = np.eye(shares.shape[1])[self.answers[rows]]
        errors = (
            np.sum((one_hot - predicted) ** 2, axis=1) @ (1 / self.inclusion_probabilities[rows])
            for predicted in (self.membership[rows], shares[self.decisions[rows].astype(int)])
        )
        return compute_decline_tilts(answered, declined, shares.T, float(np.fmin(divide_or_nan(*errors), 1)))

    def _count_people(self, rows: np.ndarray) -> int:
        return len(rows if self.person_codes is None else np.unique(self.person_codes[rows]))

    def _estimate_rows(self, row_indices: np.ndarray) -> TwoPhaseEstimate:
        """Estimate the counts of `row_indices`. A few missing rows are omitted, or it would disclose them."""
        is_missing = self._is_missing[row_indices]
        if is_small_cell(self._count_people(row_indices[is_missing])):
            row_indices, is_missing = row_indices[~is_missing], is_missing[~is_missing]
        weights, residuals = self._weights_and_residuals
        recorded, imputed, covariance = [], [], []
        for decision in (0, 1):
            has_decision = self.decisions[row_indices] == decision
            known, missing = row_indices[has_decision & ~is_missing], row_indices[has_decision & is_missing]
            answered, row_weights = missing[self._is_answered[missing]], self._row_weights
            counts = np.maximum(row_weights[missing] @ weights[missing], 0)
            counts *= row_weights[missing].sum() / max(counts.sum(), 1e-9)
            imputed.append(counts * (1 - self._response_rates[decision]))
            recorded.append(row_weights[known] @ weights[known] + counts - imputed[-1])
            errors = residuals[answered] * row_weights[answered, None]
            if self.person_codes is not None and len(answered):
                errors = sum_by_code(np.unique(self.person_codes[answered], return_inverse=True)[1], errors)
            covariance.append(errors.T @ errors + self._pseudo_covariances[decision] * bool(len(missing)))
        known_groups = np.maximum(self.groups, self.answers)[row_indices]
        sizes = [self._count_people(row_indices[known_groups == group]) for group in range(weights.shape[1])]
        return TwoPhaseEstimate(
            np.array(recorded).T,
            np.array(imputed).T,
            np.array(covariance),
            sizes=np.array(sizes),
            tilts=self._tilts,
        )
