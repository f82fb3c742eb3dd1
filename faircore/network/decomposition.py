"""Gelbach's decomposition of a gap in selection rates.

A linear probability model with one intercept for each group gives slopes β, and

    gap = Σ_k (mean of x_k in the group − mean of x_k in the reference) · β_k + unexplained

The normal equations are linear in the group indicators, so unbiased weights can replace them.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import batched, starmap
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import chdtrc

from faircore.audit.results import Range
from faircore.network.design import GROUPS_TERM, Design
from faircore.network.groups import GroupWeights, LinkedSample
from faircore.network.results import Contribution, GapVerdict, NetworkGap, Part, Parts
from faircore.stats.adjacency import normalize_rows

GROUPS_TERM_ALPHA = 0.001
"""Under strong homophily, neighbours' groups nearly equal a person's own, and would widen every interval.
They stay in the model only if they are significant at this level."""
MIN_SLOPE_ERROR = 0.005
"""A floor for that test's standard errors. After an exact fit, rounding error would be significant."""
MIN_TERM_STD, RANK_TOLERANCE = 1e-3, 1e-7
MASK_BATCH_SIZE = 12
MIN_NETWORK_SHARE = 0.1
"""A smaller share of a gap is not attributed to the network, even if it is significant."""
MAX_MINOR_SHARE = 0.25
"""The network is cleared only if the interval of its share ends below this."""


class Decomposition:
    """The fitted model, from which the gap between any two groups is decomposed.

    Parameters
    ----------
    design : Design
    groups : GroupWeights
    adjacency : (n, n)
    decisions : bool, (n,)
    rows : (r,)
        The people whose decisions are decomposed.
    neighbour_groups
        The groups whose share among a person's neighbours is tested as a term.

    Attributes
    ----------
    sample : LinkedSample
        That of `rows`.
    uses_neighbour_groups : bool
        Whether the shares of `neighbour_groups` stayed in the model.
    """

    def __init__(
        self,
        design: Design,
        groups: GroupWeights,
        adjacency: sparse.csr_array,
        decisions: np.ndarray,
        rows: np.ndarray,
        neighbour_groups: Sequence[int],
    ) -> None:
        design = design.add_steps(adjacency, len(rows))
        self._design = design.add_shared(
            groups.weights[:, neighbour_groups], [GROUPS_TERM] * len(neighbour_groups)
        )
        self._all_weights, self._decisions = groups.weights, decisions[rows].astype(float)
        self.sample = LinkedSample(groups.weights[rows], adjacency[rows][:, rows])
        self._transition = normalize_rows(adjacency[rows])
        self._squared_transition = self._transition.power(2)
        self._matrix = self._design.build_matrix(adjacency, rows)
        self._matrix -= self._matrix.mean(axis=0)
        self._is_network = np.array([term.part != "own_columns" for term in self._design.terms])

        values = np.column_stack([self._matrix, self._decisions])
        sums, products = self.sample.weights.T @ values, values.T @ values
        self._scales = np.maximum(np.diag(products)[:-1] / len(rows), MIN_TERM_STD**2) ** -0.5
        # Neighbours' estimated groups are regressors with error. Its moments are estimated and subtracted.
        tested = slice(len(design.terms), len(self._design.terms))
        link_terms, shares = groups.link_terms, groups.weights[:, neighbour_groups]
        sums[:, tested] -= link_terms[rows].T @ (self._transition @ link_terms[:, neighbour_groups])
        exposures = self._squared_transition.sum(axis=0)
        products[tested, tested] -= (shares.T * exposures) @ shares - np.diag(exposures @ shares)
        self._means = sums / np.maximum(self.sample.weights.sum(axis=0), 1)[:, None]
        self._products = products - sums.T @ self._means

        self._fit_slopes(self._scales)
        influences = self._compute_fit_influences(np.eye(len(self._scales))[tested])
        wald = self._slopes[tested] @ np.linalg.solve(
            influences @ influences.T + MIN_SLOPE_ERROR**2 * np.eye(len(influences)), self._slopes[tested]
        )
        self.uses_neighbour_groups = bool(chdtrc(len(influences), wald) < GROUPS_TERM_ALPHA)
        if not self.uses_neighbour_groups:
            self._scales[tested] = 0
            self._fit_slopes(self._scales)

    def compute_network_effects(self) -> np.ndarray:
        """Return what neighbours and position add to each person's fitted rate, (r,), with a mean of 0."""
        return self._matrix @ (self._slopes * self._is_network)

    def split_gap(
        self, pair: tuple[int, int], names: Mapping[int, str], gap: float | None = None
    ) -> NetworkGap:
        """Decompose the gap of the groups in `pair`, which is `gap` if the audit has estimated it."""
        terms = self._design.terms
        column_terms = [
            term for term in dict.fromkeys(terms) if term != GROUPS_TERM or self.uses_neighbour_groups
        ]
        masks: list[ArrayLike] = [
            [True] * len(terms),
            self._is_network,
            *([term.part == part for term in terms] for part in get_args(Part)),
            *([term == column_term for term in terms] for column_term in column_terms),
        ]
        estimates = self._iter_estimates(pair, masks)
        explained, explained_influences, shared_variance = next(estimates)
        ranges = starmap(self.sample.build_range, estimates)
        network_part, parts = next(ranges), {part: next(ranges) for part in get_args(Part)}
        columns = [
            Contribution(**term._asdict(), **dict(estimate))
            for term, estimate in zip(column_terms, ranges, strict=True)
        ]
        value, influences = self.sample.compute_gap(self._decisions, pair)
        value = value if gap is None else gap
        total = self.sample.build_range(value, influences, shared_variance)
        verdict = classify_gap(total, network_part)
        return NetworkGap(
            group=names[pair[0]],
            reference=names[pair[1]],
            verdict=verdict,
            gap=total,
            parts=Parts(
                **parts,
                unexplained=self.sample.build_range(value - explained, influences - explained_influences),
            ),
            network_part=network_part,
            network_share=None if verdict == "no_gap" else (network_part.value or 0) / value,
            columns=sorted(columns, key=lambda column: -abs(column.value or 0)),
        )

    def _iter_estimates(
        self, pair: tuple[int, int], masks: Sequence[ArrayLike]
    ) -> Iterator[tuple[float, np.ndarray, float]]:
        """Yield the gap that each mask's terms explain, its influences, and its shared-neighbour variance.

        Masks are batched, since a product with the design matrix is bound by memory bandwidth.
        """
        differences = self._means[pair[0], :-1] - self._means[pair[1], :-1]
        first, second = (
            self.sample.weights[:, group] / self.sample.weights[:, group].sum() for group in pair
        )
        # Two people with a common neighbour share that neighbour's values, linked or not.
        contrast = first - second
        overlaps = (contrast @ self._transition) ** 2 - contrast**2 @ self._squared_transition
        for batch in map(np.array, batched(masks, MASK_BATCH_SIZE, strict=False)):
            slopes = self._slopes * batch
            influences = self._compute_fit_influences(differences * batch)
            for row, values in zip(influences, slopes @ self._matrix.T, strict=True):
                row += contrast * values - first * (first @ values) + second * (second @ values)
            variances = np.maximum(self._compute_shared_squares(slopes) @ overlaps, 0)
            yield from zip(slopes @ differences, influences, variances, strict=True)

    def _fit_slopes(self, scales: np.ndarray) -> None:
        """Solve the normal equations with terms multiplied by `scales`. A scale of 0 excludes a term."""
        scaling = np.outer(scales, scales)
        self._inverse = scaling * np.linalg.pinv(self._products[:-1, :-1] * scaling, RANK_TOLERANCE)
        self._slopes = self._inverse @ self._products[:-1, -1]
        intercepts = self._means[:, -1] - self._means[:, :-1] @ self._slopes
        residuals = (self._decisions - self._matrix @ self._slopes)[:, None] - intercepts
        # The HC1 correction, for the degrees of freedom that the fit uses.
        correction = max(1 - (np.count_nonzero(scales) + len(intercepts)) / len(residuals), 0.1) ** -0.5
        self._residuals = correction * self.sample.weights * residuals
        self._total_residuals = self._residuals.sum(axis=1)

    def _compute_fit_influences(self, coefficients: np.ndarray) -> np.ndarray:
        """Return each person's influence on `coefficients` · β, (k, r) for (k, p)."""
        directions = coefficients @ self._inverse.T
        centres = directions @ self._means[:, :-1].T
        return (directions @ self._matrix.T) * self._total_residuals - centres @ self._residuals.T

    def _compute_shared_squares(self, slopes: np.ndarray) -> np.ndarray:
        """Return the square of what each person adds to a neighbour, centred by group, (k, n) for (k, p).

        Summaries and their steps count through their projection on the neighbours' means.
        """
        shared, weights = self._design.shared, self._all_weights
        products = self._products[-shared.shape[1] - 1 : -1, :-1]
        moments = products @ (slopes * [term.part == "neighbour_columns" for term in self._design.terms]).T
        projections = np.linalg.lstsq(products[:, -len(moments) :], moments, RANK_TOLERANCE)[0]
        values = projections.T.astype(np.float32) @ shared.T
        return (values - (values @ weights / np.maximum(weights.sum(axis=0), 1)) @ weights.T) ** 2


def classify_gap(gap: Range, network_part: Range) -> GapVerdict:
    """Return whether `network_part` is a significant and material share of a significant `gap`."""
    if not gap.value or (gap.low or 0) <= 0 <= (gap.high or 0):
        return "no_gap"
    low, share, high = sorted((number or 0) / gap.value for _, number in network_part)
    if low > 0 and share >= MIN_NETWORK_SHARE:
        return "network"
    return "not_network" if high < MAX_MINOR_SHARE else "cannot_tell"
