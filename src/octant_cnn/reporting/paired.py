"""Comparing two runs on the same test samples."""

from pathlib import Path
from statistics import fmean

from scipy import stats

from octant_cnn.errors import InputError
from octant_cnn.reporting import layout
from octant_cnn.reporting.estimates import estimate_difference
from octant_cnn.reporting.predictions import read_predictions
from octant_cnn.reporting.record import RunRecord

_NOTE = (
    "This covers the choice of test samples, for these two networks. It does not cover the "
    "variation between seeds, so it cannot show that one setting is better than another."
)


def build_paired_section(directory: Path, baseline_directory: Path) -> layout.Section:
    """McNemar's exact test for classifiers, and the paired t test for segmenters."""
    directories = [directory, baseline_directory]
    samples, baseline_samples = map(read_predictions, directories)
    # A directory of octant-eval has no record of a run.
    records = [RunRecord.read(d) for d in directories if (d / RunRecord.file_name).exists()]
    has_same_targets = [row.target for row in samples] == [row.target for row in baseline_samples]
    if not has_same_targets or len({record.data_fingerprint for record in records}) > 1:
        raise InputError(f"{directory} and {baseline_directory} were tested on different samples")
    scores, baseline = ([100 * row.score for row in rows] for rows in (samples, baseline_samples))
    win_count = sum(a > b for a, b in zip(scores, baseline, strict=True))
    loss_count = sum(a < b for a, b in zip(scores, baseline, strict=True))
    difference = estimate_difference(scores, baseline, paired=True)
    if samples[0].prediction:
        test_name, discordant_count = "McNemar's exact test", win_count + loss_count
        p_value = stats.binomtest(win_count, discordant_count).pvalue if discordant_count else 1
    else:
        test_name = "paired t test"
        p_value = stats.ttest_rel(scores, baseline).pvalue if difference.interval else None
    runs = layout.Grid(
        ["run", "mean score (%)", "samples on which it is better"],
        [
            [str(directory), f"{fmean(scores):.2f}", str(win_count)],
            [str(baseline_directory), f"{fmean(baseline):.2f}", str(loss_count)],
        ],
    )
    p_text = layout.ABSENT if p_value is None else f"{p_value:.3g}"
    test = layout.Grid(
        ["first minus second", layout.INTERVAL_HEADER, f"p ({test_name})"],
        [[*layout.format_difference(difference), p_text]],
    )
    return layout.Section(f"Paired test on {len(scores)} samples", "", [runs, test], [_NOTE])
