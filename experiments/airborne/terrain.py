"""Random terrain for generated surveys, from plains to mountains, with banks, pits and terraces."""

import numpy as np
from scipy import ndimage

CELL_SIZE = 0.5  # metres


def sample_field(side: float, wavelength: float, rng: np.random.Generator) -> np.ndarray:
    """A smooth raster over a square of `side` metres, with a standard deviation of about 1."""
    count, knot_count = int(side / CELL_SIZE) + 2, int(2 * side / wavelength) + 4
    positions = 1 + rng.random() + np.arange(count) * 2 * CELL_SIZE / wavelength
    weights = np.exp(-((positions[:, None] - np.arange(knot_count)) ** 2))
    weights /= weights.sum(axis=1, keepdims=True)
    return 2.5 * weights @ rng.normal(size=(knot_count, knot_count)) @ weights.T


def look_up(raster: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """The bilinear values at (N, 2) positions in metres."""
    return ndimage.map_coordinates(raster, xy.T / CELL_SIZE, order=1, mode="nearest")


def generate_terrain(side: float, rng: np.random.Generator) -> np.ndarray:
    """A raster of heights in metres."""
    relief = rng.choice([0.02, 0.1, 0.25, 0.45], p=[0.2, 0.25, 0.3, 0.25])
    x, y = np.ogrid[: int(side / CELL_SIZE) + 2, : int(side / CELL_SIZE) + 2]
    heights = relief * rng.uniform(0, 1.6) * CELL_SIZE * (x + 0 * y)
    roughness = rng.uniform(0.3, 0.8)
    for octave, wavelength in enumerate([240, 90, 35, 12, 4]):
        field = sample_field(side, wavelength, rng)
        if octave < 2 and rng.random() < 0.3:
            field = rng.choice([-1, 1]) * np.abs(field)  # sharp ridges or gullies
        heights = heights + field * relief * wavelength / 5 * roughness**octave
    if relief > 0.05 and rng.random() < 0.4:
        step, riser_fraction = rng.choice([1.5, 3, 6, 12]), 0.01 * 40 ** rng.random()
        levels, remainders = np.divmod(heights / step, 1)
        terraced = step * (levels + (remainders / riser_fraction).clip(max=1))
        heights += (terraced - heights) * (2 * sample_field(side, 150, rng) + 1).clip(0, 1)
    for _ in range(rng.choice(4, p=[0.35, 0.3, 0.2, 0.15])):
        wavelength = rng.uniform(150, 500)
        # About the signed distance in metres from a winding line through the scene.
        field = sample_field(side, wavelength, rng)
        field -= np.quantile(field[::8, ::8], rng.uniform(0.15, 0.85))
        distances = field * wavelength / 3
        height, slope = 1 + 15 * rng.random() ** 2, 0.5 * 30 ** rng.random()
        if rng.random() < 0.5:  # an embankment or a cutting, and otherwise a scarp
            distances = rng.uniform(1, 10) + height / slope - np.abs(distances)
        heights += rng.choice([-1, 1]) * (distances * slope).clip(0, height)
    return heights


def add_platforms(heights: np.ndarray, count: int, angle: float, rng: np.random.Generator) -> None:
    """Add squares, yards, ramps and pits behind retaining walls, whose sides follow `angle`.

    Each meets the terrain somewhere on its outline, or lies below it. A roof does neither.
    """
    x, y = (CELL_SIZE * axis for axis in np.ogrid[: len(heights), : len(heights)])
    for _ in range(count):
        center, yaw = rng.uniform(0, x.max(), 2), angle + np.pi / 2 * rng.integers(4)
        length = 15 * 9 ** rng.random()
        breadth = length * rng.uniform(0.15, 0.9)
        along = (x - center[0]) * np.cos(yaw) + (y - center[1]) * np.sin(yaw)
        across = (y - center[1]) * np.cos(yaw) - (x - center[0]) * np.sin(yaw)
        insets = np.minimum(length / 2 - np.abs(along), breadth / 2 - np.abs(across))
        outline = heights[np.abs(insets) < CELL_SIZE]
        if not len(outline):
            continue
        height, kind = 1.5 * 6 ** rng.random(), rng.choice(3, p=[0.45, 0.35, 0.2])
        ramp = ((along + length / 2) * rng.uniform(0.05, 0.25)).clip(0, height)
        platform = [
            np.quantile(outline, rng.random()),
            heights + rng.choice([-1, 1], p=[0.35, 0.65]) * ramp,
            outline.min() - height,
        ][kind]
        heights += (platform - heights) * (insets / (0.3 * 12 ** rng.random() ** 2)).clip(0, 1)
