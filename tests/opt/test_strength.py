"""Strength reduction changes the code, and not its results."""

import re

import numpy as np
import pytest
from lane_kernel import KERNEL, LANE, run
from oracles import CHIPS

import dagisel

pytestmark = pytest.mark.parametrize("chip", CHIPS)


@pytest.mark.parametrize("counter", ["i64", "i32"])
def test_a_product_of_the_counter_is_stepped(counter, chip):
    body = f"""
      %stride = zext i32 %x to i64
      %limit = {"zext" if counter == "i64" else "bitcast"} i32 %n to {counter}
      br label %loop
    loop:
      %i = phi {counter} [ -2, %entry ], [ %next, %loop ]
      %sum = phi i32 [ 0, %entry ], [ %result, %loop ]
      %wide = {"add i64 %i, 0" if counter == "i64" else "sext i32 %i to i64"}
      %product = mul i64 %wide, %stride
      %address = getelementptr i32, ptr addrspace(1) null, i64 %product
      %number = ptrtoint ptr addrspace(1) %address to i64
      %high = lshr i64 %number, 30
      %term = trunc i64 %high to i32
      %result = add i32 %sum, %term
      %next = add nsw {counter} %i, 3
      %again = icmp slt {counter} %next, %limit
      br i1 %again, label %loop, label %done
    done:
    """
    x = LANE * np.uint32(0x7654321)
    assert run(chip, body, x, n=20) == [sum(4 * i * v >> 30 for i in range(-2, 20, 3)) % 2**32 for v in x.tolist()]
    for disable, multiplies in (((), False), ("reduce-strength", True)):
        asm = dagisel.compile(KERNEL.format(body=body), chip, disable=disable).asm
        assert bool(re.search("_mul_|_mad_", asm.partition("\n.LBB")[2])) == multiplies
