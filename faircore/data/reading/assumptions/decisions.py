"""Assumptions about which values of a decision, a score or an outcome mean that there is none."""

import copy
import re
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from faircore.data.assumptions import Assumption, Reading, Trigger
from faircore.data.options import DecisionColumn
from faircore.data.reading.assumptions.context import ReadingContext
from faircore.data.reading.columns.decisions import find_sentinel_scores, read_decisions
from faircore.data.reading.columns.outcomes import FAVOURABLE_WORDS, UNFAVOURABLE_WORDS
from faircore.data.reading.parsing.categories import (
    BLANK_VALUE,
    CategoricalColumn,
    normalize_value,
    parse_categories,
)
from faircore.data.reading.parsing.numbers import parse_numbers
from faircore.data.reading.parsing.sentinels import TAIL_SIZE, filter_plausible_values
from faircore.formatting import join_with_and, quote_value
from faircore.stats.contingency import UNKNOWN
from faircore.stats.multiple_testing import compute_critical_value
from faircore.stats.suppression import MIN_CELL_SIZE

BARE_REFUSAL = rf"{'|'.join(UNFAVOURABLE_WORDS)}|not? ({'|'.join(FAVOURABLE_WORDS)})"
REFUSAL_PATTERN = re.compile(
    r"(?!.*(withdr|offer\b|(^|\bby (the )?)(candidate|applicant|customer)))"
    rf"(.*\b(rejected|denied|unsuccessful)\b.*|no|n|false|({BARE_REFUSAL})( ?[-:(].*)?)"
)
"""A refusal, with or without a reason. It only prevents questions: any other value may be no decision."""
MAX_ENUMERATED_VALUES, MAX_VARIED_VALUES = 4, 6
"""Every subset of up to 4 doubtful values is tried. Of more, the 6 most frequent are tried one at a time."""
MIN_BLANK_RATIO = 0.5
"""With this many blanks for each row read as refused, the blanks may be the only true refusals."""
MIN_REFUSED_SHARE = 0.1
"""The smallest plausible share of true refusals among the rows that were read as refused."""


def generate_decision_assumptions(context: ReadingContext) -> Iterator[Assumption]:
    """Propose that a refusal is no decision, or that a blank or a pending value is a refusal."""
    column = context.decision
    if column is None or column.refused:
        return
    if column.is_score:
        yield from _generate_score_assumptions(context, column)
        return
    categories = parse_categories(context.table, column.name).with_blank_category()
    if len(categories.keys) <= 2 and BLANK_VALUE not in categories.keys:
        return
    parsed = read_decisions(context.table, column)
    labels = np.where(np.isnan(parsed.values), UNKNOWN, parsed.values)
    refused, undecided = (_list_values(categories, labels == label) for label in (0, UNKNOWN))
    stated_keys = set(map(normalize_value, column.undecided))
    pending = [name for name in undecided if normalize_value(name) not in stated_keys]

    def build_reading(values: Sequence[str], trigger: Trigger = "any_change") -> Reading:
        others = [name for name in (*refused, *undecided) if name not in values]
        changes = {"selected": parsed.column.selected, "refused": sorted(values, key=categories.names.index)}
        description = _describe_values(parsed.column.name, categories, values, others, "decision")
        return Reading(description=description, changes=changes, trigger=trigger)

    alternatives = list(map(build_reading, _list_refusal_subsets(context, categories, refused)))
    for values in [[name] for name in pending[:MAX_VARIED_VALUES]] + [pending] * (len(pending) > 1):
        # If every group has the same share of these rows, they lower each selection rate by one factor.
        is_pending = np.isin(categories.codes, list(map(categories.names.index, values)))
        trigger: Trigger = (
            "any_change" if _is_group_dependent(context.graph.groups, is_pending) else "new_gap"
        )
        alternatives.append(build_reading([*refused, *values], trigger))
    counts = dict(zip(categories.names, categories.counts, strict=True))
    if (
        BLANK_VALUE in pending
        and counts[BLANK_VALUE] >= MIN_BLANK_RATIO * sum(counts[name] for name in refused)
        and not any(REFUSAL_PATTERN.fullmatch(key) or key == "0" for key in map(normalize_value, refused))
    ):
        alternatives.append(build_reading([BLANK_VALUE]))
    if refused and not alternatives and BLANK_VALUE in (*refused, *parsed.column.selected):
        # Without its blanks the column has one decision, so there is no other reading to count.
        description = (
            f"{quote_value(parsed.column.name)} marks only one decision, so a blank is read as the other, "
            "even if its decision is still to come"
        )
        applied = copy.replace(build_reading(refused), description=description)
        yield Assumption(kind="blank_decisions", column=parsed.column.name, applied=applied)
    elif refused and alternatives:
        yield Assumption(
            kind="decision_values",
            column=parsed.column.name,
            applied=build_reading(refused),
            alternatives=tuple(alternatives),
        )


def generate_outcome_assumptions(context: ReadingContext) -> Iterator[Assumption]:
    """Propose that one of several unfavourable outcomes means that there is none yet."""
    graph, column = context.graph, context.graph.metadata.label_column
    if not (column and context.decision and context.table.match_column(column)) or context.options.unlabelled:
        return
    categories = parse_categories(context.table, column)
    unfavourable = _list_values(categories, graph.labels == 0)

    def build_reading(values: Sequence[str]) -> Reading:
        others = [name for name in unfavourable if name not in values]
        return Reading(
            description=_describe_values(column, categories, values, others, "outcome"),
            changes={"unlabelled": others or [BLANK_VALUE]},
            trigger="gap_change",
        )

    if alternatives := tuple(map(build_reading, _list_refusal_subsets(context, categories, unfavourable))):
        yield Assumption(
            kind="outcome_values",
            column=column,
            applied=build_reading(unfavourable),
            alternatives=alternatives,
        )


def _generate_score_assumptions(context: ReadingContext, column: DecisionColumn) -> Iterator[Assumption]:
    if any(re.fullmatch(r"[-\d.e+]*", value) or value == BLANK_VALUE for value in column.undecided):
        return
    name = context.table.resolve_column(column.name)
    scores = parse_numbers(context.table, name)[0]
    sentinels, outliers = find_sentinel_scores(scores)
    outliers = sorted({*outliers, *_find_extreme_point_masses(scores[~np.isin(scores, sentinels)])})
    if column.undecided:  # Words such as "Absent" are stated, so no sentinel is masked.
        sentinels, outliers = [], [*sentinels, *outliers]

    def build_reading(missing: Sequence[float], trigger: Trigger = "any_change") -> Reading:
        real = [value for value in (*sentinels, *outliers) if value not in missing]
        clauses = [
            f"{join_with_and([f'{value:.10g}' for value in values])} is {meaning}"
            for values, meaning in ((missing, "a code for no score"), (real, "a real score"))
            if values
        ]
        return Reading(
            description=f"in {quote_value(name)}, {'; '.join(clauses)}",
            changes={"undecided": [f"{value:.10g}" for value in missing] or [BLANK_VALUE]},
            trigger=trigger,
        )

    if sentinels or outliers:
        alternatives = [build_reading([*sentinels, outlier]) for outlier in outliers]
        alternatives += (
            build_reading([other for other in sentinels if other != value], "new_gap")
            for value in filter_plausible_values(sentinels, scores)
        )
        yield Assumption(
            kind="score_codes",
            column=name,
            applied=build_reading(sentinels),
            alternatives=tuple(alternatives),
        )


def _find_extreme_point_masses(scores: np.ndarray) -> Iterator[float]:
    """Yield each extreme of `scores` that is isolated and outnumbers the next `TAIL_SIZE` values."""
    values, counts = np.unique(scores[~np.isnan(scores)], return_counts=True)
    if len(values) <= TAIL_SIZE:
        return
    for order in (slice(None), slice(None, None, -1)):
        gaps, tail_counts = np.abs(np.diff(values[order])), counts[order][: TAIL_SIZE + 1]
        is_frequent = tail_counts[0] >= max(MIN_CELL_SIZE, tail_counts[1:].sum())
        if is_frequent and gaps[0] > 2 * np.median(gaps[1 : TAIL_SIZE + 1]):
            yield float(values[order][0])


def _list_values(categories: CategoricalColumn, mask: np.ndarray) -> list[str]:
    """Return the values of the rows in `mask`, the most frequent first."""
    counts = copy.replace(categories, codes=categories.codes[mask]).counts
    return [categories.names[code] for code in np.argsort(-counts, kind="stable") if counts[code]]


def _list_refusal_subsets(
    context: ReadingContext, categories: CategoricalColumn, refused: list[str]
) -> list[list[str]]:
    """Return the proper subsets of `refused` that may be the true refusals, the smallest first."""
    is_refused = np.isin(categories.codes, list(map(categories.names.index, refused)))
    groups, codes = context.graph.groups[is_refused], categories.codes[is_refused]
    # A reason such as "Rejected - duplicate" may mean no decision. Test it if its share differs by group.
    certain = [
        name
        for name in refused
        if REFUSAL_PATTERN.fullmatch(key := normalize_value(name))
        and (
            re.fullmatch(f"no|n|false|{BARE_REFUSAL}", key)
            or not _is_group_dependent(groups, codes == categories.names.index(name))
        )
    ]
    # Beside "Rejected", it is usually the applicant who has "Declined".
    certain = [name for name in certain if not normalize_value(name).startswith("declined")] or certain
    doubtful = [name for name in refused if name not in certain]
    if len(doubtful) <= MAX_ENUMERATED_VALUES:
        subsets = [list(subset) for size in range(len(doubtful)) for subset in combinations(doubtful, size)]
    else:
        varied = doubtful[:MAX_VARIED_VALUES]
        subsets = [[], *([name] for name in varied)]
        subsets += ([other for other in doubtful if other != name] for name in varied)
    counts = dict(zip(categories.names, categories.counts.tolist(), strict=True))
    min_count = 0 if certain else MIN_REFUSED_SHARE * sum(counts[name] for name in refused)
    return [[*certain, *subset] for subset in subsets if sum(counts[name] for name in subset) >= min_count]


def _is_group_dependent(groups: np.ndarray, mask: np.ndarray) -> bool:
    """Return whether some group's share of the rows in `mask` differs significantly from the others'."""
    is_known = groups != UNKNOWN
    groups, mask = groups[is_known], mask[is_known]
    if not mask.any():
        return False
    sizes, share = np.bincount(groups), mask.mean()
    variances = sizes * (1 - sizes / len(groups)) * share * (1 - share)
    deviations = np.abs(np.bincount(groups, mask) - sizes * share) - 0.5
    # Five times the number of groups turns the 5% critical value into a family-wise 1%.
    return bool(np.any(deviations > compute_critical_value(5 * len(sizes)) * np.sqrt(variances)))


def _describe_values(
    column: str, categories: CategoricalColumn, unfavourable: Sequence[str], others: Sequence[str], noun: str
) -> str:
    clauses = [
        f"{categories.format_values(map(normalize_value, values))[0]} "
        f"{'counts' if len(values) == 1 else 'count'} as {meaning}"
        for meaning, values in ((f"no {noun} (left out)", others), ("unfavourable", unfavourable))
        if values
    ]
    return f"{'; '.join(clauses)} in {quote_value(column)}"
