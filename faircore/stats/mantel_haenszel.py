"""Mantel–Haenszel analysis of a 2 × 2 × S table: two groups compared within each of S strata."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
lazy from scipy.special import chdtrc

from faircore.stats.contingency import Rate, RatePair
from faircore.stats.intervals import (
    UNDEFINED_INTERVAL,
    Interval,
    compute_log_wald_interval,
    compute_two_sided_p,
)


@dataclass(frozen=True, eq=False)
class StratifiedTables:
    """A 2 × 2 table for each stratum, in the textbook notation.

    Attributes
    ----------
    a, b : (S,)
        The group's selected and refused counts.
    c, d : (S,)
        The reference's selected and refused counts.
    """

    a: np.ndarray
    b: np.ndarray
    c: np.ndarray
    d: np.ndarray

    @classmethod
    def from_rates(cls, pairs: list[RatePair] | np.ndarray) -> Self:
        """Build the tables from each stratum's rates, (S, 2, 2). A stratum needs both groups to count."""
        counts = np.array(pairs, float).reshape(-1, 4)
        a, group_sizes, c, reference_sizes = counts[(counts[:, 1] > 0) & (counts[:, 3] > 0)].T
        return cls(a, group_sizes - a, c, reference_sizes - c)

    @cached_property
    def n(self) -> np.ndarray:
        """The size of each stratum."""
        return self.a + self.b + self.c + self.d

    @cached_property
    def _null_variances(self) -> np.ndarray:
        """The variance of one decision in each stratum, if the groups have the same rate."""
        return (self.a + self.c) * (self.b + self.d) / (self.n * np.maximum(self.n - 1, self.n / 2))

    @cached_property
    def _weights(self) -> np.ndarray:
        """The Mantel–Haenszel weights n₁ n₂ / n."""
        return (self.a + self.b) * (self.c + self.d) / self.n

    def compute_p_value(self) -> float:
        """Compute the p-value of the Cochran–Mantel–Haenszel test, with continuity correction."""
        variance = self._weights @ self._null_variances
        if not variance > 0:
            return math.nan
        deviation = np.sum((self.a * self.d - self.b * self.c) / self.n)
        return compute_two_sided_p(max(abs(deviation) - 0.5, 0) / math.sqrt(variance))

    def compute_z_scores(self) -> np.ndarray:
        """Compute each stratum's z statistic for equal rates, (S,). It is 0 where there is one decision."""
        deviations = (self.a * self.d - self.b * self.c) / self.n
        return deviations / np.sqrt(np.maximum(self._weights * self._null_variances, 1e-300))

    def compute_odds_ratio(self) -> Interval:
        """Compute the common odds ratio Σ (ad/n) / Σ (bc/n), with the Robins–Breslow–Greenland interval."""
        r, s = self.a * self.d / self.n, self.b * self.c / self.n
        numerator, denominator = r.sum(), s.sum()
        if not (numerator > 0 and denominator > 0):
            return Interval(0, math.nan, math.nan) if denominator > 0 else UNDEFINED_INTERVAL
        p = (self.a + self.d) / self.n
        variance = (p / numerator + (1 - p) / denominator) @ (r / numerator + s / denominator) / 2
        return compute_log_wald_interval(math.log(numerator / denominator), variance)

    def compute_standardized_rates(self) -> RatePair | None:
        """Standardise both groups' rates to the Mantel–Haenszel weights.

        Returns
        -------
        RatePair or None
            Rates whose ratio is the Mantel–Haenszel risk ratio, and whose totals are effective sample sizes.
            None if no stratum has both decisions.
        """
        if not self._weights @ self._null_variances > 0:
            return None
        total_weight = self._weights.sum()
        pooled = self._weights @ ((self.a + self.c) / self.n) / total_weight

        def standardize_rate(selected: np.ndarray, sizes: np.ndarray) -> Rate:
            rate = self._weights @ (selected / sizes) / total_weight
            scaled_variance = self._weights**2 @ (self._null_variances / sizes)
            effective_size = pooled * (1 - pooled) * total_weight**2 / scaled_variance
            return Rate(min(rate, 1) * effective_size, effective_size)

        return standardize_rate(self.a, self.a + self.b), standardize_rate(self.c, self.c + self.d)

    def compute_homogeneity_p_value(self) -> float:
        """Compute the p-value of the Breslow–Day test that all strata have the same odds ratio."""
        is_informative, odds_ratio = self._null_variances > 0, self.compute_odds_ratio().value
        if is_informative.sum() < 2 or not odds_ratio > 0:
            return math.nan
        a, n = self.a[is_informative], self.n[is_informative]
        group_sizes, selected = a + self.b[is_informative], a + self.c[is_informative]
        # The expected `a`, given the margins and the common odds ratio, is the root of a quadratic.
        linear_term = n + (odds_ratio - 1) * (group_sizes + selected)
        constant_term = odds_ratio * group_sizes * selected
        discriminant = linear_term**2 - 4 * (odds_ratio - 1) * constant_term
        expected = 2 * constant_term / (linear_term + np.sqrt(discriminant))
        cells = np.array(
            [expected, group_sizes - expected, selected - expected, n - group_sizes - selected + expected]
        )
        return float(chdtrc(len(a) - 1, np.sum((a - expected) ** 2 * np.sum(1 / cells, axis=0))))
