"""The selection rate, and the score cutoff that attains it."""

import numpy as np

from faircore.data.visible import VisibleGraph
from faircore.formatting import format_percent

TIE_TOLERANCE = 1e-5
"""Scores this close may differ by rounding alone, so no cutoff falls between them."""
SELECTION_RATE_TOLERANCE = 0.01


def compute_base_rate(graph: VisibleGraph) -> float:
    """Return the share of training and validation labels that are favorable."""
    return float(graph.labels[np.r_[graph.train, graph.validation]].mean())


def compute_default_selection_rate(logits: np.ndarray, base_rate: float) -> float:
    """Return the share of positive `logits`, clipped so that the rarer decision is at least half as
    frequent as the rarer outcome."""
    min_count = np.ceil(len(logits) * min(base_rate, 1 - base_rate) / 2)
    return float(np.clip(np.sum(logits > 0), min_count, len(logits) - min_count) / len(logits))


def compute_cutoff(scores: np.ndarray, selection_rate: float) -> float:
    """Return the value that the share `selection_rate` of `scores` exceed, as nearly as ties allow."""
    sorted_scores = np.sort(scores)
    boundaries = np.flatnonzero(np.diff(sorted_scores) > TIE_TOLERANCE)
    if not len(boundaries):
        return float(sorted_scores[0] - 1 if selection_rate > 0.5 else sorted_scores[-1] + 1)
    last_rejected = boundaries[np.abs(boundaries + 1 - (1 - selection_rate) * len(scores)).argmin()]
    return float(sorted_scores[last_rejected : last_rejected + 2].mean())


def describe_ties(selection_rate: float | None, decisions: np.ndarray) -> list[str]:
    """Return a note if tied scores kept `decisions` from attaining `selection_rate`."""
    tolerance = max(SELECTION_RATE_TOLERANCE, 1 / len(decisions))
    if selection_rate is None or abs(decisions.mean() - selection_rate) <= tolerance:
        return []
    return [
        f"It selects {format_percent(decisions.mean())} of people in place of "
        f"{format_percent(selection_rate)}, because many have the same score, and people with the same "
        "score get the same decision."
    ]
