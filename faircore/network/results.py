"""The result of a network analysis. Every field name is a key of `faircore network --json`.

A gap is the group's selection rate minus the reference's, and an interval is at 95%.
"""

from typing import Literal

from pydantic import BaseModel

from faircore.audit.results import Number, Range
from faircore.data.schema import DataWarning

Part = Literal["own_columns", "neighbour_columns", "position"]
TermKind = Literal["column", "other_columns", "outcome", "groups", "degree", "pagerank"]
GapVerdict = Literal["network", "not_network", "cannot_tell", "no_gap"]
Obstacle = Literal["no_links", "similarity", "sampled", "no_groups"]
"""Why there is no finding. "sampled" means sampling weights: the file then lacks most neighbours."""
Decline = Literal["poor_surrogate", "out_of_range", "blank_neighbours"]
"""Why the user's decisions cannot be rescored on rewired links."""


class MixingCell(BaseModel, frozen=True):
    """The `share` of `group`'s links that lead to `neighbour_group`, and that share under random mixing.

    If `withheld`, the share is undefined, since it would disclose a small count of links.
    """

    group: str
    neighbour_group: str
    share: Range
    chance: float
    withheld: bool = False


class GroupPosition(BaseModel, frozen=True):
    """A group's mean degree, and its mean PageRank as a multiple of the average person's."""

    name: str
    label: str = ""
    degree: Range
    pagerank: Range


class Parts(BaseModel, frozen=True):
    """The Gelbach decomposition of a gap. The four values sum to it."""

    own_columns: Range
    neighbour_columns: Range
    position: Range
    unexplained: Range


class Contribution(Range, frozen=True):
    """One term of a part. `column` names the source column if `kind` is "column" or "outcome"."""

    part: Part
    kind: TermKind
    column: str


class RewiringStep(BaseModel, frozen=True):
    """The gap with `fraction` of the links rewired: at random, and within the present mixing pattern."""

    fraction: float
    gap: Range
    control_gap: Range


class NetworkGap(BaseModel, frozen=True):
    """One group's gap against the reference.

    Attributes
    ----------
    network_part, network_share
        The sum of the parts `neighbour_columns` and `position`, and that sum divided by `gap`. The share
        is None if the verdict is "no_gap", and may lie outside [0, 1] where parts offset each other.
    columns
        The terms of the parts, largest first.
    rewired_gap, curve
        The gap with every link rewired, and at each step. Undefined and empty if rescoring was declined.
    """

    group: str
    reference: str
    verdict: GapVerdict
    gap: Range
    parts: Parts
    network_part: Range
    network_share: Number
    columns: list[Contribution]
    rewired_gap: Range = Range()
    curve: list[RewiringStep] = []


class AffectedCell(BaseModel, frozen=True):
    """A group's members whose `measure` is at least `low` and below `high`, which is None if unbounded.

    Attributes
    ----------
    network_effect
        What neighbours and position add to their selection rate, relative to the average person.
    rewired_change
        The change in their selection rate with every link rewired, or None if rescoring was declined.
    """

    group: str
    measure: Literal["degree", "same_group_share"]
    low: float
    high: Number
    people: int
    network_effect: float
    rewired_change: Number


class ModelNetworkPart(BaseModel, frozen=True):
    """A trained model's gap between the groups of the first `NetworkGap`, and its network part.

    `reduction` is the fraction of the unconstrained model's network part that it removes. It is None for that
    model, and if that model is absent or does not have the verdict "network".
    """

    method: str
    title: str
    gap: Range
    network_part: Range
    reduction: Number = None


class NetworkAnalysis(BaseModel, frozen=True):
    """Whether the links account for the gaps in one decision-maker's selection rates.

    Attributes
    ----------
    verdict
        That of the first gap, or the reason for having no finding.
    headline, subject, notes
        The verdict in at most 40 words, the decisions that were analysed, and the caveats that apply.
    warnings
        Those of the audit of the same decisions, such as links that were dropped.
    by
        The group column.
    estimated_share
        The share of the analysed people whose group is estimated.
    assortativity
        Newman's coefficient: 0 if links ignore groups, and 1 if no link joins two groups. Undefined if it
        would disclose a withheld cell of `mixing`.
    mixing, groups
        For the groups that are large enough to judge.
    gaps
        Significant gaps first, and then the largest.
    surrogate_auc
        For the user's column, the cross-validated AUC of the model that is rescored in its place.
    affected
        Cells that would describe too few people are omitted.
    models
        For a study, each of its trained methods.
    """

    verdict: GapVerdict | Obstacle
    headline: str = ""
    subject: str = ""
    notes: list[str] = []
    warnings: list[DataWarning] = []
    by: str
    people: int
    links: int
    estimated_share: float = 0
    assortativity: Range = Range()
    mixing: list[MixingCell] = []
    groups: list[GroupPosition] = []
    gaps: list[NetworkGap] = []
    surrogate_auc: Number = None
    declined: Decline | None = None
    affected: list[AffectedCell] = []
    models: list[ModelNetworkPart] = []

    def __repr__(self) -> str:
        return f"NetworkAnalysis(verdict={self.verdict!r}, headline={self.headline!r})"

    def __str__(self) -> str:
        return "\n- ".join([self.headline, *self.notes, *(warning.message for warning in self.warnings)])
