"""FairKD: knowledge distillation from an overfitted teacher."""

from dataclasses import replace

import torch
from torch import Tensor

from faircore.methods.network_estimator import NetworkEstimator
from faircore.methods.task import Task, sample
from faircore.methods.training import Schedule, train

TEACHER_CHANNELS, TEACHER_LAYERS = 96, 2
TEACHER_SCHEDULE = Schedule(weight_decay=0, decay_fraction=0.3)


def compute_soft_targets(teacher_logits: Tensor, y: Tensor, alpha: float, temperature: float) -> Tensor:
    """Return α·σ(teacher_logits / τ) + (1 − α)·y, with shape (n,)."""
    return alpha * (teacher_logits / temperature).sigmoid() + (1 - alpha) * y


class FairKd(NetworkEstimator):
    """FairKD (Chai, Jang and Wang, NeurIPS 2022).

    The backbone is trained on α·σ(teacher's logit / τ) + (1 − α)·y. It reads no groups.

    Parameters
    ----------
    settings
        `strength` is α, and the parameter `temperature` is τ.

    Notes
    -----
    Departure: the validation loss ignores the teacher, which would favor the student that copies its noise.
    """

    def learn(self, task: Task) -> None:
        # Given the tree logit, the teacher would not have to memorize the labels.
        teacher_logits = task.stage(
            ("fairkd", self.settings.backbone), lambda: fit_teacher(task.without_trees)
        )
        temperature = self.settings.get_number("temperature")
        targets = compute_soft_targets(teacher_logits, task.targets, self.settings.strength, temperature)
        targets[task.validation] = task.targets[task.validation]
        replace(task, targets=targets).fit_targets(self.network_, "Learning from the teacher")


def fit_teacher(task: Task) -> Tensor:
    """Train a larger backbone with no weight decay or early stopping, and return its (n,) logits."""
    teacher = task.build_backbone(hidden_channels=TEACHER_CHANNELS, num_layers=TEACHER_LAYERS)
    train(
        teacher,
        lambda _: task.compute_network_loss(teacher, sample(task.train)),
        None,
        TEACHER_SCHEDULE,
        task.reporter("Training a teacher"),
    )
    with torch.no_grad():
        return teacher(task.inputs)
