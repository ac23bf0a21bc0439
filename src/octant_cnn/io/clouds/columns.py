"""Names for the columns of a table that has no header."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from octant_cnn.errors import InputError
from octant_cnn.io.clouds.cloud import NO_LABEL
from octant_cnn.io.clouds.names import AXES, COLORS, NORMALS
from octant_cnn.io.clouds.source import ReadOptions, are_integers

MAX_LABEL_CODE_COUNT = 64
_SAMPLE_ROW_COUNT = 100_000
_MIN_EVIDENCE_ROW_COUNT = 10
_INFERRED_NAMES_NOTE = "has no header, so its columns are taken as {}; columns= names them"
# Small integers in the only column after z could also be intensities.
AMBIGUOUS_LABEL_NOTE = _INFERRED_NAMES_NOTE.format("x,y,z,label")


def infer_column_names(
    path: Path, table: Sequence[np.ndarray], options: ReadOptions
) -> tuple[list[str], list[str]]:
    """A name for each of the (N,) columns of `table`, and a note if they are ambiguous."""
    if options.columns is not None:
        check_column_count(path, options.columns, len(table))
        return list(options.columns), []
    if len(table) < len(AXES):
        raise InputError(f"{path}: needs columns for x, y and z, but has only {len(table)}")
    step = len(table[0]) // _SAMPLE_ROW_COUNT + 1
    sample = np.stack([column[::step] for column in table], axis=1).astype(np.float64)
    # A column of text or without values would otherwise exclude every row from the sample.
    sample[:, ~np.isfinite(sample).any(axis=0)] = NO_LABEL
    sample = sample[np.isfinite(sample).all(axis=1)]
    if len(table) > len(AXES) and _starts_with_id(sample):
        raise InputError(
            f"{path}: has no header, and its first column looks like a row number or a code, not "
            "like x; name all columns with columns=, such as columns=id,x,y,z"
        )
    extra = sample[:, len(AXES) :]
    extra_names, is_unambiguous = (
        _infer_pts_names(path, extra)
        if path.suffix.lower() == ".pts"
        else _infer_extra_names(extra)
    )
    if options.has_label_file and "label" in extra_names:
        extra_names = (
            extra_names[:-1] if "intensity" in extra_names else [*extra_names[:-1], "intensity"]
        )
    names = [*AXES, *extra_names]
    names += [f"column_{index + 1}" for index in range(len(names), len(table))]
    return names, [] if is_unambiguous else [_INFERRED_NAMES_NOTE.format(",".join(names))]


def _starts_with_id(sample: np.ndarray) -> bool:
    first, steps = sample[:, 0], np.diff(sample[:, 0])
    if len(first) < 3 or not are_integers(first) or not steps.any():
        return False
    if len(first) < _MIN_EVIDENCE_ROW_COUNT:
        return bool((steps == 1).all())
    # In a raster or in millimetres, y is an integer too.
    is_only_integer_axis = not (are_integers(sample[:, 1]) or are_integers(sample[:, 2]))
    return bool(is_only_integer_axis or (steps > 0).all() or (steps < 0).all())


def _infer_pts_names(path: Path, extra: np.ndarray) -> tuple[list[str], bool]:
    """As `_infer_extra_names`, but the PTS layouts apply unless the values contradict them."""
    if extra.shape[1] == 1:
        is_label = (
            _infer_scalar_name(extra[:, 0]) == "label"
            and 1 < len(np.unique(extra)) < len(extra) / 4
        )
        return ["intensity"], not is_label
    if extra.shape[1] != 4 or _infer_vector_names(extra[:, :3]) == list(NORMALS):
        return _infer_extra_names(extra)
    if (
        len(extra) >= _MIN_EVIDENCE_ROW_COUNT
        and _infer_vector_names(extra[:, :3])
        and not _ends_with_color(extra)
    ):
        raise InputError(
            f"{path}: PTS has intensity, red, green and blue after z, but its last column does "
            "not look like blue; name all columns with columns=, such as "
            "columns=x,y,z,red,green,blue,label"
        )
    return ["intensity", *COLORS], True


def _ends_with_color(extra: np.ndarray) -> bool:
    """Whether the last of four columns resembles the two before it, which hold colours."""
    if not _infer_vector_names(extra[:, 1:]):
        return False
    if _infer_scalar_name(extra[:, 3]) != "label" or not extra[:, 3].any():
        return True
    distinct_counts = [len(np.unique(column)) for column in extra.T[1:]]
    maxima = extra[:, 1:].max(axis=0)
    return bool(
        4 * distinct_counts[2] > min(distinct_counts[:2]) and 4 * maxima[2] > min(maxima[:2])
    )


def check_column_count(path: Path, columns: Sequence[str], column_count: int) -> None:
    """Raise unless `columns` has `column_count` names."""
    if len(columns) != column_count:
        raise InputError(
            f"{path}: has {column_count} columns, "
            f"but columns= names {len(columns)}: {','.join(columns)}"
        )


def _infer_extra_names(extra: np.ndarray) -> tuple[list[str], bool]:
    """Names for the (N, K) columns after z, and whether they are unambiguous."""
    match extra.shape[1]:
        case 0:
            return [], True
        case 1:
            return [_infer_scalar_name(extra[:, 0])], False
        case 2 if _infer_scalar_name(extra[:, 1]) == "label":
            return ["intensity", "label"], False
        case 3 if vector_names := _infer_vector_names(extra):
            return vector_names, vector_names == list(NORMALS) or extra.max(initial=0) > 1
        case 4:
            first, last, scalar_name = (
                _infer_vector_names(extra[:, :3]),
                _infer_vector_names(extra[:, 1:]),
                _infer_scalar_name(extra[:, 3]),
            )
            if first and (scalar_name == "label" or not last):
                return [*first, scalar_name], False
            if last and not first:  # otherwise the colours may start in either column
                return ["intensity", *last], False
    return [], False


def _infer_scalar_name(values: np.ndarray) -> str:
    is_label = are_integers(values, low=-1) and len(np.unique(values)) <= MAX_LABEL_CODE_COUNT
    return "label" if is_label else "intensity"


def _infer_vector_names(values: np.ndarray) -> list[str]:
    lengths = np.linalg.norm(values, axis=1)
    # Exporters write a zero vector where they found no normal.
    if lengths.any() and np.mean(np.abs(lengths[lengths > 0] - 1) < 0.02) > 0.99:
        return list(NORMALS)
    # A few colours may exceed the range, as by rounding 255.5 up.
    limit = 256 if are_integers(values) else 256 / 255
    is_color = (values >= 0).all() and np.count_nonzero(values > limit) <= 0.01 * values.size
    return list(COLORS) if is_color else []
