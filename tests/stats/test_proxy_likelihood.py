from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from faircore.stats.aipw import AipwEstimate
from faircore.stats.proxies import GroupProxies
from faircore.stats.proxy_likelihood import (
    ProxyEstimate,
    estimate_by_likelihood,
    estimate_by_weighting,
    shrink_towards_proxies,
)
from helpers.audits import compute_gap_interval


def simulate_proxies(seed, population_size=8000, sampling_rates=(1, 1)):
    """Sample two groups at `sampling_rates` from a population for which the proxies are calibrated."""
    rng = np.random.default_rng(seed)
    area_shares = rng.beta(1, 2, population_size)
    is_member = rng.random(population_size) < area_shares
    name_signals = rng.normal(1.5 * (is_member - 0.5))
    probabilities = expit(np.log(area_shares / (1 - area_shares)) + 1.5 * name_signals)
    proxies = GroupProxies(
        np.column_stack([1 - probabilities, probabilities]),
        np.column_stack([1 - area_shares, area_shares]),
        np.array([2, 1]) / 3,
    )
    is_sampled = rng.random(population_size) < np.where(is_member, sampling_rates[1], sampling_rates[0])
    return proxies.take_rows(is_sampled), is_member[is_sampled], rng


def sample_decisions(rng, log_odds):
    return rng.random(len(log_odds)) < expit(log_odds)


def compute_true_gap(decisions, is_member):
    return decisions[is_member].mean() - decisions[~is_member].mean()


def test_weighting_estimator_matches_formula():
    proxies = GroupProxies(np.array([[0.75, 0.25], [0.5, 0.5]]))
    estimate = estimate_by_weighting(np.array([True, False]), proxies)
    assert estimate.sizes == pytest.approx([1.25, 0.75])
    assert estimate.rates == pytest.approx([0.6, 1 / 3])


@pytest.mark.parametrize("estimator", [estimate_by_weighting, estimate_by_likelihood])
def test_one_hot_proxies_give_recorded_gap(estimator):
    _, is_member, rng = simulate_proxies(0)
    decisions = sample_decisions(rng, -1.0 * is_member)
    estimate = estimator(decisions, GroupProxies(np.eye(2)[is_member.astype(int)]))
    assert compute_gap_interval(estimate).value == pytest.approx(compute_true_gap(decisions, is_member))
    assert estimate.compute_variance_inflation(1, 0) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("group_effect", "area_effect"), [(-1, 0), (0, -2), (0, 0)])
@pytest.mark.parametrize("sampling_rates", [(1, 1), (1, 0.3)])
def test_likelihood_estimator_is_unbiased_and_covers_true_gap(group_effect, area_effect, sampling_rates):
    errors, is_covered = [], []
    for seed in range(20):
        proxies, is_member, rng = simulate_proxies(seed, sampling_rates=sampling_rates)
        log_odds = 0.5 + group_effect * is_member + area_effect * proxies.geographic_prior[:, 1]
        decisions = sample_decisions(rng, log_odds)
        true_gap = compute_true_gap(decisions, is_member)
        value, low, high = compute_gap_interval(estimate_by_likelihood(decisions, proxies))
        errors.append(value - true_gap)
        is_covered.append(low < true_gap < high)
    assert abs(np.mean(errors)) < 0.02
    assert np.mean(is_covered) >= 0.9


def test_interval_is_wide_with_geography_as_only_proxy():
    proxies, is_member, rng = simulate_proxies(0)
    decisions = sample_decisions(rng, -1.0 * is_member)
    geography_only = replace(proxies, probabilities=proxies.geographic_prior)
    _, low, high = compute_gap_interval(estimate_by_likelihood(decisions, geography_only))
    weighted_gap = compute_gap_interval(estimate_by_weighting(decisions, proxies)).value
    assert low < compute_true_gap(decisions, is_member) < weighted_gap < high


def test_likelihood_weights_are_valid_conditional_on_controls():
    proxies, is_member, rng = simulate_proxies(0, 30_000)
    is_senior = rng.random(len(is_member)) < np.where(is_member, 0.2, 0.7)
    decisions = sample_decisions(rng, 2.0 * is_senior - 1)
    weights = estimate_by_likelihood(decisions, proxies, controls=is_senior[:, None]).weights
    for mask in (is_senior, ~is_senior):
        rates = decisions[mask] @ weights[mask] / weights[mask].sum(axis=0)
        assert rates[1] == pytest.approx(rates[0], abs=0.03)
        assert weights[mask, 1].mean() == pytest.approx(is_member[mask].mean(), abs=0.03)


def test_duplicated_rows_do_not_narrow_clustered_interval():
    proxies, is_member, rng = simulate_proxies(0)
    decisions = sample_decisions(rng, 0.0 * is_member)
    person_codes = np.tile(np.arange(len(is_member)), 2)
    original = estimate_by_likelihood(decisions, proxies)
    duplicated = estimate_by_likelihood(
        decisions[person_codes], proxies.take_rows(person_codes), person_codes
    )
    assert compute_gap_interval(duplicated) == pytest.approx(compute_gap_interval(original), abs=0.002)


@pytest.mark.parametrize("decision", [True, False])
def test_constant_decisions_have_zero_gap(decision):
    estimate = estimate_by_likelihood(np.full(200, decision), simulate_proxies(0, 200)[0])
    assert compute_gap_interval(estimate).value == pytest.approx(0, abs=1e-9)


def test_shrinkage_is_limited_to_a_third_of_a_standard_error():
    covariance = 900 * np.array([[1, -1], [-1, 1]])
    estimate = AipwEstimate(np.full((2, 2), 50), np.full((2, 2), 450.0), np.array([covariance, covariance]))
    precise = ProxyEstimate(np.full(2, 1000), np.array([0.9, 0.1]), np.zeros((2, 2)), np.empty((0, 2)))
    shrunk = shrink_towards_proxies(estimate, precise)
    assert shrunk.get_rate(0).value == pytest.approx(0.5 + np.sqrt(2 * 900 / 4) / 1000 / 3)
    assert shrunk.imputed.sum(axis=0) == pytest.approx(estimate.imputed.sum(axis=0))
    imprecise = replace(precise, covariance=np.eye(2))
    assert shrink_towards_proxies(estimate, imprecise).get_rate(0).value == pytest.approx(0.5, abs=0.001)
