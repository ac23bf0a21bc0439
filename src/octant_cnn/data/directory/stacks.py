"""HDF5 files that stack many shapes, as `data` (S, N, 3 or more) with `label` (S,)."""

import logging
import re
from functools import partial
from pathlib import Path

import numpy as np

from octant_cnn.data.cache import get_or_build_cache
from octant_cnn.data.directory.layout import SPLIT_NAMES
from octant_cnn.errors import InputError, format_names
from octant_cnn.io.clouds.arrays import check_point_axis, find_fields
from octant_cnn.io.clouds.label_fields import pack_records
from octant_cnn.io.clouds.listing import require_cloud_files
from octant_cnn.io.clouds.reading import log_notes
from octant_cnn.io.clouds.source import CloudSource, ReadOptions
from octant_cnn.io.hdf5 import read_labels, read_point_arrays, read_stack_shape
from octant_cnn.metadata import Split

log = logging.getLogger(__name__)

_MAX_CLASS_COUNT = 65_536


def unstack_shapes(root: Path, columns: list[str] | None) -> Path:
    """A cached directory with a file for each stacked shape, or `root` if it has no stacks.

    The labels name the class directories. A stack's split is the first that its path names.
    `columns` names the last axis of `data`, which is otherwise inferred once for each stack.
    """
    paths = require_cloud_files(root) if root.is_dir() else []
    shapes = {
        path: shape
        for path in paths
        if path.suffix.lower() in (".h5", ".hdf5") and (shape := read_stack_shape(path))
    }
    if not shapes:
        return root
    if others := [path.name for path in paths if path not in shapes]:
        log.warning("%s: has stacked shapes, so left out %s", root, format_names(others))
    write = partial(_write_shapes, root, shapes, columns)
    return get_or_build_cache("unstacked_shapes", [str(root), columns], shapes, write)


def _find_split(relative_path: Path) -> Split | None:
    words = re.findall("[a-z]+", str(relative_path).lower())
    return next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), None)


def _write_shapes(
    root: Path, shapes: dict[Path, tuple[int, ...]], columns: list[str] | None, target: Path
) -> None:
    splits = {path: _find_split(path.relative_to(root)) for path in shapes}
    if any(splits.values()) and (unnamed := [path for path in splits if not splits[path]]):
        raise InputError(f"{unnamed[0]}: its split is unclear; put it into train/, val/ or test/")
    for stack_index, (path, split) in enumerate(splits.items()):
        check_point_axis(path, shapes[path])
        labels = read_labels(path, "label", shapes[path][:1], _MAX_CLASS_COUNT)
        records = _read_records(path, columns).reshape(shapes[path][:2])
        for index, (points, label) in enumerate(zip(records, labels, strict=True)):
            directory = target / (split or "") / str(label)
            directory.mkdir(parents=True, exist_ok=True)
            np.save(directory / f"{path.stem}-{stack_index}-{index:06d}.npy", points)


def _read_records(path: Path, columns: list[str] | None) -> np.ndarray:
    """A structured (S * N,) array of the coordinates and channels of all shapes."""
    options = ReadOptions(columns, has_label_file=True)
    source = CloudSource(path, *find_fields(path, read_point_arrays(path), options))
    log_notes(source)
    return pack_records({name: source.get_values(name) for name in source.fields})
