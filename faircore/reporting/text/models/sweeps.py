"""The headlines of sweeps over the missing rate and over ablations. Their charts show the rest."""

from collections.abc import Mapping, Sequence

from faircore.formatting import format_count, format_percent
from faircore.methods.registry import METHODS
from faircore.reporting.text.models.metrics import format_mean_gap
from faircore.selection.models import GAP_NAMES, ModelResult, compute_gap_change
from faircore.selection.sweeps import SweepCurve, compute_paired_difference
from faircore.stats.contingency import Measure


def describe_missing_curves(
    curves: Mapping[str, SweepCurve], models_without_proxies: Sequence[ModelResult], measure: Measure
) -> str:
    """State how the gap changes for the group-reading method that the missing rate affects most."""
    group_curves = [
        curve for method, curve in curves.items() if METHODS[method].demographics != "none" and len(curve) > 1
    ]
    if not group_curves:
        return "No method that reads groups has results at two shares of missing groups."
    (low, first), *_, (high, last) = max(
        group_curves, key=lambda curve: abs(compute_gap_change(curve[-1][1], curve[0][1], measure))
    )
    proxy_sentences = [
        f" With no group and no clues, {model.card.title}'s is {format_mean_gap(model, measure)}."
        for model in models_without_proxies[:1]
    ]
    return (
        f"From {format_percent(low)} to {format_percent(high)} missing, {first.card.title}'s "
        f"{GAP_NAMES[measure]} goes from {format_mean_gap(first, measure)} to "
        f"{format_mean_gap(last, measure)}.{''.join(proxy_sentences)}"
    )


def describe_ablations(models: Sequence[ModelResult], measure: Measure) -> str:
    """State which part of a method affects `measure` most. `models` is the result of `find_ablations`."""
    full_model, *ablations = models
    if full_model.compute_mean(measure) is None:
        return f"The {GAP_NAMES[measure]} is undefined on these test people."
    largest = max(ablations, key=lambda ablation: abs(compute_gap_change(ablation, full_model, measure)))
    caveat = f", though {format_count(len(full_model.runs), 'repeat')} cannot tell that from luck"
    return (
        f"Removing {largest.card.removed_part} changes {full_model.card.title}'s {GAP_NAMES[measure]} most, "
        f"from {format_mean_gap(full_model, measure)} to {format_mean_gap(largest, measure)}"
        f"{'' if compute_paired_difference(full_model, largest, measure).is_significant else caveat}."
    )
