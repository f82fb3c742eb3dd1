"""The sections that present an `Audit`, shared by the dashboard, the HTML report and the terminal."""

from collections.abc import Callable, Sequence
from functools import partial

from faircore.audit.results import (
    Audit,
    Breakdown,
    DisparityEstimate,
    Gap,
)
from faircore.reporting.blocks import Block, Bullets, Chart, Paragraph, Section, TableBlock
from faircore.reporting.charts.audit import (
    plot_gap_estimates,
    plot_rate_trends,
    plot_score_calibration,
    plot_selection_rates,
    plot_survey_stages,
)
from faircore.reporting.table_rows import (
    build_auc_rows,
    build_decomposition_rows,
    build_error_rows,
    build_estimate_rows,
    build_group_rows,
    build_proxy_feature_rows,
    filter_nameable,
)
from faircore.reporting.text.audit.error_rates import POSITIVE_DECISION_NOTES
from faircore.reporting.text.audit.headline import find_lead_gap
from faircore.reporting.text.audit.survey import format_stage_ratio, list_survey_stages
from faircore.reporting.text.audit.terms import (
    CLUSTER_CAVEAT,
    VERDICT_BADGES,
    describe_tipping_point,
)

URGENT_WARNING_CODES = frozenset(
    {
        "survey_unused",
        "one_decision",
        "nearly_constant",
        "no_decision",
        "decision_reading",
        "uneven_outcomes",
        "out_of_view",
    }
)
"""The codes of the warnings that question the decisions themselves, which the first page repeats."""


def list_warning_messages(audit: Audit) -> list[str]:
    """List the distinct messages of the audit's warnings, in order."""
    return list(dict.fromkeys(warning.message for warning in audit.warnings))


def build_counts_section(audit: Audit) -> Section:
    """Build the tables of counts and rates, for each group column and for the columns crossed."""
    blocks = _build_breakdown_blocks(audit, lambda table: build_rate_blocks(table, audit.limit))
    return Section(
        "New York's Local Law 144 tables" if audit.standard else "Counts and rates",
        [*blocks, Bullets(audit.standard_notes), *build_cluster_sections(audit)],
    )


def build_rate_blocks(breakdown: Breakdown, limit: float, *, has_chart: bool = True) -> list[Block | None]:
    """Build the chart and the table of one breakdown's selection rates."""
    plot = partial(plot_selection_rates, breakdown, limit)
    return [
        Chart(f"Selection rate by {breakdown.by}", plot) if has_chart and breakdown.reference else None,
        TableBlock(build_group_rows(breakdown, limit)),
        Paragraph(breakdown.coverage if breakdown.is_weighted else "", is_caption=True),
    ]


def build_cluster_sections(audit: Audit) -> list[Section]:
    """Build the tables that replace recorded groups where there are none: clusters, and revealed groups."""
    return [
        Section(title, [Paragraph(caveat), TableBlock(build_group_rows(table, audit.limit))])
        for title, caveat, table in (
            ("Inferred clusters", CLUSTER_CAVEAT, audit.clusters),
            ("With no group hidden", "", None if audit.gaps else audit.truth),
        )
        if table
    ]


def build_findings_section(
    audit: Audit, compute_sensitivity: Callable[[Gap], DisparityEstimate | None]
) -> Section:
    """Build the first row's tests, and its estimates under each assumption about the missing groups."""
    blocks: list[Block | None] = []
    if gap := find_lead_gap(audit):
        blocks = [
            Paragraph(f"{gap.finding} {gap.tests}"),
            *build_estimate_blocks(gap, compute_sensitivity(gap)),
        ]
    return Section("How sure it is", blocks)


def build_estimate_blocks(gap: Gap, sensitivity: DisparityEstimate | None = None) -> list[Block | None]:
    """Build the chart and the table of a gap's estimates. There are none if every group is recorded."""
    estimates = _label_estimates(gap, sensitivity)
    if not estimates or gap.primary_estimate.value is None:
        return []
    figures = TableBlock(build_estimate_rows(estimates, gap.limit))
    return [
        Chart(gap.title, partial(plot_gap_estimates, gap, estimates)),
        Paragraph(describe_tipping_point(gap.tipping)) if gap.tipping else None,
        Section("The figures, and what each assumes", [figures], collapsed=True),
    ]


def build_survey_section(audit: Audit) -> Section | None:
    """Build the verdict with a follow-up survey beside the one without, and what the survey was."""
    if not (survey := audit.survey):
        return None
    stages, lead = list_survey_stages(audit), audit.rows[0] if audit.rows else None
    rows = [
        {
            "": label,
            "Verdict": VERDICT_BADGES[verdict],
            "Ratio, with its interval": format_stage_ratio(ratio, (lead or audit).limit),
        }
        for label, verdict, ratio in stages
    ]
    chart = (
        Chart("The ratio before and with the survey", partial(plot_survey_stages, lead, stages))
        if lead
        else None
    )
    return Section("The follow-up survey", [chart, TableBlock(rows), Bullets(survey.sentences)])


def build_adjusted_section(audit: Audit) -> Section:
    """Build the statistics behind the like-for-like rows of the findings table, and each stratum's counts."""

    def build_blocks(breakdown: Breakdown) -> list[Block | None]:
        stratified = [
            f"{gap.finding} {gap.change}".strip() for gap in filter_nameable(breakdown, breakdown.across)
        ]
        return [
            build_trend_chart(audit, breakdown),
            Bullets(stratified),
            *(
                Section(gap.title, [Paragraph(gap.finding), TableBlock(build_decomposition_rows(gap))])
                for gap in filter_nameable(breakdown, breakdown.adjusted)
            ),
            Section("Counts in each part", build_stratum_sections(breakdown, audit.limit), collapsed=True),
        ]

    strata_columns = {stratum.column for stratum in audit.strata}
    screened = [subgroup.finding for subgroup in audit.looks if subgroup.column not in strata_columns]
    return Section("Like for like", [Bullets(screened), *_build_breakdown_blocks(audit, build_blocks)])


def build_trend_chart(audit: Audit, breakdown: Breakdown) -> Chart | None:
    """Build the chart of selection rates over time, or return None unless the strata are periods."""
    has_trend = audit.strata_are_periods and breakdown.strata
    return Chart("Selection rates over time", partial(plot_rate_trends, breakdown)) if has_trend else None


def build_stratum_sections(breakdown: Breakdown, limit: float) -> list[Section]:
    """Build the table of counts and rates of each stratum."""
    return [
        Section(f"{stratum.column}: {stratum.value}", [TableBlock(build_group_rows(stratum, limit))])
        for stratum in breakdown.strata
    ]


def build_errors_section(audit: Audit) -> Section:
    """Build each group's error rates, and the calibration of any score."""
    blocks = _build_breakdown_blocks(
        audit, lambda table: [*build_error_blocks(audit, [table]), *build_calibration_blocks(table)]
    )
    return Section("Errors, against the real outcomes", blocks)


def build_error_blocks(
    audit: Audit, breakdowns: Sequence[Breakdown], max_rows: int | None = None
) -> list[Block | None]:
    """Build one table of the error rates in `breakdowns`, and its key. `max_rows` truncates the table."""
    rows = [*build_error_rows(breakdown) for breakdown in breakdowns]
    key = [
        *(f"{errors.name.removesuffix(' rate')}: {errors.description}." for errors in audit.error_rates),
        POSITIVE_DECISION_NOTES[audit.positive_decision],
        "* Statistically significant, allowing for multiple comparisons and unknown groups.",
    ]
    if len(rows[:max_rows]) < len(rows):
        key.append("The appendices have every group.")
    return [TableBlock(rows[:max_rows]), Paragraph(" ".join(key), is_caption=True)] if rows else []


def build_calibration_blocks(breakdown: Breakdown) -> list[Block | None]:
    """Build the chart of a score's calibration, and the table of its AUC in each group."""
    if not any(group.calibration for group in breakdown.groups):
        return [TableBlock(build_auc_rows(breakdown))]
    return [
        Chart(f"Calibration by {breakdown.by}", partial(plot_score_calibration, breakdown)),
        Paragraph(
            "Calibration: where the lines meet, a score means the same for each group.", is_caption=True
        ),
        TableBlock(build_auc_rows(breakdown)),
    ]


def build_sources_section(audit: Audit) -> Section:
    """Build the possible sources of a gap, with the table of proxy features."""
    table = TableBlock(build_proxy_feature_rows(audit))
    return Section("Where a gap may come from", [Bullets(audit.sources.sentences), table])


def _build_breakdown_blocks(
    audit: Audit, build_blocks: Callable[[Breakdown], list[Block | None]]
) -> list[Block | None]:
    """Apply `build_blocks` to each group column's breakdown, then to that of the columns crossed."""
    if not audit.by_column:
        return build_blocks(audit)
    return [
        Section(f"By {table.by}", build_blocks(table), collapsed=table is audit and not audit.standard)
        for table in (*audit.by_column, audit)
    ]


def _label_estimates(gap: Gap, sensitivity: DisparityEstimate | None = None) -> dict[str, DisparityEstimate]:
    """Return a gap's estimates by display label. There are none if every group is recorded."""
    if gap.weighted:
        return {"Likelihood": gap.estimated, "Weighted": gap.weighted}
    candidates = {
        "Recorded only": gap.recorded,
        "With the survey" if gap.surveyed else "Estimated": gap.estimated,
        "Blanks not random": sensitivity,
        "Extra blanks": gap.excess,
        "Bounds": gap.bounds,
        "Blanks filled in": gap.filled_in,
        "Truth": gap.truth,
    }
    return {
        label: estimate
        for label, estimate in candidates.items()
        if estimate and estimate != DisparityEstimate() and gap.blanks
    }
