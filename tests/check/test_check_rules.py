"""Each rule of the checker on handwritten code: it finds the fault, and is silent once the fix is in.

In a snippet, `;` separates instructions. Text in {braces} is the fix, and {wrong|right} is a fix that replaces text.
"""

import re

import pytest
from llc_code import assemble

from dagisel.check.checker import check_code
from dagisel.target.chips import CHIPS

LOAD = "global_load_b32 v1, v0, s[0:1]"
OTHER_LOAD = "global_load_b32 v2, v0, s[0:1]"
USE = "v_mov_b32 v9, v1"
VALU = "v_mov_b32 v8, 0"
DRAIN = "s_waitcnt_depctr depctr_va_vdst(0)"
SETTLE = "s_waitcnt_depctr depctr_sa_sdst(0)"
MARK = "v_mov_b32 v0, s2"
EXPORT = "exp mrt0, v0, off, off, off"
SAMPLE = "image_sample_b v1, [v2, v3], s[0:7], s[8:11] dmask:1 dim:1D"
POINT_SAMPLE = "image_sample_lz v1, v2, s[0:7], s[8:11] dmask:1 dim:1D"
TEXEL = "image_load v4, v0, s[0:7] dmask:1 dim:1D"
RAY = "image_bvh8_intersect_ray v[10:19], [v[0:1], v[2:3], v[4:6], v[7:9], v20], s[0:3]"
ATTRIBUTE = "lds_param_load v1, attr0.x"
ALL = "s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)"
RETURN = "s_setpc_b64 s[30:31]"
DEALLOC = "s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)"
SYSTEM_STORE = "buffer_store_b32 v0, off, s[4:7], null scope:SCOPE_SYS"
LONG_BRANCH = (
    "s_getpc_b64 s[4:5]; pc: s_add_u32 s4, s4, (far-pc)&0xffffffff; s_addc_u32 s5, s5, (far-pc)>>32;"
    "s_setpc_b64 s[4:5]; s_endpgm; far:"
)


def wmma(result, first, addend):
    return (
        f"v_wmma_f32_16x16x16_f16 v[{result}:{result + 7}], v[{first}:{first + 7}], v[8:15], v[{addend}:{addend + 7}]"
    )


def findings(target, code, vgprs=64, user_sgprs=15):
    """`target` is a chip, then any of w64, shader and function. The default is a wave32 kernel."""
    chip, *words = target.split()
    wave_size = 64 if "w64" in words else 32
    lines = [
        ".text",
        ".p2align 8",
        ".type f,@function",
        "f:",
        *code.split(";"),
        "s_endpgm",
        ".Lend:",
        ".size f, .Lend-f",
    ]
    if not {"shader", "function"} & set(words):
        lines += [
            ".rodata", ".p2align 6", ".amdhsa_kernel f", f".amdhsa_next_free_vgpr {vgprs}", ".amdhsa_next_free_sgpr 40",
            f".amdhsa_user_sgpr_count {user_sgprs}", f".amdhsa_wavefront_size32 {int(wave_size == 32)}",
            ".amdhsa_enable_private_segment 1", ".end_amdhsa_kernel",
        ]  # fmt: skip
    return check_code(assemble("\n".join(lines) + "\n", chip, f"-mattr=+wavefrontsize{wave_size}"))


FAULTS = [
    ("missing-wait", "gfx1100 function", f"{{{ALL}}}; {USE}; s_setpc_b64 s[4:5]"),
    ("missing-wait", "gfx1100", f"{LOAD}; {{s_waitcnt vmcnt(0)}}; {USE}"),
    ("missing-wait", "gfx1100", f"{LOAD}; {OTHER_LOAD}; s_waitcnt vmcnt({{2|1}}); {USE}"),
    ("missing-wait", "gfx1100", f"{LOAD}; global_store_b32 v0, v0, s[0:1]; s_waitcnt vmcnt({{1|0}}); {USE}"),
    ("missing-wait", "gfx1100", f"{LOAD}; {{s_waitcnt vmcnt(0)}}; v_mov_b32 v1, 0"),
    ("missing-wait", "gfx1100", f"{LOAD}; s_cbranch_scc0 on; {OTHER_LOAD}; on: s_waitcnt vmcnt({{1|0}}); {USE}"),
    ("missing-wait", "gfx1100", f"top: {USE}; {LOAD}; {{s_waitcnt vmcnt(0)}}; s_cbranch_scc0 top"),
    ("missing-wait", "gfx1100", f"{LOAD}; {LONG_BRANCH} {{s_waitcnt vmcnt(0)}}; {USE}"),
    ("missing-wait", "gfx1100", f"flat_load_b32 v1, v[2:3]; s_waitcnt vmcnt(0) {{lgkmcnt(0)}}; {USE}"),
    ("missing-wait", "gfx1100", "global_load_d16_hi_b16 v1, v0, s[0:1]; {s_waitcnt vmcnt(0)}; v_mov_b16 v1.l, 0"),
    ("missing-wait", "gfx1100", f"s_load_b32 s2, s[0:1]; s_load_b32 s3, s[0:1]; s_waitcnt lgkmcnt({{1|0}}); {MARK}"),
    (
        "missing-wait", "gfx1100",
        f"ds_load_b32 v1, v0; ds_load_b32 v2, v0; s_load_b32 s2, s[0:1]; s_waitcnt lgkmcnt({{1|0}}); {USE}",
    ),
    ("missing-wait", "gfx1100", "s_sendmsg_rtn_b32 s2, 128; {s_waitcnt lgkmcnt(0)}; s_mov_b32 s3, s2"),
    ("missing-wait", "gfx1100", f"{EXPORT}; {{s_waitcnt expcnt(0)}}; v_mov_b32 v0, 0"),
    ("missing-wait", "gfx1100 function", f"{{{ALL}}}; {USE}; {RETURN}"),
    ("missing-wait", "gfx1100 function", f"{ALL}; {LOAD}; {{{ALL}}}; {RETURN}"),
    ("missing-wait", "gfx1200", f"{LOAD}; {{s_wait_loadcnt 0}}; {LOAD}"),
    ("missing-wait", "gfx1200", f"{LOAD}; ds_load_b32 v2, v0; s_wait_{{store|load}}cnt_dscnt 0; {USE}"),
    ("missing-wait", "gfx1200", "s_barrier_signal_isfirst -1; {s_wait_kmcnt 0}; s_cselect_b32 s0, 1, 0"),
    ("missing-wait", "gfx1200", "s_barrier_signal_isfirst -1; {s_barrier_wait -1}; s_cmp_eq_u32 0, 0"),
    ("missing-wait", "gfx1100", f"{SAMPLE}; {TEXEL}; s_waitcnt vmcnt({{2|1}}); {USE}"),
    ("missing-wait", "gfx1100", f"{SAMPLE}; {{{LOAD}|{POINT_SAMPLE}}}"),
    ("missing-wait", "gfx1150", f"{SAMPLE}; {{{POINT_SAMPLE}|{SAMPLE}}}"),
    ("missing-wait", "gfx1200", f"{SAMPLE}; s_wait_{{load|sample}}cnt 0; {USE}"),
    ("missing-wait", "gfx1200", f"{SAMPLE}; {TEXEL}; s_wait_samplecnt {{1|0}}; {USE}"),
    ("missing-wait", "gfx1200", f"{RAY}; s_wait_{{sample|bvh}}cnt 0; v_mov_b32 v0, v9"),
    ("missing-wait", "gfx1200 function", f"s_wait_loadcnt_dscnt 0; s_wait_kmcnt 0; {{s_wait_idle}}; {USE}; {RETURN}"),
    ("missing-wait", "gfx1100", f"{EXPORT}; {{s_waitcnt expcnt(0)}}; s_mov_b32 exec_lo, 0"),
    ("missing-wait", "gfx1100", f"{EXPORT}; exp {{pos0|mrt1}}, v1, off, off, off; s_waitcnt expcnt(1); {MARK}"),
    ("missing-wait", "gfx1100", f"{EXPORT}; {'exp mrt1, v1, off, off, off;' * 6} {{exp mrt1, v1, v1, v1, v1}}; {MARK}"),
    ("missing-wait", "gfx1100", f"{EXPORT}; s_mov_b32 exec_lo, {{1|0}}; exp mrt0, off, off, off, off done"),
    ("missing-wait", "gfx1100", f"{ATTRIBUTE}; lds_direct_load v2; v_interp_p10_f32 v3, v1, v0, v1 wait_exp:{{2|1}}"),
    ("missing-wait", "gfx1100", f"{ATTRIBUTE}; {EXPORT}; v_interp_p10_f32 v3, v1, v0, v1 wait_exp:{{1|0}}"),
    ("missing-wait", "gfx1100 shader", f"{SAMPLE}; {{s_waitcnt vmcnt(0)}}; s_cbranch_scc0 .Lend"),
    ("sgpr-read", "gfx1200 shader", f"{MARK}; s_mov_b32 s2, 0; {{{TEXEL}; s_wait_loadcnt 0}}; s_branch .Lend"),
    ("system-store", "gfx1200", f"{SAMPLE}; {{s_wait_samplecnt 0}}; {SYSTEM_STORE}"),
    ("clause", "gfx1100", f"s_clause 1; {TEXEL}; {{{SAMPLE}|{TEXEL}}}"),
    ("clause", "gfx1100", f"s_clause 1; {LOAD}; {{{TEXEL}|{OTHER_LOAD}}}"),
    ("trans-use", "gfx1100", f"v_rcp_f32 v1, v0; {{{DRAIN}}}; {USE}"),
    ("trans-use", "gfx1100", f"v_rcp_f32 v1, v0; {f'{VALU};' * 5} s_nop 7; {{{VALU}}}; {USE}"),
    ("trans-use", "gfx1100", f"v_rcp_f32 v1, v0; v_exp_f32 v2, v0; {{v_exp_f32 v3, v0}}; {USE}"),
    ("trans-use", "gfx1100", f"v_rcp_f32 v1, v0; s_cbranch_scc0 on; {DRAIN}; on: {{ds_store_b32 v0, v0}}; {USE}"),
    ("trans-use", "gfx1100", f"v_rcp_f32 v1, v0; {{{DRAIN}}}; v_dual_mov_b32 v2, v4 :: v_dual_fmac_f32 v1, v5, v6"),
    ("mad64-overlap", "gfx1100", "v_mad_u64_u32 {v[2:3]|v[4:5]}, null, v0, v1, v[2:3]"),
    ("mad64-overlap", "gfx1100", "v_mad_u64_u32 v[3:4], null, v0, v1, v[2:3]; v_mov_b32 v9, {v4|v3}"),
    (
        "trap", "gfx1100",
        "s_trap 2; {s_sendmsg_rtn_b32 s0, 128; s_waitcnt lgkmcnt(0); s_mov_b32 m0, s0; s_sendmsg 1; halt: s_sethalt 5;"
        "s_branch halt}",
    ),
    (
        "partial-forwarding", "gfx1100 w64",
        f"v_mov_b32 v1, 0; s_mov_b64 exec, -1; v_mov_b32 v2, 0; {{{DRAIN}}}; v_add_f32 v3, v1, v2",
    ),
    (
        "partial-forwarding", "gfx1151 w64",
        f"v_mov_b32 v1, 0; {VALU}; s_mov_b64 exec, -1; {VALU}; {{{VALU}}}; v_mov_b32 v2, 0; v_add_f32 v3, v1, v2",
    ),
    (
        "partial-forwarding", "gfx1100 w64",
        f"v_mov_b32 v1, 0; s_mov_b64 exec, -1; v_mov_b32 v2, 0; {f'{VALU};' * 4} {{{VALU}}}; v_add_f32 v3, v1, v2",
    ),
    ("mask-write", "gfx1100 w64", f"v_cndmask_b32 v1, 0, 1, s[2:3]; s_mov_b32 s3, 0; {{{SETTLE}}}; s_mov_b32 s4, s3"),
    (
        "mask-write", "gfx1100 w64",
        "v_div_fmas_f32 v1, v1, v2, v3; v_cmp_eq_u32 vcc, 0, v0; {s_waitcnt_depctr depctr_va_vcc(0)};"
        "s_mov_b64 s[4:5], vcc",
    ),
    (
        "mask-write", "gfx1150 w64",
        f"v_cndmask_b32 v1, 0, 1, s[2:3]; s_mov_b32 s2, 0; s_mov_b32 s3, 0; {{{SETTLE}}}; s_mov_b32 s4, s5; {SETTLE}",
    ),
    ("scratch-swizzle", "gfx1100", "s_mov_b32 s2, 16; scratch_load_u8 v1, v0, s2 offset:{1|4}"),
    ("scratch-swizzle", "gfx1100", "s_mov_b32 s2, 2; v_lshlrev_b32 v0, {1|2}, v0; scratch_store_b8 v0, v1, s2"),
    ("cmpx-permlane", "gfx1200", "v_cmpx_eq_u32 0, v0; v_nop; {v_mov_b32 v1, v1}; v_permlanex16_b32 v1, v1, 0, 0"),
    ("cmpx-permlane", "gfx1100", "v_cmpx_eq_u32 0, v0; s_nop 0; {v_mov_b32 v1, v1}; v_permlane16_b32 v1, v1, 0, 0"),
    ("wmma", "gfx1100", f"{wmma(16, 0, 16)}; s_nop 0; {{v_nop}}; {wmma(24, 16, 24)}"),
    (
        "wmma", "gfx1200",
        "v_wmma_f32_16x16x16_f16 v[16:23], v[0:3], v[4:7], v[16:23]; {v_nop};"
        "v_swmmac_f32_16x16x32_f16 v[24:31], v[0:3], v[4:11], v16",
    ),
    ("lds-direct", "gfx1100", f"{USE}; {VALU}; lds_direct_load v1 wait_vdst:{{2|1}}"),
    ("lds-direct", "gfx1100", f"{USE}; v_rcp_f32 v2, v3; lds_param_load v1, attr0.x wait_vdst:{{1|0}}"),
    ("lds-direct", "gfx1100", "ds_store_b32 v1, v2; {s_waitcnt_depctr depctr_vm_vsrc(0)}; lds_direct_load v1"),
    ("lds-direct", "gfx1200", "ds_store_b32 v1, v2; ds_direct_load v1 wait_vm_vsrc:{1|0}"),
    ("export-priority", "gfx1150 shader", f"s_setprio 2; {EXPORT}; {EXPORT}; {{s_setprio 0; s_nop 0; s_nop 0}}"),
    ("export-priority", "gfx1150 shader", f"{{s_setprio 2}}; {EXPORT}; s_setprio 0; s_nop 0; s_nop 0"),
    ("sgpr-read", "gfx1200", f"v_mov_b32 v0, s3; s_mov_b32 s2, 0; {{{SETTLE}}}; s_mov_b32 s4, s2"),
    ("sgpr-read", "gfx1200", f"{MARK}; s_mov_b32 s2, 0; {LOAD}; {{s_load_b32 s8, s[0:1]}}; {MARK}"),
    ("sgpr-read", "gfx1200", f"top: s_add_co_u32 s2, s6, 1; {{{SETTLE}}}; {MARK}; s_cbranch_scc0 top"),
    ("sgpr-read", "gfx1200", f"{MARK}; v_readfirstlane_b32 s2, v1; {{s_wait_alu depctr_va_sdst(0)}}; {MARK}"),
    (
        "sgpr-read", "gfx1200 w64",
        "v_cndmask_b32 v0, v1, v2; v_cmp_eq_u32 0, v0; s_wait_alu depctr_{va_sdst|va_vcc}(0); v_cndmask_b32 v0, v1, v2",
    ),
    ("sgpr-read", "gfx1200", f"v_cndmask_b32 v0, v1, v2; s_mov_b32 vcc_lo, 0; {{{SETTLE}}}; s_cbranch_vccz on; on:"),
    ("sgpr-read", "gfx1200", f"{MARK}; v_readfirstlane_b32 s2, v1; s_mov_b32 s4, {{s6|s3}}; {MARK}"),
    ("sgpr-read", "gfx1200 function", f"s_wait_idle; s_mov_b32 s2, 0; {{{SETTLE}}}; {RETURN}"),
    ("sgpr-read", "gfx1200", f"s_swappc_b64 s[30:31], s[4:5]; s_mov_b32 s2, 0; {{{SETTLE}}}; s_mov_b32 s4, s2"),
    ("system-store", "gfx1200", f"{LOAD}; {{s_wait_loadcnt 0}}; {SYSTEM_STORE}"),
    ("system-store", "gfx1200", f"s_load_b32 s2, s[0:1]; {{s_wait_kmcnt 0}}; {SYSTEM_STORE}"),
    ("system-store", "gfx1200", f"s_swappc_b64 s[30:31], s[8:9]; {{s_wait_storecnt 0}}; {SYSTEM_STORE}"),
    (
        "pc-extension", "gfx1200",
        "s_getpc_b64 s[0:1]; {s_sext_i32_i16 s1, s1}; s_add_co_u32 s0, s0, 0x100; s_add_co_ci_u32 s1, s1, 0",
    ),
    ("overlap", "gfx1100", f"{{{wmma(16, 0, 20)}|{wmma(16, 0, 16)}}}"),
    ("overlap", "gfx1200", "v_qsad_pk_u16_u8 {v[0:1]|v[6:7]}, v[2:3], v1, v[4:5]"),
    ("clause", "gfx1100", f"s_clause 1; {LOAD}; {{{VALU}|{OTHER_LOAD}}}"),
    ("clause", "gfx1100", f"s_clause {{32|31}}; {f'{LOAD};' * 33}"),
    ("dealloc-vgprs", "gfx1100", f"{{s_nop 0}}; {DEALLOC}"),
    ("dealloc-vgprs", "gfx1100", f"scratch_store_b32 off, v0, off; {{s_waitcnt_vscnt null, 0}}; s_nop 0; {DEALLOC}"),
    ("register-count", "gfx1100", "v_lshlrev_b64 v[{63:64|62:63}], 1, v[0:1]"),
    (
        "register-count", "gfx1100",
        "s_getpc_b64 s[4:5]; s_add_u32 s4, s4, g@rel32@lo+4; s_addc_u32 s5, s5, g@rel32@hi+12;"
        f"s_swappc_b64 s[30:31], s[4:5]; s_endpgm; g: {ALL}; v_mov_b32 {{v64|v63}}, 0; {RETURN}",
    ),
    ("operands", "gfx1100", ".long 0xd6130000, {0x00080200|0x00040200}"),  # v_fma_f32 v0, s0, s1, s2 or s1
    ("operands", "gfx1200", ".long 0xd6fe7c00, {0x03fdfe00|0x03fdff02}, 1000"),  # s0 or v2, * 1000 + 1000
    ("wmma-exec", "gfx1100", f"v_cmpx_eq_u32 0, v0; {{s_cbranch_execz on}}; {wmma(16, 0, 16)}; on: s_nop 0"),
    ("wmma-exec", "gfx1100", f"s_and_saveexec_b32 s0, s1; s_cbranch_exec{{nz|z}} on; {wmma(16, 0, 16)}; on: s_nop 0"),
    ("wmma-exec", "gfx1100", f"top: {wmma(16, 0, 16)}; v_cmpx_eq_u32 0, v0; s_cbranch_{{scc0|execnz}} top"),
    ("wmma-exec", "gfx1100", f"s_mov_b32 exec_lo, 0; {{s_or_b32 exec_lo, exec_lo, s0}}; {wmma(16, 0, 16)}"),
    ("smem-alignment", "gfx1100", "s_load_b64 s[2:3], s[0:1], {2|4}"),
    ("smem-alignment", "gfx1200", "s_load_u16 s2, s[0:1], {1|2}"),
    ("smem-alignment", "gfx1200", "s_buffer_load_b32 s2, s[4:7], {s0|null} offset:2"),
    ("wave64-overlap", "gfx1100 w64", "v_cmp_gt_u32 {s[0:1]|s[2:3]}, s0, v0"),
    ("wave64-overlap", "gfx1100 w64", "v_cmp_gt_u32 vcc, {vcc_lo|s0}, v0"),
    ("wave64-overlap", "gfx1100 w64", "v_cmpx_gt_u32 {exec_lo|s0}, v0"),
    ("wave64-overlap", "gfx1200 w64", "v_add_co_ci_u32 v0, s[0:1], {s0|s2}, v0, s[0:1]"),
    ("wave64-overlap", "gfx1200 w64", "v_mad_co_u64_u32 v[2:3], {s[0:1]|null}, v0, v1, s[0:1]"),
    ("atomic-return", "gfx1100", "global_atomic_csub_u32 {|v3,} v[0:1], v2, off {|glc}"),
    ("atomic-return", "gfx1200", "buffer_atomic_cond_sub_u32 v2, off, s[4:7], null {|th:TH_ATOMIC_RETURN}"),
    ("div-scale", "gfx1100", "v_div_scale_f32 v0, vcc_lo, s0, v1, {v2|s0}"),
    ("wild-branch", "gfx1100", "s_cbranch_scc0 {100|0}"),
    ("unknown-instruction", "gfx1100", "{|s_endpgm}; .long 0xffffffff"),
]  # fmt: skip
WARNINGS = [
    ("export-done", "gfx1100 shader", f"s_cbranch_scc0 on; {EXPORT} done; s_endpgm; on: {{{EXPORT} done}}"),
    ("vopd-overwrite", "gfx1200", "v_dual_mov_b32 v0, 0 :: v_dual_add_nc_u32 v1, 5, {v0|v2}"),
    ("vopd-scalars", "gfx1100", "v_dual_cndmask_b32 v0, {s0|v4}, v2 :: v_dual_mov_b32 v1, v3"),
    ("vopd-scalars", "gfx1200", "v_dual_mov_b32 v1, v3 :: v_dual_fmaak_f32 v0, {s0|v4}, v2, 0x1234"),
    ("dot-constant", "gfx1100", "v_dot2_f32_f16 v0, v1, {1.0|s0}, 1.0"),
    ("dot-constant", "gfx1200", "v_dot4_f32_fp8_fp8 v0, {56|s0}, v1, v2"),
    ("vopd-parity", "gfx1100", "v_dual_mov_b32 v0, v2 :: v_dual_mov_b32 v1, {v4|v5}"),
    ("scratch-swizzle", "gfx1100", "{s_lshl_b32 s2, s2, 2}; scratch_load_u8 v1, v0, s2"),
    (
        "system-store", "gfx1200",
        f"{LOAD}; {{s_wait_loadcnt 0}}; global_store_b32 v0, v0, s[0:1] scope:SCOPE_SYS; s_wait_storecnt 0",
    ),
]  # fmt: skip


@pytest.mark.parametrize(("name", "target", "code"), FAULTS + WARNINGS, ids=[case[0] for case in FAULTS + WARNINGS])
def test_a_fault_is_found_and_its_fix_accepted(name, target, code):
    fix = re.compile(r"\{(?:([^{}|]*)\|)?([^{}]*)\}")
    found = findings(target, fix.sub(r"\1", code))
    assert {(finding.name, finding.is_error) for finding in found} == {(name, (name, target, code) in FAULTS)}
    assert findings(target, fix.sub(r"\2", code)) == []


@pytest.mark.parametrize(
    ("target", "code"),
    [
        ("gfx1100", f"{LOAD}; {LOAD}"),
        ("gfx1100", "global_load_d16_b16 v1, v0, s[0:1]; global_load_d16_hi_b16 v1, v0, s[0:1]"),
        ("gfx1100", f"{LOAD}; v_mov_b32 v0, 0; s_mov_b32 s0, 0"),
        ("gfx1100", f"{LOAD}; s_swappc_b64 s[30:31], s[4:5]; {USE}"),
        ("gfx1100", f"{wmma(16, 0, 16)}; {wmma(16, 0, 16)}"),
        ("gfx1100", "v_mov_b32 v1, 0; s_mov_b32 exec_lo, -1; v_mov_b32 v2, 0; v_add_f32 v3, v1, v2"),
        ("gfx1150", f"v_rcp_f32 v1, v0; {USE}; v_mad_u64_u32 v[2:3], null, v0, v1, v[2:3]; {EXPORT}; s_trap 2"),
        ("gfx1200", "v_dual_mov_b32 v0, v2 :: v_dual_mov_b32 v1, v6; scratch_load_u8 v1, v0, s2"),
        ("gfx1200", f"{LOAD}; global_inv; s_wait_loadcnt 1; {USE}"),
        ("gfx1200", f"s_mov_b32 s2, 0; {MARK}"),
        ("gfx1200", f"{MARK}; v_readfirstlane_b32 s2, v1; s_mov_b32 s4, s2; {MARK}"),
        ("gfx1200", f"{LOAD}; global_store_b32 v0, v0, s[0:1] scope:SCOPE_SYS"),
        ("gfx1200", LONG_BRANCH),
        ("gfx1100", "v_dual_mov_b32 v0, 0 :: v_dual_add_nc_u32 v1, 5, v0; v_cmp_gt_u32 s0, s0, v0"),
        ("gfx1100", "s_buffer_load_b32 s2, s[4:7], s0 offset:2"),
        ("gfx1200 shader", "s_getpc_b64 s[0:1]; s_mov_b64 s[2:3], s[0:1]; s_swappc_b64 s[30:31], s[2:3]"),
    ],
)
def test_safe_code_has_no_finding(target, code):
    assert findings(target, code) == []


def test_a_finding_names_both_instructions_and_the_fix():
    (finding,) = findings("gfx1100", f"{LOAD}; {OTHER_LOAD}; {USE}; {USE}")
    assert str(finding) == (
        "f: error: `v_mov_b32_e32 v9, v1` at 0x10 reads v1 while `global_load_b32 v1, v0, s[0:1]` at 0x0 may be in "
        "flight; put `s_waitcnt vmcnt(1)` before it [missing-wait]"
    )


@pytest.mark.parametrize("chip", [name for name in CHIPS if "generic" not in name])
def test_user_sgprs_are_padded_where_the_chip_needs_it(chip):
    names = [finding.name for finding in findings(chip, VALU, user_sgprs=2)]
    assert names == (["user-sgprs"] if chip in ("gfx1100", "gfx1102") else [])
