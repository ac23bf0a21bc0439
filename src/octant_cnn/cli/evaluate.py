"""`octant-eval`: evaluate a saved model."""

import sys
from functools import partial
from pathlib import Path

from pydantic import Field, PositiveInt

from octant_cnn.cli.arguments import parse_arguments
from octant_cnn.cli.checkpoint_arguments import CheckpointArguments
from octant_cnn.cli.comparison import ComparisonArguments, compare_files
from octant_cnn.cli.guard import enable_console_logging, report_errors


class Arguments(CheckpointArguments):
    """Evaluate a model.pt on a test set: by default with the dataset and settings of its run.

    With predicted= and reference=, it scores files without a model; add --help for those keys.
    """

    name: str | None = Field(None, alias="dataset", title="NAME", description="another dataset")
    root: Path | None = Field(None, alias="dataset.root", title="DIR", description="its directory")
    test_area: PositiveInt | None = Field(None, alias="dataset.test_area", title="N")
    limit: int | None = Field(
        None, ge=0, alias="dataset.limit", title="N", description="use a subset; 0 for all"
    )
    detections: Path | None = Field(
        None, alias="dataset.detections", title="PATH", description="KITTI: the 2D boxes"
    )
    label_boxes: bool | None = Field(
        None,
        alias="dataset.label_boxes",
        title="BOOL",
        description="KITTI: use the labels' 2D boxes",
    )
    label_field: str | None = Field(
        None,
        alias="dataset.label_field",
        title="NAME",
        description="dataset=folder, as are the next five",
    )
    unlabelled: str | None = Field(None, alias="dataset.unlabelled", title="CODES")
    up: str | None = Field(None, alias="dataset.up", title="AXIS")
    unit: str | None = Field(None, alias="dataset.unit", title="UNIT")
    columns: str | None = Field(None, alias="dataset.columns", title="NAMES")
    encoding: str | None = Field(None, alias="dataset.encoding", title="NAME")
    random_turns: bool = Field(
        False, alias="test.random_turns", title="BOOL", description="classification: random yaw"
    )
    robustness: bool = Field(
        False, alias="test.robustness", title="BOOL", description="also test on corrupted shapes"
    )
    output_dir: Path | None = Field(None, title="DIR", description="by default under ./outputs")
    reuse: bool = Field(
        False, title="BOOL", description="accept a finished evaluation, also of other code"
    )
    accelerator: str = Field("auto", alias="trainer.accelerator", title="NAME")
    devices: PositiveInt = Field(1, alias="trainer.devices", title="N", description="processes")


def main() -> None:
    with report_errors():
        if any(argument.startswith(("predicted=", "reference=")) for argument in sys.argv[1:]):
            return compare_files(parse_arguments(ComparisonArguments, "octant-eval"))
        arguments = parse_arguments(Arguments, "octant-eval")
        from octant_cnn.runs.evaluation import evaluate
        from octant_cnn.runs.launcher import run_on_each_device

        trainer = arguments.model_dump(include={"accelerator", "devices"})
        non_dataset_keys = {"checkpoint", "output_dir", "reuse", "trust", *trainer}
        non_dataset_keys |= {"random_turns", "robustness"}
        dataset = arguments.model_dump(mode="json", exclude=non_dataset_keys, exclude_none=True)
        if dataset.get("limit") == 0:
            dataset["limit"] = None
        job = partial(
            evaluate,
            arguments.checkpoint,
            dataset,
            trainer,
            arguments.output_dir,
            arguments.random_turns,
            arguments.robustness,
            arguments.reuse,
            arguments.enable_trusted_modules(),
        )
        run_on_each_device(job, trainer, prepare=enable_console_logging)
