import json
import sys

import onnx
import pytest

import octant_cnn
from octant_cnn.checkpoint.serialization import save_model
from octant_cnn.inference.export import onnx_file
from octant_cnn.inference.forward import compute_logits
from tests.cli.exported import SMALL, assert_same_logits, save_random_model


def export_and_compare(command, checkpoint):
    output = checkpoint.with_name("onnx") / "model.onnx"
    result = command("octant-export", f"checkpoint={checkpoint}", f"output={output}")
    assert result.returncode == 0, result.stderr
    assert list(output.parent.iterdir()) == [output]
    model = octant_cnn.load(checkpoint)
    assert_same_logits(model, output)
    return model, output


def iterate_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from iterate_nodes(attribute.g)


@pytest.mark.usefixtures("no_figures")
def test_exported_file_has_standard_operators_and_metadata(command, tmp_path):
    training = ("task=partseg", "test.voting=false", f"output_dir={tmp_path}")
    assert command("octant-train", *SMALL, *training).returncode == 0
    model, output = export_and_compare(command, tmp_path / "model.pt")

    file = onnx.load(output)
    onnx.checker.check_model(file, full_check=True)
    assert [opset.domain for opset in file.opset_import] == [""]
    assert not file.functions
    assert {node.domain for node in iterate_nodes(file.graph)} == {""}
    # Unrolled, sampling would take an ArgMax for each point.
    assert [node.op_type for node in iterate_nodes(file.graph)].count("ArgMax") == 2
    metadata = {entry.key: json.loads(entry.value) for entry in file.metadata_props}
    assert metadata["task"] == "partseg"
    assert metadata["class_names"] == model.class_names
    assert metadata["category_parts"] == model.card.category_parts
    assert metadata["preprocessing"]["points"] == 128
    assert b"networks.py" not in output.read_bytes(), "stack traces would give paths away"


@pytest.mark.parametrize(
    "overrides",
    [
        "task=semseg ablation=[knn,mlp,input_center,no_residual]",
        "task=partseg model=pointnet",
        "task=semseg model=pointnet2",
        "task=cls model=pointsift ablation=t_net",
    ],
)
def test_backbones_and_ablations_keep_their_logits(command, tmp_path, overrides):
    export_and_compare(command, save_random_model(tmp_path, overrides.split()))


def test_a_file_that_fails_its_check_does_not_replace_the_old_one(command, tmp_path, monkeypatch):
    checkpoint, output = (
        save_random_model(tmp_path, ["task=semseg", "model=pointnet"]),
        tmp_path / "old.onnx",
    )
    output.write_text("old")
    monkeypatch.setattr(
        onnx_file, "compute_logits", lambda *a, **named: compute_logits(*a, **named) + 0.002
    )
    result = command("octant-export", f"checkpoint={checkpoint}", f"output={output}")
    assert result.returncode == 1
    assert "differ from the network's by 0.002" in result.stderr
    assert output.read_text() == "old"
    assert set(tmp_path.iterdir()) == {checkpoint, output}


def test_network_with_large_rounding_error_exports_with_a_warning(command, tmp_path):
    checkpoint = save_random_model(tmp_path, ["task=semseg", "model=pointnet"])
    model = octant_cnn.load(checkpoint)
    model.network.head.weight.data *= 1e6
    save_model(checkpoint, model.card, model.network)
    result = command(
        "octant-export", f"checkpoint={checkpoint}", f"output={tmp_path / 'model.onnx'}"
    )
    assert result.returncode == 0
    assert "warning: float32 rounding alone" in result.stderr


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("detector", "is a detector"),
        ("absent", "no such file"),
        ("truncated", "not a checkpoint"),
        ("nan", "NaN or infinite weights"),
        ("same file", "would overwrite the checkpoint"),
        ("suffix", "ends in .onnx"),
        ("no extra", "needs the onnx extra: pip install onnxruntime"),
    ],
)
def test_invalid_input_gives_a_one_line_error(command, tmp_path, monkeypatch, fault, message):
    overrides = ["task=det"] if fault == "detector" else ["model=pointnet"]
    checkpoint = save_random_model(tmp_path, overrides, has_nan_weights=fault == "nan")
    output = tmp_path / ("last.ckpt" if fault == "suffix" else "model.onnx")
    if fault == "absent":
        checkpoint.unlink()
    elif fault == "truncated":
        checkpoint.write_bytes(checkpoint.read_bytes()[:999])
    elif fault == "same file":
        output.hardlink_to(checkpoint)
    elif fault == "no extra":
        monkeypatch.setitem(sys.modules, "onnxruntime", None)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = command("octant-export", f"checkpoint={checkpoint}", f"output={output}")
    assert result.returncode == 1
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
