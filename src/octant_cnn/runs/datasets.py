"""From a `dataset` section, or from a model card's, to a DataModule."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from pydantic_core import to_jsonable_python

from octant_cnn import data
from octant_cnn.data.datamodule import PointCloudDataModule
from octant_cnn.data.options import get_default_options, list_options, validate_options
from octant_cnn.errors import InputError
from octant_cnn.metadata import DatasetConfig
from octant_cnn.runs.config import CONFIG_DIR, compose
from octant_cnn.runs.targets import TARGET_KEY
from octant_cnn.task_specs import TASK_SPECS
from octant_cnn.trusted_imports import import_trusted_class
from octant_cnn.validation import translate_validation_errors

DataModuleClass = type[PointCloudDataModule[Any]]

BUILTIN_TARGETS = [f"{data.__name__}.{name}" for name in data.__all__]
# The options that locate the data. Its fingerprint identifies it in their place.
PATH_OPTIONS = ("root", "detections")


def _build_task_error(name: str, task: str, served_tasks: Sequence[str]) -> InputError:
    return InputError(
        f"dataset={name} does not serve task={task}; it serves task="
        + " and task=".join(served_tasks)
    )


def merge_task_section(section: Mapping[str, Any], task: str) -> dict[str, Any]:
    """`section` without its subsections for each task. That of `task` gives the defaults."""
    if "name" not in section:
        raise InputError("dataset.name is missing; a dataset's YAML file needs it")
    merged = dict(section.get(task) or {})
    for key, value in section.items():
        if key not in TASK_SPECS and (value is not None or key not in merged):
            merged[key] = value
    if not merged.get(TARGET_KEY):
        if served_tasks := [name for name in TASK_SPECS if name in section and name != task]:
            raise _build_task_error(section["name"], task, served_tasks)
        raise InputError(
            f"dataset={section['name']} needs dataset.{TARGET_KEY}, the dotted path of a DataModule"
        )
    return merged


def find_builtin_target(name: str, task: str) -> str:
    """The `_target_` that the package's own `conf/dataset` gives for `name` and `task`."""
    names = sorted(path.stem for path in Path(CONFIG_DIR, "dataset").glob("*.yaml"))
    if name not in names:
        raise InputError(f"dataset={name}: expected one of {', '.join(names)}")
    section: Any = OmegaConf.to_container(compose([f"task={task}", f"dataset={name}"]).dataset)
    return merge_task_section(section, task)[TARGET_KEY]


def import_datamodule(name: str, target: str, task: str, trust: Sequence[str]) -> DataModuleClass:
    """The class at `target`, which must serve `task`. `import_trusted_class` explains `trust`."""
    datamodule_class = import_trusted_class(
        target, PointCloudDataModule, kind="dataset", builtin_targets=BUILTIN_TARGETS, trust=trust
    )
    if not (served_task := getattr(datamodule_class, "task", None)):
        raise InputError(f"{target} needs the class attribute task, such as task = 'cls'")
    if served_task != task:
        raise _build_task_error(name, task, [served_task])
    return datamodule_class


def build_dataset_config(
    section: Mapping[str, Any], datamodule_class: DataModuleClass
) -> DatasetConfig:
    """Checks a merged `section`. A null is ignored if `datamodule_class` lacks that option."""
    options, accepted = dict(section), list_options(datamodule_class)
    fields = {key: options.pop(key) for key in ("name", "radius_scale") if key in options}
    target = options.pop(TARGET_KEY)
    for key, value in options.items():
        if key not in accepted and value is not None:
            raise InputError(
                f"dataset.{key} has no effect with task={datamodule_class.task} "
                f"dataset={fields['name']}, which takes {', '.join(accepted) or 'no option'}"
            )
    with translate_validation_errors("dataset"):
        options = validate_options(
            datamodule_class, {key: value for key, value in options.items() if key in accepted}
        )
        return DatasetConfig(**fields, target=target, options=to_jsonable_python(options))


def select_changed_options(
    dataset: DatasetConfig, datamodule_class: DataModuleClass
) -> dict[str, Any]:
    """What identifies `dataset` beside its fingerprint: no path, and no default."""
    defaults = get_default_options(datamodule_class) | {"radius_scale": 1.0}
    values = dataset.options | {"name": dataset.name, "radius_scale": dataset.radius_scale}
    if dataset.target not in BUILTIN_TARGETS:
        values[TARGET_KEY] = dataset.target
    return {
        key: value
        for key, value in values.items()
        if key not in PATH_OPTIONS and value != defaults.get(key, ...)
    }


def create_datamodule(
    dataset: DatasetConfig, datamodule_class: DataModuleClass, **run_arguments: Any
) -> PointCloudDataModule[Any]:
    """Reads no data. A stored option cannot create an object: `_target_` is plain text here."""
    with translate_validation_errors("dataset"):
        options = validate_options(datamodule_class, dataset.options)
        try:
            return datamodule_class(**options, **run_arguments)
        except TypeError as error:
            raise InputError(f"cannot create {dataset.target}: {error}") from error
