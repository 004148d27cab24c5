"""Every corpus case gives its expected buffers and passes the checker, however it is compiled."""

import pytest
from oracles import corpus_cases

import dagisel
from dagisel.check.checker import check_code
from dagisel.sim.launch import load_case
from dagisel.sim.run import run_case

MODES = {"O2": {}, "O0": {"opt_level": 0}, "spilling": {"max_vgprs": 16, "max_sgprs": 20}}


def runs_right(folder, chip, **options):
    case = load_case(folder)
    hsaco = dagisel.compile(case.ir_path(chip).read_bytes(), chip, verify=True, **options).hsaco
    assert [str(finding) for finding in check_code(hsaco)] == []
    report = run_case(case, hsaco, withhold=True)
    assert report.ok, report.mismatches


@pytest.mark.parametrize(("folder", "chip"), corpus_cases("*/*/"))
def test_optimized(folder, chip):
    runs_right(folder, chip)


@pytest.mark.parametrize("mode", ["O0", "spilling"])
@pytest.mark.parametrize(("folder", "chip"), corpus_cases("clang/*/", "ir/*/", "llc-faults/*/"))
def test_other_modes(folder, chip, mode):
    runs_right(folder, chip, **MODES[mode])
