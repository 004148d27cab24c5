"""The examples in docs/usage.md work as written."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from oracles import ROOT

from dagisel.cli.main import main
from dagisel.testing import check_file


def blocks(language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/usage.md").read_text(), re.DOTALL)
    assert found
    return found


@pytest.fixture(autouse=True)
def beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def test_commands():
    for line in "".join(blocks("sh")).splitlines():
        assert main(shlex.split(line)[1:]) == 0, line


def test_python(isel, capsys):
    names = {}
    for block in blocks("python"):
        if "integrations" not in block:
            exec(block, names)
    assert "s_endpgm" in capsys.readouterr().out
    names["test_a_shift_rides_with_the_add"](isel)


def test_run_lines():
    Path("example.ll").write_text(blocks("llvm")[0])
    check_file("example.ll")
