"""Neighbouring accesses of any size and alignment become fewer, and move the same bytes."""

from random import Random

import numpy as np
import pytest
from oracles import CHIPS

import dagisel
from dagisel.check.checker import check_code
from dagisel.sim.launch import Buffer, Case, Output
from dagisel.sim.run import run_case

SPAN = 48  # bytes for each lane
TYPES = {1: ["i8"], 2: ["i16", "half"], 4: ["i32", "<2 x i16>"], 8: ["i64"]}
# How each space's pointer %p is made. A lane's bytes are copied to it first, and back afterwards.
PLACES = {
    1: f"%p = getelementptr [{SPAN} x i8], ptr addrspace(1) %data, i32 %lane",
    3: f"%p = getelementptr [{SPAN} x i8], ptr addrspace(3) @shared, i32 %lane",
    5: f"%all = alloca [2 x [{SPAN} x i8]], align 16, addrspace(5)\n%odd = and i32 %lane, 1\n"
    f"%p = getelementptr [{SPAN} x i8], ptr addrspace(5) %all, i32 %odd",
}


def program(seed, space):
    """IR that makes runs of loads and stores, and what they leave in one lane's bytes and in its sum."""
    random = Random(seed)
    steps, lines, loaded = [], [], []
    for _ in range(6):
        is_store = bool(loaded) and random.random() < 0.5
        sizes = random.choice(([1], [2], [4], [1, 2], [1, 2, 4, 8]))
        at = random.randrange(SPAN // 2)
        at -= at % random.choice((1, 2, 4, 16))
        run = []
        while len(run) < 8 and at + (size := random.choice(sizes)) <= SPAN:
            run.append((at, size))
            at += size + (random.random() < 0.1)
        for at, size in random.sample(run, len(run)) if random.random() < 0.3 else run:
            k, type, bits = len(steps), random.choice(TYPES[size]), f"i{8 * size}"
            place = f"ptr addrspace({space}) %a{k}, align {min(at & -at or 16, random.choice((1, size, 16)))}"
            lines.append(f"%a{k} = getelementptr i8, ptr addrspace({space}) %p, i32 {at}")
            if is_store:
                source = random.choice(loaded)
                cast = "trunc" if size < 8 else "bitcast"
                lines += [f"%n{k} = {cast} i64 %w{source} to {bits}", f"%v{k} = bitcast {bits} %n{k} to {type}"]
                lines.append(f"store {type} %v{k}, {place}")
                steps.append((at, size, source))
            else:
                cast = random.choice(("sext", "zext")) if size < 8 else "bitcast"
                lines += [f"%v{k} = load {type}, {place}", f"%n{k} = bitcast {type} %v{k} to {bits}"]
                lines += [f"%w{k} = {cast} {bits} %n{k} to i64", f"%t{k} = mul i64 %w{k}, {2 * k + 1}"]
                lines.append(f"%s{k} = add i64 %t{k}, {f'%s{loaded[-1]}' if loaded else 0}")
                loaded.append(k)
                steps.append((at, size, cast))
    pointer = "ptr addrspace({}) align 16 {}"
    copy = f"call void @llvm.memcpy({pointer}, {pointer}, i32 {SPAN}, i1 0)"
    fence = 'fence syncscope("wavefront") acq_rel'
    ir = f"""
@shared = internal addrspace(3) global [32 x [{SPAN} x i8]] poison, align 16
define amdgpu_kernel void @k(ptr addrspace(1) %data, ptr addrspace(1) %sums) {{
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %own = getelementptr [{SPAN} x i8], ptr addrspace(1) %data, i32 %lane
  {PLACES[space]}
  {copy.format(space, "%p", 1, "%own") if space != 1 else ""}
  {fence}
  {chr(10).join(lines)}
  {fence}
  {copy.format(1, "%own", space, "%p") if space != 1 else ""}
  %sum = getelementptr i64, ptr addrspace(1) %sums, i32 %lane
  store i64 %s{loaded[-1]}, ptr addrspace(1) %sum
  ret void
}}"""
    return ir, steps


def outcome(steps, memory):
    values = {}
    for k, (at, size, how) in enumerate(steps):
        if isinstance(how, int):
            memory[at : at + size] = (values[how] % (1 << 8 * size)).to_bytes(size, "little")
        else:
            values[k] = int.from_bytes(memory[at : at + size], "little", signed=how == "sext")
    return sum(value * (2 * k + 1) for k, value in values.items()) % (1 << 64)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("space", PLACES)
@pytest.mark.parametrize("seed", range(10))
def test_random_runs(seed, space, chip):
    ir, steps = program(seed, space)
    mattr = "" if seed % 3 else "-unaligned-access-mode"
    hsaco = dagisel.compile(ir, chip, verify=True, mattr=mattr, disable="promote-allocas").hsaco
    assert not list(check_code(hsaco))
    data = np.random.default_rng(seed).integers(0, 256, (32, SPAN), np.uint8)
    buffers = {"data": data.ravel(), "sums": np.zeros(32, np.uint64)}
    case = Case("k", (1, 1, 1), (32, 1, 1), [Buffer("data"), Buffer("sums")], buffers, dict.fromkeys(buffers, Output()))
    got = run_case(case, hsaco, withhold=True).buffers
    lanes = [bytearray(row.tobytes()) for row in data]
    assert got["sums"].tolist() == [outcome(steps, memory) for memory in lanes]
    assert got["data"].tobytes() == b"".join(lanes)


THREE = "%v = load <3 x i32>, ptr addrspace(4) %const, align 4\n store <3 x i32> %v, ptr addrspace(1) %out"


def test_without_its_rule_a_width_is_not_used(isel):
    isel(THREE, "gfx1200", has="s_load_b96")
    isel(THREE, "gfx1200", has=["s_load_b64", "s_load_b32"], lacks="s_load_b96", disable="scalar_load_three")


def test_a_rule_gives_a_chip_another_width(isel, tmp_path):
    rules = tmp_path / "wide.rules"
    rules.write_text("overread: (load.scalar:i96 base offset) => (s_load_b128 base offset)\n")
    isel(THREE, "gfx1100", has=r"s_load_b128 s\[\d+:\d+\], s\[\d+:\d+\], 0x0", lacks="s_load_b32", rules=rules)
