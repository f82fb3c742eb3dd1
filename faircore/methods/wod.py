"""fairGNN-WOD: the estimator, and stage 2's objective. Stage 1 is in `wod_inference`."""

from copy import deepcopy
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor

from faircore.data.visible import VisibleGraph
from faircore.methods.membership import compute_partition_mean, list_partitions
from faircore.methods.network_estimator import NetworkEstimator
from faircore.methods.task import Task, sample
from faircore.methods.training import FusedAdamW, Schedule, train, use_seed
from faircore.methods.wod_inference import infer_membership
from faircore.nn.channels import (
    GATE_GAIN,
    ChannelLinear,
    ChannelNetwork,
    GroupErasure,
    Messages,
    TunedChannelNetwork,
)
from faircore.nn.inputs import sample_subgraph, to_numpy
from faircore.nn.losses import (
    compute_channel_mmd,
    compute_channel_overlap,
    compute_collapse_penalty,
    compute_decorrelation_loss,
    compute_edge_mixture_loss,
    compute_group_correlation,
    compute_mean_gap,
)

PRETRAINING_SCHEDULE = Schedule(steps=50, learning_rate=0.03, decay_fraction=0.2)
TUNING_SCHEDULE = Schedule(steps=50)
PRETRAINING_BATCH_SIZE, TUNING_BATCH_SIZE = 256, 4096
MMD_BATCH_SIZE, DISCRIMINATOR_BATCH_SIZE, EDGE_BATCH_SIZE, ERASURE_BATCH_SIZE = 32, 512, 1024, 2**15
CHANNEL_SELECTION_STEPS = 10
"""After this step, the channel with the lowest discriminator loss remains the group channel."""
OVERLAP_WEIGHT, COLLAPSE_WEIGHT, EDGE_WEIGHT, ALIGNMENT_WEIGHT = 0.2, 10.0, 10.0, 0.2
"""The weights of our terms on the channels and the assigner, relative to α."""
GATE_WEIGHT = 0.4
"""The weight of our gate penalty, relative to our gap penalty."""
OPEN_GATE_REWARD = 0.01
"""Without it the gates of unused units drift to 0, at any strength."""
GATE_RECOVERY_STEPS = 25
"""After this step a closed gate stays closed. One that the last step reopens to 0.001 would hide nothing."""
MAX_ACTIVATION_EDGES = 20_000


class FairGnnWod(NetworkEstimator):
    """fairGNN-WOD (Wang et al., "Fair Graph Learning Without Demographics", IJCAI 2025).

    Stage 1 infers groups. Stage 2 divides each edge among C channels, masks the channel that predicts the
    group best, and minimizes L_P + α·L_I + α·L_D + β·L_F (Eq. 5 to 10).

    Parameters
    ----------
    settings
        `strength` is β. The parameters are `alpha` (α), `channels` (C), `hgr` (stage 1's λ), and `penalty`,
        the weight of our terms within L_F. A `penalty` of 0 also turns off all our other terms.

    Notes
    -----
    Departures from the paper, besides those of each layer and loss (docs/methods.md lists them all):

    - All strengths share a pretraining phase without L_F, on sampled subgraphs. Its messages are then
      frozen and a copy of the network is tuned on them, so the cost of a step is independent of the graph.
    - Only the group channel's discriminator passes gradient to the encoder.

    Our terms:

    - During tuning, `GroupErasure` removes the group from all units but half of the group channel's.
    - L_F includes `compute_decision_gap`, and a penalty on the gates of the units that are not erased.
    - L_I includes `compute_channel_overlap` and `compute_collapse_penalty`.
    - The assigner is fitted to the edges by `compute_edge_mixture_loss`, and its weights are normalized.
    """

    network_: TunedChannelNetwork

    def build(self, in_channels: int) -> TunedChannelNetwork:
        return TunedChannelNetwork(in_channels, int(self.settings.get_number("channels")))

    def learn(self, task: Task) -> None:
        membership = infer_membership(task, self.settings.get_number("hgr"))
        self.membership_ = to_numpy(membership)
        parameters = map(self.settings.get_number, ("alpha", "channels", "hgr"))
        key = ("wod", self.settings.backbone, *parameters, self.settings.get_number("penalty") > 0)
        sender, discriminators, self.messages_, self.edge_sample_ = task.stage(
            key, lambda: self._train_sender(task, membership)
        )
        receiver = deepcopy(sender)
        self.network_.sender, self.network_.receiver = sender, receiver
        partitions = list_partitions(task, membership)
        objective = ChannelObjective(task, receiver, membership, deepcopy(discriminators))
        # The paper's objective replaces no weights.
        compute_weights = (
            objective.fit_erasure(self.messages_).compute_weights if objective.penalty_weight else dict
        )
        train(
            receiver,
            lambda step: objective.compute_tuning_loss(step, self.messages_, partitions, compute_weights()),
            None,
            TUNING_SCHEDULE,
            task.reporter("Closing the gap"),
        )
        receiver.load_state_dict(compute_weights(), strict=False)

    def _train_sender(
        self, task: Task, membership: Tensor
    ) -> tuple[ChannelNetwork, ChannelLinear, Messages, dict[str, Tensor]]:
        """Pretrain a network, and return it, its discriminators, its messages, and a sample of its edges."""
        network = self.build(task.preprocessor.out_channels).sender.to(self.settings.device)
        objective = ChannelObjective(task, network, membership)
        network.normalizes_edges.fill_(objective.penalty_weight > 0)
        report = task.reporter("Separating channels")
        train(network, objective.compute_pretraining_loss, None, PRETRAINING_SCHEDULE, report)
        with torch.no_grad():
            adj = network.build_adjacency(task.inputs)
            messages = network.propagate_messages(task.inputs.x, adj)
        edge_ids = sample(torch.arange(adj.pattern.num_edges, device=membership.device), MAX_ACTIVATION_EDGES)
        edges = torch.stack([adj.pattern.target[edge_ids], adj.pattern.source[edge_ids]])
        edge_weights = adj.edge_weight[:, edge_ids] * adj.pattern.degree[edges[0]] / network.num_channels
        return network, objective.discriminators, messages, {"links": edges, "link_weights": edge_weights.T}

    def compute_training_logits(self, task: Task) -> Tensor:
        receiver = self.network_.receiver
        return receiver.compute_logits(receiver(task.inputs.x, self.messages_))

    def load_state(self, state: dict[str, np.ndarray]) -> Self:
        # Models saved before `normalizes_edges` existed did not normalize.
        defaults = {f"network.{name}.normalizes_edges": np.asarray(False) for name in ("sender", "receiver")}
        return super().load_state(defaults | state)

    def get_activations(self, graph: VisibleGraph, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return the channels, the mask and a sample of edge weights.

        The keys are `people` (`rows`), `channels` (len(rows), C, w) before the mask, `gates` (C, w),
        `group_channel` (), `links` (2, e) and `link_weights` (e, C), which mean aggregation would make 1 / C.
        """
        with use_seed(self.settings.seed), torch.no_grad():
            x, receiver = self.get_inputs(graph).x, self.network_.receiver
            h = receiver(x, self.messages_, torch.tensor(rows, device=x.device))
            tensors = {
                "channels": h.transpose(0, 1),
                "gates": receiver.compute_gates(),
                "group_channel": receiver.group_channel,
            } | self.edge_sample_
        return {"people": rows} | {name: to_numpy(tensor) for name, tensor in tensors.items()}


class ChannelObjective:
    """Stage 2's losses, and the per-channel discriminators that are trained alongside the network.

    Only the groups of `Task.fairness_nodes` are read, so the validation gap remains a held-out estimate.
    """

    def __init__(
        self,
        task: Task,
        network: ChannelNetwork,
        membership: Tensor,
        discriminators: ChannelLinear | None = None,
    ) -> None:
        self.task, self.network, self.membership = task, network, membership
        self.alpha, self.penalty_weight = map(task.settings.get_number, ("alpha", "penalty"))
        # L_D would reward the erased units for leaking the group, so it reads only the others.
        self.width = network.num_group_units if self.penalty_weight else network.width
        self.discriminators = discriminators or ChannelLinear(
            network.num_channels, self.width, membership.shape[1]
        )
        self.optimizer = FusedAdamW(self.discriminators.to(task.settings.device).parameters(), 0.05)
        self.running_losses = membership.new_zeros(network.num_channels)

    def compute_pretraining_loss(self, step: int) -> Tensor:
        """Return L_P + α·L_I + α·L_D and the assigner's regularizer, on a sampled subgraph."""
        network, rows = self.network, self._sample_batch(PRETRAINING_BATCH_SIZE)
        subgraph = sample_subgraph(self.task.inputs, rows)
        edge_scores = network.score_edges(subgraph)
        messages = network.propagate_messages(subgraph.x, network.build_adjacency(subgraph, edge_scores))
        h = network(subgraph.x, messages, torch.arange(len(rows)).to(rows))
        loss = self._compute_base_loss(h, network.compute_logits(h), rows, step <= CHANNEL_SELECTION_STEPS)
        if not edge_scores.numel():
            return loss
        assigner_loss = self._compute_assigner_loss(rows) if self.penalty_weight else 0
        return loss + self.alpha * (compute_decorrelation_loss(edge_scores.T) + assigner_loss)

    def fit_erasure(self, messages: Messages) -> GroupErasure:
        """Fit the erasure to the features and the frozen `messages` of training nodes."""
        rows = sample(self.task.fairness_nodes, ERASURE_BATCH_SIZE)
        row_messages = messages[0][:, rows], messages[1][:, rows]
        return GroupErasure(self.network, self.task.inputs.x[rows], row_messages, self.membership[rows])

    def compute_tuning_loss(
        self, step: int, messages: Messages, partitions: list[Tensor], weights: dict[str, Tensor]
    ) -> Tensor:
        """Return the full objective on a batch, with frozen `messages` and gaps over `partitions`.

        `weights` replace the network's parameters of the same names.
        """
        task, network, rows = self.task, self.network, self._sample_batch(TUNING_BATCH_SIZE)
        # Outside this range a gate is clipped, gets no gradient, and could never recover.
        network.shut.detach().clamp_(0, 1 / GATE_GAIN if step < GATE_RECOVERY_STEPS else None)
        h = torch.func.functional_call(network, weights, (task.inputs.x, messages, rows), tie_weights=False)
        logits = network.compute_logits(h)
        loss = self._compute_base_loss(h, logits, rows, select_channel=False)
        fairness_loss = compute_partition_mean(partial(compute_mean_gap, logits.sigmoid()), partitions, rows)
        if self.penalty_weight:
            gap = compute_partition_mean(partial(task.compute_gap_penalty, logits), partitions, rows)
            gates = network.compute_gates()[network.group_channel]
            group_units = h.detach()[network.group_channel, :, : network.num_group_units]
            correlation = compute_group_correlation(group_units, self.membership[rows])
            gate_penalty = correlation * gates[: network.num_group_units].mean()
            fairness_loss = fairness_loss + self.penalty_weight * (gap + GATE_WEIGHT * gate_penalty)
            loss = loss - OPEN_GATE_REWARD * gates.mean()
        return loss + task.settings.strength * fairness_loss

    def _sample_batch(self, batch_size: int) -> Tensor:
        """Sample training nodes in random order, so that a term with a smaller batch can take a prefix."""
        rows = sample(self.task.fairness_nodes, batch_size)
        return rows[torch.randperm(len(rows), device=rows.device)]

    def _compute_base_loss(self, h: Tensor, logits: Tensor, rows: Tensor, select_channel: bool) -> Tensor:
        """Return L_P + α·L_I + α·L_D and the L2 penalty."""
        loss = self.task.compute_imputed_loss(logits, rows) + self.task.compute_l2_penalty(self.network)
        if len(h) == 1:
            return loss
        h, rows = h[:, :DISCRIMINATOR_BATCH_SIZE], rows[:DISCRIMINATOR_BATCH_SIZE]
        group_loss = self.update_discriminators(h[..., : self.width], self.membership[rows], select_channel)
        independence_loss = -compute_channel_mmd(h[:, :MMD_BATCH_SIZE])
        if self.penalty_weight:
            masked = h * self.network.compute_gates().detach()[:, None]
            overlap = compute_channel_overlap(h) + compute_channel_overlap(masked)
            independence_loss += OVERLAP_WEIGHT * overlap + COLLAPSE_WEIGHT * compute_collapse_penalty(h)
        return loss + self.alpha * (group_loss + independence_loss)

    def _compute_assigner_loss(self, rows: Tensor) -> Tensor:
        """Return our terms on the assigner: explain the edges, and give the group channel the group's factor.

        The paper's losses cannot train it if the classifier needs no messages.
        """
        assigner, x, pattern = self.network.assigner, self.task.inputs.x, self.task.inputs.adj.mean.pattern
        edge_ids = torch.randint(pattern.num_edges, (EDGE_BATCH_SIZE,), device=x.device)
        endpoints = torch.cat([pattern.target[edge_ids], pattern.source[edge_ids]])
        target, source = torch.arange(len(endpoints), device=x.device).chunk(2)
        # Negative samples pair the endpoints of different edges, so that degree explains nothing.
        scores = assigner(x[endpoints], target.repeat(2), torch.cat([source, source.roll(1)]))
        group_factor = assigner.compute_factors(x[rows])[0][self.network.group_channel]
        alignment = compute_group_correlation(group_factor[:, None], self.membership[rows])
        return EDGE_WEIGHT * compute_edge_mixture_loss(*scores.chunk(2, 1)) - ALIGNMENT_WEIGHT * alignment

    def update_discriminators(self, h: Tensor, membership: Tensor, select_channel: bool) -> Tensor:
        """Train all discriminators for one step, and return the group channel's L_D, differentiable in `h`.

        If `select_channel` is true, the channel with the lowest running loss becomes the group channel.
        """
        losses = self.compute_discriminator_losses(h.detach(), membership)
        self.optimizer.step(losses.sum())
        if select_channel:
            self.running_losses.lerp_(losses.detach(), 0.5)
            self.network.group_channel.fill_(self.running_losses.argmin())
        return self.compute_discriminator_losses(h, membership)[self.network.group_channel]

    def compute_discriminator_losses(self, h: Tensor, membership: Tensor) -> Tensor:
        """Return each channel's L_D (Eq. 7), with shape (C,), given `h` with shape (C, n, w)."""
        logits = self.discriminators(h - h.mean(1, keepdim=True)).transpose(1, 2)
        # Groups have equal total weight, so that a small group is not ignored.
        weights = membership / membership.sum(0).clamp(min=1) / membership.shape[1]
        return -(logits.contiguous().log_softmax(1) * weights.T).sum((1, 2))
