"""OFF meshes, and points sampled from the surface of a mesh."""

import io
import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from octant_cnn.errors import InputError
from octant_cnn.io.text import read_text

if TYPE_CHECKING:
    from trimesh import Trimesh


def sample_off(path: Path, point_count: int, seed: int = 0) -> np.ndarray:
    """(point_count, 3) float64 coordinates, uniform over the area and in random order."""
    return sample_surface(path, read_off(path), point_count, seed)[0]


def sample_surface(
    path: Path, mesh: "Trimesh", point_count: int, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """(point_count, 3) coordinates on the mesh read from `path`, and each one's face index."""
    import trimesh

    if not len(mesh.faces):
        raise InputError(f"{path}: has no faces to sample")
    finite = np.isfinite(mesh.vertices).all(axis=1)
    if not finite.all():
        raise InputError(f"{path}: NaN or infinite coordinates in vertex {finite.argmin()}")
    if np.any((mesh.faces < 0) | (mesh.faces >= len(mesh.vertices))):
        format_name = path.suffix[1:].upper()
        raise InputError(
            f"{path}: is not a valid {format_name} mesh (a face names a missing vertex)"
        )
    if not mesh.area > 0:
        raise InputError(f"{path}: has faces, but none with an area")
    xyz, faces = trimesh.sample.sample_surface(mesh, point_count, seed=seed)[:2]
    return np.asarray(xyz), np.asarray(faces)


def read_mesh_text(path: Path) -> str:
    """The text of an OFF or OBJ file without its comments, which may be in any encoding."""
    return re.sub("#.*", "", read_text(path, errors="replace"))


def read_off(path: Path) -> "Trimesh":
    """The mesh in an OFF file, with its vertices in file order."""
    import trimesh

    text = read_mesh_text(path)
    # ModelNet joins the counts to the keyword in many files.
    header = re.match(r"\s*C?OFF\s*(\d+)\s+(\d+).*", text)
    if not header:
        raise InputError(f"{path}: is not an OFF mesh; expected 'OFF' and the counts at its start")
    # trimesh would accept a file that stops among the faces.
    expected_count = int(header[1]) + int(header[2])
    lines = [line for line in text[header.end() :].splitlines() if line.strip()]
    if len(lines) < expected_count:
        raise InputError(
            f"{path}: is truncated, with {len(lines)} of {expected_count} vertices and faces"
        )
    if int(header[2]) and len(lines[expected_count - 1].split()) < 4:
        raise InputError(f"{path}: is truncated within its last face")
    try:
        return trimesh.load_mesh(io.StringIO(text), file_type="off", process=False)
    except (ValueError, IndexError) as error:
        raise InputError(f"{path}: is not a valid OFF mesh ({error})") from error
