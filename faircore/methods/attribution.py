"""How much of a network's decisions comes from the tree ensemble, and how much from the edges."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from faircore.methods.preprocessing import Preprocessor
from faircore.nn.inputs import Adjacency, GraphInputs, to_numpy

SOURCES = ("message_passing", "tree_links", "trees", "network")
"""In order of removal: the network's edges, the trees' neighbor means, the trees, and what remains."""


def compute_ablated_logits(network: nn.Module, preprocessor: Preprocessor, x: Tensor) -> np.ndarray:
    """Return the (3, n) logits of the nodes `x` after removing the first 1, 2 and 3 `SOURCES`.

    Without edges a node is scored as if it were isolated, so the cost is independent of the graph. Without
    the trees, their logit is replaced by its mean.
    """
    adj = Adjacency(sparse.csr_array((len(x), len(x)), dtype=np.float32), str(x.device))
    variants = [x] * 3
    if preprocessor.trees:
        isolated = preprocessor.append_tree_logit(GraphInputs(x[:, :-1], adj)).x
        variants = [x, isolated, torch.column_stack([x[:, :-1], isolated[:, -1].mean().expand(len(x))])]
    return np.stack([to_numpy(network(GraphInputs(variant, adj))) for variant in variants])


def compute_attribution(margins: np.ndarray, ablated_logits: np.ndarray) -> dict[str, float]:
    """Attribute the differences between nodes' logits to `SOURCES`.

    Parameters
    ----------
    margins : (n,)
        The logits minus the cutoff.
    ablated_logits : (3, n)
        The result of `compute_ablated_logits`.

    Returns
    -------
    dict
        For each source, its share of the mean absolute change that the removals make to the centered logits.
        `same_without_message_passing` and `same_without_links` are the shares of decisions that the first
        one and two removals leave unchanged, at the same selection rate. Empty if all margins are equal.
    """
    if not np.ptp(margins):
        return {}
    logits = np.vstack([margins, ablated_logits, np.zeros_like(margins)]).astype(float)
    changes = np.abs(np.diff(logits - logits.mean(axis=1, keepdims=True), axis=0)).mean(axis=1)
    ranks = np.argsort(-ablated_logits[:2], kind="stable").argsort()
    agreements = ((ranks < np.sum(margins > 0)) == (margins > 0)).mean(axis=1)
    names = *SOURCES, "same_without_message_passing", "same_without_links"
    return dict(zip(names, map(float, [*changes / changes.sum(), *agreements]), strict=True))
