"""DFGR's networks: group identification by attention, and representation by prototypes."""

import torch
from torch import Tensor, nn

from faircore.nn.backbones import HIDDEN_CHANNELS, Backbone, build_mlp
from faircore.nn.inputs import GraphInputs
from faircore.nn.sparse import CsrPattern, aggregate_attention

ATTENTION_CHANNELS = 15
"""`aggregate_attention` appends one column, and sparse products are fastest at a width of 16."""
PROTOTYPE_CHANNELS = 16
EMBEDDING_SCALE = 0.6
"""The standard deviation of h. At 1, many assignments are one-hot, and no cutoff separates their scores."""


class AttentionLayer(nn.Module):
    """DFGR's Eq. 1: hᵢ ← ξ·hᵢ + Σⱼ αᵢⱼ ReLU(W hⱼ), from (n, channels) to (n, channels).

    The paper does not define the score behind α. This layer uses GAT's.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.xi = nn.Parameter(torch.ones(()))
        self.lin = nn.Linear(channels, channels, bias=False)
        self.att = nn.Parameter(torch.randn(2, channels) * 0.1)

    def forward(self, h: Tensor, pattern: CsrPattern) -> Tensor:
        transformed = self.lin(h)
        alpha_dst, alpha_src = self.att @ transformed.T
        alpha = alpha_dst.index_select(0, pattern.target) + alpha_src.index_select(0, pattern.source)
        scores = nn.functional.leaky_relu(alpha, 0.2)
        return self.xi * h + aggregate_attention(pattern, scores, transformed.relu())


class GroupIdentifier(nn.Module):
    """Predicts the first n nodes' group logits from attention over `inputs`, and `neighbor_shares` (n, K).

    The shares are concatenated after message passing, which would return a node's own group to it.
    """

    def __init__(self, in_channels: int, num_groups: int) -> None:
        super().__init__()
        self.projection = nn.Linear(in_channels, ATTENTION_CHANNELS)
        self.layer = AttentionLayer(ATTENTION_CHANNELS)
        self.head = build_mlp(ATTENTION_CHANNELS + num_groups, 16, num_groups)

    def forward(self, inputs: GraphInputs, neighbor_shares: Tensor) -> Tensor:
        h = self.layer(self.projection(inputs.x), inputs.adj.sum.pattern)
        return self.head(torch.cat([h[: len(neighbor_shares)], neighbor_shares], dim=1))


class PrototypeNetwork(nn.Module):
    """Encodes nodes as h, assigns them to m prototypes, and classifies h′ = assignment · prototypes.

    Parameters
    ----------
    backbone
        The node encoder, whose output `narrow` projects to `PROTOTYPE_CHANNELS`.
    num_prototypes
        m.
    """

    scale: Tensor

    def __init__(self, backbone: Backbone, num_prototypes: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.narrow = nn.Linear(HIDDEN_CHANNELS, PROTOTYPE_CHANNELS)
        self.prototypes = nn.Parameter(torch.zeros(num_prototypes, PROTOTYPE_CHANNELS))
        self.head = nn.Linear(PROTOTYPE_CHANNELS, 1)
        self.register_buffer("scale", torch.tensor(EMBEDDING_SCALE))

    def encode_nodes(self, inputs: GraphInputs, rows: Tensor | None = None) -> Tensor:
        """Return h, layer-normalized because Eq. 3's softmax saturates at a large scale."""
        h = self.narrow(self.backbone.encode_nodes(inputs, rows))
        return self.scale * nn.functional.layer_norm(h, [PROTOTYPE_CHANNELS])

    def assign_prototypes(self, h: Tensor) -> Tensor:
        """Return Eq. 3's softmaxⱼ(−‖h − pⱼ‖²/2), with shape (len(h), m). The ‖h‖² term cancels."""
        return (
            torch.addmm(-self.prototypes.square().sum(1, keepdim=True) / 2, self.prototypes, h.T).softmax(0).T
        )

    def compute_logits(self, assignment: Tensor) -> Tensor:
        """Return the logit of h′. The head is linear, so it is applied to the prototypes before mixing."""
        return assignment @ self.head(self.prototypes).squeeze(1)

    def forward(self, inputs: GraphInputs, rows: Tensor | None = None) -> Tensor:
        return self.compute_logits(self.assign_prototypes(self.encode_nodes(inputs, rows)))
