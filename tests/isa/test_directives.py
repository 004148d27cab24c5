"""Older mnemonics, expressions and directives give the bytes that llvm-mc gives."""

import pytest
from isa_samples import build
from llc_code import assemble as llvm_object
from oracles import CHIPS, run_tool

from dagisel.errors import DagiselError
from dagisel.isa.aliases import newer_spelling
from dagisel.isa.assemble import assemble
from dagisel.isa.encode import encode
from dagisel.isa.printer import format_inst
from dagisel.isa.table import instruction_set
from dagisel.target.chips import CHIPS as ROWS

ATOMICS = "swap cmpswap add sub smin umin smax umax and or xor inc dec".split()
OLDER = [f"{family}_atomic_{op}{wide}" for family in ("flat", "buffer") for op in ATOMICS for wide in ("", "_x2")]
OLDER += """global_atomic_csub global_atomic_fmin global_atomic_fmax global_load_ubyte_d16 flat_load_sbyte_d16_hi
flat_load_short_d16 flat_store_byte_d16_hi buffer_store_short_d16_hi buffer_load_format_d16_xyz
buffer_store_format_d16_hi_x tbuffer_load_format_d16_x global_load_dword_addtid ds_wrxchg_rtn_b64 ds_wrxchg2_rtn_b32
ds_wrxchg2st64_rtn_b32 s_andn1_saveexec_b32 s_orn1_saveexec_b64 s_andn1_wrexec_b32 s_flbit_i32 s_flbit_i32_b32
s_flbit_i32_b64 s_flbit_i32_i64 v_add_i32 v_sub_i32 v_cvt_flr_i32_f32 v_cvt_rpi_i32_f32 v_cvt_pknorm_i16_f32
v_dot4_i32_i8 v_dot8_i32_i4 v_ffbh_i32 v_fma_legacy_f32 v_mul_legacy_f32""".split()
ONLY_GFX11 = "global_atomic_fcmpswap s_inst_prefetch v_cmp_tru_f32 v_dot2c_f32_f16 v_fmac_legacy_f32".split()
TEXTS = {
    "expressions": """s_mov_b32 s0, 1 + 2 | 4
        s_mov_b32 s0, (1 << 20) - 7 / -2 * 3 % 5
        s_mov_b32 s0, ~0xff & 0x1234 ^ 010
        s_mov_b32 s0, (3 > 2) + (1 == 2 || 4)
        s_mov_b32 s0, -1 >> 40
        v_add_f32 v0, -(1 + 2), v1""",
    "symbols": """.set base, 4
        offset = -8
        .equ last, base + 1
        global_load_b64 v[base:last], v0, s[base:base + 1] offset:offset
        v_add_f32 v[last], -offset, v0
        base = base * 2
        s_nop base""",
    "repeats": """.set n, 0
        .rept 2
          .irp r, 3, 5
          1: s_add_i32 s\\r, s\\r, n ; a comment
          .endr
          n = n + 1
        .endr""",
    "macros": """.macro load to, from=v[2:3] at
          .if \\at > 8
            .ifdef nothing
              .error "never"
            .endif
            global_load_b32 \\to, \\from, off offset:\\at
          .elseif \\at
            s_nop \\at\\()1
          .else
            v_nop
          .endif
        .endm
        load v0,, 4 * 4
        load v1 v[4:5] 12
        load v1, at=1
        load v1, at=0""",
    "data": """.byte 0xff, 0, 0x80, 0xbe
        .short 7, 0
        .quad 0xbf800001bf800002
        .p2align 2
        .fill 2, 4, 0xbf800000""",
}


def both(text, chip, tmp_path):
    isa = instruction_set(ROWS[chip])
    (tmp_path / "a.o").write_bytes(llvm_object(text + "\n", chip))
    theirs = run_tool("llvm-objcopy-22", "-O", "binary", "-j", ".text", tmp_path / "a.o", "-")
    return b"".join(encode(inst, isa) for block in assemble(isa, text, 32) for inst in block.insts), theirs


@pytest.mark.parametrize("chip", CHIPS)
def test_older_mnemonics(chip, tmp_path):
    isa, lines = instruction_set(ROWS[chip]), []
    for name in OLDER + ONLY_GFX11 * (chip == "gfx1100"):
        op = isa[newer_spelling(name)]
        fields = {"offen": 1} if "buffer" in name else {}
        lines.append(name + " " + format_inst(build(isa, op, 32, fields), isa).partition(" ")[2])
    ours, theirs = both("\n".join(lines), chip, tmp_path)
    assert ours == theirs


@pytest.mark.parametrize("name", TEXTS)
def test_directives(name, tmp_path):
    ours, theirs = both(TEXTS[name], CHIPS[0], tmp_path)
    assert ours == theirs


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("v_nop\n.rept 2\nv_nop", "line 2 .* .rept has no .endr"),
        (".macro again\nagain\n.endm\nagain", "line 4 .* expand too far"),
        (".rept 100000\n.rept 100000\n.endr\n.endr", "expand too far"),
        ("v_nop\ns_nop 1 / 0", "line 2 .* cannot read `1/0`"),
        ("s_nop " + "(" * 5000, "cannot read"),
        ("a = b", "no number"),
    ],
)
def test_text_that_cannot_be_expanded_is_refused_by_line(text, message):
    with pytest.raises(DagiselError, match=message):
        assemble(instruction_set(ROWS[CHIPS[0]]), text, 32)
