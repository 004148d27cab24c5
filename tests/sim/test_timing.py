"""The timing model and the profile."""

import pytest
from llc_code import llc_hsaco
from oracles import CORPUS
from sim_kernels import build

from dagisel.sim.launch import load_case
from dagisel.sim.run import run_case

LOAD = "global_load_b32 v2, v1, s[6:7];"
WAIT = "s_waitcnt vmcnt(0);"


def profile(body, **options):
    return run_case(*build(body, results=0, **options), profile=True).profile


def cost(body, **options):
    """The cycles that one more copy of some lines adds."""
    return profile(body * 3, **options).cycles - profile(body * 2, **options).cycles


@pytest.mark.parametrize(
    ("body", "cycles"),
    [
        ("v_add_f32 v2, v0, v0;", 1),
        ("v_dual_mov_b32 v2, v0 :: v_dual_mov_b32 v3, v1;", 1),
        ("v_add_f32 v2, v2, v0;", 5),
        ("v_add_f32 v2, v2, v0; s_delay_alu instid0(VALU_DEP_1);", 5),
        ("s_add_u32 s8, s8, 1;", 2),
        ("v_mul_lo_u32 v2, v0, v0;", 4),
        ("v_mul_lo_u32 v2, v2, v0;", 8),
        ("v_rcp_f32 v2, v2;", 10),
        ("v_add_f64 v[2:3], v[2:3], 1.0;", 38),
        ("v_rcp_f32 v2, v0; s_waitcnt_depctr 0xfff;", 11),
        ("s_nop 3;", 4),
        ("s_branch 1; s_nop 0;", 32),
        ("ds_load_b32 v2, v1; s_waitcnt lgkmcnt(0);", 21),
        (LOAD + WAIT, 321),
        (LOAD + LOAD + WAIT, 322),
    ],
)
def test_latencies(body, cycles):
    assert cost(body) == cycles


def test_wave64_takes_two_passes():
    assert cost("v_add_f32 v2, v0, v0;", wave_size=64) == 2


def test_waves_hide_latency_up_to_the_occupancy():
    roomy, tight = (profile((LOAD + WAIT) * 4, groups=16, next_free_vgpr=vgprs) for vgprs in (96, 192))
    assert (roomy.occupancy, tight.occupancy) == (16, 8)
    assert roomy.cycles < 1.1 * profile((LOAD + WAIT) * 4).cycles
    assert tight.cycles > 1.9 * roomy.cycles
    assert roomy.hot_spots[0][1].endswith("s_waitcnt vmcnt(0)")


def test_waves_share_the_vector_unit():
    assert cost("v_add_f32 v2, v0, v0;", groups=8) == 8


def test_lds_limits_occupancy():
    options = {"items": 256, "group_segment_fixed_size": 40000}
    assert profile("", **options).occupancy == 6
    assert profile("", **options, workgroup_processor_mode=0).occupancy == 4


def test_a_barrier_waits_for_the_slowest_wave():
    body = f"v_cmp_gt_u32 vcc_lo, 32, v0; s_cbranch_vccz a; {LOAD + WAIT} a: {{}}"
    body += f"s_cbranch_vccnz b; v_mov_b32 v1, 0; {LOAD + WAIT} b:"
    assert profile(body.format("s_barrier;"), items=64).cycles > profile(body.format(""), items=64).cycles + 280


def test_the_hottest_loop_is_one_trip_without_padding():
    loop = profile(
        "s_mov_b32 s8, 9; top: s_sub_u32 s8, s8, 1; s_nop 0; v_mov_b32 v2, 0; s_cbranch_scc0 top"
    ).hottest_loop
    assert (loop.instructions, loop.wmmas) == (3, 0)
    assert profile("v_mov_b32 v2, 0").hottest_loop is None


@pytest.mark.parametrize("name", ["linear_f16", "flash_attention_causal"])
def test_wmma_loops_are_found_even_if_they_make_one_trip(name):
    folder = CORPUS / "triton" / name
    result = run_case(load_case(folder), llc_hsaco(folder, "gfx1100"), profile=True).profile
    assert 8 <= result.hottest_loop.wmmas < result.hottest_loop.instructions < result.code_bytes // 4
    assert "estimated cycles" in str(result)
