"""The check that coordinates are finite, shared by the eager and the traced searches."""

import numpy as np
from torch import Tensor


class NonFiniteError(ValueError):
    """Coordinates are NaN or infinite, as after a T-Net whose training has diverged."""


def require_finite(name: str, xyz: Tensor) -> None:
    # On an accelerator, the check would synchronise with the host.
    if xyz.is_cpu and not np.isfinite(xyz.numpy()).all():
        raise NonFiniteError(f"{name} holds NaN or infinite coordinates")
