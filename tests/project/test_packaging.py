"""A wheel, built from the sdist, adds one package and works away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from oracles import ROOT


def test_the_wheel_holds_the_tables(tmp_path, monkeypatch):
    monkeypatch.delenv("DAGISEL_COMPILE", raising=False)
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
    assert files(site / "dagisel") == files(source / "dagisel") | tables

    script = "import sys, dagisel.tables as t, dagisel.cli.main as m; print(t.ROOT); m.main(sys.argv[1:])"
    command = [sys.executable, "-c", script, "run", ROOT / "examples/vector_add"]
    output = subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}, text=True)
    assert output.startswith(f"{site / 'dagisel'}\n") and "outputs match" in output
