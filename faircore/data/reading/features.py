"""Select the columns that become features, and record why each other column does not."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from faircore.data.graph import Grouping
from faircore.data.limits import FEATURE_LIMIT
from faircore.data.options import ReadOptions
from faircore.data.reading.columns.groups import redact_small_group_names
from faircore.data.reading.columns.outcomes import ParsedOutcome
from faircore.data.reading.encoding import ParsedColumn, fit_encoder, parse_column
from faircore.data.reading.leakage import LeakageDetector
from faircore.data.reading.parsing.categories import CategoricalColumn
from faircore.data.reading.parsing.inference import classify_identifier, infer_column_kind
from faircore.data.reading.protected import classify_protected_column
from faircore.data.schema import (
    ColumnEncoder,
    ColumnKind,
    ColumnRole,
    ColumnSummary,
    DataWarning,
)
from faircore.data.table import Table
from faircore.errors import InputError
from faircore.formatting import format_count, format_quoted_list, quote_value
from faircore.stats.suppression import MIN_CELL_SIZE


@dataclass
class FeatureSelection:
    """The feature `columns` with their `encoders`, and `summaries` of all the source columns."""

    columns: list[ParsedColumn] = field(default_factory=list)
    encoders: list[ColumnEncoder] = field(default_factory=list)
    summaries: list[ColumnSummary] = field(default_factory=list)
    warnings: list[DataWarning] = field(default_factory=list)

    def add_feature(self, column: ParsedColumn, encoder: ColumnEncoder) -> None:
        """Record `column` as a feature."""
        self.columns.append(column)
        self.encoders.append(encoder)
        self.warnings += column.warnings
        detail = _describe_feature(column, encoder)
        self.summaries.append(
            ColumnSummary(name=column.name, role=ColumnRole.FEATURE, kind=column.kind, detail=detail)
        )

    def add_protected_column(self, column: ParsedColumn, characteristic: str) -> None:
        """Record that `column` holds `characteristic`, and is for the audit only."""
        self.warnings += column.warnings
        detail = f"looks like {characteristic}, so no model reads it"
        self.summaries.append(
            ColumnSummary(name=column.name, role=ColumnRole.PROTECTED, kind=column.kind, detail=detail)
        )

    def exclude_column(self, name: str, kind: ColumnKind, reason: str) -> None:
        """Record that the column `name` is left out."""
        self.summaries.append(ColumnSummary(name=name, role=ColumnRole.LEFT_OUT, kind=kind, detail=reason))


def select_features(
    table: Table,
    options: ReadOptions,
    id_columns: list[str],
    groupings: Sequence[Grouping],
    outcome: ParsedOutcome | None,
    proxy_columns: list[str],
    allows_protected: bool,
) -> FeatureSelection:
    """Make a feature of each column that has no other role, in file order.

    Identifiers, ambiguous or uninformative columns, and columns that leak a group or the outcome are left
    out, as are protected characteristics unless `allows_protected`. `options.keep` overrides the identifier,
    leakage and protection checks, and `options.read_as` the first.
    `groupings` has one entry for each group column.
    """
    roles = _assign_roles(table, options, id_columns, groupings, outcome)
    roles |= {name: ColumnSummary(name=name, role=ColumnRole.PROXY) for name in proxy_columns}
    requested_kinds = {table.resolve_column(name): kind for name, kind in options.read_as.items()}
    forced_columns = set(map(table.resolve_column, options.keep))
    FEATURE_LIMIT.check(len(table.columns) - len(roles), table.name)
    leakage_detector = LeakageDetector(groupings, outcome.labels if outcome else None)
    selection, identifier_warnings = FeatureSelection(), []
    for name in table.columns:
        if name in roles:
            selection.summaries.append(roles[name])
            continue
        kind = requested_kinds.get(name) or infer_column_kind(table, name)
        is_forced = name in forced_columns
        is_requested = is_forced or name in requested_kinds
        if not is_requested and (identifier_kind := classify_identifier(table, name, kind)):
            selection.exclude_column(name, kind, identifier_kind)
            message = f"{quote_value(name)} is left out ({identifier_kind}). Put it back if you need it."
            identifier_warnings.append(DataWarning(code="identifier", column=name, message=message))
            continue
        try:
            column = parse_column(table, name, kind, keep_sentinels=is_forced)
        except InputError as error:
            if is_requested:
                raise
            # An audit may not need this column, so its ambiguity does not block the others.
            selection.exclude_column(name, kind, "can be read in two ways")
            selection.warnings.append(_build_ambiguity_warning(name, kind, error))
            continue
        reason = _describe_if_uninformative(column)
        leakage_warnings: list[DataWarning] = []
        if reason is None:
            reason, leakage_warnings = leakage_detector.check_column(column, is_forced=is_forced)
        if reason is not None:
            selection.warnings += leakage_warnings
            selection.exclude_column(name, kind, reason)
            continue
        encoder = fit_encoder(column)
        characteristic = None if allows_protected else classify_protected_column(encoder)
        if characteristic and not is_forced:
            selection.add_protected_column(column, characteristic)
        else:
            selection.warnings += leakage_warnings
            selection.add_feature(column, encoder)
        if characteristic and outcome:
            selection.warnings.append(_build_protected_warning(name, characteristic, is_feature=is_forced))
    selection.warnings += identifier_warnings
    return selection


def summarize_dropped_column(name: str) -> ColumnSummary:
    """Return the summary of a column in `ReadOptions.drop`."""
    return ColumnSummary(name=name, role=ColumnRole.LEFT_OUT, detail="by choice")


def _assign_roles(
    table: Table,
    options: ReadOptions,
    id_columns: list[str],
    groupings: Sequence[Grouping],
    outcome: ParsedOutcome | None,
) -> dict[str, ColumnSummary]:
    """Summarize the dropped, id, count, group and outcome columns. A later role overrides an earlier one."""
    roles = {name: summarize_dropped_column(name) for name in map(table.resolve_column, options.drop)}
    roles |= {name: ColumnSummary(name=name, role=ColumnRole.ID) for name in id_columns}
    for requested, role in ((options.count, ColumnRole.COUNT), (options.weight, ColumnRole.WEIGHT)):
        if column := requested and table.resolve_column(requested):
            roles[column] = ColumnSummary(name=column, role=role)
    for grouping in groupings:
        detail = format_quoted_list(redact_small_group_names(grouping))
        roles[grouping.column] = ColumnSummary(name=grouping.column, role=ColumnRole.GROUP, detail=detail)
    if outcome:
        if (other := roles.get(outcome.column)) and other.role in (ColumnRole.ID, ColumnRole.GROUP):
            raise InputError(
                f"{quote_value(outcome.column)} cannot be both the outcome and the {other.role}. "
                "Choose another."
            )
        values_by_class = {
            "favourable": outcome.favourable,
            "unfavourable": outcome.unfavourable,
            "unlabelled": outcome.unlabelled,
        }
        detail = "; ".join(
            f"{name}: {outcome.format_values(values)}" for name, values in values_by_class.items() if values
        )
        roles[outcome.column] = ColumnSummary(name=outcome.column, role=ColumnRole.OUTCOME, detail=detail)
    return roles


def _build_ambiguity_warning(name: str, kind: ColumnKind, error: InputError) -> DataWarning:
    ambiguity = "the order of day and month" if kind == "date" else "the decimal mark"
    message = f"{quote_value(name)} is left out, because {ambiguity} is unclear."
    return DataWarning(code="unclear_column", column=name, message=message, example=str(error))


def _build_protected_warning(name: str, characteristic: str, *, is_feature: bool) -> DataWarning:
    code, effect = "protected_column", "so no model reads it unless you put it back"
    if is_feature:
        code, effect = "protected_input", "and you put it back. The law may forbid models to decide on it"
    message = f"{quote_value(name)} looks like {characteristic}, {effect}."
    return DataWarning(code=code, column=name, message=message)


def _describe_if_uninformative(column: ParsedColumn) -> str | None:
    """Return the reason to exclude a column that is empty, constant or all rare values, or else None."""
    content = column.content
    if column.is_missing.all():
        return f"holds no {column.kind}" if column.warnings else "empty"
    values = content.codes if isinstance(content, CategoricalColumn) else content
    if values.min() == values.max():  # False if some values are NaN.
        return "the same for everyone"
    is_rare = isinstance(content, CategoricalColumn) and content.counts.max() < MIN_CELL_SIZE
    return "every value is rare" if is_rare else None


def _describe_feature(column: ParsedColumn, encoder: ColumnEncoder) -> str:
    """Describe a column's categories or range, and its number of missing values."""
    content, missing_count = column.content, np.count_nonzero(column.is_missing)
    if isinstance(content, CategoricalColumn):
        detail = format_count(len(content.keys), "category", "categories")
        if len(encoder.seen) < len(content.keys):
            detail += f"; the commonest {len(encoder.seen):,} are told apart"
    else:
        detail = _describe_range(content[~column.is_missing], column.kind)
    return "; ".join(filter(None, [detail, f"{missing_count:,} blank" if missing_count else ""]))


def _describe_range(numbers: np.ndarray, kind: ColumnKind) -> str:
    """Describe the range without the extremes at either end, since each is one person's value."""
    if kind == "yes/no":
        return f"{numbers.mean():.0%} yes"
    if len(numbers) < 2 * MIN_CELL_SIZE:
        return ""
    low, high = np.sort(numbers)[[MIN_CELL_SIZE - 1, -MIN_CELL_SIZE]].tolist()
    if kind == "date":
        first_date, last_date = (np.datetime64(int(day), "D").item() for day in (low, high))
        return f"about {first_date:%b %Y} to {last_date:%b %Y}"
    return f"about {float(f'{low:.4g}'):,.10g} to {float(f'{high:.4g}'):,.10g}"
