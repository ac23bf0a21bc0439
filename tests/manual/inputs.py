"""Generated files for the inputs that the examples in the docs name. Add new ones to `INPUTS`."""

import shutil
from pathlib import Path

import trimesh

import octant_cnn
from octant_cnn.data.synthetic.kitti import generate_kitti
from octant_cnn.io.kitti.directories import write_results
from octant_cnn.io.kitti.objects import read_labels
from tests.cli.exported import save_random_model
from tests.data.layouts import write_lines, write_modelnet_hdf5
from tests.data.terrain import generate_terrain, write_las, write_tiles
from tests.manual.pages import ROOT
from tests.reporting.run_directories import write_seeds

NEW_TILE = generate_terrain(3, side=60)


def _generate_kitti():
    return generate_kitti(5, 5, seed=0)


def _write_boxes(directory):
    for path in (_generate_kitti() / "training/label_2").iterdir():
        write_results(directory, path.stem, read_labels(path))


def _write_scans(directory):
    write_tiles(directory, "train/a.laz", "train/b.laz", "test/c.laz", side=60)


def _write_modelnet40(directory):
    write_modelnet_hdf5(directory)
    write_lines(directory / "shape_names.txt", octant_cnn.load("modelnet40").class_names)


INPUTS = {
    "scans": _write_scans,
    **dict.fromkeys(
        ("classified", "checked", "tiles"), lambda directory: write_tiles(directory, "e.laz")
    ),
    **dict.fromkeys(
        ("tile.laz", "new/tile.laz", "Topography.laz"), lambda path: write_las(path, *NEW_TILE)
    ),
    "chair.off": lambda path: trimesh.creation.box((1, 1, 2)).export(path),
    "data/modelnet40": _write_modelnet40,
    "kitti": lambda directory: shutil.copytree(_generate_kitti(), directory),
    "label_2": lambda directory: shutil.copytree(_generate_kitti() / "training/label_2", directory),
    "boxes": _write_boxes,
    "outputs": lambda directory: write_seeds(directory, [0.9, 0.92]),
    "experiments/results": lambda directory: shutil.copytree(ROOT / directory, directory),
    # With the ablations that the tests of exporting leave out.
    "RUN/model.pt": lambda path: save_random_model(
        path.parent, ["ablation=[radius_small,input_features,no_fusion]"]
    ),
}


def create_input(name):
    """Create `name` in the working directory, if it is in `INPUTS` and does not exist."""
    if name in INPUTS and not Path(name).exists():
        INPUTS[name](Path(name))
