"""A wheel, built from the sdist, adds one package and works away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from oracles import ROOT


def test_the_wheel_holds_the_tables(tmp_path, monkeypatch):
    monkeypatch.setenv("DAGISEL_COMPILE", "0")
    unwanted = shutil.ignore_patterns(".*", "tests", "build", "dist", "*.egg-info", "*.so", "__pycache__")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=unwanted)
    subprocess.run([sys.executable, "-m", "build", "--no-isolation"], cwd=source, check=True, capture_output=True)
    site = tmp_path / "site"
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(site)
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["dagisel"]

    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}

    tables = {Path(name, path) for name in ("targets", "intrinsics") for path in files(source / name)}
    ahead = {path for path in files(site / "dagisel") if path.suffix == ".marshal"}
    assert len(ahead) == 1 and files(site / "dagisel") == files(source / "dagisel") | tables | ahead

    script = "import sys, dagisel.tables as t, dagisel.cli.main as m; print(t.ROOT); m.main(sys.argv[1:])"
    command = [sys.executable, "-c", script, "run", ROOT / "examples/vector_add"]
    output = subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}, text=True)
    assert output.startswith(f"{site / 'dagisel'}\n") and "outputs match" in output
