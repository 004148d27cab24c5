"""The recipes in docs/toolchain.md work as written, and their kernels compute the right values."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from oracles import ROOT, missing, tool

from dagisel.sim.launch import load_case
from dagisel.sim.run import run_case

PAGE = (ROOT / "docs/toolchain.md").read_text()
RECIPES = [block for block in re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL) if "clang-22" in block]


@pytest.mark.parametrize("number", [0, 1], ids=["OpenCL", "HIP"])
def test_a_recipe(number, tmp_path):
    tool("clang-22")
    for path in re.findall(r"/usr/\S+", RECIPES[number]):
        if not Path(path).exists():
            missing(f"{path} is not installed")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    prelude = f'dagisel() {{ PYTHONPATH="{ROOT}" "{sys.executable}" -m dagisel "$@"; }}\n'
    subprocess.run([tool("sh"), "-ec", prelude + RECIPES[number]], cwd=tmp_path, check=True)
    assert run_case(load_case(ROOT / "examples/wave"), (tmp_path / "wave.hsaco").read_bytes()).ok
