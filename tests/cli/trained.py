"""Models for the tests of the commands that use one."""

from unittest.mock import patch

from octant_cnn.runs.config import compose
from octant_cnn.runs.run_config import RunConfig
from octant_cnn.runs.training import Run


def train_model(directory, *arguments):
    """Train at the smoke budget and without figures, and return the path of the model."""
    overrides = ["budget=smoke", f"output_dir={directory}", *" ".join(arguments).split()]
    with patch("octant_cnn.callbacks.result_writer.draw_run"):
        Run(RunConfig.from_hydra(compose(overrides)), overrides, in_sweep=False).execute()
    return directory / "model.pt"
