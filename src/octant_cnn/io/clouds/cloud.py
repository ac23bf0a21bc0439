"""A file's points in metres with z up, and its channels by name."""

from collections.abc import Collection, Sequence
from copy import copy
from functools import cached_property

import numpy as np

from octant_cnn.errors import InputError
from octant_cnn.io.clouds.frame import (
    DEGREES,
    Units,
    are_geocentric,
    are_valid_degrees,
    get_axis_mapping,
    project_locally,
    resemble_degrees,
)
from octant_cnn.io.clouds.names import AXES, COLORS, NORMALS, canonicalize_name
from octant_cnn.io.clouds.no_data import mask_extreme_values, mask_no_data_coordinates
from octant_cnn.io.clouds.source import CloudSource, are_integers
from octant_cnn.io.clouds.text_layout import is_number

NO_LABEL = -1
_SAMPLE_ROW_COUNT = 2_000
_COLOR_OUTLIER_FRACTION = 0.1


def is_missing_label(cell: str) -> bool:
    """Whether the stripped text of a label means `NO_LABEL`."""
    return cell in ("", "NA", "NaN", "nan", str(NO_LABEL))


def choose_color_range(counts: np.ndarray) -> int:
    """From `Cloud.count_color_values`. Many files put 8-bit colours in 16-bit fields."""
    # A few corrupt values must not darken all others.
    _, wide_count, non_fraction_count = counts > _COLOR_OUTLIER_FRACTION * counts[0]
    return 65535 if wide_count else 255 if non_fraction_count else 1


class Cloud:
    """The N points of a file, in file order, as `read_cloud` returns them.

    `xyz` holds the coordinates, and `channel_names` lists the other fields. A point with NaN
    coordinates keeps its index; see `finite`.
    """

    def __init__(self, source: CloudSource, up: str | None, stated_units: Units) -> None:
        """The axis `up`, by default z, becomes z. `stated_units` override those of the file."""
        axis_mapping = get_axis_mapping(up)
        self.source, self.has_stated_up_axis = source, up is not None
        self.path = source.path
        self.is_mesh = source.is_mesh
        self.notes = source.notes
        """Warnings about ambiguities in how the file was read."""
        self.channel_names = tuple(name for name in source.fields if name not in AXES)
        self._axis_mapping, self._class_codes = axis_mapping, frozenset[int]()
        self._encoded_fields: dict[str, tuple[np.ndarray, list[str]]] = {}

        self.xyz = np.empty((len(source), 3))
        """(N, 3) float64."""
        for column, (axis, _) in zip(self.xyz.T, axis_mapping, strict=True):
            column[:] = mask_no_data_coordinates(source.get_values(AXES[axis]))
        self.units = self._choose_units(stated_units)
        horizontal, vertical = self.units.factors
        for column, (axis, sign) in zip(self.xyz.T, axis_mapping, strict=True):
            if (factor := sign * (vertical if AXES[axis] == "z" else horizontal)) != 1:
                column *= factor
        if self.units.kind != "cartesian" and self.finite.any():
            project_locally(self.xyz, self.finite, self.units.kind)
            del self.finite  # PROJ returns infinity for an invalid latitude

    def _choose_units(self, stated: Units) -> Units:
        units = stated if stated.horizontal else self.source.units
        sample = self.xyz[:: len(self) // _SAMPLE_ROW_COUNT + 1]
        sample = sample[np.isfinite(sample).all(axis=1)]
        if not len(sample):
            return units
        if self.source.units.kind == "geographic" and are_valid_degrees(sample):
            return self.source.units._replace(vertical=units.vertical or self.source.units.vertical)
        if self.source.units.kind == "geocentric" and are_geocentric(sample * units.factors[0]):
            return units._replace(kind="geocentric")
        if units.kind == "geographic" and not are_valid_degrees(sample):
            if stated.horizontal:
                raise InputError(
                    f"{self.path}: unit={DEGREES} expects x and y to be longitude and latitude, "
                    f"but they are about {sample[0, 0]:g} and {sample[0, 1]:g}"
                )
            self.notes.append("declares degrees, but x and y exceed their range; unit= sets a unit")
            return Units()
        if not (stated.horizontal or self.is_mesh) and resemble_degrees(sample):
            raise InputError(
                f"{self.path}: its x and y look like degrees; set unit={DEGREES} for longitude and "
                "latitude with heights in metres, or unit=m if they are metres"
            )
        return units

    def __len__(self) -> int:
        return len(self.xyz)

    @property
    def unit(self) -> tuple[float, float] | None:
        """Metres in a stored unit, horizontally and vertically; None if no length is stated."""
        is_length = self.units.kind == "cartesian" and self.units != Units()
        return self.units.factors if is_length else None

    @cached_property
    def finite(self) -> np.ndarray:
        """(N,) bool: the points whose three coordinates are finite."""
        x, y, z = np.isfinite(self.xyz).T
        return x & y & z

    @cached_property
    def measured(self) -> np.ndarray:
        """(N,) bool: the finite points that the file does not flag as noise or as withheld."""
        is_noise = self.source.find_noise(self._class_codes)
        return self.finite if is_noise is None else self.finite & ~is_noise

    def with_class_codes(self, codes: Collection[int]) -> "Cloud":
        """A view of this cloud in which `codes` are ordinary classes, not LAS noise."""
        view = copy(self)
        view._class_codes = frozenset(codes)
        vars(view).pop("measured", None)
        return view

    @property
    def label_field(self) -> str:
        """The field that `labels` reads by default."""
        return self.source.label_field

    def has_channel(self, name: str) -> bool:
        return name in self.channel_names or canonicalize_name(name) in self.channel_names

    def channel(self, name: str) -> np.ndarray:
        """(N,) values as stored, but colours as float32 from 0 to 255, and normals with z up."""
        name = self._resolve_channel_name(name)
        if name in COLORS:
            colors = mask_extreme_values(self.source.get_values(name)).astype(np.float32)
            return np.minimum(colors * 255 / self.color_range, 255)
        if name in NORMALS:
            axis, sign = self._axis_mapping[NORMALS.index(name)]
            stored_name = self._resolve_channel_name(NORMALS[axis])
            return self.source.get_values(stored_name).astype(np.float32) * sign
        return mask_extreme_values(self.source.get_values(name))

    def stack_channels(self, names: Sequence[str]) -> np.ndarray:
        """(N, len(names)) float32."""
        names = [self._resolve_channel_name(name) for name in names]
        table = np.empty((len(self), len(names)), np.float32)
        for column, name in zip(table.T, names, strict=True):
            column[:] = self.channel(name)
        return table

    def labels(self, field: str | None = None) -> np.ndarray:
        """(N,) int64 codes, or indices into `list_label_names`. A missing label is `NO_LABEL`."""
        field = field or self.label_field
        if canonicalize_name(field) in self.source.text_fields:
            return self._encode_names(canonicalize_name(field))[0].astype(np.int64)
        codes = self.channel(field)
        if codes.dtype.kind == "f":
            codes = np.where(np.isnan(codes), NO_LABEL, codes)
            if not are_integers(codes, -(2**53), 2**53):
                index = np.argmax((codes != np.rint(codes)) | (np.abs(codes) > 2**53))
                raise InputError(
                    f"{self.path}: '{field}' holds no label codes: "
                    f"point {index + 1} has {codes[index]:g}, expected an integer"
                )
        return codes.astype(np.int64)

    def list_label_names(self, field: str | None = None) -> list[str] | None:
        """The sorted class names, if the field holds text."""
        field = canonicalize_name(field or self.label_field)
        return self._encode_names(field)[1] if field in self.source.text_fields else None

    def _encode_names(self, field: str) -> tuple[np.ndarray, list[str]]:
        if field not in self._encoded_fields:
            first_indices: dict[str, int] = {}
            cells = map(str.strip, self.source.text_fields[field]())
            indices = [first_indices.setdefault(cell, len(first_indices)) for cell in cells]
            names = sorted(name for name in first_indices if not is_missing_label(name))
            numbers = [name for name in names if is_number(name)]
            if 0 < len(numbers) < len(names):
                text = next(name for name in names if not is_number(name))
                raise InputError(
                    f"{self.path}: '{field}' holds both numbers and text, such as {numbers[0]!r} "
                    f"and {text!r}; expected only codes or only names"
                )
            codes = {name: code for code, name in enumerate(names)}
            table = np.array([codes.get(name, NO_LABEL) for name in first_indices], np.int32)
            self._encoded_fields[field] = table[indices], names
        return self._encoded_fields[field]

    @cached_property
    def color_range(self) -> int:
        """The stored value of full brightness."""
        return choose_color_range(self.count_color_values())

    def count_color_values(self) -> np.ndarray:
        """The numbers of colour values above 0, above 8 bits, and that are no fraction of 1."""
        counts = np.zeros(3, np.int64)
        for name in filter(self.channel_names.__contains__, COLORS):
            values = np.ascontiguousarray(self.source.get_values(name))
            # Rounding up gives 256.
            limits = 0, 256, 256 / 255 if values.dtype.kind == "f" else -np.inf
            counts += [np.count_nonzero(values > limit) for limit in limits]
        return counts

    def _resolve_channel_name(self, name: str) -> str:
        resolved = name if name in self.channel_names else canonicalize_name(name)
        if resolved in self.channel_names:
            return resolved
        if resolved in self.source.unreadable_reasons:
            raise InputError(f"{self.path}: '{name}' {self.source.unreadable_reasons[resolved]}")
        available = ", ".join(self.channel_names) or "only x, y and z"
        notes = "".join(f". It {note}" for note in self.notes)
        raise InputError(f"{self.path}: has no channel '{name}'; it has {available}{notes}")
