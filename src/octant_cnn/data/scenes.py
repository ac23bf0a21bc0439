"""Labelled scenes, as the semantic segmentation datasets hold them."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from octant_cnn.data.array_cache import Record, get_or_build_arrays
from octant_cnn.errors import InputError
from octant_cnn.io.hashing import hash_values
from octant_cnn.metadata import CELL_SIZE
from octant_cnn.preprocessing.scene import Scene

_POINT_FIELDS = ("xyz", "channels", "labels")


@dataclass(frozen=True)
class SceneDataset:
    """What `SceneDataModule.read` returns."""

    description: str
    """Names the data beside every metric, and says if it is partial or generated."""
    class_names: list[str]
    areas: dict[int, list[Scene]]
    """The rooms of each area, in metres and with uint8 colours. One area is the test split."""
    content_hash: str | None = None
    """Of a release that is already checked, so that no point needs reading again."""

    @property
    def rooms(self) -> list[Scene]:
        return [room for area in self.areas.values() for room in area]

    def check_labels(self) -> None:
        for room in [] if self.content_hash else self.rooms:
            if not -1 <= room.labels.min() <= room.labels.max() < len(self.class_names):
                raise InputError(
                    f"{room.name}: expected labels from 0 to {len(self.class_names) - 1}, or -1 "
                    f"for none, got {room.labels.min()} to {room.labels.max()}"
                )

    @property
    def fingerprint(self) -> str:
        arrays = (getattr(room, field) for room in self.rooms for field in _POINT_FIELDS)
        return self.content_hash or hash_values(*arrays)


def get_or_build_scenes(
    name: str,
    key: object,
    sources: Iterable[Path],
    scenes: Iterable[Scene],
    cell_size: float = CELL_SIZE,
) -> tuple[list[Scene], str]:
    """The cached `scenes`, and a hash of their names and content. See `get_or_build_arrays`."""
    cache = get_or_build_arrays(name, key, sources, map(_to_record, scenes))
    return [_to_scene(record, cell_size) for record in cache], hash_values(cache.metadata)


def _to_record(scene: Scene) -> Record:
    arrays = {field: getattr(scene, field) for field in _POINT_FIELDS}
    metadata = {
        "name": scene.name,
        "points": len(scene),
        "extent": scene.extent.tolist(),
        "grid": scene.cell_starts.shape,
        "content": hash_values(*(values for values in arrays.values() if values.size)),
    }
    return Record(arrays | {"cell_starts": scene.cell_starts.ravel()}, metadata)


def _to_scene(record: Record, cell_size: float) -> Scene:
    arrays, metadata = record
    xyz, channels, labels = (arrays[field] for field in _POINT_FIELDS)
    extent = np.array(metadata["extent"], np.float32)
    cell_starts = arrays["cell_starts"].reshape(metadata["grid"])
    return Scene(metadata["name"], xyz, channels, labels, extent, cell_starts, cell_size)
