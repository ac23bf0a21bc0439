"""Mixed precision rounds features, but neither coordinates nor scores."""

import pytest
import torch

from octant_cnn.ops import plain_only, search
from octant_cnn.ops.reference import layers as reference
from octant_cnn.reporting.record import Metrics
from tests.runs.processes import SMOKE, TASKS


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize("task", TASKS)
def test_bf16_keeps_geometry_in_float32(task, command, tmp_path, monkeypatch):
    geometry, features = set(), set()
    cloud, offsets, gather_max = (
        search._prepare_cloud,
        reference.compute_offsets,
        reference.gather_max,
    )

    def note_cloud(name, xyz, reference_xyz=None):
        geometry.add(xyz.dtype)
        return cloud(name, xyz, reference_xyz)

    def note_offsets(*arguments):
        geometry.add((found := offsets(*arguments)).dtype)
        return found

    def note_features(values, index):
        features.add(values.dtype)
        return gather_max(values, index)

    monkeypatch.setattr(search, "_prepare_cloud", note_cloud)
    monkeypatch.setattr(reference, "compute_offsets", note_offsets)
    monkeypatch.setattr(reference, "gather_max", note_features)
    run, again = tmp_path / "run", tmp_path / "again"
    overrides = f"task={task}", "trainer.precision=bf16-mixed", "trainer.max_epochs=1"
    overrides += ("dataset.limit=8",) if task in ("cls", "partseg") else ()
    with plain_only():  # the CPU kernels stay in float32
        result = command("octant-train", *SMOKE, *overrides, f"output_dir={run}")
    assert result.returncode == 0, result.stderr
    assert geometry == {torch.float32}
    assert torch.bfloat16 in features

    model = f"checkpoint={run / 'model.pt'}"
    with plain_only():
        command("octant-eval", model, "trainer.accelerator=cpu", f"output_dir={again}")
    metrics, evaluated = (Metrics.read(directory).root for directory in (run, again))
    assert evaluated.items() <= metrics.items()
    for boxes in again.glob("results/*.txt"):
        assert boxes.read_text() == (run / "results" / boxes.name).read_text()
