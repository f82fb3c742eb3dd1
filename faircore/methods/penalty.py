"""The backbone with only our gap penalty: the control for measuring what the papers' terms add."""

from copy import deepcopy
from functools import partial

from torch import Tensor

from faircore.methods.membership import compute_partition_mean, list_partitions
from faircore.methods.network_estimator import NetworkEstimator
from faircore.methods.task import Task, sample
from faircore.methods.training import Schedule, train
from faircore.methods.wod_inference import infer_membership
from faircore.nn.inputs import to_numpy

PRETRAINING_SCHEDULE = Schedule(steps=50, decay_fraction=0.2)
TUNING_SCHEDULE = Schedule(steps=50, learning_rate=0.015)


class GapPenalty(NetworkEstimator):
    """Minimizes BCE + strength · `compute_decision_gap`, on the groups that fairGNN-WOD's stage 1 infers.

    All strengths share a pretraining phase without the penalty.
    """

    def learn(self, task: Task) -> None:
        membership = infer_membership(task, self.settings.get_number("hgr"))
        self.membership_ = to_numpy(membership)
        partitions = list_partitions(task, membership)
        pretrained = task.stage(
            ("penalty", self.settings.backbone),
            lambda: task.fit_targets(task.build_backbone(), schedule=PRETRAINING_SCHEDULE),
        )
        self.network_ = deepcopy(pretrained)

        def compute_loss(step: int) -> Tensor:
            rows = sample(task.fairness_nodes)
            logits = self.network_(task.inputs, rows)
            penalty = self.settings.strength * compute_partition_mean(
                partial(task.compute_gap_penalty, logits), partitions, rows
            )
            return task.compute_imputed_loss(logits, rows) + task.compute_l2_penalty(self.network_) + penalty

        train(self.network_, compute_loss, None, TUNING_SCHEDULE, task.reporter("Closing the gap"))
