import json
from pathlib import Path

import numpy as np
import pytest

from octant_cnn.preprocessing.corruptions import CORRUPTIONS
from octant_cnn.preprocessing.shapes import normalize_shape
from octant_cnn.reporting.collect import collect_runs
from octant_cnn.reporting.robustness import build_robustness_tables, draw_robustness_chart

RNG = np.random.default_rng(0)
SHAPE = normalize_shape(np.hstack([RNG.random((1000, 3)), np.arange(1000)[:, None]]))


def corrupt(name, strength):
    return CORRUPTIONS[name].apply(SHAPE, strength, ["index"], np.random.default_rng(1))


def compute_angle(name, strength, axis):
    """The degrees by which a least-squares fit of the corruption turns `axis`."""
    matrix = np.linalg.lstsq(SHAPE[:, :3], corrupt(name, strength)[:, :3])[0]
    np.testing.assert_allclose(matrix @ matrix.T, np.eye(3), atol=1e-5)
    return np.degrees(np.arccos(min(1, matrix[axis, axis])))


def test_each_corruption_has_its_stated_strength():
    np.testing.assert_allclose(corrupt("none", 0), SHAPE, atol=1e-6)
    assert (corrupt("jitter", 0.01) - SHAPE)[:, :3].std() == pytest.approx(0.01, rel=0.3)
    assert (len(corrupt("dropout", 90)), len(corrupt("crop", 25))) == (100, 750)
    kept_indices = corrupt("crop", 50)[:, 3].astype(int)
    assert np.linalg.norm(SHAPE[kept_indices, :3].mean(axis=0)) > 0.2
    assert compute_angle("tilt", 5, axis=2) == pytest.approx(5, abs=0.01)
    assert compute_angle("yaw", 180, axis=2) < 0.1 < compute_angle("yaw", 180, axis=0)
    assert 0.1 < compute_angle("rotation", 30, axis=2) <= 30
    unfiltered, filtered = corrupt("unfiltered", 10), corrupt("outliers", 10)
    assert len(unfiltered) == 1010
    assert unfiltered[:, :3].std() < 0.2 * SHAPE[:, :3].std()
    assert filtered[:, :3].std() == pytest.approx(SHAPE[:, :3].std(), rel=0.05)


@pytest.mark.usefixtures("no_figures")
def test_experiment_and_evaluation_share_one_table(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = "dataset=demo", "budget=smoke", "dataset.limit=8", "model=octant_resnet"
    result = command("octant-train", "experiment=robustness", *arguments)
    assert result.returncode == 0, result.stderr
    assert "The same, unfiltered" in result.stdout
    (run,) = Path("outputs").glob("cls-*")
    arguments = f"checkpoint={run}/model.pt", "test.robustness=true", "output_dir=outputs/mine"
    assert command("octant-eval", *arguments).returncode == 0
    metrics = json.loads((run / "metrics.json").read_text())
    assert json.loads(Path("outputs/mine/metrics.json").read_text()) == metrics
    assert metrics["test/robustness/none/0"] == metrics["test/oa"]

    assert command("octant-report", "input=outputs").returncode == 0
    report, accuracy = Path("outputs/report.md").read_text(), metrics["test/robustness/crop/50"]
    assert "| corruption | strength | octant_resnet | mine |" in report
    assert f"| Cut off by a plane, % | 50 | {100 * accuracy:.1f} | {100 * accuracy:.1f} |" in report
    (table,) = build_robustness_tables(collect_runs(Path("outputs")))
    crop_panel = draw_robustness_chart(table).axes[2]
    assert [line.get_ydata()[-1] for line in crop_panel.lines] == [100 * accuracy] * 2
