from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import silhouette_samples

from faircore.errors import CannotRun
from faircore.methods.baselines.ksmote import (
    add_synthetic_nodes,
    compute_silhouettes,
    find_categorical_features,
    fit_clusters,
    sample_synthetic_nodes,
)
from faircore.nn import backbones
from helpers.fitting import build_task, build_visible_graph, fit_estimator
from helpers.graphs import build_small_graph

RNG = np.random.default_rng(0)
BLOB = np.arange(400) // 200
FEATURES = (RNG.normal(size=(400, 4)) + 20 * BLOB[:, None]).astype(np.float32)
LABELS = ((np.arange(400) % 5 == 0) ^ BLOB).astype(np.int8)
CLUSTERS = fit_clusters(FEATURES, np.arange(400), seed=0)


def test_silhouettes_match_scikit_learn():
    clusters = np.r_[2, BLOB[1:]]
    np.testing.assert_allclose(
        compute_silhouettes(FEATURES, clusters), silhouette_samples(FEATURES, clusters), atol=1e-4
    )


def test_quarter_is_filtered_and_clusters_are_balanced():
    assert sorted(np.unique(BLOB[rows]).tolist() for rows in CLUSTERS) == [[0], [1]]
    assert sum(map(len, CLUSTERS)) == 300
    for rows in CLUSTERS:
        synthetic = sample_synthetic_nodes(FEATURES, LABELS, rows, [], 5, RNG)
        assert len(synthetic.labels) > len(rows) / 3
        assert np.r_[LABELS[rows], synthetic.labels].mean() == 0.5


def test_synthetic_nodes_interpolate_within_cluster():
    rows = CLUSTERS[0]
    synthetic = sample_synthetic_nodes(FEATURES, LABELS, rows, [], 5, RNG)
    assert np.isin(synthetic.parents, rows).all() and (LABELS[synthetic.parents] != synthetic.labels).any()
    for point, parent in zip(synthetic.features, FEATURES[synthetic.parents], strict=True):
        to_point, to_partner, direct = (
            np.linalg.norm(a - b, axis=-1)
            for a, b in ((parent, point), (point, FEATURES[rows]), (parent, FEATURES[rows]))
        )
        assert (to_point + to_partner - direct).min() < 1e-5


def test_categorical_features_stay_one_hot():
    features = np.column_stack([FEATURES, np.eye(3, dtype=np.float32)[RNG.integers(3, size=400)]])
    categories = find_categorical_features(features, (*"abcd", "job", "job", "job"))
    assert [columns.tolist() for columns in categories] == [[4, 5, 6]]
    synthetic = sample_synthetic_nodes(features, LABELS, CLUSTERS[0], categories, 5, RNG)
    assert (np.sort(synthetic.features[:, 4:]) == [0, 0, 1]).all()


@pytest.mark.parametrize("backbone", ["hops", "gcn"])
def test_synthetic_nodes_have_only_incoming_edges(backbone):
    graph = build_visible_graph(build_small_graph())
    task, network = build_task(graph), backbones.build_backbone(backbone, 4)
    synthetic = sample_synthetic_nodes(graph.features, graph.labels, graph.train[:41], [], 5, RNG)
    augmented = add_synthetic_nodes(task, graph.train, synthetic).inputs
    torch.testing.assert_close(network(augmented, task.all_nodes), network(task.inputs))
    assert len(synthetic.parents) > 0
    torch.testing.assert_close(augmented.x_sum[graph.node_count :], task.inputs.x_sum[synthetic.parents])


def test_pure_clusters_or_constant_features_raise_cannot_run():
    graph = build_visible_graph(
        replace(build_small_graph(400), features=FEATURES, labels=BLOB.astype(np.int8))
    )
    with pytest.raises(CannotRun, match="both outcomes"):
        fit_estimator(graph, "ksmote")
    with pytest.raises(CannotRun, match="same features"):
        fit_estimator(replace(graph, features=FEATURES * 0), "ksmote")
