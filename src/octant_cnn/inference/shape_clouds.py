"""Classifying, embedding and segmenting a user's shape, from its cloud."""

import logging

import numpy as np
from torch import nn

from octant_cnn.checkpoint.model_card import ModelCard
from octant_cnn.inference.prediction import Prediction
from octant_cnn.inference.shapes import classify_shapes, embed_shape, segment_parts
from octant_cnn.inference.up_axis import guess_other_up_axis
from octant_cnn.io.clouds import Cloud
from octant_cnn.preprocessing.shapes import (
    standardize_channels,
    to_classified_shape,
    to_segmented_shape,
)

log = logging.getLogger(__name__)


def _standardize_shape(card: ModelCard, shape: np.ndarray) -> np.ndarray:
    features = standardize_channels(shape[:, 3:], card.channels, card.shape_channel_scales)
    return np.hstack([shape[:, :3], features])


def classify_cloud(network: nn.Module, card: ModelCard, cloud: Cloud) -> Prediction:
    shape = _standardize_shape(card, to_classified_shape(cloud, card.channels))
    (probabilities,) = classify_shapes(network, [shape], card.preprocessing, 0, card.channels)
    # A model of the user's own files already knows their up axis.
    if not (card.reading or cloud.has_stated_up_axis) and (
        guess := guess_other_up_axis(network, shape, card, probabilities)
    ):
        log.warning(
            "%s: its up axis is in doubt. With up=%s it is %s (%.0f%%); up=z confirms z",
            *(cloud.path, guess.axis, card.class_names[guess.class_index]),
            100 * guess.probability,
        )
    return Prediction(probabilities)


def embed_cloud(network: nn.Module, card: ModelCard, cloud: Cloud) -> np.ndarray:
    shape = _standardize_shape(card, to_classified_shape(cloud, card.channels))
    return embed_shape(network, shape, card.preprocessing, card.channels)


def segment_cloud_parts(
    network: nn.Module, card: ModelCard, cloud: Cloud, category_index: int
) -> Prediction:
    shape, indices = to_segmented_shape(cloud, card.channels)
    shape, parts = _standardize_shape(card, shape), card.category_parts[category_index]
    probabilities = segment_parts(
        network, shape, category_index, parts, card.preprocessing, 0, card.channels
    )
    return Prediction(probabilities, indices)
