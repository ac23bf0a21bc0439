"""KITTI directories, which have a file for each frame, and the splits that list frames."""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from octant_cnn.errors import InputError, format_names
from octant_cnn.io.atomic import write_text
from octant_cnn.io.kitti.objects import (
    CLASSES,
    DONT_CARE,
    TYPES,
    Objects,
    format_objects,
    read_detection_list,
    read_results,
)
from octant_cnn.io.kitti.sensors import Calibration
from octant_cnn.io.kitti.text import read_fields

log = logging.getLogger(__name__)

DEFAULT_DETECTIONS_PATH = (
    "rgb_detections/rgb_detection_val.txt"  # in the root, as Frustum PointNets has
)

# The image sizes of KITTI's four cameras by focal length, so that no images are needed.
_IMAGE_SIZES = {
    721.5377: (1242, 375),
    707.0493: (1224, 370),
    718.3351: (1238, 374),
    718.856: (1241, 376),
}


@dataclass(frozen=True)
class KittiDirectory:
    """A directory like KITTI's `training`: `velodyne`, `calib`, optionally `label_2`, `image_2`."""

    path: Path

    @classmethod
    def find(cls, path: Path) -> "KittiDirectory":
        """The directory at `path`, or the `training` directory in it."""
        for candidate in (path, path / "training"):
            if (candidate / "velodyne").is_dir():
                return cls(candidate.resolve())
        raise InputError(
            f"{path}: expected velodyne/ID.bin and calib/ID.txt here or under training/"
        )

    def list_frames(self) -> list[str]:
        """Every frame that has a scan."""
        return list(list_frame_files(self.path / "velodyne", ".bin"))

    def get_scan_path(self, frame: str) -> Path:
        return self.path.joinpath("velodyne", f"{frame}.bin")

    def get_calibration_path(self, frame: str) -> Path:
        return self.path.joinpath("calib", f"{frame}.txt")

    def get_label_path(self, frame: str) -> Path:
        return self.path.joinpath("label_2", f"{frame}.txt")

    def get_image_path(self, frame: str) -> Path:
        return self.path.joinpath("image_2", f"{frame}.png")

    def get_image_size(self, frame: str, calibration: Calibration) -> tuple[float, float]:
        """Width and height; unbounded for a camera that has no image and is not KITTI's."""
        if self.get_image_path(frame).is_file():
            from PIL import Image

            with Image.open(self.get_image_path(frame)) as image:
                return image.size
        focal_length = round(float(calibration.projection[0, 0]), 4)
        return _IMAGE_SIZES.get(focal_length, (math.inf, math.inf))

    def read_split(self, path: Path, *, labelled: bool = True) -> list[str]:
        """The frames that a split lists, each of which must have its files here."""
        required_suffixes = {self.path / "velodyne": ".bin", self.path / "calib": ".txt"}
        return read_split(
            path, required_suffixes | ({self.path / "label_2": ".txt"} if labelled else {})
        )


def list_frame_files(directory: Path, suffix: str = ".txt") -> dict[str, Path]:
    """The non-hidden files of a directory by frame, sorted."""
    if not directory.is_dir():
        raise InputError(f"{directory}: expected a directory of ID{suffix} files")
    files = {path.stem: path for path in directory.iterdir() if path.suffix == suffix}
    return {frame: files[frame] for frame in sorted(files) if not frame.startswith(".")}


def list_result_files(directory: Path) -> dict[str, Path]:
    """Result files by frame, from `directory/data` where the benchmark's layout is used."""
    return list_frame_files(directory / "data" if (directory / "data").is_dir() else directory)


def read_split(path: Path, required_suffixes: dict[Path, str]) -> list[str]:
    """The frames listed in `path`. Each needs a file in every directory of `required_suffixes`."""
    present = {
        directory: list_frame_files(directory, suffix)
        for directory, suffix in required_suffixes.items()
    }
    frames: dict[str, None] = {}
    for location, fields in read_fields(path):
        frame = " ".join(fields)
        if frame in frames:
            raise InputError(f"{location}: frame {frame} is listed twice")
        for directory, suffix in required_suffixes.items():
            if frame not in present[directory]:
                raise InputError(
                    f"{location}: frame {frame!r} has no {directory / (frame + suffix)}"
                )
        frames[frame] = None
    if not frames:
        raise InputError(f"{path}: lists no frame; expected one id a line, such as 000123")
    return list(frames)


def read_result_directory(directory: Path, frames: Sequence[str]) -> list[Objects]:
    """Each frame's results. A frame without a file is empty, so that it cannot raise a metric."""
    files = list_result_files(directory)
    if missing := [frame for frame in frames if frame not in files]:
        log.warning(
            f"{directory}: no result file for {len(missing)} of {len(frames)} frames "
            f"({format_names(missing)}), which count as empty"
        )
    results = [read_results(files[f]) if f in files else Objects.from_rows() for f in frames]
    _warn_of_other_conventions(directory, Objects.join(results))
    return results


def _warn_of_other_conventions(directory: Path, results: Objects) -> None:
    """Other detectors' conventions give valid files, whose boxes would be silently ignored."""
    if unknown := sorted(set(results.types.tolist()) - {*TYPES, DONT_CARE}):
        log.warning(
            f"{directory}: has types that KITTI lacks ({format_names(unknown)}); "
            f"only {', '.join(CLASSES)} are detected and evaluated"
        )
    if inverted_count := (results.box2d[:, 2:] < results.box2d[:, :2]).any(axis=1).sum():
        log.warning(
            f"{directory}: {inverted_count} of {len(results)} 2D boxes end before they begin; "
            "expected left, top, right, bottom"
        )


def read_detections(path: Path, frames: Sequence[str]) -> list[Objects]:
    """Each frame's 2D detections, from a Frustum PointNets list or a directory of result files."""
    if path.is_dir():
        _require_common_frame(path, list_result_files(path), frames)
        return read_result_directory(path, frames)
    listed = read_detection_list(path)
    _require_common_frame(path, listed, frames)
    return [listed.get(frame, Objects.from_rows()) for frame in frames]


def list_detection_files(path: Path) -> list[Path]:
    """The files that `read_detections` reads."""
    return list(list_result_files(path).values()) if path.is_dir() else [path]


def _require_common_frame(path: Path, covered: Iterable[str], frames: Sequence[str]) -> None:
    if set(frames).isdisjoint(covered):
        raise InputError(
            f"{path}: has no 2D detections for any of the frames ({format_names(frames)}); "
            f"it covers {format_names(sorted(covered)) or 'no frame'}"
        )


def write_results(directory: Path, frame: str, results: Objects) -> None:
    """Write `directory/ID.txt`, also for a frame without results."""
    write_text(directory / f"{frame}.txt", format_objects(results, scored=True))
