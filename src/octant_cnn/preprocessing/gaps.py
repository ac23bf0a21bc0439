"""Splits a scan at wide gaps, since a scene's grid takes memory for the empty cells too."""

from collections.abc import Iterator

import numpy as np

_BIN_BLOCKS = 10  # two empty bins in a row make a gap


def split_at_gaps(xyz: np.ndarray, block_size: float) -> Iterator[np.ndarray | slice]:
    """The indices of each group of finite (N, 3) points that an empty slab separates from the rest.

    A slab of 30 block sizes always separates, and one of less than 20 never does.
    """
    pending: list[np.ndarray | slice] = [slice(None)]
    while pending:
        selection = pending.pop()
        for column in xyz[selection].T:
            if (groups := _find_groups(column, _BIN_BLOCKS * block_size)) is not None:
                order = np.argsort(groups, kind="stable")
                indices = order if isinstance(selection, slice) else selection[order]
                pending += np.split(indices, np.bincount(groups).cumsum()[:-1])
                break
        else:
            yield selection


def _find_groups(values: np.ndarray, bin_width: float) -> np.ndarray | None:
    """(N,) group indices along one axis, or None if there is no gap."""
    minimum = values.min()
    if values.max() - minimum < 3 * bin_width:
        return None
    bins = ((values - minimum) / bin_width).clip(max=2**62).astype(np.int64)
    occupied = np.unique(bins)
    starts = occupied[1:][np.diff(occupied) > 2]
    return starts.searchsorted(bins, side="right") if len(starts) else None
