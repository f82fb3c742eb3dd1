"""The report's section on whether the network accounts for the gap. It holds aggregates only."""

import logging
from collections.abc import Callable

from faircore.audit.results import Audit, Range
from faircore.formatting import format_percent
from faircore.network.results import NetworkAnalysis, NetworkGap
from faircore.reporting.auditing import get_audited_input
from faircore.reporting.blocks import Chart, Paragraph, Section, TableBlock
from faircore.reporting.text.network import (
    FIXED_HEADLINES,
    VERDICT_LABELS,
    describe_assortativity,
    format_range,
    get_group_label,
)
from faircore.selection.audit_subject import is_auditing_column
from faircore.studies.review import ReviewOptions
from faircore.studies.study import Study
lazy from faircore.reporting.auditing import analyze_column_network, analyze_study_network
lazy from faircore.reporting.charts.network_gap import plot_gap_parts

TITLE = "Does the network cause the gap?"
FAILURE_NOTE = "The network analysis could not be completed. No other part of this report depends on it."
MAX_GAP_ROWS, CHART_HEIGHT = 6, 230


def build_network_sections(
    audit: Audit,
    study: Study | None,
    review: ReviewOptions,
    get_network: Callable[[], NetworkAnalysis] | None = None,
) -> tuple[Section | None, Section | None]:
    """Analyse the links of `audit`, and build the sections for the first page and for the evidence.

    The first is None unless the network contributes to the first gap. Both are None without links, and while
    `audit` has questions. `get_network` supplies the analysis, for a caller that has it or uses a worker.
    """
    source = get_audited_input(audit)
    graph = study.graph if study else source and source[0].graph
    if graph is None or audit.questions:
        return None, None
    is_model = study is not None and not is_auditing_column(study, review)
    # Similarity edges that were built for a file with no links affect only a trained model.
    if graph.metadata.links_are_similarity and (is_model or not graph.encoding or graph.encoding.had_links):
        return None, Section(TITLE, [Paragraph(FIXED_HEADLINES["similarity"])])
    if graph.metadata.links_are_similarity or not graph.edges.size:
        return None, None
    try:
        if get_network:
            return _build_result_sections(get_network())
        if study:
            return _build_result_sections(analyze_study_network(study, review, with_models=False))
        return _build_result_sections(analyze_column_network(*source or ()))
    except Exception as error:  # The audit is complete, so no failure here may prevent its report.
        logging.getLogger(__name__).warning("The report omits the network analysis: %r", error)
        return None, Section(TITLE, [Paragraph(FAILURE_NOTE)])


def _build_result_sections(result: NetworkAnalysis) -> tuple[Section | None, Section]:
    if not result.gaps:
        return None, Section(TITLE, [Paragraph(result.headline)])
    rows = [_build_gap_row(result, gap) for gap in result.gaps[:MAX_GAP_ROWS]]
    figure = plot_gap_parts(result.gaps[0]).update_layout(height=CHART_HEIGHT)
    omitted_note = f"The table has the first {len(rows)} of {len(result.gaps)} gaps."
    evidence = [
        Paragraph(result.headline),
        Chart("The parts of the gap", lambda: figure) if result.verdict != "no_gap" else None,
        TableBlock(rows),
        Paragraph(_describe_mixing(result)),
        Paragraph(" ".join([*result.notes, omitted_note if len(rows) < len(result.gaps) else ""]), True),
    ]
    finding = Section(TITLE, [Paragraph(f"{result.headline} The share shows association, not cause.")])
    return finding if result.verdict == "network" else None, Section(TITLE, evidence)


def _build_gap_row(result: NetworkAnalysis, gap: NetworkGap) -> dict[str, str]:
    """Format `gap` as the chart draws it: positive, like every estimate in its direction."""
    sign = -1 if (gap.gap.value or 0) < 0 else 1

    def format_estimate(estimate: Range) -> str:
        value, *bounds = (100 * sign * number for _, number in estimate)
        return f"{value:z.1f} ({min(bounds):z.1f} to {max(bounds):z.1f})"

    group, reference = (get_group_label(result, name) for name in (gap.group, gap.reference))
    return {
        "Selection rate": f"{group} {'below' if sign < 0 else 'above'} {reference}",
        "Gap in points": format_estimate(gap.gap),
        "Neighbours and position": format_estimate(gap.network_part),
        **({"Gap if links ignored groups": format_estimate(gap.rewired_gap)} if gap.curve else {}),
        "Finding": VERDICT_LABELS[gap.verdict],
    }


def _describe_mixing(result: NetworkAnalysis) -> str:
    """Describe the mixing of the first gap's group, unless it is withheld, and the assortativity."""
    group = result.gaps[0].group
    sentences = [
        f"For {get_group_label(result, group)}, {format_range(cell.share, '.0%')} of links "
        f"stay within the group, against {format_percent(cell.chance)} by chance."
        for cell in result.mixing
        if cell.group == cell.neighbour_group == group and not cell.withheld
    ]
    return " ".join([*sentences, describe_assortativity(result)])
