"""Parse columns and encode them as standardized features, repeatably on a new file.

Nothing here reads a group or an outcome.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from faircore.data.limits import CELL_LIMIT, FEATURE_LIMIT
from faircore.data.ranges import parse_range
from faircore.data.reading.parsing.categories import (
    MISSING_TOKENS,
    NO_WORDS,
    YES_WORDS,
    CategoricalColumn,
    factorize_cells,
    parse_categories,
    take_by_code,
)
from faircore.data.reading.parsing.dates import parse_dates
from faircore.data.reading.parsing.numbers import parse_numbers
from faircore.data.reading.parsing.sentinels import (
    build_sentinel_warning,
    find_sentinel_keys,
    find_sentinel_values,
)
from faircore.data.schema import ColumnEncoder, ColumnKind, ColumnParseOptions, DataWarning
from faircore.data.table import Table
from faircore.formatting import format_count, quote_value
from faircore.stats.contingency import UNKNOWN
from faircore.stats.suppression import MIN_CELL_SIZE

MAX_Z_SCORE = 6.0
"""Features are clipped to this many standard deviations from their mean."""
HEAVY_TAIL_KURTOSIS = 10.0
"""A numeric column with a higher kurtosis gets the asinh transform."""
MAX_LEVELS = 100
"""The maximum number of indicators for one categorical column."""
FEATURE_BLOCK_SIZE = 32
"""Features are written in blocks, since writing one at a time would traverse the whole matrix for each."""
FLOAT32_MAX = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class ParsedColumn:
    """A column whose `content` is categories, or float32 numbers of shape (n,) with NaN where missing.

    `invalid_rows` indexes the cells that could not be parsed, and `band_rows` those such as "<20%".
    """

    name: str
    kind: ColumnKind
    content: np.ndarray | CategoricalColumn
    parse_options: ColumnParseOptions
    warnings: tuple[DataWarning, ...] = ()
    invalid_rows: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    band_rows: np.ndarray = field(default_factory=lambda: np.empty(0, int))

    @property
    def is_missing(self) -> np.ndarray:
        """A mask of the rows that have no value."""
        if isinstance(self.content, CategoricalColumn):
            return self.content.codes == UNKNOWN
        return np.isnan(self.content)


def parse_column(
    table: Table,
    column: str,
    kind: ColumnKind,
    options: ColumnParseOptions | None = None,
    *,
    keep_sentinels: bool = False,
) -> ParsedColumn:
    """Parse `column` as `kind`. If `options` is None, infer them from the column.

    With `keep_sentinels`, no number is inferred to mean "missing".
    Cells that cannot be parsed count as missing, with a warning.
    """
    warnings, band_rows = [], np.empty(0, int)
    if kind == "category":
        categories = parse_categories(table, column, keep_zeros=bool(options and options.keep_zeros))
        options = options or ColumnParseOptions(
            codes=() if keep_sentinels else tuple(sorted(map(float, find_sentinel_keys(categories)))),
            keep_zeros=False,
        )
        sentinel_keys = {f"{sentinel:.0f}" for sentinel in options.codes}
        return ParsedColumn(column, kind, _mask_missing_categories(categories, sentinel_keys), options)
    if kind == "yes/no":
        categories = parse_categories(table, column, keep_zeros=True)
        flags = [1 if key in YES_WORDS else 0 if key in NO_WORDS else np.nan for key in categories.keys]
        numbers = take_by_code(flags, categories.codes, np.nan)
        is_present = _mask_missing_categories(categories).codes != UNKNOWN
        invalid_rows = np.flatnonzero(np.isnan(numbers) & is_present)
    elif kind == "date":
        first_year = (options.first_year or date.today().year - 50) if options else None
        numbers, invalid_rows = parse_dates(table, column, first_year)
        options = options or ColumnParseOptions(first_year=_compute_first_year(numbers))
    else:
        numbers, invalid_rows = parse_numbers(table, column)
        options = options or _infer_number_options(numbers, keep_sentinels)
        if len(invalid_rows) and options.band_percent_divisor:
            texts = table.get_text(column).take(invalid_rows)
            numbers[invalid_rows] = _parse_bands(texts, options.band_percent_divisor)
            is_band = ~np.isnan(numbers[invalid_rows])
            band_rows, invalid_rows = invalid_rows[is_band], invalid_rows[~is_band]
        if (is_sentinel := np.isin(numbers, options.codes)).any():
            sentinels = np.unique(numbers[is_sentinel]).tolist()
            warnings = [build_sentinel_warning(column, numbers, sentinels)]
            numbers = np.where(is_sentinel, np.nan, numbers)
    if len(invalid_rows):
        cell_count, row = format_count(len(invalid_rows), "cell"), invalid_rows[0]
        message = f"{quote_value(column)} has {cell_count} with no {kind}, read as blank."
        example = (
            f"The first is {quote_value(table.get_text(column)[row].as_py())} in {table.format_row(row)}."
        )
        warnings.append(DataWarning(code="unread_cells", column=column, message=message, example=example))
    # Round to float32 before fitting, so that a format that stores only float32 gives the same features.
    numbers = numbers.clip(-FLOAT32_MAX, FLOAT32_MAX).astype(np.float32)
    return ParsedColumn(
        column, kind, numbers, options or ColumnParseOptions(), tuple(warnings), invalid_rows, band_rows
    )


def parse_with_encoder(table: Table, encoder: ColumnEncoder) -> ParsedColumn:
    """Parse a new file's column with the settings of `encoder`, and warn of unseen categories."""
    column = parse_column(table, encoder.name, encoder.kind, encoder.repairs)
    content = column.content
    if not (isinstance(content, CategoricalColumn) and (unseen := set(content.keys) - set(encoder.seen))):
        return column
    description, example = content.format_values(unseen)
    message = f"{quote_value(encoder.name)} holds {description}, which the model has not learnt about."
    warning = DataWarning(code="new_categories", column=encoder.name, message=message, example=example)
    return replace(column, warnings=(warning,))


def fit_encoder(column: ParsedColumn) -> ColumnEncoder:
    """Fit the scale of a numeric column, or the indicators of a categorical one."""
    if isinstance(column.content, CategoricalColumn):
        return _fit_categorical_encoder(column, column.content)
    return _fit_numeric_encoder(column, column.content)


def encode_columns(
    table: Table, encoders: Sequence[ColumnEncoder], columns: Sequence[ParsedColumn]
) -> np.ndarray:
    """Return the float32 feature matrix of shape (n, d), after checking the size limits."""
    feature_count = sum(len(encoder.feature_names) for encoder in encoders)
    FEATURE_LIMIT.check(feature_count, table.name)
    CELL_LIMIT.check(feature_count * table.row_count, f"{table.name}, once its categories are encoded,")
    matrix = np.empty((table.row_count, feature_count), np.float32)
    features = chain.from_iterable(map(_encode_column, encoders, columns, strict=True))
    for start in range(0, feature_count, FEATURE_BLOCK_SIZE):
        block = np.array(list(islice(features, FEATURE_BLOCK_SIZE)), np.float32)
        matrix[:, start : start + FEATURE_BLOCK_SIZE] = block.T
    return matrix


def invert_transform(transformed: float, encoder: ColumnEncoder) -> float:
    """Return the number that `encoder` maps to `transformed` before it standardizes."""
    tail_scale = encoder.tail_scale
    return encoder.median + (tail_scale * math.sinh(transformed) if tail_scale else transformed)


def _infer_number_options(numbers: np.ndarray, keep_sentinels: bool) -> ColumnParseOptions:
    are_fractions = np.count_nonzero(np.abs(numbers) <= 1) > np.count_nonzero(np.abs(numbers) > 1)
    return ColumnParseOptions(
        codes=() if keep_sentinels else tuple(find_sentinel_values(numbers)[0]),
        band_percent_divisor=100 if are_fractions else 1,
    )


def _parse_bands(cells: pa.ChunkedArray, percent_divisor: float) -> np.ndarray:
    """Return the midpoint of a band such as "20-30", the bound of one such as ">60", and otherwise NaN."""
    texts, codes = factorize_cells(cells)
    values = []
    for text in texts.to_pylist():
        bounds = list(filter(math.isfinite, parse_range(text) or ()))
        value = (bounds[0] + bounds[-1]) / 2 if bounds and bounds[0] <= bounds[-1] else np.nan
        values.append(value / percent_divisor if "%" in text else value)
    return take_by_code(values, codes, np.nan)


def _compute_first_year(days: np.ndarray) -> int | None:
    """Return the first year of the century centred on the range of `days` since 1970."""
    if np.isnan(days).all():
        return None
    return np.datetime64(int((np.nanmin(days) + np.nanmax(days)) / 2), "D").item().year - 50


def _mask_missing_categories(
    categories: CategoricalColumn, sentinel_keys: Collection[str] = ()
) -> CategoricalColumn:
    """Remove the categories that mean "missing", and set their rows to `UNKNOWN`."""
    indices = [
        index
        for index, key in enumerate(categories.keys)
        if key not in MISSING_TOKENS and key not in sentinel_keys
    ]
    new_codes = np.full(len(categories.keys), UNKNOWN)
    new_codes[indices] = range(len(indices))
    return CategoricalColumn(
        tuple(categories.keys[index] for index in indices),
        tuple(categories.names[index] for index in indices),
        take_by_code(new_codes, categories.codes, UNKNOWN),
    )


def _fit_numeric_encoder(column: ParsedColumn, numbers: np.ndarray) -> ColumnEncoder:
    numbers = np.sort(numbers)  # Makes the floating-point sums independent of row order.
    present = numbers[~np.isnan(numbers)]
    median = float(present[len(present) // 2])
    if np.count_nonzero(present != median) < MIN_CELL_SIZE <= np.count_nonzero(present == median):
        numbers = median + np.sign(numbers - median)  # The moments would reveal these few values.
    transformed = _transform_numbers(numbers, median, None)
    squares = np.square(transformed - transformed.mean())
    tail_scale = None
    if np.square(squares).mean() > HEAVY_TAIL_KURTOSIS * squares.mean() ** 2:
        distances = np.sort(np.abs(transformed[transformed != 0]))
        tail_scale = float(distances[len(distances) // 2])
        transformed = _transform_numbers(numbers, median, tail_scale)
    return ColumnEncoder(
        name=column.name,
        kind=column.kind,
        repairs=column.parse_options,
        median=median,
        tail_scale=tail_scale,
        mean=transformed.mean(),
        deviation=transformed.std() or 1,
        value_range=_compute_value_range(present) if column.kind == "number" else None,
        blank_share=1 - len(present) / len(numbers),
    )


def _compute_value_range(sorted_numbers: np.ndarray) -> tuple[float, float] | None:
    """Return a range whose ends reveal nobody's value: `MIN_CELL_SIZE` rows in, and rounded."""
    if len(sorted_numbers) < 2 * MIN_CELL_SIZE:
        return None
    low, high = sorted_numbers[[MIN_CELL_SIZE - 1, -MIN_CELL_SIZE]].tolist()
    if low == high:
        return None
    digits = 1 - math.floor(math.log10(high - low))
    return round(low, digits), round(high, digits)


def _fit_categorical_encoder(column: ParsedColumn, categories: CategoricalColumn) -> ColumnEncoder:
    shares = categories.counts / len(categories.codes)
    indices = np.sort(np.argsort(-shares, kind="stable")[:MAX_LEVELS])
    indices = indices[categories.counts[indices] >= MIN_CELL_SIZE]
    seen_keys = tuple(categories.keys[index] for index in indices)
    if len(categories.keys) == len(indices) <= 2:
        indices = indices[1:]
    return ColumnEncoder(
        name=column.name,
        kind=column.kind,
        repairs=column.parse_options,
        levels={categories.keys[index]: categories.names[index] for index in indices},
        seen=seen_keys,
        shares=shares[indices].tolist(),
        blank_share=float(column.is_missing.mean()),
    )


def _encode_column(encoder: ColumnEncoder, column: ParsedColumn) -> list[np.ndarray]:
    """Return one standardized array for each feature. An unseen category sets no indicator."""
    content = column.content
    if isinstance(content, CategoricalColumn):
        codes_by_key = {key: code for code, key in enumerate(content.keys)}
        features = [
            _standardize_indicator(content.codes == codes_by_key.get(key, len(codes_by_key)), share)
            for key, share in zip(encoder.levels, encoder.shares, strict=True)
        ]
    else:
        transformed = _transform_numbers(content, encoder.median, encoder.tail_scale)
        features = [((transformed - encoder.mean) / encoder.deviation).clip(-MAX_Z_SCORE, MAX_Z_SCORE)]
    if encoder.blank_share:
        features.append(_standardize_indicator(column.is_missing, encoder.blank_share))
    return features


def _transform_numbers(numbers: np.ndarray, median: float, tail_scale: float | None) -> np.ndarray:
    """Subtract `median`, impute 0 for missing values, and apply asinh if `tail_scale` is set."""
    centred = numbers.astype(float) - median
    centred[np.isnan(centred)] = 0
    return np.arcsinh(centred / tail_scale) if tail_scale else centred


def _standardize_indicator(mask: np.ndarray, mean: float) -> np.ndarray:
    """Return the clipped z-scores of a Bernoulli variable with the given `mean`."""
    z_scores = (np.array([0, 1]) - mean) / np.sqrt(mean * (1 - mean))
    false_score, true_score = z_scores.clip(-MAX_Z_SCORE, MAX_Z_SCORE).astype(np.float32)
    return np.where(mask, true_score, false_score)
