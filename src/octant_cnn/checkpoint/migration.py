"""Bringing the content of an older `model.pt` or `last.ckpt` to the current format."""

from typing import Any

from octant_cnn.metadata import ReadingConfig

FORMAT_VERSION = 2

# Version 1 stores the options of all datasets in every model. These are each dataset's own.
_READING_OPTIONS = ("up", "unit", "columns", "encoding")
_DATASET_OPTIONS = {
    "modelnet40": ("root",),
    "shapenetpart": ("root", "train_on_val"),
    "s3dis": ("root", "test_area", "block_size"),
    "kitti": ("root", "detections", "label_boxes"),
    "demo/semseg": ("test_area", "block_size"),
    "demo/det": ("detections", "label_boxes"),
    "folder": ("root", "classes", *_READING_OPTIONS),
    "folder/semseg": ("label_field", "unlabelled", "channels", "block_size", "balance"),
}


def migrate(content: dict[str, Any], version: int) -> dict[str, Any]:
    """`content` of format `version`, in the current format. It is modified in place."""
    if version < 2:
        _migrate_from_version_1(content)
    return content


def _migrate_from_version_1(content: dict[str, Any]) -> None:
    if "EpochKeeper" in (callback_states := content.get("callbacks", {})):
        callback_states["MetricsHistory"] = callback_states.pop("EpochKeeper")
    if isinstance(content.get("dataset"), dict):  # a model.pt
        _split_dataset_fields(content)


def _split_dataset_fields(card: dict[str, Any]) -> None:
    fields = {key: value for key, value in card["dataset"].items() if value is not None}
    name, task = fields.get("name"), card.get("architecture", {}).get("task")
    keys = [
        key for owner in (f"{name}", f"{name}/{task}") for key in _DATASET_OPTIONS.get(owner, ())
    ]
    card["dataset"] = {
        "name": name,
        "options": {key: fields[key] for key in ("limit", "val_fraction", *keys) if key in fields},
        "radius_scale": fields.get("radius_scale", 1.0),
    }
    if name == "folder":
        reading = ReadingConfig.model_validate(
            {k: fields.get(k) for k in (*_READING_OPTIONS, "label_field")}
        )
        labels = [*fields.get("classes", ()), *card.get("class_codes", ())]
        card["reading"] = reading.add_las_classes(labels).model_dump()
