"""The searches beside SciPy's KDTree, fpsample's exact methods and our reference implementations.

SciPy gets as many workers as torch has threads, and its times include building the tree, as ours
do. fpsample has one thread. Both take the clouds of a batch one by one.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from numpy import ndarray
from scipy.spatial import KDTree

from experiments.benchmarks.harness import Row, measure_median_milliseconds, measure_seconds
from octant_cnn import ops

BATCHES = ((32, 256), (16, 1024))  # clouds and points
LARGE_POINT_COUNT = 1_000_000
SAMPLED_POINT_COUNTS = (1000, 10_000, 100_000, LARGE_POINT_COUNT)
SMALL_SAMPLE_COUNTS = (16, 1024)
SHAPES = ("volume", "floor", "room", "room on a grid", "rotated room", "duplicates")

_SECONDS = 0.1
_MAX_PAIR_COUNT = 10**8  # fpsample's plain method would take minutes on the largest cases

Baselines = dict[str, Callable[[ndarray], object]]  # each takes one cloud


def measure() -> Iterator[Row]:
    for batch_size, point_count in BATCHES:
        xyz = generate_clouds("room", batch_size, point_count)
        yield from _measure_octants(xyz, "room")
        yield from _measure_neighbors(xyz)
        yield from _measure_sampling(xyz, point_count // 4)
    for shape in SHAPES:
        yield from _measure_octants(generate_clouds(shape, 1, LARGE_POINT_COUNT), shape)
    yield from _measure_neighbors(generate_clouds("room", 1, LARGE_POINT_COUNT))
    for point_count in SAMPLED_POINT_COUNTS:
        for sample_count in [
            *(small_count for small_count in SMALL_SAMPLE_COUNTS if small_count < point_count // 4),
            point_count // 4,
        ]:
            yield from _measure_sampling(generate_clouds("room", 1, point_count), sample_count)


def generate_clouds(shape: str, batch_size: int, point_count: int) -> torch.Tensor:
    """Points in random order in a unit cube. Walls and floors are exactly flat."""
    rng = np.random.default_rng(0)
    xyz = rng.random((batch_size, point_count, 3))
    if "room" in shape:
        xyz[:, np.arange(point_count), rng.integers(0, 3, point_count)] = rng.integers(
            0, 2, point_count
        )
    if shape == "floor":
        xyz[..., 2] = 0
    elif shape == "room on a grid":
        xyz = xyz.round(3)
    elif shape == "rotated room":
        xyz = xyz @ [[0.8, 0.6, 0], [-0.6, 0.8, 0], [0, 0, 1]]
    elif shape == "duplicates":
        xyz = xyz[:, rng.integers(0, point_count // 10, point_count)]
    return torch.tensor(xyz, dtype=torch.float32).contiguous()


def _measure_octants(xyz: torch.Tensor, shape: str) -> Iterator[Row]:
    baselines: Baselines = {
        "SciPy, 8 nearest": partial(_query_scipy_nearest, k=8),
        "SciPy, 8 nearest, tuned": partial(_query_tuned_scipy_nearest, k=8),
    }
    return _compare_with_baselines(
        f"octants in {shape}", xyz, partial(ops.octant_neighbors, xyz), baselines
    )


def _measure_neighbors(xyz: torch.Tensor) -> Iterator[Row]:
    baselines: Baselines = {"SciPy, tuned": partial(_query_tuned_scipy_nearest, k=9)}
    yield from _compare_with_baselines("9 nearest", xyz, partial(ops.knn, xyz, xyz, 9), baselines)

    k, center_count = 32, xyz.shape[1] // 8
    radius = (6 * k / np.pi / xyz.shape[1]) ** 0.5  # about k points of the room's six faces

    def query_scipy_balls(cloud: ndarray) -> object:
        workers = torch.get_num_threads()
        return _build_unbalanced_tree(cloud).query_ball_point(
            cloud[:center_count], radius, workers=workers
        )

    ours = partial(ops.ball_query, xyz, xyz[:, :center_count], radius, k)
    yield from _compare_with_baselines(
        f"{center_count:,} balls of {k}", xyz, ours, {"SciPy": query_scipy_balls}
    )


def _measure_sampling(xyz: torch.Tensor, sample_count: int) -> Iterator[Row]:
    import fpsample

    methods = {"kdtree": fpsample.bucket_fps_kdtree_sampling}
    if xyz.shape[1] * sample_count <= _MAX_PAIR_COUNT:
        methods["plain"] = fpsample.fps_sampling
    # Its best height gives about the square root of the samples as buckets.
    for h in range(max(1, sample_count.bit_length() // 2 - 1), sample_count.bit_length() // 2 + 2):
        methods[f"kdline, h={h}"] = partial(fpsample.bucket_fps_kdline_sampling, h=h)
    baselines: Baselines = {
        f"fpsample, {name}": partial(method, n_samples=sample_count, start_idx=0)
        for name, method in methods.items()
    }
    ours = partial(ops.farthest_point_sample, xyz, sample_count)
    return _compare_with_baselines(f"{sample_count:,} samples", xyz, ours, baselines)


def _query_scipy_nearest(cloud: ndarray, k: int) -> object:
    return KDTree(cloud).query(cloud, k, workers=torch.get_num_threads())


def _build_unbalanced_tree(cloud: ndarray) -> KDTree:
    return KDTree(cloud, leafsize=16, balanced_tree=False, compact_nodes=False)


def _query_tuned_scipy_nearest(cloud: ndarray, k: int) -> object:
    """Query in the tree's own order, which suits the cache, and leave the results in it."""
    tree = _build_unbalanced_tree(cloud)
    return tree.query(cloud[tree.indices], k, workers=torch.get_num_threads())


def _compare_with_baselines(
    description: str, xyz: torch.Tensor, ours: Callable[[], object], baselines: Baselines
) -> Iterator[Row]:
    title = f"{description}, {len(xyz)} x {xyz.shape[1]:,} points"
    our_milliseconds = measure_median_milliseconds(ours, seconds=_SECONDS)
    yield f"{title}: ours", our_milliseconds, "ms"
    others = {
        name: partial(_run_on_each_cloud, baseline, xyz) for name, baseline in baselines.items()
    }
    if xyz.shape[:2] in BATCHES:
        others["reference"] = ops.plain_only()(ours)
    for name, function in others.items():
        milliseconds = 1000 * measure_seconds(function)
        if milliseconds < 1000 * _SECONDS:  # a slower one needs no second run
            milliseconds = measure_median_milliseconds(function, seconds=_SECONDS)
        yield f"{title}: {name}", milliseconds, f"ms, {milliseconds / our_milliseconds:.2f} x ours"


def _run_on_each_cloud(baseline: Callable[[ndarray], object], xyz: torch.Tensor) -> None:
    for cloud in xyz.numpy():
        baseline(cloud)
