"""The validated config of a run, and what follows from it."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ConfigDict, Field, InstanceOf, NonNegativeInt, PositiveFloat, PositiveInt

from octant_cnn.checkpoint.model_card import ModelCard
from octant_cnn.checkpoint.serialization import locate_model
from octant_cnn.data.datamodule import PointCloudDataModule
from octant_cnn.data.options import get_default_options
from octant_cnn.errors import InputError
from octant_cnn.metadata import DatasetConfig
from octant_cnn.models.architecture import UNET_NAME
from octant_cnn.models.backbone_loading import get_builtin_target
from octant_cnn.optim.recipe import Recipe
from octant_cnn.runs.datasets import build_dataset_config, import_datamodule, merge_task_section
from octant_cnn.runs.explicit_keys import ExplicitKeys, trace_explicit_keys
from octant_cnn.runs.inheritance import inherit_settings
from octant_cnn.runs.job import JobContext
from octant_cnn.runs.schedule import resolve_schedule
from octant_cnn.runs.targets import TARGET_KEY
from octant_cnn.task_specs import TASK_SPECS, TaskName, TaskSpec
from octant_cnn.validation import Config, translate_validation_errors


class _TaskConfig(Config):
    name: TaskName
    classes: PositiveInt
    channels: NonNegativeInt
    categories: NonNegativeInt


class _BudgetConfig(Config):
    name: str
    width_scale: PositiveFloat
    width_range: tuple[PositiveInt, PositiveInt] | None
    dropout_scale: Annotated[float, Field(ge=0, le=1)]
    sample_scale: PositiveFloat
    votes: PositiveInt


class _TestConfig(Config):
    enabled: bool
    voting: bool | None = None  # None if the task has no such setting
    turn_degrees: float | None = None
    robustness: bool | None = None


class _ModelConfig(Config):
    name: str
    target: str | None = None
    """`_target_`, unless it is the package's own backbone of that name."""
    sizes: dict[str, Any]

    @property
    def is_unet(self) -> bool:
        return self.name == UNET_NAME and self.target is None


class _AblationConfig(Config):
    encoder: dict[str, Any] = {}  # noqa: RUF012
    test: dict[str, Any] = {}  # noqa: RUF012


class _TrainerConfig(Config):
    model_config = ConfigDict(extra="allow")

    max_epochs: PositiveInt


class LoggerConfig(Config):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    kind: Literal["csv", "wandb", "instance"] = "csv"
    instance: dict[str, Any] | None = None
    """The whole section, if it has a `_target_`."""
    project: str | None = None
    entity: str | None = None
    group: str | None = None
    name: str | None = None
    tags: list[Annotated[str, Field(min_length=1, max_length=64)]] = []  # noqa: RUF012
    upload_model: bool = False


class ExperimentConfig(Config, coerce_numbers_to_str=True):
    name: str | None = None
    """By default that of its file."""
    title: str | None = None
    baseline: str | None = None
    """The swept `key=value` pairs of the row that the others are compared with."""
    skip: list[dict[str, str]] = []  # noqa: RUF012
    """The pairs of a model and an ablation in the sweep that the table has no row for."""
    measure: bool = False
    """Whether networks are measured, not trained."""


def _resolve_config(config: DictConfig) -> dict[str, Any]:
    """Plain values. Of the sections for each task, only the chosen task's is kept."""
    try:
        values: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise InputError(f"{error.full_key}: {str(error).splitlines()[0]}") from error
    task, model, budget = values["task"]["name"], values["model"], values["budget"]
    if "name" not in model:
        raise InputError("model.name is missing; a model's YAML file needs it")
    if task not in model:
        raise InputError(f"model={model['name']} gives no sizes for task={task}")
    target = model.get(TARGET_KEY)
    target = None if target == get_builtin_target(model["name"]) else target
    values["model"] = {"name": model["name"], "target": target, "sizes": model[task]}
    if TARGET_KEY in values["logger"]:
        values["logger"] = {"kind": "instance", "instance": values["logger"]}
    if isinstance(values["trust"], str):
        values["trust"] = [values["trust"]]
    values["budget"] = {key: value for key, value in budget.items() if key not in TASK_SPECS}
    values["budget"]["sample_scale"] = budget[task]["sample_scale"]
    values.pop("folder_defaults", None)  # only a table that other keys look up
    values["dataset"] = merge_task_section(values["dataset"], task)
    if values["dataset"].get("limit") == 0:  # no limit, as in octant-eval
        values["dataset"]["limit"] = None
    return values


class RunConfig(Config, coerce_numbers_to_str=True):
    task: _TaskConfig
    model: _ModelConfig
    ablation: dict[str, _AblationConfig]
    dataset: DatasetConfig
    datamodule_class: type[PointCloudDataModule] = Field(exclude=True)
    recipe: Recipe
    budget: _BudgetConfig
    test: _TestConfig
    trainer: _TrainerConfig
    logger: LoggerConfig
    optimizer: dict[str, Any]
    scheduler: dict[str, Any]
    loss: dict[str, Any]
    callbacks: dict[str, dict[str, Any]]
    trust: list[str]
    experiment: ExperimentConfig | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)]
    points: Annotated[int, Field(ge=8)]
    batch_size: Annotated[int, Field(ge=2)]
    epoch_size: PositiveInt | None
    workers: NonNegativeInt
    cuda_graph: bool
    tf32: bool
    init_from: str | None = None
    checkpoint_metric: str | None = None
    output_dir: str
    reuse: bool = False
    explicit_keys: InstanceOf[ExplicitKeys] = Field(default_factory=ExplicitKeys, exclude=True)
    job: JobContext = Field(default_factory=JobContext, exclude=True)
    pretrained: ModelCard | None = Field(default=None, exclude=True)
    """The card of the `init_from` model, if the run inherits its architecture."""

    @classmethod
    def from_hydra(cls, config: DictConfig, job: JobContext | None = None) -> Self:
        values = _resolve_config(config)
        explicit_keys = trace_explicit_keys(config, _resolve_config)
        # The config's own backbone is trusted, but not one that `init_from` brings.
        if target := values["model"]["target"]:
            values["trust"].append(str(target).rpartition(".")[0])
        name, target = values["dataset"]["name"], str(values["dataset"][TARGET_KEY])
        datamodule_class = import_datamodule(
            name, target, values["task"]["name"], trust=[target.rpartition(".")[0]]
        )
        pretrained = inherit_settings(values, explicit_keys, datamodule_class)
        values["dataset"] = build_dataset_config(values["dataset"], datamodule_class)
        values["datamodule_class"] = datamodule_class
        values["recipe"]["schedule"] = resolve_schedule(
            values["recipe"]["schedule"], values["task"]["name"], explicit_keys
        )
        values |= {"explicit_keys": explicit_keys, "pretrained": pretrained}
        values["job"] = job or JobContext()
        with translate_validation_errors():
            return cls.model_validate(values)

    @property
    def output_directory(self) -> Path:
        return Path(self.output_dir).expanduser()

    @property
    def pretrained_path(self) -> Path | None:
        return None if self.init_from is None else locate_model(Path(self.init_from).expanduser())

    def apply_ablations(self, section: str, values: dict[str, Any]) -> dict[str, Any]:
        """`values` with the ablations' changes, each of which must take effect."""
        owners: dict[str, str] = {}
        values = dict(values)
        for name, ablation in self.ablation.items():
            for key, value in getattr(ablation, section).items():
                if key in owners:
                    raise InputError(f"ablations {owners[key]} and {name} both set {key}")
                if section == "test" and values.get(key) is None:
                    raise InputError(f"ablation={name} has no meaning for task={self.task.name}")
                # An inherited encoder may have been trained with the same ablation.
                if values.get(key) == value and not (section == "encoder" and self.pretrained):
                    raise InputError(f"ablation={name} changes nothing: {key} is already {value}")
                owners[key], values[key] = name, value
        return values

    @property
    def effective_test(self) -> _TestConfig:
        """`test`, after the ablations."""
        with translate_validation_errors("test"):
            return _TestConfig(**self.apply_ablations("test", self.test.model_dump()))

    @property
    def task_spec(self) -> TaskSpec:
        return TASK_SPECS[self.task.name]

    @property
    def dataset_options(self) -> dict[str, Any]:
        """The DataModule's options, with its defaults."""
        return get_default_options(self.datamodule_class) | self.dataset.options

    @property
    def test_area(self) -> int | None:
        return self.dataset_options.get("test_area")

    @property
    def components(self) -> dict[str, Any]:
        """The `_target_` sections that are present and that can affect the result."""
        sections = self.model_dump(include={"optimizer", "scheduler", "loss", "callbacks"})
        return {key: section for key, section in sections.items() if section}

    def describe_model(self) -> str:
        ablation = f" with ablation={','.join(self.ablation)}" if self.ablation else ""
        return f"model={self.model.name}{ablation}"
