"""Evaluation of the group membership that a method or the proxies inferred."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from faircore.data.graph import Graph
from faircore.data.visible import to_visible_graph
from faircore.formatting import format_cluster_name
from faircore.stats.classification import compute_membership_auc, match_clusters
from faircore.stats.contingency import UNKNOWN
from faircore.stats.suppression import MIN_CELL_SIZE
from faircore.studies.run import RunDetail

CALIBRATION_BIN_COUNT = 10
MAX_ROC_POINTS = 200
WEAK_AUC, STRONG_AUC = 0.6, 0.85


class CalibrationCurve(NamedTuple):
    """The mean predicted probability, the observed share of members and the row count of each bin."""

    predicted: np.ndarray
    observed: np.ndarray
    row_counts: np.ndarray


@dataclass(frozen=True, eq=False)
class GroupInference:
    """Inferred group membership, with the recorded groups to evaluate it against.

    Attributes
    ----------
    membership : (n, K)
        Inferred probabilities. If clusters can be matched to groups, the columns follow `group_names`.
    names
        The column names of `membership`: the group names, or "Cluster A" and so on if `are_clusters`.
    true_groups : (n,)
        The recorded groups, or `UNKNOWN`.
    visible_mask : bool, (n,)
        The rows whose group the method was given.
    evaluation_indices
        The rows with a recorded group, limited to test rows for a method. Empty if they cover under two
        groups.
    are_clusters
        Whether the method had neither groups nor proxies, and so could only find unnamed clusters.
    """

    membership: np.ndarray
    names: tuple[str, ...]
    group_names: tuple[str, ...]
    true_groups: np.ndarray
    visible_mask: np.ndarray
    evaluation_indices: np.ndarray
    are_clusters: bool = False

    @classmethod
    def from_run(cls, graph: Graph, detail: RunDetail) -> Self:
        """Take the membership of a run whose method infers groups."""
        assert detail.membership is not None
        membership, names, test_indices = detail.membership, graph.grouping.labels, detail.split.test
        visible_mask = to_visible_graph(graph, detail.split, detail.hidden).groups != UNKNOWN
        evaluation_indices = _select_evaluation_rows(graph, test_indices)
        are_clusters = not (visible_mask.any() or graph.proxies)
        if are_clusters:
            order = np.arange(membership.shape[1])
            if len(evaluation_indices):
                order = match_clusters(membership[test_indices], groups=graph.groups[test_indices])
            membership, names = membership[:, order], tuple(map(format_cluster_name, order.tolist()))
        return cls(
            membership,
            names,
            graph.grouping.labels,
            graph.groups,
            visible_mask,
            evaluation_indices,
            are_clusters,
        )

    @classmethod
    def from_proxies(cls, graph: Graph) -> Self:
        """Take the proxies' probabilities. They use no recorded group, so all recorded rows are held out."""
        assert graph.proxies is not None
        return cls(
            graph.proxies.probabilities,
            graph.grouping.labels,
            graph.grouping.labels,
            graph.groups,
            visible_mask=np.zeros(graph.node_count, bool),
            evaluation_indices=_select_evaluation_rows(graph, np.arange(graph.node_count)),
        )

    @cached_property
    def predicted_groups(self) -> np.ndarray:
        """The most probable column of `membership` for each row."""
        return self.membership.argmax(axis=1)

    @cached_property
    def evaluation_groups(self) -> np.ndarray:
        """The recorded groups of the evaluation rows."""
        return self.true_groups[self.evaluation_indices]

    @cached_property
    def auc(self) -> float | None:
        """The mean one-vs-rest AUC on the evaluation rows."""
        return compute_membership_auc(self.membership[self.evaluation_indices], groups=self.evaluation_groups)

    @property
    def is_near_chance(self) -> bool:
        """Whether `auc` is under `WEAK_AUC`, or within two standard errors of 0.5. It must be defined."""
        assert self.auc is not None
        # The second largest group sets the standard error: one row of a rare group says little about it.
        group_size = np.sort(np.bincount(self.evaluation_groups))[-2]
        return bool(self.auc < max(WEAK_AUC, 0.5 + 2 * (6 * group_size) ** -0.5))

    @property
    def error_mask(self) -> np.ndarray:
        """The rows whose predicted group differs from a recorded one that the method was not given."""
        is_misclassified = (self.true_groups != UNKNOWN) & (self.predicted_groups != self.true_groups)
        return is_misclassified & ~self.visible_mask & bool(len(self.evaluation_indices))

    @cached_property
    def confusion_matrix(self) -> np.ndarray:
        """The evaluation rows counted by [true group, predicted group].

        This and the ROC curve avoid scikit-learn, whose import would delay the page by a second.
        """
        predicted = self.predicted_groups[self.evaluation_indices]
        group_count = len(self.names)
        cells = self.evaluation_groups.astype(int) * group_count + predicted
        return np.bincount(cells, minlength=group_count**2).reshape(group_count, group_count)

    def compute_roc_curve(self, group: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the one-vs-rest false and true positive rates of `group`, at probability quantiles."""
        probabilities = self.membership[self.evaluation_indices, group]
        thresholds = np.quantile(probabilities, np.linspace(0, 1, MAX_ROC_POINTS), method="nearest")
        is_member = self.evaluation_groups == group
        false_positive_rates, true_positive_rates = (
            1 - np.searchsorted(np.sort(probabilities[mask]), np.r_[np.inf, thresholds[::-1]]) / mask.sum()
            for mask in (~is_member, is_member)
        )
        return false_positive_rates, true_positive_rates

    def compute_calibration_curve(self, group: int) -> CalibrationCurve:
        """Return the calibration of `group`'s probability in equal-width bins, without the small bins.

        scikit-learn's `calibration_curve` does not return the counts that are needed to suppress those.
        """
        probabilities = self.membership[self.evaluation_indices, group]
        bins = np.minimum(probabilities * CALIBRATION_BIN_COUNT, CALIBRATION_BIN_COUNT - 1).astype(int)
        row_counts = np.bincount(bins)
        is_shown = row_counts >= MIN_CELL_SIZE
        predicted, observed = (
            np.bincount(bins, weights)[is_shown] / row_counts[is_shown]
            for weights in (probabilities, self.evaluation_groups == group)
        )
        return CalibrationCurve(predicted, observed, row_counts[is_shown])


def _select_evaluation_rows(graph: Graph, row_indices: np.ndarray) -> np.ndarray:
    recorded_indices = row_indices[graph.groups[row_indices] != UNKNOWN]
    return recorded_indices if len(np.unique(graph.groups[recorded_indices])) > 1 else recorded_indices[:0]
