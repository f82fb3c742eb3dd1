"""Printing results."""

from collections.abc import Iterable, Mapping


def format_markdown_table(rows: Iterable[Mapping[str, object]]) -> str:
    """Format `rows` as a table whose headings are the first row's keys."""
    records = list(rows)
    lines = [records[0].keys(), ["---"] * len(records[0]), *(row.values() for row in records)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
