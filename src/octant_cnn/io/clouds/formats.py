"""Which module reads and writes each suffix.

A module has `read(path, options) -> CloudSource` and, if its files can hold labels,
`write(cloud, target, label_fields)`. It is imported on first use, together with its library.
"""

from importlib import import_module
from pathlib import Path
from types import ModuleType

_SUFFIXES = {
    "las": ".las .laz",
    "ply": ".ply",
    "pcd": ".pcd",
    "delimited": ".xyz .csv .tsv .pts .txt .asc .xyzi .xyzn .xyzrgb",
    "numpy_files": ".npy .npz",
    "hdf5": ".h5 .hdf5",
    "velodyne": ".bin",
    "meshes": ".off .obj .stl .glb",
    "ptx": ".ptx",
    "e57": ".e57",
}
_MODULES = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_READ_ONLY_MODULES = ("velodyne", "meshes", "ptx", "e57")

READABLE_SUFFIXES = tuple(_MODULES)
WRITABLE_SUFFIXES = tuple(
    suffix for suffix in READABLE_SUFFIXES if _MODULES[suffix] not in _READ_ONLY_MODULES
)
STRING_SUFFIXES = tuple(
    suffix
    for suffix in READABLE_SUFFIXES
    if _MODULES[suffix] in ("delimited", "numpy_files", "hdf5")
)
LAS_SUFFIXES = tuple(_SUFFIXES["las"].split())


def get_format_module(path: Path) -> ModuleType:
    """The module that handles `path`, chosen by its suffix."""
    module = "scene_directories" if path.is_dir() else _MODULES[path.suffix.lower()]
    return import_module(f"{__package__}.{module}")
