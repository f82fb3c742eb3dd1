"""Row order, repeated people, partly recorded groups, uncovered groups and proxies."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from faircore.audit import audit
from faircore.audit.evaluation import compute_verdict
from faircore.audit.gaps import estimate_max_gap
from faircore.audit.group_statistics import GroupStatistics
from faircore.audit.inputs import AuditInput, build_column_input
from faircore.audit.options import AuditOptions
from faircore.audit.statistics import compute_group_statistics, infer_group_probabilities
from faircore.data.reading import read_graph
from faircore.reporting.auditing import audit_decisions
from faircore.stats.proxies import GroupProxies
from helpers.audits import build_decision_table, mask_groups_randomly, simulate_applicants
from helpers.graphs import build_small_graph

DEFAULT_OPTIONS = AuditOptions()


def list_floats(value):
    if isinstance(value, dict | list | tuple):
        return [*list_floats(entry) for entry in (value.values() if isinstance(value, dict) else value)]
    return [value] if isinstance(value, float) else []


@pytest.mark.parametrize("has_edges", [False, True])
def test_result_is_invariant_to_row_and_column_order(has_edges):
    table = mask_groups_randomly(simulate_applicants(500), 0.3)
    edges = pd.DataFrame({"source": table.person, "target": np.roll(table.person, 7)}) if has_edges else None
    options = {
        "decision": "hired",
        "group": "group",
        "id": "person",
        "by": "performed",
        "control": "district",
    }
    first, second = (
        audit(rows, edges, **options) for rows in (table, table.sample(frac=1, random_state=0).iloc[:, ::-1])
    )
    assert first.findings == second.findings and first.gaps[0].tipping
    assert list_floats(first.model_dump()) == pytest.approx(list_floats(second.model_dump()), rel=1e-4)


def test_repeated_rows_per_person_do_not_narrow_intervals():
    table = build_decision_table(("A", 15, 50), ("B", 22, 50)).assign(
        person=range(100), years=np.arange(100) % 7
    )
    repeated = table.merge(pd.DataFrame({"visit": range(10)}), how="cross")
    options = {"decision": "hired", "group": "group", "id": "person", "control": "years"}
    single, tenfold = audit(table, **options), audit(repeated, **options, by="visit")
    assert tenfold.groups[0].count == 500 and tenfold.verdict == "cannot_tell"
    for get_estimate in (
        lambda result: result.gaps[0].recorded,
        lambda result: result.adjusted[0].odds_ratio,
    ):
        assert dict(get_estimate(tenfold)) | {"ratio": 0} == pytest.approx(
            dict(get_estimate(single)) | {"ratio": 0}, rel=0.06
        )
    assert tenfold.across[0].p_value > 0.1
    assert audit(repeated.drop(columns="person"), decision="hired", group="group").flagged


def test_partly_recorded_rows_are_imputed_to_compatible_groups_only():
    table = build_decision_table(
        ("F,P", 40, 100), ("F,Q", 30, 100), ("M,P", 50, 100), ("M,Q", 50, 100), ("M,", 20, 200)
    )
    table[["sex", "race"]] = table.pop("group").str.split(",", expand=True)
    options = AuditOptions(decision={"name": "hired"}, reference=("F", "P"))
    audit_input = build_column_input(read_graph(table, group=["sex", "race"], drop="hired"), options)
    women, men, _ = audit_decisions(audit_input, options).gaps
    assert (women.estimated.value, women.bounds.low, women.bounds.high) == pytest.approx([-0.1] * 3)
    assert men.estimated.value == pytest.approx(60 / 200 - 0.4, abs=0.01)
    probabilities = infer_group_probabilities(audit_input)
    assert np.isnan(probabilities[:400]).all() and probabilities[400:, 2:].sum(axis=1) == pytest.approx(1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("hub", [0, 1])
def test_missing_groups_are_estimated_on_a_star_graph(hub):
    table = mask_groups_randomly(build_decision_table(("A", 3400, 10_000), ("B", 5000, 10_000)), 0.3).assign(
        person=range(20_000)
    )
    edges = pd.DataFrame({"source": hub * 4001, "target": table.person})
    gap = audit(table, edges, decision="hired", group="group", id="person").gaps[0]
    assert (gap.verdict, gap.estimated.ratio.value) == ("beyond", pytest.approx(0.68, abs=0.02))


def build_model_input(decide, rows=slice(None)):
    graph = build_small_graph(4000)
    return AuditInput(graph, decide(graph), np.arange(4000)[rows])


def test_compute_verdict_matches_full_audit_after_json_round_trip():
    audit_input = build_model_input(lambda graph: graph.features[:, 0] + 0.2 * graph.groups > 0.3)
    audit_input = audit_input.mask_groups(np.arange(0, 4000, 3))
    pooled = [
        GroupStatistics.from_json(statistics.to_json())
        for statistics in compute_group_statistics(audit_input)
    ]
    verdicts = []
    for limit in (0.5, 0.78, 0.88, 0.97):
        options = AuditOptions(limit=limit)
        verdicts.append(compute_verdict(pooled, options))
        assert verdicts[-1] == audit_decisions(audit_input, options).verdict
    assert {"within", "beyond"} < set(verdicts)
    (gap,) = audit_decisions(audit_input, DEFAULT_OPTIONS).gaps
    assert estimate_max_gap(pooled, "dp_gap").value == pytest.approx(abs(gap.estimated.value))


def test_verdict_is_cannot_tell_for_nearly_constant_model():
    audit_input = build_model_input(lambda graph: np.arange(4000) % 40 > 0)
    options = AuditOptions(refusal_limit=5)
    result = audit_decisions(audit_input, options)
    assert (result.rows[0].reason, result.next_step.action) == ("constant", "check_decision")
    assert result.verdict == compute_verdict(compute_group_statistics(audit_input), options) == "cannot_tell"
    assert (
        compute_verdict(compute_group_statistics(replace(audit_input, column="approved")), options)
        == "within"
    )


def test_verdict_is_cannot_tell_if_a_group_has_no_audited_rows():
    audit_input = build_model_input(lambda graph: graph.features[:, 2] > 0.1, slice(300, None))
    assert compute_verdict(compute_group_statistics(audit_input), DEFAULT_OPTIONS) == "within"
    groups = np.where(np.arange(4000) < 300, 2, audit_input.graph.groups).astype(np.int16)
    audit_input = replace(
        audit_input, graph=replace(audit_input.graph, groups=groups, group_names=("North", "South", "East"))
    )
    result = audit_decisions(audit_input, DEFAULT_OPTIONS)
    assert (
        result.verdict
        == compute_verdict(compute_group_statistics(audit_input), DEFAULT_OPTIONS)
        == "cannot_tell"
    )
    assert "too few records" in result.summary and "people in East" in result.warnings[0].message


@pytest.mark.parametrize(("rates", "verdict"), [((0.5, 0.25), "likely_beyond"), ((0.4, 0.4), "cannot_tell")])
def test_proxies_alone_can_flag_a_gap_but_never_give_within(rates, verdict):
    rng = np.random.default_rng(0)
    probability = rng.beta(0.4, 0.6, 6000)
    is_south = rng.random(6000) < probability
    table = pd.DataFrame(
        {"north": 1 - probability, "south": probability, "job": rng.choice(["a", "b"], 6000)}
    )
    table = table.assign(years=rng.normal(size=6000), hired=1 * (rng.random(6000) < np.take(rates, is_south)))
    result = audit(
        table,
        decision="hired",
        chances={"North": "north", "South": "south"},
        by="job",
        control="years",
        reference="North",
    )
    gap = result.gaps[0]
    assert (result.verdict, gap.recorded.value, result.clusters) == (verdict, None, None)
    assert gap.estimated.low < rates[1] - rates[0] < gap.estimated.high
    assert abs(gap.weighted.value) < max(abs(gap.estimated.value), 0.02)
    odds = rates[1] / (1 - rates[1]) / (rates[0] / (1 - rates[0]))
    for odds_ratio in (result.adjusted[0].odds_ratio, result.across[0].odds_ratio):
        assert odds_ratio.low < odds < odds_ratio.high
    assert result.rows[0].reason == "inferred" and "inferred from 'north'" in " ".join(result.brief.examined)


def test_proxies_narrow_the_interval_when_some_groups_are_recorded():
    audit_input = build_model_input(lambda graph: graph.features[:, 0] > 0)
    graph = replace(audit_input.graph, features=audit_input.graph.features[:, :1], feature_sources=("a",))
    proxies = GroupProxies((0.05 + 0.9 * np.eye(2)[graph.groups]).astype(np.float32))
    widths = []
    for variant in (graph, replace(graph, proxies=proxies)):
        masked = replace(audit_input, graph=variant).mask_groups(np.arange(400, 4000))
        gap = estimate_max_gap(compute_group_statistics(masked), "dp_gap")
        widths.append(gap.high - gap.low)
    assert widths[1] < 0.6 * widths[0]
