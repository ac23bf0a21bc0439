"""The JSON files of a run directory."""

from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    RootModel,
    field_validator,
    model_validator,
)

from octant_cnn.io.atomic import write_json
from octant_cnn.task_specs import TaskName
from octant_cnn.validation import translate_validation_errors

FORMAT_VERSION = 1
CONFIG_FILE = "config.yaml"

SortedNames = Annotated[list[str], AfterValidator(sorted)]


class JsonFile(BaseModel):
    """A file with a fixed name in a run directory."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)
    file_name: ClassVar[str]

    @classmethod
    def read(cls, run_directory: Path) -> Self:
        path = run_directory / cls.file_name
        with translate_validation_errors(str(path)):
            return cls.model_validate_json(path.read_bytes(), strict=True)

    def write(self, run_directory: Path) -> None:
        write_json(run_directory / self.file_name, self.model_dump(mode="json"))


class _Versioned(JsonFile):
    format_version: int = FORMAT_VERSION

    @field_validator("format_version")
    @classmethod
    def _reject_newer_version(cls, version: int) -> int:
        if version > FORMAT_VERSION:
            raise ValueError(f"newer than this release reads ({FORMAT_VERSION})")
        return version


class RunRecord(_Versioned):
    """What a run is. Written at its start, and again with `seconds` at its end."""

    file_name = "run.json"

    id: str
    """A hash of the data and of every setting that affects the result."""
    training_id: str
    """The same without the settings of testing: runs that share it share their weights."""
    series_id: str
    """`id` without seed and fold. Only runs that share it are averaged."""
    task: TaskName
    model: str
    ablation: SortedNames
    recipe: str
    budget: str
    seed: int
    test_area: int | None = None
    dataset: str
    data_description: str
    data_fingerprint: str
    overrides: SortedNames
    """`key=value` for each other setting that affects the result."""
    epochs: NonNegativeInt
    best_epoch: NonNegativeInt | None = None
    """The epoch that `checkpoint_metric` chose. Without that, the weights are the last epoch's."""
    parameters: NonNegativeInt
    flops: NonNegativeInt | None = None
    """Twice the multiply-adds of one pass over one training sample."""
    code_fingerprints: list[str] = []
    """A hash of each version of the code that worked on the run, in order. Empty if unrecorded."""
    commit: str | None = None
    versions: dict[str, str]
    hardware: str
    seconds: NonNegativeFloat | None = None


class ComplexityRecord(_Versioned):
    """The cost of one full-size semantic network on one cloud: a row of Table 11."""

    file_name = "complexity.json"

    model: str
    parameters: NonNegativeInt
    flops: NonNegativeInt
    """Twice the multiply-adds."""
    points: NonNegativeInt
    latency_ms: NonNegativeFloat
    memory_mb: NonNegativeFloat
    code_fingerprints: list[str] = []
    """As in `RunRecord`."""
    hardware: str
    commit: str | None = None


class EvaluationRecord(JsonFile):
    """What `octant-eval` has tested."""

    file_name = "evaluation.json"

    id: str
    checkpoint: str
    data_description: str
    code_fingerprints: list[str] = []


class Confusion(JsonFile):
    """Counts of test shapes or points. Rows are targets, and columns are predictions."""

    file_name = "confusion.json"

    class_names: Annotated[list[str], Field(min_length=1)]
    matrix: list[list[Annotated[int, Field(ge=0, lt=2**53)]]]

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        class_count = len(self.class_names)
        if len(set(self.class_names)) != class_count:
            raise ValueError("class_names contains a duplicate")
        if [len(row) for row in self.matrix] != [class_count] * class_count:
            raise ValueError(
                f"expected a {class_count} x {class_count} matrix for {class_count} classes"
            )
        return self


class Metrics(JsonFile, RootModel[dict[str, float]]):
    """A run's metrics, such as `test/oa`. Written last, so it marks a finished run."""

    file_name: ClassVar[str] = "metrics.json"
