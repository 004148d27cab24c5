"""The checker and the disassembler on whole files: llc's code, that code with a fix removed, and damaged files."""

import random
import re
from collections import Counter

import mutate
import pytest
from llc_code import assemble, case_ir, link, llc_hsaco, llc_object
from oracles import CHIPS, CORPUS, corpus_cases

from dagisel.check.checker import check_code, find_routines
from dagisel.check.listing import disassemble
from dagisel.errors import DagiselError
from dagisel.isa.decode import decode
from dagisel.isa.printer import format_inst
from dagisel.isa.table import instruction_set
from dagisel.loader.code_object import CodeObject
from dagisel.loader.elf import Elf
from dagisel.sim.launch import load_case
from dagisel.target import chips

CALLS = """
define i32 @leaf(ptr %p) noinline {
  call void asm sideeffect "v_mov_b32 v100, 0", ""()
  %x = load i32, ptr %p
  ret i32 %x
}
define amdgpu_kernel void @main(ptr %p) #0 {
  %x = call i32 @leaf(ptr %p)
  store i32 %x, ptr %p
  ret void
}
attributes #0 = { nounwind }
"""
BROKEN_BY_LLC = ("vopd-parity", "vopd-overwrite", "vopd-scalars")


@pytest.mark.parametrize(("folder", "chip"), corpus_cases("*/*/"))
def test_llc_code_has_no_error(folder, chip):
    found = check_code(llc_hsaco(folder, chip))
    assert [str(finding) for finding in found if finding.name not in BROKEN_BY_LLC] == []


@pytest.mark.parametrize(("folder", "chip"), corpus_cases("ir/cfg_tangle", "ir/fdiv_sqrt_f32", "ir/i1_phi_nested"))
@pytest.mark.parametrize("flag", ["-O0", "-mattr=+wavefrontsize64"])
def test_llc_objects_have_no_error_unoptimised_or_in_wave64(folder, chip, flag):
    found = check_code(llc_object(case_ir(folder, chip), chip, flag))
    assert [str(finding) for finding in found if finding.is_error and finding.name != "wave64-overlap"] == []


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("linkage", ["", "internal", "hidden"])
def test_a_callee_counts_against_its_kernel(chip, linked, linkage):
    data = llc_object(CALLS.replace("define i32", f"define {linkage} i32"), chip)
    (finding,) = check_code(link(data) if linked else data)
    assert (finding.name, finding.function) == ("register-count", "leaf") and "v100" in finding.message


@pytest.mark.parametrize("wave_size", [32, 64])
def test_a_lone_function_shows_its_wave_size_by_its_use_of_exec(wave_size):
    ir = """define void @f(i1 %c, ptr addrspace(1) %p) {
      br i1 %c, label %then, label %end
    then:
      store i32 0, ptr addrspace(1) %p
      br label %end
    end:
      ret void
    }"""
    file = CodeObject(llc_object(ir, "gfx1100", f"-mattr=+wavefrontsize{wave_size}"))
    assert [routine.wave_size for routine in find_routines(file).values()] == [wave_size]


@pytest.mark.parametrize(
    ("folder", "chip"), corpus_cases("clang/call_fractions", "clang/reduce_tree", "clang/bfs_step", "clang/nbody")
)
def test_removing_a_wait_or_a_fix_from_llc_code_is_noticed(folder, chip):
    verdicts = Counter(verdict for _, verdict in mutate.judge(load_case(folder), llc_hsaco(folder, chip), limit=30))
    assert verdicts["missed"] == 0 and verdicts["caught"] >= 4


@pytest.mark.parametrize("chip", CHIPS)
def test_a_blind_checker_fails_the_mutation_test(chip, monkeypatch):
    monkeypatch.setattr(mutate, "check_code", lambda code: [])
    folder = CORPUS / "clang/vector_add"
    assert {verdict for _, verdict in mutate.judge(load_case(folder), llc_hsaco(folder, chip))} == {"missed"}


def function_bytes(data):
    file = CodeObject(data)
    return b"".join(file.contents(symbol, symbol.size) for symbol in file.functions)


@pytest.mark.parametrize(
    ("folder", "chip"),
    corpus_cases("clang/call_fractions", "clang/half_activation", "triton/flash_attention_causal", "ir/buffer_*"),
)
def test_a_disassembly_assembles_to_the_same_code(folder, chip):
    data = llc_hsaco(folder, chip)
    (code,) = [section.data for section in Elf(assemble(disassemble(data), chip)).sections if section.is_code]
    assert code == function_bytes(data)


@pytest.mark.parametrize("chip", CHIPS)
def test_a_disassembly_shows_graphics_instructions_and_unknown_words(chip):
    graphics = {
        "gfx1100": ["exp pos1, v1, off, v3, off done", "lds_param_load v7, attr9.z wait_vdst:3"],
        "gfx1200": ["export mrtz, v1, v2, v3, v4", "ds_direct_load v7 wait_va_vdst:3 wait_vm_vsrc:1"],
    }
    lines = [*graphics[chip], ".long 0xffffffff", "s_endpgm"]
    listing = disassemble(assemble("\n".join([".type f,@function", "f:", *lines, ".size f, .-f\n"]), chip))
    assert re.findall(r"\t(.*?) +;", listing) == lines


@pytest.mark.parametrize("chip", CHIPS)
def test_random_bytes_decode_and_print_or_are_refused(chip):
    generator, isa = random.Random(chip), instruction_set(chips.CHIPS[chip])
    decoded = 0
    for _ in range(20000):
        try:
            inst, size = decode(isa, generator.randbytes(16), 0, generator.choice((32, 64)))
        except DagiselError:
            continue
        decoded += 1
        assert size <= 16 and format_inst(inst, isa).startswith(inst.op.mnemonic)
    assert decoded > 5000


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("linked", [False, True])
def test_a_damaged_file_is_read_or_refused(chip, linked):
    generator = random.Random(f"{chip}{linked}")
    good = link(llc_object(CALLS, chip)) if linked else llc_object(CALLS, chip)
    outcomes = Counter()
    for _ in range(400):
        data = bytearray(good)
        for _ in range(generator.choice((1, 4, 16))):
            data[generator.randrange(len(data))] = generator.choice((0, 255, generator.randrange(256)))
        try:
            texts = [str(finding) for finding in check_code(bytes(data))] + [disassemble(bytes(data))]
            outcomes["read"] += bool(texts)
        except DagiselError:
            outcomes["refused"] += 1
    assert outcomes["read"] > 20 and outcomes["refused"] > 20
