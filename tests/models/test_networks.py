import itertools
from pathlib import Path

import pytest
import torch

import octant_cnn
from octant_cnn.errors import InputError
from octant_cnn.models.complexity import count_multiply_adds, count_parameters
from octant_cnn.models.detector import select_masked_points
from octant_cnn.ops import plain_only
from octant_cnn.runs.config import CONFIG_DIR


def list_config_names(group):
    """Without the U-Net, which has no backbone and serves one task."""
    return sorted({path.stem for path in Path(CONFIG_DIR, group).glob("*.yaml")} - {"octant_unet"})


def create_inputs(task, batch_size=3, point_count=128):
    generator = torch.Generator().manual_seed(0)
    xyz = torch.rand(batch_size, point_count, 3, generator=generator) * 2 - 1
    features = torch.rand(batch_size, point_count, 6, generator=generator)
    category = torch.arange(batch_size) % 3
    return {
        "cls": {"xyz": xyz},
        "partseg": {"xyz": xyz, "category": category},
        "semseg": {"xyz": xyz, "features": features},
        "det": {"xyz": xyz, "features": features[..., :1], "category": category},
    }[task]


def build_small_network(*overrides):
    torch.manual_seed(0)
    return octant_cnn.build_network(["budget=smoke", *overrides])


@pytest.mark.parametrize(
    ("task", "model", "published"),
    [
        ("cls", "octant_cnn", 9_994_417),
        ("partseg", "octant_cnn", 9_649_339),
        ("semseg", "octant_cnn", 4_310_000),
        ("semseg", "pointnet", 1_170_000),
        ("semseg", "pointnet2", 970_000),
        ("semseg", "pointsift", 13_530_000),
    ],
)
def test_parameter_counts_are_the_papers(task, model, published):
    with torch.device("meta"):
        network = octant_cnn.build_network([f"task={task}", f"model={model}"])
    assert count_parameters(network) == pytest.approx(published, rel=0.01)


@pytest.mark.parametrize(
    ("task", "point_count", "published"),
    [("cls", 1024, 1.62e9), ("partseg", 2048, 2.22e9), ("semseg", 4096, 1.22e9)],
)
def test_multiply_adds_are_the_papers(task, point_count, published):
    network = octant_cnn.build_network([f"task={task}"])
    counted = count_multiply_adds(network, **create_inputs(task, 1, point_count))
    assert counted == pytest.approx(published, rel=0.015)


@pytest.mark.parametrize("model", list_config_names("model"))
@pytest.mark.parametrize("task", list_config_names("task"))
def test_every_parameter_learns_and_clouds_do_not_mix(task, model):
    network, batch = build_small_network(f"task={task}", f"model={model}"), create_inputs(task)

    def compute_outputs(**batch):
        outputs = network(**batch)
        parts = outputs[:3] if task == "det" else [outputs]
        return torch.cat([part.flatten(1) for part in parts], dim=1)

    compute_outputs(**batch).square().mean().backward()
    assert [name for name, p in network.named_parameters() if p.grad is None] == []
    network.eval()
    alone = compute_outputs(**{name: tensor[1:2] for name, tensor in batch.items()})
    torch.testing.assert_close(alone, compute_outputs(**batch)[1:2], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("model", list_config_names("model"))
@pytest.mark.parametrize("task", ["cls", "partseg", "semseg"])
def test_every_network_trains_in_bfloat16(task, model):
    network = build_small_network(f"task={task}", f"model={model}")
    with plain_only(), torch.autocast("cpu", torch.bfloat16):
        logits, penalty = network.forward_with_penalty(**create_inputs(task))
    (logits.float().square().mean() + penalty).backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


def test_autocast_on_a_cpu_keeps_the_float32_kernels():
    network, batch = build_small_network().eval(), create_inputs("cls")
    with torch.autocast("cpu", torch.bfloat16):
        logits = network(**batch)
    torch.testing.assert_close(logits, network(**batch))


@pytest.mark.parametrize("model", list_config_names("model"))
@pytest.mark.parametrize("point_count", [1, 2, 9])
def test_a_cloud_may_have_fewer_points_than_a_stage_samples(model, point_count):
    logits = build_small_network("task=semseg", f"model={model}").eval()(
        **create_inputs("semseg", 1, point_count)
    )
    assert logits.shape == (1, point_count, 13)
    assert logits.isfinite().all()


def test_each_network_ablation_gives_different_outputs():
    excluded = {"no_voting", "t_net", *(f"turn_{angle}" for angle in (30, 60, 90, 180))}
    outputs = {}
    for name in set(list_config_names("ablation")) - excluded:
        outputs[name] = build_small_network(f"ablation={name}").eval()(**create_inputs("cls"))
    assert len(outputs) == 12
    for first, second in itertools.combinations(outputs, 2):
        assert not torch.allclose(outputs[first], outputs[second]), (first, second)


def test_ablations_combine_and_serve_other_tasks():
    for task in list_config_names("task"):
        network = build_small_network(f"task={task}", "ablation=[knn,mlp]")
        blocks = [module for module in network.modules() if hasattr(module, "slot_count")]
        assert {(block.neighbors, block.slot_count) for block in blocks} == {("knn", 1)}
    assert build_small_network("model=pointsift").encoder.t_net is None
    assert build_small_network("model=pointsift", "ablation=t_net").encoder.t_net is not None


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("model=pointnet ablation=knn", "model=pointnet with ablation=knn"),
        ("model=pointsift ablation=radius_small", "no setting 'search_radii'"),
        ("task=semseg ablation=radius_small", "3 search radii do not fit 4 stages"),
        ("ablation=[knn,radius_small]", "which knn replaces"),
        ("ablation=[no_fusion,no_residual]", "both set output"),
        ("ablation=t_net", "changes nothing"),
        ("task=det ablation=t_net", "hide the heading"),
        ("ablation=kn", "Could not find 'ablation/kn'"),
        ("+model.cls.encoder.neighbours=knn", "no setting 'neighbours'"),
    ],
)
def test_inapplicable_ablation_is_rejected(overrides, cause):
    with pytest.raises(InputError, match=cause):
        octant_cnn.build_network(overrides.split())


@pytest.mark.parametrize(
    ("task", "change", "cause"),
    [
        ("cls", {"xyz": torch.zeros(2, 3, 16)}, r"xyz must be \(B, N, 3\)"),
        ("cls", {"category": torch.zeros(3)}, "category must be None"),
        ("partseg", {"category": None}, r"category must be \(3,\) or \(3, 16\)"),
        ("semseg", {"features": None}, r"features must be \(3, 128, 6\)"),
    ],
)
def test_inputs_of_the_wrong_shape_are_rejected(task, change, cause):
    with pytest.raises(ValueError, match=cause):
        build_small_network(f"task={task}")(**create_inputs(task) | change)


def test_stages_follow_the_number_of_points():
    full = octant_cnn.build_network(["task=semseg"]).encoder.stages
    reduced = octant_cnn.build_network(["task=semseg", "points=512"]).encoder.stages
    assert [stage.points for stage in full] == [1024, 256, 64, 16]
    assert [stage.points for stage in reduced] == [128, 32, 8, 4]
    assert [stage.radius for stage in reduced] == [0.2, 0.4, 0.8, 1.6]


@pytest.mark.parametrize("model", list_config_names("model"))
def test_thinning_equals_classifying_the_farthest_point_samples(model):
    common = f"model={model}", "task.channels=6"
    subsampling = build_small_network(*common, "points=128", "+model.cls.thinning=2").eval()
    unmodified = build_small_network(*common, "points=64").eval()
    batch = create_inputs("semseg")
    distances, sample_indices = (
        torch.cdist(batch["xyz"].double(), batch["xyz"].double()),
        [[0], [0], [0]],
    )
    for cloud, cloud_indices in enumerate(sample_indices):
        while len(cloud_indices) < 64:
            cloud_indices.append(int(distances[cloud, cloud_indices].amin(dim=0).argmax()))
    farthest = {
        name: values[torch.arange(3)[:, None], sample_indices] for name, values in batch.items()
    }
    torch.testing.assert_close(subsampling(**batch), unmodified(**farthest))


@pytest.mark.parametrize(
    "overrides",
    ["+model.cls.thinning=0", "+model.cls.thinning=half", "task=partseg +model.partseg.thinning=2"],
)
def test_thinning_is_a_count_and_for_classifiers(overrides):
    with pytest.raises(InputError, match="thinning"):
        build_small_network(*overrides.split())


def test_masked_points_are_centred_and_repeat_cyclically():
    xyz = torch.arange(1.0, 25.0).view(2, 4, 3)
    points, mean = select_masked_points(
        xyz, torch.tensor([[False, True, False, True], [False] * 4]), 3
    )
    assert mean.tolist() == [[7, 8, 9], [0, 0, 0]]
    assert points.tolist() == [[[-3] * 3, [3] * 3, [-3] * 3], [[13, 14, 15]] * 3]


def test_a_centred_detector_finds_the_same_box_at_any_distance():
    network, batch = build_small_network("task=det", "recipe=modern").eval(), create_inputs("det")
    batch["xyz"] = (batch["xyz"] * 256).round() / 256  # so that the shift is exact
    network.mask.head.bias.data[1] = 100
    shift = torch.tensor([0.0, 0.0, 16.0])
    near, far = network(**batch), network(**batch | {"xyz": batch["xyz"] + shift})
    torch.testing.assert_close(far.mask_logits, near.mask_logits)
    torch.testing.assert_close(far.first_center, near.first_center + shift)
