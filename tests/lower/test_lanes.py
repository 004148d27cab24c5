"""Shuffles that need no LDS, and atomics that one lane does for the wave."""

import operator
from itertools import accumulate

import numpy as np
import pytest
from lane_kernel import KERNEL, LANE, run
from oracles import CHIPS

from dagisel.testing import instructions

pytestmark = [pytest.mark.parametrize("chip", CHIPS), pytest.mark.parametrize("mattr", ["", "+wavefrontsize64"])]
SOME_LANES = """
  %third = urem i32 %lane, 3
  %on = icmp ne i32 %third, 0
  br i1 %on, label %some, label %done
some:
  {}
  br label %done
done:
  %result = phi i32 [ -1, %entry ], [ %got, %some ]
"""
ON = [lane for lane in range(32) if lane % 3]


@pytest.mark.parametrize(
    ("source", "formula", "instruction"),
    [
        ("xor i32 %self, 5", lambda lane: lane ^ 5, "v_mov_b32_dpp"),
        ("xor i32 %self, 16", lambda lane: lane ^ 16, "v_permlanex16"),
        ("xor i32 %self, 31", lambda lane: lane ^ 31, "v_permlanex16"),
        ("or i32 %self, 2", lambda lane: lane | 2, "v_permlane16"),
        ("and i32 %self, 15", lambda lane: lane & 15, "ds_bpermute"),
        ("xor i32 %self, %n", lambda lane: lane ^ 1, "ds_bpermute"),
    ],
)
def test_a_known_shuffle(source, formula, instruction, chip, mattr):
    body = SOME_LANES.format(f"""
      %low = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
      %self = call i32 @llvm.amdgcn.mbcnt.hi(i32 -1, i32 %low)
      %source = {source}
      %byte = shl i32 %source, 2
      %got = call i32 @llvm.amdgcn.ds.bpermute(i32 %byte, i32 %x)""")
    expected = [
        2**32 - 1 if lane not in ON else formula(lane) + 100 if formula(lane) in ON else 0 for lane in range(32)
    ]
    assert run(chip, body, LANE + 100, n=1, mattr=mattr) == expected
    assert any(line.startswith(instruction) for line in instructions(KERNEL.format(body=body), chip, mattr=mattr))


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


def test_a_ballot_is_kept_when_a_branch_only_tests_it_for_zero(chip, mattr):
    body = """
      %small = icmp ult i32 %x, 5
      %wide = call i64 @llvm.amdgcn.ballot(i1 %small)
      %mask = trunc i64 %wide to i32
      %any = icmp ne i32 %mask, 0
      br i1 %any, label %some, label %done
    some:
      %sum = add i32 %mask, %x
      store volatile i32 0, ptr addrspace(1) %own
      br label %done
    done:
      %result = phi i32 [ 0, %entry ], [ %sum, %some ]
    """
    assert run(chip, body, mattr=mattr) == (LANE + 31).tolist()
    assert mattr or not any(line.startswith("s_cmp") for line in instructions(KERNEL.format(body=body), chip))
