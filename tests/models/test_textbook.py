"""Our networks against the benchmarks' plain ones, which share no code with them."""

import pytest
import torch
from torch import nn

import octant_cnn
from experiments.benchmarks.batches import generate_batch
from experiments.benchmarks.textbook import searches
from experiments.benchmarks.textbook.networks import SIZES, PlainOctantCnn
from octant_cnn import ops
from octant_cnn.nn.layers import Head
from octant_cnn.nn.neighborhood import NeighborLayer

WIDTH_DIVISOR = 8
BATCH_SHAPES = {"cls": (6, 600), "partseg": (6, 600), "semseg": (2, 1200)}


def divide_widths(sizes):
    def divide(widths):
        return [divide(w) for w in widths] if isinstance(widths, list) else widths // WIDTH_DIVISOR

    names = ("t_net", "blocks", "decoder", "head")
    return sizes._replace(**{name: divide(getattr(sizes, name)) for name in names})


def collect_tensors(module, read):
    """What `read` gives for our parameters, in the order and layout of the plain network's."""
    if isinstance(module, Head):
        return [*collect_tensors(module.hidden, read), read(module.weight).T, read(module.bias)]
    if isinstance(module, NeighborLayer):
        parts = [read(weight) for weight in module.parameters(recurse=False)]
        slot_count = torch.cat([part.view(8, -1, part.shape[-1]) for part in parts], dim=1)
        own = [slot_count.permute(2, 1, 0)]
    else:
        own = [read(p).t() for p in module.parameters(recurse=False)]
    return own + [tensor for child in module.children() for tensor in collect_tensors(child, read)]


def build_network_pair(task):
    torch.manual_seed(0)
    ours = octant_cnn.build_network(
        [
            f"task={task}",
            f"budget.width_scale={1 / WIDTH_DIVISOR}",
            "recipe.dither=0",
            "recipe.batch_norm_epsilon=1e-5",
        ]
    )
    plain = PlainOctantCnn(divide_widths(SIZES[task]))
    with torch.no_grad():
        # Fresh zeros and ones would hide the T-Net, and the scale and shift of batch norm.
        for parameter in ours.parameters():
            parameter += 0.03 * torch.randn_like(parameter)
        for theirs, own in zip(
            plain.parameters(), collect_tensors(ours, torch.detach), strict=True
        ):
            assert theirs.squeeze().shape == own.squeeze().shape
            theirs.copy_(own.reshape(theirs.shape))
    return ours, plain


def concatenate_flat(tensors):
    return torch.cat([tensor.flatten() for tensor in tensors])


def compute_relative_error(actual, expected):
    return ((actual - expected).norm() / expected.norm()).item()


def get_running_statistics(network):
    return concatenate_flat(tensor for name, tensor in network.named_buffers() if "running" in name)


def get_dropout_rates(network):
    return [m.p for m in network.modules() if isinstance(m, nn.Dropout) and m.p]


def share_t_net_output(ours, plain, tolerance):
    """After a T-Net, the last bit can decide a search. Both get our bits, once the rest agrees."""
    aligned = []

    def substitute(module, arguments, xyz):
        # In evaluation, we round the matrix.
        assert compute_relative_error(aligned[-1], xyz) < (tolerance if module.training else 1e-3)
        return aligned[-1] + (xyz - xyz.detach())

    if ours.encoder.t_net is not None:
        ours.encoder.t_net.register_forward_hook(lambda *call: aligned.append(call[2][0].detach()))
        plain.t_net.register_forward_hook(substitute)


@pytest.mark.parametrize("task", SIZES)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float64", 1e-6)])
def test_logits_gradients_and_statistics_match(task, dtype, tolerance, monkeypatch):
    """Float32 runs our kernels, and float64 their references. The oracle is always float64."""
    monkeypatch.delattr("octant_cnn.nn.dropout.Dropout.forward")  # so that both draw torch's masks
    ours, plain = build_network_pair(task)
    ours.to(getattr(torch, dtype))
    share_t_net_output(ours, plain.double(), tolerance)
    batch, targets = generate_batch(task, *BATCH_SHAPES[task])
    labels = targets["label"].flatten()
    assert get_dropout_rates(ours) == get_dropout_rates(plain)

    def run(network):
        torch.manual_seed(1)  # for dropout
        first_parameter = next(network.parameters())
        return network(
            **{n: t.to(first_parameter) if t.is_floating_point() else t for n, t in batch.items()}
        )

    logits = run(ours), run(plain)
    for actual in logits:
        nn.functional.cross_entropy(actual.flatten(0, -2), labels).backward()
    assert compute_relative_error(*logits) < tolerance
    assert (
        compute_relative_error(get_running_statistics(ours), get_running_statistics(plain))
        < tolerance
    )
    gradients = collect_tensors(ours, lambda parameter: parameter.grad)
    gradient_norm = concatenate_flat(gradients).norm()
    for own, (name, theirs) in zip(gradients, plain.named_parameters(), strict=True):
        # A shift that a later batch norm cancels has a gradient of mere rounding.
        scale = theirs.grad.norm() + 1e-4 * gradient_norm
        assert (own.flatten() - theirs.grad.flatten()).norm() < 100 * tolerance * scale, name

    with torch.no_grad():
        assert compute_relative_error(run(ours.eval()), run(plain.eval())) < tolerance


@pytest.mark.parametrize("task", SIZES)
def test_the_benchmark_compares_networks_of_one_size(task):
    with torch.device("meta"):
        networks = octant_cnn.build_network([f"task={task}"]), PlainOctantCnn(SIZES[task])
    ours, plain = (sum(p.numel() for p in network.parameters()) for network in networks)
    assert ours == plain


def test_dense_searches_break_ties_as_ours_do():
    xyz = torch.randint(0, 6, (2, 200, 3), generator=torch.Generator().manual_seed(0)) / 4
    assert searches.octant_neighbors(xyz).equal(ops.octant_neighbors(xyz))
    assert searches.farthest_point_sample(xyz, 50).equal(ops.farthest_point_sample(xyz, 50))
    ball = xyz, xyz[:, :20], 0.5, 16
    assert searches.ball_query(*ball).equal(ops.ball_query(*ball))
