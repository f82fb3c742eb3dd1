"""FairGKD: knowledge distillation from two experts that each read only part of the data."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from faircore.methods.network_estimator import NetworkEstimator
from faircore.methods.task import Task, sample
from faircore.methods.training import Schedule, train
from faircore.nn.backbones import HIDDEN_CHANNELS, Backbone
from faircore.nn.inputs import GraphInputs, select_rows

EXPERT_CHANNELS, EXPERT_BATCH_SIZE, DROPOUT = 16, 2048, 0.5
CONTRASTIVE_BATCH_SIZE = 512
TEMPERATURE = 0.5
GAMMA = 0.1
TEACHER_SCHEDULE = Schedule(steps=60)
STUDENT_SCHEDULE = Schedule(steps=100, validation_interval=10)


def compute_contrastive_loss(u: Tensor, v: Tensor, temperature: float = TEMPERATURE) -> Tensor:
    """Compute C(U, V) = 2·mean(ℓ(U, V) + ℓ(V, U)), where ℓ is the NT-Xent loss on cosine similarity.

    Parameters
    ----------
    u, v : (n, width)
        Rows with the same index are positive pairs. All other rows of both are negatives.
    temperature
        τ.
    """
    u, v = (normalize(h) / temperature**0.5 for h in (u, v))
    cross_similarity = (u @ v.T).exp()
    loss = -2 * (u * v).sum(dim=1)
    for h, cross_sum in ((u, cross_similarity.sum(dim=1)), (v, cross_similarity.sum(dim=0))):
        within_sum = (h @ h.T).exp().sum(dim=1) - h.square().sum(dim=1).exp()
        loss = loss + (cross_sum + within_sum).log()
    return 2 * loss.mean()


def compute_label_weight(label_ratio: float, distillation_ratio: float, gamma: float = GAMMA) -> float:
    """Return w from each loss divided by its initial value. The loss that has fallen less weighs more."""
    return label_ratio**gamma / (label_ratio**gamma + distillation_ratio**gamma)


class FeatureExpert(Backbone):
    """An MLP on the features alone."""

    def __init__(self, in_channels: int) -> None:
        super().__init__(EXPERT_CHANNELS)
        self.layers = nn.Sequential()
        for size in (in_channels, EXPERT_CHANNELS):
            self.layers.extend([nn.Linear(size, EXPERT_CHANNELS), nn.ReLU(), nn.Dropout(DROPOUT)])

    def encode_nodes(self, inputs: GraphInputs, rows: Tensor | None = None) -> Tensor:
        return self.layers(select_rows(inputs.x, rows))


class StructureExpert(Backbone):
    """One graph convolution of all-ones features. A single such column is as informative as many."""

    def __init__(self) -> None:
        super().__init__(EXPERT_CHANNELS)
        self.lin = nn.Linear(1, EXPERT_CHANNELS)

    def encode_nodes(self, inputs: GraphInputs, rows: Tensor | None = None) -> Tensor:
        return self.lin(select_rows(inputs.adj.gcn @ inputs.x.new_ones(len(inputs.x), 1), rows))


class FairGkd(NetworkEstimator):
    """FairGKD (Zhu et al., 2024).

    The backbone minimizes w·L_C + (1 − w)·κ·C(h, H*), where L_C is the label loss, H* is the synthetic
    teacher's embedding, and w adapts during training.

    Parameters
    ----------
    settings
        `strength` is κ.

    Notes
    -----
    Departures: the paper has no κ, and is the case κ = 1. C has quadratic cost, so it uses
    `CONTRASTIVE_BATCH_SIZE` nodes per step.
    """

    network_: Backbone

    def learn(self, task: Task) -> None:
        teacher = task.stage(("fairgkd", self.settings.backbone), lambda: fit_synthetic_teacher(task))
        initial_losses: list[float] = []

        def compute_losses(rows: Tensor, subset: Tensor) -> tuple[Tensor, Tensor]:
            h = self.network_.encode_nodes(task.inputs, rows)
            label_loss = task.label_loss(self.network_.compute_logits(h), rows)
            return label_loss, compute_contrastive_loss(select_rows(h, subset), teacher[rows[subset]])

        def compute_training_loss(step: int) -> Tensor:
            rows = sample(task.train)
            label_loss, distillation_loss = compute_losses(rows, _sample_subset(rows))
            if step == 0:
                initial_losses.extend([label_loss.item(), distillation_loss.item()])
            weight = compute_label_weight(
                label_loss.item() / initial_losses[0], distillation_loss.item() / initial_losses[1]
            )
            return weight * label_loss + (1 - weight) * self.settings.strength * distillation_loss

        validation_subset = _sample_subset(task.validation)

        def compute_validation_loss() -> Tensor:
            label_loss, distillation_loss = compute_losses(task.validation, validation_subset)
            return label_loss + self.settings.strength * distillation_loss

        report = task.reporter("Learning from the experts")
        train(self.network_, compute_training_loss, compute_validation_loss, STUDENT_SCHEDULE, report)


def fit_synthetic_teacher(task: Task) -> Tensor:
    """Return H*: the experts' embeddings, projected to match those of a backbone that reads all the data."""
    reference = task.fit_targets(task.build_backbone(), "Training a reference model")
    with torch.no_grad():
        h_reference = reference.encode_nodes(task.inputs)
    h_experts = torch.cat(fit_experts(task.without_trees), dim=1)
    sizes = (2 * EXPERT_CHANNELS, HIDDEN_CHANNELS, HIDDEN_CHANNELS)
    projector = nn.Sequential(*(nn.Linear(size, HIDDEN_CHANNELS) for size in sizes))

    def compute_loss(rows: Tensor) -> Tensor:
        return compute_contrastive_loss(projector(h_experts[rows]), h_reference[rows])

    _train_teacher_module(task, projector, compute_loss, CONTRASTIVE_BATCH_SIZE)
    with torch.no_grad():
        return projector(h_experts)


def fit_experts(task: Task) -> list[Tensor]:
    """Train the two experts, and return H_x from the features alone and H_a from the edges alone."""

    def fit_expert(expert: Backbone) -> Tensor:
        _train_teacher_module(task, expert, partial(task.compute_network_loss, expert), EXPERT_BATCH_SIZE)
        with torch.no_grad():
            return expert.encode_nodes(task.inputs)

    return [fit_expert(FeatureExpert(task.inputs.x.shape[1])), fit_expert(StructureExpert())]


def _train_teacher_module(
    task: Task, module: nn.Module, compute_loss: Callable[[Tensor], Tensor], batch_size: int
) -> None:
    """Train `module` on batches of training nodes, with no early stopping."""
    train(
        module.to(task.settings.device),
        lambda _: compute_loss(sample(task.train, batch_size)),
        None,
        TEACHER_SCHEDULE,
        task.reporter("Training the experts"),
    )


def _sample_subset(rows: Tensor) -> Tensor:
    """Return up to `CONTRASTIVE_BATCH_SIZE` random indices into `rows`, without replacement."""
    return torch.randperm(len(rows), device=rows.device)[:CONTRASTIVE_BATCH_SIZE]
