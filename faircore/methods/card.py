"""Method metadata, which is available without importing the method or torch."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from faircore.errors import InputError
from faircore.methods.settings import BackboneName, MethodSettings, ParameterValue
lazy from faircore.methods.estimator import Estimator


@dataclass(frozen=True)
class Knob:
    """A hyperparameter.

    Attributes
    ----------
    title
        The label shown to users.
    default
        Its default. A tuple makes it a list of column names.
    sweep
        The values that a sweep tries.
    minimum, maximum
        Inclusive bounds on a numeric value.
    """

    title: str
    default: ParameterValue
    sweep: tuple[float, ...] = ()
    minimum: float = 0
    maximum: float = float("inf")

    def validate_value(self, value: ParameterValue) -> ParameterValue:
        """Return `value`, or raise `InputError` if it has the wrong type or is out of bounds."""
        if isinstance(self.default, tuple):
            if not isinstance(value, tuple):
                raise InputError(f"“{self.title}” takes a list of column names, not {value}.")
        elif isinstance(value, tuple) or not self.minimum <= value <= self.maximum:
            raise InputError(
                f"“{self.title}” takes a number from {self.minimum:g} to {self.maximum:g}, not {value}."
            )
        return value


@dataclass(frozen=True)
class MethodCard:
    """A registry entry.

    Attributes
    ----------
    name, title
        The identifier used in commands and saved runs, and the name shown to users.
    kind
        The category under which the method is listed.
    idea, source
        A summary for users, and the citation.
    estimator
        The `Estimator` subclass as "module:Class". It is imported on first use.
    added
        The fairness terms that this project adds to the paper's.
    demographics
        Whether training reads recorded groups or proxies: never, if present, or necessarily.
    decides_with_group
        Whether an inferred group is an input to the decision.
    tunes_gap_on_validation
        Whether the fit reads the validation gap, which then no longer estimates the test gap.
    infers_groups
        Whether the estimator sets `membership_`.
    scores_new_graphs
        Whether the method is inductive, so that its model can be saved.
    strength, parameters
        The main hyperparameter, and the others by name.
    fixed
        Parameters that the user cannot set, such as the switch that defines an ablation.
    ablation_of, removed_part
        For an ablation, the name of the full method and a noun phrase for the part that it lacks.
    """

    name: str
    title: str
    kind: Literal["reference", "framework", "baseline", "ours", "ablation"]
    idea: str
    source: str
    estimator: str
    added: str = ""
    demographics: Literal["none", "optional", "required"] = "none"
    decides_with_group: bool = False
    tunes_gap_on_validation: bool = False
    infers_groups: bool = False
    scores_new_graphs: bool = True
    strength: Knob | None = None
    parameters: Mapping[str, Knob] = frozendict()
    fixed: Mapping[str, ParameterValue] = frozendict()
    ablation_of: str | None = None
    removed_part: str = ""

    def build_settings(
        self,
        strength: float | None = None,
        parameters: Mapping[str, ParameterValue] | None = None,
        backbone: BackboneName = "trees",
        seed: int = 0,
        **fields: Any,
    ) -> MethodSettings:
        """Validate `strength` and `parameters`, and fill in defaults. `fields` go to `MethodSettings`."""
        values = {name: knob.default for name, knob in self.parameters.items()}
        for name, value in (parameters or {}).items():
            if name not in values:
                raise InputError(
                    f"{self.title} has no setting “{name}”. It has: {', '.join(self.parameters) or 'none'}."
                )
            values[name] = self.parameters[name].validate_value(value)
        strength_value: ParameterValue = 0.0
        if self.strength:
            strength_value = (
                self.strength.default if strength is None else self.strength.validate_value(strength)
            )
        assert not isinstance(strength_value, tuple)
        return MethodSettings(strength_value, {**values, **self.fixed}, backbone, seed, **fields)

    def create_estimator(self, settings: MethodSettings) -> Estimator:
        """Import the estimator class, and return an unfitted instance."""
        return pkgutil.resolve_name(self.estimator)(settings)
