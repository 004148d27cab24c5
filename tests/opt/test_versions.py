"""Loops that are copied for when their indices do not wrap."""

import numpy as np
import pytest
from lane_kernel import KERNEL, LANE, folded, launch
from oracles import CHIPS

import dagisel
from dagisel.sim.launch import Buffer, Case, Output, scalar
from dagisel.sim.run import run_case

pytestmark = pytest.mark.parametrize("chip", CHIPS)


def loop(use):
    """Five trips over eight neighbours of `x + n + i * (n & 0x30000000 | 8)`."""
    indices = "\n".join(
        f"""%index{k} = add i32 %start, {k - 2}
        %wide{k} = sext i32 %index{k} to i64
        %address{k} = getelementptr inbounds i32, ptr addrspace(1) %base, i64 %wide{k}
        {use.format(k=k)}"""
        for k in range(8)
    )
    return f"""%base = getelementptr i8, ptr addrspace(1) {"%data" if "load" in use else "null"}, i64 0
      %high = and i32 %n, 805306368
      %stride = or i32 %high, 8
      %low = xor i32 %n, %high
      %origin = add i32 %x, %low
      br label %loop
    loop:
      %i = phi i32 [ 0, %entry ], [ %next, %loop ]
      %so_far = phi i32 [ 0, %entry ], [ %result, %loop ]
      %row = mul i32 %i, %stride
      %start = add i32 %row, %origin
      {indices}
      {folded(["%so_far", *(f"%term{k}" for k in range(8))])}
      %next = add i32 %i, 1
      %again = icmp ne i32 %next, 5
      br i1 %again, label %loop, label %done
    done:"""


def test_neighbours_are_loaded_together_from_an_sgpr_base(chip):
    ir = KERNEL.format(body=loop("%term{k} = load i32, ptr addrspace(1) %address{k}"))
    for disable, merged in (((), 2), ("version-loops", 0)):
        lines = dagisel.compile(ir, chip, verify=True, disable=disable).asm.splitlines()
        assert sum("global_load_b128" in line and ", s[" in line for line in lines) == merged


def test_indices_that_wrap_still_do(chip):
    use = """%bits{k} = ptrtoint ptr addrspace(1) %address{k} to i64
      %top{k} = lshr i64 %bits{k}, 5
      %term{k} = trunc i64 %top{k} to i32"""
    ir = KERNEL.format(body=loop(use))
    hsaco = dagisel.compile(ir, chip, verify=True).hsaco
    assert hsaco != dagisel.compile(ir, chip, disable="version-loops").hsaco
    for last in (0, 2**28 - 1, 2**28, 2**31 - 20, 2**32 - 20):
        for n in (0, 2**28 - 1, 2**29, 3 << 28, 2**31 - 2**29 - 2**28 - 9, 2**31, 2**32 - 2**29 - 2**28 - 9):
            x = [*LANE.tolist()[:-1], last]
            high = n & 3 << 28
            offsets = [(n ^ high) + i * (high | 8) + k - 2 for i in range(5) for k in range(8)]
            expected = [sum(4 * ((own + at + 2**31) % 2**32 - 2**31) >> 5 for at in offsets) % 2**32 for own in x]
            assert launch(hsaco, x, n) == expected, (last, n)


def test_waves_in_different_copies_meet_at_their_barriers(chip):
    """Each trip passes a value round the workgroup. Only the second wave's indices are small."""
    loads = "".join(
        f"""%index{k} = add i32 %start, {k}
        %wide{k} = sext i32 %index{k} to i64
        %address{k} = getelementptr inbounds i32, ptr addrspace(1) %middle, i64 %wide{k}
        %term{k} = load i32, ptr addrspace(1) %address{k}
        """
        for k in range(4)
    )
    barrier = """fence syncscope("workgroup") release
      call void @llvm.amdgcn.s.barrier()
      fence syncscope("workgroup") acquire"""
    body = f"""%middle = getelementptr i32, ptr addrspace(1) %data, i32 128
      %mine = getelementptr i32, ptr addrspace(3) @cells, i32 %lane
      %opposite = xor i32 %lane, 32
      %theirs = getelementptr i32, ptr addrspace(3) @cells, i32 %opposite
      br label %loop
    loop:
      %i = phi i32 [ 0, %entry ], [ %next, %loop ]
      %so_far = phi i32 [ 0, %entry ], [ %result, %loop ]
      store i32 %so_far, ptr addrspace(3) %mine
      {barrier}
      %passed = load i32, ptr addrspace(3) %theirs
      {barrier}
      %start = add i32 %i, %x
      {loads}
      {folded(["%passed", *(f"%term{k}" for k in range(4))])}
      %next = add i32 %i, 1
      %again = icmp ne i32 %next, %n
      br i1 %again, label %loop, label %done
    done:"""
    ir = "@cells = addrspace(3) global [64 x i32] poison\n" + KERNEL.format(body=body)
    hsaco = dagisel.compile(ir, chip, verify=True).hsaco
    assert hsaco != dagisel.compile(ir, chip, disable="version-loops").hsaco
    data = np.arange(256, dtype=np.int32) - 32
    sums = np.zeros(64, np.int32)
    for i in range(3):
        sums = np.roll(sums, 32) + sum(data[128 + data[:64] + i + k] for k in range(4))
    outputs = {"data": Output(np.concatenate([sums, data[64:]]))}
    case = Case("kernel", (1, 1, 1), (64, 1, 1), [Buffer("data"), scalar("i32", 3)], {"data": data}, outputs)
    assert run_case(case, hsaco, withhold=True).mismatches == []
