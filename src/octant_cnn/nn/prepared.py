"""A network prepared for the low-latency inference of single clouds on a CPU."""

import copy
import threading
from typing import Any

import torch
from torch import Tensor, nn

from octant_cnn.ops.replay import RecordedPass

# A recording keeps every activation. Past this many points, Python costs little anyway.
_MAX_POINT_COUNT = 8192
_MAX_RECORDING_COUNT = 4


class PreparedNetwork:
    """A copy of `network` in evaluation mode, without gradients, that returns the same values.

    The first call for each shape of small CPU inputs records the pass, and later calls replay it
    without the Python of its layers. A module that branches on values or computes in NumPy must
    set `is_replayable = False`, and its network is then called as it is.
    """

    def __init__(self, network: nn.Module) -> None:
        self._network = copy.deepcopy(network).eval().requires_grad_(False)
        self._is_replayable = all(getattr(m, "is_replayable", True) for m in network.modules())
        self._passes: dict[object, RecordedPass] = {}
        self._lock = threading.Lock()  # the buffers of a recording serve one call at a time

    def __call__(
        self, xyz: Tensor, features: Tensor | None = None, category: Tensor | None = None
    ) -> Any:
        arguments = {"xyz": xyz, "features": features, "category": category}
        inputs = {name: values for name, values in arguments.items() if values is not None}
        key = tuple((name, values.shape, values.dtype) for name, values in inputs.items())
        with self._lock:
            replays = self._is_replayable and xyz.is_cpu and xyz.numel() <= 3 * _MAX_POINT_COUNT
            if replays and key not in self._passes and len(self._passes) < _MAX_RECORDING_COUNT:
                self._passes[key] = RecordedPass(self._network, inputs)
            if replays and key in self._passes:
                return self._passes[key](inputs)
        with torch.no_grad():
            return self._network(**inputs)
