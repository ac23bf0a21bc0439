"""Copy the records of finished runs into experiments/results, and rebuild the report there.

    python -m experiments.record SOURCE_DIRECTORY

A record that is already there is never replaced. To replace one, delete its directory first.
"""

import argparse
import json
import logging
import re
import shutil
from pathlib import Path, PurePosixPath

from octant_cnn.cli.guard import report_errors
from octant_cnn.console import out
from octant_cnn.errors import InputError
from octant_cnn.io.atomic import write_atomically, write_json
from octant_cnn.reporting.collect import Run, collect_runs
from octant_cnn.reporting.escaping import escape_unprintable
from octant_cnn.reporting.history import HISTORY_FILE
from octant_cnn.reporting.record import ComplexityRecord, Confusion, Metrics, RunRecord
from octant_cnn.reporting.report import build_request, warn_of_skipped, write_files

log = logging.getLogger("octant_cnn.record")

RESULTS_DIRECTORY = Path(__file__).parent / "results"
_ABSOLUTE_PATH = re.compile(r"""(?:^|[\s=,:\['"])~?/[^\s/]""")


def shorten_path(override: str) -> str:
    """`key=name` for `key=/absolute/path/name`. Any other override is returned unchanged."""
    key, _, value = override.partition("=")
    path = value.strip("'\"")
    return f"{key}={PurePosixPath(path).name}" if path.startswith(("/", "~/")) else override


def read_portable_record(run: Run) -> dict[str, object]:
    """The content of the run's run.json, without the absolute paths of this machine."""
    path = run.directory / RunRecord.file_name
    content = json.loads(path.read_bytes())
    content["overrides"] = [shorten_path(override) for override in run.record.overrides]
    for text in (*content["overrides"], content["data_description"]):
        if _ABSOLUTE_PATH.search(text):
            raise InputError(f"{path}: a record must hold no absolute path, but found {text!r}")
    return content


def copy_record(
    source_directory: Path,
    results_directory: Path,
    file_names: list[str],
    run_record: dict[str, object] | None = None,
) -> None:
    """Copy `file_names`, and write any `run_record`, into a new directory of the results."""
    name = source_directory.resolve().name
    destination, suffix = results_directory / name, 1
    while destination.exists():
        suffix += 1
        destination = results_directory / f"{name}-{suffix}"
    with write_atomically(destination) as partial_directory:
        partial_directory.mkdir()
        for file_name in file_names:
            shutil.copyfile(source_directory / file_name, partial_directory / file_name)
        if run_record is not None:
            write_json(partial_directory / RunRecord.file_name, run_record)
    out.print(escape_unprintable(f"Recorded {destination.name}"))


def list_result_files(run: Run) -> list[str]:
    """The files that are copied unchanged."""
    file_names = [Metrics.file_name]
    if run.record.task == "semseg":
        file_names.append(Confusion.file_name)
    if (run.directory / HISTORY_FILE).exists():
        file_names.append(HISTORY_FILE)
    else:
        log.warning(
            "%s has no %s, so its record has no curve", escape_unprintable(run.name), HISTORY_FILE
        )
    return file_names


def record_results(source_directory: Path, results_directory: Path) -> None:
    source = collect_runs(source_directory)
    warn_of_skipped(source)
    if not source.runs and not source.complexities:
        raise InputError(f"{source_directory} holds no finished run")
    run_records = {run: read_portable_record(run) for run in source.runs}
    results_directory.mkdir(parents=True, exist_ok=True)
    recorded = collect_runs(results_directory)
    recorded_runs = {run.key: run for run in recorded.runs}
    for run, run_record in run_records.items():
        if (previous := recorded_runs.get(run.key)) is None:
            copy_record(run.directory, results_directory, list_result_files(run), run_record)
        elif previous.metrics != run.metrics:
            log.warning(
                "kept %s, which is the same run with other metrics",
                escape_unprintable(previous.name),
            )
    for directory, complexity in source.complexities.items():
        if complexity not in recorded.complexities.values():
            copy_record(directory, results_directory, [ComplexityRecord.file_name])
    recorded = collect_runs(results_directory)
    warn_of_skipped(recorded)
    write_files(results_directory, recorded, build_request(recorded))


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m experiments.record", description=__doc__.partition("\n")[0]
    )
    parser.add_argument("source_directory", type=Path, help="a directory of runs, at any depth")
    parser.add_argument("--results-directory", type=Path, default=RESULTS_DIRECTORY)
    arguments = parser.parse_args()
    with report_errors():
        record_results(arguments.source_directory, arguments.results_directory)


if __name__ == "__main__":
    main()
