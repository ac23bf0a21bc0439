"""The terrain and the roofs that training adds to a crop."""

import numpy as np
import pytest
from scipy import ndimage

from octant_cnn.data.disturbances import Crop, SurveyLabels, disturb_geometry
from octant_cnn.data.random_terrain import sample_footprint, sample_walls

SIDE = 60
GRID = np.indices((SIDE, SIDE)).reshape(2, -1).T.astype(np.float32)
SURVEY = OTHER, GROUND, BUILDING = SurveyLabels(0, 1, 2)


def count_border_cells(mask):
    raster = mask.reshape(SIDE, SIDE)
    return raster.sum() - raster[1:-1, 1:-1].sum()


def test_a_roof_is_mostly_enclosed_by_the_crop():
    masks = [sample_footprint(GRID, np.random.default_rng(seed)) for seed in range(100)]
    assert min(mask.sum() for mask in masks) > 0
    assert np.median([count_border_cells(mask) for mask in masks]) < SIDE / 4


@pytest.mark.parametrize("seed", range(30))
def test_the_highest_level_behind_walls_is_never_enclosed_like_a_roof(seed):
    heights = sample_walls(GRID, np.random.default_rng(seed))
    raster = heights.reshape(SIDE, SIDE)
    is_border = np.pad(np.zeros((SIDE - 2, SIDE - 2), bool), 1, constant_values=True)
    regions, _ = ndimage.label(raster > raster.max() - 1)
    assert regions[is_border].any()


def test_disturbed_crops_have_both_ground_and_roofs_above_walls():
    counts = {GROUND: 0, BUILDING: 0}
    for seed in range(100):
        xyz = np.column_stack([GRID, np.zeros(len(GRID), np.float32)])
        crop = Crop(xyz, np.empty((len(GRID), 0), np.float32), np.full(len(GRID), GROUND))
        xyz, _, labels = disturb_geometry(crop, 1.0, SURVEY, np.random.default_rng(seed))
        raster = xyz[: len(GRID), 2].reshape(SIDE, SIDE)
        is_above_wall = raster - ndimage.minimum_filter(raster, 2) > 3.5
        for label in counts:
            counts[label] += (labels[: len(GRID)][is_above_wall.ravel()] == label).any()
    assert min(counts.values()) >= 10
