"""The GapCap estimator: an outcome model, a group model, and the rule that combines them."""

from itertools import count, takewhile
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from faircore.data.visible import VisibleGraph
from faircore.formatting import format_count
from faircore.methods.cutoff import compute_cutoff
from faircore.methods.estimator import Prediction
from faircore.methods.gapcap.rule import (
    CAP_METRICS,
    MIN_RECORDED,
    Frontier,
    GapCapRule,
    require_capped_groups,
)
from faircore.methods.membership import fit_backbone_membership, impute_groups, split_tasks_by_factor
from faircore.methods.preprocessing import Preprocessor
from faircore.methods.reference import Unconstrained
from faircore.methods.task import Task
from faircore.methods.training import use_seed
from faircore.methods.trees import TreeEnsemble, fit_tree_ensemble
from faircore.nn.inputs import GraphInputs, to_numpy
from faircore.stats.adjacency import compute_degrees, normalize_rows
from faircore.stats.aipw import compute_aipw_weights
from faircore.stats.contingency import UNKNOWN
from faircore.stats.membership_model import predict_membership
from faircore.stats.two_phase import TwoPhaseEstimator

LINEAR_MODEL_PREFIX = "groups."
STATE_PREFIX = "group trees"
FACTOR_STATE_PREFIX = "factor {} trees"


class GapCap(Unconstrained):
    """Post-processing that shifts the unconstrained model's threshold by inferred group (ours).

    The formula is in `faircore.methods.gapcap.rule`.

    Parameters
    ----------
    settings
        `strength` is the largest accepted gap. The parameters `parity` and `opportunity` are 1 for each gap
        to limit, and otherwise 0.

    Attributes
    ----------
    frontier_
        The arrays from which the rule can be solved for any limit.
    rule_
        The rule for this limit.
    group_model_
        The model of q. It has no ensembles if only the crossed columns have groups large enough to cap.
    factor_models_
        The models of q for each crossed column alone. They read no neighbor's group.
    linear_group_state_
        The arrays of a logistic model that replaces `group_model_`, if a loaded state has one.
    """

    linear_group_state_: dict[str, np.ndarray]

    def learn(self, task: Task) -> None:
        gaps = [gap for gap in CAP_METRICS if self.settings.get_number(gap)]
        tasks: dict[str | None, Task] = {None: task}
        tasks.update(split_tasks_by_factor(task).items())
        graphs = {
            column: (other if task.graph.proxy_probabilities is None else impute_groups(other, column)).graph
            for column, other in tasks.items()
        }
        capped = {column: _find_capped_groups(graph) for column, graph in graphs.items()}
        require_capped_groups(list(capped.values()), gaps)
        super().learn(task)
        columns = [column for column in tasks if capped[column][0].sum() > 1]
        fits = {column: _fit_group_model(tasks[column], column, graphs[column].groups) for column in columns}
        models, memberships, out_of_fold = zip(*fits.values(), strict=True)
        has_main_model = None in fits
        self.group_model_ = models[0] if has_main_model else GroupTrees(())
        self.factor_models_ = models[has_main_model:]
        self.membership_, self.linear_group_state_ = out_of_fold[0] if has_main_model else None, {}
        rows = _get_tuning_indices(task.graph)
        weights = [_compute_rate_weights(tasks[column], column, fits[column][2]) for column in columns]
        self.frontier_ = Frontier(
            outcome=expit(task.unconstrained[1]),
            membership=np.hstack(memberships),
            tuning=rows,
            weights=np.concatenate(weights, axis=1),
            capped=np.hstack([capped[column] for column in columns]),
            held_out=np.hstack(out_of_fold)[rows],
            select=np.asarray(task.selection_rate),
            partitions=np.repeat(range(len(columns)), [array.shape[1] for array in memberships]),
        )
        self.rule_ = self.frontier_.solve_rule(self.settings.strength, gaps)
        is_capped = np.hstack(list(capped.values()))[[CAP_METRICS.index(gap) for gap in gaps]].all(axis=0)
        if uncapped_count := int((~is_capped).sum()):
            # The groups are not named: notes are exported, and a rare value can identify a person.
            self.notes_.append(
                f"The limit does not cover {format_count(uncapped_count, 'group')} with fewer than "
                f"{MIN_RECORDED} recorded people to measure it on."
            )
        if not self.rule_.is_within_limit(self.settings.strength):
            self.notes_.append(
                "GapCap could not reach the limit without losing too much accuracy. This is "
                f"the closest rule that it found, with an estimated gap of {100 * self.rule_.gap:.1f} points."
            )

    def predict(self, graph: VisibleGraph) -> Prediction:
        if graph is self._training_graph:
            return self.rule_.decide(self.frontier_.outcome, self.frontier_.membership)
        with use_seed(self.settings.seed):
            return self.rule_.decide(expit(self.predict_logits(graph)), self._predict_membership(graph))

    def measure_attribution(self, graph: VisibleGraph, rows: np.ndarray) -> dict[str, float]:
        return {}  # The decisions also depend on the group model, which the ablations do not cover.

    def _predict_membership(self, graph: VisibleGraph) -> np.ndarray:
        if self.linear_group_state_:
            return predict_membership(self.linear_group_state_, graph.features, graph.edges, graph.groups)
        inputs = self.preprocessor_.build_inputs(graph, self.settings.device)
        x = build_group_features(self.preprocessor_, inputs, graph.groups, self.group_model_.group_count)
        main = [self.group_model_.predict_proba(x)] if self.group_model_.ensembles else []
        tree_x = self.preprocessor_.get_tree_features(inputs)
        return np.hstack([*main, *(model.predict_proba(tree_x) for model in self.factor_models_)])

    def get_state(self) -> dict[str, np.ndarray]:
        rule_state = {name: np.asarray(value) for name, value in self.rule_._asdict().items()}
        factor_state = {
            **model.get_state(FACTOR_STATE_PREFIX.format(index))
            for index, model in enumerate(self.factor_models_)
        }
        return super().get_state() | rule_state | self.group_model_.get_state() | factor_state

    def load_state(self, state: dict[str, np.ndarray]) -> Self:
        self.rule_ = GapCapRule(state["prices"], float(state["threshold"]), float(state["gap"]))
        self.group_model_ = GroupTrees.from_state(state)
        factor_models = (GroupTrees.from_state(state, FACTOR_STATE_PREFIX.format(index)) for index in count())
        self.factor_models_ = tuple(takewhile(lambda model: model.ensembles, factor_models))
        self.linear_group_state_ = {
            name.removeprefix(LINEAR_MODEL_PREFIX): array
            for name, array in state.items()
            if name.startswith(LINEAR_MODEL_PREFIX)
        }
        return super().load_state(state)

    def get_activations(self, graph: VisibleGraph, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return the fields of `Frontier`. They cover all nodes, so that the rule can be solved again."""
        return dict(vars(self.frontier_))


def _fit_group_model(
    task: Task, column: str | None, groups: np.ndarray
) -> tuple[GroupTrees, np.ndarray, np.ndarray]:
    """Return the cached `GroupTrees.fit` for the crossed `column`, or for the main groups if it is None."""
    # Groups imputed from proxies depend on the backbone.
    key, task = ("gapcap_membership", task.settings.backbone, column), task.without_trees

    def fit_trees() -> tuple[GroupTrees, np.ndarray, np.ndarray]:
        graph, preprocessor = task.graph, task.preprocessor
        if column:
            return GroupTrees.fit(task, preprocessor.get_tree_features(task.inputs), groups)
        x = build_group_features(preprocessor, task.inputs, graph.record_groups, len(graph.group_names))
        return GroupTrees.fit(task, x, groups)

    return task.stage(key, fit_trees)


def _get_tuning_indices(graph: VisibleGraph) -> np.ndarray:
    """Return the indices of the training and validation nodes, with or without a label."""
    return np.sort(np.r_[graph.train, graph.validation, graph.unlabelled.train, graph.unlabelled.validation])


def _compute_rate_weights(task: Task, column: str | None, out_of_fold: np.ndarray) -> np.ndarray:
    """Compute the (2, K, m) weights that estimate each group's rates on the tuning nodes."""
    graph, outcome = task.graph, expit(task.unconstrained[1])
    rows = _get_tuning_indices(graph)
    # Nonresponse may depend on the decision, so the response propensity is conditioned on it.
    selected = outcome[rows] > compute_cutoff(outcome, task.selection_rate)
    if graph.proxy_probabilities is not None:
        weights = to_numpy(fit_backbone_membership(task, column))[rows].T
    elif (survey := graph.survey) and np.any(survey.groups[rows] != UNKNOWN):
        arrays = graph.labels, graph.record_groups, survey.groups, survey.inclusion_probabilities, out_of_fold
        weights = TwoPhaseEstimator(selected, *(array[rows] for array in arrays)).weights.T
    else:
        weights = compute_aipw_weights(out_of_fold[rows], graph.groups[rows], selected).T
    weights = np.stack([weights, weights * (graph.labels[rows] == 1)])
    return np.ascontiguousarray(weights / np.maximum(weights.sum(axis=2, keepdims=True), 1), np.float32)


def _find_capped_groups(graph: VisibleGraph) -> np.ndarray:
    """Return a (2, K) mask of the groups with `MIN_RECORDED` members in the denominator of each gap."""
    rows = np.intersect1d(_get_tuning_indices(graph), graph.recorded_indices)
    groups = graph.groups[rows]
    subsets = groups, groups[graph.labels[rows] == 1]
    sizes = [np.bincount(subset, minlength=len(graph.group_names)) for subset in subsets]
    return np.array(sizes) >= MIN_RECORDED


class GroupTrees(NamedTuple):
    """The group model: one-vs-rest tree ensembles, or one for the second of two groups.

    It reads features and neighbors' groups, but never a node's own group, a proxy or a survey answer.
    """

    ensembles: tuple[TreeEnsemble, ...]

    @classmethod
    def fit(cls, task: Task, x: np.ndarray, groups: np.ndarray) -> tuple[Self, np.ndarray, np.ndarray]:
        """Fit `x` to the known `groups`. Return the model, and in-sample and out-of-fold probabilities."""
        group_count, rows = len(task.graph.group_names), np.flatnonzero(groups != UNKNOWN)
        fits = [
            fit_tree_ensemble(
                x, rows, groups[rows] == group, task.settings.seed, task.reporter("Inferring groups")
            )
            for group in range(1 if group_count == 2 else 0, group_count)
        ]
        model = cls(tuple(ensemble for ensemble, _ in fits))
        membership = model.predict_proba(x)
        out_of_fold = membership.copy()
        out_of_fold[rows] = _to_probabilities([logits for _, logits in fits])
        return model, membership, out_of_fold

    @classmethod
    def from_state(cls, state: dict[str, np.ndarray], prefix: str = STATE_PREFIX) -> Self:
        """Restore the model from the result of `get_state`."""
        size = sum(name.startswith(prefix) for name in state) // len(TreeEnsemble._fields)
        return cls(tuple(TreeEnsemble.from_state(state, f"{prefix} {index}") for index in range(size)))

    def get_state(self, prefix: str = STATE_PREFIX) -> dict[str, np.ndarray]:
        """Return the arrays to store."""
        return {**trees.get_state(f"{prefix} {index}") for index, trees in enumerate(self.ensembles)}

    @property
    def group_count(self) -> int:
        return max(2, len(self.ensembles))

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        """Return (n, K) group probabilities for the result of `build_group_features`."""
        return _to_probabilities([ensemble.predict_logits(x) for ensemble in self.ensembles])


def build_group_features(
    preprocessor: Preprocessor, inputs: GraphInputs, groups: np.ndarray, group_count: int
) -> np.ndarray:
    """Return the tree features, and each group's share of the recorded one- and two-hop neighbors."""
    x = preprocessor.get_tree_features(inputs)
    if not preprocessor.has_edges:
        return x
    one_hot, adj = (groups[:, None] == np.arange(group_count)).astype(np.float32), inputs.adj.matrix
    # Two-hop walks that return to their start would leak the node's own group, so they are subtracted.
    return_weight = adj @ (1 / np.maximum(compute_degrees(adj), 1))
    hop_counts = adj @ one_hot, adj @ (normalize_rows(adj) @ one_hot) - return_weight[:, None] * one_hot
    shares = [(counts + 1 / group_count) / (counts.sum(axis=1, keepdims=True) + 1) for counts in hop_counts]
    # Centered, and scaled to about unit variance.
    return np.column_stack([x, *(4 * (share - 1 / group_count) for share in shares)])


def _to_probabilities(logits: list[np.ndarray]) -> np.ndarray:
    probabilities = expit(np.column_stack([-logits[0], *logits] if len(logits) == 1 else logits))
    return probabilities / probabilities.sum(axis=1, keepdims=True)
