"""The figures of one run directory."""

import io
import logging
from collections.abc import Iterator
from pathlib import Path

from matplotlib.figure import Figure

from octant_cnn.errors import InputError
from octant_cnn.io.atomic import write_atomically
from octant_cnn.reporting.charts import draw_confusion_matrix, draw_curves, read_curves
from octant_cnn.reporting.cloud_figures import CLOUD_FIGURES
from octant_cnn.reporting.history import HISTORY_FILE
from octant_cnn.reporting.panels import use_figure_style
from octant_cnn.reporting.record import Confusion
from octant_cnn.reporting.samples import SAMPLES_FILE, load_samples

log = logging.getLogger(__name__)

CAPTIONS = {
    "curves": "Learning curves",
    "confusion": "Confusion matrix",
    "mistakes": "The worst mistakes",
    "parts": "Parts: truth above prediction",
    "rooms": "Scenes: truth beside prediction",
    "boxes": "Boxes on the image and in the scan",
    "neighbors": "Nearest neighbours against octant neighbours",
}


def _draw_history(run_directory: Path) -> Iterator[tuple[str, Figure]]:
    if curves := read_curves(run_directory):
        yield "curves", draw_curves(curves)


def _draw_confusion(run_directory: Path) -> Iterator[tuple[str, Figure]]:
    yield "confusion", draw_confusion_matrix(Confusion.read(run_directory))


def _draw_samples(run_directory: Path) -> Iterator[tuple[str, Figure]]:
    sample_set = load_samples(run_directory)
    for kind, (name, max_sample_count, draw) in CLOUD_FIGURES.items():
        if samples := [sample for sample in sample_set.samples if sample.kind == kind]:
            yield name, draw(samples[:max_sample_count], sample_set.class_names)


def encode_png(figure: Figure) -> bytes:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=100, pil_kwargs={"compress_level": 3})
    return png.getvalue()


def _render_figures(run_directory: Path) -> dict[str, bytes]:
    """Each figure whose source file exists, as PNG. A corrupt file is skipped with a warning."""
    pngs = {}
    sources = {
        HISTORY_FILE: _draw_history,
        Confusion.file_name: _draw_confusion,
        SAMPLES_FILE: _draw_samples,
    }
    with use_figure_style():
        for file_name, draw_figures in sources.items():
            try:
                for name, figure in (
                    draw_figures(run_directory) if (run_directory / file_name).exists() else ()
                ):
                    pngs[name] = encode_png(figure)
            except InputError as error:
                log.warning("no figure from %s", error)
    return pngs


def get_run_figures(run_directory: Path) -> dict[str, bytes]:
    """The run's stored PNGs by name. If it has none, they are rendered but not written."""
    paths = {name: run_directory / f"{name}.png" for name in CAPTIONS}
    stored = {name: path.read_bytes() for name, path in paths.items() if path.exists()}
    return stored or _render_figures(run_directory)


def draw_run(run_directory: Path) -> list[Path]:
    """Write the run's figures into `run_directory` as `<name>.png`, and return their paths."""
    paths = []
    for name, png in _render_figures(run_directory).items():
        paths.append(run_directory / f"{name}.png")
        with write_atomically(paths[-1]) as partial_path:
            partial_path.write_bytes(png)
    return paths
