"""The user's shapes to classify: a directory of files for each class."""

import logging
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from octant_cnn.data.array_cache import ArrayCache, get_or_build_arrays
from octant_cnn.data.directory.datamodule import DirectoryDataModule, OneOrMany
from octant_cnn.data.directory.layout import Member
from octant_cnn.data.directory.shape_reading import read_shape_record
from octant_cnn.data.options import validate_arguments
from octant_cnn.data.parallel import map_in_parallel
from octant_cnn.data.shape_datamodule import ShapeBatchDataModule
from octant_cnn.data.shapes import Shapes
from octant_cnn.io.clouds.listing import list_scan_files
from octant_cnn.io.clouds.names import NORMALS, canonicalize_name
from octant_cnn.io.hashing import hash_values
from octant_cnn.metadata import DatasetInfo
from octant_cnn.preprocessing.shapes import ChannelScales, standardize_channels

log = logging.getLogger(__name__)

_MIN_SAMPLE_COUNT = 512  # of an epoch; a few dozen shapes would otherwise make a single step


class DirectoryShapeDataModule(DirectoryDataModule, ShapeBatchDataModule):
    """Clouds or meshes in a directory for each class.

    Args:
        channels: The network's inputs beside the coordinates, such as `["nx", "ny", "nz"]`.
        **options: Those of `DirectoryDataModule`.
    """

    has_class_directories = True
    read_record = staticmethod(read_shape_record)

    @validate_arguments
    def __init__(
        self, *arguments: Any, channels: OneOrMany[str] | None = None, **options: Any
    ) -> None:
        super().__init__(*arguments, **options)
        names = self.evaluated_card.channels if self.evaluated_card else channels or []
        self.channels = list(dict.fromkeys(map(canonicalize_name, names)))

    def select_members(self, members: list[Member]) -> list[Member]:
        """Those of `classes`, under the names that it gives them."""
        if (names := self.classes) is None:
            return members
        return [Member(path, names[category]) for path, category in members if category in names]

    def load(self) -> DatasetInfo:
        files = self.find_files()
        members = [member for split in files.values() for member in split]
        paths = [member.path for member in members]
        read = partial(self.read_record, self.reading, self.channels)
        cache = get_or_build_arrays(
            f"directory_{self.task}",
            [list(map(str, paths)), self.reading.model_dump(), self.channels],
            list_scan_files(*paths),
            map_in_parallel(read, paths, "Reading shapes", holds_gil=True),
        )
        ends = np.cumsum([len(split) for split in files.values()])
        shapes = Shapes(cache.arrays["xyz"], cache.starts["xyz"], np.zeros(len(members), int))
        shapes, fields = self.label_shapes(shapes, members, cache, ends[0])
        if self.channels:
            values = cache.arrays["channels"]
            scales = fields["shape_channel_scales"] = self._get_scales(
                values[: shapes.starts[ends[0]]]
            )
            shapes = replace(shapes, features=standardize_channels(values, self.channels, scales))
        indices = dict(zip(files, np.split(np.arange(len(members)), ends[:-1]), strict=True))
        indices["train"] = _balance_classes(indices["train"], shapes.category)
        self.splits = {split: (shapes, indices[split]) for split in files}
        names = fields["class_names"] + fields.get("test_only_class_names", [])
        arrays = [values for values in vars(shapes).values() if values is not None]
        return self.build_info(
            (metadata["hash"] for metadata in cache.metadata[: ends[-2]]),
            **fields,
            channels=self.channels,
            feature_count=len(self.channels),
            reading=self.reading,
            fingerprint=hash_values(names, ends, *arrays),
            training_sample_count=len(indices["train"]) or None,
        )

    def label_shapes(
        self, shapes: Shapes, members: list[Member], cache: ArrayCache, training_count: int
    ) -> tuple[Shapes, dict[str, Any]]:
        """`shapes` with their labels, and the fields of `DatasetInfo` that name those.

        The first `training_count` of `members` are trained on.
        """
        categories = [member.category for member in members]
        if self.evaluated_card:
            class_names = self.evaluated_card.class_names
        else:
            class_names = sorted(set(categories[:training_count]))
            if absent := sorted(set((self.classes or {}).values()) - set(categories)):
                log.warning("dataset.classes: %s has no files of %s", self.root, ", ".join(absent))
            self.check_class_count(class_names)
        test_only = self.find_test_only_classes(class_names, categories[training_count:])
        category = np.array(list(map((class_names + test_only).index, categories)))
        fields = {"class_names": class_names, "test_only_class_names": test_only}
        return replace(shapes, category=category), fields

    def _get_scales(self, training_values: np.ndarray) -> ChannelScales:
        """Those that the weights were trained with, or else the channels' mean and deviation."""
        card = self.evaluated_card or self.pretrained_card
        if card and card.channels == self.channels:
            return card.shape_channel_scales
        columns = (np.ma.masked_invalid(column.astype(float)) for column in training_values.T)
        return [
            (0.0, 1.0) if name in NORMALS else (float(c.mean() or 0), float(c.std() or 1))
            for name, c in zip(self.channels, columns, strict=True)
        ]


def _balance_classes(indices: np.ndarray, category: np.ndarray) -> np.ndarray:
    """`indices` repeated, so that a class's frequency follows the square root of its size."""
    if not len(indices):
        return indices
    counts = np.bincount(category[indices])
    repeats = np.sqrt(counts.max() / counts[category[indices]])
    repeats *= max(1, _MIN_SAMPLE_COUNT / repeats.sum())
    return np.repeat(indices, np.rint(repeats).astype(int))
