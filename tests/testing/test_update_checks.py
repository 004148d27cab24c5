"""`dagisel update-checks` writes checks that pass, that notice a change, and that stay put."""

import shutil

import pytest
from oracles import ROOT

from dagisel.cli.main import main
from dagisel.testing import check_file

TEST = """; RUN: llc -mtriple=amdgcn -mcpu=tonga < %s | FileCheck -check-prefixes=ALL,VI %s
; RUN: llc -mtriple=amdgcn -mcpu=gfx1100 < %s | FileCheck -check-prefixes=ALL,GFX11 %s
; RUN: llc -mtriple=amdgcn -mcpu=gfx1200 < %s | FileCheck -check-prefixes=ALL,GFX12 %s
; A remark.
define amdgpu_ps float @add(float %x,
                            float %y) {
; VI-LABEL: add:
; GFX11-LABEL: add:
; GFX11-NEXT: stale
  %sum = fadd float %x, %y
  ret float %sum
}

define amdgpu_ps void @volatile_add(ptr addrspace(1) %p) {
  store volatile i32 1, ptr addrspace(1) %p
  ret void
}
"""


def update(path):
    assert main(["update-checks", str(path)]) == 0
    text = path.read_bytes()
    check_file(path)
    assert main(["update-checks", str(path)]) == 0 and path.read_bytes() == text
    return text.decode()


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_chips_share_a_prefix_where_they_agree(tmp_path, capsys, newline):
    path = tmp_path / "t.ll"
    path.write_text(TEST, newline=newline)
    text = update(path)
    assert "t.ll:1: skipped: dagisel has no chip tonga" in capsys.readouterr().err
    assert text.count("\n") == text.count(newline) and "; A remark." in text and "; VI-LABEL: add:" in text
    assert "; ALL-NEXT: v_add_f32" in text and "stale" not in text and "GFX11-NEXT: v_add_f32" not in text
    assert "; GFX11-LABEL: volatile_add:" in text and "; GFX12-LABEL: volatile_add:" in text
    path.write_bytes(text.replace("fadd", "fmul").encode())
    with pytest.raises(AssertionError, match="v_add_f32"):
        check_file(path)


def test_lines_that_differ_need_their_own_prefixes(tmp_path, capsys):
    path = tmp_path / "t.ll"
    path.write_text(before := TEST.replace(",GFX12", ""))
    assert main(["update-checks", str(path)]) == 1 and path.read_text() == before
    assert "t.ll:3: error: this RUN line's code for @volatile_add differs" in capsys.readouterr().err


def test_machine_ir(tmp_path):
    text = update(tmp_path / shutil.copy(ROOT / "tests/mir/test_pair.mir", tmp_path))
    assert "; CHECK-LABEL: kernel @k" in text and "; WAVE64-NEXT: v4 = v_mul_f32 v0, v1\n" in text


def test_the_views_and_machine_ir_from_llvm_ir(tmp_path):
    path = tmp_path / "t.ll"
    path.write_text(
        "; RUN: dagisel explain -mcpu=gfx1100 %s %sum | FileCheck --check-prefix=WHY %s\n"
        "; RUN: dagisel dag -mcpu=gfx1100 %s --format text | FileCheck --check-prefix=DAG %s\n"
        "; RUN: llc -mcpu=gfx1100 %s -stop-after=select | FileCheck %s\n" + (ROOT / "examples/tutorial.ll").read_text()
    )
    text = update(path)
    assert "; WHY: %sum is divergent" in text and "; DAG-NEXT: %entry:" in text and str(tmp_path) not in text
