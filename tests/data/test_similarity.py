"""k-nearest-neighbour edges."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from faircore.data import similarity


def find_exact_knn_edges(points, neighbour_count):
    neighbours = np.argsort(cdist(points, points))[:, 1 : neighbour_count + 1]
    return {
        tuple(sorted((source, target))) for source, row in enumerate(neighbours.tolist()) for target in row
    }


@pytest.mark.parametrize(("max_exact_nodes", "min_precision"), [(5000, 0.995), (0, 0.8)])
def test_knn_edges_agree_with_brute_force(monkeypatch, max_exact_nodes, min_precision):
    monkeypatch.setattr(similarity, "MAX_EXACT_KNN_NODES", max_exact_nodes)
    points = np.random.default_rng(0).normal(size=(800, 6)).astype(np.float32)
    edges = set(map(tuple, similarity.build_knn_edges(points, 5).T.tolist()))
    assert len(edges & find_exact_knn_edges(points, 5)) >= min_precision * len(edges) > 2000


def test_tied_distances_create_no_hubs_and_ignore_row_order():
    edges = similarity.build_knn_edges(np.zeros((1000, 3), np.float32), 5)
    assert np.bincount(edges.ravel()).max() < 20
    assert 0.4 < np.mean((edges[0] < 500) == (edges[1] < 500)) < 0.6
