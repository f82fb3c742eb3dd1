"""Formatting of numbers, lists and user-supplied values for messages."""

import re
from collections.abc import Iterable, Sequence
from datetime import date
from string import ascii_uppercase

UNDEFINED_TEXT = "undefined"
"""Shown in place of a number that is None."""
MAX_VALUE_LENGTH = 40


def format_percent(share: float | None, digits: int = 0) -> str:
    """Format 0.412 as "41%", with `digits` decimals."""
    return UNDEFINED_TEXT if share is None else f"{share:.{digits}%}"


def format_points(gap: float | None) -> str:
    """Format a difference of rates in percentage points: 0.032 as "3.2 points", and 0.1 as "10 points"."""
    if gap is None:
        return UNDEFINED_TEXT
    amount = f"{100 * gap:.1f}".removesuffix(".0")
    return f"{amount} point" if amount == "1" else f"{amount} points"


def format_date(day: date) -> str:
    """Format a date as "5 July 2023"."""
    return f"{day.day} {day:%B %Y}"


def get_auc_digits(auc: float) -> int:
    """Return the number of decimals to show: two, or three if two would round `auc` up to 1."""
    return 3 if 0.995 <= auc < 0.9995 else 2


def format_auc(auc: float | None) -> str:
    """Format an AUC with `get_auc_digits` decimals."""
    return UNDEFINED_TEXT if auc is None else f"{auc:.{get_auc_digits(auc)}f}"


def format_count(count: int, singular: str, plural: str | None = None) -> str:
    """Format a count with its noun, as "1 link" or "1,200 links". `plural` defaults to `singular` + "s"."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def format_people(count: int) -> str:
    """Format a count as "1 person" or "1,200 people"."""
    return format_count(count, "person", "people")


def format_cluster_name(cluster: int) -> str:
    """Format a cluster's index as a neutral name: "Cluster A" to "Cluster Z", then "Cluster A2"."""
    cycle, letter_index = divmod(cluster, len(ascii_uppercase))
    return f"Cluster {ascii_uppercase[letter_index]}{cycle + 1 if cycle else ''}"


def capitalize_first(text: str) -> str:
    """Capitalise the first letter. Unlike `str.capitalize`, this does not lowercase the rest."""
    return text[:1].upper() + text[1:]


def join_with_and(items: Sequence[str]) -> str:
    """Join `items` as "a, b and c"."""
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def join_truncated(items: Sequence[str], max_count: int) -> str:
    """Join the first `max_count` of `items` and count the rest, as "a, b and 3 more"."""
    remainder = [f"{len(items) - max_count:,} more"] if len(items) > max_count else []
    return join_with_and([*items[:max_count], *remainder])


def quote_value(value: str) -> str:
    """Put a user-supplied value in single quotes, truncated to `MAX_VALUE_LENGTH` characters."""
    return f"'{value[:MAX_VALUE_LENGTH]}…'" if len(value) > MAX_VALUE_LENGTH else f"'{value}'"


def truncate_words(text: str, max_length: int) -> str:
    """Keep the first `max_length` words of `text`, or all of them if it is 0."""
    words = text.split()
    return f"{' '.join(words[:max_length])}…" if 0 < max_length < len(words) else text


def format_quoted_list(values: Iterable[str], max_count: int = 6) -> str:
    """Quote and join up to `max_count` values, as "'a', 'b' and 3 more"."""
    return join_truncated(list(map(quote_value, values)), max_count)


def strip_cli_options(message: str) -> str:
    """Remove the parenthesised command-line options from an error message, for the dashboard."""
    return re.sub(r" \(--[^()]*\)", "", message)
