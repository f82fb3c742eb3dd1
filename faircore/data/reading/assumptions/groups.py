"""Assumptions about groups: which values are groups, where bands are cut, and what probabilities describe."""

import re
from collections.abc import Iterator, Sequence
from string import ascii_lowercase

import numpy as np

from faircore.data.assumptions import Assumption, Reading, Trigger
from faircore.data.reading.assumptions.context import ReadingContext
from faircore.data.reading.columns.groups import format_band_names, get_column_keys, parse_numeric_ranges
from faircore.data.reading.columns.nonresponse import UNIVERSAL_TRAITS, find_nonresponse_keys
from faircore.data.reading.parsing.categories import parse_categories
from faircore.data.reading.parsing.inference import split_column_name
from faircore.data.reading.parsing.sentinels import filter_plausible_values
from faircore.data.reading.proxies.areas import has_area_share_pattern
from faircore.data.reading.proxies.shares import get_stated_kind
from faircore.formatting import format_quoted_list, join_with_and, quote_value
from faircore.stats.suppression import MIN_CELL_SIZE

AGE_CUTS = ((40,), (40, 60), (65,), (25,), (30, 40, 50, 60, 70))
"""US employment law protects those of 40 and over. The others isolate the oldest and the youngest."""
QUANTILE_CUTS = ((0.1, 0.9), (0.2, 0.4, 0.6, 0.8))
SEX_TRAITS = frozenset({"sex", "gender", "geschlecht", "sexe", "sexo"})
BINARY_TRAITS = SEX_TRAITS | {"hispanic", "disability", "disabled", "veteran"}
"""Traits whose code lists start with two groups. Further codes usually mean "not provided"."""
MAX_STANDARD_CODE = 5
"""Lists of race codes usually start with five groups."""
MAX_DOUBTFUL_CODES, MIN_DOMINANCE = 3, 3
AMBIGUOUS_TOKEN = re.compile(r"n\.?a|none|nil|-?\d+")
"""Values that are read as unknown but may name a group, as NA does Native American."""
AMBIGUOUS_LETTERS = frozenset({"u", "x", "z", "d", "dk", "nd", "np", "nr", "ns", "nspec"})
"""Values that are read as a group but may abbreviate a nonresponse."""
BINARY_IDENTITY = re.compile(
    r"\b([fmwyn]|yes|no$|(fe)?males?|(wo)?m[ae]n|girls?|boys?|männlich|weiblich|hom(m|br)e|femme|mujer"
    r"|(mascul|f[eé]m[ei]n)in\w*|nb|\w*binary|\w*queer|\w*fluid|(a|bi)gender|(trans|cis|divers|other|another)\w*"
    r"|intersex|\w*conforming|two.spirit|self.descri\w+)\b"
)
"""A recognised group in a column of sexes, or of yes and no."""
NEGATED_VALUE = re.compile(
    r"(?!.*(hispanic|latin|white|black|minorit|binary|indigenous|relig|disab|veteran|married|citizen))"
    r"((not?|non|keine?|nicht|sin|sans)\W+|free.form )(?P<rest>.+)"
)
"""A value such as "Not on file". The negation of a trait, such as "Not Hispanic", is a group."""


def generate_group_assumptions(context: ReadingContext) -> Iterator[Assumption]:
    """Propose other cut points, that an unknown value is a group, and that a code is not one."""
    assert context.graph.encoding is not None
    all_cuts, options = context.graph.encoding.choices.cuts, context.options
    # A study of format 1 did not store its group columns.
    for column in dict.fromkeys(filter(None, map(context.table.match_column, options.group))):
        stated = get_column_keys(
            column, (*options.real_groups, *options.unknown_groups, *options.group_names)
        )
        if column in all_cuts:
            yield from _generate_band_assumptions(context, column, all_cuts[column], stated)
        else:
            yield from _generate_value_assumptions(context, column, stated)


def generate_proxy_assumptions(context: ReadingContext) -> Iterator[Assumption]:
    """Propose that `chances` are an area's shares, which cannot give a verdict."""
    graph, options = context.graph, context.options
    sources = [source for source in graph.metadata.clue_sources if source.kind == "chances"]
    if not (graph.proxies and sources):
        return
    columns = sources[0].columns
    if get_stated_kind(options, *columns) or not has_area_share_pattern(
        context.table, columns, graph.proxies.probabilities
    ):
        return
    subject = f"the chances in {format_quoted_list(columns)}"
    yield Assumption(
        kind="area_chances",
        column=columns[0],
        applied=Reading(
            description=f"{subject} describe each person, as those from a name do",
            changes={"clue_kind": {columns[0]: "person"}},
        ),
        alternatives=(
            Reading(
                description=f"{subject} describe only an area", changes={"clue_kind": {columns[0]: "area"}}
            ),
        ),
    )


def _generate_band_assumptions(
    context: ReadingContext, column: str, cuts: tuple[float, ...], stated: set[str]
) -> Iterator[Assumption]:
    ranges = parse_numeric_ranges(context.table, column)
    for value in filter_plausible_values(ranges.sentinels, ranges.low):
        if (name := f"{value:.10g}") not in stated and np.sum(ranges.low == value) >= MIN_CELL_SIZE:
            yield _build_unknown_assumption(context, column, name)
    if column in context.options.cuts:
        return

    def build_reading(points: Sequence[float]) -> Reading:
        bands = join_with_and(format_band_names(tuple(points)))
        description = f"the bands of {quote_value(column)} are {bands}"
        return Reading(description=description, changes={"cuts": {column: points}}, trigger="new_gap")

    numbers = ranges.low[np.isfinite(ranges.low) & ~np.isin(ranges.low, ranges.sentinels)]
    candidates: list[Sequence[float]] = [*AGE_CUTS] if "age" in split_column_name(column) else []
    candidates += (np.quantile(numbers, shares, method="higher").tolist() for shares in QUANTILE_CUTS)
    low, high = numbers.min(), numbers.max()
    rounded = ({float(f"{cut:.3g}") if cut % 1 else cut for cut in points} for points in candidates)
    in_range = dict.fromkeys(tuple(sorted(cut for cut in points if low < cut <= high)) for points in rounded)
    alternatives = tuple(build_reading(points) for points in in_range if points not in ((), cuts))
    yield Assumption(kind="bands", column=column, applied=build_reading(cuts), alternatives=alternatives)


def _generate_value_assumptions(
    context: ReadingContext, column: str, stated: set[str]
) -> Iterator[Assumption]:
    categories, words = parse_categories(context.table, column), set(split_column_name(column))
    unknown_keys = find_nonresponse_keys(categories, column)
    names = dict(zip(categories.keys, categories.names, strict=True))
    # Stored options omit rare values, so an answer about one would be lost.
    counts = {
        key: count for key, count in zip(names, categories.counts, strict=True) if count >= MIN_CELL_SIZE
    }
    is_universal = any(re.fullmatch(UNIVERSAL_TRAITS, word) for word in words)
    for key in counts:
        # Not everyone has a disability or a religion, so there "not applicable" may be a group.
        may_be_group = AMBIGUOUS_TOKEN.fullmatch(key) or (
            key in ("n/a", "not applicable") and not is_universal
        )
        if key in unknown_keys - stated and may_be_group and words.isdisjoint(SEX_TRAITS):
            yield _build_unknown_assumption(context, column, names[key])

    group_counts = {key: count for key, count in counts.items() if key not in unknown_keys}
    if codes := [names[key] for key in _find_doubtful_codes(group_counts, words, stated)]:
        suffixes = [codes[start:] for start in range(len(codes))]
        subsets = [*suffixes, *([code] for code in codes[:-1])]
        yield Assumption(
            kind="group_codes",
            column=column,
            applied=_build_group_reading(context, column, codes, []),
            alternatives=tuple(_build_group_reading(context, column, codes, subset) for subset in subsets),
        )


def _find_doubtful_codes(counts: dict[str, int], column_words: set[str], stated: set[str]) -> list[str]:
    """Return the keys of `counts` that may mean "not provided", by their wording or position in the list."""
    if len(counts) < 3:
        return []
    by_size = sorted(counts, key=counts.__getitem__, reverse=True)
    is_binary = bool(column_words & BINARY_TRAITS)
    doubtful = []
    if not all(re.fullmatch(r"-?\d+", key) for key in counts):
        unrecognised = _find_negated_keys(by_size, column_words)
        identities = set(filter(BINARY_IDENTITY.search, counts))
        if column_words & SEX_TRAITS or (is_binary and len(identities) >= 2):
            unrecognised = set(by_size if len(identities) >= 2 else by_size[2:]) - identities
        unrecognised |= {key for key in by_size[2:] if is_binary and len(key) == 1} - {"f", "m", "w", "y"}
        if "".join(counts) not in ascii_lowercase:  # Groups A, B, C and D abbreviate nothing.
            doubtful = [key for key in counts if key in AMBIGUOUS_LETTERS | unrecognised]
    elif (
        is_binary
        or ("ethnicity" in column_words and len(counts) < MAX_STANDARD_CODE)
        or ("race" not in column_words and _has_two_dominant_codes(counts, by_size))
    ):
        groups = {"1", "2"} if {"1", "2"} <= counts.keys() and "0" not in counts else set(by_size[:2])
        doubtful = [key for key in counts if key not in groups]
    elif {"1", "2"} <= counts.keys() or {"0", "1"} <= counts.keys():
        # The groups are numbered consecutively. A user who has stated one code has read the codebook.
        end = next(code for code in range(2, len(counts) + 2) if str(code) not in counts)
        regular = {*map(str, range(min(end, MAX_STANDARD_CODE + 1))), by_size[0]}
        doubtful = [key for key in counts if key not in regular and stated.isdisjoint(counts)]
    return [key for key in doubtful[-MAX_DOUBTFUL_CODES:] if key not in stated]


def _find_negated_keys(keys: list[str], column_words: set[str]) -> set[str]:
    """Return the `keys` that start with a negation and negate neither the column's trait nor another key."""
    negated = {key: match["rest"] for key in keys if (match := NEGATED_VALUE.fullmatch(key))}
    trait_words = column_words.union(*(split_column_name(key) for key in keys if key not in negated))
    return {key for key, rest in negated.items() if trait_words.isdisjoint(split_column_name(rest))}


def _has_two_dominant_codes(counts: dict[str, int], by_size: list[str]) -> bool:
    """Return whether 1 and 2 are each far more frequent than any other code, as in a column of sexes."""
    return set(by_size[:2]) == {"1", "2"} and counts[by_size[1]] >= MIN_DOMINANCE * counts[by_size[2]]


def _build_unknown_assumption(context: ReadingContext, column: str, name: str) -> Assumption:
    return Assumption(
        kind="unknown_group",
        column=column,
        applied=_build_group_reading(context, column, [name], [name]),
        alternatives=(_build_group_reading(context, column, [name], [], "new_gap"),),
    )


def _build_group_reading(
    context: ReadingContext,
    column: str,
    values: list[str],
    unknown: list[str],
    trigger: Trigger = "gap_change",
) -> Reading:
    """Return the reading in which the `unknown` ones of `values` are no group, and the others are real."""
    prefix = f"{column}:" if len(context.options.group) > 1 else ""
    clauses, changes = [], {}
    if real := [value for value in values if value not in unknown]:
        clauses.append(
            f"{format_quoted_list(real)} {'is a real group' if len(real) == 1 else 'are real groups'}"
        )
        changes["real_groups"] = [prefix + value for value in real]
    if unknown:
        verb = "means" if len(unknown) == 1 else "mean"
        clauses.append(f"{format_quoted_list(unknown)} {verb} that the group is not recorded")
        changes["unknown_groups"] = [prefix + value for value in unknown]
    return Reading(
        description=f"in {quote_value(column)}, {'; '.join(clauses)}", changes=changes, trigger=trigger
    )
