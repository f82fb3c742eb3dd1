"""Records of how a table was read, which graphs and saved models store as JSON: warnings and encodings.

Every field name here is a stored key. `faircore.data.reading.encoding` fits and applies the encoders.
"""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel

from faircore.data.options import ReadOptions

type ColumnKind = Literal["number", "date", "yes/no", "category"]
type ValueLabels = dict[str, dict[str, str]]
"""For each column of a Stata, SPSS or SAS file, the label of each code."""


class DataWarning(BaseModel, frozen=True):
    """A non-fatal problem or assumption found while reading data.

    Attributes
    ----------
    code
        A stable identifier for the kind of warning.
    column
        The column concerned, if any.
    message
        The description. It quotes no id or rare value, so it is safe in a report.
    example
        Ids or rare values that illustrate the problem. Only the dashboard and `inspect` show it.
    """

    code: str
    column: str | None = None
    message: str
    example: str = ""


class ColumnRole(StrEnum):
    """What a source column is used for. The values are stored, and shown to users.

    A `PROTECTED` column is read by the audit, and by no model.
    """

    ID = "id"
    COUNT = "count"
    WEIGHT = "weight"
    GROUP = "group"
    OUTCOME = "outcome"
    PROXY = "clue to the group"
    FEATURE = "feature"
    PROTECTED = "protected"
    LEFT_OUT = "left out"


class ColumnSummary(BaseModel, frozen=True):
    """The role of one source column. `detail` describes its contents, or why it was left out."""

    name: str
    role: ColumnRole
    kind: ColumnKind | None = None
    detail: str = ""


class ColumnParseOptions(BaseModel, frozen=True):
    """Parser settings inferred from the training file, so that a row's features depend on no other row.

    Attributes
    ----------
    codes
        Sentinel values, which mean "missing".
    first_year
        The first year of the century in which two-digit years fall. By default, 50 years ago.
    keep_zeros
        Whether 02139 and 2139 are different categories, as they are in models of format 1.
    band_percent_divisor
        What a band written with "%", such as "<20%", is divided by: 100 among fractions, and otherwise 1.
        If None, as before format 3, bands are missing values.
    """

    codes: tuple[float, ...] = ()
    first_year: int | None = None
    keep_zeros: bool = True
    band_percent_divisor: float | None = None


class ColumnEncoder(BaseModel, frozen=True):
    """The fitted parameters that convert one source column to features.

    Attributes
    ----------
    median
        The value imputed for missing numbers.
    tail_scale
        If set, x becomes asinh((x - median) / tail_scale). This keeps the order, and stops extreme values
        from compressing all the others when the column is standardized.
    mean, deviation
        The mean and standard deviation after that transform.
    value_range
        The rounded range without the extremes at either end, against which a file to score is checked.
    levels
        The key and display name of each category that has an indicator. A binary column has one indicator.
        A category below `MIN_CELL_SIZE` has none, so that a saved model does not name it.
    seen
        The keys of the categories that the features distinguish.
    shares
        The fraction of rows in each of `levels`.
    blank_share
        The fraction of missing values. If it is positive, the last feature is a missing-value indicator.
    repairs
        The parser settings.
    """

    name: str
    kind: ColumnKind
    median: float = 0
    tail_scale: float | None = None
    mean: float = 0
    deviation: float = 1
    value_range: tuple[float, float] | None = None
    levels: dict[str, str] = {}
    seen: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()
    blank_share: float = 0
    repairs: ColumnParseOptions = ColumnParseOptions()

    @property
    def feature_names(self) -> list[str]:
        """The display name of each feature."""
        level_names = [f"{self.name}: {level}" for level in self.levels.values()]
        names = level_names if self.kind == "category" else [self.name]
        return [*names, f"{self.name}: blank"] if self.blank_share else names


class TableEncoding(BaseModel, frozen=True):
    """How a table was read: enough to describe it, and to encode another table identically.

    Attributes
    ----------
    choices
        The options, with the cut points that were used and without rare group values.
    encoders
        One encoder for each feature column.
    columns
        One summary for each source column, in file order.
    group_names, empty_groups
        The groups in order of code, and the bands and intersections that had no rows.
    had_links
        Whether an edge table was given.
    value_labels
        The labels that replaced codes, except rare ones. None before format 3, when they
        replaced the labelled points of a numeric scale too.
    """

    choices: ReadOptions
    encoders: tuple[ColumnEncoder, ...]
    columns: tuple[ColumnSummary, ...]
    group_names: tuple[str, ...]
    empty_groups: tuple[str, ...]
    had_links: bool
    value_labels: ValueLabels | None = None

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The display name of each feature."""
        return tuple(name for encoder in self.encoders for name in encoder.feature_names)

    @property
    def feature_sources(self) -> tuple[str, ...]:
        """The source column of each feature."""
        return tuple(encoder.name for encoder in self.encoders for _ in encoder.feature_names)

    @property
    def left_out(self) -> dict[str, str]:
        """The reason for each column that was left out of the features."""
        roles = (ColumnRole.LEFT_OUT, ColumnRole.PROTECTED)
        return {column.name: column.detail for column in self.columns if column.role in roles}

    def get_columns(self, role: ColumnRole) -> list[str]:
        """Return the names of the source columns that have `role`."""
        return [column.name for column in self.columns if column.role == role]
