"""A deterministic perturbation that breaks exact coordinate ties.

On a level face all points share their z, so the octant search assigns them all to the lower
octants, while the slightest noise spreads them over all eight. A network trained on one of these
cases fails on the other. With dither, it only ever sees the second.
"""

import torch
from torch import Tensor

_CELLS_PER_UNIT = 1024
_KEY_MASK = 2**31 - 1  # so that no product of two keys overflows int64
_AXIS_FACTORS = 73_856_093, 19_349_663, 83_492_791
_SEED_FACTOR, _SEED_FACTOR_STEP = 1_103_515_245, 362_436_070
_LEVEL_COUNT = 2**16


def add_dither(xyz: Tensor, amplitude: float) -> Tensor:
    """Offset each coordinate of (..., 3) `xyz` uniformly, by less than `amplitude`.

    The offset is an integer hash of the point's grid cell. It therefore depends on neither the
    order of the points, the batch nor the runtime, and rounding errors in `xyz` rarely change it.
    """
    x, y, z = (xyz.detach() * _CELLS_PER_UNIT).round().long().unbind(-1)
    key = (x * _AXIS_FACTORS[0] + y * _AXIS_FACTORS[1] + z * _AXIS_FACTORS[2] + 1) & _KEY_MASK
    factors = torch.arange(3, device=xyz.device) * _SEED_FACTOR_STEP + _SEED_FACTOR
    seeds = (key[..., None] * factors) & _KEY_MASK
    # The middle bits of the square. They have 16 significant bits, which float32 holds exactly.
    levels = ((seeds * seeds) & ((_LEVEL_COUNT - 1) * 2**24)).to(xyz.dtype) * 2.0**-24
    return xyz + (levels - (_LEVEL_COUNT - 1) / 2) * (2 * amplitude / _LEVEL_COUNT)
