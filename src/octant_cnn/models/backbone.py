"""The interface between a backbone and the heads."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from octant_cnn.validation import Config

Widths = Annotated[list[PositiveInt], Field(min_length=1)]
TNetWidths = Annotated[list[PositiveInt], Field(min_length=4)]


class Level(NamedTuple):
    """Features at (B, N, 3) `xyz`, as (B, N, C) parts. A global level has no `xyz`, and N = 1."""

    xyz: Tensor | None
    features: list[Tensor]


class Encoding(NamedTuple):
    """The output of a backbone."""

    levels: list[Level]  # from the input's points to the coarsest
    penalty: Tensor | float = 0.0  # a term for the training loss


class Backbone(nn.Module):
    """An encoder: (B, N, 3) `xyz` and (B, N, channels) `features` or None -> `Encoding`.

    The constructor takes `channels`, the number of input features, and then keyword arguments. It
    sets `widths`: for each level, the channel count of each part of its features.
    """

    widths: list[list[int]]

    def refiner(self, level: int, width: int) -> nn.Module | None:
        """A new module for the decoder to call on `(xyz, features)` once it has reached `level`."""
        return None


class Stage(Config):
    """Layer widths, then a ball query around `points` centres, or else a global maximum."""

    widths: Widths
    points: PositiveInt | None = None
    radius: PositiveFloat = 0.0
    neighbors: PositiveInt = 0

    @model_validator(mode="after")
    def _check_ball_fields(self) -> Self:
        if len({self.points is None, not self.radius, not self.neighbors}) > 1:
            raise ValueError("points, radius and neighbors must be set together")
        return self


def compute_offset_gains(stages: Sequence[Stage], gain: float | None) -> list[float]:
    """Each stage's factor on its offsets: `gain` over its radius, or 1 if `gain` is None."""
    if not stages or any(stage.points is None for stage in stages[:-1]):
        raise ValueError("expected at least one stage, with a global maximum in the last only")
    radii = [0.5]
    for stage in stages:
        radii.append(stage.radius or 2 * radii[-1])
    return [gain / radius if gain else 1.0 for radius in radii[1:]]


def present(*tensors: Tensor | None) -> list[Tensor]:
    """The tensors that are not None."""
    return [tensor for tensor in tensors if tensor is not None]


def nonzero(*widths: int) -> list[int]:
    """The widths that are not 0."""
    return [width for width in widths if width]
