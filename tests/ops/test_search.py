"""The searches against their rules, written out one point at a time."""

import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from octant_cnn import ops
from octant_cnn.ops.cpu.search import ball, layout, nearest, octant, sampling, tree


def create_clouds(kind, point_count, batch_size=3):
    rng = np.random.default_rng(point_count)
    xyz = rng.uniform(-1, 1, (batch_size, point_count, 3))
    if kind == "grid":
        xyz = np.round(xyz * 4) / 4
    elif kind == "flat":
        xyz = np.round(xyz * [20, 20, 0]) / 20
    elif kind == "duplicates":
        xyz = xyz[:, rng.integers(0, max(1, point_count // 4), point_count)]
    elif kind == "identical":
        xyz = xyz * 0 + 0.3
    elif kind == "far":
        xyz = xyz + 1000
    elif kind == "room":
        xyz[:, np.arange(point_count), rng.integers(0, 3, point_count)] = rng.choice(
            [-1, 1], point_count
        )
        xyz = np.round(xyz * 50) / 50
    elif kind == "slanted wall":
        xyz = xyz[..., [0, 0, 2]] * [0.8, -0.6, 1]
    elif kind == "line":
        xyz = np.sort(xyz[..., :1], axis=1) * [1, 2, -1]
    elif kind == "huge":  # many distances overflow
        xyz = xyz * 2e19
    elif kind == "tiny":  # distances are subnormal or 0
        xyz = xyz * 1e-22
    return xyz.astype(np.float32)


KINDS = ["random", "grid", "flat", "duplicates", "identical", "far"]


@pytest.fixture(params=KINDS)
def batches(request):
    return [
        create_clouds(request.param, point_count) for point_count in [*range(1, 9), 16, 17, 150]
    ]


def compute_squared_distances(points, point):
    dx, dy, dz = (points - point).T
    return dx * dx + dy * dy + dz * dz


def sort_by_distance(points, point):
    return np.argsort(compute_squared_distances(points, point), kind="stable").tolist()


def find_octant_neighbors(points, i, radius):
    neighbors, distance = [i] * 8, compute_squared_distances(points, points[i])
    codes = (points > points[i]) @ [4, 2, 1]
    for j in reversed(sort_by_distance(points, points[i])):
        if j != i and (radius is None or distance[j] <= radius**2):
            neighbors[codes[j]] = j
    return neighbors


@pytest.mark.parametrize("radius", [None, 0.5])
def test_octant_neighbors(batches, device, radius):
    for xyz in batches:
        expected = [
            [find_octant_neighbors(cloud, i, radius) for i in range(len(cloud))] for cloud in xyz
        ]
        assert ops.octant_neighbors(torch.tensor(xyz, device=device), radius).tolist() == expected


def test_farthest_point_sample(batches, device):
    def sample_farthest(points):
        indices = [0]
        while len(indices) < 20:
            indices.append(
                np.min(
                    [compute_squared_distances(points, points[i]) for i in indices], axis=0
                ).argmax()
            )
        return indices

    for xyz in batches:
        actual = ops.farthest_point_sample(torch.tensor(xyz, device=device), 20)
        assert actual.tolist() == [sample_farthest(cloud) for cloud in xyz]


def test_ball_query(batches, device):
    def find_ball_members(points, center):
        inside = np.flatnonzero(compute_squared_distances(points, center) < 0.25).tolist()
        inside = inside or sort_by_distance(points, center)[:1]
        return (inside + inside[:1] * 6)[:6]

    for xyz in batches:
        centers = np.concatenate([xyz[:, :20], xyz[:, :3] + 5], axis=1)
        actual = ops.ball_query(*(torch.tensor(a, device=device) for a in (xyz, centers)), 0.5, 6)
        assert actual.tolist() == [
            [find_ball_members(cloud, center) for center in queries]
            for cloud, queries in zip(xyz, centers, strict=True)
        ]


def test_knn_and_nearest_others(batches, device):
    for xyz in batches:
        tensor = torch.tensor(xyz, device=device)
        ranks = [[sort_by_distance(cloud, point) for point in cloud] for cloud in xyz]
        first = [[(r + r[:1] * 5)[:5] for r in cloud] for cloud in ranks]
        others = [
            [([j for j in r if j != i] + [i] * 8)[:8] for i, r in enumerate(cloud)]
            for cloud in ranks
        ]
        assert ops.knn(tensor, tensor, 5).tolist() == first
        assert ops.nearest_others(tensor, 8).tolist() == others


def force_trees(monkeypatch, enabled):
    """Make every search build a tree, on both threads, or none."""
    for module, names in {
        octant: ["_MAX_BRUTE_FORCE_POINTS"],
        nearest: ["_MAX_BRUTE_FORCE_POINTS", "_MAX_BRUTE_FORCE_RESULTS"],
        ball: ["_MAX_BRUTE_FORCE_POINTS", "_MAX_BRUTE_FORCE_CENTERS"],
        sampling: ["_MAX_BRUTE_FORCE_POINTS", "_MAX_BRUTE_FORCE_SAMPLES"],
        tree: ["_MIN_PARALLEL_POINTS"],
        layout: ["_MIN_PARALLEL_POINTS"],
    }.items():
        for name in names:
            monkeypatch.setattr(module, name, 0 if enabled else sys.maxsize)


def run_all_searches(xyz):
    point_count = xyz.shape[1]
    queries = torch.cat([xyz[:, ::5], xyz[:, :9] * 1.1, xyz[:, :2] + 5], dim=1)
    return {
        "octants": ops.octant_neighbors(xyz),
        "octants within a radius": ops.octant_neighbors(xyz, 0.25),
        "samples": ops.farthest_point_sample(xyz, point_count // 2 + 2),
        "own neighbours": ops.knn(xyz, xyz, 9),
        "neighbours": ops.knn(xyz, queries, 20),
        **{f"balls of {r}": ops.ball_query(xyz, queries, r, 3) for r in (1e-30, 0.25, 2, np.inf)},
    }


@pytest.mark.parametrize("kind", [*KINDS, "room", "slanted wall", "line", "huge", "tiny"])
def test_kernels_equal_references_with_and_without_trees(kind, monkeypatch):
    for point_count in 1, 9, 17, 64, 417:
        xyz = torch.tensor(create_clouds(kind, point_count, batch_size=2))
        with ops.plain_only():
            expected = run_all_searches(xyz)
        for trees in False, True:
            force_trees(monkeypatch, trees)
            torch.testing.assert_close(run_all_searches(xyz), expected)


@pytest.mark.parametrize("kind", ["random", "room", "slanted wall", "duplicates"])
def test_deep_trees_equal_all_pairs(kind, monkeypatch):
    xyz = torch.tensor(create_clouds(kind, 9001, batch_size=1))
    force_trees(monkeypatch, False)
    expected = run_all_searches(xyz)
    force_trees(monkeypatch, True)
    torch.testing.assert_close(run_all_searches(xyz), expected)


def test_ties_at_distance_zero_hold_when_subnormals_are_flushed():
    xyz = torch.tensor(create_clouds("duplicates", 40))
    expected = run_all_searches(xyz)
    torch.set_num_threads(1)  # the setting belongs to one thread
    if not torch.set_flush_denormal(True):
        pytest.skip("the processor cannot flush them")
    try:
        torch.testing.assert_close(run_all_searches(xyz), expected)
    finally:
        torch.set_flush_denormal(False)


def test_types_strides_and_autocast_change_nothing(device):
    xyz = torch.tensor(create_clouds("far", 100), device=device)
    expected = ops.octant_neighbors(xyz)
    with torch.autocast(device, dtype=torch.bfloat16):
        assert ops.octant_neighbors(xyz.double().mT.contiguous().mT.requires_grad_()).equal(
            expected
        )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda xyz: ops.octant_neighbors(xyz[0]), r"\(B, N, 3\).*\(9, 3\)"),
        (lambda xyz: ops.octant_neighbors(xyz[:, :0]), "not empty"),
        (lambda xyz: ops.octant_neighbors(xyz / 0), "NaN"),
        (lambda xyz: ops.octant_neighbors(xyz, 0), "radius"),
        (lambda xyz: ops.farthest_point_sample(xyz, 0), "count"),
        (lambda xyz: ops.knn(xyz, xyz[:1], 2), "3 clouds"),
    ],
)
def test_invalid_arguments_are_rejected(call, message):
    with pytest.raises(ValueError, match=message):
        call(torch.tensor(create_clouds("random", 9)))


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_searches_work_in_threads_and_forked_workers():
    xyz = torch.tensor(create_clouds("random", 200))
    thread_count, expected = torch.get_num_threads(), ops.octant_neighbors(xyz)
    assert torch.get_num_threads() == thread_count
    with ThreadPoolExecutor(4) as pool:
        assert all(actual.equal(expected) for actual in pool.map(ops.octant_neighbors, [xyz] * 16))
    loader = torch.utils.data.DataLoader(
        [xyz],
        batch_size=None,
        collate_fn=ops.octant_neighbors,
        num_workers=1,
        multiprocessing_context=multiprocessing.get_context("fork"),
    )
    assert next(iter(loader)).equal(expected)
