"""Reference models, trained with no fairness term."""

from torch import nn

from faircore.methods.network_estimator import NetworkEstimator
from faircore.methods.task import Task
from faircore.nn.backbones import GcnNetwork, GinNetwork, TreeLogit


class Unconstrained(NetworkEstimator):
    """The study's backbone. With the "trees" backbone it is the tree ensemble, with no network."""

    def build(self, in_channels: int) -> nn.Module:
        return TreeLogit() if self.preprocessor_.trees else super().build(in_channels)

    def learn(self, task: Task) -> None:
        self.network_, _ = task.unconstrained


class Gcn(NetworkEstimator):
    """A two-layer GCN (Kipf and Welling, ICLR 2017), regardless of the study's backbone."""

    uses_trees = False

    def build(self, in_channels: int) -> nn.Module:
        return GcnNetwork(in_channels)

    def learn(self, task: Task) -> None:
        self.network_, _ = task.with_settings(backbone="gcn").unconstrained


class Gin(NetworkEstimator):
    """A two-layer GIN (Xu et al., ICLR 2019), regardless of the study's backbone."""

    uses_trees = False

    def build(self, in_channels: int) -> nn.Module:
        return GinNetwork(in_channels)

    def learn(self, task: Task) -> None:
        task.fit_targets(self.network_)
