"""What the benchmarks share: clocks, processes and printing."""

import multiprocessing
import statistics
import subprocess
import sysconfig
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

Row = tuple[str, float, str]  # what was measured, its value, and its unit with any remarks

_MIN_REPEAT_COUNT = 3
_TIMEOUT_FACTOR = 8
_NAME_WIDTH = 50


def run_in_fresh_process[Result](function: Callable[[], Result]) -> Result:
    """Run `function`, which must pickle, in a new process with no earlier memory or threads."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function).result()


def read_clock(device: str) -> float:
    """Seconds on the wall clock, after synchronising with the device."""
    if device != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter()


def measure_seconds(function: Callable[[], object], device: str = "cpu") -> float:
    start = read_clock(device)
    function()
    return read_clock(device) - start


def measure_median_milliseconds(
    function: Callable[[], object], device: str = "cpu", seconds: float = 1.0
) -> float:
    """After a warm-up run, the median of the runs that fill `seconds`.

    There are at least three, unless fewer have already taken eight times `seconds`.
    """
    function()
    times = [measure_seconds(function, device)]
    while sum(times) < seconds * (_TIMEOUT_FACTOR if len(times) < _MIN_REPEAT_COUNT else 1):
        times.append(measure_seconds(function, device))
    return 1000 * statistics.median(times)


def run_command(name: str, *arguments: str, directory: Path | None = None) -> str:
    """Run an installed command, such as `octant-train`, and return all that it printed."""
    result = subprocess.run(
        [Path(sysconfig.get_path("scripts"), name), *arguments],
        cwd=directory,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if result.returncode:
        raise RuntimeError(f"{name} {' '.join(arguments)}\n{result.stdout}")
    return result.stdout


def format_verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def format_rows(rows: Iterable[Row]) -> Iterator[str]:
    """Aligned lines. Text before a ": " becomes a heading, which the rows below it share."""
    previous_headings: list[str] = []
    for label, value, unit in rows:
        *headings, name = label.split(": ")
        for depth, heading in enumerate(headings, 1):
            if headings[:depth] != previous_headings[:depth]:
                yield "  " * depth + heading
        previous_headings = headings
        indented = "  " * (len(headings) + 1) + name
        formatted = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
        yield f"{indented:{_NAME_WIDTH}}{formatted:>9} {unit}"


def print_rows(measure: Callable[[], Iterable[Row]]) -> None:
    for line in format_rows(measure()):
        print(line, flush=True)
