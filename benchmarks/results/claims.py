"""The papers' claims, each as comparisons that our runs can settle."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from benchmarks.results.published import DFGR, METRICS, REDUCED_GRAPH, WOD, Paper
from benchmarks.results.runs import PAPERS_BACKBONE, build_run_spec
from faircore.methods.registry import METHODS
from faircore.studies.run import RunSpec

GAPS = ("dp_gap", "eo_gap")
TOLERANCE = 0.01
"""Accuracy or F1 within this much counts as comparable."""
MIN_PROXY_AUC = 0.8
"""The AUC from which inferred groups count as following the true ones closely."""


@dataclass(frozen=True)
class Variant:
    """A method, with one setting changed or none."""

    method: str
    settings: dict[str, Any] = field(default_factory=dict)
    label: str = ""

    @property
    def title(self) -> str:
        return self.label or METHODS[self.method].title


@dataclass(frozen=True)
class Comparison:
    """`first` beats `second` on `metric`, or is less than `tolerance` worse. A smaller gap is better."""

    first: Variant
    second: Variant | float
    metric: str
    tolerance: float = 0.0

    @property
    def sign(self) -> int:
        return -1 if self.metric in GAPS else 1


@dataclass(frozen=True)
class Claim:
    """A paper's statement and, for each graph on which it can be tested, what must be true.

    `needs_majority` means that more than half of the comparisons are enough.
    """

    paper: Paper
    text: str
    comparisons: dict[str, list[Comparison]]
    needs_majority: bool = False

    def build_run(self, variant: Variant) -> RunSpec:
        """Return the run of `variant` with the paper's backbone and missing share, without our penalty."""
        card, settings = METHODS[variant.method], dict(variant.settings)
        if card.strength and "penalty" in card.parameters:
            settings["parameters"] = settings.get("parameters", {}) | {"penalty": 0}
        return build_run_spec(variant.method, self.paper.missing, PAPERS_BACKBONE, **settings)

    def list_runs(self, graph: str) -> Iterator[RunSpec]:
        """Yield every run that the claim needs on `graph`."""
        for comparison in self.comparisons.get(graph, ()):
            for side in (comparison.first, comparison.second):
                if isinstance(side, Variant):
                    yield self.build_run(side)


def _build_comparisons(
    first: Variant | str, others: Sequence[Variant | str], metrics: Sequence[str], tolerance: float = 0.0
) -> list[Comparison]:
    winner, *losers = (Variant(side) if isinstance(side, str) else side for side in (first, *others))
    return [Comparison(winner, loser, metric, tolerance) for loser in losers for metric in metrics]


def _build_claim(
    paper: Paper, text: str, comparisons: list[Comparison], *, needs_majority: bool = False
) -> Claim:
    """Build a claim that applies to each graph in `paper`."""
    return Claim(paper, text, dict.fromkeys(paper.rows, comparisons), needs_majority)


def _build_shared_claims(paper: Paper) -> list[Claim]:
    variant = Variant(paper.method)
    published = {
        graph: [Comparison(variant, *pair) for pair in zip(rows[paper.method], METRICS, strict=True)]
        for graph, rows in paper.rows.items()
        if graph != REDUCED_GRAPH
    }
    proxy = [Comparison(variant, MIN_PROXY_AUC, "proxy_auc")]
    return [
        Claim(paper, "Accuracy, F1 and both gaps are at least as good as published", published),
        _build_claim(
            paper, f"Inferred groups follow the true ones closely (AUC above {MIN_PROXY_AUC})", proxy
        ),
    ]


def _build_sweep_claims(
    paper: Paper, symbol: str, parameter: str | None, *, gains_accuracy: bool
) -> list[Claim]:
    """Build the claims that raising `parameter` (None: the strength) narrows gaps and moves accuracy."""
    card = METHODS[paper.method]
    knob = card.parameters[parameter] if parameter else card.strength
    assert knob is not None
    low, high = (
        Variant(
            card.name,
            {"parameters": {parameter: value}} if parameter else {"strength": value},
            f"{symbol} = {value:g}",
        )
        for value in (min(filter(None, knob.sweep)), max(knob.sweep))
    )
    accuracy = (
        _build_comparisons(high, [low], ["accuracy"])
        if gains_accuracy
        else _build_comparisons(low, [high], ["accuracy"])
    )
    return [
        _build_claim(paper, f"A larger {symbol} narrows both gaps", _build_comparisons(high, [low], GAPS)),
        _build_claim(
            paper, f"A larger {symbol} {'raises' if gains_accuracy else 'lowers'} accuracy", accuracy
        ),
    ]


_WOD_UNCONSTRAINED, _WOD_FAIR = WOD.rivals[:2], WOD.rivals[2:]
_WOD_CLAIMS = [
    *_build_shared_claims(WOD),
    _build_claim(WOD, "Smaller gaps than GCN and GIN", _build_comparisons("wod", _WOD_UNCONSTRAINED, GAPS)),
    _build_claim(
        WOD,
        "Smaller gaps than FairKD, KSMOTE, FairRF and Reckoner",
        _build_comparisons("wod", _WOD_FAIR, GAPS),
    ),
    _build_claim(
        WOD,
        "Higher accuracy and F1 than most of those six",
        _build_comparisons("wod", WOD.rivals, METRICS[:2]),
        needs_majority=True,
    ),
    _build_claim(
        WOD, "Without the HGR term (NY), the gaps widen", _build_comparisons("wod", ["wod-ny"], GAPS)
    ),
    _build_claim(
        WOD, "With one channel (NI), accuracy falls", _build_comparisons("wod", ["wod-ni"], ["accuracy"])
    ),
    _build_claim(
        WOD, "Without the fairness term (NF), the gaps widen", _build_comparisons("wod", ["wod-nf"], GAPS)
    ),
    _build_claim(
        WOD,
        "The fairness term costs little accuracy",
        _build_comparisons("wod", ["wod-nf"], ["accuracy"], TOLERANCE),
    ),
    *_build_sweep_claims(WOD, "α", "alpha", gains_accuracy=False),
    *_build_sweep_claims(WOD, "β", None, gains_accuracy=False),
]
_DFGR_CLAIMS = [
    *_build_shared_claims(DFGR),
    _build_claim(
        DFGR,
        "Smaller gaps than GCN and the six fairness methods",
        _build_comparisons("dfgr", DFGR.rivals, GAPS),
    ),
    _build_claim(
        DFGR,
        "Accuracy and F1 comparable to the six fairness methods",
        _build_comparisons("dfgr", DFGR.rivals[1:], METRICS[:2], TOLERANCE),
    ),
    _build_claim(
        DFGR, "Without the fairness term (NF), the gaps widen", _build_comparisons("dfgr", ["dfgr-nf"], GAPS)
    ),
    _build_claim(
        DFGR,
        "Without link reconstruction (NG), the gaps widen",
        _build_comparisons("dfgr", ["dfgr-ng"], GAPS),
    ),
    _build_claim(
        DFGR,
        "Without link reconstruction (NG), accuracy falls",
        _build_comparisons("dfgr", ["dfgr-ng"], ["accuracy"]),
    ),
    _build_claim(DFGR, "NG has smaller gaps than NF", _build_comparisons("dfgr-ng", ["dfgr-nf"], GAPS)),
    _build_claim(
        DFGR, "With equal weights (NA), accuracy falls", _build_comparisons("dfgr", ["dfgr-na"], ["accuracy"])
    ),
    *_build_sweep_claims(DFGR, "a", "a", gains_accuracy=True),
    *_build_sweep_claims(DFGR, "b", None, gains_accuracy=False),
    *_build_sweep_claims(DFGR, "m", "prototypes", gains_accuracy=False),
]
CLAIMS = (*_WOD_CLAIMS, *_DFGR_CLAIMS)
