"""Deterministic two-dimensional UMAP embeddings of a representation."""

import threading
import warnings

import numpy as np
lazy from sklearn.neighbors import NearestNeighbors
lazy from tqdm import tqdm
lazy from umap import UMAP

from faircore.stats.pca import compute_principal_axes

MAX_PROJECTED_ROWS = 600
"""The page draws two maps at once, and the browser takes time for each point."""
MIN_UMAP_ROWS = 5
NEIGHBOUR_COUNT = 20
EPOCH_COUNT = 200
INITIAL_SCALE = 10
"""The largest absolute coordinate of the initial layout, as in UMAP's own initialisation."""


def compute_umap_embedding(representation: np.ndarray) -> np.ndarray:
    """Embed an (n, d) `representation` in (n, 2). If all rows are equal, they all map to the origin."""
    rows = representation.astype(np.float32)
    initial_layout = _compute_pca_layout(rows)
    if len(rows) < MIN_UMAP_ROWS or not initial_layout.any():
        return initial_layout
    neighbour_count = min(NEIGHBOUR_COUNT, len(rows) - 1)
    # At this size, an exact search is faster than compiling UMAP's approximate one.
    distances, neighbours = NearestNeighbors(n_neighbors=neighbour_count).fit(rows).kneighbors(rows)
    # The jitter lets collinear rows spread out enough to be seen.
    jitter = np.random.default_rng(0).normal(0, 0.05, initial_layout.shape).astype(np.float32)
    reducer = UMAP(
        n_neighbors=neighbour_count,
        min_dist=0.7,
        n_epochs=EPOCH_COUNT,
        init=initial_layout + jitter,
        precomputed_knn=(neighbours.astype(np.int32), distances.astype(np.float32)),
        compatibility_layout=True,
        random_state=0,
        n_jobs=1,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "precomputed_knn")
        return reducer.fit_transform(rows)


def warm_up_umap() -> None:
    """Import and compile UMAP ahead of use. The first call after an install takes up to a minute."""
    # UMAP's disabled progress bar would create a multiprocessing lock, which is reported as leaked at exit.
    tqdm.set_lock(threading.RLock())
    compute_umap_embedding(np.random.default_rng(0).normal(size=(40, 4)))


def _compute_pca_layout(rows: np.ndarray) -> np.ndarray:
    """Return the two leading principal components of `rows`, scaled to `INITIAL_SCALE`."""
    offsets = rows - rows[0]  # Exactly zero if all rows are equal, which a rounded mean would not give.
    components = (offsets - offsets.mean(axis=0)) @ compute_principal_axes(offsets, 2)
    layout = np.pad(components, ((0, 0), (0, 2 - components.shape[1])))
    return INITIAL_SCALE * layout / (np.abs(layout).max() or 1)
