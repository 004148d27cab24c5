"""A 64-bit flat atomic does nothing on scratch memory, so its address is tested, once."""

import pytest
from oracles import CHIPS

from dagisel.testing import instructions


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(
    ("operation", "instruction"), [("add", "flat_atomic_add_u64"), ("nand", "flat_atomic_cmpswap")]
)
@pytest.mark.parametrize(("promise", "tests"), [("", 1), (", !noalias.addrspace !{i32 5, i32 6}", 0)])
def test_the_address_is_tested_unless_it_cannot_be_private(isel, chip, operation, instruction, promise, tests):
    ir = f"""define i64 @f(ptr %flat) {{
      %old = atomicrmw {operation} ptr %flat, i64 3 monotonic{promise}
      ret i64 %old
    }}"""
    isel(ir, chip, has=instruction + ".*")
    assert sum(line.startswith("flat_store_b64") for line in instructions(ir, chip)) == tests
