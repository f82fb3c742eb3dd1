"""Group probabilities derived from proxies such as surname and geography (BISG)."""

from dataclasses import dataclass

import numpy as np

from faircore.stats.logistic import sigmoid
from faircore.stats.newton import Derivatives, maximize_likelihood

PROBABILITY_CLIP = 1e-3
PENALTY_PER_ROW = 0.001
"""The ridge penalty on the log ratio of a group's share in the sample to its share in the reference tables.

It grows with n because more rows do not make the tables more accurate. Without it, their errors could empty
a group that has no distinctive names.
"""
MIN_LOG_LIKELIHOOD_GAIN = 0.01
"""A gain in log-likelihood per row that exceeds what regional differences in names would produce."""
MIN_PRESENCE_GAIN, MIN_PRESENCE_GAIN_PER_ROW = 3.0, 0.002
"""The gain in log-likelihood that shows a group's presence: a constant for chance, and a term for the errors
of the tables. Among White Florida voters, the absent Black group gains 0.001 per row."""
MAX_PRESENCE_ROWS = 10_000
MAX_INFORMATION_ROWS = 30_000
MAX_EVALUATIONS, TOLERANCE = 50, 1e-3


@dataclass(frozen=True, eq=False)
class GroupProxies:
    """What names, locations or external estimates imply about each row's group. Rows sum to 1.

    Attributes
    ----------
    probabilities : float32, (n, K)
        The posterior given every proxy. No recorded group enters it.
    geographic_prior : float32, (n, K) or None
        The prior before names are used: the group shares of the row's area, or of the whole population.
        None if the user supplied probabilities and no reference table.
    population_shares : float32, (K,) or None
        The group shares of the population that the reference tables describe.
    """

    probabilities: np.ndarray
    geographic_prior: np.ndarray | None = None
    population_shares: np.ndarray | None = None

    def take_rows(self, row_indices: np.ndarray) -> GroupProxies:
        """Return the proxies of `row_indices`."""
        prior = None if self.geographic_prior is None else self.geographic_prior[row_indices]
        return GroupProxies(self.probabilities[row_indices], prior, self.population_shares)

    def resize_groups(self, group_count: int) -> GroupProxies:
        """Return the proxies of the first `group_count` groups. An added group has probability 0."""
        selection = np.eye(self.probabilities.shape[1], group_count, dtype=np.float32)
        return GroupProxies(
            **{name: array @ selection for name, array in vars(self).items() if array is not None}
        )


def build_proxy_inputs(proxies: GroupProxies) -> np.ndarray:
    """Build inputs for `MembershipModel`: each group's log odds, (n, K), then any geographic prior."""
    probabilities = np.clip(proxies.probabilities, PROBABILITY_CLIP, 1 - PROBABILITY_CLIP)
    log_odds = np.log(probabilities / (1 - probabilities))
    return log_odds if proxies.geographic_prior is None else np.hstack([log_odds, proxies.geographic_prior])


def calibrate_probabilities(proxies: GroupProxies, controls: np.ndarray) -> np.ndarray:
    """Correct the proxy probabilities for prior shift between the reference tables and the sample.

    The likelihood of the names chooses among three explanations of the sample's group shares:

    1. Its areas differ from the population's, which needs no correction.
    2. Some groups are likelier to be sampled, which names and areas estimate together.
    3. Neither, if that is better by `MIN_LOG_LIKELIHOOD_GAIN`. The names alone then set the shares.

    The names then estimate how the shares vary with `controls`.

    Parameters
    ----------
    proxies : GroupProxies
    controls : (n, c)
        Standardised columns. c may be 0.

    Returns
    -------
    probabilities : (n, K)
    """
    posterior = proxies.probabilities.astype(float)
    prior = posterior.mean(axis=0)
    if proxies.geographic_prior is not None:
        prior, intercept = proxies.geographic_prior.astype(float), np.ones((1, 1))
        candidates = [np.ones(posterior.shape[1]), _fit_scales(posterior, prior, intercept)[0]]
        if proxies.population_shares is not None:
            candidates.append(_fit_scales(posterior, proxies.population_shares.astype(float), intercept)[0])
        log_likelihoods = [np.log(posterior @ scales / (prior @ scales)).mean() for scales in candidates]
        log_likelihoods[1] -= MIN_LOG_LIKELIHOOD_GAIN
        # Without names, every log-likelihood is 0 up to rounding error, and the first candidate is chosen.
        scales = candidates[np.argmax(np.round(log_likelihoods, 6))]
        posterior, prior = posterior * scales, prior * scales
    if controls.size:
        posterior = posterior * _fit_scales(posterior, prior, controls)
    return normalize_probabilities(posterior)[0]


def find_identified_groups(proxies: GroupProxies) -> np.ndarray:
    """Return a mask, (K,), of the groups whose presence the names show, given the areas.

    It is a likelihood-ratio test of each group's share against 0. An area's shares give every group some
    probability, even an absent one, and cannot separate a group's decisions from its area's, so without names
    no group passes. Probabilities with no geographic prior cannot be tested, and every group passes.
    """
    group_count = proxies.probabilities.shape[1]
    if proxies.geographic_prior is None:
        return np.ones(group_count, bool)
    subsample = slice(None, None, len(proxies.probabilities) // MAX_PRESENCE_ROWS + 1)
    posterior, prior = (
        np.maximum(array[subsample].astype(float), 1e-30)
        for array in (proxies.probabilities, proxies.geographic_prior)
    )

    def compute_log_likelihood(is_included: np.ndarray) -> float:
        numerator, denominator = posterior[:, is_included], prior[:, is_included]
        scales = _fit_scales(numerator, denominator, np.ones((1, 1)))[0]
        return np.log(numerator @ scales / (denominator @ scales)).sum()

    reduced = np.array(
        [compute_log_likelihood(is_included) for is_included in ~np.eye(group_count, dtype=bool)]
    )
    gains = compute_log_likelihood(np.ones(group_count, bool)) - reduced
    return gains > MIN_PRESENCE_GAIN + MIN_PRESENCE_GAIN_PER_ROW * len(posterior)


def _fit_scales(posterior: np.ndarray, prior: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Fit scales = exp(design · β) to maximise Π (posterior · scales) / (prior · scales).

    `design` is (n, c) or (1, c), and the scales are (n, K) or (1, K).
    """
    row_count, shape = len(posterior), (design.shape[1], posterior.shape[1])
    full_design = np.broadcast_to(design, (row_count, shape[0]))
    subsample = slice(None, None, row_count // MAX_INFORMATION_ROWS + 1)

    def compute_scales(coefficients: np.ndarray) -> np.ndarray:
        probabilities = sigmoid(design @ coefficients.reshape(shape))
        return probabilities / (1 - probabilities)

    def compute_derivatives(coefficients: np.ndarray) -> Derivatives:
        scales = compute_scales(coefficients)
        scaled_posterior, posterior_totals = normalize_probabilities(posterior * scales)
        scaled_prior, prior_totals = normalize_probabilities(prior * scales)
        residuals = scaled_posterior - scaled_prior
        scores = (full_design[subsample, :, None] * residuals[subsample, None, :]).reshape(
            -1, coefficients.size
        )
        return Derivatives(
            np.log(posterior_totals / prior_totals).sum(),
            (full_design.T @ residuals).ravel(),
            scores.T @ scores * (row_count / len(scores)),
        )

    start = np.zeros(shape).ravel()
    penalty = start + 1 + PENALTY_PER_ROW * row_count
    result = maximize_likelihood(
        compute_derivatives, start, penalty, tolerance=TOLERANCE, max_evaluations=MAX_EVALUATIONS
    )
    return compute_scales(result.coefficients)


def sum_last_axis(values: np.ndarray) -> np.ndarray:
    """Sum over the last axis. When it is short, this is several times faster than `ndarray.sum`."""
    return values @ np.ones(values.shape[-1])


def normalize_probabilities(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Divide `values` by their sums over the last axis, and return the quotients and the sums."""
    totals = sum_last_axis(values)
    return values / totals[..., None], totals
