"""Preloaded by the fork server, so that the tests' processes import nothing slow."""

import contextlib
import gc
import io
import sys
import tempfile

from octant_cnn.callbacks import result_writer
from octant_cnn.cli.train import main
from octant_cnn.reporting import page
from octant_cnn.runs import evaluation, training  # noqa: F401

# Figures take longer than these runs do.
result_writer.draw_run = lambda directory: []
page.render_table_figures = lambda *_: {}
page.MAX_GALLERIES = 0

with (
    tempfile.TemporaryDirectory() as directory,
    contextlib.redirect_stdout(io.StringIO()),
    contextlib.redirect_stderr(io.StringIO()),
):
    sys.argv[1:] = ["-m", "task=cls,partseg", "dataset=demo", "budget=smoke", "trainer=cpu"]
    sys.argv += ["dataset.limit=8", "trainer.max_epochs=1", f"output_dir={directory}"]
    with contextlib.suppress(SystemExit):  # the tests then show what is wrong
        main()

gc.freeze()  # or each collection would walk, and so copy, all that the imports made
