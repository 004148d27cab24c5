"""The assembly names its blocks, and marks loops, spills and reloads."""

import re

from oracles import CORPUS

import dagisel

NEST = """define amdgpu_kernel void @k(ptr addrspace(1) %out, i32 %n) {
entry:
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  br label %outer
outer:
  %i = phi i32 [ 0, %entry ], [ %i1, %latch ]
  br label %inner
inner:
  %j = phi i32 [ 0, %outer ], [ %j1, %inner ]
  store volatile i32 %j, ptr addrspace(1) %out
  %j1 = add i32 %j, 1
  %more = icmp ult i32 %j1, %n
  br i1 %more, label %inner, label %latch
latch:
  %i1 = add i32 %i, 1
  %again = icmp ult i32 %i1, %id
  br i1 %again, label %outer, label %"after
s_nop 0"
"after
s_nop 0":
  store i32 %i1, ptr addrspace(1) %out
  ret void
}"""


def test_blocks_and_loops():
    asm = dagisel.compile(NEST, "gfx1100").asm
    assert re.search(r"(?s)\.LBB\w+: +; %outer, loop header, depth 1\n.*; %inner, loop header, depth 2\n", asm)
    assert "; %latch, in a loop, depth 1\n" in asm and '; %"after' in asm and "\ns_nop" not in asm


def test_spills_and_reloads():
    asm = dagisel.compile((CORPUS / "clang/ray_spheres/gfx1100.ll").read_text(), max_vgprs=12, max_sgprs=24).asm
    for name, comment in [("scratch_store", "spill"), ("scratch_load", "reload")]:
        lines = re.findall(rf"\t{name}.*", asm)
        assert lines and all(line.endswith(f"; {comment}") for line in lines)
