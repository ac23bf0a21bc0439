"""The raw rooms of S3DIS, converted once into memory-mapped arrays."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from octant_cnn.data.parallel import map_in_parallel
from octant_cnn.data.releases import describe_release, glob_visible
from octant_cnn.data.s3dis.classes import CLASS_NAMES
from octant_cnn.data.scenes import SceneDataset, get_or_build_scenes
from octant_cnn.errors import InputError
from octant_cnn.io.table import locate_row, read_table
from octant_cnn.preprocessing.scene import Scene

LABELS = {name: label for label, name in enumerate(CLASS_NAMES)}
LABELS["stairs"] = LABELS["clutter"]
OFFICIAL_ROOMS = {1: 44, 2: 40, 3: 23, 4: 49, 5: 68, 6: 48}
OFFICIAL_MILLIONS = range(272, 275)  # of points; the original and aligned versions differ a little

Room = tuple[str, list[Path]]  # "Area_1/office_2" and the files of its objects


def load_rooms(directory: Path) -> SceneDataset:
    rooms = _list_rooms(directory)
    sources = [path for _, paths in rooms for path in paths]
    scenes, fingerprint = get_or_build_scenes(
        "s3dis", str(directory), sources, _convert_rooms(rooms)
    )
    areas: dict[int, list[Scene]] = {}
    point_count = sum(map(len, scenes))
    for scene in scenes:
        area = int(scene.name.removeprefix("Area_").partition("/")[0])
        areas.setdefault(area, []).append(scene)

    room_counts = {area: len(area_rooms) for area, area_rooms in areas.items()}
    is_official = room_counts == OFFICIAL_ROOMS and point_count // 10**6 in OFFICIAL_MILLIONS
    release = "aligned raw" if "aligned" in directory.name.lower() else "raw"
    contents = f"{len(scenes)} rooms, {point_count:,} points"
    description = describe_release("S3DIS", release, contents, is_official)
    return SceneDataset(description, list(CLASS_NAMES), areas, fingerprint)


def _list_rooms(directory: Path) -> list[Room]:
    rooms = []
    for area in sorted(glob_visible(directory, "Area_[0-9]/")):
        room_directories = sorted(glob_visible(area, "*/"), key=lambda path: path.name)
        if not room_directories:
            raise InputError(f"{area}: has no rooms")
        for room in room_directories:
            # By name, since paths sort differently on Windows.
            paths = sorted(glob_visible(room / "Annotations", "*.txt"), key=lambda path: path.name)
            if not paths:
                raise InputError(f"{room}: has no annotations; expected Annotations/<class>_1.txt")
            rooms.append((f"{area.name}/{room.name}", paths))
    return rooms


def _parse_label(path: Path) -> int:
    name = path.stem.partition("_")[0]
    if name not in LABELS:
        raise InputError(f"{path}: unknown class '{name}'; expected one of {', '.join(LABELS)}")
    return LABELS[name]


def _convert_rooms(rooms: list[Room]) -> Iterator[Scene]:
    for _, paths in rooms:  # a misnamed file should not wait for minutes of reading
        for path in paths:
            _parse_label(path)
    yield from map_in_parallel(_read_room, rooms, "Converting S3DIS rooms")


def _read_room(room: Room) -> Scene:
    name, paths = room
    xyz, colors, labels = map(np.concatenate, zip(*map(_read_object, paths), strict=True))
    return Scene.from_points(name, xyz, colors, labels)[0]


def _read_object(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    table = read_table(path, column_count=6)
    colors = np.rint(table[:, 3:])
    if colors.min() < 0 or colors.max() > 255:
        row = int(((colors < 0) | (colors > 255)).any(axis=1).argmax())
        raise InputError(
            f"{locate_row(path, row)}: colour {colors[row].tolist()} is outside 0 to 255"
        )
    labels = np.full(len(table), _parse_label(path), np.uint8)
    return table[:, :3].copy(), colors.astype(np.uint8), labels
