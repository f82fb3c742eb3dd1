"""The specification of a study, and its expansion into runs."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from faircore.data.graph import Graph, GraphMetadata
from faircore.data.splits import MISSINGNESS_LABELS, MissingnessMechanism
from faircore.errors import InputError
from faircore.methods.card import MethodCard
from faircore.methods.registry import METHODS, get_method_card
from faircore.methods.settings import BACKBONE_TITLES, BackboneName, ParameterValue
from faircore.stats.contingency import UNKNOWN
from faircore.stats.logistic import compute_correlations
from faircore.studies.run import RunSpec

type Sweep = Literal["strength", "missing", "parameters", "ablations", "columns"]
type _Fraction = Annotated[float, Field(ge=0, le=1)]

REFERENCE_METHODS = ("constant", "unconstrained")
"""The two methods against which every other is compared."""
NO_HIDDEN_GROUPS: frozendict[str, Any] = frozendict(missing=0.0, reason="random")
MAX_SEEDS = 100
MAX_RUNS = 20_000
MAX_SWEPT_COLUMNS = 12
MAX_SCREENED_ROWS = 20_000
_FIELD_REMEDIES = frozendict(
    methods="Name at least one",
    missing="Give a share from 0 to 1, such as 0.4 for 40%",
    select="Give a share between 0 and 1, such as 0.3 to select 30% of people",
    backbone=f"Choose from: {', '.join(BACKBONE_TITLES)}",
    device="Choose cpu, cuda or cuda:N",
)


def parse_method_names(methods: str) -> tuple[str, ...]:
    """Parse comma- or space-separated method names. "all" expands to every method except the ablations."""
    names: list[str] = []
    for name in methods.replace(",", " ").lower().split():
        if name == "all":
            names += [card.name for card in METHODS.values() if card.kind != "ablation"]
        else:
            names.append(get_method_card(name).name)
    return tuple(dict.fromkeys(names))


def get_default_missing_share(metadata: GraphMetadata) -> float:
    """Return 0.4 for built-in or simulated data, whose groups are complete, and 0 for a user's file."""
    return 0.4 if metadata.built_in or metadata.simulated else 0.0


class StudySpec(BaseModel, frozen=True, extra="forbid"):
    """The methods, seeds and sweeps to train. Each sweep varies one setting and holds the others fixed.

    Attributes
    ----------
    methods
        Keys of `faircore.METHODS`, or a string for `parse_method_names`.
    seeds
        The number of seeds, counted from 0.
    missing, reason, backbone
        As in `RunSpec`.
    select
        The selection rate over all rows that every method targets. By default, that of the unconstrained
        model with the same seed.
    strengths, parameters
        Overrides of the defaults, by method name.
    shares, reasons
        The grid of `missing` and `reason` values for the "missing" sweep.
    columns
        The "columns" sweep trains the unconstrained model without each of these. See `with_graph`.
    has_clues
        Whether the "missing" sweep adds a run with all groups hidden and no proxies, to measure their effect.
    device
        "cpu", "cuda" or "cuda:N".

    Raises
    ------
    InputError
        If a field is unknown or invalid.
    """

    methods: tuple[str, ...] = Field(("gcn", "wod", "dfgr"), min_length=1)
    seeds: int = Field(5, ge=1, le=MAX_SEEDS)
    missing: _Fraction = 0.4
    reason: MissingnessMechanism = "random"
    backbone: BackboneName = "trees"
    select: float | None = Field(None, gt=0, lt=1)
    strengths: dict[str, FiniteFloat] = Field(default_factory=dict)
    parameters: dict[str, dict[str, FiniteFloat | tuple[str, ...]]] = Field(default_factory=dict)
    sweeps: tuple[Sweep, ...] = ()
    shares: tuple[_Fraction, ...] = (0.0, 0.2, 0.4, 0.6, 0.8, 0.95, 1.0)
    reasons: tuple[MissingnessMechanism, ...] = tuple(MISSINGNESS_LABELS)
    columns: tuple[str, ...] = ()
    has_clues: bool = False
    device: str = Field("cpu", pattern=r"^(cpu|cuda(:\d+)?)$")

    def __init__(self, **fields: Any) -> None:
        if isinstance(fields.get("methods"), str):
            fields["methods"] = parse_method_names(fields["methods"])
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise InputError(_describe_validation_error(error)) from None

    def with_graph(self, graph: Graph) -> Self:
        """Return a copy with `has_clues` set from `graph`, and `columns` validated or chosen from it.

        If `graph` has a survey's answers, the copy hides no groups.
        """
        if unknown_columns := [name for name in self.columns if name not in graph.feature_sources]:
            raise InputError(
                f"“{unknown_columns[0]}” cannot be left out, because it is not among the model's columns."
            )
        columns = self.columns or (_select_swept_columns(graph) if "columns" in self.sweeps else ())
        changes = {"columns": columns, "has_clues": graph.proxies is not None}
        if graph.survey:
            changes |= NO_HIDDEN_GROUPS | {"sweeps": tuple(name for name in self.sweeps if name != "missing")}
        return self.model_copy(update=changes)

    def build_base_run(self, method: str, seed: int = 0, strength: float | None = None) -> RunSpec:
        """Return the run of `method` outside any sweep. An ablation inherits its full method's settings."""
        card = get_method_card(method)
        full_method = card.ablation_of or method
        inherited_parameters = {
            name: value
            for name, value in self.parameters.get(full_method, {}).items()
            if name in card.parameters
        }
        shared_fields = self.model_dump(include={"missing", "reason", "backbone", "select"})
        run = RunSpec(method=method, seed=seed, **shared_fields)
        if strength is None:
            strength = self.strengths.get(method, self.strengths.get(full_method))
        return _apply_settings(run, strength, inherited_parameters | self.parameters.get(method, {}))

    def is_swept_strength(self, run: RunSpec) -> bool:
        """Return whether `run` has neither the default strength nor the one in `strengths`."""
        return run.strength not in (None, self.strengths.get(run.method))

    def list_runs(self) -> list[RunSpec]:
        """Return the distinct runs, ordered by seed so that a partly trained study covers all its methods."""
        self._check_overrides()
        runs_per_seed = {
            run.key: run for card in self._list_cards() for run in self._iter_runs(card)
        }.values()
        if (run_count := len(runs_per_seed) * self.seeds) > MAX_RUNS:
            raise InputError(
                f"That is {run_count:,} runs, and a study holds at most {MAX_RUNS:,}. "
                "Choose fewer methods, seeds or sweeps."
            )
        return [run.model_copy(update={"seed": seed}) for seed in range(self.seeds) for run in runs_per_seed]

    def _check_overrides(self) -> None:
        trained_methods = {*(card.name, card.ablation_of) for card in self._list_cards()}
        for method in (self.strengths.keys() | self.parameters.keys()) - trained_methods:
            raise InputError(f"There is a setting for “{method}”, which is not among the methods to train.")
        for method in self.strengths:
            if not METHODS[method].strength:
                raise InputError(f"{METHODS[method].title} has no strength to set.")

    def _list_cards(self) -> list[MethodCard]:
        """Return the cards of `methods`, and of the methods that `sweeps` add."""
        cards = [get_method_card(method) for method in self.methods]
        if "columns" in self.sweeps and "unconstrained" not in self.methods:
            cards.append(METHODS["unconstrained"])
        if "ablations" in self.sweeps:
            cards += [card for card in METHODS.values() if card.ablation_of in self.methods]
        return cards

    def _iter_runs(self, card: MethodCard) -> Iterator[RunSpec]:
        """Yield the base run of `card` and its swept variants, at seed 0 and possibly with duplicates."""
        base_run = self.build_base_run(card.name)
        yield base_run
        if card.name == "unconstrained" and "columns" in self.sweeps:
            yield from (base_run.model_copy(update={"without": (column,)}) for column in self.columns)
        if card.name not in self.methods:
            return
        if "strength" in self.sweeps and card.strength:
            for strength in card.strength.sweep:
                yield self.build_base_run(card.name, strength=strength)
        if "parameters" in self.sweeps:
            for name, knob in card.parameters.items():
                for value in knob.sweep:
                    yield _apply_settings(base_run, base_run.strength, base_run.parameters | {name: value})
        if "missing" in self.sweeps:
            for reason in self.reasons:
                for share in self.shares:
                    yield base_run.model_copy(update={"missing": share, "reason": reason})
            if self.has_clues and card.demographics == "optional":
                yield base_run.model_copy(update={"missing": 1.0, "without_clues": True})


def _select_swept_columns(graph: Graph) -> tuple[str, ...]:
    """Rank source columns by correlation with the outcome times correlation with the group.

    Return the top `MAX_SWEPT_COLUMNS`, or nothing if the graph has only one column.
    """
    rows = slice(None, None, graph.node_count // MAX_SCREENED_ROWS + 1)
    features = graph.features[rows]
    scores = _compute_association(features, graph.labels[rows]) * _compute_association(
        features, graph.merge_answers().groups[rows]
    )
    ranking = np.argsort(-scores, kind="stable")
    columns = tuple(dict.fromkeys(graph.feature_sources[index] for index in ranking))
    return columns[:MAX_SWEPT_COLUMNS] if len(columns) > 1 else ()


def _compute_association(features: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return each feature's largest absolute correlation with a level of `codes`, or 1 if it is constant."""
    is_known = codes != UNKNOWN
    features, codes = features[is_known], codes[is_known]
    correlations = [abs(compute_correlations(features, codes == level)) for level in np.unique(codes)]
    return np.max(correlations, axis=0) if len(correlations) > 1 else np.ones(features.shape[1])


def _describe_validation_error(error: ValidationError) -> str:
    details = error.errors()[0]
    field = str(details["loc"][0])
    if details["type"] == "extra_forbidden":
        return f"A study has no setting “{field}”. It has: {', '.join(StudySpec.model_fields)}."
    return f"“{field}” cannot be {details['input']!r}. {_FIELD_REMEDIES.get(field, details['msg'])}."


def _apply_settings(run: RunSpec, strength: float | None, parameters: dict[str, ParameterValue]) -> RunSpec:
    """Return `run` with validated settings. Defaults are omitted, so that equal runs have equal keys."""
    card = get_method_card(run.method)
    card.build_settings(strength, parameters)
    overrides = {
        "strength": strength if card.strength and strength != card.strength.default else None,
        "parameters": {
            name: value for name, value in parameters.items() if value != card.parameters[name].default
        },
    }
    return RunSpec.model_validate(run.model_dump() | overrides)
