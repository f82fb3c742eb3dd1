"""Ridge logistic regression with automatic relevance determination (ARD).

On few rows it predicts groups better than scikit-learn's logistic regression, whose import alone takes
longer than most audits.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from faircore.stats.newton import Derivatives, maximize_likelihood

MAX_FEATURES = 40
MAX_STEPS = 12
TOLERANCE = 0.01
"""The gain in log-likelihood, per coefficient, below which the fit stops."""
INITIAL_PENALTY, INTERCEPT_PENALTY = 10.0, 1e-3
MIN_PENALTY, MAX_PENALTY = 0.5, 1e4
PENALTY_POOLING = 1.0
"""The weight that shrinks each feature's penalty towards the penalty estimated for all features."""
MAX_LOG_ODDS = 12.0
MIN_FEATURE_STD = 1e-4
"""A feature with a smaller standard deviation counts as constant."""


def sigmoid(log_odds: np.ndarray, max_log_odds: float = MAX_LOG_ODDS) -> np.ndarray:
    """Apply the logistic function to `log_odds`, clipped to ±`max_log_odds` to avoid exactly 0 and 1."""
    return 1 / (1 + np.exp(-np.clip(log_odds, -max_log_odds, max_log_odds)))


def compute_smoothed_log_odds(target: np.ndarray) -> float:
    """Compute the empirical logit of a binary `target`, with 0.5 added to the count of each class."""
    return float(np.log((target.sum() + 0.5) / (len(target) - target.sum() + 0.5)))


def compute_correlations(inputs: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Compute the Pearson correlation of each column of `inputs`, (n, d), with `target`; 0 if constant."""
    # Subtracting a row first makes a constant column exactly 0, which its rounded mean would not.
    centred, centred_target = inputs - inputs[:1], (target - target.mean()).astype(inputs.dtype)
    centred -= centred.mean(axis=0)
    sums_of_squares = np.einsum("ij,ij->j", centred, centred)
    norms = np.sqrt(sums_of_squares * (centred_target @ centred_target))
    is_defined = (sums_of_squares > len(inputs) * MIN_FEATURE_STD**2) & (norms > 0)
    return centred_target @ centred / np.where(is_defined, norms, np.inf)


@dataclass(frozen=True, eq=False)
class RidgeLogisticModel:
    """A fitted model, P(y = 1 | x) = σ(weights · x + intercept).

    Attributes
    ----------
    weights : float32, (d,)
        At most `MAX_FEATURES` are non-zero.
    intercept : float
    """

    weights: np.ndarray
    intercept: float

    @classmethod
    def fit(cls, inputs: np.ndarray, target: np.ndarray) -> Self:
        """Fit the model on the `MAX_FEATURES` features that are most correlated with `target`.

        Parameters
        ----------
        inputs : (n, d)
            They need not be standardised.
        target : (n,)
            0 or 1.
        """
        relevance = np.abs(compute_correlations(inputs, target)) if len(target) else np.zeros(inputs.shape[1])
        columns = np.argsort(-relevance, kind="stable")[: min(MAX_FEATURES, np.count_nonzero(relevance))]
        weights, intercept = np.zeros(inputs.shape[1], np.float32), compute_smoothed_log_odds(target)
        if not len(columns):
            return cls(weights, intercept)
        design = np.ones((len(columns) + 1, len(target)), np.float32)
        design[1:] = inputs.T[columns]
        means, stds = design[1:].mean(axis=1), design[1:].std(axis=1)
        design[1:] -= means[:, None]
        design[1:] /= stds[:, None]
        coefficients = _fit_coefficients(design, target.astype(np.float32), intercept)
        weights[columns] = coefficients[1:] / stds
        return cls(weights, float(coefficients[0] - weights[columns] @ means))

    def predict_proba(self, inputs: np.ndarray) -> np.ndarray:
        """Return P(y = 1), (n,), for `inputs`, (n, d)."""
        return sigmoid(inputs @ self.weights + np.float32(self.intercept))


def _fit_coefficients(design: np.ndarray, target: np.ndarray, initial_intercept: float) -> np.ndarray:
    """Fit the coefficients of a standardised `design`, (p, n), whose first row is the intercept's."""

    def compute_derivatives(coefficients: np.ndarray) -> Derivatives:
        log_odds = coefficients.astype(np.float32) @ design
        losses = np.maximum(log_odds * (1 - 2 * target), 0) + np.log1p(np.exp(-np.abs(log_odds)))
        probabilities = sigmoid(log_odds)
        weighted = design * np.sqrt(probabilities * (1 - probabilities))
        return Derivatives(
            -losses.sum(dtype=np.float64), design @ (target - probabilities), weighted @ weighted.T
        )

    feature_count = len(design) - 1
    return maximize_likelihood(
        compute_derivatives,
        start=np.array([initial_intercept] + [0] * feature_count),
        penalty=np.array([INTERCEPT_PENALTY] + [INITIAL_PENALTY] * feature_count),
        tolerance=TOLERANCE * len(design),
        max_steps=MAX_STEPS,
        slack=TOLERANCE,
        update_penalty=_update_penalty,
    ).coefficients


def _update_penalty(coefficients: np.ndarray, penalty: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Apply MacKay's evidence update, which shrinks irrelevant features without cross-validation."""
    slopes = coefficients[1:]
    degrees_of_freedom = np.maximum(1 - penalty * np.diag(covariance), 1e-6)[1:]
    pooled_penalty = degrees_of_freedom.sum() / (slopes @ slopes + 1e-12)
    penalties = (degrees_of_freedom + PENALTY_POOLING) / (slopes**2 + PENALTY_POOLING / pooled_penalty)
    return np.append([INTERCEPT_PENALTY], np.clip(penalties, MIN_PENALTY, MAX_PENALTY))
