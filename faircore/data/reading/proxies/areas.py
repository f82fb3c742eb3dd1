"""Decide whether the user's group probabilities describe each person, or only the area where they live."""

import re
from collections.abc import Sequence

import numpy as np

from faircore.data.reading.parsing.categories import factorize_cells
from faircore.data.reading.parsing.inference import split_column_name
from faircore.data.reading.proxies.shares import PLACE_WORDS, classify_heading
from faircore.data.table import Table

AREA_WORDS = PLACE_WORDS - {"id", "code"} | {"neighborhood", "neighbourhood", "block", "msa", "lsoa", "geoid"}
SHARE_HEADING = re.compile(r"pct|percent|share|proportion|population|%", re.IGNORECASE)
MAX_SAMPLE_SIZE = 20_000
MIN_ROWS_PER_VALUE = 5
MIN_PERSONAL_CONFIDENCE = 0.85
"""The mean probability of each row's likeliest group, above which repeated values are not suspicious."""


def are_area_shares(nodes: Table, columns: Sequence[str]) -> bool:
    """Return whether the headings of `columns` name an area, or a column of areas determines their values."""
    if any(re.search("bisg|bifsg|name", column, re.IGNORECASE) for column in columns):
        return False
    return any(map(_is_area_heading, columns)) or any(
        _is_function_of(nodes, columns, other) for other in nodes.columns if _is_area_heading(other)
    )


def has_area_share_pattern(nodes: Table, columns: Sequence[str], probabilities: np.ndarray) -> bool:
    """Return whether `columns` are headed as shares, or repeat a few uncertain values as area shares do."""
    name_columns = [other for other in nodes.columns if classify_heading(other) in ("name", "first name")]
    if any(_is_function_of(nodes, columns, other) for other in name_columns):
        return False
    sample = probabilities[:MAX_SAMPLE_SIZE]
    is_repeated = len(np.unique(sample, axis=0)) * MIN_ROWS_PER_VALUE <= len(sample)
    is_uncertain = sample.max(axis=1).mean() < MIN_PERSONAL_CONFIDENCE
    return any(map(SHARE_HEADING.search, columns)) or bool(is_repeated and is_uncertain)


def _is_area_heading(column: str) -> bool:
    return any(word in AREA_WORDS or word.startswith(("zip", "zcta")) for word in split_column_name(column))


def _is_function_of(nodes: Table, columns: Sequence[str], key_column: str) -> bool:
    """Return whether `key_column` repeats, and nearly all rows with equal keys have equal `columns`."""
    if key_column in columns:
        return False
    keys, *values = (
        factorize_cells(nodes.get_text(name)[:MAX_SAMPLE_SIZE])[1] for name in (key_column, *columns)
    )
    order = np.argsort(keys, kind="stable")[np.count_nonzero(keys < 0) :]
    is_same_key = np.diff(keys[order]) == 0
    is_same_value = ~np.diff(np.column_stack(values)[order], axis=0).any(axis=1)
    return bool(is_same_key.sum() >= MIN_ROWS_PER_VALUE and is_same_value[is_same_key].mean() >= 0.95)
