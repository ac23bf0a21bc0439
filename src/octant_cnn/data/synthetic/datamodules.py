"""The DataModules of `dataset=demo`. They take the options of their base classes."""

from pathlib import Path

from octant_cnn.data.kitti.datamodule import FrustumDataModule
from octant_cnn.data.scene_datamodule import SceneDataModule
from octant_cnn.data.scenes import SceneDataset
from octant_cnn.data.shape_datamodule import PartDataModule, ShapeDataModule
from octant_cnn.data.shapes import ShapeDataset
from octant_cnn.data.synthetic.kitti import generate_kitti
from octant_cnn.data.synthetic.rooms import generate_rooms
from octant_cnn.data.synthetic.shapes import generate_shapes


class SyntheticShapeDataModule(ShapeDataModule):
    """1024 training and 320 test shapes of 8 classes, with 1024 points each."""

    def read(self) -> ShapeDataset:
        train_count, test_count = (len(self.select_subset_indices(n)) for n in (1024, 320))
        return generate_shapes(train_count, test_count, point_count=1024, seed=0)


class SyntheticPartDataModule(PartDataModule, SyntheticShapeDataModule):
    """The same shapes, with 30 parts."""


class SyntheticSceneDataModule(SceneDataModule):
    """Six areas of 3 rooms, with the classes of S3DIS."""

    def read(self) -> SceneDataset:
        return generate_rooms(len(self.select_subset_indices(3)), density=300, seed=0)


class SyntheticKittiDataModule(FrustumDataModule):
    """400 training and 150 test frames of simulated lidar."""

    def prepare_root(self) -> Path:
        train_count, test_count = (len(self.select_subset_indices(n)) for n in (400, 150))
        return generate_kitti(train_count, test_count, seed=0)
