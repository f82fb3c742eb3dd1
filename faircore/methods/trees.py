"""Gradient-boosted trees blended with a ridge regression, fitted by scikit-learn and scored with NumPy."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from threadpoolctl import threadpool_limits
lazy from sklearn.ensemble import HistGradientBoostingClassifier
lazy from sklearn.linear_model import RidgeCV

FOLD_COUNT, MAX_TRAINING_ROWS = 4, 50_000
MAX_LEAVES, MIN_LEAF_SIZE = 12, 20
QUANTIZATION_SCALE = 128
"""Split thresholds are multiples of 1/128, so that no saved threshold is an individual's value."""
BLOCK_ROWS = 2**16
MIN_BLEND_WEIGHT = 0.05
"""Keeps both parts in the blend. Without the linear part, many scores would tie."""


class TreeEnsemble(NamedTuple):
    """The model `x @ weights + intercept` plus one leaf value per tree. Field names are stored keys.

    Attributes
    ----------
    splits : int16, (trees, nodes, 4)
        Each node's column, quantized threshold, and left and right child. Children come after their
        parent, and a leaf's children are 0.
    values : (trees, nodes)
        Leaf values.
    weights : (d,)
    intercept : ()
    """

    splits: np.ndarray
    values: np.ndarray
    weights: np.ndarray
    intercept: np.ndarray

    @classmethod
    def from_state(cls, state: Mapping[str, np.ndarray], prefix: str) -> Self:
        """Restore the model from the result of `get_state(prefix)`."""
        return cls(*(state[f"{prefix}.{name}"] for name in cls._fields))

    def get_state(self, prefix: str) -> dict[str, np.ndarray]:
        """Return the arrays, with keys "<prefix>.<field>"."""
        return {f"{prefix}.{name}": array for name, array in self._asdict().items()}

    def predict_logits(self, x: np.ndarray) -> np.ndarray:
        """Return one logit per row of `x`, independent of the other rows."""
        blocks = np.split(x, range(BLOCK_ROWS, len(x), BLOCK_ROWS))
        logits = [sum_leaves(self.splits, self.values, block) + block @ self.weights for block in blocks]
        return (np.concatenate(logits) + self.intercept).astype(np.float32)


def fit_tree_ensemble(
    x: np.ndarray, rows: np.ndarray, y: np.ndarray, seed: int, report: Callable[[float], None]
) -> tuple[TreeEnsemble, np.ndarray]:
    """Fit one booster and ridge regression per cross-validation fold, and average them.

    Each fold's held-out rows stop its boosting, and the out-of-fold scores set the blend's weights.

    Parameters
    ----------
    x : (n, d)
        Standardized features.
    rows : (m,)
        The training rows of `x`. At most `MAX_TRAINING_ROWS` of them are used.
    y : (m,)
        Their binary targets.
    seed
        Seeds the subsample and the folds.
    report
        Called with the completed fraction.

    Returns
    -------
    ensemble : TreeEnsemble
    out_of_fold_logits : (m,)
        The logits of `rows`, from trees that were not fitted to them.
    """
    sampled, unused = np.split(np.random.default_rng(seed).permutation(len(rows)), [MAX_TRAINING_ROWS])
    sampled = sampled[y[sampled].argsort(kind="stable")]
    features, y, folds = x[rows[sampled]], y[sampled].astype(np.int8), np.arange(len(sampled)) % FOLD_COUNT
    fold_scores, fold_models = np.empty((len(sampled), 2)), []
    # This line resolves the lazy import. `threadpool_limits` affects only libraries that are loaded.
    ridge = RidgeCV(np.logspace(0, 4, 9))
    with threadpool_limits(1):
        for fold in np.unique(folds):
            report(fold / FOLD_COUNT)
            is_held_out = folds == fold
            x_train, y_train, x_val = features[~is_held_out], y[~is_held_out], features[is_held_out]
            splits, values = _fit_booster(x_train, y_train, x_val, y[is_held_out])
            # Dividing by the target's variance puts least-squares coefficients near the log-odds scale.
            weights = ridge.fit(x_train.astype(float), y_train).coef_ / max(y.var(), 1 / len(y))
            fold_scores[is_held_out] = np.column_stack([sum_leaves(splits, values, x_val), x_val @ weights])
            fold_models.append((splits, values, weights))
    tree_weight, linear_weight, intercept = _fit_blend(fold_scores, y)
    splits, values, weights = map(np.concatenate, zip(*fold_models, strict=True))
    ensemble = TreeEnsemble(
        splits,
        (tree_weight * values / len(fold_models)).astype(np.float32),
        linear_weight * weights.reshape(len(fold_models), -1).mean(axis=0),
        np.asarray(intercept),
    )
    logits = np.empty(len(rows), np.float32)
    logits[sampled] = fold_scores @ [tree_weight, linear_weight] + intercept
    logits[unused] = ensemble.predict_logits(x[rows[unused]])
    return ensemble, logits


def _fit_booster(
    x: np.ndarray, y: np.ndarray, x_val: np.ndarray, y_val: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `splits` and `values` of boosted trees, up to the best iteration on the validation rows."""
    if not np.ptp(y):
        return export_trees([])
    booster = HistGradientBoostingClassifier(
        learning_rate=0.15,
        max_iter=200,
        max_leaf_nodes=MAX_LEAVES,
        min_samples_leaf=MIN_LEAF_SIZE,
        l2_regularization=5,
        early_stopping=True,
        n_iter_no_change=6,
        tol=1e-4,
    ).fit(to_quantized(x), y, X_val=to_quantized(x_val), y_val=y_val)
    return export_trees(booster._predictors[: max(1, booster.validation_score_.argmax())])


def export_trees(predictors: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Convert a scikit-learn booster's `_predictors` to `splits` and `values`, dropping everything else."""
    values = np.zeros((len(predictors), 2 * MAX_LEAVES - 1))
    splits = np.zeros((*values.shape, 4), np.int16)
    for index, (tree,) in enumerate(predictors):
        nodes = tree.nodes
        fields = nodes["feature_idx"], np.floor(nodes["num_threshold"]), nodes["left"], nodes["right"]
        splits[index, : len(nodes)], values[index, : len(nodes)] = np.column_stack(fields), nodes["value"]
    return splits, np.where(splits[:, :, 2] == 0, values, 0)


def to_quantized(x: np.ndarray) -> np.ndarray:
    """Return floor(x · `QUANTIZATION_SCALE`), clipped to int16."""
    limit = np.iinfo(np.int16).max
    return np.floor(x * QUANTIZATION_SCALE).clip(-limit, limit).astype(np.int16)


def sum_leaves(splits: np.ndarray, values: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Sum each row's leaf values over the trees, with a branchless traversal on uint8 node indices."""
    columns, total = np.ascontiguousarray(to_quantized(x).T), np.zeros(len(x))
    for nodes, leaf_values in zip(splits.tolist(), values, strict=True):
        current_node = np.zeros(len(x), np.uint8)
        for node, (column, threshold, left, right) in enumerate(nodes):
            if left:
                offset = (columns[column] > threshold).view(np.uint8) * (right - left) + (left - node)
                current_node += (current_node == node).view(np.uint8) * offset
        total += leaf_values.take(current_node)
    return total


def _fit_blend(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Fit two score weights and an intercept by logistic regression, with a weak prior on equal weights."""
    design = np.column_stack([scores, np.ones(len(scores))])
    prior = np.array([0.5, 0.5, np.log((y.sum() + 1) / (len(y) - y.sum() + 1))])

    def compute_loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, deviation = design @ weights, weights - prior
        loss = np.sum(np.logaddexp(0, logits) - y * logits) + 5 * deviation @ deviation
        return loss, design.T @ (expit(logits) - y) + 10 * deviation

    bounds = [(MIN_BLEND_WEIGHT, None)] * 2 + [(None, None)]
    return minimize(compute_loss_and_gradient, prior, jac=True, bounds=bounds).x
