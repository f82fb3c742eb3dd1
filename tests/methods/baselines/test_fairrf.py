from dataclasses import replace

import pytest
import torch
from scipy.special import logit

from faircore.errors import CannotRun
from faircore.methods.baselines.fairrf import compute_column_covariances, solve_column_weights
from helpers.fitting import build_visible_graph, compute_abs_covariance, fit_estimator
from helpers.graphs import build_small_graph

GRAPH = build_small_graph(1500)
VISIBLE_GRAPH = build_visible_graph(GRAPH)


def test_column_weights_match_hand_computed_values():
    covariances = torch.tensor([0.1, 0.3, 2.0])
    assert solve_column_weights(covariances, 0.5).tolist() == pytest.approx([0.6, 0.4, 0])
    assert solve_column_weights(covariances, 1e6).tolist() == pytest.approx([1 / 3] * 3, abs=1e-5)


def test_covariances_are_summed_by_source_column():
    columns, logits = torch.tensor([[1.0, -2, 5], [-1, 2, 5]]), torch.tensor([3.0, 1])
    assert compute_column_covariances(columns, torch.tensor([0, 0, 1]), logits).tolist() == [3, 0]


def test_covariance_falls_only_for_related_column():
    def compute_proxy_covariance(strength, column):
        scores = (
            fit_estimator(VISIBLE_GRAPH, "fairrf", strength, related=(column,)).predict(VISIBLE_GRAPH).scores
        )
        return compute_abs_covariance(GRAPH.features[:, 1], logit(scores.astype(float).clip(1e-7, 1 - 1e-7)))

    assert (
        compute_proxy_covariance(3, "b")
        < compute_proxy_covariance(0, "b") / 2
        < compute_proxy_covariance(3, "d")
    )


def test_note_names_source_of_related_columns():
    assert (
        "recorded groups to choose its related columns: b,"
        in fit_estimator(VISIBLE_GRAPH, "fairrf").notes_[0]
    )
    assert "every column" in fit_estimator(build_visible_graph(GRAPH, missing=1), "fairrf").notes_[0]
    assert not fit_estimator(VISIBLE_GRAPH, "fairrf", related=("b",)).notes_


def test_unknown_or_constant_related_column_raises_cannot_run():
    with pytest.raises(CannotRun, match="“postcode”"):
        fit_estimator(VISIBLE_GRAPH, "fairrf", related=("postcode",))
    with pytest.raises(CannotRun, match="varies"):
        fit_estimator(replace(VISIBLE_GRAPH, features=VISIBLE_GRAPH.features * 0), "fairrf", related=("b",))
