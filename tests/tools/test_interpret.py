"""The interpreter, against results that were worked out without it."""

import pytest
from interpret.group import Group
from interpret.judge import Outcome, allowance, wrong_bytes
from interpret.syntax import Module
from interpret.values import NAN, ROUNDING
from oracles import CORPUS

from dagisel.sim.launch import load_case

CASES = "int_i8 int_i24 int_i128 vec_v3i16 bit_idioms farith_f16 farith_f32 fcmp_f64 cvt_float_rounding".split()


@pytest.mark.parametrize("name", CASES)
def test_it_allows_a_cases_expected_bytes_and_no_others(name):
    case = load_case(CORPUS / "ir" / name)
    group = Group(Module(case.ir_path("gfx1100").read_text()), case)
    right = {name: output.expected.tobytes() for name, output in case.outputs.items()}
    assert not list(wrong_bytes(group, {name: Outcome(data, bytes(len(data))) for name, data in right.items()}))
    for name, data in right.items():
        wrong = Outcome(bytes(byte ^ 0x10 for byte in data), bytes(len(data)))
        stored = group.buffers[name].stores
        # Of a NaN or a zero, several may be right.
        allowed = {allowance(group, name, wrong, offset) for offset in stored}
        assert None in allowed and allowed <= {None, NAN.reason, ROUNDING.reason}
