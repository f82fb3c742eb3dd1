"""Each simulation parameter has its documented effect."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from faircore.data.simulate import SCENARIOS, SimulationParameters, simulate


def simulate_lending(**parameters):
    nodes, edges = simulate("lending", SimulationParameters(size=20_000, **parameters))
    return nodes, edges, (nodes["community"] == "Southside").to_numpy()


def test_size_and_group_share():
    nodes, _, is_southside = simulate_lending(group_share=0.1)
    assert len(nodes) == 20_000
    assert is_southside.mean() == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize(("homophily", "expected"), [(0, 0.5), (0.6, 0.8), (1, 1)])
def test_homophily_sets_the_within_group_edge_fraction(homophily, expected):
    _, edges, is_southside = simulate_lending(group_share=0.5, homophily=homophily)
    assert np.mean(is_southside[edges.source] == is_southside[edges.target]) == pytest.approx(
        expected, abs=0.01
    )


@pytest.mark.parametrize(("strength", "expected"), [(0, 0.5), (1, 0.96)])
def test_proxy_strength_sets_the_auc_of_a_proxy_column(strength, expected):
    nodes, _, is_southside = simulate_lending(proxy_strength=strength)
    assert roc_auc_score(~is_southside, nodes["home value"]) == pytest.approx(expected, abs=0.015)
    assert roc_auc_score(is_southside, nodes["income"]) == pytest.approx(0.5, abs=0.015)


@pytest.mark.parametrize(("bias", "expected_gap"), [(0, 0), (1, 0.39)])
def test_historical_bias_is_the_only_source_of_a_gap(bias, expected_gap):
    nodes, _, is_southside = simulate_lending(historical_bias=bias)
    is_approved = (nodes["loan"] == "approved").to_numpy()
    assert is_approved[~is_southside].mean() - is_approved[is_southside].mean() == pytest.approx(
        expected_gap, abs=0.02
    )


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario_is_reproducible_and_titled_as_simulated(name):
    assert simulate(name, seed=1)[0].equals(simulate(name, seed=1)[0])
    assert not simulate(name, seed=1)[0].equals(simulate(name, seed=2)[0])
    assert "simulated" in SCENARIOS[name].title
