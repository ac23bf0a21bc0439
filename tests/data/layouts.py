"""Small generated datasets, written in the layout of each release.

Each `write_*` function fills `folder` and returns what it wrote, with z up, by split or by room.
"""

import json
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from octant_cnn.data.synthetic.rooms import generate_rooms
from octant_cnn.preprocessing.scene import Scene

MODELNET_CLASSES = ["bed", "night_stand", "vase"]
# Name, synset, category, first part and number of parts, as in the official release.
PART_CATEGORIES = [
    ("Airplane", "02691156", 0, 0, 4),
    ("Mug", "03797390", 11, 36, 2),
    ("Table", "04379243", 15, 47, 3),
]
# A unit cube; corner i lies at the bits of i.
CUBE_CORNERS = np.array([[i >> 2 & 1, i >> 1 & 1, i & 1] for i in range(8)], float)
CUBE_SIDES = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]


class Shape(NamedTuple):
    xyz: np.ndarray
    category: int
    parts: np.ndarray | None = None


Splits = dict[str, list[Shape]]


def write_lines(path: Path, lines) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))


def write_table(path: Path, table, fmt="%.6f", delimiter=" ") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, table, fmt=fmt, delimiter=delimiter)


def write_hdf5(path: Path, **arrays) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(arrays)


def edit_hdf5(path: Path, name: str, change) -> None:
    """Replace the array `name` by `change(array)`."""
    with h5py.File(path, "r+") as file:
        array = change(file[name][()])
        del file[name]
        file[name] = array


def replace_line(path: Path, number: int, line: bytes) -> None:
    lines = path.read_bytes().split(b"\n")
    lines[number - 1] = line
    path.write_bytes(b"\n".join(lines))


def format_off_box(size, header="OFF\n") -> str:
    triangles = [t for a, b, c, d in CUBE_SIDES for t in ((a, b, c), (a, c, d))]
    lines = [f"{header}8 12 0", *(" ".join(map(str, row)) for row in CUBE_CORNERS * size)]
    return "\n".join([*lines, *(f"3 {a} {b} {c}" for a, b, c in triangles)]) + "\n"


def _to_y_up(xyz: np.ndarray) -> np.ndarray:
    return xyz[..., [0, 2, 1]] * (1, 1, -1)


def _get_box_size(kind: int) -> np.ndarray:
    """Each of three kinds is longest along its own axis."""
    return 1 + 2 * np.eye(3)[kind]


def _generate_cloud(kind: int, points: int, rng) -> np.ndarray:
    return (rng.random((points, 3)) * _get_box_size(kind)).round(4)


def _generate_modelnet_splits(train: int, test: int, points: int) -> Splits:
    rng = np.random.default_rng(0)
    return {
        split: [Shape(_generate_cloud(i % 3, points, rng), i % 3) for i in range(count)]
        for split, count in {"train": train, "test": test}.items()
    }


def write_modelnet_hdf5(directory: Path, train=6, test=3, points=64) -> Splits:
    splits = _generate_modelnet_splits(train, test, points)
    write_lines(directory / "shape_names.txt", MODELNET_CLASSES)
    for split, shapes in splits.items():
        files = {
            f"ply_data_{split}{number}.h5": shapes[start : start + 4]
            for number, start in enumerate(range(0, len(shapes), 4))
        }
        for name, batch in files.items():
            data = _to_y_up(np.stack([shape.xyz for shape in batch])).astype(np.float32)
            write_hdf5(directory / name, data=data, label=np.uint8([[s.category] for s in batch]))
        listed = [f"data/modelnet40_ply_hdf5_2048/{name}" for name in files]
        write_lines(directory / f"{split}_files.txt", listed)
    return splits


def write_modelnet_resampled(directory: Path, train=6, test=3, points=64) -> Splits:
    splits = _generate_modelnet_splits(train, test, points)
    write_lines(directory / "modelnet40_shape_names.txt", MODELNET_CLASSES)
    for split, first in ("train", 1), ("test", train + 1):
        listed = []
        for number, shape in enumerate(splits[split], first):
            name = MODELNET_CLASSES[shape.category]
            listed.append(f"{name}_{number:04}")
            table = np.hstack([_to_y_up(shape.xyz), np.tile([0, 1, 0], (points, 1))])
            write_table(directory / name / f"{listed[-1]}.txt", table, delimiter=",")
        write_lines(directory / f"modelnet40_{split}.txt", listed)
    return splits


def write_modelnet_off(directory: Path, train=6, test=3) -> Splits:
    """Boxes, every other one with its counts joined to `OFF`. Returns their corners."""
    splits: Splits = {"train": [], "test": []}
    for number in range(train + test):
        split, kind = "train" if number < train else "test", number % 3
        name = MODELNET_CLASSES[kind]
        mesh = format_off_box(_get_box_size(kind), header="OFF" if number % 2 else "OFF\n")
        write_lines(directory / name / split / f"{name}_{number + 1:04}.off", mesh.splitlines())
        splits[split].append(Shape(CUBE_CORNERS * _get_box_size(kind), kind))
    return splits


def _generate_part_splits(counts: dict[str, int], points: int, ragged: bool) -> Splits:
    """Shapes whose parts are layers, from the bottom up."""
    rng = np.random.default_rng(0)
    splits: Splits = {split: [] for split in counts}
    for split, count in counts.items():
        for i in range(count):
            _, _, category, first, parts = PART_CATEGORIES[i % 3]
            xyz = _generate_cloud(i % 3, points + ragged * i, rng)
            layer = (xyz[:, 2] / (xyz[:, 2].max() + 1e-6) * parts).astype(int)
            splits[split].append(Shape(xyz, category, first + layer))
    return splits


def write_shapenetpart_hdf5(directory: Path, train=6, val=3, test=4, points=64) -> Splits:
    splits = _generate_part_splits({"train": train, "val": val, "test": test}, points, ragged=False)
    write_lines(
        directory / "all_object_categories.txt", [f"{c[0]}\t{c[1]}" for c in PART_CATEGORIES]
    )
    for split, shapes in splits.items():
        write_hdf5(
            directory / f"ply_data_{split}0.h5",
            data=_to_y_up(np.stack([shape.xyz for shape in shapes])).astype(np.float32),
            label=np.uint8([[i % 3] for i in range(len(shapes))]),
            pid=np.uint8([shape.parts for shape in shapes]),
        )
        write_lines(directory / f"{split}_hdf5_file_list.txt", [f"ply_data_{split}0.h5"])
    return splits


def write_shapenetpart_text(
    directory: Path, normals: bool, train=6, val=3, test=4, points=64
) -> Splits:
    """Shapes differ in size, and every id occurs in several categories."""
    splits = _generate_part_splits({"train": train, "val": val, "test": test}, points, ragged=True)
    write_lines(
        directory / "synsetoffset2category.txt", [f"{c[0]}\t{c[1]}" for c in PART_CATEGORIES]
    )
    for split, shapes in splits.items():
        listed = []
        for i, (xyz, _, parts) in enumerate(shapes):
            _, synset, _, first, _ = PART_CATEGORIES[i % 3]
            name = f"{split}{i // 3}"
            listed.append(f"shape_data/{synset}/{name}")
            if normals:
                table = np.column_stack([_to_y_up(xyz), np.tile([0, 1, 0], (len(xyz), 1)), parts])
                write_table(directory / synset / f"{name}.txt", table)
            else:
                write_table(directory / synset / "points" / f"{name}.pts", _to_y_up(xyz))
                write_lines(directory / synset / "points_label" / f"{name}.seg", parts - first + 1)
        listing = directory / "train_test_split" / f"shuffled_{split}_file_list.json"
        write_lines(listing, [json.dumps(listed)])
    return splits


def write_s3dis_rooms(directory: Path, rooms_per_area=1, density=20.0, seed=0) -> dict[str, Scene]:
    """The demo rooms, in six areas, moved away from the origin and rounded to millimetres."""
    dataset = generate_rooms(rooms_per_area, density, seed)
    rooms = {room.name: room for scenes in dataset.areas.values() for room in scenes}
    for name, room in rooms.items():
        table = np.hstack([room.xyz + np.array([-20.0, 35.0, 1.0]), room.channels])
        for label in np.unique(room.labels):
            path = directory / name / "Annotations" / f"{dataset.class_names[label]}_1.txt"
            write_table(path, table[room.labels == label], fmt="%.3f %.3f %.3f %d %d %d")
    return rooms


def write_s3dis_blocks(directory: Path, blocks=24, points=64) -> tuple[np.ndarray, ...]:
    """Channels, labels and areas, in files of two blocks. A label follows its point's height."""
    channels = np.random.default_rng(0).random((blocks, points, 9), np.float32)
    channels[..., :2] -= 0.5
    labels = (channels[..., 2] * 13).astype(np.uint8)
    area = 1 + np.arange(blocks) * 6 // blocks
    for number, start in enumerate(range(0, blocks, 2)):
        rows = slice(start, start + 2)
        write_hdf5(directory / f"ply_data_all_{number}.h5", data=channels[rows], label=labels[rows])
    write_lines(directory / "room_filelist.txt", [f"Area_{number}_office_1" for number in area])
    return channels, labels, area
