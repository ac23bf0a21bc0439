"""Extracting the frustums of one frame's scan."""

import zlib
from dataclasses import dataclass

import numpy as np

from octant_cnn.io.hashing import hash_values
from octant_cnn.io.kitti.directories import KittiDirectory
from octant_cnn.io.kitti.geometry import is_inside_box
from octant_cnn.io.kitti.objects import CLASSES, Objects, read_labels
from octant_cnn.io.kitti.sensors import Calibration, read_calibration, read_scan
from octant_cnn.preprocessing.frustums import Frustums

MIN_FORWARD_DISTANCE = 2.0  # metres along the lidar's x; nearer points may be the car's own bonnet
MIN_PIXEL_HEIGHT = 25
MIN_DETECTOR_POINTS = 5
JITTER = 0.1  # of a 2D box's width and height


def extract_label_frustums(
    directory: KittiDirectory, frame: str, *, jittered_copies: int = 0
) -> Frustums:
    """The frustums of a frame's labels that hold a point of their object.

    Each label gives `jittered_copies` of them, or with 0 the one behind its own 2D box.
    """
    labels = read_labels(directory.get_label_path(frame))
    objects = labels.select(np.isin(labels.types, CLASSES))
    if jittered_copies:
        objects = objects.select(np.repeat(np.arange(len(objects)), jittered_copies))
        # Seeded by the frame alone: all runs share one cache, and a split's order cannot matter.
        rng = np.random.default_rng(zlib.crc32(frame.encode()))
        objects.box2d[:] = _jitter_boxes(objects.box2d, rng)
    view = _CameraView.read(directory, frame)
    objects = objects.select(objects.pixel_height >= MIN_PIXEL_HEIGHT)
    clouds = [view.crop_frustum(box2d) for box2d in objects.box2d]
    masks = [
        is_inside_box(cloud[:, :3], box) for cloud, box in zip(clouds, objects.box, strict=True)
    ]
    selected = np.flatnonzero([mask.any() for mask in masks])
    mask = np.concatenate([np.empty(0, bool), *(masks[k] for k in selected)])
    return _build_frustums(
        frame, view, objects.select(selected), [clouds[k] for k in selected], mask, labels
    )


def extract_detection_frustums(
    directory: KittiDirectory, frame: str, detections: Objects
) -> Frustums:
    """The frustums behind a frame's 2D detections. It needs no labels and writes nothing."""
    view = _CameraView.read(directory, frame)
    is_eligible = np.isin(detections.types, CLASSES) & (detections.pixel_height >= MIN_PIXEL_HEIGHT)
    objects = detections.select(is_eligible)
    clouds = [view.crop_frustum(box2d) for box2d in objects.box2d]
    selected = np.flatnonzero([len(cloud) >= MIN_DETECTOR_POINTS for cloud in clouds])
    return _build_frustums(
        frame, view, objects.select(selected), [clouds[k] for k in selected], None, detections
    )


@dataclass(frozen=True)
class _CameraView:
    """The points that the camera sees, from left to right, so that file order cannot matter."""

    calibration: Calibration
    points: np.ndarray  # (N, 4) float32
    columns: np.ndarray  # (N,)
    rows: np.ndarray  # (N,)

    @classmethod
    def read(cls, directory: KittiDirectory, frame: str) -> "_CameraView":
        calibration = read_calibration(directory.get_calibration_path(frame))
        scan = read_scan(directory.get_scan_path(frame))
        scan = scan.compress(scan[:, 0] > MIN_FORWARD_DISTANCE, axis=0)
        xyz = calibration.to_camera(scan[:, :3])
        with np.errstate(divide="ignore", invalid="ignore"):
            columns, rows = calibration.to_pixels(xyz).T
        width, height = directory.get_image_size(frame, calibration)
        in_image = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
        visible = np.flatnonzero(in_image & (xyz[:, 2] > 0))
        visible = visible[np.lexsort((scan[visible, 3], rows[visible], columns[visible]))]
        points = np.hstack([xyz[visible], scan[visible, 3:]], dtype=np.float32)
        return cls(calibration, points, columns[visible], rows[visible])

    def crop_frustum(self, box2d: np.ndarray) -> np.ndarray:
        left, top, right, bottom = box2d
        strip = slice(*np.searchsorted(self.columns, [left, right]))
        rows = self.rows[strip]
        return self.points[strip].compress((rows >= top) & (rows < bottom), axis=0)


def _jitter_boxes(box2d: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    size = box2d[:, 2:] - box2d[:, :2]
    shift, growth = rng.uniform(-JITTER, JITTER, (2, *size.shape))
    center, half = box2d[:, :2] + size * (0.5 + shift), size * (1 + growth) / 2
    return np.hstack([center - half, center + half])


def _build_frustums(
    frame: str,
    view: _CameraView,
    objects: Objects,
    clouds: list[np.ndarray],
    mask: np.ndarray | None,
    source: Objects,
) -> Frustums:
    points = np.concatenate([np.empty((0, 4), np.float32), *clouds])
    view_angle = view.calibration.compute_view_angle(objects.box2d[:, ::2].mean(axis=1))
    return Frustums(
        frames=[frame],
        frame_starts=np.array([0, len(objects)]),
        objects=objects,
        view_angle=view_angle,
        starts=np.cumsum([0, *map(len, clouds)]),
        points=points,
        mask=mask,
        # Labels without a frustum still count in AP, so all of `source` is part of the content.
        fingerprint=hash_values(
            frame, source.types.tolist(), source.values.ravel(), view_angle, points.ravel()
        ),
    )
