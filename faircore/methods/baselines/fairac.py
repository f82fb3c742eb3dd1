"""FairAC: an adversarial autoencoder that hides the group and completes missing features."""

from dataclasses import replace

import numpy as np
import torch
from scipy import sparse
from sklearn.utils.extmath import randomized_svd
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, elu, leaky_relu

from faircore.data.visible import VisibleGraph
from faircore.errors import CannotRun
from faircore.methods.membership import impute_groups, require_groups
from faircore.methods.network_estimator import NetworkEstimator
from faircore.methods.settings import MethodSettings
from faircore.methods.task import Task
from faircore.methods.training import FusedAdamW, Schedule, train
from faircore.nn.backbones import build_mlp
from faircore.nn.inputs import GraphInputs, to_numpy
from faircore.nn.sparse import CsrPattern, aggregate_attention
from faircore.stats.adjacency import compute_degrees
from faircore.stats.contingency import UNKNOWN

AUTOENCODER_CHANNELS, ATTENTION_CHANNELS = 64, 32
MIN_LATENT_CHANNELS, MAX_LATENT_CHANNELS = 8, 32
MAX_POOL_SIZE = 1000
SOURCE_FRACTION, EDGE_DROPOUT = 0.7, 0.5
PRETRAINING_STEPS = 30
SCHEDULE = Schedule(steps=250, learning_rate=0.005, weight_decay=1e-5)
ADVERSARY_STEPS, ADVERSARY_LEARNING_RATE = 5, 0.1
EMBEDDING_DIM = 64
WALKS_PER_NODE, WALK_LENGTH = 20, 5


def get_latent_channels(in_channels: int) -> int:
    """Return a latent size near `in_channels`. With many more, the encoder evades a linear adversary."""
    return min(max(in_channels, MIN_LATENT_CHANNELS), MAX_LATENT_CHANNELS)


class AttributeCompleter(nn.Module):
    """Attention over neighbors' embeddings, with scores LeakyReLU((tᵢW) M (tⱼW)ᵀ) of topology vectors t."""

    def __init__(self) -> None:
        super().__init__()
        self.projection = nn.Linear(EMBEDDING_DIM, ATTENTION_CHANNELS, bias=False)
        self.bilinear = nn.Linear(ATTENTION_CHANNELS, ATTENTION_CHANNELS, bias=False)

    def forward(self, adj: sparse.csr_array, t_target: Tensor, t_source: Tensor, z: Tensor) -> Tensor:
        """Return the completed embedding ĥ of each target. One with no edges averages all sources.

        Parameters
        ----------
        adj : (targets, sources)
        t_target : (targets, `EMBEDDING_DIM`)
        t_source : (sources, `EMBEDDING_DIM`)
        z : (sources, latent_channels)
        """
        pattern = CsrPattern(adj, z.device)
        queries, keys = self.bilinear(self.projection(t_target)), self.projection(t_source)
        attended = aggregate_attention(
            pattern, leaky_relu(pattern.compute_edge_products(queries, keys), 0.2), z
        )
        return elu(torch.where(pattern.degree[:, None] > 0, attended, z.mean(dim=0)))


class EncodedBackbone(nn.Module):
    """A backbone that reads the encoder's output in place of the features."""

    def __init__(self, in_channels: int, backbone: nn.Module) -> None:
        super().__init__()
        latent_channels = get_latent_channels(in_channels)
        # Without normalization, the encoder defeats the adversary by inflating its output.
        norm = nn.BatchNorm1d(latent_channels, affine=False)
        self.encoder = build_mlp(in_channels, AUTOENCODER_CHANNELS, latent_channels).append(norm)
        self.backbone = backbone

    def forward(self, inputs: GraphInputs, rows: Tensor | None = None) -> Tensor:
        return self.backbone(GraphInputs(self.encoder(inputs.x), inputs.adj), rows)


class FairAc(NetworkEstimator):
    """FairAC (Guo, Chu and Li, ICLR 2023).

    An autoencoder and an attribute completer minimize L_ae + L_comp + β·(L_top − L_s), where L_s is the loss
    of a linear adversary that predicts the group. The backbone is then trained on the embeddings.

    Parameters
    ----------
    settings
        `strength` is β. `hidden_features` is the share of the training graph's nodes whose features are
        hidden and then completed. No features are hidden in any other graph.

    Notes
    -----
    Departures: embeddings are normalized and have 8 to 32 channels in place of 128, the adversary takes
    `ADVERSARY_STEPS` steps per encoder step, and no features are hidden by default.
    """

    network_: EncodedBackbone

    def __init__(self, settings: MethodSettings) -> None:
        super().__init__(settings)
        # The trees would read the hidden features.
        self.uses_trees = not settings.get_number("hidden_features")

    def build(self, in_channels: int) -> nn.Module:
        return EncodedBackbone(in_channels, super().build(get_latent_channels(in_channels)))

    def learn(self, task: Task) -> None:
        self.notes_ += require_groups(task.graph, "FairAC")
        self.encoded_inputs_ = GraphInputs(self.fit_embeddings(impute_groups(task)), task.inputs.adj)
        replace(task, inputs=self.encoded_inputs_).fit_targets(self.network_.backbone)

    def compute_training_logits(self, task: Task) -> Tensor:
        return self.network_.backbone(self.encoded_inputs_)

    def fit_embeddings(self, task: Task) -> Tensor:
        """Train the encoder, and return its output for nodes with features and ĥ for the rest."""
        fraction, seed = self.settings.get_number("hidden_features"), self.settings.seed
        adj = task.inputs.adj.matrix
        missing, present, pool = partition_nodes(task.graph, fraction, seed)
        rows = np.arange(task.graph.node_count) if len(missing) else pool
        topology = task.stage(
            ("fairac", fraction), lambda: task.to_tensor(compute_deepwalk_embedding(adj, rows, seed))
        )
        completer = AttributeCompleter().to(self.settings.device)
        self._train_encoder(task, completer, pool, topology[pool] if len(missing) else topology)
        with torch.no_grad():
            z = self.network_.encoder(task.inputs.x)
            if len(missing):
                z[missing] = completer(
                    adj[missing][:, present], topology[missing], topology[present], z[present]
                )
        return z

    def _train_encoder(
        self, task: Task, completer: AttributeCompleter, pool: np.ndarray, topology: Tensor
    ) -> None:
        x, groups = task.inputs.x[pool], task.to_tensor(task.graph.groups[pool], torch.long)
        adj = task.inputs.adj.matrix[pool][:, pool]
        encoder, latent_channels = self.network_.encoder, get_latent_channels(x.shape[1])
        decoder = build_mlp(latent_channels, AUTOENCODER_CHANNELS, x.shape[1]).to(x.device)
        adversary = nn.Linear(latent_channels, len(task.graph.group_names), device=x.device)
        optimizer = FusedAdamW(adversary.parameters(), ADVERSARY_LEARNING_RATE)

        def compute_loss(step: int) -> Tensor:
            sources, targets = np.split(
                to_numpy(torch.randperm(len(pool))), [int(SOURCE_FRACTION * len(pool))]
            )
            z = encoder(x)
            z_source, z_target = z[sources], z[targets].detach()
            z_completed = completer(
                _drop_edges(adj[targets][:, sources]), topology[targets], topology[sources], z_source
            )
            loss = _compute_distance(decoder(z_source), x[sources]) + _compute_distance(z_completed, z_target)
            if step < PRETRAINING_STEPS:
                return loss
            for _ in range(ADVERSARY_STEPS):
                optimizer.step(cross_entropy(adversary(z_source.detach()), groups[sources]))
            uniformity_loss = -adversary(z_completed).log_softmax(dim=1).mean()
            fairness_loss = uniformity_loss - cross_entropy(adversary(z_source), groups[sources])
            return loss + self.settings.strength * fairness_loss

        modules = nn.ModuleList([encoder, decoder, completer])
        train(modules, compute_loss, None, SCHEDULE, task.reporter("Learning codes that hide the group"))


def partition_nodes(
    graph: VisibleGraph, hidden_fraction: float, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the indices of the nodes with hidden features, of the rest, and of the encoder's training pool.

    The pool has at most `MAX_POOL_SIZE` nodes, all with features and a recorded group.
    """
    order = np.random.default_rng([seed, 3]).permutation(graph.node_count)
    # Validation nodes are excluded from the pool, so that their gap remains a held-out estimate.
    recorded = order[(graph.groups[order] != UNKNOWN) & ~np.isin(order, graph.validation)]
    if len(recorded) < 2:
        raise CannotRun("FairAC needs at least two training people with a recorded group. Hide fewer groups.")
    pool = recorded[: min(MAX_POOL_SIZE, max(2, round((1 - hidden_fraction) * len(recorded))))]
    missing = np.sort(order[~np.isin(order, pool)][::-1][: round(hidden_fraction * graph.node_count)])
    return missing, np.setdiff1d(order, missing), pool


def _drop_edges(adj: sparse.csr_array) -> sparse.csr_array:
    """Remove each edge with probability `EDGE_DROPOUT`. `adj` is modified."""
    adj.data *= to_numpy(torch.rand(adj.nnz) >= EDGE_DROPOUT)
    adj.eliminate_zeros()
    return adj.sorted_indices()


def _compute_distance(x: Tensor, y: Tensor) -> Tensor:
    """Return the mean Euclidean distance between corresponding rows."""
    return (x - y).norm(dim=1).mean()


def compute_deepwalk_embedding(adj: sparse.csr_array, rows: np.ndarray, seed: int) -> np.ndarray:
    """Embed nodes by a truncated SVD of the positive PMI matrix that DeepWalk factorizes implicitly.

    The matrix is max(0, log(P(a short walk from i visits j) / P(any walk visits j))), estimated from
    sampled walks. Unlike DeepWalk itself, this needs no compiled word2vec.

    Parameters
    ----------
    adj : (n, n)
    rows : (m,)
        The nodes to embed.
    seed
        Seeds the walks and the SVD.

    Returns
    -------
    embedding : (m, `EMBEDDING_DIM`)
        Scaled to a mean square of 1.
    """
    # Isolated nodes get a self-loop, so that every walk can continue.
    adj = adj + sparse.diags_array((compute_degrees(adj) == 0).astype(np.float32), format="csr")
    pmi = _count_visits(adj, rows, np.random.default_rng(seed))
    stationary = compute_degrees(adj) / adj.nnz
    pmi.data = np.log(pmi.data / (WALKS_PER_NODE * WALK_LENGTH * stationary[pmi.indices])).clip(min=0)
    pmi = pmi[:, np.unique(pmi.indices)]
    u, singular_values, _ = randomized_svd(pmi, min(EMBEDDING_DIM, *pmi.shape), n_iter=2, random_state=seed)
    embedding = np.pad(u * np.sqrt(singular_values), ((0, 0), (0, EMBEDDING_DIM - len(singular_values))))
    return (embedding / max(np.sqrt(np.mean(embedding**2)), 1e-6)).astype(np.float32)


def _count_visits(adj: sparse.csr_array, rows: np.ndarray, rng: np.random.Generator) -> sparse.csr_array:
    """Return a (len(rows), n) matrix of how often the random walks from each of `rows` visit each node."""
    degrees, nodes = np.diff(adj.indptr), np.repeat(rows, WALKS_PER_NODE)
    origins = np.repeat(np.arange(len(rows)), WALKS_PER_NODE)
    visits = sparse.csr_array((len(rows), adj.shape[0]), dtype=np.float32)
    for _ in range(WALK_LENGTH):
        nodes = adj.indices[adj.indptr[nodes] + rng.integers(degrees[nodes])]
        visits += sparse.csr_array((np.ones(len(nodes), np.float32), (origins, nodes)), shape=visits.shape)
    return visits
