import pytest
from scipy import stats

from octant_cnn.reporting.estimates import estimate_difference

BASELINE = [91.0, 91.4, 90.8]


@pytest.mark.parametrize(
    ("values", "verdict"),
    [([88.0, 88.9, 88.3, 87.1], "lower"), ([95.0, 95.2], "higher"), ([89.0, 92.0], "inconclusive")],
)
def test_unpaired_interval_is_welchs(values, verdict):
    difference = estimate_difference(values, BASELINE, paired=False)
    expected = stats.ttest_ind(values, BASELINE, equal_var=False).confidence_interval(0.95)
    assert difference.interval == pytest.approx(tuple(expected))
    assert difference.verdict == verdict


@pytest.mark.parametrize(
    ("values", "baseline", "paired", "reason"),
    [
        ([80.0], BASELINE, False, "n=1"),
        (BASELINE, [80.0], False, "n=1"),
        ([25.0, 25.0], [50.0, 50.0], False, "zero spread"),
        ([value + 0.1 for value in BASELINE], BASELINE, True, "zero spread"),
    ],
)
def test_verdict_is_inconclusive_without_variance(values, baseline, paired, reason):
    difference = estimate_difference(values, baseline, paired)
    assert difference.interval is None
    assert difference.verdict == f"inconclusive: {reason} gives no interval"


@pytest.mark.filterwarnings("error")
def test_interval_for_one_constant_group_matches_the_t_table():
    # The standard error is 1, with 1 degree of freedom.
    difference = estimate_difference([1.0, 3.0], [5.0, 5.0], paired=False)
    assert difference.interval == pytest.approx((-3 - 12.706, -3 + 12.706), abs=1e-3)
