"""Train/validation/test splits, and simulated nonresponse in the group column."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
lazy from scipy.sparse.csgraph import dijkstra

from faircore.data.graph import Graph
from faircore.errors import InputError
from faircore.stats.adjacency import build_adjacency
from faircore.stats.contingency import UNKNOWN

MissingnessMechanism = Literal["random", "group", "neighbourhood"]
MISSINGNESS_LABELS: frozendict[MissingnessMechanism, str] = frozendict(
    {
        "random": "At random",
        "group": "One group withholds more often",
        "neighbourhood": "Whole neighbourhoods withhold",
    }
)

TRAIN_FRACTION, VALIDATION_FRACTION = 0.5, 0.2
MIN_NODES_PER_OUTCOME = 5
NONRESPONSE_HAZARD_RATIO = 3.0
"""The smallest group's nonresponse rate relative to the others, under the "group" mechanism."""
MEAN_NEIGHBOURHOOD_SIZE = 50


@dataclass(frozen=True, eq=False)
class Split:
    """The sorted indices of the nodes in each partition."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def check_outcome_counts(graph: Graph) -> None:
    """Raise `InputError` if either outcome has fewer than `MIN_NODES_PER_OUTCOME` nodes."""
    unfavourable_count, favourable_count = (int(np.sum(graph.labels == label)) for label in (0, 1))
    if min(favourable_count, unfavourable_count) < MIN_NODES_PER_OUTCOME:
        raise InputError(
            f"Training needs at least {MIN_NODES_PER_OUTCOME} people with each outcome, but "
            f"{favourable_count:,} have a favourable one and {unfavourable_count:,} do not. "
            "Check the outcome column and its favourable value."
        )


def split_nodes(graph: Graph, seed: int) -> Split:
    """Split the labelled nodes 50/20/30 into train, validation and test, stratified by outcome."""
    check_outcome_counts(graph)
    rng = np.random.default_rng([seed, 0])
    partitions_by_outcome = [_split_indices(np.flatnonzero(graph.labels == label), rng) for label in (0, 1)]
    return Split(*(np.sort(np.concatenate(parts)) for parts in zip(*partitions_by_outcome, strict=True)))


def split_unlabelled_nodes(graph: Graph, seed: int) -> Split:
    """Split the unlabelled nodes 50/20/30.

    They also receive a decision, and are often those that an earlier model refused, so a gap among labelled
    nodes alone is misleading. In built-in data they only provide edges, and are excluded as in the papers.
    """
    indices = np.flatnonzero((graph.labels == UNKNOWN) & (not graph.metadata.is_published))
    return Split(*map(np.sort, _split_indices(indices, np.random.default_rng([seed, 2]))))


def _split_indices(indices: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    boundaries = np.round(np.cumsum([TRAIN_FRACTION, VALIDATION_FRACTION]) * len(indices)).astype(int)
    return np.split(rng.permutation(indices), boundaries)


def get_non_test_indices(graph: Graph, split: Split) -> np.ndarray:
    """Return the indices of all nodes outside `split.test`, including unlabelled nodes."""
    return np.setdiff1d(np.arange(graph.node_count), split.test, assume_unique=True)


def find_partly_recorded(graph: Graph) -> np.ndarray:
    """Return a mask of the nodes that are recorded in some of the crossed columns, but not in all."""
    is_recorded_in_any = np.any([factor.codes != UNKNOWN for factor in graph.group_factors], axis=0)
    return is_recorded_in_any & (graph.groups == UNKNOWN)


def sample_hidden_indices(
    graph: Graph,
    candidate_indices: np.ndarray,
    missing_rate: float,
    mechanism: MissingnessMechanism,
    seed: int,
) -> np.ndarray:
    """Sample the nodes whose group is hidden from training.

    Each node draws an exponential nonresponse time, and the earliest are hidden. The times do not depend on
    `missing_rate`, so the hidden sets of increasing rates are nested.

    Parameters
    ----------
    graph
        The graph with all recorded groups. With a survey's answers nothing is hidden, since hidden nodes
        would be missing without having had a chance to be asked.
    candidate_indices
        The nodes that may be hidden. Those with no recorded group are skipped.
    missing_rate
        The fraction of the remaining candidates to hide. It applies separately to those who are recorded
        in only some of the crossed columns.
    mechanism
        "random" draws independent times, "group" divides those of the smallest group by
        `NONRESPONSE_HAZARD_RATIO`, and "neighbourhood" gives one time to all nodes that have the same
        nearest centre.
    seed
        The random seed.

    Returns
    -------
    ndarray
        Sorted node indices.
    """
    if not 0 <= missing_rate <= 1:
        raise InputError(f"The share of missing groups must be between 0 and 1, not {missing_rate}.")
    candidate_indices = candidate_indices[: 0 if graph.survey else None]
    recorded = candidate_indices[graph.groups[candidate_indices] != UNKNOWN]
    partly_recorded = candidate_indices[find_partly_recorded(graph)[candidate_indices]]
    rng = np.random.default_rng([seed, 1])
    times = rng.exponential(size=graph.node_count)
    if mechanism == "group" and len(recorded):
        group_sizes = np.bincount(graph.groups[recorded])
        smallest_group = np.argmin(np.where(group_sizes > 0, group_sizes, np.inf))
        times[graph.groups == smallest_group] /= NONRESPONSE_HAZARD_RATIO
    elif mechanism == "neighbourhood":
        times = times[_assign_nearest_centres(graph, rng)]
    hidden = [
        indices[np.argsort(times[indices], kind="stable")[: round(missing_rate * len(indices))]]
        for indices in (recorded, partly_recorded)
    ]
    return np.sort(np.concatenate(hidden))


def _assign_nearest_centres(graph: Graph, rng: np.random.Generator) -> np.ndarray:
    """Sample centre nodes, and return each node's nearest centre, or its own index if none is reachable."""
    centre_count = min(graph.node_count, max(10, graph.node_count // MEAN_NEIGHBOURHOOD_SIZE))
    centres = rng.choice(graph.node_count, centre_count, replace=False)
    adjacency = build_adjacency(graph.edges, graph.node_count)
    *_, nearest = dijkstra(
        adjacency, indices=centres, unweighted=True, min_only=True, return_predecessors=True
    )
    return np.where(nearest < 0, np.arange(graph.node_count), nearest)
