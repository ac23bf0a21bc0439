"""A scan's channels as the octant U-Net reads them. NaN marks a missing value."""

from collections.abc import Sequence

import numpy as np

from octant_cnn.io.clouds import Cloud
from octant_cnn.io.clouds.cloud import choose_color_range
from octant_cnn.io.clouds.names import COLORS
from octant_cnn.io.clouds.no_data import mask_extreme_values
from octant_cnn.metadata import PartitionConfig
from octant_cnn.preprocessing.openings import OPENING_COUNT, compute_opening_features

RETURNS = ("return_number", "number_of_returns")
# The offset and the divisor of the channels whose range is known. Intensities are calibrated.
FIXED_SCALES = dict.fromkeys(COLORS, (127.5, 64.0)) | {"intensity": (0.5, 0.15)}

# Files fill these with a constant where the sensor gives none.
_OPTIONAL_GROUPS = (COLORS, ("intensity",), RETURNS)
_DROPPED_BIT_COUNT = 12  # of a float32, which leaves a histogram bin 12 significant bits
_BIN_COUNT = 1 << (32 - _DROPPED_BIT_COUNT)
_MAX_CHANNEL_VALUE = 5  # in standard deviations


def find_group_columns(names: Sequence[str], group: Sequence[str]) -> list[int]:
    """The indices of `group`, such as `COLORS`, in `names`; none unless all of it is there."""
    return list(map(names.index, group)) if set(group) <= set(names) else []


class ChannelCalibration:
    """What makes one file's channels comparable with another's. It is accumulated over chunks.

    Intensities become `value / (value + median)`, with the file's median, as each sensor has its
    own scale. Negative ones are first shifted to start at 0. Colours, intensities and returns that
    are constant in the file become NaN.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        self._low, self._high = np.full((2, len(names)), [[np.inf], [-np.inf]])
        self._histogram = np.zeros(_BIN_COUNT * ("intensity" in names), np.int64)
        self._color_counts: np.ndarray | None = None

    def read_channels(self, cloud: Cloud) -> np.ndarray:
        """Add and return the (M, C) float32 channels of the measured points of `cloud`."""
        table = np.full((len(self.names), len(cloud)), np.nan, np.float32)
        for row, name in zip(table, self.names, strict=True):
            if cloud.has_channel(name):
                # One chunk cannot tell the range of the file's colours.
                row[:] = (
                    mask_extreme_values(cloud.source.get_values(name))
                    if name in COLORS
                    else cloud.channel(name)
                )
        if not set(COLORS).isdisjoint(self.names):
            counts = cloud.count_color_values()
            self._color_counts = (
                counts if self._color_counts is None else self._color_counts + counts
            )
        self.update(values := (table if cloud.measured.all() else table[:, cloud.measured]).T)
        return values

    def update(self, values: np.ndarray) -> None:
        """Add (N, C) float32 `values`."""
        for index, (name, column) in enumerate(zip(self.names, values.T, strict=True)):
            column = column[~np.isnan(column)]
            self._low[index] = column.min(initial=self._low[index])
            self._high[index] = column.max(initial=self._high[index])
            if name == "intensity":
                self._histogram += np.bincount(_compute_bins(column), minlength=_BIN_COUNT)

    @property
    def missing_names(self) -> list[str]:
        varying = {name for name, low, high in self._iterate_ranges() if low < high}
        constant = {
            name for group in _OPTIONAL_GROUPS if varying.isdisjoint(group) for name in group
        }
        return [
            name for name, low, high in self._iterate_ranges() if low > high or name in constant
        ]

    def _iterate_ranges(self) -> "zip[tuple[str, float, float]]":
        return zip(self.names, self._low, self._high, strict=True)

    def apply(self, values: np.ndarray) -> None:
        """Calibrate (N, C) float32 `values` in place."""
        missing_names = self.missing_names
        for name, column in zip(self.names, values.T, strict=True):
            if name in missing_names:
                column[:] = np.nan
            elif name in COLORS and self._color_counts is not None:
                column[:] = np.minimum(column * 255 / choose_color_range(self._color_counts), 255)
            elif name == "intensity":
                median_bin = self._histogram.cumsum().searchsorted(self._histogram.sum() / 2)
                shift = min(self._low[self.names.index(name)], 0)
                values, median = column - shift, _get_bin_value(int(median_bin)) - shift
                column[:] = values / np.maximum(values + median, np.finfo(np.float32).tiny)


def _compute_bins(values: np.ndarray) -> np.ndarray:
    """Histogram bins that increase with the float32 `values`."""
    bits = np.abs(values).view(np.int32) >> _DROPPED_BIT_COUNT
    return _BIN_COUNT // 2 + np.where(values < 0, -bits, bits)


def _get_bin_value(index: int) -> float:
    bits = np.int32(index - _BIN_COUNT // 2)
    return float(np.sign(bits) * (abs(bits) << _DROPPED_BIT_COUNT).view(np.float32))


def count_voxel_features(channel_count: int) -> int:
    return 2 * channel_count + OPENING_COUNT


def build_voxel_features(
    xyz: np.ndarray, channels: np.ndarray, names: Sequence[str], partition: PartitionConfig
) -> np.ndarray:
    """The U-Net's features for (N, 3) float32 `xyz` in voxels and (N, C) calibrated `channels`.

    They are 4 heights above openings, then for each channel its value and whether it has one.
    """
    features = np.empty((count_voxel_features(len(names)), len(xyz)), np.float32)
    compute_opening_features(xyz, features[:OPENING_COUNT].T)
    columns = dict(zip(names, np.ascontiguousarray(channels.T), strict=True))
    for index, (name, (offset, divisor)) in enumerate(
        zip(names, partition.channel_scales, strict=True)
    ):
        if name in RETURNS and set(RETURNS) <= set(names):
            # Sensors differ in their number of returns, so only first and last are told.
            number, count = (columns[key] for key in RETURNS)
            values = 2 * (number - 1 if name == RETURNS[0] else count - number).clip(0, 1)
        else:
            values = ((columns[name] - offset) / divisor).clip(
                -_MAX_CHANNEL_VALUE, _MAX_CHANNEL_VALUE
            )
        is_present = ~np.isnan(values)
        features[OPENING_COUNT + 2 * index] = np.where(is_present, values, 0)
        features[OPENING_COUNT + 2 * index + 1] = is_present
    return np.ascontiguousarray(features.T)
