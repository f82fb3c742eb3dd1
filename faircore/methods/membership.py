"""Group inference that methods share: the likelihood of recorded groups and proxies, and a default model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from faircore.data.visible import VisibleGraph
from faircore.errors import CannotRun
from faircore.formatting import format_count
from faircore.methods.task import BATCH_SIZE, Task, sample
from faircore.methods.training import Schedule, train
from faircore.nn.backbones import HIDDEN_CHANNELS
from faircore.nn.inputs import to_numpy
from faircore.nn.losses import standardize_tensor
from faircore.stats.adjacency import compute_leading_eigenvectors
from faircore.stats.contingency import UNKNOWN
from faircore.stats.two_phase import calibrate_membership

VALIDATION_STRIDE = 5
MIN_PROXY_PROBABILITY = 1e-4
"""Keeps a proxy from ruling out a group."""
SCHEDULE = Schedule(steps=80, early_stopping_steps=25)


def require_groups(graph: VisibleGraph, method_title: str) -> list[str]:
    """Raise `CannotRun` unless `graph` has proxies or two visible groups. Return a note on absent groups."""
    visible_count = int(np.count_nonzero(graph.group_sizes))
    if graph.proxy_probabilities is not None:
        return []
    if visible_count < 2:
        problem = "only one group is" if visible_count else "no one's group is"
        raise CannotRun(
            f"{method_title} learns groups from people who have one recorded, from a survey, or from "
            f"clues such as surnames. Outside the test set {problem} known, and there are no clues. "
            "fairGNN-WOD needs none of these."
        )
    absent_groups = format_count(len(graph.group_names) - visible_count, "group")
    note = f"{method_title} does nothing for {absent_groups} with nobody recorded outside the test set."
    return [note] if visible_count < len(graph.group_names) else []


class GroupLikelihood:
    """The likelihood of each node's recorded group or proxy, for training a group model.

    The model's output is the prior over groups. The likelihood is one-hot for a recorded group, the proxy
    probability divided by its population mean for a proxy, and uniform otherwise. It is 0 for a crossed
    group that contradicts a column in which the node is recorded.

    Attributes
    ----------
    observed : (n, K)
        The one-hot recorded group, or else the proxy probabilities, or else zeros.
    train, validation
        The indices of the nodes with an observation, split 4:1 within each group.
    """

    def __init__(self, task: Task) -> None:
        graph, num_groups = task.graph, max(2, len(task.graph.group_names))
        shape, recorded = (graph.node_count, num_groups), graph.recorded_indices
        observed, likelihood = np.zeros(shape), np.ones(shape)
        if graph.proxy_probabilities is not None:
            observed = graph.proxy_probabilities.clip(min=MIN_PROXY_PROBABILITY)
            likelihood = observed / observed.mean(axis=0)
        if graph.factors and len(graph.group_names) == num_groups:
            likelihood = likelihood * _find_possible_groups(graph)
        observed[recorded] = likelihood[recorded] = np.eye(num_groups)[graph.groups[recorded]]
        self.task, self.observed = task, task.to_tensor(observed, torch.float32)
        self.log_likelihood = task.to_tensor(likelihood, torch.float32).log()
        split = _split_by_group(graph.groups, observed.sum(axis=1) > 0, task.settings.seed)
        self.train, self.validation = map(task.to_tensor, split)

    def compute_loss(self, compute_logits: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
        """Return the mean of −log Σ_g prior_g · likelihood_g, where `compute_logits(rows)` is the prior.

        This is the marginal likelihood that EM maximizes. For a recorded group it is the cross-entropy.
        """
        return -(compute_logits(rows).log_softmax(1) + self.log_likelihood[rows]).logsumexp(1).mean()

    def compute_posterior(self, logits: Tensor) -> Tensor:
        """Return the (n, K) posterior for the prior `logits`. It is one-hot where the group is recorded.

        A survey draws unevenly, and blanks may follow the decision, so the prior is first calibrated to any
        answers with their weights. It then gives the unconstrained model the gap of the two-phase audit.
        """
        if survey := self.task.graph.survey:
            prior = calibrate_membership(
                [to_numpy(logits.softmax(1))],
                np.ones(logits.shape, bool),
                self.task.with_settings(backbone="trees").unconstrained_decisions,
                survey.groups,
                survey.inclusion_probabilities,
            )
            logits = self.task.to_tensor(np.log(prior), torch.float32)
        return (logits + self.log_likelihood).softmax(1)

    def fit_model(
        self,
        network: nn.Module,
        compute_logits: Callable[[Tensor], Tensor],
        schedule: Schedule,
        batch_size: int = BATCH_SIZE,
    ) -> Tensor:
        """Train `network` with early stopping, and return the (n, K) posterior.

        `compute_logits` maps node indices to the network's group logits.
        """
        validation_rows = sample(self.validation, batch_size)
        train(
            network,
            lambda _: self.compute_loss(compute_logits, sample(self.train, batch_size)),
            lambda: self.compute_loss(compute_logits, validation_rows),
            schedule,
            self.task.reporter("Inferring groups"),
        )
        with torch.no_grad():
            return self.compute_posterior(compute_logits(self.task.all_nodes))

    def compute_neighbor_shares(self) -> Tensor:
        """Return each group's smoothed, standardized share of the neighbors' observations: (n, K)."""
        overall_shares = self.observed.sum(0) / self.observed.sum().clamp(min=1)
        counts = self.task.inputs.adj.sum @ self.observed + overall_shares
        return standardize_tensor(counts / counts.sum(1, keepdim=True).clamp(min=1))


def _find_possible_groups(graph: VisibleGraph) -> np.ndarray:
    """Return an (n, K) mask of the groups that agree with each node's `factors`, or of all if none does."""
    is_possible = np.ones((graph.node_count, len(graph.group_names)), bool)
    for factor, mask in zip(graph.factors, graph.get_level_masks(), strict=True):
        is_known = factor.codes != UNKNOWN
        is_possible[is_known] &= mask.T[factor.codes[is_known]]
    return is_possible | ~is_possible.any(axis=1, keepdims=True)


def _split_by_group(groups: np.ndarray, is_observed: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return stratified training and validation indices. They are equal if there are too few to split."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(is_observed))
    rows = rows[np.argsort(groups[rows], kind="stable")]
    index_in_group = np.arange(len(rows)) - np.searchsorted(groups[rows], groups[rows])
    is_held_out = index_in_group % VALIDATION_STRIDE == VALIDATION_STRIDE - 1
    return np.sort(rows[~is_held_out]), np.sort(rows[is_held_out] if is_held_out.any() else rows)


def fit_backbone_membership(task: Task, column: str | None = None) -> Tensor:
    """Train a backbone on the `GroupLikelihood`, and return the (n, K) posterior.

    The result is cached by `column`, which must name the factor if `task` is from `split_tasks_by_factor`.
    """
    task = task.without_trees

    def fit_posterior() -> Tensor:
        likelihood, backbone = GroupLikelihood(task), task.build_backbone()
        head = nn.Linear(HIDDEN_CHANNELS, len(task.graph.group_names), device=task.settings.device)
        return likelihood.fit_model(
            nn.ModuleList([backbone, head]),
            lambda rows: head(backbone.encode_nodes(task.inputs, rows)),
            SCHEDULE,
        )

    return task.stage(("backbone_membership", task.settings.backbone, column), fit_posterior)


def split_tasks_by_factor(task: Task) -> dict[str, Task]:
    """Return a task for each graph of `VisibleGraph.split_by_factor`."""
    return {column: replace(task, graph=graph) for column, graph in task.graph.split_by_factor().items()}


def list_partitions(task: Task, membership: Tensor) -> list[Tensor]:
    """Return the memberships that fairness terms average over: `membership`, and each crossed column's."""
    factor_tasks = split_tasks_by_factor(task)
    return [membership, *(fit_backbone_membership(other, column) for column, other in factor_tasks.items())]


def compute_partition_mean(
    compute_term: Callable[[Tensor], Tensor], partitions: list[Tensor], rows: Tensor
) -> Tensor:
    """Return the mean of `compute_term(membership[rows])` over the result of `list_partitions`."""
    return torch.stack([compute_term(membership[rows]) for membership in partitions]).mean()


def impute_groups(task: Task, column: str | None = None) -> Task:
    """Return `task` with unknown groups sampled from the posterior, if it has proxies or a survey."""
    graph = task.graph
    if graph.proxy_probabilities is None and graph.survey is None:
        return task
    cumulative = to_numpy(fit_backbone_membership(task, column).cumsum(1)[:, :-1])
    draws = np.random.default_rng([task.settings.seed, 4]).random((graph.node_count, 1))
    return task.with_graph(
        groups=np.where(graph.groups == UNKNOWN, (draws > cumulative).sum(1), graph.groups)
    )


def compute_spectral_embedding(task: Task) -> Tensor:
    """Return the adjacency's leading eigenvectors as standardized columns. The result is cached."""

    def compute_embedding() -> Tensor:
        task.reporter("Finding communities")(0)
        vectors = task.to_tensor(compute_leading_eigenvectors(task.inputs.adj.matrix))
        vectors = vectors * task.graph.node_count**0.5
        # An entry's magnitude mostly reflects the degree. The signed root emphasizes its sign.
        return standardize_tensor(vectors.sign() * vectors.abs().sqrt())

    return task.stage("spectral_embedding", compute_embedding, is_group_independent=True)
