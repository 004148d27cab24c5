"""An edit to a table takes effect, and a wrong row is named. Each test edits a copy of the package."""

import re
import shutil
import subprocess
import sys

import pytest
from oracles import ROOT

KERNEL = ROOT / "examples/vector_add/kernel.ll"


@pytest.fixture
def copy(tmp_path):
    for folder in ("dagisel", "targets", "intrinsics"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    return tmp_path


def compile_in(copy, chip="gfx1100", *options):
    command = [sys.executable, "-m", "dagisel", "compile", KERNEL, f"-mcpu={chip}", "-o", "-", *options]
    return subprocess.run(command, cwd=copy, capture_output=True, text=True)


def append(path, row):
    """Returns the row's line."""
    text = path.read_text() + row + "\n"
    path.write_text(text)
    return text.count("\n")


@pytest.mark.parametrize(
    ("table", "row", "message"),
    [
        ("targets/chips.txt", "gfx1100 11 0x41 1536 24 @gfx110x", "already a row for gfx1100"),
        ("targets/chips.txt", "gfx1030 10 0x36 1024 16 @gfx11", "gfx1030 has the unknown generation 10"),
        ("targets/chips.txt", "gfx1300 13 0x50 1024 16 @gfx12", "gfx1300 has the unknown generation 13"),
        ("targets/chips.txt", "gfx1202 12 0x50 @gfx12", "gfx1202 needs four numbers"),
        ("targets/chips.txt", "gfx1202 12 0x50 1024 16 @gfx21", "gfx1202 names @gfx21"),
        ("targets/instructions.txt", "s_mov_b32 SOP1 s.b32 k.b32 - 0x00 0x00", "already a row for s_mov_b32"),
        ("targets/formats.txt", "SOP1 4 1 op=15:8", "already a row for SOP1"),
        ("targets/counters.txt", "vmcnt 6 s_waitcnt=10", "already a row for vmcnt"),
        ("targets/costs.txt", "valu 1,5 1,5", "already a row for valu"),
        ("targets/costs.txt", "export 1,5", "export needs cycles for each of gfx11, gfx12"),
        ("targets/descriptor.txt", "ieee_mode 48 23 1", "already a row for ieee_mode"),
        ("targets/operations.txt", "gap III commutative zz - abs(a - b)", "gap has the trait commutative"),
        ("targets/operations.txt", "gap III commutes z - abs(a - b)", "gap widens by z, but"),
        ("targets/operations.txt", "gap III commutes zu - abs(a - b)", "gap widens by zu, but"),
        ("targets/operations.txt", "gap III commutes zz abs(a - b)", "gap has abs(a for its known bits"),
        ("intrinsics/amdgcn.txt", "amdgcn.fmed3 vector pure @f", "already a row for amdgcn.fmed3"),
        ("intrinsics/amdgcn.txt", "ctpop vector pure @f", "ctpop repeats one in intrinsics/llvm.txt"),
    ],
)
def test_a_wrong_row_is_named(copy, table, row, message):
    line = append(copy / table, row)
    result = compile_in(copy, "gfx1100", "-filetype=obj")
    assert result.returncode == 1
    assert result.stderr.startswith(f"{table}:{line}: error: ") and message in result.stderr


@pytest.mark.parametrize(
    ("meaning", "message"), [("abs(a - b", "no Python expression"), ("x - y", "'x' is not defined")]
)
def test_a_wrong_meaning_is_named(copy, meaning, message):
    line = append(copy / "targets/operations.txt", f"gap III commutes zz - {meaning}")
    (copy / "gap.rules").write_text("same: (gap:i32 x 0) => x\n")
    command = [sys.executable, "-m", "dagisel", "rules", "--verify", "gap.rules"]
    result = subprocess.run(command, cwd=copy, capture_output=True, text=True)
    assert f"targets/operations.txt:{line}: error: " in result.stderr and message in result.stderr


def test_an_instruction_without_an_opcode_for_each_generation_is_named(copy):
    path = copy / "targets/instructions.txt"
    path.write_text(re.sub(r"(?m)^s_endpgm .*\n", "", path.read_text()))
    line = append(path, "s_endpgm SOPP - - ends 0x30")
    assert compile_in(copy).stderr.startswith(f"targets/instructions.txt:{line}: error: the row for s_endpgm")


def test_a_chip_is_one_row(copy):
    append(copy / "targets/chips.txt", "gfx1202 12 0x5f 1536 24 @gfx12")
    added, known = compile_in(copy, "gfx1202").stdout, compile_in(copy, "gfx1200").stdout
    assert "s_endpgm" in added and added.replace("gfx1202", "gfx1200") == known


def test_a_generation_finds_its_column_by_name(copy):
    before = compile_in(copy).stdout
    path = copy / "targets/instructions.txt"
    rows = [line.split() for line in path.read_text().splitlines() if line and line[0] != "#"]
    swapped = [["/".join(word.split("/")[::-1]) for word in (*row[:5], row[6], row[5])] for row in rows]
    path.write_text("".join(" ".join(row) + "\n" for row in swapped))
    assert "s_waitcnt" in before and compile_in(copy).stdout == before
