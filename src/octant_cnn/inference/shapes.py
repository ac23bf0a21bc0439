"""Classification and part segmentation of shapes, shared by testing and prediction.

Clouds are (N, 3 + C): points in the unit sphere, in no spatial order, and the features of
`channels`.
"""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any

import numpy as np
import torch
from torch import nn

from octant_cnn.inference.forward import compute_logits, split_into_chunks
from octant_cnn.metadata import Preprocessing
from octant_cnn.preprocessing.rotations import build_rotation_matrices
from octant_cnn.preprocessing.shapes import rotate_shape

_MAX_POINTS_PER_CALL = 1 << 17  # bounds the memory of the logits


def _iterate_votes(
    preprocessing: Preprocessing, degrees: float
) -> Iterator[tuple[int, np.ndarray]]:
    """Each vote's index and (3, 3) rotation matrix."""
    fractions = np.arange(preprocessing.votes) / preprocessing.votes * preprocessing.vote_turns
    return enumerate(build_rotation_matrices(np.radians(degrees) + 2 * np.pi * fractions))


def _get_point_order(point_count: int, vote: int, preprocessing: Preprocessing) -> np.ndarray:
    if vote and preprocessing.resample:
        return np.random.default_rng(vote).permutation(point_count)
    return np.arange(point_count)


def _to_network_inputs(views: np.ndarray) -> dict[str, np.ndarray]:
    return {"xyz": views[..., :3]} | ({"features": views[..., 3:]} if views.shape[2] > 3 else {})


def _build_views(
    clouds: Sequence[np.ndarray],
    preprocessing: Preprocessing,
    degrees: float,
    channels: Sequence[str],
) -> dict[str, np.ndarray]:
    """The network's inputs, of (votes * B, points, ...), vote by vote."""
    views = []
    for vote, rotation in _iterate_votes(preprocessing, degrees):
        indices = {
            size: np.resize(_get_point_order(size, vote, preprocessing), preprocessing.points)
            for size in set(map(len, clouds))
        }
        samples = np.stack([cloud[indices[len(cloud)]] for cloud in clouds])
        views.append(rotate_shape(samples, rotation, channels))
    return _to_network_inputs(np.concatenate(views))


@torch.no_grad()
def embed_shape(
    network: Any, cloud: np.ndarray, preprocessing: Preprocessing, channels: Sequence[str]
) -> np.ndarray:
    """The mean over votes of a classifier's (C,) global features."""
    device = next(network.parameters()).device
    views = _build_views([cloud], preprocessing, 0, channels).values()
    return network.embed(*(torch.tensor(v, device=device) for v in views)).mean(dim=0).cpu().numpy()


def classify_shapes(
    network: nn.Module,
    clouds: Sequence[np.ndarray],
    preprocessing: Preprocessing,
    degrees: float = 0,
    channels: Sequence[str] = (),
) -> np.ndarray:
    """(B, class_count) probabilities, from the mean logits of the votes.

    `degrees` rotates the clouds about z first.
    """
    views = _build_views(clouds, preprocessing, degrees, channels)
    logits = compute_logits(network, **views).unflatten(0, (-1, len(clouds)))
    return logits.mean(dim=0).softmax(dim=1).numpy()


def segment_parts(
    network: nn.Module,
    cloud: np.ndarray,
    category: int,
    parts: Sequence[int],
    preprocessing: Preprocessing,
    degrees: float = 0,
    channels: Sequence[str] = (),
) -> np.ndarray:
    """(N, class_count) probabilities for all points, restricted to the category's `parts`.

    Each vote splits the points into chunks of the size that the network was trained on.
    """
    logit_sums = torch.zeros(len(cloud), len(parts))
    votes_per_call = max(1, _MAX_POINTS_PER_CALL // len(cloud))
    for votes in batched(_iterate_votes(preprocessing, degrees), votes_per_call):
        orders = [_get_point_order(len(cloud), vote, preprocessing) for vote, _ in votes]
        views = np.concatenate(
            [
                rotate_shape(
                    cloud[split_into_chunks(order, preprocessing.points)], rotation, channels
                )
                for order, (_, rotation) in zip(orders, votes, strict=True)
            ]
        )
        inputs = _to_network_inputs(views)
        logits = compute_logits(network, **inputs, category=np.full(len(views), category))
        for order, vote_logits in zip(orders, logits.chunk(len(votes)), strict=True):
            logit_sums[order] += vote_logits.flatten(0, 1)[: len(cloud), list(parts)]
    probabilities = np.zeros((len(cloud), logits.shape[2]), np.float32)
    probabilities[:, parts] = (logit_sums / preprocessing.votes).softmax(dim=1).numpy()
    return probabilities
