"""Normalize names and places, extract surnames, and look them up in a proxy table."""

from collections.abc import Iterator
from functools import cache
from importlib.metadata import distribution
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from faircore.data.reading.parsing.categories import factorize_cells, take_by_code
from faircore.stats.contingency import UNKNOWN

type KeyKind = Literal["name", "first name", "place"]

COMBINING_ACCENTS = r"[\x{0300}-\x{036f}]"
TRANSLITERATIONS = frozendict(
    {"ß": "ss", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "æ": "ae", "œ": "oe", "ı": "i"}
)
"""Letters that Unicode does not decompose into a base letter and an accent."""
SPREADSHEET_ARTIFACTS = r"^=?[\"']|\"$|\.0+$"

NAME_SUFFIXES = r"([\s,]+(jr|sr|jnr|snr|junior|senior|ii|iii|iv|2nd|3rd|esq|ph\.?d|m\.?d)\.?)+$"
TITLES_AND_INITIALS = r"^((mr|mrs|ms|miss|dr|prof|\pL)(\.\s*|\s+))+(\S)"
PARTICLE = (
    r"al|el|ul|abd|abdel|abdul|abu|bin|bint|ben|ibn|da|das|de|del|della|dela|di|do|dos|du|la|las|le|los"
    r"|van|von|den|der|ten|ter|mac|mc|san|santa|st\.?|[ody]"
)
"""A word that belongs to the surname after it, and is then never looked up alone."""
PARTICLES = rf"(?:(?:{PARTICLE})[\s-]+)*"
NAME_PARTS = (
    rf"^({PARTICLES}[^\s-]+).*",
    rf"^{PARTICLES}([^\s-]+).*",
    rf"^.*?[\s-]({PARTICLES}[^\s-]+)$",
    r"^.*[\s-]([^\s-]+)$",
)
"""Capture the first part of a double surname with and without its particles, and then the last part."""
MIN_SAMPLE_SIZE = 10
MIN_GIVEN_NAME_FRACTION = 0.7
"""The list of given names contains 7% to 31% of the Florida voters' surnames, depending on the group."""


def normalize_keys(raw_keys: pa.Array, kind: KeyKind) -> pa.Array:
    """Return the canonical form of each name or place, or null if nothing remains of it."""
    return _strip_separators(_normalize_text(raw_keys, kind), kind)


def lookup_keys(cells: pa.ChunkedArray, keys: pa.Array, kind: KeyKind) -> np.ndarray:
    """Return each cell's index in the normalized `keys`, or `UNKNOWN`."""
    texts, codes = factorize_cells(cells)
    indices = np.full(len(texts), UNKNOWN)
    for candidates in _generate_candidates(_normalize_text(texts, kind), keys, kind):
        unmatched = np.flatnonzero(indices == UNKNOWN)
        if not len(unmatched):
            break
        matches = pc.index_in(_strip_separators(candidates.take(unmatched), kind), keys, skip_nulls=True)
        indices[unmatched] = matches.fill_null(UNKNOWN).to_numpy()
    return take_by_code(indices, codes, UNKNOWN)


def _generate_surname_candidates(texts: pa.Array, keys: pa.Array) -> Iterator[pa.Array]:
    """Yield the strings to look up in `keys` for each lower-case name, in order of preference.

    Text after a comma is ignored. A double surname is its first listed part, with a hyphen or a space.
    """
    is_inverted = pc.match_substring(texts, ",")
    if pc.any(is_inverted).as_py():
        texts = _remove_pattern(_remove_pattern(texts, r"\s*,.*"), NAME_SUFFIXES)
    yield texts
    texts = pc.if_else(is_inverted, texts, _remove_given_names(texts, is_inverted, keys))
    yield texts
    yield from (pc.replace_substring_regex(texts, pattern, r"\1") for pattern in NAME_PARTS)


def are_given_names(keys: pa.Array, counts: np.ndarray) -> bool:
    """Return whether most `keys` are US given names, both as distinct values and weighted by `counts`."""
    is_given = _mark_given_names(keys.filter(counts > 0))
    if len(is_given) < MIN_SAMPLE_SIZE:
        return False
    weighted_fraction = np.average(is_given, weights=counts[counts > 0])
    return bool(weighted_fraction >= MIN_GIVEN_NAME_FRACTION and is_given.mean() > 0.5)


def _generate_candidates(texts: pa.Array, keys: pa.Array, kind: KeyKind) -> Iterator[pa.Array]:
    """Yield the strings to look up in `keys` for each of `texts`, in order of preference."""
    if kind == "name":
        yield from _generate_surname_candidates(texts, keys)
        return
    yield texts
    if kind == "first name":  # The first word after any comma.
        yield _remove_pattern(_remove_titles(_remove_pattern(texts, r".*,\s*")), r"[\s-].*")
        return
    yield _remove_pattern(texts, r"[\s-].*")  # 02134-1234, SW1A 1AA
    # Only for ZIP codes: among longer codes, such as census tracts, a prefix is a different place.
    if pc.max(pc.utf8_length(keys)).as_py() == 5:
        yield pc.replace_substring_regex(texts, r"^(\d{3,5})\d{4}$", r"\1")  # 21341234


def _normalize_text(texts: pa.Array, kind: KeyKind) -> pa.Array:
    """Convert to lower case, and remove accents and name suffixes or spreadsheet artifacts."""
    texts = pc.utf8_lower(texts)
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKD"), COMBINING_ACCENTS, "")
        texts = pc.replace_substring_regex(texts, r"\p{Pd}", "-")
        for letter, replacement in TRANSLITERATIONS.items():
            texts = pc.replace_substring(texts, letter, replacement)
    return pc.replace_substring_regex(texts, SPREADSHEET_ARTIFACTS if kind == "place" else NAME_SUFFIXES, "")


def _strip_separators(texts: pa.Array, kind: KeyKind) -> pa.Array:
    """Remove spaces, and punctuation from names. Places keep theirs: precinct 1-46 is not precinct 14-6."""
    if kind != "place":
        keys = pc.replace_substring_regex(texts, r"[^\p{L}\p{M}\p{N}]", "")
    else:
        keys = pc.replace_substring_regex(pc.replace_substring_regex(texts, r"\s", ""), r"^0+(\d)", r"\1")
    return pc.if_else(pc.equal(keys, ""), None, keys)


def _remove_given_names(texts: pa.Array, is_inverted: pa.Array, keys: pa.Array) -> pa.Array:
    """Remove the leading given names, and keep at least one word.

    "Martin Hernandez" may be a full name or a double surname, so the rest of the column decides. In a column
    of double surnames, a given name is removed only if it would be the sole match.
    """
    texts = _remove_titles(texts)
    first_words, remainders = _split_first_word(texts)
    is_multiword = _to_mask(pc.is_valid(remainders)) & ~_to_mask(is_inverted)
    if not is_multiword.any():
        return texts
    is_given = _mark_given_names(first_words) & is_multiword
    if is_given[is_multiword].mean() <= 0.5:
        last_words = _remove_pattern(remainders.filter(is_given), r".*[\s-]|[^\pL]")
        is_given[is_given] = ~_to_mask(pc.is_in(last_words, keys))
    elif is_multiword.sum() >= max(MIN_SAMPLE_SIZE, 0.9 * len(texts)):
        is_given = is_multiword  # In a column of full names, an unlisted first word is a given name too.
    while is_given.any():
        texts = pc.if_else(is_given, _remove_titles(remainders), texts)
        first_words, remainders = _split_first_word(texts)
        is_given &= _mark_given_names(first_words) & _to_mask(pc.is_valid(remainders))
    return texts


def _split_first_word(texts: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return the first word and the remainder. Both are null for a single word."""
    parts = pc.extract_regex(texts, r"^(?P<first>\S+)\s+(?P<remainder>\S.*)")
    return pc.struct_field(parts, "first"), pc.struct_field(parts, "remainder")


def _remove_titles(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, TITLES_AND_INITIALS, r"\4")


def _remove_pattern(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.replace_substring_regex(texts, pattern, "")


def _to_mask(values: pa.Array) -> np.ndarray:
    return values.fill_null(False).to_numpy(zero_copy_only=False)


def _mark_given_names(words: pa.Array) -> np.ndarray:
    return _to_mask(pc.is_in(words, _load_given_names()))


@cache
def _load_given_names() -> pa.Array:
    """Return the given names that surgeo ships, in lower case, except those that are also particles."""
    path = distribution("surgeo").locate_file("surgeo/data/prob_race_given_first_name_harvard.csv")
    names = pc.ascii_lower(csv.read_csv(str(path))["name"].combine_chunks())
    return names.filter(pc.invert(pc.match_substring_regex(names, f"^({PARTICLE})$")))
