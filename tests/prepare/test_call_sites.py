"""An attribute that says how an argument is passed may stand on the call, on the callee, or on both."""

import pytest
from lane_results import LANES, kernel, results, run
from llc_code import link, llc_object
from oracles import CHIPS

import dagisel

BYTE = "%wide = mul i32 %id, 77\n%x = trunc i32 %wide to i8\n"
CELL = "%x = alloca i32, addrspace(5)\nstore i32 %id, ptr addrspace(5) %x\n"
OVERWRITE = "%r = load i32, ptr addrspace(5) %x\nstore volatile i32 1000, ptr addrspace(5) %x"
# For each attribute: the argument's type, how the caller makes it, the callee's body, and what a lane must get.
KINDS = {
    "zeroext": ("i8", BYTE, "%r = zext i8 %x to i32", lambda lane: lane * 77 % 256),
    "signext": ("i8", BYTE, "%r = sext i8 %x to i32", lambda lane: (lane * 77 + 128) % 256 - 128),
    "inreg": ("i32", "%x = add i32 5, 6\n", "%r = add i32 %x, 1", lambda lane: 12),
    "byval(i32)": ("ptr addrspace(5)", CELL, OVERWRITE, lambda lane: 2 * lane),
}


def caller(attribute, on_call, callee="f"):
    type, make, _, _ = KINDS[attribute]
    after = "load i32, ptr addrspace(5) %x" if "byval" in attribute else "add i32 0, 0"
    call = f"%r = call i32 @{callee}({type} {on_call} %x)"
    return kernel(f"{make}{call}\n%after = {after}\n%result = add i32 %r, %after")


def callee(attribute, on_callee):
    type, _, body, _ = KINDS[attribute]
    return f"define i32 @f({type} {on_callee} %x) {{\n{body}\nret i32 %r\n}}\n"


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("place", ["call", "callee", "aliased callee"])
@pytest.mark.parametrize("attribute", KINDS)
def test_one_side_is_enough(attribute, place, chip):
    on_call, on_callee = (attribute, "") if place == "call" else ("", attribute)
    ir = f"@g = internal alias i32 ({KINDS[attribute][0]}), ptr @f\n" + callee(attribute, on_callee)
    ir += caller(attribute, on_call, "g" if "alias" in place else "f")
    assert results(ir, chip) == [KINDS[attribute][3](lane) for lane in LANES]


@pytest.mark.parametrize("attribute", KINDS)
def test_a_declaration_is_enough(attribute):
    ours = dagisel.compile(f"declare i32 @f({KINDS[attribute][0]} {attribute})" + caller(attribute, ""), CHIPS[0])
    theirs = llc_object(callee(attribute, attribute), CHIPS[0])
    assert run(link(ours.object, theirs)) == [KINDS[attribute][3](lane) for lane in LANES]


def test_a_tail_call_extends_a_result_that_its_callee_does_not():
    ours = """
define internal i8 @inner(i32 %x) {
  %r = trunc i32 %x to i8
  ret i8 %r
}
define zeroext i8 @outer(i32 %x) {
  %r = tail call zeroext i8 @inner(i32 %x)
  ret i8 %r
}"""
    body = "%wide = mul i32 %id, 77\n%r = call zeroext i8 @outer(i32 %wide)\n%result = zext i8 %r to i32"
    theirs = "declare zeroext i8 @outer(i32)" + kernel('call void asm sideeffect "", "~{v150},~{s100}"()\n' + body)
    hsaco = link(llc_object(theirs, CHIPS[0]), dagisel.compile(ours, CHIPS[0]).object)
    assert run(hsaco) == [lane * 77 % 256 for lane in LANES]
