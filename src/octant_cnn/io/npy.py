"""NPY files that exceed memory: written incrementally, and read as memory maps."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import DTypeLike

from octant_cnn.errors import InputError


@contextmanager
def open_appender(path: Path, dtype: DTypeLike) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that adds rows to a new .npy file. It must be called at least once."""
    shape: tuple[int, ...] = (0,)
    with path.open("wb") as file:

        def append(rows: np.ndarray) -> None:
            nonlocal shape
            shape = (shape[0] + len(rows), *rows.shape[1:])
            # NumPy pads the header so that the first axis can grow in place.
            file.seek(0)
            header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
            npy_format.write_array_header_1_0(file, header)
            file.seek(0, os.SEEK_END)
            file.write(np.ascontiguousarray(rows, dtype).data)

        yield append


def open_memory_map(path: Path) -> np.ndarray:
    """A read-only view of a cached .npy file, whose pages all processes share."""
    try:
        # Slicing a plain array costs less than slicing a np.memmap.
        return np.asarray(np.load(path, mmap_mode="r"))
    except (FileNotFoundError, EOFError, ValueError) as error:
        raise InputError(f"{path}: is missing or truncated; delete {path.parent}") from error
