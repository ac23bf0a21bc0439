"""The user's shapes to segment: labelled files, in a directory for each category."""

from dataclasses import replace
from typing import Any

import numpy as np

from octant_cnn.data.array_cache import ArrayCache
from octant_cnn.data.directory.layout import Member, has_class_directories
from octant_cnn.data.directory.shape_reading import read_part_record
from octant_cnn.data.directory.shapes import DirectoryShapeDataModule
from octant_cnn.data.options import validate_arguments
from octant_cnn.data.shape_datamodule import PartBatchDataModule
from octant_cnn.data.shapes import Shapes
from octant_cnn.errors import InputError
from octant_cnn.metadata import DataSchema, Split
from octant_cnn.preprocessing.clouds import MAX_LABEL_CODES

_ONLY_CATEGORY = "shape"  # of files that are in no category's directory


class DirectoryPartDataModule(PartBatchDataModule, DirectoryShapeDataModule):
    """Labelled clouds or meshes. Each category has the parts that its training files have.

    Args:
        label_field: The field of the parts; by default classification in LAS, and label elsewhere.
        **options: Those of `DirectoryShapeDataModule`. `classes` selects categories.
    """

    read_record = staticmethod(read_part_record)

    @validate_arguments
    def __init__(self, *arguments: Any, label_field: str | None = None, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.reading = self.reading.model_copy(update={"label_field": label_field})

    def find_files(self) -> dict[Split, list[Member]]:
        self.has_class_directories = has_class_directories(self.root)
        return super().find_files()

    def label_shapes(
        self, shapes: Shapes, members: list[Member], cache: ArrayCache, training_count: int
    ) -> tuple[Shapes, dict[str, Any]]:
        categories = [member.category or _ONLY_CATEGORY for member in members]
        labels = [metadata["labels"] for metadata in cache.metadata]
        for member, own_labels in zip(members, labels, strict=True):
            if type(own_labels[0]) is not type(labels[0][0]):
                raise InputError(
                    f"{member.path} and {members[0].path}: one has names as parts, and one codes"
                )
        schema = self.evaluated_card or self._build_schema(categories, labels[:training_count])
        parts = []
        for member, category, record in zip(members, categories, cache, strict=True):
            names = [self._name_part(category, label) for label in record.metadata["labels"]]
            if unknown := [name for name in names if name not in schema.class_names]:
                raise InputError(f"{member.path}: no training file has the part {unknown[0]}")
            table = np.array(list(map(schema.class_names.index, names)), np.uint8)
            parts.append(table[record.arrays["parts"]])
        category_indices = np.array(list(map(schema.category_names.index, categories)))
        shapes = replace(shapes, category=category_indices, parts=np.concatenate(parts))
        names = [
            "class_names",
            "class_codes",
            "has_named_labels",
            "category_names",
            "category_parts",
        ]
        return shapes, schema.model_dump(include=set(names))

    def _name_part(self, category: str, label: int | str) -> str:
        return str(label) if category == _ONLY_CATEGORY else f"{category}/{label}"

    def _build_schema(self, categories: list[str], labels: list[list[Any]]) -> DataSchema:
        """`labels` are those of each training file, and the first `categories` theirs."""
        pairs = sorted(
            {(c, label) for c, own in zip(categories, labels, strict=False) for label in own}
        )
        class_names = [self._name_part(*pair) for pair in pairs]
        self.check_class_count(class_names)
        if len(pairs) > MAX_LABEL_CODES:
            raise InputError(f"{self.root}: has {len(pairs)} parts; the limit is {MAX_LABEL_CODES}")
        category_names, has_names = sorted(dict(pairs)), isinstance(pairs[0][1], str)
        return DataSchema(
            class_names=class_names,
            class_codes=[] if has_names else [label for _, label in pairs],
            has_named_labels=has_names,
            category_names=category_names,
            category_parts=[
                [index for index, pair in enumerate(pairs) if pair[0] == name]
                for name in category_names
            ],
        )
