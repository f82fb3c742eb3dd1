"""Parse numeric ranges such as "25-40", "65+", ">74", "under 18" and "90 or older"."""

import math
import re

NUMBER_REGEX = r"-?\d+(?:\.\d+)?"
THOUSANDS_COMMA = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
BOUNDED_RANGE = re.compile(rf"({NUMBER_REGEX}) ?[a-z%]* ?(?:-|–|to) ?(<|under )?({NUMBER_REGEX})[ a-z%]*")
AGE_IN_YEARS = re.compile(rf"{NUMBER_REGEX} ?y[a-z/]*\.?( old)?")
INCLUSIVE_UPPER_BOUND = re.compile(r"<=|≤|up to|(or|and|&) (under|below|less|younger)")
EXCLUSIVE_UPPER_BOUND = re.compile(r"<|under|below|less|younger")
INCLUSIVE_LOWER_BOUND = re.compile(r">=|≥|\+|plus|(or|and|&) (over|above|more|older|up)")
EXCLUSIVE_LOWER_BOUND = re.compile(r">|over|above|more|older")


def parse_range(text: str) -> tuple[float, float] | None:
    """Return the inclusive bounds that `text` describes, or None. As for ages, "over 74" starts at 75."""
    text = THOUSANDS_COMMA.sub("", text.casefold().strip())
    if match := BOUNDED_RANGE.fullmatch(text):
        low, is_exclusive, high = match.groups()
        return float(low), math.nextafter(float(high), -math.inf) if is_exclusive else float(high)
    if len(numbers := re.findall(NUMBER_REGEX, text)) != 1:
        return None
    number = float(numbers[0])
    if AGE_IN_YEARS.fullmatch(text):
        return number, number
    if INCLUSIVE_UPPER_BOUND.search(text):
        return -math.inf, number
    if INCLUSIVE_LOWER_BOUND.search(text):
        return number, math.inf
    if EXCLUSIVE_UPPER_BOUND.search(text):
        return -math.inf, math.nextafter(number, -math.inf)
    return (_compute_next_start(number), math.inf) if EXCLUSIVE_LOWER_BOUND.search(text) else None


def parse_band_starts(text: str) -> list[float | str]:
    """Return the cut points in "25, 60", "40+" or "25-40, 41-60". Tokens that are not ranges stay strings."""
    tokens = [token.strip() for token in re.split("[,;]", THOUSANDS_COMMA.sub("", text))]
    ranges = {token: parse_range(token) for token in tokens}
    starts: list[float | str] = [*token.split() for token, bounds in ranges.items() if not bounds]
    if bands := list(filter(None, ranges.values())):
        boundaries = [*(low for low, _ in bands), _compute_next_start(max(high for _, high in bands))]
        starts += [boundary for boundary in boundaries if math.isfinite(boundary)]
    return starts


def _compute_next_start(upper_bound: float) -> float:
    """Return the start of the band that follows the inclusive `upper_bound`."""
    return upper_bound + 1 if upper_bound.is_integer() else round(upper_bound, 9)
