"""ScanObjectNN (Uy et al. 2019), from its HDF5 release."""

from pathlib import Path
from typing import Any, Literal

from octant_cnn.data.options import AbsolutePath, resolve_root, validate_arguments
from octant_cnn.data.releases import build_missing_error, describe_release, find_release
from octant_cnn.data.shape_datamodule import ShapeDataModule
from octant_cnn.data.shapes import ShapeDataset, Shapes, describe_shape_counts, get_or_build_shapes
from octant_cnn.io.hdf5 import read_clouds, read_labels
from octant_cnn.preprocessing.normalization import to_unit_sphere, y_up_to_z_up

Variant = Literal["obj_only", "obj_bg", "pb_t25", "pb_t25_r", "pb_t50_r", "pb_t50_rs"]

CLASS_NAMES = (
    *("bag", "bin", "box", "cabinet", "chair", "desk", "display", "door"),
    *("shelf", "table", "bed", "pillow", "sink", "sofa", "toilet"),
)
_FILE_SUFFIXES = {
    "obj_only": "",
    "obj_bg": "",
    "pb_t25": "_augmented25_norot",
    "pb_t25_r": "_augmented25rot",
    "pb_t50_r": "_augmentedrot",
    "pb_t50_rs": "_augmentedrot_scale75",
}
_FILE_PREFIXES = {"train": "training", "test": "test"}
# Other variants' counts could not be confirmed, so those are never called official.
_OFFICIAL_CONTENTS = {
    "obj_only": "2309 train, 581 test shapes of 2048 points",
    "obj_bg": "2309 train, 581 test shapes of 2048 points",
    "pb_t50_rs": "11416 train, 2882 test shapes of 2048 points",
}


class ScanObjectNNDataModule(ShapeDataModule):
    """Scanned objects of 15 classes, in the release's main split.

    Args:
        root: The directory of `main_split/`, or its parent; by default `$OCTANT_DATA/scanobjectnn`.
        variant: The objects alone, with their background, or in perturbed bounding boxes.
        **options: Those of `PointCloudDataModule`.
    """

    @validate_arguments
    def __init__(
        self, root: AbsolutePath | None = None, *, variant: Variant = "pb_t50_rs", **options: Any
    ) -> None:
        super().__init__(**options)
        self.root, self.variant = resolve_root(root, "scanobjectnn"), variant

    def read(self) -> ShapeDataset:
        files = self._find_files()

        def convert(split: str) -> Shapes:
            xyz = y_up_to_z_up(read_clouds(files[split], channel_count=3))
            labels = read_labels(files[split], "label", xyz.shape[:1], len(CLASS_NAMES))
            return Shapes.join(list(map(to_unit_sphere, xyz)), labels)

        _, splits = get_or_build_shapes(
            "scanobjectnn", files["train"], files.values(), list(files), convert
        )
        contents = describe_shape_counts(splits)
        is_official = contents == _OFFICIAL_CONTENTS.get(self.variant)
        name = f"ScanObjectNN {self.variant.upper()}"
        description = describe_release(name, "HDF5", contents, is_official)
        if self.val_fraction and self.variant.startswith("pb"):
            description += "; validation and training shapes can be crops of the same object"
        return ShapeDataset(description, splits["train"], splits["test"], list(CLASS_NAMES))

    def _find_files(self) -> dict[str, Path]:
        directory_name = "main_split_nobg" if self.variant == "obj_only" else "main_split"
        names = {
            split: f"{directory_name}/{prefix}_objectdataset{_FILE_SUFFIXES[self.variant]}.h5"
            for split, prefix in _FILE_PREFIXES.items()
        }
        root = self.root.parent if self.root.name == directory_name else self.root
        if not (located := find_release(root, {"HDF5": list(names.values())})):
            expected = "  " + " and ".join(names.values())
            reason = (
                "Its owners give it out on request, at https://hkust-vgd.github.io/scanobjectnn"
            )
            raise build_missing_error("ScanObjectNN", self.root, expected, reason)
        return {split: located[1] / name for split, name in names.items()}
