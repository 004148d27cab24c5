"""Shuffles that need no LDS."""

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
