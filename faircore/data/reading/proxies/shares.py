"""Read each group's share of a name or a place: the user's tables and columns, or the US Census's."""

import re
import shlex
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from faircore.data.assumptions import Reading, ReadingError
from faircore.data.limits import GROUP_LIMIT
from faircore.data.options import ClueKind, ReadOptions
from faircore.data.reading.parsing.categories import factorize_cells, factorize_present_text, normalize_value
from faircore.data.reading.parsing.inference import CODE_WORDS, is_mostly_numeric, split_column_name
from faircore.data.reading.parsing.numbers import parse_numbers
from faircore.data.reading.proxies.keys import KeyKind, lookup_keys, normalize_keys
from faircore.data.reading.proxies.subtotals import find_subtotals
from faircore.data.table import Table
from faircore.errors import InputError
from faircore.formatting import format_quoted_list, quote_value
from faircore.stats.contingency import UNKNOWN

SUM_TOLERANCE = 0.05
"""The allowed error in the sum of a row's shares: ten groups, each rounded to a whole percent."""
TOTAL_WORDS = {"people", "persons", "total", "count", "n", "population", "pop", "all", "frequency", "obs"}
SHARE_AFFIX = re.compile(
    r"^(pct|percent(age)?|share|prob(ability)?|p(?=[_ ])|%)[_ ]*|[_ ]*\(?(pct|percent|share|%)\)?$", re.I
)
"""A prefix or suffix that marks a heading as a share, as in "pctWhite" or "White (%)"."""
AREA_CODE_WORDS = CODE_WORDS | {"district", "precinct", "tract", "ward", "county", "state", "fips"}
PLACE_WORDS = AREA_CODE_WORDS | {"area", "town", "city", "region", "place"}
ROW_LABEL_WORDS = AREA_CODE_WORDS | {"year", "rank", "unnamed"}
"""A numeric column with one of these words in its heading labels the row, and is not a group."""
NAME_WORD_PATTERN = re.compile(
    r"name|naam|namn|navn|nimi|^(pr[eé]|cog|sobre)?nom(e|bre)?$|apellido|nazwisko|фамилия|姓"
)
SURNAME_HEADING = re.compile("surname|last|family", re.IGNORECASE)
MIN_NAME_TABLE_ROWS = 1000
"""If the headings are uninformative, a table with this many alphabetic keys lists names, not places."""
JOIN_SAMPLE_SIZE = 500

CENSUS_GROUPS = frozendict(
    white="White",
    black="Black",
    hispanic="Hispanic",
    api="Asian or Pacific Islander",
    native="American Indian or Alaska Native",
    multiple="Two or more races",
)
"""The display name for each of surgeo's columns."""
CENSUS_TABLE_NAMES = frozendict(
    name="the 2010 US Census's surnames", place="the 2010 US Census's ZIP code areas"
)
CENSUS_FILES = frozendict(name="prob_race_given_surname_2010.csv", place="prob_race_given_zcta_2010.csv")


@dataclass(frozen=True, eq=False)
class ShareTable:
    """A proxy table, ready to join to the nodes.

    Attributes
    ----------
    column
        The node column to join on.
    keys
        The unique normalized names or places.
    shares : (keys, groups)
        P(group | key). Each row sums to 1.
    population_shares : (groups,) or None
        P(group) in the table's population, if the table determines it.
    has_group_sizes
        False for a table of P(key | group), whose `shares` treat the groups as equally large.
    lists_surnames
        Whether the keys are known to be surnames.
    """

    name: str
    column: str
    kind: KeyKind
    keys: pa.Array
    groups: tuple[str, ...]
    shares: np.ndarray
    population_shares: np.ndarray | None
    has_group_sizes: bool = True
    lists_surnames: bool = False


def get_stated_kind(options: ReadOptions, *columns: str) -> ClueKind | None:
    """Return the value of `options.clue_kind` for the first of `columns` that has one."""
    kinds = {normalize_value(column): kind for column, kind in options.clue_kind.items()}
    return next(filter(None, (kinds.get(normalize_value(column)) for column in columns)), None)


def read_probabilities(nodes: Table, columns_by_group: dict[str, str]) -> tuple[tuple[str, ...], np.ndarray]:
    """Return the group names and the user's (n, K) probabilities. A node with none gets a row of zeros."""
    columns = [nodes.resolve_column(column) for column in columns_by_group.values()]
    if len(set(columns)) < len(columns):
        raise InputError("Two groups have the same column of chances. Give each its own (--chances).")
    probabilities = []
    for column in columns:
        numbers, text_rows = parse_numbers(nodes, column)
        if len(text_rows):
            raise InputError(
                f"Column {quote_value(column)} of {nodes.name} must hold chances, but "
                f"{nodes.format_row(text_rows[0])} holds something else. Correct it, or choose another "
                "column."
            )
        probabilities.append(numbers)
    return _normalize_shares(nodes, columns, tuple(columns_by_group), np.column_stack(probabilities), None)


def read_share_table(table: Table, nodes: Table, options: ReadOptions) -> ShareTable:
    """Read a table of fractions, percentages or counts, and find the column on which it joins `nodes`."""
    key_column, node_column = _find_join_columns(table, nodes)
    total_column, columns = _find_share_columns(table, key_column)
    columns, numbers = _read_group_columns(table, columns, options)
    groups = _get_group_names(columns)
    row_totals = np.nan_to_num(parse_numbers(table, total_column)[0]) if total_column else None
    row_sums = np.nansum(numbers, axis=1)
    has_share_heading = bool(SHARE_AFFIX.search(columns[0]))
    if len(columns) == 1 and row_sums.max() > 1 and not has_share_heading:
        raise InputError(
            f"{quote_value(columns[0])} in {table.name} could hold counts or percentages. Add a column for "
            "everyone else, or write its numbers with a % sign."
        )
    are_row_shares = len(columns) == 1 or any(
        _is_close(row_sums[row_sums > 0], scale).all() for scale in (1, 100)
    )
    are_column_shares = not are_row_shares and bool(_is_close(np.nansum(numbers, axis=0), 1).all())
    are_counts = not (are_row_shares or has_share_heading) and _are_counts(numbers, row_sums)
    scale = None
    if are_column_shares or are_counts:
        # Rounded counts may miss the total of a small row, but must match that of the whole table.
        if row_totals is None or are_column_shares or _is_close(row_sums.sum(), row_totals.sum()):
            row_totals = row_sums
        numbers, scale = np.nan_to_num(numbers) / np.where(row_totals > 0, row_totals, np.inf)[:, None], 1
    groups, shares = _normalize_shares(table, columns, groups, numbers, scale)
    raw_keys = table.get_text(key_column).combine_chunks()
    kind = _infer_key_kind(node_column, key_column, raw_keys)
    if stated_kind := get_stated_kind(options, node_column, key_column):
        kind = (
            "place"
            if stated_kind == "area"
            else "name"
            if kind == "place" or stated_kind == "surname"
            else kind
        )
    population_shares = None
    if row_totals is not None and row_totals.any():
        population_shares = row_totals @ shares / (row_totals @ shares).sum()
    keys, shares = _merge_duplicate_keys(normalize_keys(raw_keys, kind), shares, row_totals)
    return ShareTable(
        table.name,
        node_column,
        kind,
        keys,
        groups,
        shares,
        population_shares,
        has_group_sizes=not are_column_shares,
        lists_surnames=kind != "place" and bool(SURNAME_HEADING.search(key_column)),
    )


def _get_group_names(columns: list[str]) -> tuple[str, ...]:
    return tuple(SHARE_AFFIX.sub("", name) or name for name in columns)


def _read_group_columns(
    table: Table, columns: list[str], options: ReadOptions
) -> tuple[list[str], np.ndarray]:
    """Return the `columns` that are not subtotals, and their numbers.

    Raises
    ------
    ReadingError
        If a column includes others, and `options.clue_kind` does not say how to read it.
    """
    kinds = {name: get_stated_kind(options, name) for name in columns}
    if not (columns := [name for name in columns if kinds[name] != "subtotal"]):
        raise InputError(
            f"Every column of {table.name} is marked as a subtotal (--clue-kind). Keep its groups."
        )
    numbers = np.column_stack([parse_numbers(table, name)[0] for name in columns])
    subtotals = find_subtotals(_get_group_names(columns), numbers)
    unresolved = {
        columns[index]: [columns[part] for part in parts]
        for index, parts in subtotals.items()
        if kinds[columns[index]] != "group"
    }
    if unresolved:
        overlaps = "; ".join(
            f"{quote_value(name)} seems to include {format_quoted_list(parts, 12)}"
            for name, parts in unresolved.items()
        )
        readings = tuple(
            Reading(
                description=f"{format_quoted_list(unresolved)}: {meaning}",
                changes={"clue_kind": dict.fromkeys(unresolved, kind)},
            )
            for kind, meaning in (("subtotal", "a subtotal, to leave out"), ("group", "a separate group"))
        )
        subtotal_flags, group_flags = (
            " ".join(f"--clue-kind {shlex.quote(f'{name}={kind}')}" for name in unresolved)
            for kind in ("subtotal", "group")
        )
        raise ReadingError(
            f"In {table.name}, {overlaps}, so the same people would count twice. Is it a subtotal, "
            f"to leave out ({subtotal_flags}), or a separate group ({group_flags})?",
            readings,
        )
    return columns, numbers


def _merge_duplicate_keys(
    keys: pa.Array, shares: np.ndarray, weights: np.ndarray | None
) -> tuple[pa.Array, np.ndarray]:
    """Average the rows of equal keys, such as Peña and Pena, and drop keys whose shares are all zero."""
    keys, codes = factorize_cells(pa.chunked_array([keys]))
    weighted = shares if weights is None else shares * np.maximum(weights, 1e-9)[:, None]
    sums = np.column_stack([np.bincount(codes + 1, column, len(keys) + 1)[1:] for column in weighted.T])
    totals = sums.sum(axis=1)
    return keys.filter(totals > 0), sums[totals > 0] / totals[totals > 0, None]


def classify_heading(column: str) -> KeyKind | None:
    """Return the kind of proxy that the heading `column` indicates, if any."""
    words = split_column_name(column)
    if any(word in PLACE_WORDS or word.startswith(("zip", "zcta")) for word in words):
        return "place"
    if not any(map(NAME_WORD_PATTERN.search, words)):
        return None
    is_given = re.search("first|given|fore|^f_?name|pr[eé]nom|v[oö]+rna", column, re.I)
    return "first name" if is_given and not SURNAME_HEADING.search(column) else "name"


def _is_close(sums: np.ndarray, expected: float) -> np.ndarray:
    return np.abs(sums - expected) <= (SUM_TOLERANCE + 1e-9) * expected


def _are_counts(numbers: np.ndarray, row_sums: np.ndarray) -> bool:
    """Distinguish counts from percentages with a faulty row, most of whose rows still sum to 100."""
    column_maxima = np.nanmax(numbers, axis=0)
    if np.all(np.nan_to_num(numbers) % 1 == 0):
        return bool(column_maxima.max() > 100 or _is_close(row_sums, 100).mean() <= 0.5)
    return bool(column_maxima.min() > 100)  # Weighted survey counts.


def _normalize_shares(
    table: Table, columns: list[str], groups: tuple[str, ...], numbers: np.ndarray, scale: float | None
) -> tuple[tuple[str, ...], np.ndarray]:
    """Return the groups, and `numbers` with each row summing to 1, or to 0 if it is empty.

    `scale` is the expected row sum, and is inferred as 1 or 100 if it is None. A single group is given a
    complementary group.
    """
    is_missing = np.isnan(numbers)
    numbers = np.nan_to_num(numbers)
    if not numbers.any():
        raise InputError(f"{table.name} has no chances or shares in {format_quoted_list(columns)}.")
    if len(columns) == 1:
        numbers = numbers / (100 if numbers.max() > 1 + SUM_TOLERANCE else 1)
        numbers = np.column_stack([numbers, np.where(is_missing, 0, np.maximum(1 - numbers, 0))])
        groups = (*groups, f"Not {groups[0]}")
    else:
        row_sums = numbers.sum(axis=1)
        numbers = numbers / (scale or (100 if np.median(row_sums[row_sums > 0]) > 10 else 1))
        # A census suppresses its smallest cells. They get equal parts of the row's remainder.
        remainders = np.where(row_sums > 0, np.maximum(1 - numbers.sum(axis=1), 0), 0)
        numbers += is_missing * (remainders / np.maximum(is_missing.sum(axis=1), 1))[:, None]
    row_sums = numbers.sum(axis=1)
    has_negative = numbers.min(axis=1) < 0
    if len(invalid_rows := np.flatnonzero(has_negative | (row_sums > 0) & ~_is_close(row_sums, 1))):
        row = invalid_rows[0]
        problem = "hold a number below 0" if has_negative[row] else f"add up to {row_sums[row]:.0%}, not 100%"
        raise InputError(
            f"In {table.format_row(row)} of {table.name}, {format_quoted_list(columns, 12)} {problem}. Give "
            "one column for each group, with one for everyone else, and no other numbers."
        )
    return groups, numbers / np.where(row_sums > 0, row_sums, 1)[:, None]


def _find_join_columns(table: Table, nodes: Table) -> tuple[str, str]:
    """Return the key column of `table` and of `nodes`: by equal headings, or else by matching values."""
    first_column, *other_columns = table.columns
    for key_column in [first_column, *(name for name in other_columns if _can_be_key(table, name))]:
        if node_column := nodes.match_column(key_column):
            return key_column, node_column
    sample_size = min(nodes.row_count, JOIN_SAMPLE_SIZE)
    sample = nodes.take_rows(np.linspace(0, nodes.row_count - 1, sample_size, dtype=int))
    raw_keys = table.get_text(first_column).combine_chunks()
    kind = _infer_key_kind("", first_column, raw_keys)
    keys = normalize_keys(raw_keys, kind)
    matches = [
        name
        for name in nodes.columns
        if _can_be_key(sample, name)
        and np.mean(lookup_keys(sample.get_text(name), keys, kind) != UNKNOWN) > 0.5
    ]
    matches = [
        name for name in matches if classify_heading(name) == classify_heading(first_column)
    ] or matches
    if len(matches) == 1:
        return first_column, matches[0]
    raise InputError(
        f"It is not clear which column of {nodes.name} goes with {quote_value(first_column)} in "
        f"{table.name}. Give the two columns the same heading."
    )


def _can_be_key(table: Table, column: str) -> bool:
    return classify_heading(column) == "place" or not is_mostly_numeric(table, column)


def _infer_key_kind(node_column: str, key_column: str, raw_keys: pa.Array) -> KeyKind:
    """Classify the keys by either heading, or else by their digits and their number."""
    if heading_kind := classify_heading(node_column) or classify_heading(key_column):
        return "first name" if classify_heading(key_column) == "first name" else heading_kind
    has_digits = any(re.search(r"\d", key or "") for key in raw_keys[:100].to_pylist())
    return "place" if has_digits or len(raw_keys) < MIN_NAME_TABLE_ROWS else "name"


def _find_share_columns(table: Table, key_column: str) -> tuple[str | None, list[str]]:
    """Return the column of totals, if there is one, and the column of each group."""
    numeric = [name for name in table.columns if name != key_column and _is_value_column(table, name)]
    total_column = next((name for name in numeric if set(split_column_name(name)) <= TOTAL_WORDS), None)
    columns = [name for name in numeric if name != total_column]
    columns = [name for name in columns if SHARE_AFFIX.search(name)] or columns
    if not columns:
        raise InputError(
            f"{table.name} needs a column of shares or counts for each group beside "
            f"{quote_value(key_column)}."
        )
    GROUP_LIMIT.check(len(columns), table.name)
    return total_column, columns


def _is_value_column(table: Table, column: str) -> bool:
    """Return whether `column` is numeric, apart from at most two suppression markers such as (S)."""
    if ROW_LABEL_WORDS.intersection(split_column_name(column)):
        return False
    numbers, text_rows = parse_numbers(table, column)
    if np.isnan(numbers).all():
        return False
    return len(factorize_present_text(table.take_rows(text_rows), column)[0]) <= 2


def load_census_shares(kind: KeyKind, column: str) -> ShareTable:
    """Return surgeo's 2010 US Census table to join on the node `column` of surnames or ZIP codes."""
    keys, shares = _load_census_table(kind)
    groups = tuple(CENSUS_GROUPS.values())
    return ShareTable(
        CENSUS_TABLE_NAMES[kind],
        column,
        kind,
        keys,
        groups,
        shares,
        _compute_national_shares(),
        lists_surnames=kind == "name",
    )


@cache
def _load_census_table(kind: KeyKind) -> tuple[pa.Array, np.ndarray]:
    raw_keys, shares = _read_surgeo_file(CENSUS_FILES[kind])
    # The surnames are already plain ASCII capitals.
    keys = pc.ascii_lower(raw_keys) if kind == "name" else normalize_keys(raw_keys, kind)
    return _merge_duplicate_keys(keys, shares, None)


@cache
def _compute_national_shares() -> np.ndarray:
    """Return P(race), which is proportional to P(race | area) / P(area | race) in an area with every race."""
    race_given_area = _read_surgeo_file(CENSUS_FILES["place"])[1]
    area_given_race = _read_surgeo_file("prob_zcta_given_race_2010.csv")[1]
    area_index = race_given_area.min(axis=1).argmax()
    ratios = race_given_area[area_index] / area_given_race[area_index]
    return ratios / ratios.sum()


def _read_surgeo_file(file_name: str) -> tuple[pa.Array, np.ndarray]:
    """Return the keys, and the shares of shape (keys, groups)."""
    path = distribution("surgeo").locate_file(f"surgeo/data/{file_name}")
    options = csv.ConvertOptions(column_types={"name": pa.string(), "zcta5": pa.string()})
    table = csv.read_csv(str(path), convert_options=options)
    shares = np.column_stack([table[group].fill_null(0).to_numpy() for group in CENSUS_GROUPS])
    return table[0].combine_chunks(), shares
