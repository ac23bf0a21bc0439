"""Write a cloud again, with a label and a confidence for each point."""

import logging
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import ArrayLike

from octant_cnn.errors import InputError
from octant_cnn.io.atomic import get_final_path, write_atomically
from octant_cnn.io.clouds.cloud import NO_LABEL, Cloud
from octant_cnn.io.clouds.formats import (
    LAS_SUFFIXES,
    STRING_SUFFIXES,
    WRITABLE_SUFFIXES,
    get_format_module,
)
from octant_cnn.io.clouds.frame import parse_unit
from octant_cnn.io.clouds.label_fields import LabelFields, get_field_renames

if TYPE_CHECKING:
    from octant_cnn.io.clouds.meshes import MeshSource

log = logging.getLogger(__name__)


def get_labelled_name(path: Path, *, keep_suffix: bool = False) -> str:
    """The file name of the labelled result. With `keep_suffix`, a new suffix is appended."""
    suffix = get_labelled_suffix(path)
    if path.is_dir() or (keep_suffix and suffix != path.suffix):
        return Path(os.path.abspath(path)).name + suffix
    # The result has no COPC index, and readers choose their driver by the name.
    return re.sub(r"\.copc$", "", path.stem, flags=re.I) + suffix


def get_labelled_suffix(path: Path) -> str:
    """The input's own suffix, or `.ply` if that format cannot hold labels."""
    return path.suffix if path.suffix.lower() in WRITABLE_SUFFIXES and not path.is_dir() else ".ply"


def check_writable(
    cloud: Cloud, target: str | Path, codes: ArrayLike, *, las_classification: bool = False
) -> None:
    """Raise what `write_labelled` would for labels among `codes`, without writing anything."""
    target, codes = Path(target), np.asarray(codes)
    if target.is_dir():
        raise InputError(f"{target}: is a directory; expected the name of a file")
    if target.suffix.lower() not in WRITABLE_SUFFIXES:
        raise InputError(f"{target}: cannot hold labels; use one of {' '.join(WRITABLE_SUFFIXES)}")
    if target.exists() and cloud.path.exists() and target.samefile(cloud.path):
        raise InputError(f"{target}: would overwrite the input")
    directory = next(parent for parent in target.absolute().parents if parent.exists())
    if not (directory.is_dir() and os.access(directory, os.W_OK | os.X_OK)):
        raise InputError(f"{target}: {directory} is not a writable directory")
    if (too_large := np.abs(codes) > np.iinfo(np.int32).max).any():
        raise InputError(f"{target}: label code {codes[too_large][0]} does not fit in 32 bits")
    if target.suffix.lower() == ".pcd" and (codes < NO_LABEL).any():
        raise InputError(f"{target}: PCD labels are unsigned, so code {codes.min()} does not fit")
    if target.suffix.lower() in LAS_SUFFIXES:
        get_format_module(target).check_writable(
            cloud, target, codes if las_classification else None
        )
    elif las_classification:
        raise InputError(f"{target}: only LAS and LAZ files have LAS's classification field")


def write_labelled(
    cloud: Cloud,
    target: str | Path,
    label: np.ndarray,
    confidence: np.ndarray,
    *,
    las_classification: bool = False,
    label_names: Mapping[int, str] | None = None,
    height_above_ground: np.ndarray | None = None,
) -> None:
    """Write the file that `cloud` came from to `target`, whose suffix gives the format.

    `label` holds (N,) integer codes, with -1 for none, and `confidence` (N,) fractions. Points keep
    their stored coordinates, whatever `up` and `unit` were. With `las_classification`, the codes
    also replace LAS's own field, for the points that have one. Formats that can hold strings get
    the `label_names` of the codes, if given. A mesh is written with its own vertices, each with the
    label of the nearest point of `cloud`. `height_above_ground` holds (N,) metres, which are
    written in the unit of the stored heights.
    """
    if label.dtype.kind not in "iu" or not label.shape == confidence.shape == (len(cloud),):
        raise ValueError(
            f"expected {len(cloud)} integer labels and as many confidences, "
            f"got {label.shape} of {label.dtype} and {confidence.shape}"
        )
    check_writable(cloud, target, label, las_classification=las_classification)
    fields = LabelFields(label, confidence, las_classification, label_names, height_above_ground)
    write_labelled_chunks(Path(target), [(cloud, fields)])


def write_labelled_chunks(target: Path, chunks: Iterable[tuple[Cloud, LabelFields]]) -> None:
    """As `write_labelled`, for the parts from `read_chunks`. Several need a LAS or LAZ `target`."""
    prepared = (_prepare_chunk(target, *chunk, is_first=not i) for i, chunk in enumerate(chunks))
    with write_atomically(target) as temporary_path:
        if target.suffix.lower() in LAS_SUFFIXES:
            get_format_module(target).write_chunks(temporary_path, prepared)
        else:
            ((cloud, label_fields),) = prepared
            get_format_module(target).write(cloud, temporary_path, label_fields)


def _prepare_chunk(
    target: Path, cloud: Cloud, fields: LabelFields, *, is_first: bool
) -> tuple[Cloud, LabelFields]:
    """The points and the values as they are stored."""
    indices: slice | np.ndarray = slice(None)
    heights = fields.height_above_ground
    if heights is not None:
        heights = (heights / cloud.units.factors[1]).astype(np.float32)
    if cloud.is_mesh:
        mesh = cast("MeshSource", cloud.source)
        indices = mesh.find_nearest_samples()
        cloud = Cloud(mesh.vertices, None, parse_unit("m"))
    for old, new in get_field_renames(cloud.source, fields).items():
        if is_first and old in cloud.source.stored_names.values():
            log.info("%s: the input's own '%s' is kept as '%s'", get_final_path(target), old, new)
    return cloud, LabelFields(
        fields.label[indices].astype(np.int32),
        fields.confidence[indices].astype(np.float32),
        fields.las_classification,
        fields.label_names if target.suffix.lower() in STRING_SUFFIXES else None,
        None if heights is None else heights[indices],
    )
