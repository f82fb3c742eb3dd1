"""The "recommendation" object of `--json` and of `faircore.recommend`. Its keys are public."""

from typing import Any

from faircore.reporting.model_tables import format_change_group
from faircore.reporting.text.models.recommendation import describe_selection, list_selection_evidence
from faircore.selection.group_effects import compute_group_rates
from faircore.selection.models import GAP_NAMES, UTILITY_NAMES, ModelResult
from faircore.selection.result import SelectionResult


def serialize_selection(result: SelectionResult) -> dict[str, Any]:
    """Return `result` as JSON-compatible values. Metrics are test means over runs."""
    recommendation = result.recommendation
    named_models = {
        "model": recommendation.model,
        "current": recommendation.current_model,
        "reference": recommendation.reference,
        "better_on_both": recommendation.dominating_model,
    }
    return {
        "standing": recommendation.status,
        "headline": describe_selection(result),
        "next_action": result.next_action,
        "evidence": list_selection_evidence(result),
        "limit": result.review.limit,
        "max_loss": result.review.max_loss,
        "verdict": recommendation.audit and recommendation.audit.verdict,
        "conflict": recommendation.has_conflict,
        **{key: model and _serialize_named_model(model, result) for key, model in named_models.items()},
        "models": [_serialize_model(model) for model in result.comparable.models],
        "changes": [
            {
                "group": format_change_group(change, result.study.graph),
                "people": change.row_count,
                "gain": change.gain_count,
                "lose": change.loss_count,
            }
            for change in result.decision_changes
        ],
        "cut_offs": [
            _serialize_model(model)
            | {"title": f"{model.title} at {threshold:.6g}", "threshold": threshold, "verdict": verdict}
            for threshold, model, verdict in result.threshold_results
        ],
    }


def _serialize_model(model: ModelResult) -> dict[str, Any]:
    settings = model.spec.model_dump(mode="json", include={"method", "strength", "parameters", "without"})
    means = {metric: model.compute_mean(metric) for metric in (*UTILITY_NAMES, "selection_rate", *GAP_NAMES)}
    return {"title": model.title, **settings, "repeats": len(model.runs), **means}


def _serialize_named_model(model: ModelResult, result: SelectionResult) -> dict[str, Any]:
    """Add each group's rate and ratio, and the changes from the reference model."""
    study, reference = result.study, result.recommendation.reference
    fields = _serialize_model(model)
    for metric in ("accuracy", "auc"):
        value, baseline = fields[metric], reference and reference.compute_mean(metric)
        fields[f"{metric}_change"] = None if value is None or baseline is None else value - baseline
    rates = compute_group_rates(model, result.review) if study.has_rows else {}
    return fields | {
        "groups": [
            {"group": study.graph.group_names[group], **rate._asdict()} for group, rate in rates.items()
        ]
    }
