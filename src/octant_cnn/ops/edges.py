"""The operators of an edge convolution, on features that are channels-last."""

import torch
from torch import Tensor, nn

from octant_cnn.ops import dispatch, layers, norm
from octant_cnn.ops.cpu.edges import EdgeMoments
from octant_cnn.ops.cpu.top_k import select_top_k
from octant_cnn.ops.reference.layers import gather

_MAX_CPU_PAIR_COUNT, _MAX_DEVICE_PAIR_COUNT = 1 << 19, 1 << 27


@torch.no_grad()
def feature_knn(features: Tensor, k: int) -> Tensor:
    """Each point's k nearest in feature space, itself included: (B, N, C) -> (B, N, min(k, N)).

    Distances come from a float32 matrix product, so its rounding decides between near ties.
    """
    with torch.autocast(features.device.type, enabled=False):
        features = features.float()
        features = features - features.mean(dim=1, keepdim=True)
        bias, k = -0.5 * features.square().sum(dim=2)[:, None], min(k, features.shape[1])
        if torch.compiler.is_compiling():
            return (features @ features.mT + bias).topk(k).indices
        pair_count = _MAX_CPU_PAIR_COUNT if features.is_cpu else _MAX_DEVICE_PAIR_COUNT
        row_count = max(1, pair_count // features.shape[1])
        cloud_count = max(1, row_count // features.shape[1])
        use_numba = dispatch.can_use_numba(features)
        indices = []
        for points, biases in zip(
            features.split(cloud_count), bias.split(cloud_count), strict=True
        ):
            for queries in points.split(row_count, dim=1):
                scores = torch.baddbmm(biases, queries, points.mT)
                index = select_top_k(scores, k) if use_numba else scores.topk(k).indices
                indices.append(index.flatten(0, 1))
    return torch.cat(indices).unflatten(0, features.shape[:2])


def edge_norm_max(
    sources: Tensor, targets: Tensor, index: Tensor, module: nn.BatchNorm1d
) -> Tensor:
    """Batch norm, ReLU and the maximum over k of `sources[index[i, k]] + targets[i]`.

    (B, N, C), (B, M, C) and (B, M, K) -> (B, M, C). The (B, M, K, C) edges never exist.
    """
    if norm.is_torch_sync_batch_norm(module):
        edges = gather(sources, index) + targets[:, :, None]
        return norm.batch_norm(edges, module).max(dim=2).values
    with torch.autocast(sources.device.type, enabled=False):
        sources, targets = sources.to(module.weight.dtype), targets.to(module.weight.dtype)
        sign, statistics = norm.get_scale_sign(module), None
        max_values = torch.addcmul(layers.gather_max(sources * sign, index), targets, sign)
        if module.training:
            run = EdgeMoments.apply if dispatch.can_use_numba(sources) else _compute_edge_moments
            mean, variance = run(sources, targets, index.contiguous())
            statistics = norm.Statistics(mean, variance, index.numel())
        return norm.normalize_maxima(max_values, sign, module, statistics).relu()


def _compute_edge_moments(sources: Tensor, targets: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
    # Centring keeps the variance from cancelling.
    shifts = [values.detach().mean(dim=(0, 1)) for values in (sources, targets)]
    sources, targets = sources - shifts[0], targets - shifts[1]
    ones, edge_count, slot_count = sources.new_ones(index.shape), index.numel(), index.shape[2]
    degrees = sources.new_zeros(sources.shape[:2]).scatter_add(1, index.flatten(1), ones.flatten(1))
    sums = layers.gather_sum(sources, index, ones)
    totals = torch.add(sums, targets, alpha=slot_count)
    mean = totals.sum(dim=(0, 1)) / edge_count
    square_sum = (sources.square() * degrees[..., None]).sum(dim=(0, 1))
    square_sum = square_sum + (targets * (totals + sums)).sum(dim=(0, 1))
    variance = (square_sum / edge_count - mean.square()).clamp(min=0)
    return mean + shifts[0] + shifts[1], variance
