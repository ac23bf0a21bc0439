"""What `recipe=paper` trains and tests on in part and semantic segmentation."""

import json

import numpy as np
import pytest

import octant_cnn
from octant_cnn.metadata import CELL_SIZE
from octant_cnn.preprocessing.blocks import sample_block_point_indices
from octant_cnn.preprocessing.scene import Scene
from tests.cli.trained import train_model
from tests.data.layouts import write_shapenetpart_hdf5


@pytest.mark.parametrize(("recipe", "expected_count"), [("paper", 6), ("modern", 9)])
def test_only_the_paper_recipe_leaves_out_the_validation_shapes(tmp_path, recipe, expected_count):
    write_shapenetpart_hdf5(tmp_path, train=6, val=3)
    overrides = ["task=partseg", "budget=smoke", f"recipe={recipe}", f"dataset.root={tmp_path}"]
    _, datamodule = octant_cnn.build(overrides)
    assert datamodule.info.training_sample_count == expected_count


def test_each_block_of_100_points_gives_equally_many_samples():
    rng = np.random.default_rng(0)
    counts = [1000, 99, 120]
    xyz = np.concatenate(
        [rng.uniform(0, 0.99, (n, 3)) + np.array([x, 0, 0]) for x, n in enumerate(counts)]
    )
    xyz[0] = 0
    labels = np.repeat(np.arange(3, dtype=np.uint8), counts)
    room, _ = Scene.from_points("room", xyz, np.zeros((len(xyz), 3), np.uint8), labels)
    rows = sample_block_point_indices(room, round(1 / CELL_SIZE), 256)
    assert np.bincount(room.labels[rows]).tolist() == [256, 0, 256]
    assert np.bincount(room.labels[np.unique(rows)]).tolist() == [256, 0, 120]


@pytest.mark.parametrize("recipe", ["paper", "modern"])
def test_rooms_get_the_sampled_metrics_only_without_overlap(tmp_path, recipe):
    train_model(tmp_path, f"task=semseg dataset=demo recipe={recipe}")
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert ("test/sampled_miou" in metrics) == (recipe == "paper")
    if recipe == "paper":
        assert 0 < abs(metrics["test/sampled_oa"] - metrics["test/oa"]) < 0.1
