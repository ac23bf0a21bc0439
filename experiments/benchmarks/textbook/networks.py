"""The three networks of the paper, at its sizes."""

from types import ModuleType, SimpleNamespace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from experiments.benchmarks.textbook import searches as dense_searches
from experiments.benchmarks.textbook.layers import (
    OctantBlock,
    TNet,
    build_dense_layers,
    build_point_layers,
    gather,
    interpolate,
)

_SEARCHES = ("octant_neighbors", "farthest_point_sample", "ball_query", "knn")


class Sizes(NamedTuple):
    t_net: list[int]
    blocks: list[list[int]]
    samplings: list[tuple[int, float, int] | None]  # points, radius and K, or a global maximum
    decoder: list[list[int]]
    head: list[int]
    class_count: int
    channels: int = 0
    category_count: int = 0


_CLASSIFIER = Sizes(
    t_net=[64, 128, 1024, 512, 256],
    blocks=[[64, 64, 128], [128, 128, 256], [256, 512, 1024]],
    samplings=[(512, 0.2, 32), (128, 0.4, 64), None],
    decoder=[],
    head=[512, 256],
    class_count=40,
)
SIZES = {
    "cls": _CLASSIFIER,
    "partseg": _CLASSIFIER._replace(
        t_net=[64, 128, 1024, 128, 128],
        decoder=[[256, 256], [256, 128], [128, 128]],
        head=[128],
        class_count=50,
        category_count=16,
    ),
    "semseg": Sizes(
        t_net=[],
        blocks=[[32, 32, 64], [64, 64, 128], [128, 128, 256], [256, 256, 512]],
        samplings=[(1024, 0.1, 32), (256, 0.2, 32), (64, 0.4, 32), (16, 0.8, 32)],
        decoder=[[256, 256], [256, 256], [256, 128], [128, 128, 128]],
        head=[128],
        class_count=13,
        channels=6,
    ),
}


class PlainOctantCnn(nn.Module):
    """A classifier or, with a decoder, a segmenter. `searches` may also be `octant_cnn.ops`."""

    def __init__(self, sizes: Sizes, searches: ModuleType = dense_searches) -> None:
        super().__init__()
        self.sizes = sizes
        # A network that held the module itself could not be copied.
        self.searches = SimpleNamespace(**{name: getattr(searches, name) for name in _SEARCHES})
        self.t_net = TNet(sizes.t_net) if sizes.t_net else nn.Identity()
        outputs = [widths[-1] for widths in sizes.blocks]
        self.blocks = nn.ModuleList(map(OctantBlock, [sizes.channels, *outputs], sizes.blocks))
        self.decoder, width = nn.ModuleList(), outputs[-1]
        for widths in sizes.decoder:
            width += 3 + outputs.pop()
            self.decoder.append(
                build_point_layers(width + (0 if outputs else sizes.category_count), *widths)
            )
            width = widths[-1]
        self.head = build_dense_layers(width, *sizes.head, sizes.class_count, dropout=0.5)

    def forward(
        self, xyz: Tensor, features: Tensor | None = None, category: Tensor | None = None
    ) -> Tensor:
        xyz, skips = self.t_net(xyz), []
        for block, sampling in zip(self.blocks, self.sizes.samplings, strict=True):
            features = block(xyz, features, self.searches.octant_neighbors(xyz))
            skips.append((xyz, features))
            if sampling is None:
                features = features.max(dim=1, keepdim=True).values
            else:
                center_count, radius, k = sampling
                centers = gather(xyz, self.searches.farthest_point_sample(xyz, center_count))
                balls = self.searches.ball_query(xyz, centers, radius, k)
                xyz, features = centers, gather(features, balls).max(dim=2).values
        if not self.decoder:
            return self.head(features.squeeze(1))
        for layers in self.decoder:
            fine_xyz, skip = skips.pop()
            if features.shape[1] == 1:
                upsampled = features.expand(-1, fine_xyz.shape[1], -1)
            else:
                upsampled = interpolate(
                    features, xyz, fine_xyz, self.searches.knn(xyz, fine_xyz, 3)
                )
            parts = [upsampled, fine_xyz, skip]
            if category is not None and not skips:
                one_hot = nn.functional.one_hot(category, self.sizes.category_count).to(xyz.dtype)
                parts.append(one_hot[:, None].expand(-1, fine_xyz.shape[1], -1))
            xyz, features = fine_xyz, layers(torch.cat(parts, dim=2))
        return self.head(features.flatten(0, 1)).unflatten(0, features.shape[:2])
