import numpy as np
import pytest
from scipy.stats import ttest_1samp

from benchmarks.results.claims import CLAIMS, Variant
from benchmarks.results.page import PAGE_NAMES, evaluate_claim, render_results_page
from benchmarks.results.runs import TABLE_RUNS, Results, train_runs
from benchmarks.results.verdicts import compute_mean_interval, evaluate_claim_margins
from faircore.methods.registry import METHODS
from faircore.selection.models import ModelResult
from faircore.studies.run import RunSummary
from helpers.graphs import build_small_graph

POSITIVE, NEGATIVE, NEAR_ZERO = (
    np.array([0.01, 0, -0.01, 0.02, -0.02]) + mean for mean in (0.1, -0.1, 0.001)
)


def test_interval_matches_scipy():
    expected = ttest_1samp(POSITIVE, 0).confidence_interval(1 - 0.05 / 3)
    assert compute_mean_interval(POSITIVE, 3)[1:] == pytest.approx(tuple(expected))


@pytest.mark.parametrize(
    ("margins", "required_count", "expected"),
    [
        ([POSITIVE, POSITIVE / 2], 2, ("holds here", 1)),
        ([POSITIVE, NEAR_ZERO], 2, ("cannot tell", 1)),
        ([NEAR_ZERO, NEGATIVE], 2, ("doesn't", 1)),
        ([np.full(2, 0.01)], 1, ("cannot tell", 0)),
        ([np.empty(0), POSITIVE], 2, ("cannot tell", 0)),
        ([POSITIVE, NEGATIVE, POSITIVE / 2], 2, ("holds here", 2)),
        ([POSITIVE, NEGATIVE, NEAR_ZERO], 2, ("cannot tell", 2)),
    ],
)
def test_claim_verdict_follows_intervals(margins, required_count, expected):
    assert evaluate_claim_margins(margins, required_count) == expected


def test_gap_claim_holds_for_smaller_gaps():
    claim = next(claim for claim in CLAIMS if claim.text == "NG has smaller gaps than NF")

    def evaluate_gaps(graph, **gaps):
        models = {}
        for suffix, values in gaps.items():
            run = claim.build_run(Variant(f"dfgr-{suffix}"))
            metrics = [{"dp_gap": gap, "eo_gap": gap} for gap in values]
            specs = [run.model_copy(update={"seed": seed}) for seed in range(len(values))]
            models[run.key] = ModelResult(
                tuple(RunSummary(spec=spec, test=test) for spec, test in zip(specs, metrics, strict=True))
            )
        return evaluate_claim(claim, graph, Results(build_small_graph(), models))[0]

    assert evaluate_gaps("credit", ng=POSITIVE, nf=2 * POSITIVE) == "holds here"
    assert evaluate_gaps("credit", ng=2 * POSITIVE, nf=POSITIVE) == "doesn't"
    assert evaluate_gaps("german", ng=POSITIVE, nf=2 * POSITIVE) == "not comparable"


def test_claim_runs_use_gcn_backbone_without_penalty():
    for run in (run for claim in CLAIMS for run in claim.list_runs("credit")):
        settings = METHODS[run.method].build_settings(run.strength, run.parameters)
        assert run.backbone == "gcn"
        assert not settings.strength * settings.parameters.get("penalty", 0)


def test_training_resumes_and_renders_same_pages(tmp_path):
    graphs = {"nba": build_small_graph()}
    requested_runs = {"nba": [run for run in TABLE_RUNS if METHODS[run.method].kind in ("reference", "ours")]}

    def render_pages():
        results = train_runs(graphs, requested_runs, 2, tmp_path, workers=1)
        return [render_results_page(name, results, 2) for name in PAGE_NAMES]

    summary, appendix = render_pages()
    assert "| GapCap | 40% | 0." in appendix and "GapCap at 100%" in appendix
    deleted, *remaining = tmp_path.glob("*/*.json")
    deleted.unlink()
    modification_times = [path.stat().st_mtime_ns for path in remaining]
    assert render_pages() == [summary, appendix]
    assert [path.stat().st_mtime_ns for path in remaining] == modification_times
