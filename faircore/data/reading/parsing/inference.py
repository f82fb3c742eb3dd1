"""Infer a column's kind, and whether it identifies people, from its own name and cells."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faircore.data.reading.parsing.categories import NO_WORDS, YES_WORDS, mask_missing_tokens
from faircore.data.reading.parsing.dates import compute_date_fraction, compute_serial_fraction
from faircore.data.reading.parsing.numbers import compute_number_fraction
from faircore.data.schema import ColumnKind
from faircore.data.table import Table, is_numeric, to_text

SAMPLE_SIZE, HEAD_SIZE = 2000, 200
MAX_DISCRETE_VALUES = 20
MIN_MATCH_FRACTION = 0.8
"""The fraction of non-missing cells that must be numbers, or dates, for the column to have that kind."""
ID_WORDS = {"id", "uid", "uuid", "guid", "identifier", "key", "ref", "reference", "index", "idx", "unnamed"}
NUMBERING_WORDS = {"no", "nr", "num", "number", "#"}
PERSONAL_WORDS = {"ssn", "email", "mail", "phone", "telephone", "mobile", "passport", "iban", "address"}
NAME_WORDS = {"name", "names", "surname", "forename", "firstname", "lastname", "fullname", "username"}
ENTITY_WORDS = {"person", "user", "applicant", "candidate", "employee", "customer", "student", "node", "row"}
NAME_QUALIFIERS = ENTITY_WORDS | {"first", "last", "given", "family", "middle", "full"}
TEXT_WORDS = {"note", "notes", "comment", "comments", "remarks", "description", "text"}
CODE_WORDS = {"id", "zip", "zipcode", "postcode", "postal", "code"}
DATE_NAME_PATTERN = re.compile(r"\b(date|day|dob)\b|^\w+ed( on| at)?$")


def split_column_name(name: str) -> list[str]:
    """Split `name` into lower-case words at punctuation, underscores and camelCase boundaries."""
    return re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def infer_column_kind(table: Table, column: str) -> ColumnKind:
    """Return the kind that `column` has unless `read_as` overrides it."""
    words = split_column_name(column)
    if is_mostly_numeric(table, column):
        is_named_like_date = DATE_NAME_PATTERN.search(" ".join(words))
        if is_named_like_date and _has_match_fraction(table.get_cells(column), compute_serial_fraction, 1):
            return "date"
        return "category" if words and words[-1] in CODE_WORDS else "number"
    if _has_match_fraction(table.get_cells(column), _compute_yes_no_fraction, min_fraction=1):
        return "yes/no"
    return "date" if _has_match_fraction(table.get_cells(column), compute_date_fraction) else "category"


def is_mostly_numeric(table: Table, column: str) -> bool:
    """Return whether `MIN_MATCH_FRACTION` of the cells, or of many distinct values, are numbers."""
    cells = table.get_cells(column)
    return (
        is_numeric(cells)
        or pc.all(pc.ascii_is_decimal(cells)).as_py()
        or _has_match_fraction(cells, _compute_quantity_fraction)
    )


def is_named_like_id(column: str) -> bool:
    """Return whether the name `column` suggests an identifier."""
    words = split_column_name(column) or [""]
    is_entity = len(words) == 1 and words[0].removesuffix("id") in ENTITY_WORDS
    return is_entity or words[-1] in ID_WORDS | NUMBERING_WORDS or words[0] in ("id", "unnamed", "index")


def classify_identifier(table: Table, column: str, kind: ColumnKind) -> str | None:
    """Return "identifier", "names" or "free text" if `column` identifies people, and otherwise None."""
    if kind == "category":
        return _classify_text_identifier(table, column)
    return "identifier" if kind == "number" and _is_numeric_identifier(table, column) else None


def are_consecutive(numbers: np.ndarray) -> bool:
    """Return whether there are at least 20 `numbers` and, once sorted, 90% of their differences are 1."""
    return len(numbers) >= 20 and bool(np.mean(np.diff(np.sort(numbers)) == 1) >= 0.9)


def _drop_missing(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return mask_missing_tokens(to_text(cells)).drop_null()


def _has_match_fraction(
    cells: pa.ChunkedArray,
    compute_fraction: Callable[[pa.ChunkedArray], float],
    min_fraction: float = MIN_MATCH_FRACTION,
) -> bool:
    """Return whether `compute_fraction` of the non-missing cells is at least `min_fraction`.

    A homogeneous sample decides. Otherwise all cells are counted, so that row order does not matter.
    """
    cells = cells.drop_null()
    sample = _drop_missing(
        cells.take(np.linspace(0, len(cells) - 1, min(len(cells), SAMPLE_SIZE), dtype=int))
    )
    fraction = compute_fraction(sample)
    if len(cells) > SAMPLE_SIZE and (0 < fraction < 1 or fraction == min_fraction or not len(sample)):
        fraction = compute_fraction(_drop_missing(cells))
    return fraction >= min_fraction


def _compute_quantity_fraction(texts: pa.ChunkedArray) -> float:
    """Count distinct values if there are many, since one word such as "Exempt" may fill many cells."""
    unique_texts = texts.unique()
    fraction = compute_number_fraction(unique_texts)
    if fraction in (0, 1) or (fraction >= MIN_MATCH_FRACTION and len(unique_texts) > MAX_DISCRETE_VALUES):
        return fraction
    return compute_number_fraction(texts)


def _compute_yes_no_fraction(texts: pa.ChunkedArray) -> float:
    return pc.mean(pc.is_in(pc.utf8_lower(texts), pa.array(YES_WORDS | NO_WORDS))).as_py() or 0


def _classify_text_identifier(table: Table, column: str) -> str | None:
    text = table.get_text(column).drop_null()
    unique_count, words = pc.count_distinct(text).as_py(), set(split_column_name(column))
    if unique_count <= 2:
        return None
    if words & NAME_WORDS and (words <= NAME_WORDS or words & NAME_QUALIFIERS):
        return "names"
    has_high_cardinality = unique_count == len(text) > 5 or unique_count > max(10, len(text) / 2)
    mean_word_count = pc.mean(pc.count_substring(text, " ")).as_py() + 1
    if (words & TEXT_WORDS and (has_high_cardinality or mean_word_count > 2)) or (
        mean_word_count > 4 and (has_high_cardinality or unique_count > 50)
    ):
        return "free text"
    return "identifier" if has_high_cardinality or (words & PERSONAL_WORDS and unique_count > 10) else None


def _is_numeric_identifier(table: Table, column: str) -> bool:
    """Return whether `column` holds row numbers, account numbers or telephone numbers."""
    head = table.get_cells(column)[:HEAD_SIZE]
    if len(head) == HEAD_SIZE and len(head.unique()) <= HEAD_SIZE / 10 and not head.null_count:
        return False  # Fast path for the thousands of flag and count columns of a wide table.
    text = table.get_text(column).drop_null()
    if len(text) < 3:
        return False
    min_length = pc.min(pc.binary_length(text)).as_py()
    if PERSONAL_WORDS.intersection(split_column_name(column)[-1:]):
        has_id_format = min_length >= 7
    elif is_named_like_id(column):
        has_id_format = pc.all(pc.match_substring_regex(text, r"^\d+(\.0)?$")).as_py()
    else:
        has_id_format = pc.all(pc.ascii_is_decimal(text)).as_py() and (
            min_length >= 15
            or (min_length >= 4 and pc.any(pc.starts_with(text, "0")).as_py())
            or (column == table.columns[0] and are_consecutive(text.cast(pa.float64()).to_numpy()))
        )
    return has_id_format and pc.count_distinct(text).as_py() >= 0.9 * len(text)
