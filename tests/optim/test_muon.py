import pytest
import torch

from octant_cnn.optim.muon import Muon, orthogonalize


@pytest.mark.parametrize("shape", [(200, 32), (32, 200), (48, 48)])
def test_orthogonalizing_acts_on_the_singular_values_alone(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, values, right = torch.linalg.svd((matrix / matrix.norm()).double(), full_matrices=False)
    for _ in range(5):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    expected = (left * values) @ right
    result, zero, _, transposed = orthogonalize([matrix, 0 * matrix, torch.eye(5), 9 * matrix.T])
    torch.testing.assert_close(result.double(), expected, atol=1e-3, rtol=0)
    torch.testing.assert_close(transposed.double(), expected.T, atol=1e-3, rtol=0)
    assert not zero.any()


def test_steps_follow_torchs_own_muon_and_adamw():
    torch.manual_seed(0)
    start, rates = [torch.randn(64, 32), torch.randn(32)], {"lr": 0.01, "weight_decay": 0.1}
    ours, theirs = ([weight.clone().requires_grad_() for weight in start] for _ in range(2))
    optimizers = [
        Muon([{"params": ours[:1], "orthogonal": True}, {"params": ours[1:]}], **rates),
        torch.optim.Muon(theirs[:1], momentum=0.9, adjust_lr_fn="match_rms_adamw", **rates),
        torch.optim.AdamW(theirs[1:], **rates),
    ]
    for _ in range(5):
        for mine, other in zip(ours, theirs, strict=True):
            mine.grad = torch.randn_like(mine)
            other.grad = mine.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for mine, other, first in zip(ours, theirs, start, strict=True):
        assert (mine - other).norm() < 0.03 * (other - first).norm()  # torch's is in bfloat16
