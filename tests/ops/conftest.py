from contextlib import nullcontext

import pytest
import torch

from octant_cnn import ops


@pytest.fixture(autouse=True)
def two_threads():
    previous = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(previous)


@pytest.fixture(params=["kernel", "reference", "cuda"])
def device(request):
    """Runs a test on the Numba kernels, on the references, and on a GPU if there is one."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    with ops.plain_only() if request.param == "reference" else nullcontext():
        yield "cuda" if request.param == "cuda" else "cpu"


@pytest.fixture(params=["cpu", "cuda"])
def tensor_device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    return request.param
