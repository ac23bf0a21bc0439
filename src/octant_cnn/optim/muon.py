"""AdamW, alone or with Muon (Jordan et al., 2024) on the hidden matrices.

`torch.optim.Muon` works in bfloat16, which most CPUs multiply many times slower than float32.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from octant_cnn.nn.layers import Head
from octant_cnn.optim.recipe import Recipe
from octant_cnn.optim.tf32 import allow_tf32

_MOMENTUM = 0.9
_QUINTIC = 3.4445, -4.7750, 2.0315
_ITERATIONS = 5
_ADAM_STEP = 0.2  # the typical root mean square of AdamW's update, so that one rate serves both
_MIN_SIDE = 16  # thinner matrices read coordinates or colours, not features


def _evaluate_quadratic(grams: Tensor) -> Tensor:
    a, b, c = _QUINTIC
    factors = torch.baddbmm(grams, grams, grams, beta=b, alpha=c)
    factors.diagonal(dim1=1, dim2=2).add_(a)
    return factors


def _compute_transforms(grams: Tensor) -> Tensor:
    """The product of all Newton-Schulz steps, for each of (B, N, N) Gram matrices."""
    total = factors = _evaluate_quadratic(grams)
    for _ in range(_ITERATIONS - 1):
        grams = factors @ grams @ factors
        factors = _evaluate_quadratic(grams)
        total = total @ factors
    return total


def orthogonalize(matrices: Sequence[Tensor]) -> list[Tensor]:
    """Each of `matrices` with its singular values brought near 1, by Newton-Schulz steps.

    The steps run on the Gram matrices, stacked by size, so that a long side is multiplied only
    twice. That needs full float32: TF32 can make an eigenvalue negative, which then diverges.
    """
    norms = torch._foreach_add(torch._foreach_norm(list(matrices)), 1e-12)
    results = list(torch._foreach_div(list(matrices), norms))
    indices_by_size = defaultdict(list)
    for index, matrix in enumerate(matrices):
        indices_by_size[min(matrix.shape)].append(index)
    with allow_tf32(False):
        for size, indices in indices_by_size.items():
            members = [results[index] for index in indices]
            grams = torch.stack([m.T @ m if m.shape[1] == size else m @ m.T for m in members])
            for index, m, t in zip(indices, members, _compute_transforms(grams), strict=True):
                results[index] = m @ t if m.shape[1] == size else t.T @ m
    return results


class Muon(torch.optim.AdamW):
    """AdamW, except that groups marked `orthogonal` step along their orthogonalized momentum."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else closure()
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            if group.get("orthogonal") and weights:
                self._take_orthogonal_step(weights, group["lr"], group["weight_decay"])
        super().step()
        return loss

    @torch.no_grad()
    def _take_orthogonal_step(
        self, weights: list[Any], learning_rate: float | Tensor, weight_decay: float
    ) -> None:
        gradients = [weight.grad for weight in weights]
        for weight in weights:
            weight.grad = None  # so that AdamW skips it
            if not (state := self.state[weight]):  # AdamW loads no state that lacks a step
                state.update(momentum=torch.zeros_like(weight), step=weight.new_zeros(()))
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        updates = orthogonalize(torch._foreach_lerp(gradients, momenta, _MOMENTUM))
        torch._foreach_mul_(updates, [_ADAM_STEP * max(w.shape) ** 0.5 for w in weights])
        torch._foreach_add_(updates, weights, alpha=weight_decay)
        torch._foreach_mul_(updates, learning_rate)
        torch._foreach_sub_(weights, updates)


def build_optimizer(network: nn.Module, recipe: Recipe, fused: bool) -> torch.optim.Optimizer:
    """Biases and batch norm get no weight decay."""
    muon = recipe.optimizer == "muon"
    outputs = {module.weight for module in network.modules() if isinstance(module, Head)}
    hidden, matrices, vectors = (list[Tensor]() for _ in range(3))
    for weight in network.parameters():
        if muon and weight.ndim == 2 and min(weight.shape) >= _MIN_SIDE and weight not in outputs:
            hidden.append(weight)
        else:
            (matrices if weight.ndim > 1 else vectors).append(weight)
    groups: list[dict[str, Any]] = [
        {"params": hidden, "orthogonal": True},
        {"params": matrices},
        {"params": vectors, "weight_decay": 0.0},
    ]
    kind = Muon if muon else torch.optim.AdamW
    return kind(groups, recipe.learning_rate, weight_decay=recipe.weight_decay, fused=fused)
