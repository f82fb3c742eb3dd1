"""The text fields of a `Breakdown`: its groups' labels, and one finding for each comparison."""

from collections.abc import Mapping
from copy import replace
from itertools import starmap
from typing import Any

from faircore.audit.findings import build_finding
from faircore.audit.group_statistics import GroupStatistics
from faircore.audit.results import (
    AdjustedGap,
    Breakdown,
    Gap,
    GroupRow,
    StratifiedGap,
    Stratum,
    sort_gaps_by_severity,
)
from faircore.data.graph import CROSS_SEPARATOR
from faircore.formatting import capitalize_first, quote_value
from faircore.reporting.text.audit import terms
from faircore.reporting.text.audit.findings import describe_finding

_GAP_FIELDS = ("gaps", "refusal_gaps", "opportunity_gaps", "other_gaps", "across", "adjusted")


def describe_breakdown[T: Breakdown](
    table: T,
    statistics: GroupStatistics,
    small_categories: list[int],
    error_names: Mapping[str, str] = frozendict(),
) -> T:
    """Fill in the text of `table`. `error_names` gives the heading of each key in `GroupRow.errors`."""

    def describe_row(group: int, row: GroupRow) -> GroupRow:
        notes = {
            "reference": row.name == table.reference,
            "too small to judge": row.too_small,
            "withheld for privacy": row.withheld,
            "under 2% of people": group in small_categories,
        }
        factor_labels = statistics.grouping.format_levels(row.name)
        return replace(
            row,
            label=CROSS_SEPARATOR.join(factor_labels),
            display_name=statistics.grouping.format_label(row.name),
            factor_labels=factor_labels,
            note=capitalize_first(", ".join(note for note, applies in notes.items() if applies)),
            errors={error_names[kind]: rate for kind, rate in row.errors.items()},
        )

    share = terms.format_share(table.unknown_group / statistics.overall_rate.total)
    weighting = " Rates use the sampling weights, and counts do not." if table.is_weighted else ""
    status = "estimated from a survey" if table.is_surveyed else "unknown"
    coverage = f"The group is {status} for {table.unknown_group:,} ({share}).{weighting}"
    groups = list(starmap(describe_row, enumerate(table.groups)))
    table = table.model_copy(update={"coverage": coverage, "groups": groups})
    gaps = {name: [_describe_gap(gap, table) for gap in getattr(table, name)] for name in _GAP_FIELDS}
    described = table.model_copy(update=gaps)
    if isinstance(table, Stratum) and table.gaps:
        return described.model_copy(update={"finding": sort_gaps_by_severity([described])[0].finding})
    return described


def _describe_gap[T: (Gap, StratifiedGap, AdjustedGap)](gap: T, table: Breakdown) -> T:
    row, p_clause = describe_finding(build_finding(table, gap)), terms.format_p_clause(gap.p_value)
    topic = terms.MEASURE_LABELS[gap.measure] if isinstance(gap, Gap) else capitalize_first(row.scope_label)
    fields: dict[str, Any] = {
        "title": f"{topic}: {row.label} against {row.reference_label}",
        "finding": row.text,
    }
    if isinstance(gap, Gap) and (z := gap.standard_deviations) is not None:
        fields["tests"] = (
            f"The recorded rates are {abs(z):.1f} standard deviations apart. Fisher's {p_clause}."
        )
    elif not isinstance(gap, Gap) and gap.odds_ratio.value is not None:
        fields["finding"] += f" The odds ratio is {terms.format_ratio_range(gap.odds_ratio)}, {p_clause}."
    if isinstance(gap, Gap) and gap.tipping:
        label = row.label if gap.tipping.group == row.group else row.reference_label
        fields["tipping"] = replace(gap.tipping, label=label)
    if isinstance(gap, StratifiedGap) and gap.differs_against:
        fields["change"] = _describe_change(gap, gap.differs_against, table)
    return gap.model_copy(update=fields)


def _describe_change(gap: StratifiedGap, other: str, table: Breakdown) -> str:
    """Say that the gap against the group `other` differs among strata, with the extreme ratios."""
    names, ratios = {row.name: row.display_name for row in table.groups}, []
    for stratum in table.strata:
        rates = {
            row.name: row.inferred_rate.value if table.is_surveyed else row.rate
            for row in stratum.groups
            if not row.too_small
        }
        if (rate := rates.get(gap.group)) is not None and (other_rate := rates.get(other)):
            ratios.append((rate / other_rate, quote_value(stratum.value)))
    extremes = (min(ratios), max(ratios)) if len(ratios) > 1 else ()
    figures = " and ".join(f"{terms.format_ratio(ratio)} in {value}" for ratio, value in extremes)
    subject = f"The ratio of {names[gap.group]} to {names[other]}"
    return f"{subject} differs significantly by {quote_value(gap.column)}{figures and ': '}{figures}."
