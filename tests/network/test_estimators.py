"""The estimators against NetworkX, statsmodels and hand-worked values."""

import networkx as nx
import numpy as np
import pytest
import statsmodels.api as sm

from benchmarks.network_simulations import simulate_population
from faircore.network.counterfactual import iter_affected_cells
from faircore.network.decomposition import Decomposition
from faircore.network.design import POSITION_TERMS, Design, Term
from faircore.network.groups import GroupWeights, LinkedSample
from faircore.network.mixing import estimate_assortativity, estimate_mixing
from faircore.network.rewiring import plan_rewiring
from faircore.stats.adjacency import (
    build_adjacency,
    canonicalize_edges,
    compute_pagerank,
    compute_same_group_shares,
)
from faircore.stats.aipw import compute_aipw_weights

NAMES = {0: "a", 1: "b", 2: "c"}
PATH_EDGES = np.array([[0, 1, 2], [1, 2, 3]], np.int32)


def build_recorded_weights(groups):
    one_hot = np.eye(groups.max() + 1)[groups]
    return GroupWeights(one_hot, np.zeros_like(one_hot), one_hot)


@pytest.fixture(scope="module")
def block_graph():
    """Three groups, a hub and an isolated node: the graph, its edges, adjacency matrix and groups."""
    graph = nx.random_partition_graph([150, 100, 49], 0.05, 0.01, seed=0)
    graph.add_edges_from((0, node) for node in range(1, 299, 2))
    graph.add_node(299, block=2)
    edges = canonicalize_edges(*np.array(graph.edges).T)
    groups = np.array([graph.nodes[node]["block"] for node in range(300)])
    return graph, edges, build_adjacency(edges, 300), groups


def test_mixing_assortativity_and_pagerank_equal_networkx(block_graph):
    graph, edges, adjacency, groups = block_graph
    weights = build_recorded_weights(groups)
    assert estimate_assortativity(weights, adjacency, edges).value == pytest.approx(
        nx.attribute_assortativity_coefficient(graph, "block")
    )
    expected = nx.attribute_mixing_matrix(graph, "block", mapping={code: code for code in NAMES})
    cells, _ = estimate_mixing(weights, adjacency, NAMES)
    assert [cell.share.value for cell in cells] == pytest.approx((expected.T / expected.sum(1)).T.ravel())
    assert [cell.chance for cell in cells[:3]] == pytest.approx(expected.sum(0))
    ranks = nx.pagerank(graph, tol=1e-12, max_iter=500)
    assert compute_pagerank(adjacency) / 300 == pytest.approx([ranks[node] for node in range(300)], rel=1e-4)


@pytest.mark.parametrize(
    ("link_counts", "names", "expected_cells", "expected_flag"),
    [
        ([[50, 5], [5, 50]], "ab", "", False),
        ([[50, 0], [0, 50]], "ab", "", False),
        ([[50, 3], [3, 50]], "ab", "aa ab ba bb", True),
        ([[50, 30], [30, 2]], "ab", "aa ab ba bb", True),
        ([[50, 9, 2], [9, 50, 9], [2, 9, 9]], "ab", "aa ab ba bb", False),  # 2 follows from the row of "a".
        (
            [[90, 9, 9, 9], [9, 50, 9, 9], [9, 9, 9, 9], [9, 9, 9, 1]],
            "abcd",
            "bb bc bd cb cc cd db dc dd",
            False,
        ),
        ([[50, 1, 1], [1, 50, 1], [1, 1, 50]], "abc", "aa ab ac ba bb bc ca cb cc", True),
    ],
)
def test_small_link_counts_are_withheld_with_their_complements(
    link_counts, names, expected_cells, expected_flag
):
    pair_counts = np.triu(link_counts)
    groups = np.repeat(np.argwhere(pair_counts), pair_counts[pair_counts > 0], axis=0).ravel()
    adjacency = build_adjacency(np.arange(len(groups), dtype=np.int32).reshape(-1, 2).T, len(groups))
    cells, flag = estimate_mixing(build_recorded_weights(groups), adjacency, dict(enumerate(names)))
    assert [cell.group + cell.neighbour_group for cell in cells if cell.withheld] == expected_cells.split()
    assert all(cell.withheld == (cell.share.value is None) for cell in cells) and flag == expected_flag


def test_hand_worked_path():
    # The path a–a–b–b has 2 of 3 links within a group, against 1/2 by chance.
    groups, adjacency = np.array([0, 0, 1, 1]), build_adjacency(PATH_EDGES, 4)
    weights = build_recorded_weights(groups)
    assert estimate_assortativity(weights, adjacency, PATH_EDGES).value == pytest.approx(1 / 3)
    assert compute_same_group_shares(PATH_EDGES, groups).tolist() == [1, 0.5, 0.5, 1]
    # Four squares of 1, and the links' products 1, -1 and 1, each counted twice.
    estimate = LinkedSample(weights.weights, adjacency).build_range(0, np.array([1.0, 1, -1, -1]))
    assert estimate.high == pytest.approx(1.96 * 6**0.5, abs=1e-3)


def test_parts_equal_statsmodels(block_graph):
    graph, _, adjacency, groups = block_graph
    rng, matrix = np.random.default_rng(0), nx.to_numpy_array(graph, range(300))
    # Two-valued columns get no step terms.
    own = 1.0 * (rng.random((300, 2)) < 0.3 + 0.2 * groups[:, None])
    degrees, ranks = matrix.sum(1), nx.pagerank(graph, tol=1e-12, max_iter=500)
    neighbours = matrix @ (own - own.mean(0)) / np.maximum(degrees, 1)[:, None]
    position = [degrees, np.log1p(degrees), degrees == 0, np.log([ranks[node] for node in range(300)])]
    decisions = own[:, 0] + 3 * neighbours[:, 1] + 0.1 * degrees + rng.normal(size=300) > 1
    steps = degrees[:, None] > np.quantile(degrees, [0.25, 0.5, 0.75], method="lower")
    terms = np.column_stack([own, neighbours, *position, steps])
    fit = sm.OLS(1.0 * decisions, np.column_stack([terms, np.eye(3)[groups]])).fit()
    contributions = (terms[groups == 2].mean(0) - terms[groups == 0].mean(0)) * fit.params[:-3]

    design = Design(
        own, own[:, :0], (*(Term("own_columns", "column", name) for name in "xy"), *POSITION_TERMS)
    )
    design = design.add_shared(own, [Term("neighbour_columns", "column", name) for name in "xy"])
    weights = build_recorded_weights(groups)
    gap = Decomposition(design, weights, adjacency, decisions, np.arange(300), [1, 2]).split_gap(
        (2, 0), NAMES
    )
    expected = [*np.add.reduceat(contributions, [0, 2, 4]), fit.params[-1] - fit.params[-3]]
    assert [part.value for _, part in gap.parts] == pytest.approx(expected, abs=1e-5)
    assert gap.gap.value == pytest.approx(sum(expected))
    terms_by_key = {(term.part, term.column): term for term in gap.columns}
    assert terms_by_key["neighbour_columns", "y"].value == pytest.approx(contributions[3], abs=1e-5)


def test_link_terms_remove_the_bias_between_two_estimated_people():
    # Each pair shares a group, and a person's guess is their partner's record. With 40% blank, the errors'
    # product has the mean 0.4² × 0.5² in each of the two groups.
    rng, size = np.random.default_rng(0), 100_000
    groups, partners = rng.integers(2, size=size // 2).repeat(2), np.arange(size) ^ 1
    adjacency = build_adjacency(np.arange(size).reshape(-1, 2).T, size)
    recorded = np.where(rng.random(size) < 0.4, -1, groups)
    weights = compute_aipw_weights(np.array([[1, 0], [0, 1], [0.5, 0.5]])[recorded[partners]], recorded)
    link_terms = weights - compute_aipw_weights(np.full((size, 2), 0.5), recorded)
    corrected, naive = (
        GroupWeights(weights, terms, weights).sum_pairs(adjacency).trace() / size
        for terms in (link_terms, 0 * link_terms)
    )
    assert (corrected, naive) == pytest.approx((1, 1.08), abs=0.015)


@pytest.mark.parametrize("keeps_mixing", [False, True])
def test_rewiring_keeps_degrees_and_a_simple_graph_at_every_step(keeps_mixing):
    population = simulate_population(3000, 0.8, 0)
    edges, groups = population.links.T.astype(np.int32), population.people["group"].to_numpy()
    weights, adjacency = build_recorded_weights(groups), build_adjacency(edges, 3000)
    rewiring = plan_rewiring(edges, groups=groups if keeps_mixing else None)
    for fraction in (0, 0.3, 1):
        rewired = rewiring.get_edges(fraction)
        rewired_adjacency = build_adjacency(canonicalize_edges(*rewired), 3000)
        assert np.array_equal(rewired_adjacency.indptr, adjacency.indptr)
        assert 1 - (rewired_adjacency * adjacency).sum() / adjacency.nnz == pytest.approx(fraction, abs=0.02)
        assert estimate_assortativity(weights, rewired_adjacency, rewired).value == pytest.approx(
            0.8 if keeps_mixing else 0.8 * (1 - fraction), abs=0.03
        )
    assert np.array_equal(rewired_adjacency @ groups, adjacency @ groups) == keeps_mixing


def test_rewiring_a_dense_graph_does_not_reverse_its_mixing():
    population = simulate_population(150, 0.7, 0, mean_degree=50)
    edges, groups = population.links.T.astype(np.int32), population.people["group"].to_numpy()
    graphs = [plan_rewiring(edges, seed).replacements for seed in range(10)]
    weights = build_recorded_weights(groups)
    values = [estimate_assortativity(weights, build_adjacency(graph, 150), graph).value for graph in graphs]
    # igraph's rewirings of this graph give -0.016.
    assert np.mean(values) == pytest.approx(-0.016, abs=0.03)


def test_small_cell_is_withheld_with_its_complement():
    degrees = np.repeat([1, 4, 8], [2, 40, 100])
    measures = {"degree": degrees, "same_group_share": np.full(142, np.nan)}
    (cell,) = iter_affected_cells(NAMES, np.zeros(142, int), measures, degrees / 100, None)
    assert (cell.low, cell.high, cell.people, cell.network_effect) == (6, 11, 100, pytest.approx(0.08))
