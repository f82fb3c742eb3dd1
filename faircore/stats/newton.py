"""Newton's method for a log-likelihood with a ridge penalty. Every model in this package is fitted by it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

OVERSHOOT_SLOPE_RATIO = 0.9
"""A step has overshot if the slope along it has reversed to more than this fraction of its initial size."""


class Derivatives(NamedTuple):
    """A log-likelihood with its derivatives, all without the penalty.

    Attributes
    ----------
    log_likelihood : float or None
        None saves its cost: overshoot is then detected from the gradient.
    gradient : (p,)
    information : (p, p)
        The negative Hessian, or an estimate of it (Fisher scoring).
    """

    log_likelihood: float | None
    gradient: np.ndarray
    information: np.ndarray


class NewtonResult(NamedTuple):
    """The fitted coefficients, (p,), and the inverse of their penalised information, (p, p)."""

    coefficients: np.ndarray
    covariance: np.ndarray
    converged: bool


def maximize_likelihood(
    compute_derivatives: Callable[[np.ndarray], Derivatives],
    start: np.ndarray,
    penalty: np.ndarray,
    *,
    tolerance: float,
    max_evaluations: int = 1000,
    max_steps: int | None = None,
    slack: float = 0.0,
    update_penalty: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray] | None = None,
) -> NewtonResult:
    """Maximise log L(β) − Σ penalty · β² / 2 by Newton's method with step halving.

    A full step can overshoot when a group is rare or a feature has outliers.

    Parameters
    ----------
    compute_derivatives
        Evaluates log L at a coefficient vector.
    start, penalty : (p,)
    tolerance
        The final step is taken once the squared Newton decrement, gradient · step, is below this.
    max_evaluations, max_steps
        Limits on the calls of `compute_derivatives`, and on the accepted steps.
    slack
        The decrease of the objective that a step may cause, which allows for rounding error.
    update_penalty
        Maps (coefficients, penalty, covariance) to a new penalty after each step, and at least once.

    Returns
    -------
    NewtonResult
        Not converged if a limit was reached, or if the information is not positive definite.
    """
    coefficients, step, covariance = start, np.zeros_like(start), np.empty((0, 0))
    objective, decrement, step_count = -np.inf, np.inf, 0
    for _ in range(max_evaluations):
        trial = coefficients + step
        log_likelihood, gradient, information = compute_derivatives(trial)
        if log_likelihood is None:
            has_overshot = (gradient - penalty * trial) @ step < -OVERSHOOT_SLOPE_RATIO * decrement
        else:
            has_overshot = log_likelihood - penalty @ trial**2 / 2 < objective - slack
        if has_overshot:
            step, decrement = step / 2, decrement / 2
            continue
        coefficients = trial
        if step_count == max_steps:
            break
        if update_penalty and step_count:
            penalty = update_penalty(coefficients, penalty, covariance)
        if log_likelihood is not None:
            objective = log_likelihood - penalty @ coefficients**2 / 2
        gradient = gradient - penalty * coefficients
        covariance = np.linalg.inv(information + np.diag(penalty))
        step = covariance @ gradient
        decrement = gradient @ step
        if decrement < tolerance and (step_count or not update_penalty):
            return NewtonResult(coefficients + step, covariance, converged=bool(decrement >= -tolerance))
        step_count += 1
    return NewtonResult(coefficients, covariance, converged=False)
