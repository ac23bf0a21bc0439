import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch

import octant_cnn
from octant_cnn.checkpoint.migration import FORMAT_VERSION
from octant_cnn.checkpoint.serialization import read_checkpoint
from octant_cnn.reporting.collect import collect_runs
from tests.stored.store import RUNS, outputs

VERSIONS = [Path(__file__).parent / f"version{n + 1}" for n in range(FORMAT_VERSION)]


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.parametrize("version", VERSIONS, ids=lambda path: path.name)
def test_a_stored_model_gives_its_stored_answer(version, name, tmp_path):
    expected = json.loads((version / name / "expected.json").read_text())
    np.testing.assert_allclose(outputs(version / name / "model.pt"), expected, atol=1e-4, rtol=1e-3)

    # The answer must depend on the first layer, or it would vouch for the head alone.
    content = torch.load(version / name / "model.pt", weights_only=True)
    weights = content["weights"]
    first = next(k for k in weights if re.match(r"(box\.)?encoder\.(?!t_net).*weight", k))
    weights[first] *= -1
    torch.save(content, tmp_path / "changed.pt")
    assert np.abs(outputs(tmp_path / "changed.pt") - expected).max() > 1e-3


@pytest.mark.parametrize("version", VERSIONS, ids=lambda path: path.name)
def test_a_stored_run_folder_opens(version):
    folder = version / "cls"
    (run,) = collect_runs(folder).runs
    assert (run.record.task, run.record.epochs) == ("cls", 10)
    saved = read_checkpoint(folder / "last.ckpt")["state_dict"]
    weights = octant_cnn.load(folder / "model.pt").network.state_dict()
    torch.testing.assert_close(saved, {f"network.{key}": value for key, value in weights.items()})
