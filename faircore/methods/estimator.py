"""The interface that every method implements, and the context in which it is fitted."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from faircore.data.visible import VisibleGraph
from faircore.methods.settings import MethodSettings

type ProgressCallback = Callable[[str, float], None]
"""Called often with a stage's label and its completed fraction. It may raise to cancel the fit."""
type StageCache = dict[Hashable, tuple[Any, float]]
"""The result and duration in seconds of each stage. Runs that are given the same cache share stages."""


def ignore_progress(label: str, fraction: float) -> None:
    """Discard a progress report."""


@dataclass
class FitContext:
    """The progress callback and stage cache of one fit.

    Attributes
    ----------
    data_key
        Identifies the graph, seed and device. It is part of every cache key.
    group_key
        Identifies which groups are visible. It is part of the key of every stage that reads groups.
    reused_seconds
        The total duration of the stages that other fits computed for this one.
    timed_keys
        The stages whose duration this fit has already counted.
    """

    progress_callback: ProgressCallback = ignore_progress
    stages: StageCache = field(default_factory=dict)
    data_key: Hashable = None
    group_key: Hashable = None
    reused_seconds: float = 0.0
    timed_keys: set[Hashable] = field(default_factory=set)

    def get_or_compute[T](
        self, key: Hashable, compute: Callable[[], T], *, is_group_independent: bool = False
    ) -> T:
        """Return a stage's cached result, which callers must not modify, or compute and cache it.

        Parameters
        ----------
        key
            Must contain every setting that `compute` reads.
        compute
            Must seed its own random numbers.
        is_group_independent
            True if `compute` reads no groups, so that fits with different visible groups can share it.
        """
        key = self.data_key, None if is_group_independent else self.group_key, key
        if key not in self.stages:
            start_time = self.get_time()
            self.stages[key] = compute(), self.get_time() - start_time
        elif key not in self.timed_keys:
            self.reused_seconds += self.stages[key][1]
        self.timed_keys.add(key)
        return self.stages[key][0]

    def get_time(self) -> float:
        """Return `perf_counter()` plus the duration of reused stages, so that caching changes no timing."""
        return time.perf_counter() + self.reused_seconds


class Prediction(NamedTuple):
    """An estimator's output.

    Attributes
    ----------
    scores : (n,)
        Between 0 and 1, with the cutoff at 0.5. They rank nodes, and are not calibrated probabilities.
    decisions : bool, (n,)
        True where the decision is favorable.
    """

    scores: np.ndarray
    decisions: np.ndarray


class Estimator(ABC):
    """A binary node classifier, fitted to the visible part of a graph.

    Attributes
    ----------
    membership_ : (n, K) or None
        The inferred group probabilities, if the method infers groups.
    selection_rate_
        The share of nodes that the cutoff was set to select, if the method has a cutoff.
    notes_
        Sentences to show beside the result.
    """

    def __init__(self, settings: MethodSettings) -> None:
        self.settings = settings
        self.membership_: np.ndarray | None = None
        self.selection_rate_: float | None = None
        self.notes_: list[str] = []

    @abstractmethod
    def fit(self, graph: VisibleGraph, context: FitContext) -> Self:
        """Train on `graph`, or raise `CannotRun` if the method does not apply to it."""

    @abstractmethod
    def predict(self, graph: VisibleGraph) -> Prediction:
        """Score every node of `graph`, which must have the training graph's feature columns."""

    @abstractmethod
    def get_state(self) -> dict[str, np.ndarray]:
        """Return the arrays that `predict` needs. Their keys are part of the stored format."""

    @abstractmethod
    def load_state(self, state: dict[str, np.ndarray]) -> Self:
        """Restore a fitted estimator from the result of `get_state`."""

    def measure_attribution(self, graph: VisibleGraph, rows: np.ndarray) -> dict[str, float]:
        """Return `compute_attribution` for `rows` of the training graph, or {} if no network decides."""
        return {}

    def get_activations(self, graph: VisibleGraph, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return internal values of the nodes `rows` of the training graph, stored as a run's `exhibits`."""
        return {}
