import pytest
import torch
from torch.testing import assert_close
from torch_geometric.utils import to_undirected

from faircore.nn.backbones import GcnNetwork, GinNetwork, HopsNetwork
from faircore.nn.channels import GATE_GAIN, ChannelNetwork, GroupErasure, build_channel_adjacency
from faircore.nn.dfgr import PROTOTYPE_CHANNELS, AttentionLayer, PrototypeNetwork
from faircore.nn.inputs import Adjacency, GraphInputs
from faircore.nn.losses import compute_group_correlation
from faircore.nn.pyg import GATConv, GCNConv, GINConv, SimpleConv
from faircore.stats.adjacency import build_adjacency
from helpers.graphs import build_small_graph

GRAPH = build_small_graph(40)
EDGE_INDEX = to_undirected(torch.tensor(GRAPH.edges).long())


@pytest.fixture
def inputs(monkeypatch):
    monkeypatch.setattr("faircore.nn.backbones.BLOCK_ROWS", 16)
    torch.manual_seed(0)
    return GraphInputs(
        torch.tensor(GRAPH.features, requires_grad=True),
        Adjacency(build_adjacency(GRAPH.edges, GRAPH.node_count)),
    )


def assert_same_value_and_gradient(actual, expected, x):
    assert_close(actual, expected)
    gradients = [torch.autograd.grad(y.square().sum(), x, retain_graph=True) for y in (actual, expected)]
    assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_gcn_matches_two_gcnconv_layers(inputs):
    module, conv1, conv2 = GcnNetwork(4), GCNConv(4, 64), GCNConv(64, 1)
    conv1.lin.weight, conv1.bias = module.layers[0].weight, module.layers[0].bias
    conv2.lin.weight, conv2.bias = module.head.weight, module.head.bias
    expected = conv2(conv1(inputs.x, EDGE_INDEX).relu(), EDGE_INDEX).squeeze(1)
    assert_same_value_and_gradient(module(inputs), expected, inputs.x)
    assert_close(module.head(module.encode_nodes(inputs)).squeeze(1), expected)


def test_gin_matches_two_ginconv_layers(inputs):
    module = GinNetwork(4)
    conv1, conv2 = GINConv(module.first), GINConv(module.second)
    assert_same_value_and_gradient(
        module.encode_nodes(inputs), conv2(conv1(inputs.x, EDGE_INDEX), EDGE_INDEX), inputs.x
    )


def test_x_hops_matches_repeated_mean_aggregation(inputs):
    mean = SimpleConv("mean")
    one_hop = mean(inputs.x, EDGE_INDEX)
    assert_same_value_and_gradient(
        inputs.x_hops, torch.cat([inputs.x, one_hop, mean(one_hop, EDGE_INDEX)], 1), inputs.x
    )


def test_attention_layer_matches_gatconv_on_nonnegative_inputs(inputs):
    module, gat = AttentionLayer(4), GATConv(4, 4, add_self_loops=False, bias=False)
    with torch.no_grad():
        module.xi.fill_(0.5)
        gat.lin.weight.copy_(module.lin.weight.abs_())
        gat.att_dst.copy_(module.att.normal_()[0])
        gat.att_src.copy_(module.att[1])
    h = inputs.x.abs()
    assert_same_value_and_gradient(module(h, inputs.adj.mean.pattern), 0.5 * h + gat(h, EDGE_INDEX), inputs.x)


@pytest.mark.parametrize("normalize", [False, True])
def test_equal_edge_scores_give_mean_aggregation(inputs, normalize):
    adj = build_channel_adjacency(inputs.adj, torch.zeros(3, EDGE_INDEX.shape[1]), normalize)
    assert_close(adj @ inputs.x.expand(3, -1, -1), SimpleConv("mean")(inputs.x, EDGE_INDEX).expand(3, -1, -1))


def test_normalized_edge_weights_sum_to_one_per_node_and_channel(inputs):
    adj = build_channel_adjacency(inputs.adj, torch.randn(3, EDGE_INDEX.shape[1]), normalize=True)
    ones = torch.ones(GRAPH.node_count, 1)
    assert_close(adj @ ones.expand(3, -1, -1), (inputs.adj.mean @ ones).expand(3, -1, -1))


def test_erasure_hides_group_outside_group_units():
    torch.manual_seed(0)
    membership = torch.eye(2).repeat(2000, 1)
    x = torch.randn(4000, 4) + 2 * membership[:, :1]
    messages = tuple(torch.randn(2, 4, 4000, 8) + membership[:, :1])
    network = ChannelNetwork(4, num_channels=4)
    network.group_channel.fill_(2)
    network.load_state_dict(GroupErasure(network, x, messages, membership).compute_weights(), strict=False)
    units = network(x, messages).transpose(1, 2).flatten(0, 1)
    correlations = torch.stack([compute_group_correlation(unit[:, None], membership) for unit in units])
    assert (correlations > 0.05).nonzero().flatten().tolist() == [16, 17, 18, 19]


def test_closed_gate_masks_only_group_channel():
    network = ChannelNetwork(4, num_channels=2)
    network.group_channel.fill_(1)
    with torch.no_grad():
        network.shut[0] = 1
    assert (network.compute_gates() == 0).nonzero().tolist() == [[1, 0]]
    channels = torch.randn(2, 5, network.width)
    changed = channels.clone()
    changed[1, :, 0] = 1e6
    assert_close(network.compute_logits(changed), network.compute_logits(channels))


def test_gates_have_gradient_at_their_bounds_and_none_beyond():
    network = ChannelNetwork(4, num_channels=8)
    with torch.no_grad():
        network.shut.copy_(torch.tensor([-1, 0, 1, 2]) / GATE_GAIN)
    mask = network.compute_gates()[0]
    assert mask.tolist() == [1, 1, 0, 0]
    assert torch.autograd.grad(mask.sum(), network.shut)[0].tolist() == [0, -GATE_GAIN, -GATE_GAIN, 0]


def test_prototype_assignment_is_softmax_of_negative_distance():
    torch.manual_seed(0)
    network, h = PrototypeNetwork(HopsNetwork(4), num_prototypes=4), torch.randn(6, PROTOTYPE_CHANNELS)
    prototypes = torch.nn.init.normal_(network.prototypes)
    assert_close(network.assign_prototypes(h), (-torch.cdist(h, prototypes).square() / 2).softmax(1))
