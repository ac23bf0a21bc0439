"""A dataset of generated spheres and cubes."""

from typing import Any

import numpy as np

from octant_cnn.data import ShapeDataModule, ShapeDataset, Shapes


class SolidsDataModule(ShapeDataModule):
    def __init__(self, shape_count: int = 64, **options: Any) -> None:
        super().__init__(**options)
        self.shape_count = shape_count

    def read(self) -> ShapeDataset:
        train, test = (generate_solids(self.shape_count, seed) for seed in (0, 1))
        return ShapeDataset("Spheres and cubes", train, test, ["sphere", "cube"])


def generate_solids(shape_count: int, seed: int) -> Shapes:
    xyz = np.random.default_rng(seed).normal(size=(shape_count, 1024, 3))
    xyz[0::2] /= np.linalg.norm(xyz[0::2], axis=2, keepdims=True)
    xyz[1::2] /= np.abs(xyz[1::2]).max(axis=2, keepdims=True)
    return Shapes.from_clouds(xyz, category=np.arange(shape_count) % 2)
