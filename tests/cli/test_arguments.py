from pathlib import Path

import pytest
from pydantic import BaseModel, Field

from octant_cnn.cli.arguments import parse_arguments
from octant_cnn.errors import InputError


class Config(BaseModel):
    """Count things."""

    input: Path = Field(title="FILE", description="what to count")
    root: Path | None = Field(None, alias="dataset.root")
    votes: int = Field(3, gt=0, description="how often")
    name: str = ""


def test_values_are_converted_only_by_their_field_type():
    arguments = ["input=a, b=[c].txt", "dataset.root=~/007", "votes=12", "name=007"]
    options = parse_arguments(Config, "count", arguments)
    assert options.input == Path("a, b=[c].txt")
    assert options.root == Path.home() / "007"
    assert (options.votes, options.name) == (12, "007")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "input= is required"),
        (["a.txt"], "expected key=value, got 'a.txt'"),
        (["imput=a"], "did you mean 'input'"),
        (["input=a", "input=b"], "input= is given twice"),
        (["input="], "input= has no value"),
        (["input=a", "votes=0"], "votes=0: .*greater than 0"),
    ],
)
def test_invalid_argument_error_precedes_the_usage(arguments, message):
    with pytest.raises(InputError, match=f"{message}.*\nusage: count input=FILE"):
        parse_arguments(Config, "count", arguments)


def test_help_comes_from_the_model(capsys):
    with pytest.raises(SystemExit, match="0"):
        parse_arguments(Config, "count", ["--help"])
    text = capsys.readouterr().out
    for part in ["[dataset.root=ROOT]", "Count things.", "what to count", "how often (default: 3)"]:
        assert part in text
