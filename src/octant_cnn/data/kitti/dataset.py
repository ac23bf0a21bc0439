"""KITTI's splits as cached frustums."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from octant_cnn.data.array_cache import ArrayCache, Record, get_or_build_arrays
from octant_cnn.data.parallel import map_in_parallel
from octant_cnn.errors import InputError
from octant_cnn.io.hashing import hash_values
from octant_cnn.io.kitti.directories import (
    DEFAULT_DETECTIONS_PATH,
    KittiDirectory,
    list_detection_files,
    read_detections,
)
from octant_cnn.io.kitti.objects import CLASSES, Objects, read_labels
from octant_cnn.preprocessing.frustum_extraction import (
    extract_detection_frustums,
    extract_label_frustums,
)
from octant_cnn.preprocessing.frustums import Frustums

GENERATED_MARKER = "GENERATED.txt"  # in the root of scenes that are not KITTI's

_OFFICIAL_FRAME_COUNTS = {"train": 3712, "val": 3769}
_JITTERED_COPIES = 5
_PROGRESS_LABEL = "Extracting frustums"


@dataclass(frozen=True)
class KittiDataset:
    """`description` names the data beside every metric, and says if it is partial or generated."""

    description: str
    fingerprint: str  # of the content, whatever its path
    directory: KittiDirectory
    train: Frustums  # jittered copies of the train frames' labels
    validation: Frustums  # the val frames' labels
    test: Frustums  # the val frames' 2D detections; `validation` when testing from label boxes

    def read_frame_labels(self, frame: str) -> Objects:
        """Every line of a frame's label file, as the evaluator needs them."""
        return read_labels(self.directory.get_label_path(frame))


def load_kitti(
    root: Path, *, detections: Path | None = None, label_boxes: bool = False
) -> KittiDataset:
    """Extract the frustums under `root`, or memory-map them from the cache.

    `detections` is a Frustum PointNets list or a directory of result files, by default the list
    `rgb_detections/rgb_detection_val.txt`. `label_boxes` tests from the labels instead.
    """
    if detections and label_boxes:
        raise InputError("test either from 2D detections or from label boxes, not from both")
    splits = [root / "ImageSets" / f"{name}.txt" for name in ("train", "val")]
    detections = detections or root / DEFAULT_DETECTIONS_PATH
    _require_layout(root, splits, None if label_boxes else detections)
    directory = KittiDirectory.find(root / "training")
    train_frames, val_frames = (directory.read_split(split) for split in splits)

    train = load_label_frustums(directory, train_frames, _JITTERED_COPIES)
    if len(train) == 0:
        raise InputError(
            f"{splits[0]}: these frames have no label of {' or '.join(CLASSES)} "
            "that is 25 pixels tall and holds a point; check the labels and the calibration"
        )
    test = validation = load_label_frustums(directory, val_frames)
    if not label_boxes:
        test = _load_detection_frustums(directory, val_frames, detections)
    return KittiDataset(
        description=_describe_dataset(root, train_frames, val_frames, label_boxes),
        fingerprint=hash_values(
            train.fingerprint, validation.fingerprint, test.fingerprint, sorted(CLASSES)
        ),
        directory=directory,
        train=train,
        validation=validation,
        test=test,
    )


def load_label_frustums(
    directory: KittiDirectory, frames: Sequence[str], jittered_copies: int = 0
) -> Frustums:
    extract = partial(extract_label_frustums, directory, jittered_copies=jittered_copies)
    variant = ["labels", jittered_copies]
    sources = [directory.get_label_path(frame) for frame in frames]
    return _get_or_build_frustums(
        directory, frames, variant, sources, map_in_parallel(extract, frames, _PROGRESS_LABEL)
    )


def _load_detection_frustums(
    directory: KittiDirectory, frames: Sequence[str], path: Path
) -> Frustums:
    def extract() -> Iterator[Frustums]:
        boxes = dict(zip(frames, read_detections(path, frames), strict=True))
        yield from map_in_parallel(
            lambda f: extract_detection_frustums(directory, f, boxes[f]), frames, _PROGRESS_LABEL
        )

    path = path.resolve()
    variant = ["detections", str(path)]
    return _get_or_build_frustums(directory, frames, variant, list_detection_files(path), extract())


def _get_or_build_frustums(
    directory: KittiDirectory,
    frames: Sequence[str],
    variant: object,
    box_files: list[Path],
    parts: Iterator[Frustums],
) -> Frustums:
    """`parts` is lazy, and runs only if the cache lacks them."""
    sources = [
        *box_files,
        *map(directory.get_scan_path, frames),
        *map(directory.get_calibration_path, frames),
        *filter(Path.is_file, map(directory.get_image_path, frames)),
    ]
    key = [str(directory.path), list(frames), variant]
    return _to_frustums(get_or_build_arrays("kitti", key, sources, map(_to_record, parts)), frames)


def _require_layout(root: Path, splits: list[Path], detections: Path | None) -> None:
    if not (root / "training" / "velodyne").is_dir():
        raise InputError(
            f"{root}: expected KITTI's training/velodyne, training/calib and training/label_2. "
            "KITTI cannot be downloaded automatically: register at "
            "https://www.cvlibs.net/datasets/kitti/ and unpack the 3D object benchmark's "
            "Velodyne, calibration and label archives there"
        )
    for split in splits:
        if not split.is_file():
            raise InputError(
                f"{split}: expected a split, with one frame id a line. KITTI's archives have none; "
                "the usual ones are in kitti/image_sets of github.com/charlesq34/frustum-pointnets"
            )
    if detections and not detections.exists():
        raise InputError(
            f"{detections}: expected 2D detections to test from: a list from kitti/rgb_detections "
            "of github.com/charlesq34/frustum-pointnets, or a directory of KITTI result files. "
            "Without any, test from label boxes"
        )


def _describe_dataset(root: Path, train: list[str], val: list[str], label_boxes: bool) -> str:
    counts = f"{len(train)} train and {len(val)} val frames"
    if (root / GENERATED_MARKER).is_file():
        notes = [f"Generated street scenes, not KITTI: {counts}"]
    elif len(train) < _OFFICIAL_FRAME_COUNTS["train"] or len(val) < _OFFICIAL_FRAME_COUNTS["val"]:
        official_counts = f"{_OFFICIAL_FRAME_COUNTS['train']} and {_OFFICIAL_FRAME_COUNTS['val']}"
        notes = [f"KITTI, partial: {counts} of the usual {official_counts}"]
    else:
        notes = [f"KITTI: {counts}"]
    if shared_count := len(set(train) & set(val)):
        notes.append(f"{shared_count} val frames are also trained on")
    if label_boxes:
        notes.append("tested from label boxes, so not comparable with published scores")
    return "; ".join(notes)


def _to_record(frustums: Frustums) -> Record:
    """`frustums` are those of one frame."""
    arrays = {
        "points": frustums.points,
        "sizes": np.diff(frustums.starts),
        "values": frustums.objects.values,
        "view_angle": frustums.view_angle,
    }
    metadata = {"types": frustums.objects.types.tolist(), "fingerprint": frustums.fingerprint}
    return Record(arrays if frustums.mask is None else arrays | {"mask": frustums.mask}, metadata)


def _to_frustums(cache: ArrayCache, frames: Sequence[str]) -> Frustums:
    arrays, types = cache.arrays, [name for frame in cache.metadata for name in frame["types"]]
    return Frustums(
        frames=list(frames),
        frame_starts=cache.starts["sizes"],
        objects=Objects(np.array(types, str), np.array(arrays["values"])),
        view_angle=arrays["view_angle"],
        starts=np.concatenate([[0], arrays["sizes"].cumsum()]),
        points=arrays["points"],
        mask=arrays.get("mask"),
        fingerprint=hash_values([frame["fingerprint"] for frame in cache.metadata]),
    )
