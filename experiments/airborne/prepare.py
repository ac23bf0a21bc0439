"""Write the training directory of the packaged airborne model.

    python -m experiments.airborne.prepare SURVEYS DIR

SURVEYS has the directories that `docs/airborne.md` lists. Their codes are made consistent, adjacent
tiles are merged, and generated scenes are added. `DIR/test` holds other generated scenes.
"""

import sys
from pathlib import Path

import laspy
import numpy as np

from experiments.airborne.scenes import Survey
from experiments.airborne.surveys import DIMENSIONS, Fields, close_canopy, read_tile

TRAINING_SEEDS, IN_LEAF_SEEDS, TEST_SEEDS = range(200), range(200, 290), range(290, 300)
MERGED = ("fr_lidarhd_montpellier",)
COPIED_IN_LEAF = ("fr_lidarhd_montpellier", "fr_lidarhd_crops")
EXCLUDED = ("es_pnoa_seville",)  # its streets are often labelled as low vegetation


def write_tile(path: Path, fields: Fields) -> None:
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.scales, header.offsets = np.full(3, 0.01), np.floor([fields[a].min() for a in "xyz"])
    las = laspy.LasData(header)
    for name in DIMENSIONS:
        setattr(las, name, fields[name])
    path.parent.mkdir(parents=True, exist_ok=True)
    las.write(path)


def main(surveys: Path, directory: Path) -> None:
    rng = np.random.default_rng(0)
    for survey in sorted(path for path in surveys.iterdir() if path.name not in EXCLUDED):
        tiles = [read_tile(path, rng) for path in sorted(survey.iterdir())]
        if survey.name in MERGED:
            tiles = [{name: np.concatenate([t[name] for t in tiles]) for name in DIMENSIONS}]
        if survey.name in COPIED_IN_LEAF:
            tiles += [close_canopy(tile, rng) for tile in tiles]
        for index, tile in enumerate(tiles):
            write_tile(directory / "train" / f"{survey.name}_{index}.las", tile)
    for seed in (*TRAINING_SEEDS, *IN_LEAF_SEEDS, *TEST_SEEDS):
        split = "test" if seed in TEST_SEEDS else "train"
        scene = Survey(np.random.default_rng(seed), in_leaf=seed in IN_LEAF_SEEDS).scan()
        write_tile(directory / split / f"generated_{seed:03}.las", scene)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
