import ast
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src" / "octant_cnn"
# Each layer may import from those after it. A part that is not named here is below them all.
LAYERS = [
    {"__init__", "cli"},
    {"runs"},
    {"tasks", "data"},
    {"callbacks", "loggers", "optim"},
    {"inference", "reporting"},
    {"checkpoint"},
    {"models", "metrics", "preprocessing"},
    {"metadata"},
    {"nn", "io"},
    {"ops"},
]
# The lowest part that may import each.
FRAMEWORKS = {"hydra": "runs", "omegaconf": "runs", "pytorch_lightning": "optim"}
COMPUTED = "a computed name"
COMPUTED_IMPORTS = {
    "octant_cnn.io.clouds.formats",  # chooses among the modules of its own directory
    "octant_cnn.trusted_imports",  # imports only what the caller trusts
}
# What the modules at or below each name must not import, directly or through other modules.
WITHOUT_FRAMEWORKS = ["octant_cnn.data", *FRAMEWORKS]
FORBIDDEN_IMPORTS = {
    "tasks": ["octant_cnn.data", "octant_cnn.reporting", "hydra", "omegaconf"],
    "callbacks": ["octant_cnn.data"],
    "loggers": ["octant_cnn.data"],
    "optim": ["octant_cnn.data"],
    "optim.muon": ["pytorch_lightning"],
    "data": ["octant_cnn.tasks", "octant_cnn.inference", "hydra", "omegaconf"],
    "data.tiles": list(FRAMEWORKS),
    "checkpoint": WITHOUT_FRAMEWORKS,
    "inference": WITHOUT_FRAMEWORKS,
    "cli.predict": WITHOUT_FRAMEWORKS,
    "cli.export": WITHOUT_FRAMEWORKS,
    "metadata": [*WITHOUT_FRAMEWORKS, "octant_cnn.preprocessing"],
    "task_specs": [*WITHOUT_FRAMEWORKS, "torch"],
}


def iterate_imports(source, package):
    """The absolute name of everything that a module of `package` imports, anywhere in it."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module, names, level):
                base = resolve_name("." * level + (module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in names)
            case ast.Call(ast.Name(called) | ast.Attribute(_, called), [name, *_]) if called in (
                "import_module",
                "__import__",
            ):
                match name:
                    case ast.Constant(start) | ast.JoinedStr([ast.Constant(start), *_]):
                        yield resolve_name(start, package)
                    case _:
                        yield COMPUTED


def get_module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


MODULE_PATHS = {get_module_name(path): path for path in PACKAGE.rglob("*.py")}


def resolve_module(name):
    """The module of ours that holds the imported `name`, or else the top-level package."""
    while "." in name and name not in MODULE_PATHS:
        name = name.rpartition(".")[0]
    return name


def get_part(name):
    """What lies directly in our package, such as `cli` or `errors`; or else another package."""
    top, part, *_ = *resolve_module(name).split("."), "__init__"
    return f"{top}.{part}" if top == "octant_cnn" else top


def get_depth(part):
    name = part.removeprefix("octant_cnn.")
    return next((index for index, layer in enumerate(LAYERS) if name in layer), len(LAYERS))


@pytest.fixture(scope="module")
def import_graph():
    """Each module's imports, with those in functions and those for type checkers."""
    graph = {}
    for module, path in MODULE_PATHS.items():
        package = get_module_name(path.with_name("__init__.py"))
        names = iterate_imports(path.read_text(encoding="utf-8"), package)
        graph[module] = set(map(resolve_module, names)) - {module}
    return graph


def find_import_chains(graph, start):
    """For each module that importing `start` can load, a chain of imports that leads to it."""
    chains, pending = {start: [start]}, [start]
    while pending:
        module = pending.pop()
        # Importing a module runs its package first. The root package imports only in functions.
        package = {module.rpartition(".")[0]} - {"", "octant_cnn"}
        for imported in (graph.get(module, set()) | package) - chains.keys():
            chains[imported] = [*chains[module], imported]
            pending.append(imported)
    return chains


def is_within(module, name):
    return f"{module}.".startswith(f"{name}.")


@pytest.mark.parametrize(
    ("source", "part"),
    [
        ("import os, octant_cnn.cli.guard as guard", "octant_cnn.cli"),
        ("from octant_cnn import cli", "octant_cnn.cli"),
        ("from ...cli.guard import enable_console_logging", "octant_cnn.cli"),
        ("from ... import cli", "octant_cnn.cli"),
        ("class A:\n def f(self):\n  from octant_cnn.cli import guard", "octant_cnn.cli"),
        ("importlib.import_module('octant_cnn.cli.guard')", "octant_cnn.cli"),
        ("import_module(f'octant_cnn.cli.{name}')", "octant_cnn.cli"),
        ("import_module(name)", COMPUTED),
        ("from octant_cnn import load", "octant_cnn.__init__"),
        ("import octant_cnn", "octant_cnn.__init__"),
        ("from hydra.core import utils", "hydra"),
    ],
)
def test_no_way_of_importing_is_missed(source, part):
    assert part in map(get_part, iterate_imports(source, "octant_cnn.io.clouds"))


def test_imports_follow_the_layers(import_graph):
    part_graph, violations = defaultdict(set), set()
    for module, imported_modules in import_graph.items():
        own = get_part(module)
        for part in map(get_part, imported_modules):
            if part.startswith("octant_cnn.") or part in FRAMEWORKS:
                part_graph[own] |= {part} - {own}
                if get_depth(FRAMEWORKS.get(part, part)) < get_depth(own):
                    violations.add((module, part))
    assert not violations
    TopologicalSorter(part_graph).prepare()  # it raises if parts of one layer import each other


def test_modules_have_no_import_cycle(import_graph):
    TopologicalSorter(import_graph).prepare()


def test_only_listed_modules_import_a_computed_name(import_graph):
    assert {
        module for module, names in import_graph.items() if COMPUTED in names
    } == COMPUTED_IMPORTS


@pytest.mark.parametrize("name", FORBIDDEN_IMPORTS)
def test_forbidden_module_is_not_imported_even_indirectly(import_graph, name):
    modules = [module for module in import_graph if is_within(module, f"octant_cnn.{name}")]
    assert modules
    assert not [
        " -> ".join(chain)
        for module in modules
        for imported, chain in find_import_chains(import_graph, module).items()
        if any(is_within(imported, forbidden) for forbidden in FORBIDDEN_IMPORTS[name])
    ]


def test_tile_inputs_is_imported_without_lightning():
    program = "import sys; from octant_cnn.data.tiles import tile_inputs; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert set(FRAMEWORKS).isdisjoint(modules)
