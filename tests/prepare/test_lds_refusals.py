"""LDS variables whose place cannot be honoured are refused."""

import pytest
from lane_kernel import run
from oracles import CHIPS

import dagisel

pytestmark = pytest.mark.parametrize("chip", CHIPS)


@pytest.mark.parametrize(
    ("before", "body", "message"),
    [
        ("@v = addrspace(3) global i32 poison, !absolute_symbol !0\n!0 = !{i32 8, i32 9}", "", "absolute_symbol"),
        ("@w = addrspace(3) global i32 poison\n@v = alias i32, ptr addrspace(3) @w", "", "is an alias"),
    ],
)
def test_a_fixed_address_or_an_alias_is_refused(before, body, message, chip):
    with pytest.raises(dagisel.CompileError, match=message):
        run(chip, body + "\n%result = load i32, ptr addrspace(3) @v", before=before)
