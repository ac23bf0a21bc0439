"""Keeping a few test examples for the figures of a run."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, Trainer

from octant_cnn import ops
from octant_cnn.io.clouds.names import COLORS
from octant_cnn.io.kitti.directories import KittiDirectory
from octant_cnn.io.kitti.geometry import compute_box_corners
from octant_cnn.io.kitti.objects import CLASSES, Objects
from octant_cnn.io.kitti.sensors import read_calibration, read_scan
from octant_cnn.reporting.samples import MAX_POINTS, Sample

Batch = Mapping[str, Any]

_MAX_COUNTS = {"mistake": 8, "neighbors": 1, "parts": 6, "room": 2, "scan": 2}
_MIN_DRAWN_SCORE = 0.5


class SampleCollector(Callback):
    """Collects `samples` from the batches and the outputs of a task's `test_step`."""

    def __init__(self) -> None:
        self.samples: list[Sample] = []
        self._mistakes: list[tuple[float, Sample]] = []

    def on_test_batch_end(
        self, trainer: Trainer, task: Any, outputs: Any, batch: Batch, *_: Any
    ) -> None:
        if not batch:
            return
        if "frustums" in batch:
            self._collect_frames(batch, outputs["objects"])
        elif "scene" in batch or "cloud" in batch:
            self._collect_scene(task, batch, outputs["label"].numpy())
        elif "probabilities" in outputs:
            self._collect_shapes(task, outputs["xyz"], batch["label"], outputs["probabilities"])
        elif "category" in batch:
            self._collect_parts(task, batch, outputs["label"])

    def on_test_epoch_end(self, trainer: Trainer, task: Any) -> None:
        self.samples += [sample for _, sample in self._mistakes]
        self._mistakes.clear()

    def _needs(self, kind: str) -> bool:
        return sum(sample.kind == kind for sample in self.samples) < _MAX_COUNTS[kind]

    def _collect_shapes(
        self, task: Any, clouds: list[np.ndarray], targets: torch.Tensor, outputs: torch.Tensor
    ) -> None:
        """Keeps the mistakes with the widest margin."""
        if self._needs("neighbors"):
            self.samples.append(_build_neighbors_sample(clouds[0][: task.preprocessing.points]))
        names = task.evaluation_class_names
        for xyz, target, probabilities in zip(
            clouds, targets.tolist(), outputs.numpy(), strict=True
        ):
            if (predicted := probabilities.argmax()) != target:
                confidence = probabilities[predicted]
                title = f"{names[target]}, taken for {names[predicted]} ({confidence:.0%})"
                target_probability = probabilities[target] if target < len(probabilities) else 0
                sample = Sample(kind="mistake", title=title, xyz=xyz)
                self._mistakes.append((target_probability - confidence, sample))
        self._mistakes.sort(key=lambda mistake: mistake[0])
        del self._mistakes[_MAX_COUNTS["mistake"] :]

    def _collect_parts(self, task: Any, batch: Batch, predictions: list[torch.Tensor]) -> None:
        for index, category in enumerate(batch["category"].tolist()):
            title = task.card.category_names[category]
            if self._needs("parts") and all(sample.title != title for sample in self.samples):
                xyz, truth = (batch[key][index].cpu().numpy() for key in ("xyz", "label"))
                prediction = predictions[index].numpy()
                self.samples.append(
                    Sample(kind="parts", title=title, xyz=xyz, truth=truth, prediction=prediction)
                )

    def _collect_scene(self, task: Any, batch: Batch, predictions: np.ndarray) -> None:
        if not self._needs("room"):
            return
        if (scene := batch.get("scene")) is not None:
            title, xyz, colors = scene.name, scene.xyz, scene.channels
        else:
            cloud, has_colors = batch["cloud"], set(COLORS) <= set(task.card.channels)
            title, xyz = cloud.path.name, cloud.xyz
            colors = np.nan_to_num(cloud.stack_channels(COLORS)) if has_colors else None
        rows = np.flatnonzero(predictions >= 0)
        rows = np.random.default_rng(0).choice(rows, min(len(rows), MAX_POINTS), replace=False)
        sample = Sample(
            kind="room",
            title=title,
            xyz=xyz[rows],
            colors=None if colors is None else colors[rows],
            truth=batch["label"].cpu().numpy()[rows],
            prediction=predictions[rows],
        )
        self.samples.append(sample)

    def _collect_frames(self, batch: Batch, results: dict[str, Objects]) -> None:
        for (frame, objects), labels in zip(results.items(), batch["label"], strict=True):
            if self._needs("scan") and len(objects):
                if batch["frustums"].mask is None:  # from 2D detections, many of them false
                    objects = objects.select(objects.score >= _MIN_DRAWN_SCORE)
                self.samples.append(_build_scan_sample(batch["directory"], frame, labels, objects))


def _build_neighbors_sample(xyz: np.ndarray) -> Sample:
    """The paper's Figure 6, at a point whose octants all hold near points."""
    cloud = torch.tensor(xyz)[None]
    octant_index = ops.octant_neighbors(cloud)[0].numpy()
    distances = np.linalg.norm(xyz[octant_index] - xyz[:, None], axis=2)
    center = int(np.argsort(np.where(distances > 0, distances, 2).sum(axis=1))[len(xyz) // 10])
    return Sample(
        kind="neighbors",
        title="The neighbours of one point",
        xyz=xyz,
        center=center,
        octant_neighbors=octant_index[center],
        nearest_neighbors=ops.nearest_others(cloud, 8)[0, center].numpy(),
    )


def _build_scan_sample(
    directory: KittiDirectory, frame: str, labels: Objects, results: Objects
) -> Sample:
    from PIL import Image

    calibration = read_calibration(directory.get_calibration_path(frame))
    xyz = calibration.to_camera(read_scan(directory.get_scan_path(frame))[:, :3])
    visible = xyz[(xyz[:, 2] > np.abs(xyz[:, 0])) & (xyz[:, 2] < 70)]
    true_corners = compute_box_corners(labels.select(np.isin(labels.types, CLASSES)).box)
    predicted_corners = compute_box_corners(results.box)

    def to_z_up(camera_xyz: np.ndarray) -> np.ndarray:
        return camera_xyz[..., [0, 2, 1]] * [1, 1, -1]

    def project_boxes(corners: np.ndarray) -> np.ndarray:
        in_front = corners[(corners[..., 2] > 0.1).all(axis=1)]
        return calibration.to_pixels(in_front.reshape(-1, 3)).reshape(-1, 8, 2)

    image_path = directory.get_image_path(frame)
    return Sample(
        kind="scan",
        title=f"Frame {frame}",
        xyz=to_z_up(visible if len(visible) else xyz),
        true_boxes=to_z_up(true_corners),
        predicted_boxes=to_z_up(predicted_corners),
        image=np.asarray(Image.open(image_path).convert("RGB")) if image_path.is_file() else None,
        true_image_boxes=project_boxes(true_corners),
        predicted_image_boxes=project_boxes(predicted_corners),
    )
