"""Read a user's own column of decisions or scores."""

import copy
import math
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from faircore.data.options import DecisionColumn
from faircore.data.reading.columns.outcomes import (
    PENDING_WORDS,
    UNFAVOURABLE_WORDS,
    expand_synonyms,
    infer_favourable_values,
    read_outcome,
)
from faircore.data.reading.parsing.categories import (
    BLANK_VALUE,
    MISSING_TOKENS,
    NO_WORDS,
    YES_WORDS,
    CategoricalColumn,
    match_values,
    normalize_value,
    parse_categories,
)
from faircore.data.reading.parsing.numbers import parse_numbers
from faircore.data.reading.parsing.sentinels import (
    find_sentinel_keys,
    find_sentinel_values,
)
from faircore.data.schema import DataWarning
from faircore.data.table import Table
from faircore.errors import InputError
from faircore.formatting import format_people, format_quoted_list, quote_value

DASH_TOKENS = {"-", "--", "—"}
MAX_DECISION_VALUES = 20
"""A column with more distinct values than this is assumed to hold scores."""
RARE_VALUE = "(a rare value)"


@dataclass(frozen=True, eq=False)
class ParsedDecisions:
    """A column of decisions or scores.

    Attributes
    ----------
    values : float, (n,)
        Each row's score, or 1 for selected and 0 for refused. NaN means no decision.
    column
        The column's description, with any inferred values filled in.
    refused_description
        The unfavourable values, listed for a report. Empty for scores.
    in_percent
        Whether the scores were written with "%". If so, `values` holds fractions, and a threshold of
        either 70 or 0.7 means 70%.
    """

    values: np.ndarray
    column: DecisionColumn
    refused_description: str = ""
    warnings: tuple[DataWarning, ...] = ()
    in_percent: bool = False

    def resolve_threshold(self, threshold: float) -> float:
        """Return `threshold` in the units of `values`. One that exceeds 1 among fractions is a percentage."""
        is_percent = (
            abs(threshold) >= 1 if self.in_percent else np.nanmax(self.values) <= 1 < threshold <= 100
        )
        return threshold / 100 if is_percent else threshold

    def compute_selected(
        self, threshold: float | None = None, lower_is_favourable: bool = False
    ) -> np.ndarray:
        """Return whether each row is selected. `threshold` is inclusive, and applies only to scores."""
        if not self.column.is_score:
            if lower_is_favourable:
                raise InputError(
                    "Only a score can be favourable when lower (--lower-is-favourable). "
                    "Give a threshold as well (--threshold)."
                )
            return self.values == 1
        if threshold is None:
            raise InputError(
                f"{quote_value(self.column.name)} holds scores. "
                "Say from which score a person is selected (--threshold)."
            )
        if not math.isfinite(threshold):
            raise InputError(f"The threshold must be a number, not {threshold}.")
        cutoff = self.resolve_threshold(threshold)
        # Allow for rounding: 0.7 in float32 is 0.69999999, and 14.3 / 100 is not exactly 0.143.
        is_tied = np.isclose(self.values, cutoff, rtol=1e-14, atol=0) | (self.values == np.float32(cutoff))
        return is_tied | (self.values < cutoff if lower_is_favourable else self.values > cutoff)


def read_decisions(table: Table, column: DecisionColumn) -> ParsedDecisions:
    """Read the decisions or scores in `column`, and warn of rows that have none."""
    if column.is_score and (column.selected or column.refused):
        raise InputError(
            "Give either the values of the decisions (--selected, --refused) or a threshold "
            "(--threshold), not both."
        )
    column = copy.replace(column, name=table.resolve_column(column.name))
    decisions = _read_scores(table, column) if column.is_score else _read_categorical_decisions(table, column)
    name, undecided_count = quote_value(column.name), int(np.isnan(decisions.values).sum())
    if undecided_count == table.row_count:
        raise InputError(f"Column {name} of {table.name} holds no decision. Choose another column.")
    if not undecided_count:
        return decisions
    message = f"{name} holds no decision for {format_people(undecided_count)}, left out of the audit."
    warning = DataWarning(code="no_decision", column=column.name, message=message)
    return replace(decisions, warnings=(*decisions.warnings, warning))


def redact_decision_values(table: Table, column: DecisionColumn) -> DecisionColumn:
    """Return `column` for reports and exports, with `RARE_VALUE` in place of its rare values."""
    if not (column.selected or column.refused or column.undecided):
        return column
    categories = parse_categories(table, table.resolve_column(column.name))

    def redact_values(values: tuple[str, ...]) -> tuple[str, ...]:
        common = [value for value in values if not categories.format_values([normalize_value(value)])[1]]
        return (*common, RARE_VALUE) if len(common) < len(values) else values

    return column.model_copy(
        update={name: redact_values(getattr(column, name)) for name in ("selected", "refused", "undecided")}
    )


def find_sentinel_scores(scores: np.ndarray) -> tuple[list[float], list[float]]:
    """As `find_sentinel_values`, but a value such as 99 among scores out of 100 is only an outlier."""
    sentinels, outliers = find_sentinel_values(scores)
    may_be_out_of_100 = np.nanmax(scores[~np.isin(scores, sentinels)], initial=0) > MAX_DECISION_VALUES
    plausible = [value for value in sentinels if may_be_out_of_100 and 0 < value < 100]
    return [value for value in sentinels if value not in plausible], outliers + plausible


def _read_scores(table: Table, column: DecisionColumn) -> ParsedDecisions:
    """Read scores, masking the values in `column.undecided` or, if it is empty, any sentinel values."""
    name = column.name
    scores, text_rows = parse_numbers(table, name)
    if column.undecided:
        is_undecided = match_values(table, name, column.undecided)
        text_rows = text_rows[~is_undecided[text_rows]]
    else:
        is_undecided = np.isin(scores, find_sentinel_scores(scores)[0])
    if len(text_rows):
        texts = table.get_text(name).take(text_rows).unique().to_pylist()
        raise InputError(
            f"Column {quote_value(name)} of {table.name} must hold scores, but holds "
            f"{format_quoted_list(texts)}, first in {table.format_row(text_rows[0])}. Mark what means no "
            "decision (--undecided), or choose another column."
        )
    in_percent = bool(pc.any(pc.ends_with(table.get_text(name), "%")).as_py())
    return ParsedDecisions(np.where(is_undecided, np.nan, scores), column, in_percent=in_percent)


def _read_categorical_decisions(table: Table, column: DecisionColumn) -> ParsedDecisions:
    name = column.name
    categories = parse_categories(table, name)
    if len(categories.names) > MAX_DECISION_VALUES and not (column.selected and column.refused):
        raise InputError(
            f"Column {quote_value(name)} of {table.name} has {len(categories.names):,} different values, "
            "which is too many for decisions. If it is a score, give a threshold (--threshold)."
        )
    stated_keys = set(map(normalize_value, (*column.selected, *column.refused)))
    sentinels = [] if column.undecided else sorted(find_sentinel_keys(categories) - stated_keys)
    column = copy.replace(column, undecided=(*filter(None, column.undecided), *sentinels))
    if not column.selected:
        column = _infer_decision_values(table, column, categories)
    outcome = read_outcome(table, name, column.selected, column.undecided)
    categories = categories.with_blank_category()
    selected_keys = expand_synonyms(categories, column.selected)
    refused_keys = set(map(normalize_value, outcome.unfavourable))
    blank_keys = {BLANK_VALUE, *DASH_TOKENS} - set(map(normalize_value, column.undecided)) - selected_keys
    warnings = [warning for warning in outcome.warnings if warning.code == "absent_value"]
    if column.refused:
        refused_keys, absent_warnings = _match_refused_keys(table, column, categories, selected_keys)
        warnings += absent_warnings
    # If the column marks only one decision, excluding its blanks would hide any gap.
    elif outcome.favourable and not refused_keys:
        refused_keys = blank_keys
    if not outcome.favourable and refused_keys and refused_keys <= YES_WORDS:
        selected_keys |= blank_keys - refused_keys
    labels = [1 if key in selected_keys else 0 if key in refused_keys else np.nan for key in categories.keys]
    selected = tuple(value for value, label in zip(categories.names, labels, strict=True) if label == 1)
    return ParsedDecisions(
        np.array(labels, float)[categories.codes],
        copy.replace(column, selected=selected or column.selected),
        categories.format_values(refused_keys)[0] if 0 in labels else "",
        tuple(warnings),
    )


def _match_refused_keys(
    table: Table, column: DecisionColumn, categories: CategoricalColumn, selected_keys: set[str]
) -> tuple[set[str], list[DataWarning]]:
    """Return the keys that `column.refused` matches, and a warning of any value that matches none."""
    refused = [value or BLANK_VALUE for value in column.refused]
    keys = expand_synonyms(categories, refused) - set(map(normalize_value, column.undecided))
    if overlap := [value for value in refused if normalize_value(value) not in keys - selected_keys]:
        raise InputError(
            f"{format_quoted_list(overlap)} cannot be unfavourable (--refused) and also favourable "
            "(--selected) or no decision (--undecided). Choose one."
        )
    absent = [value for value in refused if expand_synonyms(categories, [value]).isdisjoint(categories.keys)]
    message = f"{quote_value(column.name)} never holds {format_quoted_list(absent)}. Check the spelling."
    if absent == refused and not selected_keys.issuperset(categories.keys):
        raise InputError(
            f"{message} Its values in {table.name} are {format_quoted_list(categories.names, 10)}. "
            "Say which of them are unfavourable (--refused)."
        )
    return keys, [DataWarning(code="absent_value", column=column.name, message=message)] if absent else []


def _infer_decision_values(
    table: Table, column: DecisionColumn, categories: CategoricalColumn
) -> DecisionColumn:
    """Fill in `column.selected` and pending values, or raise `InputError` if the wording is ambiguous."""
    refused_keys = expand_synonyms(categories, column.refused)
    pending = [name for name in categories.names if normalize_value(name) in PENDING_WORDS - refused_keys]
    undecided = (*column.undecided, *pending)
    stated_keys = MISSING_TOKENS | refused_keys | set(map(normalize_value, undecided))
    unstated = [name for name in categories.names if normalize_value(name) not in stated_keys]
    selected = infer_favourable_values(categories, column.name)
    if column.refused and len(unstated) <= 1:
        selected = tuple(unstated or [BLANK_VALUE])
    other_keys = set(map(normalize_value, unstated)) - set(map(normalize_value, selected))
    # With "Hired" and "Rejected" present, "Offer accepted" or "Withdrawn" could mean either, or neither.
    is_unambiguous = len(other_keys) <= 1 or other_keys <= {*UNFAVOURABLE_WORDS, *YES_WORDS, *NO_WORDS}
    if not selected or (other_keys if column.refused else not is_unambiguous):
        raise InputError(
            f"Column {quote_value(column.name)} of {table.name} holds "
            f"{format_quoted_list(categories.names, 10)}. Say which decisions are favourable (--selected) "
            "and which are unfavourable (--refused) or no decision (--undecided), or give a threshold if it "
            "is a score (--threshold)."
        )
    return copy.replace(column, selected=selected, undecided=undecided)
