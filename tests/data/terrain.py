"""Generated aerial scans: sloping ground (code 2), trees (5) and flat roofs (6)."""

import laspy
import numpy as np

ORIGIN = np.array([500_000.0, 5_400_000.0, 300.0])
GROUND, TREE, ROOF = 2, 5, 6


def generate_terrain(seed=0, side=40.0, density=2.0):
    """(N, 3) map coordinates to the millimetre, (N,) intensities and (N,) codes."""
    rng = np.random.default_rng(seed)
    things = rng.uniform(0, side, (2, round(side**2 / 250), 2))
    xy = rng.uniform(0, side, (round(side**2 * density), 2))
    in_tree = (np.linalg.norm(xy[:, None] - things[0], axis=2) < 5).any(axis=1)
    on_roof = (np.abs(xy[:, None] - things[1]).max(axis=2) < 3.5).any(axis=1)
    codes = np.where(on_roof, ROOF, np.where(in_tree & (rng.random(len(xy)) < 0.7), TREE, GROUND))
    z = 0.1 * xy[:, 0] + rng.normal(0, 0.02, len(xy))
    z += 5 * (codes == ROOF) + rng.uniform(1, 9, len(xy)) * (codes == TREE)
    intensity = rng.normal(np.where(codes == ROOF, 900, 500), 100).clip(min=0).astype(np.uint16)
    return np.round(np.column_stack([xy, z]) + ORIGIN, 3), intensity, codes


def write_las(path, xyz, intensity, codes):
    las = laspy.create(point_format=1, file_version="1.2")
    las.header.offsets, las.header.scales = ORIGIN, [0.001] * 3
    las.x, las.y, las.z = xyz.T
    las.intensity, las.classification = intensity, codes
    path.parent.mkdir(parents=True, exist_ok=True)
    las.write(path)
    return path


def write_tiles(root, *names, **options):
    return [
        write_las(root / name, *generate_terrain(seed, **options))
        for seed, name in enumerate(names)
    ]
