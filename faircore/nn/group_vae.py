"""fairGNN-WOD's stage 1 networks: the variational autoencoder that infers groups, and the HGR critic."""

import torch
from torch import Tensor, nn

from faircore.nn.backbones import build_mlp
from faircore.nn.losses import compute_pearson_correlation

LATENT_CHANNELS = 8
MAX_LOGSTD = 2.0
INITIAL_LOGSTD = -2.0
"""Z starts with low variance, or the decoders would learn to ignore it."""


class GroupVae(nn.Module):
    """The encoders q(Z|X, A) and q(S|Z), and the parameters of P(S), P(A|S) and P(X|S, A) (Eq. 1 and 2).

    Parameters
    ----------
    in_channels
        The size of the encoder's input, which includes aggregated features.
    out_channels
        The number of features to reconstruct.
    num_groups
        K.
    """

    def __init__(self, in_channels: int, out_channels: int, num_groups: int) -> None:
        super().__init__()
        self.encoder = build_mlp(in_channels, 32, 2 * LATENT_CHANNELS)
        self.group_head = nn.Linear(LATENT_CHANNELS, num_groups)
        self.prior_logits = nn.Parameter(torch.zeros(num_groups))
        self.block_logits = nn.Parameter(2 * torch.eye(num_groups) - 1)
        self.group_means = nn.Parameter(torch.zeros(num_groups, out_channels))
        self.neighbor_weight = nn.Parameter(torch.zeros(out_channels))

    def encode_nodes(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return z, mu and logstd. In evaluation mode z is mu."""
        mu, logstd = self.encoder(x).chunk(2, dim=1)
        logstd = (logstd + INITIAL_LOGSTD).clamp(max=MAX_LOGSTD)
        return mu + torch.randn_like(mu) * logstd.exp() if self.training else mu, mu, logstd

    def forward(self, x: Tensor) -> Tensor:
        """Return the logits of q(S|Z), with shape (len(x), K)."""
        return self.group_head(self.encode_nodes(x)[0])

    @property
    def edge_logits(self) -> Tensor:
        """The symmetric (K, K) log odds of an edge between two groups."""
        return (self.block_logits + self.block_logits.T) / 2


class HgrCritic(nn.Module):
    """|corr(f(Z), g(Y))|. Its maximum over f and g is the Hirschfeld–Gebelein–Rényi correlation (Eq. 3)."""

    def __init__(self, in_channels: int = LATENT_CHANNELS) -> None:
        super().__init__()
        self.f = build_mlp(in_channels, 16, 1)
        self.g = nn.Sequential(nn.Linear(1, 4), nn.Tanh(), nn.Linear(4, 1))

    def forward(self, z: Tensor, y: Tensor) -> Tensor:
        return compute_pearson_correlation(self.f(z), self.g(y[:, None])).abs()
