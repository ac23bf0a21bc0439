import numpy as np
import pytest
from scipy.spatial import KDTree

from octant_cnn.metadata import PartitionConfig
from octant_cnn.preprocessing.height_features import compute_height_features
from octant_cnn.preprocessing.scene import Scene
from octant_cnn.preprocessing.subsampling import compute_subsampling_mask, estimate_block_size
from octant_cnn.preprocessing.tiles import partition_scene, select_tile_points

PARTITION = PartitionConfig(kind="tiles", size=10, usual_points=100, most_points=400)


def build_scene(xyz, cell=PARTITION.cell_size):
    return Scene.from_points("scan", xyz, xyz[:, :0], np.zeros(len(xyz), np.uint8), cell)[0]


def generate_field(count, side, seed=0):
    return np.random.default_rng(seed).uniform(0, [side, side, 0.1], (count, 3))


@pytest.mark.parametrize(
    "xyz",
    [
        generate_field(3000, 50),
        np.vstack([generate_field(1000, 5), generate_field(20, 900)]),  # a crowd, and strays
        generate_field(900, 50) * [1, 0, 1],  # a wall
        generate_field(300, 50) * [0, 0, 100],  # a pole
    ],
)
def test_tiles_cover_every_point_and_its_nearest_neighbors(xyz):
    scene = build_scene(xyz)
    pieces = list(partition_scene(scene, 75))
    assert sorted(np.concatenate(pieces)) == list(range(len(xyz)))
    assert len(pieces) == -(-len(xyz) // 75)
    for core in pieces:
        rows, weights = select_tile_points(scene, core, 100)
        assert len(set(rows)) == 100
        assert set(core) <= set(rows[weights >= 1])
        xy = scene.xyz[:, :2]
        outside = np.abs(xy - xy.clip(xy[core].min(axis=0), xy[core].max(axis=0))).max(axis=1)
        assert outside[rows].max() <= np.delete(outside, rows).min()
        assert weights.min() > 0


def test_a_grid_of_more_than_16_bits_is_sorted_by_cell():
    scene = build_scene(generate_field(5000, 100), cell=0.25)
    x, y = (scene.xyz[:, :2] / 0.25).astype(int).T
    assert (np.diff(x * 1000 + y) >= 0).all()


def test_height_features_match_a_tree_search_and_least_squares():
    xyz = np.random.default_rng(0).uniform(0, [12, 12, 1.5], (2, 150, 3)).astype(np.float32)
    finest = [[0.02, 0.02, 0.02, 0.1]] * 3 + [[0.02, 0.02, 0.05, 0.1]] * 2
    actual = np.sinh(2 * compute_height_features(xyz / 4, 0.25)).reshape(2, 150, 5, 4) * finest
    for cloud, heights in zip(xyz, actual, strict=True):
        for scale, radius in enumerate((1.5, 3, 6, 3, 1.5)):
            near = KDTree(cloud[:, :2]).query_ball_point(cloud[:, :2], radius)
            for point, rows, own in zip(cloud, near, heights[:, scale], strict=True):
                expected = (compute_column_features if scale < 3 else compute_plane_features)(
                    *(point - cloud[rows]).T, radius
                )
                assert own == pytest.approx(expected, abs=0.003)


def compute_column_features(dx, dy, dz, radius):
    return dz.max(), dz.mean(), (dz / np.sqrt(dx**2 + dy**2 + 0.01)).max(), np.mean(dz > 2**-12)


def compute_plane_features(dx, dy, dz, radius):
    on = (np.abs(dz) <= 0.35 * np.hypot(dx, dy) + 0.15) & (np.hypot(dx, dy) > 0)
    terms = np.column_stack([np.ones_like(dx), dx, dy])[on]
    fit = np.linalg.lstsq(np.vstack([terms, 0.1**0.5 * np.eye(3)]), [*dz[on], 0, 0, 0])[0]
    scatter = np.linalg.norm(terms @ fit - dz[on]) / max(on.sum(), 1) ** 0.5
    return fit[0], scatter, np.hypot(*fit[1:]), on.sum() / (np.pi * radius**2)


@pytest.mark.parametrize(("count", "density"), [(60_000, 0.5), (60_000, 20), (10_000, 11)])
def test_estimated_block_holds_the_requested_point_count(count, density):
    xyz = generate_field(count, (count / density) ** 0.5) + np.array([5e5, 5.4e6, 0])
    assert estimate_block_size(xyz, 1024) == pytest.approx((1024 / density) ** 0.5, rel=0.05)


def test_estimate_block_size_returns_half_of_scene_height():
    room = generate_field(60_000, 4)
    room[::2, 2] += 3  # the ceiling
    assert 1.5 <= estimate_block_size(room, 256) <= 2.5


def test_only_dense_regions_are_subsampled():
    assert compute_subsampling_mask(build_scene(generate_field(10_000, 100)), PARTITION) is None
    scene = build_scene(
        np.vstack([generate_field(25_000, 50), generate_field(1250, 50, 1) + np.array([70, 0, 0])])
    )
    keep, is_sparse = compute_subsampling_mask(scene, PARTITION), scene.xyz[:, 0] > 60
    assert keep[is_sparse].all()
    assert keep[~is_sparse].sum() == pytest.approx(2500, rel=0.12)
    thinned = scene.select(keep)
    rows = thinned.query_rectangle(np.array([10, 10]), np.array([19.9, 19.9]))
    is_inside = ((thinned.xyz[:, :2] >= 10) & (thinned.xyz[:, :2] < 20)).all(axis=1)
    assert rows.tolist() == np.flatnonzero(is_inside).tolist()
