"""Reading one of the user's shapes. Worker processes import this, and not Lightning."""

from pathlib import Path

import numpy as np

from octant_cnn.data.array_cache import Record
from octant_cnn.data.directory.reading import read_labelled_cloud
from octant_cnn.errors import InputError
from octant_cnn.io.clouds import NO_LABEL, read_cloud
from octant_cnn.io.clouds.names import canonicalize_name
from octant_cnn.metadata import ReadingConfig
from octant_cnn.preprocessing.clouds import MAX_LABEL_CODES, hash_cloud
from octant_cnn.preprocessing.shapes import to_classified_shape, to_segmented_shape


def _split_shape(shape: np.ndarray) -> dict[str, np.ndarray]:
    return {"xyz": shape[:, :3]} | ({"channels": shape[:, 3:]} if shape.shape[1] > 3 else {})


def read_shape_record(reading: ReadingConfig, channels: list[str], path: Path) -> Record:
    """The shape's `xyz` and any `channels`. The metadata has its coordinate `hash`."""
    cloud = read_cloud(path, **reading.file_arguments)
    return Record(_split_shape(to_classified_shape(cloud, channels)), {"hash": hash_cloud(cloud)})


def read_part_record(reading: ReadingConfig, channels: list[str], path: Path) -> Record:
    """As `read_shape_record`, with `parts`: indices into the codes or names in `labels`."""
    cloud, codes = read_labelled_cloud(path, reading)
    field = canonicalize_name(reading.label_field or cloud.label_field)
    if field in channels:
        raise InputError(f"{path}: '{field}' holds the labels, and so cannot be a channel")
    shape, indices = to_segmented_shape(cloud, channels)
    shape_codes = np.full(len(shape), NO_LABEL)
    np.maximum.at(shape_codes, indices[cloud.measured], codes[cloud.measured])
    if unlabelled_count := np.count_nonzero(shape_codes == NO_LABEL):
        raise InputError(f"{path}: {unlabelled_count:,} points have no part; expected one for each")
    unique_codes, parts = np.unique(shape_codes, return_inverse=True)
    if len(unique_codes) > MAX_LABEL_CODES or unique_codes[-1] >= 2**31:
        raise InputError(f"{path}: '{field}' exceeds {MAX_LABEL_CODES} parts, or codes of 32 bits")
    names = cloud.list_label_names(reading.label_field)
    labels = [names[code] if names else code for code in unique_codes.tolist()]
    arrays = _split_shape(shape) | {"parts": parts.astype(np.uint8)}
    return Record(arrays, {"hash": hash_cloud(cloud), "labels": labels})
