import re

import pytest

from octant_cnn.reporting.published import TABLE_NAMES, load_published_table
from tests.reporting.run_directories import list_table_runs


def parse_paper_rows(lines, table_number):
    """The rows of one table in the paper's text, where tabs separate the cells."""
    start = next(i for i, line in enumerate(lines) if line.startswith(f"Table {table_number} "))
    block = re.search(r"(^.*\t.*\n)+", "\n".join(lines[start:]), re.MULTILINE)[0]
    rows = [line.split("\t") for line in block.splitlines()]
    return [row for row in rows if re.fullmatch(r"[\d.]+|—", row[-1])]


@pytest.mark.parametrize("table_number", range(1, 12))
def test_every_cell_is_as_the_paper_prints_it(real_data, table_number):
    lines = (real_data.parent / "paper.txt").read_text(encoding="utf-8").splitlines()
    rows = [row for row in load_published_table(f"table{table_number}").rows if any(row.values)]
    for row, (label, *cells) in zip(rows, parse_paper_rows(lines, table_number), strict=True):
        assert row.label.split(" (")[0] == label.split("^")[0].strip()
        numbers = [cell for cell in cells if re.fullmatch(r"[\d.]+", cell)]
        assert [str(value) for value in row.values if value is not None] == numbers


@pytest.mark.parametrize("name", TABLE_NAMES)
def test_tables_are_consistent(name):
    table = load_published_table(name)
    assert all(len(row.values) == len(table.columns) for row in table.rows)
    assert all(row.quoted == (row.model is None) for row in table.rows)
    assert table.compared in [None, *(column.label for column in table.columns)]
    if name != "table11":
        assert [row.model for row in table.rows if row.label == table.baseline] == ["octant_cnn"]
    labels = [row.label for row in table.rows if row.model]
    assert all(row.baseline in [None, *labels] for row in table.rows)
    for claim in table.claims + table.questions:
        assert {claim.higher, claim.lower} <= set(labels)


def test_classification_tables_need_17_trainings():
    test_only = ("turn_", "no_voting")
    trainings = {
        (run.model, *(name for name in run.ablation if not name.startswith(test_only)))
        for table_number in (1, 5, 6, 7, 8, 9, 10)
        for run in list_table_runs(f"table{table_number}")
    }
    assert len(trainings) == 17


def test_tables_list_the_runs_that_they_need():
    assert [len(list_table_runs(name)) for name in TABLE_NAMES] == [
        4,
        4,
        24,
        4,
        4,
        2,
        5,
        4,
        4,
        15,
        4,
    ]
    assert list_table_runs("table7") == [
        ("cls", "octant_cnn", ["knn"], None),
        ("cls", "octant_cnn", [], None),
        ("cls", "octant_cnn", ["knn_sorted"], None),
        ("cls", "octant_cnn", ["knn", "mlp"], None),
        ("cls", "octant_cnn", ["mlp"], None),
    ]
    assert ("semseg", "pointnet2", [], 6) in list_table_runs("table3")
    assert ("cls", "pointsift", ["no_voting", "t_net", "turn_180"], None) in list_table_runs(
        "table10"
    )


def test_an_unknown_table_is_rejected(command, tmp_path):
    result = command("octant-report", f"input={tmp_path}", "table=table12")
    assert result.returncode == 1
    assert "unknown table 'table12'" in result.stderr
