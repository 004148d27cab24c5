"""Pointers that may meet keep their accesses in order."""

import pytest
from lane_kernel import run
from oracles import CHIPS

pytestmark = pytest.mark.parametrize("chip", CHIPS)


def test_a_flat_argument_may_point_at_an_lds_variable(chip):
    function = """
      @cells = addrspace(3) global [32 x i32] poison
      define internal i32 @f(ptr %flat, i32 %x) noinline {
        %local = addrspacecast ptr %flat to ptr addrspace(3)
        %named = getelementptr i32, ptr addrspace(3) @cells, i32 %x
        store i32 1, ptr addrspace(3) %named
        %passed = getelementptr i32, ptr addrspace(3) %local, i32 %x
        store i32 2, ptr addrspace(3) %passed
        %r = load i32, ptr addrspace(3) %named
        ret i32 %r
      }"""
    body = "%result = call i32 @f(ptr addrspacecast (ptr addrspace(3) @cells to ptr), i32 %x)"
    assert run(chip, body, before=function) == [2] * 32
