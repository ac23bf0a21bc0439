"""The operations on points that differ between NumPy arrays and tensors on a device.

Randomness always comes from `rng`. On a device it only seeds that device's own generator, so the
values differ from NumPy's, but depend on nothing else.
"""

from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

Array = Any  # a NumPy array or a tensor


def copy_to_device(values: np.ndarray, reference: Array) -> Array:
    """`values` on the device of `reference`. The copy is asynchronous."""
    if isinstance(reference, np.ndarray):
        return values
    return torch.from_numpy(values).to(reference.device, non_blocking=True)


def gather_rows(values: Array, indices: Array) -> Array:
    return values.take(indices, axis=0) if isinstance(values, np.ndarray) else values[indices]


def to_int64(values: Array) -> Array:
    return values.astype(np.int64) if isinstance(values, np.ndarray) else values.long()


def sample_normal_like(reference: Array, rng: np.random.Generator) -> Array:
    if isinstance(reference, np.ndarray):
        return rng.standard_normal(reference.shape, np.float32)
    return reference.new_empty(reference.shape).normal_(generator=_seed_generator(reference, rng))


def sample_indices(size: int, sample_count: int, rng: np.random.Generator) -> np.ndarray:
    """`sample_count` indices below `size`, in random order. None repeats until all are used."""
    if size > 4 * sample_count:
        return rng.choice(size, sample_count, replace=False)
    return np.resize(rng.permutation(size), sample_count)


def sample_batch_indices(
    sizes: np.ndarray, sample_count: int, rng: np.random.Generator, reference: Array
) -> Array:
    """(B, sample_count): `sample_indices` for each of `sizes`, on the device of `reference`."""
    if isinstance(reference, np.ndarray):
        return np.stack([sample_indices(size, sample_count, rng) for size in sizes])
    limits, max_size = copy_to_device(sizes[:, None], reference), int(sizes.max())
    keys = reference.new_empty(len(sizes), max_size)
    keys.uniform_(generator=_seed_generator(reference, rng))
    keys.masked_fill_(torch.arange(max_size, device=reference.device) >= limits, 2)
    order = keys.argsort(dim=1, stable=True)
    return order.gather(1, torch.arange(sample_count, device=reference.device) % limits)


def _seed_generator(reference: Tensor, rng: np.random.Generator) -> Generator:
    return Generator(reference.device).manual_seed(int(rng.integers(2**63)))
