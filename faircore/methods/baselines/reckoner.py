"""Reckoner: learned input noise, and knowledge sharing between high- and low-confidence classifiers."""

from copy import deepcopy
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from faircore.methods.network_estimator import NetworkEstimator
from faircore.methods.task import Task, sample
from faircore.methods.training import FusedAdamW, Schedule, train
from faircore.nn.inputs import GraphInputs, to_numpy
from faircore.stats.logistic import RidgeLogisticModel

CONFIDENCE_THRESHOLD, MIN_SUBSET_SIZE, VALIDATION_FRACTION = 0.6, 10, 0.1
NOISE_CHANNELS = 16
DISTILLATION_STEPS, PAPER_LEARNING_RATE = 3, 1e-3
BATCH_SIZE = 4096
PRETRAINING_SCHEDULE = Schedule(steps=15)
SCHEDULE = Schedule(steps=80, validation_interval=10)


class NoisyNetwork(nn.Module):
    """The high-confidence classifier `high`, applied to x + noise(ε).

    ε is standard normal in training mode and 0 in evaluation mode, unless `noise_seed` fixes a sample.
    """

    noise_seed: int | None = None

    def __init__(self, high: nn.Module, in_channels: int) -> None:
        super().__init__()
        self.high = high
        self.noise = nn.Sequential(
            nn.Linear(in_channels, NOISE_CHANNELS), nn.Linear(NOISE_CHANNELS, in_channels), nn.Tanh()
        )

    def add_noise(self, inputs: GraphInputs) -> GraphInputs:
        """Return `inputs` with learned noise added to every node's features."""
        epsilon = torch.randn_like(inputs.x) if self.training else torch.zeros_like(inputs.x)
        if self.noise_seed is not None:
            epsilon = torch.randn(epsilon.shape, generator=torch.Generator().manual_seed(self.noise_seed))
        return GraphInputs(inputs.x + self.noise(epsilon), inputs.adj)

    def forward(self, inputs: GraphInputs, rows: Tensor | None = None) -> Tensor:
        return self.high(self.add_noise(inputs), rows)


class Reckoner(NetworkEstimator):
    """Reckoner (Ni et al., FAccT 2024).

    One classifier is pretrained on the high-confidence nodes, and one on the rest. Before each step a copy of
    the second is distilled from the first, and θ_high ← (1 − ρ)·θ_high + ρ·θ_low. It reads no groups.

    Parameters
    ----------
    settings
        `strength` is ρ.

    Notes
    -----
    Departures: ρ is scaled by the ratio of our learning rate to the authors', or each step would undo it.
    ε is 0 at prediction time, so that a score does not depend on the row order.
    """

    network_: NoisyNetwork

    def build(self, in_channels: int) -> nn.Module:
        return NoisyNetwork(super().build(in_channels), in_channels)

    def load_state(self, state: dict[str, np.ndarray]) -> Self:
        super().load_state(state)
        if "noise_seed" in state:
            self.network_.noise_seed = int(state["noise_seed"])
        return self

    def learn(self, task: Task) -> None:
        high, low = self.network_.high, task.build_backbone()
        is_confident, used_median = split_by_confidence(task.without_trees)
        if used_median:
            self.notes_.append(
                f"Under {MIN_SUBSET_SIZE} people fell on one side of Reckoner's confidence threshold, so it "
                "divided them at the median confidence."
            )
        for network, mask in ((high, is_confident), (low, ~is_confident)):
            subset = np.random.default_rng(self.settings.seed).permutation(task.graph.train[mask])
            validation_rows, training_rows = np.split(
                subset, [max(1, round(VALIDATION_FRACTION * len(subset)))]
            )
            subtask = task.with_graph(train=training_rows, validation=validation_rows)
            subtask.fit_targets(network, "Learning from sure and unsure cases", PRETRAINING_SCHEDULE)

        def compute_loss(step: int) -> Tensor:
            rows, noisy_inputs = sample(task.train, BATCH_SIZE), self.network_.add_noise(task.inputs)
            rho = min(1, self.settings.strength * SCHEDULE.get_learning_rate(step) / PAPER_LEARNING_RATE)
            interpolate_parameters(high, fit_distilled_copy(low, high, noisy_inputs, rows), rho)
            return task.label_loss(high(noisy_inputs, rows), rows)

        train(
            self.network_,
            compute_loss,
            lambda: task.compute_network_loss(self.network_, task.validation),
            SCHEDULE,
            task.reporter("Sharing knowledge"),
        )


def split_by_confidence(task: Task) -> tuple[np.ndarray, bool]:
    """Return a mask of the training nodes on which a logistic model is confident, and a fallback flag.

    The flag is true if one side had fewer than `MIN_SUBSET_SIZE` nodes, so that the median was used.
    """
    x = to_numpy(task.inputs.x[task.train])
    probabilities = RidgeLogisticModel.fit(x, task.graph.labels[task.graph.train]).predict_proba(x)
    confidence = np.maximum(probabilities, 1 - probabilities)
    is_confident = confidence >= CONFIDENCE_THRESHOLD
    if min(is_confident.sum(), (~is_confident).sum()) >= MIN_SUBSET_SIZE:
        return is_confident, False
    return confidence.argsort(kind="stable").argsort() >= len(confidence) // 2, True


def fit_distilled_copy(
    student: nn.Module, teacher: nn.Module, inputs: GraphInputs, rows: Tensor
) -> nn.Module:
    """Return a copy of `student` after `DISTILLATION_STEPS` steps on the probabilities of `teacher`."""
    soft_labels = teacher(inputs, rows).detach().sigmoid()
    student = deepcopy(student)
    optimizer = FusedAdamW(student.parameters(), PAPER_LEARNING_RATE)
    for _ in range(DISTILLATION_STEPS):
        optimizer.step(binary_cross_entropy_with_logits(student(inputs, rows), soft_labels))
    return student


@torch.no_grad()
def interpolate_parameters(network: nn.Module, other: nn.Module, weight: float) -> None:
    """Set each parameter θ of `network` to (1 − weight)·θ + weight·θ_other."""
    for parameter, other_parameter in zip(network.parameters(), other.parameters(), strict=True):
        parameter.lerp_(other_parameter, weight)
