"""The results as Markdown."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from jinja2 import StrictUndefined, Template

from benchmarks.graphs import PROXY_AUC, REAL_GRAPHS
from benchmarks.results.claims import CLAIMS, TOLERANCE, Claim, Variant
from benchmarks.results.published import METRICS, PAPERS, REDUCED_GRAPH, Paper
from benchmarks.results.runs import ABLATION_RUNS, TABLE_RUNS, Results, build_run_spec
from benchmarks.results.verdicts import (
    ClaimVerdict,
    compute_mean_interval,
    compute_paired_differences,
    evaluate_claim_margins,
    format_interval,
)
from benchmarks.tables import format_markdown_table
from faircore.methods.registry import METHODS
from faircore.selection.models import ModelResult
from faircore.studies.provenance import get_library_versions
from faircore.studies.run import RunSpec

METRIC_LABELS = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "f1": "F1",
    "auc": "AUC",
    "selection_rate": "Selected",
    "dp_gap": "Parity gap",
    "eo_gap": "Opportunity gap",
    "proxy_auc": "Group AUC",
}
ABLATION_METRICS = ("accuracy", "balanced_accuracy", "dp_gap")
DIFFERENCE_METRICS = ("accuracy", "dp_gap", "eo_gap")


PAGE_NAMES = ("results.md", "results-appendix.md")


def render_results_page(name: str, results: Mapping[str, Results], seeds: int) -> str:
    """Render the page `name`, one of `PAGE_NAMES`."""
    source = Path(__file__).with_name(f"{name}.jinja").read_text()
    template = Template(source, undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    return template.render(
        results=results,
        seeds=seeds,
        titles=REAL_GRAPHS,
        papers=PAPERS,
        reduced=REDUCED_GRAPH,
        proxy_auc=PROXY_AUC,
        comparable=TOLERANCE,
        versions=", ".join(f"{name} {version}" for name, version in get_library_versions().items()),
        **{
            function.__name__: function
            for function in (
                format_verdict_counts,
                format_ablation_table,
                format_claims_table,
                format_evidence_table,
                format_methods_table,
                format_published_table,
                format_noise_floor,
            )
        },
    )


def evaluate_claim(claim: Claim, graph: str, results: Results) -> tuple[ClaimVerdict, str]:
    """Return the verdict on `claim`, and a description of the deciding comparison."""
    if not (comparisons := claim.comparisons.get(graph)):
        return "not comparable", ""

    def get_operand(variant: Variant | float) -> ModelResult | float | None:
        return results[claim.build_run(variant)] if isinstance(variant, Variant) else variant

    differences = [
        compute_paired_differences(
            results[claim.build_run(comparison.first)], get_operand(comparison.second), comparison.metric
        )
        for comparison in comparisons
    ]
    margins = [
        comparison.sign * values + comparison.tolerance
        for comparison, values in zip(comparisons, differences, strict=True)
    ]
    outcome = evaluate_claim_margins(margins, len(margins) // 2 + 1 if claim.needs_majority else len(margins))
    deciding, values = comparisons[outcome.deciding_index], differences[outcome.deciding_index]
    second = deciding.second.title if isinstance(deciding.second, Variant) else deciding.second
    evidence = f"{METRIC_LABELS[deciding.metric]}, {deciding.first.title} minus {second}"
    return outcome.verdict, f"{evidence}: {format_interval(compute_mean_interval(values))}"


def format_verdict_counts(paper: Paper, results: Mapping[str, Results]) -> str:
    """Count each verdict over the claims of `paper` and the graphs."""
    claims = [claim for claim in CLAIMS if claim.paper is paper]
    counts = Counter(
        evaluate_claim(claim, graph, graph_results)[0]
        for claim in claims
        for graph, graph_results in results.items()
    )
    return ", ".join(f"{counts[name]} “{name}”" for name in ("holds here", "doesn't", "cannot tell"))


def format_claims_table(paper: Paper, results: Mapping[str, Results]) -> str:
    """Tabulate verdicts, with a row per claim and a column per graph."""
    graphs = [graph for graph in results if graph in paper.rows]
    return format_markdown_table(
        {"Claim": claim.text}
        | {REAL_GRAPHS[graph]: evaluate_claim(claim, graph, results[graph])[0] for graph in graphs}
        for claim in CLAIMS
        if claim.paper is paper
    )


def format_evidence_table(graph: str, results: Results) -> str:
    """Tabulate the deciding comparison of each verdict. Return an empty string if no paper used `graph`."""
    rows = []
    for claim in (claim for claim in CLAIMS if graph in claim.comparisons):
        verdict, evidence = evaluate_claim(claim, graph, results)
        rows.append(
            {
                "Claim": f"{claim.paper.title}: {claim.text}",
                "Verdict": verdict,
                "Deciding comparison": evidence,
            }
        )
    return format_markdown_table(rows) if rows else ""


def format_ablation_table(results: Mapping[str, Results]) -> str:
    """Tabulate `ABLATION_METRICS` with the papers' terms, our penalty or both."""
    rows = []
    for run in {run.key: run for run in ABLATION_RUNS}.values():
        models = {REAL_GRAPHS[graph]: graph_results[run] for graph, graph_results in results.items()}
        cells = {
            graph: " / ".join(_format_mean(model, metric) for metric in ABLATION_METRICS)
            if model
            else "cannot run"
            for graph, model in models.items()
        }
        rows.append({"Missing": _format_missing(run), "Method": METHODS[run.method].title} | cells)
    return format_markdown_table(rows)


def format_methods_table(results: Results) -> str:
    """Tabulate every method's metrics, and their paired differences from the unconstrained backbone."""
    runs = {run.key: run for run in TABLE_RUNS}
    reference, rows = results[build_run_spec("unconstrained", 0)], []
    for run in runs.values():
        if (model := results[run]) is None:
            continue
        row = {"Method": _format_title(model), "Missing": _format_missing(run)} | {
            METRIC_LABELS[metric]: _format_mean(model, metric) for metric in METRIC_LABELS
        }
        changes = {
            metric: compute_mean_interval(compute_paired_differences(model, reference, metric))
            for metric in DIFFERENCE_METRICS
        }
        rows.append(
            row
            | {
                f"Δ {METRIC_LABELS[metric]}": "" if model is reference else format_interval(changes[metric])
                for metric in DIFFERENCE_METRICS
            }
        )
    skipped = [f"{METHODS[r.method].title} at {r.missing:.0%}" for r in runs.values() if results[r] is None]
    return format_markdown_table(rows) + (f"\n\nCannot run: {', '.join(skipped)} missing." if skipped else "")


def format_published_table(paper: Paper, graph: str, results: Results) -> str:
    """Tabulate the rows of `paper` as "published / here", after the constant classifier."""
    first = "auc" if (paper.method, graph) == ("wod", REDUCED_GRAPH) else METRICS[0]
    rows = []
    for method in ("constant", *paper.rows[graph]):
        model = results[Claim(paper, "", {}).build_run(Variant(method))]
        published = [f"{value:.3f}" for value in paper.rows[graph].get(method, ())] or ["–"] * len(METRICS)
        pairs = zip((first, *METRICS[1:]), published, strict=True)
        cells = {
            METRIC_LABELS[metric]: f"{value} / {_format_mean(model, metric) or '–'}"
            for metric, value in pairs
        }
        rows.append({"Method": _format_title(model) if model else METHODS[method].title} | cells)
    return format_markdown_table(rows)


def format_noise_floor(results: Results) -> str:
    """Format the parity gap expected from sampling error alone, for the unconstrained model."""
    model = results[build_run_spec("unconstrained", 0)]
    value = model.estimate_noise_floor("dp_gap") if model else None
    return "undefined" if value is None else f"{value:.3f}"


def _format_missing(run: RunSpec) -> str:
    if METHODS[run.method].demographics == "none":
        return "any"
    return f"{run.missing:.0%}" if run.without_clues else f"{run.missing:.0%}, with clues"


def _format_title(model: ModelResult) -> str:
    return model.card.title + (" †" if model.is_nearly_constant and model.card.name != "constant" else "")


def _format_mean(model: ModelResult | None, metric: str) -> str:
    value = model.compute_mean(metric) if model else None
    return "" if value is None else f"{value:.3f}"
