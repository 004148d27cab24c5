"""A function that only its module can call saves what its callers need, and any other keeps the convention."""

import re

import pytest
from lane_kernel import KERNEL, LANE, folded, run
from oracles import CHIPS

import dagisel


def loaded(count, place):
    return "".join(f"%v{k} = load volatile i32, ptr addrspace(1) {place}\n" for k in range(count))


def function(name, linkage, count, call=""):
    """Returns `count` times what its argument points at, plus what it calls."""
    terms = [f"%v{k}" for k in reversed(range(count))] + ["%called"] * bool(call)
    stores = "".join(f"store volatile i32 %v{k}, ptr addrspace(1) %p\n" for k in range(count))
    body = f"{loaded(count, '%p')}{call and f'%called = call i32 @{call}(ptr addrspace(1) %p)'}\n{stores}"
    return (
        f"define {linkage} i32 @{name}(ptr addrspace(1) %p) noinline {{\n{body}{folded(terms)}\nret i32 %result\n}}\n"
    )


def caller(count, callee):
    call = f"%called = call i32 @{callee}(ptr addrspace(1) %own)\n"
    return loaded(count, "%own") + call + folded(["%called", *[f"%v{k}" for k in range(count)]])


def dwords_saved(before, body):
    asm = dagisel.compile(before + KERNEL.format(body=body), "gfx1100").asm
    return sum(int(bits) // 32 for bits in re.findall(r"scratch_store_b(\d+)", asm))


def test_a_local_function_saves_only_what_is_live_across_its_calls():
    assert dwords_saved(function("f", "internal", 100), caller(0, "f")) <= 2
    assert 10 <= dwords_saved(function("f", "internal", 115), caller(10, "f")) <= 12


@pytest.mark.parametrize(
    "before",
    [
        function("f", "", 100),
        function("f", "internal", 100) + "@pointer = addrspace(1) global ptr @f\n",
        function("f", "internal", 100) + "@other = alias i32 (ptr addrspace(1)), ptr @f\n",
        function("f", "internal", 100) + function("g", "", 0, "f"),
    ],
    ids=["external", "address", "alias", "external-caller"],
)
def test_a_function_that_another_module_can_reach_saves_all(before):
    assert dwords_saved(before, caller(0, "f")) >= 32


def test_a_leaf_takes_registers_that_it_need_not_save():
    assert dwords_saved(function("f", "", 55), caller(0, "f")) == 0
    assert run("gfx1100", caller(20, "f"), before=function("f", "", 55)) == (75 * LANE).tolist()


@pytest.mark.parametrize("chip", CHIPS)
def test_values_survive_a_chain_of_local_calls(chip):
    before = function("leaf", "internal", 120) + function("middle", "internal", 5, "leaf")
    assert run(chip, caller(30, "middle"), before=before) == (155 * LANE).tolist()


@pytest.mark.parametrize(("elsewhere", "is_small"), [("", True), ("call void @elsewhere()", False)])
def test_an_indirect_call_claims_the_registers_of_the_module_unless_it_is_open(elsewhere, is_small):
    before = "declare void @elsewhere()\n" + function("f", "internal", 60) + function("g", "internal", 2)
    body = f"""%is_f = icmp eq i32 %n, 0
      %slot = select i1 %is_f, ptr @f, ptr @g
      {elsewhere}
      %result = call i32 %slot(ptr addrspace(1) %own)"""
    asm = dagisel.compile(before + KERNEL.format(body=body), "gfx1100").asm
    vgprs = int(re.search(r"amdhsa_next_free_vgpr (\d+)", asm)[1])
    assert 60 <= vgprs <= 96 if is_small else vgprs == 192
