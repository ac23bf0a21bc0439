"""The disturbances of the robustness test, on an (N, 3 + C) shape in the unit sphere."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from octant_cnn.preprocessing.shapes import normalize_shape, remove_outliers, rotate_shape

_STRAY_FRACTION = 0.01

Generator = np.random.Generator
Corrupt = Callable[[np.ndarray, float, Sequence[str], Generator], np.ndarray]


def _sample_directions(count: int, rng: Generator) -> np.ndarray:
    directions = rng.normal(size=(count, 3))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def _add_jitter(shape: np.ndarray, deviation: float, _: object, rng: Generator) -> np.ndarray:
    return np.hstack([shape[:, :3] + rng.normal(0, deviation, (len(shape), 3)), shape[:, 3:]])


def _drop_points(shape: np.ndarray, percent: float, _: object, rng: Generator) -> np.ndarray:
    return shape[rng.permutation(len(shape))[int(len(shape) * percent / 100) :]]


def _crop(shape: np.ndarray, percent: float, _: object, rng: Generator) -> np.ndarray:
    depths = shape[:, :3] @ _sample_directions(1, rng)[0]
    return shape[depths >= np.percentile(depths, percent)]


def _add_outliers(shape: np.ndarray, max_radius: float, _: object, rng: Generator) -> np.ndarray:
    count = int(np.ceil(_STRAY_FRACTION * len(shape)))
    strays = shape[rng.integers(len(shape), size=count)]
    strays[:, :3] = _sample_directions(count, rng) * rng.uniform(0, max_radius, (count, 1))
    return rng.permutation(np.vstack([shape, strays]))


def _rotate(
    axis: np.ndarray, shape: np.ndarray, radians: float, channels: Sequence[str]
) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    return rotate_shape(shape, Rotation.from_rotvec(axis * radians).as_matrix(), channels)


def _tilt(shape: np.ndarray, degrees: float, channels: Sequence[str], rng: Generator) -> np.ndarray:
    angle = rng.uniform(0, 2 * np.pi)
    return _rotate(
        np.array([np.cos(angle), np.sin(angle), 0]), shape, np.radians(degrees), channels
    )


def _turn(shape: np.ndarray, degrees: float, channels: Sequence[str], rng: Generator) -> np.ndarray:
    return _rotate(np.eye(3)[2], shape, np.radians(rng.uniform(-degrees, degrees)), channels)


def _rotate_freely(
    shape: np.ndarray, degrees: float, channels: Sequence[str], rng: Generator
) -> np.ndarray:
    axis = _sample_directions(1, rng)[0]
    return _rotate(axis, shape, np.radians(rng.uniform(0, degrees)), channels)


class Corruption(NamedTuple):
    title: str
    """With the meaning of a strength."""
    strengths: tuple[float, ...]
    corrupt: Corrupt
    is_filtered: bool = True

    def apply(
        self, shape: np.ndarray, strength: float, channels: Sequence[str], rng: Generator
    ) -> np.ndarray:
        """The corrupted shape, filtered and scaled as prediction would a file of its points."""
        shape = self.corrupt(shape, strength, channels, rng)
        return normalize_shape(remove_outliers(shape) if self.is_filtered else shape)


CORRUPTIONS = {
    "none": Corruption("Clean", (0,), lambda shape, *_: shape),
    "jitter": Corruption("Jitter, standard deviation", (0.01, 0.02, 0.05), _add_jitter),
    "dropout": Corruption("Dropped points, %", (50, 75, 90), _drop_points),
    "crop": Corruption("Cut off by a plane, %", (10, 25, 50), _crop),
    "outliers": Corruption("1% outliers, within radii", (1.5, 3, 10), _add_outliers),
    "unfiltered": Corruption("The same, unfiltered", (1.5, 3, 10), _add_outliers, False),
    "tilt": Corruption("Tilt, degrees", (3, 5, 15), _tilt),
    "yaw": Corruption("Yaw, up to degrees", (180,), _turn),
    "rotation": Corruption("Free rotation, up to degrees", (30, 90, 180), _rotate_freely),
}


def list_cases() -> list[tuple[str, float]]:
    """The name and the strength of each row of the robustness table."""
    return [(name, s) for name, corruption in CORRUPTIONS.items() for s in corruption.strengths]


def format_case(name: str, strength: float) -> str:
    """The end of the case's metric key, such as `jitter/0.01`."""
    return f"{name}/{strength:g}"
