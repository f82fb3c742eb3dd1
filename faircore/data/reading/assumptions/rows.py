"""Assumptions about what a row stands for, and about which sheets hold the rows."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from faircore.data.assumptions import Assumption, Reading
from faircore.data.limits import NODE_LIMIT
from faircore.data.reading.assumptions.context import ReadingContext
from faircore.data.reading.assumptions.decisions import REFUSAL_PATTERN
from faircore.data.reading.columns.decisions import read_decisions
from faircore.data.reading.parsing.categories import factorize_cells, parse_categories
from faircore.data.reading.parsing.inference import split_column_name
from faircore.data.reading.parsing.numbers import parse_numbers
from faircore.data.reading.rows.counts import (
    find_binary_count_total,
    find_remaining_counts,
    is_named_like_total,
)
from faircore.data.reading.rows.detection import find_count_columns, find_person_column, find_weight_columns
from faircore.formatting import format_count, format_quoted_list, quote_value

STAGE_NAME_PATTERN = re.compile(r"stage|step|\bround|phase|funnel")
NEGATION_PATTERN = re.compile(r"(not?|non)\b|un\w")
MIN_INCLUDED_SHARE = 0.95
"""The share of the selected people who must also have a row at the first stage of a funnel."""


def generate_sheet_assumptions(context: ReadingContext) -> Iterator[Assumption]:
    """Propose that the other sheets with the decision column, or the same columns, hold people too."""
    source = context.graph.source
    if not (source and source.sheet_tables) or context.options.sheet or context.options.all_sheets:
        return
    name, *others = source.sheet_tables
    description = f"the people are in {quote_value(name)}, and {format_quoted_list(others)} can be ignored"
    stacked = f"all {format_count(len(others) + 1, 'sheet')} with these columns hold people"
    yield Assumption(
        kind="other_sheets",
        applied=Reading(description=description, changes={"sheet": name}),
        alternatives=(
            Reading(description=stacked, changes={"all_sheets": True}),
            *(
                Reading(
                    description=f"the people are in {quote_value(other)}",
                    changes={"sheet": other},
                    trigger="new_gap",
                )
                for other in others
            ),
        ),
    )


def generate_row_assumptions(context: ReadingContext) -> Iterator[Assumption]:
    """Propose that a row is a count, a funnel stage, one of a person's rows, or has a sampling weight."""
    graph, table, options, decision = context.graph, context.table, context.options, context.decision
    if decision is None:
        return
    decision_column = table.resolve_column(decision.name)
    stated = (decision_column, options.label, options.count, options.weight, *options.group, *options.keep)
    role_columns = {table.match_column(name) for name in (*stated, *options.drop, *options.read_as) if name}
    count_columns, person_column, total_column = [], None, None
    if options.decision_count:
        yield from _generate_wide_assumptions(context)
    elif not (options.count or options.stages or (graph.encoding and graph.encoding.had_links)):
        if not options.weight:
            count_columns = find_count_columns(
                table, decision_column, graph.groups, role_columns, is_score=decision.is_score
            )
            if not decision.is_score:
                total_column = find_binary_count_total(table, decision_column, role_columns)
        if not (count_columns or options.id):
            person_column = find_person_column(table, graph.groups, role_columns)
    if count_columns or total_column:
        counted = [_build_count_reading(context, column) for column in count_columns]
        if total_column:
            counted.append(_build_wide_reading(context, total_column))
            count_columns = list(dict.fromkeys([*count_columns, total_column]))
        # Counts alone can leave the verdict unchanged where the funnel that they form does not.
        funnel = _build_stage_reading(context, count_column=count_columns[0])
        yield Assumption(
            kind="row_counts",
            column=count_columns[0],
            applied=Reading(description="each row is one person", changes={"keep": count_columns}),
            alternatives=(*counted, *filter(None, [funnel])),
        )
    elif funnel := _build_stage_reading(context, id_column=person_column):
        parsed = read_decisions(table, decision)
        refused = parse_categories(table.take_rows(np.flatnonzero(parsed.values == 0)), decision_column).names
        applied = Reading(
            description=f"the values of {quote_value(decision_column)} do not include one another",
            changes={"selected": parsed.column.selected, "refused": refused},
        )
        yield Assumption(
            kind="funnel_stages", column=decision_column, applied=applied, alternatives=(funnel,)
        )
    if person_column:
        name = quote_value(person_column)
        yield Assumption(
            kind="repeated_people",
            column=person_column,
            applied=Reading(
                description=f"each row is a different person, although {name} repeats",
                changes={"drop": [person_column]},
            ),
            alternatives=(
                Reading(
                    description=f"rows with the same {name} are one person", changes={"id": person_column}
                ),
            ),
        )
    if not options.weight and (columns := find_weight_columns(table, {*role_columns, *count_columns})):
        yield Assumption(
            kind="sampling_weights",
            column=columns[0],
            applied=Reading(
                description=f"every row counts equally, whatever is in {format_quoted_list(columns)}",
                changes={"drop": columns},
            ),
            alternatives=tuple(
                Reading(
                    description=f"{quote_value(column)} holds sampling weights", changes={"weight": column}
                )
                for column in columns
            ),
        )


def _generate_wide_assumptions(context: ReadingContext) -> Iterator[Assumption]:
    """Propose that the column read as each row's total counts only the other people."""
    options, source = context.options, context.graph.source
    if options.count or options.other_counts or source is None:
        return
    total = find_remaining_counts(source.nodes, options)[0]
    if total and not is_named_like_total(total):
        name, part = quote_value(total), quote_value(options.decision_count or "")
        alternative = Reading(
            description=f"{name} does not include {part}", changes={"other_counts": [total]}
        )
        yield Assumption(
            kind="row_total",
            column=total,
            applied=Reading(description=f"{name} includes {part}", changes={"count": total}),
            alternatives=(alternative,),
        )


def _build_count_reading(context: ReadingContext, column: str) -> Reading:
    """Read `column` as counts or, if they are fractional or too many to expand, as weights."""
    values, text_rows = parse_numbers(context.table, column)
    values = np.nan_to_num(values)
    is_expandable = values.sum() <= NODE_LIMIT.maximum and not np.any(values % 1)
    changes: dict[str, Any] = {"count" if is_expandable else "weight": column}
    description = f"{quote_value(column)} counts the people in each row"
    if len(text_rows):
        texts = context.table.get_text(column).take(text_rows).unique().to_pylist()
        changes["missing_values"] = [f"{column}={text}" for text in texts]
        description += ", and a row without a number is left out"
    return Reading(description=description, changes=changes)


def _build_wide_reading(context: ReadingContext, total_column: str) -> Reading:
    """Read a decision column of 0 and 1 as a count, out of the people in `total_column`."""
    assert context.decision is not None
    parsed = read_decisions(context.table, context.decision)
    column = parsed.column.name
    is_favourable = np.any(parse_numbers(context.table, column)[0][parsed.values == 1] == 1)
    return Reading(
        description=f"{quote_value(column)} counts some of the people in {quote_value(total_column)}",
        changes={
            "decision_count": column,
            "count": total_column,
            "selected": ["yes" if is_favourable else "no"],
        },
    )


def _build_stage_reading(
    context: ReadingContext, *, count_column: str | None = None, id_column: str | None = None
) -> Reading | None:
    """Return the reading in which the commonest value that is not selected includes the selected ones.

    It applies to counts and to people with several rows, and never where that value is plainly a refusal.
    """
    table, options, decision = context.table, context.options, context.decision
    assert decision is not None
    person_column = id_column or (options.id if context.graph.has_repeated_ids else None)
    is_stated = decision.refused or decision.is_score or options.stages or options.decision_count
    if is_stated or not (count_column or options.count or person_column):
        return None
    parsed, categories = read_decisions(table, decision), parse_categories(table, decision.name)
    weights = np.nan_to_num(parse_numbers(table, count_column)[0]) if count_column else None
    sizes = np.bincount(categories.codes + 1, weights, len(categories.keys) + 1)[1:]
    refused, selected = (
        sorted(set(np.unique(categories.codes[parsed.values == value])) - {-1}, key=lambda code: -sizes[code])
        for value in (0, 1)
    )
    if not (refused and selected) or sizes[refused[0]] < sizes[selected[0]]:
        return None
    key = categories.keys[refused[0]]
    is_code = categories.is_yes_no or (
        key.isdigit() and not STAGE_NAME_PATTERN.search(" ".join(split_column_name(decision.name)))
    )
    if is_code or REFUSAL_PATTERN.fullmatch(key) or NEGATION_PATTERN.match(key):
        return None
    if person_column:
        people = factorize_cells(table.get_text(person_column))[1]
        entrants = people[categories.codes == refused[0]]
        included_share = np.isin(people[parsed.values == 1], entrants).mean()
        if included_share < MIN_INCLUDED_SHARE or len(np.unique(entrants)) < MIN_INCLUDED_SHARE * len(
            entrants
        ):
            return None
    stages = [categories.names[code] for code in (refused[0], *selected)]
    changes: dict[str, Any] = {"count": count_column, "id": id_column, "stages": {parsed.column.name: stages}}
    changes["selected"] = parsed.column.selected
    return Reading(
        description=f"{quote_value(stages[0])} counts everyone, including the people who were selected",
        changes={name: change for name, change in changes.items() if change},
    )
