"""One-sentence definitions of the technical terms that pages and reports use."""

import re

from faircore.formatting import capitalize_first

_AUDIT_TERMS = {
    "outcome AUC": "How well a model's score ranks people by their real outcome: 0.5 is a coin toss.",
    "group AUC": "How well a method tells the groups apart: 0.5 is a coin toss and 1 is perfect.",
    "selection rate": "The share of people who get the favourable decision.",
    "reference": "The group that the others are compared with. Unless one is chosen, it is the one that "
    "fares best.",
    "impact ratio": "A group's selection rate divided by the reference group's. 1 is no gap, and 0.5 is half "
    "as often. The US four-fifths rule looks for a ratio under 0.8.",
    "refusal ratio": "A group's share of refusals divided by the reference group's. It shows a gap that the "
    "impact ratio hides when most people are approved. Its usual limit of 1.5 comes from no law.",
    "statistically significant": "Too large to be chance, allowing for the number of comparisons and for "
    "unknown groups. A verdict is firm when the whole 95% interval is on one side of the limit, and "
    "the unknown groups cannot overturn it.",
    "false positive rate": "The share who got the positive decision, among those whose real outcome was "
    "negative. Its ratio is the group's rate divided by the reference group's.",
    "false negative rate": "The share who got the negative decision, among those whose real outcome was "
    "positive. Its ratio is the group's rate divided by the reference group's.",
    "unknown groups": "People whose group is blank. Where one decision has more of them than the other, a "
    "verdict must hold even if all the extra ones belong to one group.",
    "interval": "The range given with a figure: the values that fit the data, allowing for chance.",
    "standard deviations": "How far a gap is from none, in units of chance. US courts take two or three as "
    "more than chance.",
    "Fisher's p": "How often chance alone would give a gap this large. Under 0.05 is the usual line.",
    "shortfall": "How many more people of a group would have been selected at the reference group's rate.",
    "noise floor": "The gap that luck alone shows on average in this many people. Luck often exceeds it.",
    "odds ratio": "One group's odds of the favourable decision over another's. 1 is no gap. It lies further "
    "from 1 than the ratio of their rates.",
    "Mantel–Haenszel": "A standard way to combine comparisons made within each job, site or period.",
    "Breslow–Day": "A test of whether a gap differs from one job, site or period to another.",
    "equal opportunity": "Comparing selection rates among only the people whose real outcome was favourable.",
    "calibration": "Whether people with the same score turn out well equally often in each group.",
    "AUC": "How well a score tells two kinds of people apart: 0.5 is a coin toss and 1 is perfect.",
}
_MODEL_TERMS = {
    "accuracy": "The share of people whose outcome the model gets right.",
    "balanced accuracy": "Accuracy with both outcomes counted equally. One answer for everyone scores 50%.",
    "F1": "A blend of how many deserving people are found and how many of those chosen are deserving.",
    "parity gap": "The highest group's share of favourable decisions minus the lowest group's, "
    "in percentage points.",
    "equal opportunity gap": "The gap between groups in favourable decisions, counting only people whose "
    "real outcome was favourable.",
    "frontier": "The models that no other model beats on both accuracy and gap.",
    "test people": "People kept out of training, on whom the figures are measured.",
    "validation people": "People set aside for choosing between models, so that the test stays honest.",
    "repeat": "The same training on a fresh random split of the people (a seed).",
    "strength": "How hard a method pushes for a small gap.",
}
_INSPECTION_TERMS = {
    "probe": "A fresh, simple model that tries to read something from a model's inner values, scored on "
    "people it has not seen.",
    "channel": "One of the separate strands in which fairGNN-WOD describes each person.",
    "mask": "A filter that fairGNN-WOD puts on the channel that holds the group.",
    "prototype": "A typical person learnt by DFGR. Everyone is described as a mix of prototypes.",
    "UMAP": "A flat map that puts people close together when the model sees them as alike. "
    "Its axes mean nothing.",
}
GLOSSARY = frozendict(_AUDIT_TERMS | _MODEL_TERMS | _INSPECTION_TERMS)


def find_glossary_terms(*sentences: str) -> dict[str, str]:
    """Return the definition of each audit or model term that occurs in `sentences`, in alphabetical order."""
    text = " ".join(sentences)
    return {
        capitalize_first(term): GLOSSARY[term]
        for term in sorted(_AUDIT_TERMS | _MODEL_TERMS, key=str.lower)
        if re.search(rf"\b{term}s?\b", text, re.IGNORECASE)
    }
