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
