"""Uniform values that are kept on the scalar unit."""

import pytest
from lane_kernel import KERNEL, count, run
from oracles import CHIPS

from dagisel.testing import instructions

pytestmark = pytest.mark.parametrize("chip", CHIPS)


@pytest.mark.parametrize(("n", "size"), [(0, 32), (1, 1)])
def test_a_chosen_launch_size_is_read_by_scalar_loads(n, size, chip):
    body = """%hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
      %is_x = icmp eq i32 %n, 0
      %field = select i1 %is_x, i64 6, i64 7
      %address = getelementptr i16, ptr addrspace(4) %hidden, i64 %field
      %size = load i16, ptr addrspace(4) %address, align 2
      %result = zext i16 %size to i32"""
    assert run(chip, body, n=n) == [size] * 32
    assert count(chip, body, "global_load") == 0


def test_a_count_and_a_base_from_lds_move_to_sgprs_once(chip):
    body = """store volatile i32 %n, ptr addrspace(3) null
      %loaded = load volatile i32, ptr addrspace(3) null
      %base = getelementptr i32, ptr addrspace(1) %data, i32 %loaded
      %source = getelementptr i32, ptr addrspace(1) %base, i32 %low
      %first = load i32, ptr addrspace(1) %source
      br label %loop
    loop:
      %left = phi i32 [ %loaded, %entry ], [ %fewer, %loop ]
      %sum = phi i32 [ %first, %entry ], [ %result, %loop ]
      %result = xor i32 %sum, %left
      %fewer = lshr i32 %left, 1
      %again = icmp ne i32 %fewer, 0
      br i1 %again, label %loop, label %done
    done:"""
    body = "%low = and i32 %lane, 7\n" + body.replace("ptr addrspace(3) null", "ptr addrspace(3) @cell")
    before = "@cell = addrspace(3) global i32 poison\n"
    assert run(chip, body, n=12, before=before) == [(12 + lane % 8) ^ 12 ^ 6 ^ 3 ^ 1 for lane in range(32)]
    for disable, is_scalar in (((), True), ("scalarize", False)):
        code = "\n".join(instructions(before + KERNEL.format(body=body), chip, disable=disable))
        assert (code.count("v_readfirstlane") == 1, "v_cmp" not in code) == (is_scalar, is_scalar)


def test_a_descriptor_from_a_loaded_offset_is_read_back_once(chip):
    body = """%loaded = load volatile i32, ptr addrspace(1) %data
      %base = getelementptr i8, ptr addrspace(1) %data, i32 %loaded
      %buffer = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc(ptr addrspace(1) %base, i16 0, i64 64, i32 0)
      %first = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) %buffer, i32 %x, i32 0, i32 0)
      %result = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8) %buffer, i32 %first, i32 0, i32 0)"""
    assert count(chip, body, "v_readfirstlane") == 1 < count(chip, body, "v_readfirstlane", disable="scalarize")
