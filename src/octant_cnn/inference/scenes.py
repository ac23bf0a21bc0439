"""Labelling every point of a room or a scan, block by block."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from octant_cnn.inference.forward import compute_logits, get_batch_size, split_into_chunks
from octant_cnn.inference.prediction import Prediction
from octant_cnn.inference.regions import label_points
from octant_cnn.inference.voxel_scans import label_chunks
from octant_cnn.io.clouds import Cloud
from octant_cnn.io.clouds.names import COLORS
from octant_cnn.metadata import PartitionConfig, Preprocessing
from octant_cnn.preprocessing.blocks import (
    build_block_inputs,
    get_block_point_indices,
    list_block_origins,
)
from octant_cnn.preprocessing.clouds import to_scenes
from octant_cnn.preprocessing.scene import Scene
from octant_cnn.preprocessing.subsampling import compute_density_mask, compute_subsampling_mask
from octant_cnn.preprocessing.tiles import partition_scene, select_tile_points, tile_inputs

ProgressCallback = Callable[[float], object]  # receives the completed fraction, from 0 to 1

_CORE_FRACTION = 0.85  # of a tile's points; the others lie in its neighbours' cores


class _Batch(NamedTuple):
    """Network inputs for B point sets. The first points of each are the scene's `point_indices`."""

    xyz: np.ndarray
    features: np.ndarray
    point_indices: Sequence[np.ndarray]
    weights: Sequence[np.ndarray | float]
    progress: float


def _iterate_column_batches(
    scene: Scene, partition: PartitionConfig, point_count: int, overlap: bool
) -> Iterator[_Batch]:
    """A column's points are split into chunks of the size that the network was trained on."""
    cells = partition.cells_per_side
    origins, counts = list_block_origins(scene, cells, cells // 2 if overlap else cells)

    def iterate_chunks() -> Iterator[tuple[np.ndarray, ...]]:
        for origin, count in zip(origins[counts > 0], counts[counts > 0], strict=True):
            order = np.random.default_rng(origin).permutation(count)
            for chunk_index, indices in enumerate(
                split_into_chunks(get_block_point_indices(scene, origin, cells, order), point_count)
            ):
                yield (
                    indices[: count - chunk_index * point_count],
                    *build_block_inputs(scene, origin, cells, indices),
                )

    chunks, progress = iterate_chunks(), 0.0
    while batch := list(islice(chunks, get_batch_size(point_count))):
        point_indices, xyz, features = zip(*batch, strict=True)
        progress += sum(map(len, point_indices)) / counts.sum()
        yield _Batch(
            np.stack(xyz), np.stack(features), point_indices, [1.0] * len(point_indices), progress
        )


def _iterate_tile_batches(
    scene: Scene, partition: PartitionConfig, point_count: int, overlap: bool
) -> Iterator[_Batch]:
    order = np.random.default_rng(0).permutation(min(point_count, len(scene)))
    has_overlap = overlap and len(scene) > point_count
    core_size = int(point_count * _CORE_FRACTION) if has_overlap else point_count
    cores, progress = partition_scene(scene, core_size), 0.0
    while batch := list(islice(cores, get_batch_size(point_count))):
        tiles = zip(*(select_tile_points(scene, core, point_count) for core in batch), strict=True)
        point_indices, weights = (np.stack(part)[:, order] for part in tiles)
        indices = point_indices[:, np.arange(point_count) % len(order)]
        inputs = scene.xyz.take(indices, axis=0), scene.channels.take(indices, axis=0)
        progress += sum(map(len, batch)) / len(scene)
        yield _Batch(
            *tile_inputs(*inputs, partition),
            list(point_indices),
            list(weights[..., None]),
            progress,
        )


def label_scene(
    network: nn.Module,
    scene: Scene,
    preprocessing: Preprocessing,
    on_progress: ProgressCallback | None = None,
) -> np.ndarray:
    """(N, class_count) probabilities in the scene's order, averaged over overlapping blocks."""
    partition, total = preprocessing.blocking, None
    assert partition is not None
    if partition.kind == "voxels":
        return label_points(network, scene.xyz, scene.channels, COLORS, preprocessing)
    if (keep := compute_density_mask(scene, preprocessing.max_density)) is not None:
        scene, nearest = _subsample_scene(scene, keep)
        unlimited = preprocessing.model_copy(update={"max_density": None})
        return label_scene(network, scene, unlimited, on_progress)[nearest]
    iterate_batches = (
        _iterate_column_batches if partition.kind == "columns" else _iterate_tile_batches
    )
    for batch in iterate_batches(scene, partition, preprocessing.points, preprocessing.votes > 1):
        logits = compute_logits(network, xyz=batch.xyz, features=batch.features)
        # Torch's softmax is slow over a short last axis.
        batch_probabilities = logits.transpose(1, 2).softmax(dim=1).transpose(1, 2).numpy()
        if total is None:
            total = np.zeros((len(scene), batch_probabilities.shape[2]), np.float32)
        for indices, weights, probabilities in zip(
            batch.point_indices, batch.weights, batch_probabilities, strict=True
        ):
            total[indices] += weights * probabilities[: len(indices)]
        if on_progress:
            on_progress(batch.progress)
    assert total is not None
    total /= total.sum(axis=1, keepdims=True)
    return total


def label_cloud(
    network: nn.Module,
    cloud: Cloud,
    channels: Sequence[str],
    preprocessing: Preprocessing,
    on_progress: ProgressCallback | None = None,
) -> Prediction:
    """Label each point of `cloud`. One that subsampling drops takes its nearest neighbour's label.

    `channels` names the input channels, and `on_progress` receives the completed fraction.
    """
    assert preprocessing.blocking is not None
    if on_progress:
        on_progress(0)
    if preprocessing.blocking.kind == "voxels":
        ((_, prediction),) = label_chunks(
            network, [cloud], channels, preprocessing, on_progress=on_progress
        )
        return prediction
    scenes, row_indices = to_scenes(cloud, channels, preprocessing.blocking)
    point_count, done_count, kept_count = sum(map(len, scenes)), 0, 0
    tables, table_indices = [], []

    def report_progress(scene_size: int, fraction: float) -> None:
        if on_progress:
            on_progress((done_count + fraction * scene_size) / point_count)

    while scenes:  # releases each dense scene once it is subsampled
        scene = scenes.pop(0)
        keep = compute_subsampling_mask(scene, preprocessing.blocking)
        scene, nearest = _subsample_scene(scene, keep)
        tables.append(
            label_scene(network, scene, preprocessing, partial(report_progress, len(nearest)))
        )
        table_indices.append(nearest + kept_count)
        done_count, kept_count = done_count + len(nearest), kept_count + len(scene)
    if kept_count < point_count:
        row_indices = np.where(
            row_indices < 0, row_indices, np.concatenate(table_indices)[row_indices]
        )
    return Prediction(tables[0] if len(tables) == 1 else np.concatenate(tables), row_indices)


def _subsample_scene(scene: Scene, keep: np.ndarray | None) -> tuple[Scene, np.ndarray]:
    """The points of the mask `keep`, and each original point's nearest index among them."""
    if keep is None:
        return scene, np.arange(len(scene), dtype=np.int32)
    from scipy.spatial import KDTree

    nearest = np.cumsum(keep, dtype=np.int32) - 1
    dropped, scene = scene.xyz[~keep], scene.select(keep)
    tree = KDTree(scene.xyz, balanced_tree=False)
    nearest[~keep] = tree.query(dropped, workers=torch.get_num_threads())[1]
    return scene, nearest


def label_blocks(network: nn.Module, channels: np.ndarray, point_count: int) -> np.ndarray:
    """(B, N) labels for pre-partitioned (B, N, 9) blocks, in chunks of `point_count`."""
    block_count, block_size, _ = channels.shape
    order = np.random.default_rng(0).permutation(block_size)
    chunks = channels[:, split_into_chunks(order, point_count)]
    chunks = chunks.reshape(-1, point_count, channels.shape[2])
    labels = compute_logits(network, xyz=chunks[..., :3], features=chunks[..., 3:]).argmax(dim=2)
    return labels.view(block_count, -1).numpy()[:, order.argsort()]
