"""Outputs and gradients of the fused layers against the textbook forms in float64."""

import copy

import pytest
import torch
from torch import nn

from octant_cnn import ops


@pytest.fixture(autouse=True)
def fixed_seed():
    torch.manual_seed(0)


@pytest.fixture(params=[1, 2])
def thread_count(request):
    previous = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(previous)


def gather_rows(values, index):
    return values[torch.arange(len(values))[:, None, None], index]


def assert_close(actual, expected):
    tolerance = 1e-4 * float(expected.detach().abs().max()) + 1e-6
    torch.testing.assert_close(actual.cpu().double(), expected.double(), rtol=0, atol=tolerance)


def assert_matches_reference(fused, reference, inputs, device):
    actual_inputs = [tensor.to(device, copy=True).requires_grad_() for tensor in inputs]
    expected_inputs = [tensor.double().requires_grad_() for tensor in inputs]
    actual, expected = fused(*actual_inputs), reference(*expected_inputs)
    assert_close(actual, expected)
    gradient = torch.randn(expected.shape)
    actual.backward(gradient.to(device))
    expected.backward(gradient.double())
    for actual_input, expected_input in zip(actual_inputs, expected_inputs, strict=True):
        assert_close(actual_input.grad, expected_input.grad)


def create_batch_norm_pair(width, training, device):
    module = nn.BatchNorm1d(width, momentum=0.3).train(training)
    for tensor in (module.weight, module.bias, module.running_mean):
        nn.init.normal_(tensor)
    return copy.deepcopy(module).to(device), module.double()


def assert_batch_norms_match(actual_module, expected_module):
    for name, expected in expected_module.state_dict().items():
        assert_close(actual_module.state_dict()[name], expected)
    assert_close(actual_module.weight.grad, expected_module.weight.grad)
    assert_close(actual_module.bias.grad, expected_module.bias.grad)


@pytest.mark.parametrize(
    ("batch_size", "point_count", "target_count", "slot_count", "channels", "width"),
    [
        (3, 300, 300, 8, 32, 64),
        (1, 500, 500, 8, 19, 150),
        (5, 40, 700, 1, 3, 33),
        (2, 1, 60, 2, 130, 7),
        (64, 1, 1, 8, 16, 96),
        (2, 5, 5, 8, 4, 4),
        (2, 200, 330, 3, 147, 280),
        (2, 90, 400, 2, 64, 32),
    ],
)
@pytest.mark.parametrize("rectified", [True, False])
def test_linear_sum(
    device,
    thread_count,
    batch_size,
    point_count,
    target_count,
    slot_count,
    channels,
    width,
    rectified,
):
    index = torch.randint(point_count, (batch_size, target_count, slot_count))
    neighbors = ops.Neighbors(index.to(device), point_count)

    def fused(features, weight, extra, extra_weight):
        terms = [ops.Term(extra, extra_weight), ops.Term(features, weight, neighbors)]
        return ops.linear_sum(terms if rectified else terms[::-1])

    def reference(features, weight, extra, extra_weight):
        concatenated = torch.cat([gather_rows(features, index).flatten(2), extra], dim=2)
        return concatenated @ torch.cat([weight, extra_weight])

    shapes = (
        (batch_size, point_count, channels),
        (slot_count * channels, width),
        (batch_size, target_count, 27),
        (27, width),
    )
    inputs = [torch.randn(shape) for shape in shapes]
    assert_matches_reference(
        fused, reference, [tensor.relu() for tensor in inputs] if rectified else inputs, device
    )


def test_skipping_zeros_changes_no_bit():
    """So a row's result does not depend on how many zeros its batch holds."""
    values, weight = torch.randn(100, 150).relu(), torch.randn(150, 256)
    among_dense = torch.cat([values[:1], torch.randn(99, 150)])
    first, second = (ops.linear_sum([ops.Term(v, weight)])[0] for v in (values, among_dense))
    assert first.equal(second)


@pytest.mark.parametrize("shape", [(3, 333, 37), (5, 64), (2, 9, 8, 16)])
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("relu", [True, False])
def test_batch_norm(device, shape, training, relu):
    actual_module, expected_module = create_batch_norm_pair(shape[-1], training, device)

    def reference(values):
        out = expected_module(values.flatten(0, -2)).view(shape)
        return out.relu() if relu else out

    assert_matches_reference(
        lambda x: ops.batch_norm(x, actual_module, relu),
        reference,
        [torch.randn(shape) + 30],
        device,
    )
    assert_batch_norms_match(actual_module, expected_module)


@pytest.mark.parametrize(
    "shape", [(3, 500, 20, 150), (4, 60, 32, 16, 33), (7, 1, 5, 3), (2, 400, 70, 260)]
)
@pytest.mark.parametrize("training", [True, False])
def test_linear_norm_max(device, thread_count, shape, training):
    actual_module, expected_module = create_batch_norm_pair(shape[-1], training, device)

    def reference(values, weight):
        out = values @ weight
        return expected_module(out.flatten(0, -2)).view(out.shape).relu().amax(dim=-2)

    inputs = [torch.randn(shape[:-1]).relu() + 2 * (shape[0] % 2), torch.randn(shape[-2:])]
    assert_matches_reference(
        lambda x, w: ops.linear_norm_max(x, w, actual_module), reference, inputs, device
    )
    assert_batch_norms_match(actual_module, expected_module)


def test_batch_norm_overwrites_its_input_only_when_allowed():
    values, module = torch.randn(60, 8), nn.BatchNorm1d(8).eval()
    previous, expected = values.clone(), module(values).relu()
    ops.batch_norm(values, module, inplace=True)  # the gradient of the scale needs them
    with torch.no_grad():
        ops.batch_norm(values, module)
        assert values.equal(previous)
        assert_close(ops.batch_norm(values, module, inplace=True), expected)


def test_gather_max_gives_ties_to_the_first_slot(device):
    index = torch.randint(50, (3, 20, 9))
    index[:, ::2, 5:] = index[:, ::2, :1]
    assert_matches_reference(
        lambda features: ops.gather_max(features, index.to(device)),
        lambda features: gather_rows(features, index).max(dim=2).values,
        [torch.randn(3, 50, 37).round()],
        device,
    )


def test_offsets(device):
    index = torch.randint(50, (3, 20, 9))
    assert_matches_reference(
        lambda xyz, centers: ops.compute_offsets(xyz, centers, index.to(device), 2.5),
        lambda xyz, centers: 2.5 * (centers[:, :, None] - gather_rows(xyz, index)),
        [torch.randn(3, 50, 3), torch.randn(3, 20, 3)],
        device,
    )


@pytest.mark.parametrize("point_count", [1, 2, 40])
def test_interpolate(device, point_count):
    xyz = torch.rand(3, point_count, 3)
    queries = torch.cat([xyz, torch.rand(3, 70, 3)], dim=1)

    def reference(features):
        distances = (queries[:, :, None] - xyz[:, None]).double().square().sum(dim=3)
        nearest, index = distances.topk(min(3, point_count), largest=False)
        weight = 1 / nearest.clamp(min=1e-10)
        return (gather_rows(features, index) * weight[..., None]).sum(dim=2) / weight.sum(
            2, keepdim=True
        )

    assert_matches_reference(
        lambda features: ops.interpolate(features, xyz.to(device), queries.to(device)),
        reference,
        [torch.randn(3, point_count, 21)],
        device,
    )


def test_nan_propagates(device):
    values = torch.randn(2, 60, 8, device=device)
    values[0, 30] = torch.nan
    module = nn.BatchNorm1d(8, device=device).eval()
    all_indices = torch.arange(60, device=device).expand(2, 1, 60)
    assert ops.batch_norm(values, module)[0, 30].isnan().all()
    assert ops.gather_max(values, all_indices)[0].isnan().all()
    assert ops.linear_norm_max(values, torch.randn(8, 8, device=device), module)[0].isnan().all()


def test_shapes_and_indices_are_checked_before_any_kernel_runs():
    features, index = torch.randn(2, 60, 8), torch.randint(60, (2, 60, 8))
    with pytest.raises(ValueError, match=r"\[0, 60\)"):
        ops.gather_max(features, index + 1)
    with pytest.raises(ValueError, match=r"\[0, 60\)"):
        ops.Neighbors(index - 1, 60)
    with pytest.raises(ValueError, match=r"\(64, O\)"):
        ops.linear_sum([ops.Term(features, torch.randn(8, 4), ops.Neighbors(index, 60))])
    with pytest.raises(ValueError, match=r"\(2, 60, C\)"):
        ops.linear_sum([ops.Term(features[:, :9], torch.randn(64, 4), ops.Neighbors(index, 60))])
