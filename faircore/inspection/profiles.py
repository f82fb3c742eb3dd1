"""The features in which a subset of rows differs from all rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from faircore.stats.multiple_testing import compute_critical_value

MIN_EFFECT_SIZE = 0.3
"""The smallest difference of means that is reported, in standard deviations."""
MAX_FEATURES = 4
MAX_SAMPLE_ROWS = 2000


class FeatureProfile(NamedTuple):
    """The features whose mean in a subset is notably higher or lower than overall, by decreasing effect."""

    higher: list[str]
    lower: list[str]


def compute_feature_profile(
    features: np.ndarray, row_indices: np.ndarray, feature_names: Sequence[str]
) -> FeatureProfile | None:
    """Compare `features[row_indices]` with all of `features`. Return None if `row_indices` is empty."""
    if not len(row_indices):
        return None
    population, subset = _sample_rows(features), features[_sample_rows(row_indices)]
    deviations = population.std(axis=0)
    effects = (subset.mean(axis=0) - population.mean(axis=0)) / np.where(deviations > 0, deviations, np.inf)
    # A two-sided z-test, with the Bonferroni correction over all features.
    threshold = max(MIN_EFFECT_SIZE, compute_critical_value(len(effects)) / np.sqrt(len(subset)))
    largest = np.argsort(-np.abs(effects))[:MAX_FEATURES]
    return FeatureProfile(
        [feature_names[index] for index in largest if effects[index] >= threshold],
        [feature_names[index] for index in largest if effects[index] <= -threshold],
    )


def _sample_rows(rows: np.ndarray) -> np.ndarray:
    return rows[:: 1 + len(rows) // MAX_SAMPLE_ROWS]
