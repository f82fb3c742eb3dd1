"""Detect missing-value sentinels and repeated outliers, such as 8888 among ages or -1 among deciles."""

import re
from collections.abc import Collection

import numpy as np

from faircore.data.reading.parsing.categories import MISSING_TOKENS, CategoricalColumn, take_by_code
from faircore.data.schema import DataWarning
from faircore.formatting import format_people, join_with_and, quote_value
from faircore.stats.suppression import MIN_CELL_SIZE

SENTINEL_PATTERN = re.compile(r"-[1789]|-?(9+[5-9]?|88+|77+|66+|1111+)(\.9+)?|-?(9{4,}|8{4,})\.\d+")
"""The numbers that surveys and regulatory filings use for a missing value."""
TAIL_SIZE = 8
"""The number of distinct values examined at each end of a column."""
MIN_GAP_RATIO = 5
"""An outlier's minimum distance from the other values, in multiples of the largest gap in their tail."""
MIN_DISTINCT_VALUES = 5
"""With fewer regular values, as in -1, 0 and 1, a column may be a scale that starts at -1."""


def find_sentinel_values(numbers: np.ndarray) -> tuple[list[float], list[float]]:
    """Return the outliers that match `SENTINEL_PATTERN`, and any other repeated outlier at either end."""
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    indices = range(len(values))
    tail_indices = sorted({*indices[:TAIL_SIZE], *indices[-TAIL_SIZE:]})
    candidates = [index for index in tail_indices if _has_sentinel_format(float(values[index]))]
    regular = np.delete(values, candidates)
    for value in values[candidates]:
        # Ages that continue through 95, 96 and 97 make 98 and 99 regular too.
        if len(regular) > 1 and value > regular[-1] and not _is_outlier(value, regular, 0):
            regular = np.append(regular, value)
    sentinels = [index for index in candidates if _is_sentinel(values[index], counts[index], regular)]
    remaining = np.delete(np.arange(len(values)), sentinels)
    outliers = [
        remaining[end]
        for end, others in ((0, remaining[1:]), (-1, remaining[:-1]))
        if len(others) >= MIN_DISTINCT_VALUES
        and counts[remaining[end]] >= MIN_CELL_SIZE
        and _is_outlier(values[remaining[end]], values[others], np.ptp(values[others]) / 4)
    ]
    return values[sentinels].tolist(), values[outliers].tolist()


def filter_plausible_values(sentinels: list[float], numbers: np.ndarray) -> list[float]:
    """Return the `sentinels` that may be real: those within one range of the other `numbers`."""
    if not sentinels:
        return []
    regular = numbers[np.isfinite(numbers) & ~np.isin(numbers, sentinels)]
    low, high = (regular.min(), regular.max()) if len(regular) else (np.nan, np.nan)
    return [value for value in sentinels if 2 * low - high <= value <= 2 * high - low]


def find_isolated_values(numbers: np.ndarray) -> list[float]:
    """Return the values at either end of a column that lie apart from the rest, whatever their form.

    Examples are 0 among credit scores or incomes, and 12345 among ages.
    """
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    isolated = []
    for _ in ("high end", "low end"):
        # Several codes may lie close together, as 9998 and 9999 do, so find the innermost large gap.
        for size in range(min(TAIL_SIZE, len(values) - MIN_DISTINCT_VALUES), 0, -1):
            regular = values[:-size]
            if _is_outlier(values[-size], regular, _get_min_distance(int(counts[-size:].min()), regular)):
                isolated += values[-size:].tolist()
                values, counts = values[:-size], counts[:-size]
                break
        values, counts, isolated = -values[::-1], counts[::-1], [-value for value in isolated]
    return isolated


def find_sentinel_keys(
    categories: CategoricalColumn, missing_tokens: Collection[str] = MISSING_TOKENS
) -> set[str]:
    """Return the keys of the numeric sentinels in `categories`, whose other keys may be words or numbers."""
    numbers = {key: float(key) for key in categories.keys if re.fullmatch(r"-?\d+", key)}
    words = [key for key in categories.keys if key not in numbers and key not in missing_tokens]
    if len(words) >= 2 and all(map(SENTINEL_PATTERN.fullmatch, numbers)):
        return set(numbers)
    row_values = take_by_code([numbers.get(key, np.nan) for key in categories.keys], categories.codes, np.nan)
    sentinels, _ = find_sentinel_values(row_values)
    return {key for key, number in numbers.items() if number in sentinels}


def build_sentinel_warning(column: str, numbers: np.ndarray, sentinels: list[float]) -> DataWarning:
    """Return a warning that `sentinels` are read as blank in the feature column `column`."""
    message = (
        f"{quote_value(column)} holds {join_with_and([f'{value:.10g}' for value in sentinels])}, "
        f"outside the range of the rest ({format_people(int(np.isin(numbers, sentinels).sum()))}). "
        "That looks like a code, and is read as blank. If not, say so."
    )
    return DataWarning(code="missing_codes", column=column, message=message)


def _has_sentinel_format(value: float) -> bool:
    return bool(SENTINEL_PATTERN.fullmatch(f"{value:.7g}" if value % 1 else f"{value:.0f}"))


def _is_sentinel(value: float, count: int, regular: np.ndarray) -> bool:
    """Return whether `value`, held by `count` rows, is out of range for the sorted `regular` values."""
    if len(regular) < 2:
        return False
    if value < 0 <= regular[0]:
        return bool(value < -1 or regular[0] > 0 or len(regular) >= MIN_DISTINCT_VALUES)
    return _is_outlier(value, regular, _get_min_distance(count, regular))


def _get_min_distance(count: int, regular: np.ndarray) -> float:
    """One or two people may really be 99, so a rare value must be several whole ranges away."""
    return 0 if count >= MIN_CELL_SIZE else MIN_GAP_RATIO * (regular[-1] - regular[0])


def _is_outlier(value: float, regular: np.ndarray, min_distance: float) -> bool:
    tail = regular[:TAIL_SIZE] if value < regular[0] else regular[-TAIL_SIZE:]
    distance = max(regular[0] - value, value - regular[-1])
    return bool(distance >= max(MIN_GAP_RATIO * np.diff(tail).max(), min_distance))
