"""An instruction that always has a result gets a register for it, even if nothing reads it."""

import pytest
from lane_kernel import LANE, run
from oracles import CHIPS


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("type", ["i32", "i64"])
def test_an_lds_swap_overwrites_nothing_that_is_live(chip, type):
    body = f"""%cell = getelementptr i64, ptr addrspace(3) @cells, i32 %lane
      store volatile i64 -1, ptr addrspace(3) %cell
      %old = atomicrmw xchg ptr addrspace(3) %cell, {type} 5 seq_cst
      %new = load volatile i32, ptr addrspace(3) %cell
      %sum = add i32 %new, %lane
      %result = add i32 %sum, %x"""
    assert run(chip, body, before="@cells = addrspace(3) global [32 x i64] poison") == (2 * LANE + 5).tolist()
