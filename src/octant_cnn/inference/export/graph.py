"""From a network to an ONNX graph of standard operators."""

import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import torch
from onnx import helper
from onnx_ir.passes import common as passes
from onnxscript import optimizer
from torch import Tensor, nn

from octant_cnn.inference.export import searches
from octant_cnn.ops import traced

_BATCH = "batch"


class _SingleCloudWrapper(nn.Module):
    def __init__(self, network: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.network, self.names = network, names

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.network(**{n: t[None] for n, t in zip(self.names, inputs, strict=True)})[0]


def to_onnx(network: nn.Module, inputs: Mapping[str, np.ndarray]) -> onnx.ModelProto:
    """`network` in evaluation mode, from any number of clouds shaped like `inputs` to `logits`."""
    translations: dict[Any, Any] = {
        getattr(traced.OPERATORS, s.name).default: s for s in searches.SEARCHES
    }
    with silence_exporter():
        program = torch.onnx.export(
            _SingleCloudWrapper(network, list(inputs)).eval(),
            tuple(torch.tensor(array[0]) for array in inputs.values()),
            input_names=[f"cloud_{name}" for name in inputs],
            output_names=["cloud_logits"],
            opset_version=searches.OPSET,
            custom_translation_table=translations,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    model = program.model
    # The exporter includes the searches, but not the functions that they call.
    for function in searches.HELPERS:
        deserialized = ir.serde.deserialize_function(function.to_function_proto())
        model.functions[deserialized.identifier()] = deserialized
    proto = to_clean_proto(model)
    proto.graph.CopyFrom(_wrap_in_scan(proto.graph, list(inputs)))
    return proto


def to_clean_proto(model: ir.Model) -> onnx.ModelProto:
    """`model` optimised, and without its metadata."""
    with silence_exporter():
        optimizer.optimize(model, num_iterations=1)
    # The metadata holds stack traces, with paths of the exporting machine.
    passes.ClearMetadataAndDocStringPass()(model)
    return ir.to_proto(model)


def _wrap_in_scan(body: onnx.GraphProto, names: list[str]) -> onnx.GraphProto:
    """A Scan makes the batch size dynamic, and a cloud's logits and memory independent of it."""

    def add_batch_axis(name: str, value_info: onnx.ValueInfoProto) -> onnx.ValueInfoProto:
        tensor = value_info.type.tensor_type
        shape = [_BATCH, *(axis.dim_value for axis in tensor.shape.dim)]
        return helper.make_tensor_value_info(name, tensor.elem_type, shape)

    scan = helper.make_node("Scan", names, ["logits"], body=body, num_scan_inputs=len(names))
    inputs = list(map(add_batch_axis, names, body.input))
    return helper.make_graph(
        [scan], "octant_cnn", inputs, [add_batch_axis("logits", body.output[0])]
    )


@contextmanager
def silence_exporter() -> Iterator[None]:
    """The exporter warns of its own deprecations and shortcuts, which a user cannot act on."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            yield
    finally:
        logging.disable(logging.NOTSET)
