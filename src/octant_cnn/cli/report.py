"""`octant-report`: the paper's tables and figures from a directory of runs."""

from pathlib import Path

from pydantic import BaseModel, Field

from octant_cnn.cli.arguments import parse_arguments
from octant_cnn.cli.guard import report_errors
from octant_cnn.errors import InputError


class Arguments(BaseModel):
    """Print the paper's tables, the verdicts on its claims and a comparison of settings from the
    runs below DIR, and write them there as report.html, .md, .tex and .csv, and as sweep.csv.
    """

    input: Path = Field(title="DIR", description="a directory of runs, at any depth")
    table: str | None = Field(
        None, title="NAME", description="print just this one, such as table7 or sweep"
    )
    against: Path | None = Field(
        None, title="RUN", description="compare the run DIR with this one, by a paired test"
    )


def main() -> None:
    with report_errors():
        arguments = parse_arguments(Arguments, "octant-report")
        if arguments.against is None:
            from octant_cnn.reporting.report import write_report

            write_report(arguments.input, arguments.table)
        elif arguments.table:
            raise InputError("table= has no effect with against=")
        else:
            from octant_cnn.reporting.paired import build_paired_section
            from octant_cnn.reporting.terminal import print_section

            print_section(build_paired_section(arguments.input, arguments.against))
