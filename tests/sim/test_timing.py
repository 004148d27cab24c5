"""The timing model's figures for whole kernels, and the profile."""

import subprocess
import sys
from pathlib import Path

import pytest
from llc_code import llc_hsaco
from oracles import CORPUS
from sim_kernels import build

from dagisel.sim.fault import SimulationError
from dagisel.sim.launch import load_case
from dagisel.sim.performance import estimate, measure, record
from dagisel.sim.run import run_case
from dagisel.sim.timing.stream import Lowering
from dagisel.sim.timing.throughput import Machine
from dagisel.target.chips import CHIPS

LOAD = "global_load_b32 v2, v1, s[6:7];"
WAIT = "s_waitcnt vmcnt(0);"


def profile(body, **options):
    return run_case(*build(body, results=0, **options), profile=True).profile


def performance(body, **options):
    return measure(*build(body, results=0, **options))


def loop(body, trips):
    return f"s_mov_b32 s8, {trips - 1}; top: {body} s_sub_u32 s8, s8, 1; s_cbranch_scc0 top;"


def test_waves_hide_latency_up_to_the_occupancy():
    roomy, tight = (profile((LOAD + WAIT) * 4, groups=32, next_free_vgpr=vgprs) for vgprs in (96, 192))
    assert (roomy.occupancy, tight.occupancy) == (16, 8)
    for result in (roomy, tight):
        wave = result.performance
        assert wave.throughput == pytest.approx(wave.latency / wave.occupancy, rel=0.1)
        assert result.cycles == round(32 * wave.throughput)
    assert roomy.hot_spots[0][1].endswith("s_waitcnt vmcnt(0)")
    assert f"latency           {roomy.performance.latency:.0f} cycles" in str(roomy)
    assert f"throughput        {roomy.performance.throughput:.0f} cycles" in str(roomy)


def test_one_waves_loads_overlap_anothers_arithmetic():
    wave = performance(loop(LOAD + WAIT + "v_mov_b32 v2, 0;" * 100, 10))
    assert wave.latency > 2000 and 1000 <= wave.throughput < 1100


def test_wave64_takes_two_passes():
    assert performance("v_add_f32 v2, v0, v0;" * 100, wave_size=64).throughput == pytest.approx(200, rel=0.05)


def test_a_barrier_waits_for_the_slowest_wave():
    """Waves 0 and 4 share a SIMD. One sleeps before the barrier, and the other after it."""
    body = "v_cmp_gt_u32 vcc_lo, 128, v0; s_cbranch_vccz a; s_sleep 20; a: {} s_cbranch_vccnz b; s_sleep 20; b:"
    apart, joined = (performance(body.format(barrier), items=256).throughput for barrier in ("", "s_barrier;"))
    assert joined > 1.8 * apart


def test_a_workgroup_of_one_wave_skips_barriers():
    assert performance("s_barrier;" * 10).latency == performance("").latency + 10


def test_scratch_traffic_counts_bytes():
    body = "scratch_store_b64 off, v[0:1], off; scratch_load_u8 v2, off, off; scratch_load_b32 v2, off, off;"
    assert performance(loop(body + LOAD, 3)).scratch_traffic == 3 * 13


def test_a_budget_cuts_a_kernel_that_never_ends():
    kernel = build("top: v_mov_b32 v2, 0; s_barrier; s_branch top", results=0, items=256)
    short, long = (measure(*kernel, budget=budget) for budget in (301, 601))
    assert not short.complete and long.instructions - short.instructions == 300
    assert long.latency - short.latency == 100 * (1 + 16 + 27)
    assert measure(*build("", results=0), budget=100).complete


def test_a_clause_keeps_other_waves_off_the_port():
    """Interleaved, every wave gets its last result late; in clauses, the first wave gets its own at once."""
    machine = Machine(CHIPS["gfx1100"], 2, 4, False)

    def first_wave_ends(clause):
        recording = record(*build(f"{LOAD + WAIT} {clause} {'global_load_b128 v[4:7], v1, s[6:7];' * 8}", results=0))
        ((trace, log),) = recording.workgroups[0]
        events = Lowering(machine.chip, 32, False).events(trace, log.accesses)[-9:]
        simd = machine.busy_simd()
        groups = [simd.start([events], 0) for _ in range(2)]
        simd.run(lambda _: False)
        return groups[0].end

    assert first_wave_ends("s_clause 7;") < first_wave_ends("") - 30


def test_a_fault_is_reported_as_it_is_without_the_model():
    with pytest.raises(SimulationError, match="4-byte load at offset 1000"):
        performance("global_load_b32 v2, v1, s[6:7] offset:1000")


def test_a_recording_can_be_replayed_at_any_occupancy():
    recording = record(*build(LOAD + WAIT, results=0))
    assert estimate(recording) == estimate(recording)
    assert estimate(recording, occupancy=2).throughput == pytest.approx(estimate(recording).latency / 2, rel=0.02)


def test_capping_the_work_changes_little():
    phases = loop("v_add_f32 v2, v2, v0;", 1500) + loop("ds_load_b128 v[4:7], v1; s_waitcnt 0;", 500).replace(
        "top", "b"
    )
    recording = record(*build(phases, results=0))
    capped, whole = (estimate(recording, effort=effort).throughput for effort in (1, 300_000))
    assert capped != whole and capped == pytest.approx(whole, rel=0.1)


def test_the_trace_tool_tells_a_wrong_time_from_a_right_one(tmp_path):
    def rows(load_issues):
        return (
            "# kernel k\nwave\tissue\texec\tpacket\tpc\tdwords\tinstruction\n0\t0\t\tSTART\t\t\t\n"
            "0\t100\t109\tVALUINST\t0x0\t7E040300\tv_mov_b32 v2, v0\n"
            f"0\t{load_issues}\t\tLDS_RD\t0x4\tD8D80000 03000002\tds_load_b32 v3, v2\n"
        )

    (tmp_path / "gfx1100_sync.tsv").write_text(rows(118))
    (tmp_path / "gfx1100_early.tsv").write_text(rows(115))
    (tmp_path / "gfx1100_late.tsv").write_text(rows(121))
    tool = Path(__file__).parents[2] / "tools" / "timing_error.py"
    output = subprocess.run([sys.executable, tool, tmp_path], capture_output=True, text=True, check=True).stdout
    assert "| stalls | 100.0% of 1 | 0.0% of 2 |" in output


def test_lds_limits_occupancy():
    options = {"items": 256, "group_segment_fixed_size": 40000}
    assert profile("", **options).occupancy == 6
    assert profile("", **options, workgroup_processor_mode=0).occupancy == 4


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
