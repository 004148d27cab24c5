"""Every corpus case gives its expected buffers and passes the checker, however it is compiled."""

import pytest
from oracles import corpus_cases

import dagisel
from dagisel.check.checker import check_code
from dagisel.sim.launch import load_case
from dagisel.sim.run import run_case

MODES = {"O2": {}, "O0": {"opt_level": 0}, "spilling": {"max_vgprs": 16, "max_sgprs": 20}}


def runs_right(folder, chip, mcpu="", **options):
    case = load_case(folder)
    hsaco = dagisel.compile(case.ir_path(chip).read_bytes(), mcpu or chip, verify=True, **options).hsaco
    assert [str(finding) for finding in check_code(hsaco)] == []
    report = run_case(case, hsaco, withhold=True)
    assert report.ok, report.mismatches


@pytest.mark.parametrize(("folder", "chip"), corpus_cases("*/*/"))
def test_optimized(folder, chip):
    runs_right(folder, chip)


@pytest.mark.parametrize("mode", ["O0", "spilling"])
@pytest.mark.parametrize(("folder", "chip"), corpus_cases("clang/*/", "ir/*/", "llc-faults/*/", "faults/*/"))
def test_other_modes(folder, chip, mode):
    runs_right(folder, chip, **MODES[mode])


# These count on 32 lanes; in wave64 llc refuses them or is wrong too.
WAVE32_ONLY = ("q4_matvec", "reduce_shuffle", "ids_3d", "lane_shuffles", "ballot", "temporal_i1")
TARGETS = {
    "gfx1100": [("gfx1102", ""), ("gfx1151", ""), ("gfx1100", "+wavefrontsize64")],
    "gfx1200": [("gfx1201", "+cumode"), ("gfx1200", "+wavefrontsize64")],
}


@pytest.mark.parametrize(
    ("folder", "chip", "other", "features"),
    [
        pytest.param(*case.values, other, features, id=f"{case.id}-{other}{features}")
        for case in corpus_cases("ir/*/", "clang/[b-r]*/")
        for other, features in TARGETS[case.values[1]]
        if "64" not in features or not any(word in case.id for word in WAVE32_ONLY)
    ],
)
def test_other_targets(folder, chip, other, features):
    runs_right(folder, chip, mcpu=other, mattr=features, retarget=True)
