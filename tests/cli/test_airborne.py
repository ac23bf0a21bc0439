"""The packaged airborne model, on generated surveys that it was not trained on."""

from pathlib import Path

import laspy
import numpy as np
import pytest
import torch
from sklearn.metrics import jaccard_score

import octant_cnn
from experiments.airborne.scenes import Survey
from octant_cnn.checkpoint.serialization import locate_model
from octant_cnn.runs.config import compose
from octant_cnn.runs.run_config import RunConfig
from tests.data.terrain import GROUND, ORIGIN, ROOF, TREE, generate_terrain, write_las, write_tiles

FOOT = 0.3048
RECIPE = ["task=semseg", "dataset=folder", "recipe=modern", "budget=cpu"]


@pytest.fixture(scope="module")
def model():
    return octant_cnn.load("airborne")


def test_weights_are_small_and_follow_from_the_committed_config(model):
    assert locate_model(Path("airborne")).stat().st_size < 5e6
    config_directory = Path(__file__).parents[2] / "experiments/airborne/conf"
    config = RunConfig.from_hydra(compose([*RECIPE, "+preset=airborne"], config_directory))
    options = {key: value for key, value in config.dataset.options.items() if key != "root"}
    assert (model.card.dataset.options, model.card.preprocessing.points) == (options, config.points)
    assert model.class_codes == [1, 2, 3, 4, 5, 6]


def test_a_tile_in_feet_gets_asprs_classes_and_heights(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    xyz, intensity, codes = generate_terrain(5, side=50, density=4)
    stored_codes = np.r_[[7, 18], np.zeros(len(xyz) - 2, int)]
    write_las(Path("in/a.laz"), (xyz - ORIGIN) / FOOT + ORIGIN, intensity, stored_codes)
    np.savetxt("in/b.xyz", xyz[:500] / FOOT)
    arguments = "checkpoint=airborne", "input=in", "unit=ft", "votes=1"
    result = command("octant-predict", *arguments, "output=out", "height_above_ground=true")
    assert result.returncode == 0, result.stderr
    las = laspy.read("out/a.laz")
    classes, heights = np.array(las.classification), np.array(las["height_above_ground"])
    assert classes[:2].tolist() == [7, 18]
    for code, expected in ((GROUND, [GROUND]), (TREE, [3, 4, TREE]), (ROOF, [ROOF])):
        assert np.isin(classes[codes == code], expected).mean() > 0.85
    assert np.nanmedian(heights[codes == ROOF]) == pytest.approx(5 / FOOT, abs=0.3)

    command("octant-predict", *arguments, "output=kept", "las_classification=false")
    np.testing.assert_array_equal(laspy.read("kept/a.laz").classification, stored_codes)


def test_ground_is_found_in_a_new_generated_survey_with_noise(model):
    fields = Survey(np.random.default_rng(1000)).scan()
    xyz = np.column_stack([fields[axis] for axis in "xyz"])
    is_ground = fields["classification"] == GROUND
    noise = xyz[is_ground][:: is_ground.sum() // 20] - [0, 0, 15]
    codes = model.codes(model.predict(np.vstack([xyz, noise]), votes=1))
    assert jaccard_score(is_ground, codes[: len(xyz)] == GROUND) > 0.9
    assert np.mean(codes[len(xyz) :] == GROUND) < 0.2


def test_init_from_keeps_the_outputs_of_the_same_las_codes(model, tmp_path):
    write_tiles(tmp_path, "train/a.laz", "test/b.laz", side=25)
    classes = "dataset.classes={2:terrain,5:tree,6:roof}"
    task, _ = octant_cnn.build([*RECIPE, f"dataset.root={tmp_path}", classes, "init_from=airborne"])
    assert task.card.preprocessing.blocking == model.card.preprocessing.blocking
    torch.testing.assert_close(task.network.head.weight, model.network.head.weight[:, [1, 4, 5]])
