import json
import pickle
import re
from functools import partial

import numpy as np
import pytest

from octant_cnn.data import ShapeNetPartDataModule
from octant_cnn.data.shapenetpart import load_shapenetpart
from octant_cnn.data.shapenetpart_classes import CATEGORY_NAMES, CATEGORY_PARTS, SYNSETS
from octant_cnn.errors import InputError
from tests.data import layouts
from tests.data.shape_checks import assert_same_shapes

WRITERS = {
    "hdf5": layouts.write_shapenetpart_hdf5,
    "normals": partial(layouts.write_shapenetpart_text, normals=True),
    "pts": partial(layouts.write_shapenetpart_text, normals=False),
}


@pytest.mark.parametrize("release", WRITERS)
def test_all_points_load_with_global_part_labels(tmp_path, release):
    written = WRITERS[release](tmp_path / "release")
    dataset = load_shapenetpart(tmp_path)
    assert_same_shapes(dataset.train, written["train"])
    assert_same_shapes(dataset.validation, written["val"])
    assert_same_shapes(dataset.test, written["test"])
    assert len(set(dataset.part_names)) == 50
    for name, _, category, first, count in layouts.PART_CATEGORIES:
        assert dataset.category_names[category] == name
        assert dataset.category_parts[category] == list(range(first, first + count))
    assert re.match("Not the official .* 6 train, 3 val, 4 test shapes of 64", dataset.description)


def build_line_editor(number, content):
    return lambda path: layouts.replace_line(path, number, content)


def build_part_editor(change):
    return lambda path: layouts.edit_hdf5(path, "pid", change)


VAL_LIST = "train_test_split/shuffled_val_file_list.json"
MUG_LABELS = "03797390/points_label/val0.seg"


@pytest.mark.parametrize(
    ("release", "name", "corrupt", "cause"),
    [
        (
            "pts",
            MUG_LABELS,
            build_line_editor(2, b""),
            ": has 64 labels for the 65 points of .*val0.pts",
        ),
        (
            "pts",
            MUG_LABELS,
            build_line_editor(2, b"0"),
            ", line 2: part 0 is out of range for Mug; .* 1 to 2",
        ),
        ("pts", MUG_LABELS, build_line_editor(2, b"3"), ", line 2: part 3 is out of range"),
        ("pts", MUG_LABELS, lambda path: path.unlink(), ": is missing"),
        ("pts", "03797390/points/val0.pts", build_line_editor(7, b"0 NaN 0"), ", line 7: NaN"),
        (
            "normals",
            "03797390/val0.txt",
            build_line_editor(9, b"0 0 0 0 1 0 35"),
            ", line 9: .* 36 to 37",
        ),
        (
            "normals",
            "03797390/val0.txt",
            build_line_editor(9, b"0 0 0 0 1 0 36.5"),
            ", line 9: part 36.5",
        ),
        ("normals", VAL_LIST, build_line_editor(1, b'["shape_data/037'), ": is truncated"),
        ("normals", VAL_LIST, build_line_editor(1, b"[]"), ": expected a list"),
        (
            "normals",
            VAL_LIST,
            build_line_editor(1, b'["shape_data/123/a"]'),
            ": '123' is not one of the 16",
        ),
        ("normals", VAL_LIST, lambda path: path.unlink(), ": cannot be read"),
        (
            "hdf5",
            "ply_data_val0.h5",
            build_part_editor(lambda a: a[:, 1:]),
            ": the labels do not match",
        ),
        (
            "hdf5",
            "ply_data_val0.h5",
            build_part_editor(lambda a: a * 0),
            ", cloud 1: part 0 .* Mug",
        ),
    ],
)
def test_bad_release(tmp_path, release, name, corrupt, cause):
    WRITERS[release](tmp_path)
    corrupt(path := tmp_path / name)
    with pytest.raises(InputError, match=re.escape(path.name) + cause):
        load_shapenetpart(tmp_path)


def test_class_table_equals_the_real_releases(real_data):
    directory = real_data / "shapenetpart"
    lines = (directory / "all_object_categories.txt").read_text().splitlines()
    assert [tuple(row.split()) for row in lines] == list(zip(CATEGORY_NAMES, SYNSETS, strict=True))
    pairs = json.loads((directory / "overallid_to_catid_partid.json").read_text())
    for part, (synset, number) in enumerate(pairs):
        assert CATEGORY_PARTS[SYNSETS.index(synset)][number - 1] == part


@pytest.mark.parametrize(("release", "count"), [("v0", 16), ("v0_normal", 4)])
def test_real_text_shapes(real_data, tmp_path, release, count):
    files = []
    for directory in sorted((real_data / "formats" / f"shapenetpart_{release}").glob("0*")):
        (tmp_path / directory.name).symlink_to(directory)
        files += [
            (directory.name, p) for p in [*directory.glob("*.txt"), *directory.glob("points/*")]
        ]
    listed = json.dumps([f"shape_data/{synset}/{path.stem}" for synset, path in files])
    for split in "train", "val", "test":
        layouts.write_lines(tmp_path / VAL_LIST.replace("val", split), [listed])
    shapes = load_shapenetpart(tmp_path).test
    assert len(shapes) == count
    assert len(shapes.xyz) == sum(len(path.read_text().splitlines()) for _, path in files)
    table = shapes.get_point_slice(count - 1)
    height, top = shapes.xyz[table, 2], shapes.parts[table] == 47
    assert height[top].mean() > height[~top].mean()


def test_raw_annotations_beside_the_hdf5_release_are_ignored(tmp_path):
    written = WRITERS["hdf5"](tmp_path / "hdf5_data")
    layouts.write_lines(tmp_path / "PartAnnotation/03797390/points/a.pts", ["0 0 0"])
    assert_same_shapes(load_shapenetpart(tmp_path).train, written["train"])


def test_no_validation_shape_is_also_a_training_shape(tmp_path):
    WRITERS["normals"](tmp_path)
    train_list = json.loads((tmp_path / VAL_LIST.replace("val", "train")).read_text())
    val_list = json.loads((tmp_path / VAL_LIST).read_text())
    (tmp_path / VAL_LIST).write_text(json.dumps(val_list + train_list))
    datamodule = ShapeNetPartDataModule(tmp_path, val_fraction=0.5)
    datamodule.setup()
    listed = np.array(train_list + val_list + train_list)
    train, val = (listed[datamodule.splits[split][1]] for split in ("train", "val"))
    assert len(val) == datamodule.info.evaluation_sizes["val"] == len(listed) - len(train) > 0
    assert set(train).isdisjoint(val)


@pytest.mark.parametrize("release", ["hdf5", "normals"])
def test_loader_workers_map_the_same_file(tmp_path, release):
    WRITERS[release](tmp_path)
    datamodule = ShapeNetPartDataModule(tmp_path)
    datamodule.setup()
    files = set()
    for copy in (datamodule, pickle.loads(pickle.dumps(datamodule))):
        shapes, _ = copy.splits["train"]
        array = shapes.xyz
        while not isinstance(array, np.memmap):
            array = array.base
        files.add(array.filename)
    assert (len(files), len(shapes)) == (1, 9)
