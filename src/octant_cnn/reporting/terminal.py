"""Tables in the terminal."""

from rich.cells import cell_len, set_cell_size

from octant_cnn.console import out
from octant_cnn.reporting.layout import COLUMN_GAP, Grid, Section

PIPED_WIDTH = 160


def _format_grid(grid: Grid) -> str:
    """Padded by hand: rich's tables would shorten cells to fit, and take seconds for a sweep."""
    widths = [max(map(cell_len, column)) for column in zip(grid.header, *grid.rows, strict=True)]
    rows = [grid.header, ["-" * width for width in widths], *grid.rows]
    gap = " " * COLUMN_GAP
    return "\n".join(gap.join(map(set_cell_size, row, widths)).rstrip() for row in rows)


def print_section(section: Section) -> None:
    width = out.width if out.is_terminal else PIPED_WIDTH
    grids = [_format_grid(part) for grid in section.grids for part in grid.split(width)]
    out.print(section.title, style="bold")
    if section.caveat:
        out.print(section.caveat, style="bold yellow")
    blocks = [section.conditions, section.summary, *grids, "\n".join(section.notes)]
    out.print("\n\n".join(filter(None, blocks)), end="\n\n")
