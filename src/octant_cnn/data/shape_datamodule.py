"""The base classes for datasets of shapes, to classify or to segment into parts."""

from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
import xxhash
from torch import Tensor

from octant_cnn.data.arrays import (
    Array,
    copy_to_device,
    gather_rows,
    sample_batch_indices,
    to_int64,
)
from octant_cnn.data.batches import ShapeBatch
from octant_cnn.data.datamodule import BatchBuilder, PointCloudDataModule
from octant_cnn.data.shapes import ShapeDataset, Shapes
from octant_cnn.data.transforms import (
    sample_linear_maps,
    sample_yaw_matrices,
    transform_normals,
    transform_positions,
)
from octant_cnn.errors import InputError
from octant_cnn.io.clouds.names import canonicalize_name
from octant_cnn.io.hashing import hash_values
from octant_cnn.metadata import DatasetInfo, Split
from octant_cnn.preprocessing.shapes import find_normal_columns

_MAX_DEVICE_BYTES = 1 << 30  # fixed, since batches must not depend on the free memory


class ShapeBatchDataModule(PointCloudDataModule[ShapeBatch]):
    """Builds classification batches. A subclass's `load` sets `splits`.

    A GPU holds a small dataset itself, and builds the batches with its own random numbers.
    """

    task = "cls"
    evaluation_batch_size = 32
    splits: dict[Split, tuple[Shapes, np.ndarray]]
    """For each split, some shapes and the indices of those that belong to it."""
    channels: list[str] = []  # noqa: RUF012

    def build_training_batch(
        self, indices: np.ndarray, rng: np.random.Generator
    ) -> dict[str, Array]:
        return self._sample_batch(self.splits["train"][0], indices, rng)

    def create_device_builder(self, device: torch.device) -> BatchBuilder | None:
        shapes, _ = self.splits["train"]
        if not _fits_on_device(device, shapes.xyz.nbytes * (3 + len(self.channels)) // 3):
            return None
        copies: dict[str, Array] = {
            name: torch.tensor(values, device=device)
            for name in ("xyz", "parts", "features")
            if (values := getattr(shapes, name)) is not None
        }
        return partial(self._sample_batch, replace(shapes, **copies))

    def _sample_batch(
        self, shapes: Shapes, indices: np.ndarray, rng: np.random.Generator
    ) -> dict[str, Array]:
        indices = self.splits["train"][1][indices]
        sizes = shapes.starts[indices + 1] - shapes.starts[indices]
        if not self.augment.resample:
            sizes = sizes.clip(max=self.point_count)
        point_indices = sample_batch_indices(sizes, self.point_count, rng, shapes.xyz)
        point_indices += copy_to_device(shapes.starts[indices, None], point_indices)
        yaw_matrices = sample_yaw_matrices(self.augment, len(indices), rng)
        linear_maps = sample_linear_maps(self.augment, yaw_matrices, rng)
        xyz = gather_rows(shapes.xyz, point_indices)
        batch = {"xyz": transform_positions(self.augment, xyz, linear_maps, rng)}
        if shapes.features is not None:
            batch["features"] = features = gather_rows(shapes.features, point_indices)
            if columns := find_normal_columns(self.channels):
                features[..., columns] = transform_normals(features[..., columns], linear_maps)
        category = copy_to_device(shapes.category[indices], point_indices)
        return batch | self._gather_targets(shapes, category, point_indices)

    def _gather_targets(
        self, shapes: Shapes, category: Array, point_indices: Array
    ) -> dict[str, Array]:
        return {"label": category}

    def build_evaluation_batch(self, split: Split, indices: np.ndarray) -> ShapeBatch:
        shapes, members = self.splits[split]
        batch: ShapeBatch = {
            "xyz": _select_shapes(shapes, shapes.xyz, members[indices]),
            "label": torch.from_numpy(shapes.category[members[indices]]),
        }
        if shapes.features is not None:
            batch["features"] = _select_shapes(shapes, shapes.features, members[indices])
        return batch


class PartBatchDataModule(ShapeBatchDataModule):
    """Builds part segmentation batches."""

    task = "partseg"
    evaluation_batch_size = 8

    def _gather_targets(
        self, shapes: Shapes, category: Array, point_indices: Array
    ) -> dict[str, Array]:
        return {"category": category, "label": to_int64(gather_rows(shapes.parts, point_indices))}

    def build_evaluation_batch(self, split: Split, indices: np.ndarray) -> ShapeBatch:
        (shapes, members), batch = (
            self.splits[split],
            super().build_evaluation_batch(split, indices),
        )
        assert shapes.parts is not None
        batch["category"] = torch.from_numpy(shapes.category[members[indices]])
        batch["label"] = _select_shapes(shapes, shapes.parts, members[indices], torch.int64)
        return batch


class ShapeDataModule(ShapeBatchDataModule):
    """A dataset of shapes to classify. A subclass implements `read`."""

    @abstractmethod
    def read(self) -> ShapeDataset:
        """The whole dataset. The limit and the validation split are applied afterwards."""

    def load(self) -> DatasetInfo:
        dataset = self.read()
        self._check_labels(dataset)
        self.channels = list(map(canonicalize_name, dataset.channels))
        for shapes in dataset.train, dataset.test:
            count = 0 if shapes.features is None else shapes.features.shape[1]
            if count != len(self.channels):
                raise InputError(
                    f"{type(self).__name__}: expected a name in channels for each of {count} "
                    f"features, got {len(self.channels)}"
                )
        pool, test = (self.select_subset_indices(len(s)) for s in (dataset.train, dataset.test))
        train, val = (pool[indices] for indices in self.split_train_validation(len(pool)))
        train, val = _move_duplicates_to_train(dataset.train, train, val)
        self.splits = {
            "train": (dataset.train, train),
            "val": (dataset.train, val),
            "test": (dataset.test, test),
        }
        is_subset = len(pool) < len(dataset.train) or len(test) < len(dataset.test)
        # A worker already has the info, and is spared hashing every point.
        return self._info or DatasetInfo(
            **self._get_output_names(dataset),
            description=self.describe_subset(dataset.description, is_subset),
            fingerprint=self.compute_fingerprint(dataset),
            channels=self.channels,
            feature_count=len(self.channels),
            training_sample_count=len(train),
            evaluation_sizes={"val": len(val), "test": len(test)},
        )

    def compute_fingerprint(self, dataset: ShapeDataset) -> str:
        splits = dataset.train, dataset.test
        arrays = [a for s in splits for a in (s.xyz, s.starts, s.category, s.parts)]
        arrays += [s.features for s in splits if s.features is not None]
        return hash_values(dataset.category_names, *arrays)

    def _check_labels(self, dataset: ShapeDataset) -> None:
        for shapes in dataset.train, dataset.test:
            self._check_range("category", shapes.category, len(dataset.category_names))

    def _check_range(self, name: str, labels: np.ndarray, count: int) -> None:
        if not 0 <= labels.min() <= labels.max() < count:
            raise InputError(
                f"{type(self).__name__}: expected {name} labels from 0 to {count - 1}, one for "
                f"each name, got {labels.min()} to {labels.max()}"
            )

    def _get_output_names(self, dataset: ShapeDataset) -> dict[str, Any]:
        return {"class_names": dataset.category_names}


class PartDataModule(PartBatchDataModule, ShapeDataModule):
    """Shapes to segment. `read` also gives `parts`, `part_names` and `category_parts`."""

    def _check_labels(self, dataset: ShapeDataset) -> None:
        super()._check_labels(dataset)
        for shapes in dataset.train, dataset.test:
            if shapes.parts is None or len(dataset.category_parts) != len(dataset.category_names):
                raise InputError(
                    f"{type(self).__name__}: expected parts for all shapes, and category_parts "
                    "for each category"
                )
            self._check_range("part", shapes.parts, len(dataset.part_names))

    def _get_output_names(self, dataset: ShapeDataset) -> dict[str, Any]:
        return {
            "class_names": dataset.part_names,
            "category_names": dataset.category_names,
            "category_parts": dataset.category_parts,
        }


def _fits_on_device(device: torch.device, byte_count: int) -> bool:
    return device.type == "cuda" and byte_count <= _MAX_DEVICE_BYTES


def _select_shapes(
    shapes: Shapes, values: np.ndarray, indices: np.ndarray, dtype: torch.dtype = torch.float32
) -> Tensor | list[Tensor]:
    """The per-point `values` of some `shapes`: one tensor if their sizes are equal, or a list."""
    tensors = [torch.tensor(values[shapes.get_point_slice(i)], dtype=dtype) for i in indices]
    return torch.stack(tensors) if len(set(map(len, tensors))) == 1 else tensors


def _move_duplicates_to_train(
    shapes: Shapes, train: np.ndarray, val: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The index arrays, after moving each validation shape that equals a training shape.

    ShapeNetPart lists nine shapes in both its train and val splits, which `shapes` joins.
    """
    if not len(val):
        return train, val
    train_hashes, val_hashes = (
        [xxhash.xxh3_128_digest(shapes.xyz[shapes.get_point_slice(i)].tobytes()) for i in indices]
        for indices in (train, val)
    )
    is_duplicate = np.array(list(map(set(train_hashes).__contains__, val_hashes)))
    return np.union1d(train, val[is_duplicate]), val[~is_duplicate]
