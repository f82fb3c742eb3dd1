"""Simulated tables whose plain counts misstate the true ratio of group B's selection rate to group A's.

Each function takes that ratio, and returns a table with the keywords of `audit` that a user would give.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

ROW_COUNT, SELECTION_RATE = 4000, 0.4
MAX_UNDECIDED_SHARE = 0.4
UNRECORDED_SHARE = 0.4
ROWS_PER_PERSON = 5
JOB_COUNT, JOB_RATE_SPREAD = 80, 0.3
AREA_COUNT, MAX_AREA_EFFECT = 200, 0.8

type SimulatedTable = tuple[pd.DataFrame, dict[str, Any]]


def simulate_undecided_statuses(ratio: float, rng: np.random.Generator) -> SimulatedTable:
    """Each group has its own share of applications that ended without a decision."""
    is_b = rng.random(ROW_COUNT) < 0.5
    table, options = _build_table(is_b, SELECTION_RATE * ratio**is_b, rng.random(ROW_COUNT))
    is_undecided = rng.random(ROW_COUNT) < rng.uniform(0, MAX_UNDECIDED_SHARE, 2)[is_b.astype(int)]
    statuses = np.where(table.pop("hired"), "Hired", "Rejected")
    table["status"] = np.where(is_undecided, rng.choice(["Withdrew", "Position closed"], ROW_COUNT), statuses)
    return table, options | {"decision": "status", "selected": "Hired"}


def simulate_unrecorded_site(ratio: float, rng: np.random.Generator) -> SimulatedTable:
    """One of two sites records nobody's group. The whole gap is at one site, drawn at random."""
    is_b, is_unrecorded = rng.random(ROW_COUNT) < 0.5, rng.random(ROW_COUNT) < UNRECORDED_SHARE
    has_gap = is_unrecorded == (rng.random() < 0.5)
    site_ratio = 1 - (1 - ratio) / has_gap.mean()
    table, options = _build_table(
        is_b, SELECTION_RATE * site_ratio ** (is_b & has_gap), rng.random(ROW_COUNT)
    )
    sites = np.where(is_unrecorded, "South", "North")
    return table.assign(group=table.group.mask(is_unrecorded), site=sites), options


def simulate_unnamed_id(ratio: float, rng: np.random.Generator) -> SimulatedTable:
    """Each person has several rows, most with the same decision, and the id column is not given as `id`."""
    person_count = ROW_COUNT // ROWS_PER_PERSON
    persons = rng.permutation(ROW_COUNT) % person_count
    is_b = (rng.random(person_count) < 0.5)[persons]
    draws = np.where(rng.random(ROW_COUNT) < 0.2, rng.random(ROW_COUNT), rng.random(person_count)[persons])
    table, options = _build_table(is_b, SELECTION_RATE * ratio**is_b, draws)
    return table.assign(employee_id=10_000 + persons), options


def simulate_job_codes(ratio: float, rng: np.random.Generator) -> SimulatedTable:
    """The ratio holds within each job, and B applies for easier jobs so that the pooled rates are equal."""
    is_b, offsets = rng.random(ROW_COUNT) < 0.5, np.linspace(-1, 1, JOB_COUNT)
    tilt = SELECTION_RATE * (1 - ratio) / (1 + ratio) / (JOB_RATE_SPREAD * np.mean(offsets**2))
    a_jobs, b_jobs = (
        rng.choice(JOB_COUNT, ROW_COUNT, p=(1 + sign * tilt * offsets) / JOB_COUNT) for sign in (-1, 1)
    )
    jobs = np.where(is_b, b_jobs, a_jobs)
    probabilities = (SELECTION_RATE + JOB_RATE_SPREAD * offsets[jobs]) * ratio**is_b
    table, options = _build_table(is_b, probabilities, rng.random(ROW_COUNT))
    return table.assign(job_code=100 + rng.permutation(JOB_COUNT)[jobs]), options


def simulate_area_shares(ratio: float, rng: np.random.Generator) -> SimulatedTable:
    """No group is recorded, only B's share of each area, with which everyone's selection rate also varies."""
    shares = rng.beta(1, 1.5, AREA_COUNT).round(3)[rng.integers(AREA_COUNT, size=ROW_COUNT)]
    is_b = rng.random(ROW_COUNT) < shares
    area_effects = 1 + rng.uniform(-MAX_AREA_EFFECT, MAX_AREA_EFFECT) * (shares - 0.5)
    area_effects /= np.where(is_b, area_effects[is_b].mean(), area_effects[~is_b].mean())
    table, _ = _build_table(is_b, SELECTION_RATE * ratio**is_b * area_effects, rng.random(ROW_COUNT))
    table = table.drop(columns="group").assign(tract_minority_share=shares)
    return table, {"decision": "hired", "chances": {"B": "tract_minority_share"}}


SIMULATORS: frozendict[str, Callable[[float, np.random.Generator], SimulatedTable]] = frozendict(
    {
        "Undecided statuses": simulate_undecided_statuses,
        "An unrecorded site": simulate_unrecorded_site,
        "An unnamed id": simulate_unnamed_id,
        "80 numeric job codes": simulate_job_codes,
        "Area-only clues": simulate_area_shares,
    }
)


def _build_table(is_b: np.ndarray, probabilities: np.ndarray, draws: np.ndarray) -> SimulatedTable:
    table = pd.DataFrame({"group": np.where(is_b, "B", "A"), "hired": 1 * (draws < probabilities)})
    return table, {"decision": "hired", "group": "group"}
