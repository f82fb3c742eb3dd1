"""Parse formatted numbers such as 1,200, 1.200,50, $1,200, (300) and 12%."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faircore.data.reading.parsing.categories import factorize_present_text, take_by_code
from faircore.data.table import Table, is_numeric, to_text
from faircore.errors import InputError
from faircore.formatting import quote_value

SAMPLE_SIZE = 500
CURRENCY_REGEX = r"(?:US|[ACR])?\p{Sc}|\b(?:USD|EUR|GBP|CHF|CAD|AUD|INR|JPY|SEK|NOK|DKK|PLN|kr)\b\.?|zł"
FORMATTING_REGEX = rf"{CURRENCY_REGEX}|[\s\p{{Zs}}'’]|%$|^=\"|\"$"
NUMBER_REGEX_BY_DECIMAL = frozendict(
    point=r"^[-+]?((\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?|\.\d+)([eE][-+]?\d+)?$",
    comma=r"^[-+]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)([eE][-+]?\d+)?$",
)
"""The syntax of a number for each decimal mark. The other mark may separate thousands."""
AMBIGUOUS_NUMBER_REGEX = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


def parse_numbers(table: Table, column: str) -> tuple[np.ndarray, np.ndarray]:
    """Return `column` as float64 (NaN if not a finite number), and the indices of its unparsable rows."""
    if (numbers := _parse_unformatted(table.get_cells(column))) is not None:
        return np.where(np.isfinite(numbers), numbers, np.nan), np.empty(0, np.int64)
    texts, codes = factorize_present_text(table, column)
    stripped = _strip_formatting(texts)
    decimal = _detect_decimal(stripped) or _resolve_ambiguous_decimal(table, column, texts, stripped)
    digits = pc.if_else(pc.match_substring_regex(stripped, NUMBER_REGEX_BY_DECIMAL[decimal]), stripped, None)
    digits = pc.replace_substring(digits, "," if decimal == "point" else ".", "")
    numbers = pc.replace_substring(digits, ",", ".").cast(pa.float64()).to_numpy(zero_copy_only=False)
    numbers = numbers / np.where(pc.ends_with(texts, "%").to_numpy(zero_copy_only=False), 100, 1)
    numbers = take_by_code(np.where(np.isfinite(numbers), numbers, np.nan), codes, np.nan)
    return numbers, np.flatnonzero(np.isnan(numbers) & (codes >= 0))


def parse_numbers_strictly(table: Table, column: str) -> np.ndarray:
    """Return `column` as float64 with NaN for a blank, or raise `InputError` at its first unparsable row."""
    numbers, invalid_rows = parse_numbers(table, column)
    if len(invalid_rows):
        raise InputError(
            f"Column {quote_value(column)} of {table.name} must hold numbers, but "
            f"{table.format_row(invalid_rows[0])} holds "
            f"{quote_value(table.get_text(column)[invalid_rows[0]].as_py())}. "
            "Correct it, or choose another column."
        )
    return numbers


def compute_number_fraction(texts: pa.Array | pa.ChunkedArray) -> float:
    """Return the fraction of the non-null `texts` that are numbers with either decimal mark."""
    regex = "|".join(NUMBER_REGEX_BY_DECIMAL.values())
    return pc.mean(pc.match_substring_regex(_strip_formatting(texts), regex)).as_py() or 0


def _parse_unformatted(cells: pa.ChunkedArray) -> np.ndarray | None:
    """Fast path: cast `cells` with Arrow. Return None if that fails or a point may separate thousands."""
    if is_numeric(cells):
        return cells.to_numpy().astype(float)
    try:
        cells[:SAMPLE_SIZE].cast(pa.float64())  # Fail early, before the whole column is cast.
        numbers = cells.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    if np.any(np.abs(numbers) >= 1000) or not pc.any(pc.match_substring(cells, ".")).as_py():
        return numbers
    return numbers if _detect_decimal(cells[:SAMPLE_SIZE]) else None


def _strip_formatting(texts: pa.Array) -> pa.Array:
    """Remove currencies, spaces and percent signs, and write every negative with a leading "-"."""
    stripped = pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKC"), FORMATTING_REGEX, "")
    stripped = pc.replace_substring_regex(stripped, "[−–]", "-")
    return pc.replace_substring_regex(stripped, r"^\((.+)\)$|^(.+)-$", r"-\1\2")


def _detect_decimal(stripped: pa.Array | pa.ChunkedArray) -> str | None:
    """Return the decimal mark with which more values parse, or None on a tie."""
    point_count, comma_count = (
        pc.sum(pc.match_substring_regex(stripped, regex)).as_py()
        for regex in NUMBER_REGEX_BY_DECIMAL.values()
    )
    return None if point_count == comma_count else "point" if point_count > comma_count else "comma"


def _resolve_ambiguous_decimal(table: Table, column: str, texts: pa.Array, stripped: pa.Array) -> str:
    """Decide on 1,200 or 1.200 from `table.decimal`, else the other columns, else the separator."""
    ambiguous = texts.filter(pc.match_substring_regex(stripped, AMBIGUOUS_NUMBER_REGEX))
    if not len(ambiguous):
        return "point"
    decimal = table.decimal or _detect_table_decimal(table) or ("point" if table.separator != ";" else None)
    if decimal is None:
        raise InputError(
            f"In column {quote_value(column)} of {table.name}, {quote_value(ambiguous[0].as_py())} could "
            "have a decimal mark or a thousands separator. "
            "Set the decimal mark (--decimal point or --decimal comma)."
        )
    return decimal


def _detect_table_decimal(table: Table) -> str | None:
    """Return the decimal mark on which the text columns of numbers agree, or None."""
    samples = (to_text(cells[:SAMPLE_SIZE]) for cells in table.arrays[:SAMPLE_SIZE] if not is_numeric(cells))
    decimals = {
        _detect_decimal(_strip_formatting(sample))
        for sample in samples
        if compute_number_fraction(sample) > 0.5
    } - {None}
    return decimals.pop() if len(decimals) == 1 else None
