"""KITTI frames, trained on by frustum and evaluated by frame."""

from abc import abstractmethod
from pathlib import Path
from typing import Any

import numpy as np

from octant_cnn.data.arrays import Array
from octant_cnn.data.batches import FrustumBatch
from octant_cnn.data.datamodule import PointCloudDataModule
from octant_cnn.data.kitti.dataset import load_kitti, load_label_frustums
from octant_cnn.data.options import AbsolutePath, resolve_root, validate_arguments
from octant_cnn.errors import InputError
from octant_cnn.io.kitti.objects import CLASSES
from octant_cnn.metadata import AugmentationConfig, DatasetInfo, Split
from octant_cnn.preprocessing.center_view import build_frustum_batch


class FrustumDataModule(PointCloudDataModule[FrustumBatch]):
    """A dataset in KITTI's layout. A subclass implements `prepare_root`.

    The test split is KITTI's val. `train` and `val` are evaluated from the labels' own 2D boxes.
    Frustums are always flipped and shifted in depth, so `augment` does not apply.

    Args:
        detections: The 2D boxes to test from, as a Frustum PointNets list or a directory of result
            files; by default `rgb_detections/rgb_detection_val.txt`.
        label_boxes: Test from the labels' 2D boxes. Such metrics are not comparable with others.
        **options: Those of `PointCloudDataModule`.
    """

    task = "det"
    evaluation_batch_size = 8

    @validate_arguments
    def __init__(
        self, *, detections: AbsolutePath | None = None, label_boxes: bool = False, **options: Any
    ) -> None:
        super().__init__(**options)
        self.augment = AugmentationConfig()
        self.detections, self.label_boxes = Path(detections) if detections else None, label_boxes

    @abstractmethod
    def prepare_root(self) -> Path:
        """The directory that holds `training` and `ImageSets`."""

    def load(self) -> DatasetInfo:
        self.dataset = dataset = load_kitti(
            self.prepare_root(), detections=self.detections, label_boxes=self.label_boxes
        )
        frame_counts = len(dataset.train.frames), len(dataset.test.frames)
        pool, test = map(self.select_subset_indices, frame_counts)
        train, val = (pool[indices] for indices in self.split_train_validation(len(pool)))
        self.frame_indices: dict[Split, np.ndarray] = {"train": train, "val": val, "test": test}
        self.unjittered_frustums = load_label_frustums(dataset.directory, dataset.train.frames)
        self.frustum_indices = np.concatenate(list(map(dataset.train.get_frustum_indices, train)))
        if not len(self.frustum_indices):
            raise InputError(
                f"the {len(train)} training frames that dataset.limit and dataset.val_fraction "
                "leave have no frustum"
            )
        is_subset = (len(pool), len(test)) != frame_counts
        return DatasetInfo(
            class_names=list(CLASSES),
            category_names=list(CLASSES),
            channels=["intensity"],
            feature_count=1,
            description=self.describe_subset(dataset.description, is_subset),
            fingerprint=dataset.fingerprint,
            training_sample_count=len(self.frustum_indices),
            evaluation_sizes={split: len(indices) for split, indices in self.frame_indices.items()},
        )

    def build_training_batch(
        self, indices: np.ndarray, rng: np.random.Generator
    ) -> dict[str, Array]:
        indices = self.frustum_indices[indices]
        return build_frustum_batch(self.dataset.train, indices, self.point_count, rng)

    def build_evaluation_batch(self, split: Split, indices: np.ndarray) -> FrustumBatch:
        frame_indices, dataset = self.frame_indices[split][indices].tolist(), self.dataset
        if split != "test":
            return {"frustums": self.unjittered_frustums, "frame_indices": frame_indices}
        return {
            "frustums": dataset.test,
            "frame_indices": frame_indices,
            "label": [dataset.read_frame_labels(dataset.test.frames[i]) for i in frame_indices],
            "directory": dataset.directory,
        }


class KittiDataModule(FrustumDataModule):
    """Cars, pedestrians and cyclists in lidar frames.

    Args:
        root: The directory of `training` and `ImageSets`; by default `$OCTANT_DATA/kitti`.
        **options: Those of `FrustumDataModule`, such as `detections` and `label_boxes`.
    """

    @validate_arguments
    def __init__(self, root: AbsolutePath | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.root = resolve_root(root, "kitti")

    def prepare_root(self) -> Path:
        return self.root
