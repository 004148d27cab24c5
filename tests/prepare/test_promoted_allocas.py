"""An alloca that moves to registers behaves as memory would."""

import pytest
from lane_kernel import run
from oracles import CHIPS

pytestmark = pytest.mark.parametrize("chip", CHIPS)


@pytest.mark.parametrize(("whole", "lossy"), [("i8", "i1"), ("i8", "<4 x i1>"), ("i32", "{ i8, i16 }")], ids=str)
def test_a_variable_keeps_its_bits_whatever_else_reads_it(whole, lossy, chip):
    bits = int(whole[1:])
    body = f"""
      %cell = alloca i32, addrspace(5)
      %wide = zext i32 %x to i64
      %narrow = trunc i64 %wide to {whole}
      store {whole} %narrow, ptr addrspace(5) %cell
      %back = load {whole}, ptr addrspace(5) %cell
      %unused = load {lossy}, ptr addrspace(5) %cell
      %grown = zext {whole} %back to i64
      %result = trunc i64 %grown to i32
    """
    assert run(chip, body, 0xFEDCBAFE) == [0xFEDCBAFE & (1 << bits) - 1] * 32
