"""Aliases and initializers that are constant expressions."""

import pytest
from lane_kernel import KERNEL, LANE, launch
from llc_code import assemble, link
from oracles import CHIPS

import dagisel
from dagisel import views

POOL = """@pool = internal addrspace(1) global [4 x i32] [i32 3, i32 5, i32 7, i32 11]
@last = hidden alias i32, getelementptr (i32, ptr addrspace(1) @pool, i64 3)
"""
ADDRESS = "i64 ptrtoint (ptr addrspace(1) @pool to i64)"
LOADED = "%p = load volatile ptr, ptr addrspace(1) @g\n%result = load i32, ptr %p"
CASES = {
    "an alias of an alias": (
        "@g = alias i32, getelementptr (i8, ptr addrspace(1) @last, i64 -8)",
        "%result = load i32, ptr addrspace(1) @g", 5,
    ),
    "an alias of a cast": (
        "@g = alias i32, addrspacecast (ptr addrspace(1) @last to ptr)", "%result = load i32, ptr @g", 11,
    ),
    "a sum": (f"@g = addrspace(1) global i64 add (i64 8, {ADDRESS})", LOADED, 7),
    "a difference": (
        "@g = addrspace(1) global ptr inttoptr (i64 sub (i64 ptrtoint (ptr addrspace(1) @last to i64), i64 8) to ptr)",
        LOADED, 5,
    ),
    "a distance": (
        "@g = addrspace(1) global i32 trunc (i64 sub (i64 ptrtoint (ptr addrspace(1) "
        f"getelementptr (i8, ptr addrspace(1) @pool, i64 12) to i64), {ADDRESS}) to i32)",
        "%result = load volatile i32, ptr addrspace(1) @g", 12,
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_the_address_is_right_in_every_kind_of_output(name):
    definition, body, expected = CASES[name]
    ir, chip = POOL + definition + KERNEL.format(body=body), CHIPS[0]
    result = dagisel.compile(ir, chip, verify=True)
    again = dagisel.compile(views.dump(ir, chip, stop_after="select"), chip)
    for hsaco in (result.hsaco, link(result.object), link(assemble(result.asm, chip)), again.hsaco):
        assert launch(hsaco, LANE, 0) == [expected] * len(LANE)


@pytest.mark.parametrize(
    ("initializer", "message"),
    [
        ("i32 ptrtoint (ptr addrspace(1) @pool to i32)", "cannot fill in 32 bits of the address of @pool"),
        (f"i64 xor ({ADDRESS}, i64 1)", "cannot work out a constant xor"),
        (f"i64 sub (i64 1, {ADDRESS})", "cannot work out a constant sub"),
    ],
)
def test_what_no_loader_can_fill_in_is_refused_by_line(initializer, message):
    with pytest.raises(dagisel.CompileError, match=f":3: error: in @g: .*{message}"):
        dagisel.compile(f"{POOL}@g = addrspace(1) global {initializer}", CHIPS[0])
