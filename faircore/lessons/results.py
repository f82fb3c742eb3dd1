"""The result of each lesson, computed from its simulated graph and trained models."""

from bisect import bisect

import numpy as np

from faircore.audit.inputs import build_column_input
from faircore.data.graph import Graph
from faircore.data.simulate import SCENARIOS
from faircore.formatting import format_auc, format_percent, format_points, join_with_and
from faircore.inspection.groups import WEAK_AUC, GroupInference
from faircore.lessons.examples import EXAMPLE_DATASET, NETWORK_EXAMPLE_OPTIONS, SURVEY_EXAMPLE_OPTIONS
from faircore.lessons.lesson import ControlValues, LessonResult
from faircore.network.counterfactual import FRACTIONS
from faircore.network.results import NetworkGap
from faircore.network.rewiring import plan_rewiring
from faircore.reporting.charts.groups import plot_group_shares, plot_inferred_network
from faircore.reporting.charts.network import NetworkSample, plot_network, rewire_sample, sample_network
from faircore.reporting.charts.network_gap import plot_rewiring_curve
from faircore.reporting.charts.sweeps import plot_threshold_curve
from faircore.reporting.text.audit.survey import compute_ratio_range
from faircore.reporting.text.audit.terms import format_ratio, format_ratio_bounds
from faircore.selection.cache import get_or_compute
from faircore.selection.models import pool_runs
from faircore.stats.classification import compute_model_metrics
from faircore.stats.contingency import UNKNOWN, ContingencyTable, compute_max_gap
from faircore.stats.intervals import compute_max_gap_interval
from faircore.studies.study import Study
lazy from faircore.lessons.rehearsal import SurveyRehearsal
lazy from faircore.reporting.auditing import analyze_column_network
lazy from faircore.survey.answers import simulate_answers
lazy from faircore.survey.design import Survey
lazy from faircore.survey.planning import SurveyPlanner

REMAINING_GAP_THRESHOLDS = (0.25, 0.75)
"""The shares of the original gap that separate the answers "little", "some" and "most"."""
CLUSTER_AUC_THRESHOLDS = (WEAK_AUC, 0.97)
MAX_SMALL_GAP = 0.05
MIN_USEFUL_ACCURACY = 0.6
WAVE_SIZE = 50
RESPONSE_RATES = frozendict({"Everyone asked": 1, "Seven in ten": 0.7, "Four in ten": 0.4})
BLANK_RATE = 0.35
"""The share of blanks in the survey lesson. It is doubled for the refused of the disadvantaged group."""

_rewiring_by_fingerprint: dict[str, tuple[NetworkGap, list[NetworkSample]]] = {}
_rehearsals_by_fingerprint: dict[str, SurveyRehearsal] = {}


def evaluate_deleted_column(study: Study, values: ControlValues) -> LessonResult:
    """Compare the gap in the labels with that of a model trained without the group column."""
    graph, (model,) = study.graph, pool_runs(study.summaries())
    rates = {"Past decisions": _count_labels(graph).selection_rate[:-1], "The model": model.selection_rates}
    label_gap, model_gap = (compute_max_gap(group_rates) or 0 for group_rates in rates.values())
    headline = (
        f"Past decisions had a gap of {format_points(label_gap)}. The model never saw anyone's community, "
        f"and its gap is {format_points(model_gap)}."
    )
    figures = {"Who is approved": plot_group_shares(rates, graph.group_names)}
    return LessonResult(bisect(REMAINING_GAP_THRESHOLDS, model_gap / label_gap), headline, figures)


def evaluate_network_inference(study: Study, values: ControlValues) -> LessonResult:
    """Compare the true groups with the clusters that a model finds when every group is hidden."""
    graph = study.graph
    inference, sample = GroupInference.from_run(graph, study.detail(study.runs[0])), sample_network(graph)
    figures = {
        "True groups, hidden from the model": plot_network(sample, graph.groups, graph.group_names),
        "The clusters that it found": plot_inferred_network(sample, inference),
    }
    headline = (
        f"The model saw no background, and its clusters have a group AUC of {format_auc(inference.auc)}. "
        "A coin toss scores 0.5, and a perfect match 1."
    )
    return LessonResult(bisect(CLUSTER_AUC_THRESHOLDS, inference.auc or 0), headline, figures)


def evaluate_missing_groups(study: Study, values: ControlValues) -> LessonResult:
    """Compare fairGNN-WOD's gap with the unconstrained one, and the recorded rows with all rows."""
    graph, (unconstrained, wod) = study.graph, pool_runs(study.summaries())
    visible_mask = GroupInference.from_run(graph, study.detail(wod.spec)).visible_mask
    unconstrained_gap, wod_gap = unconstrained.compute_mean("dp_gap") or 0, wod.compute_mean("dp_gap") or 0
    headline = (
        f"fairGNN-WOD takes the gap from {format_points(unconstrained_gap)} to {format_points(wod_gap)}, and "
        f"accuracy from {format_percent(unconstrained.compute_mean('accuracy'))} to "
        f"{format_percent(wod.compute_mean('accuracy'))}. "
    )
    shares = {"Everyone": np.bincount(graph.groups) / graph.node_count}
    if visible_count := visible_mask.sum():
        shares["People with a record"] = np.bincount(graph.groups[visible_mask], minlength=2) / visible_count
        true_share, recorded_share = (format_percent(group_shares[-1]) for group_shares in shares.values())
        headline += (
            f"{graph.group_names[-1]} is {true_share} of the people and {recorded_share} of the "
            f"{visible_count:,} records."
        )
    elif graph.proxies:
        headline += "Nobody's group is recorded: it learnt them from surnames and districts."
    else:
        headline += "With no record and no clue, a real bank could not even measure this gap."
    rates = {model.title: model.selection_rates for model in (unconstrained, wod)}
    figures = {
        "Who is approved": plot_group_shares(rates, graph.group_names),
        "Who is in the records": plot_group_shares(shares, graph.group_names),
    }
    return LessonResult(bisect(REMAINING_GAP_THRESHOLDS, wod_gap / unconstrained_gap), headline, figures)


def evaluate_survey(graph: Graph, values: ControlValues) -> LessonResult:
    """Audit decisions whose blanks hide a gap, before a survey and after each of its waves."""
    if graph.fingerprint not in _rehearsals_by_fingerprint:
        _rehearsals_by_fingerprint[graph.fingerprint] = _create_rehearsal(graph)
    rehearsal = _rehearsals_by_fingerprint[graph.fingerprint]
    survey = _play_waves(rehearsal, values["asked"], list(RESPONSE_RATES.values())[values["answering"]])
    audit = rehearsal.get_audit(survey)
    ratio, true_ratio = (compute_ratio_range(other, audit.rows[0]) for other in (audit, rehearsal.true_audit))
    source = f"With {len(survey.answers)} answers" if survey else "From the records"
    headline = (
        f"{source}, Southside's approval rate is {format_ratio(ratio.value)} of Northside's. Allowing for "
        f"the {audit.unknown_group:,} blanks, it could be {format_ratio_bounds(ratio)}. The truth is "
        f"{format_ratio(true_ratio.value)}."
    )
    figures = {"The ratio of approval rates, with its interval": rehearsal.plot_waves(survey)}
    return LessonResult(2 if audit.flagged else int(audit.verdict == "cannot_tell"), headline, figures)


def evaluate_zero_gap(study: Study, values: ControlValues) -> LessonResult:
    """Compute one model's gap and balanced accuracy at each selection rate."""
    graph, detail, approved_percent = study.graph, study.detail(study.runs[0]), values["approve"]
    test_indices = detail.split.test
    labels, groups, scores = (
        graph.labels[test_indices],
        graph.groups[test_indices],
        detail.scores[test_indices],
    )
    ranks = np.argsort(np.argsort(-scores, kind="stable"))
    metrics_by_percent = {
        percent: compute_model_metrics(labels, scores, ranks < len(ranks) * percent / 100, groups=groups)
        for percent in sorted({*range(0, 101, 5), approved_percent})
    }
    gap, accuracy = (
        metrics_by_percent[approved_percent][metric] or 0 for metric in ("dp_gap", "balanced_accuracy")
    )
    best_metrics = max(metrics_by_percent.values(), key=lambda metrics: metrics["balanced_accuracy"] or 0)
    headline = (
        f"Approving {approved_percent}% gives a gap of {format_points(gap)} and a balanced accuracy of "
        f"{format_percent(accuracy)}, where a coin toss gets 50%. At its most useful, the model reaches "
        f"{format_percent(best_metrics['balanced_accuracy'])} with a gap of "
        f"{format_points(best_metrics['dp_gap'])}."
    )
    figures = {
        title: plot_threshold_curve(metrics_by_percent, metric, approved_percent)
        for title, metric in (("The gap", "dp_gap"), ("How useful it is", "balanced_accuracy"))
    }
    return LessonResult(2 if gap > MAX_SMALL_GAP else int(accuracy < MIN_USEFUL_ACCURACY), headline, figures)


def evaluate_pooled_gap(graph: Graph, values: ControlValues) -> LessonResult:
    """Compare the pooled hiring rates with those within each job, among rows with a recorded sex.

    The answer is "no gap" only if the 95% interval of the pooled gap includes zero.
    """
    assert graph.table is not None
    jobs = graph.table.get_text("job").to_numpy()
    pooled = _count_labels(graph)
    counts_by_job = {
        job: _count_labels(graph, jobs == job) for job in SCENARIOS[EXAMPLE_DATASET].job_selection_rates
    }
    men_rate, women_rate = pooled.selection_rate[:-1]
    job_ratios = [
        f"{counts.selection_rate[1] / counts.selection_rate[0]:.2f} in {job}"
        for job, counts in counts_by_job.items()
    ]
    is_significant = compute_max_gap_interval(pooled).low > 0
    headline = (
        f"In all, {format_percent(women_rate)} of women and {format_percent(men_rate)} of men are hired, a "
        f"difference {'beyond' if is_significant else 'within'} chance. Job by job, women's rate over men's "
        f"is {join_with_and(job_ratios)}."
    )
    hiring_rates = {
        name: counts.selection_rate for name, counts in {"All jobs": pooled, **counts_by_job}.items()
    }
    application_shares = {
        job: counts.group_sizes / pooled.group_sizes for job, counts in counts_by_job.items()
    }
    figures = {
        "Who is hired": plot_group_shares(hiring_rates, graph.group_names),
        "Where they apply": plot_group_shares(application_shares, graph.group_names),
    }
    answer_index = (0 if women_rate < men_rate else 2) if is_significant else 1
    return LessonResult(answer_index, headline, figures)


def evaluate_rewiring(graph: Graph, values: ControlValues) -> LessonResult:
    """Read the gap and the sample at the nearest of `FRACTIONS`, as the Network page does."""
    if graph.fingerprint not in _rewiring_by_fingerprint:
        _rewiring_by_fingerprint[graph.fingerprint] = _analyze_rewiring(graph)
    gap, samples = _rewiring_by_fingerprint[graph.fingerprint]
    step = round(values["rewired"] / 100 * (len(FRACTIONS) - 1))
    observed_gap, rewired_gap = (abs(gap.curve[index].gap.value or 0) for index in (0, step))
    groups = graph.groups[plan_rewiring(graph.edges).get_edges(FRACTIONS[step])]
    mixed_share = np.mean(np.not_equal(*groups[:, (groups != UNKNOWN).all(axis=0)]))
    headline = (
        f"With {FRACTIONS[step]:.0%} of links rewired, {format_percent(mixed_share)} of all links join a "
        f"woman and a man, and the gap would be {format_points(rewired_gap)}. With the firm's own "
        f"links it is {format_points(observed_gap)}."
    )
    figures = {
        "The gap": plot_rewiring_curve(gap, FRACTIONS[step]),
        "A sample, with same-sex links in colour": plot_network(
            samples[step], graph.groups, graph.group_names, has_coloured_edges=True
        ),
    }
    return LessonResult(bisect(REMAINING_GAP_THRESHOLDS, rewired_gap / observed_gap), headline, figures)


def _create_rehearsal(graph: Graph) -> SurveyRehearsal:
    """Hide the groups of `graph` at `BLANK_RATE`, and twice as often for the refused of the last group."""
    audit_input = build_column_input(graph, SURVEY_EXAMPLE_OPTIONS)
    blank_rates = BLANK_RATE * (1 + ((graph.groups == 1) & ~audit_input.decisions))
    is_blank = np.random.default_rng(1).random(graph.node_count) < blank_rates
    return SurveyRehearsal(audit_input.mask_groups(np.flatnonzero(is_blank)), SURVEY_EXAMPLE_OPTIONS, graph)


def _play_waves(rehearsal: SurveyRehearsal, wave_count: int, response_rate: float) -> Survey | None:
    """Return a survey of `wave_count` answered waves. Each is drawn once, and reused by longer surveys."""

    def add_wave() -> Survey:
        earlier = _play_waves(rehearsal, wave_count - 1, response_rate)
        planner = SurveyPlanner.from_input(rehearsal.build_input(earlier), rehearsal.options, earlier)
        return simulate_answers(
            planner.draw_wave(WAVE_SIZE, wave_count), rehearsal.complete_graph, response_rate
        )

    return get_or_compute(rehearsal, (wave_count, response_rate), add_wave) if wave_count else None


def _analyze_rewiring(graph: Graph) -> tuple[NetworkGap, list[NetworkSample]]:
    """Return the gap in promotions, and a sample of the graph at each of `FRACTIONS`."""
    options = NETWORK_EXAMPLE_OPTIONS
    (gap,) = analyze_column_network(build_column_input(graph, options), options).gaps
    return gap, rewire_sample(graph, FRACTIONS)


def _count_labels(graph: Graph, rows: np.ndarray | slice = slice(None)) -> ContingencyTable:
    """Count `rows` by group, with the labels as the decisions."""
    return ContingencyTable.from_decisions(graph.labels[rows], None, groups=graph.groups[rows], group_count=2)
