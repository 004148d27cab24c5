"""Facts about the code for small pieces of IR."""

import re
import runpy

import pytest
from llc_code import assemble
from oracles import CHIPS, ROOT, corpus_cases

import dagisel
from dagisel.sim.launch import load_case

MUTATE = runpy.run_path(str(ROOT / "tools/mutate.py"))


def test_debug_locations_become_loc_lines():
    ir = """
define amdgpu_kernel void @k(ptr addrspace(1) %p) !dbg !3 {
  store i32 1, ptr addrspace(1) %p, !dbg !4
  ret void
}
!llvm.dbg.cu = !{!1}
!llvm.module.flags = !{!0}
!0 = !{i32 2, !"Debug Info Version", i32 3}
!1 = distinct !DICompileUnit(language: DW_LANG_C, file: !2, emissionKind: LineTablesOnly)
!2 = !DIFile(filename: "k.c", directory: "src")
!3 = distinct !DISubprogram(name: "k", file: !2, line: 1, unit: !1, spFlags: DISPFlagDefinition)
!4 = !DILocation(line: 7, column: 3, scope: !3)
"""
    asm = dagisel.compile(ir, "gfx1100").asm
    assert re.search(r'\.file\s+1 "src/k.c"', asm)
    assert re.search(r"\.loc\s+1 7 3", asm)
    assert assemble(asm, "gfx1100")


@pytest.mark.parametrize("chip", CHIPS)
def test_each_symbol_keeps_its_own_address_in_every_branch(chip):
    ir = """
@a = internal addrspace(1) global i32 0
@b = internal addrspace(1) global i32 0
define amdgpu_kernel void @k(i1 %c) {
  br i1 %c, label %one, label %other
one:
  store i32 1, ptr addrspace(1) @a
  store i32 2, ptr addrspace(1) @b
  ret void
other:
  store i32 3, ptr addrspace(1) @a
  store i32 4, ptr addrspace(1) @b
  ret void
}"""
    asm = dagisel.compile(ir, chip).asm
    assert (asm.count("a@rel32@lo"), asm.count("b@rel32@lo")) == (2, 2)


@pytest.mark.parametrize(("folder", "chip"), corpus_cases("clang/nbody/", "clang/sgemm_tiled/"))
def test_every_wait_and_hazard_fix_is_one_that_the_checker_needs(folder, chip):
    case = load_case(folder)
    hsaco = dagisel.compile(case.ir_path(chip).read_bytes(), chip).hsaco
    verdicts = [verdict for _, verdict in MUTATE["judge"](case, hsaco, limit=12)]
    assert "missed" not in verdicts and verdicts.count("caught") >= 4
