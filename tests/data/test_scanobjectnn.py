"""The layout is that which public loaders describe. No real copy has been read."""

import numpy as np
import pytest

from octant_cnn.data import ScanObjectNNDataModule
from octant_cnn.errors import InputError
from tests.data.layouts import write_hdf5

FILES = {
    "obj_only": "main_split_nobg/{}_objectdataset.h5",
    "obj_bg": "main_split/{}_objectdataset.h5",
    "pb_t25": "main_split/{}_objectdataset_augmented25_norot.h5",
    "pb_t25_r": "main_split/{}_objectdataset_augmented25rot.h5",
    "pb_t50_r": "main_split/{}_objectdataset_augmentedrot.h5",
    "pb_t50_rs": "main_split/{}_objectdataset_augmentedrot_scale75.h5",
}


@pytest.fixture
def root(tmp_path):
    """Each variant's shapes are tall along y, and have that variant's index as their label."""
    rng = np.random.default_rng(0)
    for label, pattern in enumerate(FILES.values()):
        for prefix, count in ("training", 3), ("test", 2):
            data = np.float32(rng.random((count, 40, 3)) * [1, 9, 1] + 50)
            arrays = {"data": data, "label": np.full(count, label), "mask": np.zeros((count, 40))}
            write_hdf5(tmp_path / "h5_files" / pattern.format(prefix), **arrays)
    return tmp_path


@pytest.mark.parametrize(("label", "variant"), list(enumerate(FILES)))
def test_each_variant_reads_its_own_files_with_z_up(root, label, variant):
    datamodule = ScanObjectNNDataModule(root, variant=variant)
    assert datamodule.info.class_names[4] == "chair"
    assert f"Not the official ScanObjectNN {variant.upper()}" in datamodule.info.description
    (batch,) = datamodule.test_dataloader()
    assert batch["label"].tolist() == [label, label]
    assert batch["xyz"].std(dim=1).argmax(dim=1).tolist() == [2, 2]
    assert batch["xyz"].norm(dim=2).amax(dim=1).tolist() == pytest.approx([1, 1])


@pytest.mark.usefixtures("no_figures")
def test_command_trains_on_it_or_names_the_missing_files(root, command):
    arguments = "dataset=scanobjectnn", "model=pointnext", "budget=smoke", f"output_dir={root}/run"
    result = command("octant-train", *arguments, f"dataset.root={root}/h5_files/main_split")
    assert result.returncode == 0, result.stderr
    with pytest.raises(InputError, match=r"training_objectdataset_augmentedrot_scale75\.h5"):
        ScanObjectNNDataModule(root / "run").setup()
