"""The tables of a `SelectionResult`, shared by the dashboard, the report and the CLI.

A table that has nothing to show has no rows.
"""

from typing import NamedTuple

from faircore.data.graph import Graph
from faircore.formatting import (
    capitalize_first,
    format_percent,
    format_points,
    format_quoted_list,
    join_with_and,
)
from faircore.reporting.blocks import Block, Paragraph, TableBlock, TextRows
from faircore.reporting.text.audit.terms import ROW_VERDICT_LABELS, format_ratio
from faircore.reporting.text.models.metrics import (
    describe_model_rows,
    format_mean_gap,
    format_mean_utility,
    format_model_metrics,
    format_model_rows,
    format_signed,
    format_utility_change,
)
from faircore.selection.group_effects import DecisionChange, compute_group_rates
from faircore.selection.models import GAP_NAMES, UTILITY_NAMES, compute_gap_change, pool_runs
from faircore.selection.result import SelectionResult
from faircore.selection.sweeps import compute_paired_difference
from faircore.stats.contingency import UNKNOWN


class ResultTable(NamedTuple):
    """A table with a finding above it and a note below. It is plain text, and holds no individual's data."""

    title: str
    finding: str
    rows: TextRows
    note: str = ""

    @property
    def blocks(self) -> list[Block]:
        """The finding, the rows and the note."""
        return [Paragraph(self.finding), TableBlock(self.rows), Paragraph(self.note, is_caption=True)]


def list_result_tables(result: SelectionResult) -> list[ResultTable]:
    """Return the non-empty tables of the report, in order."""
    builders = (
        tabulate_comparison,
        tabulate_models,
        tabulate_decision_changes,
        tabulate_thresholds,
        tabulate_column_ablations,
        tabulate_candidates,
        tabulate_methods,
    )
    return [table for build_table in builders if (table := build_table(result)).rows]


def tabulate_comparison(result: SelectionResult) -> ResultTable:
    """Tabulate the named models beside the reference model: utility, gaps, and each group's rate."""
    reference, review = result.recommendation.reference, result.review
    labels = result.study.graph.grouping.labels if result.study.has_rows else []
    cells_by_figure: dict[str, dict[str, str]] = {}
    for model in result.recommendation.named_models:
        cells = {
            capitalize_first(UTILITY_NAMES[utility]): format_mean_utility(model, utility)
            + (
                f" ({format_utility_change(model, reference, utility)})"
                if reference and model is not reference and reference.compute_mean(utility) is not None
                else ""
            )
            for utility in ("accuracy", review.utility, "auc")
        }
        cells |= {capitalize_first(name): format_mean_gap(model, gap) for gap, name in GAP_NAMES.items()}
        cells |= {
            f"{labels[group]} selected (ratio)": (
                f"{format_percent(rate, 1)} ({format_ratio(ratio, review.limit)})"
            )
            for group, (rate, ratio) in (compute_group_rates(model, review) if labels else {}).items()
        }
        for figure, cell in cells.items():
            cells_by_figure.setdefault(figure, {"On test people": figure})[model.title] = cell
    note = "A ratio is to the reference group's rate: the one chosen on Audit, or else the highest."
    return ResultTable("What would change", "", list(cells_by_figure.values()), note)


def tabulate_models(result: SelectionResult) -> ResultTable:
    """Tabulate every model's test metrics. A column ablation is included only if it is named."""
    named = result.recommendation.named_models
    models = [model for model in result.recommendation.models if not model.spec.without or model in named]
    return ResultTable("Every model's figures", "", format_model_rows(models), describe_model_rows(models))


def tabulate_other_runs(result: SelectionResult) -> ResultTable:
    """Tabulate the models that were not compared: those of other settings, and diagnostic runs."""
    compared_keys = {run.key for run in result.comparable.runs}
    models = pool_runs(run for run in result.study.summaries() if run.spec.key not in compared_keys)
    return ResultTable("Other runs", "", format_model_rows(models), describe_model_rows(models))


def tabulate_decision_changes(result: SelectionResult) -> ResultTable:
    """Tabulate, by group, the decisions that would change from the reference model to the chosen one."""
    rows = [
        {
            "Group": format_change_group(change, result.study.graph),
            "Test people": f"{change.row_count:,}",
            "Gain": f"{change.gain_count:,}",
            "Lose": f"{change.loss_count:,}",
        }
        for change in result.decision_changes
    ]
    note = "People who would gain or lose the favourable decision under the named model, in one repeat."
    return ResultTable("Whose decision would change", "", rows, note)


def format_change_group(change: DecisionChange, graph: Graph) -> str:
    """Return the label of the group that `change` counts."""
    if change.group is None:
        return "Everyone else"
    return "Not recorded" if change.group == UNKNOWN else graph.grouping.labels[change.group]


def tabulate_thresholds(result: SelectionResult) -> ResultTable:
    """Tabulate the user's score at its own threshold and at alternatives."""
    results = [entry for entry in result.threshold_results if entry.model.compute_mean("dp_gap") is not None]
    rows = [
        {"Cut-off": f"{threshold:.6g}{' (yours)' if threshold == result.review.threshold else ''}"}
        | format_model_metrics(model)
        | {"Verdict on the whole file": ROW_VERDICT_LABELS[verdict]}
        for threshold, model, verdict in results
    ]
    passing = [f"{threshold:.6g}" for threshold, _, verdict in results if verdict == "within"]
    finding = f"Cut-offs shown to be within the limit: {join_with_and(passing) or 'none of those tried'}."
    note = "Another cut-off changes how many people are selected, so it is never the recommendation."
    return ResultTable("Another cut-off on your score", finding, rows if len(rows) > 1 else [], note)


def tabulate_column_ablations(result: SelectionResult) -> ResultTable:
    """Tabulate the effect of dropping each column, starting with the one that narrows the gap most."""
    title, measure, utility = "Which columns drive the gap", result.review.measure, result.review.utility
    if (ablations := result.column_ablations) is None:
        return ResultTable(title, "", [])
    full_model, models = ablations
    rows = [
        {
            "Column left out": join_with_and(model.spec.without),
            capitalize_first(GAP_NAMES[measure]): format_mean_gap(model, measure),
            "Change in the gap": format_signed(compute_gap_change(model, full_model, measure), 1),
            f"Change in {UTILITY_NAMES[utility]}": format_utility_change(model, full_model, utility),
        }
        for model in models
    ]
    finding = f"No one column is shown to drive the {GAP_NAMES[measure]}."
    if compute_gap_change(models[0], full_model, measure) < 0:
        is_significant = compute_paired_difference(full_model, models[0], measure).is_significant
        finding = (
            f"Leaving out {format_quoted_list(models[0].spec.without)} narrows the {GAP_NAMES[measure]} "
            f"most, from {format_mean_gap(full_model, measure)} to {format_mean_gap(models[0], measure)}"
            f"{'' if is_significant else ', though that could be luck'}."
        )
    note = f"Each row is the {full_model.title} model without one column. Others can stand in for it."
    return ResultTable(title, finding, rows, note)


def tabulate_candidates(result: SelectionResult) -> ResultTable:
    """Tabulate the validation gap, losses and verdict of each candidate."""
    rows = [
        {
            "Model": candidate.model.title,
            capitalize_first(GAP_NAMES[result.review.measure]): format_points(candidate.gap),
            **{
                f"Change in {UTILITY_NAMES[utility]} (points)": format_signed(-100 * loss, 1)
                for utility, loss in candidate.losses.items()
            },
            "Verdict": ROW_VERDICT_LABELS[candidate.verdict],
        }
        for candidate in result.recommendation.candidates
    ]
    note = "Figures are on validation people. The verdict covers both gaps, in a model's middle repeat."
    return ResultTable("How the choice was made", "", rows, note)


def tabulate_methods(result: SelectionResult) -> ResultTable:
    """Tabulate the description of each trained method."""
    rows = [
        {"Method": card.title, "What it does": f"{card.idea} {card.added}".strip()}
        for card in result.comparable.cards
    ]
    return ResultTable("What each method is", "", rows)
