"""Starting a new network from a saved model, whose classes and channels may differ."""

import logging
from pathlib import Path

import torch
from torch import nn

from octant_cnn.checkpoint.model_card import ModelCard
from octant_cnn.checkpoint.serialization import read_model
from octant_cnn.errors import InputError

log = logging.getLogger(__name__)

_OUTPUT_KEYS = ("head.weight", "head.bias")  # their last axis runs over the classes
_MIN_MATCHING_FRACTION = 0.75


@torch.no_grad()
def load_pretrained_weights(network: nn.Module, card: ModelCard, path: Path) -> None:
    """Copy the weights of the model at `path` whose name and shape match those of `network`.

    A class of `card` gets the output weights of the stored class of the same name, if any. From
    an octant U-Net of LAS classes, it otherwise gets those of the class with its LAS code.
    """
    source_card, source = read_model(path)
    target = network.state_dict()
    hidden_keys = [key for key in target if key not in _OUTPUT_KEYS]
    matching_keys = [k for k in hidden_keys if k in source and source[k].shape == target[k].shape]
    matching_size, hidden_size = (
        sum(target[key].numel() for key in keys) for keys in (matching_keys, hidden_keys)
    )
    if (fraction := matching_size / hidden_size) < _MIN_MATCHING_FRACTION:
        stored = source_card.architecture
        raise InputError(
            f"init_from={path}: only {fraction:.0%} of the network fits it; it is of "
            f"task={stored.task} model={stored.backbone}, and overrides of its widths discard its "
            "weights"
        )
    for key in matching_keys:
        target[key].copy_(source[key])
    source_indices = {}
    if all(
        key in target and key in source and target[key].shape[:-1] == source[key].shape[:-1]
        for key in _OUTPUT_KEYS
    ):
        source_indices = _match_classes(card, source_card)
    for index, source_index in source_indices.items():
        for key in _OUTPUT_KEYS:
            target[key][..., index] = source[key][..., source_index]
    log.info(
        "Starting from %s: %.0f%% of the hidden weights, and the outputs of %d of %d classes.",
        *(path, 100 * fraction, len(source_indices), len(card.class_names)),
    )


def _match_classes(card: ModelCard, source: ModelCard) -> dict[int, int]:
    """The index in `source` of each class of `card` that it has, by that class's own index."""
    shared_codes: set[int] = set()
    if source.architecture.is_unet and card.reading and source.reading:
        shared_codes = {*card.reading.las_class_codes} & {*source.reading.las_class_codes}
    indices = {}
    for index, (name, code) in enumerate(zip(card.class_names, card.codes, strict=True)):
        if name in source.class_names:
            indices[index] = source.class_names.index(name)
        elif code in shared_codes and code in source.codes:
            indices[index] = source.codes.index(code)
    return indices
