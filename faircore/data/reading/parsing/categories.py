"""Dictionary-encode columns, merging the spellings of one value."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faircore.data.table import Table, to_text
from faircore.formatting import format_count, format_quoted_list, join_with_and, quote_value
from faircore.stats.contingency import UNKNOWN
from faircore.stats.suppression import MIN_CELL_SIZE

MISSING_TOKENS = frozenset(
    {"na", "n/a", "n.a", "n.a.", "nan", "null", "nil", "<na>", "nat", "\\n", "missing", "unknown", "(blank)"}
    | {"?", "-", "--", "–", "—", ".", "#n/a", "#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!"}
)
"""Lower-case cell contents that stand for a missing value."""
BLANK_VALUE = "(blank)"
"""The name by which options and reports refer to an empty cell."""
YES_WORDS, NO_WORDS = frozenset({"yes", "y", "true", "t", "1"}), frozenset({"no", "n", "false", "f", "0"})
NON_IDENTIFYING_KEYS = MISSING_TOKENS | YES_WORDS | NO_WORDS | {"-1"}
"""Keys that a report may name however rare they are."""
MAX_LISTED_VALUES = 12
INTEGER_PATTERN = re.compile(r"\+?(-?\d+)(?:[.,]0{1,2}|\.0{4,})?")
ASCII_PUNCTUATION = str.maketrans("−–’", "--'")


@dataclass(frozen=True, eq=False)
class CategoricalColumn:
    """A dictionary-encoded column.

    Attributes
    ----------
    keys
        The `normalize_value` of each category.
    names
        The most frequent spelling of each category.
    codes : (n,)
        Each row's index in `keys`, or `UNKNOWN`.
    """

    keys: tuple[str, ...]
    names: tuple[str, ...]
    codes: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        """The number of rows in each category."""
        return count_codes(self.codes, len(self.keys))

    @property
    def is_yes_no(self) -> bool:
        """Whether every key means yes, no or missing."""
        return set(self.keys) <= YES_WORDS | NO_WORDS | MISSING_TOKENS

    def with_blank_category(self) -> CategoricalColumn:
        """Return a copy in which any empty cells have the category `BLANK_VALUE`."""
        if not (is_blank := self.codes == UNKNOWN).any():
            return self
        added = () if BLANK_VALUE in self.keys else (BLANK_VALUE,)
        keys, names = self.keys + added, self.names + added
        return CategoricalColumn(keys, names, np.where(is_blank, keys.index(BLANK_VALUE), self.codes))

    def format_values(self, keys: Iterable[str]) -> tuple[str, str]:
        """Format the categories with these `keys` for a `DataWarning`.

        Returns
        -------
        public_text
            A list that is safe in a report, such as "'a', 'b' and 2 rare values". It names no category of
            fewer than `MIN_CELL_SIZE` rows, which could identify a person.
        private_text
            A sentence that names the rare categories, or "".
        """
        requested = set(keys)
        common: list[str] = []
        rare: list[str] = []
        for key, name, count in zip(self.keys, self.names, self.counts, strict=True):
            if key in requested:
                is_rare = count < MIN_CELL_SIZE and normalize_value(name) not in NON_IDENTIFYING_KEYS
                (rare if is_rare else common).append(name)
        if not rare:
            return format_quoted_list(common, MAX_LISTED_VALUES), ""
        unlisted = format_count(len(rare) + len(common[MAX_LISTED_VALUES:]), "rare value")
        public_text = join_with_and([*map(quote_value, common[:MAX_LISTED_VALUES]), unlisted])
        return public_text, f"Rare: {format_quoted_list(rare)}."


def parse_categories(table: Table, column: str, *, keep_zeros: bool = False) -> CategoricalColumn:
    """Dictionary-encode `column`, with categories in natural sort order, independent of row order."""
    unique_cells, codes = factorize_cells(table.get_cells(column))
    texts, text_codes = factorize_cells(to_text(pa.chunked_array([unique_cells])))
    spellings, codes = texts.to_pylist(), take_by_code(text_codes, codes, UNKNOWN)
    keys = [normalize_value(spelling, keep_zeros=keep_zeros) for spelling in spellings]
    counts = count_codes(codes, len(keys))
    names: dict[str, str] = {}
    for i in sorted(range(len(keys)), key=lambda i: (-counts[i], not spellings[i].istitle(), spellings[i])):
        if INTEGER_PATTERN.fullmatch(keys[i]):  # The longest spelling has the leading zeros.
            padded = normalize_value(spellings[i], keep_zeros=True)
            names[keys[i]] = max(names.get(keys[i], ""), padded, key=len)
        else:
            names.setdefault(keys[i], " ".join(unicodedata.normalize("NFC", spellings[i]).split()))
    code_by_key = {key: code for code, key in enumerate(sorted(names, key=get_natural_sort_key))}
    codes = take_by_code([code_by_key[key] for key in keys], codes, UNKNOWN)
    return CategoricalColumn(tuple(code_by_key), tuple(names[key] for key in code_by_key), codes)


def match_values(table: Table, column: str, values: Iterable[str]) -> np.ndarray:
    """Return a mask of the rows whose cell in `column` equals one of `values` after `normalize_value`."""
    if not (keys := set(map(normalize_value, values))):
        return np.zeros(table.row_count, bool)
    texts, codes = factorize_cells(table.get_text(column))
    return take_by_code([normalize_value(text) in keys for text in texts.to_pylist()], codes, "" in keys)


def normalize_value(text: str, *, keep_zeros: bool = False) -> str:
    """Return the key by which `text` is compared with other values.

    It ignores case, padding, a final full stop, an integer's ".0" and, unless `keep_zeros`, leading zeros,
    which spreadsheets drop.
    """
    key = " ".join(unicodedata.normalize("NFKC", text).translate(ASCII_PUNCTUATION).casefold().split())
    if match := INTEGER_PATTERN.fullmatch(key):
        return match[1] if keep_zeros else match[1].lstrip("0") or "0"
    return key.rstrip(".") or key


def get_natural_sort_key(key: str) -> list[tuple[float, str]]:
    """Return a sort key that orders -1 before 2, and "band 2" before "band 10"."""
    tokens = re.findall(r"(^-?\d+(?:\.\d+)?|\d+)|(\D+)", key)
    return [(float(number), number) if number else (np.inf, word) for number, word in tokens]


def factorize_cells(cells: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """Return the distinct values of `cells`, and each row's index among them, or `UNKNOWN` for a null."""
    encoded = pc.dictionary_encode(cells).combine_chunks()
    return encoded.dictionary, encoded.indices.fill_null(UNKNOWN).to_numpy()


def factorize_present_text(table: Table, column: str) -> tuple[pa.Array, np.ndarray]:
    """Factorize the text of `column`, treating missing-value tokens as null."""
    return factorize_cells(mask_missing_tokens(table.get_text(column)))


def mask_missing_tokens(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Replace with null the `MISSING_TOKENS` and "none", which cannot be a number, date or id."""
    return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array([*MISSING_TOKENS, "none"])), None, text)


def count_codes(codes: np.ndarray, category_count: int) -> np.ndarray:
    """Return the number of rows with each code, ignoring `UNKNOWN`."""
    return np.bincount(codes + 1, minlength=category_count + 1)[1:]


def take_by_code(values: np.ndarray | list, codes: np.ndarray, fill_value: float) -> np.ndarray:
    """Return `values[codes]`, with `fill_value` where the code is `UNKNOWN`."""
    extended = (
        np.array([*values, fill_value]) if isinstance(values, list) else np.append(values, [fill_value])
    )
    return extended[codes]  # UNKNOWN is -1, the index of the appended value.
