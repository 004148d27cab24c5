"""The timing model beside what was measured on RDNA3 and RDNA4 cards. docs/simulator.md names the sources.

A figure is a number or a range, and the model must come within a quarter of it. The model was fitted to most of these.
"""

from functools import cache

import numpy as np
import pytest
from sim_kernels import build

from dagisel.sim.performance import estimate, record
from dagisel.sim.timing.stream import Lowering
from dagisel.sim.timing.throughput import Machine
from dagisel.target.chips import CHIPS

HINT = "s_delay_alu instid0(VALU_DEP_1);"
FMA = "v_fma_f32 v2, v2, 1.0, 1.0;"
MOVE = "v_mov_b32 v3, v0;"
LOAD = "global_load_b32 v2, v1, s[6:7];"
WAIT = "s_waitcnt 0;"
WMMA_11 = "v_wmma_f32_16x16x16_f16 v[{0}:{0}+7], v[8:15], v[8:15], v[{0}:{0}+7];"
WMMA_12 = "v_wmma_f32_16x16x16_f16 v[{0}:{0}+7], v[8:11], v[8:11], v[{0}:{0}+7];"
MEMORY = np.zeros(1 << 14, np.uint32)


def assert_near(cycles, measured):
    low, high = measured if isinstance(measured, tuple) else (measured, measured)
    assert 0.75 * low <= cycles <= 1.25 * high


@cache
def recording(body, chip="gfx1200", **options):
    options = {"group_segment_fixed_size": 4096} | options
    return record(*build(body, results=0, chip=chip, memory=MEMORY, **options))


def alone(body, **options):
    return estimate(recording(body, **options), 1, effort=1).latency


def repeated(body, times, setup):
    return f"{setup}; .set n, 0; .rept {times}; {body}; .set n, n + 1; .endr;"


def cost(body, setup="", times=16, **options):
    """The cycles that one more copy of some lines adds to a wave alone. In them, n is the copy's number."""
    few, many = (alone(repeated(body, n, setup), **options) for n in (times, 2 * times))
    return (many - few) / times


def busy_cost(body, waves=16, setup="", times=100, **options):
    """The same for a SIMD with some waves on it, whose neighbours do the same."""
    recordings = (recording(repeated(body, n, setup), **options) for n in (times, 2 * times))
    few, many = (estimate(each, waves, effort=20_000).throughput for each in recordings)
    return (many - few) / times


def gap(first, second, **options):
    """The cycles from the issue of one instruction to that of the next."""
    spent = estimate(recording(f"s_sleep 2; {first}; {second}", **options), 1, effort=1).spent
    return spent[sorted(spent, key=lambda step: step.address)[-2]]


def loop(body, trips):
    return f"s_mov_b32 s20, {trips}; top: {body}; s_add_i32 s20, s20, -1; s_cmp_lg_u32 s20, 0; s_cbranch_scc1 top;"


@pytest.mark.parametrize(
    ("hint", "waves", "measured"),
    [("", 1, 5), ("", 4, 4.99), ("", 16, 4.96), (HINT, 1, 5), (HINT, 2, 2.5), (HINT, 4, 1.25), (HINT, 5, 1)],
)
def test_only_hints_let_waves_hide_a_chain(hint, waves, measured):
    assert_near(busy_cost(hint + FMA, waves, times=200), measured)


def rate_of_loop(body):
    """Of its 16 operations, for each cycle until the last of eight waves that start together has ended."""

    def end(trips):
        ((trace, log),) = recording(loop(body, trips)).workgroups[0]
        chip = CHIPS["gfx1200"]
        events, simd = Lowering(chip, 32, False).events(trace, log.accesses), Machine(chip, 8, 4, False).busy_simd()
        groups = [simd.start([events], 0) for _ in range(8)]
        simd.run(lambda _: False)
        return max(group.end for group in groups)

    return 8 * 16 * 16 / (end(32) - end(16))


@pytest.mark.parametrize(("hint", "measured"), [(HINT, 0.49), ("", 0.23)])
def test_clangs_loop_of_one_chain(hint, measured):
    assert_near(rate_of_loop((hint + "v_fmac_f32 v2, s4, s5;") * 16), measured)


def sum_of_loads(hint):
    body = "s_wait_alu 0xfffe; s_and_b32 s9, s20, 0; s_wait_alu 0xfffe; v_lshl_or_b32 v3, s9, 7, v1; s_clause 15;"
    body += "".join(f"global_load_b32 v{16 + n}, v3, s[6:7] offset:{128 * n};" for n in range(16))
    return body + "".join(f"s_wait_loadcnt {15 - n}; {hint} v_fmac_f32 v{16 + n}, s4, v{15 + n};" for n in range(16))


@pytest.mark.parametrize(("hint", "measured"), [(HINT, 13.1), ("", 13.2)])
def test_clangs_sum_of_loads_in_one_wave(hint, measured):
    assert_near((alone(loop(sum_of_loads(hint), 8)) - alone(loop(sum_of_loads(hint), 4))) / 4 / 16, measured)


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="the model gives 0.50 and 0.35")
@pytest.mark.parametrize(("hint", "measured"), [(HINT, 0.37), ("", 0.20)])
def test_clangs_sum_of_loads_in_eight_waves(hint, measured):
    assert_near(rate_of_loop(sum_of_loads(hint)), measured)


def test_four_chains_need_no_hints():
    chains = [f"v_fma_f32 v{n}, v{n}, 1.0, 1.0;" for n in range(2, 6)]
    hinted = "".join("s_delay_alu instid0(VALU_DEP_4);" + link for link in chains)
    assert_near(cost("".join(chains)) / cost(hinted), 1)
    assert_near(busy_cost("".join(chains), 8) / busy_cost(hinted, 8), (1, 1.01))


def test_chained_wmmas_need_no_hints():
    assert_near(busy_cost(WMMA_12.format(16), 8) / busy_cost(HINT + WMMA_12.format(16), 8), 1)


def test_a_needless_hint_is_obeyed():
    assert_near(cost(HINT + MOVE), 5)


def test_an_unhinted_chain_slows_down_on_gfx11():
    assert_near(cost(FMA, chip="gfx1100"), 9)
    short = estimate(recording(FMA * 5, chip="gfx1100"), 1, effort=1)
    assert_near(short.stalls / 4 + 1, 5)
    assert_near(cost(HINT + FMA, chip="gfx1100"), 5)


def test_a_dozen_additions_can_be_issued_and_waiting():
    assert gap(FMA * 9, MOVE) == 1 and gap(FMA * 14, MOVE) == 5


def test_eight_wmmas_can_be_issued_and_waiting():
    wmma = WMMA_11.format(16)
    assert gap(wmma * 7, wmma, chip="gfx1100") == 1 and gap(wmma * 8, wmma, chip="gfx1100") > 24


@pytest.mark.parametrize(
    ("instruction", "pipe", "latency"),
    [
        ("v_add_f32 v{0}, v0, v{1}", 1, 5),
        ("v_pk_add_f16 v{0}, v0, v{1}", 1, 5),
        ("v_cvt_f32_i32 v{0}, v{1}", 1, 5),
        ("v_mov_b32 v{0}, v{1} quad_perm:[1,0,3,2]", 1, 5),
        ("v_permlane16_b32 v{0}, v{1}, 0, 0", 1, 5),
        ("v_dual_add_f32 v{0}, 1.0, v{1} :: v_dual_mov_b32 v3, 0", 1, 5),
        ("v_lshlrev_b64 v[{0}:{0}+1], 1, v[{1}:{1}+1]", 2, 6),
        ("v_mul_lo_u32 v{0}, v0, v{1}", 4, 8),
        ("v_mul_hi_u32 v{0}, v0, v{1}", 4, 8),
        ("v_mad_co_u64_u32 v[{0}:{0}+1], null, v0, v0, v[{1}:{1}+1]", 4, 7),
        ("v_exp_f32 v{0}, v{1}", 4, 10),
        ("v_add_f64 v[{0}:{0}+1], 1.0, v[{1}:{1}+1]", 32, 38),
        ("s_add_i32 s{0}, s{1}, 1", 1, 2),
        ("s_mul_i32 s{0}, s{1}, 3", 2, 3),
    ],
)
def test_rates_and_latencies(instruction, pipe, latency):
    assert_near(cost("".join(instruction.format(n, 10) + ";" for n in range(12, 44, 2)), times=4) / 16, pipe)
    assert_near(cost(instruction.format(10, 10)), latency)


@pytest.mark.parametrize(
    ("body", "measured"),
    [
        ("v_exp_f32 v2, v0;" + MOVE * 3, 4),
        (WMMA_12.format(16) + WMMA_12.format(24), 2 * 16),
        ("v_cmp_lt_f32 vcc_lo, v2, v0; v_cndmask_b32 v2, v0, v1, vcc_lo", 1 + 5),
        ("v_add_co_u32 v2, vcc_lo, v0, v0; v_add_co_ci_u32 v3, null, v0, v0, vcc_lo", 1 + 1),
        ("v_fma_f32 v2, v1, v5, v9; v_fma_f32 v3, v13, v17, v21", 2 * 5),
        ("v_fma_f32 v2, v1, v6, v11; v_fma_f32 v3, v13, v17, v22", 2 * 1),
        ("v_fma_f32 v2, v0, 0x3f400000, v1", 1.26),
        ("v_cmp_eq_u32 vcc_lo, s8, v0; s_and_b32 s8, vcc_lo, 1; s_wait_alu 0xfffe", 25),
        ("v_readfirstlane_b32 s8, v2; s_mul_i32 s8, s8, 3; v_add_nc_u32 v2, s8, v2", 28),
        ("v_readfirstlane_b32 s8, v2; s_mul_i32 s8, s8, 3; s_wait_alu 0xfffe; v_add_nc_u32 v2, s8, v2", 32),
        ("s_and_saveexec_b32 s8, -1; v_fma_f32 v2, v0, v0, v0; s_or_b32 exec_lo, exec_lo, s8", 12),
        ("s_cmp_eq_u32 0, 1; s_cbranch_scc1 0", 10),
        ("s_cmp_eq_u32 0, 0; s_cbranch_scc1 1; s_nop 0", 16),
        ("s_branch 0", 9),
        ("s_add_i32 s8, s4, s5", 2),
        ("s_add_i32 s8, s4, s6", 1),
    ],
)
def test_sequences(body, measured):
    assert_near(cost(body, times=64), measured)


def test_wmma_takes_twice_as_long_on_gfx11():
    assert_near(cost(WMMA_11.format(16), chip="gfx1100"), 32)


@pytest.mark.parametrize(("last", "measured"), [(3, 1.5), (1, 2.5)])
def test_banks_slow_fmac_pairs(last, measured):
    pair = "v_dual_fmac_f32 v[{0}], v[{0}+1], v[{0}+2] :: v_dual_fmac_f32 v[{0}+{1}+4], v[{0}+4], v[{0}+5];"
    assert_near(
        cost("".join(pair.format(n, last if last == 3 else 5) for n in range(4, 64, 12)), times=8) / 5, measured
    )


@pytest.mark.parametrize(
    ("first", "second", "measured"),
    [
        (MOVE, "ds_load_b32 v2, v1", (17, 19)),
        (MOVE, LOAD, (17, 19)),
        ("ds_load_b32 v2, v1", MOVE, (7, 12)),
        ("global_store_b128 v1, v[0:3], s[6:7]", MOVE, (7, 12)),
        ("v_readfirstlane_b32 s8, v0", "s_mov_b32 s9, 0", (16, 24)),
        ("v_mov_b32 v2, s4", "s_mov_b32 s9, 0", (5, 7)),
        ("s_add_i32 s8, s4, 1", "s_load_b32 s9, s[6:7], 0", (9, 10)),
        ("s_add_i32 s8, s4, 1", LOAD, (9, 10)),
        ("s_add_i32 s8, s4, 1", "v_readfirstlane_b32 s9, v0", (9, 10)),
        ("v_cmpx_le_u32 0, v0", "s_cbranch_execz 0", (16, 18)),
        ("v_cmp_eq_u32 vcc_lo, 0, v0; s_wait_alu 0xfffd", MOVE, 17),
        ("v_cmp_eq_u32 s8, 0, v0; s_wait_alu 0xf1ff", MOVE, 17),
        ("s_add_i32 s8, s4, 1; s_wait_alu 0xfffe", MOVE, 9),
        ("s_cmp_eq_u32 s4, 1", "s_cbranch_scc1 0", (7, 10)),
        ("s_cbranch_execz 0", MOVE, 3),
        ("s_cbranch_execnz 1; s_nop 0", MOVE, (9, 10)),
    ],
)
def test_crossings(first, second, measured):
    setup = "v_mov_b32 v2, 0; v_mov_b32 v3, 0; s_sleep 2;"
    assert_near(gap(setup + first, second), measured)


def test_a_taken_branch_on_gfx11():
    assert_near(gap("s_cbranch_execnz 1; s_nop 0", MOVE, chip="gfx1100"), 27)


@pytest.mark.parametrize(
    ("chip", "barrier"), [("gfx1100", "s_barrier"), ("gfx1200", "s_barrier_signal -1; s_barrier_wait -1")]
)
def test_barriers(chip, barrier):
    assert_near(cost(barrier + ";" + MOVE, chip=chip, items=64) - 1, (15, 21))


def test_skipping_a_region_pays_from_nine_instructions():
    def region(length, branch):
        return cost(f"s_mov_b32 exec_lo, 0; {branch}; {MOVE * length} 1: s_mov_b32 exec_lo, -1", times=4)

    assert region(7, "") < region(7, "s_cbranch_execz 1f") == region(11, "s_cbranch_execz 1f") < region(11, "")


@pytest.mark.parametrize(("kilobytes", "measured"), [(2, 1 + 21 / 256), (5, 1 + 34 / 640), (9, 2)])
def test_large_loops_outrun_the_instruction_cache(kilobytes, measured):
    body = f".rept {kilobytes * 128}; v_fma_f32 v2, v0, 1.0, 1.0; .endr"
    assert_near((alone(loop(body, 3)) - alone(loop(body, 2))) / (kilobytes * 128), measured)


@pytest.mark.parametrize(
    ("load", "stride", "port", "latency"),
    [("b32 v4", 4, 1, 32), ("b64 v[4:5]", 8, 2, 34), ("b128 v[4:7]", 16, 6, 38), ("b32 v4", 0, 1, 32)]
    + [("b32 v4", 4 * ways, ways, 31 + ways) for ways in (2, 8, 32)],
)
def test_lds_banks(load, stride, port, latency):
    setup, load = f"v_mul_u32_u24 v2, {stride}, v0", f"ds_load_{load}, v2;"
    assert_near(cost(load, setup), port)
    assert_near(cost(load + WAIT, setup), latency)


@pytest.mark.parametrize(
    ("wgp", "load", "size", "measured"),
    [(1, "b32 v4", 4, 64), (1, "b128 v[4:7]", 16, 64), (0, "b32 v4", 4, 125), (0, "b128 v[4:7]", 16, 85)],
)
def test_lds_bytes_a_cycle_for_a_compute_unit(wgp, load, size, measured):
    cycles = busy_cost(f"ds_load_{load}, v2", setup=f"v_mul_u32_u24 v2, {size}, v0", workgroup_processor_mode=wgp)
    assert_near(2 * 32 * size / cycles, measured)


@pytest.mark.parametrize(
    ("body", "measured"),
    [
        ("s_load_b32 s8, s[6:7], 0", (26, 36)),
        ("s_load_b32 s8, s[6:7], n * 64", (140, 210)),
        (LOAD, 81),
        ("global_load_b32 v2, v1, s[6:7] offset:(n % 100) * 128", (230, 255)),
        ("global_load_b32 v2, v1, s[6:7] offset:n * 128", (485, 500)),  # both the Infinity Cache and DRAM
        ("scratch_store_b32 off, v0, off; scratch_load_b32 v2, off, off", (270, 340)),
    ],
)
def test_load_latencies(body, measured):
    assert_near(cost(body + ";" + WAIT.replace("s_waitcnt 0", "s_wait_idle"), times=100), measured)


def test_the_cache_port():
    setup = "v_lshlrev_b32 v2, 4, v0"
    wide = busy_cost("global_load_b128 v[4:7], v2, s[6:7]", setup=setup)
    narrow = busy_cost("".join(f"global_load_b32 v4, v2, s[6:7] offset:{4 * n};" for n in range(4)), setup=setup)
    assert_near(2 * 512 / wide, 128)
    assert_near(narrow / wide, 2.9)
    assert_near(cost("global_load_b32 v4, v2, s[6:7]", "v_lshlrev_b32 v2, 7, v0", times=32), 32)


def test_three_waves_fill_the_dram_bus_however_they_load():
    def wave(loads):
        return estimate(recording("v_lshlrev_b32 v2, 4, v0;" + loads + "s_wait_idle"))

    wide = wave("global_load_b128 v[4:7], v2, s[6:7];")
    narrow = wave("".join(f"global_load_b32 v4, v2, s[6:7] offset:{4 * n};" for n in range(4)))
    assert_near(wide.latency / wide.dram_bound, 3)
    assert narrow.dram_bound == wide.dram_bound > narrow.throughput


def test_a_wave_ends_when_its_stores_have():
    assert_near(alone("global_store_b32 v1, v0, s[6:7]") - alone(""), (330, 1050))


@pytest.mark.parametrize(("vgprs", "helps"), [(64, False), (192, True)])
def test_releasing_vgprs_helps_only_where_they_are_the_limit(vgprs, helps):
    kept, released = (
        estimate(recording("global_store_b32 v1, v0, s[6:7];" + end, next_free_vgpr=vgprs, group_segment_fixed_size=0))
        for end in ("", "s_nop 0; s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)")
    )
    assert released.throughput < 0.75 * kept.throughput if helps else released.throughput >= kept.throughput
