from experiments.tradeoffs import report_tradeoffs
from tests.manual.pages import ROOT


def test_the_manual_has_the_table_of_the_committed_records(tmp_path, capsys):
    report_tradeoffs(ROOT / "experiments/comparison", tmp_path / "chart.png")
    table = capsys.readouterr().out
    assert len(table.splitlines()) == 2 + 4
    assert table in (ROOT / "docs/sweeps.md").read_text()
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")
