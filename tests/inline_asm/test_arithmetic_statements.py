"""A statement that is one instruction of vector arithmetic is scheduled as such."""

import pytest
from lane_kernel import KERNEL, LANE, run
from oracles import CHIPS

from dagisel.testing import instructions

pytestmark = pytest.mark.parametrize("chip", CHIPS)


def two_loads(text, constraints):
    return f"""%a = call i32 asm sideeffect "{text}", "{constraints}"(i32 %x)
      %other = getelementptr i32, ptr addrspace(1) %data, i32 %n
      %near = getelementptr i32, ptr addrspace(1) %other, i32 %lane
      %y = load i32, ptr addrspace(1) %near
      %b = call i32 asm sideeffect "v_bfrev_b32 $0, $1", "=v,v"(i32 %n)
      %sum = add i32 %a, %y
      %result = add i32 %sum, %b"""


def order(chip, body):
    names = [line.split()[0].removesuffix("_e32") for line in instructions(KERNEL.format(body=body), chip)]
    return [name for name in names if name.startswith(("global_load", "v_not", "v_bfrev"))]


def test_loads_pass_it_and_other_statements_do_not(chip):
    body = two_loads("V_NOT_B32 $0, $1;", "=v,v")
    assert order(chip, body) == ["global_load_b32", "global_load_b32", "v_not_b32", "v_bfrev_b32"]
    assert run(chip, body) == (~LANE + LANE).tolist()


@pytest.mark.parametrize(
    ("text", "constraints"),
    [
        ("v_not_b32 $0, $1", "=v,v,~{memory}"),
        ("v_not_b32 $0, $1", "=v,v,~{v9}"),
        ("v_not_b32 $0, $1\\0As_nop 0", "=v,v"),
    ],
)
def test_any_other_statement_keeps_its_place(text, constraints, chip):
    assert order(chip, two_loads(text, constraints))[:3] == ["global_load_b32", "v_not_b32", "global_load_b32"]
