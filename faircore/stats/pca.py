"""Principal component analysis by randomized subspace iteration.

scikit-learn's `randomized_svd` draws a different starting basis, and so returns different trailing axes.
A saved model rebuilds its similarity edges from these axes when it scores a file, so its scores would change.
"""

import numpy as np

POWER_ITERATIONS = 4
OVERSAMPLING = 8
"""Extra directions, which let the requested ones converge within `POWER_ITERATIONS`."""


def compute_leading_subspace(centered: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return an unordered orthonormal (d, count) basis of the top principal subspace of (n, d) `centered`."""
    basis = rng.standard_normal((centered.shape[1], count), np.float32)
    for _ in range(POWER_ITERATIONS):
        basis = np.linalg.qr(centered.T @ (centered @ basis)).Q
    return basis


def compute_principal_axes(rows: np.ndarray, count: int) -> np.ndarray:
    """Return the (d, min(count, d)) principal axes of (n, d) `rows`, in order of decreasing variance."""
    centered = rows - rows.mean(axis=0)
    basis = compute_leading_subspace(centered, count + OVERSAMPLING, np.random.default_rng(0))
    projected = centered @ basis
    return basis @ np.linalg.eigh(projected.T @ projected).eigenvectors[:, ::-1][:, :count]
