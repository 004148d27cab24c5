"""The simulator is proved on llc's code: the corpus's expected values come from neither."""

import re

import pytest
from llc_code import case_ir, link, llc_hsaco, llc_object
from oracles import CORPUS, corpus_cases

from dagisel.sim.fault import StepLimitError
from dagisel.sim.launch import load_case
from dagisel.sim.run import run_case


@pytest.mark.parametrize(("folder", "chip"), corpus_cases("clang/*/", "ir/*/", "triton/*/", "tinygrad/*/"))
def test_llc_code_is_right_even_with_loads_withheld(folder, chip):
    assert run_case(load_case(folder), llc_hsaco(folder, chip), withhold=True).mismatches == []


@pytest.mark.parametrize(("folder", "chip"), corpus_cases("clang/*/"))
def test_unoptimised_llc_code_is_right(folder, chip):
    assert run_case(load_case(folder), llc_hsaco(folder, chip, "-O0")).mismatches == []


@pytest.mark.parametrize("name", ["clang/call_fractions", "clang/sgemm_tiled", "ir/farith_f16", "ir/cfg_tangle"])
@pytest.mark.parametrize(
    ("chip", "features"),
    [("gfx1102", "+wavefrontsize64"), ("gfx1151", "+cumode"), ("gfx1201", "+wavefrontsize64,+real-true16")],
)
def test_other_chips_and_modes(name, chip, features):
    ir = re.sub(rb'"target-(cpu|features)"="[^"]*"', b'"stripped"', case_ir(CORPUS / name, "gfx1100"))
    hsaco = link(llc_object(ir, chip, f"-mattr={features}"))
    assert run_case(load_case(CORPUS / name), hsaco, withhold=True).mismatches == []


@pytest.mark.parametrize(("folder", "chip"), corpus_cases("llc-faults/*/"))
def test_llc_s_known_faults_are_seen(folder, chip):
    case, hsaco = load_case(folder), llc_hsaco(folder, chip)
    if folder.name == "irreducible_direct":
        with pytest.raises(StepLimitError, match="still running after 50000 instructions"):
            run_case(case, hsaco, max_steps=50_000)
    else:
        assert "values differ" in run_case(case, hsaco).mismatches[0]
