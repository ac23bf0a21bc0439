"""A trained model, as `octant_cnn.load` gives it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import nn

from octant_cnn.checkpoint.model_card import ModelCard
from octant_cnn.checkpoint.serialization import load_model
from octant_cnn.errors import InputError
from octant_cnn.inference.prediction import Prediction
from octant_cnn.inference.reading import (
    ClassCodeViews,
    Columns,
    read_model_chunks,
    read_model_cloud,
)
from octant_cnn.inference.regions import get_margin
from octant_cnn.inference.scenes import ProgressCallback, label_cloud
from octant_cnn.inference.shape_clouds import classify_cloud, embed_cloud, segment_cloud_parts
from octant_cnn.inference.tile_context import TileContext
from octant_cnn.inference.voxel_scans import label_chunks, to_voxel_inputs
from octant_cnn.io.clouds import NO_LABEL, Cloud
from octant_cnn.io.clouds.listing import is_scan_collection, require_cloud_files
from octant_cnn.models.octant_unet import OctantUNet
from octant_cnn.preprocessing.scale_check import check_channels

_GROUND_CODE = 2  # in ASPRS


class Model:
    """A trained network with its card, which predicts for files and arrays.

    `class_names` and `class_codes` describe its C classes, `channels` the inputs that it needs
    after x, y and z, and `category_names` the categories of part segmentation.
    """

    def __init__(self, card: ModelCard, network: nn.Module) -> None:
        self.card, self.network, self._spec = card, network, card.architecture.task_spec
        self.task, self.class_names = card.architecture.task, card.class_names
        self.channels, self.category_names = card.channels, card.category_names
        self.class_codes, self._is_unet = card.codes, card.architecture.is_unet
        self._las_codes = card.reading.las_class_codes if card.reading else []

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], device: str = "cpu", trust: Sequence[str] = ()
    ) -> "Model":
        """The model in the file at `path`. `octant_cnn.load` describes the arguments."""
        try:
            torch.empty(1, device=device).cpu()
        except (RuntimeError, AssertionError, ImportError) as error:
            raise InputError(f"device={device}: torch has no such device here") from error
        card, network = load_model(Path(path).expanduser(), trust)
        return cls(card, network.to(device))

    def predict(
        self,
        points: ArrayLike | os.PathLike[str] | Cloud,
        *,
        category: str | int | None = None,
        up: str | None = None,
        unit: str | float | None = None,
        columns: Columns = None,
        encoding: str | None = None,
        height_above_ground: bool = False,
        votes: int | None = None,
    ) -> Prediction | dict[Path, Prediction]:
        """Predict for a file or an array. A directory gives a dictionary of predictions by path.

        An array has shape (N, 3 + len(channels)). Part segmentation needs the shape's `category`,
        by name or index. `read_cloud` describes the other arguments. The result is invariant to the
        order of the points and to translation. An octant U-Net also takes an (N, 3) array, and with
        `height_above_ground` it adds that attribute to the prediction. `votes` is the number of
        passes that it averages; by default small scans get several, and large ones get one.
        """
        self.get_category_index(category)
        read = partial(self.read_cloud, up=up, unit=unit, columns=columns, encoding=encoding)
        predict = partial(
            self.predict_cloud,
            category=category,
            height_above_ground=height_above_ground,
            votes=votes,
        )
        if isinstance(points, Cloud):
            return predict(points)
        path = Path(points).expanduser() if isinstance(points, str | os.PathLike) else None
        if not (path and is_scan_collection(path)):
            return predict(read(points))
        paths = require_cloud_files(path)
        with closing(self.open_tile_context(paths, up=up, unit=unit)) as context:
            return {file: predict(read(file), context=context) for file in paths}

    def embed(
        self, points: ArrayLike | os.PathLike[str] | Cloud, **read_options: Any
    ) -> np.ndarray:
        """A shape's (C,) feature vector: the input of a classifier's head, averaged over votes.

        `points` is a file or an (N, 3) array, and `read_options` go to `read_cloud`.
        """
        if not hasattr(self.network, "embed"):
            raise InputError(f"embed needs a classifier, but this model is of task={self.task}")
        cloud = points if isinstance(points, Cloud) else self.read_cloud(points, **read_options)
        return embed_cloud(self.network, self.card, cloud)

    def read_cloud(
        self,
        points: ArrayLike | os.PathLike[str],
        *,
        up: str | None = None,
        unit: str | float | None = None,
        columns: Columns = None,
        encoding: str | None = None,
    ) -> Cloud:
        """As `io.clouds.read_cloud`, with the options of the training files as defaults."""
        return read_model_cloud(
            self.card, points, up=up, unit=unit, columns=columns, encoding=encoding
        )

    def open_tile_context(self, paths: Sequence[Path], **read_options: Any) -> TileContext:
        """What those of `paths` that abut contribute to each other. Only a U-Net takes any."""

        def read_tile(path: Path) -> Iterable[Cloud]:
            chunks = read_model_chunks(self.card, path, **read_options)
            return ClassCodeViews(chunks, self._las_codes)

        partition = self.card.preprocessing.blocking
        if not (self._is_unet and partition and len(paths) > 1):
            return TileContext([], read_tile, self.channels, 0, 0)
        margin = get_margin(self.network, partition)
        return TileContext(paths, read_tile, self.channels, margin, max_gap=partition.size)

    def predict_cloud(self, cloud: Cloud, **options: Any) -> Prediction:
        """Predict for one cloud, with the `options` of `predict_chunks`."""
        ((_, prediction),) = self.predict_chunks([cloud], **options)
        return prediction

    def predict_chunks(
        self,
        chunks: Iterable[Cloud],
        category: str | int | None = None,
        on_progress: ProgressCallback | None = None,
        *,
        context: TileContext | None = None,
        height_above_ground: bool = False,
        votes: int | None = None,
    ) -> Iterator[tuple[Cloud, Prediction]]:
        """Each part of a scan from `read_model_chunks`, with its prediction.

        Semantic segmentation reports its progress to `on_progress`.
        """
        index = self.get_category_index(category)
        self.check_unet_options(height_above_ground, votes)
        views = ClassCodeViews(chunks, self._las_codes)
        results: Iterable[tuple[Cloud, Prediction]]
        if self._is_unet:
            results = label_chunks(
                self.network,
                views,
                self.channels,
                self.card.preprocessing,
                votes=votes,
                context=context,
                ground_index=self.class_codes.index(_GROUND_CODE) if height_above_ground else None,
                on_progress=on_progress,
            )
        else:
            results = [(cloud, self._run_network(cloud, index, on_progress)) for cloud in views]
        for cloud, prediction in results:
            self._keep_noise_codes(cloud, prediction)
            yield cloud, prediction

    def build_onnx_inputs(
        self, points: ArrayLike | os.PathLike[str], **read_options: Any
    ) -> dict[str, np.ndarray]:
        """The inputs of an exported octant U-Net, for the `measured` points of a whole scan."""
        partition = self.card.preprocessing.blocking
        if not (isinstance(self.network, OctantUNet) and partition):
            raise InputError("build_onnx_inputs needs a model=octant_unet")
        cloud = self.read_cloud(points, **read_options).with_class_codes(self._las_codes)
        return self.network.build_onnx_inputs(*to_voxel_inputs(cloud, self.channels, partition))

    def check_unet_options(self, height_above_ground: bool, votes: int | None) -> None:
        """Raise if this model cannot take these arguments of `predict`."""
        if votes is not None and not (self._is_unet and votes >= 1):
            raise InputError(f"votes={votes}: expected at least 1, and a model=octant_unet")
        las_codes = set(self._las_codes) & set(self.class_codes)
        if height_above_ground and not (self._is_unet and _GROUND_CODE in las_codes):
            raise InputError(
                "height_above_ground needs a model=octant_unet that predicts LAS class 2, ground"
            )

    def _keep_noise_codes(self, cloud: Cloud, prediction: Prediction) -> None:
        las_codes, noise_codes = set(self._las_codes), set(cloud.source.noise_codes)
        # A kept code would be ambiguous if the model's own codes were not those of ASPRS.
        if self._spec.is_partitioned and las_codes and noise_codes and not noise_codes & las_codes:
            indices = np.flatnonzero(cloud.finite & ~cloud.measured)
            prediction.kept_codes = indices, cloud.channel("classification")[indices]

    def _run_network(
        self, cloud: Cloud, category_index: int, on_progress: ProgressCallback | None
    ) -> Prediction:
        network, preprocessing = self.network, self.card.preprocessing
        if self._spec.is_partitioned:
            check_channels(cloud, self.channels, preprocessing.blocking)
            return label_cloud(network, cloud, self.channels, preprocessing, on_progress)
        if self._spec.is_classifier:
            return classify_cloud(network, self.card, cloud)
        return segment_cloud_parts(network, self.card, cloud, category_index)

    def codes(self, prediction: Prediction) -> np.ndarray:
        """The labels in the codes of the training files, with -1 for none.

        Noise and withheld points of a LAS file keep their class, if the model predicts LAS classes.
        """
        codes = np.array([*self.class_codes, NO_LABEL], np.int32)[prediction.labels]
        if prediction.kept_codes:
            indices, kept = prediction.kept_codes
            codes[indices] = kept
        return codes

    @property
    def label_names(self) -> dict[int, str] | None:
        """The name of each code, if the training files give their labels as names."""
        names = dict(zip(self.class_codes, self.class_names, strict=True))
        return names if self.card.has_named_labels else None

    def get_category_index(self, category: str | int | None) -> int:
        """The index of `category`. Raises if it does not apply, or if the model is a detector."""
        if self._spec.is_detector:
            raise InputError("a detector needs a KITTI-style directory: use octant-predict")
        if not self._spec.needs_category:
            if category is not None:
                raise InputError(
                    f"category is for part segmentation, but this model is {self.task}"
                )
            return 0
        if category is None and len(self.category_names) == 1:
            return 0
        for index, name in enumerate(self.category_names):
            if str(category).casefold() in (name.casefold(), str(index)):
                return index
        raise InputError(
            f"part segmentation needs category=, one of {', '.join(self.category_names)}"
            + f"; got {category!r}" * (category is not None)
        )
