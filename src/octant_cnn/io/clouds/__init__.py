"""Point-cloud and mesh files: reading them with named channels, and writing them with labels."""

from octant_cnn.io.clouds.cloud import NO_LABEL, Cloud
from octant_cnn.io.clouds.reading import read_cloud
from octant_cnn.io.clouds.writing import check_writable, get_labelled_suffix, write_labelled

__all__ = [
    "NO_LABEL",
    "Cloud",
    "check_writable",
    "get_labelled_suffix",
    "read_cloud",
    "write_labelled",
]
