"""Traps and clocks, on both generations."""

import pytest
from oracles import CHIPS


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(
    ("call", "instruction"),
    [("void @llvm.debugtrap()", "s_trap"), ("i64 @llvm.readsteadycounter()", "s_sendmsg_rtn_b64")],
)
def test_intrinsics_without_operands(isel, chip, call, instruction):
    isel(f"call {call}", chip, has=instruction)
