"""The base class of every DataModule."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import Field, InstanceOf, NonNegativeInt, PositiveInt
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset

from octant_cnn.checkpoint.model_card import ModelCard
from octant_cnn.data.arrays import Array
from octant_cnn.data.options import validate_arguments
from octant_cnn.data.samplers import EvaluationBatchSampler, SeededIndices, TrainingBatchSampler
from octant_cnn.data.transforms import drop_points
from octant_cnn.errors import InputError
from octant_cnn.metadata import AugmentationConfig, DatasetInfo, PartitionKind, Split
from octant_cnn.task_specs import TASK_SPECS

BatchBuilder = Callable[[np.ndarray, np.random.Generator], dict[str, Array]]


class PointCloudDataModule[Batch: Mapping[str, Any]](LightningDataModule, ABC):
    """Loads a dataset, publishes its `info`, and gives loaders that work with or without a Trainer.

    A training batch depends only on the seed, the epoch, the step and the rank. So a resumed run,
    and a run with any number of workers, sees the same batches. Without a running Trainer, each
    pass over a training loader is the next epoch. `octant_cnn.data.batches` has the keys.

    Args:
        limit: Keeps this many shapes, files or frames of a split, or rooms of an area.
        val_fraction: The fraction of the training data that becomes the validation split.
        points: The number of points of a training sample; by default the paper's for the task.
        batch_size: The size of a training batch, over all processes.
        epoch_size: The maximum number of samples in an epoch.
        augment: An `AugmentationConfig`, or its plain values; by default no augmentation.
        seed: Of the shuffling, the sampling and the augmentation. The splits do not depend on it.
        workers: The number of loader processes for training.
        pretrained_card: The model that training starts from, whose input scaling is kept.
        evaluated_card: A trained model, if only the test split is needed, with its classes.
        voxels: Whether the batches are for the octant U-Net; by default as for `evaluated_card`.
    """

    task: ClassVar[str]
    partition_kind: ClassVar[PartitionKind | None] = None
    reads_user_files: ClassVar[bool] = False
    """Whether the classes, the channels and the splits follow from a directory of any files."""
    evaluation_batch_size: int = 1

    @validate_arguments
    def __init__(
        self,
        *,
        limit: PositiveInt | None = None,
        val_fraction: Annotated[float, Field(ge=0, lt=1)] = 0.0,
        points: PositiveInt | None = None,
        batch_size: PositiveInt = 16,
        epoch_size: PositiveInt | None = None,
        augment: AugmentationConfig | None = None,
        seed: NonNegativeInt = 0,
        workers: NonNegativeInt = 0,
        pretrained_card: InstanceOf[ModelCard] | None = None,
        evaluated_card: InstanceOf[ModelCard] | None = None,
        voxels: bool = False,
    ) -> None:
        super().__init__()
        self.limit, self.val_fraction = limit, val_fraction
        self.point_count = points or TASK_SPECS[self.task].paper_point_count
        self.batch_size, self.epoch_size = batch_size, epoch_size
        self.augment, self.seed, self.workers = augment or AugmentationConfig(), seed, workers
        self.pretrained_card, self.evaluated_card = pretrained_card, evaluated_card
        self.voxels = evaluated_card.architecture.is_unet if evaluated_card else voxels
        self._info: DatasetInfo | None = None
        self._loaded_attributes: set[str] = set()
        self._pass_count = 0

    @abstractmethod
    def load(self) -> DatasetInfo:
        """Read and split the data, and keep it in new attributes. Each worker calls it again."""

    @abstractmethod
    def build_training_batch(
        self, indices: np.ndarray, rng: np.random.Generator
    ) -> dict[str, Array]:
        """The arrays for (B,) `indices` below `info.training_sample_count`, seeded by `rng`."""

    @abstractmethod
    def build_evaluation_batch(self, split: Split, indices: np.ndarray) -> Batch:
        """The batch for `indices` below `info.evaluation_sizes[split]`."""

    def prepare_data(self) -> None:
        """Download and cache the data. Loading does both, so this process is then set up too."""
        self.setup()

    def setup(self, stage: str | None = None) -> None:
        """Load all splits, unless they are loaded."""
        if self._info is None:
            names = set(vars(self))
            self._info = self.load()
            self._loaded_attributes = set(vars(self)) - names

    @property
    def info(self) -> DatasetInfo:
        """Calls `setup` if necessary."""
        self.setup()
        assert self._info is not None
        return self._info

    @property
    def batch_count(self) -> int:
        """The number of batches in a training epoch."""
        return max(1, min(self._sample_count, self.epoch_size or 2**62) // self.batch_size)

    @property
    def _sample_count(self) -> int:
        if self.info.training_sample_count is None:
            raise InputError("a DataModule with evaluated_card has no training split")
        return self.info.training_sample_count

    def __getstate__(self) -> dict[str, Any]:
        # A worker memory-maps the cache again, and so does not copy it.
        state = {k: value for k, value in vars(self).items() if k not in self._loaded_attributes}
        return state | {"trainer": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._info is not None:
            self.load()

    def select_subset_indices(self, count: int) -> np.ndarray:
        """At most `limit` evenly spaced indices below `count`."""
        subset_size = min(count, self.limit or count)
        return np.arange(subset_size) * count // max(subset_size, 1)

    def describe_subset(self, description: str, is_subset: bool) -> str:
        note = f"; only a part of it is used (dataset.limit={self.limit})"
        return description + note * is_subset

    def split_train_validation(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The training and validation indices below `count`, the same for every seed."""
        validation_count = int(np.ceil(count * self.val_fraction))
        if validation_count >= count:
            raise InputError(f"dataset.val_fraction leaves none of the {count} training items")
        order = np.random.default_rng(0).permutation(count)
        return np.sort(order[validation_count:]), np.sort(order[:validation_count])

    def create_device_builder(self, device: torch.device) -> BatchBuilder | None:
        """A `build_training_batch` that runs on `device`, if the dataset should be held there."""
        return None

    def train_dataloader(self) -> DataLoader[Batch]:
        rank, world_size = self._get_shard()
        if self.batch_size % world_size or self.batch_size < 2 * world_size:
            raise InputError(
                f"batch_size={self.batch_size} must give each of {world_size} processes an equal "
                "share of at least 2"
            )
        sampler = TrainingBatchSampler(
            self._sample_count,
            self.batch_count,
            self.batch_size,
            seed=self.seed,
            start_epoch=self._start_epoch,
            rank=rank,
            world_size=world_size,
        )
        device = self.trainer and self.trainer.strategy.root_device
        build = device and self.create_device_builder(device)
        workers = 0 if build else self.workers
        return DataLoader(
            _Batches(
                partial(_build_seeded_batch, build or self.build_training_batch, self.augment)
            ),
            batch_size=None,
            sampler=sampler,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=bool(workers and device and device.type == "cuda"),
            generator=torch.Generator(),  # the global one, and so dropout, stays unaffected
        )

    def build_evaluation_loader(
        self, split: Split, rank: int = 0, world_size: int = 1
    ) -> DataLoader[Batch]:
        """One shard of `split`, without padding."""
        sampler = EvaluationBatchSampler(
            self.info.evaluation_sizes[split],
            self.evaluation_batch_size,
            rank=rank,
            world_size=world_size,
        )
        return DataLoader(
            _Batches(partial(self._build_shard_batch, split)),
            batch_size=None,
            sampler=sampler,
            collate_fn=dict,
            generator=torch.Generator(),
        )

    def val_dataloader(self) -> DataLoader[Batch] | list[Batch]:
        """An empty list if there is no validation split."""
        if not self.info.evaluation_sizes.get("val"):
            return []
        return self.build_evaluation_loader("val", *self._get_shard())

    def test_dataloader(self) -> DataLoader[Batch]:
        return self.build_evaluation_loader("test", *self._get_shard())

    predict_dataloader = test_dataloader

    def _build_shard_batch(self, split: Split, indices: np.ndarray) -> Mapping[str, Any]:
        return self.build_evaluation_batch(split, indices) if len(indices) else {}

    def _get_shard(self) -> tuple[int, int]:
        """The rank and the world size."""
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def _start_epoch(self) -> int:
        trainer: Any = self.trainer
        if trainer and trainer.state.status == "running":
            # Lightning's `set_epoch` comes too late after a resume.
            return trainer.fit_loop.epoch_progress.current.processed
        self._pass_count += 1
        return self._pass_count - 1


class _Batches(Dataset[Any]):
    """Its items are whole batches, and its keys come from a batch sampler."""

    def __init__(self, build: Callable[[Any], Any]) -> None:
        self.build = build

    def __getitem__(self, key: Any) -> Any:
        return self.build(key)


def _build_seeded_batch(
    build: BatchBuilder, augment: AugmentationConfig, key: SeededIndices
) -> dict[str, Array]:
    rng = np.random.default_rng(key.seed)
    return drop_points(augment, build(key.indices, rng), rng)
