"""The specification and results of one training run. Every field name here is a stored key."""

import hashlib
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from faircore.data.splits import MissingnessMechanism, Split
from faircore.methods.settings import BackboneName, ParameterValue

_OPTIONAL_KEY_FIELDS = ("select", "without", "without_clues")
"""Fields that enter `RunSpec.key` only when set, so that keys stored before they existed remain valid."""


class RunSpec(BaseModel, frozen=True):
    """Everything besides the graph that determines a run's result.

    Attributes
    ----------
    method
        A key of `faircore.METHODS`.
    seed
        Seeds the split, the hidden groups and the fit.
    missing, reason
        The fraction of recorded groups to hide, and the missingness mechanism.
    backbone
        The shared model on which the method is built.
    strength
        The weight of the method's fairness term, or None for its default.
    parameters
        The method's parameters that differ from their defaults.
    select
        The target selection rate over all rows, or None for the unconstrained model's.
    without
        Source columns that the model may not read.
    without_clues
        Whether to withhold the graph's group proxies from the method.
    """

    method: str
    seed: int = Field(default=0, ge=0)
    missing: float = Field(default=0.4, ge=0, le=1)
    reason: MissingnessMechanism = "random"
    backbone: BackboneName = "trees"
    strength: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    parameters: dict[str, ParameterValue] = Field(default_factory=dict)
    select: float | None = Field(default=None, gt=0, lt=1)
    without: tuple[str, ...] = ()
    without_clues: bool = False

    @property
    def key(self) -> str:
        """A 16-digit hash that is equal for equal specifications. It names the run's files."""
        canonical = self.model_copy(update={"parameters": dict(sorted(self.parameters.items()))})
        unset_fields = {name for name in _OPTIONAL_KEY_FIELDS if not getattr(self, name)}
        return hashlib.sha256(canonical.model_dump_json(exclude=unset_fields).encode()).hexdigest()[:16]

    @property
    def configuration_key(self) -> str:
        """A hash that is equal for runs that differ only in their seed."""
        return self.model_copy(update={"seed": 0}).key


class RunSummary(BaseModel, frozen=True):
    """The aggregate results of a run. It holds no row-level data.

    Attributes
    ----------
    message
        Why the run was skipped or failed.
    strength
        The strength that was used, or None if the method has none.
    select, selected
        The target and the actual selection rate over all rows. Tied scores can make them differ.
    favourable_share
        The base rate in the training and validation rows. It, `select` and `selected` are None in runs
        stored by release 0.1.0.
    seconds
        The duration of the fit, including stages that were reused from an earlier run.
    test
        Metrics on the test rows, against their true groups. An undefined metric is None.
    validation
        The same metrics on the validation rows, using only the groups visible to the method.
    test_counts, validation_counts : (K + 1, 3, 2)
        `ContingencyTable.cells` behind those metrics, used to pool seeds and to compute intervals.
    validation_tallies, test_tallies
        `GroupStatistics` as JSON, with estimates for missing groups. `test_tallies` is empty unless groups
        are known only through proxies, or a survey has answers.
    attribution
        The result of `faircore.methods.attribution.compute_attribution` on a sample of test rows. It is
        empty if no network decides, and in runs stored before release 0.3.0.
    notes
        The method's remarks on this fit.
    """

    spec: RunSpec
    status: Literal["done", "skipped", "failed"] = "done"
    message: str = ""
    strength: float | None = None
    select: float | None = None
    selected: float | None = None
    favourable_share: float | None = None
    seconds: float = 0.0
    test: dict[str, float | None] = Field(default_factory=dict)
    validation: dict[str, float | None] = Field(default_factory=dict)
    test_counts: list[list[list[int]]] = Field(default_factory=list)
    validation_counts: list[list[list[int]]] = Field(default_factory=list)
    validation_tallies: list[dict[str, Any]] = Field(default_factory=list)
    test_tallies: list[dict[str, Any]] = Field(default_factory=list)
    attribution: dict[str, float] = Field(default_factory=dict)
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class RunDetail:
    """The row-level arrays of a finished run.

    Attributes
    ----------
    split
        The training, validation and test row indices.
    hidden
        The indices of the non-test rows whose group was hidden from the method.
    scores, decisions : (n,)
        Each row's score in [0, 1], and whether its decision is favourable.
    membership : (n, K) or None
        The group probabilities that the method inferred. If no group was visible, the columns are unnamed
        clusters in arbitrary order.
    exhibits
        Internal activations, as documented by the method's `get_activations`.
    model
        The estimator's `get_state`, from which it scores a new graph.
    """

    split: Split
    hidden: np.ndarray
    scores: np.ndarray
    decisions: np.ndarray
    membership: np.ndarray | None = None
    exhibits: dict[str, np.ndarray] = field(default_factory=dict)
    model: dict[str, np.ndarray] = field(default_factory=dict)
