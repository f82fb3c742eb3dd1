"""Read group columns: merge spellings, cut numbers into bands, and cross several columns."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, product

import numpy as np

from faircore.data.graph import CROSS_SEPARATOR, Grouping, cross_groupings
from faircore.data.limits import GROUP_LIMIT
from faircore.data.options import ReadOptions
from faircore.data.ranges import parse_range
from faircore.data.reading.columns.nonresponse import find_nonresponse_keys
from faircore.data.reading.parsing.categories import (
    CategoricalColumn,
    factorize_cells,
    match_values,
    normalize_value,
    parse_categories,
    take_by_code,
)
from faircore.data.reading.parsing.inference import is_mostly_numeric, split_column_name
from faircore.data.reading.parsing.numbers import parse_numbers
from faircore.data.reading.parsing.sentinels import find_sentinel_values
from faircore.data.schema import DataWarning
from faircore.data.table import Table, to_text
from faircore.errors import InputError
from faircore.formatting import format_people, format_quoted_list, quote_value
from faircore.stats.contingency import UNKNOWN
from faircore.stats.suppression import MIN_CELL_SIZE

PROTECTED_WORDS = ("race", "ethnicity", "ethnic", "gender", "sex", "religion", "disability", "nationality")
"""Words that mark a column name as a protected characteristic."""
ABBREVIATIONS = frozendict(f="female", m="male")
"""An abbreviation is merged with its word if a column contains both."""
MULTI_SELECT_SEPARATOR = re.compile(r"\s*(?:[,;|/&+]|\band\b)\s*")
"""Separates the answers to a multiple-choice question, as in "Asian, Black"."""
MAX_SPELLINGS_PER_GROUP = 100
MAX_COMBINATIONS_PER_GROUP = 100

MAX_GROUP_CODES = 20
"""A numeric group column with more distinct values is banded, unless it is read as categories."""


@dataclass(frozen=True, eq=False)
class ParsedGroups:
    """The result of reading zero or more group columns.

    Attributes
    ----------
    grouping
        The groups, crossed if there are several columns. With no column, its `column` is empty.
    empty_names
        The bands and intersections that have no rows. They are not in `grouping.names`.
    cuts
        The cut points of each numeric column.
    """

    grouping: Grouping
    empty_names: tuple[str, ...] = ()
    cuts: dict[str, tuple[float, ...]] = field(default_factory=dict)
    warnings: tuple[DataWarning, ...] = ()

    @property
    def column_groupings(self) -> tuple[Grouping, ...]:
        """One grouping for each group column."""
        return self.grouping.factors or ((self.grouping,) if self.grouping.column else ())


@dataclass(frozen=True, eq=False)
class NumericRanges:
    """A column of numbers and ranges such as "65+".

    Attributes
    ----------
    low, high : float, (n,)
        Each cell's bounds. They are equal for a number, and NaN for a cell with no number or range.
    sentinels, outliers
        As returned by `find_sentinel_values`.
    """

    low: np.ndarray
    high: np.ndarray
    sentinels: list[float]
    outliers: list[float]

    def assign_bands(self, cuts: tuple[float, ...]) -> np.ndarray:
        """Return each row's band index, or `UNKNOWN` if it has no number or its range spans a cut."""
        low_bands = np.searchsorted(cuts, self.low, side="right")
        high_bands = low_bands if self.high is self.low else np.searchsorted(cuts, self.high, side="right")
        return np.where(np.isnan(self.low) | (low_bands != high_bands), UNKNOWN, low_bands)


def read_groups(table: Table, options: ReadOptions) -> ParsedGroups:
    """Read and cross the columns in `options.group`. A row is unknown if it is unknown in any of them."""
    columns = list(dict.fromkeys(map(table.resolve_column, options.group)))
    if not columns:
        return ParsedGroups(Grouping("", np.full(table.row_count, UNKNOWN, np.int16), ()))
    parsed_columns = [_read_group_column(table, column, options) for column in columns]
    if unused_cuts := [name for name in options.cuts if table.resolve_column(name) not in columns]:
        raise InputError(
            f"{format_quoted_list(unused_cuts)} has cut points but is not a group column. "
            "Make it one (--group)."
        )
    factors = [parsed.grouping for parsed in parsed_columns]
    subject = f"{format_quoted_list(columns)} in {table.name}"
    level_counts = [len(factor.names) for factor in factors]
    GROUP_LIMIT.check(max(*level_counts, math.prod(level_counts) // MAX_COMBINATIONS_PER_GROUP), subject)
    crossed = cross_groupings(factors)
    GROUP_LIMIT.check(len(crossed.names), subject)
    return ParsedGroups(
        crossed,
        (*[*parsed.empty_names for parsed in parsed_columns], *_list_empty_intersections(crossed)),
        {**parsed.cuts for parsed in parsed_columns},
        tuple(warning for parsed in parsed_columns for warning in parsed.warnings),
    )


def align_group_codes(groups: ParsedGroups, names: tuple[str, ...]) -> ParsedGroups:
    """Recode `groups` as indices in an earlier file's `names`. Any other group becomes `UNKNOWN`."""
    grouping, warnings = groups.grouping, groups.warnings
    codes_by_key = {normalize_value(name): code for code, name in enumerate(names)}
    new_codes = [codes_by_key.get(normalize_value(name), UNKNOWN) for name in grouping.names]
    if unseen := [name for name, code in zip(grouping.names, new_codes, strict=True) if code == UNKNOWN]:
        message = "A group that the model was not trained with counts as unknown."
        example = f"New: {format_quoted_list(unseen)}."
        warnings += (DataWarning(code="new_groups", message=message, example=example),)
    codes = take_by_code(new_codes, grouping.codes, UNKNOWN).astype(np.int16)
    return replace(groups, grouping=replace(grouping, codes=codes, names=names), warnings=warnings)


def redact_small_group_names(grouping: Grouping) -> tuple[str, ...]:
    """Return the group names, with a placeholder for each group below `MIN_CELL_SIZE`."""
    return tuple(
        name if count >= MIN_CELL_SIZE else f"Small group {number}"
        for number, (name, count) in enumerate(zip(grouping.names, grouping.counts, strict=True), 1)
    )


def remove_rare_group_values(options: ReadOptions, table: Table) -> ReadOptions:
    """Return `options` for reports and saved models, quoting no group value below `MIN_CELL_SIZE`."""
    if not (options.real_groups or options.unknown_groups or options.group_names):
        return options
    rare_keys = set()
    for column in map(table.resolve_column, options.group):
        categories = parse_categories(table, column)
        for key, count in zip(categories.keys, categories.counts, strict=True):
            if count < MIN_CELL_SIZE:
                rare_keys |= {key, normalize_value(f"{column}:{key}")}

    def is_common(value: str) -> bool:
        return normalize_value(value) not in rare_keys

    return options.replace(
        real_groups=list(filter(is_common, options.real_groups)),
        unknown_groups=list(filter(is_common, options.unknown_groups)),
        group_names={value: name for value, name in options.group_names.items() if is_common(value)},
    )


def suggest_unknown_groups(table: Table, column: str, is_banded: bool) -> tuple[list[str], list[str]]:
    """Return the values of a group column that the user may mark as unknown, and the defaults among them."""
    if is_banded:
        ranges = parse_numeric_ranges(table, column)
        candidates = [f"{value:.10g}" for value in (*ranges.sentinels, *ranges.outliers)]
        return candidates, candidates
    categories = _parse_group_categories(table, column)
    unknown_keys = find_nonresponse_keys(categories, column)
    return list(categories.names), [
        name for name in categories.names if normalize_value(name) in unknown_keys
    ]


def get_column_keys(column: str, values: Iterable[str]) -> set[str]:
    """Normalize the `values` of a group option, in which "column:value" applies to one column only."""
    return {normalize_value(value.removeprefix(f"{column}:")) for value in values}


def parse_numeric_ranges(table: Table, column: str) -> NumericRanges:
    """Parse each cell of `column` as a number or, failing that, as a range."""
    numbers, text_rows = parse_numbers(table, column)
    texts, codes = factorize_cells(to_text(table.get_cells(column).take(text_rows)))
    bounds = np.array([parse_range(text) or (np.nan, np.nan) for text in texts.to_pylist()])
    if np.isnan(bounds).all():
        return NumericRanges(numbers, numbers, *find_sentinel_values(numbers))
    low, high = numbers.copy(), numbers.copy()
    low[text_rows], high[text_rows] = bounds[codes].T
    # With ranges present, the plain numbers may be too few to define outliers.
    return NumericRanges(low, high, find_sentinel_values(np.where(np.isfinite(low), low, high))[0], [])


def suggest_cuts(table: Table, column: str) -> tuple[float, ...]:
    """Return the tertiles of a continuous column, or no cut points for a categorical one."""
    is_age = "age" in split_column_name(column)
    if not (is_age or is_mostly_numeric(table, column)):
        return ()
    ranges = parse_numeric_ranges(table, column)
    is_valid = ~np.isnan(ranges.low) & ~np.isin(ranges.low, [*ranges.sentinels, *ranges.outliers])
    distinct = np.unique(ranges.low[is_valid & (ranges.low == ranges.high)])
    is_age_in_years = is_age and len(distinct) > 5 and distinct[-1] > MAX_GROUP_CODES
    if len(distinct) <= MAX_GROUP_CODES and not is_age_in_years:
        return ()
    tertiles = np.maximum(np.quantile(ranges.low[is_valid], [1 / 3, 2 / 3], method="higher"), distinct[1])
    return tuple(sorted({float(f"{cut:.3g}") if cut % 1 else cut for cut in tertiles.tolist()}))


def format_band_names(cuts: tuple[float, ...]) -> list[str]:
    """Name the bands, such as "under 25", "25 to under 60" and "60 and over"."""
    bounds = [f"{cut:,.10g}" for cut in cuts]
    inner_names = [f"{low} to under {high}" for low, high in pairwise(bounds)]
    return [f"under {bounds[0]}", *inner_names, f"{bounds[-1]} and over"]


def _list_empty_intersections(crossed: Grouping) -> list[str]:
    """List the combinations with no rows, except those whose names would disclose a rare value."""
    common_levels = [
        [name for name, count in zip(factor.names, factor.counts, strict=True) if count >= MIN_CELL_SIZE]
        for factor in crossed.factors
    ]
    names = map(CROSS_SEPARATOR.join, product(*common_levels))
    return [name for name in names if name not in crossed.names] if crossed.factors else []


def _parse_group_categories(table: Table, column: str) -> CategoricalColumn:
    """Parse `column`, after checking that its distinct spellings could fit within the group limit."""
    spelling_count = len(table.get_text(column).unique())
    GROUP_LIMIT.check(spelling_count // MAX_SPELLINGS_PER_GROUP, f"{quote_value(column)} in {table.name}")
    return parse_categories(table, column)


def _read_group_column(table: Table, column: str, options: ReadOptions) -> ParsedGroups:
    cuts = next((cuts for name, cuts in options.cuts.items() if table.resolve_column(name) == column), ())
    if cuts:
        return _read_banded_column(table, column, tuple(sorted(set(cuts))), options)
    is_categorical = any(
        table.resolve_column(name) == column and kind == "category" for name, kind in options.read_as.items()
    )
    if is_categorical or not (cuts := suggest_cuts(table, column)):
        return _read_categorical_column(table, column, options)
    bands = _read_banded_column(table, column, cuts, options)
    message = (
        f"{quote_value(column)} holds numbers, so it is cut into bands of similar size: "
        f"{format_quoted_list(bands.grouping.names)}. Set your own cut points, or read it as categories."
    )
    warning = DataWarning(code="default_bands", column=column, message=message)
    return replace(bands, warnings=(*bands.warnings, warning))


def _read_categorical_column(table: Table, column: str, options: ReadOptions) -> ParsedGroups:
    categories = _parse_group_categories(table, column)
    declared_unknown = get_column_keys(column, options.unknown_groups)
    declared_real = get_column_keys(column, options.real_groups)
    inferred_unknown = find_nonresponse_keys(categories, column) - declared_real - declared_unknown
    renames = _get_renames(column, options)
    names = dict(zip(categories.keys, categories.names, strict=True)) | renames
    names |= {key: names[word] for key, word in ABBREVIATIONS.items() if word in names and key not in renames}
    # The same answers in any order are one group, which takes the first name among them.
    names_by_answers: dict[frozenset[str], str] = {}
    for key in (*renames, *categories.keys):
        answers = frozenset(MULTI_SELECT_SEPARATOR.split(key) if key[:1].isalpha() else [key])
        names[key] = renames.get(key, names_by_answers.setdefault(answers, names[key]))
    unknown_keys = declared_unknown | inferred_unknown
    group_names = [None if key in unknown_keys else names[key] for key in categories.keys]
    return ParsedGroups(
        _merge_by_name(column, categories.codes, group_names),
        warnings=(
            *_generate_unknown_value_warnings(column, categories, inferred_unknown),
            *_generate_merged_cell_warnings(column, categories),
        ),
    )


def _read_banded_column(
    table: Table, column: str, cuts: tuple[float, ...], options: ReadOptions
) -> ParsedGroups:
    ranges = parse_numeric_ranges(table, column)
    is_declared_unknown = match_values(table, column, get_column_keys(column, options.unknown_groups))
    is_declared = is_declared_unknown | match_values(
        table, column, get_column_keys(column, options.real_groups)
    )
    if (is_ambiguous := np.isin(ranges.low, ranges.outliers) & ~is_declared).any():
        raise InputError(
            f"In column {quote_value(column)} of {table.name}, {ranges.low[is_ambiguous].min():.10g} lies "
            "far outside the range of the rest. Does it mean unknown (--unknown-group), or is it real "
            "(--real-group)?"
        )
    is_sentinel = np.isin(ranges.low, ranges.sentinels) & ~is_declared
    codes = np.where(is_declared_unknown | is_sentinel, UNKNOWN, ranges.assign_bands(cuts))
    renames = _get_renames(column, options)
    names = [
        renames.get(normalize_value(band))
        or renames.get(normalize_value(f"{column} {band}"), f"{column} {band}")
        for band in format_band_names(cuts)
    ]
    all_bands = _merge_by_name(column, codes, names)
    occupied_names = [
        name if count else None for name, count in zip(all_bands.names, all_bands.counts, strict=True)
    ]
    occupied_bands = _merge_by_name(column, all_bands.codes, occupied_names)
    unbanded_rows = np.flatnonzero((codes == UNKNOWN) & ~is_declared_unknown)
    unbanded = parse_categories(table.select_columns([column]).take_rows(unbanded_rows), column)
    return ParsedGroups(
        occupied_bands,
        tuple(name for name in all_bands.names if name not in occupied_bands.names),
        {column: cuts},
        tuple(_generate_unknown_value_warnings(column, unbanded, set(unbanded.keys))),
    )


def _get_renames(column: str, options: ReadOptions) -> dict[str, str]:
    """Return `options.group_names` by normalized value, with any "column:" prefix removed."""
    return {
        normalize_value(value.removeprefix(f"{column}:")): name for value, name in options.group_names.items()
    }


def _merge_by_name(column: str, codes: np.ndarray, names: Sequence[str | None]) -> Grouping:
    """Make one group for each distinct name. A code whose name is None becomes `UNKNOWN`."""
    codes_by_name: dict[str, int] = {}
    new_codes = [
        UNKNOWN if name is None else codes_by_name.setdefault(name, len(codes_by_name)) for name in names
    ]
    return Grouping(column, take_by_code(new_codes, codes, UNKNOWN), tuple(codes_by_name))


def _generate_unknown_value_warnings(
    column: str, categories: CategoricalColumn, unknown_keys: set[str]
) -> Iterator[DataWarning]:
    if unknown_keys:
        description, example = categories.format_values(unknown_keys)
        row_count = categories.counts[[key in unknown_keys for key in categories.keys]].sum()
        message = (
            f"In {quote_value(column)}, read as unknown: {description} ({format_people(row_count)}). "
            "If a value is a real group, say so."
        )
        yield DataWarning(code="unknown_values", column=column, message=message, example=example)


def _generate_merged_cell_warnings(column: str, categories: CategoricalColumn) -> Iterator[DataWarning]:
    """Warn of merged cells that were saved as CSV, which keeps each value in its first row only."""
    is_present, value_count = categories.codes != UNKNOWN, len(categories.keys)
    if is_present[:1].all() and 1 < value_count == is_present.sum() < len(is_present) / 5:
        message = (
            f"{quote_value(column)} has each value once, with blanks below it, as merged cells do when saved "
            "as CSV. The blanks are read as unknown. If they repeat the value above, use the workbook or "
            "fill them in."
        )
        yield DataWarning(code="merged_cells", column=column, message=message)
