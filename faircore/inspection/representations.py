"""What fairGNN-WOD's channels and DFGR's prototypes encode, measured on a run's saved test activations."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
lazy from sklearn.ensemble import HistGradientBoostingClassifier
lazy from sklearn.linear_model import LogisticRegression
lazy from sklearn.model_selection import StratifiedKFold, cross_val_predict
lazy from sklearn.neighbors import KNeighborsClassifier
lazy from sklearn.preprocessing import StandardScaler

from faircore.data.graph import Graph
from faircore.inspection.groups import GroupInference
from faircore.inspection.profiles import FeatureProfile, compute_feature_profile
from faircore.stats.classification import compute_membership_auc
from faircore.stats.contingency import UNKNOWN, divide_or_nan
from faircore.studies.run import RunDetail

MIN_RECORDED_ROWS = 20
FOLD_COUNT = 3
NEIGHBOUR_COUNT = 25
MAX_SIMILARITY_EDGES, MAX_SIMILARITY_FEATURES = 4000, 6


class ProbeTargets(NamedTuple):
    """The groups and labels of the rows whose activations a run saved.

    If too few have a recorded group, `groups` holds the method's predictions and `is_inferred` is set.
    """

    groups: np.ndarray
    group_names: tuple[str, ...]
    labels: np.ndarray
    is_inferred: bool

    @classmethod
    def from_run(cls, graph: Graph, detail: RunDetail) -> Self:
        row_indices = detail.exhibits["people"]
        groups, labels = graph.groups[row_indices], graph.labels[row_indices]
        recorded = groups[groups != UNKNOWN]
        if len(recorded) >= min(MIN_RECORDED_ROWS, len(row_indices)) and len(np.unique(recorded)) > 1:
            return cls(groups, graph.grouping.labels, labels, is_inferred=False)
        inference = GroupInference.from_run(graph, detail)
        return cls(inference.predicted_groups[row_indices], inference.names, labels, is_inferred=True)


class ProbeScores(NamedTuple):
    """The AUC of a probe for the group, and of one for the outcome. Neither is the model's own AUC."""

    group: float | None
    outcome: float | None


class ProbeComparison(NamedTuple):
    """A whole representation's scores before and after debiasing, and the boosted probe's group AUC after."""

    before: ProbeScores
    after: ProbeScores
    boosted_auc: float | None


def compute_probe_auc(
    representation: np.ndarray, target: np.ndarray, *, nonlinear: bool = False
) -> float | None:
    """Return the cross-validated AUC of a logistic regression that predicts `target` from `representation`.

    The inputs are standardised, so scaling a dimension down does not hide it from the probe.

    Parameters
    ----------
    representation : (n, d)
    target : int, (n,)
        Class codes. Rows with a negative code, or of a class with under `FOLD_COUNT` rows, are dropped.
    nonlinear
        Also fit a k-nearest-neighbours classifier and return the higher AUC. Classes can remain separated
        although no hyperplane separates them.

    Returns
    -------
    float or None
        The mean one-vs-rest AUC, or None if under two classes remain.
    """
    classifiers = [LogisticRegression(max_iter=300)]
    if nonlinear:
        neighbour_count = min(NEIGHBOUR_COUNT, int(_select_probed_rows(target).sum()) // FOLD_COUNT)
        classifiers.append(KNeighborsClassifier(neighbour_count, algorithm="brute"))
    return _compute_best_auc(classifiers, representation, target)


def compute_boosted_probe_auc(representation: np.ndarray, target: np.ndarray) -> float | None:
    """Return `compute_probe_auc` for gradient-boosted trees, a probe that no loss is trained against."""
    booster = HistGradientBoostingClassifier(
        learning_rate=0.2, max_iter=40, max_leaf_nodes=12, max_bins=63, early_stopping=False
    )
    return _compute_best_auc([booster], representation, target)


def _select_probed_rows(target: np.ndarray) -> np.ndarray:
    classes, class_sizes = np.unique(target[target >= 0], return_counts=True)
    return np.isin(target, classes[class_sizes >= FOLD_COUNT])


def _compute_best_auc(classifiers: list[Any], representation: np.ndarray, target: np.ndarray) -> float | None:
    row_mask = _select_probed_rows(target)
    classes, codes = np.unique(target[row_mask], return_inverse=True)
    if len(classes) < 2:
        return None
    inputs = StandardScaler().fit_transform(representation[row_mask].astype(np.float64))
    folds = StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=0)
    predictions = (
        cross_val_predict(classifier, inputs, codes, cv=folds, method="predict_proba")
        for classifier in classifiers
    )
    return max(compute_membership_auc(probabilities, groups=codes) or 0.0 for probabilities in predictions)


def compute_probe_scores(representation: np.ndarray, targets: ProbeTargets) -> ProbeScores:
    """Probe for both targets. The group counts as hidden only if a nonlinear probe fails too."""
    return ProbeScores(
        compute_probe_auc(representation, targets.groups, nonlinear=True),
        compute_probe_auc(representation, targets.labels),
    )


@dataclass(frozen=True, eq=False)
class ChannelMetrics:
    """Measurements of fairGNN-WOD's C channels.

    Attributes
    ----------
    before, after
        The probe scores before and after the mask: one for each channel, then one for all channels together.
        Only the last has an outcome score.
    boosted_auc
        The boosted probe's group AUC on all channels together, after the mask.
    masked_channel
        The index of the channel that the mask applies to.
    gates : (width,)
        The mask's weights on that channel.
    dependence : (C, C)
        The linear CKA of each pair of channels.
    within_group_weight_shares : (C,)
        The share of each channel's edge weight on edges that join two members of one group.
    within_group_edge_share
        The same share with uniform edge weights.
    """

    before: list[ProbeScores]
    after: list[ProbeScores]
    boosted_auc: float | None
    masked_channel: int
    gates: np.ndarray
    dependence: np.ndarray
    within_group_weight_shares: np.ndarray
    within_group_edge_share: float

    @property
    def joint_probes(self) -> ProbeComparison:
        """The scores of all channels together."""
        return ProbeComparison(self.before[-1], self.after[-1], self.boosted_auc)


def measure_channels(
    activations: dict[str, np.ndarray], targets: ProbeTargets, endpoint_groups: np.ndarray
) -> ChannelMetrics:
    """Measure the `activations` of a fairGNN-WOD run. `endpoint_groups` is from `get_endpoint_groups`."""
    channels, masked_channel = activations["channels"], int(activations["group_channel"])
    gated_channels = channels * activations["gates"]
    *before, masked_scores = (
        ProbeScores(compute_probe_auc(channel, targets.groups, nonlinear=True), None)
        for channel in (*channels.swapaxes(0, 1), gated_channels[:, masked_channel])
    )
    after = [*before[:masked_channel], masked_scores, *before[masked_channel + 1 :]]
    has_known_groups = (endpoint_groups != UNKNOWN).all(axis=0)
    edge_weights = activations["link_weights"][has_known_groups]
    is_within_group = np.equal(*endpoint_groups[:, has_known_groups])
    return ChannelMetrics(
        [*before, _compute_joint_scores(channels, before, targets)],
        [*after, _compute_joint_scores(gated_channels, after, targets)],
        compute_boosted_probe_auc(gated_channels.reshape(len(channels), -1), targets.groups),
        masked_channel,
        activations["gates"][masked_channel],
        compute_linear_cka(channels),
        divide_or_nan(edge_weights[is_within_group].sum(axis=0), edge_weights.sum(axis=0)),
        float(divide_or_nan(is_within_group.sum(), len(is_within_group))),
    )


def _compute_joint_scores(
    channels: np.ndarray, channel_scores: list[ProbeScores], targets: ProbeTargets
) -> ProbeScores:
    """Probe the concatenated channels, taking each channel's own score as a lower bound.

    They encode all that one channel does, even if the other channels' noise weakens the joint probe.
    """
    scores = [compute_probe_scores(channels.reshape(len(channels), -1), targets), *channel_scores]
    return ProbeScores(*(max(filter(None, aucs), default=None) for aucs in zip(*scores, strict=True)))


def get_endpoint_groups(graph: Graph, detail: RunDetail, targets: ProbeTargets) -> np.ndarray:
    """Return the (2, e) groups at the ends of the run's saved edges, recorded or inferred as in `targets`."""
    groups = GroupInference.from_run(graph, detail).predicted_groups if targets.is_inferred else graph.groups
    return groups[detail.exhibits["links"]]


def compute_edge_similarity(
    features: np.ndarray, activations: dict[str, np.ndarray]
) -> dict[int, np.ndarray]:
    """Measure how much more alike each channel's edges are than the mean edge, in each of `features`.

    Returns
    -------
    dict
        The (C,) values 1 − (weighted mean |xᵢ − xⱼ|) / (mean |xᵢ − xⱼ|) by feature index, for the features in
        which channels differ most. They are 0 for an assigner with uniform weights.
    """
    step = 1 + len(activations["link_weights"]) // MAX_SIMILARITY_EDGES
    weights, (targets, sources) = activations["link_weights"][::step], activations["links"][:, ::step]
    distances = np.abs(features[targets] - features[sources])
    ratios = divide_or_nan(weights.T @ distances, np.outer(weights.sum(axis=0), distances.mean(axis=0)))
    similarities = np.nan_to_num(1 - ratios)
    indices = np.argsort(-np.ptp(similarities, axis=0), kind="stable")[:MAX_SIMILARITY_FEATURES]
    return {int(index): similarities[:, index] for index in indices}


def compute_linear_cka(channels: np.ndarray) -> np.ndarray:
    """Return the linear centred kernel alignment (CKA) of each pair of channels.

    For centred X and Y it is ‖XᵀY‖² / (‖XᵀX‖ ‖YᵀY‖), with Frobenius norms.

    Parameters
    ----------
    channels : (n, C, width)

    Returns
    -------
    (C, C)
        0 for uncorrelated channels, 1 for channels that are equal up to rotation and scale, and NaN for a
        constant channel.
    """
    row_count, channel_count, width = channels.shape
    centred = channels.reshape(row_count, -1).astype(np.float64)
    centred -= centred.mean(axis=0)
    hsic = ((centred.T @ centred) ** 2).reshape(channel_count, width, channel_count, width).sum(axis=(1, 3))
    return divide_or_nan(hsic, np.sqrt(np.outer(np.diag(hsic), np.diag(hsic))))


def measure_prototypes(activations: dict[str, np.ndarray], targets: ProbeTargets) -> ProbeComparison:
    """Probe DFGR's representation before (h) and after (h′) its reconstruction from prototypes."""
    return ProbeComparison(
        compute_probe_scores(activations["h"], targets),
        compute_probe_scores(activations["h_prime"], targets),
        compute_boosted_probe_auc(activations["h_prime"], targets.groups),
    )


def compute_prototype_shares(assignment: np.ndarray, targets: ProbeTargets) -> np.ndarray:
    """Average the (n, m) `assignment` within each group, giving (K, m). An empty group's row is NaN."""
    is_member = targets.groups == np.arange(len(targets.group_names))[:, None]
    return divide_or_nan(is_member @ assignment, is_member.sum(axis=1, keepdims=True))


class PrototypeSummary(NamedTuple):
    """A prototype's mean weight, and the selection rate and profile of its top `share` of rows."""

    share: float
    selection_rate: float | None
    profile: FeatureProfile | None


def summarize_prototypes(graph: Graph, detail: RunDetail) -> list[PrototypeSummary]:
    """Summarise each prototype by soft assignment, since one that is never nearest can have weight."""
    summaries = []
    for weights in detail.exhibits["assignment"].T:
        top_rows = detail.exhibits["people"][np.argsort(-weights, kind="stable")[: math.ceil(weights.sum())]]
        selection_rate = float(detail.decisions[top_rows].mean()) if len(top_rows) else None
        profile = compute_feature_profile(graph.features, top_rows, graph.feature_names)
        summaries.append(PrototypeSummary(float(weights.mean()), selection_rate, profile))
    return summaries
