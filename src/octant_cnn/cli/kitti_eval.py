"""`octant-kitti-eval`: evaluate a directory of KITTI result files. It never imports torch."""

import logging
from pathlib import Path

from pydantic import BaseModel, Field

from octant_cnn.cli.arguments import parse_arguments
from octant_cnn.cli.guard import report_errors
from octant_cnn.console import out
from octant_cnn.errors import InputError, format_names
from octant_cnn.io.atomic import write_json
from octant_cnn.io.kitti.directories import (
    list_frame_files,
    list_result_files,
    read_result_directory,
    read_split,
)
from octant_cnn.io.kitti.objects import CLASSES, Objects, read_labels
from octant_cnn.metrics.kitti_ap import (
    DIFFICULTIES,
    MIN_OVERLAP,
    RECALL_SLOT_COUNT,
    RECALL_SLOTS,
    AveragePrecision,
    compute_average_precision,
)

log = logging.getLogger(__name__)


class Arguments(BaseModel):
    """Evaluate KITTI result files as the official evaluator does: average precision in the image
    (2d), in bird's-eye view (bev) and in 3d, and orientation similarity (aos), at 11 and 40 recall
    points.
    """

    labels: Path = Field(title="DIR", description="label files ID.txt, such as training/label_2")
    detections: Path = Field(title="DIR", description="result files ID.txt, there or in data/")
    split: Path | None = Field(
        None,
        title="FILE",
        description="one frame id per line; without it, both directories must have the same frames",
    )
    output: Path | None = Field(None, title="FILE.json", description="also write the metrics here")


def main() -> None:
    with report_errors():
        arguments = parse_arguments(Arguments, "octant-kitti-eval")
        _check_output(arguments)
        label_files = list_frame_files(arguments.labels)
        frames = _list_frames(arguments, label_files)
        labels = [read_labels(label_files[frame]) for frame in frames]
        detections = read_result_directory(arguments.detections, frames)
        metrics = compute_average_precision(labels, detections)
        _warn_of_few_labels(labels, metrics)
        out.print(_format_table(metrics, len(frames)))
        if arguments.output:
            description = (
                "KITTI average precision in percent, at 11 (R11) and 40 (R40) recall points."
            )
            write_json(
                arguments.output, {"about": description, "frames": len(frames), "ap": metrics}
            )


def _check_output(arguments: Arguments) -> None:
    output, split = arguments.output, arguments.split
    if output is None:
        return
    # Label and result files end in .txt, so the suffix alone keeps them safe.
    if output.suffix.lower() != ".json" or output.is_dir():
        raise InputError(f"output={output}: expected the name of a .json file")
    if split and output.exists() and output.samefile(split):
        raise InputError(f"output={output}: would overwrite the split")


def _list_frames(arguments: Arguments, label_files: dict[str, Path]) -> list[str]:
    if not label_files:
        raise InputError(f"{arguments.labels}: holds no label files ID.txt")
    if arguments.split:
        return read_split(arguments.split, {arguments.labels: ".txt"})
    results = list_result_files(arguments.detections)
    problems = [
        f"{directory} lacks {len(missing_frames)} ({format_names(sorted(missing_frames))})"
        for directory, missing_frames in [
            (arguments.detections, label_files.keys() - results.keys()),
            (arguments.labels, results.keys() - label_files.keys()),
        ]
        if missing_frames
    ]
    if problems:
        raise InputError(
            f"the directories hold different frames: {' and '.join(problems)}. Name the frames to "
            "evaluate with split=FILE; one without a result file then counts as empty"
        )
    return list(label_files)


def _warn_of_few_labels(labels: list[Objects], metrics: AveragePrecision) -> None:
    all_labels = Objects.join(labels)
    for name in metrics:
        counts = {
            level: d.select_labels(all_labels, name).sum() for level, d in DIFFICULTIES.items()
        }
        if small_counts := [
            f"{count} {level}" for level, count in counts.items() if count < RECALL_SLOT_COUNT
        ]:
            log.warning(
                f"{name} has {', '.join(small_counts)} labels; "
                f"with fewer than {RECALL_SLOT_COUNT}, even perfect results score below 100"
            )


def _format_table(metrics: AveragePrecision, frame_count: int) -> str:
    columns = [(recall, difficulty) for recall in RECALL_SLOTS for difficulty in DIFFICULTIES]
    lines = [f"Average precision in percent over {frame_count} frames"]
    for name in CLASSES:
        if name not in metrics:
            lines += ["", f"{name}: no detections"]
            continue
        title = f"{name}, IoU > {MIN_OVERLAP[name]}"
        lines += [
            "",
            f"{title:21}" + "".join(f"  {recall} {difficulty}" for recall, difficulty in columns),
        ]
        for metric_name, difficulties in metrics[name].items():
            cells = [
                f"{difficulties[difficulty][recall]:{len(difficulty) + 6}.2f}"
                for recall, difficulty in columns
            ]
            lines.append(f"  {metric_name:19}" + "".join(cells))
    return "\n".join(lines)
