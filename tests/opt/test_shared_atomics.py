"""Atomics that one lane does for the wave."""

import operator
from itertools import accumulate

import numpy as np
import pytest
from lane_kernel import KERNEL, run
from oracles import CHIPS

from dagisel.testing import instructions

pytestmark = [pytest.mark.parametrize("chip", CHIPS), pytest.mark.parametrize("mattr", ["", "+wavefrontsize64"])]


ON = [lane for lane in range(32) if lane % 3]
UPDATES = {"add": operator.add, "sub": operator.sub, "xor": operator.xor, "or": operator.or_, "umax": max}


@pytest.mark.parametrize("type", ["i32", "i64"])
@pytest.mark.parametrize("op", UPDATES)
def test_one_lane_does_a_uniform_atomic(op, type, chip, mattr):
    """Lane 0, which takes no part, reports what is left in memory."""
    body = f"""store {type} 1000, ptr addrspace(3) @cell
      %third = urem i32 %lane, 3
      %on = icmp ne i32 %third, 0
      br i1 %on, label %some, label %done
    some:
      %old = atomicrmw {op} ptr addrspace(3) @cell, {type} 1027 monotonic
      br label %done
    done:
      %seen = phi {type} [ 0, %entry ], [ %old, %some ]
      %final = load atomic {type}, ptr addrspace(3) @cell monotonic, align 8
      %either = select i1 %on, {type} %seen, {type} %final
      %result = {"trunc" if type == "i64" else "bitcast"} {type} %either to i32"""
    before = "@cell = addrspace(3) global i64 poison\n"
    *seen, final = accumulate([1027] * len(ON), UPDATES[op], initial=1000)
    expected = np.full(32, final)
    expected[ON] = seen
    assert run(chip, body, before=before, mattr=mattr) == expected.astype(np.uint32).tolist()
    assert any("mbcnt" in line for line in instructions(before + KERNEL.format(body=body), chip, mattr=mattr))


@pytest.mark.parametrize(("tested", "is_shared"), [("%lane", False), ("%x", True)])
def test_an_atomic_that_one_lane_reaches_is_left_alone(tested, is_shared, chip, mattr):
    body = f"""%on = icmp eq i32 {tested}, 0
      br i1 %on, label %some, label %done
    some:
      %old = atomicrmw add ptr addrspace(1) %data, i32 %x monotonic
      br label %done
    done:
      %result = add i32 %x, 1"""
    assert any("mbcnt" in line for line in instructions(KERNEL.format(body=body), chip, mattr=mattr)) == is_shared
