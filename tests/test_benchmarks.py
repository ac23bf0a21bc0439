"""The benchmarks run and count the right things. Nothing here depends on a time."""

import copy
import itertools
import math
from contextlib import contextmanager, nullcontext

import pytest
import torch

from experiments.benchmarks import __main__ as runner
from experiments.benchmarks import best_plain, epochs, harness, limit, models, networks, passes
from experiments.benchmarks.batches import generate_batch
from experiments.benchmarks.memory import track_peak_memory
from octant_cnn.runs.sizing import build_network


@pytest.fixture
def fake_timing(monkeypatch):
    """Each pass runs once and takes 1 ms, on a machine of 1 GFLOP/s."""

    def run_once(function, device, seconds):
        function()
        return 1.0

    monkeypatch.setattr(passes, "measure_median_milliseconds", run_once)
    monkeypatch.setattr(passes, "track_peak_memory", lambda device: lambda: 10.0)
    monkeypatch.setattr(limit, "measure_matmul_rates", lambda device: {"slow": 0.5, "fast": 1.0})
    monkeypatch.setattr(runner, "run_in_fresh_process", lambda function: function())


def test_runner_finds_benchmarks_and_rejects_other_names(capsys):
    assert {"epochs", "kitti", "models", "networks", "startup"} <= set(runner.find_benchmarks())
    for argv, message in (["harness"], "no benchmark 'harness'"), (["--task=cls,x"], "no 'x'"):
        with pytest.raises(SystemExit):
            runner.main(argv)
        assert message in capsys.readouterr().err


@pytest.mark.usefixtures("fake_timing")
def test_a_failed_benchmark_lets_the_others_print_and_sets_the_status(monkeypatch, capsys):
    def measure_and_fail():
        yield "before the failure", 1, "s"
        raise RuntimeError

    def measure_successfully(task, against=("all",)):
        yield "a: b: first", 1234.5, task[1]
        yield "a: b: second", 2.345, "x"
        yield "a: third", len(against), "%"

    monkeypatch.setattr(harness, "_NAME_WIDTH", 12)
    monkeypatch.setattr(
        runner, "find_benchmarks", lambda: {"bad": measure_and_fail, "good": measure_successfully}
    )
    with pytest.raises(SystemExit, match=r"failed: bad$"):
        runner.main(["--task=cls,det", "--against="])
    printed = capsys.readouterr().out
    assert "threads" in printed
    assert "before the failure" in printed
    assert printed.partition("good\n")[2].splitlines()[:5] == [
        "  a",
        "    b",
        "      first     1,234 det",
        "      second     2.35 x",
        "    third           0 %",
    ]


@pytest.mark.parametrize(
    ("times", "median"), [([0.25, 0.5, 0.125, 0.125], 0.1875), ([2, 1, 4], 2), ([9], 9)]
)
def test_runs_fill_a_second_and_only_slow_work_has_fewer_than_three(monkeypatch, times, median):
    remaining = list(times)
    monkeypatch.setattr(harness, "measure_seconds", lambda function, device: remaining.pop(0))
    assert harness.measure_median_milliseconds(lambda: None) == 1000 * median
    assert not remaining


def test_memory_is_not_hidden_by_an_earlier_peak():
    torch.ones(25_000_000)
    get_added_memory = track_peak_memory("cpu")
    torch.ones(10_000_000)
    if math.isnan(get_added_memory()):
        pytest.skip("needs glibc")
    assert 38 < get_added_memory() < 60


@pytest.mark.usefixtures("fake_timing")
def test_networks_are_compared_with_the_baselines_and_the_limit(monkeypatch):
    monkeypatch.setattr(networks, "BATCHES", {"cls": (2, 64)})
    monkeypatch.setattr(limit, "count_multiply_adds", lambda network, xyz: 1e6 * len(xyz))
    times = iter([16, 80, 40])
    monkeypatch.setattr(passes, "measure_median_milliseconds", lambda *_: next(times))
    rows = {
        label.partition(": ")[2]: rest for label, *rest in networks.measure(passes=["training"])
    }
    assert rows["training step: plain PyTorch"] == [80, "ms, 5.00 x ours"]
    assert rows["training step: plain layers, our searches"] == [40, "ms, 2.50 x ours"]
    assert rows["training step: the limit"] == [pytest.approx(12), "ms, 75% reached"]


@pytest.mark.parametrize(
    ("theirs", "limit_milliseconds", "remarks"),
    [
        ({"a": 50, "b": 19}, 7, "70% of the limit, b 1.90 x, a 5.00 x: MISSED"),
        ({"a": 20}, 1, "10% of the limit, a 2.00 x: met"),
        ({"a": 11}, 7.5, "75% of the limit, a 1.10 x: met"),
        ({}, 7, "70% of the limit"),
    ],
)
def test_the_fastest_alternative_or_the_limit_decides_the_target(
    theirs, limit_milliseconds, remarks
):
    assert models.format_comparison(10, theirs, limit_milliseconds).strip() == remarks


@pytest.mark.usefixtures("fake_timing")
def test_an_alternative_must_give_our_outputs(monkeypatch):
    @contextmanager
    def prepare_wrong_outputs(network, batch):
        yield passes.build_torch_passes(network, batch, lambda net: net.train())

    monkeypatch.setitem(models.ALTERNATIVES, "wrong", prepare_wrong_outputs)
    rows = list(
        models.measure_case(models.Case("det", "pointnet", "smoke"), passes.PASSES, ["plain"])
    )
    assert rows[0][0] == "det, pointnet, budget=smoke, 8 x 128: training step"
    assert all("plain" in remarks for _, _, remarks in rows)
    with pytest.raises(RuntimeError, match="wrong gives other outputs"):
        list(models.measure_case(models.Case("cls", "pointnet", "smoke"), ["batch"], ["wrong"]))


@pytest.mark.parametrize("case", [("partseg", "pointsift", "none"), ("cls", "octant_cnn", "knn")])
def test_best_plain_operators_train_as_the_references_do(case):
    torch.manual_seed(0)
    ours = build_network(models.Case(case[0], case[1], "smoke", case[2]).build_config())
    # Batch norm over a few clouds would magnify the rounding of float32.
    theirs, inputs = copy.deepcopy(ours.double()), generate_batch(case[0], 4, 128).inputs
    inputs["xyz"] = inputs["xyz"].double()
    results = []
    for network, operators in (ours, nullcontext), (theirs, best_plain.use_best_plain_operators):
        torch.manual_seed(1)  # for dropout
        with operators():
            logits = network(**inputs)
            logits.square().mean().backward()
        gradients = torch.cat([weight.grad.flatten() for weight in network.parameters()])
        statistics = torch.cat([m for name, m in network.named_buffers() if "running" in name])
        results.append((logits.detach(), gradients, statistics))
    for expected, actual in zip(*results, strict=True):
        assert (actual - expected).norm() < 1e-4 * expected.norm()


def test_an_epoch_is_the_time_between_the_bare_steps(monkeypatch, tmp_path):
    """The first epoch takes 100 ticks, each later one 12, and its bare steps 10."""
    ticks = itertools.accumulate([100, 10, 12, 10, 12])
    monkeypatch.setattr(epochs, "read_clock", lambda device: next(ticks))
    monkeypatch.setattr(epochs, "STEP_COUNT", 1)
    monkeypatch.chdir(tmp_path)
    step_row, epoch_row = epochs.measure_epoch("cls", "smoke", "cpu")
    assert "dataset=demo" in step_row[0]
    assert (step_row[1], *epoch_row[1:]) == (10, 12, "s, +20.0%: MISSED")
    assert not list(tmp_path.iterdir())
