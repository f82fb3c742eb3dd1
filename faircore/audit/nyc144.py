"""The definitions of New York City's Local Law 144 (6 RCNY § 5-300 and § 5-301)."""

import re
import shlex
from copy import replace
from itertools import permutations
from typing import Literal

import numpy as np

from faircore.audit.group_statistics import GroupStatistics
from faircore.data.assumptions import Reading, ReadingError
from faircore.data.graph import Graph, Grouping, cross_groupings
from faircore.data.options import DecisionColumn
from faircore.data.reading.parsing.categories import (
    NO_WORDS,
    YES_WORDS,
    normalize_value,
    parse_categories,
    take_by_code,
)
from faircore.data.reading.parsing.inference import is_mostly_numeric, split_column_name
from faircore.data.reading.proxies.alignment import get_canonical_label
from faircore.data.table import Table
from faircore.errors import InputError
from faircore.formatting import format_quoted_list, quote_value
from faircore.stats.contingency import UNKNOWN

SMALL_CATEGORY_SHARE = 0.02
HISPANIC, NOT_HISPANIC = "Hispanic or Latino", "Not Hispanic or Latino"
RACE_LABELS = frozenset({"white", "black", "asian or pacific", "american indian", "several"})
"""The keys of `LABEL_SYNONYMS` that are races."""
_HISPANIC_PATTERN = re.compile(r"hispanic|latin[oax]", re.IGNORECASE)
_NEGATION_PATTERN = re.compile(r"\bno[nt]?(\b|hispanic)", re.IGNORECASE)
_HISPANIC_HEADING = re.compile(r"(is |are you )?(hispanic|latin[oax])( (or|latin[oax]|origin|flag))*")

type Category = Literal["sex", "race", "ethnicity"]


def is_score_column(table: Table, column: DecisionColumn) -> bool:
    """Return whether `column` holds scores, which the law cuts at their median."""
    if column.is_score or column.selected:
        return column.is_score
    return is_mostly_numeric(table, column.name) and len(parse_categories(table, column.name).keys) > 2


def classify_group_columns(graph: Graph) -> dict[Category, Grouping]:
    """Return the group column for each of the law's categories that `graph` has.

    A column is classified by its values, which `ReadOptions.group_names` can rename, or by its heading.

    Raises
    ------
    InputError
        If a column has no recorded group, is in no category, or is in the same category as another.
    """
    columns: dict[Category, Grouping] = {}
    for grouping in graph.group_factors or (graph.grouping,):
        if not grouping.counts.any():
            raise InputError(
                "Local Law 144 needs recorded sex, race or ethnicity: the city does not accept inferred "
                "groups. Choose a column that records them (--group), or audit without the law's "
                "tables (--standard)."
            )
        category = _classify_column(grouping)
        if category is None:
            raise _build_mapping_error(grouping)
        if (other := columns.setdefault(category, grouping)) is not grouping:
            raise InputError(
                f"Both {quote_value(other.column)} and {quote_value(grouping.column)} give {category}, and "
                "Local Law 144 takes one column for it. Remove one (--group)."
            )
    return columns


def apply_nyc144_categories(graph: Graph) -> Graph:
    """Return `graph` with the law's categories, from recorded groups only.

    Race and ethnicity merge into one column, in which Hispanic people of any race are `HISPANIC`. Anyone else
    needs both a race and an ethnicity, and is otherwise unknown.
    """
    if graph.survey:
        recorded, known = map(apply_nyc144_categories, (replace(graph, survey=None), graph.merge_answers()))
        return recorded.split_answers(known.grouping, graph.survey)
    columns = classify_group_columns(graph)
    race, ethnicity = columns.get("race"), columns.get("ethnicity")
    if race is None or ethnicity is None:
        return replace(graph, proxies=None)
    names = tuple(dict.fromkeys([*(name for name in race.names if not _is_hispanic(name)), HISPANIC]))
    hispanic_code = names.index(HISPANIC)
    race_codes = take_by_code(
        [hispanic_code if _is_hispanic(name) else names.index(name) for name in race.names],
        race.codes,
        UNKNOWN,
    )
    is_hispanic = np.isin(ethnicity.codes, np.flatnonzero(_parse_ethnicity(ethnicity))) | (
        race_codes == hispanic_code
    )
    codes = np.select([is_hispanic, ethnicity.codes == UNKNOWN], [hispanic_code, UNKNOWN], race_codes)
    merged = cross_groupings([Grouping(f"{race.column} or {ethnicity.column}", codes, names)])
    factors = tuple(
        merged if factor is race else factor for factor in graph.group_factors if factor is not ethnicity
    )
    crossed = cross_groupings(factors)
    return replace(
        graph,
        groups=crossed.codes,
        group_names=crossed.names,
        group_factors=crossed.factors,
        metadata=replace(graph.metadata, group_column=crossed.column),
        proxies=None,
    )


def find_small_categories(statistics: GroupStatistics) -> list[int]:
    """Return the groups with under 2% of the audited rows."""
    min_size = SMALL_CATEGORY_SHARE * statistics.overall_rate.total
    return [group for group in statistics.present_groups if statistics.counts.group_sizes[group] < min_size]


def find_highest_category(statistics: GroupStatistics, excluded: list[int]) -> int | None:
    """Return the group with the highest recorded selection rate, whatever its size."""
    rates = statistics.recorded_rates["dp_gap"]
    candidates = [
        group for group in statistics.present_groups if group not in excluded and rates[group].total
    ]
    return max(candidates, key=lambda group: (rates[group].value, rates[group].total), default=None)


def _classify_column(grouping: Grouping) -> Category | None:
    labels, words = list(map(get_canonical_label, grouping.names)), set(split_column_name(grouping.column))
    if {"female", "male"} <= set(labels) or words & {"sex", "gender", "female", "male"}:
        return "sex"
    if _parse_ethnicity(grouping):
        return "ethnicity"
    race_count = sum(label in RACE_LABELS for label in labels)
    is_race = race_count and race_count + labels.count("hispanic") >= len(labels) / 2
    return "race" if is_race or "race" in words else None


def _parse_ethnicity(grouping: Grouping) -> list[bool]:
    """Return whether each value means Hispanic, or an empty list unless that is evident for all of them."""
    keys = list(map(normalize_value, grouping.names))
    if set(keys) <= YES_WORDS | NO_WORDS:
        is_evident = bool(_HISPANIC_HEADING.fullmatch(" ".join(split_column_name(grouping.column))))
        return [key in YES_WORDS for key in keys] if is_evident else []
    is_evident = all(
        _HISPANIC_PATTERN.search(key) and get_canonical_label(key) not in RACE_LABELS for key in keys
    )
    return list(map(_is_hispanic, keys)) if is_evident else []


def _is_hispanic(name: str) -> bool:
    words = " ".join(split_column_name(name))
    return bool(_HISPANIC_PATTERN.search(words)) and not _NEGATION_PATTERN.search(words)


def _build_mapping_error(grouping: Grouping) -> ReadingError:
    """Ask for the law's name of each value. For two values, list the readings as ethnicity and as sex."""
    column, values = grouping.column, grouping.names
    readings = tuple(
        Reading(
            description=f"{quote_value(values[0])} is {first}, and {quote_value(values[1])} is {second}",
            changes={"group_names": {f"{column}:{values[0]}": first, f"{column}:{values[1]}": second}},
        )
        for names in ((HISPANIC, NOT_HISPANIC), ("Female", "Male"))
        for first, second in permutations(names)
        if len(values) == 2
    )
    return ReadingError(
        f"Local Law 144 covers sex, race and ethnicity only, and {quote_value(column)} holds "
        f"{format_quoted_list(values, 8)}. If it is one of the three, give each value its name "
        f"(--group-name {shlex.quote(f'{column}:{values[0]}=NAME')}): Female or Male; '{HISPANIC}' or "
        f"'{NOT_HISPANIC}'; or a race, such as White. Otherwise remove the column (--group), or audit "
        "without the law's tables (--standard).",
        readings,
    )
