"""Single instructions, assembled by llvm-mc, against values worked out from their definitions."""

import numpy as np
import pytest
from isa_samples import samples
from oracles import CHIPS
from sim_kernels import LANE, bits, build, run

from dagisel.loader.code_object import CodeObject
from dagisel.sim.dispatch import Dispatch
from dagisel.sim.fault import Fault
from dagisel.sim.step import Context, Step

NAN, SIGNALLING, TINY = 0x7FC00000, 0x7F800001, 0x00000003
OLD = "v_mov_b32 v20, 0xaaaabbbb;"
FLUSH = "s_denorm_mode 0;"
SCALAR = "; v_mov_b32 v20, s20; v_mov_b32 v21, src_scc"

# The assembly, its inputs, and its results.
GFX11 = [
    ("v_add_f32 v20, -|v10|, v11", [3.0, 1.0], [-2.0]),
    ("v_add_f32 v20, v10, v11 clamp; v_add_f32 v21, v12, v12 clamp", [0.75, 0.5, NAN], [1.0, 0]),
    ("v_add_f32 v20, v10, v10 mul:4", [1.0], [2.0]),
    (FLUSH + "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 9, 1), 0; v_add_f32 v20, v10, v10 mul:4", [1.0], [8.0]),
    ("v_add_f32 v20, v10, v10;" + FLUSH + "v_add_f32 v21, v10, v10; v_mul_f32 v22, -0.5, v11",
     [TINY, 2.0**-126], [6, 0, -0.0]),
    (FLUSH + "v_cndmask_b32 v20, 0, -v10, exec_lo; v_cmp_class_f32 s20, v10, 128; v_mov_b32 v21, s20",
     [TINY], [0x80000003, -1]),
    ("s_round_mode 1; v_add_f32 v20, v10, v11; s_round_mode 2; v_sub_f32 v21, v10, v10",
     [1.0, 1e-30], [0x3F800001, -0.0]),
    ("s_round_mode 4; v_cvt_f32_f64 v20, v[10:11]; s_round_mode 1; v_cvt_f32_f64 v21, v[10:11]",
     [1, 0x3FF00000], [0x3F800001, 0x3F800000]),
    ("s_round_mode 15; v_cvt_f32_u32 v20, v10; s_getreg_b32 s20, hwreg(HW_REG_MODE, 0, 8); v_mov_b32 v21, s20",
     [-1], [0x4F7FFFFF, 255]),
    ("v_max_f32 v20, v10, v11; v_max_f32 v21, v10, v12; v_min_f32 v22, 0, v13",
     [1.0, NAN, SIGNALLING, -0.0], [1.0, NAN | 1, -0.0]),
    ("v_med3_f32 v20, v10, v11, v12; v_med3_f32 v21, v10, v11, v13", [5.0, 1.0, 3.0, NAN], [3.0, 1.0]),
    ("v_minmax_f32 v20, v10, v11, v12; v_maxmin_i32 v21, -3, 7, 5", [5.0, 1.0, 3.0], [3.0, 5]),
    ("v_rcp_f32 v20, v10; v_exp_f32 v21, v11; v_sin_f32 v22, 0.5; v_cos_f32 v23, 0.5",
     [TINY, -140.0], [np.inf, 0, 0, -1.0]),
    ("v_cvt_i32_f32 v20, v10; v_cvt_u32_f32 v21, -4.0; v_cvt_nearest_i32_f32 v22, -0.5", [3e10], [2**31 - 1, 0, 0]),
    ("v_cvt_pk_norm_i16_f32 v20, -2.0, 1.0; v_cvt_pk_i16_i32 v21, v10, -2", [70000], [0x7FFF8001, 0xFFFE7FFF]),
    ("v_cvt_pk_u8_f32 v20, v10, 2, v11; v_sat_pk_u8_i16 v11.l, v12; v_mov_b32 v21, v11",
     [300.0, 0, 0xFFFF0123], [0xFF0000, 0xFF]),
    (OLD + "v_add_f16 v20.h, v10.h, v10.l", [0x40003C00], [0x4200BBBB]),
    (OLD + "v_mad_u16 v20.l, v10.h, v10.l, 1", [0x00030005], [0xAAAA0010]),
    (OLD + "v_swap_b16 v20.l, v10.h; v_mov_b32 v21, v10", [0x11112222], [0xAAAA1111, 0xBBBB2222]),
    (OLD + "v_fma_mixhi_f16 v20, v10, v11, 1.0 op_sel:[1,0,0] op_sel_hi:[1,0,1]", [0x40000000, 3.0], [0x4700BBBB]),
    ("v_pk_add_f16 v20, v10, 1.0; v_pk_add_f16 v21, v10, 1.0 op_sel_hi:[1,0] neg_hi:[1,0]",
     [0x40003C00], [0x40004000, 0xBC004000]),
    ("v_pk_sub_i16 v20, v10, v11 clamp; v_pk_mul_lo_u16 v21, v10, v11 op_sel:[1,1] op_sel_hi:[0,0]",
     [0x80000005, 0x00010007], [0x8000FFFE, 0x00238000]),
    ("v_dot2_f32_f16 v20, v10, v10, 1.0 neg_lo:[1,0,0]; v_dot2_f32_bf16 v21, v11, v11, 0",
     [0x42004000, 0x40404000], [6.0, 13.0]),
    ("v_dot4_i32_iu8 v20, v10, v10, 1 neg_lo:[1,0,0]; v_dot8_u32_u4 v21, v10, v10, -1 clamp", [0xFF000002], [-250, -1]),
    ("v_add_nc_u32 v20, v10, 9 clamp; v_sub_nc_i32 v21, v11, 1 clamp; v_mad_i32_i24 v22, v10, 3, 1",
     [-2, 1 << 31], [-1, 1 << 31, -5]),
    ("v_mad_u64_u32 v[20:21], s20, v10, v10, -1; v_mov_b32 v22, s20", [-1], [0, 0xFFFFFFFE, -1]),
    ("v_mad_u64_u32 v[20:21], s20, v10, v10, -1 clamp", [-1], [-1, -1]),
    ("v_bfe_i32 v20, v10, 4, 4; v_bfe_i32 v21, v10, 28, 9; v_bfe_i32 v22, v10, 4, 32", [0x800000E0], [-2, -8, 0]),
    ("v_cls_i32 v20, -2; v_cls_i32 v21, -1; v_alignbyte_b32 v22, 1, v10, 3", [0xAB000000], [31, -1, 0x1AB]),
    ("v_sad_u8 v20, v10, v11, 1; v_msad_u8 v21, v10, v11, 0; v_lerp_u8 v22, v10, v11, 1",
     [0x0A0102, 0x000507], [20, 9, 0x050305]),
    ("v_qsad_pk_u16_u8 v[20:21], v[10:11], 0, 1", [0x04030201, 0x08070605], [14 << 16 | 11, 22 << 16 | 18]),
    ("v_ashrrev_i64 v[20:21], 4, 0x80000000; v_lshrrev_b64 v[22:23], 4, 0x80000000", [], [0xF8000000, -1, 1 << 27, 0]),
    ("v_mov_b32 v20, 1; v_mov_b32 v21, 2; v_dual_mov_b32 v20, v21 :: v_dual_mov_b32 v21, v20", [], [2, 1]),
    ("s_mov_b32 m0, 1; v_movrels_b32 v20, v10; v_movreld_b32 v20, 7", [3, 4], [4, 7]),
    ("s_mov_b32 m0, 2; s_movreld_b32 s18, 9; s_cmp_eq_u32 0, 0" + SCALAR, [], [9, 1]),
    ("s_add_i32 s20, 0x7fffffff, 1" + SCALAR, [], [1 << 31, 1]),
    ("s_sub_u32 s20, 0, 1; s_subb_u32 s20, 5, 4" + SCALAR, [], [0, 0]),
    ("s_bfe_i32 s20, -2, 0x00280004" + SCALAR, [], [-1, 1]),
    ("s_movk_i32 s20, 0xfffe; s_mulk_i32 s20, 3; s_cmpk_gt_u32 s20, 0xffff" + SCALAR, [], [-6, 1]),
    ("s_lshl2_add_u32 s20, 0x40000001, 1" + SCALAR, [], [5, 1]),
    ("s_and_not1_saveexec_b32 s20, 15; s_mov_b32 exec_lo, s20" + SCALAR, [], [-1, 0]),
    ("s_mov_b32 exec_lo, 6; v_cmp_le_u32 s20, 0, v0; s_mov_b32 exec_lo, -1; v_mov_b32 v20, s20", [], [6]),
    ("s_call_b64 s[20:21], 1; s_branch 2; v_mov_b32 v20, 5; s_setpc_b64 s[20:21]", [], [5]),
    (OLD + "v_mov_b32 v20, v0 row_shr:1; v_mov_b32 v21, v0 row_shl:2 bound_ctrl:1",
     [], [np.where(LANE % 16, LANE - 1, 0xAAAABBBB), (LANE + 2) * (LANE % 16 < 14)]),
    (OLD + "v_sub_nc_u32 v20, v0, v0 row_xmask:1 row_mask:1 bank_mask:2",
     [], [np.where(LANE // 4 == 1, (LANE ^ 1) - LANE, 0xAAAABBBB)]),
    ("v_mov_b32 v20, v0 dpp8:[7,6,5,4,3,2,1,0]; v_mov_b32 v21, v0 row_ror:3",
     [], [LANE ^ 7, LANE & 16 | LANE - 3 & 15]),
    ("v_permlanex16_b32 v20, v0, 0, -1", [], [LANE & 16 ^ 16 | 15 * (LANE >> 3 & 1)]),
    ("ds_swizzle_b32 v20, v0 offset:swizzle(SWAP,4); ds_permute_b32 v21, v1, v0 offset:4",
     [], [LANE ^ 4, LANE - 1 & 31]),
    ("ds_swizzle_b32 v20, v0 offset:swizzle(ROTATE,0,1); ds_swizzle_b32 v21, v0 offset:swizzle(FFT,0)",
     [], [LANE + 1 & 31, [int(f"{n:05b}"[::-1], 2) for n in LANE]]),
    ("ds_store_b32 v10, v10; ds_inc_rtn_u32 v20, v10, v11; ds_load_b32 v21, v10", [0, 4], [LANE % 5, 2]),
    ("s_mov_b32 m0, 0; ds_store_addtid_b32 v0; ds_append v20 offset:8; ds_load_b32 v21, v10", [8], [2, 34]),
    (OLD + "global_load_d16_hi_i8 v20, v10, s[6:7]; global_store_b32 v10, v11, s[6:7]; global_load_i8 v21, v10, s[6:7]",
     [4, 0x80], [0x1BBBB, -128]),
    ("global_atomic_cmpswap_b32 v20, v10, v[11:12], s[6:7] glc", [20, 9, 5], [np.where(LANE, 9, 5)]),
    ("s_mov_b64 s[20:21], src_private_base; v_mov_b32 v11, s21; flat_store_b32 v[10:11], v0;"
     "scratch_load_b32 v20, off, off offset:8",
     [8], [LANE]),
    ("s_mov_b64 s[20:21], src_shared_base; v_mov_b32 v2, s21; flat_store_b32 v[1:2], v0; ds_load_b32 v20, v1",
     [], [LANE]),
]  # fmt: skip
GFX12 = [
    ("v_max_num_f32 v20, v10, v11; v_maximum_f32 v21, v10, v11", [1.0, SIGNALLING], [1.0, NAN | 1]),
    ("s_mov_b32 s20, 1.0; s_fmac_f32 s20, 2.0, 4.0; v_s_sqrt_f32 s20, s20; s_cmp_lt_f32 s20, 4.0" + SCALAR,
     [], [3.0, 1]),
    ("s_mul_u64 s[20:21], -1, 3; v_mov_b32 v20, s20; v_mov_b32 v21, s21", [], [-3, -1]),
    ("v_cvt_f32_fp8 v20, v10 byte_sel:1; v_cvt_f32_bf8 v21, v10 byte_sel:2", [0x00C07E00], [448.0, -2.0]),
    (OLD + "v_cvt_pk_fp8_f32 v20.h, 1.0, -2.0; v_mov_b32 v21, 0; v_cvt_sr_bf8_f32 v21, 1.0, 0 byte_sel:1",
     [], [0xC038BBBB, 0x3C00]),
    ("s_load_u8 s20, s[6:7], 12; v_mov_b32 v20, s20", [], [3]),
    ("global_store_b32 v10, v10, s[6:7]; global_atomic_pk_add_bf16 v10, v11, s[6:7]; global_load_b32 v20, v10, s[6:7]",
     [0, 0x3F80BF80], [0x4200C200]),
    ("v_mul_u32_u24 v2, 16, v10; global_load_tr_b128 v[20:23], v2, s[6:7]",
     [LANE % 8], [np.where(LANE % 2, 0, (LANE % 8 // 2 + 8 * i) * 0x10001 + 0x40000) for i in range(4)]),
]  # fmt: skip


@pytest.mark.parametrize(
    ("chip", "body", "inputs", "expected"),
    [pytest.param(chip, *row, id=row[0]) for chip, rows in zip(CHIPS, (GFX11, GFX12), strict=True) for row in rows],
)
def test_instruction(chip, body, inputs, expected):
    results = run(body, *inputs, results=len(expected), chip=chip)
    assert results.tolist() == [np.broadcast_to(bits(value), 32).tolist() for value in expected]


@pytest.mark.parametrize(("chip", "reach"), [("gfx1100", 32), ("gfx1200", 64)])
def test_wave64_crossbar_reach(chip, reach):
    lane = np.arange(64)
    body = "ds_bpermute_b32 v20, v1, v0 offset:4; v_permlane64_b32 v21, v0; v_mbcnt_hi_u32_b32 v22, -1, 0"
    results = run(body, results=3, chip=chip, wave_size=64)
    assert (results == [lane & -reach | lane + 1 & reach - 1, lane ^ 32, np.maximum(lane - 32, 0)]).all()


def descriptor(records, flags=3 << 28, stride=0):
    return f"s_mov_b32 s8, s6; s_or_b32 s9, s7, {stride << 16}; s_mov_b32 s10, {records}; s_mov_b32 s11, {flags};"


@pytest.mark.parametrize("chip", CHIPS)
def test_buffer_range_checks(chip):
    raw = descriptor(40) + "s_mov_b32 s12, 16; buffer_load_b64 v[20:21], v1, s[8:11], s12 offen;"
    raw += "buffer_store_b32 v0, v1, s[8:11], null offen offset:32; global_load_b32 v22, v1, s[6:7];"
    indexed = descriptor(3, 1 << 28, stride=8) + "buffer_load_b32 v23, v0, s[8:11], null idxen offset:4"
    expected = [
        (LANE + 4) * (LANE < 10), (LANE + 5) * (LANE < 9), np.where(LANE // 2 == 4, LANE - 8, LANE),
        (2 * LANE + 1) * (LANE < 3),
    ]  # fmt: skip
    assert (run(raw + indexed, results=4, chip=chip) == expected).all()


@pytest.mark.parametrize("chip", CHIPS)
def test_buffer_offset_wraps_before_the_range_check(chip):
    body = descriptor(40) + "buffer_load_b32 v20, v10, s[8:11], null offen offset:20"
    assert (run(body, -8, chip=chip) == 3).all()


def test_byte_float_dot_takes_abs_and_neg_of_its_addend():
    modifiers = ("neg_hi:[0,0,1]", "neg_lo:[0,0,1] neg_hi:[0,0,1]")
    body = ";".join(f"v_dot4_f32_fp8_fp8 v{20 + at}, v10, v10, v11 {each}" for at, each in enumerate(modifiers))
    assert run(body, 0x38, -4.0, results=2, chip="gfx1200")[:, 0].tolist() == [bits(5.0), bits(-3.0)]


@pytest.mark.parametrize("chip", CHIPS)
def test_buffer_formats(chip):
    body = descriptor(256, 3 << 28 | 42 << 12 | 0o1456)  # 8_8_8_8_UNORM, read as z, y, x, 1
    body += "tbuffer_store_format_xyzw v[10:13], v1, s[8:11], null format:[BUF_FMT_8_8_8_8_UNORM] offen;"
    body += "buffer_load_format_xyzw v[20:23], v1, s[8:11], null offen; buffer_load_b32 v24, v1, s[8:11], null offen;"
    body += "tbuffer_load_d16_format_xy v25, v1, s[8:11], null format:[BUF_FMT_8_8_SINT] offen"
    results = run(body, 2.0, 0.2, -1.0, 0.0, results=6, chip=chip)
    assert results[:, 3].tolist() == [0, bits(0.2), bits(1.0), bits(1.0), 0x33FF, 0x0033FFFF]


@pytest.mark.parametrize("wave_size", [32, 64])
def test_sparse_wmma_equals_dense_on_the_expanded_matrix(wave_size):
    """With every index pair (0, 1), the sparse product is the dense one with B's matching elements."""
    n = 64 // wave_size  # registers of A
    inputs = np.random.default_rng(0).integers(0, 2**32, (3 * n, wave_size))
    a, b, even = ("v10", "v[11:12]", "v2") if n == 1 else ("v[10:11]", "v[12:15]", "v[2:3]")
    body = "".join(f"v_perm_b32 v{2 + i}, v{11 + n + 2 * i}, v{10 + n + 2 * i}, 0x05040100;" for i in range(n))
    body += "".join(f"v_mov_b32 v{20 + i}, 0;" for i in range(4 * n)) + "v_mov_b32 v4, 0x44444444;"
    d, options = f"v[20:{19 + 4 * n}]", {"results": 4 * n, "chip": "gfx1200", "wave_size": wave_size}
    sparse = run(body + f"v_swmmac_i32_16x16x32_iu8 {d}, {a}, {b}, v4", *inputs, **options)
    dense = run(body + f"v_wmma_i32_16x16x16_iu8 {d}, {a}, {even}, {d}", *inputs, **options)
    assert dense.all() and (sparse == dense).all()


@pytest.mark.parametrize(("chip", "wave_size"), [("gfx1151", 32), ("gfx1100", 64), ("gfx1200", 32), ("gfx1200", 64)])
def test_every_row_runs_in_every_form(chip, wave_size):
    """On garbage, so a memory access or a trap may stop it; but nothing else may, and registers stay words."""
    case, hsaco = build("", chip=chip, wave_size=wave_size)
    dispatch = Dispatch(case, CodeObject(hsaco), withhold=True)
    program, refusals = dispatch.program, set()
    for op in program.isa.all():
        for inst in list(samples(program.isa, op, wave_size))[: None if wave_size == 32 else 1]:
            (wave,) = next(dispatch.workgroups())
            wave.set_scalars(0, [0] * 106)
            wave.set_scalars(125, [0])
            step = Step(inst, 0, 4, wave_size)
            try:
                program.compile(step, Context(program.isa, wave_size, wave.mode))
            except Fault as fault:
                refusals.add(fault.message)
                continue
            with np.errstate(all="ignore"):
                try:
                    step.act(wave) if step.act else wave.run_both_ways(step)
                except Fault:
                    assert step.act, op.name
            assert all(wave.v[i].dtype == np.uint32 and wave.v[i].shape == (wave_size,) for i in step.v_writes), op.name
            assert all(type(wave.s[code]) is int and 0 <= wave.s[code] < 2**32 for code in step.s_writes), op.name
    assert refusals <= {"DPP moves only 32 bits", "a matrix must be in VGPRs"}  # samples that the hardware lacks
