"""A pseudo-random order of points that depends only on their values.

The ball query takes the first points in range, so a file's own order would bias it.
"""

import math

import numpy as np

_CHUNK_ROWS = 32_768  # stays in the processor's cache
_STEPS_PER_UNIT, _COARSE_STEPS = 10**7, 10_007


def shift_to_origin(xyz: np.ndarray, scale: float, origin: np.ndarray | None = None) -> np.ndarray:
    """Finite (N, 3) `xyz` less `origin` or its minimum, in float64, invariant to translation.

    Rounding to about seven decimals of `scale`, a typical length, removes the error that a shift
    to map coordinates leaves in the last bits.
    """
    step = _compute_quantization_step(scale)
    shifted = np.subtract(
        xyz, [column.min() for column in xyz.T] if origin is None else origin, dtype=np.float64
    )
    shifted /= step
    np.rint(shifted, out=shifted)
    shifted *= step
    return shifted


def deduplicate_in_hash_order(
    xyz: np.ndarray, channels: np.ndarray, scale: float
) -> tuple[np.ndarray, np.ndarray]:
    """An input index for each distinct point, and the inverse mapping, as `np.unique` gives.

    `xyz` (N, 3) comes from `shift_to_origin` with the same `scale`, and `channels` is (N, C).
    """
    keys = np.empty(len(xyz), np.uint64)
    for start in range(0, len(xyz), _CHUNK_ROWS):
        chunk = slice(start, start + _CHUNK_ROWS)
        steps = np.rint(xyz[chunk].T / _compute_quantization_step(scale)).astype(np.uint64)
        # The coarse position is the primary key, so that a rounding difference keeps the rank.
        coarse = _mix_into_hashes(np.zeros_like(steps[0]), steps // np.uint64(_COARSE_STEPS))
        bits = (channels[chunk].T.astype(np.float64) + 0.0).view(np.uint64)
        fine = _mix_into_hashes(_mix_into_hashes(coarse.copy(), steps), bits)
        keys[chunk] = (coarse >> np.uint64(32) << np.uint64(32)) | (fine >> np.uint64(32))
    # As np.unique, whose stable sort takes several times as long.
    order = keys.argsort()
    keys = keys[order]
    is_first = np.concatenate([[True], keys[1:] != keys[:-1]])
    inverse = np.empty(len(keys), np.int32)
    inverse[order] = np.cumsum(is_first, dtype=np.int32) - 1
    return order[is_first], inverse


def hash_coordinates(xyz: np.ndarray) -> str:
    """A hash of finite (N, 3) `xyz` that ignores the order of the rows and rounding errors."""
    step, total = (
        10 * _compute_quantization_step(max(float(np.ptp(column)) for column in xyz.T)),
        np.zeros(1, np.uint64),
    )
    for start in range(0, len(xyz), _CHUNK_ROWS):
        total += hash_rows(np.rint(xyz[start : start + _CHUNK_ROWS] / step)).sum()
    return f"{int(total[0]):016x}"


def hash_rows(values: np.ndarray) -> np.ndarray:
    """(N,) uint64 hashes of the rows of (N, K) float64 `values`."""
    bits = (values.T + 0.0).view(np.uint64)  # adding 0.0 normalises -0.0
    return _mix_into_hashes(np.zeros(len(values), np.uint64), bits)


def _compute_quantization_step(scale: float) -> float:
    return 10.0 ** round(math.log10(scale or 1)) / _STEPS_PER_UNIT


def _mix_into_hashes(keys: np.ndarray, columns: np.ndarray) -> np.ndarray:
    for column in columns:
        keys += column
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64
            keys ^= keys >> np.uint64(shift)
            keys *= np.uint64(factor)
        keys ^= keys >> np.uint64(31)
    return keys
