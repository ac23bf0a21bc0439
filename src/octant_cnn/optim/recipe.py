"""How a network is trained."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator

from octant_cnn.metadata import AugmentationConfig
from octant_cnn.models.architecture import Initialization
from octant_cnn.optim.schedulers import Schedule
from octant_cnn.validation import Config


class Recipe(Config):
    name: str
    optimizer: Literal["adamw", "muon"]
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat
    label_smoothing: float = Field(ge=0, lt=1)
    focal_gamma: NonNegativeFloat = 0.0
    """Multiplies each loss by `(1 - p) ** focal_gamma`, where p is the target's probability."""
    schedule: Schedule = Field(discriminator="kind")
    augment: AugmentationConfig
    # The models' YAML files read these.
    t_net: bool
    offset_gain: PositiveFloat | None
    center_frustums: bool = False
    # These take effect through the architecture, `dataset.train_on_val` and `test.voting`.
    dither: NonNegativeFloat = 0.0
    initialization: Initialization = "xavier"
    batch_norm_epsilon: PositiveFloat = 1e-5
    train_on_val: bool = True
    voting: bool = True

    @field_validator("optimizer", mode="before")
    @classmethod
    def _reject_sgd(cls, name: object) -> object:
        if name == "sgd":
            raise ValueError("expected adamw or muon; SGD is optimizer=sgd")
        return name
