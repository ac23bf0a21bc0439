"""Whole runs on a GPU, where the training step is captured in a CUDA graph."""

import copy
import csv
import json
from unittest.mock import patch

import pytest
import torch

from octant_cnn.errors import RunError
from octant_cnn.optim.cuda_graph import CapturedStep
from octant_cnn.optim.muon import build_optimizer
from octant_cnn.tasks.base import Task
from tests.cli.trained import train_model
from tests.ops.test_gpu_steps import STEPS, build_task_and_batch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def read_losses(run_directory):
    with (run_directory / "metrics.csv").open() as file:
        return [float(row["train/loss"]) for row in csv.DictReader(file)]


def flatten_state(task):
    return torch.cat([tensor.flatten().float() for tensor in task.state_dict().values()])


@pytest.mark.parametrize("overrides", STEPS)
def test_cuda_graph_takes_the_eager_step_on_new_points_at_a_new_rate(overrides):
    task, batch = build_task_and_batch(overrides, "cuda")
    optimizer = build_optimizer(task.network, task.recipe, fused=True)
    step = CapturedStep(task.compute_loss, optimizer, tf32=False)
    for _ in range(4):
        step(batch)
    batch = {name: values.flip(0) for name, values in batch.items()}
    batch["points" if "points" in batch else "xyz"] *= 0.8
    for group in optimizer.param_groups:
        group["lr"] *= 3
    eager, initial = copy.deepcopy(task), flatten_state(task)
    eager_optimizer = build_optimizer(eager.network, task.recipe, fused=True)
    eager_optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    eager_optimizer.zero_grad()
    (loss := eager.compute_loss(batch)[0]).backward()
    eager_optimizer.step()

    assert step(batch)[0].item() == pytest.approx(loss.item(), rel=1e-3)
    assert (flatten_state(task) - flatten_state(eager)).norm() < 0.01 * (
        flatten_state(eager) - initial
    ).norm()
    for name, weight in task.named_parameters():
        if weight.ndim > 1:
            torch.testing.assert_close(weight, eager.get_parameter(name), rtol=0, atol=1e-3)


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("task", ["cls", "partseg", "semseg", "det"])
def test_cuda_run_learns_in_each_precision(tmp_path, task, precision):
    overrides = f"task={task} trainer.precision={precision} trainer.max_epochs=12"
    with patch.object(
        CapturedStep, "_capture", autospec=True, side_effect=CapturedStep._capture
    ) as spy:
        train_model(tmp_path, overrides, "dataset=demo recipe=modern trainer=gpu cuda_graph=true")
    assert spy.called == (precision != "16-mixed")
    losses = read_losses(tmp_path)
    assert losses[-1] < 0.95 * losses[0]
    assert json.loads((tmp_path / "metrics.json").read_text())


@pytest.mark.parametrize("device", ["gpu", "cpu"])
def test_cuda_run_resumes_on_either_device(tmp_path, device):
    overrides = "dataset=demo model=pointnet trainer.max_epochs=4 budget.dropout_scale=0"
    overrides += " cuda_graph=true tf32=false"
    train_model(tmp_path / "whole", overrides, "trainer=gpu")
    start_epoch = Task.on_train_epoch_start

    def fail_in_third_epoch(task):
        if task.current_epoch == 2:
            raise RunError("stopped")
        start_epoch(task)

    with patch.object(Task, "on_train_epoch_start", fail_in_third_epoch), pytest.raises(RunError):
        train_model(tmp_path / "resumed", overrides, "trainer=gpu")
    train_model(tmp_path / "resumed", overrides, f"trainer={device}")
    expected = read_losses(tmp_path / "whole")
    # A CPU draws other batches.
    count = 4 if device == "gpu" else 2
    assert read_losses(tmp_path / "resumed")[:count] == pytest.approx(expected[:count], rel=0.02)
    assert len(read_losses(tmp_path / "resumed")) == 4
