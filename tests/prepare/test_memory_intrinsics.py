"""The expansions of memset and its kin."""

import pytest
from lane_kernel import run
from oracles import CHIPS

pytestmark = pytest.mark.parametrize("chip", CHIPS)


@pytest.mark.parametrize("length", ["200", "%length"])
def test_a_narrow_length_is_unsigned(length, chip):
    body = f"""
      %bytes = alloca [400 x i8], align 4, addrspace(5)
      %middle = getelementptr i8, ptr addrspace(5) %bytes, i32 150
      %last = getelementptr i8, ptr addrspace(5) %middle, i32 199
      store volatile i8 0, ptr addrspace(5) %last
      %length = trunc i32 %n to i8
      call void @llvm.memset(ptr addrspace(5) %middle, i8 7, i8 {length}, i1 false)
      %byte = load volatile i8, ptr addrspace(5) %last
      %result = zext i8 %byte to i32
    """
    assert run(chip, body, n=200) == [7] * 32
