"""What stops a run, what must not, and what withholding shows."""

from dataclasses import replace

import numpy as np
import pytest
from oracles import CHIPS
from sim_kernels import LANE, build, run

from dagisel.errors import DagiselError
from dagisel.sim.fault import SimulationError, StepLimitError
from dagisel.sim.launch import Output
from dagisel.sim.run import run_case

NEVER_SET = "a never-set value is stored to buffer rows"
SET = "v_mov_b32 v20, 0;"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "global_load_b32 v20, v1, s[6:7] offset:200",
            r"(?s)outside buffer memory \(256 .*global_load_b32 v20.*lane 14",
        ),
        ("global_store_b8 v0, v0, s[6:7] offset:-1", "(?s)1-byte store at offset -1 is outside buffer memory.*lane 0"),
        ("global_store_b64 v1, v[0:1], s[6:7] offset:128", "(?s)8-byte store at offset 252 .*lane 31"),
        ("global_load_b32 v20, v[0:1], off", "address 0x0 is in no buffer"),
        ("s_load_b32 s20, s[6:7], 256", "offset 256 is outside buffer memory"),
        ("global_store_b32 v1, v0, s[0:1]", "the kernel arguments, which is read-only"),
        ("global_atomic_add_u32 v0, v0, s[6:7]", "(?s)must be aligned.*lane 1"),
        ("ds_store_b32 v1, v0 offset:1000", r"(?s)outside LDS \(1024 bytes\).*lane 6"),
        ("scratch_store_b32 v1, v0, off", r"(?s)outside scratch \(64 bytes\).*lane 16"),
        ("v_mov_b32 v64, 0", "v64 is beyond the 64 VGPRs"),
        ("s_trap 2", r"(?s)trapped.*k\+0x14: s_trap"),
        ("s_setpc_b64 s[6:7]", "there is no code here"),
        (".long 0xffffffff", "starts no known instruction of gfx1100"),
    ],
)
def test_faults_name_the_instruction_and_the_lane(body, message):
    with pytest.raises(SimulationError, match=message):
        run(body)


@pytest.mark.parametrize(
    "body",
    [
        "",
        "v_add_f32 v20, 1.0, v30",
        "v_mov_b16 v20.l, 0",
        "s_add_u32 s20, s30, 1; v_mov_b32 v20, s20",
        "v_cmp_eq_u32 s20, 0, v30; v_cndmask_b32 v20, 0, 1, s20",
        "s_cselect_b32 s20, 1, 2; v_mov_b32 v20, s20",
        "s_mov_b32 exec_lo, 1; v_mov_b32 v20, 0; s_mov_b32 exec_lo, -1",
        "scratch_store_b32 off, v30, off; scratch_load_b32 v20, off, off",
        "ds_store_b16 v1, v0; ds_load_b32 v20, v1",
        "ds_add_rtn_u32 v20, v1, v0",
        SET + "v_writelane_b32 v20, s30, 3",
        "v_readlane_b32 s20, v30, 3; v_mov_b32 v20, s20",
        "ds_bpermute_b32 v20, v1, v30",
        "v_mov_b32 v20, v0 row_shr:1",
        SET + "global_atomic_add_u32 v1, v30, s[4:5]",
    ],
)
def test_never_set_values_may_not_reach_a_buffer(body):
    with pytest.raises(SimulationError, match=NEVER_SET):
        run(body)


@pytest.mark.parametrize(
    "body",
    [
        "v_mov_b16 v30.l, v0.l; v_and_b32 v20, 0xffff, v30",
        "v_mov_b16 v30.h, v0.l; v_lshrrev_b32 v20, 16, v30",
        "v_cndmask_b32 v20, v30, v0, exec_lo",
        "v_mov_b32 v30, v0; v_mad_u64_u32 v[20:21], null, 0, 0, v[30:31]",
        "s_and_not1_b32 s20, s30, exec_lo; v_cndmask_b32 v20, v0, 0, s20",
        "scratch_store_b32 off, v30, off; scratch_store_b8 off, v0, off; scratch_load_u8 v20, off, off",
        "v_writelane_b32 v30, 0, 3; v_readlane_b32 s20, v30, 3; v_add_nc_u32 v20, s20, v0",
        "ds_storexchg_rtn_b32 v30, v1, v0; ds_load_b32 v20, v1",
    ],
)
def test_never_set_bits_that_are_dropped_do_no_harm(body):
    assert (run(body) == LANE).all()


def test_a_widened_load_may_pass_the_end_but_gets_never_set_bytes():
    body, memory = "s_load_b128 s[8:11], s[6:7], 0; v_mov_b32 v20, ", np.arange(3, dtype=np.uint32)
    assert (run(body + "s10", memory=memory) == 2).all()
    with pytest.raises(SimulationError, match=NEVER_SET):
        run(body + "s11", memory=memory)


def test_a_lost_carry_in_an_address_is_seen():
    body = "v_add_nc_u32 v2, s6, v1; v_mov_b32 v3, s7; v_add_nc_u32 v2, 1024, v2; global_load_b32 v20, v[2:3], off"
    with pytest.raises(SimulationError, match="outside buffer memory"):
        run(body, memory=np.zeros(512, np.uint32))


def test_scratch_must_be_enabled():
    with pytest.raises(SimulationError, match=r"outside scratch \(0 bytes\)"):
        run("scratch_store_b32 off, v0, off", enable_private_segment=0)


def test_a_kernel_that_never_ends_is_stopped():
    with pytest.raises(StepLimitError, match="(?s)after 1000 instructions.*s_branch"):
        run_case(*build("s_branch -1"), max_steps=1000)


BARRIERS = {"gfx1100": "s_barrier;", "gfx1200": "s_barrier_signal -1; s_barrier_wait -1;"}


@pytest.mark.parametrize("chip", CHIPS)
def test_barriers(chip):
    exchange = "ds_store_b32 v1, v0; {} v_xor_b32 v2, 128, v1; ds_load_b32 v20, v2"
    assert (run(exchange.format(BARRIERS[chip]), chip=chip, items=64) == np.arange(64) ^ 32).all()
    with pytest.raises(SimulationError, match=NEVER_SET):
        run(exchange.format(""), chip=chip, items=64)
    some = SET + f"v_cmp_gt_u32 vcc_lo, 32, v0; s_cbranch_vccz past; {BARRIERS[chip]} past:"
    with pytest.raises(SimulationError, match="(?s)not all waves reach this barrier: wave 1 ended.*s_barrier"):
        run(some, chip=chip, items=64)


def test_a_wave_may_spin_on_another():
    body = "v_mov_b32 v2, 0; v_cmp_gt_u32 vcc_lo, 32, v0; s_cbranch_vccnz spin; global_store_b32 v2, v10, s[6:7];"
    body += "spin: global_load_b32 v20, v2, s[6:7]; v_cmp_eq_u32 vcc_lo, 0, v20; s_sleep 1; s_cbranch_vccnz spin"
    assert (run(body, 7, items=64) == 7).all()


@pytest.mark.parametrize(
    ("items", "before", "expected"), [(32, 0, [0]), (32, 1, [1]), (64, 0, [1, 0]), (64, 1, [1, 0])]
)
def test_isfirst_leaves_scc_alone_in_a_single_wave(items, before, expected):
    body = f"s_cmp_eq_u32 1, {before}; s_barrier_signal_isfirst -1; s_barrier_wait -1; v_mov_b32 v20, src_scc"
    assert run(body, chip="gfx1200", items=items, withhold=True)[0, ::32].tolist() == expected


LOADS = "global_load_b32 v20, v1, s[6:7]; global_load_b32 v21, v1, s[6:7];"
DS = "ds_store_b32 v1, v0; ds_load_b32 v20, v1; ds_store_b32 v1, v0;"
SMEM = "s_load_b32 s20, s[6:7], 4; s_load_b32 s21, s[6:7], 8;"
FLAT = "v_add_co_u32 v2, vcc_lo, s6, v1; v_mov_b32 v3, s7; flat_load_b32 v20, v[2:3];"


@pytest.mark.parametrize(
    ("chip", "body", "enough", "too_weak"),
    [
        ("gfx1100", LOADS + "{}", "s_waitcnt vmcnt(1)", "s_waitcnt vmcnt(2) lgkmcnt(0)"),
        ("gfx1100", DS + "{}", "s_waitcnt lgkmcnt(1)", "s_waitcnt lgkmcnt(2)"),
        ("gfx1100", SMEM + "{}; v_mul_u32_u24 v20, s20, v0", "s_waitcnt lgkmcnt(0)", "s_waitcnt lgkmcnt(1)"),
        ("gfx1100", FLAT + "{}", "s_waitcnt vmcnt(0) lgkmcnt(0)", "s_waitcnt vmcnt(0)"),
        ("gfx1200", LOADS + "global_inv; {}", "s_wait_loadcnt 2", "s_wait_loadcnt 3"),
        ("gfx1200", SMEM + DS + "{}", "s_wait_storecnt_dscnt 0x0001", "s_wait_kmcnt 0"),
        ("gfx1200", FLAT + "{}", "s_wait_loadcnt_dscnt 0", "s_wait_dscnt 0"),
    ],
)
def test_a_withheld_result_needs_its_wait(chip, body, enough, too_weak):
    assert (run(body.format(enough), chip=chip, withhold=True) == LANE).all()
    assert (run(body.format(too_weak), chip=chip) == LANE).all()
    with pytest.raises(SimulationError, match=NEVER_SET):
        run(body.format(too_weak), chip=chip, withhold=True)


def test_a_withheld_load_overwrites_a_later_write():
    assert (run(LOADS + SET + "s_waitcnt vmcnt(0)", withhold=True) == LANE).all()


def test_mismatches_are_readable_and_other_buffers_must_not_change():
    case, hsaco = build(
        "v_mov_b32 v20, v0; s_nop 0; s_mov_b32 exec_lo, 2; global_store_b32 v1, v1, s[6:7]; s_mov_b32 exec_lo, -1"
    )
    expected = LANE[None].copy()
    expected[0, 12] = 7
    report = run_case(replace(case, outputs={"rows": Output(expected)}), hsaco)
    assert report.mismatches == [
        "rows: 1 of 32 values differ\n  rows[0, 12] is 12 (0xc), expected 7",
        "memory: 1 of 64 values changed, though it is no output\n  memory[1] is 4, expected 1",
    ]
    assert (report.ok, report.steps, report.instructions, report.by_name["s_mov_b32"]) == (False, 11, 8, 2)
    assert case.buffers["memory"][1] == 1


def test_a_launch_must_fit_its_kernel():
    case, hsaco = build(SET)
    for change, message in [
        ({"kernel": "other"}, "no kernel named other; there is k"),
        ({"args": case.args[:1]}, "k takes 2 arguments, but 1 are given"),
        ({"args": [case.args[0], bytes(4)]}, r"args\[1\] has 4 bytes, but k takes 8"),
        ({"dynamic_lds": 65000}, "needs 66024 bytes of LDS"),
        ({"grid": (10**6, 1, 1)}, "needs 1000000 waves"),
    ]:
        with pytest.raises(DagiselError, match=message):
            run_case(replace(case, **change), hsaco)
