"""Recording a forward pass on a CPU as a flat list of calls on fixed buffers, as a CUDA graph does.

A replay skips the modules, the argument checks, the allocations and all that depends only on the
weights. It runs the same kernels, and so gives the same bits.
"""

import timeit
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from octant_cnn.ops.cpu.tape import Step, tape

# Their results depend on no input value, but kernels write to them.
_BUFFER_NAMES = ("empty", "zeros", "ones", "full")
_CONSTANT_NAMES = ("arange", "eye", "scalar_tensor")
# `torch.NAME(..., out=)` takes the arguments of these operators, and saves a copy of the result.
_OUT_NAMES = {"add", "sub", "mul", "div", "addcmul", "mm", "bmm", "cat", "stack", "index_select"}


def _list_tensors(values: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def _get_address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _reads_values(operator: Any, arguments: Any) -> bool:
    """Whether the values of `arguments` decide a Python value or the shape of the result."""
    if operator is torch.ops.aten.index.Tensor:
        return any(index.dtype == torch.bool for index in _list_tensors(arguments[1]))
    return bool(
        {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*operator.tags}
    )


def _recompute(function: Callable[[], Any], outputs: Any) -> None:
    if isinstance(outputs, Tensor):
        outputs.copy_(function())
    else:
        torch._foreach_copy_(list(outputs), list(function()))


def _build_step(call: partial[Any], name: str, outputs: Any) -> Step:
    """A step that writes the result of `call`, of the operator `name`, into `outputs`."""
    if name in _OUT_NAMES:
        return partial(getattr(torch, name), *call.args, **call.keywords, out=outputs)
    return partial(_recompute, call, outputs)


class _Recorder(TorchDispatchMode):
    def __init__(self, constants: Iterable[Tensor]) -> None:
        super().__init__()
        # The tensors are kept, so that no other one takes an address.
        self.constants = {_get_address(tensor): tensor for tensor in constants}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would import it, for two seconds

    def __torch_dispatch__(
        self, operator: Any, _: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        call = partial(operator, *arguments, **(options or {}))
        outputs, name = call(), operator.overloadpacket.__name__
        if tape.steps is None or "empty" in name:
            return outputs
        inputs = {_get_address(tensor) for tensor in _list_tensors((arguments, options))}
        is_constant = inputs <= self.constants.keys() if inputs else name in _CONSTANT_NAMES
        if operator._schema.is_mutable:
            if _get_address(_list_tensors(arguments)[0]) in self.constants:
                raise RuntimeError(
                    f"{name} changes a weight, or a value that depends only on those"
                )
            tape.steps.append(call)
        elif is_constant and not any(part in name for part in _BUFFER_NAMES):
            self.constants |= {_get_address(tensor): tensor for tensor in _list_tensors(outputs)}
        elif _reads_values(operator, arguments):
            raise RuntimeError(f"{name} reads the input's values, so the pass cannot be replayed")
        elif (
            not {_get_address(tensor) for tensor in _list_tensors(outputs)} <= inputs
        ):  # not a view
            tape.steps.append(_build_step(call, name, outputs))
        return outputs


class RecordedPass:
    """`network` on tensors of the shapes and types of `inputs`. Its weights must not change."""

    @torch.no_grad()
    def __init__(self, network: torch.nn.Module, inputs: dict[str, Tensor]) -> None:
        self._inputs = {name: values.clone().contiguous() for name, values in inputs.items()}
        self._steps: list[Step] = []
        try:
            tape.steps = self._steps
            with _Recorder([*network.parameters(), *network.buffers()]):
                self._outputs = network(**self._inputs)
        finally:
            tape.steps = None
        # Waking a thread for each kernel can take longer than the kernels of a narrow network.
        serial, parallel = (
            min(timeit.repeat(partial(self._replay, is_serial), number=1, repeat=3))
            for is_serial in (True, False)
        )
        self._is_serial = serial < parallel

    def _replay(self, is_serial: bool) -> None:
        tape.is_serial = is_serial
        try:
            for step in self._steps:
                step()
        finally:
            tape.is_serial = False

    @torch.no_grad()
    def __call__(self, inputs: dict[str, Tensor]) -> Any:
        for name, values in inputs.items():
            self._inputs[name].copy_(values)
        self._replay(self._is_serial)
        return tree_map_only(Tensor, Tensor.clone, self._outputs)
