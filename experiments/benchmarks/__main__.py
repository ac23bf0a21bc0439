"""Run benchmarks: each is a module of this directory whose `measure()` returns rows to print."""

import argparse
import importlib
import inspect
import os
import pkgutil
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import torch

from experiments.benchmarks import models
from experiments.benchmarks.harness import Row, print_rows, run_in_fresh_process
from octant_cnn.runs.provenance import describe_hardware, get_versions

Measure = Callable[..., Iterable[Row]]

HEADLINE = """models networks packaged baselines rooms startup
    --task=cls --model=octant_cnn --ablation=none --against=plain,onnx"""


def find_benchmarks() -> dict[str, Measure]:
    names = [module_info.name for module_info in pkgutil.iter_modules([str(Path(__file__).parent)])]
    modules = {n: importlib.import_module(f"{__package__}.{n}") for n in names if n[0] != "_"}
    return {name: module.measure for name, module in modules.items() if hasattr(module, "measure")}


def _parse_choices(choices: Sequence[str], text: str) -> list[str]:
    values = [value for value in text.split(",") if value]
    for value in set(values) - set(choices):
        raise argparse.ArgumentTypeError(f"no '{value}'; there are {', '.join(choices)}")
    return values


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m experiments.benchmarks", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="or all; without any argument, the headline figures",
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--data", type=Path, metavar="DIR", help="in place of $OCTANT_DATA")
    cases = parser.add_argument_group(
        "cases", "Lists with commas, for the benchmarks that have them. --against= chooses nothing."
    )
    for name, choices in models.CHOICES.items():
        cases.add_argument(
            f"--{name}",
            type=partial(_parse_choices, choices),
            metavar="LIST",
            help=", ".join(choices),
        )
    return parser


def _select_benchmarks(argv: Sequence[str] | None) -> tuple[dict[str, Measure], str]:
    parser = _build_parser()
    arguments = parser.parse_args((sys.argv[1:] if argv is None else argv) or HEADLINE.split())
    names = [name for name in arguments.names if name != "all"]
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no CUDA GPU")
    if arguments.data:
        if not arguments.data.is_dir():
            parser.error(f"{arguments.data}: no such directory")
        os.environ["OCTANT_DATA"] = str(arguments.data)
    option_values = {name: value for name, value in vars(arguments).items() if value is not None}
    available = {}
    for name, measure in find_benchmarks().items():
        options = {
            key: option_values[key]
            for key in inspect.signature(measure).parameters
            if key in option_values
        }
        if arguments.device == "cpu" or "device" in options:
            available[name] = partial(measure, **options)
    for name in set(names) - set(available):
        parser.error(
            f"no benchmark '{name}' for {arguments.device}; there are {', '.join(available)}"
        )
    return {name: available[name] for name in names or available}, arguments.device


def main(argv: Sequence[str] | None = None) -> None:
    benchmarks, device = _select_benchmarks(argv)
    print(
        "; ".join(describe_hardware(torch.device(kind)) for kind in dict.fromkeys([device, "cpu"]))
    )
    print(", ".join(f"{name} {get_versions()[name]}" for name in ("python", "torch", "numba")))
    failed = []
    for name, measure in benchmarks.items():
        print(f"\n{name}", flush=True)
        start = time.perf_counter()
        try:
            run_in_fresh_process(partial(print_rows, measure))
        except Exception:
            traceback.print_exc()
            failed.append(name)
        print(f"  (took {time.perf_counter() - start:.0f} s)")
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
