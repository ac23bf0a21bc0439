"""Fetching a dataset that is not on disk yet."""

import logging
import os
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from octant_cnn.console import err
from octant_cnn.data.cache import get_cache_directory
from octant_cnn.data.releases import Markers, build_missing_error, find_release, glob_visible
from octant_cnn.errors import InputError
from octant_cnn.io.atomic import PARTIAL_PREFIX, remove_path

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DownloadSpec:
    """How to recognise a dataset, and where to get it."""

    name: str
    markers: Markers
    expected: str  # its files, for the message that says they are missing
    archive: str  # the name of the zip file
    mirrors: tuple[str, ...]
    sha256: str
    required_paths: Mapping[str, str] = field(default_factory=dict)

    def find_release(self, root: Path) -> tuple[str, Path] | None:
        return find_release(root, self.markers, self.required_paths)

    def build_missing_error(self, root: Path, reason: str) -> InputError:
        return build_missing_error(self.name, root, self.expected, reason)


def find_or_download(root: Path, spec: DownloadSpec) -> tuple[str, Path]:
    """The release under `root` and its directory. Only a new or empty `root` is ever written to."""
    if located := spec.find_release(root):
        return located
    downloads = get_cache_directory() / "downloads"
    downloads.mkdir(parents=True, exist_ok=True)
    # The jobs of a sweep may all start without the data.
    with FileLock(downloads / f"{spec.archive}.lock"):
        if located := spec.find_release(root):
            return located
        if root.is_file() or any(path.name != spec.archive for path in glob_visible(root, "*")):
            raise spec.build_missing_error(
                root, "It is fetched only into a new or empty directory."
            )
        on_disk = [directory / spec.archive for directory in (root, root.parent)]
        archive = next(filter(Path.is_file, on_disk), None) or _download_archive(
            root, spec, downloads
        )
        located = _unpack_archive(archive, root, spec)
        remove_path(downloads / spec.archive)
        return located


def _download_archive(root: Path, spec: DownloadSpec, downloads: Path) -> Path:
    if os.environ.get("OCTANT_OFFLINE", "") not in ("", "0"):
        raise spec.build_missing_error(
            root, f"OCTANT_OFFLINE forbids downloading {spec.mirrors[0]}"
        )
    import pooch

    failures = []
    for url in spec.mirrors:
        try:
            checksum = f"sha256:{spec.sha256}"
            return Path(
                pooch.retrieve(url, checksum, spec.archive, downloads, progressbar=err.is_terminal)
            )
        except OSError as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            cause = f"HTTP {status}" if status else error.strerror or type(error).__name__
            failures.append(f"  {url}: {cause}")
        except ValueError:
            failures.append(f"  {url}: the checksum does not match")
    raise spec.build_missing_error(root, "\n".join(["The download failed:", *failures]))


def _unpack_archive(archive: Path, root: Path, spec: DownloadSpec) -> tuple[str, Path]:
    log.info("Unpacking %s into %s", archive.name, root)
    root.mkdir(parents=True, exist_ok=True)
    prefix = f"{PARTIAL_PREFIX}{archive.stem}-"
    for abandoned in root.glob(f"{prefix}*"):
        remove_path(abandoned)
    with tempfile.TemporaryDirectory(prefix=prefix, dir=root) as staging_directory:
        unpacked = Path(staging_directory, archive.stem)
        try:
            with zipfile.ZipFile(archive) as file:
                file.extractall(unpacked)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise spec.build_missing_error(
                root, f"{archive} is truncated or corrupt: {error}."
            ) from error
        if not (located := spec.find_release(unpacked)):
            raise spec.build_missing_error(root, f"{archive} does not hold it either.")
        release, directory = located
        return release, directory.rename(root / archive.stem).resolve()
