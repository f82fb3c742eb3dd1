"""DFGR: group identification, then a representation by prototypes that all groups use equally."""

from copy import deepcopy
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from faircore.data.visible import VisibleGraph
from faircore.methods.membership import (
    GroupLikelihood,
    compute_partition_mean,
    compute_spectral_embedding,
    list_partitions,
    require_groups,
)
from faircore.methods.network_estimator import NetworkEstimator
from faircore.methods.task import Task, sample
from faircore.methods.training import Schedule, train, use_seed
from faircore.nn.backbones import build_backbone
from faircore.nn.dfgr import PROTOTYPE_CHANNELS, GroupIdentifier, PrototypeNetwork
from faircore.nn.inputs import GraphInputs, sample_subgraph, to_numpy
from faircore.nn.losses import (
    EPS,
    compute_edge_loss,
    compute_group_probability_disparity,
    compute_nonlinear_leakage,
    compute_unexplained_variance,
)

IDENTIFICATION_SCHEDULE = Schedule(steps=50, learning_rate=0.04, early_stopping_steps=20)
WARMUP_SCHEDULE = Schedule(steps=15, decay_fraction=0.1)
PRETRAINING_SCHEDULE = Schedule(steps=40, decay_fraction=0.2)
TUNING_SCHEDULE = Schedule(steps=50, learning_rate=0.015)
BATCH_SIZE, LEAKAGE_BATCH_SIZE, DECODER_BATCH_SIZE, EDGE_BATCH_SIZE = 4096, 2048, 1024, 256
FINAL_BATCH_SIZE, FIRST_FINAL_STEP = 4 * BATCH_SIZE, 38
"""The batch of the last tuning steps. A gap below a batch's sampling error gets almost no mean gradient."""
EDGE_POOL_SIZE, NUM_SAMPLED_NEIGHBORS = 2**16, 8
CONFIDENCE_THRESHOLD, LOW_CONFIDENCE_WEIGHT = 0.7, 0.5
DISPARITY_WEIGHT, RECONSTRUCTION_WEIGHT = 4.0, 0.1
"""Weights within L_F. At weight 1, GPD barely changes the gap at the default b."""
LEAKAGE_WEIGHT = 0.4
"""The weight of our leakage penalty, relative to our gap penalty."""
DECODER_WEIGHT = 0.2
"""Weights the reconstruction of x. Without it h collapses to the score, and most prototypes go unused."""
L2_MULTIPLIER = 4.0
"""Normalizing h cancels much of the effect of the shared L2 penalty."""
EDGE_DECODER_SCALE = PROTOTYPE_CHANNELS**-0.25
"""Keeps the edge decoder's inner products from saturating its sigmoid."""


class Dfgr(NetworkEstimator):
    """DFGR, from Wang et al.

    The paper is "Fairness-Aware Graph Representation Learning with Limited Demographic Information". An
    attention network infers groups (Eq. 1). Each embedding h is then mapped to a mixture h′ of m
    prototypes, by minimizing L_I + a·L_G + b·L_F (Eq. 2 to 9).

    Parameters
    ----------
    settings
        `strength` is b. The parameters are `a`, `prototypes` (m), `adaptive` (whether GPD has confidence
        weights), and `penalty`, the weight of our terms within L_F, which are absent at 0.

    Notes
    -----
    Departures from the paper, besides those of each layer and loss (docs/methods.md lists them all):

    - All strengths share a pretraining phase without L_F.
    - Identification reads a spectral embedding and the neighbors' recorded groups, and no labels.
    - Eq. 5's reconstruction error is a mean, because the sum dominates every other term.
    - h must also reconstruct the node's features.
    - L_F includes our `compute_decision_gap` and `compute_nonlinear_leakage`.
    """

    network_: PrototypeNetwork

    def build(self, in_channels: int) -> PrototypeNetwork:
        backbone = build_backbone(self.settings.backbone, in_channels)
        return PrototypeNetwork(backbone, int(self.settings.get_number("prototypes")))

    def learn(self, task: Task) -> None:
        self.notes_ += require_groups(task.graph, "DFGR")
        membership = task.stage("dfgr_membership", lambda: fit_attention_membership(task.without_trees))
        self.membership_ = to_numpy(membership)
        partitions = list_partitions(task, membership)
        edge_pool = task.stage("dfgr_edges", lambda: sample_balanced_edges(task, membership))

        def train_prototypes(network: PrototypeNetwork, b: float, schedule: Schedule, label: str) -> None:
            objective = PrototypeObjective(task, network, partitions, edge_pool, b)
            train(network, objective.compute_loss, None, schedule, task.reporter(label))

        def build_pretrained() -> PrototypeNetwork:
            network = self._initialize_network(task)
            train_prototypes(network, 0, PRETRAINING_SCHEDULE, "Learning prototypes")
            return network

        key = ("dfgr", self.settings.backbone, *map(self.settings.get_number, ("a", "prototypes")))
        self.network_ = deepcopy(task.stage(key, build_pretrained))
        train_prototypes(self.network_, self.settings.strength, TUNING_SCHEDULE, "Closing the gap")

    def _initialize_network(self, task: Task) -> PrototypeNetwork:
        """Warm up an encoder, and set the prototypes to the embeddings at evenly spaced score quantiles."""
        network = self.build(task.preprocessor.out_channels).to(self.settings.device)

        def compute_loss(step: int) -> Tensor:
            rows = sample(task.train, BATCH_SIZE)
            return task.label_loss(network.head(network.encode_nodes(task.inputs, rows)).squeeze(1), rows)

        train(network, compute_loss, None, WARMUP_SCHEDULE, task.reporter("Placing prototypes"))
        with torch.no_grad():
            h = network.encode_nodes(task.inputs, sample(task.train, BATCH_SIZE))
            score_order = network.head(h).squeeze(1).argsort()
            quantiles = torch.linspace(0.02, 0.98, len(network.prototypes), device=h.device)
            network.prototypes.copy_(h[score_order[(quantiles * len(h)).long()]])
        return network

    def get_activations(self, graph: VisibleGraph, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return the embeddings before and after the prototypes.

        The keys are `people` (`rows`), `h` and `h_prime` (len(rows), w), `assignment` (len(rows), m) and
        `prototypes` (m, w).
        """
        prototypes = self.network_.prototypes
        with use_seed(self.settings.seed), torch.no_grad():
            h = self.network_.encode_nodes(
                self.get_inputs(graph), torch.tensor(rows, device=prototypes.device)
            )
            assignment = self.network_.assign_prototypes(h)
            tensors = {
                "h": h,
                "h_prime": assignment @ prototypes,
                "assignment": assignment,
                "prototypes": prototypes,
            }
        return {"people": rows} | {name: to_numpy(tensor) for name, tensor in tensors.items()}


def fit_attention_membership(task: Task) -> Tensor:
    """Train the identification network (Eq. 1) with early stopping, and return the (n, K) posterior.

    Training and validation read sampled neighbors, so the cost of a step is independent of the graph. Only
    the posterior reads every edge.
    """
    likelihood, x = GroupLikelihood(task), torch.cat([task.inputs.x, compute_spectral_embedding(task)], dim=1)
    inputs, neighbor_shares = GraphInputs(x, task.inputs.adj), likelihood.compute_neighbor_shares()
    identifier = GroupIdentifier(x.shape[1], len(task.graph.group_names)).to(x.device)

    def compute_logits(rows: Tensor) -> Tensor:
        if rows is task.all_nodes:
            return identifier(inputs, neighbor_shares)
        return identifier(sample_subgraph(inputs, rows, [NUM_SAMPLED_NEIGHBORS]), neighbor_shares[rows])

    return likelihood.fit_model(identifier, compute_logits, IDENTIFICATION_SCHEDULE, BATCH_SIZE)


def compute_confidence_weights(logits: Tensor) -> Tensor:
    """Return Eq. 8's w: the detached confidence of each prediction, halved below τ.

    The paper's text has the threshold τ, which its equation omits.
    """
    confidence = logits.detach().abs().sigmoid()
    return torch.where(confidence >= CONFIDENCE_THRESHOLD, confidence, LOW_CONFIDENCE_WEIGHT * confidence)


def sample_balanced_edges(task: Task, membership: Tensor) -> Tensor:
    """Sample (`EDGE_POOL_SIZE`, 2) edges whose first endpoint is equally often in each group (Eq. 7)."""
    pattern = task.inputs.adj.mean.pattern
    if not pattern.num_edges:
        return task.all_nodes.new_empty(0, 2)
    group_degrees = membership * pattern.degree[:, None]
    weights = (group_degrees / group_degrees.sum(0).clamp(min=1e-9)).sum(1)
    nodes = torch.multinomial(weights, EDGE_POOL_SIZE, replacement=True)
    return torch.stack([nodes, pattern.sample_neighbors(nodes)], dim=1)


@dataclass(eq=False)
class PrototypeObjective:
    """L_I + a·L_G + b·L_F (Eq. 9) and our added terms.

    Attributes
    ----------
    partitions
        The result of `list_partitions`.
    edge_pool : (pool, 2)
        The edges from which L_G samples.
    initial_dispersion
        The mean absolute deviation of the assignments at the first step.
    """

    task: Task
    network: PrototypeNetwork
    partitions: list[Tensor]
    edge_pool: Tensor
    b: float
    initial_dispersion: float = 0.0

    def compute_loss(self, step: int) -> Tensor:
        """Return the objective on a batch of training nodes and edges."""
        task, network, a = self.task, self.network, self.task.settings.get_number("a")
        batch_size = FINAL_BATCH_SIZE if self.b and step >= FIRST_FINAL_STEP else BATCH_SIZE
        rows, edges = sample(task.fairness_nodes, batch_size), sample(self.edge_pool, EDGE_BATCH_SIZE)
        negative_nodes = torch.randint(task.graph.node_count, (len(edges),), device=edges.device)
        embeddings = network.encode_nodes(task.inputs, torch.cat([rows, *edges.T, negative_nodes]))
        h, h_endpoints = embeddings.split([len(rows), 3 * len(edges)])
        assignment = network.assign_prototypes(h)
        logits = network.compute_logits(assignment)
        loss = task.compute_imputed_loss(logits, rows) + L2_MULTIPLIER * task.compute_l2_penalty(network)
        subset = sample(torch.arange(len(rows), device=rows.device), DECODER_BATCH_SIZE)
        loss = loss + DECODER_WEIGHT * compute_unexplained_variance(h[subset], task.inputs.x[rows[subset]])
        if a and len(edges):
            h_prime_endpoints = network.assign_prototypes(h_endpoints) @ network.prototypes
            loss = loss + a * compute_edge_loss(*(EDGE_DECODER_SCALE * h_prime_endpoints).chunk(3))
        if self.b:
            reconstruction = mse_loss(assignment @ network.prototypes, h)
            disparity = compute_partition_mean(
                partial(self._compute_disparity, assignment, logits), self.partitions, rows
            )
            if leakage_weight := LEAKAGE_WEIGHT * task.settings.get_number("penalty"):
                # It reads the assignment, since h′ could hide the group by moving prototypes together.
                subset = torch.randperm(len(rows), device=rows.device)[:LEAKAGE_BATCH_SIZE]
                leakage = compute_nonlinear_leakage(assignment[subset], self.partitions[0][rows[subset]])
                disparity = disparity + leakage_weight * leakage
            loss = loss + self.b * (DISPARITY_WEIGHT * disparity + RECONSTRUCTION_WEIGHT * reconstruction)
        return loss

    def _compute_disparity(self, assignment: Tensor, logits: Tensor, membership: Tensor) -> Tensor:
        """Return GPD plus our gap penalty. Equal mean assignments alone leave a gap in decisions."""
        settings = self.task.settings
        is_adaptive = settings.get_number("adaptive")
        weights = compute_confidence_weights(logits) if is_adaptive else torch.ones_like(logits)
        penalty = settings.get_number("penalty") * self.task.compute_gap_penalty(logits, membership)
        # Identical assignments would also minimize GPD, so it is scaled up by any loss of dispersion.
        dispersion = (assignment - assignment.mean(0)).abs().mean().clamp(min=EPS)
        self.initial_dispersion = self.initial_dispersion or dispersion.item()
        # The first step is at the bound, where the gradient of `clamp` depends on the torch version.
        scale = torch.where(dispersion < self.initial_dispersion, self.initial_dispersion / dispersion, 1)
        return scale * compute_group_probability_disparity(assignment, membership, weights) + penalty
