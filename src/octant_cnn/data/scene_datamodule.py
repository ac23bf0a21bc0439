"""The base class for datasets of rooms, which are trained on in randomly sampled blocks."""

from abc import abstractmethod
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import AfterValidator, PositiveFloat, PositiveInt

from octant_cnn.data.anchors import Anchors, count_labels
from octant_cnn.data.arrays import Array, sample_indices
from octant_cnn.data.batches import SceneBatch
from octant_cnn.data.crop_batches import CropBatchBuilder
from octant_cnn.data.datamodule import PointCloudDataModule
from octant_cnn.data.options import validate_arguments
from octant_cnn.data.scenes import SceneDataset
from octant_cnn.data.transforms import augment_colors, augment_positions, sample_yaw_matrices
from octant_cnn.errors import InputError
from octant_cnn.io.clouds.names import COLORS
from octant_cnn.metadata import CELL_SIZE, DatasetInfo, PartitionConfig, Split
from octant_cnn.preprocessing.blocks import (
    MIN_BLOCK_POINTS,
    build_block_inputs,
    get_block_point_indices,
    list_block_origins,
)
from octant_cnn.preprocessing.channels import FIXED_SCALES, count_voxel_features

_STRIDE_CELLS = round(0.5 / CELL_SIZE)
_CROP_BALANCE = 0.25


def _check_block_size(size: float) -> float:
    if size % (2 * CELL_SIZE):
        raise ValueError(f"expected a multiple of {2 * CELL_SIZE} metres")
    return size


class SceneDataModule(PointCloudDataModule[SceneBatch]):
    """A dataset of coloured rooms, grouped into areas. A subclass implements `read`.

    A point has 6 features: its colour from 0 to 1, and its position relative to the room's extent.
    The octant U-Net instead trains on crops, and labels whole rooms.

    Args:
        test_area: The area to test on. The others are trained on.
        block_size: The side of a block, a multiple of 0.5 m; by default 1 m.
        **options: Those of `PointCloudDataModule`.
    """

    task = "semseg"
    partition_kind = "columns"

    @validate_arguments
    def __init__(
        self,
        *,
        test_area: PositiveInt = 5,
        block_size: Annotated[PositiveFloat, AfterValidator(_check_block_size)] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.test_area, self.block_size = test_area, block_size or 1.0

    @abstractmethod
    def read(self) -> SceneDataset:
        """The whole dataset. The limit and the splits are applied afterwards."""

    def load(self) -> DatasetInfo:
        dataset = self.read()
        dataset.check_labels()
        self.rooms, is_subset = self.split_areas(dataset.areas)
        fields = {
            "class_names": dataset.class_names,
            "description": self.describe_subset(dataset.description, is_subset),
            "fingerprint": dataset.fingerprint,
            "evaluation_sizes": {"val": len(self.rooms["val"]), "test": len(self.rooms["test"])},
        }
        if self.voxels:
            return self._load_crops(len(dataset.class_names), fields)
        self.cells_per_side = round(self.block_size / CELL_SIZE)
        stride, tables = min(_STRIDE_CELLS, self.cells_per_side), []
        for index, room in enumerate(self.rooms["train"]):
            origins, counts = list_block_origins(room, self.cells_per_side, stride)
            table = np.column_stack([np.full_like(counts, index), origins, counts])
            tables.append(table[counts >= MIN_BLOCK_POINTS])
        self.blocks = np.concatenate(tables)  # (K, 4): room index, first cell, point count
        if not len(self.blocks):
            raise InputError(
                f"{dataset.description}: no block of {self.block_size} m holds "
                f"{MIN_BLOCK_POINTS} points; check that coordinates are in metres, or raise "
                "dataset.block_size"
            )
        max_point_count = int(self.blocks[:, 3].max())
        return self.build_info(
            self.block_size, max_point_count, training_sample_count=len(self.blocks), **fields
        )

    def _load_crops(self, class_count: int, fields: dict[str, Any]) -> DatasetInfo:
        partition = PartitionConfig.for_voxels(self.block_size, [FIXED_SCALES[c] for c in COLORS])
        rooms, sample_count = self.rooms["train"], None
        if not self.evaluated_card:
            counts = count_labels(rooms, class_count)
            anchors = Anchors(rooms, counts, _CROP_BALANCE)
            self.build_crops = CropBatchBuilder(
                anchors, COLORS, partition, self.point_count, self.augment
            )
            sample_count = self.build_crops.count_samples(int(counts.sum()))
        return DatasetInfo(
            channels=list(COLORS),
            feature_count=count_voxel_features(len(COLORS)),
            partition=partition,
            training_sample_count=sample_count,
            **fields,
        )

    @staticmethod
    def build_info(block_size: float, max_point_count: int, **fields: Any) -> DatasetInfo:
        """The info of data in blocks, of which the largest has `max_point_count` points."""
        partition = PartitionConfig(
            kind="columns",
            size=block_size,
            usual_points=max_point_count,
            most_points=2 * max_point_count,
        )
        return DatasetInfo(channels=list(COLORS), feature_count=6, partition=partition, **fields)

    def split_areas[Item](
        self, areas: dict[int, list[Item]]
    ) -> tuple[dict[Split, list[Item]], bool]:
        """The items of each split, and whether `limit` has dropped any."""
        if self.test_area not in areas or len(areas) < 2:
            names = ", ".join(f"Area_{area}" for area in sorted(areas))
            raise InputError(
                f"dataset.test_area={self.test_area}: expected Area_{self.test_area} to test on "
                f"and another area to train on, found {names}"
            )
        subsets = {
            area: [items[index] for index in self.select_subset_indices(len(items))]
            for area, items in sorted(areas.items())
        }
        is_subset = any(len(subsets[area]) < len(areas[area]) for area in areas)
        test = subsets.pop(self.test_area)
        pool = [item for items in subsets.values() for item in items]
        train, val = ([pool[i] for i in part] for part in self.split_train_validation(len(pool)))
        return {"train": train, "val": val, "test": test}, is_subset

    def sample_block(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """The (N, 3) positions, (N, 6) features and (N,) labels of a training block."""
        room_index, x, y, count = self.blocks[index]
        room, origin, side = self.rooms["train"][room_index], np.array([x, y]), self.cells_per_side
        local_indices = sample_indices(count, self.point_count, rng)
        point_indices = get_block_point_indices(room, origin, side, local_indices)
        return *build_block_inputs(room, origin, side, point_indices), room.labels[point_indices]

    def build_training_batch(
        self, indices: np.ndarray, rng: np.random.Generator
    ) -> dict[str, Array]:
        if self.voxels:
            batch = self.build_crops(len(indices), rng)
            return {**batch, "weight": self.build_crops.anchors.get_point_weights(batch["label"])}
        blocks = [self.sample_block(index, rng) for index in indices]
        xyz, features, labels = map(np.stack, zip(*blocks, strict=True))
        yaw_matrices = sample_yaw_matrices(self.augment, len(indices), rng)
        # The position in the room rotates with the block.
        features[..., 3:] = (features[..., 3:] - 0.5) @ yaw_matrices + 0.5
        augment_colors(self.augment, features[..., :3], rng)
        xyz = augment_positions(self.augment, xyz, yaw_matrices, rng)
        return {"xyz": xyz, "features": features, "label": labels.astype(np.int64)}

    def build_evaluation_batch(self, split: Split, indices: np.ndarray) -> SceneBatch:
        room = self.rooms[split][indices[0]]
        return {"scene": room, "label": torch.tensor(room.labels)}
