"""The indices of each batch of one process.

Both are `DistributedSampler`s, so that Lightning does not shard or pad them again.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import DistributedSampler


class SeededIndices(NamedTuple):
    seed: tuple[int, ...]
    indices: np.ndarray


class TrainingBatchSampler(DistributedSampler[Any]):
    """Depends only on the seed, the epoch and the rank. `batch_size` counts over all processes.

    Every batch is full, as batch norm needs. Samples repeat if they are fewer than one batch.
    """

    def __init__(
        self,
        sample_count: int,
        batch_count: int,
        batch_size: int,
        *,
        seed: int,
        start_epoch: Callable[[], int],
        rank: int,
        world_size: int,
    ) -> None:
        samples: Any = range(sample_count)
        super().__init__(samples, world_size, rank, seed=seed)
        self.sample_count, self.batch_count, self.batch_size = sample_count, batch_count, batch_size
        self.start_epoch = start_epoch

    def __len__(self) -> int:
        return self.batch_count

    def __iter__(self) -> Iterator[SeededIndices]:
        epoch, rank = self.start_epoch(), self.rank
        order = np.random.default_rng([self.seed, epoch]).permutation(self.sample_count)
        for step, indices in enumerate(np.resize(order, (self.batch_count, self.batch_size)), 1):
            yield SeededIndices((self.seed, epoch, step, rank), indices[rank :: self.num_replicas])


class EvaluationBatchSampler(DistributedSampler[Any]):
    """The same batches at any world size. A shorter shard ends with an empty batch."""

    def __init__(self, item_count: int, batch_size: int, *, rank: int, world_size: int) -> None:
        items: Any = range(item_count)
        super().__init__(items, world_size, rank, shuffle=False)
        self.item_count, self.batch_size = item_count, batch_size

    def __len__(self) -> int:
        return math.ceil(self.item_count / (self.batch_size * self.num_replicas))

    def __iter__(self) -> Iterator[np.ndarray]:
        for step in range(len(self)):
            start = (step * self.num_replicas + self.rank) * self.batch_size
            yield np.arange(start, min(start + self.batch_size, self.item_count))
