import numpy as np
import pytest

from faircore.inspection.representations import compute_boosted_probe_auc, compute_probe_auc


def test_probe_auc_is_scale_invariant_and_at_chance_on_noise():
    rng = np.random.default_rng(0)
    target = rng.integers(2, size=2000)
    representation = (rng.normal(size=2000) + 2 * target)[:, None]
    auc = compute_probe_auc(representation, target)
    # The AUC of two unit Gaussians whose means differ by 2 is Φ(√2).
    assert auc == pytest.approx(0.921, abs=0.015)
    assert compute_probe_auc(representation * 1e-6, target) == pytest.approx(auc)
    assert compute_probe_auc(rng.normal(size=(2000, 8)), target) == pytest.approx(0.5, abs=0.05)


def test_nonlinear_probe_separates_concentric_classes():
    points = np.random.default_rng(0).normal(size=(600, 2))
    is_outer = (np.hypot(*points.T) > 1).astype(int)
    assert compute_probe_auc(points, is_outer) < 0.6
    assert compute_probe_auc(points, is_outer, nonlinear=True) > 0.95
    assert compute_probe_auc(points[::-1], is_outer, nonlinear=True) < 0.6


def test_boosted_probe_finds_one_nonlinear_column_among_noise():
    points = np.random.default_rng(0).normal(size=(600, 32))
    is_outer = (np.abs(points[:, 0]) > 0.7).astype(int)
    assert compute_probe_auc(points, is_outer, nonlinear=True) < 0.8
    assert compute_boosted_probe_auc(points, is_outer) > 0.95
    assert compute_boosted_probe_auc(points[:, 1:], is_outer) < 0.6


def test_probe_auc_is_undefined_with_one_class():
    assert compute_probe_auc(np.ones((6, 2)), np.array([0, 0, 0, 0, -1, 1])) is None
