"""Who is linked to whom. Variances are dyadic-robust: two links may correlate if they share a person."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from faircore.audit.results import Range
from faircore.network.groups import GroupWeights, LinkedSample, build_wald_range
from faircore.network.results import GroupPosition, MixingCell
from faircore.stats.adjacency import compute_degrees
from faircore.stats.suppression import find_withheld_links, is_small_cell


def absorb_small_remainder(groups: GroupWeights, names: Mapping[int, str]) -> GroupWeights:
    """Count the people outside `names` with the largest group, if they are a small cell.

    Otherwise, subtracting the named groups' figures from the totals would give those people's links.
    """
    sizes = groups.weights.sum(axis=0)
    if not is_small_cell(round(np.delete(sizes, list(names)).sum())):
        return groups
    merger = _build_merger(len(sizes), names, int(sizes.argmax()))
    return GroupWeights(*(array @ merger[:, :-1] for array in groups))


def estimate_assortativity(groups: GroupWeights, adjacency: sparse.csr_array, edges: np.ndarray) -> Range:
    """Estimate Newman's attribute assortativity, (tr e − Σ a²) / (1 − Σ a²).

    Parameters
    ----------
    groups : GroupWeights
    adjacency : (n, n)
    edges : (2, m)
        The edges of `adjacency`, each once.

    Returns
    -------
    Range
        Undefined if one group holds every link.
    """
    mixing = groups.sum_pairs(adjacency) / adjacency.nnz
    shares = mixing.sum(axis=1)
    if (chance := shares @ shares) > 1 - 1e-9:
        return Range()
    value = (mixing.trace() - chance) / (1 - chance)
    influences = _compute_edge_products(groups.weights, edges) - _compute_edge_products(
        groups.link_terms, edges
    )
    influences -= (1 - value) * (groups.weights @ shares).take(edges).sum(axis=0)
    influences = (influences - influences.mean()) / ((1 - chance) * edges.shape[1])
    totals = np.add(*(np.bincount(endpoints, influences, len(groups.weights)) for endpoints in edges))
    # Summing by person counts each link's own variance twice.
    own_variance = influences @ influences
    return _clip_range(build_wald_range(value, max(totals @ totals - own_variance, own_variance)), -1)


def estimate_mixing(
    groups: GroupWeights, adjacency: sparse.csr_array, names: Mapping[int, str]
) -> tuple[list[MixingCell], bool]:
    """Estimate the share of links that lead from each of the groups in `names` to each other.

    Shares that would disclose a small count of links are withheld. The flag is whether the
    assortativity must be withheld too.
    """
    weights, counts, degrees = groups.weights, groups.sum_pairs(adjacency), compute_degrees(adjacency)
    neighbour_counts, link_counts, cells = adjacency @ weights, counts.sum(axis=1), []
    # Each row sums to 1, so the unnamed groups are in effect published as one more group.
    merger = _build_merger(len(counts), names, -1)
    is_withheld, is_trace_withheld = find_withheld_links(merger.T @ counts @ merger)
    for group in (group for group in names if link_counts[group] >= 1):
        for other in names:
            share = counts[group, other] / link_counts[group]
            as_source = weights[:, group] * (neighbour_counts[:, other] - share * degrees)
            as_target = neighbour_counts[:, group] * (weights[:, other] - share)
            variance = np.sum((as_source + as_target) ** 2) / link_counts[group] ** 2
            cells.append(
                MixingCell(
                    group=names[group],
                    neighbour_group=names[other],
                    share=Range()
                    if is_withheld[group, other]
                    else _clip_range(build_wald_range(share, variance), 0),
                    withheld=is_withheld[group, other],
                    chance=link_counts[other] / adjacency.nnz,
                )
            )
    return cells, is_trace_withheld


def estimate_positions(
    sample: LinkedSample, pagerank: np.ndarray, names: Mapping[int, str]
) -> list[GroupPosition]:
    """Estimate the mean degree and PageRank of the groups in `names`. `sample` must hold everyone."""
    return [
        GroupPosition(
            name=name,
            degree=sample.build_range(*sample.compute_mean(compute_degrees(sample.adjacency), group)),
            pagerank=sample.build_range(*sample.compute_mean(pagerank, group)),
        )
        for group, name in names.items()
    ]


def _build_merger(group_count: int, names: Mapping[int, str], target: int) -> np.ndarray:
    """Return the (K, K + 1) indicator matrix that maps each group outside `names` to column `target`."""
    return np.eye(group_count + 1)[[group if group in names else target for group in range(group_count)]]


def _compute_edge_products(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the inner product of each edge's two rows of `values`, (m,), without an (m, K) array."""
    products = np.zeros(edges.shape[1])
    for column in filter(np.any, values.T.copy()):
        products += column.take(edges[0]) * column.take(edges[1])
    return products


def _clip_range(estimate: Range, minimum: float) -> Range:
    return Range(**{name: min(max(number, minimum), 1) for name, number in estimate})
