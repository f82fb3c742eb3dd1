"""The fitted transform from a graph to network inputs. It reads no statistic of the graph being scored."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from faircore.data.visible import VisibleGraph
from faircore.errors import InputError
from faircore.methods.trees import TreeEnsemble
from faircore.nn.inputs import Adjacency, GraphInputs, to_numpy
from faircore.stats.adjacency import build_adjacency
from faircore.stats.pca import compute_principal_axes

MAX_RAW_FEATURES, PCA_COMPONENTS, MAX_PCA_ROWS = 300, 128, 10_000
PCA_TOTAL_VARIANCE = 16
"""The variance of 16 standardized columns, so that one learning rate suits any number of features."""


@dataclass(frozen=True, eq=False)
class Preprocessor:
    """Feature selection, PCA and the tree ensemble, which are fitted before any network.

    Attributes
    ----------
    feature_mask : bool, (d,)
        False for the features of excluded columns, which are set to 0.
    basis : (d, 128) or (d, 0)
        The principal axes that replace more than `MAX_RAW_FEATURES` features, or empty.
    has_edges
        Whether the training graph had edges. If not, the edges of any other graph are ignored.
    trees
        With the "trees" backbone, the ensemble whose logit is appended to the features.
    """

    feature_mask: np.ndarray
    basis: np.ndarray
    has_edges: bool
    trees: TreeEnsemble | None = None

    @classmethod
    def fit(cls, graph: VisibleGraph, excluded_columns: tuple[str, ...]) -> Self:
        """Fit everything except `trees`."""
        if unknown := [name for name in excluded_columns if name not in graph.feature_sources]:
            raise InputError(
                f"“{unknown[0]}” cannot be left out, because it is not among the model's columns."
            )
        feature_mask = ~np.isin(graph.feature_sources, excluded_columns)
        return cls(feature_mask, _fit_pca(graph.features, feature_mask), bool(graph.edges.size))

    @classmethod
    def from_state(cls, state: dict[str, np.ndarray]) -> Self:
        """Restore a preprocessor from the result of `get_state`."""
        trees = TreeEnsemble.from_state(state, "trees") if "trees.splits" in state else None
        return cls(state["used"], state["basis"], bool(state["linked"]), trees)

    def get_state(self) -> dict[str, np.ndarray]:
        """Return the arrays to store."""
        state = {"used": self.feature_mask, "basis": self.basis, "linked": np.asarray(self.has_edges)}
        return state | (self.trees.get_state("trees") if self.trees else {})

    @property
    def out_channels(self) -> int:
        """The number of network inputs per node."""
        return (self.basis.shape[1] or len(self.basis)) + (1 if self.trees else 0)

    def build_inputs(self, graph: VisibleGraph, device: str) -> GraphInputs:
        """Return the inputs of `graph`, without the tree logit."""
        if graph.features.shape[1] != len(self.feature_mask):
            raise InputError(
                f"This model reads {len(self.feature_mask)} features, but the graph has "
                f"{graph.features.shape[1]}."
            )
        x = graph.features @ self.basis if self.basis.size else graph.features * self.feature_mask
        matrix = build_adjacency(graph.edges if self.has_edges else graph.edges[:, :0], graph.node_count)
        return GraphInputs(torch.tensor(x, device=device), Adjacency(matrix, device))

    def get_tree_features(self, inputs: GraphInputs) -> np.ndarray:
        """Return the features and, if the training graph had edges, their one- and two-hop means."""
        return to_numpy(inputs.x_hops if self.has_edges else inputs.x)

    def append_tree_logit(self, inputs: GraphInputs) -> GraphInputs:
        """Append the ensemble's logit as the last feature, if there is an ensemble."""
        if not self.trees:
            return inputs
        logits = inputs.x.new_tensor(self.trees.predict_logits(self.get_tree_features(inputs)))
        return replace(inputs, x=torch.column_stack([inputs.x, logits]))


def _fit_pca(features: np.ndarray, feature_mask: np.ndarray) -> np.ndarray:
    """Return `Preprocessor.basis`, scaled so that the components' variances sum to `PCA_TOTAL_VARIANCE`."""
    if features.shape[1] <= MAX_RAW_FEATURES or len(features) <= PCA_COMPONENTS:
        return np.empty((features.shape[1], 0), np.float32)
    x = features[np.random.default_rng(0).permutation(len(features))[:MAX_PCA_ROWS]] * feature_mask
    axes = compute_principal_axes(x, PCA_COMPONENTS) * feature_mask[:, None]
    return (axes * np.sqrt(PCA_TOTAL_VARIANCE / (x @ axes).var(axis=0).sum())).astype(np.float32)
