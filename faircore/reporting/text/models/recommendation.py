"""The text of a recommendation: its headline, its caveats, the next step, and the reasons for it."""

from typing import NamedTuple

from faircore.audit.results import FLAGGED_VERDICTS, Verdict
from faircore.formatting import (
    format_count,
    format_percent,
    format_points,
    format_quoted_list,
    join_truncated,
    quote_value,
    strip_cli_options,
)
from faircore.reporting.text.audit.result import describe_audit
from faircore.reporting.text.models.metrics import format_mean_gap, format_mean_utility, format_utility_change
from faircore.reporting.text.models.overview import describe_failed_runs, describe_pending_runs
from faircore.selection.models import GAP_NAMES, UTILITY_NAMES, ModelResult, compute_gap_change
from faircore.selection.result import (
    NextAction,
    Recommendation,
    RecommendationStatus,
    SelectionResult,
    find_mismatched_selection_rate,
)

_BADGES: frozendict[RecommendationStatus, tuple[str, Verdict | None]] = frozendict(
    {
        "recommended": ("Within the limit", "within"),
        "promising": ("Not settled", "cannot_tell"),
        "flagged": ("Past the limit", "beyond"),
        "incomplete": ("Provisional", None),
        "no_groups": ("No gap to measure", "cannot_tell"),
        "no_model": ("No usable model", "cannot_tell"),
    }
)
_NEXT_STEPS: frozendict[NextAction, str] = frozendict(
    {
        "use_answers": "Train again: the survey's answers have changed since these models were trained.",
        "add_groups": "Record some groups, ask a sample, add clues to them, or hide fewer.",
        "retrain": "Train with other columns or methods.",
        "audit": "Read its audit before you adopt it.",
        "sweep_strengths": "Try weaker and stronger settings (--sweep).",
        "collect_data": "Test it on more people before you adopt it.",
        "choose_measure": "Ask counsel which gap must be closed.",
        "raise_max_loss": "Tolerate a larger loss (--max-loss) to get a smaller gap.",
        "sweep_columns": "Find the columns that drive the gap (--sweep-columns).",
        "report": "Take the report of this search to counsel.",
    }
)
INVERTED_ACCURACY = 0.45
"""A balanced accuracy under this suggests that the wrong value was marked as favourable."""
MIN_REPORTED_GAP_INCREASE = 1
"""The increase in the other gap, in percentage points, from which it is reported."""
MIN_LEAD_OVER_CONSTANT = 0.02
"""A smaller lead in utility over the constant model gets a caveat."""
_HEADLINES_WITHOUT_MODEL = frozendict(
    incomplete="No model is named until all can be compared on equal terms.",
    no_model="No model can be recommended: each gives nearly everyone the same answer, does no better than "
    "a coin toss, or decides with an inferred group.",
    no_groups="No model can be recommended: the {gap} cannot be measured on the groups that the methods "
    "could see, so nobody can know whose gap a method closed.",
)


class SelectionSummary(NamedTuple):
    """What every interface says first about a study's models.

    Attributes
    ----------
    label, verdict
        The badge's text, and the verdict whose colour it takes. None is neutral.
    headline, caveats
        At most 40 words, and the sentences that must be shown with them.
    next_step
        The one next step, with any CLI option in parentheses.
    """

    label: str
    verdict: Verdict | None
    headline: str
    caveats: list[str]
    next_step: str


def summarize_selection(result: SelectionResult) -> SelectionSummary:
    """Return the verdict on the models of a study, and the next step."""
    recommendation = result.recommendation
    return SelectionSummary(
        *("The gaps conflict", "beyond")
        if recommendation.is_conflict_decisive
        else _BADGES[recommendation.status],
        describe_recommendation(recommendation),
        list_headline_caveats(recommendation),
        _NEXT_STEPS.get(result.next_action) or describe_pending_runs(result.comparable.pending_count),
    )


def describe_selection(result: SelectionResult) -> list[str]:
    """Return the headline, its caveats and the next step, without CLI options."""
    summary = summarize_selection(result)
    return [summary.headline, *summary.caveats, strip_cli_options(summary.next_step)]


def list_selection_evidence(result: SelectionResult) -> list[str]:
    """Return the reasons for the recommendation, the caveats of the study's columns, and failed runs."""
    reasons, decision = list_recommendation_reasons(result.recommendation), result.review.decision
    graph = result.study.graph if result.study.has_rows else None
    if graph and decision and decision.name in graph.feature_sources:
        reasons.append(f"The trained models read your own {quote_value(decision.name)} as a column.")
    if graph and len(graph.group_factors) > 1:
        columns = format_quoted_list(factor.column for factor in graph.group_factors)
        reasons.append(f"Each gap is the widest among the combinations of {columns}, so luck moves it more.")
    return reasons + describe_failed_runs(result.comparable.summaries)


def describe_recommendation(recommendation: Recommendation) -> str:
    """Return the headline: the chosen model, its standing, and its test metrics against the reference's."""
    model, review, audit = recommendation.model, recommendation.review, recommendation.audit
    if model is None:
        return _HEADLINES_WITHOUT_MODEL[recommendation.status].format(gap=GAP_NAMES[review.measure])
    if recommendation.is_conflict_decisive:
        opening = "Narrowing either gap widens the other. Best compromise:"
    elif review.max_loss is not None:
        opening = f"Smallest gap for a loss of {format_points(review.max_loss / 100)}:"
    elif recommendation.status == "recommended":
        opening = "Recommended: keep" if model.is_current else "Recommended:"
    else:
        opening = "Best so far:" if audit is None else "Best found:"
    source = "in its audit" if audit and audit.verdict == "within" else "on validation people"
    standing = {
        "recommended": f", within the limit {source}",
        "promising": ", not shown to be within the limit",
        "flagged": ", past the limit",
    }.get(recommendation.status, "")
    return f"{opening} {model.inline_title}{standing}. {describe_cost(model, recommendation)}"


def describe_cost(model: ModelResult, recommendation: Recommendation) -> str:
    """State `model`'s test gap, utility and AUC, as changes from the reference's where it has them."""
    reference, review = recommendation.reference, recommendation.review
    reference = None if reference is model else reference
    gap_name = f"{'Estimated ' if model.has_estimated_gaps else ''}{GAP_NAMES[review.measure]}".capitalize()
    against = (
        f" ({reference.inline_title}: {format_mean_gap(reference, review.measure)})" if reference else ""
    )
    utilities = [
        f"{UTILITY_NAMES[utility].removeprefix('outcome ')} "
        + format_utility_change(model, reference, utility)
        for utility in dict.fromkeys((review.utility, "auc"))
        if model.compute_mean(utility) is not None
    ]
    return f"{gap_name} {', '.join([format_mean_gap(model, review.measure) + against, *utilities])}."


def list_headline_caveats(recommendation: Recommendation) -> list[str]:
    """Return what must be read with the headline: a model that beats the user's, and warnings."""
    model, reference, review = recommendation.model, recommendation.reference, recommendation.review
    if model is None:
        # With no gap to choose by, the utility that fairGNN-WOD gave up is all that can be stated.
        return [
            f"{other.title}: {UTILITY_NAMES[review.utility]} "
            f"{format_utility_change(other, reference, review.utility)}. "
            "It evened out clusters of its own making."
            for other in recommendation.models
            if recommendation.status == "no_groups"
            and other.spec.method == "wod"
            and other.has_default_settings
        ]
    reference = reference or model
    dominating, other = recommendation.dominating_model, review.other_measure
    balanced_accuracy = reference.compute_mean("balanced_accuracy")
    caveats = [
        dominating not in (None, model)
        and dominating
        and f"A smaller gap than yours at no loss, on validation people: {dominating.title}"
        f"{', which decides with an inferred group' if dominating.card.decides_with_group else ''}. "
        f"{describe_cost(dominating, recommendation)}",
        recommendation.status != "recommended"
        and recommendation.deciding_measure == other
        and f"In the named model's audit the {GAP_NAMES[review.measure]} passes, and the {GAP_NAMES[other]} "
        "does not.",
        recommendation.has_conflict
        and not recommendation.is_conflict_decisive
        and "No model closes both gaps fully: past a point, narrowing one widens the other.",
        compute_gap_change(model, reference, other) >= MIN_REPORTED_GAP_INCREASE
        and f"The {GAP_NAMES[other]} widens from {format_mean_gap(reference, other)} to "
        f"{format_mean_gap(model, other)} under {model.inline_title}.",
        reference.is_current
        and balanced_accuracy is not None
        and balanced_accuracy < INVERTED_ACCURACY
        and "Your own model does worse than a coin toss: check which decisions and outcomes are favourable.",
    ]
    return [caveat for caveat in caveats if caveat]


def list_recommendation_reasons(recommendation: Recommendation) -> list[str]:
    """Explain how the model was chosen, what its audit found, and which models were excluded."""
    choice, review, audit = recommendation.choice, recommendation.review, recommendation.audit
    reasons = []
    if choice and audit:
        criterion = "the smallest sum of its larger gap and its loss, as none passes in every repeat"
        if review.max_loss is not None:
            criterion = f"the smallest {GAP_NAMES[review.measure]} that the tolerable loss allows"
        elif choice.run_verdicts[0] == "within":
            criterion = f"the best {UTILITY_NAMES[review.utility]} of those within the limit in every repeat"
        elif choice.halves_gap_at_no_loss:
            criterion = f"at most half the {GAP_NAMES[review.measure]} at a negligible loss"
        seed = choice.model.get_run(review.repeat).spec.seed
        reasons = [
            f"It was chosen on validation people, with only the groups that the methods could see. It has "
            f"{criterion}. The figures shown are on test people.",
            f"Its audit (repeat {seed + 1}) says: {describe_audit(audit.evaluation).summary}"
            if audit.evaluation
            else "Without people's rows, stored counts can flag a model but cannot clear it.",
            *_list_choice_caveats(recommendation, choice.model),
        ]
    models = [model for model in recommendation.models if model.spec.method != "constant"]
    titles_by_remark = {
        "Left out for giving nearly everyone the same answer, or doing no better than a coin toss": [
            model.title for model in models if model.is_chance_level or model.is_nearly_constant
        ],
        "Left out for deciding with an inferred group": [
            model.card.title
            for model in models
            if model.card.decides_with_group and not review.allow_group_use
        ],
        "Not flagged on validation people": [
            candidate.model.title
            for candidate in recommendation.candidates
            if recommendation.status == "flagged" and candidate.verdict not in FLAGGED_VERDICTS
        ],
        "Better on both counts on test people, who take no part in the choice": _list_test_winners(
            recommendation
        ),
    }
    reasons += [
        f"{remark}: {join_truncated(list(dict.fromkeys(titles)), 3)}."
        for remark, titles in titles_by_remark.items()
        if titles
    ]
    return reasons + _list_current_model_caveats(recommendation)


def _list_test_winners(recommendation: Recommendation) -> list[str]:
    """Return the titles of the unnamed models that beat the chosen one, or the user's, on test rows."""
    review, named = recommendation.review, (recommendation.model, recommendation.dominating_model)
    rivals = [recommendation.model, None if recommendation.dominating_model else recommendation.current_model]
    return [
        candidate.model.title
        for candidate in recommendation.candidates
        for rival in filter(None, rivals)
        if candidate.model not in named
        and compute_gap_change(candidate.model, rival, review.measure) < 0
        and (candidate.model.compute_mean(review.utility) or 0) > (rival.compute_mean(review.utility) or 1)
    ]


def _list_choice_caveats(recommendation: Recommendation, model: ModelResult) -> list[str]:
    review, reference = recommendation.review, recommendation.reference
    constant = next((other for other in recommendation.models if other.spec.method == "constant"), None)
    min_utility = (model.compute_mean(review.utility) or 0) - MIN_LEAD_OVER_CONSTANT
    caveats = [
        reference
        and compute_gap_change(model, reference, review.measure) < 0
        and model.estimate_gap(review.measure).high >= (reference.compute_mean(review.measure) or 0)
        and "With so few test people in some groups, its smaller gap could be luck.",
        constant
        and (constant.compute_mean(review.utility) or 0) >= min_utility
        and f"Its {UTILITY_NAMES[review.utility]} is {format_mean_utility(model, review.utility)}, and "
        f"giving everyone the same answer scores {format_mean_utility(constant, review.utility)}. Where one "
        "outcome is rare, judge by AUC or balanced accuracy.",
        model.constant_run_count
        and f"It gave nearly everyone the same answer in {format_count(model.constant_run_count, 'repeat')}.",
        model.card.tunes_gap_on_validation
        and "It was tuned on the validation people, so only its audit can show it within the limit.",
        model.card.decides_with_group
        and "It uses an inferred group when it decides, which some laws forbid.",
    ]
    return [caveat for caveat in caveats if isinstance(caveat, str)]


def _list_current_model_caveats(recommendation: Recommendation) -> list[str]:
    if (current := recommendation.current_model) is None or current.is_nearly_constant:
        return []
    caveats = ["If your own model was built on these same people, its accuracy here is flattered."]
    if current.has_no_utility:
        caveats = [
            "Your own decisions are the outcome, so accuracy is agreement with them."
            if current.is_label_column
            else "Only the people whom you selected have an outcome. So your own model has no accuracy, and "
            "nobody knows how those whom another model would add would have fared."
        ]
    if trained_rate := find_mismatched_selection_rate(recommendation.models):
        caveats.append(
            f"{current.title} selects {format_percent(current.compute_mean('selection_rate'))} of test "
            f"people and the trained models {format_percent(trained_rate)}, which explains part of any "
            "difference."
        )
    return caveats
