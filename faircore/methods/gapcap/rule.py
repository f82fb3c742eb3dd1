"""GapCap's decision rule, which can be solved for any limit on the gap without retraining.

A node is selected when η − Σ_c Σ_g ν_cg · u_c · q_g / mean(u_c · q_g) > t. Here η is its probability of a
favorable outcome, q_g its probability of group g, and u_c is 1 for parity and η for equal opportunity. Each
gap's Lagrange multipliers ν sum to zero. For two groups and parity this is η − λ(q/π − (1−q)/(1−π)) > t.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

import numpy as np

from faircore.errors import CannotRun
from faircore.methods.cutoff import compute_cutoff
from faircore.methods.estimator import Prediction

type CapMetric = Literal["parity", "opportunity"]
CAP_METRICS: tuple[CapMetric, ...] = ("parity", "opportunity")

MIN_RECORDED = 10
"""With fewer recorded members, a group's rate is mostly sampling error, and the limit excludes it."""
MAX_ACCURACY_LOSS_PER_GAP = 1.0
"""Accuracy lost per unit of gap closed. If groups cannot be inferred, a costlier rule only adds noise."""
MAX_SKILL_LOSS = 1 / 3
"""The share of the accuracy above random selection that a rule may lose. Random selection has no gap."""
MIN_SLOPE, MAX_FLAT_SHARE = 0.25, 0.05
"""The slope of a node's adjusted score in η is 1 − q · (opportunity prices). Limiting both gaps tightly
drives it to 0 for one group, whose scores then tie at the threshold, so that noise in q decides. At most
`MAX_FLAT_SHARE` of a group may have a slope below `MIN_SLOPE`."""
MAX_MULTIPLIER = 2.0
SOLVER_TOLERANCE = 0.0005
LIMIT_TOLERANCE = 0.005
"""Rates are discrete, so a gap that exceeds the limit by this much still satisfies it."""
INITIAL_STEP, MIN_STEP, STEP_INCREASE, STEP_DECREASE = 0.01, 0.0002, 1.25, 0.5
MAX_STEPS_PER_RATE, MAX_BISECTIONS = 40, 5


class GapCapRule(NamedTuple):
    """A solved rule. Field names are stored keys.

    Attributes
    ----------
    prices : (2, K)
        The scaled multipliers ν_cg / mean(u_c · q_g), with one row for each of `CAP_METRICS`.
    threshold
        t.
    gap
        The largest limited gap on the tuning nodes. It is in-sample, and does not estimate the test gap.
    """

    prices: np.ndarray
    threshold: float
    gap: float

    def decide(self, outcome: np.ndarray, membership: np.ndarray) -> Prediction:
        """Apply the rule to η (n,) and q (n, K). Scores are shifted so that the threshold is at 0.5."""
        margins = _adjust_scores(outcome, membership, self.prices) - self.threshold
        return Prediction(np.clip(0.5 + margins, 0, 1).astype(np.float32), margins > 0)

    def is_within_limit(self, limit: float) -> bool:
        """Return whether `gap` is at most `limit`, up to `LIMIT_TOLERANCE`."""
        return self.gap <= limit + LIMIT_TOLERANCE


@dataclass(frozen=True, eq=False)
class Frontier:
    """The arrays that determine the rule for any limit. A GapCap run stores them, by name, as `exhibits`.

    Attributes
    ----------
    outcome : (n,)
        η.
    membership : (n, K)
        q, as a saved model computes it, without any node's own group or proxy.
    tuning : (m,)
        The indices of the nodes on which gaps are estimated.
    weights : (2, K, m)
        For each of `CAP_METRICS`, `weights @ decisions` is every group's estimated rate.
    capped : bool, (2, K)
        Which of those rates have at least `MIN_RECORDED` recorded members.
    held_out : (m, K)
        The out-of-fold q of the tuning nodes.
    select : ()
        The selection rate over all nodes.
    partitions : (K,)
        For each group, the index of the grouping that it belongs to. A gap is within one grouping. With
        crossed columns, the groups of each column may follow the intersections. By default there is one.
    """

    outcome: np.ndarray
    membership: np.ndarray
    tuning: np.ndarray
    weights: np.ndarray
    capped: np.ndarray
    held_out: np.ndarray
    select: np.ndarray
    partitions: np.ndarray = field(default_factory=lambda: np.zeros(1, int))

    @classmethod
    def of(cls, exhibits: Mapping[str, np.ndarray]) -> Self:
        """Create the frontier of a finished GapCap run from `RunDetail.exhibits`."""
        return cls(**exhibits)

    def split_capped(self) -> list[np.ndarray]:
        """Return, for each of `partitions`, a copy of `capped` that is False outside it."""
        return [self.capped & (self.partitions == index) for index in np.unique(self.partitions)]

    def solve_rule(self, limit: float, gaps: Sequence[CapMetric] = ("parity",)) -> GapCapRule:
        """Find the most accurate rule whose estimated gaps are within a limit.

        Parameters
        ----------
        limit
            The largest accepted difference between two groups' rates.
        gaps
            The gaps to limit: "parity", "opportunity" or both.

        Returns
        -------
        GapCapRule
            It selects the share `select` of all nodes. If meeting `limit` would exceed
            `MAX_ACCURACY_LOSS_PER_GAP`, `MAX_SKILL_LOSS` or `MAX_FLAT_SHARE`, it is the closest rule that
            does not.

        Raises
        ------
        CannotRun
            If `gaps` is empty, or one of them has fewer than two capped groups.
        """
        require_capped_groups(self.split_capped(), gaps)
        rule = _MultiplierSearch(self, gaps).solve_rule(limit)
        scores = _adjust_scores(self.outcome, self.membership, rule.prices)
        return rule._replace(threshold=compute_cutoff(scores, float(self.select)))

    def decide(self, limit: float, gaps: Sequence[CapMetric] = ("parity",)) -> Prediction:
        """Return every node's score and decision under `solve_rule(limit, gaps)`."""
        return self.solve_rule(limit, gaps).decide(self.outcome, self.membership)


def require_capped_groups(masks: Sequence[np.ndarray], gaps: Sequence[CapMetric]) -> None:
    """Raise `CannotRun` if `gaps` is empty, or if none of the (2, K) `masks` has two groups for a gap."""
    if not gaps:
        raise CannotRun("GapCap needs a gap to cap: parity, equal opportunity or both.")
    counts = np.max([mask.sum(axis=1) for mask in masks], axis=0)
    for gap, count, condition in zip(CAP_METRICS, counts, ("", " with a favourable outcome"), strict=True):
        if gap in gaps and count < 2:
            raise CannotRun(
                f"GapCap needs two groups that each have {MIN_RECORDED} members{condition}, "
                "whether recorded or inferred from clues. fairGNN-WOD needs neither."
            )


def _adjust_scores(outcome: np.ndarray, membership: np.ndarray, prices: np.ndarray) -> np.ndarray:
    parity, opportunity = prices.astype(membership.dtype)
    return outcome * (1 - membership @ opportunity) - membership @ parity


class _Constraint(NamedTuple):
    """The rates of `groups` for `CAP_METRICS[metric]` may differ by at most the limit plus `slack`."""

    metric: int
    groups: np.ndarray
    slack: float


def _list_constraints(frontier: Frontier, metric: int) -> list[_Constraint]:
    """Return a constraint for each partition that has two capped groups.

    Its slack is twice the amount by which the standard error of its gap exceeds the smallest. Otherwise the
    noise of a sparsely recorded column would keep the search from closing the gap of a well-recorded one.
    """
    group_sets = [np.flatnonzero(mask[metric]) for mask in frontier.split_capped() if mask[metric].sum() > 1]
    # A decision has a variance of at most 1/4.
    variances = np.square(frontier.weights[metric]).sum(axis=1) / 4
    errors = [float(np.sort(variances[groups])[-2:].sum() ** 0.5) for groups in group_sets]
    return [
        _Constraint(metric, groups, 2 * (error - min(errors)))
        for groups, error in zip(group_sets, errors, strict=True)
    ]


class _Candidate(NamedTuple):
    """A rule, its expected accuracy, and the rates of each of `_MultiplierSearch.constraints`."""

    rule: GapCapRule
    accuracy: float
    rates: list[np.ndarray]


class _MultiplierSearch:
    """Pairwise coordinate search for the multipliers, on the estimated gaps of the tuning nodes."""

    def __init__(self, frontier: Frontier, gaps: Sequence[CapMetric]) -> None:
        self.outcome = frontier.outcome[frontier.tuning]
        self.membership, self.weights = np.asfortranarray(frontier.held_out), frontier.weights
        self.constraints = [*_list_constraints(frontier, CAP_METRICS.index(gap)) for gap in gaps]
        shares = [self.membership.mean(axis=0), self.outcome @ self.membership / len(self.outcome)]
        self.shares = np.where(frontier.capped, shares, 1)
        cutoff = compute_cutoff(frontier.outcome, float(frontier.select))
        self.selection_rate = float(np.mean(self.outcome > cutoff))

    def solve_rule(self, limit: float) -> GapCapRule:
        """Return the most accurate acceptable candidate within `limit`, or else near the smallest gap."""
        baseline = self.evaluate_multipliers(np.zeros(self.shares.shape))
        if baseline.rule.gap <= max(limit, SOLVER_TOLERANCE):
            return baseline.rule
        candidates, target, infeasible = [baseline], limit, limit
        # The search for an infeasible target can skip every good rule, so the target is then bisected.
        for _ in range(MAX_BISECTIONS):
            candidates += (
                candidate
                for candidate in self.iter_candidates(target)
                if self.is_acceptable(candidate, baseline)
            )
            min_gap = min(candidate.rule.gap for candidate in candidates)
            infeasible = target if min_gap > target else infeasible
            if min_gap <= infeasible + LIMIT_TOLERANCE:
                break
            target = (infeasible + min_gap) / 2
        max_gap = limit if min_gap <= limit else min_gap + SOLVER_TOLERANCE
        feasible = (candidate for candidate in candidates if candidate.rule.gap <= max_gap)
        return max(feasible, key=lambda candidate: candidate.accuracy).rule

    def is_acceptable(self, candidate: _Candidate, baseline: _Candidate) -> bool:
        """Return whether the accuracy lost is within `MAX_ACCURACY_LOSS_PER_GAP` and `MAX_SKILL_LOSS`, and
        the rule still ranks each group by η, as `MIN_SLOPE` requires."""
        is_flat = self.membership @ candidate.rule.prices[1] > 1 - MIN_SLOPE
        if is_flat.any() and np.any(is_flat @ self.membership > MAX_FLAT_SHARE * self.membership.sum(axis=0)):
            return False
        base_rate = self.outcome.mean()
        random_accuracy = self.selection_rate * base_rate + (1 - self.selection_rate) * (1 - base_rate)
        return baseline.accuracy - candidate.accuracy <= min(
            MAX_ACCURACY_LOSS_PER_GAP * (baseline.rule.gap - candidate.rule.gap),
            MAX_SKILL_LOSS * (baseline.accuracy - random_accuracy),
        )

    def iter_candidates(self, limit: float) -> Iterator[_Candidate]:
        """Update one pair of multipliers at a time, with a step that grows until the direction reverses."""
        # Tightening the limit by one node's weight makes the last candidates fall within it.
        max_weight = max(self.weights[metric, groups].max() for metric, groups, _ in self.constraints)
        limit = max(limit - np.clip(max_weight, SOLVER_TOLERANCE, LIMIT_TOLERANCE), 0)
        multipliers, last_direction, step = (
            np.zeros(self.shares.shape),
            np.zeros(self.shares.shape),
            INITIAL_STEP,
        )
        for _ in range(MAX_STEPS_PER_RATE * sum(len(constraint.groups) for constraint in self.constraints)):
            yield (candidate := self.evaluate_multipliers(multipliers))
            violation, direction = self.find_violating_pair(multipliers, candidate.rates, limit)
            has_reversed = np.vdot(direction, last_direction) < 0
            step = max(step * (STEP_DECREASE if has_reversed else STEP_INCREASE), MIN_STEP)
            # A multiplier shifts a small group's scores furthest, so the step scales with the share.
            length = step * self.shares[direction != 0].min()
            # A shrinking multiplier stops at zero, which may be its optimum.
            length = abs(multipliers[multipliers * direction < 0]).min(initial=length)
            multipliers, last_direction = multipliers + length * direction, direction
            if violation <= SOLVER_TOLERANCE or abs(multipliers).max() > MAX_MULTIPLIER:
                return

    def find_violating_pair(
        self, multipliers: np.ndarray, rates: list[np.ndarray], limit: float
    ) -> tuple[float, np.ndarray]:
        """Return the largest violation of the KKT conditions, and the (2, K) direction that reduces it.

        At the optimum all rates lie in a band of width `limit`. Groups with a positive multiplier are at
        its top, and groups with a negative multiplier at its bottom.
        """
        pairs = []
        for (metric, groups, slack), group_rates in zip(self.constraints, rates, strict=True):
            upper = group_rates - (limit + slack) * (multipliers[metric, groups] >= 0)
            lower = group_rates - (limit + slack) * (multipliers[metric, groups] > 0)
            pairs.append((upper.max() - lower.min(), metric, groups[upper.argmax()], groups[lower.argmin()]))
        violation, metric, highest_group, lowest_group = max(pairs)
        direction = np.zeros_like(multipliers)
        direction[metric, [highest_group, lowest_group]] = 1, -1
        return violation, direction

    def evaluate_multipliers(self, multipliers: np.ndarray) -> _Candidate:
        """Return the candidate with the (2, K) `multipliers`, at the tuning nodes' selection rate."""
        prices = multipliers / self.shares
        scores = _adjust_scores(self.outcome, self.membership, prices)
        threshold = compute_cutoff(scores, self.selection_rate)
        decisions = (scores > threshold).astype(self.weights.dtype)
        rates = [(self.weights[metric] @ decisions)[groups] for metric, groups, _ in self.constraints]
        gap = max(np.ptp(values) - slack for values, (*_, slack) in zip(rates, self.constraints, strict=True))
        rule = GapCapRule(prices, threshold, float(gap))
        return _Candidate(rule, float(np.mean(1 - abs(decisions - self.outcome))), rates)
