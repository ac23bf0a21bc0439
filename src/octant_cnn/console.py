"""Terminal output: results go to standard output, progress and warnings to standard error."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
)

# Markup and emoji codes are off, so that class and file names stay text.
out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
err = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def create_progress_bar() -> Progress:
    """A bar with the time left, drawn on a terminal only."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("left"),
        console=err,
        transient=True,
        refresh_per_second=2,
        disable=not err.is_terminal,
    )


def track_progress[Item](
    items: Iterable[Item], description: str, total: int | None = None
) -> Iterator[Item]:
    """Yield `items` under a progress bar."""
    with create_progress_bar() as bar:
        yield from bar.track(items, total=total, description=description)
