"""Every Triton kernel compiles for real GPUs, with the arguments that its launcher gives it."""

import re
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch

triton = pytest.importorskip("triton")

from triton.backends.compiler import GPUTarget  # noqa: E402
from triton.runtime import JITFunction, driver  # noqa: E402

from octant_cnn.ops import gpu  # noqa: E402
from octant_cnn.ops.gpu import norm, pool, product, search  # noqa: E402

SHARED_MEMORY = 99 * 1024  # the least that a GPU from sm_80 on offers a program


@pytest.fixture(params=[80, 90], ids="sm_{}".format)
def ptx_listings(request, monkeypatch):
    """The PTX of each launch, which compiles for an absent GPU and runs nothing."""
    fake_driver = SimpleNamespace(
        get_current_device=lambda: f"sm_{request.param}",
        get_current_stream=lambda device: None,
        get_current_target=lambda: GPUTarget("cuda", request.param, 32),
    )
    run, listings = JITFunction.run, []

    def compile_only(kernel, *arguments, warmup, **options):
        compiled = run(kernel, *arguments, warmup=True, **options)
        assert f".target sm_{request.param}" in compiled.asm["ptx"]
        assert compiled.asm["cubin"]
        assert compiled.metadata.shared <= SHARED_MEMORY
        listings.append(compiled.asm["ptx"])

    monkeypatch.setattr(driver, "_active", fake_driver)
    monkeypatch.setattr(JITFunction, "run", compile_only)
    return listings


def create_layer_tensors(dtype):
    features = torch.zeros(2, 32, 64, dtype=dtype)
    return features, torch.zeros(2, 32, 8, dtype=torch.int64), features.new_zeros(8, 64, 64)


def test_searches_round_every_step_of_a_distance(ptx_listings):
    xyz = torch.zeros(2, 1024, 3)
    search.octant_neighbors(xyz, 1.0)
    search.farthest_point_sample(xyz, 512)
    search.ball_query(xyz, xyz, 1.0, 32)
    search.knn(xyz, xyz, 3)
    assert len(ptx_listings) == 4
    for ptx in ptx_listings:
        # The assembler may still fuse a product and a sum that do not name their rounding.
        instructions = set(re.findall(r"\b(?:add|sub|mul|fma|mad)\.[\w.]*f32\b", ptx))
        assert instructions == {"add.rn.f32", "sub.rn.f32", "mul.rn.f32"}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_pooling_adds_gradients_in_float32(ptx_listings, dtype):
    features, index, _ = create_layer_tensors(dtype)
    _, argmax_indices = pool.gather_max(features, index)
    pool.gather_sum(features, index, index.to(dtype))
    pool.gather_max_gradient(features, argmax_indices, 32)
    pool.gather_sum_gradient(features, index, index.to(dtype), 32)
    atomics = [bool(re.search(r"\b(atom|red)\.\S*f32", ptx)) for ptx in ptx_listings]
    assert atomics == [False, False, True, True]


def test_batch_norm_compiles_without_atomics(ptx_listings):
    values = torch.zeros(100, 64, requires_grad=True)
    norm.normalize(values, torch.nn.BatchNorm1d(64), relu=True)[0].sum().backward()
    assert len(ptx_listings) == 4
    assert not any(re.search(r"\b(atom|red)\.", ptx) for ptx in ptx_listings)


@pytest.mark.parametrize(
    ("dtype", "precision", "operands"),
    [
        (torch.float32, "highest", set()),
        (torch.float32, "high", {"tf32"}),
        (torch.bfloat16, "highest", {"bf16"}),
    ],
    ids=["float32", "tf32", "bfloat16"],
)
def test_products_use_tensor_cores_only_where_allowed(
    ptx_listings, request, dtype, precision, operands
):
    previous = torch.get_float32_matmul_precision()
    request.addfinalizer(lambda: torch.set_float32_matmul_precision(previous))
    torch.set_float32_matmul_precision(precision)
    features, index, weight = create_layer_tensors(dtype)
    product.gather_linear(features, index, weight)
    product.features_gradient(features, index, weight, 32)
    product.weight_gradient(features, index, features)
    assert [set(re.findall(r"mma\S*\.(tf32|bf16)", ptx)) for ptx in ptx_listings] == [operands] * 3


@pytest.mark.parametrize(
    ("backend", "architecture", "expected"),
    [("cuda", 80, True), ("cuda", 75, False), ("hip", "gfx942", False), (None, None, False)],
)
def test_unsupported_gpu_or_driver_falls_back_to_the_references(
    monkeypatch, caplog, backend, architecture, expected
):
    def get_target():
        if backend is None:
            raise RuntimeError("Failed to find C compiler")
        return GPUTarget(backend, architecture, 32)

    monkeypatch.setattr(driver, "_active", SimpleNamespace(get_current_target=get_target))
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(gpu, "_probe_device", gpu._probe_device.__wrapped__)
    assert gpu.runs_on(0) == expected
    assert ("C compiler" in caplog.text) == (backend is None)
