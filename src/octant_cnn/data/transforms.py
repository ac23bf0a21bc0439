"""The random transforms of a batch of z-up clouds."""

import numpy as np

from octant_cnn.data.arrays import Array, copy_to_device, sample_normal_like
from octant_cnn.metadata import AugmentationConfig
from octant_cnn.preprocessing.rotations import build_rotation_matrices


def sample_yaw_matrices(
    config: AugmentationConfig, batch_size: int, rng: np.random.Generator
) -> np.ndarray:
    """(B, 3, 3) rotations about the up axis, with any reflections."""
    fractions = {"none": np.zeros(batch_size), "quarters": rng.integers(4, size=batch_size) / 4}
    angles = 2 * np.pi * fractions.get(config.turn, rng.random(batch_size))
    matrices = build_rotation_matrices(angles)
    if config.mirror:
        matrices[rng.random(batch_size) < 0.5, :, 0] *= -1
    return matrices


def sample_linear_maps(
    config: AugmentationConfig, yaw_matrices: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(B, 3, 3): the scaling, `yaw_matrices` and the tilt."""
    batch_size, matrices = len(yaw_matrices), yaw_matrices
    for axis in range(3 if config.tilt else 0):
        angles = config.tilt * rng.normal(size=batch_size).clip(-3, 3)
        matrices = matrices @ build_rotation_matrices(angles, axis)
    low, high = sorted(config.scale)
    scale = rng.uniform(low, high, (batch_size, 3 if config.scale_axes_apart else 1, 1))
    # Scaling precedes rotation, as the other order would shear a shape.
    return (scale * matrices).astype(np.float32)


def transform_normals(normals: Array, linear_maps: np.ndarray) -> Array:
    """The unit normals of surfaces that had the (B, N, 3) `normals` before `linear_maps`."""
    normals = normals @ copy_to_device(np.linalg.inv(linear_maps).mT.copy(), normals)
    return normals / ((normals * normals).sum(-1)[..., None] ** 0.5).clip(1e-12)


def augment_positions(
    config: AugmentationConfig, xyz: Array, yaw_matrices: np.ndarray, rng: np.random.Generator
) -> Array:
    """(B, N, 3) `xyz` after the scaling, `yaw_matrices`, tilt, shift and jitter, on its device."""
    return transform_positions(config, xyz, sample_linear_maps(config, yaw_matrices, rng), rng)


def transform_positions(
    config: AugmentationConfig, xyz: Array, linear_maps: np.ndarray, rng: np.random.Generator
) -> Array:
    """(B, N, 3) `xyz` after `linear_maps`, the shift and the jitter."""
    xyz = xyz @ copy_to_device(linear_maps, xyz)
    if config.shift:
        shifts = rng.uniform(-config.shift, config.shift, (len(xyz), 1, 3))
        xyz += copy_to_device(shifts.astype(np.float32), xyz)
    if config.jitter:
        xyz += config.jitter * sample_normal_like(xyz, rng).clip(-5, 5)
    return xyz


def _sample_kept_indices(count: int, max_fraction: float, rng: np.random.Generator) -> np.ndarray:
    kept_count = int(np.ceil(count * (1 - max_fraction * rng.random())))
    return np.resize(np.sort(rng.permutation(count)[:kept_count]), count)


def drop_points(
    config: AugmentationConfig, batch: dict[str, Array], rng: np.random.Generator
) -> dict[str, Array]:
    """`batch` with a random fraction of each cloud's points replaced by copies of the others.

    The remaining points repeat in order, as they do when prediction pads a small cloud.
    """
    if not config.point_dropout:
        return batch
    xyz = batch["xyz"]
    batch_size, point_count, _ = xyz.shape
    sizes = np.asarray(batch.get("sizes", [point_count]))  # of the clouds that share a row
    indices = [
        start + _sample_kept_indices(size, config.point_dropout, rng)
        for _ in range(batch_size)
        for start, size in zip(sizes.cumsum() - sizes, sizes, strict=True)
    ]
    rows = copy_to_device(np.arange(batch_size)[:, None], xyz)
    columns = copy_to_device(np.concatenate(indices).reshape(batch_size, point_count), xyz)
    return {
        key: values[rows, columns] if values.shape[:2] == xyz.shape[:2] else values
        for key, values in batch.items()
    }


def augment_colors(
    config: AugmentationConfig, colors: np.ndarray, rng: np.random.Generator
) -> None:
    """Apply auto-contrast and dropout in place to (B, N, 3) `colors` from 0 to 1."""
    for index in np.flatnonzero(rng.random(len(colors)) < config.auto_contrast):
        low, span = colors[index].min(axis=0), np.ptp(colors[index], axis=0)
        stretched = (colors[index] - low) / np.maximum(span, 1 / 255)
        colors[index] += rng.random() * (stretched - colors[index])
    colors[rng.random(len(colors)) < config.color_dropout] = 0
