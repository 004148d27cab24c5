"""Reading code objects: whole ones, and damaged ones."""

import random

import pytest
from llc_code import case_ir, link, llc_hsaco, llc_object
from oracles import CORPUS
from sim_kernels import build

from dagisel.errors import DagiselError
from dagisel.loader.code_object import CodeObject, read_code_object
from dagisel.sim.launch import load_case
from dagisel.sim.run import run_case

SAXPY = CORPUS / "clang" / "saxpy"


@pytest.mark.parametrize(("chip", "user_sgprs"), [("gfx1100", 15), ("gfx1200", 2)])
def test_linked_and_relocatable_objects_give_the_same_kernel(chip, user_sgprs):
    relocatable = llc_object(case_ir(SAXPY, chip), chip)
    starts = []
    for data, is_linked in ((relocatable, False), (link(relocatable), True)):
        code = CodeObject(data)
        kernel = code.kernel("saxpy")
        assert (code.chip.name, code.is_linked, kernel.descriptor.wave_size) == (chip, is_linked, 32)
        assert kernel.descriptor.user_sgpr_count == user_sgprs
        assert [(a.offset, a.size) for a in kernel.arguments if not a.is_hidden] == [(0, 8), (8, 4), (16, 8), (24, 8)]
        starts.append(kernel.section.data[kernel.entry - kernel.section.address :][:64])
    assert starts[0] == starts[1]
    with pytest.raises(DagiselError, match="relocatable object cannot be run"):
        run_case(load_case(SAXPY), relocatable)


def test_other_files_are_refused_by_name(tmp_path):
    hsaco, path = llc_hsaco(SAXPY, "gfx1100"), tmp_path / "k.hsaco"
    with pytest.raises(DagiselError, match="k.hsaco: error: No such file"):
        read_code_object(path)
    for data, message in [
        (b"define void", "not an ELF file"),
        (hsaco[:18] + b"\x3e" + hsaco[19:], "not an AMDGPU object"),
        (hsaco[:48] + b"\x3f" + hsaco[49:], "unsupported chip"),
    ]:
        path.write_bytes(data)
        with pytest.raises(DagiselError, match=f"k.hsaco: error: .*{message}"):
            read_code_object(path)


def test_every_truncation_is_called_one():
    hsaco = llc_hsaco(SAXPY, "gfx1100")
    for length in range(4, len(hsaco), 13):
        with pytest.raises(DagiselError, match="the file is truncated"):
            CodeObject(hsaco[:length])


def test_an_undefined_symbol_is_named():
    ir = "declare void @absent() define amdgpu_kernel void @saxpy() { call void @absent() ret void }"
    with pytest.raises(DagiselError, match="needs absent, which it does not define"):
        run_case(load_case(SAXPY), link(llc_object(ir, "gfx1100")))


def count_errors(case, variants):
    """Anything but a report or a DagiselError fails the test."""
    errors = 0
    for hsaco in variants:
        try:
            run_case(case, hsaco, withhold=True, max_steps=200, profile=True)
        except DagiselError:
            errors += 1
    return errors


def test_a_damaged_code_object_runs_or_gets_an_error(rounds=1000, seed=0):
    rng, hsaco = random.Random(seed), llc_hsaco(CORPUS / "clang" / "conv_constant", "gfx1100")
    used = [at for at in range(len(hsaco)) if any(hsaco[max(at - 4, 0) : at + 4])]

    def damaged():
        data = bytearray(hsaco)
        for at in rng.sample(used, 4):
            data[at] = rng.choice([0, 255, rng.randrange(256), data[at] ^ 1 << rng.randrange(8)])
        return bytes(data)

    assert count_errors(load_case(CORPUS / "clang" / "conv_constant"), (damaged() for _ in range(rounds))) > 0


@pytest.mark.parametrize(("chip", "wave_size"), [("gfx1151", 64), ("gfx1200", 32)])
def test_random_instructions_run_or_get_an_error(chip, wave_size, rounds=1500, seed=0):
    rng, hole = random.Random(seed), b"\x5a" * 12
    case, hsaco = build(".fill 12, 1, 0x5a", results=0, chip=chip, wave_size=wave_size, next_free_vgpr=256)
    starts = [0x7E, 0x7F, 0x7C, 0xBE, 0xBF, 0xCC, 0xD4, 0xD5, 0xD6, 0xD7, 0xD8, 0xDC, 0xE0, 0xC4, 0xEC, 0xEE, 0xF4]

    def instruction():
        data = bytearray(rng.choice([0, 255, 124, *rng.randbytes(4)]) for _ in hole)
        data[3] = rng.choice([rng.choice(starts), data[3]])
        return data

    assert 0 < count_errors(case, (hsaco.replace(hole, instruction()) for _ in range(rounds))) < rounds
