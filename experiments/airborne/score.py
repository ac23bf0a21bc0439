"""Score an airborne model, and PDAL's SMRF if it is given, on the surveys of `docs/airborne.md`.

    python -m experiments.airborne.score val CHECKPOINT DIR [PDAL]
    python -m experiments.airborne.score isprs CHECKPOINT DIR [PDAL]

`val` prints the IoU of ground, vegetation and buildings, as `experiments.disturbed_scans` defines
it, and `isprs` the percentage of points that are wrongly called ground or not.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import laspy
import numpy as np

import octant_cnn
from experiments.disturbed_scans import GROUND, VEGETATION, compute_ious
from octant_cnn.inference.model import Model

OTHER = 1
SURVEYS = ("fr_lidarhd_coclico", "nl_ahn_amsterdam", "au_lastools", "us_lake", "fr_chablais")
WITHOUT_VEGETATION_CLASS = "nl_ahn_amsterdam"  # its code 1 is vegetation or other


def classify_tile(model: Model, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The file's codes and the model's."""
    cloud = model.read_cloud(path)
    return cloud.labels(), model.codes(model.predict(cloud))


def run_smrf(pdal: str, path: Path) -> np.ndarray:
    """The codes from SMRF with its default settings, on a copy without classes."""
    with tempfile.TemporaryDirectory() as directory:
        source, output = Path(directory, "source.las"), Path(directory, "output.las")
        las = laspy.read(path)
        las.classification = np.full(len(las), OTHER, np.uint8)
        las.write(source)
        subprocess.run([pdal, "translate", source, output, "smrf"], check=True, capture_output=True)
        return np.array(laspy.read(output).classification)


def score_validation(model: Model, root: Path, pdal: str | None) -> None:
    means = []
    for survey in SURVEYS:
        rows = []
        for path in sorted((root / survey).iterdir()):
            targets, predictions = classify_tile(model, path)
            if survey == WITHOUT_VEGETATION_CLASS:
                predictions[(targets == OTHER) & (predictions == OTHER)] = VEGETATION
                targets[targets == OTHER] = VEGETATION
            smrf_iou = compute_ious(targets, run_smrf(pdal, path))[0] if pdal else np.nan
            rows.append([*compute_ious(targets, predictions), smrf_iou])
        *ious, smrf_iou = np.mean(rows, axis=0)
        means.append(np.nanmean(ious))
        print(
            f"{survey:20}",
            *(f"{iou:5.1f}" for iou in ious),
            f" mean {means[-1]:.1f}  SMRF {smrf_iou:.1f}",
        )
    print(f"mean {np.mean(means):.2f}")


def score_isprs(model: Model, root: Path, pdal: str | None) -> None:
    rows = []
    for path in sorted(root.glob("*.laz")):
        targets, predictions = classify_tile(model, path)
        answers = [predictions, run_smrf(pdal, path)] if pdal else [predictions]
        rows.append([100 * np.mean((codes == GROUND) != (targets == GROUND)) for codes in answers])
        print(f"{path.stem:12}", *(f"{error:5.2f}" for error in rows[-1]))
    print(f"{'mean':12}", *(f"{error:5.2f}" for error in np.mean(rows, axis=0)))


def main(split: str, checkpoint: str, root: str, pdal: str | None = None) -> None:
    score = {"val": score_validation, "isprs": score_isprs}[split]
    score(octant_cnn.load(checkpoint), Path(root), pdal)


if __name__ == "__main__":
    main(*sys.argv[1:])
