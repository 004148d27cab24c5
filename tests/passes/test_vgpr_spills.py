"""What the spiller moves to and from scratch, and that the values survive."""

import re

import numpy as np
import pytest
from lane_kernel import KERNEL, LANE, folded, run
from oracles import CHIPS

import dagisel
from dagisel.testing import instructions

QUAD = "<4 x i32>"


def scratch(lines):
    return [line.split()[0] for line in lines if line.startswith("scratch_")]


def loops(body, **options):
    """The instructions of each loop."""
    asm = dagisel.compile(KERNEL.format(body=body), "gfx1100", verify=True, disable=("unroll",), **options).asm
    found = re.finditer(r"^(\.LBB\w+):(?=(.*?)s_c?branch\w* \1$)", asm, re.MULTILINE | re.DOTALL)
    return [[line.strip() for line in match[2].splitlines()] for match in found]


def loaded(count, name="v"):
    return "".join(f"%{name}{k} = load volatile i32, ptr addrspace(1) %own\n" for k in range(count))


def counted(name, before, phis, work, limit="%n"):
    return f"""br label %{name}
    {name}:
      %{name}.i = phi i32 [0, %{before}], [%{name}.next, %{name}]
      {phis}
      {work}
      %{name}.next = add i32 %{name}.i, 1
      %{name}.again = icmp ult i32 %{name}.next, {limit}
      br i1 %{name}.again, label %{name}, label %{name}.end
    {name}.end:
    """


def accumulators(count, limit="%n"):
    """Each is a * 3 + i on each trip."""
    phis = "".join(f"%a{k} = phi i32 [%v{k}, %entry], [%b{k}, %loop]\n" for k in range(count))
    work = "".join(f"%m{k} = mul i32 %a{k}, {2 * k + 3}\n%b{k} = xor i32 %m{k}, %loop.i\n" for k in range(count))
    return loaded(count) + counted("loop", "entry", phis, work, limit) + folded([f"%b{k}" for k in range(count)])


def test_tuples_are_spilled_whole():
    body = "".join(f"%q{k} = load volatile {QUAD}, ptr addrspace(1) %own\n" for k in range(24))
    body += "".join(f"store volatile {QUAD} %q{k}, ptr addrspace(1) %own\n" for k in range(24))
    lines = instructions(KERNEL.format(body=body + "%result = add i32 0, 0"), "gfx1100", max_vgprs=64)
    assert set(scratch(lines)) == {"scratch_store_b128", "scratch_load_b128"}


def test_what_a_loop_does_not_read_is_spilled_around_it():
    work = "".join(
        f"%w{k} = xor i32 %u{k}, %loop.i\nstore volatile i32 %w{k}, ptr addrspace(1) %own\n" for k in range(20)
    )
    body = loaded(20, "u") + loaded(40) + counted("loop", "entry", "", work) + folded([f"%v{k}" for k in range(40)])
    [loop] = loops(body, max_vgprs=40)
    assert scratch(loop) == []


def test_a_phi_in_memory_is_loaded_once_and_stored_once_in_its_own_slot():
    [loop] = loops(accumulators(60), max_vgprs=48)
    slots = {"load": [], "store": []}
    for kind, bits, offset in re.findall(r"scratch_(load|store)_b(\d+)(?:.*offset:(\d+))?", "\n".join(loop)):
        slots[kind] += range(int(offset or 0), int(offset or 0) + int(bits) // 8, 4)
    assert sorted(slots["load"]) == sorted(slots["store"]) == sorted(set(slots["load"]))
    assert 12 <= len(slots["load"]) <= 30


def test_cheap_values_are_made_again():
    make = "".join(f"%c{k} = xor i32 %x, {k + 1}\n" for k in range(60))
    use = "".join(f"store volatile i32 %c{k}, ptr addrspace(1) %own\n" for k in range(60))
    body = make + use + use + "%result = add i32 %c7, 0"
    assert scratch(instructions(KERNEL.format(body=body), "gfx1100", max_vgprs=32)) == []
    assert run("gfx1100", body, max_vgprs=32) == (LANE ^ 8).tolist()


@pytest.mark.parametrize("condition", ["icmp ne i32 %n, 0", "icmp ult i32 %x, 9"])
def test_a_phi_in_memory_whose_value_lives_on_gets_its_own_copy(condition):
    rows = range(80)
    body = loaded(80) + f"%go = {condition}\nbr i1 %go, label %some, label %join\nsome:\n{loaded(80, 'w')}"
    body += "".join(f"%m{k} = add i32 %w{k}, 1\n" for k in rows) + "br label %join\njoin:\n"
    body += "".join(f"%p{k} = phi i32 [%v{k}, %entry], [%m{k}, %some]\n" for k in rows)
    body += folded([f"%{name}{k}" for k in rows for name in "pv"])
    taken = LANE < 9 if "%x" in condition else True
    assert run("gfx1100", body, n=1, max_vgprs=96) == (160 * LANE + 80 * taken).astype(np.uint32).tolist()


def test_far_slots_share_a_base():
    array = "%array = alloca [1100 x i32], addrspace(5)\nstore volatile i32 1, ptr addrspace(5) %array\n"
    body = array + loaded(60) + "".join(f"store volatile i32 %v{k}, ptr addrspace(1) %own\n" for k in range(60))
    body += "%result = add i32 %v0, %v30"
    lines = instructions(KERNEL.format(body=body), "gfx1100", max_vgprs=24)
    assert len(scratch(lines)) > 20 and sum(line.startswith(("s_mov_b32 s62", "s_movk_i32 s62")) for line in lines) == 1
    assert run("gfx1100", body, max_vgprs=24) == (2 * LANE).tolist()


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("mattr", ["", "+wavefrontsize64"])
@pytest.mark.parametrize("max_vgprs", [12, 33, 48])
def test_accumulators_survive_a_loop_that_lanes_leave_at_different_times(chip, mattr, max_vgprs):
    values = np.tile(LANE, (50, 1))
    factors = np.arange(3, 103, 2, dtype=np.uint32)[:, None]
    for trip in range(4):
        values = np.where(trip <= LANE % 4, values * factors ^ trip, values)
    body = "%low = and i32 %x, 3\n%trips = add i32 %low, 1\n" + accumulators(50, "%trips")
    results = run(chip, body, max_vgprs=max_vgprs, mattr=mattr, disable=("unroll",))
    assert results == values.sum(axis=0, dtype=np.uint32).tolist()
