"""Variadic functions, `byval` outside private memory, `invoke`, and what a callee can ask about its caller."""

import pytest
from lane_kernel import KERNEL, LANE, launch, run
from llc_code import link, llc_object
from oracles import CHIPS

import dagisel

pytestmark = pytest.mark.parametrize("chip", CHIPS)

# Each argument's type, its offset in llc's buffer, and how its %v becomes an i32.
PASSED = [
    ("i8", 0, "zext i8 %v to i32"),
    ("double", 4, "fptoui double %v to i32"),
    ("i16", 12, "zext i16 %v to i32"),
    ("<3 x i32>", 16, "extractelement <3 x i32> %v, i32 2"),
    ("{ i8, i32 }", 32, "extractvalue { i8, i32 } %v, 1"),
    ("[3 x i32]", 40, "extractvalue [3 x i32] %v, 2"),
    ("i32", 52, "add i32 %v, 0"),
]
CALLER = """%byte = trunc i32 %x to i8
  %real = uitofp i32 %n to double
  %three = insertelement <3 x i32> zeroinitializer, i32 %x, i32 2
  %copied = alloca [3 x i32], addrspace(5)
  store [3 x i32] [i32 1, i32 2, i32 9], ptr addrspace(5) %copied
  %many = call i32 (i32, ...) @sum(i32 1, i8 %byte, double %real, i16 3, <3 x i32> %three,
      { i8, i32 } { i8 1, i32 5 }, ptr addrspace(5) byval([3 x i32]) %copied, i32 %lane)
  %none = tail call i32 (i32, ...) @sum(i32 0)
  %result = add i32 %many, %none"""
READS = "".join(
    f"""%p{k} = getelementptr i8, ptr %first, i32 {offset}
  %v{k} = load {type}, ptr %p{k}, align 4
  %w{k} = {widen.replace("%v", f"%v{k}")}
  %t{k} = mul i32 %s{k}, 11
  %s{k + 1} = add i32 %t{k}, %w{k}
  """
    for k, (type, offset, widen) in enumerate(PASSED)
)
SUM = f"""define hidden i32 @sum(i32 %s0, ...) {{
  %list = alloca ptr, addrspace(5)
  %copy = alloca ptr, addrspace(5)
  %any = icmp ne i32 %s0, 0
  br i1 %any, label %read, label %none
none:
  ret i32 1000
read:
  call void @llvm.va_start(ptr addrspace(5) %list)
  call void @llvm.va_copy(ptr addrspace(5) %copy, ptr addrspace(5) %list)
  call void @llvm.va_end(ptr addrspace(5) %list)
  %first = load ptr, ptr addrspace(5) %copy
  {READS}
  ret i32 %s{len(PASSED)}
}}"""


@pytest.mark.parametrize("by_llc", ["", "caller", "callee"])
def test_variadic_arguments_lie_where_llc_has_them(chip, by_llc):
    modules = {"caller": "declare hidden i32 @sum(i32, ...)" + KERNEL.format(body=CALLER), "callee": SUM}
    objects = [
        llc_object(ir, chip) if name == by_llc else dagisel.compile(ir, chip, verify=True).object
        for name, ir in modules.items()
    ]
    expected = 1
    for term in (LANE, 6, 3, LANE, 5, 9, LANE):
        expected = expected * 11 + term
    assert launch(link(*objects), LANE, 6) == (expected + 1000).tolist()


def test_va_arg_steps_by_whole_dwords_through_an_indirect_call(chip):
    second = """@pointer = addrspace(1) global ptr @second
    define i32 @second(...) {
      %list = alloca ptr, addrspace(5)
      call void @llvm.va_start(ptr addrspace(5) %list)
      %a = va_arg ptr addrspace(5) %list, i8
      %b = va_arg ptr addrspace(5) %list, i32
      ret i32 %b
    }"""
    body = "%f = load ptr, ptr addrspace(1) @pointer\n%result = call i32 (...) %f(i8 1, i32 %x)"
    assert run(chip, body, before=second) == LANE.tolist()


@pytest.mark.parametrize("space", [0, 1])
def test_a_byval_argument_outside_private_memory_is_a_copy(chip, space):
    pointer = f"ptr addrspace({space})"
    callee = f"""define i32 @doubled({pointer} byval([1 x i32]) align 4 %p) {{
      %at = getelementptr [1 x i32], {pointer} %p, i32 0, i32 0
      %old = load volatile i32, {pointer} %at
      %new = shl i32 %old, 1
      store volatile i32 %new, {pointer} %p
      %r = load volatile i32, {pointer} %at
      ret i32 %r
    }}"""
    body = f"""%p = {"bitcast" if space else "addrspacecast"} ptr addrspace(1) %own to {pointer}
      %twice = call i32 @doubled({pointer} byval([1 x i32]) align 4 %p)
      %same = load volatile i32, ptr addrspace(1) %own
      %result = add i32 %twice, %same"""
    assert run(chip, body, before=callee) == (3 * LANE).tolist()


def test_an_invoke_is_a_call_that_returns(chip):
    ir = """declare i32 @personality(...)
    define i32 @next(i32 %x) { %r = add i32 %x, 1
      ret i32 %r }
    define i32 @guarded(i32 %x) personality ptr @personality {
    entry:
      %y = invoke i32 @next(i32 %x) to label %again unwind label %pad
    again:
      invoke void @llvm.donothing() to label %done unwind label %pad
    pad:
      %seen = phi i32 [ 1, %entry ], [ 2, %again ]
      %thrown = landingpad { ptr, i32 } cleanup catch ptr null filter [0 x ptr] zeroinitializer
      %caught = icmp eq i32 %seen, %x
      br i1 %caught, label %done, label %on
    on:
      resume { ptr, i32 } %thrown
    done:
      %r = phi i32 [ %y, %again ], [ %seen, %pad ]
      ret i32 %r
    }"""
    assert run(chip, "%result = call i32 @guarded(i32 %x)", before=ir) == (LANE + 1).tolist()


def test_a_callee_reads_the_number_that_the_ir_gives_its_kernel(chip):
    callee = "define i32 @f() { %r = call i32 @llvm.amdgcn.lds.kernel.id()\n ret i32 %r }"
    ir = callee + KERNEL.format(body="%result = call i32 @f()").replace("%n) {", "%n) !llvm.amdgcn.lds.kernel.id !0 {")
    assert launch(dagisel.compile(ir + "!0 = !{i32 42}", chip, verify=True).hsaco, LANE, 0) == [42] * len(LANE)


def test_the_stack_address_is_where_a_callees_frame_starts(chip):
    callee = """define ptr addrspace(5) @f() {
      %first = alloca i32, addrspace(5)
      ret ptr addrspace(5) %first
    }"""
    body = """%own.cell = alloca i32, addrspace(5)
      store volatile i32 0, ptr addrspace(5) %own.cell
      %top = call ptr addrspace(5) @llvm.stackaddress()
      %theirs = call ptr addrspace(5) @f()
      %same = icmp eq ptr addrspace(5) %top, %theirs
      %result = zext i1 %same to i32"""
    assert run(chip, body, before=callee) == [1] * len(LANE)
