"""FairRF: a penalty on the covariance between the logit and features that are related to the group."""

import numpy as np
import torch
from torch import Tensor

from faircore.data.visible import VisibleGraph
from faircore.errors import CannotRun
from faircore.methods.membership import impute_groups
from faircore.methods.network_estimator import NetworkEstimator
from faircore.methods.task import Task, sample
from faircore.methods.training import Schedule, train
from faircore.stats.logistic import compute_correlations

PRETRAINING_STEPS = 50
SCHEDULE = Schedule(first_validation_step=2 * PRETRAINING_STEPS)
MAX_RELATED_COLUMNS = 5


def solve_column_weights(covariances: Tensor, beta: float) -> Tensor:
    """Return the λ on the simplex that minimizes Σ λⱼRⱼ + β‖λ‖², by projecting −R/(2β) onto it."""
    point = -covariances / (2 * beta)
    ranks = torch.arange(1, len(point) + 1, device=point.device)
    shift = ((point.sort(descending=True).values.cumsum(0) - 1) / ranks).max()
    return (point - shift).clamp(min=0)


def compute_column_covariances(x: Tensor, source_index: Tensor, logits: Tensor) -> Tensor:
    """Compute Rⱼ = Σ |Cov(feature, logit)| over the encoded features of each source column j.

    Parameters
    ----------
    x : (n, d)
    source_index : (d,)
        The source column of each feature.
    logits : (n,)
    """
    covariances = ((logits - logits.mean()) @ x).abs() / len(logits)
    return covariances.new_zeros(int(source_index.max()) + 1).index_add(0, source_index, covariances)


class FairRf(NetworkEstimator):
    """FairRF (Zhao et al., WSDM 2022).

    After pretraining, the backbone minimizes BCE + η·Σ λⱼRⱼ, with λ solved exactly at each step.

    Parameters
    ----------
    settings
        `strength` is η. The parameters are `related`, the names of the related columns, and `evenness` (β).

    Notes
    -----
    Departure: if `related` is empty, it is the `MAX_RELATED_COLUMNS` columns most correlated with the
    groups or, with no groups, every column.
    """

    def learn(self, task: Task) -> None:
        x, source_index = _standardize_related_features(task, self._select_related_columns(task))
        beta = self.settings.get_number("evenness")

        def compute_loss(rows: Tensor, is_penalized: bool = True) -> Tensor:
            logits = self.network_(task.inputs, rows)
            if not is_penalized:
                return task.compute_imputed_loss(logits, rows)
            covariances = compute_column_covariances(x[rows], source_index, logits)
            penalty = solve_column_weights(covariances.detach(), beta) @ covariances
            return task.compute_imputed_loss(logits, rows) + self.settings.strength * penalty

        train(
            self.network_,
            lambda step: (
                compute_loss(sample(task.fairness_nodes), step >= PRETRAINING_STEPS)
                + task.compute_l2_penalty(self.network_)
            ),
            lambda: compute_loss(task.validation),
            SCHEDULE,
            task.reporter("Learning without the related columns"),
        )

    def _select_related_columns(self, task: Task) -> list[str]:
        """Return the related columns, and add a note unless the user named them."""
        columns = list(dict.fromkeys(task.graph.feature_sources))
        requested = self.settings.parameters["related"]
        assert isinstance(requested, tuple)
        if unknown := [name for name in requested if name not in columns]:
            raise CannotRun(f"FairRF was given the related column “{unknown[0]}”, which is not a feature.")
        if requested:
            return list(requested)
        graph = impute_groups(task).graph
        if np.count_nonzero(graph.group_sizes) < 2:
            self.notes_.append(
                "No related columns were named and no groups could suggest any, so FairRF treats every "
                "column as related. Expect little effect on the gap."
            )
            return columns
        related = _rank_columns(graph)[:MAX_RELATED_COLUMNS]
        source = "recorded groups" if graph.proxy_probabilities is None else "clues to people's groups"
        self.notes_.append(f"FairRF used {source} to choose its related columns: {', '.join(related)}.")
        return related


def _rank_columns(graph: VisibleGraph) -> list[str]:
    """Return the source columns by their largest absolute correlation with any group, highest first."""
    x, groups = graph.features[graph.recorded_indices], graph.groups[graph.recorded_indices]
    correlations = np.max(
        [abs(compute_correlations(x, groups == group)) for group in np.unique(groups)], axis=0
    )
    order = np.argsort(-correlations, kind="stable")
    return list(dict.fromkeys(graph.feature_sources[index] for index in order))


def _standardize_related_features(task: Task, related: list[str]) -> tuple[Tensor, Tensor]:
    """Return the features of the `related` columns at unit training variance, and their `source_index`."""
    graph = task.graph
    std = graph.features[graph.train].std(axis=0)
    # A constant feature has zero covariance, and would receive all the weight.
    indices = np.flatnonzero(np.isin(graph.feature_sources, related) & (std > 1e-4))
    if not len(indices):
        raise CannotRun("FairRF needs a related column that varies among the training people.")
    _, source_index = np.unique(np.array(graph.feature_sources)[indices], return_inverse=True)
    return task.to_tensor(graph.features.take(indices, axis=1) / std[indices]), task.to_tensor(source_index)
