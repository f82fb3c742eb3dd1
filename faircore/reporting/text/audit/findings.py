"""The words for one row of the findings table: whom it covers, what it shows, and how certain that is."""

import math
import re
from collections.abc import Callable
from copy import replace

from faircore.audit.results import FLAGGED_VERDICTS, Finding
from faircore.formatting import capitalize_first, format_percent, quote_value
from faircore.reporting.text.audit.terms import format_ratio, format_ratio_bounds
from faircore.stats.contingency import MIN_GROUP_SIZE

MAX_SIMILAR_DEVIATION = 0.03
"""A ratio this near 1 is not described as worse, unless it is significant."""
_REASON_PHRASES = frozendict(
    unidentified="the clues cannot tell these groups apart",
    too_small=f"a group has under {MIN_GROUP_SIZE} known members",
    constant="nearly everyone gets the same decision",
    inferred="groups are inferred from clues",
    inestimable="unknown groups cannot be estimated",
    unrecorded="part of the file records nobody's group",
    extra_blanks="unknown groups could overturn it",
    declined="those who did not answer could overturn it",
    blanks="estimating unknown groups changes the answer",
    chance="not statistically significant",
    interval="it could be either side of the limit",
    uncleared="the overall rates may hide a gap",
    undefined="too few comparable people",
    incomplete="it rests on missing groups or controls",
    hidden="the overall rates hide it",
    explained="the overall gap disappears",
)
_SIDE_PHRASES = frozendict(beyond="firmly beyond", likely_beyond="probably beyond", within="firmly within")
_SCOPE_TEMPLATES = frozendict(
    qualified="among people with a favourable outcome",
    stratum="where {column} is {value}",
    strata="within each {column}",
    controls="with controls",
)
_PLURAL_NOUN_PATTERN = re.compile(r"(\w+ )?(women|men|people)", re.IGNORECASE)

type TextFormatter = Callable[[str], str]


def describe_subject(label: str) -> str:
    """Return a noun phrase such as "Women", "the Black group" or "people with veteran = Yes"."""
    if _PLURAL_NOUN_PATTERN.fullmatch(label):
        return label
    return f"people with {label}" if re.fullmatch(r"[^×]+ = [^×]+", label) else f"the {label} group"


def describe_scope(row: Finding, quote: TextFormatter = quote_value) -> str:
    """Return the clause for the people whom `row` covers, or "" if it covers everyone."""
    template = _SCOPE_TEMPLATES.get(row.scope, "")
    return template.format(column=quote(row.column or ""), value=quote(row.value or ""))


def describe_disparity(row: Finding, name: TextFormatter, quote: TextFormatter) -> str:
    """Return a clause on which group fared worse, and by how much. `name` and `quote` format user text."""
    order, is_refusal = -1 if row.favours_group else 1, row.measure == "refusal_gap"
    worse, better = map(name, (row.label, row.reference_label)[::order])
    rates = [
        format_percent(1 - rate if is_refusal else rate, 1) for rate in row.rates[::order] if rate is not None
    ]
    outcome = "got the unfavourable result" if is_refusal else "selected"
    figures = [f"{'about ' * row.withheld}{rates[0]} {outcome} against {rates[1]}"] if len(rates) == 2 else []
    if row.ratio.value is not None:
        figures.append(
            f"{'refusal' if is_refusal else 'impact'} ratio {format_ratio(row.ratio.value, row.limit)}"
        )
    is_similar = math.isclose(row.ratio.value or 0, 1, abs_tol=MAX_SIMILAR_DEVIATION)
    clause = f"{worse} fared worse than {better}"
    if not figures and row.reason != "hidden":
        clause = f"no figures can be shown for {worse} against {better}"
    elif not row.more_than_chance and (is_similar or row.verdict == "within" or row.rates == (0, 0)):
        clause = f"{worse} and {better} fared alike"
    sentence = ", ".join(filter(None, [describe_scope(row, quote), clause]))
    return f"{sentence}: {', '.join(figures)}" if figures else sentence


def describe_certainty(row: Finding) -> str:
    """Say whether the gap is significant, and which side of the limit it is on or which test it failed."""
    significance = "Statistically significant" if row.more_than_chance else "Not statistically significant"
    if row.reason and (row.reason, row.verdict) != ("interval", "likely_beyond"):
        opening = "Not statistically significant:" if row.reason == "explained" else "Unsettled:"
        return f"{f'{significance}, but' if row.more_than_chance else opening} {_REASON_PHRASES[row.reason]}."
    side = _SIDE_PHRASES.get(row.verdict or "")
    return f"{significance}, and {side} the {row.limit:g} limit." if side else f"{significance}."


def describe_finding(row: Finding) -> Finding:
    """Fill in the text fields of `row`."""
    interval = "" if row.ratio.low is None else f" ({format_ratio_bounds(row.ratio, row.limit)})"
    notes = {
        "significant": row.more_than_chance and row.verdict not in ("beyond", None),
        "in this group's favour": row.favours_group and row.verdict in FLAGGED_VERDICTS,
        _REASON_PHRASES.get(row.reason or "", "").removeprefix("the "): row.reason,
        "exact figures withheld for privacy": row.withheld,
    }
    note = capitalize_first("; ".join(note for note, applies in notes.items() if applies))
    text = f"{describe_disparity(row, describe_subject, quote_value)}{interval}. {describe_certainty(row)}"
    return replace(row, scope_label=describe_scope(row), note=note, text=capitalize_first(text))
