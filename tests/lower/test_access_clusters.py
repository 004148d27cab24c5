"""Random loads and stores on both sides of one address, which merging must leave as they would be one by one."""

from random import Random

import numpy as np
import pytest
from oracles import CHIPS

import dagisel
from dagisel.sim.launch import Buffer, Case, Output, scalar
from dagisel.sim.run import run_case

WINDOW = 96  # bytes, with the address in their middle
LANES = 2
GLOBAL = "ptr addrspace(1)"


def kernel(space, is_uniform, lines):
    """LDS and private memory get a copy of the lane's window, and give it back."""
    pointer = f"ptr addrspace({space})"
    start = {
        0: f"addrspacecast {GLOBAL} %own to ptr",
        1: f"getelementptr i8, {GLOBAL} %own, i32 0",
        3: f"getelementptr [{WINDOW} x i8], {pointer} @windows, i32 %lane",
        5: f"alloca [{WINDOW} x i8], align 16, addrspace(5)",
    }[space]
    ends = [f"{pointer} align 16 %window", f"{GLOBAL} align 16 %own"]
    copy_in, copy_out = (
        f"call void @llvm.memcpy({', '.join(ends[::step])}, i32 {WINDOW}, i1 true)" * (space > 1) for step in (1, -1)
    )
    body = "\n".join(lines)
    return f"""@windows = addrspace(3) global [{LANES * WINDOW} x i8] poison, align 16
define amdgpu_kernel void @k({GLOBAL} %data, {GLOBAL} %read, i32 %middle) {{
  %lane = {"add i32 0, 0" if is_uniform else "call i32 @llvm.amdgcn.workitem.id.x()"}
  %own = getelementptr [{WINDOW} x i8], {GLOBAL} %data, i32 %lane
  %window = {start}
  {copy_in}
  %aligned = and i32 %middle, 240
  %base = getelementptr i8, {pointer} %window, i32 %aligned
  {body}
  {copy_out}
  ret void
}}"""


def check_cluster(seed):
    random = Random(seed)
    space, is_uniform = random.choice((0, 1, 1, 3, 5)), random.random() < 0.3
    lanes, count = 1 if is_uniform else LANES, random.randint(2, 9)
    data = np.random.default_rng(seed).integers(256, size=(lanes, WINDOW), dtype=np.uint8)
    after, read = data.copy(), np.zeros((lanes, count, 8), np.uint8)
    pointer, lines = f"ptr addrspace({space})", []
    at, share_of_stores = random.randrange(-32, 16, 4), random.choice((0, 0.5, 1))
    for k in range(count):
        size = random.choice((1, 2, 4, 4, 4, 8))
        at = max(-40, min(at + random.choice((0, 0, 0, 0, -8, -4, -3, 1, 4)), 32))
        align = min(at & -at or 16, random.choice((1, 4, 16, 16)))
        type, place = f"i{8 * size}", slice(WINDOW // 2 + at, WINDOW // 2 + at + size)
        lines.append(f"%p{k} = getelementptr i8, {pointer} %base, i32 {at}")
        if random.random() < share_of_stores:
            stored = random.randbytes(size)
            lines.append(f"store {type} {int.from_bytes(stored, 'little')}, {pointer} %p{k}, align {align}")
            after[:, place] = list(stored)
        else:
            lines.append(f"%v{k} = load {type}, {pointer} %p{k}, align {align}")
            read[:, k, :size] = after[:, place]
        at += size
    for k, type in [(line.split()[0][2:], line.split()[3][:-1]) for line in lines if " load " in line]:
        lines.append(f"%to{k} = getelementptr [{count} x i64], {GLOBAL} %read, i32 %lane, i32 {k}")
        lines.append(f"store {type} %v{k}, {GLOBAL} %to{k}")
    hsaco = dagisel.compile(kernel(space, is_uniform, lines), random.choice(CHIPS), verify=True).hsaco
    arguments = [Buffer("data"), Buffer("read"), scalar("u32", WINDOW // 2)]
    buffers, outputs = {"data": data, "read": np.zeros_like(read)}, {"data": Output(after), "read": Output(read)}
    report = run_case(Case("k", (1, 1, 1), (lanes, 1, 1), arguments, buffers, outputs), hsaco, withhold=True)
    assert not report.mismatches, seed


@pytest.mark.parametrize("first", range(0, 160, 40))
def test_clusters(first):
    for seed in range(first, first + 40):
        check_cluster(seed)
