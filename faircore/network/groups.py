"""Every person's weight for each group, and means under those weights."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from faircore.audit.inputs import AuditInput
from faircore.audit.results import Range
from faircore.audit.sample import GroupedSample, build_grouped_samples
from faircore.stats.adjacency import normalize_rows
from faircore.stats.contingency import UNKNOWN
from faircore.stats.membership_model import MAX_TRAINING_ROWS
from faircore.stats.multiple_testing import Z95
from faircore.stats.pca import compute_principal_axes
from faircore.stats.proxy_likelihood import estimate_by_likelihood

MAX_PROXY_CONTROLS = 8


class GroupWeights(NamedTuple):
    """Unbiased estimates of the group indicators. Each array is (n, K).

    Attributes
    ----------
    weights
        One-hot if every group is recorded. Rows sum to 1, and a weight can be negative.
    link_terms
        The part of `weights` that comes from the membership model. That model reads neighbours' groups, so
        the errors of two linked people correlate, and `link_terms[i] * link_terms[j]` is an unbiased
        estimate of the resulting bias in `weights[i] * weights[j]`.
    probabilities
        The posterior, given the decision too.
    """

    weights: np.ndarray
    link_terms: np.ndarray
    probabilities: np.ndarray

    def sum_pairs(self, matrix: sparse.csr_array) -> np.ndarray:
        """Estimate Sᵀ · `matrix` · S, (K, K), where S holds the true group indicators."""
        bias = self.link_terms.T @ (matrix @ self.link_terms) if self.link_terms.any() else 0
        return self.weights.T @ (matrix @ self.weights) - bias

    def impute_groups(self) -> np.ndarray:
        """Draw each person's group from `probabilities`, for the steps that need a single group."""
        draws = np.random.default_rng(0).random((len(self.probabilities), 1))
        return np.sum(self.probabilities.cumsum(axis=1)[:, :-1] < draws, axis=1)


@dataclass(frozen=True, eq=False)
class LinkedSample:
    """The group `weights`, (r, K), of some people, and the `adjacency` matrix among them, (r, r)."""

    weights: np.ndarray
    adjacency: sparse.csr_array

    def compute_mean(self, values: np.ndarray, group: int) -> tuple[float, np.ndarray]:
        """Return a group's mean of `values`, (r,), and each person's influence on it."""
        shares = self.weights[:, group] / self.weights[:, group].sum()
        mean = shares @ values
        return mean, shares * (values - mean)

    def compute_gap(self, values: np.ndarray, pair: tuple[int, int]) -> tuple[float, np.ndarray]:
        """Return the first group's mean minus the second's, and each person's influence on it."""
        (first, first_influences), (second, second_influences) = (
            self.compute_mean(values, group) for group in pair
        )
        return first - second, first_influences - second_influences

    def build_range(self, value: float, influences: np.ndarray, extra_variance: float = 0) -> Range:
        """Return a Wald interval whose variance adds any positive covariance between linked people."""
        covariance = influences @ (self.adjacency @ influences)
        return build_wald_range(value, influences @ influences + max(covariance, 0) + extra_variance)


def build_wald_range(value: float, variance: float) -> Range:
    """Return the 95% Wald interval."""
    margin = Z95 * variance**0.5
    return Range(value=value, low=value - margin, high=value + margin)


def estimate_group_weights(audit_input: AuditInput, adjacency: sparse.csr_array) -> GroupWeights:
    """Return the audit's weights, extended to the people who are not audited but are someone's neighbour."""
    graph = audit_input.graph
    one_hot = np.eye(len(graph.group_names) + 1, len(graph.group_names))[graph.groups]
    result = GroupWeights(one_hot, np.zeros_like(one_hot), one_hot.copy())
    if np.all(graph.groups != UNKNOWN):
        return result
    audited = build_grouped_samples(audit_input.shuffle_rows())[0]
    if audited.proxies:
        return _estimate_from_proxies(audit_input, adjacency)
    row_order = audited.audit_input.row_order
    assert row_order is not None
    other_rows = row_order[~np.isin(row_order, audit_input.row_indices)]
    others = replace(audited, audit_input=replace(audited.audit_input, row_indices=other_rows))
    for sample in (audited, others):
        if np.any(sample.groups == UNKNOWN):
            for array, values in zip(result, _estimate_from_records(sample), strict=True):
                array[sample.audit_input.row_indices] = values
    return result


def _estimate_from_proxies(audit_input: AuditInput, adjacency: sparse.csr_array) -> GroupWeights:
    """Assume that, given a person's group, their proxies are independent of everything else."""
    graph = audit_input.graph
    assert graph.proxies is not None
    probabilities = graph.proxies.probabilities.astype(float)
    # E[p | S] = S · confusion if p is calibrated, so the inverse removes the attenuation.
    confusion = probabilities.T @ probabilities / np.maximum(probabilities.sum(axis=0), 1e-9)[:, None]
    weights, features = probabilities @ np.linalg.pinv(confusion), graph.features
    if features.shape[1] > MAX_PROXY_CONTROLS:
        features = features @ compute_principal_axes(features[:MAX_TRAINING_ROWS], MAX_PROXY_CONTROLS)
    neighbour_means = normalize_rows(adjacency) @ np.hstack([features, probabilities[:, 1:]])
    controls = np.hstack([features, neighbour_means])
    posterior = estimate_by_likelihood(audit_input.decisions, graph.proxies, controls=controls).weights
    return GroupWeights(weights, np.zeros_like(weights), posterior)


def _estimate_from_records(sample: GroupedSample) -> GroupWeights:
    probabilities = sample.infer_probabilities().astype(float)
    is_recorded = sample.groups != UNKNOWN
    probabilities[is_recorded] = np.eye(probabilities.shape[1])[sample.groups[is_recorded]]
    if (estimator := sample.aipw_estimator) is None:
        return GroupWeights(probabilities, np.zeros_like(probabilities), probabilities)
    if sample.answers is not None:
        # Few linked pairs both answer, so the bias is negligible and its estimate is mostly noise.
        return GroupWeights(estimator.weights, np.zeros_like(probabilities), probabilities)
    marginal = np.tile(estimator.membership.mean(axis=0), (len(probabilities), 1))
    link_terms = estimator.weights - replace(estimator, membership=marginal).weights
    return GroupWeights(estimator.weights, link_terms, probabilities)
