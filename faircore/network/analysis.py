"""The whole network analysis of one decision-maker."""

from copy import replace
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from faircore.audit.comparison import Comparison
from faircore.audit.evaluation import AuditEvaluation
from faircore.audit.gaps import supports_sensitivity
from faircore.audit.inputs import AuditInput
from faircore.audit.nyc144 import apply_nyc144_categories
from faircore.audit.results import Range
from faircore.network.counterfactual import Scorer, add_curve, compute_changes, iter_affected_cells
from faircore.network.decomposition import Decomposition
from faircore.network.design import GROUPS_TERM, Design, build_design
from faircore.network.groups import GroupWeights, LinkedSample, estimate_group_weights
from faircore.network.mixing import (
    absorb_small_remainder,
    estimate_assortativity,
    estimate_mixing,
    estimate_positions,
)
from faircore.network.results import Decline, NetworkAnalysis, NetworkGap
from faircore.network.rewiring import plan_rewiring
from faircore.network.surrogate import Surrogate
from faircore.stats.adjacency import (
    build_adjacency,
    compute_degrees,
    compute_pagerank,
    compute_same_group_shares,
)
from faircore.stats.contingency import UNKNOWN

MAX_RESCORED_ROWS = 60_000
MAX_ASSORTATIVITY = 0.98
MAX_BLANK_NEIGHBOUR_SHARE = 0.1
"""With more blanks, a surrogate underestimates how much a decision follows neighbours' groups."""


@dataclass(frozen=True, eq=False)
class NetworkProblem:
    """The decisions of `audit_input` on its links, and the gaps that `evaluation` found in them."""

    audit_input: AuditInput
    evaluation: AuditEvaluation

    @cached_property
    def audit_gaps(self) -> dict[tuple[int, int], float]:
        """The audit's estimate of each (group, reference) gap that it can judge and publish."""
        comparisons = self.evaluation.family.get_comparisons(self.evaluation.statistics.pooled[0], "dp_gap")
        return {
            (comparison.group, comparison.reference): _get_published_gap(comparison)
            for comparison in comparisons
            if not (comparison.is_too_small or comparison.is_suppressed) and comparison.is_identified
            if comparison.primary_tests
        }

    @cached_property
    def names(self) -> dict[int, str]:
        """The name of each group in `audit_gaps`."""
        names = self.evaluation.statistics.pooled[0].names
        return {group: names[group] for group in sorted({*pair for pair in self.audit_gaps})}

    @cached_property
    def rows(self) -> np.ndarray:
        return np.sort(self.audit_input.row_indices)

    @cached_property
    def adjacency(self) -> sparse.csr_array:
        return build_adjacency(self.audit_input.graph.edges, self.audit_input.graph.node_count)

    @cached_property
    def groups(self) -> GroupWeights:
        graph = self.audit_input.graph
        graph = apply_nyc144_categories(graph) if self.evaluation.options.standard else graph
        return estimate_group_weights(replace(self.audit_input, graph=graph), self.adjacency)

    @cached_property
    def published_groups(self) -> GroupWeights:
        """The weights behind the mixing, assortativity and positions."""
        return absorb_small_remainder(self.groups, self.names)

    @cached_property
    def assortativity(self) -> Range:
        return estimate_assortativity(self.published_groups, self.adjacency, self.audit_input.graph.edges)

    @property
    def is_segregated(self) -> bool:
        """Whether so few links join two groups that neighbours' groups cannot be told from a person's own."""
        return (self.assortativity.value or 0) > MAX_ASSORTATIVITY

    @cached_property
    def imputed_groups(self) -> np.ndarray:
        return self.groups.impute_groups()

    @cached_property
    def design(self) -> Design:
        return build_design(self.audit_input, self.adjacency, self.imputed_groups)

    @cached_property
    def decomposition(self) -> Decomposition:
        decisions, neighbour_groups = self.audit_input.decisions, list(self.names)[1:]
        return Decomposition(self.design, self.groups, self.adjacency, decisions, self.rows, neighbour_groups)


def analyze_links(problem: NetworkProblem, score_model: Scorer | None = None) -> NetworkAnalysis:
    """Measure mixing, decompose each gap, and rescore the decisions on rewired links.

    Parameters
    ----------
    problem : NetworkProblem
    score_model
        For a trained model, its decisions for all n people on given edges. The user's column needs none.

    Returns
    -------
    NetworkAnalysis
        Its text fields are empty. A model that reads similarity links has figures, but no finding.
    """
    graph, rows = problem.audit_input.graph, problem.rows
    result = NetworkAnalysis(
        verdict="similarity" if graph.metadata.links_are_similarity else "no_links",
        by=problem.evaluation.statistics.pooled[0].column,
        people=len(rows),
        links=graph.edges.shape[1],
        estimated_share=np.mean(graph.groups[rows] == UNKNOWN),
    )
    if not graph.edges.size:
        return result
    if graph.metadata.weight_column or not problem.audit_gaps:
        return replace(result, verdict="sampled" if graph.metadata.weight_column else "no_groups")
    adjacency, names, decomposition = problem.adjacency, problem.names, problem.decomposition
    gaps = {pair: decomposition.split_gap(pair, names, gap) for pair, gap in problem.audit_gaps.items()}
    for pair, gap in gaps.items():
        is_direct = abs(gap.parts.unexplained.value or 0) > abs(gap.parts.own_columns.value or 0)
        if problem.is_segregated and is_direct and gap.verdict == "not_network":
            gaps[pair] = replace(gap, verdict="cannot_tell")

    scored = np.sort(np.random.default_rng(0).permutation(len(rows))[:MAX_RESCORED_ROWS])
    score, declined, surrogate_auc = _build_scorer(problem, rows[scored], score_model)
    rewired_changes = None
    if score and not declined:
        changes = compute_changes(score, graph.edges, problem.imputed_groups)
        sample = LinkedSample(problem.groups.weights[rows[scored]], adjacency)
        gaps = {
            pair: add_curve(gap, pair, sample, changes, is_surrogate=surrogate_auc is not None)
            for pair, gap in gaps.items()
        }
        rewired_changes = changes[0, -1]
    measures = {
        "degree": compute_degrees(adjacency)[rows[scored]],
        "same_group_share": compute_same_group_shares(graph.edges, problem.imputed_groups)[rows[scored]],
    }
    effects = decomposition.compute_network_effects()[scored]
    mixing, is_assortativity_withheld = estimate_mixing(problem.published_groups, adjacency, names)
    ranked_gaps = sorted(gaps.values(), key=_rank_gap)
    return replace(
        result,
        verdict="similarity" if graph.metadata.links_are_similarity else ranked_gaps[0].verdict,
        assortativity=Range() if is_assortativity_withheld else problem.assortativity,
        mixing=mixing,
        groups=estimate_positions(
            LinkedSample(problem.published_groups.weights, adjacency), compute_pagerank(adjacency), names
        ),
        gaps=ranked_gaps,
        surrogate_auc=surrogate_auc,
        declined=declined,
        affected=list(
            iter_affected_cells(
                names, problem.imputed_groups[rows[scored]], measures, effects, rewired_changes
            )
        ),
    )


def _get_published_gap(comparison: Comparison) -> float:
    """Return the estimated gap, or the recorded one if their difference would disclose suppressed blanks."""
    is_withheld = comparison.aipw_estimate and not supports_sensitivity(comparison)
    group, reference = comparison.primary_tests[0 if is_withheld else -1].rates
    return group.value - reference.value


def _build_scorer(
    problem: NetworkProblem, rows: np.ndarray, score_model: Scorer | None
) -> tuple[Scorer | None, Decline | None, float | None]:
    """Return the scorer of `rows`, any reason not to use it, and its AUC if it is a surrogate."""
    if score_model:
        return lambda edges: score_model(edges)[rows], None, None
    if problem.is_segregated:
        return None, "out_of_range", None
    design, groups, edges = problem.design, problem.imputed_groups, problem.audit_input.graph.edges
    if problem.decomposition.uses_neighbour_groups:
        if np.mean(problem.audit_input.graph.groups == UNKNOWN) > MAX_BLANK_NEIGHBOUR_SHARE:
            return None, "blank_neighbours", None
        design = design.add_shared(
            problem.groups.probabilities[:, list(problem.names)], [GROUPS_TERM] * len(problem.names)
        )
    surrogate = Surrogate(design, edges, groups, problem.audit_input.decisions, rows)
    return surrogate.predict_rates, surrogate.find_decline(plan_rewiring(edges).replacements), surrogate.auc


def _rank_gap(gap: NetworkGap) -> tuple[bool, float]:
    return gap.verdict == "no_gap", -abs(gap.gap.value or 0)
