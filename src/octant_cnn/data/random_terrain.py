"""Random heights that training adds to the (N, 2) positions `xy` of a crop. All are in metres."""

import numpy as np

_BUILDING_CELL_SIZE, _MAX_BUILDING_CELLS = 2.0, 12  # metres, and cells a side


def _project(xy: np.ndarray, angle: float) -> np.ndarray:
    return xy[:, 0] * np.float32(np.cos(angle)) + xy[:, 1] * np.float32(np.sin(angle))


def _sample_axes(xy: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The (N,) coordinates along two perpendicular axes of any yaw, through one of the points."""
    offsets, angle = xy - xy[rng.integers(len(xy))], rng.uniform(0, 2 * np.pi)
    return _project(offsets, angle), _project(offsets, angle + np.pi / 2)


def sample_footprint(xy: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(N,) bool: a rectangle with points on all four sides, which tells a roof from a terrace."""
    is_inside = np.ones(len(xy), bool)
    for values in _sample_axes(xy, rng):
        low, high = values.min(), values.max()
        length = rng.uniform(0.15, 0.65) * (high - low)
        margin = (high - low - length) / 3
        start = np.clip(-length / 2, low + margin, high - margin - length)
        is_inside &= (values > start) & (values < start + length)
    return is_inside


def sample_relief(xy: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(N,) heights of a slope, with hills and banks."""
    heights = _sample_axes(xy, rng)[0] * (0.8 * rng.random() ** 2)
    for _ in range(rng.integers(4)):
        wavelength, slope = 15 * 10 ** rng.random(), 0.35 * rng.random() ** 2
        wavenumber = 2 * np.pi / wavelength
        phases = wavenumber * _sample_axes(xy, rng)[0] + 7 * rng.random()
        heights += slope / wavenumber * np.sin(phases)
    for _ in range(rng.choice(3, p=[0.6, 0.3, 0.1])):
        height, slope = 0.5 + 4 * rng.random() ** 2, rng.uniform(0.4, 2)
        heights += (_sample_axes(xy, rng)[0] * slope).clip(0, height)
    return heights


def sample_walls(xy: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(N,) heights of terraces, ramps and pits, whose upper level is open on at least one side."""
    heights, width = np.zeros(len(xy), np.float32), float(np.ptp(xy, axis=0).max())
    for _ in range(rng.choice([1, 2, 3], p=[0.5, 0.3, 0.2])):
        across, along = _sample_axes(xy, rng)
        length, breadth = (rng.uniform(0.05, 0.3, 2) * width).tolist()
        # The signed distance from the wall, which is positive on the upper level.
        distances = [
            across,
            np.minimum(across, along),
            np.maximum(across, along),
            np.abs(across) - breadth / 2,  # a cutting
            np.maximum(np.abs(across) - breadth, np.abs(along) - length),  # a pit
        ][rng.choice(5, p=[0.35, 0.2, 0.15, 0.15, 0.15])]
        height = 12 ** rng.random()
        step = (distances * 2 * 20 ** rng.random()).clip(0, height)
        if rng.random() < 0.5:  # the two levels meet further along the wall
            step *= (0.7 - along * rng.uniform(0.04, 0.2) / height).clip(0, 1)
        heights += step
    return heights


def level_buildings(heights: np.ndarray, xy: np.ndarray, is_building: np.ndarray) -> None:
    """Give each building, or each part of a large one, the highest of the `heights` under it."""
    from scipy import ndimage

    if not is_building.any():
        return
    cells = ((xy[is_building] - xy[is_building].min(axis=0)) / _BUILDING_CELL_SIZE).astype(int).T
    footprints = np.zeros(cells.max(axis=1) + 1, bool)
    footprints[*cells] = True
    components = ndimage.label(footprints, np.ones((3, 3)))[0][*cells].astype(np.int64)
    x, y = cells // _MAX_BUILDING_CELLS
    parts = np.unique((components << 40) + (x << 20) + y, return_inverse=True)[1]
    levels = np.full(parts.max() + 1, -np.inf, np.float32)
    np.maximum.at(levels, parts, heights[is_building])
    heights[is_building] = levels[parts]
