"""A load absorbs only the shifts that really extend it."""

import pytest
from lane_kernel import run
from oracles import CHIPS

pytestmark = pytest.mark.parametrize("chip", CHIPS)


def test_an_argument_is_not_taken_for_a_constant_shift(chip):
    """The amount arrives in s24, and shifts by 24 would make the load a signed one."""
    function = f"""
      define internal i32 @f({"i32 inreg, " * 12}i32 inreg %amount, ptr addrspace(1) %own) noinline {{
        %byte = load i8, ptr addrspace(1) %own
        %wide = zext i8 %byte to i32
        %raised = shl i32 %wide, %amount
        %lowered = ashr i32 %raised, %amount
        ret i32 %lowered
      }}"""
    body = f"%result = call i32 @f({'i32 inreg 0, ' * 12}i32 inreg %n, ptr addrspace(1) %own)"
    assert run(chip, body, 200, n=1, before=function) == [200] * 32
