"""A directory that is one cloud, with an NPY file for each array, as Pointcept stores scenes."""

from pathlib import Path

from octant_cnn.io.clouds.arrays import find_fields
from octant_cnn.io.clouds.limits import check_unpacked_size
from octant_cnn.io.clouds.numpy_files import read_npy
from octant_cnn.io.clouds.source import CloudSource, ReadOptions

_POINT_STEMS = ("coord", "coords", "xyz", "points")
_LABEL_STEMS = ("label", "labels", "segment", "segment20")
_CHANNEL_STEMS = ("color", "colors", "rgb", "normal", "normals", "intensity", "strength")


def is_scene_directory(path: Path) -> bool:
    """Whether `path` holds `coord.npy`, or another array of points beside labels or a channel."""

    def has_any(*stems: str) -> bool:
        return any((path / f"{stem}.npy").is_file() for stem in stems)

    if not path.is_dir():
        return False
    return has_any("coord") or (has_any(*_POINT_STEMS) and has_any(*_LABEL_STEMS, *_CHANNEL_STEMS))


def list_arrays(directory: Path) -> list[Path]:
    """The scene's files, with that of the points first."""
    return sorted(directory.glob("[!.]*.npy"), key=lambda p: (p.stem not in _POINT_STEMS, p.name))


def read(path: Path, options: ReadOptions) -> CloudSource:
    files = {file.stem: file for file in list_arrays(path)}
    check_unpacked_size(path, sum(file.stat().st_size for file in files.values()))
    label_stem = next((stem for stem in _LABEL_STEMS if stem in files), None)
    names = {label_stem: "label", "strength": "strength" if "intensity" in files else "intensity"}
    arrays = {names.get(stem, stem): read_npy(file) for stem, file in files.items()}
    return CloudSource(path, *find_fields(path, arrays, options))
