"""LLVM's tools agree with what we write: the same bytes, a linkable object, and llc's argument layout."""

import re

import pytest
from llc_code import assemble, link, llc_hsaco
from oracles import corpus_cases, run_tool

import dagisel
from dagisel.sim.launch import load_case
from dagisel.sim.run import run_case

CONTROL_FLOW = (
    "cfg_* temporal_* irreducible multi_exit i1_phi_nested phi_cycles empty_exec uniform_in_divergent spill_divergent"
)
CASES = corpus_cases("clang/*/", *[f"ir/{name}/" for name in CONTROL_FLOW.split()], "ir/buffer_*/", "triton/matmul_i8/")


def text_section(data, folder):
    path = folder / "code.o"
    path.write_bytes(data)
    run_tool("llvm-objcopy-22", "-O", "binary", "--only-section=.text", path, folder / "text")
    return (folder / "text").read_bytes()


def argument_layout(hsaco, folder):
    path = folder / "code.hsaco"
    path.write_bytes(hsaco)
    notes = run_tool("llvm-readelf-22", "--all", path).decode()
    return re.findall(r"\.(offset|size|value_kind|kernarg_segment_size):\s+(\w+)", notes)


@pytest.mark.parametrize(("folder", "chip"), CASES)
def test_agrees_with_llvm(folder, chip, tmp_path):
    case = load_case(folder)
    result = dagisel.compile(case.ir_path(chip).read_bytes(), chip)
    assert text_section(assemble(result.asm, chip), tmp_path) == text_section(result.object, tmp_path)
    assert run_case(case, link(result.object)).ok
    assert argument_layout(result.hsaco, tmp_path) == argument_layout(llc_hsaco(folder, chip), tmp_path)
