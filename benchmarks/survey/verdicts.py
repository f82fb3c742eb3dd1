"""Verdicts after a survey, and its plan: python -m benchmarks.survey.verdicts [AUDITS [SETTING...]]

Every audit runs the whole engine, on the simulations of `benchmarks.findings`.
"""

import sys
from copy import replace
from dataclasses import dataclass
from typing import Literal

import numpy as np

from benchmarks.findings import SELECTION_RATIOS, SETTINGS, Setting, get_ratio, simulate_input
from benchmarks.survey.respondents import NO_DECLINES, DeclineRates, answer_survey
from benchmarks.tables import format_markdown_table
from faircore.audit.inputs import AuditInput
from faircore.audit.options import AuditOptions
from faircore.audit.results import Audit
from faircore.reporting.auditing import audit_decisions
from faircore.stats.contingency import UNKNOWN
from faircore.stats.proxies import GroupProxies
from faircore.survey.planning import SurveyPlan, SurveyPlanner

ANSWER_COUNT = 300
PLAN_RATIO_RANGE = 0.5, 1.1
HINT_SHIFT = 2.5
"""The distance between the groups in a column that hints at them, in standard deviations."""


@dataclass(frozen=True)
class Scenario:
    """`hint` is a column that is "right" about the missing rows or "wrong" about them, or an "area" share."""

    setting: Setting
    decline_rates: DeclineRates = NO_DECLINES
    hint: Literal["right", "wrong", "area"] | None = None


REFUSED, ONE_GROUP = SETTINGS["The refused withhold"], SETTINGS["One group's refused withhold"]
UNRECORDED = Setting(missing_rates=(1, 1, 1, 1))
SCENARIOS = {
    "The refused withhold": Scenario(REFUSED),
    "One group's refused withhold": Scenario(ONE_GROUP),
    "A tenth's refused withhold": Scenario(SETTINGS["A tenth's refused withhold"]),
    "Withholding cancels out": Scenario(Setting(missing_rates=(0.15, 0.45, 0.45, 0.15))),
    "The group model is right": Scenario(ONE_GROUP, hint="right"),
    "The group model is wrong": Scenario(ONE_GROUP, hint="wrong"),
    "30% decline at random": Scenario(REFUSED, (0.3,) * 4),
    "30% decline, one group's refused twice as often": Scenario(REFUSED, (0.21, 0.21, 0.42, 0.21)),
    "30% decline, the same people as withhold": Scenario(ONE_GROUP, (0.15, 0.15, 0.42, 0.15)),
    "The same, with a right group model": Scenario(ONE_GROUP, (0.15, 0.15, 0.42, 0.15), hint="right"),
    "Eight groups, 40% blank": Scenario(SETTINGS["Eight groups, 40% blank"]),
    "Five rows a person": Scenario(replace(ONE_GROUP, person_count=2000, rows_per_person=5)),
    "97% selected, the refused withhold": Scenario(replace(REFUSED, person_count=20_000, rate=0.97)),
    "Nothing recorded": Scenario(UNRECORDED),
    "Area-only clues": Scenario(UNRECORDED, hint="area"),
}


def simulate_scenario(scenario: Scenario, ratio: float, rng: np.random.Generator) -> AuditInput:
    audit_input = simulate_input(scenario.setting, ratio, rng)
    graph, groups = audit_input.graph, audit_input.true_groups
    assert groups is not None
    if scenario.hint == "area":
        # Given the group, this is the posterior of an area's share under a uniform prior.
        shares = rng.beta(1 + groups, 2 - groups).astype(np.float32)
        graph = replace(graph, proxies=GroupProxies(np.column_stack([1 - shares, shares])))
    elif scenario.hint:
        signs = np.where((graph.groups == UNKNOWN) & (scenario.hint == "wrong"), -1, 1)
        column = rng.normal(signs * HINT_SHIFT * (groups - 0.5)).astype(np.float32)
        graph = replace(graph, features=column[:, None], feature_names=("hint",), feature_sources=("hint",))
    return replace(audit_input, graph=graph)


def run_survey(
    scenario: Scenario, ratio: float, rng: np.random.Generator, answer_count: int | None = None
) -> tuple[Audit, SurveyPlan]:
    """Return the audit after about `answer_count` answers, or after the recommended survey, and the plan."""
    audit_input, options = simulate_scenario(scenario, ratio, rng), AuditOptions()
    planner = SurveyPlanner.from_input(replace(audit_input, true_groups=None), options)
    plan = planner.compute_plan(0.7 if any(scenario.decline_rates) else 1)
    size = round(answer_count / plan.response_rate) if answer_count else plan.recommended_size
    survey = planner.draw_wave(size, int(rng.integers(2**31)))
    return audit_decisions(answer_survey(audit_input, survey, rng, scenario.decline_rates), options), plan


def is_covered(audit: Audit, setting: Setting, ratio: float) -> bool:
    """Return whether every `estimated` interval of a selection rate holds the simulation's true gap."""
    last_rate = 1 - (1 - setting.rate) * ratio if setting.rate > 0.5 else setting.rate * ratio
    rates = {row.name: setting.rate for row in audit.groups} | {audit.groups[-1].name: last_rate}
    bounds = np.array([(gap.estimated.low, gap.estimated.high) for gap in audit.gaps], float)
    true_gaps = np.array([rates[gap.group] - rates[gap.reference] for gap in audit.gaps])
    return bool(np.all((bounds[:, 0] <= true_gaps) & (true_gaps <= bounds[:, 1])))


def compute_row(name: str, audit_count: int) -> dict[str, object]:
    scenario, rng = SCENARIOS[name], np.random.default_rng(0)
    ratios = {gap_size: get_ratio(scenario.setting, gap_size) for gap_size in SELECTION_RATIOS}
    audits = {
        size: [run_survey(scenario, ratio, rng, ANSWER_COUNT)[0] for _ in range(audit_count)]
        for size, ratio in ratios.items()
    }
    shares = {
        "Clear gap: flagged": [audit.flagged for audit in audits["real"]],
        "No gap: `within`": [audit.verdict == "within" for audit in audits["none"]],
        "No gap: flagged": [audit.flagged for audit in audits["none"]],
        "Just inside: `beyond`": [audit.verdict == "beyond" for audit in audits["inside"]],
        "Just past: `within`": [audit.verdict == "within" for audit in audits["past"]],
        "Covered": [
            is_covered(audit, scenario.setting, ratios[size]) for size in audits for audit in audits[size]
        ],
    }
    return {"Setting": name} | {title: f"{np.mean(flags):.1%}" for title, flags in shares.items()}


def compute_plan_row(name: str, audit_count: int) -> dict[str, object]:
    """Compare the planned and the actual share of settled verdicts, at ratios in `PLAN_RATIO_RANGE`."""
    scenario, rng = SCENARIOS[name], np.random.default_rng(1)
    results = [run_survey(scenario, ratio, rng) for ratio in rng.uniform(*PLAN_RATIO_RANGE, audit_count)]
    return {
        "Setting": name,
        "Median number asked": f"{np.median([plan.recommended_size for _, plan in results]):,.0f}",
        "Planned": f"{np.mean([plan.chances[plan.recommended_size] for _, plan in results]):.0%}",
        "Settled": f"{np.mean([audit.verdict != 'cannot_tell' for audit, _ in results]):.0%}",
    }


def main(audit_count: int, name_filters: list[str]) -> None:
    names = [name for name in SCENARIOS if any(word in name for word in name_filters or [""])]
    print(format_markdown_table(compute_row(name, audit_count) for name in names), end="\n\n", flush=True)
    names = [name for name in names if SCENARIOS[name].setting.rate <= 0.5]
    print(format_markdown_table(compute_plan_row(name, audit_count) for name in names))
    print(f"\n{audit_count:,} audits a cell.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200, sys.argv[2:])
