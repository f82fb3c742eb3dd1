"""Degree-preserving rewiring by double edge swaps, all proposed at once.

igraph and NetworkX swap one pair at a time, cannot keep a mixing pattern, and do not record which link
replaced which, so they cannot give nested steps.
"""

from typing import NamedTuple

import numpy as np

MAX_ROUNDS = 12
HASH_TABLE_SIZE = 262_139
MIN_PENDING_SHARE = 0.001
"""Swapping stops when a smaller share of the edges is left."""


class Rewiring(NamedTuple):
    """A replacement for each edge. At every fraction, degrees are exact and the graph is simple.

    Attributes
    ----------
    edges, replacements : (2, m)
        They are equal for an edge that stays by chance or found no valid swap.
    thresholds : (m,)
        The fraction above which each edge is replaced. The two edges of a swap share one.
    """

    edges: np.ndarray
    replacements: np.ndarray
    thresholds: np.ndarray

    def get_edges(self, fraction: float) -> np.ndarray:
        """Return the (2, m) edges with `fraction` of them replaced, lower index first, in their order."""
        return np.where(self.thresholds < fraction, self.replacements, self.edges)


def plan_rewiring(edges: np.ndarray, seed: int = 0, groups: np.ndarray | None = None) -> Rewiring:
    """Pair the edges at random, and replace each pair a–b, c–d with a–d, c–b.

    A swap that would make a self-loop or repeat an edge is rejected, and its edges are paired again.
    So no swap recreates an observed edge, and a dense graph would end with the opposite of its mixing
    pattern. Each edge therefore stays with the probability that a random graph has it (Chung–Lu).

    Parameters
    ----------
    edges : int32, (2, m)
        As in `Graph.edges`.
    seed : int
    groups : (n,), optional
        Non-negative group codes. If given, everyone keeps their number of neighbours in each group.
    """
    rng, edge_count = np.random.default_rng(seed), edges.shape[1]
    is_flipped = np.asarray(rng.integers(2, size=edge_count, dtype=bool))
    classes = np.zeros(edge_count, np.int8)
    if groups is not None:
        first, second = groups.take(edges)
        is_flipped = np.where(first == second, is_flipped, first > second)
        classes = np.minimum(first, second) * (groups.max() + 1) + np.maximum(first, second)
        classes = classes.astype(np.min_scalar_type(classes.max(initial=0)))  # Small keys are radix-sorted.
    sources, targets = np.where(is_flipped, edges[::-1], edges)
    keys = _encode_edges(sources, targets)
    taken_keys, thresholds = keys.copy(), np.zeros(edge_count, np.float32)
    weights = (np.bincount(edges.ravel()) / max(2 * edge_count, 1) ** 0.5).astype(np.float32)
    pending = np.flatnonzero(rng.random(edge_count, np.float32) >= weights.take(edges).prod(axis=0))
    for _ in range(MAX_ROUNDS):
        pending = rng.permutation(pending)
        if groups is not None:
            pending = pending[np.argsort(classes[pending], kind="stable")]
        pairs = pending[: len(pending) // 2 * 2].reshape(-1, 2).T.copy()
        new_sources, new_targets = sources.take(pairs), targets.take(pairs[::-1])
        new_keys = _encode_edges(new_sources, new_targets)
        all_keys = np.concatenate([taken_keys, new_keys.ravel()])
        all_keys.sort()
        is_repeated = _find_members(new_keys, all_keys[1:][all_keys[1:] == all_keys[:-1]])
        is_valid = ~np.any(is_repeated | (new_sources == new_targets), axis=0)
        is_valid &= classes[pairs[0]] == classes[pairs[1]]
        swapped, new_keys = pairs.compress(is_valid, axis=1), new_keys.compress(is_valid, axis=1)
        keys[swapped], thresholds[swapped] = new_keys, rng.random(swapped.shape[1], np.float32)
        taken_keys = np.concatenate([taken_keys, new_keys.ravel()])
        pending = np.concatenate([pairs[:, ~is_valid].ravel(), pending[pairs.size :]])
        if len(pending) <= MIN_PENDING_SHARE * edge_count:
            break
    return Rewiring(edges, np.array([keys >> 32, keys & 0xFFFFFFFF], edges.dtype), thresholds)


def _find_members(keys: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Return `np.isin(keys, members)`, which sorts both, after a hash table has excluded most of `keys`."""
    table = np.zeros(HASH_TABLE_SIZE, bool)
    table[members % HASH_TABLE_SIZE] = True
    mask = table.take(keys % HASH_TABLE_SIZE)
    mask[mask] = np.isin(keys[mask], members)
    return mask


def _encode_edges(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return np.minimum(sources, targets).astype(np.int64) << 32 | np.maximum(sources, targets)
