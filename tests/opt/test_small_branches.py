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


def two_tests(first_holds, second_holds, work="%y = sub nuw i32 %x, 8"):
    """Lanes reach %both if each test comes out as named."""
    first, second = ["label %second", "label %join"], ["label %both", "label %join"]
    return f"""%large = icmp {"uge" if first_holds else "ult"} i32 %x, 8
      br i1 %large, {", ".join(first[:: 1 if first_holds else -1])}
    second:
      {work}
      %small = icmp {"ult" if second_holds else "uge"} i32 %y, 9
      br i1 %small, {", ".join(second[:: 1 if second_holds else -1])}
    both:
      %address = getelementptr i32, ptr addrspace(1) %data, i32 %y
      %loaded = load i32, ptr addrspace(1) %address
      br label %join
    join:
      %result = phi i32 [ 77, %entry ], [ %y, %second ], [ %loaded, %both ]"""


@pytest.mark.parametrize("second_holds", [True, False])
@pytest.mark.parametrize("first_holds", [True, False])
def test_two_tests_become_one_branch(first_holds, second_holds, chip):
    body, xs = two_tests(first_holds, second_holds), list(range(32))[::-1]
    assert run(chip, body, xs) == [77 if x < 8 else xs[x - 8] if x < 17 else x - 8 for x in xs]
    assert count(chip, body, "v_cndmask") == 1 and count(chip, body, "v_cndmask", disable="if-convert") == 0


def test_a_second_test_of_a_load_keeps_its_branch(chip):
    body = two_tests(True, True, "%y = load volatile i32, ptr addrspace(1) %own")
    assert count(chip, body, "") == count(chip, body, "", disable="if-convert")
