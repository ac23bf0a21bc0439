"""Counting a network's parameters and arithmetic."""

from typing import Any

import torch
from torch import Tensor, nn

from octant_cnn.nn.edge import EdgeConvolution
from octant_cnn.nn.layers import PooledLayer


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def _count_rows(module: nn.Module, arguments: tuple[Tensor, ...], output: Tensor) -> int:
    if isinstance(module, EdgeConvolution):
        return arguments[1].numel()
    return (arguments[0] if isinstance(module, PooledLayer) else output).shape[:-1].numel()


def count_multiply_adds(network: nn.Module, *inputs: Any, **named_inputs: Any) -> int:
    """The multiply-adds of one pass, as the textbook form of each layer would do them.

    Each weight counts once for each row of its layer, whatever a fused kernel shares or skips.
    """
    total = 0

    def count_module(module: nn.Module, arguments: tuple[Tensor, ...], output: Any) -> None:
        nonlocal total
        weight_count = sum(p.numel() for p in module.parameters(recurse=False) if p.ndim > 1)
        if weight_count:
            total += weight_count * _count_rows(module, arguments, output)

    hooks = [module.register_forward_hook(count_module) for module in network.modules()]
    was_training = network.training
    try:
        with torch.no_grad():
            network.eval()(*inputs, **named_inputs)
    finally:
        network.train(was_training)
        for hook in hooks:
            hook.remove()
    return total
