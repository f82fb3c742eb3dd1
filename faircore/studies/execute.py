"""Execution of one run: split the rows, hide groups, fit, predict and evaluate."""

from dataclasses import replace

import numpy as np

from faircore.data.graph import Graph
from faircore.data.splits import (
    Split,
    get_non_test_indices,
    sample_hidden_indices,
    split_nodes,
    split_unlabelled_nodes,
)
from faircore.data.visible import VisibleGraph, to_visible_graph
from faircore.errors import CannotRun
from faircore.methods.cutoff import compute_base_rate, describe_ties
from faircore.methods.estimator import FitContext, ProgressCallback, StageCache, ignore_progress
from faircore.methods.registry import get_method_card
from faircore.stats.classification import compute_membership_auc
from faircore.stats.membership_model import MembershipModel
from faircore.studies.evaluation import add_unlabelled_rows, compute_run_metrics
from faircore.studies.run import RunDetail, RunSpec, RunSummary

MAX_ACTIVATION_ROWS = 4000


def execute_run(
    graph: Graph,
    spec: RunSpec,
    *,
    stages: StageCache | None = None,
    progress: ProgressCallback = ignore_progress,
    device: str = "cpu",
) -> tuple[RunSummary, RunDetail | None]:
    """Train one method in this process, and evaluate it.

    Parameters
    ----------
    graph
        The full data. The method receives only its `VisibleGraph`.
    spec
        The method, its settings and the seed.
    stages
        A cache of intermediate results. Pass one dictionary to several runs to share their common stages.
    progress
        Called with the current stage's name and completed fraction. It may raise to cancel the run.
    device
        The torch device to train on.

    Returns
    -------
    summary : RunSummary
        The metrics. Its status is "skipped" if the method raised `CannotRun`.
    detail : RunDetail or None
        The row-level arrays, or None if the run was skipped.
    """
    card = get_method_card(spec.method)
    settings = card.build_settings(
        spec.strength,
        spec.parameters,
        spec.backbone,
        spec.seed,
        device=device,
        select=spec.select,
        without=spec.without,
    )
    split = split_nodes(graph, spec.seed)
    hidden_indices = sample_hidden_indices(
        graph, get_non_test_indices(graph, split), spec.missing, spec.reason, spec.seed
    )
    unlabelled = split_unlabelled_nodes(graph, spec.seed)
    visible_graph = to_visible_graph(graph, split, hidden_indices, unlabelled)
    if spec.without_clues:
        visible_graph = replace(visible_graph, proxy_probabilities=None)
    method_input = visible_graph
    # A method that reads no groups is given none, so one fit serves every value of `spec.missing`.
    if is_group_independent := card.demographics == "none":
        all_indices = np.arange(graph.node_count)
        method_input = replace(
            to_visible_graph(graph, split, all_indices, unlabelled), proxy_probabilities=None
        )
    context = FitContext(
        progress,
        {} if stages is None else stages,
        data_key=(graph.fingerprint, graph.factor_fingerprint, spec.seed, device),
        group_key=None
        if is_group_independent
        else (spec.missing, spec.reason, spec.without_clues, graph.survey and spec.select),
    )

    estimator = card.create_estimator(settings)
    start_time = context.get_time()
    try:
        if is_group_independent:
            estimator = context.get_or_compute(
                (spec.method, repr(settings)), lambda: estimator.fit(method_input, context)
            )
        else:
            estimator.fit(method_input, context)
    except CannotRun as error:
        return RunSummary(spec=spec, status="skipped", message=str(error)), None
    fit_seconds = context.get_time() - start_time
    scores, decisions = estimator.predict(method_input)

    def get_membership_model() -> MembershipModel:
        return context.get_or_compute(
            "audit_membership_model",
            lambda: MembershipModel(graph.features, graph.edges),
            is_group_independent=True,
        )

    evaluation_split = add_unlabelled_rows(graph, split, spec.seed)
    metrics = compute_run_metrics(
        graph, evaluation_split, hidden_indices, decisions, scores, get_membership_model
    )
    metrics["test"]["proxy_auc"] = _compute_proxy_auc(graph, split, visible_graph, estimator.membership_)
    activation_rows = np.sort(np.random.default_rng(spec.seed).permutation(split.test)[:MAX_ACTIVATION_ROWS])
    summary = RunSummary(
        spec=spec,
        strength=settings.strength if card.strength else None,
        select=estimator.selection_rate_,
        selected=float(decisions.mean()),
        favourable_share=compute_base_rate(visible_graph),
        seconds=fit_seconds,
        attribution=estimator.measure_attribution(method_input, activation_rows),
        notes=(*estimator.notes_, *describe_ties(estimator.selection_rate_, decisions)),
        **metrics,
    )
    return summary, RunDetail(
        split=split,
        hidden=hidden_indices,
        scores=scores,
        decisions=decisions,
        membership=estimator.membership_,
        exhibits=estimator.get_activations(method_input, activation_rows),
        model=estimator.get_state(),
    )


def _compute_proxy_auc(
    graph: Graph, split: Split, visible_graph: VisibleGraph, membership: np.ndarray | None
) -> float | None:
    """Return the test AUC of the inferred `membership`, which holds clusters if no group was visible."""
    if membership is None:
        return None
    is_clustering = not len(visible_graph.recorded_indices) and visible_graph.proxy_probabilities is None
    return compute_membership_auc(
        membership[split.test], groups=graph.merge_answers().groups[split.test], clusters=is_clustering
    )
