"""Meshes keep their vertices and faces when labelled, and files without faces are clouds."""

import numpy as np
import pytest
import trimesh
from plyfile import PlyData, PlyElement

from octant_cnn.io.clouds import read_cloud, write_labelled
from tests.io.scans import CONFIDENCE, LABEL, RECORDS, RGB, XYZ

BOX = trimesh.creation.box((1, 2, 4))


def label_by_side(path):
    """Returns the labelled PLY, where the points at x > 0 have label 1."""
    cloud, target = read_cloud(path), path.with_name("out.ply")
    write_labelled(cloud, target, (cloud.xyz[:, 0] > 0).astype(int), np.ones(len(cloud)))
    return PlyData.read(target)


@pytest.mark.parametrize(
    "name", ["box.off", "box.obj", "box.stl", "box.glb", "box.ply", "text.ply"]
)
def test_each_vertex_gets_a_label(tmp_path, name):
    BOX.export(tmp_path / name, **({"encoding": "ascii"} if name == "text.ply" else {}))
    ply = label_by_side(tmp_path / name)
    vertices = np.column_stack([ply["vertex"][axis] for axis in "xyz"])
    assert len(vertices) == (36 if name == "box.stl" else 8)
    np.testing.assert_array_equal(vertices[np.stack(ply["face"]["vertex_indices"])], BOX.triangles)
    np.testing.assert_array_equal(ply["vertex"]["label"], vertices[:, 0] > 0)


def test_obj_vertices_keep_their_order_across_materials(tmp_path):
    (tmp_path / "parts.obj").write_text(
        "v 9 9 9\nv -1 0 0\nv -2 0 0\nv -1 1 0\nvt 0 0\nvn 0 0 1\n"
        "usemtl a\nf -3/1/1 -2/1/1 -1/1/1\n"
        "v 1 0 0\nv 2 0 0\nv 1 1 0\nusemtl b\nf 7//1 5//1 6//1\n"
    )
    ply = label_by_side(tmp_path / "parts.obj")
    assert ply["vertex"]["x"].tolist() == [9, -1, -2, -1, 1, 2, 1]
    assert ply["vertex"]["label"].tolist() == [1, 0, 0, 0, 1, 1, 1]
    assert np.stack(ply["face"]["vertex_indices"]).tolist() == [[1, 2, 3], [6, 4, 5]]


def test_glb_applies_its_nodes_and_is_y_up(tmp_path):
    scene = trimesh.Scene()
    scene.add_geometry(BOX, transform=np.diag([6, 1, 1, 1]))
    scene.add_geometry(BOX, transform=trimesh.transformations.translation_matrix([0, 10, 0]))
    scene.export(path := tmp_path / "scene.glb")
    np.testing.assert_allclose(np.ptp(read_cloud(path, default_up="x").xyz, axis=0), [6, 4, 12])
    np.testing.assert_allclose(np.ptp(read_cloud(path, up="z").xyz, axis=0), [6, 12, 4])


@pytest.mark.parametrize("suffix", [".obj", ".off", ".glb"])
def test_vertices_without_faces_are_a_cloud(tmp_path, suffix):
    xyz, path = XYZ - XYZ.min(axis=0), tmp_path / f"cloud{suffix}"
    if suffix == ".glb":
        trimesh.PointCloud(xyz, RGB).export(path)
    elif suffix == ".obj":
        np.savetxt(path, np.hstack([xyz, RGB / 255]), "v" + " %f" * 6)
    else:
        np.savetxt(path, xyz, header=f"OFF\n{len(xyz)} 0 0", comments="")
    cloud = read_cloud(path, up="z")
    np.testing.assert_allclose(cloud.xyz, xyz, atol=1e-5)
    if suffix != ".off":
        np.testing.assert_array_equal(cloud.stack_channels(["red", "green", "blue"]), RGB)


def test_ply_point_element_need_not_be_named_vertex(tmp_path):
    PlyData([PlyElement.describe(RECORDS, "testing")]).write(tmp_path / "scan.ply")
    write_labelled(read_cloud(tmp_path / "scan.ply"), tmp_path / "out.ply", LABEL, CONFIDENCE)
    points = PlyData.read(tmp_path / "out.ply")["testing"]
    np.testing.assert_array_equal([points["y"], points["label"]], [XYZ[:, 1], LABEL])


def test_text_ply_mesh_keeps_the_digits_of_its_coordinates(tmp_path):
    rows = [f"{x}.123 {y}.456 7.0" for x in (500_000, 500_001) for y in (5_400_000, 5_400_001)]
    header = ["ply", "format ascii 1.0", "element vertex 4"]
    header += [f"property float {axis}" for axis in "xyz"]
    header += ["element face 1", "property list uchar int vertex_indices", "end_header"]
    (path := tmp_path / "roof.ply").write_text("\n".join([*header, *rows, "", "4 0 1 3 2\n"]))
    xyz = read_cloud(path).xyz
    np.testing.assert_allclose(xyz.min(axis=0) - [500_000, 5_400_000, 0], [0.123, 0.456, 7], 0.01)
    assert label_by_side(path)["face"]["vertex_indices"][0].tolist() == [0, 1, 3, 2]
    output_rows = (tmp_path / "out.ply").read_text().splitlines()[-5:-1]
    assert output_rows == [f"{row} 1 1.0" for row in rows]


@pytest.mark.parametrize("text", [True, False])
def test_ply_vertices_keep_their_list_properties(tmp_path, text):
    records = np.zeros(2, [("x", "f4"), ("y", "f4"), ("z", "f4"), ("views", object)])
    records["x"], records["views"] = [-1, 1], [np.array([4]), np.array([5, 6])]
    PlyData([PlyElement.describe(records, "vertex")], text).write(tmp_path / "scan.ply")
    vertices = label_by_side(tmp_path / "scan.ply")["vertex"]
    assert [views.tolist() for views in vertices["views"]] == [[4], [5, 6]]
    assert vertices["label"].tolist() == [0, 1]
