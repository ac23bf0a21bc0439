import numpy as np
import pytest
import torch
from torch import nn

import octant_cnn
from octant_cnn.inference.shapes import classify_shapes, segment_parts
from octant_cnn.metadata import Preprocessing
from octant_cnn.optim.schedulers import TrainingLength
from octant_cnn.runs.config import compose
from octant_cnn.runs.run_config import RunConfig


def settings(*overrides):
    return RunConfig.from_hydra(compose(overrides))


def get_schedule(*overrides):
    """A function of the peak rate, the step, the step count and the batch size."""
    schedule = settings(*overrides).recipe.schedule

    def compute(peak, step, *length):
        length = TrainingLength(*length)
        return schedule.compute_learning_rate(peak, step, length), schedule.compute_momentum(
            step, length
        )

    return compute


def test_the_papers_schedule_steps_by_samples_seen():
    at, steps = get_schedule(), 251 * 615
    assert at(1e-3, 196_800 // 16 - 1, steps, 16) == (1e-3, 0.5)
    assert at(1e-3, 196_800 // 16, steps, 16) == pytest.approx((7e-4, 0.25))
    assert at(1e-3, steps - 1, steps, 16) == pytest.approx((1e-3 * 0.7**12, 0.01))
    assert at(1e-3, 10 * steps, 20 * steps, 16) == (1e-5, 0.01)


def test_a_shorter_budget_compresses_the_papers_schedule():
    at = get_schedule()
    assert at(1e-3, 500, 1000, 32) == at(1e-3, 251 * 615 // 2, 251 * 615, 16)


def test_the_modern_schedule_warms_up_and_cools_down():
    at = get_schedule("recipe=modern", "recipe.schedule.warm_up=0.1")
    rates = np.array([at(1.0, step, 1000, 32)[0] for step in range(1000)])
    assert rates[[0, 50, 100, 550, 999]] == pytest.approx([0, 0.5, 1, 0.5, 0], abs=0.01)
    assert rates.min() > 0


@pytest.mark.parametrize(
    ("overrides", "votes", "turns"),
    [
        ("recipe=paper", 2, True),
        ("recipe=modern", 2, False),
        ("recipe=paper task=partseg", 1, False),
        ("recipe=paper task=partseg test.voting=true", 2, False),
        ("recipe=paper task=semseg", 1, False),
        ("recipe=modern task=semseg", 4, False),
        ("recipe=tables", 2, True),
        ("recipe=paper recipe.augment.turn=none", 1, False),
        ("recipe=modern recipe.augment.turn=any recipe.augment.jitter=0.1", 2, True),
        ("recipe=paper ablation=no_voting", 1, True),
    ],
)
def test_a_recipe_votes_only_over_changes_that_it_trains_for(overrides, votes, turns):
    task, _ = octant_cnn.build(["dataset=demo", "budget=smoke", *overrides.split()])
    assert (task.card.preprocessing.votes, task.card.preprocessing.vote_turns) == (votes, turns)


class Coordinates(nn.Linear):
    """Its logits are the coordinates of each point, or of a shape's first."""

    def forward(self, xyz, category=None):
        return xyz[:, 0] if category is None else xyz


def test_votes_are_evenly_spaced_turns_about_the_up_axis():
    network, cloud = Coordinates(1, 1), np.float32([[1, 0, 2]])
    voting = Preprocessing(points=8, votes=12, vote_turns=True)
    for preprocessing, degrees, logits in [
        (voting, 0, [0, 0, 2]),
        (Preprocessing(points=8), 90, [0, 1, 2]),
    ]:
        found = classify_shapes(network, [cloud], preprocessing, degrees)[0]
        assert found == pytest.approx(torch.tensor(logits).double().softmax(0).numpy(), abs=1e-6)


def test_every_point_of_a_shape_gets_one_of_its_categorys_parts():
    cloud = np.random.default_rng(0).normal(size=(101, 3)).astype(np.float32)
    preprocessing = Preprocessing(points=16, votes=3, resample=True)
    found = segment_parts(Coordinates(1, 1), cloud, 0, [0, 2], preprocessing)
    assert found[:, [0, 2]] == pytest.approx(torch.tensor(cloud[:, [0, 2]]).softmax(1), abs=1e-6)
    assert not found[:, 1].any()
