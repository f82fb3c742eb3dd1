"""The findings of model inspection: inferred groups, feature profiles, channels and prototypes."""

from bisect import bisect
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from faircore.formatting import format_auc, format_percent, join_with_and
from faircore.inspection.groups import STRONG_AUC, WEAK_AUC, GroupInference
from faircore.inspection.profiles import FeatureProfile
from faircore.inspection.representations import ChannelMetrics, ProbeComparison, ProbeTargets
from faircore.stats.classification import compute_auc
from faircore.stats.contingency import divide_or_nan

type Tone = Literal["adverse", "uncertain", "clear", "neutral"]

MIN_RELIABLE_ROW_COUNT = 150
"""With fewer rows, sampling error alone can move a probe's AUC by 0.1."""
MIN_SHARE_RANGE = 0.05
_READABILITY_VERDICTS: tuple[tuple[str, Tone], ...] = (
    ("Hard to read", "clear"),
    ("Partly readable", "uncertain"),
    ("Still readable", "adverse"),
)
READABILITY_DEFINITION = (
    "How well a probe tells groups apart from the model's inner values, from 0.5 (a coin toss) to 1. "
    "Boosted trees are a second probe, which no model was trained against."
)
_USAGE_NOTE = "Use it to compare whole groups, never to label a person"


class InspectionFinding(NamedTuple):
    """The opening of an inspection page, in the order of the dashboard's `render_finding`."""

    headline: str
    badge: str
    tone: Tone
    note: str = ""


def describe_group_inference(inference: GroupInference, subject: str) -> InspectionFinding:
    """State how well `subject` (such as a method's title) inferred groups, and how they may be used."""
    if inference.auc is None:
        note = f"{_USAGE_NOTE}."
        if inference.are_clusters:
            note = "Its clusters may not be demographic, so nobody can know whose gap was closed."
        headline = f"{subject} inferred groups, but too few people have a recorded group to check them."
        return InspectionFinding(headline, "Unchecked", "uncertain", note)
    quality = "well" if inference.auc >= STRONG_AUC else "only roughly"
    headline = (
        f"{subject} can tell groups apart "
        f"{'little better than a coin toss' if inference.is_near_chance else quality}: the group AUC is "
        f"{format_auc(inference.auc)}, checked on {len(inference.evaluation_indices):,} people."
    )
    if inference.is_near_chance:
        return InspectionFinding(headline, "Unreliable", "adverse", "Do not rely on these groups.")
    recalls = divide_or_nan(np.diag(inference.confusion_matrix), inference.confusion_matrix.sum(axis=1))
    worst_group = int(np.nanargmin(recalls))
    errors = f": it mislabels {format_percent(1 - recalls[worst_group])} of {inference.names[worst_group]}"
    note = f"{_USAGE_NOTE}{errors if recalls[worst_group] < 0.995 else ''}."
    if inference.are_clusters:
        note = "It saw no groups, so only this check shows whose gap it closed."
    if inference.auc >= STRONG_AUC:
        return InspectionFinding(headline, "Strong", "clear", note)
    return InspectionFinding(headline, "Rough", "uncertain", note)


def format_group_share_rows(inference: GroupInference) -> list[dict[str, str]]:
    """Return each group's inferred share and, if there are evaluation rows, its recorded share and AUC."""
    shares = inference.membership.mean(axis=0, dtype=float)
    rows = [
        {"Group": name, "Everyone, by the chances": format_percent(share, 1)}
        for name, share in zip(inference.names, shares, strict=True)
    ]
    if len(inference.evaluation_indices):
        for group, row in enumerate(rows):
            probabilities = inference.membership[inference.evaluation_indices, group]
            is_member = inference.evaluation_groups == group
            row["People checked, by the chances"] = format_percent(probabilities.mean(dtype=float), 1)
            row["People checked, on record"] = format_percent(is_member.mean(), 1)
            row["Group AUC"] = format_auc(compute_auc(probabilities, is_member))
    return rows


def describe_feature_profile(profile: FeatureProfile | None) -> str:
    """List the features of `profile`, such as "Higher: income. Lower: debt."."""
    if profile is None:
        return "Nobody."
    names_by_direction = {"Higher": profile.higher, "Lower": profile.lower}
    sentences = [
        f"{direction}: {join_with_and(names)}." for direction, names in names_by_direction.items() if names
    ]
    return " ".join(sentences) or "No column stands out."


def format_target_noun(targets: ProbeTargets) -> str:
    """Return the noun for the target of the group probe."""
    return "inferred group" if targets.is_inferred else "group"


def describe_within_group_shares(metrics: ChannelMetrics) -> str:
    """State which channels put the most and the least weight on edges within a group."""
    shares = metrics.within_group_weight_shares
    if np.ptp(shares) < MIN_SHARE_RANGE:
        return "The channels use them about alike."
    return f"Channel {shares.argmax() + 1} leans on them most, and channel {shares.argmin() + 1} least."


def describe_readability(
    stage: str, probes: ProbeComparison, targets: ProbeTargets, attribution: Mapping[str, float]
) -> InspectionFinding:
    """State how well probes read the group before and after a `stage`, such as "DFGR's prototypes".

    The verdict follows the strongest probe. `attribution` is the run's, and may be empty.
    """
    if probes.before.group is None or probes.after.group is None:
        return InspectionFinding(
            f"Too few test people share a group to probe {stage}.", "Unchecked", "neutral"
        )
    max_auc = max(probes.after.group, probes.boosted_auc or 0)
    badge, tone = _READABILITY_VERDICTS[bisect((WEAK_AUC, STRONG_AUC), max_auc)]
    if len(targets.groups) < MIN_RELIABLE_ROW_COUNT:
        badge, tone = f"Only {len(targets.groups)} test people", "uncertain"
    note = f"Boosted trees read {format_auc(probes.boosted_auc)}."
    if attribution.get("message_passing", 0) > 0.001:
        note += f" Without links, {attribution['same_without_links']:.1%} of decisions are the same."
    headline = (
        f"Through {stage}, the {format_target_noun(targets)}'s readability goes from "
        f"{format_auc(probes.before.group)} to {format_auc(probes.after.group)}, where 0.5 is a coin toss."
    )
    return InspectionFinding(headline, badge, tone, note)
