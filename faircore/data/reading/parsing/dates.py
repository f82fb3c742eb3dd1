"""Parse dates in common notations to days since 1970-01-01."""

from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from faircore.data.reading.parsing.categories import factorize_cells, factorize_present_text, take_by_code
from faircore.data.table import Table
from faircore.errors import InputError
from faircore.formatting import quote_value

TIME_REGEX = r"[T ,]+\d{1,2}:\d{2}.*$"
DAY_REGEX = r"\d{1,2}(?:st|nd|rd|th)?"
MONTH_REGEX = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
YEAR_LAST_REGEX = r"^(\d{1,2})([-/.]) ?(\d{1,2})[-/.] ?(?:\d{2}|\d{4})$"
"""Captures the first field, the separator and the second field of a date such as 01/02/2024."""
DATE_REGEX = (
    rf"(?i)^\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}$|^\d{{4}}-(?:0\d|1[0-2])$|{YEAR_LAST_REGEX}"
    rf"|^(?:[a-z]+,? )?(?:{DAY_REGEX}[-. ]*)?{MONTH_REGEX}[-, ]+(?:{DAY_REGEX}[-, ]+)?\d{{2,4}}$"
)
SERIAL_REGEX = r"^[2-5]\d{4}([.,]\d+)?$"
"""A spreadsheet's day number from 1954 to 2064, which a date cell shows once it loses its format."""
UNIX_EPOCH_SERIAL = 25569


def compute_date_fraction(texts: pa.Array | pa.ChunkedArray) -> float:
    """Return the fraction of the non-null `texts` that match `DATE_REGEX`."""
    return pc.mean(pc.match_substring_regex(_strip_time(texts), DATE_REGEX)).as_py() or 0


def compute_serial_fraction(texts: pa.Array | pa.ChunkedArray) -> float:
    """Return the fraction of the non-null `texts` that match `SERIAL_REGEX`."""
    return pc.mean(pc.match_substring_regex(texts, SERIAL_REGEX)).as_py() or 0


def parse_dates(table: Table, column: str, first_year: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return `column` as days since 1970 (NaN if not a date), and the indices of its unparsable rows.

    Two-digit years fall in the hundred years from `first_year`, which by default is inferred from the column.
    """
    texts, codes = factorize_present_text(table, column)
    date_texts, date_codes = factorize_cells(pa.chunked_array([_strip_time(texts)]))
    is_date = pc.match_substring_regex(date_texts, DATE_REGEX + r"|^\d{8}$")
    candidates = pc.if_else(is_date, date_texts, None).to_pandas()
    fields = candidates.str.extract(YEAR_LAST_REGEX).dropna()
    dates = pd.to_datetime(candidates, format="mixed", errors="coerce")
    if len(fields) and _is_day_first(table, column, fields, candidates):
        dates[fields.index] = pd.to_datetime(
            candidates[fields.index], format="mixed", errors="coerce", dayfirst=True
        )
    if (has_short_year := ~candidates.str.contains(r"\d{4}", na=True) & dates.notna()).any():
        years = dates[has_short_year].dt.year
        century_offsets = (years - (first_year or _infer_first_year(years.to_numpy()))) // 100
        for offset, indices in century_offsets.groupby(century_offsets).groups.items():
            dates[indices] -= pd.DateOffset(years=100 * offset)
    days = (dates - pd.Timestamp(0, unit="s")).dt.days.to_numpy(float, na_value=np.nan)
    serials = pc.if_else(pc.match_substring_regex(date_texts, SERIAL_REGEX), date_texts, None)
    serial_days = pc.utf8_slice_codeunits(serials, 0, 5).cast(pa.float64()).to_numpy(zero_copy_only=False)
    days = np.where(np.isnan(days), serial_days - UNIX_EPOCH_SERIAL, days)
    days = take_by_code(days[date_codes], codes, np.nan)
    return days, np.flatnonzero(np.isnan(days) & (codes >= 0))


def _infer_first_year(years: np.ndarray) -> int:
    """Return the year after the longest gap in `years`, in the latest century with their midpoint past."""
    short_years = np.unique(years % 100)
    gaps = np.diff(short_years, append=short_years[0] + 100)
    first_short_year, span = short_years[(gaps.argmax() + 1) % len(short_years)], 100 - gaps.max()
    max_first_year = date.today().year + 1 - span // 2
    return int(max_first_year - (max_first_year - first_short_year) % 100)


def _strip_time(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, TIME_REGEX, "")


def _is_day_first(table: Table, column: str, fields: pd.DataFrame, texts: pd.Series) -> bool:
    """Decide from a field above 12, else `table.date_order`, else dots as separators. Raise if ambiguous."""
    first, second = fields[0].astype(int), fields[2].astype(int)
    is_day_first, is_month_first = bool((first > 12).any()), bool((second > 12).any())
    if is_day_first != is_month_first:
        return is_day_first
    if table.date_order:
        return table.date_order == "day-first"
    if not is_day_first and ((fields[1] == ".").all() or first.equals(second)):
        return True
    example = texts[(first != second).idxmax()]
    raise InputError(
        f"In column {quote_value(column)} of {table.name}, {quote_value(example)} could have "
        "the day or the month first. Set the order of dates (--date-order day-first or month-first)."
    )
