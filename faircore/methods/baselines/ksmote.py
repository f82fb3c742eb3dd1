"""KSMOTE, or fair class balancing: SMOTE oversampling within k-means clusters."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_chunked
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import minmax_scale

from faircore.errors import CannotRun
from faircore.methods.network_estimator import NetworkEstimator
from faircore.methods.task import Task
from faircore.nn.inputs import Adjacency, GraphInputs, to_numpy

MAX_CLUSTERS, FILTERED_FRACTION = 9, 0.25
MAX_LANDMARKS = 2000
"""The number of points to which clusters are fitted, and against which silhouettes are measured."""
MAX_BLOCK_SIZE = 10_000
"""A larger cluster is oversampled in random blocks, because the neighbor search takes quadratic time."""


class SyntheticNodes(NamedTuple):
    """Oversampled nodes. `parents` holds the index of the node whose incoming edges each one copies."""

    features: np.ndarray
    labels: np.ndarray
    parents: np.ndarray


class Ksmote(NetworkEstimator):
    """KSMOTE (Yan, Kao and Ferrara, CIKM 2020).

    Training nodes are clustered, those with the lowest silhouettes are dropped, and SMOTE-NC balances the
    labels in each cluster. The backbone is trained on the result. It reads no groups.

    Parameters
    ----------
    settings
        `strength` is SMOTE's number of neighbors k.

    Notes
    -----
    Departures: a synthetic node receives messages from its parent's neighbors and sends none. Distances use
    standardized features, and large inputs are limited by `MAX_LANDMARKS` and `MAX_BLOCK_SIZE`.
    """

    def learn(self, task: Task) -> None:
        graph, x = task.graph, to_numpy(task.inputs.x)
        task.reporter("Clustering people")(0)
        x_without_trees = to_numpy(task.without_trees.inputs.x)
        clusters = task.stage(
            "ksmote", lambda: fit_clusters(x_without_trees, graph.train, self.settings.seed)
        )
        mixed_clusters = [rows for rows in clusters if np.ptp(graph.labels[rows])]
        if not mixed_clusters:
            raise CannotRun("KSMOTE found no cluster that holds both outcomes, so it has nothing to balance.")
        uses_pca = task.preprocessor.basis.size > 0
        categories = [] if uses_pca else find_categorical_features(x_without_trees, graph.feature_sources)
        rng, k = np.random.default_rng(self.settings.seed), round(self.settings.strength)
        batches = [
            sample_synthetic_nodes(x, graph.labels, block, categories, k, rng)
            for rows in mixed_clusters
            for block in _split_blocks(rows, graph.labels)
        ]
        synthetic = SyntheticNodes(*map(np.concatenate, zip(*batches, strict=True)))
        add_synthetic_nodes(task, np.concatenate(mixed_clusters), synthetic).fit_targets(self.network_)


def fit_clusters(x: np.ndarray, rows: np.ndarray, seed: int) -> list[np.ndarray]:
    """Cluster `rows` by k-means, and return each cluster's indices without the lowest silhouettes."""
    rows = np.random.default_rng(seed).permutation(rows)
    points = minmax_scale(x[rows])
    landmarks = points[:MAX_LANDMARKS]
    max_count = min(MAX_CLUSTERS, len(np.unique(landmarks, axis=0)), len(landmarks) - 1)
    if max_count < 2:
        raise CannotRun(
            "KSMOTE cannot form clusters, because the training people all have the same features."
        )
    models = [KMeans(count, random_state=seed).fit(landmarks) for count in range(2, max_count + 1)]
    best_model = max(models, key=lambda model: compute_silhouettes(landmarks, model.labels_).mean())
    clusters = best_model.predict(points)
    silhouettes = compute_silhouettes(points, clusters)
    is_core = silhouettes > np.quantile(silhouettes, FILTERED_FRACTION)
    return [rows[is_core & (clusters == cluster)] for cluster in np.unique(clusters[is_core])]


def compute_silhouettes(points: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Return each point's silhouette against the first `MAX_LANDMARKS` points. Exact up to that size."""
    is_member = clusters[:, None] == np.unique(clusters[:MAX_LANDMARKS])
    one_hot = is_member[:MAX_LANDMARKS].astype(points.dtype)
    chunks = pairwise_distances_chunked(points, points[:MAX_LANDMARKS], working_memory=8)
    sizes = np.tile(one_hot.sum(axis=0), (len(points), 1))
    sizes[:MAX_LANDMARKS] -= one_hot
    mean_distances = np.concatenate([distances @ one_hot for distances in chunks]) / np.maximum(sizes, 1)
    intra, inter = mean_distances[is_member], np.where(is_member, np.inf, mean_distances).min(axis=1)
    return np.where(sizes[is_member] > 0, (inter - intra) / np.maximum(intra, inter).clip(1e-12), 0)


def find_categorical_features(x: np.ndarray, feature_sources: tuple[str, ...]) -> list[np.ndarray]:
    """Return the indices of the binary features of each source column that has any."""
    is_binary = ((x == x.min(axis=0)) | (x == x.max(axis=0))).all(axis=0)
    sources = np.array(feature_sources)
    return [np.flatnonzero(is_binary & (sources == name)) for name in np.unique(sources[is_binary])]


def sample_synthetic_nodes(
    x: np.ndarray,
    y: np.ndarray,
    rows: np.ndarray,
    categories: list[np.ndarray],
    k: int,
    rng: np.random.Generator,
) -> SyntheticNodes:
    """Oversample the minority label among `rows` with SMOTE-NC, until both labels are equally frequent.

    Parents are drawn from the minority nodes and their `k` nearest neighbors of either label. Numeric
    features are interpolated, and each of `categories` takes its mode among the parent's neighbors.
    """
    counts = np.bincount(y[rows], minlength=2)
    minority_label, deficit = counts.argmin(), np.ptp(counts)
    minority = rows[y[rows] == minority_label]
    if not len(minority):
        return SyntheticNodes(x[:0], y[:0], rows[:0])
    pool = np.union1d(minority, _find_neighbors(x, minority, rows, k))
    draws = rng.integers(len(pool), size=deficit)
    # Each node is its own nearest neighbor, which is dropped unless the pool has no other.
    neighbors = _find_neighbors(x, pool, pool, k + 1)[draws, min(1, len(pool) - 1) :]
    parents, index = pool[draws], np.arange(deficit)
    partners = neighbors[index, rng.integers(neighbors.shape[1], size=deficit)]
    features = x[parents] + rng.random((deficit, 1), np.float32) * (x[partners] - x[parents])
    for columns in categories:
        values = x[neighbors[:, :, None], columns]
        codes = values @ np.arange(1, len(columns) + 1)
        features[:, columns] = values[index, (codes[:, :, None] == codes[:, None]).sum(axis=2).argmax(axis=1)]
    return SyntheticNodes(features, np.full(deficit, minority_label, y.dtype), parents)


def add_synthetic_nodes(task: Task, training_rows: np.ndarray, synthetic: SyntheticNodes) -> Task:
    """Return a task that trains on `training_rows` and on `synthetic`, which have incoming edges only."""
    graph, adj = task.graph, task.inputs.adj
    num_nodes = graph.node_count + len(synthetic.parents)
    matrix = sparse.vstack([adj.matrix, adj.matrix[synthetic.parents]], format="csr")
    matrix.resize(num_nodes, num_nodes)
    x = task.to_tensor(np.concatenate([to_numpy(task.inputs.x), synthetic.features]))
    targets = x.new_tensor(np.concatenate([graph.labels, synthetic.labels]))
    task = replace(task, inputs=GraphInputs(x, Adjacency(matrix, adj.device)), targets=targets)
    return task.with_graph(train=np.concatenate([training_rows, np.arange(graph.node_count, num_nodes)]))


def _split_blocks(rows: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    """Split `rows` into blocks of at most `MAX_BLOCK_SIZE`, stratified by label."""
    block_count = -(-len(rows) // MAX_BLOCK_SIZE)
    sorted_rows = rows[y[rows].argsort(kind="stable")]
    return [sorted_rows[start::block_count] for start in range(block_count)]


def _find_neighbors(x: np.ndarray, queries: np.ndarray, candidates: np.ndarray, k: int) -> np.ndarray:
    """Return the `k` nearest of `candidates` to each of `queries`, as row indices of `x`, nearest first."""
    model = NearestNeighbors(n_neighbors=min(k, len(candidates)), algorithm="brute").fit(x[candidates])
    return candidates[model.kneighbors(x[queries], return_distance=False)]
