"""The constant classifier."""

from typing import Self

import numpy as np

from faircore.data.visible import VisibleGraph
from faircore.methods.estimator import Estimator, FitContext, Prediction


class Constant(Estimator):
    """Scores every node with the training base rate, so that all get the majority class."""

    def fit(self, graph: VisibleGraph, context: FitContext) -> Self:
        return self.load_state({"share": np.asarray(graph.labels[graph.train].mean())})

    def predict(self, graph: VisibleGraph) -> Prediction:
        scores = np.full(graph.node_count, self.base_rate_, np.float32)
        return Prediction(scores, scores > 0.5)

    def get_state(self) -> dict[str, np.ndarray]:
        return {"share": np.asarray(self.base_rate_)}

    def load_state(self, state: dict[str, np.ndarray]) -> Self:
        self.base_rate_ = float(state["share"])
        return self
