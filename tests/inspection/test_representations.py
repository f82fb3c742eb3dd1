from types import SimpleNamespace

import numpy as np
import pytest

from faircore.inspection.profiles import FeatureProfile, compute_feature_profile
from faircore.inspection.representations import (
    ProbeTargets,
    compute_edge_similarity,
    compute_linear_cka,
    compute_prototype_shares,
    measure_channels,
    summarize_prototypes,
)
from faircore.reporting.text.models.inspection import describe_feature_profile, describe_readability

GROUPS = np.arange(600) % 2
TARGETS = ProbeTargets(GROUPS, ("North", "South"), np.arange(600) // 300, is_inferred=False)


def measure_synthetic_channels(gate, leak=0.0):
    """Encode the group in one dimension of channel 2, masked by `gate`, and in channel 1 by `leak`."""
    channels = np.random.default_rng(0).normal(size=(600, 2, 3))
    channels[:, :, 0] += np.outer(GROUPS, [leak, 4])
    activations = {
        "channels": channels,
        "gates": np.array([[1, 1, 1], [gate, 1, 1]]),
        "group_channel": np.array(1),
        "link_weights": np.array([[0.2, 0.8], [0.6, 0.4], [0.5, 0.5]]),
    }
    return measure_channels(activations, TARGETS, np.array([[0, 0, 1], [0, 1, -1]]))


@pytest.mark.parametrize(
    ("gate", "leak", "is_hidden_in_channel", "expected_tone"),
    [(0, 0, True, "clear"), (0.01, 0, False, "adverse"), (0, 4, True, "adverse")],
)
def test_only_a_zero_gate_hides_the_group(gate, leak, is_hidden_in_channel, expected_tone):
    metrics = measure_synthetic_channels(gate, leak)
    assert (metrics.after[1].group < 0.6) == is_hidden_in_channel
    assert describe_readability("the mask", metrics.joint_probes, TARGETS, {}).tone == expected_tone


def test_edge_similarity_is_zero_for_uniform_weights_and_ranks_features_by_its_range():
    features = np.array([[5.0, 0], [5, 0], [5, 1]])
    activations = {"links": np.array([[0, 0], [1, 2]]), "link_weights": np.array([[0.5, 0.9], [0.5, 0.1]])}
    similarities = compute_edge_similarity(features, activations)
    assert list(similarities) == [1, 0]
    assert np.allclose([*similarities.values()], [[0, 0.8], [0, 0]])


def test_within_group_shares_ignore_edges_with_an_unknown_endpoint():
    metrics = measure_synthetic_channels(0)
    assert metrics.within_group_weight_shares == pytest.approx([0.2 / 0.8, 0.8 / 1.2])
    assert metrics.within_group_edge_share == 0.5


def test_joint_probe_auc_is_at_least_that_of_any_channel():
    channels = np.random.default_rng(0).normal(size=(600, 8, 2))
    # A ring around a disc, which the seven noise channels hide from a nearest-neighbours probe.
    channels[:, 0] *= (0.2 + 3 * GROUPS)[:, None]
    activations = {
        "channels": channels,
        "gates": np.ones((8, 2)),
        "group_channel": 0,
        "link_weights": np.ones((1, 8)),
    }
    metrics = measure_channels(activations, TARGETS, np.zeros((2, 1), int))
    assert metrics.after[-1].group >= metrics.after[0].group > 0.95


def test_linear_cka_is_one_for_a_rotated_copy_and_zero_for_noise():
    channel, noise = np.random.default_rng(0).normal(size=(2, 2000, 3))
    cka = compute_linear_cka(np.stack([channel, 5 - 3 * channel[:, ::-1], noise], axis=1))
    assert cka[0] == pytest.approx([1, 1, 0], abs=0.01)


def test_prototype_shares_are_mean_assignments_by_group():
    targets = ProbeTargets(np.array([0, 0, 1, -1]), ("North", "South"), None, is_inferred=False)
    assignment = np.array([[1, 0], [0.5, 0.5], [0.1, 0.9], [1, 0]])
    assert np.allclose(compute_prototype_shares(assignment, targets), [[0.75, 0.25], [0.1, 0.9]])


def test_prototype_that_is_never_the_nearest_has_a_summary():
    weights = np.where(np.arange(200) < 40, 0.25, 0)
    activations = {"people": np.arange(200), "assignment": np.stack([1 - weights, weights], axis=1)}
    detail = SimpleNamespace(exhibits=activations, decisions=weights > 0)
    graph = SimpleNamespace(features=weights[:, None], feature_names=["income"])
    assert summarize_prototypes(graph, detail)[1] == (0.05, 1, FeatureProfile(higher=["income"], lower=[]))


def test_feature_profile_lists_only_significant_differences():
    features = np.random.default_rng(0).normal(size=(1000, 200))
    features[:30, :2] += [2, -2]
    names = ["income", "debt", *map(str, range(198))]
    shifted, unshifted = (
        compute_feature_profile(features, np.arange(start, start + 30), names) for start in (0, 30)
    )
    assert describe_feature_profile(shifted) == "Higher: income. Lower: debt."
    assert describe_feature_profile(unshifted) == "No column stands out."
