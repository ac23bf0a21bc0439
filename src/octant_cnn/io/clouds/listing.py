"""Find the scans in a directory, and the files that make up each."""

import logging
from pathlib import Path

from octant_cnn.errors import InputError, format_names
from octant_cnn.io.clouds.formats import READABLE_SUFFIXES
from octant_cnn.io.clouds.label_files import find_label_file
from octant_cnn.io.clouds.scene_directories import is_scene_directory, list_arrays
from octant_cnn.io.walk import walk_directories

log = logging.getLogger(__name__)

_DOCUMENT_STEMS = ("readme", "license", "licence")
# What a SemanticKITTI sequence has beside velodyne/.
_SEQUENCE_FILES = ("calib.txt", "poses.txt", "times.txt")
_UNSUPPORTED_SUFFIXES = (
    *(".3ds", ".3mf", ".bpf", ".cl3", ".dae", ".drc", ".fbx", ".fls", ".fws", ".gltf", ".lgs"),
    *(".pcap", ".pnts", ".pod", ".ptg", ".rcp", ".rcs", ".rdbx", ".rxp", ".sbf", ".tzf", ".usdz"),
    *(".vtk", ".vtp", ".wrl", ".xyb", ".zfs", ".zlas"),
)
_ARCHIVE_SUFFIXES = (".7z", ".bz2", ".gz", ".xz", ".zip", ".zst")


def is_scan_collection(path: Path) -> bool:
    """Whether `path` is a directory of scans, and not itself one scan."""
    return path.is_dir() and not is_scene_directory(path)


def list_scan_files(*scans: Path) -> list[Path]:
    """The files that `read_cloud` reads for each scan, with that of its points first."""
    files = []
    for scan in scans:
        files += list_arrays(scan) if is_scene_directory(scan) else [scan]
        files += filter(None, [find_label_file(scan)])
    return files


def require_cloud_files(root: Path, *, include_unsupported: bool = False) -> list[Path]:
    """The sorted scans at any depth, except hidden files and documents such as README.txt.

    Scans in an unsupported format are listed with `include_unsupported`, and otherwise logged.
    Raises if there is no scan.
    """
    if not root.is_dir():
        raise InputError(f"{root}: {'is not a directory' if root.exists() else 'does not exist'}")

    def log_skipped_directory(error: OSError) -> None:
        log.warning("skipped %s: %s", error.filename, error.strerror)

    scans, unsupported = list[Path](), list[Path]()
    for directory, names in walk_directories(root, log_skipped_directory):
        if is_scene_directory(directory):
            scans.append(directory)
            names = [name for name in names if not name.endswith(".npy")]
        if (directory / "velodyne").is_dir():
            names = [name for name in names if name not in _SEQUENCE_FILES]
        for path in (directory / name for name in names if not name.startswith(".")):
            if (
                path.suffix.lower() in READABLE_SUFFIXES
                and path.stem.lower() not in _DOCUMENT_STEMS
            ):
                scans.append(path)
            elif _is_unsupported_scan(path):
                unsupported.append(path)
    if include_unsupported:
        scans += unsupported
    elif unsupported:
        listed = format_names(sorted(map(str, unsupported)))
        log.warning("skipped %d scans in unsupported formats: %s", len(unsupported), listed)
    if not scans:
        raise InputError(f"{root}: holds no file that ends in {' '.join(READABLE_SUFFIXES)}")
    return sorted(scans)


def _is_unsupported_scan(path: Path) -> bool:
    if path.suffix.lower() in _ARCHIVE_SUFFIXES:
        return Path(path.stem).suffix.lower() in (*READABLE_SUFFIXES, *_UNSUPPORTED_SUFFIXES)
    return path.suffix.lower() in _UNSUPPORTED_SUFFIXES
