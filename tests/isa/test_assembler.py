"""The assembler for inline assembly, held against the printer and against llvm-mc."""

import random

import pytest
from isa_samples import llvm_encodings
from test_encoding import OPTIONAL, encoded_samples

from dagisel.errors import DagiselError
from dagisel.isa.assemble import assemble
from dagisel.isa.encode import encode
from dagisel.isa.printer import format_inst
from dagisel.isa.table import instruction_set
from dagisel.target.chips import CHIPS


def our_encoding(text, chip, wave_size=32):
    isa = instruction_set(CHIPS[chip])
    try:
        return b"".join(encode(inst, isa) for block in assemble(isa, text, wave_size) for inst in block.insts)
    except DagiselError as error:
        return str(error)


@pytest.mark.parametrize(("chip", "wave_size"), [("gfx1100", 32), ("gfx1150", 64), ("gfx1200", 32), ("gfx1200", 64)])
def test_printed_text_assembles_to_the_same_bytes(chip, wave_size):
    refused = []
    for _, text, code in encoded_samples(chip, wave_size):
        answer = our_encoding(text, chip, wave_size)
        if answer != code:
            assert isinstance(answer, str) and OPTIONAL.search(text), (text, answer)
            refused.append(text)
    answers = llvm_encodings(refused, chip, wave_size)
    assert [text for text, answer in zip(refused, answers, strict=True) if isinstance(answer, bytes)] == []


HANDWRITTEN = """
s_mov_b32 s0, -17
S_MOV_B32 s0 , 0b101
s_mov_b32 s0, 010
s_mov_b32 s0, 4*8 + 100
s_mov_b32 s[3], 1.5
s_mov_b64 s[0:1], -17
s_mov_b64 vcc, 0xffffffff
s_mov_b64 s[0:1], src_shared_base
s_mov_b32 ttmp4, scc
s_add_u32 s0, s1, 0x3f800000
s_andn2_b32 exec_lo, exec_lo, s0
s_ff1_i32_b32 s0, s1
s_movk_i32 s0, -2
s_load_dwordx4 s[4:7], s[0:1]
s_load_b32 s4, s[0:1], m0 offset:16
s_getreg_b32 s0, hwreg(HW_REG_MODE, 4, 4)
s_setreg_imm32_b32 hwreg(1, 0, 2), 3
s_delay_alu instid0(VALU_DEP_1) | instskip(NEXT) | instid1(SALU_CYCLE_1)
s_waitcnt_depctr depctr_va_vdst(0) & depctr_sa_sdst(0)
s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)
v_nop_e64
v_mov_b32 v0, 3.14159 ; a comment
v_mov_b32_e64 v0, /* here too */ 0 // and here
v_add_u32 v0, v1, v2
v_add_f32 v0, neg(abs(v1)), s2 clamp mul:2
v_add_f32 v0, -0.0, v1
v_add_f64 v[0:1], 2.5, v[2:3]
v_add_f64 v[0:1], 0x40040000, v[2:3]
v_pk_add_f16 v0, 1.5, v1 op_sel_hi:[0,1]
v_fmaak_f32 v0, v1, v2, 1.0
v_cndmask_b32 v0, v1, v2
v_cmp_lt_f32 v0, v1
v_cmp_lt_f32 s2, v0, v1
v_mov_b32 v0, v1 row_half_mirror bound_ctrl:0
v_mov_b32_dpp v0, v1 quad_perm:[1, 0, 3, 2] row_mask:0x3
v_add_f32 v0, v1, v2 row_xmask:15
v_dual_mul_f32 v0, 0x1234, v1 :: v_dual_fmaak_f32 v1, v2, v3, 0x1234
ds_read2st64_b32 v[0:1], v2 offset1:4
ds_write_b64 v0, v[2:3] offset: 8*4
global_load_dwordx2 v[0:1], v2, s[4:5] offset:-8
global_store_short v[0:1], v2, off
buffer_load_ubyte v0, off, s[4:7], s1
"""


@pytest.mark.parametrize("chip", ["gfx1100", "gfx1200"])
def test_handwritten_text_gives_the_bytes_of_llvm_mc(chip):
    lines = HANDWRITTEN.strip().splitlines()
    ours = [our_encoding(line, chip) for line in lines]
    assert list(zip(lines, ours, strict=True)) == list(zip(lines, llvm_encodings(lines, chip, 32), strict=True))


INVALID = {
    "v_frobnicate v0": "no instruction `v_frobnicate`",
    "s_load_b96 s[0:2], s[4:5], 0": "gfx1100 has no",
    "v_mov_b32 v0": "too few operands",
    "v_mov_b32 v0, v1, v2": "too many operands",
    "v_mov_b32 v256, 0": "no register v256",
    "v_mov_b32 s0, 0": "does not take s0",
    "v_mov_b32 v[0:1], 0": "takes 1 register in place of v[0:1]",
    "v_mov_b32 v0, 0x100000000": "is not between",
    "s_mov_b64 s[1:2], 0": "misaligned",
    "v_fma_f32 v0, s0, s1, s2": "more than two scalar values",
    "v_fma_f32 v0, 100, 200, v0": "two different literals",
    "v_add_f32_e32 v0, v1, s2": "32-bit form",
    "v_and_b32 v0, -v1, v2": "only a float operand",
    "v_cmp_lt_f32 vcc, v0, v1": "takes 1 register",
    "v_mov_b32 v0, v1 row_shl:16": "is not between 1 and 15",
    "v_rcp_f64 v[0:1], v[2:3] row_mirror": "no DPP form",
    "v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v2, v2": "one even and one odd",
    "v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v1, v5": "same bank",
    "global_load_b32 v0, v[0:1], off offset:4096": "no form",
    "global_load_b32 v0, v[0:1], off scope:SCOPE_SYS": "no form",
    "buffer_load_b32 v0, v1, s[0:3], 0": "needs offen or idxen",
    "s_nop 0 row_shr:1": "no form",
    "s_waitcnt vmcnt(64)": "is not between 0 and 63",
}


def test_invalid_text_is_refused_by_line_as_llvm_mc_refuses_it():
    for text, reason in INVALID.items():
        message = our_encoding(f"s_nop 0 /* two\nlines */\n{text}", "gfx1100")
        assert "line 3 " in message and reason in message
    assert all(isinstance(answer, str) for answer in llvm_encodings(list(INVALID), "gfx1100", 32))


def test_branches_find_their_labels():
    text = "s_branch end\n1: s_cbranch_scc0 1b\ns_cbranch_scc1 1f\n1:\ns_branch 1b\nend: s_endpgm"
    blocks = assemble(instruction_set(CHIPS["gfx1100"]), text, 32)
    targets = [[inst.target and inst.target.index for inst in block.insts] for block in blocks]
    assert targets == [[3], [1, 2], [2], [None]]
    assert "line 2 of the assembly: there is no label gone" in our_encoding("a:\ns_branch gone\nv_nop", "gfx1100")
    assert "defined twice" in our_encoding("a:\na:", "gfx1100")


def test_data_is_taken_only_if_it_is_instructions():
    assert our_encoding(".long 0xbe8000ff, 7\n.fill 2, 4, 0xbf800000", "gfx1100").hex() == (
        "ff0080be07000000000080bf000080bf"
    )
    assert "no known instruction" in our_encoding(".long -1", "gfx1100")
    assert "directive .section" in our_encoding(".section .data", "gfx1100")


@pytest.mark.parametrize("chip", ["gfx1100", "gfx1200"])
def test_damaged_text_is_refused_or_gives_instructions_that_print_back(chip):
    generator = random.Random(chip)
    isa = instruction_set(CHIPS[chip])
    lines = [text for _, text, _ in encoded_samples(chip, 32)[::20]] + HANDWRITTEN.splitlines() * 10
    pieces = [*" ,:|-[]().\n;é", "::", "off", "null", "1e999", "lit(", "0x", "9" * 30, ".fill ", "v1", "s[0:1]", ""]
    accepted = 0
    for _ in range(5000):
        line = generator.choice(lines)
        at = generator.randrange(len(line) + 1)
        piece = generator.choice(pieces + generator.choice(lines).split())
        line = line[:at] + piece + line[at + generator.randrange(4) :]
        try:
            blocks = assemble(isa, line, 32)
        except DagiselError:
            continue
        for inst in [inst for block in blocks for inst in block.insts if inst.target is None]:
            accepted += 1
            assert our_encoding(format_inst(inst, isa), chip) == encode(inst, isa), line
    assert accepted > 100
