"""The loss of a segmenter, with and without `allowed` classes in its batch."""

import pytest
import torch
from torch import nn

import octant_cnn
from octant_cnn.tasks import SemanticSegmentation


@pytest.fixture(scope="module")
def template():
    return octant_cnn.build(["task=semseg", "model=pointnet", "dataset=demo", "budget=smoke"])[0]


def build_batch(task, label, has_allowed):
    architecture = task.card.architecture
    batch = {"xyz": torch.rand(2, 16, 3), "features": torch.rand(2, 16, architecture.channels)}
    batch["label"] = torch.full((2, 16), label)
    if has_allowed:
        batch["allowed"] = batch["label"][..., None] == torch.arange(architecture.classes)
    return batch


@pytest.mark.parametrize("has_allowed", [False, True])
def test_penalty_of_the_backbone_is_added(template, monkeypatch, has_allowed):
    task = SemanticSegmentation(template.card, template.recipe).eval()
    batch, forward = build_batch(task, 1, has_allowed), task.network.forward_with_penalty
    expected = task.compute_loss(batch)[0].item() + 5
    monkeypatch.setattr(
        task.network, "forward_with_penalty", lambda *inputs: forward(*inputs)._replace(penalty=5.0)
    )
    assert task.compute_loss(batch)[0].item() == pytest.approx(expected)


@pytest.mark.parametrize("has_allowed", [False, True])
def test_custom_loss_of_an_unlabelled_batch_is_zero(template, has_allowed):
    task = SemanticSegmentation(template.card, template.recipe, loss=nn.CrossEntropyLoss())
    loss, _ = task.compute_loss(build_batch(task, -1, has_allowed))
    assert (loss.item(), loss.requires_grad) == (0, True)
