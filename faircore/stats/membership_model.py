"""Cross-fitted probabilities of group membership. No row's own group enters its prediction."""

from collections.abc import Iterator

import numpy as np

from faircore.stats.adjacency import build_adjacency, compute_degrees, normalize_rows
from faircore.stats.contingency import UNKNOWN
from faircore.stats.logistic import RidgeLogisticModel
from faircore.stats.pca import compute_principal_axes

FOLD_COUNT = 5
MAX_TRAINING_ROWS = 6000
MAX_AGGREGATED_FEATURES = 32
"""With more features, their leading principal components are averaged over neighbours instead."""
NEIGHBOUR_GROUP_INPUT_COUNT = 3


class MembershipModel:
    """A cross-fitted one-vs-rest logistic model of the group.

    Its inputs are a row's features, their one- and two-hop means, and the neighbours' recorded groups. The
    groups of a fold are masked everywhere, in its neighbours' inputs too, before its model is fitted.

    The constructor does the work that is independent of the groups, so reuse the instance.

    Parameters
    ----------
    features : (n, d)
        d may be 0.
    edges : (2, m)
        Each undirected edge once. m may be 0.
    seed : int
    basis : (d, a), optional
        The projection of the features that is averaged over neighbours. By default it is fitted.
    order : (n,), optional
        A permutation of the rows, which are assigned to folds round-robin in this order. By default it is
        drawn from `seed`.
    """

    def __init__(
        self,
        features: np.ndarray,
        edges: np.ndarray,
        *,
        seed: int = 0,
        basis: np.ndarray | None = None,
        order: np.ndarray | None = None,
    ) -> None:
        features = features.astype(np.float32, copy=False)
        self._order = np.random.default_rng([seed, 2]).permutation(len(features)) if order is None else order
        self._folds = np.empty(len(features), np.int8)
        self._folds[self._order] = np.arange(len(features)) % FOLD_COUNT
        if basis is None:
            basis = _fit_basis(features[self._order[:MAX_TRAINING_ROWS]], has_edges=edges.shape[1] > 0)
        adjacency = build_adjacency(edges, len(features))
        self._transition, self._degrees = normalize_rows(adjacency), compute_degrees(adjacency)
        self._return_probabilities = self._transition @ (1 / np.maximum(self._degrees, 1))
        one_hop = self._transition @ (features @ basis)
        graph_features = np.column_stack([one_hop, self._transition @ one_hop, np.log1p(self._degrees)])
        self._feature_blocks = [features, graph_features]

    def fit_predict(
        self,
        groups: np.ndarray,
        group_count: int,
        *,
        extra: np.ndarray | None = None,
        rows: np.ndarray | None = None,
        coefficients: np.ndarray | None = None,
    ) -> np.ndarray:
        """Predict each fold's membership with models fitted on the other folds.

        Parameters
        ----------
        groups : (n,)
            Codes below `group_count`, or `UNKNOWN`. They are not copied into the result.
        extra : (n,) or (n, e), optional
            Additional inputs, such as the decision.
        rows : (r,), optional
            The indices of the rows to predict. By default, all.
        coefficients : (FOLD_COUNT, K, input_count + 1), optional
            Saved weights, with the intercept last, to use instead of fitting.

        Returns
        -------
        membership : float32, (r, K)
            Rows sum to 1.
        """
        rows = np.arange(len(groups)) if rows is None else rows
        blocks = self._feature_blocks if extra is None else [*self._feature_blocks, extra]
        recorded_rows = self._order[groups[self._order] != UNKNOWN]
        membership = np.ones((len(rows), group_count), np.float32)
        for fold in range(FOLD_COUNT):
            visible_rows = recorded_rows[self._folds[recorded_rows] != fold]
            training_rows = visible_rows[:MAX_TRAINING_ROWS]
            fold_indices = np.flatnonzero(self._folds[rows] == fold)
            input_rows = np.concatenate([training_rows, rows[fold_indices]])
            for group, inputs in self._iter_inputs(blocks, groups, group_count, visible_rows, input_rows):
                training_inputs, fold_inputs = np.split(inputs, [len(training_rows)])
                if coefficients is None:
                    model = RidgeLogisticModel.fit(training_inputs, groups[training_rows] == group)
                else:
                    model = RidgeLogisticModel(
                        coefficients[fold, group, :-1], float(coefficients[fold, group, -1])
                    )
                membership[fold_indices, group] = model.predict_proba(fold_inputs)
        if group_count == 2:
            membership[:, 0] = 1 - membership[:, 1]
        return membership / membership.sum(axis=1, keepdims=True)

    def _iter_inputs(
        self,
        blocks: list[np.ndarray],
        groups: np.ndarray,
        group_count: int,
        visible_rows: np.ndarray,
        input_rows: np.ndarray,
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each modelled group with the inputs of `input_rows`, given the groups of `visible_rows`."""
        zeros = np.zeros((len(input_rows), NEIGHBOUR_GROUP_INPUT_COUNT), np.float32)
        columns = [zeros, *(block.take(input_rows, axis=0) for block in blocks)]
        inputs = np.column_stack(columns).astype(np.float32, copy=False)
        for group in range(1 if group_count == 2 else 0, group_count):
            if self._transition.nnz and len(visible_rows):
                inputs[:, :NEIGHBOUR_GROUP_INPUT_COUNT] = self._aggregate_neighbour_groups(
                    groups[visible_rows] == group, visible_rows, input_rows
                )
            yield group, inputs

    def _aggregate_neighbour_groups(
        self, is_member: np.ndarray, visible_rows: np.ndarray, input_rows: np.ndarray
    ) -> np.ndarray:
        """Return the centred indicator's one-hop mean, that mean × √degree, and its two-hop mean."""
        indicator = np.zeros(len(self._folds), np.float32)
        indicator[visible_rows] = is_member - is_member.mean()
        one_hop = self._transition @ indicator
        # A two-step walk can return to its start, which would leak the row's own group.
        two_hop = self._transition @ one_hop - self._return_probabilities * indicator
        columns = one_hop, one_hop * np.sqrt(self._degrees), two_hop
        return np.column_stack([column.take(input_rows) for column in columns])


def predict_membership(
    state: dict[str, np.ndarray], features: np.ndarray, edges: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Predict membership, (n, K), on any graph from a saved model's `coefficients`, `seed` and `basis`."""
    model = MembershipModel(features, edges, seed=int(state["seed"]), basis=state["basis"])
    return model.fit_predict(groups, state["coefficients"].shape[1], coefficients=state["coefficients"])


def _fit_basis(sample: np.ndarray, *, has_edges: bool) -> np.ndarray:
    """Return the identity for few features, the leading principal axes for many, or no axis without edges."""
    feature_count = sample.shape[1]
    if not has_edges or feature_count <= MAX_AGGREGATED_FEATURES:
        return np.eye(feature_count, feature_count if has_edges else 0, dtype=np.float32)
    return compute_principal_axes(sample, MAX_AGGREGATED_FEATURES)
