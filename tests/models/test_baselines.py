"""DGCNN and PointNeXt-S against their published sizes, and against plain PyTorch."""

import pytest
import torch

import octant_cnn
from experiments.benchmarks.textbook.baselines import PLAIN_BASELINES
from octant_cnn.models.complexity import count_multiply_adds, count_parameters
from octant_cnn.nn import Head, NeighborLayer
from tests.models.test_textbook import compute_relative_error, get_running_statistics

WIDTH_DIVISOR = 8


@pytest.mark.parametrize(
    ("overrides", "published"),
    [
        ("model=dgcnn", 1_810_000),
        ("model=dgcnn task=partseg", 1_460_000),
        ("model=dgcnn task=semseg", 980_000),
        ("model=pointnext task.classes=15", 1_367_000),
        ("model=pointnext task=semseg", 800_000),
    ],
)
def test_parameter_counts_are_the_published_ones(overrides, published):
    with torch.device("meta"):
        network = octant_cnn.build_network(overrides.split())
    assert count_parameters(network) == pytest.approx(published, rel=0.02)


def test_dgcnn_multiply_adds_count_every_edge():
    network = octant_cnn.build_network(["model=dgcnn"])
    per_edge, per_point = 6 * 64 + 128 * 64 + 128 * 128 + 256 * 256, 512 * 1024
    expected = 32 * (20 * per_edge + per_point) + 2048 * 512 + 512 * 256 + 256 * 40
    assert count_multiply_adds(network, torch.rand(1, 32, 3)) == expected


def collect_tensors(module, read):
    """What `read` gives for our parameters, in the order and layout of the plain network's."""
    own = [read(parameter) for parameter in module.parameters(recurse=False)]
    own = [torch.cat(own)] if isinstance(module, NeighborLayer) else own
    own = [tensor.t() for tensor in own]
    inner = [tensor for child in module.children() for tensor in collect_tensors(child, read)]
    return inner + own if isinstance(module, Head) else own + inner


@pytest.mark.parametrize("model", PLAIN_BASELINES)
def test_logits_gradients_and_statistics_match_plain_pytorch(model):
    """In float64, where rounding decides no neighbour. The kernels have tests of their own."""
    torch.manual_seed(0)
    overrides = f"model={model} budget.width_scale={1 / WIDTH_DIVISOR} recipe.dither=0"
    ours = octant_cnn.build_network([*overrides.split(), "recipe.batch_norm_epsilon=1e-5"]).double()
    plain = PLAIN_BASELINES[model](WIDTH_DIVISOR).double()
    with torch.no_grad():
        for parameter in ours.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
        own_tensors = collect_tensors(ours, torch.detach)
        for theirs, own in zip(plain.parameters(), own_tensors, strict=True):
            theirs.copy_(own.reshape(theirs.shape))
    xyz = torch.rand(4, 540 if model == "pointnext" else 40, 3, dtype=torch.float64)

    def run(network):
        torch.manual_seed(1)  # for dropout
        return network(xyz)

    logits = run(ours), run(plain)
    for actual in logits:
        torch.nn.functional.cross_entropy(actual, torch.arange(4)).backward()
    assert compute_relative_error(*logits) < 1e-6
    assert compute_relative_error(*map(get_running_statistics, (ours, plain))) < 1e-6
    gradients = collect_tensors(ours, lambda parameter: parameter.grad)
    for own, theirs in zip(gradients, plain.parameters(), strict=True):
        torch.testing.assert_close(own.flatten(), theirs.grad.flatten(), rtol=1e-5, atol=1e-7)
    with torch.no_grad():
        assert compute_relative_error(run(ours.eval()), run(plain.eval())) < 1e-6
