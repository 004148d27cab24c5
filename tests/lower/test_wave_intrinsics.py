"""Intrinsics that work across lanes get their masks, and stay where the same lanes are on."""

import numpy as np
import pytest
from lane_kernel import KERNEL, LANE, run
from oracles import CHIPS

from dagisel.testing import instructions

pytestmark = pytest.mark.parametrize("chip", CHIPS)


def test_inverse_ballot_of_a_mask_wider_than_the_wave(chip):
    body = """
      %low = zext i32 %n to i64
      %mask = or i64 %low, -4294967296
      %on = call i1 @llvm.amdgcn.inverse.ballot.i64(i64 %mask)
      %result = zext i1 %on to i32
    """
    assert run(chip, body, n=0x8000F0A1) == (0x8000F0A1 >> LANE & 1).tolist()


def test_a_read_of_the_first_lane_stays_where_its_lanes_agree(chip):
    body = """
      %group = and i32 %x, 3
      %tens = mul i32 %x, 10
      br label %loop
    loop:
      %turn = phi i32 [ 0, %entry ], [ %next, %latch ]
      %old = phi i32 [ 0, %entry ], [ %result, %latch ]
      %mine = icmp eq i32 %group, %turn
      br i1 %mine, label %read, label %latch
    read:
      %got = call i32 @llvm.amdgcn.readlane(i32 %tens, i32 %group)
      br label %latch
    latch:
      %result = phi i32 [ %old, %loop ], [ %got, %read ]
      %next = add i32 %turn, 1
      %again = icmp ult i32 %next, %n
      br i1 %again, label %loop, label %done
    done:
    """
    assert run(chip, body, n=4) == (LANE % 4 * 10).tolist()


def test_an_exchange_between_lanes_is_not_moved_past_a_loop(chip):
    body = """
      %other = call i32 @llvm.amdgcn.ds.swizzle(i32 %x, i32 1055)
      %odd = trunc i32 %x to i1
      br i1 %odd, label %loop, label %done
    loop:
      %i = phi i32 [ 0, %entry ], [ %next, %loop ]
      %next = add i32 %i, 1
      %again = icmp ult i32 %next, %n
      br i1 %again, label %loop, label %after
    after:
      %sum = add i32 %other, %next
      br label %done
    done:
      %result = phi i32 [ 0, %entry ], [ %sum, %after ]
    """
    assert run(chip, body, n=3) == np.where(LANE % 2, (LANE ^ 1) + 3, 0).tolist()


@pytest.mark.parametrize("mattr", ["", "+wavefrontsize64"])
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
