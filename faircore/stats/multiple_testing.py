"""Control of the family-wise error rate."""

from collections.abc import Sequence
from functools import cache
from statistics import NormalDist

ALPHA = 0.05


@cache
def compute_critical_value(comparison_count: int = 1) -> float:
    """Compute the two-sided Bonferroni critical value, Φ⁻¹(1 − `ALPHA` / (2 · comparison_count))."""
    return NormalDist().inv_cdf(1 - ALPHA / 2 / max(comparison_count, 1))


Z95 = compute_critical_value()


def compute_holm_threshold(p_values: Sequence[float], test_count: int, alpha: float) -> float:
    """Compute the rejection threshold of Holm's step-down procedure.

    Parameters
    ----------
    p_values
        The p-values of some of the tests in the family. The other tests count as not rejected.
    test_count
        The size of the family.
    alpha
        The family-wise error rate.

    Returns
    -------
    float
        A test is significant if its p-value is at most this.
    """
    for p_value in sorted(p_values):
        if test_count <= 1 or p_value > alpha / test_count:
            break
        test_count -= 1
    return alpha / max(test_count, 1)
