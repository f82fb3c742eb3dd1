"""What the report shows of an audit on its first page, in its evidence and in its appendices."""

from collections.abc import Sequence
from copy import replace

from faircore.audit.results import FLAGGED_VERDICTS, Audit, Finding, Gap
from faircore.formatting import format_count, format_people, format_quoted_list, join_truncated
from faircore.reporting.blocks import Block, HtmlBlock, Paragraph, Section, TableBlock
from faircore.reporting.findings_table import render_findings_table
from faircore.reporting.sections import (
    URGENT_WARNING_CODES,
    build_calibration_blocks,
    build_cluster_sections,
    build_error_blocks,
    build_estimate_blocks,
    build_rate_blocks,
    build_sources_section,
    build_stratum_sections,
    build_survey_section,
    build_trend_chart,
)
from faircore.reporting.table_rows import build_decomposition_rows
from faircore.reporting.text.audit.survey import describe_survey_briefly

MAX_FIRST_PAGE_ROWS, MAX_EVIDENCE_ROWS, MAX_APPENDIX_ROWS = 10, 12, 60
"""The most rows in one table of findings. An appendix exceeds its maximum to keep every flagged row."""


def build_first_page(audit: Audit) -> list[Block]:
    """Build what follows the verdict: the scope, urgent warnings, findings and error rates."""
    tables, survey = audit.by_column or [audit], audit.survey
    columns = format_quoted_list(
        table.by for table in tables if any(row.count for row in table.groups) or table.is_surveyed
    )
    scope = [
        f"{format_people(audit.people)}{f', compared by {columns}' if columns else ''}.",
        audit.data.subject,
        "Local Law 144's tables are in the appendices. That law sets no limit." if audit.standard else "",
        *(note.text for note in audit.assumptions if note.kind == "blank_decisions"),
    ]
    alerts = dict.fromkeys(
        warning.message for warning in audit.warnings if warning.code in URGENT_WARNING_CODES
    )
    # The table's notes would repeat the subject and the survey.
    table = render_findings_table(
        replace(audit, data=replace(audit.data, subject=""), survey=None),
        audit.rows[:MAX_FIRST_PAGE_ROWS],
        has_error_ratios=False,
    )
    return [
        Section("What was audited", [Paragraph(" ".join(filter(None, scope)))]),
        Section(
            "Follow-up survey",
            [Paragraph(f"{describe_survey_briefly(survey)} {survey.sentences[-1]}")] if survey else [],
        ),
        *(Paragraph(alert, is_alert=True) for alert in alerts),
        Section(
            "Findings",
            [HtmlBlock(table), _describe_omitted(audit.rows[MAX_FIRST_PAGE_ROWS:], "the appendices")],
        ),
        Section("Error rates", build_error_blocks(audit, tables, MAX_FIRST_PAGE_ROWS)),
    ]


def list_evidence(
    audit: Audit, alternatives: Section | None, network: Section | None
) -> list[Section | None]:
    """List the evidence by priority. The browser moves what exceeds four pages to the appendices."""
    gap, columns = _find_deciding_gap(audit), [row.by for row in audit.rows]
    # Charts are of one group column, since the crossed groups are too many to read.
    lead_table = min(audit.by_column or [audit], key=lambda table: [*columns, table.by].index(table.by))
    like_for_like = [
        row
        for row in _list_all_rows(audit)
        if row.scope in ("strata", "controls") and row.pair != audit.rows[0].pair and row.by == lead_table.by
    ]
    return [
        _build_deciding_section(audit) if audit.rows else None,
        build_survey_section(audit),
        # The survey's chart replaces that of the estimates.
        Section(
            "Allowing for unknown groups", build_estimate_blocks(gap)[bool(audit.survey) :] if gap else []
        ),
        Section(f"Selection rates by {lead_table.by}", build_rate_blocks(lead_table, audit.limit)),
        *build_cluster_sections(audit),
        network,
        Section(
            "Like for like",
            [
                build_trend_chart(audit, lead_table),
                *_build_detail_blocks(audit, like_for_like, MAX_EVIDENCE_ROWS),
            ],
        ),
        alternatives,
        Section("What a score means for each group", build_calibration_blocks(lead_table)),
        build_sources_section(audit),
        *(
            Section(f"Selection rates by {table.by}", build_rate_blocks(table, audit.limit, has_chart=False))
            for table in audit.breakdowns
            if table is not lead_table
        ),
    ]


def list_comparison_appendices(audit: Audit) -> list[Section]:
    """List the rows that the first page omits and, under a legal standard, each stratum's table."""
    tables = audit.by_column or [audit]
    has_omitted_errors = sum(len(table.groups) for table in tables) > MAX_FIRST_PAGE_ROWS
    shown = [*audit.rows[:MAX_FIRST_PAGE_ROWS], *_select_rows(_list_deciding_rows(audit), MAX_EVIDENCE_ROWS)]
    rows = [row for row in _list_all_rows(audit) if row not in shown]
    return [
        Section(
            "Further comparisons",
            _build_detail_blocks(
                audit, rows, max(MAX_APPENDIX_ROWS, sum(map(_is_flagged, rows))), "the spreadsheets"
            ),
        ),
        Section("Every group's error rates", build_error_blocks(audit, tables) if has_omitted_errors else []),
        Section(
            "Impact ratios in each part of the file",
            [*build_stratum_sections(table, audit.limit) for table in tables if audit.standard],
        ),
    ]


def _find_deciding_gap(audit: Audit) -> Gap | None:
    """Return the gap in the first row, or None if that row combines strata or is from a model or a screen."""
    if not audit.rows:
        return None
    lead = audit.rows[0]
    strata = [
        stratum
        for table in audit.breakdowns
        for stratum in table.strata
        if (stratum.column, stratum.value) == (lead.column, lead.value)
    ]
    gaps = [
        *table.all_gaps for table in (audit.breakdowns if lead.scope in ("overall", "qualified") else strata)
    ]
    return next((gap for gap in gaps if gap.key == (lead.by, lead.measure, lead.group, lead.reference)), None)


def _build_deciding_section(audit: Audit) -> Section:
    """Build every comparison of the two groups in the first row: overall, in strata and with controls."""
    lead, gap = audit.rows[0], _find_deciding_gap(audit)
    table = next(table for table in audit.breakdowns if table.by == lead.by)
    stratified = [other for other in table.across if {other.group, other.reference} == lead.pair[1]]
    adjusted = [other for other in table.adjusted if {other.group, other.reference} == lead.pair[1]]
    return Section(
        f"The deciding gap: {lead.label} against {lead.reference_label}",
        [
            *_build_detail_blocks(audit, _list_deciding_rows(audit), MAX_EVIDENCE_ROWS),
            Paragraph(f"{lead.text} {gap.tests if gap else ''}"),
            *(Paragraph(f"{other.finding} {other.change}", is_caption=True) for other in stratified),
            *(Paragraph(other.finding, is_caption=True) for other in adjusted),
            *(TableBlock(build_decomposition_rows(other)) for other in adjusted),
        ],
    )


def _build_detail_blocks(
    audit: Audit, rows: Sequence[Finding], max_rows: int, location: str = "the appendices"
) -> list[Block]:
    """Draw up to `max_rows` of `rows`, and say that the others are in `location`."""
    shown = _select_rows(rows, max_rows)
    table = render_findings_table(audit, shown, is_detail=True, has_error_ratios=False)
    return [HtmlBlock(table), _describe_omitted([row for row in rows if row not in shown], location)]


def _select_rows(rows: Sequence[Finding], max_rows: int) -> list[Finding]:
    """Return up to `max_rows` of `rows` in their order, preferring the flagged ones."""
    indices = sorted(range(len(rows)), key=lambda index: not _is_flagged(rows[index]))[:max_rows]
    return [rows[index] for index in sorted(indices)]


def _list_deciding_rows(audit: Audit) -> list[Finding]:
    """List the rows of the first row's groups. In a stratum, its group may have another reference."""
    return [
        row
        for lead in audit.rows[:1]
        for row in _list_all_rows(audit)
        if row.pair == lead.pair or (row.by, row.group) == (lead.by, lead.group)
    ]


def _list_all_rows(audit: Audit) -> list[Finding]:
    return [*audit.rows, *(row for row in audit.detail_rows if row not in audit.rows)]


def _is_flagged(row: Finding) -> bool:
    return row.verdict in FLAGGED_VERDICTS or row.reason == "hidden"


def _describe_omitted(rows: Sequence[Finding], location: str) -> Paragraph:
    labels = list(dict.fromkeys(row.label for row in rows if _is_flagged(row)))
    flagged = join_truncated(labels, MAX_FIRST_PAGE_ROWS) or "none"
    text = f"See {location} for {format_count(len(rows), 'more comparison')}. Flagged there: {flagged}."
    return Paragraph(text if rows else "", is_caption=True)
