import torch
from torch import nn

from octant_cnn.nn import TNet


def test_a_t_net_aligns_to_the_same_bits_in_any_batch_and_keeps_its_gradient():
    torch.manual_seed(0)
    t_net, xyz = TNet(3, [16, 32, 64, 32]).eval(), torch.rand(64, 20, 3)
    nn.init.normal_(t_net.head.weight)
    aligned, _ = t_net(xyz)
    assert not aligned.allclose(xyz, atol=0.01)
    assert torch.cat([t_net(pair)[0] for pair in xyz[:8].split(2)]).equal(aligned[:8])
    aligned.sum().backward()
    assert t_net.head.weight.grad.any()
