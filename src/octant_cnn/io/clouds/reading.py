"""Read a point-cloud file, or an array."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from octant_cnn.errors import InputError
from octant_cnn.io.clouds.cloud import Cloud
from octant_cnn.io.clouds.formats import READABLE_SUFFIXES, get_format_module
from octant_cnn.io.clouds.frame import Units, get_axis_mapping, parse_unit
from octant_cnn.io.clouds.label_files import attach_labels, find_label_file
from octant_cnn.io.clouds.limits import check_file_size, check_point_count, translate_parse_errors
from octant_cnn.io.clouds.scene_directories import is_scene_directory
from octant_cnn.io.clouds.source import CloudSource, ReadOptions
from octant_cnn.io.text import check_encoding, translate_read_errors

log = logging.getLogger(__name__)

# A directory of similar files would otherwise repeat one warning thousands of times.
_logged_notes: set[tuple[Path, str]] = set()


def read_cloud(
    path: str | Path,
    *,
    up: str | None = None,
    unit: str | float | None = None,
    columns: str | Sequence[str] | None = None,
    encoding: str | None = None,
    default_up: str | None = None,
    default_unit: str | float | None = None,
) -> Cloud:
    """Read a scan or a scene directory, or sample a mesh. The suffix gives the format.

    `up` is the file's up axis, such as "y" or "-y". `unit` is a name such as "mm" or "ft", or a
    length in metres. Both override what the file declares, while `default_up` and `default_unit`
    apply only if it declares nothing. `columns`, as a list or as "x,y,z,label", names the columns
    of a file that does not name its own. `encoding` is that of a text file; by default UTF-8.
    """
    path = Path(path)
    parse_unit(unit)
    get_axis_mapping(up)
    check_encoding(encoding)
    columns = None if columns is None else parse_column_names(columns)
    if not is_scene_directory(path):
        check_cloud_file(path)
    label_file = find_label_file(path)
    with translate_cloud_errors(path):
        options = ReadOptions(columns, encoding, bool(label_file))
        source = get_format_module(path).read(path, options)
        check_point_count(path, len(source))
        if label_file:
            attach_labels(source, label_file, encoding)
        return build_cloud(
            source, up=up, unit=unit, default_up=default_up, default_unit=default_unit
        )


@contextmanager
def translate_cloud_errors(path: Path) -> Iterator[None]:
    """Convert any failure to read the scan at `path` into an `InputError` that names it."""
    try:
        # Parsers raise exceptions of any type on corrupt files.
        with (
            translate_parse_errors(path, path.suffix[1:].upper() or "NPY", Exception),
            translate_read_errors(path),
        ):
            yield
    except MemoryError:
        raise InputError(f"{path}: does not fit in memory; split it into tiles") from None


def build_cloud(
    source: CloudSource,
    *,
    up: str | None = None,
    unit: str | float | None = None,
    default_up: str | None = None,
    default_unit: str | float | None = None,
) -> Cloud:
    """The `Cloud` of `source`, whose notes are logged. `read_cloud` describes the arguments."""
    units = parse_unit(unit)
    if unit is None and default_unit is not None:
        units = _apply_default_units(source, parse_unit(default_unit))
    cloud = Cloud(source, up or source.up or default_up, units)
    log_notes(source)
    return cloud


def log_notes(source: CloudSource) -> None:
    """Warn of each note of `source`, once for its directory."""
    for note in source.notes:
        if (source.path.parent, note) not in _logged_notes:
            _logged_notes.add((source.path.parent, note))
            log.warning("%s: %s", source.path, note)


def check_cloud_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path}: {'is not a file' if path.exists() else 'does not exist'}")
    if path.suffix.lower() not in READABLE_SUFFIXES:
        raise InputError(f"{path}: has an unknown suffix; expected {' '.join(READABLE_SUFFIXES)}")
    check_file_size(path)


def _apply_default_units(source: CloudSource, default: Units) -> Units:
    """The units that override those of `source`: `default` if it declares none, else none."""
    if not source.units.horizontal:
        return default
    if not np.allclose(source.units.factors, default.factors, rtol=1e-4):
        source.notes.append("is read in the unit that it declares; unit= overrides that")
    return Units()


def build_array_cloud(
    points: ArrayLike,
    columns: str | Sequence[str],
    *,
    up: str | None = None,
    unit: str | float | None = None,
) -> Cloud:
    """The `Cloud` of an (N, len(columns)) array. `read_cloud` describes the other arguments."""
    names = parse_column_names(columns)
    expected = f"expected an (N, {len(names)}) array of numbers ({', '.join(names)})"
    try:
        array = np.asarray(points)
    except ValueError as error:
        raise InputError(f"{expected}, got rows of several lengths") from error
    if array.shape[1:] != (len(names),) or not len(array) or array.dtype.kind not in "fiu":
        raise InputError(f"{expected}, got {array.dtype} of shape {array.shape}")
    source = CloudSource(Path("the array"), list(zip(names, array.T, strict=True)))
    return Cloud(source, up, parse_unit(unit))


def parse_column_names(columns: str | Sequence[str]) -> list[str]:
    """The names in `columns`, which is a sequence or a string such as "x,y,z,label"."""
    if isinstance(columns, str):
        return columns.strip("[]").replace(",", " ").split()
    return list(columns)
