"""Models' test metrics as text, and the one table of them that pages, the report and the CLI share."""

import math
from collections.abc import Callable, Sequence

from faircore.formatting import (
    UNDEFINED_TEXT,
    capitalize_first,
    format_count,
    format_percent,
    format_points,
)
from faircore.selection.models import GAP_NAMES, UTILITY_NAMES, ModelResult
from faircore.stats.contingency import MIN_GROUP_SIZE, Measure

PERCENT_UTILITIES = ("accuracy", "balanced_accuracy")
"""The utility metrics that are displayed as percentages. The others are displayed as decimals."""
UTILITY_DIGITS = 3
"""Decimals of the other metrics, which gives them the same resolution of 0.1 points."""
_TABLE_NOTES: frozendict[str, Callable[[ModelResult], object]] = frozendict(
    {
        "Gaps are estimated, from a survey's answers or else from clues.": lambda model: (
            model.has_estimated_gaps
        ),
        "Hidden groups count here and are estimated in an audit, so its figures differ.": lambda model: (
            model.spec.missing and not (model.is_current or model.has_estimated_gaps)
        ),
        f"Groups too small to judge (under {MIN_GROUP_SIZE} test people) may be left out of a gap.": (
            lambda model: any(map(model.has_excluded_groups, GAP_NAMES))
        ),
        "People with no outcome count in the selection rate and the parity gap alone.": lambda model: (
            model.has_unlabelled_rows
        ),
        "* Gives nearly everyone the same answer.": lambda model: _needs_constant_footnote(model),
    }
)
"""Each note under a table of models, and the predicate that some model must satisfy."""


def format_utility(value: float | None, utility: str) -> str:
    """Format a value of the metric `utility` in its display unit."""
    is_percent = utility in PERCENT_UTILITIES or value is None
    return format_percent(value, 1) if is_percent else f"{value:.{UTILITY_DIGITS}f}"


def format_mean_utility(model: ModelResult, utility: str) -> str:
    """Format `model`'s mean test utility, such as "82.0%"."""
    return format_utility(model.compute_mean(utility), utility)


def format_mean_gap(model: ModelResult, measure: Measure) -> str:
    """Format `model`'s mean test gap, such as "3.2 points"."""
    return format_points(model.compute_mean(measure))


def format_utility_change(model: ModelResult, reference: ModelResult | None, utility: str) -> str:
    """Format the change from `reference`, such as "−1.2 points", or `model`'s own value if there is none.

    The change is computed from the values rounded as they are displayed, so that a table adds up.
    """
    value, baseline = model.compute_mean(utility), reference.compute_mean(utility) if reference else None
    if value is None or baseline is None:
        return format_utility(value, utility)
    if utility in PERCENT_UTILITIES:
        return format_signed(round(100 * value, 1) - round(100 * baseline, 1), 1) + " points"
    return format_signed(round(value, UTILITY_DIGITS) - round(baseline, UTILITY_DIGITS), UTILITY_DIGITS)


def format_signed(value: float, digits: int) -> str:
    """Format `value` with `digits` decimals and a plus or a typographic minus."""
    return f"{value:+z.{digits}f}".replace("-", "−")


def format_model_metrics(model: ModelResult) -> dict[str, str]:
    """Return `model`'s formatted test metrics by column heading."""
    utilities = ("accuracy", "balanced_accuracy", "auc")
    return {
        **{capitalize_first(UTILITY_NAMES[name]): format_mean_utility(model, name) for name in utilities},
        "Selection rate": format_percent(model.compute_mean("selection_rate"), 1),
        **{
            capitalize_first(name): _format_gap_interval(model, measure)
            for measure, name in GAP_NAMES.items()
        },
    }


def format_model_rows(models: Sequence[ModelResult]) -> list[dict[str, str]]:
    """Return a row for each model, with a "Hidden" column if the models differ in their missingness."""
    shows_missingness = (
        len({(model.spec.missing, model.spec.reason) for model in models if not model.is_current}) > 1
    )
    return [
        {"Model": f"{model.title} *" if _needs_constant_footnote(model) else model.title}
        | (
            {"Hidden": f"{format_percent(model.spec.missing)}, {model.spec.reason}"}
            if shows_missingness
            else {}
        )
        | ({"Repeats": str(len(model.runs))} if len({len(other.runs) for other in models}) > 1 else {})
        | format_model_metrics(model)
        for model in models
    ]


def describe_model_rows(models: Sequence[ModelResult]) -> str:
    """Return the note under the table of `format_model_rows(models)`."""
    repeats = format_count(max((len(model.runs) for model in models), default=0), "repeat")
    notes = (note for note, applies_to in _TABLE_NOTES.items() if any(map(applies_to, models)))
    return " ".join([f"Test people, over {repeats}. Gaps are in points, with a 95% interval.", *notes])


def _needs_constant_footnote(model: ModelResult) -> bool:
    return model.is_nearly_constant and model.spec.method != "constant"


def _format_gap_interval(model: ModelResult, measure: Measure) -> str:
    gap, low, high = model.estimate_gap(measure)
    return UNDEFINED_TEXT if math.isnan(gap) else f"{100 * gap:.1f} ({100 * low:.1f} to {100 * high:.1f})"
