"""The network analysis of a saved study: of its decision column or chosen model, and of each method."""

from copy import replace

import numpy as np

from faircore.data.visible import to_scoring_graph
from faircore.methods.cutoff import compute_cutoff
from faircore.network.analysis import NetworkProblem
from faircore.network.counterfactual import Scorer
from faircore.network.results import ModelNetworkPart, NetworkGap
from faircore.selection.audit_subject import (
    build_run_input,
    evaluate_run,
    get_study_statistics,
)
from faircore.selection.comparable import find_comparable_runs
from faircore.stats.adjacency import canonicalize_edges
from faircore.studies.model import Model
from faircore.studies.review import ReviewOptions
from faircore.studies.run import RunSpec
from faircore.studies.study import Study


def build_run_problem(
    study: Study, review: ReviewOptions, run: RunSpec | None, *, strict_references: bool = False
) -> NetworkProblem:
    """Audit the decisions of `run`. The parameters are those of `evaluate_run`."""
    evaluation = evaluate_run(study, review, run, strict_references=strict_references)
    return NetworkProblem(build_run_input(study, review, run), evaluation)


def build_model_scorer(study: Study, run: RunSpec, problem: NetworkProblem) -> Scorer:
    """Return a function that decides with the model of `run` on other edges. This imports torch."""
    estimator = Model.of(study, run).load_estimator()
    graph, selection_rate = to_scoring_graph(problem.audit_input.graph), problem.audit_input.decisions.mean()

    def decide(edges: np.ndarray) -> np.ndarray:
        scores = estimator.predict(replace(graph, edges=canonicalize_edges(*edges))).scores
        return scores > compute_cutoff(scores, selection_rate)

    return decide


def compare_model_parts(
    study: Study, review: ReviewOptions, subject_gap: NetworkGap
) -> list[ModelNetworkPart]:
    """Decompose the gap between the groups of `subject_gap` for each method, on the same test rows."""
    names, gaps = get_study_statistics(study, review).pooled[0].names, {}
    pair = names.index(subject_gap.group), names.index(subject_gap.reference)
    for model in find_comparable_runs(study, review).base_models:
        run = model.get_run(review.repeat).spec
        other = build_run_problem(study, review.replace(reference=subject_gap.reference), run)
        if not model.is_nearly_constant and pair in other.audit_gaps:
            gaps[model] = other.decomposition.split_gap(pair, other.names, other.audit_gaps[pair])
    baseline = next((gap for model, gap in gaps.items() if model.spec.method == "unconstrained"), None)
    baseline_part = baseline.network_part.value if baseline and baseline.verdict == "network" else None
    return [
        ModelNetworkPart(
            method=model.spec.method,
            title=model.title,
            gap=gap.gap,
            network_part=gap.network_part,
            reduction=1 - (gap.network_part.value or 0) / baseline_part
            if baseline_part and gap is not baseline
            else None,
        )
        for model, gap in gaps.items()
    ]
