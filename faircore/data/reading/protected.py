"""Recognize the columns that hold a protected characteristic, by their heading or their values.

The tests read only a fitted `ColumnEncoder`, so they also apply to a stored study that has no table.
"""

import re
from datetime import date

from faircore.data.graph import Graph
from faircore.data.reading.parsing.inference import ENTITY_WORDS, split_column_name
from faircore.data.schema import ColumnEncoder

MIN_VALUE_COVERAGE = 0.75
"""The fraction of informative rows whose values must belong to one characteristic."""
MAX_CODE_DEVIATION = 4
"""A numeric column with a larger standard deviation is a quantity, and not a set of codes."""
DAYS_PER_YEAR = 365.25

_HEADING_PATTERNS = frozendict(
    {
        "sex": r"sex|sexe|sexo|sesso|sexual\w*|\w*gender\w*|g[eé]nero|geschlecht|geslacht|females?|males?"
        r"|wom[ae]n|pregnan\w+|pronouns?|salutation|honorific|lgbt\w*",
        "race": r"races?|racial|raza|ra[cç]a|\w*ethni\w+|etnia|hisp|hispanic|latin[oax]|afam|caucasian"
        r"|nonwhite|minority|bame|bipoc|urm|caste|ancestry|indigenous|aboriginal",
        "religion": r"relig\w*|muslim|jewish|hindu|catholic|christian",
        "disability": r"\w*disabilit\w+|handicap\w*|wheelchair|discapacidad|behinderung",
        "nationality": r"na[tc]ionali\w+|\w*citizen\w*|immigra\w+|migrant|nativity|birthplace|foreigner",
        "marital status": r"\w*marital\w*|(?:un)?married|marriage|divorced|widow\w*|familienstand",
        "age": r"ages?|aged|[aâ]ge|edad|idade|leeftijd|dob|yob|birth(?:date|day|year|dt|yr)?|born"
        r"|(?:date|year)ofbirth|geburts\w+",
    }
)
"""Words that name a characteristic wherever they occur in a heading."""
_WHOLE_HEADING_PATTERNS = frozendict(
    {
        "sex": r"m[ae]n|gndr",
        "race": r"black|white|asian|african american|native american|skin (?:colou?r|tone)",
        "religion": r"faith|creed",
        "disability": r"disabled|impairment",
        "nationality": r"(?:national|country) origin|(?:native|home|origin|passport|birth) country"
        r"|(?:country|place) birth|birth place|foreign(?: born)?|country",
        "marital status": r"single|spouse|civil|estado civil|mar ?stat|mstatus",
        "age": r"alter|old|older|elderly|(?:over|under) (?:forty|fifty|sixty)"
        r"|(?:forty|fifty|sixty) (?:over|older|plus)",
    }
)
"""Phrases that name a characteristic only with no other qualifier: "single", but not "single family"."""
_PERSON_WORDS = ENTITY_WORDS | {
    *("borrower", "coborrower", "coapplicant", "client", "member", "patient", "driver", "holder", "owner"),
    *("worker", "staff", "head", "partner", "respondent", "defendant", "insured", "tenant", "voter"),
    *("player", "mother", "father", "parent", "child", "emp", "cust", "app", "co"),
}
_NEUTRAL_WORDS = _PERSON_WORDS | {
    *("is", "has", "of", "the", "or", "and", "in", "non", "not", "flag", "ind", "indicator", "dummy"),
    *("yn", "code", "cd", "id", "status", "type", "group", "grp", "band", "bin", "bracket", "range"),
    *("cat", "category", "class", "derived", "reported", "self", "year", "years", "yr", "yrs", "date"),
    *("day", "days", "desc"),
}
_OBJECT_WORDS = {
    *("loan", "mortgage", "account", "acct", "credit", "card", "trade", "tradeline", "line", "file"),
    *("debt", "invoice", "claim", "policy", "contract", "vehicle", "veh", "car", "auto", "property"),
    *("house", "home", "building", "dwelling", "roof", "asset", "equipment", "device", "machine", "stock"),
    *("inventory", "product", "item", "business", "company", "firm", "store", "job", "post", "posting"),
    *("requisition", "ticket", "case", "order", "email", "phone", "domain", "address", "bureau", "oldest"),
    *("newest", "horse", "market", "branch", "office", "shipping", "destination"),
}
"""Things whose age is not a person's."""
_AGE_THRESHOLD_PATTERN = re.compile(r"(?:is)?(?:(?:over|under)\d\d|\d\d(?:plus|(?:and|or)(?:over|older)))")
_EVENT_PATTERN = re.compile(r"hir|start|join|open|issu|appl|built|found|since|employ|creat|origin|\bend|grad")
_MEASURE_PATTERN = re.compile(r"hour|hrs|\bratio|dti|ltv|percent|pct|score|income|salary|size|month|amount")
_SHARE_WORDS = {"pct", "percent", "percentage", "share", "prob", "probability"}
_COMPOUND_PATTERN = re.compile(
    rf"({'|'.join(sorted(_NEUTRAL_WORDS - {'co', 'cat', 'in', 'or'}))})?(age|sex|race|male|female)"
    rf"({'|'.join(sorted(_NEUTRAL_WORDS))})?"
)
"""A heading without separators, such as "AGEGROUP"."""

_VALUE_PATTERNS = frozendict(
    {
        "sex": r"^[mfw]$|(?:fe)?males?|(?:wo)?m[ae]n|boys?|girls?|non-? ?binary|transgender|mrs?|ms|miss|mx"
        r"|s?he|masculin[oe]?|femenino|f[eé]minine?|hombre|mujer|homme|femme|männlich|weiblich|heterosexual"
        r"|bisexual|gay|lesbian",
        "race": r"white|black|asian|hispanic|latin[oax]|caucasian|african|indian|native|pacific islander"
        r"|indigenous|aboriginal|m[aā]ori|arab|(?:multi|bi)-?racial|races|minority",
        "religion": r"christian\w*|catholic|protestant|muslim|islam|jewish|judaism|hindu\w*|buddhis[tm]"
        r"|sikh\w*|atheist|agnostic|orthodox|anglican|baptist|mormon|religio\w+",
        "disability": r"disabled|disability|impair\w+|wheelchair|deaf|blind",
        "marital status": r"single|(?:un)?married|divorced|widow\w*|separated|cohabit\w+|civil partner\w*"
        r"|husband|wife|own-child|not-in-family",
        "nationality": r"citizen|permanent resident|foreign\w*|immigrant|visa holder|u\.?s\.?a?|uk|united"
        r"|america\w*|brit\w+|canad\w+|mexic\w+|brazil\w*|colombia\w*|cuba\w*|german\w*|france|french"
        r"|ital\w+|spain|spanish|portug\w+|poland|polish|romania\w*|ireland|irish|netherlands|dutch|swed\w+"
        r"|gree[ck]e?|russia\w*|ukrain\w+|turk\w+|syria\w*|iran\w*|iraq\w*|egypt\w*|morocc\w+|nigeria\w*"
        r"|kenya\w*|ghana\w*|somali\w*|indian?|pakistan\w*|bangladesh\w*|china|chinese|japan\w*|korea\w*"
        r"|vietnam\w*|philippines|filipino|australia\w*",
        "age": r"\d+ (?:years? old|(?:and|or) (?:older|younger))|^(?:under|over) 40$|^40 (?:and|or) over$"
        r"|boomers?|millennials?|gen(?:eration)? [xyz]|young|middle[- ]aged|elderly",
    }
)
_INITIALS = frozendict({"race": ("wb", "wbhainop"), "marital status": ("smd", "smdw")})
"""The one-letter codes that a column must have, and those that it may have."""
_UNINFORMATIVE_VALUE_PATTERN = re.compile(
    r"(?:others?|mixed|none|joint|x|u)$|unknown|prefer|declin|refus|undisclosed"
    r"|.*not (?:provided|stated|specified|disclosed|available|applicable)"
)
_BAND_PATTERN = re.compile(
    r"(?:[<>≤≥=]+|under|over)? ?\d\d? ?(?:(?:-|to) ?\d\d|\+|(?:and|or) \w+)?(?: years)?"
)


def classify_protected_column(encoder: ColumnEncoder) -> str | None:
    """Return the characteristic that the column of `encoder` appears to hold, such as "age", or None."""
    words = re.findall(r"[^\W\d]+", " ".join(split_column_name(encoder.name)))
    words = [*_split_compound(word) for word in words]
    return _classify_heading(encoder, words) or _classify_values(encoder, words)


def find_protected_inputs(graph: Graph) -> dict[str, str]:
    """Return the characteristic of each protected column among the features of a user's `graph`."""
    if graph.metadata.is_published:
        return {}
    encoders = (
        graph.encoding.encoders
        if graph.encoding
        else [ColumnEncoder(name=name, kind="number") for name in graph.feature_sources]
    )
    copies = {warning.column for warning in graph.metadata.warnings if warning.code == "group_copy"}
    characteristics = {
        encoder.name: classify_protected_column(encoder) or ("the group" if encoder.name in copies else None)
        for encoder in encoders
    }
    return {name: characteristic for name, characteristic in characteristics.items() if characteristic}


def _split_compound(word: str) -> list[str]:
    match = _COMPOUND_PATTERN.fullmatch(word)
    return list(filter(None, match.groups())) if match else [word]


def _has_object_word(words: list[str]) -> bool:
    return any(word in _OBJECT_WORDS or word.removesuffix("s") in _OBJECT_WORDS for word in words)


def _classify_heading(encoder: ColumnEncoder, words: list[str]) -> str | None:
    specific_words = [word for word in words if word not in _NEUTRAL_WORDS]
    for characteristic, pattern in _WHOLE_HEADING_PATTERNS.items():
        if re.fullmatch(pattern, " ".join(specific_words)):
            return characteristic
    if _AGE_THRESHOLD_PATTERN.fullmatch("".join(split_column_name(encoder.name))):
        return "age"
    is_quantity = encoder.kind == "number" and (encoder.deviation > MAX_CODE_DEVIATION or encoder.tail_scale)
    for characteristic, pattern in _HEADING_PATTERNS.items():
        for index, word in enumerate(words):
            if not re.fullmatch(pattern, word):
                continue
            if characteristic == "age":
                is_match = _is_age_of_person(encoder, words[:index], words[index + 1 :])
            else:
                # "race time" and "disability premium" are quantities, and "percent female" is a stand-in.
                is_match = len(specific_words) == 1 or not is_quantity or bool(_SHARE_WORDS & set(words))
            if is_match:
                return characteristic
    return None


def _is_age_of_person(encoder: ColumnEncoder, before: list[str], after: list[str]) -> bool:
    """Decide from the words `before` and `after` the word for age or, if they are unknown, from the range."""
    if _PERSON_WORDS.intersection(before[-1:]):
        return True
    if after and after[0] in ("at", "when", "on"):  # As in "age at loan origination".
        after = []
    qualifiers = [word for word in (*before, *after) if word not in _NEUTRAL_WORDS]
    if _PERSON_WORDS.intersection(after) or not qualifiers:
        return True
    if _has_object_word(qualifiers) or "weight" in qualifiers:
        return False
    if encoder.kind != "number" or not before:
        return True
    # Standardized values and codes have no range to test.
    centre, spread = encoder.median + encoder.mean, 1.5 * encoder.deviation
    return encoder.deviation < 2 or 12 <= centre - spread <= centre + spread <= 100


def _classify_values(encoder: ColumnEncoder, words: list[str]) -> str | None:
    heading = " ".join(words)
    is_about_object = _has_object_word(words)
    if encoder.kind == "date":
        is_event = is_about_object or _EVENT_PATTERN.search(heading)
        return "age" if not is_event and _has_birth_date_range(encoder) else None
    if encoder.kind != "category":
        return None
    shares = dict(zip(encoder.levels, encoder.shares, strict=True))
    reference_share = 1 - sum(encoder.shares) - encoder.blank_share
    shares = {
        key: shares.get(key, reference_share)
        for key in encoder.seen
        if not _UNINFORMATIVE_VALUE_PATTERN.match(key)
    }
    for characteristic, pattern in _VALUE_PATTERNS.items():
        # A negation is part of the term, so that "Hispanic" and "Not Hispanic" are two terms.
        regex = re.compile(rf"\b(?:(?:no[nt]?|never)[- ]?)?(?:{pattern})\b")
        terms = {key: match[0] for key in shares if (match := regex.search(key.replace("_", " ")))}
        is_covered = sum(map(shares.__getitem__, terms)) >= MIN_VALUE_COVERAGE * sum(shares.values())
        is_object_attribute = is_about_object and characteristic in ("race", "nationality")
        if is_covered and len(set(terms.values())) > 1 and not is_object_attribute:
            return characteristic
    for characteristic, (required, allowed) in _INITIALS.items():
        if set(required) <= shares.keys() <= set(allowed):
            return characteristic
    is_measure = is_about_object or _MEASURE_PATTERN.search(heading)
    return "age" if not is_measure and _are_age_bands(list(shares)) else None


def _has_birth_date_range(encoder: ColumnEncoder) -> bool:
    """Return whether the dates spread over decades, and nearly all are at least 16 years ago."""
    latest_year = 1970 + (encoder.median + encoder.mean + 1.5 * encoder.deviation) / DAYS_PER_YEAR
    return encoder.deviation > 5 * DAYS_PER_YEAR and latest_year < date.today().year - 16


def _are_age_bands(keys: list[str]) -> bool:
    """Return whether `keys` are bands, such as "18-24" and "65+", that span a working life."""
    if len(keys) < 3 or not all(_BAND_PATTERN.fullmatch(key) and not key.isdecimal() for key in keys):
        return False
    bounds = [int(bound) for key in keys for bound in re.findall(r"\d+", key)]
    return (15 <= min(bounds) <= 30 or 18 in bounds) and max(bounds) >= 50
