from pathlib import Path

import pytest
import torch

from octant_cnn.checkpoint.serialization import read_model
from octant_cnn.metadata import ReadingConfig

VERSION_1 = Path(__file__).parents[1] / "stored" / "version1"


@pytest.mark.parametrize(
    ("task", "own_options"),
    [("cls", set()), ("semseg", {"test_area", "block_size"}), ("det", {"label_boxes"})],
)
def test_card_keeps_only_the_options_of_its_dataset(task, own_options):
    card, _ = read_model(VERSION_1 / task / "model.pt")
    assert set(card.dataset.options) - {"limit", "val_fraction"} == own_options
    assert card.reading is None


def test_card_of_own_scans_keeps_how_its_files_were_read(tmp_path):
    content = torch.load(VERSION_1 / "semseg" / "model.pt")
    content["dataset"] |= {"name": "folder", "unit": "ft", "classes": ["7"], "radius_scale": 0.6}
    content["class_codes"] = list(range(20, 33))
    torch.save(content, tmp_path / "model.pt")
    card, _ = read_model(tmp_path / "model.pt")
    assert card.reading == ReadingConfig(unit="ft", las_class_codes=[7, *range(20, 33)])
    assert (card.dataset.options["unit"], card.dataset.radius_scale) == ("ft", 0.6)
    assert "test_area" not in card.dataset.options
