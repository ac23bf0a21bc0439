"""A room or a scan, sorted by grid cell so that any block of it is a few index ranges."""

from dataclasses import dataclass, replace

import numpy as np

from octant_cnn.errors import InputError
from octant_cnn.metadata import CELL_SIZE

MAX_CELLS = 64_000_000


@dataclass(frozen=True)
class Scene:
    """Points shifted to start at 0, sorted by their cell in x and y. May be memory-mapped."""

    name: str
    xyz: np.ndarray  # (N, 3) float32
    channels: np.ndarray  # (N, C); for rooms, uint8 colours
    labels: np.ndarray  # (N,) class indices; -1 for none
    extent: np.ndarray  # (3,) float32
    cell_starts: np.ndarray  # (X, Y + 1) int64: cell (x, y) has indices [x, y] to [x, y + 1]
    cell_size: float = CELL_SIZE

    @classmethod
    def from_points(
        cls,
        name: str,
        xyz: np.ndarray,
        channels: np.ndarray,
        labels: np.ndarray,
        cell_size: float = CELL_SIZE,
    ) -> tuple["Scene", np.ndarray]:
        """The scene of finite (N, 3) points, and the input index of each of its points."""
        shifted = np.empty(xyz.shape, np.float32)
        for axis in range(3):
            # Subtract in the input's precision: float32 cannot hold map coordinates.
            shifted[:, axis] = xyz[:, axis] - xyz[:, axis].min()
        extent = np.array([shifted[:, axis].max() for axis in range(3)])
        if (float(extent[0]) / cell_size + 1) * (float(extent[1]) / cell_size + 1) > MAX_CELLS:
            raise InputError(
                f"{name}: spans {extent[0]:,.0f} by {extent[1]:,.0f} m, but the limit for this "
                f"block size is {MAX_CELLS * cell_size**2:,.0f} square metres; check unit=, "
                "or split it"
            )
        x_count, y_count = int(extent[0] / cell_size) + 1, int(extent[1] / cell_size) + 1
        cell_ids = (shifted[:, 0] / cell_size).astype(np.int32) * y_count
        cell_ids += (shifted[:, 1] / cell_size).astype(np.int32)
        # NumPy sorts 16-bit keys by radix, several times faster than longer ones.
        order = np.argsort(cell_ids.astype(np.uint16), kind="stable")
        if x_count * y_count > 2**16:
            order = order[np.argsort((cell_ids >> 16).astype(np.uint16)[order], kind="stable")]
        starts = np.concatenate([[0], np.bincount(cell_ids, minlength=x_count * y_count).cumsum()])
        cell_starts = starts[np.arange(x_count)[:, None] * y_count + np.arange(y_count + 1)]
        points, values = shifted.take(order, axis=0), channels.take(order, axis=0)
        return cls(name, points, values, labels[order], extent, cell_starts, cell_size), order

    def select(self, mask: np.ndarray) -> "Scene":
        """The points that the (N,) `mask` selects, on the same grid."""
        starts = np.concatenate([[0], np.cumsum(mask)])[self.cell_starts]
        selected = {name: getattr(self, name)[mask] for name in ("xyz", "channels", "labels")}
        return replace(self, **selected, cell_starts=starts)

    def __len__(self) -> int:
        return len(self.xyz)

    def get_block_ranges(
        self, x: int, y: int, cells_per_side: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The starts and ends of the index ranges of the block whose first cell is (x, y)."""
        strips = self.cell_starts[max(x, 0) : max(x + cells_per_side, 0)]
        last = self.cell_starts.shape[1] - 1
        return strips[:, min(max(y, 0), last)], strips[:, min(max(y + cells_per_side, 0), last)]

    def query_rectangle(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The sorted point indices of the cells that the rectangle of two (2,) corners touches."""
        (left, front), (right, back) = (
            (max(int(x / self.cell_size), 0), max(int(y / self.cell_size), 0))
            for x, y in (low, high)
        )
        strips, last = self.cell_starts[left : right + 1], self.cell_starts.shape[1] - 1
        starts, ends = strips[:, min(front, last)], strips[:, min(back + 1, last)]
        cumulative_counts = np.cumsum(ends - starts)
        return np.arange(cumulative_counts[-1]) + np.repeat(ends - cumulative_counts, ends - starts)
