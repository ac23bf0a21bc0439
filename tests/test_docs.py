"""The examples in the docs run, and the links resolve.

A block of code is commands unless it is marked `python`, or `text` for what is only shown, or
starts with the name of a file to save it as.
`tests/manual` says how each program is treated, and makes the files that examples name.
"""

import ast
import csv
import json
import shlex
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

import laspy
import numpy as np
import pytest

import octant_cnn
from octant_cnn.errors import InputError
from octant_cnn.inference.forward import compute_logits
from octant_cnn.io.clouds import read_cloud
from octant_cnn.preprocessing.normalization import to_unit_sphere
from tests.cli.exported import assert_same_logits
from tests.data.terrain import GROUND, ROOF, TREE
from tests.manual import pages
from tests.manual.commands import CHECKS, check_command, parse_command_lines, run_command
from tests.manual.inputs import NEW_TILE, create_input
from tests.runs.wandb_files import read_offline_runs

# The tests below also look at what the examples of these pages leave.
SEPARATELY_TESTED_PAGES = {
    f"docs/{name}.md"
    for name in ("reproducing-the-paper", "extending", "custom-data", "python-api", "inference")
}


@contextmanager
def annotate_errors(page, example):
    try:
        yield
    except Exception as error:
        error.add_note(f"{page} shows: {example}")
        raise


@pytest.fixture
def run_page(command, tmp_path, monkeypatch, no_figures):
    """Runs the examples of a page in order, and returns the variables of its Python code."""
    monkeypatch.chdir(tmp_path)

    def run(page, **scope):
        for language, text in pages.list_code_blocks(page):
            if language == "text":
                continue
            if name := pages.get_file_name(text):
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                Path(name).write_text(text)
                continue
            assert language in ("python", "", "sh", "bash"), f"{page}: cannot test {language}"
            if language == "python":
                for node in ast.walk(ast.parse(text)):
                    if isinstance(node, ast.Constant):
                        create_input(node.value)
                with annotate_errors(page, text):
                    exec(text, scope)
                continue
            for argv in parse_command_lines(text):
                with annotate_errors(page, shlex.join(argv)):
                    check_command(argv)
                    run_command(argv, command)
        return scope

    return run


@pytest.mark.parametrize(
    "page", [page for page in pages.PAGES if page not in SEPARATELY_TESTED_PAGES]
)
def test_the_examples_of_a_page_run(run_page, page):
    run_page(page)


def test_ablation_walk_through_logs_its_runs_and_their_comparison_to_wandb(run_page, monkeypatch):
    import wandb

    for name in ("WANDB_DATA_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR"):
        monkeypatch.setenv(name, str(Path(".wandb").absolute()))
    wandb.teardown()  # it reads the environment once, and keeps a service process
    try:
        run_page("docs/reproducing-the-paper.md")
    finally:
        wandb.teardown()
    *runs, summary = read_offline_runs(Path("outputs"))
    assert {(run.info.project, run.info.run_group) for run in [*runs, summary]} == {
        ("octant-cnn", "table6")
    }
    jobs = sorted((run.config["ablation"], run.config["seed"]) for run in runs)
    assert jobs == [("mlp", 0), ("mlp", 1), ("none", 0), ("none", 1)]
    assert summary.info.job_type == "summary"
    assert any("comparison" in row for row in summary.history)
    assert "Table 6" in Path("outputs/report.html").read_text(encoding="utf-8")


def test_backbone_walk_through_ranks_its_sweep_and_saves_the_chosen_depth(run_page, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    try:
        run_page("docs/extending.md")
        network = octant_cnn.load("run/model.pt", trust=["my_project"]).network
    finally:
        sys.modules.pop("my_project", None)
    assert [len(block.convolutions) for block in network.encoder.blocks] == [1, 1]
    rows = list(csv.DictReader(Path("outputs/sweep.csv").read_text().splitlines()))
    assert {row["model.cls.encoder.depth"]: row["n"] for row in rows} == {"1": "2", "2": "2"}
    assert rows[0]["rank"] == "1"
    assert float(rows[0]["val/oa"]) >= float(rows[1]["val/oa"])


def test_survey_walk_through_labels_a_new_tile_and_python_agrees(run_page):
    run_page("docs/custom-data.md")
    expected_codes, labelled = NEW_TILE[2], laspy.read("labelled/tile.laz")
    for code in (GROUND, TREE, ROOF):
        assert np.mean(labelled["label"][expected_codes == code] == code) > 0.9
    is_ground = laspy.read("classified/tile.laz").classification == GROUND
    assert np.mean(is_ground == (expected_codes == GROUND)) > 0.9
    assert json.loads(Path("runs/site/metrics.json").read_text())["test/miou"] > 0.9

    run_page("docs/python-api.md")
    np.testing.assert_array_equal(read_cloud("labelled/tile.ply").labels(), labelled["label"])


def test_exported_model_predicts_the_same_class(run_page, capsys):
    scope = run_page("docs/inference.md", points=np.random.default_rng(0).random((99, 3)) + 5e6)
    model = octant_cnn.load("RUN/model.pt")
    assert_same_logits(model, "model.onnx")
    expected = compute_logits(
        model.network, xyz=to_unit_sphere(scope["points"])[None, scope["rows"]]
    )
    np.testing.assert_allclose(scope["logits"], expected, atol=1e-3)
    assert capsys.readouterr().out == f"{model.class_names[expected.argmax()]}\n"


@pytest.mark.parametrize("page", pages.PAGES)
def test_inline_commands_are_valid(page):
    for code in dict.fromkeys(pages.list_inline_code(page)):
        if any(f" {program} " in f" {code}" for program in CHECKS):
            (argv,) = parse_command_lines(code)
            with annotate_errors(page, code):
                if argv[0] in CHECKS:
                    check_command(argv)


@pytest.mark.parametrize(
    "line",
    [
        "curl example.org",
        "make nothing",
        "make bench ARGS=nothing",
        "make tables ARGS=budget=nothing",
        "pip install '.[nothing]'",
        "python -m experiments.nothing",
        "srun octant-train trainer=gpu trainer.nothing=1",
        "octant-train -m ablation=knn,nothing",
        "octant-train seed=0,1",
        "octant-predict checkpoint=a input=b nothing=1",
    ],
)
def test_an_unknown_or_wrong_command_fails(line):
    with pytest.raises((AssertionError, InputError, ImportError)):
        check_command(*parse_command_lines(line))


@pytest.mark.parametrize("page", pages.PAGES)
def test_links_resolve(page):
    source = pages.ROOT / page
    for link in pages.list_links(page):
        scheme, _, path, _, anchor = urlsplit(link)
        if not scheme:
            target = source.parent / unquote(path) if path else source
            assert target.exists(), link
            assert not anchor or unquote(anchor) in pages.list_anchors(target), link


def test_every_page_is_linked_to():
    linked = {
        Path(urlsplit(link).path).name for page in pages.PAGES for link in pages.list_links(page)
    }
    assert {page.name for page in pages.ROOT.glob("docs/*.md")} <= linked
