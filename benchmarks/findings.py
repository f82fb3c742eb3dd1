"""How often simulated audits reach each verdict: python -m benchmarks.findings [AUDITS [SETTING...]]

Every audit runs the whole engine, group model included. In the first table, no column predicts the group.
The second has the misleading tables of `misleading_tables`, read by the public `audit` with its defaults.
"""

import sys
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from benchmarks.misleading_tables import SIMULATORS
from benchmarks.tables import format_markdown_table
from faircore.audit import audit as audit_table
from faircore.audit.inputs import AuditInput
from faircore.audit.options import AuditOptions
from faircore.audit.results import FLAGGED_VERDICTS, Audit, QuestionError
from faircore.data.graph import Graph, GraphMetadata
from faircore.data.table import Table
from faircore.reporting.auditing import audit_decisions
from faircore.stats.contingency import UNKNOWN

SELECTION_RATIOS = {"none": 1.0, "inside": 0.81, "past": 0.79, "real": 0.65}
REFUSAL_RATIOS = {"none": 1.0, "inside": 1.48, "past": 1.52, "real": 2.0}
"""The last group's true rate over the others': no gap, either side of the limit, and a clear gap."""
BASE_MISSING_RATE, TRIPLED_MISSING_RATE = 0.15, 0.45


@dataclass(frozen=True)
class Setting:
    """`missing_rates` is for the other groups' refused and selected, then for the last group's."""

    person_count: int = 4000
    shares: tuple[float, ...] = (0.5, 0.5)
    rate: float = 0.4
    missing_rates: tuple[float, float, float, float] = (0, 0, 0, 0)
    rows_per_person: int = 1
    strata: int = 0


RANDOM_MISSING_RATES = (0.4,) * 4
SETTINGS = {
    "Complete": Setting(),
    "Complete, 200 people": Setting(200),
    "Eight groups, 40% blank": Setting(shares=(1 / 8,) * 8, missing_rates=RANDOM_MISSING_RATES),
    "40% blank at random": Setting(missing_rates=RANDOM_MISSING_RATES),
    "The same, 600 people": Setting(600, missing_rates=RANDOM_MISSING_RATES),
    "One group withholds": Setting(
        missing_rates=(BASE_MISSING_RATE, BASE_MISSING_RATE, TRIPLED_MISSING_RATE, TRIPLED_MISSING_RATE)
    ),
    "The refused withhold": Setting(
        missing_rates=(TRIPLED_MISSING_RATE, BASE_MISSING_RATE, TRIPLED_MISSING_RATE, BASE_MISSING_RATE)
    ),
    "One group's refused withhold": Setting(
        missing_rates=(BASE_MISSING_RATE, BASE_MISSING_RATE, TRIPLED_MISSING_RATE, BASE_MISSING_RATE)
    ),
    "One group's selected withhold": Setting(
        missing_rates=(BASE_MISSING_RATE, BASE_MISSING_RATE, BASE_MISSING_RATE, TRIPLED_MISSING_RATE)
    ),
    "The other's refused withhold": Setting(
        missing_rates=(TRIPLED_MISSING_RATE, BASE_MISSING_RATE, BASE_MISSING_RATE, BASE_MISSING_RATE)
    ),
    "A tenth's refused withhold": Setting(shares=(0.9, 0.1), missing_rates=(0.1, 0.1, 0.3, 0.1)),
    "Five rows a person": Setting(800, missing_rates=(0.2,) * 4, rows_per_person=5),
    "50 strata, 40% blank": Setting(missing_rates=RANDOM_MISSING_RATES, strata=50),
    "2% selected": Setting(20_000, rate=0.02, missing_rates=(0.2,) * 4),
    "97% selected": Setting(20_000, rate=0.97, missing_rates=(0.2,) * 4),
}


def get_ratio(setting: Setting, gap_size: str) -> float:
    """Return the true ratio of the rarer decision."""
    return (REFUSAL_RATIOS if setting.rate > 0.5 else SELECTION_RATIOS)[gap_size]


def simulate_input(setting: Setting, ratio: float, rng: np.random.Generator) -> AuditInput:
    """Simulate one file. A person with several rows gets the same decision in most of them."""
    group_count, size = len(setting.shares), setting.person_count
    groups = rng.choice(group_count, size, p=setting.shares)
    is_last_group = groups == group_count - 1
    strata = rng.integers(max(setting.strata, 1), size=size)
    if setting.rate > 0.5:
        probability = 1 - (1 - setting.rate) * np.where(is_last_group, ratio, 1)
    else:
        probability = setting.rate * np.where(is_last_group, ratio, 1)
        probability = (
            probability * np.linspace(0.5, 1.5, setting.strata)[strata] if setting.strata else probability
        )
    persons = np.repeat(np.arange(size), setting.rows_per_person)
    is_redrawn = rng.random(len(persons)) < 0.2
    decisions = (
        np.where(is_redrawn, rng.random(len(persons)), rng.random(size)[persons]) < probability[persons]
    )
    is_missing = rng.random(size)[persons] < np.take(
        setting.missing_rates, 2 * is_last_group[persons] + decisions
    )
    has_repeated_ids = setting.rows_per_person > 1
    graph = Graph(
        features=np.empty((len(persons), 0), np.float32),
        edges=np.empty((2, 0), np.int32),
        labels=np.full(len(persons), UNKNOWN, np.int8),
        groups=np.where(is_missing, UNKNOWN, groups[persons]).astype(np.int16),
        group_names=tuple("ABCDEFGH"[:group_count]),
        ids=persons.astype(str) if has_repeated_ids else persons,
        feature_names=(),
        feature_sources=(),
        metadata=GraphMetadata(name="simulated", group_column="group"),
        has_repeated_ids=has_repeated_ids,
        table=Table("simulated", ("job",), (pa.chunked_array([strata[persons]]),))
        if setting.strata
        else None,
    )
    return AuditInput(
        graph, decisions, np.arange(len(persons)), column="decision", true_groups=groups[persons]
    )


def simulate_audits(setting: Setting, gap_size: str, audit_count: int) -> list[Audit]:
    rng, options = np.random.default_rng(0), AuditOptions(by=("job",) if setting.strata else ())
    ratio = get_ratio(setting, gap_size)
    return [audit_decisions(simulate_input(setting, ratio, rng), options) for _ in range(audit_count)]


def is_flagged_by_intervals(audit: Audit) -> bool:
    """Return whether any gap has both its complete-case and its AIPW interval below the limit."""
    ends = [(gap.recorded.ratio.high, gap.estimated.ratio.high) for gap in audit.gaps]
    return any(all(end is not None and end < audit.limit for end in both) for both in ends)


def compute_row(name: str, audit_count: int) -> dict[str, object]:
    audits = {
        gap_size: simulate_audits(SETTINGS[name], gap_size, audit_count) for gap_size in SELECTION_RATIOS
    }
    shares = {
        "No gap: flagged": [audit.flagged for audit in audits["none"]],
        "Just inside: `beyond`": [audit.verdict == "beyond" for audit in audits["inside"]],
        "Just past: `within`": [audit.verdict == "within" for audit in audits["past"]],
        "No gap: `within`": [audit.verdict == "within" for audit in audits["none"]],
        "Clear gap: flagged": [audit.flagged for audit in audits["real"]],
        "By intervals alone": list(map(is_flagged_by_intervals, audits["real"])),
    }
    return {"Setting": name} | {title: f"{np.mean(flags):.1%}" for title, flags in shares.items()}


def audit_misleading_table(name: str, ratio: float, rng: np.random.Generator) -> str:
    """Return the verdict on one simulated table, or "question" if the audit asks one."""
    table, options = SIMULATORS[name](ratio, rng)
    try:
        return audit_table(table, **options).verdict
    except QuestionError:
        return "question"


def compute_misleading_row(name: str, audit_count: int) -> dict[str, object]:
    rng = np.random.default_rng(0)
    verdicts = {
        gap_size: np.array([audit_misleading_table(name, ratio, rng) for _ in range(audit_count)])
        for gap_size, ratio in SELECTION_RATIOS.items()
    }
    shares = {
        "No gap: flagged": np.isin(verdicts["none"], FLAGGED_VERDICTS),
        "Just inside: `beyond`": verdicts["inside"] == "beyond",
        "Just past: `within`": verdicts["past"] == "within",
        "Clear gap: `within`": verdicts["real"] == "within",
        "No gap: `within`": verdicts["none"] == "within",
        "Clear gap: flagged": np.isin(verdicts["real"], FLAGGED_VERDICTS),
        "Any: question": np.concatenate(list(verdicts.values())) == "question",
    }
    return {"Setting": name} | {title: f"{np.mean(flags):.1%}" for title, flags in shares.items()}


def main(audit_count: int, name_filters: list[str]) -> None:
    for settings, compute in ((SETTINGS, compute_row), (SIMULATORS, compute_misleading_row)):
        if names := [name for name in settings if any(word in name for word in name_filters or [""])]:
            print(format_markdown_table(compute(name, audit_count) for name in names), end="\n\n")
    print(f"{audit_count:,} audits a cell.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200, sys.argv[2:])
