"""Match two lists of group labels, such as a proxy table's and a group column's."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from faircore.data.reading.parsing.categories import normalize_value

LABEL_SYNONYMS = frozendict(
    {
        "white": r"white|caucasian|whi",
        "black": r"black( or african american)?|african american|bla",
        "hispanic": r"hispanic( or| and)?( latin[oax])*|latin[oax]|his",
        "asian or pacific": r"a?api|asi|asian( american)?|.*pacific islander",
        "american indian": r"aian|native( american)?|american indian.*",
        "several": r"multiple|multi ?racial|mixed|2prace|two or more( races)?",
        "female": r"f|females?|wom[ae]n",
        "male": r"m|males?|m[ae]n",
    }
)
"""For each canonical label, a pattern for its variants in forms and public tables."""
CATCH_ALL_PATTERN = re.compile(r"(all |any )?oth(ers?)?( \w+)?|everyone else|rest|not .+|non \w+")


def align_labels(sources: Sequence[str], targets: Sequence[str]) -> np.ndarray:
    """Return a boolean matrix of shape (sources, targets) that marks the labels of the same group.

    Labels match exactly or, failing that, as synonyms. An unmatched label then matches the other list's
    catch-all label, such as "Other".
    """
    matches = _match_labels(sources, targets, normalize_value)
    are_both_matched = np.outer(matches.any(axis=1), matches.any(axis=0))
    matches |= _match_labels(sources, targets, get_canonical_label) & ~are_both_matched
    if not matches[~_mark_catch_all(sources)].any():
        return np.zeros_like(matches)  # The lists describe different attributes, such as race and sex.
    return (
        matches
        | np.outer(~matches.any(axis=1), _mark_catch_all(targets))
        | np.outer(_mark_catch_all(sources), ~matches.any(axis=0))
    )


def _match_labels(sources: Sequence[str], targets: Sequence[str], key: Callable[[str], str]) -> np.ndarray:
    return np.equal.outer(list(map(key, sources)), list(map(key, targets)))


def _mark_catch_all(labels: Sequence[str]) -> np.ndarray:
    return np.array([bool(CATCH_ALL_PATTERN.fullmatch(_normalize_words(label))) for label in labels], bool)


def _normalize_words(label: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", label.casefold()))


def get_canonical_label(label: str) -> str:
    """Return the key of `LABEL_SYNONYMS` that matches `label`, or else its normalized words."""
    words = _normalize_words(label)
    words = re.sub(r"\b(no[nt] hispanic( or latino)?|nh|alone)\b", "", words).strip() or words
    return next((name for name, pattern in LABEL_SYNONYMS.items() if re.fullmatch(pattern, words)), words)
