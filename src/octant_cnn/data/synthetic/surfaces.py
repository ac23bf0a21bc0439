"""Simple surfaces that can be sampled evenly, from which the demo data is assembled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

Vector = Sequence[float]


@dataclass(frozen=True)
class Box:
    """The faces of an axis-aligned box. With one size of 0 it is a single rectangle."""

    center: Vector
    size: Vector

    @property
    def area(self) -> float:
        x, y, z = self.size
        return (x * y + y * z + z * x) * (2 if min(self.size) > 0 else 1)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        x, y, z = self.size
        face_choice = rng.random(count) * (y * z + z * x + x * y)
        normal = (face_choice >= y * z).astype(np.intp) + (face_choice >= y * z + z * x)
        unit = rng.random((count, 3)) - 0.5
        rows = np.arange(count)
        unit[rows, normal] = np.copysign(0.5, unit[rows, normal])
        return unit * self.size + self.center


@dataclass(frozen=True)
class Cone:
    """The side of a truncated cone along `axis`: also a cylinder, a disc or a ring."""

    center: Vector
    length: float
    low_radius: float
    high_radius: float
    axis: int = 2

    @property
    def area(self) -> float:
        slant = math.hypot(self.length, self.high_radius - self.low_radius)
        return math.pi * (self.low_radius + self.high_radius) * slant

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        low, high = self.low_radius, self.high_radius
        area_fraction, angle_fraction = rng.random((2, count))
        radius = np.sqrt(low**2 + area_fraction * (high**2 - low**2))
        along = area_fraction if math.isclose(low, high) else (radius - low) / (high - low)
        xyz = np.empty((count, 3))
        xyz[:, self.axis] = (along - 0.5) * self.length
        xyz[:, self.axis - 1] = radius * np.cos(math.tau * angle_fraction)
        xyz[:, self.axis - 2] = radius * np.sin(math.tau * angle_fraction)
        return xyz + self.center


Surface = Box | Cone


def build_legs(width: float, depth: float, height: float, radius: float) -> list[Surface]:
    """Four legs that stand on z = 0, at the corners of a rectangle around the origin."""
    corners = [(x, y) for x in (-width / 2, width / 2) for y in (-depth / 2, depth / 2)]
    return [Cone((x, y, height / 2), height, radius, radius) for x, y in corners]
