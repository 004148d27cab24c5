"""Each of LLVM's features is honoured, refused, or of no bearing on the code."""

import re
import subprocess

import pytest
from oracles import CHIPS, CORPUS, tool

import dagisel
from dagisel import views
from dagisel.check.checker import check_code
from dagisel.isa.table import ATOMIC, LOAD, STORE, instruction_set
from dagisel.sim.launch import load_case
from dagisel.sim.run import run_case
from dagisel.target import chips
from dagisel.target.features import known_features
from dagisel.testing import instructions

EMPTY = 'define amdgpu_kernel void @k() "target-features"="{}" {{ ret void }}'
REMOVABLE = {name: rows for name, (kind, rows) in known_features().items() if kind == "rows"}


def test_the_table_has_llvms_features():
    listed = subprocess.run(
        [tool("llc-22"), "-mtriple=amdgcn", "-mattr=help"], input="", capture_output=True, text=True
    )
    assert set(re.findall(r"^  (\S+) +- ", listed.stderr.partition("Available features")[2], re.M)) == {
        *known_features()
    }


def test_each_row_names_something():
    names = [opcode.name for chip in CHIPS for opcode in instruction_set(chips.CHIPS[chip]).all()]
    assert [rows for rows in REMOVABLE.values() if not any(re.fullmatch(rows, name) for name in names)] == []
    faults = {feature for chip in chips.CHIPS.values() for feature in chip.features}
    assert {fault for kind, fault in known_features().values() if kind == "workaround"} <= faults


@pytest.mark.parametrize(
    ("case", "feature", "instruction"),
    [
        ("ir/uniform_v3i32", "scalar-dwordx3-loads", "s_load_b96"),
        ("clang/black_scholes", "salu-float", r"s_\w+_f32"),
        ("clang/sgemm_blocked", "vopd", "v_dual"),
        ("clang/sgemm_blocked", "enable-ds128", "ds_load_b128"),
        ("clang/rmsnorm_half2", "fma-mix-insts", "v_fma_mix"),
    ],
)
def test_a_feature_that_is_off_is_not_used(case, feature, instruction):
    case = load_case(CORPUS / case)
    ir = case.ir_path("gfx1200").read_text()
    assert re.search(f"\t{instruction}", dagisel.compile(ir, "gfx1200").asm)
    result = dagisel.compile(ir, "gfx1200", mattr=f"-{feature}", verify=True)
    assert not re.search(f"\t{instruction}", result.asm) and run_case(case, result.hsaco).ok
    assert dagisel.compile(views.dump(ir, "gfx1200", mattr=f"-{feature}", stop_after="select")).object == result.object


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("case", ["ir/atomics_global", "clang/call_fractions", "clang/reduce_tree"])
def test_precise_memory_waits_after_every_access(case, chip):
    case = load_case(CORPUS / case)
    result = dagisel.compile(case.ir_path(chip).read_text(), chip, mattr="+precise-memory", verify=True)
    code = [inst for function in result.program.functions for block in function.blocks for inst in block.insts]
    following = [code[at + 1].op.name for at, inst in enumerate(code) if inst.op.effects & (LOAD | STORE | ATOMIC)]
    assert following and all(name.startswith("s_wait") for name in following)
    assert run_case(case, result.hsaco).ok and not check_code(result.hsaco)


def test_the_ir_can_turn_a_feature_off_too():
    ir = 'define float @f(float inreg %a) "target-features"="{}" {{ %r = fadd float %a, %a\n ret float %r }}'
    assert any(line.startswith("s_add_f32") for line in instructions(ir.format(""), "gfx1200"))
    assert not any(line.startswith("s_add_f32") for line in instructions(ir.format("-salu-float"), "gfx1200"))


@pytest.mark.parametrize(
    ("mattr", "message"),
    [
        ("+sparkle", "no feature is named sparkle"),
        ("-dpp", "dpp cannot be turned off"),
        ("+xnack", "xnack is not supported on gfx1100"),
        ("+salu-float", "salu-float is not supported on gfx1100"),
        ("+gfx12-insts", "gfx12-insts is not supported on gfx1100"),
    ],
)
def test_what_cannot_be_honoured_is_refused(mattr, message):
    with pytest.raises(dagisel.CompileError, match=message):
        dagisel.compile(EMPTY.format(""), "gfx1100", mattr=mattr)


def test_the_ir_may_allow_what_the_chip_lacks_but_not_forbid_what_the_code_needs():
    assert dagisel.compile(EMPTY.format("+mai-insts,+of-a-newer-llvm,-xnack"), "gfx1100").kernels
    with pytest.raises(dagisel.CompileError, match="fp64 cannot be turned off"):
        dagisel.compile(EMPTY.format("-fp64"), "gfx1100")
