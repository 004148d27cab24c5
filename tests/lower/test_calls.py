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
PAIRS = [("dagisel", "dagisel"), ("dagisel", "llc"), ("llc", "dagisel")]


def run(*objects):
    hsaco = link(*objects)
    assert [str(finding) for finding in check_code(hsaco) if finding.is_error] == []
    case = Case("k", (1, 1, 1), (48, 1, 1), [Buffer("out")], {"out": np.zeros(48, np.int32)}, {"out": Output()})
    return run_case(case, hsaco, withhold=True).buffers["out"].tolist()


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(("caller", "callee"), PAIRS)
def test_calls_between_objects(caller, callee, chip):
    got = run(COMPILERS[caller](CALLER, chip), COMPILERS[callee](CALLEES, chip))
    assert got == [9 * at + 300 + (at & 7) * ((at & 7) + 1) // 2 + 1000 * (at % 2 == 0) for at in range(48)]


def kernel(body, declarations=""):
    """Stores each lane's %result, which the body makes from its %id.

    llc only guesses how many registers an external function needs, so the kernel claims enough.
    """
    return f"""{declarations}
define amdgpu_kernel void @k(ptr addrspace(1) %out) {{
  call void asm sideeffect "", "~{{v150}},~{{s100}}"()
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  {body}
  %at = getelementptr i32, ptr addrspace(1) %out, i32 %id
  store i32 %result, ptr addrspace(1) %at
  ret void
}}"""


def countdown(name, other):
    """Each round has a frame, so that two hundred of them would overflow the stack."""
    return f"""
declare i32 @{other}(i32 inreg, i32)
define i32 @{name}(i32 inreg %n, i32 %sum) {{
  %cells = alloca [64 x i32], addrspace(5)
  store volatile i32 %n, ptr addrspace(5) %cells
  %done = icmp eq i32 %n, 0
  br i1 %done, label %end, label %more
more:
  %less = sub i32 %n, 1
  %next = add i32 %sum, %n
  %r = musttail call i32 @{other}(i32 inreg %less, i32 %next)
  ret i32 %r
end:
  ret i32 %sum
}}"""


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_recursive_tail_calls_take_no_stack(first, second, chip):
    start = kernel("%result = call i32 @ping(i32 inreg 200, i32 %id)", "declare i32 @ping(i32 inreg, i32)")
    ping, pong = COMPILERS[first](countdown("ping", "pong"), chip), COMPILERS[second](countdown("pong", "ping"), chip)
    assert run(COMPILERS[second](start, chip), ping, pong) == [20100 + at for at in range(48)]


SIGNATURE = "(<31 x i32> %pad, i32 %a, i32 %b, ptr addrspace(5) byval(i32) %c, ptr addrspace(5) byval(i32) %d)"
WEIGH = f"""
define <40 x i32> @weigh{SIGNATURE} {{
  %x = load i32, ptr addrspace(5) %c
  %y = load i32, ptr addrspace(5) %d
  %1 = mul i32 %b, 100
  %2 = mul i32 %x, 1000
  %3 = mul i32 %y, 10000
  %4 = add i32 %a, %1
  %5 = add i32 %2, %3
  %6 = add i32 %4, %5
  %r = insertelement <40 x i32> zeroinitializer, i32 %6, i32 39
  ret <40 x i32> %r
}}
define void @idle() {{
  ret void
}}"""
WITH_STACK_ARGUMENTS = kernel(
    f"""%c = alloca i32, addrspace(5)
  %d = alloca i32, addrspace(5)
  store i32 3, ptr addrspace(5) %c
  store i32 4, ptr addrspace(5) %d
  %a = add i32 1, 1
  %b = add i32 %id, 0
  %pad = freeze <31 x i32> zeroinitializer
  %wide = call <40 x i32> @swap{SIGNATURE}
  %result = extractelement <40 x i32> %wide, i32 39""",
    f"declare <40 x i32> @swap{SIGNATURE}",
)
BEFORE_THE_JUMP = {
    "nothing": "",
    "a call": "call void @idle()",
    "a dynamic alloca": "%room = alloca i32, i32 %b, addrspace(5)\n store volatile i32 0, ptr addrspace(5) %room",
    "a large frame": """%room = alloca [2000 x i32], addrspace(5)
        store volatile i32 0, ptr addrspace(5) %room
        call void asm sideeffect "v_mov_b32 v40, 0", "~{v40},~{s40},~{s34}"()""",
}


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("before", BEFORE_THE_JUMP)
def test_a_tail_call_swaps_its_stack_arguments_and_hands_on_its_result_pointer(before, chip):
    swapped = SIGNATURE.replace("%a, i32 %b", "%b, i32 %a")
    swapped = swapped.replace("%c, ptr addrspace(5) byval(i32) %d", "%d, ptr addrspace(5) byval(i32) %c")
    swap = f"""
declare void @idle()
declare <40 x i32> @weigh{SIGNATURE}
define <40 x i32> @swap{SIGNATURE} {{
  {BEFORE_THE_JUMP[before]}
  %r = musttail call <40 x i32> @weigh{swapped}
  ret <40 x i32> %r
}}"""
    ours = dagisel.compile(swap, chip, verify=True)
    assert ours.asm.count("s_swappc") == (before == "a call")
    got = run(llc_object(WITH_STACK_ARGUMENTS, chip), ours.object, llc_object(WEIGH, chip))
    assert got == [34200 + at for at in range(48)]


def test_a_recursive_musttail_call_by_some_lanes_is_refused():
    ir = countdown("f", "f").replace("declare", ";").replace(" inreg", "")
    with pytest.raises(dagisel.CompileError, match=r":11: .*recursive musttail.*all lanes"):
        dagisel.compile(ir, "gfx1100")


FORWARD = """
declare zeroext i8 @narrow(i32)
declare i8 @loose(i32)
define zeroext i8 @f(i32 inreg %uniform, i32 %divergent, ptr inreg %one, ptr %many) {ATTRIBUTES} {{
entry:
  %go = icmp ne i32 {TEST}, 0
  br i1 %go, label %call, label %end
call:
  %r = {CALL}(i32 %divergent)
  {AFTER}
  br label %end
end:
  %result = phi i8 [ 0, %entry ], [ %r, %call ]
  ret i8 %result
}}"""


@pytest.mark.parametrize(
    ("change", "jumps"),
    [
        ({}, True),
        ({"CALL": "tail call zeroext i8 %one"}, True),
        ({"CALL": "tail call zeroext i8 %many"}, False),
        ({"CALL": "call zeroext i8 @narrow"}, False),
        ({"CALL": "notail call zeroext i8 @narrow"}, False),
        ({"CALL": "tail call i8 @loose"}, False),
        ({"TEST": "%divergent"}, False),
        ({"AFTER": "store i8 %r, ptr %many"}, False),
        ({"ATTRIBUTES": '"disable-tail-calls"="true"'}, False),
    ],
    ids=str,
)
def test_which_calls_become_jumps(change, jumps):
    parts = {"ATTRIBUTES": "", "TEST": "%uniform", "CALL": "tail call zeroext i8 @narrow", "AFTER": ""}
    asm = dagisel.compile(FORWARD.format(**parts | change), "gfx1100", verify=True).asm
    assert ("s_swappc" not in asm) == jumps


LAST_OF_MANY = """
define i32 @last(<40 x i32> %many) {
  %r = extractelement <40 x i32> %many, i32 39
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %sum = add i32 %r, %id
  ret i32 %sum
}"""
GROWS = """
declare i32 @last(<40 x i32>)
define i32 @grow(i32 %x) {
  %cell = alloca i32, addrspace(5)
  store volatile i32 5, ptr addrspace(5) %cell
  call void asm sideeffect "v_mov_b32 v40, 0", "~{v40}"()
  %five = load volatile i32, ptr addrspace(5) %cell
  %y = mul i32 %x, %five
  %many = insertelement <40 x i32> splat (i32 7), i32 %y, i32 39
  %r = tail call i32 @last(<40 x i32> %many)
  ret i32 %r
}"""


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("other", COMPILERS)
def test_a_tail_call_may_need_more_stack_than_its_caller_was_given(other, chip):
    start = kernel("%result = call i32 @grow(i32 %id)", "declare i32 @grow(i32)")
    ours = dagisel.compile(GROWS, chip, verify=True)
    assert "s_swappc" not in ours.asm
    got = run(COMPILERS[other](start, chip), ours.object, COMPILERS[other](LAST_OF_MANY, chip))
    assert got == [6 * at for at in range(48)]
