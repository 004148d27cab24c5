"""Masked accesses touch only the elements that are on, whether they become branches or a loop."""

import numpy as np
import pytest
from oracles import CHIPS

import dagisel
from dagisel.sim.launch import Buffer, Case, Output
from dagisel.sim.run import run_case

LANES = 3
GLOBAL = "ptr addrspace(1)"


def copy(count, bits, scattered):
    """Each lane loads a row under one mask, with 7 for the rest, and stores it under another."""
    data, mask = f"<{count} x i{bits}>", f"<{count} x i1>"
    order = ", ".join(f"i32 {count - 1 - at}" for at in range(count))
    where = f"<{count} x {GLOBAL}>" if scattered else GLOBAL
    index = f"<{count} x i32> <{order}>" if scattered else "i32 0"
    load, store = ("gather", "scatter") if scattered else ("load", "store")
    return f"""
define amdgpu_kernel void @k({GLOBAL} %in, {GLOBAL} %out, {GLOBAL} %flags) {{
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %own = getelementptr [{count} x i8], {GLOBAL} %flags, i32 %id
  %bytes = load <{count} x i8>, {GLOBAL} %own, align 1
  %reads = trunc <{count} x i8> %bytes to {mask}
  %writes = icmp ugt <{count} x i8> %bytes, splat (i8 1)
  %from = getelementptr [{count} x i{bits}], {GLOBAL} %in, i32 %id, {index}
  %to = getelementptr [{count} x i{bits}], {GLOBAL} %out, i32 %id, {index}
  %row = call {data} @llvm.masked.{load}({where} align {bits // 8} %from, {mask} %reads, {data} splat (i{bits} 7))
  call void @llvm.masked.{store}({data} %row, {where} align {bits // 8} %to, {mask} %writes)
  ret void
}}"""


@pytest.mark.parametrize(("chip", "opt_level"), [(CHIPS[0], 2), (CHIPS[1], 0)])
@pytest.mark.parametrize("scattered", [False, True], ids=["in-a-row", "scattered"])
@pytest.mark.parametrize(("count", "bits"), [(1, 32), (5, 16), (67, 8), (70, 64)])
def test_a_masked_copy(count, bits, scattered, chip, opt_level):
    random = np.random.default_rng(count)
    flags = random.integers(4, size=(LANES, count), dtype=np.uint8)
    source = random.integers(1 << bits, size=(LANES, count), dtype=f"uint{bits}")
    buffers = {"in": source, "out": np.ones_like(source), "flags": flags}
    case = Case("k", (1, 1, 1), (LANES, 1, 1), [Buffer(name) for name in buffers], buffers, {"out": Output()})
    hsaco = dagisel.compile(copy(count, bits, scattered), chip, verify=True, opt_level=opt_level).hsaco
    flags = flags[:, ::-1] if scattered else flags
    expected = np.where(flags > 1, np.where(flags & 1, source, 7), 1)
    assert run_case(case, hsaco, withhold=True).buffers["out"].tolist() == expected.tolist()


@pytest.mark.parametrize("chip", CHIPS)
def test_a_long_mask_stays_packed(chip):
    """As lane masks, its bits would take more SGPRs than there are."""
    count, random = 203, np.random.default_rng(1)
    data, mask = f"<{count} x i8>", f"<{count} x i1>"
    ir = f"""
define amdgpu_kernel void @k({GLOBAL} %in, {GLOBAL} %out, {GLOBAL} %flags) {{
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %own = getelementptr [32 x i8], {GLOBAL} %flags, i32 %id
  %mask = load {mask}, {GLOBAL} %own, align 4
  %row = call {data} @llvm.masked.load({GLOBAL} align 1 %in, {mask} %mask, {data} splat (i8 7))
  %on = extractelement {mask} %mask, i32 201
  %byte = zext i1 %on to i8
  %marked = insertelement {data} %row, i8 %byte, i32 0
  %to = getelementptr [{count} x i8], {GLOBAL} %out, i32 %id
  store {data} %marked, {GLOBAL} %to, align 1
  ret void
}}"""
    flags, source = (random.integers(256, size=size, dtype=np.uint8) for size in ((LANES, 32), count))
    buffers = {"in": source, "out": np.zeros((LANES, count), np.uint8), "flags": flags}
    case = Case("k", (1, 1, 1), (LANES, 1, 1), [Buffer(name) for name in buffers], buffers, {"out": Output()})
    result = dagisel.compile(ir, chip, verify=True)
    bits = np.unpackbits(flags, axis=1, bitorder="little")[:, :count]
    expected = np.where(bits, source, 7)
    expected[:, 0] = bits[:, 201]
    assert run_case(case, result.hsaco, withhold=True).buffers["out"].tolist() == expected.tolist()
    assert result.kernels["k"].sgpr_spills == 0
