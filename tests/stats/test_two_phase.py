import numpy as np
import pytest
from scipy.special import expit, logit

from faircore.stats.contingency import UNKNOWN
from faircore.stats.two_phase import (
    MAX_UNDETECTED_TILT,
    TwoPhaseEstimator,
    calibrate_membership,
    compute_decline_tilts,
)


def build_estimator(decisions, groups, answers, probabilities, membership):
    decisions, membership = np.array(decisions, bool), np.array(membership, float)
    return TwoPhaseEstimator(
        decisions,
        np.full(len(decisions), UNKNOWN),
        np.array(groups),
        np.array(answers),
        np.array(probabilities, float),
        np.column_stack([1 - membership, membership]),
    )


def count_groups(estimator):
    estimate = estimator.estimate_measures()["dp_gap"]
    return estimate.recorded + estimate.imputed


def test_counts_match_hand_worked_values():
    # Among eight missing refusals, the two answers have weights 1 / 0.5 and 1 / (1 / 6), which sum to eight.
    estimator = build_estimator(
        decisions=[1, 0] + [0] * 8,
        groups=[0, 1] + [UNKNOWN] * 8,
        answers=[UNKNOWN] * 2 + [1, 0] + [UNKNOWN] * 6,
        probabilities=[0, 0, 0.5, 1 / 6] + [0] * 6,
        membership=[0.5] * 4 + [0.6] * 6,
    )
    refused_in_group_1 = 1 + (2 * 0.5 + 6 * 0.6) + 2 * (1 - 0.5) + 6 * (0 - 0.5)
    assert count_groups(estimator) == pytest.approx(
        np.array([[9 - refused_in_group_1, 1], [refused_in_group_1, 0]])
    )
    assert estimator.estimate_measures()["dp_gap"].sizes.tolist() == [2, 2]


def test_census_gives_exact_counts_with_no_variance():
    rng = np.random.default_rng(0)
    decisions, truth = rng.random(50) < 0.5, rng.integers(2, size=50)
    estimator = build_estimator(decisions, [UNKNOWN] * 50, truth, [1] * 50, rng.random(50))
    assert count_groups(estimator).ravel() == pytest.approx(np.bincount(2 * truth + decisions))
    assert estimator.estimate_measures()["dp_gap"].covariance == pytest.approx(0)


def test_estimate_is_unbiased_with_matching_variance_under_a_wrong_model():
    rng, size = np.random.default_rng(1), 3000
    decisions, hint = rng.random(size) < 0.4, rng.normal(size=size)
    truth, wrong = (rng.random(size) < expit(hint - decisions)).astype(int), expit(-2 * hint)
    probabilities = 0.03 + 0.3 * np.sqrt(wrong * (1 - wrong))
    errors, variances = [], []
    for _ in range(300):
        is_asked = rng.random(size) < probabilities
        estimator = build_estimator(
            decisions, [UNKNOWN] * size, np.where(is_asked, truth, UNKNOWN), probabilities * is_asked, wrong
        )
        errors.append(count_groups(estimator)[1, 0] - truth[~decisions].sum())
        variances.append(estimator.estimate_measures()["dp_gap"].covariance[0, 1, 1])
    assert abs(np.mean(errors)) < 3 * np.std(errors) / np.sqrt(len(errors))
    assert np.mean(variances) / np.var(errors) == pytest.approx(1, abs=0.2)


def test_calibration_recovers_a_reversed_model_and_a_shift():
    rng, size = np.random.default_rng(2), 3000
    decisions, model = rng.random(size) < 0.5, expit(rng.normal(size=size))
    expected = expit(-logit(model) + 1.5 * ~decisions)
    answers, is_allowed = (rng.random(size) < expected).astype(int), np.ones((size, 2), bool)
    is_allowed[0, 1], answers[0] = False, UNKNOWN
    calibrated = calibrate_membership([np.column_stack([1 - model, model])], is_allowed, decisions, answers)
    assert calibrated[0].tolist() == [1, 0]
    assert np.abs(calibrated[1:, 1] - expected[1:]).mean() < 0.02


def test_tilt_covers_a_significant_excess_and_is_capped_otherwise():
    shares = np.array([[0.9, 0.9], [0.1, 0.1]])
    answered, declined = np.array([999.5, 999.5]), np.array([1999.5, 999.5])
    # The refused decline at twice the odds, so a tenth of them would need 1 + 1 / 0.1 times the others' odds.
    tilts = compute_decline_tilts(answered, declined, shares, 1)
    assert tilts[1, 0] == pytest.approx(11) and tilts[:, 1].tolist() == [1, 1]
    assert compute_decline_tilts(np.array([9, 9]), np.array([3, 3]), shares, 1)[1, 0] == MAX_UNDETECTED_TILT
    assert np.all(compute_decline_tilts(answered, np.zeros(2), shares, 1) == 1)
    assert np.all(compute_decline_tilts(answered, declined, shares, 0) == 1)
