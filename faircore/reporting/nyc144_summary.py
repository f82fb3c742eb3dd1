"""The summary of results that New York City's Local Law 144 requires to be published (6 RCNY § 5-303)."""

from datetime import date

from faircore.audit.nyc144 import SMALL_CATEGORY_SHARE
from faircore.audit.results import Audit, Breakdown, GroupRow
from faircore.formatting import UNDEFINED_TEXT, format_date, join_with_and
from faircore.reporting.blocks import KeyValues, Paragraph, Section, TableBlock, align_columns
from faircore.reporting.text.audit.terms import format_group_rate, format_ratio
from faircore.studies.review import ReviewOptions

NOT_STATED = "Not stated"


def list_missing_statements(audit: Audit, review: ReviewOptions) -> list[str]:
    """List what the rule requires of the summary, and the user has not supplied."""
    conditions = {
        "the source of the data": not review.data_source.strip(),
        "the tool's distribution date": review.distribution_date is None,
        "the reason for leaving out categories under 2%": _has_excluded_groups(audit)
        and not review.exclusion_reason.strip(),
        "a column for sex as well as one for race or ethnicity": not audit.by_column,
    }
    return [statement for statement, is_missing in conditions.items() if is_missing]


def build_nyc144_summary(audit: Audit, review: ReviewOptions, audit_date: date) -> Section:
    """Build the summary of an audit with the "nyc-144" standard. It has no verdict, as the rule has none."""
    missing = list_missing_statements(audit, review)
    rate_name = "scoring rate" if audit.data.is_median_cutoff else "selection rate"
    entries = {
        "Date of the bias audit": format_date(audit_date),
        "Distribution date of the tool": review.distribution_date and format_date(review.distribution_date),
        "Prepared by": review.prepared_by,
        "Source and explanation of the data": review.data_source.strip(),
        "Individuals assessed": f"{audit.people:,}. {audit.data.subject}",
        "In an unknown category": f"{audit.unknown_group:,}",
    }
    if _has_excluded_groups(audit):
        entries["Why categories under 2% are left out of the ratios"] = review.exclusion_reason.strip()
    note = (
        f"An impact ratio is a category's {rate_name} divided by the highest category's. Individuals in an "
        "unknown category are not in the rates of that table, and no category is inferred."
    )
    if audit.is_weighted:
        note += " Rates use sampling weights, and counts do not."
    return Section(
        "Summary of the bias audit under Local Law 144",
        [
            Paragraph(f"Not ready to publish. Missing: {join_with_and(missing)}.", is_alert=True)
            if missing
            else None,
            KeyValues({name: value or NOT_STATED for name, value in entries.items()}),
            Paragraph(note, is_caption=True),
            *(_build_table(audit, breakdown, rate_name) for breakdown in (*audit.by_column, audit)),
        ],
    )


def _build_table(audit: Audit, breakdown: Breakdown, rate_name: str) -> Section:
    """Tabulate every recorded category, and the number unknown."""
    rows = [
        {
            "Category": group.label,
            "Individuals": f"{group.count:,}",
            "Selected": UNDEFINED_TEXT if group.selected is None else f"{group.selected:,}",
            rate_name.capitalize(): format_group_rate(group),
            "Impact ratio": "left out" if _is_excluded(audit, group) else format_ratio(group.impact_ratio),
        }
        for group in breakdown.groups
        if group.count
    ]
    unknown = {"Category": "Unknown", "Individuals": f"{breakdown.unknown_group:,}"}
    return Section(f"By {breakdown.by}", [TableBlock(align_columns([*rows, unknown]))])


def _is_excluded(audit: Audit, group: GroupRow) -> bool:
    return group.impact_ratio is None and 0 < group.count < SMALL_CATEGORY_SHARE * audit.people


def _has_excluded_groups(audit: Audit) -> bool:
    return any(_is_excluded(audit, group) for breakdown in audit.breakdowns for group in breakdown.groups)
