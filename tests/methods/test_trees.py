import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from faircore.methods.trees import (
    MAX_LEAVES,
    MIN_LEAF_SIZE,
    export_trees,
    fit_tree_ensemble,
    sum_leaves,
    to_quantized,
)
from faircore.stats.classification import compute_auc

RNG = np.random.default_rng(0)
X = RNG.normal(size=(4000, 5)).astype(np.float32)
NOISE, TRAIN, TEST = RNG.logistic(size=4000), np.arange(2000), np.arange(2000, 4000)
LABELS = {
    "steps": 3 * (abs(X[:, 0]) < 0.6) + 2 * (X[:, 1] > 1) + NOISE > 2,
    "slopes": X.sum(axis=1) + NOISE > 0,
}


def fit_ensemble(y, x=X):
    return fit_tree_ensemble(x, TRAIN, y[TRAIN], seed=0, report=lambda _: None)


def test_exported_trees_match_scikit_learn():
    booster = HistGradientBoostingClassifier(max_iter=20, max_leaf_nodes=MAX_LEAVES)
    booster.fit(to_quantized(X[TRAIN]), LABELS["steps"][TRAIN])
    difference = booster.decision_function(to_quantized(X)) - sum_leaves(
        *export_trees(booster._predictors), X
    )
    assert np.ptp(difference) < 1e-9


@pytest.mark.parametrize(
    ("kind", "reference_class"), [("steps", HistGradientBoostingClassifier), ("slopes", LogisticRegression)]
)
def test_blend_matches_best_reference_model(kind, reference_class):
    y = LABELS[kind]
    reference_scores = reference_class().fit(X[TRAIN], y[TRAIN]).decision_function(X[TEST])
    assert (
        compute_auc(fit_ensemble(y)[0].predict_logits(X[TEST]), y[TEST])
        > compute_auc(reference_scores, y[TEST]) - 0.005
    )


def test_out_of_fold_logits_do_not_leak_labels():
    random_labels = NOISE > 0
    model, out_of_fold = fit_ensemble(random_labels)
    assert (
        compute_auc(out_of_fold, random_labels[TRAIN])
        < 0.53
        < compute_auc(model.predict_logits(X[TRAIN]), random_labels[TRAIN])
    )


def test_splits_respect_min_leaf_size():
    x, y = X.copy(), LABELS["steps"].copy()
    x[:3, 0], y[:3] = 5.4321, True
    splits = fit_ensemble(y, x)[0].splits
    assert splits.dtype.kind == "i"
    for column, threshold, _, _ in splits[splits[:, :, 2] > 0]:
        right_count = np.sum(to_quantized(x[TRAIN, column]) > threshold)
        assert MIN_LEAF_SIZE <= right_count <= len(TRAIN) - MIN_LEAF_SIZE
