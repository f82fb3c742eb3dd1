"""What a decision could depend on: own columns, their means over neighbours, and position."""

from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np
from scipy import sparse
lazy from sklearn.linear_model import Ridge

from faircore.audit.inputs import AuditInput
from faircore.network.results import Part, TermKind
from faircore.stats.adjacency import compute_degrees, compute_pagerank, normalize_rows
from faircore.stats.contingency import UNKNOWN
from faircore.stats.logistic import compute_correlations
from faircore.stats.multiple_testing import compute_critical_value
from faircore.stats.pca import compute_principal_axes

MAX_FEATURES = 48
MIN_ROWS_PER_FEATURE = 20
MAX_SCREENING_CELLS, MAX_PCA_ROWS = 60_000_000, 5000
FOLD_COUNT = 3
MAX_STEPS, MAX_STEPS_PER_FEATURE, MIN_ROWS_PER_STEP = 120, 9, 100
MAX_STEP_CELLS, MAX_QUANTILE_ROWS = 20_000_000, 20_000
MAX_SUMMARIES, MAX_STEPS_PER_SUMMARY, MIN_SUMMARY_Z = 3, 19, 4.0

Statistic = Literal["mean", "sum", "max", "min"]


class Term(NamedTuple):
    """What one column of the design matrix measures. The indicators of a category share a `Term`."""

    part: Part
    kind: TermKind
    column: str = ""


POSITION_TERMS = (*[Term("position", "degree")] * 3, Term("position", "pagerank"))
GROUPS_TERM = Term("neighbour_columns", "groups")


@dataclass(frozen=True, eq=False)
class Design:
    """The inputs from which a design matrix is built, on the observed links or on rewired ones.

    Attributes
    ----------
    own : (n, a)
    shared : (n, b)
        The centred values that are averaged over neighbours. A person with no link gets 0, the mean.
    terms : (a + s + 4 + b,)
        Those of `own`, those of `summaries`, `POSITION_TERMS` and those of `shared`.
    summaries : (s,)
        Pairs of a column index in `shared` and a statistic of that column over neighbours.
    """

    own: np.ndarray
    shared: np.ndarray
    terms: tuple[Term, ...]
    summaries: tuple[tuple[int, Statistic], ...] = ()

    def add_shared(self, values: np.ndarray, terms: Sequence[Term]) -> Design:
        """Return a copy that also averages `values`, (n, len(terms)), over neighbours."""
        shared = np.hstack([self.shared, values - values.mean(axis=0)], dtype=np.float32)
        return replace(self, shared=shared, terms=(*self.terms, *terms))

    def add_summaries(self, links: sparse.csr_array, controls: np.ndarray, decisions: np.ndarray) -> Design:
        """Return a copy with a summary of each shared column that predicts `decisions`, by forward selection.

        A rule may count neighbours or take their maximum. What a mean misses of it would go to the group.

        Parameters
        ----------
        links : (r, n)
            The rows of the adjacency matrix for a sample of people.
        controls : (r, c)
        decisions : (r,)
        """
        means = normalize_rows(links) @ self.shared
        z_scores = (
            abs(compute_correlations(means, _compute_residuals(controls, decisions))) * len(means) ** 0.5
        )
        if len(self.summaries) == MAX_SUMMARIES or z_scores.max(initial=0) < MIN_SUMMARY_Z:
            return self
        column, step_count = (
            int(z_scores.argmax()),
            min(len(means) // MIN_ROWS_PER_STEP, MAX_STEPS_PER_SUMMARY),
        )
        candidates = {
            statistic: np.column_stack(
                [controls, values, values[:, None] > _compute_cuts(values, step_count)]
            )
            for statistic in get_args(Statistic)
            for values in [self._summarize_neighbours(links, column, statistic)]
        }
        best = min(candidates, key=lambda name: _compute_residuals(candidates[name], decisions).std())
        return replace(
            self,
            terms=(
                *self.terms[: self.own.shape[1]],
                self.terms[column - means.shape[1]],
                *self.terms[self.own.shape[1] :],
            ),
            summaries=((column, best), *self.summaries),
        ).add_summaries(links, candidates[best], decisions)

    def add_steps(self, adjacency: sparse.csr_array, row_count: int) -> Design:
        """Return a copy with indicators above quantiles of each own quantity, each summary and the degree.

        Any curve that a line misses would be credited to the group, or to neighbours who resemble the person.
        The number of indicators grows with `row_count`. They do not follow rewired links.
        """
        summaries = [self._summarize_neighbours(adjacency, *summary) for summary in self.summaries]
        # The columns are in the order of `terms`.
        values = np.column_stack([self.own, *summaries, compute_degrees(adjacency)])
        sample = values[:: len(values) // MAX_QUANTILE_ROWS + 1]
        indices = [index for index, column in enumerate(sample.T) if len(np.unique(column)) > 2]
        budget = min(row_count // MIN_ROWS_PER_STEP, MAX_STEP_CELLS // len(self.own), MAX_STEPS)
        own_count, summary_count = (
            min(budget // max(len(indices), 1), MAX_STEPS_PER_FEATURE),
            min(budget, MAX_STEPS_PER_SUMMARY),
        )
        steps = [
            (index, cut)
            for index in indices
            for cut in _compute_cuts(
                sample[:, index],
                summary_count if self.terms[index].part == "neighbour_columns" else own_count,
            )
        ]
        own = np.column_stack([*(values[:, index] > cut for index, cut in steps), self.own])
        return replace(self, own=own, terms=(*(self.terms[index] for index, _ in steps), *self.terms))

    def build_matrix(self, adjacency: sparse.csr_array, rows: np.ndarray) -> np.ndarray:
        """Return the design matrix of `rows`, (r, len(terms))."""
        links, degrees = adjacency[rows], compute_degrees(adjacency)[rows]
        position = [degrees, np.log1p(degrees), degrees == 0, np.log(compute_pagerank(adjacency)[rows])]
        summaries = [self._summarize_neighbours(links, *summary) for summary in self.summaries]
        return np.column_stack([self.own[rows], *summaries, *position, normalize_rows(links) @ self.shared])

    def _summarize_neighbours(self, links: sparse.csr_array, column: int, statistic: Statistic) -> np.ndarray:
        """Return `statistic` of a shared `column` over each row of `links`, (r,), up to sign and offset."""
        values = self.shared[:, column] * (-1 if statistic == "min" else 1)
        # With a minimum of 0, an indicator's sum is a count, and a missing link is never the maximum.
        weighted = (normalize_rows(links) if statistic == "mean" else links) * (values - values.min())
        return weighted.max(axis=1).toarray() if statistic in ("max", "min") else weighted.sum(axis=1)


def build_design(audit_input: AuditInput, adjacency: sparse.csr_array, groups: np.ndarray) -> Design:
    """Use each feature as a person's own and as their neighbours'. `groups`, (n,), has no blanks.

    A trained model also reads the neighbours' neighbours, and the user's decisions may follow neighbours'
    outcomes. A person's own outcome can be a result of the decision, so it is no input.
    """
    graph = audit_input.graph
    own, sources, index = graph.features, [*graph.feature_sources], graph.features[:, :0]
    if own.shape[1] > (max_count := min(MAX_FEATURES, len(audit_input.row_indices) // MIN_ROWS_PER_FEATURE)):
        own, sources, index = _reduce_features(audit_input, adjacency, groups, max_count)
    own_terms, neighbour_terms = (
        [Term(part, "column" if source else "other_columns", source) for source in sources]
        for part in ("own_columns", "neighbour_columns")
    )
    terms = (*own_terms, *[Term("own_columns", "other_columns")] * index.shape[1], *POSITION_TERMS)
    design = Design(np.hstack([own, index]), own[:, :0], terms).add_shared(own, neighbour_terms)
    if audit_input.column is None:
        design = design.add_shared(normalize_rows(adjacency) @ own, neighbour_terms)
    elif (is_labelled := graph.labels != UNKNOWN).any():
        outcomes = np.where(is_labelled, graph.labels, graph.labels[is_labelled].mean())
        design = design.add_shared(
            outcomes[:, None], [Term("neighbour_columns", "outcome", graph.metadata.label_column or "")]
        )
    rows = audit_input.row_indices[:: len(audit_input.row_indices) // MAX_QUANTILE_ROWS + 1]
    degrees, indicators = compute_degrees(adjacency)[rows], groups[rows, None] == np.unique(groups)
    controls = np.column_stack([design.own[rows], degrees, np.log1p(degrees), degrees == 0, indicators])
    return design.add_summaries(adjacency[rows], controls, audit_input.decisions[rows])


def _compute_cuts(values: np.ndarray, count: int) -> np.ndarray:
    """Return the distinct values among `count` evenly spaced quantiles of `values`."""
    return np.unique(np.quantile(values, np.linspace(0, 1, count + 2)[1:-1], method="lower"))


def _compute_residuals(inputs: np.ndarray, target: np.ndarray) -> np.ndarray:
    return target - inputs @ np.linalg.lstsq(inputs, 1.0 * target, rcond=1e-6)[0]


def _reduce_features(
    audit_input: AuditInput, adjacency: sparse.csr_array, groups: np.ndarray, max_count: int
) -> tuple[np.ndarray, list[str], np.ndarray]:
    """Keep `max_count` features by double selection, and summarise the others.

    Features that significantly predict the decision within groups come first, and then those that differ most
    between groups. Ranking by the pooled correlation with the decision would favour chance explanations.

    Returns
    -------
    features, sources
        The kept features, then the others' leading principal components, whose source is "".
    index : (n, 1)
        A cross-fitted ridge regression on the others, for a rule that spreads over many of them.
    """
    graph, rows = audit_input.graph, audit_input.row_indices
    features, feature_count = graph.features, graph.features.shape[1]
    rows = rows[:: len(rows) * feature_count // MAX_SCREENING_CELLS + 1]
    decisions, groups = audit_input.decisions[rows], groups[rows]
    residuals = decisions - (np.bincount(groups, decisions) / np.maximum(np.bincount(groups), 1))[groups]
    sample, neighbour_means = features[rows], normalize_rows(adjacency[rows]) @ features
    decision_scores, group_scores = (
        np.abs([compute_correlations(block, target) for block in (sample, neighbour_means)]).max(axis=0)
        for target in (residuals, decisions - residuals)
    )
    is_significant = decision_scores * len(rows) ** 0.5 > compute_critical_value(2 * feature_count)
    indices = np.sort(np.argsort(-np.where(is_significant, 1 + decision_scores, group_scores))[:max_count])

    sample[:, indices] = 0
    axes = compute_principal_axes(sample[:MAX_PCA_ROWS], min(max_count // 4 + 1, feature_count - max_count))
    index = np.empty((len(features), 1), np.float32)
    for fold in range(FOLD_COUNT):
        is_training = rows % FOLD_COUNT != fold
        ridge = Ridge(feature_count, solver="lsqr", tol=1e-3).fit(sample[is_training], residuals[is_training])
        index[fold::FOLD_COUNT, 0] = features[fold::FOLD_COUNT] @ ridge.coef_
    sources = [graph.feature_sources[feature] for feature in indices] + [""] * axes.shape[1]
    return np.hstack([features[:, indices], features @ axes]), sources, index
