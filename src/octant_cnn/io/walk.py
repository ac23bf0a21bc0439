"""Recursive directory traversal."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path


def walk_directories(
    root: Path, onerror: Callable[[OSError], object]
) -> Iterator[tuple[Path, list[str]]]:
    """Yield each non-hidden directory below `root`, with the names of its files.

    Symbolic links are followed, since users collect data and runs with them. A directory that is
    reachable by two paths is yielded once.
    """
    visited = set()
    for directory, children, files in os.walk(root, onerror=onerror, followlinks=True):
        if (real := os.path.realpath(directory)) in visited:
            children.clear()
            continue
        visited.add(real)
        children[:] = sorted(child for child in children if not child.startswith("."))
        yield Path(directory), files
