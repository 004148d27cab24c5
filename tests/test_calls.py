"""Our functions and llc's call each other, through registers, the stack and pointers."""

import numpy as np
import pytest
from llc_code import link, llc_object
from oracles import CHIPS

import dagisel
from dagisel.check.checker import check_code
from dagisel.sim.launch import Buffer, Case, Output
from dagisel.sim.run import run_case

CALLER = """
declare <40 x i32> @spread(i32, i32 inreg, <36 x i32>, ptr addrspace(5) byval([3 x i32]))
declare i32 @triangle(i32)
declare i32 @on_stack(i32)
define amdgpu_kernel void @k(ptr addrspace(1) %out) "amdgpu-flat-work-group-size"="1,64" {
  %cells = alloca [3 x i32], addrspace(5)
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  store <3 x i32> <i32 100, i32 200, i32 300>, ptr addrspace(5) %cells, align 4
  %many = insertelement <36 x i32> zeroinitializer, i32 %id, i32 35
  %wide = call <40 x i32> @spread(i32 %id, i32 inreg 7, <36 x i32> %many, ptr addrspace(5) byval([3 x i32]) %cells)
  %first = extractelement <40 x i32> %wide, i32 39
  %odd = trunc i32 %id to i1
  %callee = select i1 %odd, ptr @triangle, ptr @on_stack
  %small = and i32 %id, 7
  %second = call i32 %callee(i32 %small)
  %sum = add i32 %first, %second
  %at = getelementptr i32, ptr addrspace(1) %out, i32 %id
  store i32 %sum, ptr addrspace(1) %at
  ret void
}"""
CALLEES = """
define <40 x i32> @spread(i32 %x, i32 inreg %n, <36 x i32> %many, ptr addrspace(5) byval([3 x i32]) %cells) #0 {
  %last = extractelement <36 x i32> %many, i32 35
  %p = getelementptr i32, ptr addrspace(5) %cells, i32 2
  %cell = load i32, ptr addrspace(5) %p
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %a = mul i32 %x, %n
  %b = add i32 %a, %last
  %c = add i32 %b, %cell
  %d = add i32 %c, %id
  %r = insertelement <40 x i32> zeroinitializer, i32 %d, i32 39
  ret <40 x i32> %r
}
define i32 @triangle(i32 %n) #0 {
entry:
  %done = icmp eq i32 %n, 0
  br i1 %done, label %end, label %more
more:
  %less = sub i32 %n, 1
  %rest = tail call i32 @triangle(i32 %less)
  %sum = add i32 %rest, %n
  br label %end
end:
  %r = phi i32 [ 0, %entry ], [ %sum, %more ]
  ret i32 %r
}
define i32 @on_stack(i32 %n) #0 {
  %count = add i32 %n, 1
  %cells = alloca i32, i32 %count, addrspace(5)
  %last = getelementptr i32, ptr addrspace(5) %cells, i32 %n
  store volatile i32 1000, ptr addrspace(5) %last
  %below = call i32 @triangle(i32 %n)
  %kept = load volatile i32, ptr addrspace(5) %last
  %r = add i32 %kept, %below
  ret i32 %r
}
attributes #0 = { "amdgpu-flat-work-group-size"="1,64" }"""
COMPILERS = {"dagisel": lambda ir, chip: dagisel.compile(ir, chip, verify=True).object, "llc": llc_object}


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(("caller", "callee"), [("dagisel", "dagisel"), ("dagisel", "llc"), ("llc", "dagisel")])
def test_calls_between_objects(caller, callee, chip):
    hsaco = link(COMPILERS[caller](CALLER, chip), COMPILERS[callee](CALLEES, chip))
    case = Case("k", (1, 1, 1), (48, 1, 1), [Buffer("out")], {"out": np.zeros(48, np.int32)}, {"out": Output()})
    got = run_case(case, hsaco, withhold=True).buffers["out"].view(np.int32)
    assert list(got) == [9 * at + 300 + (at & 7) * ((at & 7) + 1) // 2 + 1000 * (at % 2 == 0) for at in range(48)]
    assert [str(finding) for finding in check_code(hsaco) if finding.is_error] == []


def test_recursive_musttail_is_refused():
    ir = "define void @f() {\n musttail call void @g()\n ret void\n}\ndefine void @g() {\n call void @f()\n ret void\n}"
    with pytest.raises(dagisel.CompileError, match=r":2: .*recursive musttail"):
        dagisel.compile(ir, "gfx1100")
