"""Run summaries built from given decisions, with no training."""

import numpy as np

from faircore.selection.models import pool_runs
from faircore.selection.result import ModelAudit, recommend_model
from faircore.stats.classification import compute_model_metrics
from faircore.stats.contingency import ContingencyTable
from faircore.studies.review import ReviewOptions
from faircore.studies.run import RunSpec, RunSummary


def build_decisions(rates, group_size):
    """Return (decisions, groups) for groups of `group_size` rows with exactly these selection `rates`."""
    groups = np.repeat(np.arange(len(rates)), group_size)
    return np.concatenate([np.arange(group_size) < round(rate * group_size) for rate in rates]), groups


def compute_split_metrics(decisions, groups, accuracy):
    """Return a split's metrics and counts for alternating labels, with accuracy and AUC set to `accuracy`."""
    labels = (np.arange(len(groups)) % 2).astype(np.int8)
    metrics = compute_model_metrics(labels, decisions.astype(float), decisions, groups=groups)
    table = ContingencyTable.from_decisions(
        decisions, labels, groups=groups, group_count=max(groups.max() + 1, 2)
    )
    return metrics | {"accuracy": accuracy, "auc": accuracy}, table.cells.tolist()


def build_run_summary(method, validation, accuracy=0.8, test=None, auc=None, **spec_fields):
    """Summarise a run. `validation` and `test` are (decisions, groups), by default the same."""
    validation_metrics, validation_counts = compute_split_metrics(*validation, accuracy)
    test_metrics, test_counts = compute_split_metrics(*(test or validation), accuracy)
    return RunSummary(
        spec=RunSpec(method=method, **spec_fields),
        strength=spec_fields.get("strength"),
        test=test_metrics | {"auc": auc or accuracy},
        test_counts=test_counts,
        validation=validation_metrics | {"auc": auc or accuracy},
        validation_counts=validation_counts,
    )


def build_run_with_gap(method, gap, accuracy=0.8, group_size=20_000, **options):
    """Summarise a run on two groups whose selection rates are 0.5 ± `gap` / 2."""
    return build_run_summary(
        method, build_decisions((0.5 + gap / 2, 0.5 - gap / 2), group_size), accuracy, **options
    )


def build_run_with_both_gaps(method, parity_gap, opportunity_gap, accuracy=0.8, **options):
    """Summarise a run on two groups of 4,000 with these signed gaps, in favour of the first group."""
    groups, is_positive = np.repeat([0, 1], 4000), np.arange(8000) % 2 == 1
    gaps = np.where(is_positive, opportunity_gap, 2 * parity_gap - opportunity_gap)
    decisions = np.arange(8000) % 4000 / 4000 < 0.5 + (0.5 - groups) * gaps
    return build_run_summary(method, (decisions, groups), accuracy, **options)


def build_runs_with_gaps(method, *gaps):
    """Summarise one run for each of `gaps`, with consecutive seeds."""
    return [build_run_with_gap(method, gap, group_size=1000, seed=seed) for seed, gap in enumerate(gaps)]


def build_recommendation(*summaries, verdict="cannot_tell", parity_verdict=None, **options):
    """Recommend among `summaries`, with a stub audit that returns `verdict` for any model."""
    audit = ModelAudit(verdict, {"dp_gap": parity_verdict or verdict, "eo_gap": verdict})
    return recommend_model(pool_runs(summaries), ReviewOptions(**options), lambda model: audit)
