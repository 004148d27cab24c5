"""The image and ray intrinsics, against llc's code in the simulator and against llvm-mc."""

import runpy
import sys

import pytest
from image_kernels import Kernel, names
from llc_code import assemble, link, llc_object
from oracles import CHIPS, ROOT

import dagisel
from dagisel.check.checker import check_code
from dagisel.loader.elf import Elf
from dagisel.sim.run import run_case

_PARTS = 4


def code_of(data):
    return [section.data for section in Elf(data).sections if section.is_code]


def agree(kernel, chip, mattr="", **options):
    result = dagisel.compile(kernel.ir, chip, verify=True, mattr=mattr, **options)
    assert [str(finding) for finding in check_code(result.hsaco) if finding.is_error] == []
    assert code_of(assemble(result.asm, chip, f"-mattr={mattr}")) == code_of(result.object)
    theirs = run_case(kernel.case(), link(llc_object(kernel.ir, chip, f"-mattr={mattr}"))).buffers["out"]
    assert theirs.any()
    assert run_case(kernel.case(), result.hsaco, withhold=True).buffers["out"].tolist() == theirs.tolist()


@pytest.mark.parametrize("part", range(_PARTS))
@pytest.mark.parametrize("chip", CHIPS)
def test_every_intrinsic_agrees_with_llc(chip, part):
    kernel = Kernel(names(chip)[part::_PARTS], f"{chip} {part}")
    agree(kernel, chip, "+wavefrontsize64" * (part == 1), opt_level=0 if part == 2 else 2)
