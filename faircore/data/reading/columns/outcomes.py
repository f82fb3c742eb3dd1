"""Read an outcome or decision column as favourable, unfavourable or unlabelled.

The favourable values are inferred from their wording. If it is ambiguous, the user is asked.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from faircore.data.reading.parsing.categories import (
    BLANK_VALUE,
    MISSING_TOKENS,
    NO_WORDS,
    YES_WORDS,
    CategoricalColumn,
    normalize_value,
    parse_categories,
    take_by_code,
)
from faircore.data.reading.parsing.inference import split_column_name
from faircore.data.reading.parsing.sentinels import find_sentinel_keys
from faircore.data.schema import DataWarning
from faircore.data.table import Table
from faircore.errors import InputError
from faircore.formatting import format_people, format_quoted_list, quote_value
from faircore.stats.contingency import UNKNOWN

FAVOURABLE_WORDS = (
    *("approved", "hired", "admitted", "accepted", "selected", "promoted", "invited", "granted", "passed"),
    *("repaid", "offered", "offer", "pass", "approve", "accept", "admit", "hire", "good", "success"),
    *("favourable", "favorable"),
)
UNFAVOURABLE_WORDS = (
    *("rejected", "denied", "refused", "declined", "failed", "defaulted", "terminated", "fired", "dismissed"),
    *("reject", "deny", "decline", "fail", "default", "bad", "unsuccessful", "unfavourable", "unfavorable"),
)
NEUTRAL_WORDS = ("decision", "outcome", "result", "status", "selection", "application", "hiring")
"""Words in a column name that do not change the meaning of the value "selected"."""
STOP_WORDS = {"is", "was", "got", "y", "n", "yn"}
"""Words that are ignored in the name of a yes/no column."""
PENDING_WORDS = {"pending", "tbd", "undecided", "in progress", "in process", "in review", "under review"}


@dataclass(frozen=True, eq=False)
class ParsedOutcome:
    """A column read as binary labels.

    Attributes
    ----------
    labels : int8, (n,)
        1, 0 or `UNKNOWN`.
    favourable, unfavourable, unlabelled
        The values of the column that were given each label.
    """

    column: str
    labels: np.ndarray
    favourable: tuple[str, ...]
    unfavourable: tuple[str, ...]
    unlabelled: tuple[str, ...]
    categories: CategoricalColumn
    warnings: tuple[DataWarning, ...] = ()

    def format_values(self, values: tuple[str, ...]) -> str:
        """List `values` for a report, with rare ones counted instead of quoted."""
        return self.categories.format_values(map(normalize_value, values))[0] or format_quoted_list(values)


def read_outcome(
    table: Table, column: str, favourable: Sequence[str], unlabelled: Sequence[str] = ()
) -> ParsedOutcome:
    """Label `favourable` values 1, `unlabelled` and missing values `UNKNOWN`, and all others 0."""
    column = table.resolve_column(column)
    categories = parse_categories(table, column)
    favourable_keys = expand_synonyms(categories, favourable)
    unlabelled_keys = set(map(normalize_value, unlabelled))
    if overlap := favourable_keys & unlabelled_keys:
        raise InputError(
            f"{format_quoted_list(sorted(overlap))} cannot be both favourable and unlabelled. Choose one."
        )
    category_labels = [
        1 if key in favourable_keys else UNKNOWN if key in unlabelled_keys | MISSING_TOKENS else 0
        for key in categories.keys
    ]

    def get_values(label: int) -> tuple[str, ...]:
        return tuple(
            name for name, other in zip(categories.names, category_labels, strict=True) if other == label
        )

    labels = take_by_code(category_labels, categories.codes, UNKNOWN).astype(np.int8)
    outcome = ParsedOutcome(column, labels, get_values(1), get_values(0), get_values(UNKNOWN), categories)
    is_yes_no = categories.is_yes_no and favourable_keys <= YES_WORDS | NO_WORDS
    if not favourable or (not outcome.favourable and len(outcome.unfavourable) > 1 and not is_yes_no):
        problem = (
            f"never holds {format_quoted_list(favourable)}" if favourable else "needs a favourable value"
        )
        raise InputError(
            f"Column {quote_value(column)} of {table.name} {problem}. Its values are "
            f"{format_quoted_list(categories.names, 10)}. Say which of them are favourable (--favourable, or "
            "--selected for decisions)."
        )
    return replace(outcome, warnings=tuple(_generate_warnings(outcome, [*favourable, *unlabelled])))


def choose_outcome_name(values: tuple[str, ...], default: str) -> str:
    """Return the only one of `values` if it is a descriptive word, and `default` for a code or yes/no."""
    is_word = (
        len(values) == 1 and len(values[0]) > 1 and normalize_value(values[0]) not in YES_WORDS | NO_WORDS
    )
    return values[0] if is_word and any(map(str.isalpha, values[0])) else default


def expand_synonyms(categories: CategoricalColumn, values: Sequence[str]) -> set[str]:
    """Return the keys that `values` match. In a yes/no column, "yes" also matches Y, TRUE and 1."""
    keys = set(map(normalize_value, values))
    other_keys = set(categories.keys) - YES_WORDS - NO_WORDS - MISSING_TOKENS
    for synonyms in (YES_WORDS, NO_WORDS):
        if keys & synonyms and len(other_keys) <= 1:
            keys |= synonyms
    return keys


def infer_favourable_values(categories: CategoricalColumn, column: str) -> tuple[str, ...]:
    """Return values such as "Approved", or the favourable answer in a column named "hired" or "denied".

    The result is empty if the wording is ambiguous.
    """
    names_by_key = dict(zip(categories.keys, categories.names, strict=True))
    keys, column_words = set(categories.keys), split_column_name(column)
    if favourable := tuple(name for key, name in names_by_key.items() if key in FAVOURABLE_WORDS):
        # People are also selected for a layoff or a search, so another value or the name must confirm it.
        is_confirmed = keys & {*UNFAVOURABLE_WORDS} or {*column_words} <= {*NEUTRAL_WORDS, *FAVOURABLE_WORDS}
        return favourable if is_confirmed or "selected" not in keys else ()
    # Any other word may invert the meaning, as in "not hired" or "selected for layoff".
    subject = " ".join(word for word in column_words if word not in STOP_WORDS)
    subject = subject.removesuffix(" yes no").removesuffix(" or not")
    if subject not in ("decision", *FAVOURABLE_WORDS, *UNFAVOURABLE_WORDS):
        return ()
    if keys - YES_WORDS - NO_WORDS - MISSING_TOKENS - PENDING_WORDS - find_sentinel_keys(categories) - {"-1"}:
        return ()
    answer, spellings = ("no", NO_WORDS) if subject in UNFAVOURABLE_WORDS else ("yes", YES_WORDS)
    favourable = tuple(name for key, name in names_by_key.items() if key in spellings)
    return favourable or ((answer,) if categories.is_yes_no else ())


def infer_pending_values(categories: CategoricalColumn) -> tuple[str, ...]:
    """Return the values that suggest no result yet: "pending", a sentinel such as 99, or -1 with 0 and 1."""
    pending_keys = PENDING_WORDS | find_sentinel_keys(categories)
    if {"0", "1"} <= set(categories.keys):
        pending_keys.add("-1")
    return tuple(
        name for key, name in zip(categories.keys, categories.names, strict=True) if key in pending_keys
    )


def _generate_warnings(outcome: ParsedOutcome, requested_values: list[str]) -> Iterator[DataWarning]:
    """Warn of doubtful unfavourable values, missing-value tokens, and requested values that never occur."""
    column, categories = outcome.column, outcome.categories
    unfavourable_keys = set(map(normalize_value, outcome.unfavourable))
    if "-1" in unfavourable_keys or (len(unfavourable_keys) > 1 and not unfavourable_keys <= NO_WORDS):
        description, example = categories.format_values(unfavourable_keys)
        message = (
            f"In {quote_value(column)}, unfavourable is {description}. "
            "If a value means that there is none yet, say so."
        )
        yield DataWarning(code="outcome_reading", column=column, message=message, example=example)
    if tokens := [name for name in outcome.unlabelled if normalize_value(name) in MISSING_TOKENS]:
        row_count = sum(categories.counts[categories.names.index(name)] for name in tokens)
        message = (
            f"In {quote_value(column)}, {format_quoted_list(tokens)} is read as blank "
            f"({format_people(row_count)})."
        )
        yield DataWarning(code="unlabelled_values", column=column, message=message)
    absent_values = [
        value
        for value in requested_values
        if expand_synonyms(categories, [value]).isdisjoint((*categories.keys, BLANK_VALUE))
    ]
    if absent_values:
        message = (
            f"{quote_value(column)} never holds {format_quoted_list(absent_values)}. Check the spelling."
        )
        yield DataWarning(code="absent_value", column=column, message=message)
