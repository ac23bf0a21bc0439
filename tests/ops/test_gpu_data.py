"""Shapes that live on a device. CPU tensors stand in for it where there is no GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from octant_cnn.data import SyntheticPartDataModule, SyntheticShapeDataModule, shape_datamodule
from octant_cnn.data.shapes import Shapes
from octant_cnn.reporting.record import Metrics
from tests.runs.processes import SMOKE

SIZES, POINTS = [1, 5, 16, 100], 16


def create_datamodule(kind=SyntheticPartDataModule, points=POINTS, xyz=None, **augment):
    """A point's part is its index, and so is its x unless `xyz` gives all positions."""
    datamodule = kind(limit=len(SIZES), points=points, augment=augment)
    indices = np.split(np.arange(sum(SIZES)), np.cumsum(SIZES)[:-1])
    shapes = Shapes.join([np.outer(own, [1, 0, 0]) for own in indices], [3, 2, 1, 0], indices)
    datamodule.splits = {
        "train": (shapes if xyz is None else replace(shapes, xyz=xyz), np.arange(4))
    }
    return datamodule


@pytest.fixture(autouse=True)
def fit_on_any_device(monkeypatch):
    monkeypatch.setattr(shape_datamodule, "_fits_on_device", lambda device, byte_count: True)


def sample_batch(datamodule, device, indices, seed=0):
    batch = datamodule.create_device_builder(torch.device(device))(
        np.array(indices), np.random.default_rng(seed)
    )
    assert {tensor.device.type for tensor in batch.values()} == {device}
    return {name: tensor.cpu().numpy() for name, tensor in batch.items()}


@pytest.mark.parametrize("kind", [SyntheticShapeDataModule, SyntheticPartDataModule])
def test_batches_are_laid_out_as_the_hosts(tensor_device, kind):
    datamodule = create_datamodule(kind)
    actual = sample_batch(datamodule, tensor_device, [2, 0])
    expected = datamodule.build_training_batch(np.array([2, 0]), np.random.default_rng(0))
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        assert actual[name].dtype == values.dtype
        for ours, theirs in zip(actual[name], values, strict=True):
            assert (ours.shape, sorted(ours.flat)) == (theirs.shape, sorted(theirs.flat))


@pytest.mark.parametrize("resample", [False, True])
def test_a_shapes_own_points_are_drawn_evenly_with_their_labels(tensor_device, resample):
    datamodule = create_datamodule(resample=resample)
    batch = sample_batch(datamodule, tensor_device, [0, 1, 2, 3] * 100)
    assert np.array_equal(batch["xyz"][..., 0], batch["label"])
    for shape, size in enumerate(SIZES):
        size = size if resample else min(size, POINTS)
        rows = batch["label"][shape::4] - datamodule.splits["train"][0].starts[shape]
        assert set(rows.flat) == set(range(size))
        assert all(np.ptp(np.bincount(one, minlength=size)) <= 1 for one in rows)
        assert len(set(rows[:, 0])) > size / 2


def test_augmentation_has_its_standard_deviations_and_depends_only_on_the_seed(tensor_device):
    datamodule = create_datamodule(
        points=512,
        xyz=np.ones((sum(SIZES), 3), np.float32),
        turn="any",
        scale=(2, 2),
        shift=0.1,
        jitter=0.01,
    )
    state = torch.get_rng_state()
    xyz, again, other = (
        sample_batch(datamodule, tensor_device, [3] * 200, seed)["xyz"] for seed in (0, 0, 1)
    )
    assert np.array_equal(xyz, again)
    assert torch.get_rng_state().equal(state)
    centers = xyz.mean(axis=1, keepdims=True)
    assert (xyz - centers).std() == pytest.approx(0.01, rel=0.02)
    assert (xyz - other).std(axis=1).mean() == pytest.approx(0.01 * 2**0.5, rel=0.02)
    assert [centers[..., 2].min(), centers[..., 2].max()] == pytest.approx([1.9, 2.1], abs=0.01)
    assert centers[..., :2].std() == pytest.approx(2, rel=0.05)


def test_a_run_trains_on_batches_made_on_its_device(command, monkeypatch, tmp_path):
    monkeypatch.setattr("octant_cnn.callbacks.result_writer.draw_run", lambda folder: [])
    build_training_batch = SyntheticPartDataModule.build_training_batch

    def build_single_sample(datamodule, indices, rng):
        assert len(indices) == 1, "only the FLOP count may build a batch on the host"
        return build_training_batch(datamodule, indices, rng)

    monkeypatch.setattr(SyntheticPartDataModule, "build_training_batch", build_single_sample)
    overrides = "task=partseg", "dataset.limit=8", "trainer.max_epochs=1", "workers=2"
    result = command("octant-train", *SMOKE, *overrides, f"output_dir={tmp_path}")
    assert result.returncode == 0, result.stderr
    assert Metrics.read(tmp_path).root["test/instance_miou"] > 0
