"""The description of a model that `model.pt` and a task's hyperparameters hold."""

from typing import Self

from pydantic import Field, model_validator

from octant_cnn.metadata import DataSchema, DatasetConfig, Preprocessing
from octant_cnn.models.architecture import Architecture


class ModelCard(DataSchema):
    """Everything in a `model.pt` but the weights."""

    architecture: Architecture
    preprocessing: Preprocessing
    dataset: DatasetConfig
    """The data it was tested on, and that `octant-eval` takes by default."""
    turn_degrees: float = Field(0.0, description="by which test shapes were rotated")
    trained_on: str
    las_classification: bool = False
    """Whether `octant-predict` fills LAS's classification field unless it is told not to."""

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        network = self.architecture
        if (len(self.class_names), len(self.category_names)) != (
            network.classes,
            network.categories,
        ):
            raise ValueError("its class or category names do not fit its architecture")
        if network.task_spec.is_partitioned != (self.preprocessing.blocking is not None):
            raise ValueError("its preprocessing does not fit its task")
        blocking = self.preprocessing.blocking
        if network.is_unet != (blocking is not None and blocking.kind == "voxels"):
            raise ValueError("its preprocessing does not fit its architecture")
        return self
