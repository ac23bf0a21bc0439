"""How each program in the docs is validated, and which are also run."""

import re
import runpy
import shlex
import sys
import tomllib
from importlib import import_module
from importlib.util import find_spec
from itertools import dropwhile, takewhile
from unittest.mock import patch

from octant_cnn.cli.arguments import parse_arguments
from octant_cnn.cli.comparison import ComparisonArguments
from tests.manual.inputs import create_input
from tests.manual.pages import ROOT
from tests.manual.training import check_training, reduce_to_smoke_run

_PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
# A GPU, several processes, a cluster or an account. Such a command is checked, but not run.
_UNAVAILABLE_IN_CI = re.compile(
    r"trainer=(gpu|mps|ddp)|trainer\.(devices|accelerator)=|device=cuda|hydra/launcher=|logger=wandb"
    r"|group="
)
_QUICK_SCRIPTS = [["-m", "experiments.own_scans", "split"]]


def parse_command_lines(script):
    """Yield the argv of each command, without comments and leading environment variables."""
    for line in script.replace("\\\n", " ").splitlines():
        if argv := shlex.split(line, comments=True):
            yield list(dropwhile(re.compile(r"[A-Z_]+=").match, argv))


def _check_arguments(name):
    def check(argv):
        module = import_module(_PROJECT["scripts"][name].partition(":")[0])
        is_comparison = any(argument.startswith("predicted=") for argument in argv)
        parse_arguments(ComparisonArguments if is_comparison else module.Arguments, name, argv)

    return check


def _check_benchmarks(argv):
    for name in takewhile(re.compile(r"[a-z_]+").fullmatch, argv):
        if name != "all":
            assert hasattr(import_module(f"experiments.benchmarks.{name}"), "measure"), name


def _check_make(argv):
    target, *variables = argv
    assert re.search(rf"^{target}:", (ROOT / "Makefile").read_text(), re.M), "no such target"
    arguments = shlex.split(dict(argument.split("=", 1) for argument in variables).get("ARGS", ""))
    if target == "tables":
        check_training(["experiment=table1", *arguments])
    elif target == "bench":
        _check_benchmarks(arguments)
    elif target == "test":
        _check_paths(arguments)


def _check_python(argv):
    match argv:
        case ["-m", "src.train", *overrides]:
            check_training(overrides)
        case ["-m", "experiments.benchmarks", *names]:
            _check_benchmarks(names)
        case ["-m", module, *_]:
            assert find_spec(module), "no such module"
        case [script, *_]:
            assert (ROOT / script).is_file(), "no such script"


def _check_pip(argv):
    assert argv[0] == "install"
    for extras in re.findall(r"\[(.*)\]", argv[-1]):
        assert set(extras.split(",")) <= set(_PROJECT["optional-dependencies"]), "no such extra"


def _check_paths(argv):
    for path in filter(re.compile(r"(tests|experiments)/").match, argv):
        assert (ROOT / path.partition("::")[0]).exists(), f"{path} does not exist"


def _check_wandb(argv):
    assert argv[0] in ("login", "sync", "sweep", "agent")
    _check_paths(argv)


def _check_launched(argv):
    check_command(list(dropwhile(re.compile("--").match, argv)))


CHECKS = {name: _check_arguments(name) for name in _PROJECT["scripts"]} | {
    "octant-train": check_training,
    "make": _check_make,
    "python": _check_python,
    "pip": _check_pip,
    "pytest": _check_paths,
    "wandb": _check_wandb,
    "torchrun": _check_launched,
    "srun": _check_launched,
}


def check_command(argv):
    """Validate a command without running it."""
    program, *arguments = argv
    assert program in CHECKS, f"{program}: add a check for this program to CHECKS"
    CHECKS[program](arguments)


def run_command(argv, command):
    """Run a command in the working directory on generated inputs, unless CI lacks what it needs."""
    if argv[:3] == ["python", "-m", "src.train"]:
        argv = ["octant-train", *argv[3:]]
    program, *arguments = argv
    if program == "python" and arguments[:3] in _QUICK_SCRIPTS:
        for argument in arguments:
            create_input(argument)
        with patch.object(sys, "argv", arguments[1:]):
            runpy.run_module(arguments[1], run_name="__main__")
    is_smoke_run = program == "octant-train" and "budget=smoke" in arguments
    is_unavailable = not is_smoke_run and any(map(_UNAVAILABLE_IN_CI.match, arguments))
    if program not in _PROJECT["scripts"] or is_unavailable:
        return
    if program == "octant-train" and not is_smoke_run:
        arguments = reduce_to_smoke_run(arguments)
    elif program == "octant-eval" and "checkpoint=modelnet40" in arguments:
        arguments = [argument for argument in arguments if not argument.startswith("dataset.root=")]
        arguments.append("dataset.root=data/modelnet40")
    for key, _, value in (argument.partition("=") for argument in arguments):
        if not key.startswith("output"):
            create_input(value)
    done = command(program, *arguments)
    assert done.returncode == 0, done.stderr
