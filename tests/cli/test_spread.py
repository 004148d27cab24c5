"""`compile -j` gives one module's functions to several processes, and writes the same bytes."""

import os
import sys

import pytest
import shapes

from dagisel.cli import compile as compile_command
from dagisel.cli import spread
from dagisel.cli.main import main

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="has no fork")

CALLS = """
@table = addrspace(1) global [4 x i32] zeroinitializer
@shared = addrspace(3) global [64 x i32] poison
define internal i32 @leaf(i32 %a) !dbg !4 {
  %p = getelementptr i32, ptr addrspace(1) @table, i32 %a, !dbg !6
  %v = load i32, ptr addrspace(1) %p, !dbg !7
  ret i32 %v
}
define internal i32 @middle(i32 %a) {
  %b = call i32 @leaf(i32 %a)
  %c = add i32 %a, %b
  ret i32 %c
}
define internal i32 @other(i32 %a) {
  %p = getelementptr i32, ptr addrspace(3) @shared, i32 %a
  %v = load i32, ptr addrspace(3) %p
  ret i32 %v
}
define amdgpu_kernel void @one(ptr addrspace(1) %p, i32 %a) {
  %v = call i32 @middle(i32 %a)
  store i32 %v, ptr addrspace(1) %p
  ret void
}
define amdgpu_kernel void @two(ptr addrspace(1) %p, i32 %a) {
  %v = call i32 @other(i32 %a)
  store i32 %v, ptr addrspace(1) %p
  ret void
}
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: LineTablesOnly)
!1 = !DIFile(filename: "k.c", directory: "")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = !DISubroutineType(types: !{})
!4 = distinct !DISubprogram(name: "leaf", file: !1, line: 1, type: !3, spFlags: DISPFlagDefinition, unit: !0)
!5 = distinct !DISubprogram(name: "inlined", file: !1, line: 8, type: !3, spFlags: DISPFlagDefinition, unit: !0)
!6 = !DILocation(line: 2, scope: !4)
!7 = !DILocation(line: 9, scope: !5, inlinedAt: !6)
"""
LOOPS_AND_SPILLS = shapes.nested_loops(3) + shapes.many_live_values(300).replace("@kernel", "@spills")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Compiles, and returns the status, the output, the messages and how many functions came from forks."""
    monkeypatch.setattr(compile_command, "_WORTH_A_FORK", 0)
    unpacked, unpack = [], spread._unpacked
    monkeypatch.setattr(spread, "_unpacked", lambda *packed: unpacked.append(1) or unpack(*packed))

    def run(ir, *words):
        source, output = tmp_path / "in.ll", tmp_path / "out"
        source.write_text(ir)
        output.write_bytes(b"")
        status = main(["compile", str(source), "-mcpu=gfx1200", "-o", str(output), *words])
        return status, output.read_bytes(), capsys.readouterr().err, len(unpacked)

    return run


@pytest.mark.parametrize("filetype", ["asm", "hsaco"])
@pytest.mark.parametrize("ir", [CALLS, LOOPS_AND_SPILLS], ids=["calls", "loops"])
def test_the_same_bytes(run, ir, filetype):
    words = [f"-filetype={filetype}", "--max-vgprs=48"]
    alone = run(ir, *words)[1]
    assert run(ir, *words, "-j2") == (0, alone, "", ir.count("define "))


def test_the_first_fault_is_reported(run):
    bad = "define fp128 @bad{}(fp128 %a) {{\n%b = fadd fp128 %a, %a\nret fp128 %b\n}}\n"
    ir = shapes.many_functions(10) + bad.format(1) + bad.format(2)
    status, _, message, _ = run(ir)
    assert status == 1 and "@bad1" in message and run(ir, "-j2") == (1, b"", message, 2)


def test_the_command_does_the_work_of_a_fork_that_dies(run, monkeypatch):
    alone = run(CALLS)
    monkeypatch.setattr(spread, "finish", lambda *_: os._exit(1))
    assert run(CALLS, "-j2") == alone
