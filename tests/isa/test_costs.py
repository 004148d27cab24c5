"""The compiler's table of costs covers every instruction, and the judges do not read it."""

import pytest
from oracles import CHIPS, ROOT

from dagisel.isa.costs import cost_class, costs_of
from dagisel.isa.table import instruction_set
from dagisel.target import chips


@pytest.mark.parametrize("chip", CHIPS)
def test_every_instruction_has_a_class_and_every_class_an_instruction(chip):
    used = {cost_class(op) for op in instruction_set(chips.CHIPS[chip]).all()}
    assert used | {"salu_float"} == set(costs_of(chips.CHIPS[chip]).classes)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("s_add_u32", "salu"), ("s_mul_hi_u32", "salu_multiply"), ("s_mul_f32", "salu_float"), ("v_add_co_u32", "valu"),
        ("v_dual_fmac_f32", "valu"), ("v_lshlrev_b64", "shift64"), ("v_mul_lo_u32", "multiply"),
        ("v_mad_u64_u32", "mad64"), ("v_rcp_f32", "trans"), ("v_rcp_f64", "double"), ("ds_load_b96", "lds128"),
        ("v_wmma_f32_16x16x16_bf16", "wmma16"), ("v_wmma_f32_16x16x16_fp8_bf8", "wmma8"), ("s_nop", "control"),
    ],
)  # fmt: skip
def test_classes(name, expected):
    assert cost_class(instruction_set(chips.CHIPS["gfx1200"])[name]) == expected


@pytest.mark.parametrize(("chip", "wmma", "branch"), [("gfx1100", 32, 27), ("gfx1200", 16, 10)])
def test_each_generation_has_its_own_column(chip, wmma, branch):
    costs = costs_of(chips.CHIPS[chip])
    assert costs.of(instruction_set(chips.CHIPS[chip])["v_wmma_f32_16x16x16_f16"]).pipe == wmma
    assert costs.delays["branch_taken"] == branch


def test_the_judges_do_not_read_the_costs():
    sources = {path: path.read_text() for part in ("sim", "check") for path in (ROOT / "dagisel" / part).rglob("*.py")}
    names = ("isa.costs", "isa import costs", "costs.txt")
    assert sources and not [path for path, text in sources.items() if any(name in text for name in names)]
