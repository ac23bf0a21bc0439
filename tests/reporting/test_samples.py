import numpy as np
import pytest

from octant_cnn.errors import InputError
from octant_cnn.reporting.samples import MAX_POINTS, Sample, load_samples, save_samples
from tests.reporting.run_directories import CUBE


def test_subsampling_keeps_labels_and_neighbours_with_their_points(tmp_path):
    indices = np.arange(3 * MAX_POINTS)
    xyz = indices[:, None] * np.array([0.01, 0, 0]) + (5.4e6, 4e5, 0)
    sample = Sample(
        kind="neighbors",
        title="椅子",
        xyz=xyz,
        truth=indices % 7,
        center=0,
        octant_neighbors=indices[-8:],
        nearest_neighbors=indices[1:9],
        true_boxes=CUBE[None] + xyz[0],
    )
    save_samples(tmp_path, [sample], list("abcdefg"))
    sample_set = load_samples(tmp_path)
    (loaded,) = sample_set.samples
    assert (loaded.title, loaded.prediction, sample_set.class_names) == (
        "椅子",
        None,
        list("abcdefg"),
    )
    assert MAX_POINTS <= len(loaded.xyz) <= MAX_POINTS + 17
    recovered = np.rint(loaded.xyz[:, 0] * 100)  # centimetres survive at map coordinates
    assert np.array_equal(recovered % 7, loaded.truth)
    assert np.array_equal(recovered[loaded.octant_neighbors], indices[-8:])
    assert recovered[loaded.center] == 0
    assert np.allclose(loaded.true_boxes[0], CUBE)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"kind": "room"}, "needs truth"),
        ({"kind": "blob"}, "got 'blob'"),
        ({"kind": "scan", "true_boxes": np.zeros((8, 3))}, r"true_boxes .* got \(8, 3\)"),
        ({"kind": "mistake", "truth": np.zeros(3, int)}, r"truth of shape \(4,\)"),
        ({"kind": "mistake", "center": 4}, "out of range for 4 points"),
    ],
)
def test_a_sample_checks_its_fields(fields, message):
    with pytest.raises(ValueError, match=message):
        Sample(title="", xyz=np.zeros((4, 3)), **fields)


def test_pickled_arrays_are_rejected(tmp_path):
    np.savez(tmp_path / "samples.npz", class_names=np.array(["a"], dtype=object))
    with pytest.raises(InputError, match=r"samples\.npz.*pickle"):
        load_samples(tmp_path)
