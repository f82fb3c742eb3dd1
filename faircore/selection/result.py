"""Model selection for a study: the named model, what may be claimed for it, and its alternatives.

Test rows can change the claim, never the choice.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal, NamedTuple

from faircore.audit.evaluation import AuditEvaluation, compute_verdict
from faircore.audit.results import FLAGGED_VERDICTS, Verdict
from faircore.selection.audit_subject import evaluate_run
from faircore.selection.candidates import (
    Candidate,
    choose_candidate,
    filter_eligible,
    find_dominating_candidate,
    find_reference_model,
    list_candidates,
)
from faircore.selection.comparable import ComparableRuns, find_comparable_runs
from faircore.selection.current import ThresholdResult, evaluate_thresholds, prepend_current_model
from faircore.selection.group_effects import DecisionChange, compute_decision_changes
from faircore.selection.models import GAP_NAMES, ModelResult, is_run_nearly_constant, load_group_statistics
from faircore.stats.contingency import Measure
from faircore.studies.review import ReviewOptions
from faircore.studies.study import Study

type RecommendationStatus = Literal[
    "recommended", "promising", "flagged", "incomplete", "no_groups", "no_model"
]

SELECTION_RATE_TOLERANCE = 0.03
"""Test selection rates this close count as equal, since each model is within 0.015 of its target."""
type NextAction = Literal[
    "wait",
    "use_answers",
    "add_groups",
    "retrain",
    "audit",
    "sweep_strengths",
    "collect_data",
    "choose_measure",
    "raise_max_loss",
    "sweep_columns",
    "report",
]

_ACTIONS_BY_STATUS: frozendict[RecommendationStatus, NextAction] = frozendict(
    {"incomplete": "wait", "no_groups": "add_groups", "no_model": "retrain", "recommended": "audit"}
)


class ModelAudit(NamedTuple):
    """The audit of a model: its overall verdict, and its verdict on each measure alone.

    For a study without rows, `verdict` comes from stored counts and the other fields are empty.
    """

    verdict: Verdict
    by_measure: Mapping[Measure, Verdict] = frozendict()
    evaluation: AuditEvaluation | None = None


@dataclass(frozen=True)
class Recommendation:
    """The chosen model, and what may be claimed for it.

    Attributes
    ----------
    status
        "recommended": the choice is within the limit on validation rows or in its audit, and neither flags
        it. "promising": both are inconclusive. "flagged": one of them flags it. "incomplete": runs are
        pending, so any choice is provisional and has no audit. There is no choice under "no_groups" (no gap
        can be measured) and "no_model" (no model is eligible).
    models
        Every model that was compared.
    candidates
        Those that could be chosen, by increasing loss.
    choice, audit
        The chosen candidate, and its audit.
    reference
        The model that the cost is measured against.
    """

    status: RecommendationStatus
    review: ReviewOptions
    models: Sequence[ModelResult]
    candidates: Sequence[Candidate]
    choice: Candidate | None
    audit: ModelAudit | None
    reference: ModelResult | None

    @property
    def model(self) -> ModelResult | None:
        """The chosen model."""
        return self.choice.model if self.choice else None

    @property
    def current_model(self) -> ModelResult | None:
        """The user's decision column, if it was compared."""
        return next((model for model in self.models if model.is_current), None)

    @cached_property
    def dominating_model(self) -> ModelResult | None:
        """The best model with a smaller gap than the user's and no loss of utility, on validation rows.

        One that decides with an inferred group is returned only if no eligible model qualifies.
        """
        if not (self.choice and self.reference and self.reference.is_current):
            return None
        candidate = find_dominating_candidate(self.candidates) or find_dominating_candidate(
            list_candidates(self.models, self.review.replace(allow_group_use=True))
        )
        return candidate.model if candidate else None

    @property
    def named_models(self) -> list[ModelResult]:
        """The distinct models among `reference`, `model` and `dominating_model`. Empty with no choice."""
        models = (self.reference, self.model, self.dominating_model) if self.model else ()
        return list(dict.fromkeys(filter(None, models)))

    @cached_property
    def has_conflict(self) -> bool:
        """Whether no candidate comes close to the smallest value of both gaps.

        The candidate with the smallest value of each gap is found on validation rows. On test rows, every
        candidate's 95% interval must then lie above one of those two candidates' gaps.
        """
        if self.audit is None:
            return False
        best_by_measure = {
            self.review.measure: min(self.candidates, key=lambda candidate: candidate.gap).model,
            self.review.other_measure: min(self.candidates, key=lambda candidate: candidate.other_gap).model,
        }
        return all(
            any(
                candidate.model.estimate_gap(measure).low > best_model.estimate_gap(measure).value
                for measure, best_model in best_by_measure.items()
            )
            for candidate in self.candidates
        )

    @property
    def is_conflict_decisive(self) -> bool:
        """Whether the conflict is the finding: no model is recommended, and no `max_loss` is set."""
        return self.status != "recommended" and self.review.max_loss is None and self.has_conflict

    @property
    def deciding_measure(self) -> Measure | None:
        """The only measure on which the choice's audit is not within the limit, if there is just one."""
        by_measure = self.audit.by_measure if self.audit else {}
        measures = [measure for measure, verdict in by_measure.items() if verdict != "within"]
        return measures[0] if len(measures) == 1 else None


def recommend_model(
    models: Sequence[ModelResult],
    review: ReviewOptions,
    audit_model: Callable[[ModelResult], ModelAudit],
    *,
    is_complete: bool = True,
    can_choose: bool = True,
) -> Recommendation:
    """Choose among `models` if `can_choose`. `audit_model` affects the status, never the choice."""
    candidates = list_candidates(models, review) if can_choose else []
    choice = choose_candidate(candidates, review.max_loss)
    audit = audit_model(choice.model) if choice and is_complete else None
    status: RecommendationStatus = "no_groups" if filter_eligible(models, review) else "no_model"
    if not is_complete:
        status = "incomplete"
    elif choice and audit:
        verdicts = {choice.verdict, audit.verdict}
        passes = "within" in verdicts and not is_run_nearly_constant(choice.model.get_run(review.repeat))
        status = "flagged" if verdicts & set(FLAGGED_VERDICTS) else "recommended" if passes else "promising"
    return Recommendation(status, review, models, candidates, choice, audit, find_reference_model(models))


def find_mismatched_selection_rate(models: Sequence[ModelResult]) -> float | None:
    """Return the first trained model's test selection rate, if it differs from the current model's."""
    rates_by_is_current = {
        model.is_current: model.compute_mean("selection_rate") or 0
        for model in reversed(models)
        if not model.is_nearly_constant
    }
    if len(rates_by_is_current) < 2:
        return None
    current_rate, trained_rate = rates_by_is_current[True], rates_by_is_current[False]
    return trained_rate if abs(current_rate - trained_rate) > SELECTION_RATE_TOLERANCE else None


@dataclass(frozen=True)
class SelectionResult:
    """The recommendation for a study, and the alternatives to it. Slow parts are computed on first use."""

    study: Study
    review: ReviewOptions
    comparable: ComparableRuns
    recommendation: Recommendation

    @cached_property
    def decision_changes(self) -> list[DecisionChange]:
        """The decisions that would change from the reference model to the chosen one."""
        model, reference = self.recommendation.model, self.recommendation.reference
        if model is None:
            return []
        return compute_decision_changes(self.study, self.review, model, reference, self.review.repeat)

    @cached_property
    def threshold_results(self) -> list[ThresholdResult]:
        """The user's score at its own threshold and at alternatives."""
        return evaluate_thresholds(self.study, self.review, self.comparable.models)

    @property
    def column_ablations(self) -> tuple[ModelResult, list[ModelResult]] | None:
        """The unconstrained model, and its variants without one column by increasing gap.

        None if that sweep was not trained, or if runs are pending.
        """
        models = [model for model in self.comparable.models if model.spec.method == "unconstrained"]
        full_model = next((model for model in models if not model.spec.without), None)
        if full_model is None or len(models) < 2 or self.comparable.pending_count:
            return None
        models.remove(full_model)
        models.sort(key=lambda model: (model.compute_mean(self.review.measure) or 0, model.title))
        return full_model, models

    @property
    def next_action(self) -> NextAction:
        """The one thing to do next."""
        recommendation, runs = self.recommendation, self.comparable.runs
        if self.study.has_changed_answers:
            return "use_answers"
        if action := _ACTIONS_BY_STATUS.get(recommendation.status):
            return action
        has_strengths = any(card.strength for card in self.comparable.cards)
        if has_strengths and not any(map(self.comparable.spec.is_swept_strength, runs)):
            return "sweep_strengths"
        if recommendation.status == "promising":
            return "collect_data"
        if recommendation.is_conflict_decisive:
            return "choose_measure"
        if self.review.max_loss is not None and any(
            candidate.verdict not in FLAGGED_VERDICTS for candidate in recommendation.candidates
        ):
            return "raise_max_loss"
        return "report" if any(run.without for run in runs) else "sweep_columns"


def select_model(study: Study, review: ReviewOptions) -> SelectionResult:
    """Compare the trained models of `study` and the user's current model under `review`."""
    comparable = find_comparable_runs(study, review)
    recommendation = recommend_model(
        prepend_current_model(study, review, comparable.models),
        review,
        partial(_audit_model, study, review),
        is_complete=not comparable.pending_count,
        can_choose=comparable.has_base_models,
    )
    return SelectionResult(study, review, comparable, recommendation)


def list_base_models(study: Study) -> list[ModelResult]:
    """Return the current model, if any, and each method with its requested settings, without its sweeps."""
    return prepend_current_model(study, study.review, find_comparable_runs(study, study.review).base_models)


def _audit_model(study: Study, review: ReviewOptions, model: ModelResult) -> ModelAudit:
    run = model.get_run(review.repeat)
    if not study.has_rows:
        # Stored counts can flag a gap. They cannot clear one, because an audit also needs the rows.
        verdict = compute_verdict(load_group_statistics(run, "test"), review)
        return ModelAudit(verdict if verdict in FLAGGED_VERDICTS else "cannot_tell")
    evaluation = evaluate_run(study, review, None if model.is_current else run.spec)
    by_measure = {
        measure: compute_verdict(evaluation.statistics.pooled, review, measure) for measure in GAP_NAMES
    }
    return ModelAudit(evaluation.verdict, by_measure, evaluation)
