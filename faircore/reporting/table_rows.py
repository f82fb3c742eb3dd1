"""The tables of an audit, as rows of formatted text."""

from collections.abc import Iterable

from faircore.audit.results import (
    AdjustedGap,
    Audit,
    Breakdown,
    DisparityEstimate,
    ErrorRate,
    ErrorRateTable,
    Gap,
    GroupRow,
    Range,
    StratifiedGap,
)
from faircore.formatting import format_auc, format_count, format_percent
from faircore.reporting.blocks import TextRows, align_columns
from faircore.reporting.charts.theme import UNKNOWN_NAME
from faircore.reporting.text.audit.terms import (
    ESTIMATE_ASSUMPTIONS,
    SUPPRESSED_TEXT,
    format_gap_range,
    format_group_rate,
    format_p_clause,
    format_p_value,
    format_ratio,
    format_ratio_range,
)
from faircore.stats.suppression import MIN_CELL_SIZE, is_small_cell

TEST_HEADINGS = ("Standard deviations", "Fisher's p", "Shortfall")
UNIDENTIFIED_TEXT = "not shown by the clues"


def get_nameable_groups(breakdown: Breakdown) -> list[GroupRow]:
    """Return the non-empty groups that may be named. A small group's name itself discloses its members."""
    return [
        group
        for group in breakdown.groups
        if (group.count or group.inferred_count) and not _is_small_group(group)
    ]


def filter_nameable[T: (Gap, StratifiedGap, AdjustedGap)](breakdown: Breakdown, gaps: Iterable[T]) -> list[T]:
    """Return the `gaps` whose group and reference may both be named."""
    small_names = {group.name for group in breakdown.groups if _is_small_group(group)}
    return [gap for gap in gaps if small_names.isdisjoint((gap.group, gap.reference))]


def summarize_small_groups(breakdown: Breakdown) -> tuple[str, int]:
    """Return a collective label for the groups that may not be named, and their total size."""
    sizes = [group.count for group in breakdown.groups if _is_small_group(group)]
    return f"{format_count(len(sizes), 'group')} of under {MIN_CELL_SIZE} people", sum(sizes)


def _is_small_group(group: GroupRow) -> bool:
    return group.withheld and is_small_cell(group.count)


def build_group_rows(breakdown: Breakdown, limit: float) -> TextRows:
    """Tabulate each group's counts, rate and tests, unknown last; or the rates inferred from proxies."""
    has_records = breakdown.is_surveyed and any(group.count for group in breakdown.groups)
    if (inferred_rows := _build_inferred_rows(breakdown)) and not has_records:
        return inferred_rows
    # Under Local Law 144, the table's reference can differ from that of the tests.
    gaps = {
        gap.group: gap for gap in breakdown.gaps if gap.reference == breakdown.reference and not gap.surveyed
    }
    rows = [
        _format_count_cells(group.label, group.count, group.selected)
        | {"Selection rate": format_group_rate(group)}
        | {"Impact ratio": "" if group.impact_ratio is None else format_ratio(group.impact_ratio, limit)}
        | (_format_test_cells(gaps[group.name]) if group.name in gaps else dict.fromkeys(TEST_HEADINGS, ""))
        | {"Rate with the survey": _format_rate_interval(group.inferred_rate) if group.inferred_count else ""}
        | {"Note": group.note}
        for group in get_nameable_groups(breakdown)
    ]
    remainders = [
        (*summarize_small_groups(breakdown), None),
        (UNKNOWN_NAME, breakdown.unknown_group, breakdown.unknown_selected),
    ]
    unweighted = {"Selection rate": ""} if breakdown.is_weighted else {}
    rows += [
        _format_count_cells(label, count, selected) | unweighted
        for label, count, selected in remainders
        if count
    ]
    return align_columns(rows)


def _format_count_cells(label: str, count: int, selected: int | None) -> dict[str, str]:
    return {
        "Group": label,
        "People": f"{count:,}",
        "Selected": SUPPRESSED_TEXT if selected is None else f"{selected:,}",
        "Selection rate": format_percent(selected / count, 1) if count and selected is not None else "",
    }


def _format_test_cells(gap: Gap) -> dict[str, str]:
    z = "" if gap.standard_deviations is None else f"{gap.standard_deviations:z.1f}"
    p_value = "" if gap.p_value is None else format_p_value(gap.p_value)
    shortfall = f"{gap.shortfall:,.0f}" if gap.shortfall and gap.shortfall > 0 else ""
    return dict(zip(TEST_HEADINGS, (z, p_value, shortfall), strict=True))


def _format_rate_interval(rate: Range) -> str:
    return "{} ({} to {})".format(*(format_percent(share, 1) for share in (rate.value, rate.low, rate.high)))


def _build_inferred_rows(breakdown: Breakdown) -> TextRows:
    """Tabulate the inferred groups whose presence the names show or, if there are none, only the sizes."""
    groups = [group for group in breakdown.groups if group.inferred_count]
    identified = [group for group in groups if group.inferred_rate.value is not None]
    return [
        {
            "Group" if breakdown.is_surveyed else "Inferred group": group.name,
            "People, roughly": f"{group.inferred_count:,}",
            "Selection rate": _format_rate_interval(group.inferred_rate) if identified else UNIDENTIFIED_TEXT,
        }
        for group in identified or groups
    ]


def build_error_rows(breakdown: Breakdown) -> TextRows:
    """Tabulate both error rates with their ratios and tests, by descending rate of wrong refusals."""
    labels = {group.name: group.display_name for group in breakdown.groups if not _is_small_group(group)}
    tables = breakdown.error_rates
    rows: dict[str, dict[str, str]] = {}
    for errors in tables:
        for row in errors.groups:
            if row.group in labels:
                rows.setdefault(row.group, {"Group": labels[row.group]}).update(
                    _format_error_cells(errors, row)
                )
    rates = {
        row.group: row.rate or 0 for errors in tables if errors.measure == "fn_gap" for row in errors.groups
    }
    return [rows[name] for name in sorted(rows, key=rates.__getitem__, reverse=True)]


def _format_error_cells(errors: ErrorRateTable, row: ErrorRate) -> dict[str, str]:
    ratio = "" if row.ratio == Range() else format_ratio_range(row.ratio, limit=1)
    test = "" if row.p_value is None else format_p_clause(row.p_value) + "*" * row.more_than_chance
    return {
        errors.name: SUPPRESSED_TEXT if row.withheld else format_percent(row.rate, 1),
        errors.name.replace("rate", "ratio"): "Reference" if row.group == errors.reference else ratio,
        errors.name.replace("rate", "test"): test,
    }


def build_auc_rows(breakdown: Breakdown) -> TextRows:
    """Tabulate how well a score ranks each group's outcomes."""
    return [
        {"Group": group.label, "Score's AUC": format_ratio_range(group.auc, limit=1)}
        for group in get_nameable_groups(breakdown)
        if group.auc.value is not None
    ]


def build_estimate_rows(estimates: dict[str, DisparityEstimate], limit: float) -> TextRows:
    """Tabulate the labelled `estimates` of one gap, as ratios and in percentage points."""
    return [
        {
            "Answer": label,
            "Ratio": format_ratio_range(estimate.ratio, limit),
            "Gap in points": format_gap_range(estimate),
            "What it assumes": ESTIMATE_ASSUMPTIONS.get(label, ""),
        }
        for label, estimate in estimates.items()
    ]


def build_decomposition_rows(gap: AdjustedGap) -> TextRows:
    """Tabulate the raw gap, each control's contribution in descending size, and the remainder."""
    contributions = sorted(gap.accounted.items(), key=lambda entry: -abs(entry[1]))
    parts = [
        ("The raw gap", Range(value=gap.raw_gap)),
        *((f"Accounted for by {column}", Range(value=value)) for column, value in contributions),
        ("Remains among people who are alike", gap.remaining_gap),
    ]
    return [
        {"Part of the gap": label, "Points": format_gap_range(part)} for label, part in parts if contributions
    ]


def build_proxy_feature_rows(audit: Audit) -> TextRows:
    """Tabulate the features that predict both the group and the decision."""
    labels = {group.name: group.label for group in audit.groups}
    return [
        {
            "Column": feature.column,
            "Points to": labels.get(feature.group, feature.group),
            "Tells the group (AUC)": format_auc(feature.group_auc),
            "Tells the decision (AUC)": format_auc(feature.decision_auc),
        }
        for feature in audit.sources.stand_ins
    ]
