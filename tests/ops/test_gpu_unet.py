"""The octant U-Net on CUDA gives what it gives on the CPU."""

import copy

import numpy as np
import pytest
import torch

import octant_cnn
from tests.cli.trained import train_model
from tests.data.terrain import generate_terrain, write_tiles

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def test_logits_and_gradients_match_the_cpu():
    torch.manual_seed(0)
    network = octant_cnn.build_network(["task=semseg", "model=octant_unet", "budget=cpu"])
    xyz, features = torch.randn(2, 4000, 3) * torch.tensor([60, 60, 5]), torch.rand(2, 4000, 6)
    results = []
    for device in ("cpu", "cuda"):
        replica = copy.deepcopy(network).to(device)
        logits = replica(xyz.to(device), features.to(device))
        logits.square().mean().backward()
        results.append([logits, torch.cat([p.grad.flatten() for p in replica.parameters()])])
    for expected, actual in zip(*results, strict=True):
        assert (actual.cpu() - expected).norm() < 1e-2 * expected.norm()


@pytest.mark.parametrize("precision", ["32", "bf16-mixed"])
def test_training_and_prediction_run_on_cuda(tmp_path, precision):
    write_tiles(tmp_path, "train/a.laz", "test/b.laz")
    checkpoint = train_model(
        tmp_path / ".run",
        f"task=semseg dataset=folder dataset.root={tmp_path} recipe=modern epoch_size=200",
        f"recipe.learning_rate=0.02 trainer=gpu +trainer.precision={precision} cuda_graph=true",
    )
    on_cpu, on_cuda = (octant_cnn.load(checkpoint, device) for device in ("cpu", "cuda"))
    expected, actual = (model.predict(tmp_path / "test/b.laz") for model in (on_cpu, on_cuda))
    np.testing.assert_allclose(actual.probabilities, expected.probabilities, atol=1e-3)
    assert np.mean(on_cuda.codes(actual) == generate_terrain(1)[2]) > 0.85
