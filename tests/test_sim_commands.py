"""dagisel run, and the code-quality benchmark."""

import argparse
import runpy
import shutil
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest
from llc_code import link, llc_hsaco, llc_object
from oracles import CORPUS

import dagisel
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


def test_the_benchmark_sets_two_codes_side_by_side(monkeypatch, tmp_path, capsys):
    """llc plays both parts, so the ratios are known: 1 against itself, and more when it does not optimise."""
    main = runpy.run_path(CORPUS.parents[1] / "tools" / "quality.py")["main"]

    def table(level):
        def compile(ir, mcpu):
            return SimpleNamespace(hsaco=link(llc_object(ir, mcpu, level)))

        monkeypatch.setattr(dagisel, "compile", compile, raising=False)
        assert main(["saxpy", "linear_f16", "-mcpu=gfx1100", "--markdown", "--cache", str(tmp_path / "llc.json")]) == 0
        rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines() if line[:1] == "|"]
        return {row[0]: row[1:] for row in rows}

    same = table("-O2")
    assert same["geometric mean"][:3] == ["1.000"] * 3
    assert len(set(same["triton/linear_f16"][-1].split(" / "))) == 1
    assert all(float(ratio) > 1.2 for ratio in table("-O0")["worst"][:3])
