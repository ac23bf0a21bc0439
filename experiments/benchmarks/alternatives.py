"""Other ways to run one of our networks. Each yields the passes that it supports."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import nn

from experiments.benchmarks.batches import Batch
from experiments.benchmarks.best_plain import use_best_plain_operators
from experiments.benchmarks.passes import Passes, build_inference_passes, build_torch_passes
from octant_cnn.models.detector import FrustumDetector


@contextmanager
def _prepare_plain(network: nn.Module, batch: Batch) -> Iterator[Passes]:
    with use_best_plain_operators():
        yield build_torch_passes(network, batch)


@contextmanager
def _prepare_compiled(network: nn.Module, batch: Batch) -> Iterator[Passes]:
    """A graph for each pass, with constant weights in inference. The searches stay eager."""
    from torch._inductor import config

    torch.compiler.reset()  # after too many graphs of one function, it would stop compiling
    with use_best_plain_operators(), config.patch(freezing=True):
        yield build_torch_passes(network, batch, partial(torch.compile, dynamic=False))


@contextmanager
def _prepare_onnx(network: nn.Module, batch: Batch) -> Iterator[Passes]:
    """The graph that `octant-export` writes. Detectors cannot be exported."""
    if isinstance(network, FrustumDetector):
        yield {}
        return
    import onnxruntime

    from octant_cnn.inference.export.graph import to_onnx

    arrays = {name: tensor.numpy() for name, tensor in batch.inputs.items()}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(
        to_onnx(network, arrays).SerializeToString(), options, ["CPUExecutionProvider"]
    )
    yield build_inference_passes(
        lambda **inputs: torch.from_numpy(session.run(None, inputs)[0]), arrays
    )


ALTERNATIVES = {"plain": _prepare_plain, "onnx": _prepare_onnx, "compile": _prepare_compiled}
