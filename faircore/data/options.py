"""Validated options for reading a user's files."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, FiniteFloat, ValidationError

from faircore.data.ranges import parse_band_starts
from faircore.errors import InputError
from faircore.formatting import capitalize_first

ROW_RANGE_PATTERN = r"(\d++)(?: ?[-–] ?(\d++))?"

type ClueKind = Literal["area", "person", "surname", "subtotal", "group"]


def _to_list(value: Any) -> list[Any]:
    """Convert None, a scalar or an iterable to a list. A string is a scalar."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _validate_text_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError("try a name such as utf-8 or cp1250") from None
    return name


def _parse_cuts(value: Any) -> list[Any]:
    """Convert numbers, or bands such as "25-40, 41-60", to the lower bound of each band."""
    starts = [*parse_band_starts(str(entry)) for entry in _to_list(value)]
    for start in starts:
        if isinstance(start, str) and not re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", start):
            raise ValueError(
                f"a band cannot be {start!r}: write where each starts, as in 25, 60 or 25-40, 41-60"
            )
    return starts


def _parse_row_ranges(value: Any) -> list[Any]:
    """Convert row numbers such as 3, "5-8" or "3, 5-8" to inclusive (first, last) pairs."""
    ranges = []
    for entry in _to_list(value):
        if isinstance(entry, tuple | list):
            ranges.append(entry)
        elif re.fullmatch(rf"({ROW_RANGE_PATTERN}|[,; ])*", str(entry)):
            ranges += [(first, last or first) for first, last in re.findall(ROW_RANGE_PATTERN, str(entry))]
        else:
            raise ValueError("write row numbers, as in 2, 10-12")
    return ranges


def _flatten_column_values(value: Any) -> list[Any]:
    """Convert a mapping such as {"age": [8888]} to ["age=8888"]."""
    if isinstance(value, Mapping):
        return [f"{column}={cell}" for column, cells in value.items() for cell in _to_list(cells)]
    return _to_list(value)


CoercedString = Annotated[str, BeforeValidator(str)]
StringTuple = Annotated[tuple[CoercedString, ...], BeforeValidator(_to_list)]
CutPoints = Annotated[tuple[FiniteFloat, ...], BeforeValidator(_parse_cuts)]


class ReadOptions(BaseModel, frozen=True, extra="forbid"):
    """How files become a graph. The dashboard, the command line and the Python API all fill in this type.

    The field names are keywords of `read_graph`, and stored keys.

    Attributes
    ----------
    id
        The column that edges refer to. Without it they refer to row indices from 0.
    label, favourable, unlabelled
        The outcome column, its favourable values, and the values that mean "no outcome yet".
    group
        The group columns. Several are crossed into intersections.
    count
        The column that holds the number of people that each row represents.
    decision_count, other_counts
        For counts side by side, the column that counts the people with one decision, which becomes a yes/no
        column, and the columns that count everyone else. `count`, the row's total, may replace the latter.
    stages
        For a column of funnel stages, its values in order. Each stage includes the people of the next.
    weight
        The column of sampling weights. Only an audit of a decision column supports them.
    header_row, skip_rows
        The number of the header row, or 0 if there is none, and the row numbers to exclude.
    where
        For each column to filter on, the values of the rows to keep.
    missing_values
        Values that mean "missing", in every column or, as "column=value", in one.
    drop, keep
        Columns to exclude from the features, and columns to include despite automatic exclusion.
    read_as
        For a column, whether to parse it as numbers, categories or dates.
    cuts
        For a numeric group column, the lower bound of each band after the first.
    real_groups, unknown_groups
        Values such as "NA" that are real groups, and further values that mean "unknown".
    group_names
        A display name for each coded group value. Values with the same name are merged.
        The key "column:value" applies to one group column only.
    chances
        For each group, the column that holds an external estimate of each node's membership probability.
    surname, zip_code
        The columns from which race is estimated with the US Census tables.
    clue_kind
        What a proxy column holds, where that is not evident. For a node column: facts about an "area" or
        about each "person", or a "surname". For a column of a proxy table: a "subtotal" or a "group".
    source, target
        The endpoint columns of the edge table. Each of several targets makes an edge.
    neighbours
        Without an edge table, the number of nearest neighbours to which each node is linked.
    sheet, links_sheet
        The sheets of a workbook, or members of a zip, that hold the nodes and the edges.
    all_sheets
        Whether to append the other sheets that have the same columns, and add a column of sheet names.
    encoding, decimal, date_order
        The text encoding, decimal mark and date order, where the file is ambiguous.
    """

    id: CoercedString | None = None
    label: CoercedString | None = None
    favourable: StringTuple = ()
    unlabelled: StringTuple = ()
    group: StringTuple = ()
    count: CoercedString | None = None
    decision_count: CoercedString | None = None
    other_counts: StringTuple = ()
    stages: dict[CoercedString, StringTuple] = {}
    weight: CoercedString | None = None
    header_row: int | None = Field(default=None, ge=0)
    skip_rows: Annotated[tuple[tuple[int, int], ...], BeforeValidator(_parse_row_ranges)] = ()
    where: dict[CoercedString, StringTuple] = {}
    missing_values: Annotated[tuple[CoercedString, ...], BeforeValidator(_flatten_column_values)] = ()
    drop: StringTuple = ()
    keep: StringTuple = ()
    read_as: dict[CoercedString, Literal["number", "category", "date"]] = {}
    cuts: dict[CoercedString, CutPoints] = {}
    real_groups: StringTuple = ()
    unknown_groups: StringTuple = ()
    group_names: dict[CoercedString, CoercedString] = {}
    chances: dict[CoercedString, CoercedString] = {}
    surname: CoercedString | None = None
    zip_code: CoercedString | None = None
    clue_kind: dict[CoercedString, ClueKind] = {}
    source: CoercedString | None = None
    target: StringTuple = ()
    neighbours: int = Field(default=0, ge=0, le=15)
    sheet: str | None = None
    links_sheet: str | None = None
    all_sheets: bool = False
    encoding: Annotated[str, AfterValidator(_validate_text_encoding)] | None = None
    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["day-first", "month-first"] | None = None

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with `changes` applied."""
        return validate_options(type(self), self.model_dump() | changes)


class DecisionColumn(BaseModel, frozen=True):
    """The column that holds the decisions to audit.

    Attributes
    ----------
    selected, refused, undecided
        The values that are favourable, those that are unfavourable, and those that mean "no decision".
        Any other value is unfavourable if `refused` is empty, and no decision otherwise.
    is_score
        Whether the column holds scores, to which a threshold is applied.
    """

    name: CoercedString
    selected: StringTuple = ()
    refused: StringTuple = ()
    undecided: StringTuple = ()
    is_score: bool = False


def validate_options[Options: BaseModel](model: type[Options], values: dict[str, Any]) -> Options:
    """Build `model` from a user's `values`, or raise an `InputError` that names the first invalid one."""
    try:
        return model.model_validate(values, extra="forbid")
    except ValidationError as error:
        first_error = error.errors()[0]
        field_name = first_error["loc"][0]
        if first_error["type"] == "extra_forbidden":
            valid_names = ", ".join(model.model_fields)
            raise InputError(f"There is no setting '{field_name}'. Choose from {valid_names}.") from None
        reason = capitalize_first(first_error["msg"].removeprefix("Value error, "))
        raise InputError(f"{field_name} cannot be {first_error['input']!r}. {reason}.") from None
