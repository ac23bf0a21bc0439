"""No command replaces a file that it did not write, and finished files are skipped."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from octant_cnn.data.synthetic.kitti import generate_kitti
from octant_cnn.inference.model import Model
from tests.cli.exported import save_random_model
from tests.data.terrain import generate_terrain, write_las, write_tiles

STORED = Path(__file__).parents[1] / "stored/version1"


def read_tree():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def write_room(name, seed=0):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    table = np.random.default_rng(seed).random((200, 6)) * [2, 2, 2, 255, 255, 255]
    np.savetxt(name, table, "%.3f", ",", header="x,y,z,r,g,b")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def predict(command):
    return lambda arguments, model="semseg": command(
        "octant-predict", f"checkpoint={STORED / model}/model.pt", *arguments.split()
    )


def test_originals_in_the_output_directory_are_kept_and_labelled(predict):
    for seed, name in enumerate(["tile", "2023/tile", "2023/other"]):
        write_room(f"scans/{name}.csv", seed)
    before = read_tree()
    result = predict("input=scans output=scans/2023 overwrite=true")
    assert (result.returncode, "Processed 2 of 3 files" in result.stdout) == (1, True)
    assert "2023/tile.csv: would overwrite the input" in result.stderr
    assert before.items() < read_tree().items()
    assert Path("scans/2023/2023/other.csv").is_file()


@pytest.mark.parametrize("source", ["scans", "scans/a.csv"])
def test_only_a_named_file_is_replaced_without_a_record(predict, source):
    write_room("scans/a.csv")
    write_room("archive/a.csv", seed=1)
    before = read_tree()
    result = predict(f"input={source} output=archive overwrite=true")
    assert (result.returncode, "no record that octant-predict wrote" in result.stderr) == (1, True)
    assert read_tree() == before
    assert predict("input=scans/a.csv output=archive/a.csv overwrite=true").returncode == 0
    assert "confidence" in Path("archive/a.csv").read_text()


@pytest.mark.parametrize("output", ["out", "scans/out"])
def test_the_same_command_skips_finished_files(predict, monkeypatch, output):
    write_room("scans/a.csv")
    assert predict(f"input=scans output={output}").returncode == 0
    write_room("scans/b.csv", seed=1)
    labelled, label = [], Model.predict_chunks
    monkeypatch.setattr(
        Model,
        "predict_chunks",
        lambda *a, **k: labelled.append(a[1][0].path.name) or label(*a, **k),
    )
    result = predict(f"input=scans output={output}")
    assert (result.returncode, labelled) == (0, ["b.csv"])
    assert "Processed 2 of 2 files; 1 were already finished" in result.stdout


@pytest.mark.parametrize("change", ["input", "model", "option"])
def test_a_result_of_another_job_needs_overwrite(predict, command, tmp_path, change):
    write_room("scans/a.csv")
    predict("input=scans output=out")
    before = Path("out/a.csv").read_text()
    arguments = [f"checkpoint={STORED}/semseg/model.pt", "input=scans", "output=out"]
    if change == "input":
        write_room("scans/a.csv", seed=1)
    elif change == "model":
        arguments[0] = (
            f"checkpoint={save_random_model(tmp_path, ['task=semseg', 'model=pointnet'])}"
        )
    else:
        arguments.append("up=y")
    result = command("octant-predict", *arguments)
    assert (result.returncode, "from another input, model or options" in result.stderr) == (1, True)
    assert Path("out/a.csv").read_text() == before
    assert command("octant-predict", *arguments, "overwrite=true").returncode == 0
    assert Path("out/a.csv").read_text() != before


@pytest.mark.parametrize("is_renamed", [False, True])
@pytest.mark.parametrize("has_previous_result", [False, True])
def test_command_interrupted_at_the_rename_can_be_repeated(
    predict, monkeypatch, has_previous_result, is_renamed
):
    if has_previous_result:
        write_room("scans/a.csv", seed=1)
        predict("input=scans output=out")
    write_room("scans/a.csv")
    replace, arguments = os.replace, "input=scans output=out overwrite=true"

    def interrupt(source, target):
        is_result = Path(target).name == "a.csv"
        if is_renamed or not is_result:
            replace(source, target)
        if is_result:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", interrupt)
        assert predict(arguments).returncode == 130
    assert ("already finished" in predict("input=scans output=out").stdout) == is_renamed
    assert predict(arguments).returncode == 0
    assert sorted(os.listdir("out")) == [".octant-outputs", "a.csv"]


def test_an_edited_result_is_never_replaced(predict):
    write_room("scans/a.csv")
    predict("input=scans output=out")
    edited = Path("out/a.csv").read_text().replace("1", "2")
    Path("out/a.csv").write_text(edited)
    result = predict("input=scans output=out overwrite=true")
    assert (result.returncode, "was modified after" in result.stderr) == (1, True)
    assert Path("out/a.csv").read_text() == edited


def test_a_classifier_repeats_its_own_table(predict):
    write_room("shapes/a.csv")
    for _ in range(2):
        result = predict("input=shapes output=shapes/classes.csv", "cls")
        assert (result.returncode, "Processed 1 of 1 files" in result.stdout) == (0, True)
    write_room("shapes/b.csv")
    assert "overwrite=true" in predict("input=shapes output=shapes/classes.csv", "cls").stderr


def test_detection_keeps_foreign_results_and_skips_its_own(predict):
    shutil.copytree(generate_kitti(5, 5, seed=0), "kitti")
    frame = Path("kitti/ImageSets/val.txt").read_text().split()[0]
    Path("results").mkdir()
    (foreign := Path(f"results/{frame}.txt")).write_text("another detector's boxes")
    arguments = "input=kitti split=kitti/ImageSets/val.txt output=results"
    assert predict(f"{arguments} overwrite=true", "det").returncode == 1
    assert foreign.read_text() == "another detector's boxes"
    foreign.unlink()
    result = predict(arguments, "det")
    assert (result.returncode, "4 were already finished" in result.stdout) == (0, True)


def test_inspect_replaces_only_its_own_figures(command, monkeypatch):
    monkeypatch.setattr(
        "octant_cnn.reporting.scan_figure.draw_scan",
        lambda cloud, summary, target: target.write_text(str(len(cloud))),
    )
    write_tiles(Path(), "scans/a.laz", "scans/b.laz", side=20)
    Path("scans/a.laz.png").write_text("orthophoto")
    for side in (20, 30):
        write_las(Path("scans/b.laz"), *generate_terrain(side=side))
        assert command("octant-inspect", "input=scans", "output=scans").returncode == 1
        assert Path("scans/b.laz.png").read_text() == str(2 * side**2)
    assert Path("scans/a.laz.png").read_text() == "orthophoto"


def test_export_replaces_only_its_own_default_output(command, monkeypatch):
    monkeypatch.setattr(
        "octant_cnn.cli.export._export_model",
        lambda checkpoint, output, trust: output.write_text("exported"),
    )
    arguments = ("octant-export", f"checkpoint={STORED}/cls/model.pt")
    assert [command(*arguments).returncode for _ in range(2)] == [0, 0]
    Path("model.onnx").write_text("quantised")
    assert (command(*arguments).returncode, Path("model.onnx").read_text()) == (1, "quantised")
    assert command(*arguments, "output=model.onnx").returncode == 0


@pytest.mark.usefixtures("no_figures")
def test_eval_keeps_an_edited_result(command):
    arguments = ("octant-eval", f"checkpoint={STORED}/cls/model.pt", "dataset.limit=4")
    assert [command(*arguments, "output_dir=out").returncode for _ in range(2)] == [0, 0]
    Path("out/metrics.json").write_text("annotated")
    assert "was modified after" in command(*arguments, "output_dir=out").stderr
    assert Path("out/metrics.json").read_text() == "annotated"
