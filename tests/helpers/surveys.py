"""Applicants whose blanks follow the decision, and respondents who answer from the truth."""

import numpy as np
import pandas as pd

SURVEY_OPTIONS = {"id": "id", "group": "sex", "decision": "hired"}


def simulate_withholding(ratio=0.65, size=4000, seed=0):
    """Return the table with every group, and a copy in which refused women are blank three times as often."""
    rng = np.random.default_rng(seed)
    is_woman = rng.random(size) < 0.5
    is_hired = rng.random(size) < 0.4 * ratio**is_woman
    truth = pd.DataFrame(
        {
            "id": [f"{index:05}" for index in range(size)],
            "tenure": rng.integers(30, size=size),
            "site": rng.choice(["North", "South"], size),
            "hired": np.where(is_hired, "yes", "no"),
            "sex": np.where(is_woman, "Female", "Male"),
        }
    )
    return truth, truth.assign(
        sex=truth.sex.mask(rng.random(size) < np.where(is_woman & ~is_hired, 0.45, 0.15))
    )


def answer_list(people, truth):
    """Fill the group columns of a list of people to ask."""
    return people[["id"]].merge(truth[people.columns], how="left")


def compute_true_gap(truth, gap):
    rates = (truth.hired == "yes").groupby(truth[gap.by]).mean()
    return rates[gap.group] - rates[gap.reference]
