"""Generated objects with part labels, for classification and part segmentation.

The classes come in look-alike pairs whose proportions meet (chair and bench, table and stool,
lamp and goblet, airplane and rocket), and each shape is stretched at random, so some
shapes could belong to either class.
"""

from collections.abc import Callable

import numpy as np

from octant_cnn.data.shapes import ShapeDataset, Shapes, describe_shape_counts
from octant_cnn.data.synthetic.surfaces import Box, Cone, Surface, build_legs
from octant_cnn.errors import InputError
from octant_cnn.preprocessing.normalization import to_unit_sphere

Parts = dict[str, list[Surface]]

NOISE = 0.008
STRETCH = 0.1


def _build_seating(rng: np.random.Generator, width: float) -> Parts:
    depth, height, back = rng.uniform(0.4, 0.55), rng.uniform(0.35, 0.5), rng.uniform(0.25, 0.55)
    arms: list[Surface] = [
        Box((side * width / 2, 0, height + 0.12), (0.04, depth, 0.2)) for side in (-1, 1)
    ]
    return {
        "seat": [Box((0, 0, height), (width, depth, 0.04))],
        "back": [Box((0, depth / 2, height + back / 2), (width, 0.04, back))],
        "leg": build_legs(0.9 * width, 0.9 * depth, height, rng.uniform(0.02, 0.035)),
        "arm": arms if rng.random() < 0.4 else [],
    }


def _build_chair(rng: np.random.Generator) -> Parts:
    return _build_seating(rng, width=rng.uniform(0.4, 0.7))


def _build_bench(rng: np.random.Generator) -> Parts:
    return _build_seating(rng, width=rng.uniform(0.7, 1.6))


def _build_stand(rng: np.random.Generator, width: float) -> Parts:
    """A top at height 1, round on one foot or square on four legs."""
    shelf_height = rng.uniform(0.25, 0.55)
    top: Surface
    shelf: Surface
    if rng.random() < 0.35:
        top = Cone((0, 0, 1), 0, 0, width / 2)
        shelf = Cone((0, 0, shelf_height), 0, 0, width / 3)
        support: list[Surface] = [
            Cone((0, 0, 0.5), 1, 0.05, 0.05),
            Cone((0, 0, 0.03), 0.06, width / 4, 0.05),
        ]
    else:
        depth = width * rng.uniform(0.7, 1)
        top = Box((0, 0, 1), (width, depth, 0.05))
        shelf = Box((0, 0, shelf_height), (0.85 * width, 0.85 * depth, 0))
        support = build_legs(0.85 * width, 0.85 * depth, 1, rng.uniform(0.03, 0.05))
    return {"top": [top], "leg": support, "shelf": [shelf] if rng.random() < 0.4 else []}


def _build_table(rng: np.random.Generator) -> Parts:
    return _build_stand(rng, width=rng.uniform(0.85, 2))


def _build_stool(rng: np.random.Generator) -> Parts:
    return _build_stand(rng, width=rng.uniform(0.45, 0.9))


def _build_stemmed_object(rng: np.random.Generator, head: str, flare: float) -> Parts:
    """A foot, a stem and a head whose upper radius is `flare` times its lower one."""
    stem, height, radius = rng.uniform(0.3, 0.9), rng.uniform(0.25, 0.5), rng.uniform(0.15, 0.3)
    low = 2 * radius / (1 + flare)
    knob = Cone((0, 0, stem * rng.uniform(0.3, 0.6)), 0.1, 0.08, 0.06)
    return {
        "base": [Cone((0, 0, 0.025), 0.05, rng.uniform(0.12, 0.25), 0.025)],
        "stem": [Cone((0, 0, stem / 2), stem, 0.025, 0.025)],
        head: [Cone((0, 0, stem + height / 2), height, low, low * flare)],
        "knob": [knob] if rng.random() < 0.4 else [],
    }


def _build_lamp(rng: np.random.Generator) -> Parts:
    return _build_stemmed_object(rng, "shade", flare=rng.uniform(0.25, 0.95))


def _build_goblet(rng: np.random.Generator) -> Parts:
    return _build_stemmed_object(rng, "bowl", flare=rng.uniform(1, 3))


def _build_craft(rng: np.random.Generator, span: float) -> Parts:
    """A body of length 1 along x, its nose towards +x."""
    radius, nose, chord = rng.uniform(0.04, 0.08), rng.uniform(0.1, 0.25), rng.uniform(0.12, 0.25)
    wing, fin = rng.uniform(-0.2, 0.1), rng.uniform(0.08, 0.16)
    engines: list[Surface] = [
        Cone((wing, side * (radius + span / 5), -0.05), 0.2, 0.035, 0.035, axis=0)
        for side in (-1, 1)
    ]
    return {
        "body": [
            Cone((0, 0, 0), 1, radius, radius, axis=0),
            Cone((0.5 + nose / 2, 0, 0), nose, radius, 0, axis=0),
        ],
        "wing": [
            Box((wing, side * (radius + span / 4), 0), (chord, span / 2, 0)) for side in (-1, 1)
        ],
        "tail": [Box((-0.43, 0, radius + fin / 2), (0.14, 0.01, fin))],
        "engine": engines if rng.random() < 0.5 else [],
    }


def _build_airplane(rng: np.random.Generator) -> Parts:
    return _build_craft(rng, span=rng.uniform(0.5, 1.2))


def _build_rocket(rng: np.random.Generator) -> Parts:
    return _build_craft(rng, span=rng.uniform(0.15, 0.55))


CATEGORIES: dict[str, Callable[[np.random.Generator], Parts]] = {
    "airplane": _build_airplane,
    "bench": _build_bench,
    "chair": _build_chair,
    "goblet": _build_goblet,
    "lamp": _build_lamp,
    "rocket": _build_rocket,
    "stool": _build_stool,
    "table": _build_table,
}


def generate_shapes(train: int, test: int, point_count: int, seed: int) -> ShapeDataset:
    """`train` and `test` shapes of `point_count` points, cycling through the classes."""
    if min(train, test, point_count) < 1 or seed < 0:
        raise InputError(
            "demo shapes need train, test and point_count of at least 1 and a seed of at least 0, "
            f"got {train}, {test}, {point_count} and {seed}"
        )
    part_names: list[str] = []
    category_parts = []
    for category, build in CATEGORIES.items():
        names = [f"{category} {part}" for part in build(np.random.default_rng(0))]
        category_parts.append(list(range(len(part_names), len(part_names) + len(names))))
        part_names += names

    builders = list(CATEGORIES.values())

    def generate(count: int, rng: np.random.Generator) -> Shapes:
        categories = np.arange(count) % len(builders)
        shapes = [
            _sample_shape(builders[c](rng), category_parts[c], point_count, rng) for c in categories
        ]
        clouds, parts = zip(*shapes, strict=True)
        return Shapes.join(clouds, categories, parts)

    # A stream for each split, so that the test shapes stay the same whatever `train` is.
    train_rng, test_rng = np.random.default_rng(seed).spawn(2)
    splits = {"train": generate(train, train_rng), "test": generate(test, test_rng)}
    return ShapeDataset(
        f"Generated demo shapes: {len(CATEGORIES)} classes, {describe_shape_counts(splits)}",
        splits["train"],
        splits["test"],
        list(CATEGORIES),
        part_names=part_names,
        category_parts=category_parts,
    )


def _sample_shape(
    parts: Parts, labels: list[int], point_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    surfaces = [surface for part in parts.values() for surface in part]
    areas = np.array([surface.area for surface in surfaces])
    counts = rng.multinomial(point_count, areas / areas.sum())
    xyz = np.concatenate([s.sample(n, rng) for s, n in zip(surfaces, counts, strict=True)])
    xyz = xyz * rng.uniform(1 - STRETCH, 1 + STRETCH, 3) + rng.normal(0, NOISE, xyz.shape)
    point_labels = np.repeat(labels, [len(part) for part in parts.values()]).repeat(counts)
    order = rng.permutation(point_count)
    return to_unit_sphere(xyz[order]), point_labels[order]
