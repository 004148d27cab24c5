"""The table, encoder, decoder and printer, held against llvm-mc and against each other."""

import re
from functools import cache

import pytest
from isa_samples import build, llvm_encodings, samples

from dagisel.errors import DecodeError, EncodeError
from dagisel.isa.constants import constant, word
from dagisel.isa.decode import decode
from dagisel.isa.encode import encode
from dagisel.isa.inst import CONSTANT, LITERAL, VGPR, Operand, register
from dagisel.isa.printer import format_inst
from dagisel.isa.table import TRANSPOSES, WMMA, instruction_set
from dagisel.target.chips import CHIPS

TARGETS = [("gfx1100", 32), ("gfx1150", 64), ("gfx1150", 32), ("gfx1200", 32), ("gfx1200", 64)]
# What only some instructions have. A sample without any of these is one that llvm-mc must accept.
OPTIONAL = re.compile(
    r"dpp8|row_mask|clamp|div:2|v_(dot|s_|wmma|swmmac|cndmask_b16.*s8).*op_sel|neg_lo|neg_hi|index_key"
    r"|tfe|-0x4|CASCADE_RETURN|RETURN scope:SCOPE_SYS"
    r"|gl._inv|barrier|lane_b32 .*0x1234|mma.* (5|-3|1.0|0.159\d+)$"
)


@cache
def encoded_samples(chip, wave_size):
    """Rows, texts and bytes. One target for each generation takes every sample; the rest take what may differ."""
    isa = instruction_set(CHIPS[chip])
    found = []
    for op in isa.all():
        if op.format == "VOPD" and wave_size == 64:
            continue
        varies = op.effects & (WMMA | TRANSPOSES) or instruction_set(CHIPS["gfx1100"]).get(op.name) is None
        for inst in samples(isa, op, wave_size):
            found.append((op, format_inst(inst, isa), encode(inst, isa)))
            if not varies and (chip, wave_size) not in (("gfx1100", 32), ("gfx1200", 32)):
                break
    return found


@pytest.mark.parametrize(("chip", "wave_size"), TARGETS)
def test_every_row_assembles_to_our_bytes(chip, wave_size):
    ours = encoded_samples(chip, wave_size)
    lines = [text for _, text, _ in ours]
    theirs = llvm_encodings(lines, chip, wave_size)
    halves = [index for index, line in enumerate(lines) if re.search(r"\d\.[lh]|e64.*s8 op_sel", line)]
    for index, answer in zip(
        halves, llvm_encodings([lines[index] for index in halves], chip, wave_size, "+real-true16"), strict=True
    ):
        theirs[index] = answer
    wrong = [
        (text, code, answer)
        for (_, text, code), answer in zip(ours, theirs, strict=True)
        if answer != code and (isinstance(answer, bytes) or not OPTIONAL.search(text))
    ]
    assert not wrong[:10]
    accepted = {op for (op, _, code), answer in zip(ours, theirs, strict=True) if answer == code}
    assert accepted == {op for op, _, _ in ours}


@pytest.mark.parametrize(("chip", "wave_size"), TARGETS)
def test_decoding_gives_back_the_instruction(chip, wave_size):
    isa = instruction_set(CHIPS[chip])
    for _, text, code in encoded_samples(chip, wave_size):
        inst, size = decode(isa, code, 0, wave_size)
        assert (format_inst(inst, isa), size) == (text, len(code))


ISA = instruction_set(CHIPS["gfx1100"])


@pytest.mark.parametrize(
    ("name", "fields", "sources", "text"),
    [
        ("v_add_f32", {}, {0: register(3)}, "v_add_f32_e32 v1, s3, v33"),
        ("v_add_f32", {}, {1: register(3)}, "v_add_f32_e64 v1, v17, s3"),
        ("v_add_f32", {"neg": 2, "abs": 2}, {}, "v_add_f32_e64 v1, v17, -|v33|"),
        ("v_add_f16", {"op_sel": 9}, {}, "v_add_f16_e32 v1.h, v17.h, v33.l"),
        ("v_add_f16", {}, {1: register(VGPR + 128)}, "v_add_f16_e64 v1.l, v17.l, v128.l"),
        ("s_mov_b32", {}, {0: Operand(CONSTANT, LITERAL)}, "s_mov_b32 s16, lit(0x0)"),
        ("v_add_nc_u16", {}, {0: word(-100)}, "v_add_nc_u16 v1.l, -100, v33.l"),
        ("v_pk_add_u16", {}, {0: constant(0x3F800000, "pb16")}, "v_pk_add_u16 v1, lit(0x3f800000), v33"),
    ],
)
def test_the_shortest_form_is_chosen_and_spelled(name, fields, sources, text):
    inst = build(ISA, ISA[name], 32, fields, sources)
    assert format_inst(inst, ISA) == text
    assert llvm_encodings([text], "gfx1100", 32) == [encode(inst, ISA)]


@pytest.mark.parametrize(
    ("name", "fields", "sources"),
    [
        ("s_mov_b32", {}, {0: register(VGPR)}),
        ("global_load_b32", {"offset": 4096}, {}),
        ("global_load_b32", {"scope": 1}, {}),
        ("v_fma_f32", {}, {0: word(100), 1: word(200)}),
    ],
)
def test_what_no_form_holds_is_refused(name, fields, sources):
    with pytest.raises(EncodeError):
        encode(build(ISA, ISA[name], 32, fields, sources), ISA)


@pytest.mark.parametrize("code", [b"\xff\xff\xff\xff", b"\xff\x00\x80\xbe", b"\x00\x00"])
def test_unknown_and_cut_off_bytes_are_refused(code):
    with pytest.raises(DecodeError):
        decode(ISA, code, 0, 32)
