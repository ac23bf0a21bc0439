"""A LightningDataModule for each dataset, and the base classes for a dataset of your own.

The names are imported on first use, so that `octant_cnn.data.tiles` does not import Lightning.
"""

from importlib import import_module
from typing import Any

_EXPORTS = {
    "datamodule": ["PointCloudDataModule"],
    "shape_datamodule": ["PartDataModule", "ShapeDataModule"],
    "scene_datamodule": ["SceneDataModule"],
    "shapes": ["ShapeDataset", "Shapes"],
    "scenes": ["Scene", "SceneDataset"],
    "modelnet40": ["ModelNet40DataModule"],
    "scanobjectnn": ["ScanObjectNNDataModule"],
    "shapenetpart": ["ShapeNetPartDataModule"],
    "s3dis.datamodule": ["S3DISDataModule"],
    "kitti.datamodule": ["KittiDataModule"],
    "directory.scans": ["DirectoryScanDataModule"],
    "directory.parts": ["DirectoryPartDataModule"],
    "directory.shapes": ["DirectoryShapeDataModule"],
    "synthetic.datamodules": [
        "SyntheticKittiDataModule",
        "SyntheticPartDataModule",
        "SyntheticSceneDataModule",
        "SyntheticShapeDataModule",
    ],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"octant_cnn.data.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
