"""The tensors, shared losses and cached stages of one fit."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from faircore.data.visible import VisibleGraph
from faircore.methods.cutoff import compute_base_rate, compute_cutoff, compute_default_selection_rate
from faircore.methods.estimator import FitContext
from faircore.methods.preprocessing import Preprocessor
from faircore.methods.settings import MethodSettings
from faircore.methods.training import Schedule, train, use_seed
from faircore.methods.trees import fit_tree_ensemble
from faircore.nn.backbones import Backbone, TreeLogit, build_backbone
from faircore.nn.inputs import GraphInputs, to_numpy
from faircore.nn.losses import compute_decision_gap

BATCH_SIZE = 2**13
L2_WEIGHT = 3.0
MIN_L2_SAMPLE_SIZE = 500
"""The L2 penalty stops growing below this many training nodes, or it would zero a deep network."""


def sample(rows: Tensor, batch_size: int = BATCH_SIZE) -> Tensor:
    """Return all of `rows`, or `batch_size` of them drawn with replacement if there are more."""
    if len(rows) <= batch_size:
        return rows
    return rows[torch.randint(len(rows), (batch_size,), device=rows.device)]


@dataclass(frozen=True, eq=False)
class Task:
    """The argument of `NetworkEstimator.learn`: a visible graph as tensors on the fit's device.

    Attributes
    ----------
    graph
        The graph, without test labels, test groups or hidden groups.
    inputs
        What a network takes as its first argument.
    targets : (n,)
        The labels or, with the "trees" backbone, the ensemble's probabilities. Those have no label noise
        to overfit, so a network reaches the ensemble's accuracy in few steps.
    """

    graph: VisibleGraph
    settings: MethodSettings
    context: FitContext
    preprocessor: Preprocessor
    inputs: GraphInputs
    targets: Tensor

    @classmethod
    def from_graph(cls, graph: VisibleGraph, settings: MethodSettings, context: FitContext) -> Self:
        """Preprocess `graph`. The result is cached in `context` for all runs with the same seed."""

        def fit_preprocessor() -> tuple[Preprocessor, GraphInputs]:
            preprocessor = Preprocessor.fit(graph, settings.without)
            return preprocessor, preprocessor.build_inputs(graph, settings.device)

        def add_trees(preprocessor: Preprocessor, inputs: GraphInputs) -> tuple[Preprocessor, GraphInputs]:
            x, report = (
                preprocessor.get_tree_features(inputs),
                partial(context.progress_callback, "Growing trees"),
            )
            trees, _ = fit_tree_ensemble(x, graph.train, graph.labels[graph.train], settings.seed, report)
            preprocessor = replace(preprocessor, trees=trees)
            return preprocessor, preprocessor.append_tree_logit(inputs)

        get_or_compute = partial(context.get_or_compute, is_group_independent=True)
        preprocessor, inputs = get_or_compute(("inputs", settings.without), fit_preprocessor)
        if settings.backbone != "trees":
            return cls(graph, settings, context, preprocessor, inputs, inputs.x.new_tensor(graph.labels))
        preprocessor, inputs = get_or_compute(
            ("trees", settings.without), partial(add_trees, preprocessor, inputs)
        )
        return cls(graph, settings, context, preprocessor, inputs, inputs.x[:, -1].sigmoid())

    def with_settings(self, **changes: Any) -> Task:
        """Return the task of the same graph, with `changes` applied to `settings`."""
        return Task.from_graph(self.graph, replace(self.settings, **changes), self.context)

    def with_graph(self, **changes: Any) -> Task:
        """Return a copy with `changes` applied to `graph`. `inputs` and `targets` are not recomputed."""
        return replace(self, graph=replace(self.graph, **changes))

    @cached_property
    def without_trees(self) -> Task:
        """This task without the tree logit. Group models use it, because they must not read labels."""
        return self.with_settings(backbone="hops") if self.preprocessor.trees else self

    def to_tensor(self, array: np.ndarray, dtype: torch.dtype | None = None) -> Tensor:
        """Copy `array` to the fit's device."""
        return torch.tensor(array, dtype=dtype, device=self.settings.device)

    @cached_property
    def y(self) -> Tensor:
        """The labels, which are valid for training and validation nodes only."""
        return self.to_tensor(self.graph.labels, torch.float32)

    @cached_property
    def train(self) -> Tensor:
        """The indices of the training nodes."""
        return self.to_tensor(self.graph.train, torch.long)

    @cached_property
    def validation(self) -> Tensor:
        """The indices of the validation nodes."""
        return self.to_tensor(self.graph.validation, torch.long)

    @cached_property
    def fairness_nodes(self) -> Tensor:
        """The indices of the nodes that fairness terms read: the training nodes, with or without a label."""
        return torch.cat([self.train, self.to_tensor(self.graph.unlabelled.train, torch.long)])

    @cached_property
    def _fairness_targets(self) -> Tensor:
        """`targets`, with the unconstrained model's probability for each unlabeled node."""
        if self.preprocessor.trees or len(self.fairness_nodes) == len(self.train):
            return self.targets
        return torch.where(self.y < 0, self.to_tensor(self.unconstrained[1]).sigmoid(), self.targets)

    @cached_property
    def all_nodes(self) -> Tensor:
        """The indices of all nodes."""
        return torch.arange(self.graph.node_count, device=self.settings.device)

    def build_backbone(self, **sizes: int) -> Backbone:
        """Build an untrained backbone for `inputs`. `sizes` may set `hidden_channels` and `num_layers`."""
        backbone = build_backbone(self.settings.backbone, self.inputs.x.shape[1], **sizes)
        return backbone.to(self.settings.device)

    @cached_property
    def unconstrained(self) -> tuple[nn.Module, np.ndarray]:
        """The backbone trained with no fairness term, and its (n,) logits."""

        def fit_network() -> tuple[nn.Module, np.ndarray]:
            network = TreeLogit() if self.preprocessor.trees else self.fit_targets(self.build_backbone())
            with torch.no_grad():
                return network, to_numpy(network(self.inputs))

        return self.stage(("unconstrained", self.settings.backbone), fit_network, is_group_independent=True)

    @cached_property
    def selection_rate(self) -> float:
        """The share of all nodes, unlabeled ones included, that get the favorable decision."""
        if self.settings.select is not None:
            return self.settings.select
        _, logits = self.with_settings(without=()).unconstrained
        return compute_default_selection_rate(logits, compute_base_rate(self.graph))

    @cached_property
    def unconstrained_decisions(self) -> np.ndarray:
        """Whether the unconstrained model selects each node, at `selection_rate`."""
        _, logits = self.unconstrained
        return logits > compute_cutoff(logits, self.selection_rate)

    @cached_property
    def _training_selection_rate(self) -> float:
        """The rate among `fairness_nodes`, which differs if the other nodes have another distribution."""
        return float(self.unconstrained_decisions[to_numpy(self.fairness_nodes)].mean())

    def compute_gap_penalty(self, logits: Tensor, membership: Tensor) -> Tensor:
        """Return our `compute_decision_gap` for a batch of `fairness_nodes`, at the fit's selection rate."""
        return compute_decision_gap(logits, membership, self._training_selection_rate)

    def label_loss(self, logits: Tensor, rows: Tensor) -> Tensor:
        """Return the mean binary cross-entropy between `logits` and `targets[rows]`."""
        return binary_cross_entropy_with_logits(logits, self.targets[rows])

    def compute_imputed_loss(self, logits: Tensor, rows: Tensor) -> Tensor:
        """Return `label_loss` for `rows` of `fairness_nodes`.

        Without a target for unlabeled nodes, a network could close a gap by ranking them arbitrarily.
        """
        return binary_cross_entropy_with_logits(logits, self._fairness_targets[rows])

    def compute_network_loss(self, network: nn.Module, rows: Tensor) -> Tensor:
        """Run `network` on the nodes `rows`, and return its `label_loss`."""
        return self.label_loss(network(self.inputs, rows), rows)

    def compute_l2_penalty(self, network: nn.Module) -> Tensor:
        """Return an L2 penalty on weights, divided by the training size. Small graphs overfit without it."""
        weights = [tensor.flatten() for name, tensor in network.named_parameters() if name.endswith("weight")]
        return L2_WEIGHT / max(len(self.train), MIN_L2_SAMPLE_SIZE) * torch.cat(weights).square().sum()

    def reporter(self, label: str) -> Callable[[float], None]:
        """Return a callback that reports the completed fraction of the stage shown to users as `label`."""
        return partial(self.context.progress_callback, label)

    def stage[T](self, key: Hashable, compute: Callable[[], T], *, is_group_independent: bool = False) -> T:
        """Compute a result once for all the runs of a sweep.

        The parameters are those of `FitContext.get_or_compute`. `compute` runs with its own random state,
        so a cache hit changes no later random draw.
        """
        return self.context.get_or_compute(
            (key, self.settings.without),
            use_seed(self.settings.seed + 1)(compute),
            is_group_independent=is_group_independent,
        )

    def fit_targets[Network: nn.Module](
        self, network: Network, label: str = "Learning outcomes", schedule: Schedule | None = None
    ) -> Network:
        """Train `network` on `targets` with the L2 penalty and early stopping, and return it."""
        validation_rows = sample(self.validation)
        train(
            network,
            lambda _: (
                self.compute_network_loss(network, sample(self.train)) + self.compute_l2_penalty(network)
            ),
            lambda: self.compute_network_loss(network, validation_rows),
            schedule or Schedule(),
            self.reporter(label),
        )
        return network
