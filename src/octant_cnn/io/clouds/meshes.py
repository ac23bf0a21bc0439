"""Meshes, as points sampled by area."""

import io
import json
import re
import struct
from pathlib import Path
from typing import Any, cast

import numpy as np
import trimesh

from octant_cnn.errors import InputError
from octant_cnn.io.clouds.frame import Units
from octant_cnn.io.clouds.limits import check_declared_count, translate_parse_errors
from octant_cnn.io.clouds.names import AXES, COLORS, NORMALS
from octant_cnn.io.clouds.source import CloudSource, ReadOptions
from octant_cnn.io.mesh import read_mesh_text, read_off, sample_surface
from octant_cnn.io.text import read_text

MIN_SAMPLE_COUNT = 10_000
_STL_HEADER_BYTES, _STL_FACE_BYTES = 84, 50
_GLB_HEADER = struct.Struct("<8xII4x")  # the lengths of the file and of its JSON chunk

Geometry = trimesh.Trimesh | trimesh.PointCloud


class MeshSource(CloudSource):
    """Surface samples: as many as the mesh has vertices, and at least `MIN_SAMPLE_COUNT`."""

    is_mesh = True

    def __init__(self, vertices: CloudSource) -> None:
        """`vertices.triangles` holds the faces."""
        positions = _stack_coordinates(vertices)
        mesh = trimesh.Trimesh(positions, vertices.triangles, process=False)
        xyz, faces = sample_surface(vertices.path, mesh, max(MIN_SAMPLE_COUNT, len(positions)))
        corners = np.asarray(mesh.faces)[faces]
        triangles = np.asarray(mesh.vertices)[corners]
        normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        # Labels cannot be interpolated, so a point takes the values of its nearest corner.
        closest = np.linalg.norm(triangles - xyz[:, None], axis=2).argmin(axis=1)
        nearest_vertices = corners[np.arange(len(xyz)), closest]
        fields = dict(zip((*AXES, *NORMALS), (*xyz.T, *normals.T), strict=True))
        names = [name for name in vertices.fields if name not in AXES]
        fields |= {name: vertices.get_values(name)[nearest_vertices] for name in names}
        super().__init__(vertices.path, list(fields.items()))
        self.vertices, self.up, self.units = vertices, vertices.up, vertices.units

    def find_nearest_samples(self) -> np.ndarray:
        """(V,) the index of the sample nearest to each vertex."""
        from scipy.spatial import KDTree

        tree = KDTree(_stack_coordinates(self), balanced_tree=False)
        return tree.query(_stack_coordinates(self.vertices))[1]


def _stack_coordinates(source: CloudSource) -> np.ndarray:
    return np.stack([source.get_values(axis) for axis in AXES], axis=1)


def read(path: Path, options: ReadOptions) -> CloudSource:
    """A file with vertices and no faces is a point cloud."""
    format_name = path.suffix[1:].lower()
    readers = {"off": read_off, "obj": _read_obj, "stl": _read_stl, "glb": _read_glb}
    with translate_parse_errors(
        path, format_name.upper(), IndexError, KeyError, TypeError, struct.error
    ):
        geometry = readers[format_name](path)
    fields = dict(zip(AXES, np.asarray(geometry.vertices).reshape(-1, 3).T, strict=True))
    visual: Any = geometry.visual
    if visual.kind == "vertex" and len(visual.vertex_colors):
        fields |= dict(zip(COLORS, np.asarray(visual.vertex_colors).T, strict=False))
    source = CloudSource(path, list(fields.items()))
    if format_name == "glb":
        source.up, source.units = "y", Units(1.0, 1.0)
    if not (isinstance(geometry, trimesh.Trimesh) and len(geometry.faces)):
        return source
    return sample_polygons(source, np.asarray(geometry.faces))


def sample_polygons(vertices: CloudSource, polygons: np.ndarray) -> CloudSource:
    """Sample the faces that (F, 3) indices, or F index arrays of any length, make of `vertices`."""
    if polygons.dtype == object:
        fans = [face[[0, i, i + 1]] for face in polygons for i in range(1, len(face) - 1)]
        polygons = np.array(fans).reshape(-1, 3)
    vertices.triangles = polygons
    return MeshSource(vertices)


def _read_obj(path: Path) -> Geometry:
    """Only positions and faces reach trimesh, which would split vertices by material and normal."""
    lines, vertex_count = [], 0
    for line in re.sub(r"/\S*", "", read_mesh_text(path).replace("\\\n", " ")).split("\n"):
        tokens = line.split()
        if tokens[:1] == ["v"]:
            vertex_count += 1
        elif tokens[:1] != ["f"]:
            continue
        elif "-" in line:  # a negative index counts back from the vertices so far
            tokens[1:] = [str(i if i > 0 else vertex_count + 1 + i) for i in map(int, tokens[1:])]
        lines.append(" ".join(tokens))
    text = io.StringIO("\n".join(lines))
    scene = trimesh.load_scene(text, file_type="obj", process=False, maintain_order=True)
    geometry = cast(Geometry, next(iter(scene.geometry.values()), trimesh.Trimesh()))
    if len(geometry.vertices) != vertex_count:
        raise ValueError(f"{len(geometry.vertices)} of its {vertex_count} vertices can be parsed")
    return geometry


def _read_glb(path: Path) -> Geometry:
    """All meshes of the default scene, or else all its points, with their nodes' transforms."""
    content = path.read_bytes()
    file_length, json_length = _GLB_HEADER.unpack_from(content)
    if not content.startswith(b"glTF"):
        raise ValueError("it does not start with 'glTF'")
    check_declared_count(path, file_length, len(content), "bytes")
    description = json.loads(content[_GLB_HEADER.size : _GLB_HEADER.size + json_length])
    # trimesh would return zeros for compressed positions.
    for name in description.get("extensionsRequired", ()):
        if name.endswith("_compression"):
            raise InputError(f"{path}: needs {name}; export it without mesh compression")
    scene = trimesh.load_scene(io.BytesIO(content), "glb", process=False, skip_materials=True)
    parts = scene.dump()
    if meshes := [part for part in parts if isinstance(part, trimesh.Trimesh)]:
        return cast(Geometry, trimesh.util.concatenate(meshes))
    clouds = [part for part in parts if isinstance(part, trimesh.PointCloud)]
    return sum(clouds[1:], clouds[0]) if clouds else trimesh.Trimesh()


def _read_stl(path: Path) -> trimesh.Trimesh:
    # trimesh would return an empty mesh for a truncated file of either kind.
    content = path.read_bytes()
    if b"\0" in content:
        face_count = int.from_bytes(content[_STL_HEADER_BYTES - 4 : _STL_HEADER_BYTES], "little")
        check_declared_count(
            path, face_count, (len(content) - _STL_HEADER_BYTES) // _STL_FACE_BYTES, "faces"
        )
        content = content[: _STL_HEADER_BYTES + face_count * _STL_FACE_BYTES]
    elif b"endsolid" not in content[-1000:].lower():
        raise ValueError("it does not end with 'endsolid'")
    else:
        content = read_text(path, errors="replace").encode()
    return trimesh.load_mesh(io.BytesIO(content), file_type="stl", process=False)
