"""A model's metrics, pooled over the runs that differ only in their seed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Literal

import numpy as np

from faircore.audit.gaps import estimate_max_gap
from faircore.audit.group_statistics import GroupStatistics
from faircore.data.splits import TRAIN_FRACTION, VALIDATION_FRACTION
from faircore.formatting import format_points, format_quoted_list
from faircore.methods.card import MethodCard
from faircore.methods.gapcap.rule import CAP_METRICS, CapMetric
from faircore.methods.registry import get_method_card
from faircore.stats.classification import is_nearly_constant
from faircore.stats.contingency import (
    OUTCOME_SLICES,
    ContingencyTable,
    Measure,
    compute_max_gap,
    select_comparable_groups,
)
from faircore.stats.intervals import (
    UNDEFINED_INTERVAL,
    Interval,
    compute_max_gap_interval,
    estimate_noise_floor,
)
from faircore.stats.multiple_testing import Z95
from faircore.studies.run import RunSpec, RunSummary

type SplitName = Literal["test", "validation"]

UTILITY_NAMES = frozendict(
    accuracy="accuracy", balanced_accuracy="balanced accuracy", auc="outcome AUC", f1="F1"
)
GAP_NAMES: frozendict[Measure, str] = frozendict({"dp_gap": "parity gap", "eo_gap": "equal opportunity gap"})
_CAPPED_GAP_NAMES: frozendict[tuple[CapMetric, ...], str] = frozendict(
    {
        (): "no gap",
        ("parity",): GAP_NAMES["dp_gap"],
        ("opportunity",): GAP_NAMES["eo_gap"],
        CAP_METRICS: "both gaps",
    }
)
TEST_FRACTION = 1 - TRAIN_FRACTION - VALIDATION_FRACTION
CURRENT_MODEL_CARD = MethodCard(
    name="own",
    title="Your own model",
    kind="reference",
    idea="The decisions or scores in your file, measured on the same people as the trained models.",
    source="Your file",
    estimator="",
)


@dataclass(frozen=True, eq=False)
class ModelResult:
    """The finished runs of one model configuration, in order of seed."""

    runs: tuple[RunSummary, ...]

    @property
    def spec(self) -> RunSpec:
        """The first run's specification, which identifies the model."""
        return self.runs[0].spec

    @property
    def card(self) -> MethodCard:
        return CURRENT_MODEL_CARD if self.is_current else get_method_card(self.spec.method)

    @property
    def strength(self) -> float | None:
        return self.runs[0].strength

    @property
    def is_current(self) -> bool:
        """Whether this is the user's decision column, as opposed to a trained model."""
        return self.spec.method == CURRENT_MODEL_CARD.name

    @property
    def has_default_settings(self) -> bool:
        spec = self.spec
        return spec.strength is None and not (spec.parameters or spec.without or spec.without_clues)

    @property
    def capped_metrics(self) -> tuple[CapMetric, ...]:
        """The gaps that a GapCap model constrains."""
        settings = self.card.build_settings(parameters=self.spec.parameters)
        return tuple(filter(settings.get_number, CAP_METRICS))

    @property
    def title(self) -> str:
        """The display name: the method's title, with every non-default setting."""
        spec, title = self.spec, self.card.title
        if self.has_default_settings:
            return title
        if spec.without:
            return f"{title} without {format_quoted_list(spec.without)}"
        if spec.without_clues:
            return f"{title} without the clues"
        if spec.method == "gapcap":
            gap_name = _CAPPED_GAP_NAMES[self.capped_metrics]
            return f"{title} ({gap_name} capped at {format_points(spec.strength or 0)})"
        overrides = [] if spec.strength is None else [f"strength {spec.strength:g}"]
        overrides += [
            f"{name} {format_quoted_list(value) if isinstance(value, tuple) else format(value, 'g')}"
            for name, value in spec.parameters.items()
        ]
        return f"{title} ({', '.join(overrides)})"

    @property
    def curve_title(self) -> str:
        """`title` without the strength, which the models on one trade-off curve share."""
        if self.spec.method == "gapcap" and self.spec.parameters:
            return self.title.partition(" at ")[0] + ")"
        spec = self.spec.model_copy(update={"strength": None})
        return ModelResult((self.runs[0].model_copy(update={"spec": spec}),)).title

    @property
    def inline_title(self) -> str:
        """`title`, capitalised for the middle of a sentence."""
        return self.title[0].lower() + self.title[1:] if self.is_current else self.title

    @property
    def has_no_utility(self) -> bool:
        """Whether accuracy is undefined: the decisions are the labels, or only selected rows have a label."""
        return self.is_current and self.runs[0].test["accuracy"] is None

    @property
    def is_label_column(self) -> bool:
        """Whether the decisions are the labels: there is no utility, yet most refused rows have a label."""
        negative_count, positive_count, unlabelled_count = self._test_counts[..., 0].sum(axis=(0, 1))
        return self.has_no_utility and bool(negative_count + positive_count > unlabelled_count)

    @property
    def has_estimated_gaps(self) -> bool:
        """Whether the test gaps are estimated from proxies, because no group is recorded."""
        return bool(self.runs[0].test_tallies)

    @property
    def has_unlabelled_rows(self) -> bool:
        """Whether some test rows have no outcome."""
        return bool(self._test_counts[:, :, 2].any())

    @cached_property
    def constant_run_count(self) -> int:
        """The number of runs that give almost every row the same decision."""
        return sum(map(is_run_nearly_constant, self.runs))

    @property
    def is_nearly_constant(self) -> bool:
        """Whether at least half of the runs are nearly constant."""
        return 2 * self.constant_run_count >= len(self.runs)

    @property
    def is_chance_level(self) -> bool:
        """Whether the validation AUC is not significantly above 0.5, by the Mann–Whitney test."""
        negatives, positives, _ = np.sum(self.runs[0].validation_counts, axis=(0, 2))
        if (auc := self.compute_mean("auc", "validation")) is None:
            return False
        return bool(auc <= 0.5 + Z95 * np.sqrt((negatives + positives + 1) / (12 * negatives * positives)))

    @property
    def selection_rates(self) -> np.ndarray:
        """Each group's selection rate over the test rows of all runs, of shape (K,)."""
        return ContingencyTable(self._test_counts.sum(axis=0)).selection_rate[:-1]

    def get_run(self, seed: int) -> RunSummary:
        """Return the run with `seed`, or the first run if there is none."""
        return next((run for run in self.runs if run.spec.seed == seed), self.runs[0])

    def get_values_by_seed(self, metric: str, split: SplitName = "test") -> dict[int, float]:
        """Return `metric` on `split` for each run in which it is defined.

        Test gaps and selection rates come from the stored counts, which include unlabelled rows.
        """
        values = [getattr(run, split).get(metric) for run in self.runs]
        if metric in GAP_NAMES and split == "test" and self.runs[0].test_counts:
            values = self._test_gaps[metric]
        elif metric == "selection_rate" and self.runs[0].test_counts:
            values = [_compute_selection_rate(getattr(run, f"{split}_counts")) for run in self.runs]
        return {
            run.spec.seed: value for run, value in zip(self.runs, values, strict=True) if value is not None
        }

    def get_values(self, metric: str, split: SplitName = "test") -> list[float]:
        """Return the defined values of `metric` on `split`, in order of seed."""
        return list(self.get_values_by_seed(metric, split).values())

    def compute_mean(self, metric: str, split: SplitName = "test") -> float | None:
        """Return the mean of `metric` over runs, or None if it is undefined in all of them."""
        values = self.get_values(metric, split)
        return fmean(values) if values else None

    def compute_mean_counts(self, measure: Measure) -> ContingencyTable:
        """Average the runs' test counts, keeping the groups that `measure` compares and the unknown group."""
        return ContingencyTable(self._test_counts[:, [*self._select_groups(measure), -1]].mean(axis=0))

    def has_excluded_groups(self, measure: Measure) -> bool:
        """Return whether some group has too few test rows to enter `measure`."""
        present_count = int(np.sum(self._test_counts[:, :-1].any(axis=(0, 2, 3))))
        return len(self._select_groups(measure)) < present_count

    def estimate_gap(self, measure: Measure) -> Interval:
        """Return the mean test gap over runs, with a 95% interval for the sampling of rows.

        Runs split the same rows, so two of them share a fraction f of their test rows. The mean of S runs
        therefore has f + (1 − f) / S times the variance of one run.
        """
        if (mean := self.compute_mean(measure)) is None:
            return UNDEFINED_INTERVAL
        variance_factor = TEST_FRACTION + (1 - TEST_FRACTION) / len(self.runs)
        if self.has_estimated_gaps:
            estimates = [estimate_max_gap(load_group_statistics(run, "test"), measure) for run in self.runs]
            bounds = np.array([(estimate.low, estimate.high) for estimate in estimates], float)
            low, high = mean + (np.nanmean(bounds, axis=0) - mean) * variance_factor**0.5
            return Interval(mean, max(low, 0), high)
        effective_counts = ContingencyTable(self.compute_mean_counts(measure).cells / variance_factor)
        pooled_gap, low, high = compute_max_gap_interval(effective_counts, measure)
        # Gaps that favour different groups in different runs cancel when pooled, but not in the mean.
        return Interval(mean, min(low, mean), min(mean + high - pooled_gap, 1))

    def estimate_noise_floor(self, measure: Measure) -> float | None:
        """Return the expected gap in one test set from sampling error alone."""
        return estimate_noise_floor(self.compute_mean_counts(measure), measure)

    @cached_property
    def _test_counts(self) -> np.ndarray:
        """Test rows counted by [run, group, outcome, decision]."""
        return np.array([run.test_counts for run in self.runs])

    @cached_property
    def _test_gaps(self) -> dict[str, list[float | None]]:
        return {measure: self._compute_test_gaps(measure) for measure in GAP_NAMES}

    def _select_groups(self, measure: Measure) -> list[int]:
        """Return the groups that are large enough to compare in every run."""
        sizes = self._test_counts[:, :-1, OUTCOME_SLICES[measure]].sum(axis=(2, 3))
        return select_comparable_groups(sizes.min(axis=0))

    def _compute_test_gaps(self, measure: Measure) -> list[float | None]:
        if measure == "eo_gap" and self.has_no_utility:
            return [None] * len(self.runs)
        if self.has_estimated_gaps:
            return [estimate_max_gap(load_group_statistics(run, "test"), measure).value for run in self.runs]
        by_decision = self._test_counts[:, self._select_groups(measure), OUTCOME_SLICES[measure]].sum(axis=2)
        return [compute_max_gap(rates) for rates in by_decision[..., 1] / by_decision.sum(axis=2)]


def _compute_selection_rate(counts: list[list[list[int]]]) -> float:
    refused_count, selected_count = np.sum(counts, axis=(0, 1))
    return float(selected_count / (refused_count + selected_count))


def is_run_nearly_constant(run: RunSummary) -> bool:
    """Return whether `run` gives almost every validation row one decision, relative to the rarer outcome."""
    outcome_counts = np.reshape(run.validation_counts, (-1, 3, 2)).sum(axis=(0, 2))
    positive_share = outcome_counts[1] / max(outcome_counts[:2].sum(), 1)
    return is_nearly_constant(_compute_selection_rate(run.validation_counts), positive_share)


def load_group_statistics(run: RunSummary, split: SplitName) -> list[GroupStatistics]:
    """Load the audit statistics stored with `run`, or build them from its counts of recorded groups."""
    if stored := getattr(run, f"{split}_tallies"):
        return [GroupStatistics.from_json(payload) for payload in stored]
    counts = np.array(getattr(run, f"{split}_counts"))
    counts[-1] = 0
    is_present = np.add(run.test_counts, run.validation_counts)[:-1].any(axis=(1, 2))
    uncovered_groups = np.flatnonzero(is_present & ~counts[:-1].any(axis=(1, 2)))
    statistics = GroupStatistics(
        "group",
        tuple(map(str, range(len(counts) - 1))),
        ContingencyTable(counts),
        uncovered_groups=tuple(uncovered_groups.tolist()),
        is_constant=is_run_nearly_constant(run),
    )
    return [statistics]


def compute_gap_change(model: ModelResult, reference: ModelResult, measure: Measure) -> float:
    """Return `model`'s test gap minus `reference`'s, in percentage points, or 0 if either is undefined.

    Both are first rounded as they are displayed, so that a comparison never contradicts the printed values.
    """
    gap, reference_gap = model.compute_mean(measure), reference.compute_mean(measure)
    if gap is None or reference_gap is None:
        return 0
    return round(100 * gap, 1) - round(100 * reference_gap, 1)


def pool_runs(summaries: Iterable[RunSummary]) -> list[ModelResult]:
    """Group the finished runs by configuration, in order of first appearance."""
    runs_by_key: dict[str, list[RunSummary]] = {}
    for summary in summaries:
        if summary.status == "done":
            runs_by_key.setdefault(summary.spec.configuration_key, []).append(summary)
    return [ModelResult(tuple(sorted(runs, key=lambda run: run.spec.seed))) for runs in runs_by_key.values()]


def list_paired_differences(
    model: ModelResult, baseline: ModelResult, metric: str, split: SplitName = "test"
) -> list[float]:
    """Return `model`'s `metric` minus `baseline`'s, for each seed at which both are defined."""
    values, baseline_values = (other.get_values_by_seed(metric, split) for other in (model, baseline))
    return [values[seed] - baseline_values[seed] for seed in values if seed in baseline_values]


def compute_paired_loss(model: ModelResult, baseline: ModelResult, metric: str, split: SplitName) -> float:
    """Return `baseline`'s `metric` minus `model`'s, averaged over their shared seeds, or 0 with none."""
    return fmean(list_paired_differences(baseline, model, metric, split) or [0])


def restrict_to_shared_seeds(models: Sequence[ModelResult]) -> list[ModelResult]:
    """Keep only the seeds that all `models` have, so that they are measured on the same rows.

    If no seed is common to all, keep the models that have every seed of the first.
    """
    seed_sets = [{run.spec.seed for run in model.runs} for model in models]
    shared_seeds = (set.intersection(*seed_sets) or seed_sets[0]) if models else set()
    return [
        ModelResult(tuple(run for run in model.runs if run.spec.seed in shared_seeds))
        for model, seeds in zip(models, seed_sets, strict=True)
        if shared_seeds <= seeds
    ]


def find_variants(models: Iterable[ModelResult], base: RunSpec, *fields: str) -> list[ModelResult]:
    """Return the models whose specification differs from `base` only in the seed and in `fields`."""
    free_fields = {"seed", *fields}
    expected = base.model_dump(exclude=free_fields)
    return [
        model
        for model in models
        if model.spec.method == base.method and model.spec.model_dump(exclude=free_fields) == expected
    ]


def compute_pareto_front[T](
    models: Iterable[T], get_objectives: Callable[[T], tuple[float | None, float | None]]
) -> list[T]:
    """Return the non-dominated models, in order of increasing gap.

    `get_objectives` returns a model's gap (minimised) and utility (maximised). A model for which either is
    None is skipped.
    """
    objectives = [(*get_objectives(model), model) for model in models]
    ranked = [
        (gap, -utility, model)
        for gap, utility, model in objectives
        if gap is not None and utility is not None
    ]
    min_loss, front = np.inf, []
    for _, loss, model in sorted(ranked, key=lambda entry: entry[:2]):
        if loss < min_loss:
            min_loss = loss
            front.append(model)
    return front
