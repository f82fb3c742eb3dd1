"""Loss terms. Each returns a scalar, and `membership` is always (n, K): group probabilities per node.

"WOD" is Wang et al., "fairGNN-WOD: Fair Graph Learning Without Demographics" (IJCAI 2025). "DFGR" is
Wang et al., "Fairness-Aware Graph Representation Learning with Limited Demographic Information". Terms
marked "ours" are in neither paper.
"""

import torch
from torch import Tensor
from torch.nn.functional import softplus

MIN_GROUP_SHARE = 1e-3
"""The lower bound on a group's share wherever it is a divisor."""
EPS = 1e-6
MIN_UNIT_STD = 0.25
PROBE_RIDGE, DECODER_RIDGE, ERASER_RIDGE = 0.01, 0.1, 4.0


def standardize_tensor(values: Tensor) -> Tensor:
    """Scale each column to mean 0 and variance 1. A constant column becomes 0."""
    centered = values - values.mean(0)
    return centered * (centered.square().mean(0) + EPS).rsqrt()


def compute_pearson_correlation(x: Tensor, y: Tensor) -> Tensor:
    """Return Pearson's correlation of `x` and `y`, which both have shape (n,) or (n, 1)."""
    return (standardize_tensor(x) * standardize_tensor(y)).mean()


def compute_mean_gap(values: Tensor, membership: Tensor) -> Tensor:
    """Compute WOD's L_F (Eq. 8): the mean over groups g of |Cov(S_g, v)| / (π_g(1 − π_g)).

    Parameters
    ----------
    values : (n,)
        v, such as predicted probabilities.
    membership : (n, K)
        S, with column means π.

    Notes
    -----
    The paper's raw covariance shrinks with the minority's share. Dividing by π(1 − π) makes it the
    difference between a group's mean and the mean of the rest.
    """
    share = membership.mean(0)
    covariance = (membership - share).T @ values[:, None] / len(values)
    return (covariance / (share * (1 - share)).clamp(min=MIN_GROUP_SHARE)[:, None]).abs().mean()


def compute_decision_gap(logits: Tensor, membership: Tensor, selection_rate: float) -> Tensor:
    """Compute the demographic parity gap of hard decisions, with a straight-through gradient (ours).

    Parameters
    ----------
    logits : (n,)
    membership : (n, K)
    selection_rate
        The share of nodes, those with the highest logits, that get the favorable decision.

    Notes
    -----
    The value is `compute_mean_gap` of the decisions. Only the gradient comes from a sigmoid around the
    cutoff, so concentrating logits there does not lower it. Nor does shifting or scaling all logits,
    because they are standardized and the cutoff is their quantile.
    """
    rejected_count = min(max(round((1 - selection_rate) * len(logits)), 1), len(logits) - 1)
    # As in kernel density estimation, the bandwidth is proportional to (sample size)^(-1/3).
    scaled = min(rejected_count, len(logits) - rejected_count) ** (1 / 3) * standardize_tensor(logits)
    below, above = (scaled.detach().kthvalue(k).values for k in (rejected_count, rejected_count + 1))
    margins = scaled - (below + above) / 2
    kernel = margins.detach().sigmoid() * (-margins.detach()).sigmoid()
    # The kernel-weighted mean margin carries the gradient of the cutoff.
    shift = kernel @ margins / kernel.sum()
    soft_decisions = (margins - (shift - shift.detach())).sigmoid()
    return compute_mean_gap((margins > 0) + (soft_decisions - soft_decisions.detach()), membership)


def compute_group_probability_disparity(assignment: Tensor, membership: Tensor, weights: Tensor) -> Tensor:
    """Compute DFGR's GPD (Eq. 2, 4 and 8): the mean over groups g of Σⱼ |GP(g, j) − GP(not g, j)|.

    Parameters
    ----------
    assignment : (n, m)
        Each node's probability of each prototype j.
    membership : (n, K)
    weights : (n,)
        Node weights. GP(g, j) is the weighted mean of `assignment[:, j]` in group g.

    Notes
    -----
    The paper sums over j before taking the difference, which is always 0.
    """
    side_weights = torch.cat([membership, 1 - membership], dim=1) * weights[:, None]
    totals = side_weights.sum(0).clamp(min=MIN_GROUP_SHARE * weights.sum())
    in_group, out_of_group = (side_weights.T @ assignment / totals[:, None]).chunk(2)
    return (in_group - out_of_group).abs().sum(1).mean()


def compute_eraser(x: Tensor, membership: Tensor) -> Tensor:
    """Compute the (C, d, d) matrices E for which `x` @ E is uncorrelated with the group (ours).

    Parameters
    ----------
    x : (C, n, d)
    membership : (n, K)

    Notes
    -----
    E = I − B(cᵀB + τI)⁻¹cᵀ, where c is the columns' covariance with the standardized membership, and
    B = Σ⁻¹c the coefficients of its regression on them. At τ = 0 it subtracts from `x` the part that the
    predicted group explains. Chance alone gives cᵀB about d/n, so τ = `ERASER_RIDGE`·d/n keeps such
    directions.
    """
    _, row_count, width = x.shape
    centered, identity = x - x.mean(1, keepdim=True), torch.eye(width, device=x.device)
    covariance = centered.mT @ centered / row_count
    cross_covariance = standardize_tensor(membership).T @ centered / row_count
    gram = covariance + (PROBE_RIDGE * covariance + EPS) * identity
    coefficients = torch.linalg.solve(gram, cross_covariance.mT)
    explained = cross_covariance @ coefficients
    explained.diagonal(dim1=1, dim2=2).add_(ERASER_RIDGE * width / row_count)
    return identity - coefficients @ torch.linalg.solve(explained, cross_covariance)


def compute_nonlinear_leakage(h: Tensor, membership: Tensor, num_features: int = 64) -> Tensor:
    """Compute the multiple correlation of a kernel ridge regression of the group on embeddings (ours).

    Parameters
    ----------
    h : (n, width)
    membership : (n, K)
    num_features
        The number of random Fourier features. Each call draws new ones.

    Notes
    -----
    The regressors are the whitened columns and their Fourier features, so no invertible linear map of `h`
    lowers the value much. It is about √((width + `num_features`) / n) if `h` is independent of the group.
    The coefficients maximize R², so detaching them leaves its gradient exact.
    """
    standardized, targets = standardize_tensor(h), standardize_tensor(membership)
    factor = torch.linalg.cholesky(compute_ridge_gram(standardized))
    whitened = standardized @ torch.linalg.inv(factor).T
    frequencies = torch.randn(h.shape[1], num_features, device=h.device) / h.shape[1] ** 0.5
    phases = torch.pi * torch.rand(num_features, device=h.device)
    features = torch.cat([whitened, torch.addmm(phases, whitened, frequencies).cos()], dim=1)
    with torch.no_grad():
        centered = features - features.mean(0)
        coefficients = torch.linalg.solve(compute_ridge_gram(centered), centered.T @ targets / len(h))
    predictions = features @ coefficients
    predictions = predictions - predictions.mean(0)
    r_squared = (predictions * (2 * targets - predictions)).mean(0) - PROBE_RIDGE * coefficients.square().sum(
        0
    )
    return (r_squared.mean().clamp(min=0) + EPS).sqrt()


def compute_ridge_gram(centered: Tensor) -> Tensor:
    """Return the covariance of the ([C,] n, d) `centered` columns, with `PROBE_RIDGE` on its diagonal."""
    row_count, width = centered.shape[-2:]
    return centered.mT @ centered / row_count + PROBE_RIDGE * torch.eye(width, device=centered.device)


def compute_group_correlation(h: Tensor, membership: Tensor) -> Tensor:
    """Compute the largest absolute correlation of a column of the (n, width) `h` with a group (ours)."""
    return (standardize_tensor(membership).T @ standardize_tensor(h) / len(h)).abs().max()


def compute_channel_overlap(h: Tensor) -> Tensor:
    """Compute the Euclidean norm of the linear centered kernel alignments (CKA) of all channel pairs (ours).

    Parameters
    ----------
    h : (C, n, w)

    Notes
    -----
    A pair's CKA is ‖XᵀY‖² / (‖XᵀX‖ ‖YᵀY‖) for centered X and Y, so shrinking a channel does not lower it.
    """
    num_channels, num_nodes, width = h.shape
    centered = (h - h.mean(1, keepdim=True)).transpose(0, 1).flatten(1)
    covariance = (centered.T @ centered / num_nodes).view(num_channels, width, num_channels, width)
    hsic = covariance.square().sum((1, 3))
    scale = (hsic.diagonal() + EPS**2).rsqrt()
    return ((scale[:, None] * hsic * scale).triu(1).square().sum() + EPS).sqrt()


def compute_collapse_penalty(h: Tensor) -> Tensor:
    """Compute the mean shortfall of the standard deviations of the (C, n, w) `h` below `MIN_UNIT_STD` (ours).

    Without it, the L2 penalty shrinks a channel that the classifier ignores to a constant.
    """
    variance = (h - h.mean(1, keepdim=True)).square().mean(1)
    return (MIN_UNIT_STD - (variance + EPS).sqrt()).relu().mean()


def compute_edge_mixture_loss(positive: Tensor, negative: Tensor) -> Tensor:
    """Compute the binary cross-entropy of edges against non-edges, with odds mean_c exp(ψ_c) (ours).

    Parameters
    ----------
    positive, negative : (C, batch)
        The assigner's scores ψ of edges, and of non-edges.

    Notes
    -----
    Under this model softmax(ψ) is the posterior probability that factor c caused an edge, which is WOD's
    definition of the edge weights.
    """
    positive_odds, negative_odds = positive.exp().mean(0), negative.exp().mean(0)
    return (positive_odds.reciprocal().log1p() + negative_odds.log1p()).mean()


def compute_unexplained_variance(h: Tensor, x: Tensor) -> Tensor:
    """Compute 1 − R² of a ridge regression of the features on the embeddings (ours).

    Parameters
    ----------
    h : (n, width)
    x : (n, d)
    """
    h, x = h - h.mean(0), x - x.mean(0)
    cross_covariance = h.T @ x / len(h)
    gram = h.T @ h / len(h) + DECODER_RIDGE * torch.eye(h.shape[1], device=h.device)
    explained_variance = (cross_covariance * torch.linalg.solve(gram, cross_covariance)).sum()
    return 1 - explained_variance / (x.square().mean(0).sum() + EPS)


def compute_decorrelation_loss(values: Tensor) -> Tensor:
    """Compute the mean squared correlation over pairs of columns, or 0 for one column.

    This is the independence regularizer on WOD's assigner, whose form the paper leaves open.

    Parameters
    ----------
    values : (E, C)
    """
    pair_count = values.shape[1] * (values.shape[1] - 1) // 2
    standardized = standardize_tensor(values)
    return (standardized.T @ standardized / len(values)).triu(1).square().sum() / max(1, pair_count)


def compute_channel_mmd(h: Tensor) -> Tensor:
    """Compute the mean squared maximum mean discrepancy over pairs of channels (WOD's Eq. 5 and 6).

    Parameters
    ----------
    h : (C, n, w)

    Notes
    -----
    Rows are scaled to unit length, and the kernel is exp(−‖u − v‖²/2). L_I is the negative of this value:
    minimizing MMD², as the paper prints it, would make the channels alike.
    """
    num_channels, num_nodes, _ = h.shape
    unit_rows = torch.nn.functional.normalize(h, dim=2).flatten(0, 1)
    kernel = (unit_rows @ unit_rows.T - 1).exp().view(num_channels, num_nodes, num_channels, num_nodes)
    between = kernel.mean((1, 3))
    within = between.diagonal()
    return (within[:, None] + within - 2 * between).sum() / max(1, num_channels * (num_channels - 1))


def compute_gaussian_kl(mu: Tensor, logstd: Tensor) -> Tensor:
    """Compute the mean over nodes of KL(N(μ, σ²) ‖ N(0, I)) = Σ ½(μ² + σ² − 1) − log σ (WOD's Eq. 2).

    Parameters
    ----------
    mu, logstd : (n, latent_channels)
    """
    return (0.5 * (mu.square() + (2 * logstd).exp() - 1) - logstd).sum(1).mean()


def compute_categorical_kl(log_probabilities: Tensor, log_prior: Tensor) -> Tensor:
    """Compute the mean over nodes of KL(q(S) ‖ P(S)) = Σ q·(log q − log P) (WOD's Eq. 2).

    Parameters
    ----------
    log_probabilities : (n, K)
    log_prior : (K,)
        A learned marginal, in place of the paper's P(S|Z).
    """
    return (log_probabilities.exp() * (log_probabilities - log_prior)).sum(1).mean()


def compute_block_edge_loss(source: Tensor, target: Tensor, negative: Tensor, edge_logits: Tensor) -> Tensor:
    """Compute −E log P(A|S) of a stochastic block model, summing exactly over groups (WOD's Eq. 2).

    Parameters
    ----------
    source, target, negative : (batch, K)
        Group probabilities. Each row has one edge (source, target) and one non-edge (source, negative).
    edge_logits : (K, K)
        The log odds of an edge between two groups.
    """
    positive_loss = (source @ softplus(-edge_logits)) * target
    negative_loss = (source @ softplus(edge_logits)) * negative
    return (positive_loss + negative_loss).sum(1).mean()


def compute_feature_loss(residuals: Tensor, membership: Tensor, group_means: Tensor) -> Tensor:
    """Compute −E log P(X|S, A) = mean Σ_g S_g·‖r − μ_g‖²/2, up to a constant (WOD's Eq. 2).

    Parameters
    ----------
    residuals : (n, d)
        r: the features, less the part that the neighbors predict.
    membership : (n, K)
    group_means : (K, d)
        μ: the means of unit-variance Gaussians.
    """
    cross_terms = (residuals @ group_means.T - group_means.square().sum(1) / 2) * membership
    return (residuals.square().sum(1) / 2 - cross_terms.sum(1)).mean()


def compute_edge_loss(source: Tensor, target: Tensor, negative: Tensor) -> Tensor:
    """Compute DFGR's L_G (Eq. 7): the mean binary cross-entropy of the inner-product decoder σ(u·v).

    Parameters
    ----------
    source, target, negative : (batch, width)
        Embeddings. Each row has one edge (source, target) and one non-edge (source, negative).
    """
    return (softplus(-(source * target).sum(1)) + softplus((source * negative).sum(1))).mean() / 2
