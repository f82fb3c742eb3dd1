"""The base class of methods whose decisions come from one trained network."""

from abc import abstractmethod
from typing import Self

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn

from faircore.data.visible import VisibleGraph
from faircore.methods.attribution import compute_ablated_logits, compute_attribution
from faircore.methods.cutoff import compute_cutoff
from faircore.methods.estimator import Estimator, FitContext, Prediction
from faircore.methods.preprocessing import Preprocessor
from faircore.methods.task import Task
from faircore.methods.training import use_seed
from faircore.nn.backbones import build_backbone
from faircore.nn.inputs import GraphInputs, to_numpy


class NetworkEstimator(Estimator):
    """Preprocesses the graph, trains a network, and sets a cutoff on its logits.

    A subclass implements `learn`, and overrides `build` if its network is not the study's backbone.

    Attributes
    ----------
    network_
        Maps `GraphInputs`, and optionally node indices, to one logit per node.
    preprocessor_
        Maps a graph to `GraphInputs`.
    cutoff_
        Logits above it are favorable. It is fixed by `fit`, so no decision depends on the batch.
    uses_trees
        Whether the "trees" backbone appends its logit to the network's inputs.
    """

    network_: nn.Module
    preprocessor_: Preprocessor
    cutoff_: float
    uses_trees = True
    _training_graph: VisibleGraph | None = None

    def build(self, in_channels: int) -> nn.Module:
        """Return an untrained network for `in_channels` features."""
        return build_backbone(self.settings.backbone, in_channels)

    @abstractmethod
    def learn(self, task: Task) -> None:
        """Train `network_`, or raise `CannotRun` if the method does not apply to `task.graph`."""

    def compute_training_logits(self, task: Task) -> Tensor:
        """Return the logits of all nodes of the training graph, after `learn`."""
        return self.network_(task.inputs)

    def fit(self, graph: VisibleGraph, context: FitContext) -> Self:
        # CUDA must be initialized before `use_seed` can seed it.
        torch.empty(0, device=self.settings.device)
        with use_seed(self.settings.seed):
            task = Task.from_graph(graph, self.settings, context)
            self.selection_rate_ = task.selection_rate
            task = task if self.uses_trees else task.without_trees
            self.preprocessor_ = task.preprocessor
            self.network_ = self.build(task.preprocessor.out_channels).to(self.settings.device)
            self.learn(task)
            with torch.no_grad():
                self._training_logits = to_numpy(self.compute_training_logits(task))
        self._training_graph, self._training_inputs = graph, task.inputs
        self.cutoff_ = compute_cutoff(self._training_logits, self.selection_rate_)
        return self

    def get_inputs(self, graph: VisibleGraph) -> GraphInputs:
        """Return the network inputs of `graph`, which are cached for the training graph."""
        if graph is self._training_graph:
            return self._training_inputs
        inputs = self.preprocessor_.build_inputs(graph, self.settings.device)
        return self.preprocessor_.append_tree_logit(inputs)

    def predict_logits(self, graph: VisibleGraph) -> np.ndarray:
        """Return the (n,) logits of `graph`, before the cutoff is subtracted."""
        if graph is self._training_graph:
            return self._training_logits
        with use_seed(self.settings.seed), torch.no_grad():
            return to_numpy(self._get_fitted_network()(self.get_inputs(graph)))

    def predict(self, graph: VisibleGraph) -> Prediction:
        margins = self.predict_logits(graph) - self.cutoff_
        return Prediction(expit(margins), margins > 0)

    def measure_attribution(self, graph: VisibleGraph, rows: np.ndarray) -> dict[str, float]:
        with use_seed(self.settings.seed), torch.no_grad():
            x = self.get_inputs(graph).x[torch.tensor(rows, device=self.settings.device)]
            ablated_logits = compute_ablated_logits(self.network_, self.preprocessor_, x)
        return compute_attribution(self.predict_logits(graph)[rows] - self.cutoff_, ablated_logits)

    def get_state(self) -> dict[str, np.ndarray]:
        tensors = self._get_fitted_network().state_dict(prefix="network.")
        weights = {name: to_numpy(tensor) for name, tensor in tensors.items()}
        return self.preprocessor_.get_state() | weights | {"cutoff": np.asarray(self.cutoff_)}

    def load_state(self, state: dict[str, np.ndarray]) -> Self:
        self.preprocessor_, self.cutoff_ = Preprocessor.from_state(state), float(state["cutoff"])
        with use_seed(self.settings.seed):
            self.network_ = self.build(self.preprocessor_.out_channels)
        tensors = {name: torch.tensor(state[f"network.{name}"]) for name in self.network_.state_dict()}
        self.network_.load_state_dict(tensors)
        self.network_.to(self.settings.device).eval()
        return self

    def _get_fitted_network(self) -> nn.Module:
        if not hasattr(self, "network_"):
            raise RuntimeError(f"{type(self).__name__} is not fitted. Call fit or load_state first.")
        return self.network_
