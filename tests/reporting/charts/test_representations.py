import numpy as np
import pytest
from scipy.spatial.distance import pdist

from faircore.reporting.charts.representations import MIN_BADGE_DISTANCE, compute_badge_positions


def test_coincident_badges_are_separated_and_an_isolated_one_is_not_moved():
    extent = np.array([20, 5])
    positions = compute_badge_positions(np.array([[3, 1]] * 12 + [[19, 4]]), extent)
    assert pdist(positions / extent).min() >= MIN_BADGE_DISTANCE - 1e-9
    assert positions[-1] == pytest.approx([19, 4])
