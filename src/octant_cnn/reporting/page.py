"""The report as one HTML page that needs no other file."""

import base64
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from octant_cnn.errors import InputError
from octant_cnn.reporting.code_versions import get_code_version
from octant_cnn.reporting.collect import Run
from octant_cnn.reporting.comparison import Comparison
from octant_cnn.reporting.documents import SIGNATURE
from octant_cnn.reporting.escaping import escape_unprintable
from octant_cnn.reporting.layout import FAILURE_MARK, LEGEND, Grid, Section
from octant_cnn.reporting.pictures import CAPTIONS, get_run_figures
from octant_cnn.reporting.robustness import RobustnessTable
from octant_cnn.reporting.samples import SAMPLES_FILE, load_samples
from octant_cnn.reporting.series import group_by
from octant_cnn.reporting.table_figures import render_table_figures
from octant_cnn.reporting.tables import Table, format_run_label
from octant_cnn.reporting.viewer import build_views

log = logging.getLogger(__name__)

HTML_START = f"<!DOCTYPE html><!-- {SIGNATURE} -->"
MAX_GALLERIES = 12
MAX_CURVE_FIGURES = 20  # of about 0.1 MB each
MAX_GALLERY_BYTES = 12_000_000  # with plotly's 5 MB and the tables, a page stays under 20 MB
# In characters, for a window of 1280 pixels. A longer cell wraps, and so does a header.
MAX_GRID_WIDTH, MAX_CELL_WIDTH = 124, 22


@dataclass
class Gallery:
    title: str
    directory: str
    figures: dict[str, str]  # caption: PNG in base64
    views: list[dict[str, Any]]


def _measure_column(column: Sequence[str]) -> int:
    header, *cells = column
    return min(max(map(len, [*header.split(), *cells])), MAX_CELL_WIDTH)


def _split_grid(grid: Grid) -> list[Grid]:
    return grid.split(MAX_GRID_WIDTH, _measure_column)


def _encode_figures(pngs: dict[str, bytes]) -> dict[str, str]:
    return {caption: base64.b64encode(png).decode() for caption, png in pngs.items()}


def render_html_page(
    sections: list[Section],
    lists: list[Section],
    runs: list[Run],
    sources: dict[Section, Table | Comparison | RobustnessTable],
) -> str:
    """The sections, then the figures of some of the runs, then the lists.

    A section that is a key of `sources` also shows the charts of that table's rows.
    """
    from plotly.offline import get_plotlyjs

    figures = {
        section: _encode_figures(render_table_figures(source, index < MAX_CURVE_FIGURES))
        for index, (section, source) in enumerate(sources.items())
    }
    galleries = _build_galleries(runs)
    environment = Environment(
        loader=PackageLoader("octant_cnn.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return HTML_START + environment.get_template("page.html").render(
        legend=LEGEND if any(isinstance(source, Table) for source in sources.values()) else None,
        sections=sections,
        figures=figures,
        split_grid=_split_grid,
        max_cell_width=MAX_CELL_WIDTH,
        classes={"missing": "muted", "quoted": "muted", FAILURE_MARK: "failed"},
        lists=lists,
        galleries=galleries,
        run_count=len(runs),
        plotly=get_plotlyjs() if any(gallery.views for gallery in galleries) else None,
    )


def _select_representative_runs(runs: list[Run]) -> list[Run]:
    """The first seed of each series. Tasks and settings are interleaved, the full model first."""

    def get_sort_key(run: Run) -> tuple[bool, bool, int, int]:
        record = run.record
        return run.is_tuning, record.model != "octant_cnn", len(record.ablation), record.seed

    series = group_by(sorted(runs, key=get_sort_key), lambda run: run.series_key)
    first_runs = [members[0] for members in series.values()]
    queues = group_by(first_runs, lambda run: (run.record.task, run.setting)).values()
    return [run for group in zip_longest(*queues) for run in group if run]


def _build_galleries(runs: list[Run]) -> list[Gallery]:
    galleries, remaining_bytes = [], MAX_GALLERY_BYTES
    for run in _select_representative_runs(runs)[:MAX_GALLERIES]:
        gallery = _build_gallery(run)
        size = sum(map(len, gallery.figures.values())) + len(json.dumps(gallery.views))
        if (gallery.figures or gallery.views) and size <= remaining_bytes:
            galleries.append(gallery)
            remaining_bytes -= size
    return galleries


def _build_gallery(run: Run) -> Gallery:
    record = run.record
    conditions = [record.dataset, record.recipe, record.budget, *record.overrides]
    title = (
        f"{record.task}: {format_run_label(run)}, seed {record.seed} "
        f"({', '.join(conditions)}, {get_code_version(record).label})"
    )
    gallery = Gallery(escape_unprintable(title), escape_unprintable(run.name), {}, [])
    try:
        pngs = get_run_figures(run.directory)
        gallery.figures = _encode_figures({CAPTIONS[name]: png for name, png in pngs.items()})
        if (run.directory / SAMPLES_FILE).exists():
            gallery.views = list(build_views(load_samples(run.directory)))
    except (InputError, OSError) as error:
        log.warning("not on the page: %s", escape_unprintable(str(error)))
    return gallery
