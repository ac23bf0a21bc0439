"""A classifier and a segmenter, each on any backbone."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from octant_cnn import ops
from octant_cnn.models.backbone import Backbone, Encoding, nonzero, present
from octant_cnn.nn.dither import add_dither
from octant_cnn.nn.layers import Coarse, Head, Mlp, group_max


class Logits(NamedTuple):
    values: Tensor
    penalty: Tensor | float  # the backbone's term for the training loss


class Network(nn.Module, ABC):
    """A backbone and a head.

    It takes (B, N, 3) `xyz`, (B, N, channels) `features` unless `channels` is 0, and a `category`
    unless `category_count` is 0. That is (B,) indices or (B, category_count) one-hot rows.
    """

    dither: float = 0.0
    """The amplitude of `add_dither` on `xyz`, in training and in evaluation."""

    def __init__(self, encoder: Backbone, channels: int, category_count: int) -> None:
        super().__init__()
        self.encoder, self.channels, self.category_count = encoder, channels, category_count

    def forward(
        self, xyz: Tensor, features: Tensor | None = None, category: Tensor | None = None
    ) -> Tensor:
        return self.forward_with_penalty(xyz, features, category).values

    def forward_with_penalty(
        self, xyz: Tensor, features: Tensor | None = None, category: Tensor | None = None
    ) -> Logits:
        """As `forward`, with the backbone's regularisation term for the training loss."""
        if xyz.ndim != 3 or xyz.shape[2] != 3 or not xyz.numel():
            raise ValueError(f"xyz must be (B, N, 3) and not empty, got {tuple(xyz.shape)}")
        expected = (*xyz.shape[:2], self.channels) if self.channels else None
        if (actual := None if features is None else tuple(features.shape)) != expected:
            raise ValueError(f"features must be {expected}, got {actual}")
        one_hot = self._to_one_hot(category, xyz)
        encoding = self.encode(self.apply_dither(xyz), features)
        return Logits(self.decode(encoding, one_hot), encoding.penalty)

    def apply_dither(self, xyz: Tensor) -> Tensor:
        return add_dither(xyz, self.dither) if self.dither else xyz

    def _to_one_hot(self, category: Tensor | None, xyz: Tensor) -> Tensor | None:
        if category is None and not self.category_count:
            return None
        shapes = [(len(xyz),), (len(xyz), self.category_count)] if self.category_count else [None]
        if category is None or tuple(category.shape) not in shapes:
            actual = None if category is None else tuple(category.shape)
            raise ValueError(f"category must be {' or '.join(map(str, shapes))}, got {actual}")
        if category.ndim == 1:
            # `one_hot` would read the values on the host.
            rows = torch.eye(self.category_count, device=xyz.device)
            category = rows.index_select(0, category.long())
        return category.to(xyz.dtype)[:, None]

    def encode(self, xyz: Tensor, features: Tensor | None) -> Encoding:
        return self.encoder(xyz, features)

    @abstractmethod
    def decode(self, encoding: Encoding, one_hot: Tensor | None) -> Tensor: ...


class Classifier(Network):
    """A `Network` that returns (B, output_count).

    Args:
        head_widths: The widths of the head's hidden layers.
        dropout: The dropout rate after each of those, or empty for none.
        thinning: The backbone gets N / thinning points, chosen by farthest point sampling. These
            represent a shape better than as many random ones.
    """

    def __init__(
        self,
        encoder: Backbone,
        *,
        channels: int,
        category_count: int,
        head_widths: Sequence[int],
        dropout: Sequence[float],
        output_count: int,
        thinning: int = 1,
    ) -> None:
        super().__init__(encoder, channels, category_count)
        self.thinning = thinning
        self.head = Head(
            nonzero(*encoder.widths[-1], category_count), head_widths, dropout, output_count
        )

    def encode(self, xyz: Tensor, features: Tensor | None) -> Encoding:
        if self.thinning > 1:
            sample_indices = ops.farthest_point_sample(xyz, max(1, xyz.shape[1] // self.thinning))
            xyz = ops.gather(xyz, sample_indices)
            features = None if features is None else ops.gather(features, sample_indices)
        return self.encoder(xyz, features)

    def decode(self, encoding: Encoding, one_hot: Tensor | None) -> Tensor:
        return self.head(*present(*self._pool_features(encoding), one_hot))[:, 0]

    def embed(self, xyz: Tensor, features: Tensor | None = None) -> Tensor:
        """The (B, C) global features that the head classifies."""
        encoding = self.encode(self.apply_dither(xyz), features)
        return torch.cat(self._pool_features(encoding), dim=2)[:, 0]

    def _pool_features(self, encoding: Encoding) -> list[Tensor]:
        xyz, parts = encoding.levels[-1]
        return parts if xyz is None else [group_max(part, xyz.shape[1]) for part in parts]


class Segmenter(Network):
    """A `Network` that returns (B, N, output_count).

    Each decoder step, from coarse to fine, interpolates, concatenates its level's features and
    applies its layers. `head_widths` and `dropout` are as in `Classifier`.

    Args:
        decoder_widths: The layer widths of each step. If the last is empty, the head takes its
            inputs.
        category_step: The index of the step that gets the category.
        own_features: Whether the last step gets each point's input features. An octant convolution
            reads only those of its neighbours, which suits colour, but not a lidar return's number.
    """

    def __init__(
        self,
        encoder: Backbone,
        *,
        channels: int,
        category_count: int,
        decoder_widths: Sequence[Sequence[int]],
        head_widths: Sequence[int],
        dropout: Sequence[float],
        output_count: int,
        category_step: int = -1,
        own_features: bool = False,
    ) -> None:
        super().__init__(encoder, channels, category_count)
        step_count = len(encoder.widths) - 1
        if len(decoder_widths) != step_count or not all(decoder_widths[:-1]):
            raise ValueError(
                f"the decoder needs widths for {step_count} steps, got {decoder_widths}"
            )
        self.category_step, self.own_features = category_step % step_count, own_features
        skips = [[*encoder.widths[0], channels * own_features], *encoder.widths[1:]]
        self.steps, self.refiners = nn.ModuleList(), nn.ModuleDict()
        widths = encoder.widths[-1]
        for step, layers in enumerate(decoder_widths):
            level = step_count - 1 - step
            widths = nonzero(*widths, *skips[level], category_count * (step == self.category_step))
            if layers:
                self.steps.append(Mlp(widths, layers))
                widths = [layers[-1]]
                if (refiner := encoder.refiner(level, layers[-1])) is not None:
                    self.refiners[str(step)] = refiner
        self.head = Head(widths, head_widths, dropout, output_count)

    def encode(self, xyz: Tensor, features: Tensor | None) -> Encoding:
        (finest, *others), penalty = self.encoder(xyz, features)
        skips = present(*finest.features, features if self.own_features else None)
        return Encoding([finest._replace(features=skips), *others], penalty)

    def decode(self, encoding: Encoding, one_hot: Tensor | None) -> Tensor:
        (coarse_xyz, coarse), *finer = reversed(encoding.levels)
        inputs: list[Tensor | Coarse] = []
        for step, (xyz, skips) in enumerate(finer):
            assert xyz is not None
            inputs = [
                part if coarse_xyz is None else Coarse(part, coarse_xyz, xyz) for part in coarse
            ]
            inputs += present(*skips, one_hot if step == self.category_step else None)
            if step < len(self.steps):
                values = self.steps[step](*inputs)
                if str(step) in self.refiners:
                    values = self.refiners[str(step)](xyz, values)
                coarse_xyz, coarse, inputs = xyz, [values], [values]
        return self.head(*inputs)
