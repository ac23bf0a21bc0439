"""The figures below a table on the page."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from octant_cnn.reporting.charts import Curves, draw_curve_comparison, to_curves
from octant_cnn.reporting.comparison import Comparison
from octant_cnn.reporting.interval_charts import draw_row_chart, draw_setting_charts, wrap_label
from octant_cnn.reporting.layout import INTERVAL_HEADER
from octant_cnn.reporting.panels import use_figure_style
from octant_cnn.reporting.pictures import encode_png
from octant_cnn.reporting.robustness import RobustnessTable, draw_robustness_chart
from octant_cnn.reporting.tables import Line, Table

_MAX_CURVE_LABEL_COUNT = 10  # matplotlib's colours


def render_table_figures(
    source: Table | Comparison | RobustnessTable, include_curves: bool
) -> dict[str, bytes]:
    """PNGs by caption."""
    with use_figure_style():
        figures = _draw_figures(source, include_curves)
        return {caption: encode_png(figure) for caption, figure in figures if figure}


def _draw_figures(
    source: Table | Comparison | RobustnessTable, include_curves: bool
) -> Iterator[tuple[str, Figure | None]]:
    if isinstance(source, RobustnessTable):
        yield "Accuracy against the strength of each corruption", draw_robustness_chart(source)
        return
    table = source.table if isinstance(source, Comparison) else source
    yield f"Each row's mean, with its {INTERVAL_HEADER} over seeds", draw_row_chart(table)
    if isinstance(source, Comparison):
        yield f"{table.compared.label} against each setting", draw_setting_charts(source)
    curves = [(wrap_label(line.label), c) for line in table.lines if (c := _list_curves(line))]
    if include_curves and len(curves) > 1:
        caption = "Learning curves, one for each seed and fold"
        if len(curves) > _MAX_CURVE_LABEL_COUNT:
            caption += f", of the first {_MAX_CURVE_LABEL_COUNT} rows"
        shown = dict(curves[:_MAX_CURVE_LABEL_COUNT])
        yield caption, draw_curve_comparison(shown, table.compared.key.replace("test/", "val/", 1))


def _list_curves(line: Line) -> list[Curves]:
    """The curves of each training. Runs that test the same weights share one training."""
    histories = {run.record.training_id: run.history for run in line.series.runs if run.history}
    return list(filter(None, map(to_curves, histories.values())))
