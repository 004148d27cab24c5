"""The compiler adds no wait or hazard fix that the checker could do without."""

import mutate
import pytest
from oracles import corpus_cases

import dagisel
from dagisel.sim.launch import load_case


@pytest.mark.parametrize(("folder", "chip"), corpus_cases("clang/nbody/", "clang/sgemm_tiled/"))
def test_every_wait_and_hazard_fix_is_one_that_the_checker_needs(folder, chip):
    case = load_case(folder)
    hsaco = dagisel.compile(case.ir_path(chip).read_bytes(), chip).hsaco
    verdicts = [verdict for _, verdict in mutate.judge(case, hsaco, limit=12)]
    assert "missed" not in verdicts and verdicts.count("caught") >= 4
