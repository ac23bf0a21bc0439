"""Detection in a KITTI-style directory, from 2D boxes."""

from pathlib import Path

import numpy as np

from octant_cnn.cli.prediction.job import DEFAULT_OUTPUT_DIRECTORY, PredictionJob
from octant_cnn.console import out
from octant_cnn.errors import InputError
from octant_cnn.inference.boxes import detect_boxes
from octant_cnn.io.kitti.directories import (
    DEFAULT_DETECTIONS_PATH,
    KittiDirectory,
    list_detection_files,
    read_detections,
)
from octant_cnn.io.kitti.objects import format_objects
from octant_cnn.preprocessing.frustum_extraction import extract_detection_frustums


def detect_frames(job: PredictionJob, detections: Path | None, split: Path | None) -> None:
    """Write `ID.txt` for each frame of the `split`, or else for each that has a scan."""
    directory, model = KittiDirectory.find(job.source), job.model
    detections = detections or job.source / DEFAULT_DETECTIONS_PATH
    if not detections.exists():
        raise InputError(
            f"{detections}: does not exist; a detector needs detections=, the 2D boxes as a "
            "directory of KITTI result files or a Frustum PointNets list"
        )
    frames = (
        directory.list_frames() if split is None else directory.read_split(split, labelled=False)
    )
    if not frames:
        raise InputError(f"{directory.path / 'velodyne'}: holds no ID.bin")
    boxes = dict(zip(frames, read_detections(detections, frames), strict=True))
    output = job.output or DEFAULT_OUTPUT_DIRECTORY / job.name
    if output.is_file():
        raise InputError(f"output={output}: expected a directory for the result files")
    job.protect_inputs(
        [*list_detection_files(detections), *([split] if split else [])]
        + [
            path
            for frame in frames
            for path in (directory.get_label_path(frame), directory.get_calibration_path(frame))
        ]
    )
    box_counts = []

    def detect_frame(frame: str) -> None:
        target, inputs = (
            output / f"{frame}.txt",
            [directory.get_scan_path(frame), directory.get_calibration_path(frame)],
        )
        inputs += filter(Path.is_file, [directory.get_image_path(frame)])
        job_hash = job.compute_hash(inputs, format_objects(boxes[frame], scored=True))
        if job.check_target(target, job_hash):
            job.skipped_count += 1
            return
        frustums = extract_detection_frustums(directory, frame, boxes[frame])
        indices = np.arange(len(frustums))
        results = detect_boxes(model.network, frustums, indices, model.card.preprocessing.points)
        with job.manifest.write_output(target, job_hash) as temporary_path:
            temporary_path.write_text(format_objects(results, scored=True), encoding="utf-8")
        box_counts.append(len(results))

    job.process_items(frames, detect_frame, "frames")
    out.print(f"Wrote {sum(box_counts):,} boxes to {output}")
