"""Debug locations reach the assembly."""

import re

from llc_code import assemble

import dagisel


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
