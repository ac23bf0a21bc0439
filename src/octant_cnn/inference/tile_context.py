"""The points that abutting tiles contribute to each other's labels."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from octant_cnn.errors import InputError
from octant_cnn.io.clouds import Cloud
from octant_cnn.io.clouds.footprints import find_abutting_tiles, read_footprints
from octant_cnn.preprocessing.channels import ChannelCalibration


class TileContext:
    """Reads the border strip of each tile once, and keeps it on disk while a neighbour needs it.

    Args:
        paths: The files of a directory, which `iterate_points` is called on in any order.
        read_chunks: Reads one of them.
        channels: The names of the model's channels.
        margin: The width of a strip in metres.
        max_gap: The maximum distance in metres between the bounds of tiles that abut.
    """

    def __init__(
        self,
        paths: Iterable[Path],
        read_chunks: Callable[[Path], Iterable[Cloud]],
        channels: Sequence[str],
        margin: float,
        max_gap: float,
    ) -> None:
        self._read_chunks, self._channels, self._margin = read_chunks, channels, margin
        self._footprints = read_footprints(paths)
        self._neighbors = find_abutting_tiles(self._footprints, max_gap)
        self._visited: set[Path] = set()
        self._strips: dict[Path, TemporaryDirectory[str]] = {}

    def get_neighbors(self, path: Path) -> list[Path]:
        return self._neighbors.get(path, [])

    def iterate_points(self, path: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Chunks of (N, 3) positions and (N, C) calibrated channels around the tile at `path`."""
        self._visited.add(path)
        for neighbor in self.get_neighbors(path):
            if neighbor not in self._strips:
                self._strips[neighbor] = TemporaryDirectory(prefix="octant-context-")
                # A corrupt tile gives no context, and is reported when it is labelled.
                with suppress(InputError):
                    self._write_strip(neighbor, Path(self._strips[neighbor].name))
            for file in Path(self._strips[neighbor].name).glob("*.npz"):
                with np.load(file) as strip:
                    distances = self._measure_distances(path, strip["stored_xy"])
                    # The buffer of a tile repeats points of its neighbours.
                    keep = (distances > 0) & (distances <= self._margin)
                    yield strip["xyz"][keep], strip["channels"][keep]
            if self._visited.issuperset(self._neighbors[neighbor]):
                self._strips.pop(neighbor).cleanup()

    def close(self) -> None:
        while self._strips:
            self._strips.popitem()[1].cleanup()

    def _measure_distances(self, path: Path, stored_xy: np.ndarray) -> np.ndarray:
        """In metres, from the bounds of `path` to (2, N) stored coordinates; negative inside."""
        _, unit, low, high = self._footprints[path]
        return unit * np.maximum(low[:, None] - stored_xy, stored_xy - high[:, None]).max(axis=0)

    def _write_strip(self, path: Path, directory: Path) -> None:
        calibration = ChannelCalibration(self._channels)
        for index, cloud in enumerate(self._read_chunks(path)):
            channels = calibration.read_channels(cloud)
            stored_xy = np.stack([cloud.source.get_values(a)[cloud.measured] for a in "xy"])
            keep = np.zeros(len(channels), bool)
            for neighbor in self._neighbors[path]:
                keep |= self._measure_distances(neighbor, stored_xy) <= self._margin
            arrays = {"xyz": cloud.xyz[cloud.measured][keep], "channels": channels[keep]}
            with (directory / f"{index}.raw").open("wb") as file:
                np.savez(file, allow_pickle=False, stored_xy=stored_xy[:, keep], **arrays)
        # The calibration is known only after the last chunk.
        for raw_path in list(directory.iterdir()):
            with np.load(raw_path) as strip:
                arrays = dict(strip)
            calibration.apply(arrays["channels"])
            np.savez(raw_path.with_suffix(".npz"), allow_pickle=False, **arrays)
            raw_path.unlink()
