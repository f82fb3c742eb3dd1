"""The runs of a study that can be compared: those trained under one setting."""

from collections import Counter
from dataclasses import dataclass

from faircore.methods.card import MethodCard
from faircore.methods.registry import get_method_card
from faircore.selection.models import ModelResult, pool_runs, restrict_to_shared_seeds
from faircore.studies.review import ComparisonSetting, ReviewOptions
from faircore.studies.run import RunSpec, RunSummary
from faircore.studies.spec import StudySpec
from faircore.studies.study import Study


@dataclass(frozen=True)
class ComparableRuns:
    """The runs under one `ComparisonSetting`.

    Attributes
    ----------
    spec
        The study's specification, with every method and the most seeds requested under this setting.
    runs
        The requested runs.
    summaries
        The summaries of the runs that have finished, failed or been skipped.
    models
        The finished runs, pooled. Models with equally many ended runs keep only their shared seeds, so a
        model with fewer repeats, or one that is still training, takes none from the others.
    """

    spec: StudySpec
    runs: list[RunSpec]
    summaries: list[RunSummary]
    models: list[ModelResult]

    @property
    def pending_count(self) -> int:
        """The number of runs with no summary yet."""
        return len(self.runs) - len(self.summaries)

    @property
    def has_base_models(self) -> bool:
        """Whether a run of every requested method has ended, so that a model can be named provisionally."""
        return {run.method for run in self.runs} == {summary.spec.method for summary in self.summaries}

    @property
    def cards(self) -> list[MethodCard]:
        """The card of each method that has a finished model."""
        return list({model.card.name: model.card for model in self.models}.values())

    @property
    def base_models(self) -> list[ModelResult]:
        """Each method with its most recently requested settings, without its sweeps."""
        base_runs = [self.spec.build_base_run(method) for method in self.spec.methods]
        return [model for model in self.models if model.spec.model_copy(update={"seed": 0}) in base_runs]


def find_comparable_runs(study: Study, review: ReviewOptions) -> ComparableRuns:
    """Collect the runs under `review.setting`, which defaults to the most recently trained setting."""
    setting = review.setting or ComparisonSetting.from_spec(study.spec)
    spec = study.spec.model_copy(update=dict(setting))
    runs = [
        run
        for run in study.runs
        if ComparisonSetting.from_spec(run) == setting and not _is_diagnostic_run(run, spec)
    ]
    if runs:
        methods = tuple(dict.fromkeys(run.method for run in runs))
        overrides = {
            field: {method: value for method, value in getattr(spec, field).items() if method in methods}
            for field in ("strengths", "parameters")
        }
        seed_count = max(Counter(run.configuration_key for run in runs).values())
        spec = spec.model_copy(update={"methods": methods, "seeds": seed_count, **overrides})
    summaries = [summary for run in runs if (summary := study.get_summary(run))]
    return ComparableRuns(spec, runs, summaries, _pool_comparable_runs(summaries))


def _pool_comparable_runs(summaries: list[RunSummary]) -> list[ModelResult]:
    """Return `ComparableRuns.models`, in order of first appearance."""
    ended_counts = Counter(summary.spec.configuration_key for summary in summaries)
    pooled = {model.spec.configuration_key: model for model in pool_runs(summaries)}
    restricted = {
        model.spec.configuration_key: model
        for count in set(ended_counts.values())
        for model in restrict_to_shared_seeds([pooled[key] for key in pooled if ended_counts[key] == count])
    }
    return [restricted[key] for key in pooled if key in restricted]


def _is_diagnostic_run(run: RunSpec, spec: StudySpec) -> bool:
    """Return whether `run` is no candidate: it drops the proxies, ablates a part or sweeps a parameter."""
    if run.without_clues:
        return True
    card = get_method_card(run.method)
    if card.kind == "ablation":
        return run.method not in spec.methods
    if not run.parameters or run.parameters == (requested := spec.build_base_run(run.method).parameters):
        return False
    values, requested_values = (
        card.build_settings(parameters=parameters).parameters for parameters in (run.parameters, requested)
    )
    return all(
        values[name] in knob.sweep
        for name, knob in card.parameters.items()
        if values[name] != requested_values[name]
    )
