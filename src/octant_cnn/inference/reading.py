"""Reading a model's inputs the way that its training files were read."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from octant_cnn.checkpoint.model_card import ModelCard
from octant_cnn.errors import InputError
from octant_cnn.io.clouds import Cloud, read_cloud
from octant_cnn.io.clouds.chunks import read_chunks
from octant_cnn.io.clouds.formats import LAS_SUFFIXES
from octant_cnn.io.clouds.names import AXES, canonicalize_name
from octant_cnn.io.clouds.reading import build_array_cloud, parse_column_names
from octant_cnn.metadata import ReadingConfig

Columns = str | Sequence[str] | None


@dataclass(frozen=True)
class ClassCodeViews:
    """`with_class_codes` of each of `chunks`, which can be iterated repeatedly."""

    chunks: Iterable[Cloud]
    codes: list[int]

    def __iter__(self) -> Iterator[Cloud]:
        return (cloud.with_class_codes(self.codes) for cloud in self.chunks)


def read_model_cloud(
    card: ModelCard,
    points: ArrayLike | os.PathLike[str],
    *,
    up: str | None = None,
    unit: str | float | None = None,
    columns: Columns = None,
    encoding: str | None = None,
) -> Cloud:
    """As `io.clouds.read_cloud`, with the options of the training files as defaults."""
    defaults = card.reading or ReadingConfig()
    if not isinstance(points, str | os.PathLike):
        up, unit = up or defaults.up, defaults.unit if unit is None else unit
        is_bare = card.architecture.is_unet and getattr(points, "shape", ())[1:] == (len(AXES),)
        names = columns or [*AXES, *card.channels * (not is_bare)]
        return build_array_cloud(points, names, up=up, unit=unit)
    read = partial(
        read_cloud,
        Path(points).expanduser(),
        up=up,
        unit=unit,
        encoding=encoding or defaults.encoding,
        default_up=defaults.up,
        default_unit=defaults.unit,
    )
    if columns is None and defaults.columns:
        columns = parse_column_names(defaults.columns)
        label = canonicalize_name(defaults.label_field or "label")
        with suppress(InputError):  # a new file usually lacks the column of labels
            return read(columns=[name for name in columns if canonicalize_name(name) != label])
    return read(columns=columns)


def read_model_chunks(card: ModelCard, path: Path, **options: Any) -> Iterable[Cloud]:
    """As `read_model_cloud`, but an octant U-Net gets a large LAS file in several parts."""
    if not (card.architecture.is_unet and path.suffix.lower() in LAS_SUFFIXES):
        return [read_model_cloud(card, path, **options)]
    defaults = card.reading or ReadingConfig()
    return read_chunks(path, **options, default_up=defaults.up, default_unit=defaults.unit)
