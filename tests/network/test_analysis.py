"""Whole analyses, of decisions whose cause is known."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from benchmarks.network_simulations import EXPECTED_PARTS, LINKLESS_RULES, simulate_population
from faircore import InputError, QuestionError, analyze_network, load_dataset
from faircore.audit import audit
from faircore.cli import app
from faircore.reporting.text.network import FIXED_HEADLINES
from faircore.studies.spec import StudySpec
from helpers.studies import create_trained_study

OPTIONS = {"decision": "selected", "group": "group"}


@pytest.fixture(autouse=True)
def _rewire_once(monkeypatch):
    monkeypatch.setattr("faircore.network.counterfactual.MAX_REPEATS", 1)
    monkeypatch.setattr("faircore.network.counterfactual.FINAL_REPEAT_FACTOR", 2)


def build_tables(rule, blanks="none", *, size=2000, homophily=0.6):
    people, links = simulate_population(size, homophily, 0).build_tables(rule, 0, blanks)
    return people.drop(columns="outcome"), links


def find_largest_part(gap):
    return max(gap.parts, key=lambda entry: abs(entry[1].value))[0]


@pytest.mark.parametrize("rule", EXPECTED_PARTS)
def test_known_cause_is_the_largest_part(rule):
    population = simulate_population(3000, 0.6, 0)
    result = analyze_network(*population.build_tables(rule, 0), label="outcome", favourable=1, **OPTIONS)
    (gap,) = result.gaps
    assert find_largest_part(gap) == EXPECTED_PARTS[rule]
    assert (result.verdict == "network") == (rule not in LINKLESS_RULES)
    rewired = population.decide(
        rule, 0, np.random.default_rng(0).permutation(population.links.ravel()).reshape(-1, 2)
    )
    rates = pd.Series(rewired).groupby(population.people["group"]).mean()
    assert gap.rewired_gap.low < rates[1] - rates[0] < gap.rewired_gap.high
    assert gap.curve[0].gap.value == gap.gap.value
    assert gap.curve[-1].control_gap.value == pytest.approx(gap.gap.value, abs=0.04)
    assert len(result.headline.split()) <= 40


@pytest.mark.parametrize("statistic", ["mean", "sum", "max", "min"])
def test_threshold_on_neighbours_leaves_nothing_unexplained(statistic):
    people, links = build_tables("nothing", "random", homophily=0.7)
    people["proxy"] = people["proxy"] if statistic in ("max", "min") else 1.0 * (people["proxy"] < -0.8)
    sources, targets = np.vstack([links, links.iloc[:, ::-1]]).T
    values = people["proxy"].iloc[targets].groupby(sources).agg(statistic).reindex(people.index)
    people["selected"] = np.where(values > values.quantile(0.65), "yes", "no")
    (gap,) = analyze_network(people, links, **OPTIONS).gaps
    assert gap.network_share == pytest.approx(1, abs=0.07)
    assert gap.rewired_gap.value is not None


def test_blanks_give_the_audits_gap_and_the_complete_assortativity():
    tables = build_tables("neighbours", "decision")
    result = analyze_network(*tables, **OPTIONS)
    assert result.gaps[0].gap.value == pytest.approx(audit(*tables, **OPTIONS).gaps[0].estimated.value)
    assert sum(part.value for _, part in result.gaps[0].parts) == pytest.approx(result.gaps[0].gap.value)
    assert result.assortativity.low < 0.6 < result.assortativity.high


def test_clues_do_not_turn_a_direct_effect_into_a_network_effect():
    people, links = build_tables("group", size=4000, homophily=0.85)
    evidence = np.random.default_rng(0).normal(2.0 * (people.pop("group") == "Group B"))
    chances = 1 / (1 + 1.5 * np.exp(2 - 2 * evidence))
    result = analyze_network(
        people.assign(a=1 - chances, b=chances), links, decision="selected", chances={"A": "a", "B": "b"}
    )
    assert result.verdict != "network"
    assert result.assortativity.low < 0.85 < result.assortativity.high
    assert result.gaps[0].rewired_gap.value == pytest.approx(result.gaps[0].gap.value, abs=0.04)


def test_several_groups_with_a_tiny_one_many_columns_and_isolated_people():
    people, links = build_tables("neighbours")
    rng = np.random.default_rng(0)
    people["group"] = people["group"].mask(rng.random(2000) < 0.2, "Group C").mask(people.index < 3, "Tiny")
    people = people.join(pd.DataFrame(rng.normal(size=(2000, 60))).add_prefix("x"))
    result = analyze_network(people, links[(links < 1400).all(axis=1)], **OPTIONS)
    assert [gap.group for gap in result.gaps] == ["Group B", "Group C"]
    assert result.gaps[0].columns[0].column == "proxy"
    assert result.declined is None
    assert "Tiny" not in result.model_dump_json()


def test_curved_own_rule_is_not_credited_to_similar_neighbours():
    rng = np.random.default_rng(0)
    groups = rng.random(3000) < 0.5
    distances = np.abs(rng.normal(0, 1 + groups))
    order = np.argsort(distances + rng.normal(0, 0.05, 3000))
    people = pd.DataFrame(
        {"x": distances * rng.choice([-1, 1], 3000), "y": distances + rng.normal(0, 2, 3000)}
    )
    people = people.assign(
        group=np.where(groups, "Far", "Near"), selected=np.where(distances < 1, "yes", "no")
    )
    links = pd.concat(pd.DataFrame({"source": order[:-step], "target": order[step:]}) for step in range(1, 6))
    assert analyze_network(people, links, **OPTIONS).verdict == "not_network"


def test_rewiring_is_declined():
    people, links = build_tables("group")
    coin_flips = np.random.default_rng(1).choice(["yes", "no"], 2000)
    results = {
        "poor_surrogate": analyze_network(people.assign(selected=coin_flips), links, **OPTIONS),
        "out_of_range": analyze_network(*build_tables("neighbour_groups", homophily=1), **OPTIONS),
        "blank_neighbours": analyze_network(*build_tables("neighbour_groups", "random"), **OPTIONS),
    }
    for reason, result in results.items():
        assert (result.declined, result.gaps[0].rewired_gap.value, result.gaps[0].curve) == (reason, None, [])
    assert results["out_of_range"].verdict == "cannot_tell"


def test_obstacles_are_explained_in_place_of_a_finding():
    people, links = build_tables("own", size=300)
    results = {
        "no_links": analyze_network(people, **OPTIONS),
        "similarity": analyze_network(people, neighbours=5, **OPTIONS),
        "sampled": analyze_network(people.assign(w=people.index % 3 + 1), links, weight="w", **OPTIONS),
        "no_groups": analyze_network(people.assign(group=None), links, **OPTIONS),
    }
    for verdict, result in results.items():
        assert (result.verdict, result.headline, result.gaps) == (verdict, FIXED_HEADLINES[verdict], [])


def test_audits_questions_are_asked():
    people, links = build_tables("nothing")
    is_withdrawn = (people["group"] == "Group B") & (people.index % 3 > 0)
    with pytest.raises(QuestionError):
        analyze_network(
            people.assign(selected=people["selected"].mask(is_withdrawn, "stage 2")),
            links,
            **OPTIONS | {"selected": "yes"},
        )


def test_network_measures_are_strata_and_controls():
    tables = build_tables("degree")
    result = audit(*tables, by="network_same-group_share", control="network degree", **OPTIONS)
    assert {stratum.column for stratum in result.strata} == {"network same-group share"}
    with pytest.raises(InputError, match="has no column"):
        audit(*tables, control="network same-group share", **OPTIONS)


def test_trained_model_is_rescored_and_compared(tmp_path):
    graph = load_dataset("promotions", dials={"size": 1500, "homophily": 0.7})
    spec = StudySpec(methods=("unconstrained", "penalty"), seeds=1, missing=0.01, backbone="gcn")
    result = analyze_network(create_trained_study(tmp_path, graph, spec), method="unconstrained")
    (gap,) = result.gaps
    assert (result.verdict, result.surrogate_auc) == ("network", None)
    assert abs(gap.rewired_gap.value) < abs(gap.curve[-1].control_gap.value) / 2
    unconstrained, penalised = result.models
    assert unconstrained.network_part.value == pytest.approx(gap.network_part.value)
    # Under five groups are hidden, so both must be the recorded gap, not the estimate.
    assert unconstrained.gap.value == pytest.approx(gap.gap.value)
    assert penalised.reduction > 0


def test_command_prints_the_public_keys_and_text():
    arguments = ["network", "--dataset", "promotions", "--dial", "size=1500", "--decision", "promotion"]
    result = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert {"assortativity", "mixing", "surrogate_auc", "gaps"} <= result.keys()
    (gap,) = result["gaps"]
    assert (gap["group"], gap["reference"]) == ("Women", "Men")
    assert list(gap["parts"]) == ["own_columns", "neighbour_columns", "position", "unexplained"]
    assert gap["gap"]["high"] < gap["rewired_gap"]["low"]
    assert CliRunner().invoke(app, arguments).stdout.startswith(result["headline"])
    assert isinstance(CliRunner().invoke(app, [*arguments, "--method", "wod"]).exception, InputError)
