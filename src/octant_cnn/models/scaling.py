"""Scaling any backbone's hyperparameters to a budget, by the suffixes of their keys."""

from dataclasses import dataclass
from typing import Any

_MIN_POINTS = 4


@dataclass(frozen=True)
class Scaling:
    """Factors for `widths`, `points`, `radius` and `dropout`, and for keys with those suffixes."""

    width: float
    width_range: tuple[int, int] | None
    points: float
    radius: float
    dropout: float

    def apply(self, value: Any, key: str = "") -> Any:
        """A scaled copy of the nested `value`, which is stored under `key`."""
        if isinstance(value, dict):
            return {name: self.apply(child, name) for name, child in value.items()}
        if isinstance(value, list):
            return [self.apply(child, key) for child in value]
        # Anything but a positive number is left for the constructor to accept or reject.
        if not isinstance(value, int | float) or value <= 0:
            return value
        if key.endswith("widths"):
            width = max(1, round(value * self.width))
            return sorted([width, *self.width_range])[1] if self.width_range else width
        if key.endswith("points"):
            return max(round(value * self.points), min(value, _MIN_POINTS))
        if key.endswith("radius"):
            return float(f"{value * self.radius:.4g}")
        if key.endswith("dropout"):
            return value * self.dropout
        return value
