"""Coverage of the adjusted odds ratios' intervals: python -m benchmarks.adjusted [AUDITS]

Each file has 2,000 people, and about 40% of their groups are blank.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.tables import format_markdown_table
from faircore.audit import audit
from faircore.audit.results import Range

ROW_COUNT, JOB_COUNT = 2000, 10
TRUE_LOG_ODDS_RATIO = -0.5
"""The true log odds ratio, within jobs and among people with the same experience."""
NONRESPONSE_MODELS = {
    "At random": lambda table: 0.4,
    "By decision": lambda table: np.where(table.hired, 0.25, 0.5),
    "By decision and a control": lambda table: expit(0.1 - table.hired - 0.8 * table.experience),
    "By group": lambda table: np.where(table.group == "B", 0.55, 0.32),
}


def simulate_applicants(rng: np.random.Generator, has_experience_effect: bool) -> pd.DataFrame:
    """Simulate applicants, where group B has less experience and applies more often for selective jobs."""
    minority = rng.random(ROW_COUNT) < 0.35
    experience = rng.normal(size=ROW_COUNT) - 0.6 * minority
    job = rng.binomial(JOB_COUNT - 1, np.where(minority, 0.4, 0.55))
    probability = expit(
        0.25 * (job - 5) + TRUE_LOG_ODDS_RATIO * minority + (experience if has_experience_effect else 0)
    )
    group, hired = np.where(minority, "B", "A"), 1 * (rng.random(ROW_COUNT) < probability)
    return pd.DataFrame(
        {"group": group, "experience": experience, "job": [f"job {index}" for index in job], "hired": hired}
    )


def estimate_odds_ratio(name: str, rng: np.random.Generator, *, use_controls: bool) -> Range:
    table = simulate_applicants(rng, use_controls)
    table["group"] = table.group.mask(rng.random(ROW_COUNT) < NONRESPONSE_MODELS[name](table))
    adjustment = {"control": ["experience", "job"]} if use_controls else {"by": "job"}
    result = audit(table, decision="hired", group="group", reference="A", **adjustment)  # type: ignore[arg-type]
    return (result.adjusted if use_controls else result.across)[0].odds_ratio


def compute_row(name: str, audit_count: int) -> dict[str, str]:
    rng, cells = np.random.default_rng(0), {"Withholding": name}
    for title, use_controls in (("Controls", True), ("Strata", False)):
        ratios = [estimate_odds_ratio(name, rng, use_controls=use_controls) for _ in range(audit_count)]
        value, low, high = np.log(
            np.array([(ratio.value, ratio.low, ratio.high) for ratio in ratios], float)
        ).T
        cells[f"{title}: interval covers"] = (
            f"{np.mean((low <= TRUE_LOG_ODDS_RATIO) & (high >= TRUE_LOG_ODDS_RATIO)):.1%}"
        )
        cells[f"{title}: mean log odds ratio"] = f"{np.mean(value):.2f}"
    return cells


def main(audit_count: int = 300) -> None:
    print(format_markdown_table(compute_row(name, audit_count) for name in NONRESPONSE_MODELS))
    print(f"\n{audit_count:,} audits a cell. The true log odds ratio is {TRUE_LOG_ODDS_RATIO}.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
