"""Only the official data counts as a benchmark. The descriptions come from the data readers."""

import pytest

from octant_cnn.data.kitti.dataset import _describe_dataset as describe_kitti
from octant_cnn.data.releases import describe_release
from octant_cnn.reporting.collect import collect_runs
from octant_cnn.reporting.conditions import describe_caveat
from octant_cnn.reporting.report import write_report
from tests.reporting.run_directories import read_cells, write_run

pytestmark = pytest.mark.usefixtures("no_figures")

OFFICIAL = describe_release("ModelNet40", "HDF5", "40 classes", is_official=True)
UNOFFICIAL = "No benchmark: the data is not the official release"


def get_caveat(directory, **changes):
    write_run(directory, 0.9, **{"data_description": OFFICIAL, "budget": "full"} | changes)
    return describe_caveat(collect_runs(directory).runs)


@pytest.mark.parametrize("name", ["ModelNet40", "ShapeNetPart", "S3DIS"])
def test_official_release_with_the_papers_protocol_has_no_caveat(tmp_path, name):
    assert (
        get_caveat(tmp_path / "a", data_description=describe_release(name, "HDF5", "all", True))
        == ""
    )
    sample = describe_release(name, "HDF5", "some", False)
    assert get_caveat(tmp_path / "b", data_description=sample).startswith(UNOFFICIAL)


@pytest.mark.parametrize(
    ("train_count", "val_start", "label_boxes", "is_benchmark"),
    [
        (3712, 3712, False, True),
        (24, 3712, False, False),
        (3712, 0, False, False),
        (3712, 3712, True, False),
    ],
)
def test_kitti_needs_the_complete_split_and_detections(
    tmp_path, train_count, val_start, label_boxes, is_benchmark
):
    train = [str(index) for index in range(train_count)]
    val = [str(val_start + index) for index in range(3769)]
    description = describe_kitti(tmp_path, train, val, label_boxes)
    caveat = get_caveat(tmp_path, data_description=description, overrides=["dataset.detections=a"])
    assert (caveat == "") if is_benchmark else caveat.startswith(UNOFFICIAL)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"data_description": "Generated demo shapes: 8"}, "No benchmark: the data is generated"),
        ({"data_description": "Own files in ModelNet40: 3 train"}, UNOFFICIAL),
        ({"data_description": f"{OFFICIAL}; (dataset.limit=48)"}, "No benchmark: dataset.limit"),
        ({"budget": "smoke"}, "No benchmark: budget=smoke"),
        ({"budget": "cpu"}, "Not the paper's protocol"),
        ({"recipe": "modern"}, "Not the paper's protocol"),
        ({"overrides": ["trainer.max_epochs=1"]}, "Not the paper's protocol"),
    ],
)
def test_caveat_names_the_departure(tmp_path, changes, expected):
    assert get_caveat(tmp_path, **changes).startswith(expected)


def test_every_format_marks_each_table_and_its_claims(tmp_path, capsys):
    for model in ("pointnet", "octant_cnn"):
        write_run(tmp_path, {"test/instance_miou": 0.8}, task="partseg", model=model)
    write_report(tmp_path)
    texts = [(tmp_path / f"report.{kind}").read_text("utf-8") for kind in ("html", "md", "tex")]
    for text in (capsys.readouterr().out, *texts):
        assert text.count(UNOFFICIAL) >= 2
    cells = read_cells(tmp_path, "table2") + read_cells(tmp_path, "claims")
    assert {cell["caveat"] for cell in cells} == {f"{UNOFFICIAL} and split."}
