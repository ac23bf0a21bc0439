"""Generated street scenes, written in KITTI's layout so that the real readers run on them."""

from pathlib import Path

import numpy as np

from octant_cnn.console import track_progress
from octant_cnn.data.cache import get_or_build_cache
from octant_cnn.data.kitti.dataset import GENERATED_MARKER
from octant_cnn.data.synthetic.street import GROUND, SKY, Hits, Street, cast_rays, generate_street
from octant_cnn.errors import InputError
from octant_cnn.io.kitti.directories import KittiDirectory
from octant_cnn.io.kitti.geometry import compute_box_corners, compute_observation_angle
from octant_cnn.io.kitti.objects import (
    CLASSES,
    DONT_CARE,
    LIST_CLASSES,
    TYPES,
    Objects,
    format_objects,
)
from octant_cnn.io.kitti.sensors import Calibration
from octant_cnn.metrics.box_overlap import compute_image_coverage

_IMAGE_COUNT = 4
# One of KITTI's focal lengths, which tells the reader the size of frames without an image.
_FOCAL, _WIDTH, _HEIGHT = 721.5377, 1242, 375
_PRINCIPAL = (620.0, 175.0)
_LIDAR_ORIGIN = np.array([0.0, -0.08, -0.27])
_LIDAR_AXES = np.array([[0.0, -1, 0], [0, 0, -1], [1, 0, 0]])
_CALIBRATION = Calibration(
    projection=np.array(
        [[_FOCAL, 0, _PRINCIPAL[0], 0], [0, _FOCAL, _PRINCIPAL[1], 0], [0, 0, 1, 0]]
    ),
    lidar_to_camera=np.column_stack([_LIDAR_AXES, _LIDAR_ORIGIN]),
)
_MAX_RANGE, _RANGE_NOISE, _DROPOUT = 70.0, 0.012, 0.05
_MIN_LABEL_POINTS = 10
_OCCLUSION_STEPS = (0.1, 0.35, 0.75)  # occluded fractions at which the levels 1, 2 and 3 begin


def generate_kitti(train_frames: int, val_frames: int, seed: int) -> Path:
    """The root of a generated dataset in the cache. The first val frames have images."""
    if min(train_frames, val_frames) < 1 or seed < 0:
        raise InputError(
            "generated scenes need at least 1 train and 1 val frame and a seed of 0 or more, "
            f"got {train_frames}, {val_frames} and {seed}"
        )
    counts = {"train": train_frames, "val": val_frames}
    key = [counts, seed]
    return get_or_build_cache(
        "demo-kitti", key, [], lambda root: _write_dataset(root, counts, seed)
    )


def _write_dataset(root: Path, counts: dict[str, int], seed: int) -> None:
    directory = KittiDirectory(root / "training")
    for name in ("velodyne", "calib", "label_2", "image_2"):
        (directory.path / name).mkdir(parents=True)
    for name in ("ImageSets", "rgb_detections"):
        (root / name).mkdir()
    (root / GENERATED_MARKER).write_text(f"Generated street scenes, seed {seed}. Not KITTI.\n")
    beams, calibration, first = _build_lidar_beams(), _format_calibration(), 0
    for stream, (split, count) in enumerate(counts.items()):
        frames = [f"{frame_index:06d}" for frame_index in range(first, first + count)]
        first += count
        lines = []
        for index, frame in enumerate(track_progress(frames, f"Generating {split} scenes")):
            # A val scene stays the same whatever the number of train scenes.
            rng = np.random.default_rng([seed, stream, index])
            street = generate_street(rng)
            hits = cast_rays(street, _LIDAR_ORIGIN, beams)
            labels = _build_labels(street, hits)
            _simulate_scan(street, hits, beams, rng).tofile(directory.get_scan_path(frame))
            directory.get_calibration_path(frame).write_text(calibration)
            directory.get_label_path(frame).write_text(format_objects(labels, scored=False))
            lines += _simulate_detections(frame, labels, rng)
            if split == "val" and index < _IMAGE_COUNT:
                _render_image(street, rng, directory.get_image_path(frame))
        (root / "ImageSets" / f"{split}.txt").write_text("\n".join(frames) + "\n")
        (root / "rgb_detections" / f"rgb_detection_{split}.txt").write_text("".join(lines))


def _format_calibration() -> str:
    matrices = {
        "P2": _CALIBRATION.projection,
        "R0_rect": np.eye(3),
        "Tr_velo_to_cam": _CALIBRATION.lidar_to_camera,
    }
    return "".join(f"{name}: {' '.join(map(str, m.flat))}\n" for name, m in matrices.items())


def _build_lidar_beams() -> np.ndarray:
    """(R, C, 3) unit directions: the part of a spinning lidar that the camera shares."""
    down, right = np.radians(np.mgrid[-2.4:15:0.4, -42:42:0.22])
    return np.stack([np.cos(down) * np.sin(right), np.sin(down), np.cos(down) * np.cos(right)], -1)


def _simulate_scan(
    street: Street, hits: Hits, beams: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    returned = (hits.distance < _MAX_RANGE) & (rng.random(hits.distance.shape) > _DROPOUT)
    distance = rng.normal(hits.distance[returned], _RANGE_NOISE)
    xyz = (beams[returned] * distance[:, None]) @ _LIDAR_AXES
    mean_reflectance = np.append(
        rng.uniform(0.05, 0.7, len(street.boxes)), 0.25
    )  # GROUND indexes the last
    reflectance = rng.normal(mean_reflectance[hits.object_index[returned]], 0.06).clip(0, 1)
    return np.column_stack([xyz, reflectance]).astype("<f4")


def _build_labels(street: Street, hits: Hits) -> Objects:
    pixels = _CALIBRATION.to_pixels(compute_box_corners(street.boxes))
    unclipped = np.hstack([pixels.min(axis=1), pixels.max(axis=1)])
    box2d = unclipped.clip(0, [_WIDTH - 1, _HEIGHT - 1] * 2)
    in_image = compute_image_coverage(unclipped, box2d)
    hit_counts = np.bincount(hits.object_index[hits.object_index >= 0], minlength=len(street.boxes))
    objects = Objects.from_columns(
        street.kinds,
        box2d=box2d.round(2),
        box=street.boxes,
        alpha=compute_observation_angle(street.boxes),
        truncation=(1 - in_image).round(2),
        occlusion=np.digitize(
            1 - hit_counts / np.maximum(hits.unoccluded_counts, 1), _OCCLUSION_STEPS
        ),
    )
    visible = np.isin(street.kinds, TYPES) & (in_image > 0.1) & (hit_counts > 0)
    sparse_boxes = objects.box2d[visible & (hit_counts < _MIN_LABEL_POINTS)]
    regions = Objects.from_columns([DONT_CARE] * len(sparse_boxes), box2d=sparse_boxes)
    return Objects.join([objects.select(visible & (hit_counts >= _MIN_LABEL_POINTS)), regions])


def _simulate_detections(frame: str, labels: Objects, rng: np.random.Generator) -> list[str]:
    """A 2D detector with lower scores for occluded objects, vans as cars, and false positives."""
    detections = []
    for name, box2d, occlusion in zip(labels.types, labels.box2d, labels.occlusion, strict=True):
        level = 3 if name == DONT_CARE else occlusion
        if rng.random() > 0.01 + 0.03 * level**2:
            noisy = box2d + rng.normal(0, 0.02, 4) * np.tile(box2d[2:] - box2d[:2], 2)
            score = 1 / (1 + np.exp(-rng.normal(3.5 - 1.2 * level, 0.8)))
            detections.append((name if name in CLASSES else "Car", score, noisy))
    for _ in range(rng.poisson(0.7)):
        corner = rng.uniform([0, 140], [_WIDTH - 120, 220])
        false_positive = np.concatenate([corner, corner + rng.uniform(20, 110, 2)])
        detections.append((rng.choice(CLASSES), rng.uniform(0.01, 0.6), false_positive))
    codes = {name: code for code, name in LIST_CLASSES.items()}
    return [
        f"training/image_2/{frame}.png {codes[name]} {score:.6f} "
        + " ".join(f"{edge:.0f}" for edge in box2d)
        + "\n"
        for name, score, box2d in detections
    ]


def _render_image(street: Street, rng: np.random.Generator, path: Path) -> None:
    """Flat colours fading into haze, cast at half the resolution."""
    from PIL import Image

    row, column = np.mgrid[1:_HEIGHT:2, 1:_WIDTH:2]
    rays = np.stack([column - _PRINCIPAL[0], row - _PRINCIPAL[1], np.full(row.shape, _FOCAL)], -1)
    hits = cast_rays(street, np.zeros(3), rays / _FOCAL)
    colors = rng.uniform(40, 230, (len(street.boxes) + 2, 3))
    colors[np.flatnonzero(np.isin(street.kinds, ["tree", "bush"]))] = (70, 125, 60)
    colors[np.flatnonzero(np.isin(street.kinds, ["wall", "pole"]))] = (185, 170, 150)
    colors[GROUND], colors[SKY] = (90, 90, 95), (200, 220, 240)
    shaded = colors[hits.object_index] * np.array([0.85, 1.0, 0.65])[hits.face][..., None]
    transmittance = np.exp(-hits.distance / 150)[..., None]
    pixels = (transmittance * shaded + (1 - transmittance) * colors[SKY]).astype(np.uint8)
    Image.fromarray(pixels).resize((_WIDTH, _HEIGHT), Image.Resampling.BILINEAR).save(path)
