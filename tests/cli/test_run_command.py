"""dagisel run."""

import argparse
import shutil
from importlib import import_module

import numpy as np
import pytest
from llc_code import llc_hsaco
from oracles import CORPUS

from dagisel.errors import DagiselError

SAXPY = CORPUS / "clang" / "saxpy"


def run_command(*words):
    command, parser = import_module("dagisel.cli.run"), argparse.ArgumentParser()
    command.add_arguments(parser)
    return command.main(parser.parse_args(map(str, words)))


@pytest.fixture
def code(tmp_path):
    (tmp_path / "k.hsaco").write_bytes(llc_hsaco(SAXPY, "gfx1200"))
    return tmp_path / "k.hsaco"


def test_run_compiles_the_case(capsys):
    assert run_command(CORPUS / "clang" / "vector_add", "-mcpu=gfx1100") == 0
    assert "vector_add on gfx1100: outputs match" in capsys.readouterr().out


def test_run_takes_any_code_object(code, capsys):
    assert run_command(SAXPY, "--code", code, "--profile", "--withhold") == 0
    output = capsys.readouterr().out
    assert "saxpy on gfx1200: outputs match" in output and "estimated cycles" in output
    with pytest.raises(DagiselError, match="the code is for gfx1200, not gfx1100"):
        run_command(SAXPY, "--code", code, "-mcpu=gfx1100")
    with pytest.raises(DagiselError, match="after 10 instructions"):
        run_command(SAXPY, "--code", code, "--max-steps", 10)


def test_run_reports_a_mismatch(code, tmp_path, capsys):
    folder = shutil.copytree(SAXPY, tmp_path / "a case")
    arrays = dict(np.load(folder / "data.npz"))
    arrays["y.expected"][5] += 1
    np.savez(folder / "data.npz", **arrays)
    assert run_command(folder, "--code", code) == 1
    assert "y[5] is" in capsys.readouterr().out
