"""Under synchronised batch norm, two processes compute what one does on the whole batch."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from octant_cnn.nn.layers import PooledMlp
from octant_cnn.ops.norm import enable_sync_batch_norm
from octant_cnn.runs.distributed import DistributedContext
from tests.runs import faults
from tests.runs.processes import (
    Process,
    build_torchrun_environments,
    finish_all,
    start_training,
    train,
)


def compare_with_torch_layers(dtype, tolerance):
    DistributedContext()
    half = slice(torch.distributed.get_rank(), None, 2)
    torch.manual_seed(0)
    fused = PooledMlp([5], [24, 40]).to(dtype)
    for norm in (module for module in fused.modules() if isinstance(module, nn.BatchNorm1d)):
        nn.init.normal_(norm.weight)
    whole = copy.deepcopy(fused)
    # The halves differ, so that moments of one alone would be far off.
    values = (torch.randn(6, 70, 5) + 3 * (torch.arange(6) % 2)[:, None, None]).to(dtype)
    pull = torch.randn(6, 40, dtype=dtype)

    rows = values.requires_grad_().flatten(0, 1)
    for layer in (*whole.points.steps, whole.pooled):
        rows = layer.norm(rows @ layer.weight).relu()
    expected = rows.view(6, 70, 40).max(dim=1).values
    (expected * pull).sum(dim=1).mean().backward()

    enable_sync_batch_norm(fused, True)
    own = values[half].detach().requires_grad_()
    parallel = DistributedDataParallel(fused, broadcast_buffers=False)
    found = parallel(own)[:, 0]
    (found * pull[half]).sum(dim=1).mean().backward()

    def results(network, output, gradient):
        gradients = {f"{name}.grad": p.grad for name, p in network.named_parameters()}
        return gradients | network.state_dict() | {"output": output, "input": gradient}

    torch.testing.assert_close(
        results(fused, found, own.grad / 2),
        results(whole, expected[half], values.grad[half]),
        rtol=tolerance,
        atol=tolerance,
    )


# Float32 runs on the kernels, and float64 on the reference implementations, as a GPU does.
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float64, 1e-10)])
def test_outputs_gradients_and_running_statistics_match_torch(dtype, tolerance):
    finish_all(
        Process(compare_with_torch_layers, dtype, tolerance, **rank)
        for rank in build_torchrun_environments(2)
    )


@pytest.mark.parametrize("model", ["octant_cnn", "pointnet"])  # the second has a summed penalty
def test_training_step_gradient_is_independent_of_world_size(model, tmp_path):
    overrides = f"model={model}", "trainer.sync_batchnorm=true", "trainer.max_steps=1"
    overrides += "test.enabled=false", "dataset.val_fraction=0.1"
    train(tmp_path / "one", *overrides, faults=[faults.train_on_fixed_batch(tmp_path / "one.pt")])
    finish_all(
        start_training(
            tmp_path / "two", *overrides, faults=[faults.train_on_fixed_batch(file)], **rank
        )
        for file, rank in zip(
            (tmp_path / "two.pt", tmp_path / "_"), build_torchrun_environments(2), strict=True
        )
    )
    one, two = (torch.load(tmp_path / name, weights_only=True) for name in ("one.pt", "two.pt"))
    # Rounding can hand a maximum to another point, so this compares the whole, not each entry.
    assert (one - two).norm() < 0.02 * one.norm()
