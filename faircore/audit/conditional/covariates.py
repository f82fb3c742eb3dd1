"""Read columns of the user's table as strata and as regression controls."""

import re
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass

import numpy as np
import pandas as pd

from faircore.audit.conditional.network_measures import (
    bin_network_measure,
    compute_network_measure,
    list_network_measures,
)
from faircore.audit.inputs import AuditInput
from faircore.audit.options import Period
from faircore.data.graph import Graph, Grouping, cross_groupings
from faircore.data.limits import CELL_LIMIT
from faircore.data.options import ReadOptions
from faircore.data.reading.encoding import ParsedColumn, parse_column, parse_with_encoder
from faircore.data.reading.parsing.categories import CategoricalColumn, parse_categories, take_by_code
from faircore.data.reading.parsing.dates import parse_dates
from faircore.data.reading.parsing.inference import infer_column_kind
from faircore.data.reading.parsing.sentinels import find_isolated_values
from faircore.data.schema import ColumnKind
from faircore.data.table import Table
from faircore.errors import InputError
from faircore.formatting import format_quoted_list, quote_value
from faircore.stats.contingency import UNKNOWN
from faircore.stats.suppression import MIN_CELL_SIZE

MAX_STRATA = 2000
MAX_CONTROL_TERMS = 200
MAX_TEXT_INDICATORS = 20
MAX_PERIODS = 24
MIN_MEASURE_STD = 1e-3
BLANK_VALUE = "(blank)"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_PERIOD_PATTERN = re.compile(
    rf"(?:fy ?)?(?:(?P<prefix>[qh]\d|(?:{'|'.join(_MONTHS)})[a-z]*)[ /-]*)?(?P<year>(?:19|20)\d\d)?"
    r"(?:[ /-]*(?P<suffix>[qhmw]?\d\d?))?"
)


@dataclass(frozen=True, eq=False)
class Strata(Grouping):
    """A grouping in which blank cells form a stratum. If `are_periods`, the strata are in time order."""

    are_periods: bool = False

    def take_rows(self, row_indices: np.ndarray) -> Strata:
        """Return the strata of these rows, without the strata that are left empty."""
        codes = self.codes[row_indices]
        is_present = np.bincount(codes, minlength=len(self.names)) > 0
        names = tuple(self.names[code] for code in np.flatnonzero(is_present))
        return replace(self, codes=(np.cumsum(is_present) - 1).astype(np.int16)[codes], names=names)


@dataclass(frozen=True, eq=False)
class ControlMatrix:
    """The design matrix of the control columns.

    Attributes
    ----------
    terms : float32, (t, n)
        Standardised numbers and indicators.
    control_indices : (t,)
        For each term, the index of its column in `names`.
    is_complete : bool, (n,)
        Whether no numeric control is blank or a special value.
    """

    names: tuple[str, ...]
    terms: np.ndarray
    control_indices: np.ndarray
    is_complete: np.ndarray


def read_strata(audit_input: AuditInput, columns: Sequence[str], period: Period | None = None) -> Strata:
    """Stratify by the values of one column, or the combinations of several. Dates are binned by `period`."""
    graph = audit_input.graph
    if audit_input.true_groups is not None:  # A study masks groups for its estimates, not for its strata.
        graph = replace(graph, groups=audit_input.true_groups)
    table, names = _resolve_columns(audit_input, columns, list_network_measures(graph, as_control=False))
    factors = [
        read_column_strata(table, name, _get_column_kind(graph, table, name), period)
        if name in table.columns
        else _build_strata(name, bin_network_measure(graph, name))
        for name in names
    ]
    strata = factors[0]
    if len(factors) > 1:
        crossed = cross_groupings(factors)
        strata = Strata(crossed.column, crossed.codes, crossed.names)
    if len(strata.names) > MAX_STRATA:
        raise InputError(
            f"{quote_value(strata.column)} has over {MAX_STRATA:,} values, too many to compare within each. "
            "If it is a quantity, use it as a control (--control)."
        )
    return strata


def read_controls(audit_input: AuditInput, columns: Sequence[str]) -> ControlMatrix:
    """Encode `columns` as standardised numbers, category indicators and missing-value indicators."""
    graph = audit_input.graph
    table, names = _resolve_columns(audit_input, columns, list_network_measures(graph, as_control=True))
    encoders = {encoder.name: encoder for encoder in graph.encoding.encoders} if graph.encoding else {}
    terms, control_indices, is_complete = [], [], np.ones(table.row_count, bool)
    for index, name in enumerate(names):
        if name not in table.columns:
            logarithms = np.log1p(compute_network_measure(graph, name))
            terms.append((logarithms - logarithms.mean()) / max(logarithms.std(), MIN_MEASURE_STD))
            control_indices.append(index)
            continue
        if name in encoders:
            parsed = parse_with_encoder(table, encoders[name])
        else:
            parsed = parse_column(table, name, _get_column_kind(graph, table, name))
        column_terms, is_missing = _encode_control(table, parsed)
        is_complete &= ~is_missing
        terms += column_terms
        control_indices += [index] * len(column_terms)
    if len(terms) > MAX_CONTROL_TERMS:
        raise InputError(
            f"{format_quoted_list(names)} hold over {MAX_CONTROL_TERMS} numbers and categories. "
            "Use fewer controls (--control)."
        )
    CELL_LIMIT.check(len(terms) * table.row_count, f"{table.name}, with these controls,")
    matrix = np.array(terms, np.float32).reshape(len(terms), table.row_count)
    return ControlMatrix(names, matrix, np.array(control_indices, int), is_complete)


def get_read_options(graph: Graph) -> ReadOptions:
    """Return the options with which `graph` was read, or the defaults if it has none."""
    return graph.encoding.choices if graph.encoding else ReadOptions()


def get_compared_columns(audit_input: AuditInput, table: Table) -> set[str | None]:
    """Return the names of the decision column and the group columns."""
    graph = audit_input.graph
    return {
        audit_input.column,
        graph.metadata.group_column,
        *map(table.match_column, get_read_options(graph).group),
    }


def _get_column_kind(graph: Graph, table: Table, column: str) -> ColumnKind:
    declared_kinds = {
        table.match_column(name): kind for name, kind in get_read_options(graph).read_as.items()
    }
    return declared_kinds.get(column) or infer_column_kind(table, column)


def _resolve_columns(
    audit_input: AuditInput, columns: Sequence[str], measures: Sequence[str]
) -> tuple[Table, tuple[str, ...]]:
    """Return the table, and the distinct names of `columns` in it or else among the network `measures`.

    None may be the decision or a group.
    """
    table = audit_input.graph.table
    if table is None:
        raise InputError(
            "This data has no table of original columns, so it cannot be stratified (--by) or adjusted for "
            "controls (--control)."
        )
    header = (*table.columns, *(name for name in measures if not table.match_column(name)))
    extended = replace(table, header=header, arrays=table.arrays[:1] * len(header))
    names = tuple(dict.fromkeys(map(extended.resolve_column, columns)))
    if conflicts := [name for name in names if name in get_compared_columns(audit_input, table)]:
        role = "decision" if conflicts[0] == audit_input.column else "group"
        raise InputError(
            f"{quote_value(conflicts[0])} is the {role}, so it cannot be compared within (--by) or used as a "
            "control (--control). Choose another column."
        )
    return table, names


def read_column_strata(table: Table, column: str, kind: ColumnKind, period: Period | None = None) -> Strata:
    """Stratify by one column. Dates and names of periods are put in time order."""
    if kind == "date":
        return _build_strata(column, _bin_dates(parse_dates(table, column)[0], period), are_periods=True)
    values = parse_categories(table, column)
    periods = [parsed for key in values.keys if (parsed := _parse_period(key))]
    if not 0 < len(periods) == len(values.keys):
        return _build_strata(column, values)
    order = sorted(range(len(periods)), key=periods.__getitem__)
    names = tuple(values.names[index] for index in order)
    codes = take_by_code(np.argsort(order), values.codes, UNKNOWN)
    return _build_strata(column, CategoricalColumn(names, names, codes), are_periods=True)


def _parse_period(key: str) -> tuple[int, int] | None:
    """Parse a value such as 2024, "Q3 2024", "2024-07" or "July" as (year, position within the year)."""
    match = _PERIOD_PATTERN.fullmatch(key)
    if not match or not (match["year"] or match["prefix"]):
        return None
    part = match["prefix"] or match["suffix"] or "0"
    position = _MONTHS.index(part[:3]) if part[:3] in _MONTHS else int(part.lstrip("qhmw"))
    return int(match["year"] or 0), position


def _bin_dates(days: np.ndarray, period: Period | None) -> CategoricalColumn:
    """Bin dates by `period`, or by the finest period that gives at most `MAX_PERIODS` bins."""
    day_codes, unique_days = pd.factorize(days, sort=True)
    dates = pd.to_datetime(unique_days, unit="D")
    for frequency in period[0].upper() if period else "DMQY":
        periods = dates.to_period(frequency)
        if periods.nunique() <= MAX_PERIODS:
            break
    period_codes, unique_periods = pd.factorize(periods, sort=True)
    names = tuple(str(name).replace("Q", " Q") for name in unique_periods)
    return CategoricalColumn(names, names, take_by_code(period_codes, day_codes, UNKNOWN))


def _build_strata(column: str, values: CategoricalColumn, *, are_periods: bool = False) -> Strata:
    is_blank = values.codes == UNKNOWN
    names = (*values.names, BLANK_VALUE) if is_blank.any() else values.names
    return Strata(column, np.where(is_blank, len(values.names), values.codes), names, are_periods=are_periods)


def _mask_special_values(table: Table, column: ParsedColumn, numbers: np.ndarray) -> list[np.ndarray]:
    """Return a mask for each value that is off the scale of `numbers`: an isolated code, a band or a word."""
    masks = [numbers == value for value in find_isolated_values(numbers)]
    text_rows = np.concatenate([column.band_rows, column.invalid_rows])
    if len(text_rows):
        texts = parse_categories(table.select_columns([column.name]).take_rows(text_rows), column.name)
        codes = np.full(len(numbers), UNKNOWN)
        codes[text_rows] = texts.codes
        commonest = np.argsort(-texts.counts, kind="stable")[:MAX_TEXT_INDICATORS]
        masks += [codes == code for code in commonest if texts.counts[code] >= MIN_CELL_SIZE]
    return masks


def _encode_control(table: Table, column: ParsedColumn) -> tuple[list[np.ndarray], np.ndarray]:
    """Return one column's regression terms, and a mask of its missing numbers.

    The most frequent category is the baseline.
    A special value among numbers has its own indicator, so it distorts no slope, whatever it means.
    """
    content, name = column.content, column.name
    if isinstance(content, CategoricalColumn):
        if len(content.keys) > MAX_CONTROL_TERMS:
            raise InputError(
                f"{quote_value(name)} has {len(content.keys):,} categories, too many for a control. "
                "Compare within each of them (--by), or choose another column."
            )
        sizes = np.bincount(content.codes + 1)
        terms = [content.codes == code - 1 for code in np.flatnonzero(sizes) if code != sizes.argmax()]
        return terms, np.zeros(table.row_count, bool)
    is_blank = np.isnan(content)
    terms = _mask_special_values(table, column, content)
    is_special = np.any(terms, axis=0) if terms else np.False_
    if (is_other_blank := is_blank & ~is_special).any() and not is_blank.all():
        terms.append(is_other_blank)
    is_blank = is_blank | is_special
    observed = content[~is_blank] if is_blank.any() else content
    if len(observed) and observed.min() < observed.max():
        centred = content - np.float32(observed.mean(dtype=float))
        centred[is_blank] = 0
        variance = np.einsum("i,i", centred, centred, dtype=float) / len(observed)
        terms.append(centred / np.float32(np.sqrt(variance)))
    return terms, is_blank
