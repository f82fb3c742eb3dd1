"""The settings that every estimator receives."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

type BackboneName = Literal["trees", "hops", "gcn", "sage", "gat"]
type ParameterValue = float | tuple[str, ...]
"""A number, or column names."""

BACKBONE_TITLES: Mapping[BackboneName, str] = frozendict(
    {
        "trees": "Boosted trees, with a small network on top",
        "hops": "A small network over people's own and their neighbours' columns",
        "gcn": "The papers' plain GCN",
        "sage": "PyG's GraphSAGE",
        "gat": "PyG's GAT",
    }
)


@dataclass(frozen=True)
class MethodSettings:
    """The settings of one fit, as `MethodCard.build_settings` validates and completes them.

    Attributes
    ----------
    strength
        The method's main hyperparameter, which a strength sweep varies.
    parameters
        Its other hyperparameters, by name.
    select
        The selection rate, or None to take the unconstrained model's.
    without
        Source columns to exclude from the features.
    """

    strength: float = 0.0
    parameters: Mapping[str, ParameterValue] = frozendict()
    backbone: BackboneName = "trees"
    seed: int = 0
    device: str = "cpu"
    select: float | None = None
    without: tuple[str, ...] = ()

    def get_number(self, name: str) -> float:
        """Return the value of the numeric parameter `name`."""
        value = self.parameters[name]
        assert not isinstance(value, tuple)
        return value
