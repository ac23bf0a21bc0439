import numpy as np
import pytest
from scipy.spatial import KDTree

from octant_cnn.preprocessing import spacing
from octant_cnn.preprocessing.spacing import estimate_point_spacing


def test_spacing_ignores_duplicates_nans_and_an_outlier():
    grid = np.mgrid[:20, :20, :1].reshape(3, -1).T * 0.25 + 5e6
    assert estimate_point_spacing(np.vstack([grid, grid, [[np.nan] * 3, [0, 0, 0]]])) == 0.25
    assert estimate_point_spacing(np.ones((5, 3))) == estimate_point_spacing(np.empty((0, 3))) == 0


def test_patches_of_a_large_cloud_match_the_whole_in_any_order(monkeypatch):
    monkeypatch.setattr(spacing, "_MAX_SAMPLE_COUNT", 10_000)
    xyz = np.random.default_rng(0).random((80_000, 3)) * [100, 60, 0.01]
    exact = np.median(KDTree(xyz).query(xyz, k=2)[0][:, 1])
    assert estimate_point_spacing(xyz) == pytest.approx(exact, rel=0.05)
    assert estimate_point_spacing(xyz[::-1] + 5e6) == pytest.approx(
        estimate_point_spacing(xyz), rel=1e-6
    )
