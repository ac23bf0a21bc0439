"""Labelling a scan with the octant U-Net, one region at a time, in bounded memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from octant_cnn.inference.forward import run_network
from octant_cnn.io.clouds.names import NORMALS
from octant_cnn.metadata import PartitionConfig, Preprocessing
from octant_cnn.preprocessing.channels import (
    ChannelCalibration,
    build_voxel_features,
    find_group_columns,
)
from octant_cnn.preprocessing.ordering import hash_rows
from octant_cnn.preprocessing.point_store import PointStore

# Maps a region's (N, 3) positions in metres and (N, classes) probabilities to (N, K) results.
Summarizer = Callable[[np.ndarray, np.ndarray], np.ndarray]

# A cell is a column with the side of the coarsest voxel.
MARGIN_CELLS = 4  # of context around a region
MAX_REGION_COST = 450_000  # in voxels
MAX_REGION_SIDE = 4096  # in voxels; bounds the rasters and the rounding of float32 coordinates
_VOXELS_PER_COLUMN, _POINTS_PER_VOXEL_COST = 2, 6
# The margin is thinned to these points in a voxel's footprint, up to these distances in cells.
_MARGIN_DENSITIES, _MARGIN_DISTANCES = np.array([np.inf, 0.15, 0.025]), np.array([0.4, 1.4])
_HASH_STEPS = 97  # in a voxel; a prime, so that round coordinates lie far from a rounding tie
_QUARTER_TURN = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]], np.float32)
_VOTE_SHIFT = np.array([13.755, 20.57, 7.382], np.float32)  # in voxels; it moves every level's grid
_MAX_HEIGHT = 1e6  # in voxels from a region's median


def get_margin(network: Any, partition: PartitionConfig) -> float:
    """The distance in metres up to which points outside a scan can be its context."""
    return (MARGIN_CELLS + 1) * math.prod(network.strides) * partition.voxel_size


def label_store(
    network: Any,
    store: PointStore,
    calibration: ChannelCalibration,
    preprocessing: Preprocessing,
    *,
    votes: int | None = None,
    summarize: Summarizer | None = None,
    on_progress: Callable[[float], object] | None = None,
) -> None:
    """Write the result of each point in `store`. The regions depend only on the set of points.

    By default a scan gets as many `votes`, up to the model's, as together cost one full region.
    """
    partition, side, done_count = preprocessing.blocking, math.prod(network.strides), 0
    assert partition is not None
    cells, counts = store.build_index(partition.voxel_size, side, calibration.apply)
    costs = np.minimum(counts, _VOXELS_PER_COLUMN * side**2) + counts / _POINTS_PER_VOXEL_COST
    cost = costs.sum() * store.row_count / store.point_count  # with any context
    votes = votes or int(np.clip(MAX_REGION_COST // cost, 1, preprocessing.votes))
    for low, high in plan_regions(cells, costs, max(1, MAX_REGION_SIDE // side)):
        spans = store.find_spans(low, high)
        xyz, channels = _read_region(store, spans, low, high, side)
        results = _average_votes(network, xyz, channels, calibration.names, preprocessing, votes)
        if summarize:
            results = summarize(xyz * np.float32(partition.voxel_size), results)
        store.write_results(spans, results)
        done_count += sum(stop - start for start, stop in spans)
        if on_progress:
            on_progress(done_count / store.point_count)


def _average_votes(
    network: Any,
    xyz: np.ndarray,
    channels: np.ndarray,
    names: Sequence[str],
    preprocessing: Preprocessing,
    votes: int,
) -> np.ndarray:
    """(N, classes) probabilities. Each further vote shifts the grid, and may turn by a quarter."""
    assert preprocessing.blocking is not None
    total = torch.zeros(())
    for vote in range(votes):
        if vote and preprocessing.vote_turns:
            xyz = xyz @ _QUARTER_TURN
            if columns := find_group_columns(names, NORMALS):
                channels = channels.copy()
                channels[:, columns] = channels[:, columns] @ _QUARTER_TURN
        shifted = xyz + vote * _VOTE_SHIFT if vote else xyz
        features = build_voxel_features(shifted, channels, names, preprocessing.blocking)
        logits = run_network(network, xyz=shifted[None], features=features[None])[0]
        # Torch's softmax is slow over a short last axis.
        total = total + logits.float().T.softmax(dim=0).cpu() / votes
    return total.T.numpy()


def plan_regions(
    cells: np.ndarray, costs: np.ndarray, max_side: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The first and last cell of disjoint rectangles that cover the (K, 2) `cells`."""
    pending = [(cells, costs)]
    while pending:
        cells, costs = pending.pop()
        low, high = cells.min(axis=0), cells.max(axis=0)
        part_count = math.ceil(costs.sum() / MAX_REGION_COST)
        if len(cells) == 1 or (part_count == 1 and (high - low).max() < max_side):
            yield low, high
            continue
        axis, fraction = (high - low).argmax(), max(1, part_count // 2) / max(2, part_count)
        cut = np.quantile(cells[:, axis], fraction, weights=costs, method="inverted_cdf")
        is_first = cells[:, axis] <= min(cut, high[axis] - 1)
        pending += [(cells[mask], costs[mask]) for mask in (~is_first, is_first)]


def _read_region(
    store: PointStore, spans: list[tuple[int, int]], low: np.ndarray, high: np.ndarray, side: int
) -> tuple[np.ndarray, np.ndarray]:
    """The float32 positions and the channels of the points of `spans`, then of their margin."""
    first, last = low - MARGIN_CELLS, high + MARGIN_CELLS
    margin_spans = store.find_spans(first, last, is_context=True)
    for corners in (
        (first, [low[0] - 1, last[1]]),
        ([high[0] + 1, first[1]], last),
        ([low[0], first[1]], [high[0], low[1] - 1]),
        ([low[0], high[1] + 1], [high[0], last[1]]),
    ):
        margin_spans += store.find_spans(*map(np.asarray, corners))
    margin = store.read_points(margin_spans)
    keep = _thin_margin(margin[0], low, high, side)
    xyz, channels = (
        np.concatenate([own, others[keep]])
        for own, others in zip(store.read_points(spans), margin, strict=True)
    )
    xyz -= np.array([*(low + high) // 2, np.median(xyz[:, 2]) // side]) * side
    return xyz.clip(-_MAX_HEIGHT, _MAX_HEIGHT, out=xyz).astype(np.float32), channels


def _thin_margin(xyz: np.ndarray, low: np.ndarray, high: np.ndarray, side: int) -> np.ndarray:
    """(N,) bool: the points next to the region, and a sample of the others by their positions.

    Only the coarse levels reach far, and they need few points.
    """
    x, y = (xyz[:, axis] / side - low[axis] for axis in range(2))
    width, depth = high - low + 1
    distances = np.maximum(np.maximum(-x, x - width), np.maximum(-y, y - depth))
    rows, columns = ((values + MARGIN_CELLS).astype(np.int64) for values in (x, y))
    cell_indices = rows * (depth + 2 * MARGIN_CELLS + 1) + columns
    densities = np.bincount(cell_indices).take(cell_indices) / side**2
    fractions = _MARGIN_DENSITIES.take(_MARGIN_DISTANCES.searchsorted(distances)) / densities
    return hash_rows(np.rint(xyz * _HASH_STEPS)) < fractions * 2.0**64


def label_points(
    network: Any,
    xyz: np.ndarray,
    channels: np.ndarray,
    names: Sequence[str],
    preprocessing: Preprocessing,
) -> np.ndarray:
    """(N, classes) probabilities for finite (N, 3) `xyz` in metres and their (N, C) `channels`."""
    calibration, channels = ChannelCalibration(names), channels.astype(np.float32)
    calibration.update(channels)
    with PointStore(len(names), len(network.head.bias)) as store:
        store.append(xyz, channels)
        label_store(network, store, calibration, preprocessing)
        return next(store.iterate_results())
