import numpy as np
import pytest

from faircore.stats.newton import Derivatives, maximize_likelihood


def test_penalised_quadratic_has_closed_form_solution():
    information, mode, penalty = np.array([[2.0, 1], [1, 3]]), np.array([1.0, -2]), np.array([0.5, 4])

    def compute_derivatives(coefficients):
        error = mode - coefficients
        return Derivatives(-error @ information @ error / 2, information @ error, information)

    result = maximize_likelihood(compute_derivatives, np.zeros(2), penalty, tolerance=1e-9)
    expected_covariance = np.linalg.inv(information + np.diag(penalty))
    assert result.converged
    assert result.covariance == pytest.approx(expected_covariance)
    assert result.coefficients == pytest.approx(expected_covariance @ information @ mode)


@pytest.mark.parametrize("has_log_likelihood", [True, False])
def test_step_halving_converges_where_full_steps_diverge(has_log_likelihood):
    def compute_derivatives(x):
        """Differentiate −√(1 + x²), for which a full Newton step maps x to −x³."""
        root = np.sqrt(1 + x**2)
        return Derivatives(-root[0] if has_log_likelihood else None, -x / root, np.diag(root**-3))

    result = maximize_likelihood(compute_derivatives, np.array([3.0]), np.zeros(1), tolerance=1e-12)
    assert result.converged
    assert result.coefficients == pytest.approx([0], abs=1e-9)


@pytest.mark.parametrize(("limit", "expected"), [({"max_steps": 3}, 3), ({"max_evaluations": 3}, 2)])
def test_unbounded_likelihood_stops_at_limit_without_converging(limit, expected):
    result = maximize_likelihood(
        lambda x: Derivatives(x[0], np.ones(1), np.eye(1)), np.zeros(1), np.zeros(1), tolerance=1e-9, **limit
    )
    assert (result.converged, result.coefficients.tolist()) == (False, [expected])


def test_negative_information_is_not_converged():
    result = maximize_likelihood(
        lambda x: Derivatives(None, np.ones(1), -np.eye(1)), np.zeros(1), np.zeros(1), tolerance=1e-9
    )
    assert not result.converged
