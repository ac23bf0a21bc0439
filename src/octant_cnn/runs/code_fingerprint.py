"""A hash of the source code that can affect a run's result."""

import ast
import importlib.util
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from octant_cnn.io.hashing import hash_values
from octant_cnn.io.source_code import hash_package

UNKNOWN_FINGERPRINT = "unknown"  # stands for the code of a run that recorded none

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# Prefixes of the modules that only parse arguments, present results or manage files and processes.
# The values in the YAML configs are part of the run's id.
_EXCLUDED_PREFIXES = (
    *("cli/", "reporting/", "console.py", "errors.py", "validation.py"),
    *("data/download.py", "inference/export/", "loggers/"),
    *("callbacks/progress_", "callbacks/sample_collector.py", "callbacks/signal_check.py"),
    *("runs/code_fingerprint.py", "runs/config.py", "runs/overrides.py", "runs/identity.py"),
    *("runs/run_directory.py", "runs/selection.py", "runs/launcher.py", "signals.py"),
    *("runs/provenance.py", "runs/applicability.py", "runs/checks.py", "runs/description.py"),
    *("runs/job.py", "runs/parallel_jobs.py", "runs/run_store.py", "runs/search.py"),
    *("runs/sweep_plan.py", "runs/wandb_run.py", "callbacks/step_recorder.py"),
)
# A run records the versions of these in place of their source.
_LIBRARIES = {"octant_cnn", "torch", "torchmetrics", "pytorch_lightning", "lightning"}


def get_code_fingerprint(targets: Iterable[str] = ()) -> str:
    """Of this package, of the packages that hold the dotted paths `targets`, and of the user's
    modules that those import.

    Each is read once in a process, which keeps running the code that it has imported.
    """
    fingerprint = hash_package(_PACKAGE_DIRECTORY, _EXCLUDED_PREFIXES)
    paths = _find_user_code(targets)
    return hash_values(fingerprint, *map(hash_package, paths)) if paths else fingerprint


def _find_user_code(targets: Iterable[str]) -> list[Path]:
    """The top-level packages of `targets`, and their imports from outside the libraries."""
    target_names = {target.partition(".")[0] for target in targets}
    library_directories = [sysconfig.get_path(key) for key in ("stdlib", "purelib", "platlib")]
    pending, visited, locations = set(target_names), set(_LIBRARIES), dict[tuple[str, int], Path]()
    while pending := pending - visited:
        visited.add(name := pending.pop())
        for path in _locate_module(name):
            if name in target_names or not any(map(path.is_relative_to, library_directories)):
                locations[name, len(locations)] = path
                pending |= set(_iterate_imported_names(path))
    return [path for _, path in sorted(locations.items())]


def _locate_module(name: str) -> list[Path]:
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(name):
            origin = [spec.origin] if spec.origin and spec.origin.endswith(".py") else []
            return list(map(Path, spec.submodule_search_locations or origin))
    return []


def _iterate_imported_names(location: Path) -> Iterator[str]:
    for path in [location] if location.is_file() else location.rglob("[!.]*.py"):
        with suppress(SyntaxError, ValueError):  # a module that this run does not import
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Import):
                    yield from (alias.name.partition(".")[0] for alias in node.names)
                elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                    yield node.module.partition(".")[0]
