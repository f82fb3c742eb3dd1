"""Group selection rates estimated from proxies (BISG probabilities), without recorded groups.

The weighting estimator assumes that the decision is independent of the group given the proxies, and can miss
half of a gap. The likelihood estimator assumes that it is independent of the name given the group and area:

    P(selected | proxies) = Σ_g p_g · σ(a_g + b · geographic_prior)

Its rates are weighted by the posterior given the decision too, after BIRDiE (McCartan and others).
"""

from dataclasses import dataclass, replace

import numpy as np

from faircore.stats.aipw import MAX_TRANSLATION, AipwEstimate
from faircore.stats.contingency import Rate, RatePair, sum_by_code
from faircore.stats.intervals import Interval
from faircore.stats.logistic import compute_smoothed_log_odds, sigmoid
from faircore.stats.multiple_testing import Z95
from faircore.stats.newton import Derivatives, maximize_likelihood
from faircore.stats.proxies import (
    MAX_EVALUATIONS,
    TOLERANCE,
    GroupProxies,
    calibrate_probabilities,
    normalize_probabilities,
    sum_last_axis,
)

GROUP_PRIOR_STD, SLOPE_PRIOR_STD, INTERCEPT_PRIOR_STD = 1.5, 3.0, 100.0
"""Normal priors on the log odds of the decision. They keep a group that the proxies cannot identify close to
the others, with a wide interval."""
TABLE_ERROR_FRACTION = 1 / 3
"""The difference between the two estimators depends on how well the reference tables fit the sample, so this
fraction of it counts as an additional standard error. It was tuned on the Florida voter data."""


@dataclass(frozen=True, eq=False)
class ProxyEstimate:
    """Group sizes and selection rates, estimated from proxies.

    Attributes
    ----------
    sizes, rates : (K,)
    covariance : (K, K)
        The covariance of `rates`.
    weights : (n, K)
        Each row's weight for each group.
    is_identified : bool, (K,) or None
        The result of `find_identified_groups`, if it was run.
    """

    sizes: np.ndarray
    rates: np.ndarray
    covariance: np.ndarray
    weights: np.ndarray
    is_identified: np.ndarray | None = None

    def get_rate(self, group: int) -> Rate:
        """Return a group's estimated counts."""
        return Rate(float(self.rates[group] * self.sizes[group]), float(self.sizes[group]))

    def compute_rate_interval(self, group: int) -> Interval:
        """Compute the 95% Wald interval of a group's rate. It is not clipped to [0, 1]."""
        rate, margin = self.rates[group], Z95 * self.covariance[group, group] ** 0.5
        return Interval(rate, rate - margin, rate + margin)

    def compute_effective_rates(self, group: int, reference: int, weight: float = 1.0) -> RatePair:
        """Scale both rates to effective sizes that keep the variance of group − `weight` · reference."""
        pair, contrast = [group, reference], np.array([1, -weight])
        covariance = self.covariance[np.ix_(pair, pair)]
        variances = np.diag(covariance)
        correlation_factor = contrast @ covariance @ contrast / max(contrast**2 @ variances, 1e-300)
        # An estimate from proxies is never more precise than one from recorded groups.
        inflation = np.maximum(
            variances * correlation_factor / self._compute_binomial_variances(pair), 1
        ).tolist()
        return self.get_rate(group).scale(1 / inflation[0]), self.get_rate(reference).scale(1 / inflation[1])

    def compute_variance_inflation(self, group: int, reference: int) -> float:
        """Compute the gap's variance divided by its variance with every group recorded, at least 1."""
        pair, contrast = [group, reference], np.array([1, -1])
        variance = contrast @ self.covariance[np.ix_(pair, pair)] @ contrast
        return max(float(variance / self._compute_binomial_variances(pair).sum()), 1)

    def _compute_binomial_variances(self, groups: list[int]) -> np.ndarray:
        sizes = self.sizes[groups]
        smoothed = (self.rates[groups] * sizes + 1) / (sizes + 2)
        return smoothed * (1 - smoothed) / sizes


def estimate_by_weighting(
    decisions: np.ndarray, proxies: GroupProxies, person_codes: np.ndarray | None = None
) -> ProxyEstimate:
    """Estimate rates by the conventional BISG weighting, Σ_i p_ig y_i / Σ_i p_ig.

    Parameters
    ----------
    decisions : bool, (n,)
    proxies : GroupProxies
    person_codes : (n,), optional
        Cluster codes from 0, if a person can have several rows.
    """
    sizes, rates, influences = _compute_weighted_rates(decisions, proxies.probabilities)
    return ProxyEstimate(sizes, rates, _compute_covariance(influences, person_codes), proxies.probabilities)


def estimate_by_likelihood(
    decisions: np.ndarray,
    proxies: GroupProxies,
    person_codes: np.ndarray | None = None,
    controls: np.ndarray | None = None,
) -> ProxyEstimate:
    """Estimate rates from the mixture likelihood in the module's docstring.

    The covariance adds the sandwich estimate, the prior's contribution and the reference tables' error.

    Parameters
    ----------
    decisions : bool, (n,)
    proxies : GroupProxies
    person_codes : (n,), optional
        Cluster codes from 0, if a person can have several rows.
    controls : (n, c), optional
        Covariates of the model, so that the weights are also valid conditional on them.
    """
    covariates = np.empty((len(decisions), 0)) if controls is None else _standardize_columns(controls)
    probabilities = calibrate_probabilities(proxies, covariates)
    if (prior := proxies.geographic_prior) is not None:
        covariates = np.hstack([covariates, prior - prior.mean(axis=0, dtype=float)])
    model = _DecisionMixture(probabilities, covariates, decisions.astype(float))
    sizes, rates, direct_influences = _compute_weighted_rates(decisions, model.posterior)
    indirect_influences, prior_covariance = model.propagate_fit_error(direct_influences)
    sandwich = _compute_covariance(direct_influences + indirect_influences, person_codes)
    table_error = TABLE_ERROR_FRACTION * (rates - _compute_weighted_rates(decisions, probabilities)[1])
    covariance = sandwich + prior_covariance + np.outer(table_error, table_error)
    return ProxyEstimate(sizes, rates, covariance, model.posterior)


def shrink_towards_proxies(
    estimate: AipwEstimate, proxy_estimate: ProxyEstimate, share: float = 1.0
) -> AipwEstimate:
    """Shrink an AIPW estimate's rates towards the proxy likelihood's, by inverse-variance weighting.

    The two estimates have different sources of error. The likelihood needs assumptions that AIPW does not,
    so the shift is limited and the covariance is unchanged.

    Parameters
    ----------
    estimate : AipwEstimate
    proxy_estimate : ProxyEstimate
    share : float
        Each rate's shift is limited to `share` · `MAX_TRANSLATION` standard errors.

    Returns
    -------
    AipwEstimate
        `estimate` itself if shrinkage would make a count negative.
    """
    counts = estimate.recorded + estimate.imputed
    sizes = np.maximum(counts.sum(axis=1), 1)
    rates = counts[:, 1] / sizes
    refused_variances, selected_variances = np.diagonal(estimate.covariance, axis1=1, axis2=2)
    variances = (rates**2 * refused_variances + (1 - rates) ** 2 * selected_variances) / sizes**2 + 1e-12
    shrinkage = variances / (variances + np.diag(proxy_estimate.covariance))
    max_shifts = share * MAX_TRANSLATION * np.sqrt(variances)
    count_shifts = sizes * np.clip(shrinkage * (proxy_estimate.rates - rates), -max_shifts, max_shifts)
    # Each decision's total is fixed, so the net shift is removed in proportion to each group's variance.
    count_variances = variances * sizes**2
    count_shifts -= count_shifts.sum() * count_variances / count_variances.sum()
    imputed = estimate.imputed + np.outer(count_shifts, [-1, 1])
    return replace(estimate, imputed=imputed) if imputed.min() >= 0 else estimate


class _DecisionMixture:
    """P(selected) = Σ_g p_g · σ(effect_g + intercept + slopes · covariates), fitted by Fisher scoring.

    Attributes
    ----------
    posterior : (n, K)
        Each row's group probabilities given its decision too.
    """

    def __init__(self, probabilities: np.ndarray, covariates: np.ndarray, selected: np.ndarray) -> None:
        self._probabilities, self._selected = probabilities, selected
        self._design = np.column_stack([np.ones(len(probabilities)), covariates])
        group_count = probabilities.shape[1]
        prior_stds = (
            [GROUP_PRIOR_STD] * group_count + [INTERCEPT_PRIOR_STD] + [SLOPE_PRIOR_STD] * covariates.shape[1]
        )
        self._penalty = np.array(prior_stds) ** -2
        start = np.zeros(len(prior_stds))
        start[group_count] = compute_smoothed_log_odds(selected)
        coefficients, self._covariance, _ = maximize_likelihood(
            self._compute_derivatives,
            start,
            self._penalty,
            tolerance=TOLERANCE,
            max_evaluations=MAX_EVALUATIONS,
        )
        self.posterior, self._residuals, _ = self._compute_posterior(coefficients)

    def propagate_fit_error(self, direct_influences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Propagate the coefficients' error to the rates by the delta method.

        Parameters
        ----------
        direct_influences : (n, K)
            Each row's influence on the rates, with the posterior held fixed.

        Returns
        -------
        indirect_influences : (n, K)
            Each row's influence on the rates through the coefficients.
        prior_covariance : (K, K)
            The covariance of the rates that is due to the prior.
        """
        scores = self._compute_scores(self.posterior * self._residuals)
        # d posterior_g / d log_odds_h = posterior_g · (1[g = h] · residual_g − posterior_h · residual_h)
        diagonal_terms = direct_influences * self._residuals
        jacobian = np.hstack([np.diag(diagonal_terms.sum(axis=0)), diagonal_terms.T @ self._design])
        sensitivity = self._covariance @ (jacobian - direct_influences.T @ scores).T
        return scores @ sensitivity, (sensitivity.T * self._penalty) @ sensitivity

    def _compute_posterior(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the posterior and each group's residual, both (n, K), and each row's likelihood, (n,)."""
        effects, slopes = np.split(coefficients, [self._probabilities.shape[1]])
        residuals = self._selected[:, None] - sigmoid((self._design @ slopes)[:, None] + effects)
        posterior, likelihoods = normalize_probabilities(self._probabilities * (1 - np.abs(residuals)))
        return posterior, residuals, likelihoods

    def _compute_derivatives(self, coefficients: np.ndarray) -> Derivatives:
        posterior, residuals, likelihoods = self._compute_posterior(coefficients)
        scores = self._compute_scores(posterior * residuals)
        # For a binary outcome, this is the expected outer product of the scores.
        information = (scores.T * (likelihoods / (1 - likelihoods))) @ scores
        return Derivatives(np.log(likelihoods).sum(), scores.sum(axis=0), information)

    def _compute_scores(self, effect_scores: np.ndarray) -> np.ndarray:
        """Extend the scores of the group effects, (n, K), to all the coefficients."""
        return np.hstack([effect_scores, self._design * sum_last_axis(effect_scores)[:, None]])


def _compute_weighted_rates(
    decisions: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each group's size and rate, both (K,), and each row's influence on the rates, (n, K)."""
    sizes = np.maximum(np.ones(len(weights)) @ weights, 1e-9)
    rates = np.minimum(decisions.astype(float) @ weights / sizes, 1)
    return sizes, rates, weights * (decisions[:, None] - rates) / sizes


def _standardize_columns(columns: np.ndarray) -> np.ndarray:
    """Centre each column, and scale it to unit variance unless it is binary or constant."""
    stds = columns.std(axis=0, dtype=float)
    is_unscaled = np.isin(columns, (0, 1)).all(axis=0) | (stds == 0)
    return (columns - columns.mean(axis=0, dtype=float)) / np.where(is_unscaled, 1, stds)


def _compute_covariance(influences: np.ndarray, person_codes: np.ndarray | None) -> np.ndarray:
    """Compute the sandwich covariance of `influences`, (n, K), clustered by `person_codes` if given."""
    if person_codes is not None:
        influences = sum_by_code(person_codes, influences)
    return influences.T @ influences
