"""Randomized principal component analysis."""

import numpy as np

from faircore.stats.pca import compute_principal_axes


def test_principal_axes_agree_with_the_singular_vectors():
    rows = np.random.default_rng(0).normal(5, 0.8 ** np.arange(30), (500, 30))
    expected = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)[2][:3]
    np.testing.assert_allclose(np.abs(expected @ compute_principal_axes(rows, 3)), np.eye(3), atol=1e-3)
