"""Every setting takes effect or is rejected, and `init_from` brings its model's settings."""

import json
import pickle

import pytest
import torch
import yaml

import octant_cnn
from tests.data.layouts import write_modelnet_hdf5
from tests.data.terrain import generate_terrain, write_las

pytestmark = pytest.mark.usefixtures("no_figures")

SMOKE = ("budget=smoke", "trainer.max_epochs=1", "epoch_size=8")
DEMO = (*SMOKE, "dataset=demo", "dataset.limit=8")


@pytest.fixture
def train(command, tmp_path):
    """Runs octant-train, and returns the content of model.pt and of config.yaml."""

    def run(name, *arguments):
        result = command("octant-train", *arguments, f"output_dir={tmp_path / name}")
        assert result.returncode == 0, result.stderr
        config = yaml.safe_load((tmp_path / name / "config.yaml").read_text())
        return torch.load(tmp_path / name / "model.pt"), config

    return run


@pytest.mark.parametrize("widths", [[512, 256], [70, 9]])  # the first equals the YAML's value
def test_explicit_widths_are_not_scaled_by_budget(train, widths):
    model, config = train("run", *DEMO, f"model.cls.head_widths={widths}")
    assert model["weights"]["head.weight"].shape == (widths[-1], 8)
    assert config["model"]["sizes"]["head_widths"] == widths
    assert config["model"]["sizes"]["encoder"]["stages"][0]["widths"] == [8, 8, 16]
    assert config["task"]["classes"] == 8


def test_explicit_size_follows_interpolation():
    overrides = ["task=partseg", "budget=cpu", "model.cls.encoder.stages.0.widths=[7,200]"]
    stages = octant_cnn.build_network(overrides).encoder.stages
    assert [stage.widths for stage in stages[:2]] == [[7, 200], [64, 64, 128]]


def test_config_shows_ablation(train):
    _, config = train("run", *DEMO, "ablation=[knn,no_voting]")
    assert config["model"]["sizes"]["encoder"]["neighbors"] == "knn"
    assert (config["test"]["voting"], config["budget"]["votes"]) == (False, 1)


@pytest.mark.parametrize(
    "overrides",
    [
        "task=det recipe.augment.jitter=0.01",
        "task=det recipe.augment.mirror=false",
        "task=det recipe.label_smoothing=0.1",
        "task=det recipe.voting=true",
        "recipe.augment.color_dropout=0.5",
        "task=semseg recipe.augment.resample=true",
        "task=semseg +test.turn_degrees=30",
        "task=semseg budget.votes=3",
        "model.semseg.head_widths=[8]",
        "budget.det.points=64",
        "points=64 budget.cls.points=32",
        "model=pointnet recipe.t_net=false",
        "model=pointnet budget.cls.sample_scale=2",
        "recipe=modern model.cls.encoder.t_net_widths=[8,8,8,8]",
        "task.classes=3",
        "+dataset.test_area=3",
        "+dataset.up=y",
        "+logger.project=mine",
        "experiment=table11 model=pointnet points=64",
    ],
)
def test_setting_without_effect_is_rejected(command, tmp_path, overrides):
    key = overrides.split()[-1].lstrip("+").partition("=")[0]
    result = command("octant-train", *DEMO, *overrides.split(), f"output_dir={tmp_path}")
    assert result.returncode == 1
    assert f"error: {key} has no effect" in result.stderr
    assert not list(tmp_path.rglob("run.json"))


@pytest.mark.parametrize("flags", [[], ["-m"]])
def test_paths_need_no_hydra_quoting_and_zero_limit_keeps_all(command, tmp_path, flags):
    root = tmp_path / "Vol d'été (2), [a=b]"
    write_modelnet_hdf5(root)
    paths = (f"dataset.root={root}", f'output_dir={root}/1e3 \\ "x", y')
    result = command("octant-train", *flags, *SMOKE, *paths, "dataset.limit=0")
    assert result.returncode == 0, result.stderr
    (config_path,) = (root / '1e3 \\ "x", y').rglob("config.yaml")
    dataset = yaml.safe_load(config_path.read_text())["dataset"]
    assert (dataset["root"], dataset["limit"]) == (str(root), None)


def test_sweep_over_paths(command, tmp_path):
    roots = [tmp_path / "l'un (1)", tmp_path / "été"]
    result = command(
        "octant-train", "-m", f"dataset.root={roots[0]},{roots[1]}", f"output_dir={tmp_path}"
    )
    assert "2 of 2 jobs failed" in result.stderr
    assert all(f"not found in {root}." in result.stderr for root in roots)


def test_init_from_computes_what_packaged_model_computes():
    task, _ = octant_cnn.build(
        ["init_from=modelnet40", "budget=cpu", "dataset=demo", "dataset.limit=8"]
    )
    packaged = octant_cnn.load("modelnet40")
    assert task.card.preprocessing.points == packaged.card.preprocessing.points
    xyz = torch.rand(
        2, task.card.preprocessing.points, 3, generator=torch.Generator().manual_seed(0)
    )
    with torch.no_grad():
        actual, expected = (
            network.eval().encode(xyz, None).levels[-1].features
            for network in (task.network, packaged.network)
        )
    torch.testing.assert_close(actual, expected)


def test_init_from_inherits_unless_overridden(train, tmp_path):
    first, _ = train("first", *DEMO, "model=pointnet2", "recipe=modern", "points=256")
    start = f"init_from={tmp_path}/first/model.pt"
    second, _ = train("second", *DEMO, start)
    assert second["architecture"] == first["architecture"]
    assert (second["preprocessing"]["points"], second["preprocessing"]["resample"]) == (256, True)
    assert json.loads((tmp_path / "second/run.json").read_text())["model"] == "pointnet2"

    changes = ("points=32", "budget.dropout_scale=1", "model.cls.encoder.stages.1.radius=0.7")
    third, _ = train("third", *DEMO, start, "model=pointnet2", "recipe.dither=0", *changes)
    old, new = (model["architecture"]["sizes"] for model in (first, third))
    (old_stage, *_), (new_stage, second_stage, _) = (s["encoder"]["stages"] for s in (old, new))
    assert new_stage["points"] == old_stage["points"] / 8
    assert new_stage["radius"] == pytest.approx(2 * old_stage["radius"], rel=1e-3)
    assert (second_stage["radius"], new["dropout"]) == (0.7, [0.5, 0.5])
    assert (new["encoder"]["offset_gain"], third["architecture"]["dither"]) == (2, 0)


def test_init_from_keeps_block_size_and_channel_scales(train, command, tmp_path):
    for name, factor in (("old", 1), ("new", 2)):
        for seed, split in enumerate(("train", "val", "test")):
            xyz, intensity, codes = generate_terrain(seed)
            path = tmp_path / name / split / "tile.las"
            path.parent.mkdir(parents=True)
            write_las(path, xyz[::factor], intensity[::factor] // factor, codes[::factor])
    scans = (*SMOKE, "task=semseg", "dataset=folder")
    first, _ = train(
        "first", *scans, f"dataset.root={tmp_path}/old", "model=octant_cnn", "test.enabled=false"
    )
    arguments = [*scans, f"dataset.root={tmp_path}/new", f"init_from={tmp_path}/first/model.pt"]
    task, datamodule = octant_cnn.build(arguments)
    partition = datamodule.info.partition
    assert partition.model_dump(mode="json") == first["preprocessing"]["blocking"]
    assert pickle.loads(pickle.dumps(datamodule)).partition == partition  # as a loader worker
    assert set(first["training_hashes"]) < set(task.card.training_hashes)

    result = command("octant-train", *arguments, "dataset.val_fraction=0.5")
    assert "dataset.val_fraction has no effect" in result.stderr
