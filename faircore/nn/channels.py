"""fairGNN-WOD's stage 2 network: disentangled channels with their own edge weights, and the mask."""

import torch
from torch import Tensor, nn

from faircore.nn.backbones import build_mlp
from faircore.nn.inputs import Adjacency, GraphInputs, select_rows
from faircore.nn.losses import compute_eraser
from faircore.nn.sparse import SparseMatrix, take_columns

TOTAL_WIDTH, MIN_CHANNEL_WIDTH = 32, 4
GATE_GAIN = 4.0
"""Scales the mask parameter, so that a gate can reach 0 within a short fit."""
ASSIGNER_GAIN = 4.0
"""Scales the assigner's output. Without it, the L2 penalty keeps the channels' edge weights equal."""
NEGATIVE_SLOPE = 0.2
"""With ReLU, about half of the units die under the penalties on group information."""

type Messages = tuple[Tensor, Tensor]
"""The aggregated neighbor messages of the two layers, each with shape (C, n, w)."""


class ChannelLinear(nn.Module):
    """One linear map per channel, from ([C,] n, in_channels) to (C, n, out_channels)."""

    def __init__(self, num_channels: int, in_channels: int, out_channels: int) -> None:
        super().__init__()
        bound = in_channels**-0.5
        self.weight = nn.Parameter(
            torch.empty(num_channels, in_channels, out_channels).uniform_(-bound, bound)
        )
        self.bias = nn.Parameter(torch.zeros(num_channels, 1, out_channels))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x.expand(len(self.weight), -1, -1), self.weight)


class ChannelLayer(nn.Module):
    """The update hᵢ ← LeakyReLU(hᵢ·W_own + mᵢ·W) in each channel, where mᵢ = Σⱼ ωᵢⱼ hⱼ / degreeᵢ.

    The paper's layer has no self term and no degree normalization, so it loses a node's own features and
    grows with the degree.
    """

    def __init__(self, num_channels: int, width: int) -> None:
        super().__init__()
        self.own = ChannelLinear(num_channels, width, width)
        self.neighbour_weight = nn.Parameter(torch.randn(num_channels, width, width) * 0.3 / width**0.5)
        with torch.no_grad():
            # A near-identity initialization preserves information in narrow channels.
            self.own.weight.mul_(0.3).add_(torch.eye(width))
            self.own.bias.fill_(0.1)

    def forward(self, h: Tensor, messages: Tensor) -> Tensor:
        return nn.functional.leaky_relu_(
            self.own(h).baddbmm_(messages, self.neighbour_weight), NEGATIVE_SLOPE
        )


class AdaptiveAssigner(nn.Module):
    """Scores each edge for each channel as ψᵢⱼ = 2·f(xᵢ)·f(xⱼ) + g(xⱼ), with shape (C, E).

    One MLP gives f and g. The paper applies an MLP to [xᵢ; xⱼ]; this form can also express a per-channel
    similarity, and needs no (E, width) tensor.
    """

    def __init__(self, in_channels: int, num_channels: int) -> None:
        super().__init__()
        self.scorer = build_mlp(in_channels, 16, 2 * num_channels)

    def compute_factors(self, x: Tensor) -> tuple[Tensor, ...]:
        """Return f and g, each with shape (C, n)."""
        return (ASSIGNER_GAIN * self.scorer(x)).tanh().T.contiguous().chunk(2)

    def forward(self, x: Tensor, target: Tensor, source: Tensor) -> Tensor:
        f, g = self.compute_factors(x)
        similarity = take_columns(2 * f, target) * take_columns(f, source)
        return similarity + take_columns(g, source)


def build_channel_adjacency(adj: Adjacency, edge_scores: Tensor, normalize: bool) -> SparseMatrix:
    """Weight edges by C·softmax(ψ) / degree, so that equal `edge_scores` (C, E) give mean aggregation.

    If `normalize` is true, each node's incoming weights sum to 1 in each channel. Otherwise their sum
    depends on the node's features, and the scale of its messages encodes its group.
    """
    pattern = adj.mean.pattern
    matrix = SparseMatrix(pattern, edge_scores.softmax(0) * (adj.mean.edge_weight * len(edge_scores)))
    if not normalize:
        return matrix
    row_sums = (matrix @ edge_scores.new_ones(len(edge_scores), pattern.shape[1], 1)).squeeze(2)
    return SparseMatrix(pattern, matrix.edge_weight / take_columns(row_sums, pattern.target))


class ChannelNetwork(nn.Module):
    """The assigner, a projection and two layers per channel, the mask, and a linear classifier.

    Attributes
    ----------
    shut : (w,)
        The mask parameter: a gate is 1 − `GATE_GAIN`·shut, clipped to [0, 1].
    group_channel : ()
        The index of the masked channel.
    num_group_units
        The number of that channel's leading units, which `GroupErasure` does not erase.
    normalizes_edges : bool, ()
        The `normalize` argument of `build_channel_adjacency`.
    """

    group_channel: Tensor
    normalizes_edges: Tensor

    def __init__(self, in_channels: int, num_channels: int) -> None:
        super().__init__()
        self.num_channels, self.width = num_channels, max(MIN_CHANNEL_WIDTH, TOTAL_WIDTH // num_channels)
        self.num_group_units = self.width // 2
        self.assigner = AdaptiveAssigner(in_channels, num_channels)
        self.projection = ChannelLinear(num_channels, in_channels, self.width)
        self.layers = nn.ModuleList(ChannelLayer(num_channels, self.width) for _ in range(2))
        self.shut = nn.Parameter(torch.zeros(self.width))
        self.head = ChannelLinear(num_channels, self.width, 1)
        self.register_buffer("group_channel", torch.tensor(0))
        self.register_buffer("normalizes_edges", torch.tensor(False))

    def score_edges(self, inputs: GraphInputs) -> Tensor:
        """Return ψ with shape (C, E), in the edge order of `inputs.adj.mean`."""
        pattern = inputs.adj.mean.pattern
        return self.assigner(inputs.x, pattern.target, pattern.source)

    def build_adjacency(self, inputs: GraphInputs, edge_scores: Tensor | None = None) -> SparseMatrix:
        """Return each channel's edge weights. `edge_scores` defaults to `score_edges(inputs)`."""
        edge_scores = self.score_edges(inputs) if edge_scores is None else edge_scores
        return build_channel_adjacency(inputs.adj, edge_scores, bool(self.normalizes_edges))

    def propagate_messages(self, x: Tensor, adj: SparseMatrix) -> Messages:
        """Run message passing over the whole graph, with `adj` from `build_adjacency`."""
        h = self.projection(x)
        first_messages = adj @ h
        return first_messages, adj @ self.layers[0](h, first_messages)

    def forward(self, x: Tensor, messages: Messages, rows: Tensor | None = None) -> Tensor:
        """Return the unmasked embeddings of `rows`, with shape (C, len(rows), w)."""
        h = self.projection(select_rows(x, rows))
        for layer, layer_messages in zip(self.layers, messages, strict=True):
            h = layer(h, layer_messages if rows is None else layer_messages.index_select(1, rows))
        return h

    def compute_gates(self) -> Tensor:
        """Return the (C, w) gates: the mask on the group channel, and 1 elsewhere."""
        unclipped = 1 - GATE_GAIN * self.shut
        clipped = unclipped.detach().clamp(0, 1)
        # Gates start at exactly 1, where `clamp` has a gradient in torch 2.13 but none in 2.15.
        mask = torch.where(unclipped == clipped, unclipped, clipped)
        channel_indices = torch.arange(self.num_channels, device=mask.device)
        return torch.where((channel_indices == self.group_channel)[:, None], mask, 1)

    def compute_logits(self, h: Tensor) -> Tensor:
        """Mask the (C, n, w) embeddings `h`, and return one logit per node."""
        weight = self.head.weight * self.compute_gates()[:, :, None]
        return torch.baddbmm(self.head.bias, h, weight).sum((0, 2))


class GroupErasure:
    """Restricts a network's weights so that only its group units can encode the group (ours).

    Every other unit reads the features and messages through `compute_eraser`, and reads no group unit. So
    its inputs have equal group means before any activation, whatever the weights are. Erasing the
    activations instead would leave the differences in variance and shape that an activation creates.

    Parameters
    ----------
    network
        Its `group_channel` must be final.
    x : (n, d)
    messages
        Those of the same n nodes.
    membership : (n, K)
    """

    def __init__(self, network: ChannelNetwork, x: Tensor, messages: Messages, membership: Tensor) -> None:
        self.network, self.is_erased = network, torch.ones_like(network.projection.bias, dtype=torch.bool)
        self.is_erased[network.group_channel, :, : network.num_group_units] = False
        self.erasers = {"projection.weight": compute_eraser(x[None], membership)}
        for index, layer_messages in enumerate(messages):
            self.erasers[f"layers.{index}.neighbour_weight"] = compute_eraser(layer_messages, membership)
            self.erasers[f"layers.{index}.own.weight"] = self.is_erased[:, 0].to(x).diag_embed()

    def compute_weights(self) -> dict[str, Tensor]:
        """Return the restricted weights by name. They are differentiable in the network's own."""
        weights = dict(self.network.named_parameters())
        return {
            name: torch.where(self.is_erased, eraser @ weights[name], weights[name])
            for name, eraser in self.erasers.items()
        }


class TunedChannelNetwork(nn.Module):
    """A frozen `sender` that computes the messages, and a fine-tuned copy, `receiver`, that classifies."""

    def __init__(self, in_channels: int, num_channels: int) -> None:
        super().__init__()
        self.sender, self.receiver = (ChannelNetwork(in_channels, num_channels) for _ in range(2))

    def forward(self, inputs: GraphInputs, rows: Tensor | None = None) -> Tensor:
        messages = self.sender.propagate_messages(inputs.x, self.sender.build_adjacency(inputs))
        return self.receiver.compute_logits(self.receiver(inputs.x, messages, rows))
