"""Which branches become selects."""

import pytest
from lane_kernel import count, run
from oracles import CHIPS

pytestmark = pytest.mark.parametrize("chip", CHIPS)


def triangle(work, tested="%x"):
    return f"""%odd = trunc i32 {tested} to i1
      br i1 %odd, label %then, label %join
    then:
      {work}
      br label %join
    join:
      %result = phi i32 [ %x, %entry ], [ %y, %then ]"""


def chain(length):
    steps = [f"%y{at + 1} = {('xor', 'add')[at % 2]} i32 %y{at}, %lane" for at in range(length)]
    return "\n".join(["%y0 = add i32 %x, 1", *steps, f"%y = add i32 %y{length}, 1"])


def test_nested_branches_become_selects(chip):
    body = """%small = icmp ult i32 %x, 20
      br i1 %small, label %inner, label %other
    inner:
      %odd = trunc i32 %x to i1
      br i1 %odd, label %then, label %join
    then:
      %shifted = shl nuw i32 %x, 27
      br label %join
    other:
      %less = sub nuw i32 %x, 20
      br label %join
    join:
      %result = phi i32 [ %shifted, %then ], [ %less, %other ], [ 7, %inner ]"""
    assert run(chip, body) == [x - 20 if x >= 20 else x << 27 if x % 2 else 7 for x in range(32)]
    assert count(chip, body, "v_cndmask") == 2 and count(chip, body, "v_cndmask", disable="if-convert") == 0


@pytest.mark.parametrize(
    ("work", "tested", "is_converted"),
    [
        (chain(12), "%x", True),
        (chain(12), "%n", False),
        (chain(40), "%x", False),
        ("%y = udiv i32 %x, %n", "%x", False),
        ("%y = load i32, ptr addrspace(1) %data", "%x", False),
        ("%y = call i32 @llvm.amdgcn.readfirstlane(i32 %x)", "%x", False),
        ("fence release\n%y = add i32 %x, 1", "%x", False),
        ("call void @llvm.amdgcn.s.barrier()\n%y = add i32 %x, 1", "%n", False),
    ],
    ids=["short", "uniform", "long", "division", "load", "lanes", "fence", "barrier"],
)
def test_only_cheap_work_without_effects_is_done_for_every_lane(work, tested, is_converted, chip):
    body = triangle(work, tested)
    branching = count(chip, body, "s_cbranch", disable="skips")
    assert (branching == 0) == is_converted
