"""A global address is a scalar base and a 32-bit offset wherever that is provably the same address."""

import numpy as np
import pytest
from lane_kernel import KERNEL, LANE, run
from oracles import CHIPS

pytestmark = pytest.mark.parametrize("chip", CHIPS)
SCALAR_BASE = r"global_load_b32 v\d+, v\d+, s\[\d+:\d+\]"
# Each makes %p, the address of word %n + 2 * (lane % 8), given a pointer %far that lies %n words before the data.
ADDRESSES = {
    "signed": "%i = add nsw i32 %n, %twice\n %p = getelementptr i32, ptr addrspace(1) %far, i32 %i",
    "scaled": """%i = add nsw i32 %n, %twice
                 %bytes = shl nsw i32 %i, 2
                 %p = getelementptr i8, ptr addrspace(1) %far, i32 %bytes""",
    "bytes": """%i = add i32 %n, %twice
                %bytes = shl i32 %i, 2
                %p = getelementptr i8, ptr addrspace(1) %far, i32 %bytes""",
}


def body(address):
    return f"""
      %eighth = and i32 %lane, 7
      %twice = shl i32 %eighth, 1
      %wide = sext i32 %n to i64
      %back = sub i64 0, %wide
      %far = getelementptr i32, ptr addrspace(1) %data, i64 %back
      {address}
      %result = load i32, ptr addrspace(1) %p
    """


@pytest.mark.parametrize("n", [0, 5, -5, 2**29 - 16, -(2**29)])
@pytest.mark.parametrize("address", ADDRESSES)
def test_the_address_is_the_same(address, n, chip, isel):
    assert run(chip, body(ADDRESSES[address]), n=n % 2**32) == (LANE % 8 * 2).tolist()
    isel(KERNEL.format(body=body(ADDRESSES[address])), chip, has=SCALAR_BASE, lacks=r"v_mad\w+64\w+")


def test_a_sum_that_may_wrap_stays_whole(chip):
    text = """
      %i = add i32 %n, %lane
      %p = getelementptr i32, ptr addrspace(1) null, i32 %i
      %address = ptrtoint ptr addrspace(1) %p to i64
      %high = lshr i64 %address, 32
      %result = trunc i64 %high to i32
    """
    indices = (LANE + np.uint32(2**31 - 7)).astype(np.int32).astype(np.int64)
    assert run(chip, text, n=2**31 - 7) == (4 * indices >> 32).astype(np.uint32).tolist()
