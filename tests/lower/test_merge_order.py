"""Neighbouring accesses share an instruction or a register."""

import numpy as np
import pytest
from lane_kernel import LANE, count, folded, run
from oracles import CHIPS

pytestmark = pytest.mark.parametrize("chip", CHIPS)


def test_halves_are_loaded_into_place(chip):
    body = "".join(
        f"""%p{k} = getelementptr i16, ptr addrspace(1) %data, i32 {2 * k}
        %q{k} = getelementptr i16, ptr addrspace(1) %p{k}, i32 %bit
        %low{k} = load i16, ptr addrspace(1) %q{k}
        %r{k} = getelementptr i16, ptr addrspace(1) %q{k}, i32 30
        %high{k} = load i16, ptr addrspace(1) %r{k}
        %u{k} = insertelement <2 x i16> poison, i16 %low{k}, i32 0
        %v{k} = insertelement <2 x i16> %u{k}, i16 %high{k}, i32 1
        %t{k} = bitcast <2 x i16> %v{k} to i32
        """
        for k in range(12)
    )
    body = "%bit = and i32 %lane, 1\n" + body + folded([f"%t{k}" for k in range(12)])
    x = LANE * np.uint32(0x30005)
    halves = x.view(np.uint16).tolist()
    expected = [sum(halves[2 * k + n % 2] | halves[2 * k + n % 2 + 30] << 16 for k in range(12)) for n in range(32)]
    assert run(chip, body, x) == expected
    assert count(chip, body, "global_load_d16") == 24


def test_loads_pass_the_stores_beside_them_and_no_others(chip):
    """Lane 0 adds to four words in place, and then reads across two of them."""
    body = "%first = icmp eq i32 %lane, 0\n br i1 %first, label %update, label %done\nupdate:\n" + "".join(
        f"""%p{k} = getelementptr i32, ptr addrspace(1) %own, i32 {k}
        %old{k} = load i32, ptr addrspace(1) %p{k}
        %new{k} = add i32 %old{k}, 65537
        store i32 %new{k}, ptr addrspace(1) %p{k}
        """
        for k in range(1, 5)
    )
    body += """%across = getelementptr i8, ptr addrspace(1) %own, i32 6
      %read = load i32, ptr addrspace(1) %across, align 2
      br label %done
    done:
      %result = phi i32 [ 0, %entry ], [ %read, %update ]"""
    assert run(chip, body)[0] == 1 | 3 << 16
    assert count(chip, body, "global_load_b128") == count(chip, body, "global_store_b128") == 1
