"""Metrics of a binary classifier, and of inferred group membership."""

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from faircore.stats.contingency import UNKNOWN, ContingencyTable, divide_or_nan, to_finite_float

NEARLY_CONSTANT_SHARE = 0.02
"""Decisions are nearly constant when the rarer decision has a smaller share than this."""
RARER_OUTCOME_FRACTION, MAX_NEARLY_CONSTANT_SHARE = 0.25, 0.04
"""With known outcomes, the threshold is this fraction of the rarer outcome's share, up to a ceiling."""


def compute_auc(scores: np.ndarray, positive: np.ndarray) -> float | None:
    """Compute the area under the ROC curve as the Mann–Whitney statistic, with ties counted as half.

    Parameters
    ----------
    scores : (n,)
    positive : bool, (n,)

    Returns
    -------
    float or None
        The probability that a positive row scores above a negative one. None if either class is empty.
    """
    negatives, positives = np.sort(scores[~positive]), np.sort(scores[positive])
    ranks = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return to_finite_float(divide_or_nan(ranks.sum() / 2, len(positives) * len(negatives)))


def compute_model_metrics(
    labels: np.ndarray, scores: np.ndarray, decisions: np.ndarray, *, groups: np.ndarray
) -> dict[str, float | None]:
    """Compute a model's utility and fairness metrics on labelled rows.

    Parameters
    ----------
    labels, scores, decisions : (n,)
    groups : (n,)
        Rows whose group is `UNKNOWN` count towards utility, but not towards gaps.

    Returns
    -------
    dict
        accuracy, balanced_accuracy, f1, auc, selection_rate, dp_gap and eo_gap. Undefined ones are None.
    """
    group_count = int(groups.max()) + 1
    table = ContingencyTable.from_decisions(decisions, labels, groups=groups, group_count=group_count)
    return compute_decision_metrics(table.cells) | {
        "auc": compute_auc(scores, labels == 1),
        "dp_gap": table.compute_gap(table.selection_rate),
        "eo_gap": table.compute_gap(table.true_positive_rate),
    }


def compute_decision_metrics(cells: np.ndarray) -> dict[str, float | None]:
    """Compute accuracy, balanced_accuracy, f1 and selection_rate over the labelled rows of `cells`."""
    (tn, fp), (fn, tp) = cells[:, :2].sum(axis=0)
    row_count = tn + fp + fn + tp
    return {
        "accuracy": to_finite_float(divide_or_nan(tp + tn, row_count)),
        "balanced_accuracy": to_finite_float(
            (divide_or_nan(tp, tp + fn) + 1 - divide_or_nan(fp, fp + tn)) / 2
        ),
        "f1": to_finite_float(divide_or_nan(2 * tp, 2 * tp + fp + fn)),
        "selection_rate": to_finite_float(divide_or_nan(tp + fp, row_count)),
    }


def is_nearly_constant(selection_rate: float, outcome_share: float | None = None) -> bool:
    """Return whether almost all rows get one decision, given the share with a favourable outcome."""
    min_share = NEARLY_CONSTANT_SHARE
    if outcome_share is not None and 0 < outcome_share < 1:
        min_share = min(
            RARER_OUTCOME_FRACTION * min(outcome_share, 1 - outcome_share), MAX_NEARLY_CONSTANT_SHARE
        )
    return min(selection_rate, 1 - selection_rate) < min_share


def match_clusters(membership: np.ndarray, *, groups: np.ndarray) -> np.ndarray:
    """Match clusters to groups by the linear assignment that maximises the total AUC.

    Parameters
    ----------
    membership : (n, K)
        Cluster probabilities.
    groups : (n,)

    Returns
    -------
    order : (K,)
        `membership[:, order]` has its columns in group order.
    """
    is_known = groups != UNKNOWN
    columns = membership[is_known].T
    aucs = [
        [compute_auc(column, groups[is_known] == group) or 0.0 for column in columns]
        for group in range(len(columns))
    ]
    return linear_sum_assignment(aucs, maximize=True)[1]


def compute_membership_auc(
    membership: np.ndarray, *, groups: np.ndarray, clusters: bool = False
) -> float | None:
    """Compute the mean one-vs-rest AUC of inferred membership over the rows whose group is known.

    Parameters
    ----------
    membership : (n, K)
    groups : (n,)
    clusters : bool
        Whether the columns are unlabelled clusters, which are first matched to the groups.
    """
    is_known = groups != UNKNOWN
    if clusters:
        membership = membership[:, match_clusters(membership, groups=groups)]
    aucs = [
        auc
        for group, column in enumerate(membership[is_known].T)
        if (auc := compute_auc(column, groups[is_known] == group)) is not None
    ]
    return float(np.mean(aucs)) if aucs else None
