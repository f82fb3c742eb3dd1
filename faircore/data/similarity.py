"""Edges between nodes with similar features, for data that has no edges."""

import numpy as np
lazy from scipy.spatial import KDTree

from faircore.data.schema import DataWarning
from faircore.stats.adjacency import canonicalize_edges
from faircore.stats.pca import compute_leading_subspace

MAX_KNN_DIMENSIONS = 12
MAX_EXACT_KNN_NODES = 5_000
KNN_TOLERANCE = 2.0
"""Above `MAX_EXACT_KNN_NODES`, a neighbour may be 1 + `KNN_TOLERANCE` times as far as the true one."""
JITTER_STD = 1e-4


def build_similarity_edges(
    features: np.ndarray, neighbour_count: int
) -> tuple[np.ndarray, list[DataWarning]]:
    """Return k-nearest-neighbour edges and, if there are any, a warning that they are not relationships."""
    edges = build_knn_edges(features, neighbour_count)
    message = (
        f"Each person is linked to the {neighbour_count} with the most similar columns. "
        "These links show similarity, not relationships, and make a score depend on who else is in the file."
    )
    return edges, [DataWarning(code="similarity_links", message=message)] if edges.size else []


def build_knn_edges(features: np.ndarray, neighbour_count: int) -> np.ndarray:
    """Join each node to its `neighbour_count` nearest neighbours, with a k-d tree and no n × n matrix."""
    node_count, feature_count = features.shape
    neighbour_count = min(neighbour_count, node_count - 1)
    if not (neighbour_count and feature_count):
        return np.empty((2, 0), np.int32)
    rng = np.random.default_rng(0)
    if feature_count > MAX_KNN_DIMENSIONS:
        features = features @ compute_leading_subspace(features, MAX_KNN_DIMENSIONS, rng)
    # Jitter breaks ties at random. Row order would create hubs, and is often sorted by outcome or group.
    points = features + JITTER_STD * rng.standard_normal(features.shape)
    tree = KDTree(points, leafsize=32, balanced_tree=False)
    tolerance = 0 if node_count <= MAX_EXACT_KNN_NODES else KNN_TOLERANCE
    # Querying in the order of `tree.indices` keeps the search in the CPU cache.
    _, neighbours = tree.query(points[tree.indices], k=neighbour_count + 1, eps=tolerance, workers=-1)
    return canonicalize_edges(np.repeat(tree.indices, neighbour_count), neighbours[:, 1:].ravel())


def build_radius_edges(points: np.ndarray, threshold: float) -> np.ndarray:
    """Join i to j if their similarity, 1 / (1 + distance), exceeds `threshold` times the maximum for i."""
    tree = KDTree(points)
    nearest_distance = tree.query(points, k=2)[0][:, 1]
    radius = (1 + nearest_distance) / threshold - 1 - 1e-9  # The inequality is strict.
    neighbours = tree.query_ball_point(points, radius)
    sources = np.repeat(np.arange(len(points)), list(map(len, neighbours)))
    return canonicalize_edges(sources, np.concatenate(neighbours))
