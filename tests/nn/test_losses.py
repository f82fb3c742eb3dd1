from math import exp, log

import torch
from pytest import approx
from torch import tensor

from faircore.methods.training import FusedAdamW
from faircore.nn import losses
from faircore.nn.group_vae import HgrCritic

MEMBERSHIP = torch.eye(2)[[0, 0, 1, 1]]


def test_mean_gap_is_independent_of_group_shares():
    assert losses.compute_mean_gap(tensor([0.9, 0.7, 0.4, 0.2]), MEMBERSHIP) == approx(0.5)
    assert losses.compute_mean_gap(tensor([0.8, 0.8, 0.8, 0.3]), torch.eye(2)[[0, 0, 0, 1]]) == approx(0.5)


def test_mean_gap_is_one_vs_rest_with_three_groups():
    assert losses.compute_mean_gap(tensor([1.0, 0, 0]), torch.eye(3)) == approx((1 + 0.5 + 0.5) / 3)


def test_mean_gap_shrinks_with_uncertain_membership():
    assert losses.compute_mean_gap(tensor([1.0, 0]), tensor([[0.75, 0.25], [0.25, 0.75]])) == approx(0.5)


def test_decision_gap_is_nonzero_with_equal_mean_probabilities():
    probabilities = tensor([0.6, 0.6, 0.3, 0.9])
    assert losses.compute_mean_gap(probabilities, MEMBERSHIP) == approx(0, abs=1e-6)
    assert losses.compute_decision_gap(probabilities.logit(), MEMBERSHIP, selection_rate=0.75) == approx(
        0.5, abs=0.02
    )


def test_decision_gap_has_no_gradient_for_logit_shift_or_scale():
    logits = torch.randn(400, generator=torch.Generator().manual_seed(0))
    membership = torch.eye(2)[(logits + torch.linspace(-2, 2, 400) > 0).long()]
    shift, scale = tensor(0.0, requires_grad=True), tensor(1.0, requires_grad=True)
    gap = losses.compute_decision_gap(scale * logits + shift, membership, selection_rate=0.9)
    assert gap > 0.1
    assert torch.autograd.grad(gap, [shift, scale]) == approx([0, 0], abs=1e-4)


def test_gpd_is_nonzero_when_groups_use_different_prototypes():
    assignment = tensor([[0.9, 0.1], [0.7, 0.3], [0.2, 0.8], [0.4, 0.6]])
    # (0.8, 0.2) against (0.3, 0.7). Summing over prototypes before the difference, as printed, would give 0.
    assert losses.compute_group_probability_disparity(assignment, MEMBERSHIP, torch.ones(4)) == approx(1.0)
    # Weights of 3 and 1 move the first group to (0.85, 0.15).
    assert losses.compute_group_probability_disparity(
        assignment, MEMBERSHIP, tensor([3.0, 1, 1, 1])
    ) == approx(1.1)
    assert (
        losses.compute_group_probability_disparity(assignment[[0, 2, 2, 0]], MEMBERSHIP, torch.ones(4)) == 0
    )


def test_eraser_equalizes_group_means_and_keeps_independent_column():
    torch.manual_seed(0)
    membership = torch.eye(3).repeat(1000, 1)
    x = torch.randn(3000, 4) + 2 * torch.cat([membership[:, :2], torch.zeros(3000, 2)], dim=1)
    x = x - x.mean(0)
    erased = x @ losses.compute_eraser(x[None], membership)[0]
    assert (membership.T @ x / 1000).abs().max() > 1
    assert (membership.T @ erased / 1000).abs().max() < 0.02
    assert losses.compute_pearson_correlation(erased[:, 3], x[:, 3]) > 0.99


def test_eraser_keeps_columns_that_correlate_with_group_by_chance():
    torch.manual_seed(0)
    x, membership = losses.standardize_tensor(torch.randn(1000, 2)), torch.eye(2).repeat(500, 1)
    assert torch.linalg.svdvals(losses.compute_eraser(x[None], membership)).min() > 0.5


def test_channel_overlap_is_scale_invariant():
    x, y = tensor([[1.0], [1], [-1], [-1]]), tensor([[1.0], [-1], [1], [-1]])
    assert losses.compute_channel_overlap(torch.stack([x, y])) == approx(0, abs=2e-3)
    assert losses.compute_channel_overlap(torch.stack([x, y, 5 - x / 20])) == approx(1, abs=2e-3)


def test_collapse_penalty_applies_only_below_minimum_deviation():
    h = tensor([[[1.0, 3], [-1, 3]]])
    assert losses.compute_collapse_penalty(h) == approx(losses.MIN_UNIT_STD / 2, abs=1e-3)


def test_edge_mixture_loss_averages_odds_over_channels():
    positive, negative = tensor([[5.0], [1]]).log(), torch.zeros(2, 1)
    assert losses.compute_edge_mixture_loss(positive, negative) == approx(-log(3 / 4) - log(1 / 2))


def test_unexplained_variance_with_one_of_two_columns():
    x = tensor([[1.0, 1], [1, -1], [-1, 1], [-1, -1]])
    assert losses.compute_unexplained_variance(x[:, :1], x) == approx(
        1 - 0.5 / (1 + losses.DECODER_RIDGE), abs=1e-4
    )


def test_decorrelation_loss_is_mean_squared_correlation():
    x, y = tensor([1.0, 1, -1, -1]), tensor([1.0, -1, 1, -1])
    assert losses.compute_decorrelation_loss(torch.stack([x, y, -3 * x], 1)) == approx(1 / 3, abs=1e-4)


def test_channel_mmd_of_two_point_masses():
    h_first, h_second = tensor([[2.0, 0], [5, 0]]), tensor([[0.0, 1], [0, 3]])
    assert losses.compute_channel_mmd(torch.stack([h_first, h_second])) == approx(2 - 2 * exp(-1))
    assert losses.compute_channel_mmd(torch.stack([h_first, h_first])) == approx(0)


def test_gaussian_kl():
    assert losses.compute_gaussian_kl(tensor([[1.0, 0]]), tensor([[0, log(2)]])) == approx(0.5 + 1.5 - log(2))


def test_categorical_kl():
    loss = losses.compute_categorical_kl(tensor([[0.5, 0.5]]).log(), tensor([0.25, 0.75]).log())
    assert loss == approx(0.5 * log(2) + 0.5 * log(2 / 3))


def test_block_edge_loss_sums_over_endpoint_groups():
    probabilities = tensor([[0.8, 0.1], [0.1, 0.6]])
    source, target, negative = tensor([[1.0, 0]]), tensor([[0.5, 0.5]]), tensor([[0.0, 1]])
    expected = -(0.5 * log(0.8) + 0.5 * log(0.1)) - log(0.9)
    assert losses.compute_block_edge_loss(source, target, negative, probabilities.logit()) == approx(expected)


def test_feature_loss_sums_over_groups():
    loss = losses.compute_feature_loss(tensor([[1.0]]), tensor([[0.25, 0.75]]), tensor([[0.0], [3]]))
    assert loss == approx(0.25 * 1 / 2 + 0.75 * 4 / 2)


def test_edge_loss():
    loss = losses.compute_edge_loss(tensor([[1.0, 0]]), tensor([[log(3), 5]]), tensor([[0.0, 7]]))
    assert loss == approx(-(log(0.75) + log(0.5)) / 2)


def test_pearson_correlation():
    assert losses.compute_pearson_correlation(tensor([1.0, 2, 3]), tensor([1.0, 3, 2])) == approx(
        0.5, abs=1e-4
    )


def test_hgr_detects_nonlinear_dependence():
    torch.manual_seed(0)
    z = torch.randn(1000, 1)

    def estimate_hgr(y):
        critic = HgrCritic(1)
        optimizer = FusedAdamW(critic.parameters(), 0.03)
        for _ in range(80):
            optimizer.step(-critic(z, y))
        return critic(z, y)

    is_tail = (z[:, 0].abs() > 0.7).float()
    assert losses.compute_pearson_correlation(z[:, 0], is_tail).abs() < 0.1
    assert estimate_hgr(is_tail) > 0.8
    assert estimate_hgr(is_tail[torch.randperm(1000)]) < 0.2


def test_nonlinear_leakage_detects_group_that_differs_only_in_variance():
    torch.manual_seed(0)
    membership, noise = torch.eye(2).repeat(1000, 1), torch.randn(2000, 3)
    h = noise * (1 + 3 * membership[:, :1])
    assert losses.compute_nonlinear_leakage(noise, membership) < 0.2
    assert losses.compute_nonlinear_leakage(h, membership) > 0.7
    assert losses.compute_nonlinear_leakage(h / 20, membership) > 0.7
