"""The random disturbances of a training crop, which real scans have and a small dataset lacks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from octant_cnn.data.random_terrain import (
    level_buildings,
    sample_footprint,
    sample_relief,
    sample_walls,
)
from octant_cnn.data.transforms import augment_colors
from octant_cnn.io.clouds import NO_LABEL
from octant_cnn.io.clouds.names import COLORS, NORMALS
from octant_cnn.metadata import MIN_OUTDOOR_VOXEL_SIZE, AugmentationConfig
from octant_cnn.preprocessing.channels import RETURNS, find_group_columns

_MAX_STRAY_COUNT = 40
_MAX_NOISE = 0.15  # the standard deviation of heights, in voxels
_MISSING_PROBABILITY, _ALL_MISSING_PROBABILITY = 0.15, 0.1


class Crop(NamedTuple):
    xyz: np.ndarray  # (N, 3) float32, in voxels from the crop's centre
    channels: np.ndarray  # (N, C) float32, calibrated
    labels: np.ndarray  # (N,) int64


class SurveyLabels(NamedTuple):
    """The labels of the ASPRS classes 1, 2 and 6, in data that has them; otherwise -1."""

    other: int
    ground: int
    building: int


def disturb_geometry(
    crop: Crop, voxel_size: float, survey: SurveyLabels | None, rng: np.random.Generator
) -> Crop:
    """Add a flat roof, terrain, noise and stray points, each at random. `crop` is modified."""
    if voxel_size >= MIN_OUTDOOR_VOXEL_SIZE:
        if survey and min(survey.ground, survey.building) >= 0 and rng.random() < 0.2:
            crop = _add_flat_roof(crop, voxel_size, survey, rng)
        _add_terrain(crop, voxel_size, survey.building if survey else NO_LABEL, rng)
    if rng.random() < 0.3:
        crop.xyz[:, 2] += rng.normal(0, _MAX_NOISE * rng.random() ** 2, len(crop.xyz))
    if rng.random() < 0.35:
        return _add_strays(crop, survey.other if survey else NO_LABEL, rng)
    return crop


def _add_flat_roof(
    crop: Crop, voxel_size: float, survey: SurveyLabels, rng: np.random.Generator
) -> Crop:
    """Raise a rectangle of ground as a building. Trees and cars stay, unless it hides them."""
    is_inside, z = sample_footprint(crop.xyz[:, :2], rng), crop.xyz[:, 2]
    is_roof = is_inside & (crop.labels == survey.ground)
    if not is_roof.any():
        return crop
    z[is_roof] += np.float32(rng.uniform(2.5, 12) / voxel_size)
    crop.labels[is_roof] = survey.building
    keep = ~is_inside | is_roof | (z > np.median(z[is_roof]))
    return Crop(*(values[keep] for values in crop))


def _add_terrain(
    crop: Crop, voxel_size: float, building_label: int, rng: np.random.Generator
) -> None:
    has_relief, has_walls = rng.random(2) < [0.5, 0.25]
    if not (has_relief or has_walls):
        return
    xy, heights = crop.xyz[:, :2] * np.float32(voxel_size), np.zeros(len(crop.xyz), np.float32)
    if has_relief:
        heights += sample_relief(xy, rng)
    if has_walls:
        heights += sample_walls(xy, rng)
    if building_label >= 0 and (has_walls or rng.random() < 0.7):
        level_buildings(heights, xy, crop.labels == building_label)
    crop.xyz[:, 2] += heights / np.float32(voxel_size)


def _add_strays(crop: Crop, label: int, rng: np.random.Generator) -> Crop:
    """Copies of random points, moved below their surroundings or far above. Some are clustered."""
    count = 1 + int(min(_MAX_STRAY_COUNT, len(crop.xyz) / 50) * rng.random() ** 2)
    sources = rng.integers(len(crop.xyz), size=count)
    xyz, is_low = crop.xyz[sources], rng.random(count) < rng.random()
    if rng.random() < 0.3:
        xyz[:, :2] = xyz[0, :2] + rng.normal(0, rng.uniform(1, 8), (count, 2))
    x, y, z = crop.xyz.T.copy()
    for point, is_below in zip(xyz, is_low, strict=True):
        distances = np.maximum(np.abs(x - point[0]), np.abs(y - point[1]))
        nearby = z[distances <= distances.min() + 8]
        point[2] = (
            nearby.min() - 2 * 40 ** rng.random()
            if is_below
            else nearby.max() + 15 * 30 ** rng.random()
        )
    strays = Crop(xyz, crop.channels[sources], np.full(count, label))
    return Crop(*(np.concatenate(pair) for pair in zip(crop, strays, strict=True)))


def disturb_channels(
    channels: np.ndarray,
    names: Sequence[str],
    augment: AugmentationConfig,
    rng: np.random.Generator,
) -> None:
    """Distort the intensities and the colours of (N, C) `channels` in place, and drop some."""
    if "intensity" in names:  # their median depends on what else the file holds
        values, gain = channels[:, names.index("intensity")], np.exp(rng.normal(0, 0.35))
        values[:] = gain * values / (gain * values + 1 - values)
    if columns := find_group_columns(names, COLORS):
        colors = channels[None, :, columns] / 255
        augment_colors(augment.model_copy(update={"color_dropout": 0.0}), colors, rng)
        channels[:, columns] = 255 * colors[0]
    groups = [next((g for g in (COLORS, NORMALS, RETURNS) if n in g), (n,)) for n in names]
    drops_all = rng.random() < _ALL_MISSING_PROBABILITY
    for group in dict.fromkeys(groups):
        probability = augment.color_dropout if group == COLORS else _MISSING_PROBABILITY
        if drops_all or rng.random() < probability:
            channels[:, [own == group for own in groups]] = np.nan
