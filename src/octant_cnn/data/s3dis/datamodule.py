"""The DataModule of both releases of S3DIS."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from octant_cnn.data.arrays import sample_indices
from octant_cnn.data.batches import SceneBatch
from octant_cnn.data.options import AbsolutePath, resolve_root, validate_arguments
from octant_cnn.data.releases import build_missing_error, find_release
from octant_cnn.data.s3dis.blocks import BlockDataset, load_blocks
from octant_cnn.data.s3dis.rooms import load_rooms
from octant_cnn.data.scene_datamodule import SceneDataModule
from octant_cnn.data.scenes import SceneDataset
from octant_cnn.metadata import DatasetInfo, Split

MARKERS = {"rooms": ["Area_[0-9]/"], "blocks": ["room_filelist.txt", "ply_data_all_*.h5"]}
EXPECTED = (
    "  Area_<n>/<room>/Annotations/<class>_<n>.txt; or\n  room_filelist.txt and ply_data_all_*.h5"
)
DOWNLOAD_INSTRUCTIONS = (
    "It is behind a licence form, so it cannot be downloaded: ask for "
    "Stanford3dDataset_v1.2_Aligned_Version at https://cvg-data.inf.ethz.ch/s3dis/ and unpack it."
)


def load_s3dis(root: Path) -> SceneDataset | BlockDataset:
    """Read the release in `root` or in a directory there.

    The first call converts it into the cache. Later calls only memory-map that, so each worker
    process can make its own call and still share the memory.
    """
    if not (located := find_release(root, MARKERS)):
        raise build_missing_error("S3DIS", root, EXPECTED, DOWNLOAD_INSTRUCTIONS)
    release, directory = located
    return load_rooms(directory) if release == "rooms" else load_blocks(directory)


class S3DISDataModule(SceneDataModule):
    """Rooms of six areas, with 13 classes.

    The HDF5 release has no rooms, but precomputed blocks of 1 m. Its evaluation batches have the
    keys of training batches, and `block_size` does not apply.

    Args:
        root: A release's directory, or its parent; by default `$OCTANT_DATA/s3dis`.
        **options: Those of `SceneDataModule`, such as `test_area` and `block_size`.
    """

    @validate_arguments
    def __init__(self, root: AbsolutePath | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.root = resolve_root(root, "s3dis")

    def read(self) -> SceneDataset:
        assert isinstance(self.release, SceneDataset)
        return self.release

    def load(self) -> DatasetInfo:
        self.release = blocks = load_s3dis(self.root)
        if isinstance(blocks, SceneDataset):
            return super().load()
        areas = {int(a): np.flatnonzero(blocks.area == a).tolist() for a in np.unique(blocks.area)}
        self.block_indices, is_subset = self.split_areas(areas)
        self.evaluation_batch_size = 16
        sizes = {split: len(indices) for split, indices in self.block_indices.items()}
        return self.build_info(
            1.0,
            blocks.labels.shape[1],
            class_names=blocks.class_names,
            description=self.describe_subset(blocks.description, is_subset),
            fingerprint=blocks.fingerprint,
            training_sample_count=sizes.pop("train"),
            evaluation_sizes=sizes,
        )

    def sample_block(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        if isinstance(blocks := self.release, SceneDataset):
            return super().sample_block(index, rng)
        index = self.block_indices["train"][index]
        point_indices = sample_indices(blocks.labels.shape[1], self.point_count, rng)
        channels = blocks.channels[index][point_indices]
        return channels[:, :3], channels[:, 3:], blocks.labels[index][point_indices]

    def build_evaluation_batch(self, split: Split, indices: np.ndarray) -> SceneBatch:
        if isinstance(blocks := self.release, SceneDataset):
            return super().build_evaluation_batch(split, indices)
        selection = [self.block_indices[split][index] for index in indices]
        xyz, features = torch.tensor(blocks.channels[selection]).split([3, 6], dim=2)
        return {"xyz": xyz, "features": features, "label": torch.tensor(blocks.labels[selection])}
