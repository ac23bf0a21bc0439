"""Values that stand for "no data" although the file does not declare them."""

import numpy as np

_MAX_COORDINATE = 1e15  # beyond any length, in any unit
_MAX_CHANNEL_VALUE = 1e30  # rasters mark missing values with the limits of float32
_SENTINELS = (-999, -9999, -32767, -32768, -99999, -999999)


def mask_extreme_values(values: np.ndarray, limit: float = _MAX_CHANNEL_VALUE) -> np.ndarray:
    """`values` with NaN for those beyond `limit`. A copy only if there are any."""
    if values.dtype.kind != "f":
        return values
    is_extreme = np.abs(values) > np.float64(limit)
    return np.where(is_extreme, np.nan, values) if is_extreme.any() else values


def mask_no_data_coordinates(values: np.ndarray) -> np.ndarray:
    """One axis as float64, with NaN for extreme values and for an isolated sentinel like -9999."""
    values = mask_extreme_values(np.ascontiguousarray(values, np.float64), _MAX_COORDINATE)
    lowest = np.fmin.reduce(values, initial=np.inf)
    if lowest in _SENTINELS:
        others = values[values > lowest]
        # In millimetres, -9999 is an ordinary coordinate among others.
        if len(others) and others.min() - lowest > np.ptp(others):
            return np.where(values == lowest, np.nan, values)
    return values
