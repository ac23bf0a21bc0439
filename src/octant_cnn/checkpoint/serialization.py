"""Writing and reading `model.pt` and `last.ckpt`, which hold only tensors and plain values."""

import pickle
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from octant_cnn.checkpoint.migration import FORMAT_VERSION, migrate
from octant_cnn.checkpoint.model_card import ModelCard
from octant_cnn.errors import InputError
from octant_cnn.io.atomic import write_atomically
from octant_cnn.validation import translate_validation_errors

_PACKAGED_DIRECTORY = Path(__file__).parents[1] / "trained"


def save_checkpoint(content: dict[str, Any], path: Path) -> None:
    # Torch reports a full disk as a puzzling RuntimeError unless Python owns the file.
    with write_atomically(path) as partial, partial.open("wb") as file:
        try:
            torch.save({"format_version": FORMAT_VERSION} | content, file)
        except RuntimeError as error:
            if isinstance(error.__context__, OSError):
                raise error.__context__ from None
            raise


def read_checkpoint(path: Path) -> dict[str, Any]:
    """The content of one of our checkpoints. Nothing in the file can run."""
    if not path.is_file():
        cause = "is a directory; expected a checkpoint file" if path.is_dir() else "no such file"
        raise InputError(f"{path}: {cause}")
    try:
        # Torch does not verify the checksums, and would load corrupt weights.
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is not None:
                raise zipfile.BadZipFile
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (
        zipfile.BadZipFile,
        pickle.UnpicklingError,
        RuntimeError,
        EOFError,
        ValueError,
    ) as error:
        raise InputError(f"{path}: not a checkpoint of this program, or a corrupt one") from error
    version = content.pop("format_version", None) if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path}: not a checkpoint of this program: it has no format version")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path}: has format version {version}, but this release reads up to "
            f"{FORMAT_VERSION}; upgrade octant-cnn"
        )
    with translate_validation_errors(str(path)):
        return migrate(content, version)


def save_model(path: Path, card: ModelCard, network: nn.Module) -> None:
    weights = {name: tensor.cpu() for name, tensor in network.state_dict().items()}
    save_checkpoint(card.model_dump(mode="json") | {"weights": weights}, path)


def locate_model(path: Path) -> Path:
    """A file as it is, and otherwise the model of that name that comes with the package."""
    packaged = {Path(file.stem): file for file in _PACKAGED_DIRECTORY.glob("*.pt")}
    return path if path.is_file() else packaged.get(path, path)


def read_model(path: Path) -> tuple[ModelCard, dict[str, Tensor]]:
    """The card and the weights of a `model.pt` or of a packaged model. It imports no backbone."""
    content = read_checkpoint(locate_model(path))
    if card := content.get("hyper_parameters", {}).get("card"):  # a task's Lightning checkpoint
        state = content["state_dict"].items()
        weights = {k.removeprefix("network."): v for k, v in state if k.startswith("network.")}
        content = card | {"weights": weights}
    if "weights" not in content:
        raise InputError(f"{path}: is for resuming a run; use the model.pt of the finished run")
    weights = content.pop("weights")
    with translate_validation_errors(str(path)):
        return ModelCard.model_validate(content), weights


def load_model(path: Path, trust: Sequence[str] = ()) -> tuple[ModelCard, nn.Module]:
    """The card, and the network in evaluation mode. `import_backbone` explains `trust`."""
    card, weights = read_model(path)
    # Our own backbones keep no tensor outside their state dict, so they need no initialisation.
    device = "meta" if card.architecture.target is None else "cpu"
    with translate_validation_errors(str(path)), torch.random.fork_rng([]), torch.device(device):
        network = card.architecture.build(trust)
    assign_weights(network, weights, path)
    return card, network.eval()


def assign_weights(network: nn.Module, weights: dict[str, Tensor], path: Path) -> None:
    """Make the `weights` that were read from `path` those of `network`."""
    try:
        network.load_state_dict(weights, assign=True)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"{path}: its weights do not fit its architecture") from error
