"""Helpers that fit one estimator directly, without a study."""

import numpy as np
import torch

from faircore.data.splits import get_non_test_indices, sample_hidden_indices, split_nodes
from faircore.data.visible import to_visible_graph
from faircore.methods.estimator import FitContext
from faircore.methods.registry import get_method_card
from faircore.methods.task import Task


def build_visible_graph(graph, missing=0.4, seed=0):
    split = split_nodes(graph, seed)
    hidden_indices = sample_hidden_indices(graph, get_non_test_indices(graph, split), missing, "random", seed)
    return to_visible_graph(graph, split, hidden_indices)


def create_estimator(method, strength=None, seed=0, backbone="hops", select=None, **parameters):
    card = get_method_card(method)
    return card.create_estimator(card.build_settings(strength, parameters, backbone, seed, select=select))


def fit_estimator(graph, method, strength=None, stages=None, **settings):
    context = FitContext(stages={} if stages is None else stages)
    return create_estimator(method, strength, **settings).fit(graph, context)


def fit_scores(graph, method, strength=None, **settings):
    """Fit `method` to the visible `graph`, and return its scores on that graph."""
    return fit_estimator(graph, method, strength, **settings).predict(graph).scores


def build_task(graph, method="unconstrained", **settings):
    """Return the `Task` that `method` would get, and seed torch as a fit does."""
    torch.manual_seed(0)
    return Task.from_graph(graph, create_estimator(method, **settings).settings, FitContext())


def compute_abs_covariance(x, y):
    return abs(np.cov(x, y, bias=True)[0, 1])
