"""Draw a classified tile from above and in section, as `docs/airborne.png` shows one.

python -m experiments.airborne.figure CLASSIFIED.laz OUTPUT.png CREDIT
"""

import sys

import laspy
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

CLASSES = {
    2: ("ground", "#d8c49a"),
    3: ("low vegetation", "#c5dd6b"),
    4: ("medium vegetation", "#6cbb55"),
    5: ("high vegetation", "#1f7040"),
    6: ("building", "#c8462f"),
    1: ("other", "#4058c8"),
}
SECTION_WIDTH = 3.0  # metres


def main(source: str, target: str, credit: str) -> None:
    las = laspy.read(source)
    las = las[np.isin(las.classification, list(CLASSES))]
    order = np.argsort(las.z)
    x, y, z = (las.xyz - las.xyz.min(axis=0))[order].T
    colors = np.array([CLASSES[code][1] for code in np.asarray(las.classification)[order]])
    # The section crosses the most building points.
    counts, edges = np.histogram(y[colors == CLASSES[6][1]], np.arange(0, y.max(), SECTION_WIDTH))
    start = edges[counts.argmax()]
    in_section = (y >= start) & (y < start + SECTION_WIDTH)
    figure = Figure(figsize=(7, 8.6), layout="constrained")
    above, section = figure.subplots(2, height_ratios=[y.max(), np.ptp(z[in_section]) + 8])
    above.scatter(x, y, c=colors, s=0.8, linewidths=0)
    above.axhline(start + SECTION_WIDTH / 2, color="black", linewidth=0.6, linestyle="--")
    section.scatter(x[in_section], z[in_section], c=colors[in_section], s=1.2, linewidths=0)
    for axes in (above, section):
        axes.set(aspect="equal", xlim=(0, x.max()))
        axes.set_axis_off()
    handles = [Patch(color=color, label=name) for name, color in CLASSES.values()]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False, title=credit)
    figure.savefig(target, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
