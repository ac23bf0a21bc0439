"""Generated rooms with the classes of S3DIS, for semantic segmentation."""

from collections.abc import Callable, Iterator

import numpy as np

from octant_cnn.data.s3dis.classes import CLASS_NAMES
from octant_cnn.data.scenes import SceneDataset
from octant_cnn.data.synthetic.surfaces import Box, Cone, Surface, build_legs
from octant_cnn.errors import InputError
from octant_cnn.preprocessing.scene import Scene

AREAS = range(1, 7)
NOISE = 0.004  # metres
OBJECT_TINT, POINT_TINT = 18, 8  # deviations of colour, from 0 to 255
# Several classes share a colour, so that colour alone does not tell them apart.
PLASTER, WOOD, FABRIC = (200, 195, 185), (150, 110, 70), (75, 85, 120)
COLORS = {
    **dict.fromkeys(["ceiling", "wall", "beam", "column"], PLASTER),
    **dict.fromkeys(["door", "table", "bookcase"], WOOD),
    **dict.fromkeys(["chair", "sofa"], FABRIC),
    "floor": (130, 120, 105),
    "window": (140, 180, 215),
    "board": (235, 240, 240),
}

Piece = tuple[str, np.ndarray]  # the class of an object, and its (N, 3) points


def generate_rooms(rooms_per_area: int, density: float, seed: int) -> SceneDataset:
    """Six areas of furnished rooms, with `density` points on a square metre of surface."""
    if rooms_per_area < 1 or not density >= 1 or seed < 0:
        raise InputError(
            "demo rooms need rooms_per_area and density of at least 1 and a seed of at least 0, "
            f"got {rooms_per_area}, {density} and {seed}"
        )
    areas = {
        area: [
            _Room(density, np.random.default_rng([seed, area, room])).scan(
                f"Area_{area}/room_{room}"
            )
            for room in range(1, rooms_per_area + 1)
        ]
        for area in AREAS
    }
    rooms = [room for scenes in areas.values() for room in scenes]
    return SceneDataset(
        f"Generated demo rooms: {len(rooms)} rooms, {sum(map(len, rooms)):,} points",
        list(CLASS_NAMES),
        areas,
    )


# Furniture stands on z = 0 around the origin, with its back towards -y.


def _build_table(rng: np.random.Generator) -> list[Surface]:
    width, depth, height = rng.uniform(0.9, 1.3), rng.uniform(0.6, 0.8), rng.uniform(0.7, 0.78)
    top = Box((0, 0, height), (width, depth, 0.04))
    return [top, *build_legs(width - 0.1, depth - 0.1, height, 0.03)]


def _build_chair(rng: np.random.Generator) -> list[Surface]:
    width, back = rng.uniform(0.4, 0.5), rng.uniform(0.35, 0.5)
    return [
        Box((0, 0, 0.45), (width, width, 0.05)),
        Box((0, -width / 2, 0.45 + back / 2), (width, 0.04, back)),
        *build_legs(width - 0.05, width - 0.05, 0.45, 0.02),
    ]


def _build_sofa(rng: np.random.Generator) -> list[Surface]:
    width = rng.uniform(1.1, 1.5)
    arms = [Box((side * (width / 2 + 0.07), 0, 0.3), (0.14, 0.7, 0.6)) for side in (-1, 1)]
    return [Box((0, 0, 0.2), (width, 0.7, 0.4)), Box((0, -0.27, 0.62), (width, 0.16, 0.44)), *arms]


def _build_bookcase(rng: np.random.Generator) -> list[Surface]:
    width, height = rng.uniform(0.7, 1.3), rng.uniform(1.3, 2)
    sides = [Box((side * width / 2, 0, height / 2), (0, 0.32, height)) for side in (-1, 1)]
    shelves = [Box((0, 0, z), (width, 0.32, 0)) for z in np.linspace(0.08, height, 5)]
    return [Box((0, -0.16, height / 2), (width, 0, height)), *sides, *shelves]


def _build_clutter(rng: np.random.Generator) -> list[Surface]:
    width, depth, height = rng.uniform(0.15, 0.35, 3)
    if rng.random() < 0.5:
        return [Cone((0, 0, height / 2), height, width / 2, depth / 2)]
    return [Box((0, 0, height / 2), (width, depth, height))]


def _rotate_about_z(xyz: np.ndarray, angle: float) -> np.ndarray:
    cos, sin = np.cos(angle), np.sin(angle)
    return xyz @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])


class _Room:
    """A room around the origin: something on each wall, and a table with chairs in the middle."""

    def __init__(self, density: float, rng: np.random.Generator) -> None:
        self.density = density
        self.rng = rng
        self.size = rng.uniform(3, 5, 2)
        self.height = rng.uniform(2.5, 3)

    def scan(self, name: str) -> Scene:
        rng = self.rng
        pieces = [*self._sample_shell(), *self._sample_table_and_chairs()]
        walls: list[Callable[[float], Iterator[Piece]]] = [
            self._sample_door_wall,
            self._sample_window_wall,
            self._sample_board_wall,
            self._sample_bookcase_wall,
        ]
        for side, furnish in zip(rng.permutation(4), walls, strict=True):
            length, distance = self.size[side % 2], self.size[1 - side % 2] / 2
            for kind, xyz in furnish(length):
                pieces.append((kind, _rotate_about_z(xyz - (0, distance, 0), side * np.pi / 2)))

        counts = [len(xyz) for _, xyz in pieces]
        tones = [
            rng.normal(COLORS[kind], OBJECT_TINT) if kind in COLORS else rng.uniform(30, 230, 3)
            for kind, _ in pieces
        ]
        xyz = np.concatenate([xyz for _, xyz in pieces]) + rng.normal(0, NOISE, (sum(counts), 3))
        colors = rng.normal(np.repeat(tones, counts, axis=0) * rng.uniform(0.8, 1.1), POINT_TINT)
        labels = np.repeat([CLASS_NAMES.index(kind) for kind, _ in pieces], counts)
        order = rng.permutation(len(xyz))
        colors = colors.clip(0, 255).astype(np.uint8)
        return Scene.from_points(name, xyz[order], colors[order], labels[order].astype(np.uint8))[0]

    def _sample_surfaces(self, *surfaces: Surface) -> np.ndarray:
        counts = self.rng.poisson([surface.area * self.density for surface in surfaces])
        return np.concatenate(
            [s.sample(n, self.rng) for s, n in zip(surfaces, counts, strict=True)]
        )

    def _sample_shell(self) -> Iterator[Piece]:
        width, depth = self.size
        yield "floor", self._sample_surfaces(Box((0, 0, 0), (width, depth, 0)))
        yield "ceiling", self._sample_surfaces(Box((0, 0, self.height), (width, depth, 0)))
        y = self.rng.uniform(-0.3, 0.3) * depth
        yield "beam", self._sample_surfaces(Box((0, y, self.height - 0.15), (width, 0.25, 0.3)))

    def _sample_table_and_chairs(self) -> Iterator[Piece]:
        rng = self.rng
        group = [
            ("table", self._sample_surfaces(*_build_table(rng))),
            (
                "clutter",
                self._sample_surfaces(*_build_clutter(rng))
                + np.array([rng.uniform(-0.3, 0.3), 0, 0.8]),
            ),
        ]
        for angle in (0, np.pi)[: rng.integers(1, 3)]:
            chair = _rotate_about_z(self._sample_surfaces(*_build_chair(rng)), rng.normal(0, 0.3))
            group.append(
                ("chair", _rotate_about_z(chair - (rng.uniform(-0.2, 0.2), 0.5, 0), angle))
            )
        angle = rng.uniform(0, np.pi)
        offset = np.array([*rng.uniform(-0.4, 0.4, 2) * (self.size - 3), 0])
        return ((kind, _rotate_about_z(xyz, angle) + offset) for kind, xyz in group)

    # A wall runs along x at y = 0, with the room towards +y.

    def _sample_wall(
        self, length: float, fitting: tuple[str, Box] | None = None
    ) -> Iterator[Piece]:
        """The wall, with a hole where a door, window or board covers it."""
        xyz = self._sample_surfaces(Box((0, 0, self.height / 2), (length, 0, self.height)))
        if fitting:
            kind, panel = fitting
            outside = np.abs(xyz - panel.center) > np.divide(panel.size, 2)
            xyz = xyz[outside[:, 0] | outside[:, 2]]
            yield kind, self._sample_surfaces(panel)
        yield "wall", xyz

    def _sample_wall_position(self, length: float) -> float:
        """A position for something up to 1.8 m wide, clear of the corners."""
        return self.rng.uniform(-1, 1) * (length / 2 - 1.3)

    def _sample_door_wall(self, length: float) -> Iterator[Piece]:
        door = Box((self._sample_wall_position(length), -0.06, 1.03), (0.9, 0, 2.06))
        yield from self._sample_wall(length, ("door", door))
        column = Box((length / 2 - 0.2, 0.2, self.height / 2), (0.4, 0.4, self.height))
        yield "column", self._sample_surfaces(column)

    def _sample_window_wall(self, length: float) -> Iterator[Piece]:
        size = (self.rng.uniform(1, 1.8), 0, self.rng.uniform(0.9, 1.3))
        yield from self._sample_wall(
            length, ("window", Box((self._sample_wall_position(length), -0.1, 1.6), size))
        )
        yield (
            "sofa",
            self._sample_surfaces(*_build_sofa(self.rng))
            + np.array([self._sample_wall_position(length), 0.4, 0]),
        )

    def _sample_board_wall(self, length: float) -> Iterator[Piece]:
        size = (self.rng.uniform(1, 1.8), 0, self.rng.uniform(0.8, 1.1))
        yield from self._sample_wall(
            length, ("board", Box((self._sample_wall_position(length), 0.03, 1.5), size))
        )
        yield (
            "clutter",
            self._sample_surfaces(*_build_clutter(self.rng))
            + np.array([self._sample_wall_position(length), 0.3, 0]),
        )

    def _sample_bookcase_wall(self, length: float) -> Iterator[Piece]:
        yield from self._sample_wall(length)
        position = np.array([self._sample_wall_position(length), 0.2, 0])
        yield "bookcase", self._sample_surfaces(*_build_bookcase(self.rng)) + position
