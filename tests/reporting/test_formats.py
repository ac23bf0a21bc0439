"""One report of all tables, with names that need escaping, read back in each format."""

import csv
import io
import shutil
import subprocess
from contextlib import redirect_stdout

import numpy as np
import pytest
from markdown_it import MarkdownIt
from matplotlib.image import imread

from octant_cnn.reporting import page as page_module
from octant_cnn.reporting.report import write_report
from tests.reporting.run_directories import add_samples, write_history, write_run, write_study

NAMES = [
    "</script><img src=x onerror=alert(1)>",
    r"\input{x} 5% $a_b^c$ & #~ --",
    "=1+1",
    "[bold]a|*b* _c_ `d` [e](f) &amp;",
    "椅子 é\x1b[2J\nnext",
]
ESCAPED_NAMES = [*NAMES[:-1], r"椅子 é\x1b[2J\nnext"]
BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """The report's directory, and what was printed."""
    root = tmp_path_factory.mktemp("report")
    write_study(root, 60)
    metrics = {"test/instance_miou": 0.5} | {f"test/iou/{name}": 0.5 for name in NAMES}
    options = {"task": "partseg", "dataset": NAMES[2], "data_description": " ".join(NAMES)}
    directory = write_run(root, metrics, name="<b>&run", **options)
    add_samples(directory, class_names=NAMES, title=NAMES[0])
    write_history(directory)
    (write_run(root, 0.5, name="<i>stopped", seed=9) / "metrics.json").unlink()
    with redirect_stdout(io.StringIO()) as printed:
        write_report(root)
    return root, printed.getvalue()


def test_terminal_shows_every_table_and_names_as_text(report):
    _, printed = report
    assert all(f"Table {number}. " in printed for number in range(1, 12))
    assert all(name in printed for name in ESCAPED_NAMES)
    assert "\x1b[2J" not in printed


def test_markdown_keeps_names_as_text(report):
    text = (report[0] / "report.md").read_text(encoding="utf-8")
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(text)
    pieces = [piece for token in tokens for piece in token.children or []]
    assert {piece.type for piece in pieces} == {"text"}
    assert {piece.content for piece in pieces} >= {*ESCAPED_NAMES, "<b>&run", "<i>stopped"}


def test_csv_holds_no_formula(report):
    with (report[0] / "report.csv").open(encoding="utf-8", newline="") as file:
        lines = list(csv.DictReader(file))
    assert {line["column"] for line in lines} >= {*ESCAPED_NAMES[:2], "'=1+1", *ESCAPED_NAMES[3:]}
    assert not any(cell.startswith("=") for line in lines for cell in line.values())
    assert min(float(line["difference"] or 0) for line in lines) < 0


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(report, tmp_path):
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", report[0] / "report.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert result.returncode == 0, result.stdout[-1500:]
    assert "Float too large" not in result.stdout
    escaped = r"\textbackslash{}input\{x\} 5\% \$a\_b\textasciicircum{}c\$ \& \#"
    assert escaped in (report[0] / "report.tex").read_text(encoding="utf-8")


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_page_works_offline_and_its_view_draws_rotates_and_zooms(report):
    from playwright.sync_api import sync_playwright

    url = (report[0] / "report.html").as_uri()
    errors, requests = [], []
    with sync_playwright() as playwright:
        flags = ["--disable-quic", "--enable-unsafe-swiftshader"]
        browser = playwright.chromium.launch(executable_path=BROWSER, args=flags)
        page = browser.new_page(offline=True, viewport={"width": 800, "height": 700})
        page.on("console", lambda message: message.type == "error" and errors.append(message))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)

        def get_colored_mask():
            """Which pixels show points, away from the legend and the hover label."""
            page.mouse.move(0, 0)
            pixels = imread(io.BytesIO(page.locator("#view").screenshot()))
            return np.ptp(pixels[:, :420, :3], axis=-1) > 0.3

        first = get_colored_mask()
        assert first.sum() > 1000
        box = page.locator("#view").bounding_box()
        center = box["x"] + 250, box["y"] + 250
        page.mouse.move(*center)
        page.mouse.down()
        page.mouse.move(center[0] + 100, center[1], steps=3)
        page.mouse.up()
        rotated = get_colored_mask()
        assert (rotated != first).sum() > 1000
        page.mouse.move(*center)
        page.mouse.wheel(0, 300)
        page.wait_for_timeout(200)
        assert (get_colored_mask() != rotated).sum() > 1000

        assert page.locator(".legendtext").all_text_contents() == NAMES[:3]
        page.select_option("#choice", label=f"{NAMES[0]}: prediction")
        assert page.evaluate("view.data[1].x.length > views[0].traces[1].x.length")
        assert set(page.locator("th").all_text_contents()) >= {
            *ESCAPED_NAMES,
            "<b>&run",
            "<i>stopped",
        }
        widths = page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth)")
        assert min(widths) > 100

        page.set_viewport_size({"width": 1280, "height": 700})
        overflows = "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.innerText)"
        assert page.eval_on_selector_all(".scroll, figure", overflows) == []
    assert (errors, requests) == ([], [url])


def test_galleries_stay_within_max_gallery_bytes(tmp_path):
    for number in range(8):
        directory = write_run(tmp_path, 0.9, ablation=[f"variant_{number}"])
        (directory / "curves.png").write_bytes(bytes(page_module.MAX_GALLERY_BYTES // 5))
    page = write_report(tmp_path)
    assert "From 3 of the 8 runs" in page.read_text(encoding="utf-8")
    assert page.stat().st_size < page_module.MAX_GALLERY_BYTES
