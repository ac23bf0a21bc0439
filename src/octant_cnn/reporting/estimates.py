"""Means over seeds, and confidence intervals for their differences."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

CONFIDENCE = 0.95
_ROUNDING_ERROR = 1e-9


@dataclass(frozen=True)
class Estimate:
    mean: float
    standard_deviation: float | None  # of the sample; None for a single value
    seed_count: int

    @classmethod
    def from_values(cls, values: Sequence[float]) -> "Estimate":
        return cls(fmean(values), stdev(values) if len(values) > 1 else None, len(values))

    def format_mean(self, digits: int) -> str:
        """The mean, and the standard deviation if there is one."""
        values = (v for v in (self.mean, self.standard_deviation) if v is not None)
        return " ± ".join(f"{value:.{digits}f}" for value in values)

    @property
    def interval(self) -> tuple[float, float] | None:
        """Student's t interval of the mean. Like a difference, it has none without any spread."""
        if (deviation := self.standard_deviation or 0) < _ROUNDING_ERROR:
            return None
        from scipy import stats

        scale = deviation / self.seed_count**0.5
        low, high = stats.t.interval(CONFIDENCE, self.seed_count - 1, self.mean, scale)
        return float(low), float(high)


@dataclass(frozen=True)
class Difference:
    mean: float
    interval: tuple[float, float] | None
    paired: bool = False
    no_interval_reason: str = ""
    same_code: bool = True

    @property
    def sign(self) -> int:
        """1 or -1 if the interval lies above or below zero, otherwise 0."""
        low, high = self.interval or (0, 0)
        return (low > 0) - (high < 0)

    @property
    def qualifiers(self) -> str:
        """The text that follows a verdict."""
        reason = f": {self.no_interval_reason} gives no interval" if self.interval is None else ""
        return reason + " (paired)" * self.paired + " (different code)" * (not self.same_code)

    @property
    def verdict(self) -> str:
        return {1: "higher", -1: "lower", 0: "inconclusive"}[self.sign] + self.qualifiers


def estimate_difference(
    values: Sequence[float], baseline: Sequence[float], paired: bool
) -> Difference:
    """The mean of `values` minus that of `baseline`, with Welch's or the paired t interval."""
    mean = fmean(values) - fmean(baseline)
    if min(len(values), len(baseline)) < 2:
        return Difference(mean, None, no_interval_reason="n=1")
    groups = (
        [[a - b for a, b in zip(values, baseline, strict=True)]] if paired else [values, baseline]
    )
    # Seeds that tie on a small test set do not prove that there is no noise.
    if max(map(stdev, groups)) < _ROUNDING_ERROR:
        return Difference(mean, None, no_interval_reason="zero spread")
    # Training imports this module, and scipy.stats is slow to import.
    from scipy import stats

    with warnings.catch_warnings():
        # SciPy warns of a group without variance, although the other group has some.
        warnings.filterwarnings("ignore", "Precision loss", RuntimeWarning)
        if paired:
            result = stats.ttest_rel(values, baseline)
        else:
            result = stats.ttest_ind(values, baseline, equal_var=False)
    low, high = result.confidence_interval(CONFIDENCE)
    return Difference(mean, (float(low), float(high)), paired)
