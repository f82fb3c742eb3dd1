"""Models that differ in one setting: the strength, the missing rate, an ablated part, or a hyperparameter."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np
lazy from scipy.stats import ttest_1samp

from faircore.data.splits import MissingnessMechanism
from faircore.methods.registry import METHODS
from faircore.selection.models import (
    ModelResult,
    find_variants,
    list_paired_differences,
    restrict_to_shared_seeds,
)
from faircore.stats.multiple_testing import ALPHA
from faircore.studies.spec import StudySpec

type SweepCurve = list[tuple[float, ModelResult]]
"""Pairs of a setting's value and the model trained with it, by increasing value."""

ROUNDING_TOLERANCE = 1e-12


class PairedDifference(NamedTuple):
    """The mean change in a metric over shared seeds, and whether a paired t-test rejects no change."""

    value: float
    is_significant: bool


def compute_paired_difference(before: ModelResult, after: ModelResult, metric: str) -> PairedDifference:
    """Compare the test values of `metric` in two models, paired by seed."""
    differences = list_paired_differences(after, before, metric)
    if len(differences) < 2:
        return PairedDifference(sum(differences), False)
    mean = float(np.mean(differences))
    if np.ptp(differences) < ROUNDING_TOLERANCE:
        # With no variance the t statistic is infinite or undefined, and SciPy warns.
        return PairedDifference(mean, abs(mean) > ROUNDING_TOLERANCE)
    return PairedDifference(mean, bool(ttest_1samp(differences, 0).pvalue < ALPHA))


def group_curves(
    models: Sequence[ModelResult], get_title: Callable[[ModelResult], str] = attrgetter("curve_title")
) -> dict[str, list[ModelResult]]:
    """Group `models` by `get_title`, in order of first appearance, each curve by increasing strength."""
    curves: dict[str, list[ModelResult]] = {}
    for model in models:
        curves.setdefault(get_title(model), []).append(model)
    return {title: sorted(curve, key=lambda model: model.strength or 0) for title, curve in curves.items()}


def build_missing_curves(
    models: Sequence[ModelResult], spec: StudySpec, reason: MissingnessMechanism
) -> dict[str, SweepCurve]:
    """Return each method's models by the share of groups hidden under the missingness mechanism `reason`."""
    curves = {}
    for method in spec.methods:
        base_run = spec.build_base_run(method).model_copy(update={"reason": reason})
        variants = sorted(find_variants(models, base_run, "missing"), key=lambda model: model.spec.missing)
        if variants and method != "constant":
            curves[method] = [(model.spec.missing, model) for model in variants]
    return curves


def find_models_without_proxies(models: Sequence[ModelResult], spec: StudySpec) -> list[ModelResult]:
    """Return one model for each method that was also trained with no groups and no proxies."""
    base_runs = [
        spec.build_base_run(method).model_copy(update={"missing": 1, "without_clues": True})
        for method in spec.methods
    ]
    return [*find_variants(models, base_run, "reason")[:1] for base_run in base_runs]


def find_ablations(models: Sequence[ModelResult], spec: StudySpec, method: str) -> list[ModelResult]:
    """Return the full `method` followed by its ablations, or an empty list unless both were trained."""
    names = [method, *(card.name for card in METHODS.values() if card.ablation_of == method)]
    variants = [*find_variants(models, spec.build_base_run(name)) for name in names]
    return (
        restrict_to_shared_seeds(variants) if len(variants) > 1 and variants[0].spec.method == method else []
    )


def build_parameter_curve(
    models: Sequence[ModelResult], spec: StudySpec, method: str, parameter: str
) -> SweepCurve:
    """Return the models of `method` by the value of `parameter`, with its other parameters as in `spec`."""
    base_run, card = spec.build_base_run(method), METHODS[method]
    base_values = card.build_settings(parameters=base_run.parameters).parameters
    curve = []
    for model in find_variants(models, base_run, "parameters"):
        settings = card.build_settings(parameters=model.spec.parameters)
        if all(
            value == base_values[name] for name, value in settings.parameters.items() if name != parameter
        ):
            curve.append((settings.get_number(parameter), model))
    return sorted(curve, key=lambda point: point[0])
