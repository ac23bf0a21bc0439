"""The Triton kernels against their references: in Triton's interpreter, and on any GPU."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import pytest
import torch

from octant_cnn import ops
from octant_cnn.ops import dispatch, finite
from tests.ops.test_search import create_clouds

pytest.importorskip("triton")

FOR_EACH_DTYPE = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)


def start_interpreter():
    """Route this process's CPU tensors to Triton, as if they were on a GPU."""
    import numpy as np
    import triton.language as tl
    from triton.runtime.interpreter import InterpreterBuilder

    from octant_cnn.ops.gpu import search as gpu

    dot = InterpreterBuilder.create_dot

    def widened_dot(builder, left, right, *others):
        # It would multiply bfloat16's bits as integers.
        left, right = (builder.create_fp_ext(side, tl.float32) for side in (left, right))
        return dot(builder, left, right, *others)

    InterpreterBuilder.create_dot = widened_dot
    np.seterr(all="ignore")
    dispatch.cpu_search, finite.require_finite = gpu, lambda name, xyz: None
    dispatch.has_triton, dispatch.can_use_numba = lambda tensor: True, lambda *tensors: False


def run_on_gpu(function, *arguments):
    assert dispatch.has_triton(torch.zeros(1, device="cuda"))
    actual = function(*(a.cuda() if torch.is_tensor(a) else a for a in arguments))
    return actual.cpu() if torch.is_tensor(actual) else [tensor.cpu() for tensor in actual]


@pytest.fixture(scope="session", params=["interpreter", "cuda"])
def run_on_triton(request):
    """Calls a function with the operators on Triton, and returns its tensors on the CPU."""
    if request.param == "cuda":
        if not torch.cuda.is_available():
            pytest.skip("no GPU")
        yield run_on_gpu
        return
    pytest.importorskip("triton", "3.7", reason="its interpreter fails on loops with NumPy 2.4")
    # Triton selects its interpreter at import, so that needs a separate process.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context) as process:
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(os.environ, "TRITON_INTERPRET", "1")
            process.submit(start_interpreter).result()
        yield lambda *call: process.submit(*call).result()


@pytest.fixture(autouse=True)
def fixed_seed():
    torch.manual_seed(0)


def run_all_searches(xyz):
    """A radius of 0.5 is a distance on the grid, and the farthest centres have empty balls."""
    centers = torch.cat([xyz[:, :33], xyz[:, :2] + 5], dim=1)
    return [
        ops.octant_neighbors(xyz),
        ops.octant_neighbors(xyz, 0.5),
        ops.farthest_point_sample(xyz, 12),
        ops.ball_query(xyz, centers, 0.5, 3),
        ops.ball_query(xyz, centers, 1.5, 70),
        ops.knn(xyz, centers, 4),
    ]


@pytest.mark.parametrize("point_count", [1, 2, 70])
def test_searches_equal_their_references_ties_included(run_on_triton, point_count):
    kinds = (
        ["random", "grid", "flat", "duplicates", "identical", "far"]
        if point_count > 2
        else ["grid"]
    )
    xyz = torch.cat(
        [torch.tensor(create_clouds(kind, point_count, batch_size=1)) for kind in kinds]
    )
    with ops.plain_only():
        expected = run_all_searches(xyz)
    torch.testing.assert_close(run_on_triton(run_all_searches, xyz), expected, rtol=0, atol=0)


def test_sampling_handles_more_points_than_fit_in_registers(run_on_triton):
    xyz = torch.tensor(create_clouds("grid", 9000, batch_size=2))
    xyz[:, 4500] *= 3
    xyz[:, 8500:] *= 2
    with ops.plain_only():
        expected = ops.farthest_point_sample(xyz, 12)
    assert run_on_triton(ops.farthest_point_sample, xyz, 12).equal(expected)


def test_searches_return_valid_indices_for_non_finite_coordinates(run_on_triton):
    xyz = torch.rand(2, 5, 3)
    xyz[0], xyz[1, 1], xyz[1, 2] = torch.nan, torch.inf, -torch.nan
    for index in run_on_triton(run_all_searches, xyz):
        assert 0 <= index.min() <= index.max() < 5


def run_with_gradients(layer, gradient, *inputs):
    inputs = [t.clone().requires_grad_(t.is_floating_point()) for t in inputs]
    out = layer(*inputs)
    assert ("octant_cnn" in out.grad_fn.name()) == dispatch.has_triton(out)
    out.backward(gradient.to(out.dtype))
    return [out.detach(), *(t.grad for t in inputs if t.grad is not None)]


def assert_matches_reference(run_on_triton, layer, shape, *inputs, tolerance=0):
    """The reference runs in float64, so that its own rounding does not count."""
    gradient = torch.randn(shape[::-1]).mul(4).round().permute(2, 1, 0)
    results = run_on_triton(run_with_gradients, layer, gradient, *inputs)
    double_inputs = (t.double() if t.is_floating_point() else t for t in inputs)
    for actual, expected in zip(
        results, run_with_gradients(layer, gradient, *double_inputs), strict=True
    ):
        assert actual.dtype == inputs[0].dtype
        error = tolerance and tolerance * float(expected.abs().max())
        torch.testing.assert_close(actual.double(), expected, rtol=0, atol=error, equal_nan=True)


def get_tolerance(dtype):
    return 1e-5 if dtype == torch.float32 else 1e-2


@FOR_EACH_DTYPE
@pytest.mark.parametrize(
    ("target_count", "slot_count", "channels"), [(9, 5, 70), (1, 75, 3), (2, 1, 1)]
)
def test_gather_max_equals_its_reference_ties_included(
    run_on_triton, dtype, target_count, slot_count, channels
):
    features = torch.randn(2, 12, channels).round().to(dtype)  # both 0 and -0 among them
    features[0, 3, 0], features[0, 4, 0], features[1, :, 0] = torch.nan, -torch.nan, -torch.inf
    index = torch.randint(12, (2, target_count, slot_count))
    assert_matches_reference(
        run_on_triton, ops.gather_max, (2, target_count, channels), features, index
    )


@FOR_EACH_DTYPE
@pytest.mark.parametrize(("point_count", "channels"), [(7, 70), (1, 1)])
def test_interpolate(run_on_triton, dtype, point_count, channels):
    inputs = (
        torch.randn(2, point_count, channels).to(dtype),
        torch.rand(2, point_count, 3),
        torch.rand(2, 19, 3),
    )
    assert_matches_reference(
        run_on_triton, ops.interpolate, (2, 19, channels), *inputs, tolerance=get_tolerance(dtype)
    )


def convolve(features, index, weight):
    return ops.linear_sum([ops.Term(features, weight, ops.Neighbors(index, features.shape[1]))])


@FOR_EACH_DTYPE
@pytest.mark.parametrize(
    ("point_count", "target_count", "slot_count", "channels", "width"),
    [(50, 45, 2, 70, 67), (9, 9, 8, 3, 16), (1, 1, 1, 1, 1)],
)
def test_gather_linear(
    run_on_triton, dtype, point_count, target_count, slot_count, channels, width
):
    features = torch.randn(2, point_count, channels)
    weight = torch.randn(slot_count * channels, width)
    inputs = (
        features.to(dtype),
        torch.randint(point_count, (2, target_count, slot_count)),
        weight.to(dtype),
    )
    assert_matches_reference(
        run_on_triton, convolve, (2, target_count, width), *inputs, tolerance=get_tolerance(dtype)
    )


def train_batch_norm(relu, values, gradient, weight, bias):
    """The output, the gradients and the running statistics after one step."""
    module = torch.nn.BatchNorm1d(len(weight), eps=1e-3, device=weight.device, dtype=weight.dtype)
    module.load_state_dict({"weight": weight, "bias": bias}, strict=False)
    values = values.clone().requires_grad_()
    out = ops.batch_norm(values, module, relu)
    out.backward(gradient)
    gradients = values.grad, module.weight.grad, module.bias.grad
    return [out.detach(), *gradients, module.running_mean, module.running_var]


@FOR_EACH_DTYPE
@pytest.mark.parametrize(("row_count", "channels", "relu"), [(150, 35, True), (3, 1, False)])
def test_batch_norm_equals_torchs(run_on_triton, dtype, row_count, channels, relu):
    values, gradient = (torch.randn(2, row_count, channels).to(dtype) for _ in range(2))
    inputs = values + 10, gradient, torch.randn(channels), torch.randn(channels)
    results = run_on_triton(train_batch_norm, relu, *inputs)
    expected = train_batch_norm(relu, *(tensor.double() for tensor in inputs))
    for result, reference in zip(results, expected, strict=True):
        tolerance = 5 * get_tolerance(dtype) * float(reference.abs().max())
        torch.testing.assert_close(result.double(), reference, rtol=0, atol=tolerance)


def run_under_autocast(layer, *inputs):
    with torch.autocast(inputs[0].device.type, torch.bfloat16):
        return layer(*inputs)


def test_autocast_multiplies_in_bfloat16_and_gives_float32_gradients(run_on_triton):
    inputs = torch.randn(2, 9, 5), torch.randint(9, (2, 9, 2)), torch.randn(10, 4)
    call = partial(run_under_autocast, convolve), torch.randn(2, 9, 4), *inputs
    with ops.plain_only():  # the CPU kernels would stay in float32
        expected = run_with_gradients(*call)
    actual = run_on_triton(run_with_gradients, *call)
    assert [tensor.dtype for tensor in actual] == [torch.bfloat16, torch.float32, torch.float32]
    torch.testing.assert_close(actual, expected, rtol=0.02, atol=0.05)
