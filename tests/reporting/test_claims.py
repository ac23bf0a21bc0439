import re
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from octant_cnn.reporting.report import write_report
from tests.reporting.run_directories import read_cell, read_cells, write_run, write_seeds

pytestmark = pytest.mark.usefixtures("no_figures")

FULL = [0.900, 0.912, 0.905]
NO_VOTING = [0.896, 0.907, 0.901]
KNN = [0.80, 0.81, 0.815]


def read_markdown(directory):
    return (directory / "report.md").read_text(encoding="utf-8")


def read_interval(cell):
    return [float(cell["ci_low"]), float(cell["ci_high"])]


@pytest.fixture(scope="module")
def report_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("claims")
    write_seeds(directory, FULL)
    write_seeds(directory, NO_VOTING, ablation=["no_voting"])
    write_seeds(directory, KNN, ablation=["knn"])
    write_seeds(directory, [0.95, 0.96, 0.955], ablation=["mlp"])
    write_seeds(directory, [0.89, 0.92, 0.90], ablation=["knn_sorted"])
    write_seeds(directory, [0.88, 0.93, 0.90], model="pointnet")
    write_seeds(directory, [0.10], model="pointnet2")
    write_report(directory)
    return directory


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        ("Octants beat the nearest neighbours", "confirmed"),
        ("Voting helps", "confirmed (paired)"),
        ("The convolution beats a shared layer", "contradicted"),
        ("Octant-CNN beats PointNet", "undecided"),
        ("Octant-CNN beats PointNet++", "undecided: n=1 gives no interval"),
        ("Octant-CNN beats PointSIFT", "not run"),
    ],
)
def test_verdict_follows_from_the_interval(report_directory, claim, verdict):
    assert read_cell(report_directory, "claims", claim, "oAcc")["verdict"] == verdict
    row_pattern = rf"\| {re.escape(claim)} \|.* \| {re.escape(verdict)} \|"
    assert re.search(row_pattern, read_markdown(report_directory))


def test_only_rows_that_share_weights_are_paired(report_directory):
    voting = read_cell(report_directory, "claims", "Voting helps", "oAcc")
    expected = stats.ttest_rel(FULL, NO_VOTING).confidence_interval()
    assert read_interval(voting) == pytest.approx(100 * np.array(expected))
    octants = read_cell(report_directory, "claims", "Octants beat the nearest neighbours", "oAcc")
    expected = stats.ttest_ind(FULL, KNN, equal_var=False).confidence_interval()
    assert read_interval(octants) == pytest.approx(100 * np.array(expected))
    assert octants["paper"] == "1.7"


def test_counts_come_first_and_exclude_our_questions(report_directory):
    text = read_markdown(report_directory)
    assert re.search(r"^## .*", text, re.MULTILINE)[0] == "## Verdicts on the paper's claims"
    setting = "No benchmark | 0, 1, 2 | modelnet40, paper, cpu"
    assert f"| classification | 2 | 1 | 2 | 14 | {setting} |" in text
    assert "| detection | 0 | 0 | 0 | 3 |" in text
    assert "Of 19: 2 confirmed, 1 contradicted, 2 undecided, 14 not run." in text
    assert "Of 3: 1 confirmed, 0 contradicted, 1 undecided, 1 not run." in text
    questions = read_cells(report_directory, "questions")
    assert [cell["verdict"] for cell in questions] == ["confirmed", "undecided", "not run"]
    assert not any(cell["paper"] for cell in questions)


def test_every_claim_has_a_positive_difference_in_the_paper(tmp_path):
    for model in ("pointnet", "octant_cnn"):
        write_run(tmp_path, 0.9, model=model)
        write_run(tmp_path, {"test/instance_miou": 0.8}, task="partseg", model=model)
        write_run(tmp_path, {"test/Car/3d/R11/moderate": 0.7}, task="det", model=model)
        for area in range(1, 7):
            options = {"task": "semseg", "test_area": area, "confusion": (["a"], [[1]])}
            write_run(tmp_path, {"test/miou": 1.0}, model=model, **options)
    write_report(tmp_path)
    cells = read_cells(tmp_path, "claims")
    counts = Counter(cell["dataset"] for cell in cells)
    assert counts == {"modelnet40": 19, "shapenetpart": 3, "s3dis": 3, "kitti": 3}
    assert all(float(cell["paper"]) > 0 for cell in cells)


def test_variance_claim_is_confirmed_by_the_lower_variance(tmp_path):
    for model, amplitudes in (("octant_cnn", [0.001, 0.002]), ("pointsift", [0.050, 0.051])):
        for angle, sign in {0: 0, 30: 1, 60: -1, 90: 1, 180: -1}.items():
            ablation = ["no_voting", f"turn_{angle}"] if angle else ["no_voting"]
            accuracies = [0.8 + sign * amplitude for amplitude in amplitudes]
            write_seeds(tmp_path, accuracies, model=model, ablation=ablation)
    write_report(tmp_path)
    cell = read_cell(tmp_path, "claims", "Octant-CNN varies less than PointSIFT", "variance")
    expected = 0.8 * (np.mean([5.0**2, 5.1**2]) - np.mean([0.1**2, 0.2**2]))
    assert (float(cell["difference"]), cell["verdict"]) == (pytest.approx(expected), "confirmed")


def test_settings_are_counted_separately(tmp_path):
    write_seeds(tmp_path, FULL)
    write_seeds(tmp_path, KNN, ablation=["knn"])
    write_seeds(tmp_path, KNN, budget="smoke")
    write_seeds(tmp_path, FULL, ablation=["knn"], budget="smoke")
    write_report(tmp_path)
    cells = [cell for cell in read_cells(tmp_path, "claims") if cell["status"] == "measured"]
    verdicts = [(cell["budget"], cell["verdict"]) for cell in cells]
    assert verdicts == [("cpu", "confirmed"), ("smoke", "contradicted")]


def test_claim_is_undecided_if_code_versions_disagree(tmp_path):
    for fingerprint, full, knn in (("a" * 16, FULL, KNN), ("b" * 16, KNN, FULL)):
        write_seeds(tmp_path, full, code_fingerprints=[fingerprint])
        write_seeds(tmp_path, knn, ablation=["knn"], code_fingerprints=[fingerprint])
    write_report(tmp_path)
    cells = [cell for cell in read_cells(tmp_path, "claims") if cell["status"] == "measured"]
    assert {cell["row"]: cell["verdict"] for cell in cells} == {
        "Octants beat the nearest neighbours, code aaaaaaaa": "confirmed",
        "Octants beat the nearest neighbours, code bbbbbbbb": "contradicted",
    }
    assert "Of 19: 0 confirmed, 0 contradicted, 1 undecided" in read_markdown(tmp_path)


def test_verdict_across_code_versions_is_marked(tmp_path):
    write_seeds(tmp_path, FULL, code_fingerprints=["a" * 16])
    write_seeds(tmp_path, KNN, ablation=["knn"], code_fingerprints=["b" * 16])
    write_report(tmp_path)
    text = read_markdown(tmp_path)
    assert "| No benchmark; compares different code |" in text
    assert re.search(r"confirmed \(different code\) \|.*\| aaaaaaaa / bbbbbbbb \|", text)


def test_one_table_prints_only_its_own_claims(report_directory, capsys):
    write_report(report_directory, only="table6")
    printed = capsys.readouterr().out
    assert "Of 1: 0 confirmed, 1 contradicted" in printed
    assert "Voting helps" not in printed
