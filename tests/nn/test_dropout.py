import pytest
import torch

from octant_cnn.nn.dropout import Dropout


@pytest.mark.parametrize("rate", [0.06, 0.5])
def test_large_masks_drop_the_given_fraction_and_follow_the_seed(rate):
    dropout, ones = Dropout(rate), torch.ones(3, 1001, 67, requires_grad=True)
    torch.manual_seed(0)
    first, second = dropout(ones), dropout(ones)
    assert first.unique().tolist() == pytest.approx([0, 1 / (1 - rate)], rel=1e-4)
    assert (first == 0).float().mean() == pytest.approx(rate, abs=0.005)
    assert (first + second == 0).float().mean() == pytest.approx(rate**2, abs=0.005)
    assert torch.autograd.grad(first.sum(), ones)[0].equal(first)
    torch.manual_seed(0)
    assert dropout(ones).equal(first)
    assert dropout.eval()(ones).equal(ones)
