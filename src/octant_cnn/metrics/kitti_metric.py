"""KITTI's average precision as a torchmetrics Metric."""

from itertools import product

import numpy as np
import torch
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from octant_cnn.io.kitti.objects import CLASSES, COLUMN_COUNT, DONT_CARE, TYPES, Objects
from octant_cnn.metrics.kitti_ap import (
    DIFFICULTIES,
    OVERLAP_KINDS,
    RECALL_SLOTS,
    compute_average_precision,
)

_TYPE_NAMES = (*TYPES, DONT_CARE)


class KittiAveragePrecision(Metric):
    """Fractions under keys such as `Car/3d/R11/moderate`.

    The keys for `2d`, `bev` and `3d` are always there, with 0 for a class never detected. Those
    for `aos` are there for detected classes, if every detection has an alpha.
    """

    higher_is_better = True
    is_differentiable = False
    full_state_update = False

    # A row is: frame, line, type, and the bits of the line's float64 numbers. As integers they
    # survive a module's casts to lower precision, and devices that have no float64.
    labels: list[torch.Tensor]
    detections: list[torch.Tensor]

    def __init__(self) -> None:
        super().__init__()
        self.add_state("labels", default=[], dist_reduce_fx="cat")
        self.add_state("detections", default=[], dist_reduce_fx="cat")
        self.reset()

    def reset(self) -> None:
        super().reset()
        # A process that sees no frame must still contribute a tensor of the same dtype and width.
        for state in (self.labels, self.detections):
            state.append(self._pack_objects(0, Objects.from_rows()))

    def update(self, frame: int, labels: Objects, detections: Objects) -> None:
        """Add a whole frame, also one without detections.

        `frame` is its index across all processes. Given twice, as by a sampler that pads, it
        counts once.
        """
        self.labels.append(self._pack_objects(frame, labels))
        self.detections.append(self._pack_objects(frame, detections))

    def compute(self) -> dict[str, torch.Tensor]:
        labels, detections = (_unpack_objects(state) for state in (self.labels, self.detections))
        frames, no_objects = sorted(labels.keys() | detections.keys()), Objects.from_rows()
        results = compute_average_precision(
            [labels.get(frame, no_objects) for frame in frames],
            [detections.get(frame, no_objects) for frame in frames],
        )
        keys = product(CLASSES, OVERLAP_KINDS, RECALL_SLOTS, DIFFICULTIES)
        metrics = {"/".join(key): 0.0 for key in keys}
        for name, kinds in results.items():
            for kind, recall, level in product(kinds, RECALL_SLOTS, DIFFICULTIES):
                metrics[f"{name}/{kind}/{recall}/{level}"] = kinds[kind][level][recall] / 100
        return {key: torch.tensor(value, device=self.device) for key, value in metrics.items()}

    def _pack_objects(self, frame: int, objects: Objects) -> torch.Tensor:
        rows = np.empty((len(objects), 3 + COLUMN_COUNT), np.int64)
        rows[:, 0], rows[:, 1] = frame, np.arange(len(objects))
        # The evaluator treats every type that KITTI lacks as it treats Misc.
        rows[:, 2] = [
            _TYPE_NAMES.index(name if name in _TYPE_NAMES else "Misc") for name in objects.types
        ]
        rows[:, 3:] = objects.values.astype(np.float64).view(np.int64)
        return torch.from_numpy(rows).to(self.device)


def _unpack_objects(state: list[torch.Tensor]) -> dict[int, Objects]:
    rows = dim_zero_cat(state).cpu().numpy()
    rows = rows[np.unique(rows[:, :2], axis=0, return_index=True)[1]]
    objects = Objects(np.array(_TYPE_NAMES)[rows[:, 2]], rows[:, 3:].view(np.float64))
    frames, starts, counts = np.unique(rows[:, 0], return_index=True, return_counts=True)
    return {
        int(frame): objects.select(slice(start, start + count))
        for frame, start, count in zip(frames, starts, counts, strict=True)
    }
