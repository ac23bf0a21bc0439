"""The package as a user installs it, outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src" / "octant_cnn"


def test_a_table_and_the_example_project_run_from_a_wheel(tmp_path):
    shutil.copytree(ROOT / "examples", project := tmp_path / "project")
    site = tmp_path / "site"

    def run(*command):
        environment = os.environ | {"PYTHONPATH": str(site)}
        result = subprocess.run(
            command, cwd=project, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    run(sys.executable, "-m", "build", "--no-isolation", f"--outdir={tmp_path}", ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    run(
        sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", f"--target={site}", wheel
    )
    # Numba checks these against the installed sources, and is spared compiling them again.
    for compiled in PACKAGE.rglob("*.nb[ic]"):
        copy = site / compiled.relative_to(PACKAGE.parent)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(compiled, copy)
    location = run(
        sys.executable, "-c", "from octant_cnn.runs import config; print(config.CONFIG_DIR)"
    )
    assert location.startswith(str(site))
    packaged = Path("octant_cnn/trained/modelnet40.pt")
    assert (site / packaged).read_bytes() == (PACKAGE.parent / packaged).read_bytes()

    train = site / "bin/octant-train", "--config-dir=conf", "budget=smoke"
    output = run(*train, "experiment=table7", "ablation=none", "dataset=demo")
    assert "91.9" in output.partition("Table 7")[2]
    assert (project / "outputs/report.html").exists()

    run(*train, "model=edge", "dataset=solids", "callbacks=weight_norm", "output_dir=run")
    assert "train/weight_norm" in (project / "run/metrics.csv").read_text()
    (project / "shape.xyz").write_text("0 0 0\n1 0 0\n0 1 0\n0 0 1\n")
    checkpoint = "checkpoint=run/model.pt", "trust=my_project"
    assert "shape.xyz: " in run(site / "bin/octant-predict", *checkpoint, "input=shape.xyz")
    assert "Wrote model.onnx" in run(site / "bin/octant-export", *checkpoint)
