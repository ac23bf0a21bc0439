"""`octant-export`: write a saved model as an ONNX file."""

from importlib.util import find_spec
from pathlib import Path

from pydantic import Field

from octant_cnn.cli.arguments import parse_arguments
from octant_cnn.cli.checkpoint_arguments import CheckpointArguments
from octant_cnn.cli.guard import report_errors
from octant_cnn.console import err, out
from octant_cnn.errors import InputError
from octant_cnn.io.manifest import OutputManifest

_ONNX_EXTRA_MODULES = ("onnx", "onnx_ir", "onnxruntime", "onnxscript")


class Arguments(CheckpointArguments):
    """Write a classifier or a segmentation model as one ONNX file of standard operators, from
    points to logits, and check it with ONNX Runtime.
    """

    output: Path = Field(Path("model.onnx"), title="FILE.onnx")


def main() -> None:
    with report_errors():
        arguments = parse_arguments(Arguments, "octant-export")
        checkpoint, output = arguments.checkpoint, arguments.output
        if output.exists() and checkpoint.exists() and output.samefile(checkpoint):
            raise InputError(f"output={output} would overwrite the checkpoint")
        if output.is_dir() or output.suffix.lower() != ".onnx":
            raise InputError(f"output={output}: expected a file that ends in .onnx")
        if missing := [name for name in _ONNX_EXTRA_MODULES if find_spec(name) is None]:
            raise InputError(f"exporting needs the onnx extra: pip install {' '.join(missing)}")
        manifest, is_default = OutputManifest(), "output" not in arguments.model_fields_set
        if is_default:
            manifest.check_replaceable(output, "octant-export")
        _export_model(checkpoint, output, arguments.enable_trusted_modules())
        if is_default or manifest.is_recorded(output):
            manifest.record_output(output)


def _export_model(checkpoint: Path, output: Path, trust: list[str]) -> None:
    from octant_cnn.checkpoint.serialization import load_model

    card, network = load_model(checkpoint, trust)
    if card.architecture.task_spec.is_detector:
        raise InputError(f"{checkpoint}: is a detector; only cls, partseg and semseg are exported")
    if not all(tensor.isfinite().all() for tensor in network.state_dict().values()):
        raise InputError(f"{checkpoint}: holds NaN or infinite weights")
    err.print(f"Exporting {checkpoint} ...")
    from octant_cnn.inference.export.onnx_file import TEST_CLOUD_COUNT, write_onnx

    model, max_error = write_onnx(card, network, output)
    out.print(f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB)")
    for value in (*model.graph.input, *model.graph.output):
        axes = (axis.dim_param or str(axis.dim_value) for axis in value.type.tensor_type.shape.dim)
        out.print(f"  {value.name:16} ({', '.join(axes)})")
    if card.architecture.is_unet:
        out.print("The voxel pyramid stays outside the file; build_onnx_inputs gives its inputs.")
    out.print(
        f"On {TEST_CLOUD_COUNT} test clouds, ONNX Runtime is within {max_error:.1e} of our logits."
    )
