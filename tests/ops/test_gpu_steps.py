"""A training step never waits for its device, so it can be compiled or captured as one graph."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import octant_cnn
from octant_cnn import ops
from octant_cnn.ops import dispatch, search, traced
from octant_cnn.optim.muon import build_optimizer

STEPS = [
    "task=cls",
    "task=partseg model=pointnet recipe=modern",
    "task=semseg model=pointsift",
    "task=det model=pointnet2 recipe=modern",
]


def build_task_and_batch(overrides, device):
    words = ["dataset=demo", "budget=smoke", "budget.dropout_scale=0", *overrides.split()]
    task, datamodule = octant_cnn.build(words)
    arrays = datamodule.build_training_batch(np.arange(4), np.random.default_rng(0))
    return task.to(device), {name: torch.tensor(a, device=device) for name, a in arrays.items()}


def compute_gradients(task, batch, compute_loss=None):
    task.zero_grad()
    loss, _ = (compute_loss or task.compute_loss)(batch)
    loss.backward()
    return torch.cat([loss.detach()[None], *(p.grad.flatten() for p in task.parameters())])


class NoHostValues(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        assert function not in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor)
        return function(*arguments, **options or {})


class NoHostTensors(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.called = set()

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        self.called.add(operator.name())
        tensors = filter(torch.is_tensor, tree_leaves((arguments, options)))
        assert not any(tensor.is_cpu and tensor.ndim for tensor in tensors), operator
        return operator(*arguments, **options or {})


@pytest.fixture
def meta_as_gpu(monkeypatch):
    """Meta tensors hold no values, so reading one from the host raises."""
    pytest.importorskip("triton")
    monkeypatch.setattr(dispatch, "has_triton", lambda tensor: tensor.is_meta)
    monkeypatch.setattr(search, "_select_backend", lambda xyz: traced)
    monkeypatch.setattr("octant_cnn.ops.gpu.norm.launch", lambda *arguments: None)
    # Autocast does not know this device.
    monkeypatch.setattr(torch, "autocast", lambda device, enabled: nullcontext())
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda device=None: False)


@pytest.mark.usefixtures("meta_as_gpu")
@pytest.mark.parametrize("overrides", STEPS)
def test_a_step_neither_reads_from_its_device_nor_copies_to_it(overrides):
    task, batch = build_task_and_batch(overrides, "meta")
    optimizer = build_optimizer(task.network, task.recipe, fused=False)
    # A first step makes the optimiser's state and copies constants.
    for modes in [(nullcontext(), nullcontext()), (NoHostValues(), NoHostTensors())]:
        with modes[0], modes[1]:
            compute_gradients(task, batch)
            optimizer.step()
    assert "aten::mm" in modes[1].called


@pytest.mark.usefixtures("meta_as_gpu")
@pytest.mark.parametrize("deterministic", [False, True])
def test_deterministic_mode_avoids_atomics(deterministic, request):
    request.addfinalizer(lambda: torch.use_deterministic_algorithms(False))
    torch.use_deterministic_algorithms(deterministic)
    task, batch = build_task_and_batch("task=partseg", "meta")
    with NoHostTensors() as mode:
        compute_gradients(task, batch)
    atomic = {f"octant_cnn::{name}_gradient" for name in ("gather_max", "gather_sum", "features")}
    assert atomic & mode.called == (set() if deterministic else atomic)


@pytest.mark.parametrize("overrides", ["task=cls", "task=det model=pointnet"])
def test_a_loss_compiles_to_one_graph(tensor_device, overrides):
    task, batch = build_task_and_batch(f"{overrides} recipe=modern", tensor_device)
    backend = "inductor" if tensor_device == "cuda" else "eager"
    compiled = torch.compile(task.compute_loss, fullgraph=True, backend=backend)
    actual = compute_gradients(task, batch, compiled)
    with ops.plain_only():
        expected = compute_gradients(task, batch)
    assert (actual - expected).norm() < 0.01 * expected.norm()


def test_a_compiled_search_takes_any_radius_and_checks_its_values():
    xyz = torch.rand(2, 30, 3)
    compiled = torch.compile(ops.octant_neighbors, fullgraph=True, backend="eager", dynamic=True)
    for radius in (0.3, 0.5):
        assert compiled(xyz, radius).equal(ops.octant_neighbors(xyz, radius))
    with pytest.raises(ops.NonFiniteError):
        compiled(xyz / 0, 0.5)


def test_a_compiled_layer_checks_its_index():
    compiled = torch.compile(ops.gather_max, fullgraph=True, backend="eager")
    with pytest.raises(RuntimeError, match="out of range"):
        compiled(torch.rand(2, 3, 4), torch.tensor([[[3]], [[0]]]))
