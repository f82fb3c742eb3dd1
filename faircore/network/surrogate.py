"""A cross-fitted model of the user's decisions, which can be rescored on rewired links."""

import numpy as np
from scipy import optimize
from scipy.special import expit
lazy from sklearn.ensemble import HistGradientBoostingClassifier

from faircore.network.design import Design
from faircore.network.results import Decline
from faircore.stats.adjacency import build_adjacency
from faircore.stats.classification import compute_auc
from faircore.stats.contingency import MIN_GROUP_SIZE, group_indices_by_code
from faircore.stats.logistic import RidgeLogisticModel

FOLD_COUNT = 3
MIN_AUC = 0.6
MIN_GAIN_ERRORS = 1.0
"""The gain in held-out log loss, in standard errors, above which the model reads the links."""
MAX_OUT_OF_RANGE_SHARE = 0.2
"""The largest share of people for whom rewiring may move one input outside their own group's range."""
RANGE_TOLERANCE = 0.01
BOOSTING_SETTINGS = frozendict(
    max_iter=100, learning_rate=0.15, max_leaf_nodes=8, n_iter_no_change=5, random_state=0
)


class CrossFittedTrees:
    """Boosted trees over the `columns` of `inputs`, (r, p), and a logistic regression's logit of them.

    The logit gives the trees the oblique boundary of a weighted score. Rows are assigned to folds
    round-robin, and each is scored by the model that was not fitted to it.
    """

    def __init__(self, inputs: np.ndarray, target: np.ndarray, columns: np.ndarray) -> None:
        self._columns, self._folds, self._models = columns, np.arange(len(target)) % FOLD_COUNT, []
        for fold in range(FOLD_COUNT):
            matrix, labels = inputs[np.ix_(self._folds != fold, columns)], target[self._folds != fold]
            linear = RidgeLogisticModel.fit(matrix, labels)
            trees = HistGradientBoostingClassifier(early_stopping=True, **BOOSTING_SETTINGS)
            self._models.append(
                (linear, trees.fit(np.column_stack([matrix, matrix @ linear.weights]), labels))
            )

    def predict_logits(self, inputs: np.ndarray) -> np.ndarray:
        """Return the trees' logits and the regression's, (r, 2), for the same rows with these `inputs`."""
        logits = np.empty((len(inputs), 2))
        for fold, (linear, trees) in enumerate(self._models):
            matrix = inputs[np.ix_(self._folds == fold, self._columns)]
            matrix = np.column_stack([matrix, matrix @ linear.weights])
            logits[self._folds == fold] = np.column_stack(
                [trees.decision_function(matrix), matrix[:, -1] + linear.intercept]
            )
        return logits


class Surrogate:
    """A model of the decisions, from the design matrix and the person's group.

    Seeing the group keeps a direct effect of it from being credited to neighbours. The terms that rewiring
    changes are used only if they lower the held-out log loss, since chance slopes would move the gap.

    Under strong homophily the group nearly equals those terms, so a fit with both is noisy, and shrinkage
    favours the group. The held-out logits of fits with and without it are therefore stacked, by a logistic
    regression with an intercept for each group.

    Parameters
    ----------
    design : Design
    edges : (2, m)
    groups : (n,)
        Group codes, with no blanks.
    decisions : bool, (n,)
    rows : (r,)
        The people to fit and score.

    Attributes
    ----------
    auc : float or None
        The cross-validated AUC, or None if the rarer decision is too rare to fit.
    """

    def __init__(
        self, design: Design, edges: np.ndarray, groups: np.ndarray, decisions: np.ndarray, rows: np.ndarray
    ) -> None:
        self._design, self._groups, self._rows = design, groups[rows], rows
        self._inputs, target = self._build_inputs(edges), decisions[rows]
        self._selection_rate = target.mean()
        self.auc: float | None = None
        if min(target.sum(), (~target).sum()) < MIN_GROUP_SIZE:
            return
        is_fixed = np.array(
            [term.part == "own_columns" or term.kind == "degree" for term in design.terms]
            + [True] * len(np.unique(self._groups))
        )
        models = [CrossFittedTrees(self._inputs, target, mask) for mask in (is_fixed, np.ones_like(is_fixed))]
        logits = np.array([model.predict_logits(self._inputs)[:, 0] for model in models])
        gains = np.subtract(*np.logaddexp(0, np.where(target, -logits, logits)))
        self._reads_links = bool(gains.mean() > MIN_GAIN_ERRORS * gains.std() / len(gains) ** 0.5)
        self.auc = compute_auc(logits[int(self._reads_links)], target)
        if self._reads_links:
            self._models = models[1], CrossFittedTrees(self._inputs, target, np.arange(len(design.terms)))
            self._weights = RidgeLogisticModel.fit(self._stack_logits(self._inputs), target).weights

    def find_decline(self, rewired_edges: np.ndarray) -> Decline | None:
        """Return why the scores on `rewired_edges` cannot be trusted, or None if they can."""
        if self.auc is None or self.auc < MIN_AUC:
            return "poor_surrogate"
        after, outside_counts = self._build_inputs(rewired_edges), np.zeros(self._inputs.shape[1])
        for rows in filter(len, group_indices_by_code(self._groups)):
            before = self._inputs[rows]
            excesses = after[rows] - after[rows].clip(before.min(axis=0), before.max(axis=0))
            outside_counts += np.sum(np.abs(excesses) > RANGE_TOLERANCE, axis=0)
        return "out_of_range" if outside_counts.max() > MAX_OUT_OF_RANGE_SHARE * len(after) else None

    def predict_rates(self, edges: np.ndarray) -> np.ndarray:
        """Return each person's probability of selection on `edges`, (r,), at the observed selection rate.

        Only changes in it are used, so it is constant if the model does not read the links.
        """
        logits = (
            self._stack_logits(self._build_inputs(edges)) @ self._weights
            if self._reads_links
            else np.zeros(len(self._rows))
        )
        shift = optimize.brentq(lambda shift: expit(logits + shift).mean() - self._selection_rate, -100, 100)
        return expit(logits + shift)

    def _stack_logits(self, inputs: np.ndarray) -> np.ndarray:
        return np.hstack(
            [*(model.predict_logits(inputs) for model in self._models), inputs[:, len(self._design.terms) :]]
        )

    def _build_inputs(self, edges: np.ndarray) -> np.ndarray:
        matrix = self._design.build_matrix(build_adjacency(edges, len(self._design.own)), self._rows)
        return np.column_stack([matrix, self._groups[:, None] == np.unique(self._groups)])
