"""fairGNN-WOD's stage 1: group inference with a variational autoencoder (Eq. 1 to 4)."""

import numpy as np
import torch
from scipy.cluster.vq import kmeans, vq
from torch import Tensor
from torch.nn.functional import cross_entropy

from faircore.methods.membership import GroupLikelihood, compute_spectral_embedding
from faircore.methods.task import Task, sample
from faircore.methods.training import FusedAdamW, Schedule, train, use_seed
from faircore.nn.group_vae import GroupVae, HgrCritic
from faircore.nn.inputs import to_numpy
from faircore.nn.losses import (
    compute_block_edge_loss,
    compute_categorical_kl,
    compute_feature_loss,
    compute_gaussian_kl,
)

SCHEDULE = Schedule(steps=80, learning_rate=0.02, validation_interval=10)
INITIALIZATION_SCHEDULE = Schedule(steps=20, learning_rate=0.03, decay_fraction=0.1)
UNSUPERVISED_RESTARTS = 3
BATCH_SIZE, SUPERVISED_BATCH_SIZE, EVALUATION_BATCH_SIZE = 512, 2048, 8192
EDGE_LOSS_WEIGHT = 10.0
"""Weights the edge term as if every node had this degree, so that it also counts on sparse graphs."""
KL_WEIGHT = 0.1
"""At weight 1, the KL cost of separating two groups can exceed the gain, and q(S|Z) collapses."""
MAX_SUPERVISED_WEIGHT = 300


def infer_membership(task: Task, hgr_weight: float) -> Tensor:
    """Infer group probabilities by minimizing −ELBO + λ·HGR(Z, Y) (Eq. 4). The result is cached.

    Parameters
    ----------
    task
        Its recorded groups and proxies are used if present.
    hgr_weight
        λ.

    Returns
    -------
    membership : (n, K)
        With no recorded groups or proxies, the columns are unnamed clusters.

    Notes
    -----
    Departures from the paper:

    - The encoder also reads a spectral embedding and the neighbors' recorded groups, because aggregated
      features cannot identify communities.
    - Recorded groups and proxies add a supervised term, and a recorded group replaces the estimate.
    - With edges but no supervision, the best of `UNSUPERVISED_RESTARTS` spectral initializations is used.
    - The KL and edge terms have the weights `KL_WEIGHT` and `EDGE_LOSS_WEIGHT`.
    """

    def fit_posterior() -> Tensor:
        trainer = VaeTrainer(task.without_trees, hgr_weight)
        fits = map(trainer.fit_vae, range(trainer.restart_count))
        _, vae = min(fits, key=lambda loss_and_vae: loss_and_vae[0])
        with torch.no_grad():
            return trainer.likelihood.compute_posterior(vae(trainer.x))

    return task.stage(("wod_membership", hgr_weight), fit_posterior)


class VaeTrainer:
    """Fits `GroupVae` on minibatches of nodes and edges. It holds the inputs that all restarts share."""

    def __init__(self, task: Task, hgr_weight: float) -> None:
        self.task, self.hgr_weight, self.likelihood = task, hgr_weight, GroupLikelihood(task)
        self.x_mean = task.inputs.adj.mean @ task.inputs.x
        structure = [compute_spectral_embedding(task), self.likelihood.compute_neighbor_shares()]
        self.x = torch.cat([task.inputs.x, self.x_mean, *structure], dim=1)
        self.is_supervised = len(self.likelihood.train) > 0
        needs_restarts = task.preprocessor.has_edges and not self.is_supervised
        self.restart_count = UNSUPERVISED_RESTARTS if needs_restarts else 1

    def fit_vae(self, restart: int) -> tuple[float, GroupVae]:
        """Train restart number `restart`, and return its unsupervised loss and the autoencoder."""
        task, likelihood, device = self.task, self.likelihood, self.x.device
        vae = GroupVae(self.x.shape[1], task.inputs.x.shape[1], likelihood.observed.shape[1]).to(device)
        validation_rows = sample(likelihood.validation)
        if not self.is_supervised:
            self._initialize_from_clusters(vae, first_eigenvector=restart + 1)
        critic = HgrCritic().to(device)
        critic_optimizer = FusedAdamW(critic.parameters(), 0.03)

        def compute_unsupervised_loss(batch_size: int) -> Tensor:
            loss = self._compute_negative_elbo(vae, batch_size)
            if not self.hgr_weight:
                return loss
            rows = sample(task.train, batch_size)
            z, y = vae.encode_nodes(self.x[rows])[0], task.y[rows]
            if vae.training:
                critic_optimizer.step(-critic(z.detach(), y))
            return loss + self.hgr_weight * critic(z, y)

        def compute_supervised_loss(rows: Tensor) -> Tensor:
            return likelihood.compute_loss(lambda index: vae(self.x[index]), rows)

        def compute_loss(step: int) -> Tensor:
            loss = compute_unsupervised_loss(BATCH_SIZE)
            if not self.is_supervised:
                return loss
            weight = min(len(likelihood.train), MAX_SUPERVISED_WEIGHT)
            return loss + weight * compute_supervised_loss(sample(likelihood.train, SUPERVISED_BATCH_SIZE))

        report = task.reporter("Inferring groups")
        train(
            vae,
            compute_loss,
            (lambda: compute_supervised_loss(validation_rows)) if self.is_supervised else None,
            SCHEDULE,
            lambda fraction: report((restart + fraction) / self.restart_count),
        )
        # The fixed seed evaluates every restart on the same sample.
        with torch.no_grad(), use_seed(task.settings.seed):
            return float(compute_unsupervised_loss(EVALUATION_BATCH_SIZE)), vae

    def _compute_negative_elbo(self, vae: GroupVae, batch_size: int) -> Tensor:
        """Return −ELBO per node (Eq. 2), with exact sums over S."""
        rows = sample(self.task.all_nodes, batch_size)
        z, mu, logstd = vae.encode_nodes(self.x[rows])
        log_probabilities = vae.group_head(z).log_softmax(1)
        residuals = self.task.inputs.x[rows] - vae.neighbor_weight * self.x_mean[rows]
        kl_loss = compute_gaussian_kl(mu, logstd) + compute_categorical_kl(
            log_probabilities, vae.prior_logits.log_softmax(0)
        )
        feature_loss = compute_feature_loss(residuals, log_probabilities.exp(), vae.group_means)
        edge_loss = self._compute_edge_loss(vae, batch_size)
        return feature_loss + EDGE_LOSS_WEIGHT * edge_loss + KL_WEIGHT * kl_loss

    def _compute_edge_loss(self, vae: GroupVae, batch_size: int) -> Tensor | float:
        pattern = self.task.inputs.adj.mean.pattern
        if not pattern.num_edges:
            return 0.0
        edge_ids = torch.randint(pattern.num_edges, (batch_size,), device=self.x.device)
        endpoints = torch.cat([pattern.target[edge_ids], pattern.source[edge_ids]])
        source, target = vae(self.x[endpoints]).softmax(1).chunk(2)
        # Negative samples pair the endpoints of different edges, so that clusters cannot exploit degree.
        return compute_block_edge_loss(source, target, target.roll(1, 0), vae.edge_logits)

    def _initialize_from_clusters(self, vae: GroupVae, first_eigenvector: int) -> None:
        """Pretrain q(S|Z) on k-means clusters of K − 1 eigenvectors.

        From a random initialization it converges to a mixture of several partitions.
        """
        task, num_groups = self.task, len(vae.prior_logits)
        columns = slice(first_eigenvector, first_eigenvector + num_groups - 1)
        vectors = to_numpy(compute_spectral_embedding(task)[:, columns])
        if not vectors.any():
            return
        rng = np.random.default_rng(task.settings.seed)
        centroids, _ = kmeans(rng.choice(vectors, EVALUATION_BATCH_SIZE), num_groups, iter=3, rng=rng)
        clusters = task.to_tensor(vq(vectors, centroids)[0], torch.long)

        def compute_loss(step: int) -> Tensor:
            rows = sample(task.all_nodes, BATCH_SIZE)
            return cross_entropy(vae(self.x[rows]), clusters[rows])

        train(vae, compute_loss, None, INITIALIZATION_SCHEDULE, lambda _: None)
