"""`octant-predict`: label files with a saved model. It imports neither Lightning nor Hydra."""

import sys
from pathlib import Path

from pydantic import Field, PositiveInt

from octant_cnn.cli.arguments import parse_arguments
from octant_cnn.cli.checkpoint_arguments import CheckpointArguments
from octant_cnn.cli.guard import report_errors
from octant_cnn.cli.reading import ReadingArguments
from octant_cnn.errors import InputError
from octant_cnn.io.hashing import hash_file
from octant_cnn.task_specs import TaskSpec


class _PathArguments(CheckpointArguments):
    input: Path = Field(title="FILE_OR_DIR", description="a file, or a directory tree")
    output: Path | None = Field(
        None, title="PATH", description="a file or a directory; by default under outputs/predict"
    )


class Arguments(ReadingArguments, _PathArguments):
    """Segmentation writes a copy of each input, with `label` and `confidence` added. Classification
    prints the most probable classes, and writes them to an output that ends in .json or .csv.
    Detection writes a result file for each frame of a KITTI-style directory.
    """

    overwrite: bool = Field(
        False, title="BOOL", description="replace earlier results, or the file that output= names"
    )
    las_classification: bool | None = Field(
        None,
        title="BOOL",
        description="also write the labels to LAS's classification field, as airborne does",
    )
    height_above_ground: bool = Field(
        False, title="BOOL", description="add each point's height above the predicted ground"
    )
    votes: PositiveInt | None = Field(
        None, title="N", description="octant_unet: passes to average; by default 1 for large scans"
    )
    category: str | None = Field(None, title="NAME", description="partseg: the shape's category")
    top: PositiveInt = Field(3, title="N", description="classification: how many classes to print")
    detections: Path | None = Field(
        None, title="PATH", description="detection: 2D boxes, as result files or a list"
    )
    split: Path | None = Field(None, title="FILE", description="detection: by default all frames")
    device: str = Field("cpu", title="NAME", description="such as cuda")


def _list_inapplicable_keys(spec: TaskSpec) -> set[str]:
    applies = {
        **dict.fromkeys(ReadingArguments.model_fields, not spec.is_detector),
        **dict.fromkeys(("detections", "split"), spec.is_detector),
        "top": spec.is_classifier,
        "las_classification": spec.network == "segmenter",
        **dict.fromkeys(("height_above_ground", "votes"), spec.is_partitioned),
        "category": spec.needs_category,
    }
    return {key for key, is_applicable in applies.items() if not is_applicable}


def main() -> None:
    with report_errors():
        arguments = parse_arguments(Arguments, "octant-predict")
        if not arguments.input.exists():
            raise InputError(f"{arguments.input}: does not exist")
        from octant_cnn.checkpoint.serialization import locate_model
        from octant_cnn.cli.prediction.files import classify_files, label_files
        from octant_cnn.cli.prediction.frames import detect_frames
        from octant_cnn.cli.prediction.job import PredictionJob
        from octant_cnn.inference.model import Model

        model = Model.load(
            arguments.checkpoint, arguments.device, arguments.enable_trusted_modules()
        )
        spec = model.card.architecture.task_spec
        if given_keys := sorted(_list_inapplicable_keys(spec) & arguments.model_fields_set):
            raise InputError(f"{given_keys[0]}= has no meaning for a model of task={model.task}")
        job = PredictionJob(
            model,
            hash_file(locate_model(arguments.checkpoint)),
            arguments.input,
            arguments.output,
            arguments.overwrite,
            arguments.read_options,
        )
        if spec.is_classifier:
            classify_files(job, arguments.top)
        elif spec.is_detector:
            detect_frames(job, arguments.detections, arguments.split)
        else:
            label_files(
                job,
                arguments.category,
                arguments.las_classification,
                height_above_ground=arguments.height_above_ground,
                votes=arguments.votes,
            )
        if job.failed_count:
            sys.exit(1)
