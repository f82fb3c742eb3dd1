"""Rescore decisions on rewired links: the curve of each gap, and whose decisions change."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import replace
from itertools import pairwise
from typing import Literal

import numpy as np

from faircore.audit.results import Range
from faircore.network.decomposition import MIN_NETWORK_SHARE, classify_gap
from faircore.network.groups import LinkedSample, build_wald_range
from faircore.network.results import AffectedCell, NetworkGap, RewiringStep
from faircore.network.rewiring import plan_rewiring
from faircore.stats.contingency import MIN_GROUP_SIZE
from faircore.stats.multiple_testing import Z95
from faircore.stats.suppression import find_cells_to_pool

FRACTIONS = (0.0, 0.25, 0.5, 0.75, 1.0)
TARGET_SCORED_ROWS, MAX_REPEATS, FINAL_REPEAT_FACTOR = 10_000, 3, 6
"""Rewirings are averaged until this many rows have been scored, so that a small graph is not noisy.
The full random rewiring gives the reported gap, so it is repeated `FINAL_REPEAT_FACTOR` times as often."""
BAND_EDGES: frozendict[Literal["degree", "same_group_share"], tuple[float, ...]] = frozendict(
    {"degree": (0, 1, 3, 6, 11, 21, 51, math.inf), "same_group_share": (0, 0.25, 0.5, 0.75, math.inf)}
)

type Scorer = Callable[[np.ndarray], np.ndarray]
"""Maps (2, m) edges to decisions, or their probabilities, at a fixed selection rate."""


def compute_changes(score: Scorer, edges: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the mean change in each score: (2, len(FRACTIONS), r), for random and mixing-kept rewiring.

    The first repeat is `plan_rewiring(edges)`, which a picture can therefore recompute.
    """
    baseline = score(edges).astype(float)
    repeat_count = min(TARGET_SCORED_ROWS / len(baseline), MAX_REPEATS)

    def average_scores(
        fractions: Sequence[float], count: float, fixed_groups: np.ndarray | None = None
    ) -> np.ndarray:
        rewirings = (plan_rewiring(edges, seed, fixed_groups) for seed in range(math.ceil(count)))
        return np.mean([[score(plan.get_edges(step)) for step in fractions] for plan in rewirings], axis=0)

    random = [
        *average_scores(FRACTIONS[1:-1], repeat_count),
        *average_scores([1], FINAL_REPEAT_FACTOR * repeat_count),
    ]
    return (
        np.array([[baseline, *random], [baseline, *average_scores(FRACTIONS[1:], repeat_count, groups)]])
        - baseline
    )


def add_curve(
    gap: NetworkGap, pair: tuple[int, int], sample: LinkedSample, changes: np.ndarray, *, is_surrogate: bool
) -> NetworkGap:
    """Return `gap` with its curve: the observed gap plus the gap in `changes`, from `compute_changes`.

    The variance is the observed gap's plus the change's. For a surrogate it also has that of the neighbours'
    part, in proportion to the fraction rewired, which stands for the error of the fit.
    """
    fit_variance = _get_variance(gap.parts.neighbour_columns) if is_surrogate else 0

    def estimate_gap(values: np.ndarray, variance: float) -> Range:
        change, influences = sample.compute_gap(values, pair)
        variance += _get_variance(gap.gap) + influences @ influences
        return build_wald_range((gap.gap.value or 0) + change, variance)

    curve = [
        RewiringStep(
            fraction=fraction,
            gap=estimate_gap(random, fraction**2 * fit_variance),
            control_gap=estimate_gap(control, 0),
        )
        for fraction, random, control in zip(FRACTIONS, *changes, strict=True)
    ]
    # Rewiring a model is an experiment, and is often more precise than the decomposition.
    effect, influences = sample.compute_gap(changes[1, -1] - changes[0, -1], pair)
    is_confirmed = (
        gap.verdict == "cannot_tell"
        and not is_surrogate
        and (gap.network_share or 0) >= MIN_NETWORK_SHARE
        and classify_gap(gap.gap, build_wald_range(effect, influences @ influences)) == "network"
    )
    return replace(
        gap, verdict="network" if is_confirmed else gap.verdict, curve=curve, rewired_gap=curve[-1].gap
    )


def iter_affected_cells(
    names: Mapping[int, str],
    groups: np.ndarray,
    measures: Mapping[str, np.ndarray],
    effects: np.ndarray,
    changes: np.ndarray | None,
) -> Iterator[AffectedCell]:
    """Average `effects` and `changes` by group and band of each of `measures`. All arrays are (r,).

    A cell under `MIN_GROUP_SIZE` is omitted, as is any that would let the group's total disclose a small one.
    """
    for measure, edges in BAND_EDGES.items():
        bands = np.digitize(measures[measure], edges)
        for group, name in names.items():
            group_bands = np.where(groups == group, bands, -1)
            sizes = np.bincount(bands[groups == group], minlength=len(edges))
            pooled_bands = find_cells_to_pool(sizes)
            for band, (low, high) in enumerate(pairwise(edges), 1):
                if sizes[band] >= MIN_GROUP_SIZE and band not in pooled_bands:
                    yield AffectedCell(
                        group=name,
                        measure=measure,
                        low=low,
                        high=high,
                        people=sizes[band],
                        network_effect=effects[group_bands == band].mean(),
                        rewired_change=None if changes is None else changes[group_bands == band].mean(),
                    )


def _get_variance(estimate: Range) -> float:
    return (((estimate.high or 0) - (estimate.low or 0)) / (2 * Z95)) ** 2
