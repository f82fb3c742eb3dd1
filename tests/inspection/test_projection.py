import numpy as np
import pytest

from faircore.inspection.projection import compute_umap_embedding
from faircore.inspection.representations import compute_probe_auc


def test_embedding_separates_clusters_and_is_deterministic():
    clusters = np.arange(200) % 2
    representation = np.random.default_rng(0).normal(size=(200, 8)) + 3 * clusters[:, None]
    embedding = compute_umap_embedding(representation)
    assert compute_probe_auc(embedding, clusters) > 0.99
    assert (compute_umap_embedding(representation) == embedding).all()


@pytest.mark.parametrize(
    "representation", [np.full((50, 4), 0.1), np.eye(3), np.eye(6), np.arange(60.0)[:, None] // 30]
)
def test_embedding_is_finite_for_constant_few_or_duplicate_rows(representation):
    embedding = compute_umap_embedding(representation)
    assert embedding.shape == (len(representation), 2)
    assert np.isfinite(embedding).all()
