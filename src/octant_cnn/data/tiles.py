"""The documented import path of `tile_inputs`, which callers of an exported model need."""

from octant_cnn.preprocessing.tiles import tile_inputs

__all__ = ["tile_inputs"]
