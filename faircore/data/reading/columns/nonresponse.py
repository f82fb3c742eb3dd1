"""Detect values of a group column that record a nonresponse, such as "Prefer not to say"."""

import re

from faircore.data.reading.parsing.categories import MISSING_TOKENS, CategoricalColumn
from faircore.data.reading.parsing.inference import split_column_name
from faircore.data.reading.parsing.sentinels import find_sentinel_keys

UNIVERSAL_TRAITS = "sex|gender|race|ethnic|ethnicity|age|nationality|country|group"
"""Traits that everyone has, for which "none" means "not recorded". For disability, "none" is a group."""
REFUSAL_PHRASES = (
    r"\b(declin\w+|refus\w+|withh[eo]ld|opt\w* ?out"
    r"|(prefer\w*|rather|cho+se\w*) not|(not|\w+n t) (wish|want))\b"
)
DISCLOSURE_WORDS = (
    r"say|sure|stated?|known?|given|data|info\w*|asked|(answer|disclos|respon|repl|specif|identif|indicat|enter"
    r"|declar|provid|record|report|collect|obtain|availab|applicab|ascertain|determin|select|shar)\w*"
)
ABSENCE_WORDS = rf"skipped|missing|blank|unk|select|n a|un({DISCLOSURE_WORDS})"
NEGATIONS = r"not?|non|unable|\w+n t"
FILLER_WORDS = rf"i|my|the|this|to|or|and|but|do|does|did|yet|please|self|{UNIVERSAL_TRAITS}"
NONRESPONSE_PATTERN = re.compile(
    rf".*{REFUSAL_PHRASES}.*|(?=.*\b({ABSENCE_WORDS}|({NEGATIONS}) (\w+ )*({DISCLOSURE_WORDS}))\b)"
    rf"(({ABSENCE_WORDS}|{DISCLOSURE_WORDS}|{NEGATIONS}|{FILLER_WORDS})\b ?)++"
)
"""A refusal, or a negated disclosure word with no other word that could name a group.

"Opt out" and "Sex not reported" match. "No known disability" and "Asian, unspecified" do not.
"""
TRAILING_QUALIFIER = re.compile(r"\(.*\)$| by .*")
MAX_MATCHED_LENGTH = 120
"""Values are truncated to this many characters before matching."""


def find_nonresponse_keys(categories: CategoricalColumn, column: str) -> set[str]:
    """Return the keys that are read as unknown unless the user lists them in `ReadOptions.real_groups`."""
    keys = set(filter(is_nonresponse, categories.keys))
    if any(re.fullmatch(UNIVERSAL_TRAITS, word) for word in split_column_name(column)):
        keys |= {key for key in categories.keys if split_column_name(key) == ["none"]}
    return keys | find_sentinel_keys(categories, keys)


def is_nonresponse(key: str) -> bool:
    """Return whether the normalised value `key` means that no answer was given."""
    words = split_column_name(TRAILING_QUALIFIER.sub("", key[:MAX_MATCHED_LENGTH]) or key)
    return key in MISSING_TOKENS or bool(NONRESPONSE_PATTERN.fullmatch(" ".join(words)))
