"""The summary that `octant-inspect` prints of a cloud."""

from dataclasses import dataclass

import numpy as np

from octant_cnn.io.clouds import NO_LABEL, Cloud
from octant_cnn.preprocessing.clouds import MAX_LABEL_CODES, select_measured_points
from octant_cnn.preprocessing.spacing import estimate_point_spacing

MAX_LISTED_CLASS_COUNT = 40
_MIN_POINT_COUNT = 128
_SAMPLE_POINT_COUNT = 200_000
_LAS_CLASSES = {
    0: "never classified",
    1: "unclassified",
    2: "ground",
    3: "low vegetation",
    4: "medium vegetation",
    5: "high vegetation",
    6: "building",
    7: "low noise",
    9: "water",
    10: "rail",
    11: "road surface",
    17: "bridge deck",
    18: "high noise",
}


@dataclass(frozen=True)
class ScanSummary:
    lines: list[str]
    warnings: list[str]
    class_names: dict[int, str]  # the name of each code found
    labels: np.ndarray | None  # (N,) codes


def summarize_scan(cloud: Cloud, label_field: str | None = None) -> ScanSummary:
    """Describe `cloud`. An explicit `label_field` must exist; the default one may be absent."""
    xyz = select_measured_points(cloud)
    spacing = estimate_point_spacing(xyz)
    origin = ", sampled from the mesh" if cloud.is_mesh else ""
    lines = [f"points    {len(cloud):,}{origin}", f"unit      {_format_unit(cloud)}"]
    for axis, values in zip("xyz", xyz.T, strict=True):
        low, high = values.min(), values.max()
        lines.append(f"{axis:10}{low:.3f} to {high:.3f}  ({high - low:.3f} m)")
    lines.append(f"spacing   {spacing:.3g} m to the nearest point")
    warnings = [*cloud.notes, *_list_geometry_warnings(cloud, xyz, spacing)]
    lines += _add_title("channels", _format_channels(cloud, warnings) or ["none"])

    field, labels, class_names = label_field or cloud.label_field, None, {}
    if label_field or field in (*cloud.channel_names, *cloud.source.text_fields):
        labels = cloud.labels(field)
        codes, counts = np.unique(labels, return_counts=True)
        standard_names = {NO_LABEL: "no label"} | (
            _LAS_CLASSES if field == "classification" else {}
        )
        class_names = {
            code: f"{code} {standard_names.get(code, '')}".strip() for code in codes.tolist()
        }
        if names := cloud.list_label_names(field):
            class_names = {
                code: names[code] if code >= 0 else standard_names[code] for code in class_names
            }
        lines += _add_title(
            "classes", [f"{len(codes)} in '{field}'", *_format_classes(class_names, counts)]
        )
        if len(codes) == 1:
            warnings.append(f"every point has code {codes[0]} in '{field}'; nothing to train on")
        elif len(codes) > MAX_LABEL_CODES:
            warnings.append(f"'{field}' has {len(codes):,} codes; are they object ids?")
    else:
        lines.append(f"classes   none: there is no channel '{field}'")
    return ScanSummary(lines + _add_title("suspect", warnings), warnings, class_names, labels)


def _add_title(title: str, lines: list[str]) -> list[str]:
    return [f"{'' if index else title:10}{line}" for index, line in enumerate(lines)]


def _format_unit(cloud: Cloud) -> str:
    if cloud.units.kind != "cartesian":
        return f"{cloud.units.kind} coordinates, projected to local metres"
    if cloud.unit is None:
        return "not stated, taken as metres"
    horizontal, vertical = cloud.unit
    if horizontal == vertical:
        return "metres" if vertical == 1 else f"{vertical:.7g} m, converted to metres"
    return f"{horizontal:.7g} m in x and y and {vertical:.7g} m in z, converted to metres"


def _format_channels(cloud: Cloud, warnings: list[str]) -> list[str]:
    width = max(map(len, cloud.channel_names), default=0)
    lines, zero_channels = [], []
    for name in cloud.channel_names:
        values = cloud.channel(name)
        finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
        if len(finite) < len(values):
            warnings.append(f"'{name}' is NaN or infinite in {len(values) - len(finite):,} points")
        low, high = (float(finite.min()), float(finite.max())) if len(finite) else (np.nan, np.nan)
        if low == high == 0:
            zero_channels.append(name)
        else:
            span = f"always {low:.7g}" if low == high else f"{low:.7g} to {high:.7g}"
            lines.append(f"{name:{width}}  {span}")
    lines += [f"always 0: {', '.join(zero_channels)}"] if zero_channels else []
    return lines + [f"{name} holds text" for name in cloud.source.unreadable_reasons]


def _format_classes(class_names: dict[int, str], counts: np.ndarray) -> list[str]:
    width = max(map(len, class_names.values()))
    lines = [
        f"{name:{width}}  {count:>11,}  {count / counts.sum():6.1%}"
        for name, count in zip(class_names.values(), counts[:MAX_LISTED_CLASS_COUNT], strict=False)
    ]
    omitted_count = len(counts) - len(lines)
    return [*lines, f"and {omitted_count:,} more"] if omitted_count else lines


def _list_geometry_warnings(cloud: Cloud, xyz: np.ndarray, spacing: float) -> list[str]:
    warnings = []
    if non_finite_count := np.count_nonzero(~cloud.finite):
        warnings.append(
            f"{non_finite_count:,} points have NaN or no-data coordinates, and get no label"
        )
    if noise_count := len(cloud) - non_finite_count - len(xyz):
        warnings.append(f"{noise_count:,} points are noise or withheld, and reach no network")
    if len(xyz) < _MIN_POINT_COUNT:
        warnings.append(f"only {len(xyz)} points")
    # Consecutive points: a duplicate is unlikely to survive a random sample.
    head = xyz[:_SAMPLE_POINT_COUNT]
    if (duplicate_fraction := 1 - len(np.unique(head, axis=0)) / len(head)) > 0.05:
        warnings.append(
            f"{duplicate_fraction:.0%} of the first {len(head):,} points repeat an earlier one"
        )
    extent = np.array([np.ptp(column) for column in xyz.T])
    if flat_axes := [axis for axis, size in zip("xyz", extent, strict=True) if size == 0]:
        warnings.append(f"all points have the same {' and '.join(flat_axes)}")
    low, high = compute_inlier_bounds(xyz)
    if outlier_count := np.count_nonzero(((xyz < low) | (xyz > high)).any(axis=1)):
        warnings.append(f"{outlier_count:,} points lie far from the rest; the figure omits them")
    is_unit_unknown = cloud.unit is None and cloud.units.kind == "cartesian"
    if is_unit_unknown and spacing > 5 and not cloud.is_mesh:
        warnings.append("points are far apart; if the file is not in metres, set unit=")
    if is_unit_unknown and extent[2] > 50 * extent[:2].max() > 0:
        warnings.append("far higher than wide; are x and y in degrees?")
    if _is_coarse_float32(cloud, spacing):
        warnings.append("coordinates are stored as float32, too coarse this far from the origin")
    return warnings


def compute_inlier_bounds(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners of a box outside which a point of the finite `xyz` (N, 3) is an outlier."""
    low, high = np.quantile(xyz[:: len(xyz) // _SAMPLE_POINT_COUNT + 1], [0.01, 0.99], axis=0)
    margin = 2 * (high - low).max()
    return low - margin, high + margin


def _is_coarse_float32(cloud: Cloud, spacing: float) -> bool:
    stored = [cloud.source.get_values(axis) for axis in "xyz"]
    steps = [np.spacing(np.abs(v[cloud.finite]).max()) for v in stored if v.dtype == np.float32]
    return max(steps, default=0) * (cloud.unit or (1.0,))[0] > spacing / 10 > 0
