"""Read counts and sampling weights, and expand frequency tables and funnels to one row for each person.

Wide counts are side by side, as in "Race, Applicants, Hired" or "Sex, Hired, Rejected".
"""

import copy
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from faircore.data.limits import NODE_LIMIT, check_shape
from faircore.data.options import DecisionColumn, ReadOptions
from faircore.data.reading.columns.outcomes import FAVOURABLE_WORDS, UNFAVOURABLE_WORDS
from faircore.data.reading.parsing.categories import (
    NO_WORDS,
    YES_WORDS,
    factorize_cells,
    match_values,
    normalize_value,
)
from faircore.data.reading.parsing.inference import is_mostly_numeric, split_column_name
from faircore.data.reading.parsing.numbers import parse_numbers
from faircore.data.reading.rows.detection import (
    COUNT_NAME_PATTERN,
    PERSON_NOUNS,
    combine_codes,
    is_small_table,
    parse_quantities,
)
from faircore.data.table import Table
from faircore.errors import InputError
from faircore.formatting import format_count, format_people, format_quoted_list, quote_value

TOTAL_LABELS = ("total", "subtotal", "grand total")
MIN_MARGIN_SHARE = 0.8
"""The share of the other rows' people that a row labelled "All" must count to be a marginal total."""

TOTAL_NAME_PATTERN = re.compile(rf"{COUNT_NAME_PATTERN.pattern}|all|(.* )?(total|appli\w+|pool)( .*)?")
COUNT_WORD_PATTERN = re.compile(rf"n|no|num|number|of|#|count|total|applications|loans|{PERSON_NOUNS}")
PERCENTAGE_NAME_PATTERN = re.compile(r"\b(pct|per ?cent(age)?|rate|ratio|share|proportion)s?\b")
DECISION_WORDS = frozendict(
    {
        1: (*FAVOURABLE_WORDS, "approval", "admission", "selection", "promotion", "successful", "yes"),
        -1: (*UNFAVOURABLE_WORDS, "denial", "rejection", "refusal", "turned down", "no"),
    }
)
MAX_DECISION_CODE = 8
"""A column with no larger number may hold coded decisions."""


def expand_rows(table: Table, options: ReadOptions) -> tuple[Table, ReadOptions]:
    """Apply the counts and stages of `options`, and return the options that describe the new rows."""
    if options.other_counts and not options.decision_count:
        raise InputError("--other-count needs the column that counts the decision too (--decision-count).")
    if options.weight:
        read_sample_weights(table, options.weight)  # Fails early, with the file's row numbers.
    count_columns: tuple[str, ...] = ()
    if options.decision_count:
        table, count_columns = _expand_wide_counts(table, options)
    elif options.count:
        column = table.resolve_column(options.count)
        table = _drop_margin_rows(table, column)
        table = _repeat_rows(table, _read_counts(table, column), [column])
    if options.count or options.decision_count:
        # The row's id would make everyone whom it counts a single person.
        dropped = dict.fromkeys(filter(None, (*options.drop, *count_columns, options.id)))
        options = options.replace(id=None, drop=tuple(dropped))
    for column, stages in options.stages.items():
        table = _collapse_stages(table, column, stages, options.id, options.count)
    return table, options


def _read_counts(table: Table, column: str) -> np.ndarray:
    """Return `column` as non-negative whole numbers, with 0 for a blank, or raise `InputError`."""
    counts, text_rows = parse_numbers(table, column)
    counts = np.nan_to_num(counts)
    if len(invalid_rows := np.union1d(text_rows, np.flatnonzero((counts < 0) | (counts % 1 != 0)))):
        row = invalid_rows[0]
        raise InputError(
            f"Column {quote_value(column)} of {table.name} must count people in whole numbers, but "
            f"{table.format_row(row)} holds {quote_value(table.get_text(column)[row].as_py())}. "
            "Correct it, or leave the row out (--skip-rows). For sampling weights, use --weight."
        )
    return counts


def read_sample_weights(table: Table, column: str) -> np.ndarray:
    """Return the weights in `column`, (n,). Raise `InputError` if one is blank or negative, or all are 0."""
    weights = parse_numbers(table, column)[0]
    source = f"Column {quote_value(column)} of {table.name}"
    if len(invalid_rows := np.flatnonzero(~(weights >= 0))):
        cell = table.get_text(column)[invalid_rows[0]].as_py()
        raise InputError(
            f"{source} must hold sampling weights of 0 or more (--weight), but "
            f"{table.format_row(invalid_rows[0])} {f'holds {quote_value(cell)}' if cell else 'is blank'}. "
            "Correct it, or write 0 to leave the row out."
        )
    if not weights.any():
        raise InputError(f"{source} is 0 in every row. Choose another column (--weight).")
    return weights


def _repeat_rows(table: Table, counts: np.ndarray, columns: Sequence[str]) -> Table:
    """Repeat each row `counts` times. `columns` are the source of `counts`, for messages."""
    total, source = int(counts.sum()), format_quoted_list(columns)
    if not total:
        raise InputError(
            f"Every count in column {source} of {table.name} is 0 or blank. Choose another column (--count)."
        )
    check_shape(f"{table.name}, counted by {source},", total, len(table.columns), NODE_LIMIT)
    message = (
        f"{format_count(table.row_count, 'row')} stand for {format_people(total)}, as counted in {source}."
    )
    expanded = table.take_rows(np.repeat(np.arange(table.row_count), counts.astype(int)))
    return expanded.with_warning("counted_rows", message)


def _drop_margin_rows(table: Table, count_column: str) -> Table:
    """Drop rows that count people a second time, such as "Total, hired, 90"."""
    counts, is_margin = np.nan_to_num(parse_numbers(table, count_column)[0]), np.zeros(table.row_count, bool)
    for column in table.columns:
        is_total, is_all = match_values(table, column, TOTAL_LABELS), match_values(table, column, ["all"])
        if counts[is_all].sum() >= MIN_MARGIN_SHARE * counts[~is_all].sum():  # Otherwise "All" is a category.
            is_total |= is_all
        if not is_total.all():
            is_margin |= is_total
    if not is_margin.any():
        return table
    message = f"Left out {format_count(is_margin.sum(), 'row')} of totals in {table.name}."
    return table.take_rows(np.flatnonzero(~is_margin)).with_warning("other_rows", message)


def _collapse_stages(
    table: Table, column: str, stages: Sequence[str], id_column: str | None, count_column: str | None
) -> Table:
    """Keep one row for each person: that of the last of `stages` reached. Other values are left out.

    Rows of different stages are matched by `id_column` or, without it, by every column whose values all
    occur at the first stage, which excludes percentages and dates of a stage. Counts are already expanded.
    """
    masks = [match_values(table, column, [stage]) for stage in stages]
    if len(stages) < 2 or not all(mask.any() for mask in masks):
        raise InputError(
            f"Name at least two values of column {quote_value(column)} of {table.name}, from the first "
            f"stage to the last (--stage). You gave {format_quoted_list(stages)}."
        )
    excluded = {table.resolve_column(name) for name in (column, count_column) if name}
    key_columns = [id_column] if id_column else [name for name in table.columns if name not in excluded]
    key_codes = [factorize_cells(table.get_text(name))[1] for name in key_columns]
    is_staged = np.any(masks, axis=0)
    keys = combine_codes(
        [codes for codes in key_codes if id_column or np.isin(codes[is_staged], codes[masks[0]]).all()],
        table.row_count,
    )
    is_last_stage, later_counts = np.zeros(table.row_count, bool), np.zeros(keys.max() + 1, int)
    for stage, mask in reversed([*zip(stages, masks, strict=True)]):
        stage_keys = keys[mask]
        counts = np.bincount(stage_keys, minlength=len(later_counts))
        if not id_column and np.any(counts < later_counts):
            raise InputError(
                f"In {table.name}, the stage {quote_value(stage)} counts fewer people than a later one, so "
                "it cannot include them. Check the stages and their order (--stage)."
            )
        ranks = pd.Series(stage_keys).groupby(stage_keys).cumcount().to_numpy()
        is_last_stage[mask] = ranks >= later_counts[stage_keys]
        later_counts = np.maximum(later_counts, counts)
    message = (
        f"Each stage of {quote_value(column)} includes the next, so "
        f"{format_people(int(is_last_stage.sum()))} are counted once, at the last stage reached."
    )
    return table.take_rows(np.flatnonzero(is_last_stage)).with_warning("counted_rows", message)


def infer_wide_counts(table: Table, options: ReadOptions, decision: DecisionColumn) -> ReadOptions:
    """Set `options.decision_count` if the decision column can only be a count of people.

    It must hold whole numbers, beside a column that can count the other people. Either no two rows have the
    same groups and categories, or the names of both columns say that they are counts.
    """
    column = table.match_column(decision.name)
    if options.decision_count or decision.is_score or not (column and is_small_table(table)):
        return options
    counts = parse_quantities(table, column)
    if counts is None or np.any(counts % 1) or counts.max() < 2:
        return options
    candidate = options.replace(decision_count=column)
    total, others = find_remaining_counts(table, candidate)
    if not (total or others):
        return options
    group_columns = set(map(table.match_column, options.group))
    key_codes = [
        codes
        for name in table.columns
        if name not in (column, total, *others)
        if (codes := factorize_cells(table.get_text(name))[1]).max() < table.row_count / 2
        or name in group_columns
    ]
    keys = combine_codes(key_codes, table.row_count)
    cell_count = np.prod([np.ptp(codes) + 1.0 for codes in key_codes])
    if keys.max() + 1 == table.row_count >= cell_count / 2:
        return candidate
    has_count_names = _get_polarity(column) and (others or is_named_like_total(total or ""))
    return candidate if has_count_names and counts.max() > MAX_DECISION_CODE else options


def find_binary_count_total(table: Table, column: str, role_columns: Collection[str | None]) -> str | None:
    """If `column` holds only 0 and 1, return a column named like a count of people that can include it."""
    names = [
        name
        for name in table.columns
        if name not in role_columns and COUNT_NAME_PATTERN.fullmatch(" ".join(split_column_name(name)))
    ]
    counts = parse_quantities(table, column) if names and is_small_table(table) else None
    if counts is None or not np.isin(counts, (0, 1)).all():
        return None
    for name in names:
        totals = parse_quantities(table, name)
        if totals is not None and totals.max() > 1 and np.all(totals >= counts):
            return name
    return None


def resolve_wide_decision(options: ReadOptions, decision: DecisionColumn) -> DecisionColumn:
    """If `decision` was expanded to yes and no, discard numeric values and infer the favourable one."""
    if not options.decision_count or split_column_name(options.decision_count) != split_column_name(
        decision.name
    ):
        return decision
    stated = [value for value in decision.selected if normalize_value(value) in YES_WORDS | NO_WORDS]
    inferred = {1: ("yes",), -1: ("no",), 0: ()}[_get_polarity(decision.name)]
    return copy.replace(decision, selected=tuple(stated) or inferred)


def find_remaining_counts(table: Table, options: ReadOptions) -> tuple[str | None, tuple[str, ...]]:
    """Return the column of each row's total, or else the columns that count everyone else.

    Unless `options` states them, a column named like a total comes first, then those named for the opposite
    decision, and then the largest column that is never below `options.decision_count`.
    """
    if options.count or options.other_counts:
        others = tuple(map(table.resolve_column, options.other_counts))
        return (None, others) if others else (table.resolve_column(options.count or ""), ())
    column = table.resolve_column(options.decision_count or "")
    role_columns = {column, *map(table.match_column, filter(None, (options.id, *options.group)))}
    columns = {
        name: values
        for name in table.columns
        if name not in role_columns and is_mostly_numeric(table, name) and not _is_named_like_percentage(name)
        if (values := parse_quantities(table, name)) is not None and not np.any(values % 1)
    }
    counts, polarity = _read_counts(table, column), _get_polarity(column)
    opposites = tuple(name for name in columns if polarity and _get_polarity(name) == -polarity)
    totals = [name for name in columns if name not in opposites and np.all(columns[name] >= counts)]
    named_totals = list(filter(is_named_like_total, totals))
    if opposites and not named_totals:
        return None, opposites
    totals = named_totals or [name for name in totals if not _are_years(columns[name])]
    return max(totals, key=lambda name: columns[name].sum(), default=None), ()


def _expand_wide_counts(table: Table, options: ReadOptions) -> tuple[Table, tuple[str, ...]]:
    """Repeat each row by its total, and replace `options.decision_count` with yes and no.

    Also return the other columns of counts.
    """
    column = table.resolve_column(options.decision_count or "")
    if _is_named_like_percentage(column):
        raise InputError(
            f"{quote_value(column)} of {table.name} is named like a percentage, so it does not count people. "
            "Add a column with the number of people who got the decision, and choose that (--decision)."
        )
    table = _drop_margin_rows(table, column)
    total, others = find_remaining_counts(table, options)
    counts = _read_counts(table, column)
    if not (total or others):
        raise InputError(
            f"{quote_value(column)} counts only some of the people in {table.name}. Name the column of each "
            "row's total (--count), or those that count everyone else (--other-count)."
        )
    sources = (total,) if total else others
    totals = sum((_read_counts(table, name) for name in sources), 0 * counts if total else counts)
    if len(invalid_rows := np.flatnonzero(totals < counts)):
        raise InputError(
            f"In {table.format_row(invalid_rows[0])} of {table.name}, {quote_value(column)} exceeds the "
            f"total in {format_quoted_list(sources)}. If that counts everyone else, use --other-count."
        )
    expanded = _repeat_rows(table, totals, (*sources, column))
    run_lengths = np.column_stack([counts, totals - counts]).astype(int).ravel()
    cells = pa.chunked_array([pa.array(["yes", "no"]).take(np.repeat([0, 1] * len(counts), run_lengths))])
    arrays = tuple(
        cells if name == column else array for name, array in zip(table.columns, expanded.arrays, strict=True)
    )
    return replace(expanded, arrays=arrays), sources


def _get_polarity(column: str) -> int:
    """Return 1 if the name `column` is a favourable decision, -1 if it is an unfavourable one, and else 0."""
    words = [word for word in split_column_name(column) if not COUNT_WORD_PATTERN.fullmatch(word)]
    sign = -1 if words[:1] in (["not"], ["non"]) else 1
    word = " ".join(words[sign < 0 :]) or column.casefold()
    for polarity, decision_words in DECISION_WORDS.items():
        if word in decision_words or word.removesuffix("s") in decision_words:
            return sign * polarity
    return 0


def is_named_like_total(column: str) -> bool:
    """Return whether the name `column` says that it counts everyone in the row."""
    return not _get_polarity(column) and bool(
        TOTAL_NAME_PATTERN.fullmatch(" ".join(split_column_name(column)))
    )


def _is_named_like_percentage(column: str) -> bool:
    return bool(PERCENTAGE_NAME_PATTERN.search(" ".join(split_column_name(column.replace("%", " pct ")))))


def _are_years(values: np.ndarray) -> bool:
    return bool(values.min() >= 1900 and values.max() <= 2100)
