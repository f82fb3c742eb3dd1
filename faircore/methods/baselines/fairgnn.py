"""FairGNN: adversarial debiasing and a covariance penalty, on estimated groups."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from faircore.methods.membership import fit_backbone_membership, require_groups
from faircore.methods.network_estimator import NetworkEstimator
from faircore.methods.task import Task, sample
from faircore.methods.training import FusedAdamW, Schedule, train
from faircore.nn.backbones import HIDDEN_CHANNELS, Backbone
from faircore.nn.inputs import to_numpy

SCHEDULE = Schedule(first_validation_step=100)
"""The covariance is lowest in an untrained model, so early checkpoints are excluded."""
ADVERSARY_LEARNING_RATE = 0.05


def compute_covariance_loss(membership: Tensor, probabilities: Tensor) -> Tensor:
    """Compute L_R = ½ Σ_g |Cov(ŝ_g, p)|, which is the paper's |Cov(ŝ, p)| for two groups.

    Parameters
    ----------
    membership : (n, K)
        ŝ.
    probabilities : (n,)
        p.
    """
    return ((probabilities - probabilities.mean()) @ membership).abs().sum() / (2 * len(probabilities))


class FairGnn(NetworkEstimator):
    """FairGNN (Dai and Wang, WSDM 2021).

    A second backbone estimates the missing groups. The classifier minimizes L_C + α·L_R − β·L_A, where L_C
    is the label loss and L_A the loss of a linear adversary that predicts the group from the embedding.

    Parameters
    ----------
    settings
        `strength` is α, and the parameter `adversary` is β.

    Notes
    -----
    Departures: the adversary steps before the classifier, so that one forward pass serves both. Validation
    nodes are excluded from the fairness terms, also at checkpoints, so their gap remains a held-out estimate.
    """

    network_: Backbone

    def learn(self, task: Task) -> None:
        self.notes_ += require_groups(task.graph, "FairGNN")
        network, membership = self.network_, fit_backbone_membership(task)
        self.membership_ = to_numpy(membership)
        adversary = nn.Linear(HIDDEN_CHANNELS, membership.shape[1], device=membership.device)
        optimizer = FusedAdamW(adversary.parameters(), ADVERSARY_LEARNING_RATE)
        unlabeled = task.all_nodes[~torch.isin(task.all_nodes, torch.cat([task.train, task.validation]))]

        def compute_training_loss(step: int) -> Tensor:
            labeled_rows = sample(task.train)
            rows = torch.cat([labeled_rows, sample(unlabeled)])
            h, batch_membership = network.encode_nodes(task.inputs, rows), membership[rows]
            optimizer.step(cross_entropy(adversary(h.detach()), batch_membership))
            logits = network.compute_logits(h)
            fairness_loss = self.compute_fairness_loss(logits, adversary(h), batch_membership)
            label_loss = task.label_loss(logits[: len(labeled_rows)], labeled_rows)
            return label_loss + fairness_loss + task.compute_l2_penalty(network)

        validation_rows, training_rows = sample(task.validation), sample(task.train)

        def compute_validation_loss() -> Tensor:
            probabilities = network(task.inputs, training_rows).sigmoid()
            covariance = compute_covariance_loss(membership[training_rows], probabilities)
            return task.compute_network_loss(network, validation_rows) + self.settings.strength * covariance

        report = task.reporter("Learning against the adversary")
        train(network, compute_training_loss, compute_validation_loss, SCHEDULE, report)

    def compute_fairness_loss(self, logits: Tensor, adversary_logits: Tensor, membership: Tensor) -> Tensor:
        """Return α·L_R − β·L_A. `logits` has shape (n,), and the other two (n, K)."""
        covariance = self.settings.strength * compute_covariance_loss(membership, logits.sigmoid())
        return covariance - self.settings.get_number("adversary") * cross_entropy(
            adversary_logits, membership
        )
