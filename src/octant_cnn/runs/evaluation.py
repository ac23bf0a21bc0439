"""Evaluating a saved model."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from octant_cnn.callbacks.result_writer import ResultWriter
from octant_cnn.callbacks.sample_collector import SampleCollector
from octant_cnn.checkpoint.model_card import ModelCard
from octant_cnn.checkpoint.serialization import assign_weights, read_model
from octant_cnn.console import out
from octant_cnn.data.options import get_default_options, list_options, resolve_root
from octant_cnn.errors import InputError
from octant_cnn.io.hashing import hash_values
from octant_cnn.io.manifest import OutputManifest
from octant_cnn.metadata import DatasetConfig, DatasetInfo
from octant_cnn.reporting.metrics_table import print_metrics
from octant_cnn.reporting.record import EvaluationRecord, Metrics
from octant_cnn.runs import run_directory
from octant_cnn.runs.code_fingerprint import get_code_fingerprint
from octant_cnn.runs.datasets import (
    PATH_OPTIONS,
    DataModuleClass,
    build_dataset_config,
    create_datamodule,
    find_builtin_target,
    import_datamodule,
    select_changed_options,
)
from octant_cnn.runs.distributed import DistributedContext
from octant_cnn.runs.selection import Selection, StoredResult, select_directory
from octant_cnn.runs.targets import TARGET_KEY
from octant_cnn.runs.trainer import build_trainer, check_arguments, evaluate_splits
from octant_cnn.tasks import TASKS
from octant_cnn.tasks.classification import Classification, RandomYawClassification
from octant_cnn.validation import translate_validation_errors


def _read_stored_evaluation(directory: Path, identity: str) -> StoredResult | None:
    """The evaluation with `identity`, or None if `directory` is unused. Others are rejected."""
    if directory.exists() and not directory.is_dir():
        raise InputError(f"output_dir={directory}: is a file; expected a directory")
    has_record = (directory / EvaluationRecord.file_name).exists()
    if has_record and (record := EvaluationRecord.read(directory)).id == identity:
        return StoredResult(directory, record.code_fingerprints, directory / Metrics.file_name)
    run_directory.reject_foreign_files(directory)
    return None


def select_dataset(
    card: ModelCard, changes: dict[str, Any], trust: Sequence[str]
) -> tuple[DatasetConfig, DataModuleClass]:
    """The dataset of `card`, with the `name` and the options that `changes` gives."""
    stored, task, changes = card.dataset, card.architecture.task, dict(changes)
    name = changes.pop("name", stored.name)
    is_same = name == stored.name
    target = (stored.target if is_same else None) or find_builtin_target(name, task)
    datamodule_class = import_datamodule(name, target, task, trust)
    accepted = list_options(datamodule_class)
    if unused := [key for key in changes if key not in accepted]:
        raise InputError(
            f"dataset.{unused[0]} has no meaning for task={task} on dataset={name}"
            + "; name the data with dataset=" * (unused[0] == "root")
        )
    dropped = {"val_fraction"}
    if not is_same and (card.reading or datamodule_class.reads_user_files):
        dropped |= set(stored.options)  # a benchmark and the user's files share no setting
    # A path from another machine, or for other data, is replaced by the default, if there is one.
    if not (is_same and resolve_root(stored.options.get("root"), name).exists()):
        dropped |= set(PATH_OPTIONS) & set(get_default_options(datamodule_class))
    # The two sources of 2D boxes exclude each other, and the requested one has precedence.
    if changes.get("label_boxes") or changes.get("detections"):
        dropped |= {"label_boxes", "detections"}
    options = {k: v for k, v in stored.options.items() if k in accepted and k not in dropped}
    section = options | changes | {"name": name, TARGET_KEY: target}
    return build_dataset_config(section, datamodule_class), datamodule_class


def _check_schema(checkpoint: Path, card: ModelCard, info: DatasetInfo) -> None:
    if info.class_names != card.class_names:
        raise InputError(
            f"{checkpoint}: knows the classes {', '.join(card.class_names):.80}, but the data has "
            f"{', '.join(info.class_names):.80}"
        )
    if info.channels != card.channels:
        raise InputError(
            f"{checkpoint}: needs the channels {card.channels}, but the data has {info.channels}"
        )


def _list_outputs(directory: Path) -> list[Path]:
    """The existing files that an evaluation into `directory` may replace."""
    paths = [directory / name for name in run_directory.OUTPUT_NAMES]
    return [file for path in paths for file in (path, *path.glob("*.txt")) if file.is_file()]


def evaluate(
    checkpoint: Path,
    dataset_changes: dict[str, Any],
    trainer_arguments: dict[str, Any],
    output_directory: Path | None,
    random_yaw: bool,
    robustness: bool,
    reuse: bool,
    trust: Sequence[str],
) -> None:
    """Test a `model.pt` as its run did, except for the options in `dataset_changes`."""
    check_arguments(trainer_arguments)
    context = DistributedContext()
    card, weights = read_model(checkpoint)
    if (random_yaw or robustness) and not card.architecture.task_spec.is_classifier:
        key = "random_turns" if random_yaw else "robustness"
        raise InputError(f"test.{key} has no meaning for task={card.architecture.task}")
    dataset, datamodule_class = select_dataset(card, dataset_changes, trust)
    datamodule = create_datamodule(
        dataset, datamodule_class, points=card.preprocessing.points, evaluated_card=card
    )
    _check_schema(checkpoint, card, info := datamodule.info)
    task_class = RandomYawClassification if random_yaw else TASKS[card.architecture.task]
    with translate_validation_errors(str(checkpoint)):
        task = task_class(card, test_only_class_names=info.test_only_class_names, trust=trust)
    if robustness and isinstance(task, Classification):
        task.enable_robustness_test()
    assign_weights(task.network.eval(), weights, checkpoint)
    unhashed_fields = {"dataset", "training_hashes", "has_named_labels", "las_classification"}
    unhashed_fields |= set() if card.shape_channel_scales else {"shape_channel_scales"}
    identity = hash_values(
        card.model_dump(mode="json", exclude=unhashed_fields),
        select_changed_options(dataset, datamodule_class),
        info.fingerprint,
        *(tensor.reshape(-1).numpy() for tensor in task.network.state_dict().values()),
        *["random turns"] * random_yaw,
        *["robustness"] * robustness,
    )
    base_directory = output_directory or Path(
        run_directory.DEFAULT_PARENT, f"eval-{card.architecture.task}-{identity[:8]}"
    )
    description = info.description + "; each turned at random about the up axis" * random_yaw
    fingerprint = get_code_fingerprint(filter(None, [card.architecture.target, dataset.target]))
    record = EvaluationRecord(
        id=identity,
        checkpoint=str(checkpoint),
        data_description=description,
        code_fingerprints=[fingerprint],
    )
    manifest = OutputManifest()

    def select_output() -> Selection:
        read_result = partial(_read_stored_evaluation, identity=identity)
        selection = select_directory(
            base_directory,
            read_result,
            fingerprint=fingerprint,
            reuse=reuse,
            allow_siblings=output_directory is None,
        )
        selection.log_notice()
        return selection

    def print_results() -> None:
        print_metrics(Metrics.read(directory).root)
        out.print(f"The metrics and the figures are in {directory}")

    def start_evaluation() -> None:
        for path in _list_outputs(directory):
            if manifest.is_recorded(path):
                manifest.check_replaceable(path, "octant-eval")
        record.write(directory)
        area, trained_area = (
            getattr(datamodule, "test_area", None),
            card.dataset.options.get("test_area"),
        )
        note = "" if area is None else f"; testing on area {area}"
        out.print(f"model    {checkpoint}\ndata     {description}{note}")
        if dataset.name == card.dataset.name and trained_area not in (None, area):
            out.print(f"         The model was trained on all areas but {trained_area}.")

    def save_results() -> None:
        writer.write(directory)
        Metrics(metrics).write(directory)
        for path in _list_outputs(directory):
            manifest.record_output(path)
        print_results()

    directory, is_finished, _ = context.run_on_rank_zero(select_output)
    if is_finished and reuse:
        context.run_on_rank_zero(print_results)
        return
    context.run_on_rank_zero(start_evaluation)
    writer = ResultWriter(collector := SampleCollector())
    trainer = build_trainer(trainer_arguments, context, [collector, writer])
    metrics = evaluate_splits(trainer, task, datamodule, ["test"])
    context.run_on_rank_zero(save_results)
