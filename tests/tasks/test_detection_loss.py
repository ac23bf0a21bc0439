import math
from itertools import product

import numpy as np
import pytest
import torch

from octant_cnn.tasks.detection_loss import compute_loss_terms, sum_loss_terms

TEMPLATES = {
    0: (3.88311640418, 1.62856739989, 1.52563191462),
    3: (0.84422524, 0.66068622, 1.76255119),
}


def huber(error, knee):
    return error**2 / 2 if abs(error) <= knee else knee * (abs(error) - knee / 2)


def cross_entropy(logits, target):
    return math.log(np.exp(logits).sum()) - logits[target]


def corners(center, size, heading):
    cos, sin = math.cos(heading), math.sin(heading)
    offsets = product(*[(-side / 2, side / 2) for side in size])
    return [center + np.array([a * cos + b * sin, up, b * cos - a * sin]) for a, b, up in offsets]


def terms_of_one(logits, first, out, mask, center, size, heading, template):
    step = math.pi / 6
    nearest = round(heading / step)
    residual, mean_size = out[15 + nearest % 12], np.array(TEMPLATES[template])
    growth = out[35 + 3 * template :][:3]
    ours = corners(first + out[:3], mean_size * (1 + growth), (nearest + residual / 2) * step)
    to_truth = [
        np.mean([huber(math.dist(a, b), 1) for a, b in zip(ours, truth, strict=True)])
        for truth in (corners(center, size, heading), corners(center, size, heading + math.pi))
    ]
    return {
        "mask": np.mean([cross_entropy(*point) for point in zip(logits, mask, strict=True)]),
        "heading_bin": cross_entropy(out[3:15], nearest % 12),
        "size_template": cross_entropy(out[27:35], template),
        "center": huber(math.dist(first + out[:3], center), 2),
        "first_center": huber(math.dist(first, center), 1),
        "heading_residual": huber(residual - (heading - nearest * step) / (step / 2), 1),
        "size_residual": huber(math.dist(growth, (size - mean_size) / mean_size), 1),
        "corners": min(to_truth),
    }


def test_every_term_equals_a_sample_by_sample_computation():
    rng, count = np.random.default_rng(0), 40
    scale = rng.uniform(0, 3, (count, 1))  # errors on both sides of every knee
    batch = {
        "mask": rng.integers(2, size=(count, 5)),
        "center": rng.normal(0, 0.3, (count, 3)),
        "size": rng.uniform(0.8, 4, (count, 3)),
        "heading": rng.uniform(-4, 4, count),
        "template": rng.choice([0, 3], count),
    }
    predicted = [
        rng.normal(size=(count, 5, 2)),
        *(scale * rng.normal(size=(count, n)) for n in (3, 59)),
    ]
    samples = [terms_of_one(*sample) for sample in zip(*predicted, *batch.values(), strict=True)]
    expected = {name: np.mean([sample[name] for sample in samples]) for name in samples[0]}

    tensors = {name: torch.from_numpy(values) for name, values in batch.items()}
    terms = compute_loss_terms(*map(torch.from_numpy, predicted), tensors)
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(expected)
    total = np.dot([1, 1, 1, 1, 1, 20, 20, 10], list(expected.values()))
    assert sum_loss_terms(terms).item() == pytest.approx(total)


def test_an_exact_box_has_a_gradient_of_zero_rather_than_nan():
    batch = {
        "mask": torch.ones(1, 4, dtype=torch.long),
        "center": torch.tensor([[0.0, 1, 20]]),
        "size": torch.tensor([TEMPLATES[0]]),
        "heading": torch.zeros(1),
        "template": torch.tensor([0]),
    }
    first, outputs = batch["center"].clone().requires_grad_(), torch.zeros(1, 59).requires_grad_()
    sum_loss_terms(compute_loss_terms(torch.zeros(1, 4, 2), first, outputs, batch)).backward()
    assert not first.grad.any()
    assert outputs.grad[0].nonzero().flatten().tolist() == [*range(3, 15), *range(27, 35)]
