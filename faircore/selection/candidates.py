"""The models that may be named, and the rule that chooses one. It reads validation rows only."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from faircore.audit.evaluation import compute_verdict
from faircore.audit.gaps import estimate_max_gap
from faircore.audit.results import FLAGGED_VERDICTS, VERDICTS_BY_SEVERITY, Range, Verdict
from faircore.selection.cache import get_or_compute
from faircore.selection.models import ModelResult, compute_paired_loss, load_group_statistics
from faircore.stats.contingency import Measure
from faircore.studies.review import ReviewOptions
from faircore.studies.run import RunSummary

LOSS_DIGITS = 9
"""Losses are rounded to this many decimals, so that floating-point error is not a loss."""
NEGLIGIBLE_LOSS = 0.005
"""A smaller validation loss counts as none. Two equally good models often differ by this much."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """An eligible model, with its validation metrics averaged over runs.

    Attributes
    ----------
    gap
        The gap on `review.measure`.
    reference
        The reference model, if there is one.
    losses
        The reference's value minus the model's, for `review.utility` and for "auc".
    """

    model: ModelResult
    review: ReviewOptions
    gap: float
    reference: ModelResult | None
    losses: Mapping[str, float]

    @property
    def loss(self) -> float:
        """The loss of `review.utility`. A gain is negative."""
        return self.losses[self.review.utility]

    @cached_property
    def other_gap(self) -> float:
        """The gap on `review.other_measure`, or 0 if it is undefined."""
        return compute_validation_gap(self.model, self.review.other_measure) or 0

    @property
    def worst_loss(self) -> float:
        """The larger of `losses`. Accuracy barely responds to a worse ranking when one outcome is rare."""
        return max(self.losses.values())

    @property
    def narrows_gap(self) -> bool:
        """Whether `gap` is smaller than the reference model's."""
        return self.gap < self._get_reference_gap(self.review.measure)

    @property
    def halves_gap_at_no_loss(self) -> bool:
        """Whether it halves the reference's gap at a negligible loss, without moving it to the other gap."""
        max_gap = self._get_reference_gap(self.review.measure) / 2
        return (
            self.worst_loss < NEGLIGIBLE_LOSS
            and self.narrows_gap
            and self.gap <= max_gap
            and self.other_gap <= max(max_gap, self._get_reference_gap(self.review.other_measure))
        )

    @property
    def cost(self) -> float:
        """The larger of the two gaps plus `worst_loss`. Overshooting on one gap widens the other."""
        return max(self.gap, self.other_gap) + self.worst_loss

    @cached_property
    def run_verdicts(self) -> list[Verdict]:
        """Each run's verdict on both gaps, most severe first. A user deploys one run, not a mean."""
        verdicts = [_get_run_verdict(run, self.review) for run in self.model.runs]
        if self.model.card.tunes_gap_on_validation:
            # A gap that was tuned on the validation rows is biased towards passing on them.
            verdicts = ["cannot_tell" if verdict == "within" else verdict for verdict in verdicts]
        return sorted(verdicts, key=VERDICTS_BY_SEVERITY.index)

    @property
    def verdict(self) -> Verdict:
        """The median of `run_verdicts`, the more severe on a tie."""
        return self.run_verdicts[(len(self.run_verdicts) - 1) // 2]

    def _get_reference_gap(self, measure: Measure) -> float:
        return (compute_validation_gap(self.reference, measure) or 0) if self.reference else 0


def list_candidates(models: Sequence[ModelResult], review: ReviewOptions) -> list[Candidate]:
    """Return the eligible `models` whose gap and utility are defined, by increasing loss and then gap.

    Where the reference model lacks a metric, losses are measured from the best eligible model's.
    """
    eligible, reference = filter_eligible(models, review), find_reference_model(models)
    baselines = {metric: _find_baseline(eligible, reference, metric) for metric in (review.utility, "auc")}
    candidates = []
    for model in eligible:
        gap = compute_validation_gap(model, review.measure)
        if gap is not None and model.compute_mean(review.utility, "validation") is not None:
            losses: dict[str, float] = {
                metric: round(
                    compute_paired_loss(model, baseline or model, metric, "validation"), LOSS_DIGITS
                )
                for metric, baseline in baselines.items()
            }
            candidates.append(Candidate(model, review, gap, reference, losses))
    return sorted(candidates, key=lambda candidate: (candidate.loss, candidate.gap))


def _find_baseline(
    eligible: Sequence[ModelResult], reference: ModelResult | None, metric: str
) -> ModelResult | None:
    if reference and reference.compute_mean(metric, "validation") is not None:
        return reference
    return max(eligible, key=lambda model: model.compute_mean(metric, "validation") or 0, default=None)


def choose_candidate(candidates: Sequence[Candidate], max_loss: float | None) -> Candidate | None:
    """Choose among the result of `list_candidates`.

    With `max_loss`, in percentage points, return the smallest gap whose `worst_loss` is within it, or else
    the smallest `worst_loss`. Without it, prefer the candidates that are within the limit in every run: along
    a curve, the most useful one that passes in only some runs lies at the limit, where its audit often flags
    it. Among those, or else among all, prefer the ones that halve the gap at no loss.

    Of passing candidates, return the most useful. Of others, return the lowest `Candidate.cost`: those whose
    median run is within the limit come first, and a flagged one that does not narrow the gap comes last.
    """
    if max_loss is not None:
        max_fraction = round(max_loss / 100, LOSS_DIGITS)
        return min(
            candidates,
            key=lambda candidate: (max(candidate.worst_loss, max_fraction), candidate.gap),
            default=None,
        )
    if passing := [candidate for candidate in candidates if candidate.run_verdicts[0] == "within"]:
        return min(passing, key=lambda candidate: (not candidate.halves_gap_at_no_loss, candidate.loss))
    return min(
        candidates,
        key=lambda candidate: (
            not candidate.halves_gap_at_no_loss,
            candidate.verdict != "within",
            candidate.verdict in FLAGGED_VERDICTS and not candidate.narrows_gap,
            candidate.cost,
        ),
        default=None,
    )


def find_dominating_candidate(candidates: Sequence[Candidate]) -> Candidate | None:
    """Return the smallest gap among those that narrow it at no loss, preferring no loss of AUC either."""
    return min(
        (candidate for candidate in candidates if candidate.narrows_gap and candidate.loss <= 0),
        key=lambda candidate: (candidate.losses["auc"] > 0, candidate.gap),
        default=None,
    )


def filter_eligible(models: Sequence[ModelResult], review: ReviewOptions) -> list[ModelResult]:
    """Drop nearly constant and chance-level models and, unless allowed, those that decide with a group."""
    allowed = [model for model in models if review.allow_group_use or not model.card.decides_with_group]
    return [model for model in allowed if not (model.is_nearly_constant or model.is_chance_level)]


def find_reference_model(models: Sequence[ModelResult]) -> ModelResult | None:
    """Return the current model, or else the unconstrained one, or else another with no fairness term."""
    references = [
        model
        for model in models
        if model.card.kind == "reference" and not model.is_nearly_constant and not model.spec.without
    ]
    return min(
        references,
        key=lambda model: (not model.is_current, model.spec.method != "unconstrained"),
        default=None,
    )


def compute_validation_gap(model: ModelResult, measure: Measure) -> float | None:
    """Return the mean over runs of the largest validation gap, as the audit estimates it."""
    gaps = [gap for run in model.runs if (gap := _get_run_gap(run, measure).value) is not None]
    return fmean(gaps) if gaps else None


def _get_run_gap(run: RunSummary, measure: Measure) -> Range:
    return get_or_compute(
        run, measure, lambda: estimate_max_gap(load_group_statistics(run, "validation"), measure)
    )


def _get_run_verdict(run: RunSummary, review: ReviewOptions) -> Verdict:
    key = review.limit, review.refusal_limit, review.reference
    return get_or_compute(run, key, lambda: compute_verdict(load_group_statistics(run, "validation"), review))
