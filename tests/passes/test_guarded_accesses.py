"""Runs of guarded loads and stores give the same results with masks as the IR says, and touch nothing else."""

import random

import numpy as np
import pytest
from lane_kernel import count, folded, run
from oracles import CHIPS

import dagisel
from dagisel.check.checker import check_code
from dagisel.sim.launch import Buffer, Case, Output
from dagisel.sim.run import run_case

LANES, ROWS = 64, 8
FAR = 1 << 24  # elements: where a lane that is off would fault


def guarded_kernel(rng):
    """The IR, the data before it, and the data after."""
    lane = np.arange(LANES, dtype=np.uint32)
    before = np.array([[rng.getrandbits(32) for _ in lane] for _ in range(ROWS)], np.uint32)
    data, total = before.copy(), lane.copy()
    lines = ["j0:", "%lane = call i32 @llvm.amdgcn.workitem.id.x()", "%t0 = add i32 %lane, 0"]
    lines += ["%group = call i32 @llvm.amdgcn.workgroup.id.x()", "%twenty = xor i32 %group, 20"]
    steps = rng.randrange(3, 12)
    for n in range(steps):
        bound, row, is_inverted = rng.choice([0, 9, 9, 40, 64]), rng.randrange(ROWS), rng.random() < 0.3
        is_uniform = rng.random() < 0.3
        on = ((20 if is_uniform else lane) < bound) != is_inverted
        targets, indices = [f"label %g{n}", f"label %j{n + 1}"], [f"i32 {row * LANES}", f"i32 {FAR}"]
        order = -1 if is_inverted else 1
        lines += [
            f"%c{n} = icmp ult i32 {'%twenty' if is_uniform else '%lane'}, {bound}",
            f"%r{n} = select i1 %c{n}, {', '.join(indices[::order])}",
            f"br i1 %c{n}, {', '.join(targets[::order])}",
            f"g{n}:",
            f"%i{n} = add i32 %r{n}, %lane",
            f"%p{n} = getelementptr i32, ptr addrspace(1) %data, i32 %i{n}",
        ]
        leave = [f"br label %j{n + 1}", f"j{n + 1}:"]
        if rng.random() < 0.35:
            lines += [f"store i32 %t{n}, ptr addrspace(1) %p{n}", *leave, f"%t{n + 1} = add i32 %t{n}, 1"]
            data[row], total = np.where(on, total, data[row]), total + 1
            continue
        flip = rng.choice([0, 0, 1234])
        name, default = rng.choice([("0", 0), ("99999", 99999), (f"%t{n}", total), ("%lane", lane)])
        lines += [f"%l{n} = load i32, ptr addrspace(1) %p{n}", f"%f{n} = xor i32 %l{n}, {flip}", *leave]
        lines += [f"%x{n} = phi i32 [%f{n}, %g{n}], [{name}, %j{n}]", f"%t{n + 1} = add i32 %t{n}, %x{n}"]
        total = total + np.where(on, data[row] ^ flip, default).astype(np.uint32)
    lines += [
        "%own = getelementptr i32, ptr addrspace(1) %data, i32 %lane",
        f"store i32 %t{steps}, ptr addrspace(1) %own",
    ]
    data[0] = total
    return "\n".join(["define amdgpu_kernel void @k(ptr addrspace(1) %data) {", *lines, "ret void }"]), before, data


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("options", [{}, {"mattr": "+wavefrontsize64"}, {"max_vgprs": 8, "max_sgprs": 12}], ids=str)
def test_masked_accesses_keep_their_meaning(chip, options):
    for seed in range(10):
        ir, before, after = guarded_kernel(random.Random(seed))
        compiled = dagisel.compile(ir, chip, verify=True, **options)
        assert "s_cbranch" not in compiled.asm
        assert [str(finding) for finding in check_code(compiled.hsaco)] == []
        case = Case("k", (1, 1, 1), (LANES, 1, 1), [Buffer("data")], {"data": before.ravel()}, {"data": Output()})
        assert run_case(case, compiled.hsaco, withhold=True).buffers["data"].tolist() == after.ravel().tolist(), seed


@pytest.mark.parametrize("chip", CHIPS)
def test_an_address_that_each_guard_repeats_is_made_once(chip):
    body = "br label %j0\nj0:\n"
    for k in range(3):
        body += f"""%c{k} = icmp ugt i32 %lane, {k}
          br i1 %c{k}, label %g{k}, label %j{k + 1}
        g{k}:
          %p{k} = getelementptr i32, ptr addrspace(1) %data, i32 %x
          %q{k} = getelementptr i32, ptr addrspace(1) %p{k}, i32 {-1 - k}
          %l{k} = load i32, ptr addrspace(1) %q{k}
          br label %j{k + 1}
        j{k + 1}:
          %v{k} = phi i32 [ %l{k}, %g{k} ], [ 0, %j{k} ]
        """
    body += folded(["%v0", "%v1", "%v2"])
    assert run(chip, body) == [sum(max(lane - 1 - k, 0) for k in range(3)) for lane in range(32)]
    assert count(chip, body, "v_mad_") == 1
