"""The generators of assumptions."""

from collections.abc import Callable, Iterable

from faircore.data.assumptions import Assumption
from faircore.data.reading.assumptions.context import ReadingContext
from faircore.data.reading.assumptions.decisions import (
    generate_decision_assumptions,
    generate_outcome_assumptions,
)
from faircore.data.reading.assumptions.groups import generate_group_assumptions, generate_proxy_assumptions
from faircore.data.reading.assumptions.rows import generate_row_assumptions, generate_sheet_assumptions

GENERATORS: tuple[Callable[[ReadingContext], Iterable[Assumption]], ...] = (
    generate_sheet_assumptions,
    generate_row_assumptions,
    generate_decision_assumptions,
    generate_outcome_assumptions,
    generate_group_assumptions,
    generate_proxy_assumptions,
)
"""In the order in which their questions are asked: rows, then decisions, then groups."""


def list_assumptions(context: ReadingContext) -> list[Assumption]:
    """Return every assumption that the options of `context` leave open."""
    if context.graph.table is None or context.graph.encoding is None:
        return []
    return [*generate(context) for generate in GENERATORS]
