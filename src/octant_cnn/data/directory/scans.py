"""The user's labelled scans, as a dataset."""

import logging
from collections.abc import Iterable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, cast

import numpy as np
import torch
from pydantic import Field, PositiveFloat

from octant_cnn.data.anchors import Anchors, count_labels
from octant_cnn.data.arrays import Array
from octant_cnn.data.batches import SceneBatch
from octant_cnn.data.crop_batches import CropBatchBuilder
from octant_cnn.data.directory.datamodule import DirectoryDataModule, OneOrMany
from octant_cnn.data.directory.labels import LabelIndex, LabelTable, assign_class_codes
from octant_cnn.data.directory.partition import build_partition, select_channels
from octant_cnn.data.directory.reading import build_training_scenes, read_labelled_cloud
from octant_cnn.data.directory.statistics import ScanStatistics, get_or_compute_statistics
from octant_cnn.data.disturbances import SurveyLabels
from octant_cnn.data.options import validate_arguments
from octant_cnn.data.parallel import map_in_parallel
from octant_cnn.data.scenes import get_or_build_scenes
from octant_cnn.data.tile_batches import TileBatchBuilder
from octant_cnn.errors import InputError
from octant_cnn.io.clouds import NO_LABEL, Cloud
from octant_cnn.io.clouds.formats import LAS_SUFFIXES
from octant_cnn.io.clouds.listing import list_scan_files
from octant_cnn.io.clouds.names import canonicalize_name
from octant_cnn.io.hashing import hash_values
from octant_cnn.metadata import DataSchema, DatasetInfo, Split
from octant_cnn.preprocessing.channels import count_voxel_features
from octant_cnn.preprocessing.height_features import HEIGHT_FEATURE_COUNT

log = logging.getLogger(__name__)

_Statistics = dict[Split, list[ScanStatistics]]


class DirectoryScanDataModule(DirectoryDataModule):
    """Scans with a label for each point. A point's features are its channels and its local heights.

    Args:
        label_field: The field of the labels; by default classification in LAS, and label elsewhere.
        unlabelled: The label codes or names to exclude from the loss and the metrics.
        channels: The network's inputs; by default the colours, intensity and returns that vary.
        block_size: The side in metres of a typical tile, or of 25 voxels; by default from the data.
        balance: The exponent of a class's weight in the loss: `frequency ** -balance`.
        **options: Those of `DirectoryDataModule`, such as `classes` and `unit`.
    """

    task = "semseg"
    partition_kind = "tiles"
    has_class_directories = False

    @validate_arguments
    def __init__(
        self,
        *arguments: Any,
        label_field: str | None = None,
        unlabelled: OneOrMany[Annotated[int | str, Field(union_mode="left_to_right")]] = [],  # noqa: B006
        channels: OneOrMany[str] | None = None,
        block_size: PositiveFloat | None = None,
        balance: Annotated[float, Field(ge=0, le=1)] = 0.25,
        **options: Any,
    ) -> None:
        super().__init__(*arguments, **options)
        self.unlabelled, self.block_size, self.balance = unlabelled, block_size, balance
        self.channels = channels and list(dict.fromkeys(map(canonicalize_name, channels)))
        self.reading = self.reading.model_copy(update={"label_field": label_field})
        if (card := self.evaluated_card) is None:
            self.reading = self.reading.add_las_classes(self.classes or ())
        else:
            codes = card.reading.las_class_codes if card.reading else []
            self.reading = self.reading.model_copy(update={"las_class_codes": codes})

    def load(self) -> DatasetInfo:
        self.files = {s: [m.path for m in members] for s, members in self.find_files().items()}
        card = self.evaluated_card
        statistics, channels = self._read_statistics(card.channels if card else self.channels)
        codes = self._assign_classes(statistics)
        self.sets = self.labels.select_sets(self.class_sets, sorted({*chain(*codes.values())}))
        schema = card or self._build_schema(codes["train"], channels)
        test_only = self.find_test_only_classes(
            schema.class_names,
            (
                self.class_by_code[code]
                for code in sorted(codes["val"] + codes["test"])
                if set(schema.class_names).isdisjoint(self.sets.get(code, ()))
            ),
        )
        self.schema, self.evaluation_class_names = schema, schema.class_names + test_only
        self.label_index = LabelIndex(self.evaluation_class_names, self.class_by_code, self.sets)
        partition, sample_count = card and card.preprocessing.blocking, None
        if not card:
            self.partition = partition = build_partition(
                statistics["train"],
                channels,
                self._pretrained_scales or {},
                block_size=self.block_size,
                point_count=None if self.voxels else self.point_count,
            )
            sample_count = self._load_training_scenes()
        return self.build_info(
            (scan.coordinate_hash for scan in statistics["train"] + statistics["val"]),
            **schema.model_dump(include=set(DataSchema.model_fields)),
            test_only_class_names=test_only,
            fingerprint=hash_values([[s.content_hash for s in v] for v in statistics.values()]),
            feature_count=count_voxel_features(len(schema.channels))
            if self.voxels
            else len(schema.channels) + HEIGHT_FEATURE_COUNT,
            partition=partition,
            training_sample_count=sample_count,
        )

    def _read_statistics(self, requested: list[str] | None) -> tuple[_Statistics, list[str]]:
        """The statistics of every file, and the channels that the network gets."""
        compute = partial(
            get_or_compute_statistics,
            reading=self.reading,
            channels=requested,
            point_count=None if self.voxels else self.point_count,
            allows_missing=self.voxels and bool(self.evaluated_card or self.pretrained_card),
        )
        statistics = {
            split: list(map_in_parallel(compute, paths, "Reading scans"))
            for split, paths in self.files.items()
        }
        if requested is not None:
            return statistics, requested
        if self.voxels and self._pretrained_scales is not None:
            return self._read_statistics(list(self._pretrained_scales))
        channels = select_channels(statistics["train"], list(chain(*statistics.values())))
        if self._pretrained_scales is not None:
            stored = list(self._pretrained_scales)
            if stored != channels and set(stored) <= set(channels):
                return self._read_statistics(stored)
        return statistics, channels

    @property
    def _pretrained_scales(self) -> dict[str, tuple[float, float]] | None:
        """The offset and the divisor of each channel of `pretrained_card`, if it is of our kind."""
        card = self.pretrained_card
        if not (card and (stored := card.preprocessing.blocking)):
            return None
        if stored.kind != ("voxels" if self.voxels else self.partition_kind):
            return None
        return dict(zip(card.channels, stored.channel_scales, strict=True))

    def _assign_classes(self, statistics: _Statistics) -> dict[Split, list[int]]:
        """Set `class_by_code`, and return the codes of each split that have a class."""
        by_path = dict(zip(chain(*self.files.values()), chain(*statistics.values()), strict=True))
        self.labels = LabelTable(by_path)
        all_codes = sorted(self.labels.collect_codes(by_path.values()))
        self.class_by_code = self.labels.assign_classes(
            all_codes, self.classes, self.unlabelled, self.evaluated_card
        )
        self._describe_exclusions(all_codes, by_path.values())
        codes = {
            split: sorted(self.labels.collect_codes(scans) & set(self.class_by_code))
            for split, scans in statistics.items()
        }
        for split, paths in self.files.items():
            if paths and not codes[split]:
                raise InputError(f"{self.root}: its {split} files have no labelled point")
        return codes

    def _describe_exclusions(self, codes: list[int], scans: Iterable[ScanStatistics]) -> None:
        if excluded := [self.labels.get_label(c) for c in codes if c not in self.class_by_code]:
            self._description += f"; unlabelled codes: {', '.join(excluded)}"
        if noise_count := sum(scan.noise_count for scan in scans):
            self._description += f"; left out {noise_count:,} noise or withheld points"
            log.info(
                "Left out %s points that are withheld or of the LAS noise classes 7 and 18. "
                "If 7 or 18 is a class here, list it in dataset.classes.",
                f"{noise_count:,}",
            )

    def _build_schema(self, codes: list[int], channels: list[str]) -> DataSchema:
        """`codes` are those of the training files."""
        code_by_class = assign_class_codes(codes, self.class_by_code, self.sets)
        self.check_class_count(list(code_by_class))
        class_codes = [] if self.labels.names else list(code_by_class.values())
        return DataSchema(
            class_names=list(code_by_class),
            class_codes=class_codes,
            has_named_labels=bool(self.labels.names),
            channels=channels,
            reading=self.reading.add_las_classes(class_codes),
        )

    def _read_scan(self, path: Path) -> tuple[Cloud, np.ndarray]:
        """The cloud, and (N,) indices of `label_index` or -1."""
        cloud, codes = read_labelled_cloud(path, self.reading)
        codes = self.labels.translate_codes(codes, cloud.list_label_names(self.reading.label_field))
        return cloud, self.label_index.find_indices(codes)

    def _load_training_scenes(self) -> int:
        """Returns the number of samples in a full epoch."""
        paths, schema, partition = self.files["train"], self.schema, self.partition
        key: list[object] = [list(map(str, paths)), self.reading.model_dump(), self.labels.names]
        key += [self.class_by_code, self.sets, self.label_index.names]
        key += [schema.model_dump(), partition.model_dump()]
        scenes = map_in_parallel(
            lambda path: build_training_scenes(*self._read_scan(path), schema.channels, partition),
            paths,
            "Preparing scans",
        )
        self.scenes, _ = get_or_build_scenes(
            "directory_scans",
            key,
            list_scan_files(*paths),
            chain.from_iterable(scenes),
            partition.cell_size,
        )
        counts = count_labels(self.scenes, len(self.label_index.names))
        totals = counts.sum(axis=0)
        if not totals.any():
            raise InputError(
                f"{self.root}: subsampling left no labelled point; lower dataset.block_size"
            )
        self.anchors = Anchors(self.scenes, counts, self.balance)
        arguments = self.anchors, schema.channels, partition, self.point_count, self.augment
        self.build_samples = (
            CropBatchBuilder(*arguments, self._find_survey_labels())
            if self.voxels
            else TileBatchBuilder(*arguments)
        )
        fractions = [
            f"{name} ({total / totals.sum():.1%})"
            for name, total in zip(self.label_index.names, totals, strict=True)
            if total or name in schema.class_names
        ]
        voxel_note = f", with voxels of {partition.voxel_size:.3g} m" * self.voxels
        log.info(
            "Training on %s labelled points in blocks of %g m%s. Classes: %s. Channels: %s.",
            *(f"{totals.sum():,}", partition.size, voxel_note, ", ".join(fractions)),
            ", ".join(schema.channels) or "none",
        )
        return self.build_samples.count_samples(int(totals.sum()))

    def _find_survey_labels(self) -> SurveyLabels | None:
        """None, unless the labels are those of LAS's classification field."""
        is_las = all(path.suffix.lower() in LAS_SUFFIXES for path in self.files["train"])
        if not (is_las and self.schema.reading and self.schema.reading.las_class_codes):
            return None
        codes = self.schema.codes
        return SurveyLabels(*(codes.index(c) if c in codes else NO_LABEL for c in (1, 2, 6)))

    def build_training_batch(
        self, indices: np.ndarray, rng: np.random.Generator
    ) -> dict[str, Array]:
        batch = self.build_samples(len(indices), rng)
        weights = self.anchors.get_point_weights(batch["label"])
        batch |= self.label_index.build_targets(batch["label"])
        return {**batch, "label": batch["label"].clip(min=0), "weight": weights}

    def build_evaluation_batch(self, split: Split, indices: np.ndarray) -> SceneBatch:
        cloud, labels = self._read_scan(self.files[split][indices[0]])
        targets = {
            k: torch.from_numpy(v) for k, v in self.label_index.build_targets(labels).items()
        }
        return cast(SceneBatch, {"cloud": cloud, **targets})
