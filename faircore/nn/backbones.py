"""Node classifiers with no fairness term: the backbones that methods share, and GIN."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from faircore.nn.inputs import GraphInputs, select_rows
lazy from faircore.nn.pyg import GAT, GraphSAGE

HIDDEN_CHANNELS = 64
PYG_HIDDEN_CHANNELS = 16
"""Smaller, because PyG's layers allocate a message of this width for every edge."""
BLOCK_ROWS = 4096


def apply_in_blocks(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Apply a row-wise `function` to blocks of `x`, so that its intermediate values fit the CPU cache."""
    return torch.cat([function(block) for block in x.split(BLOCK_ROWS if x.is_cpu else len(x))])


def build_mlp(*channel_list: int, activate_last: bool = False) -> nn.Sequential:
    """Build linear layers with the given input, hidden and output sizes, and ReLU between them."""
    layers = [*(nn.Linear(*sizes), nn.ReLU(inplace=True)) for sizes in pairwise(channel_list)]
    return nn.Sequential(*(layers if activate_last else layers[:-1]))


class Backbone(nn.Module):
    """A node encoder with a linear head. `forward` returns one logit for each of `rows`."""

    def __init__(self, hidden_channels: int) -> None:
        super().__init__()
        self.head = nn.Linear(hidden_channels, 1)

    @abstractmethod
    def encode_nodes(self, inputs: GraphInputs, rows: Tensor | None = None) -> Tensor:
        """Return the (len(rows), hidden_channels) embeddings of `rows`, or of all nodes if it is None."""

    def compute_logits(self, h: Tensor) -> Tensor:
        """Return one logit for each embedding in `h`."""
        return self.head(h).squeeze(1)

    def forward(self, inputs: GraphInputs, rows: Tensor | None = None) -> Tensor:
        return self.compute_logits(self.encode_nodes(inputs, rows))


class HopsNetwork(Backbone):
    """An MLP over each node's features and their precomputed one- and two-hop means."""

    def __init__(self, in_channels: int, hidden_channels: int = HIDDEN_CHANNELS, num_layers: int = 1) -> None:
        super().__init__(hidden_channels)
        self.layers = build_mlp(3 * in_channels, *[hidden_channels] * num_layers, activate_last=True)

    def encode_nodes(self, inputs: GraphInputs, rows: Tensor | None = None) -> Tensor:
        return self.layers(select_rows(inputs.x_hops, rows))


class GcnNetwork(Backbone):
    """The GCN Â·ReLU(Â X W₁)·W₂ (Kipf and Welling, ICLR 2017).

    `num_layers` is the number of linear layers between the two aggregations.
    """

    def __init__(self, in_channels: int, hidden_channels: int = HIDDEN_CHANNELS, num_layers: int = 1) -> None:
        super().__init__(hidden_channels)
        self.layers = build_mlp(in_channels, *[hidden_channels] * num_layers, activate_last=True)

    def encode_nodes(self, inputs: GraphInputs, rows: Tensor | None = None) -> Tensor:
        return select_rows(inputs.adj.gcn @ self.layers(inputs.x_gcn), rows)

    def forward(self, inputs: GraphInputs, rows: Tensor | None = None) -> Tensor:
        # The linear head commutes with aggregation, and applying it first leaves one column to aggregate.
        projected = apply_in_blocks(lambda x: self.layers(x) @ self.head.weight.T, inputs.x_gcn)
        return select_rows(inputs.adj.gcn @ projected, rows).squeeze(1) + self.head.bias


class GinNetwork(Backbone):
    """Two GIN layers hᵢ ← MLP((1 + ε)·hᵢ + Σⱼ hⱼ) with learnable ε (Xu et al., ICLR 2019).

    Sums grow with the degree, so each MLP has a LayerNorm. Outputs have no ReLU, which could become
    zero for every node and make the prediction constant.
    """

    def __init__(self, in_channels: int, hidden_channels: int = 32) -> None:
        super().__init__(hidden_channels)
        self.epsilon = nn.Parameter(torch.zeros(2))
        self.first, self.second = (
            nn.Sequential(
                nn.Linear(size, hidden_channels),
                nn.LayerNorm(hidden_channels),
                nn.ReLU(),
                nn.Linear(hidden_channels, hidden_channels),
            )
            for size in (in_channels, hidden_channels)
        )

    def encode_nodes(self, inputs: GraphInputs, rows: Tensor | None = None) -> Tensor:
        h = apply_in_blocks(self.first, (1 + self.epsilon[0]) * inputs.x + inputs.x_sum)
        return self.second(
            (1 + self.epsilon[1]) * select_rows(h, rows) + select_rows(inputs.adj.sum @ h, rows)
        )


class PygNetwork(Backbone):
    """PyG's `GAT` if `name` is "gat", or else its `GraphSAGE`, with `num_layers` + 1 convolutions.

    Every forward pass reads all edges.
    """

    def __init__(
        self, name: str, in_channels: int, hidden_channels: int = HIDDEN_CHANNELS, num_layers: int = 1
    ) -> None:
        super().__init__(hidden_channels)
        # The residual connection preserves a node's own features, which attention can average away.
        model_class = partial(GAT, heads=2, residual=True) if name == "gat" else GraphSAGE
        self.layers = model_class(in_channels, PYG_HIDDEN_CHANNELS, num_layers + 1, PYG_HIDDEN_CHANNELS)
        self.widen = build_mlp(PYG_HIDDEN_CHANNELS, hidden_channels, activate_last=True)

    def encode_nodes(self, inputs: GraphInputs, rows: Tensor | None = None) -> Tensor:
        return self.widen(select_rows(self.layers(inputs.x, inputs.adj.edge_index), rows))


class TreeLogit(nn.Module):
    """The tree ensemble as a network: it returns the last input column, which holds the ensemble's logit."""

    def forward(self, inputs: GraphInputs, rows: Tensor | None = None) -> Tensor:
        return select_rows(inputs.x[:, -1], rows)


def build_backbone(
    name: str, in_channels: int, hidden_channels: int = HIDDEN_CHANNELS, num_layers: int = 1
) -> Backbone:
    """Build the untrained backbone `name`. "trees" is "hops" on other inputs and targets."""
    if name in ("sage", "gat"):
        return PygNetwork(name, in_channels, hidden_channels, num_layers)
    return (GcnNetwork if name == "gcn" else HopsNetwork)(in_channels, hidden_channels, num_layers)
