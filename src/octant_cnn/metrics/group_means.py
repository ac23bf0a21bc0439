"""The mean of a fraction over all items, and over those of each group."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torchmetrics import Metric

# Sums are integers, so that the order of items and the number of processes change nothing.
_FIXED_POINT_SCALE = 2**40


class GroupMeans(Metric):
    """A base for metrics that average a fraction, overall and for each of `group_names`."""

    full_state_update = False
    totals: Tensor
    counts: Tensor

    def __init__(self, group_names: Sequence[str]) -> None:
        super().__init__()
        self.group_names = group_names
        for name in ("totals", "counts"):
            zeros = torch.zeros(len(group_names), dtype=torch.int64)
            self.add_state(name, zeros, dist_reduce_fx="sum")

    def add(self, group_index: int, fraction: float) -> None:
        self.totals[group_index] += round(fraction * _FIXED_POINT_SCALE)
        self.counts[group_index] += 1

    def compute_means(self, overall_key: str, prefix: str) -> dict[str, float]:
        """Under the keys `overall_key` and `prefix/<group>`. A mean of no items is omitted."""
        totals, counts = self.totals.tolist(), self.counts.tolist()
        keys = [overall_key, *(f"{prefix}/{name}" for name in self.group_names)]
        rows = zip(keys, [sum(totals), *totals], [sum(counts), *counts], strict=True)
        return {key: total / count / _FIXED_POINT_SCALE for key, total, count in rows if count}
