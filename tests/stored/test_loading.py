import os
from pathlib import Path

import pytest
import torch

import octant_cnn
from octant_cnn.errors import InputError

MODEL = Path(__file__).parent / "version1" / "cls" / "model.pt"


def changed(folder, change):
    content = torch.load(MODEL, weights_only=True)
    change(content)
    torch.save(content, folder / "model.pt")
    return folder / "model.pt"


def test_a_pickled_call_is_not_run(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = changed(tmp_path, lambda content: content.update(trained_on=Call()))
    with pytest.raises(InputError, match="not a checkpoint"):
        octant_cnn.load(path)
    assert not (tmp_path / "ran").exists()
    torch.load(path, weights_only=False)
    assert (tmp_path / "ran").exists()


def test_an_interpolation_stays_text(tmp_path):
    path = changed(
        tmp_path, lambda content: content["class_names"].__setitem__(0, "${oc.env:HOME}")
    )
    assert octant_cnn.load(path).class_names[0] == "${oc.env:HOME}"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda c: c.update(format_version=999), "format version 999.*upgrade"),
        (lambda c: c.pop("format_version"), "no format version"),
        (lambda c: c["architecture"].update(backbone="os"), "expected a backbone among"),
        (lambda c: c["architecture"]["sizes"]["encoder"].update(_target_="os.getcwd"), "_target_"),
        (lambda c: c["weights"].pop("head.weight"), "do not fit its architecture"),
        (lambda c: c["class_names"].pop(), "do not fit its architecture"),
    ],
)
def test_a_model_that_is_not_ours_is_refused(tmp_path, change, cause):
    with pytest.raises(InputError, match=f"model.pt: .*{cause}"):
        octant_cnn.load(changed(tmp_path, change))


def flip_a_weight(data):
    weights = torch.load(MODEL, weights_only=True)["weights"]
    at = data.index(weights["head.weight"].numpy().tobytes())
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize(
    "corrupt", [lambda data: b"", lambda data: b"x,y,z\n", lambda data: data[:9000], flip_a_weight]
)
def test_a_corrupt_file_gets_a_short_error(command, tmp_path, corrupt):
    (tmp_path / "model.pt").write_bytes(corrupt(MODEL.read_bytes()))
    done = command("octant-eval", f"checkpoint={tmp_path / 'model.pt'}")
    assert done.returncode == 1
    assert done.stderr.endswith("model.pt: not a checkpoint of this program, or a corrupt one\n")
