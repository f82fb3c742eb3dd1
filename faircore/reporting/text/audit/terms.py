"""Labels, number formats and captions, shared by the dashboard, the report and the terminal."""

import math

from faircore.audit.options import FOUR_FIFTHS
from faircore.audit.results import Finding, GroupRow, Range, TippingPoint
from faircore.formatting import UNDEFINED_TEXT, format_percent

SUPPRESSED_TEXT = "withheld"
VERDICT_LABELS = frozendict(
    beyond="Evidence of a gap beyond the limit",
    likely_beyond="A real gap, likely beyond the limit",
    cannot_tell="Cannot tell",
    within="Evidence that the gap is within the limit",
)
VERDICT_BADGES = frozendict(
    beyond="Large gap found",
    likely_beyond="Large gap likely",
    cannot_tell="No all-clear",
    within="No large gap",
)
ROW_VERDICT_LABELS = frozendict(
    beyond="Beyond the limit",
    likely_beyond="Likely beyond",
    cannot_tell="Unsettled",
    within="Within the limit",
)
MEASURE_LABELS = frozendict(dp_gap="Selection rate", refusal_gap="Refusal rate", eo_gap="Equal opportunity")
CLUSTER_CAVEAT = "Clusters are inferred from the links or columns. They may match no demographic group."
ESTIMATE_ASSUMPTIONS = frozendict(
    {
        "Recorded only": "Leaves out people with no recorded group. It assumes that, within a group, the "
        "refused and the selected withhold equally often.",
        "Estimated": "Shares the blanks among the groups, and corrects the guesses against the people on "
        "record. It assumes that, given what the file shows, withholding does not depend on the group.",
        "With the survey": "Lets the answers of a random sample stand for everyone with no recorded group. "
        "Its interval allows for those who did not answer.",
        "Extra blanks": "One decision has more blanks than the other. This is the range if the extra "
        "ones all belong to one of the two groups.",
        "Bounds": "The extremes if every blank fell the worst or the best way. They assume nothing, and "
        "describe this file only.",
        "Weighted": "Counts everyone towards each group by their chance of being in it. It assumes that "
        "decisions ignore the group once the clues are known, and usually understates a gap.",
        "Likelihood": "Fits the decisions to the chances. It assumes that a name bears on the decision only "
        "through the group, though names also hint at age and class.",
    }
)


def format_ratio(ratio: float | None, limit: float = FOUR_FIFTHS) -> str:
    """Format a ratio to two decimals, or to more if two would round it to `limit` or its reciprocal."""
    if ratio is None:
        return UNDEFINED_TEXT
    limits = [round(bound, 6) for bound in (limit, 1 / limit) if not math.isclose(ratio, bound)]
    digits = next((digits for digits in (2, 3, 4) if round(ratio, digits) not in limits), 5)
    return f"{ratio:,.{digits}f}"


def format_ratio_bounds(ratio: Range, limit: float = FOUR_FIFTHS) -> str:
    """Format a ratio's interval as "0.41 to 0.85", or as "0.41 or more"."""
    low = format_ratio(ratio.low, limit)
    return f"{low} or more" if ratio.high is None else f"{low} to {format_ratio(ratio.high, limit)}"


def format_ratio_range(ratio: Range, limit: float = FOUR_FIFTHS) -> str:
    """Format a ratio as "0.60 (0.41 to 0.85)", omitting whichever part is undefined."""
    if ratio.low is None:
        return format_ratio(ratio.value, limit)
    bounds = format_ratio_bounds(ratio, limit)
    return bounds if ratio.value is None else f"{format_ratio(ratio.value, limit)} ({bounds})"


def format_share(share: float) -> str:
    """Format a share as "25%", or with one decimal if it is under 1%."""
    return format_percent(share, int(0 < share < 0.01))


def format_p_value(p_value: float | None) -> str:
    """Format a p-value as "0.23", "0.007" or "< 0.001"."""
    if p_value is None:
        return UNDEFINED_TEXT
    return "< 0.001" if p_value < 0.001 else f"{p_value:.{3 if p_value < 0.1 else 2}f}"


def format_p_clause(p_value: float | None) -> str:
    """Format a p-value as "p = 0.007" or "p < 0.001"."""
    return f"p = {format_p_value(p_value)}".replace("= <", "<")


def format_gap_range(gap: Range) -> str:
    """Format a signed gap and its interval in percentage points."""
    value, low, high = (
        None if number is None else f"{100 * number:+z.1f}" for number in (gap.value, gap.low, gap.high)
    )
    if low is None:
        return value or UNDEFINED_TEXT
    return f"{value} ({low} to {high})" if value else f"{low} to {high}"


def describe_tipping_point(tipping: TippingPoint) -> str:
    """Say how uneven the nonresponse would have to be to change a gap's conclusion."""
    digits = 0 if tipping.needed - tipping.assumed >= 0.015 and tipping.needed < 0.995 else 1
    return (
        f"The conclusion changes if {format_percent(tipping.needed, digits)} of the "
        f"{'selected' if tipping.selected else 'refused'} in {tipping.label} left their group blank"
        f"{' even if asked' * tipping.surveyed}, "
        f"in place of the {format_percent(tipping.assumed, digits)} assumed."
    )


def format_row_verdict(row: Finding) -> str:
    """Return the label of a row's verdict or, if it has none, of its significance."""
    if row.verdict is None:
        return "Significant" if row.more_than_chance else "Not significant"
    return ROW_VERDICT_LABELS[row.verdict]


def format_group_rate(group: GroupRow) -> str:
    """Format a group's selection rate, or its approximate rate. Return "" if it has neither."""
    if group.approximate_rate.value is not None:
        return f"about {100 * group.approximate_rate.value:.3g}%"
    return "" if group.rate is None else format_percent(group.rate, 1)
