"""Selecting among the results that different versions of the code produce for one command."""

import glob
import itertools
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from octant_cnn.errors import InputError
from octant_cnn.reporting.code_versions import format_fingerprints
from octant_cnn.runs.code_fingerprint import UNKNOWN_FINGERPRINT

log = logging.getLogger(__name__)


class StoredResult(NamedTuple):
    directory: Path
    code_fingerprints: list[str]
    completion_marker: Path
    """The file that is written last."""

    @property
    def is_finished(self) -> bool:
        return self.completion_marker.exists()

    def is_from(self, fingerprint: str) -> bool:
        """Whether the code of `fingerprint` was the last to work on it."""
        return self.code_fingerprints[-1:] == [fingerprint]


class Selection(NamedTuple):
    directory: Path
    is_finished: bool
    notice: str | None = None

    def log_notice(self) -> None:
        if self.notice:
            log.info(self.notice)


def describe_code_change(code_fingerprints: Sequence[str], fingerprint: str) -> str:
    return (
        f"other code (fingerprint {format_fingerprints(code_fingerprints)}; "
        f"this code is {format_fingerprints([fingerprint])})"
    )


def append_current_fingerprint(code_fingerprints: Sequence[str], fingerprint: str) -> list[str]:
    """The history of weights that `code_fingerprints` trained and that this code takes over."""
    earlier = list(code_fingerprints) or [UNKNOWN_FINGERPRINT]
    return earlier if earlier[-1] == fingerprint else [*earlier, fingerprint]


def select_directory(
    directory: Path,
    read_result: Callable[[Path], StoredResult | None],
    *,
    fingerprint: str,
    reuse: bool,
    allow_siblings: bool,
) -> Selection:
    """The directory whose result the command reports, resumes or creates.

    `read_result` returns None for an unused directory. If `directory` holds a finished result of
    other code, `allow_siblings` permits a `-code<fingerprint>` directory beside it.
    """
    candidates = [directory]
    if allow_siblings:
        candidates += sorted(directory.parent.glob(f"{glob.escape(directory.name)}-code*"))
    results = [result for result in map(read_result, candidates) if result]
    finished = [result for result in results if result.is_finished]
    finished.sort(
        key=lambda result: (result.is_from(fingerprint), result.completion_marker.stat().st_mtime)
    )
    if finished and finished[-1].is_from(fingerprint):
        history = finished[-1].code_fingerprints
        notice = f"Several versions of the code worked on it: {format_fingerprints(history)}."
        return Selection(finished[-1].directory, True, notice if len(history) > 1 else None)
    if finished and reuse:
        change = describe_code_change(finished[-1].code_fingerprints, fingerprint)
        notice = f"reuse=true accepts {change}."
        return Selection(finished[-1].directory, True, notice)
    if unfinished := [result for result in results if result not in finished]:
        return Selection(
            max(unfinished, key=lambda result: result.is_from(fingerprint)).directory, False
        )
    if not finished:
        return Selection(directory, False)
    conflict = (
        f"{finished[-1].directory} holds a finished run of "
        f"{describe_code_change(finished[-1].code_fingerprints, fingerprint)}"
    )
    if not allow_siblings:
        raise InputError(f"{conflict}; choose another output_dir, or accept it with reuse=true")
    # The first name is occupied if this code started a run that other code finished.
    stem = f"{directory}-code{format_fingerprints([fingerprint])}"
    names = itertools.chain([stem], (f"{stem}-{index}" for index in itertools.count(2)))
    occupied = {result.directory for result in results}
    unused = next(path for path in map(Path, names) if path not in occupied)
    return Selection(unused, False, f"{conflict}. Starting a new run; reuse=true accepts that one.")
