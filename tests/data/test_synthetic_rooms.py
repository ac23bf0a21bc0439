import numpy as np
import pytest

from octant_cnn.data.synthetic.rooms import generate_rooms
from octant_cnn.errors import InputError


def test_rooms_have_every_class_at_its_height_and_the_requested_density():
    dataset = generate_rooms(rooms_per_area=2, density=200, seed=0)
    assert {area: len(rooms) for area, rooms in dataset.areas.items()} == dict.fromkeys(
        range(1, 7), 2
    )
    for room in (room for rooms in dataset.areas.values() for room in rooms):
        assert np.unique(room.labels).tolist() == list(range(13))
        assert ((room.extent[:2] > 3) & (room.extent[:2] < 5.2)).all()
        floor, ceiling = (
            room.xyz[room.labels == dataset.class_names.index(name)]
            for name in ("floor", "ceiling")
        )
        assert floor[:, 2].max() < 0.05
        assert ceiling[:, 2].min() > 2.4
        assert len(floor) / np.ptp(floor[:, :2], axis=0).prod() == pytest.approx(200, rel=0.1)


def test_rooms_are_distinct_and_determined_by_the_seed():
    first, again, other = (generate_rooms(1, 10, seed) for seed in (0, 0, 1))
    assert first.fingerprint == again.fingerprint != other.fingerprint
    assert len({tuple(rooms[0].extent) for rooms in first.areas.values()}) == 6


def test_zero_density_is_rejected():
    with pytest.raises(InputError, match="at least 1"):
        generate_rooms(rooms_per_area=1, density=0, seed=0)
