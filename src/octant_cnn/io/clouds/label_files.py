"""Labels in a separate file, as Semantic3D, SemanticKITTI and ShapeNetPart store them."""

from pathlib import Path

import numpy as np

from octant_cnn.errors import InputError
from octant_cnn.io.clouds.cloud import NO_LABEL, is_missing_label
from octant_cnn.io.clouds.limits import check_file_size
from octant_cnn.io.clouds.source import CloudSource
from octant_cnn.io.clouds.text_layout import is_number
from octant_cnn.io.text import open_text

_SUFFIXES = (".labels", ".label", ".seg")
_DIRECTORIES = ("labels", "points_label")  # siblings of the scan's directory
_UNLABELLED_FORMATS = (".ptx", ".e57")  # a label file of that name belongs to an export
_CLASS_MASK = 0xFFFF  # the high 16 bits are an instance id


def find_label_file(path: Path) -> Path | None:
    """The label file that belongs to the scan at `path`, if there is one."""
    if path.suffix.lower() in _UNLABELLED_FORMATS:
        return None
    parent = path.absolute().parent
    directories = [path.parent, *(parent.parent / name for name in _DIRECTORIES)]
    candidates = (d / f"{path.stem}{suffix}" for d in directories for suffix in _SUFFIXES)
    return next(filter(Path.is_file, candidates), None)


def attach_labels(source: CloudSource, path: Path, encoding: str | None) -> None:
    """Add the labels in `path` as the field `label`, unless `source` has its own or is a mesh."""
    if source.is_mesh or "label" in source.stored_names:
        return
    check_file_size(path)
    labels: np.ndarray | list[str]
    if path.suffix == ".label" and b"\0" in (content := path.read_bytes()):
        labels = (np.frombuffer(content, "<u4", len(content) // 4) & _CLASS_MASK).astype(np.uint16)
    else:
        labels = _read_text_labels(path, encoding)
    if len(labels) != len(source):
        raise InputError(
            f"{source.path}: has {len(source):,} points, but {path} has {len(labels):,} labels"
        )
    source.label_field = "label"
    if isinstance(labels, list):
        source.text_fields["label"] = labels.copy
    else:
        source.fields["label"] = labels


def _read_text_labels(path: Path, encoding: str | None) -> np.ndarray | list[str]:
    """One code or one class name for each line that is not blank."""
    with open_text(path, encoding) as file:
        cells = list(filter(None, map(str.strip, file)))
    codes = {cell: str(NO_LABEL) if is_missing_label(cell) else cell for cell in set(cells)}
    if not all(map(is_number, codes.values())):
        return cells
    return np.array([codes[cell] for cell in cells], np.float64)
