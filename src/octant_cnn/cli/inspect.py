"""`octant-inspect`: describe and draw point-cloud files. It never imports torch."""

import logging
import sys
from pathlib import Path

from pydantic import BaseModel, Field

from octant_cnn.cli.arguments import parse_arguments
from octant_cnn.cli.guard import report_errors
from octant_cnn.cli.reading import ReadingArguments
from octant_cnn.console import err, out
from octant_cnn.errors import EXPECTED_ERRORS, InputError, format_error
from octant_cnn.io.clouds import read_cloud
from octant_cnn.io.clouds.listing import is_scan_collection, require_cloud_files
from octant_cnn.io.manifest import OutputManifest
from octant_cnn.reporting.scan_summary import summarize_scan

DEFAULT_OUTPUT = Path("outputs/inspect")


class _PathArguments(BaseModel):
    input: Path = Field(title="FILE_OR_DIR", description="a file, or a directory tree")
    output: Path = Field(
        DEFAULT_OUTPUT, title="PATH", description="a directory for the figures, or one FILE.png"
    )


class Arguments(ReadingArguments, _PathArguments):
    """Show a scan or mesh as training and prediction will read it: points, extent, spacing,
    channels, class counts, anything suspect, and a figure.
    """

    label_field: str | None = Field(
        None, title="NAME", description="by default classification in LAS, and label elsewhere"
    )
    pictures: int = Field(20, ge=0, title="N", description="draw the first N readable files")


def main() -> None:
    with report_errors():
        arguments = parse_arguments(Arguments, "octant-inspect")
        # The reader's notes are printed in each file's summary.
        logging.getLogger(read_cloud.__module__).setLevel(logging.ERROR)
        figure_paths = _get_figure_paths(arguments)
        failed_paths, suspect_count, manifest = list[Path](), 0, OutputManifest()
        for index, (path, figure_path) in enumerate(figure_paths.items()):
            should_draw = index - len(failed_paths) < arguments.pictures
            try:
                suspect_count += _inspect_file(
                    path, figure_path if should_draw else None, arguments, manifest
                )
            except EXPECTED_ERRORS as error:
                err.print(f"error: {format_error(error)}")
                failed_paths.append(path)
        if is_scan_collection(arguments.input):
            read_count = len(figure_paths) - len(failed_paths)
            out.print(
                f"Read {read_count} of {len(figure_paths)} files; "
                f"{suspect_count} with something suspect"
            )
        if failed_paths:
            sys.exit(1)


def _get_figure_paths(arguments: Arguments) -> dict[Path, Path]:
    """The figure's path for each input file. No input has the suffix `.png`."""
    input_path, output = arguments.input, arguments.output
    is_output_file = output.suffix.lower() == ".png"
    if output.is_file() and not is_output_file:
        raise InputError(f"output={output}: expected a directory or a .png file")
    if not is_scan_collection(input_path):
        return {input_path: output if is_output_file else output / f"{input_path.name}.png"}
    if is_output_file:
        raise InputError(f"output={output}: expected a directory, since input is a directory")
    files = require_cloud_files(input_path, include_unsupported=True)
    return {path: output / f"{path.relative_to(input_path)}.png" for path in files}


def _inspect_file(
    path: Path, figure_path: Path | None, arguments: Arguments, manifest: OutputManifest
) -> bool:
    """Print and draw one file, and return whether its summary has warnings."""
    cloud = read_cloud(path, **arguments.read_options)
    summary = summarize_scan(cloud, arguments.label_field)
    out.print("\n  ".join([str(path), *summary.lines]))
    if figure_path:
        from octant_cnn.reporting.scan_figure import draw_scan

        is_named = figure_path == arguments.output
        if not is_named:
            manifest.check_replaceable(figure_path, "octant-inspect")
        draw_scan(cloud, summary, figure_path)
        if not is_named or manifest.is_recorded(figure_path):
            manifest.record_output(figure_path)
        out.print(f"  figure    {figure_path}")
    out.print()
    return bool(summary.warnings)
