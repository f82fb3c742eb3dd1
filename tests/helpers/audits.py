"""Tables of decisions with known counts, and shortcuts to audit them."""

import numpy as np
import pandas as pd

from faircore.audit import audit
from faircore.stats.intervals import compute_newcombe_interval


def build_decision_table(*groups):
    """Build a table from (group, selected_count, row_count) triples. A group of None is missing."""
    rows = [
        (name, "yes" if index < selected_count else "no")
        for name, selected_count, row_count in groups
        for index in range(row_count)
    ]
    return pd.DataFrame(rows, columns=["group", "hired"])


def audit_table(table, **options):
    """Audit the column "hired" by the column "group", unless `options` name others."""
    return audit(table, **{"decision": "hired", "group": "group"} | options)


def audit_counts(*groups, **options):
    """Audit `build_decision_table(*groups)`."""
    return audit_table(build_decision_table(*groups), **options)


def simulate_applicants(size=3000, seed=0):
    """Simulate hiring with an impact ratio near 0.6 for South. `district` is a proxy, and `noise` is not."""
    rng = np.random.default_rng(seed)
    is_south = rng.random(size) < 0.4
    merit = rng.normal(size=size)
    score = merit + rng.normal(0, 0.5, size) - 0.6 * is_south
    return pd.DataFrame(
        {
            "person": [f"person-{index:05}" for index in range(size)],
            "group": np.where(is_south, "South", "North"),
            "district": (rng.normal(size=size) + 2 * is_south).round(2),
            "noise": rng.normal(size=size).round(2),
            "score": score.round(3),
            "hired": np.where(score > 0, "yes", "no"),
            "performed": np.where(merit + rng.normal(0, 0.5, size) > 0, "good", "poor"),
        }
    )


def mask_groups_randomly(table, probability, seed=1):
    """Return `table` with each group missing with `probability`, a scalar or one value per row."""
    return table.assign(group=table.group.mask(np.random.default_rng(seed).random(len(table)) < probability))


def compute_gap_interval(estimate):
    """Return the interval that an audit gives for group 1's estimated rate minus group 0's."""
    return compute_newcombe_interval(*estimate.compute_effective_rates(1, 0))
