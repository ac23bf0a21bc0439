"""The paper's tables, read from `experiments/published`, and the runs that reproduce them."""

from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict

from octant_cnn.task_specs import TaskName

TABLE_NAMES = [f"table{number}" for number in range(1, 12)]

# A Decimal keeps the digits as printed.
PublishedValue = Annotated[
    Decimal | None, BeforeValidator(lambda text: None if text == "null" else text)
]


class _FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Column(_FrozenModel):
    label: str
    key: str
    ablation: str | None = None
    """Added to the row's ablations, in a table where each column is a separate run."""
    scale: float = 100
    digits: int = 1
    exact: bool = False
    """A count, which has no standard deviation."""

    @property
    def metric(self) -> str:
        """The key, made unique within its table."""
        return f"{self.key}@{self.ablation}" if self.ablation else self.key


class Row(_FrozenModel):
    label: str
    model: str | None = None
    ablation: list[str] = []
    quoted: bool = False
    """The paper took the row from another paper, and we do not run it."""
    values: list[PublishedValue] = []
    baseline: str | None = None
    """The label of the row that this row is compared with; by default the table's baseline."""


class Claim(_FrozenModel):
    """The statement that row `higher` has a greater value than row `lower`."""

    text: str
    higher: str
    lower: str
    column: str | None = None
    """The column's label; by default the table's compared column."""


class RunSpec(NamedTuple):
    task: TaskName
    model: str
    ablation: list[str]
    test_area: int | None


class PublishedTable(_FrozenModel):
    title: str
    task: TaskName
    data: str
    join: Literal["none", "folds", "turns", "complexity"] = "none"
    """How the runs of one seed make up a row."""
    folds: list[int] = []
    per_class: str | None = None
    """Metrics whose key has this prefix get a column, even if the paper has no such class."""
    baseline: str | None = None
    compared: str | None = None
    """The label of the column that is compared with the baseline; by default the first."""
    columns: list[Column]
    rows: list[Row]
    notes: list[str] = []
    claims: list[Claim] = []
    questions: list[Claim] = []
    """This project's own claims, which are reported and counted apart from the paper's."""

    def list_run_specs(self, row: Row) -> list[RunSpec]:
        """The runs that `row` needs for one seed."""
        if row.model is None:
            return []
        column_ablations = dict.fromkeys(column.ablation for column in self.columns)
        areas: list[int | None] = [*self.folds] or [None]
        return [
            RunSpec(
                self.task, row.model, sorted(filter(None, [*row.ablation, column_ablation])), area
            )
            for column_ablation in column_ablations
            for area in areas
        ]


def _get_published_directory() -> Path:
    package = Path(__file__).parents[1]
    packaged = package / "published"
    return packaged if packaged.is_dir() else package.parents[1] / "experiments" / "published"


@cache
def load_published_table(name: str) -> PublishedTable:
    text = (_get_published_directory() / f"{name}.yaml").read_text(encoding="utf-8")
    return PublishedTable.model_validate(yaml.load(text, yaml.BaseLoader))
