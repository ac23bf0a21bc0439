import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread

from octant_cnn.reporting.appearance import (
    PREDICTED_COLOR,
    TARGET_COLOR,
    build_box_outlines,
    remove_ceiling,
)
from octant_cnn.reporting.charts import draw_confusion_matrix, draw_curve_comparison, read_curves
from octant_cnn.reporting.pictures import draw_run
from octant_cnn.reporting.record import Confusion
from octant_cnn.reporting.samples import Sample, save_samples
from tests.reporting.run_directories import CUBE, generate_samples, write_history

NAMES = ["ceiling", r"$\broken{$", "椅子"]


def has_color(pixels, color):
    return (np.abs(pixels[..., :3] - to_rgb(color)).max(axis=-1) < 0.05).any()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("task", "expected"),
    [("cls", ["mistakes", "neighbors"]), ("partseg", ["parts"]), ("semseg", ["rooms"])],
)
def test_each_kind_of_sample_is_drawn(tmp_path, task, expected):
    save_samples(tmp_path, generate_samples(task, title=NAMES[1]), NAMES)
    paths = draw_run(tmp_path)
    assert [path.stem for path in paths] == expected
    for path in paths:
        assert np.mean(np.ptp(imread(path)[..., :3], axis=-1) > 0.2) > 0.001  # coloured pixels


def test_both_kinds_of_box_show_on_the_image_and_in_the_scan(tmp_path):
    save_samples(tmp_path, generate_samples("det"), NAMES)
    (path,) = draw_run(tmp_path)
    for half in np.array_split(imread(path)[:-35], 2, axis=1):  # above the legend
        assert has_color(half, TARGET_COLOR)
        assert has_color(half, PREDICTED_COLOR)


@pytest.mark.parametrize("boxes", [np.zeros((0, 8, 3)), np.full((1, 8, 3), np.nan)])
def test_a_scan_needs_neither_usable_boxes_nor_an_image(tmp_path, boxes):
    sample = Sample(kind="scan", title="", xyz=np.zeros((1, 3)), predicted_boxes=boxes)
    save_samples(tmp_path, [sample], [])
    assert [path.name for path in draw_run(tmp_path)] == ["boxes.png"]


def test_corrupt_file_skips_only_its_own_figures(tmp_path, caplog, monkeypatch):
    write_history(tmp_path, epochs=1)
    Confusion(class_names=NAMES, matrix=[[1, 0, 0], [0, 0, 0], [2, 0, 1]]).write(tmp_path)
    (tmp_path / "samples.npz").write_bytes(b"PK cut short")
    assert [path.name for path in draw_run(tmp_path)] == ["curves.png", "confusion.png"]
    assert "samples.npz" in caplog.text


def test_curves_skip_empty_cells_and_keep_a_repeated_epochs_last_value(tmp_path):
    rows = ["epoch,train/loss,val/oa,val/iou/wall,lr", "0,2.0,,,1", "1,1.5,0.4,1,1", "1,1.0,,,1"]
    (tmp_path / "metrics.csv").write_text("\n".join(rows))
    assert read_curves(tmp_path) == {"train/loss": {0: 2.0, 1: 1.0}, "val/oa": {1: 0.4}}


def test_confusion_matrix_shows_percentages_of_the_target_class():
    figure = draw_confusion_matrix(Confusion(class_names=["a", "b"], matrix=[[3, 1], [0, 0]]))
    assert figure.axes[0].images[0].get_array().tolist() == [[75, 25], [0, 0]]


def test_remove_ceiling_also_removes_points_just_below_it():
    xyz = np.array([[0, 0, 10.0], [0, 0, 11.0], [0, 0, 12.9], [0, 0, 13.0]])
    truth = np.array([1, 2, 2, 0])
    room = Sample(kind="room", title="", xyz=xyz, truth=truth, prediction=truth)
    assert remove_ceiling(room, ["Ceiling", "floor", "clutter"]).truth.tolist() == [1, 2]
    assert len(remove_ceiling(room, ["roof", "ground", "tree"]).xyz) == 4


def test_an_outline_has_the_twelve_edges_and_no_diagonal():
    *line, gap = build_box_outlines(CUBE[None])
    assert np.isnan(gap).all()
    assert np.all(np.linalg.norm(np.diff(line, axis=0), axis=1) == 1)
    assert len(np.unique(np.add(line[1:], line[:-1]), axis=0)) == 12


def test_curve_comparison_draws_each_training_in_the_colour_of_its_row():
    def create_curves(loss):
        return {"train/loss": {1: loss, 2: loss / 2}, "train/accuracy": {1: 0.25, 2: 0.5}}

    figure = draw_curve_comparison(
        {"a": [create_curves(4), create_curves(6)], "b": [create_curves(8)]}, "val/oa"
    )
    loss_axes, metric_axes = figure.axes
    plotted = [(line.get_color(), *line.get_ydata()) for line in loss_axes.lines]
    assert plotted == [("C0", 4, 2), ("C0", 6, 3), ("C1", 8, 4)]
    assert list(metric_axes.lines[0].get_ydata()) == [25, 50]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["a", "b"]
