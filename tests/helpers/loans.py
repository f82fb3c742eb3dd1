"""A synthetic lending table whose score depends on a proxy for the group."""

import numpy as np
import pandas as pd


def build_loan_table(size=4000):
    """Simulate `size` applicants. Repayment depends only weakly on the area, but the score strongly.

    A score of 600 or more was approved.
    """
    rng = np.random.default_rng(0)
    is_south = rng.random(size) < 0.4
    income, savings, noise = rng.normal(size=(3, size))
    area = noise - 2 * is_south
    return pd.DataFrame(
        {
            "group": np.where(is_south, "South", "North"),
            "income": income.round(2),
            "savings": savings.round(2),
            "area": area.round(2),
            "score": (600 + 40 * (income + area)).round(),
            "repaid": np.where(2 * income + savings + 0.4 * area > rng.logistic(size=size), "yes", "no"),
        }
    )
