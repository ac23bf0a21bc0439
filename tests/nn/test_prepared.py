import pytest
import torch
from torch.utils._pytree import tree_leaves

from octant_cnn.nn import PreparedNetwork
from octant_cnn.ops import NonFiniteError
from tests.models.test_networks import build_small_network, create_inputs

MODELS = "octant_cnn", "pointnet", "pointnet2", "pointsift", "dgcnn", "pointnext", "octant_resnet"
CASES = [
    *((task, f"model={model}") for model in MODELS for task in ("partseg", "det")),
    ("cls", "ablation=[knn_sorted,mlp] +model.cls.encoder.any_heading=true +model.cls.thinning=2"),
    ("cls", "model=dgcnn"),
    ("semseg", "model=pointsift"),
]


@pytest.mark.parametrize(("task", "overrides"), CASES)
def test_replay_gives_the_same_bits_for_other_clouds(task, overrides):
    network, batch = build_small_network(f"task={task}", *overrides.split()), create_inputs(task)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
        prepared, clouds = PreparedNetwork(network), [0, 1, 2, 0]
        inputs = [{name: values[i : i + 1] for name, values in batch.items()} for i in clouds]
        actual = [prepared(**cloud) for cloud in inputs]
        expected = [network.eval()(**cloud) for cloud in inputs]
    torch.testing.assert_close(tree_leaves(actual), tree_leaves(expected), rtol=0, atol=0)


def test_replay_rejects_bad_values_and_ignores_later_training():
    network, batch = build_small_network("task=partseg"), create_inputs("partseg")
    expected = (prepared := PreparedNetwork(network))(**batch)
    with pytest.raises(NonFiniteError):
        prepared(**batch | {"xyz": batch["xyz"] * torch.nan})
    with pytest.raises((RuntimeError, IndexError)):
        prepared(**batch | {"category": batch["category"] + 16})
    network.head.bias.data += 1
    assert torch.equal(prepared(**batch), expected)


def test_network_that_branches_on_values_is_rejected():
    class Branching(torch.nn.Module):
        def forward(self, xyz):
            return xyz if xyz.sum() > 0 else -xyz

    with pytest.raises(RuntimeError, match="cannot be replayed"):
        PreparedNetwork(Branching())(torch.ones(1, 2, 3))
