"""The kernels that run constructors and destructors, in one code object and across linked objects."""

import numpy as np
import pytest
from llc_code import assemble, link, llc_object
from oracles import CHIPS

import dagisel
from dagisel import views
from dagisel.loader.code_object import CodeObject
from dagisel.sim.dispatch import Dispatch
from dagisel.sim.launch import Case, Output
from dagisel.sim.run import run_case

pytestmark = pytest.mark.parametrize("chip", CHIPS)


def module(listed, address, priorities):
    """Each function appends its digit to the number at the address. `priorities` is by digit."""
    entries = ", ".join(
        f"{{ i32, ptr, ptr }} {{ i32 {p}, ptr @f{digit}, ptr null }}" for digit, p in priorities.items()
    )
    ir = f"@llvm.global_{listed} = appending global [{len(priorities)} x {{ i32, ptr, ptr }}] [{entries}]\n"
    for digit in priorities:
        ir += f"""define internal void @f{digit}() {{
          %p = inttoptr i64 {address} to ptr addrspace(1)
          %old = load i32, ptr addrspace(1) %p
          %shifted = mul i32 %old, 10
          %new = add i32 %shifted, {digit}
          store i32 %new, ptr addrspace(1) %p
          ret void
        }}\n"""
    return ir


@pytest.mark.parametrize(("listed", "kind", "order"), [("ctors", "init", 41325), ("dtors", "fini", 52314)])
@pytest.mark.parametrize("way", ["whole", "assembly", "machine IR", "ours first", "llc's first"])
def test_they_run_in_the_order_of_their_priorities(chip, listed, kind, order, way):
    first, second = {1: 200, 2: 65535, 3: 200}, {4: 30, 5: 65535}

    def build(address):
        whole = module(listed, address, first | second)
        if way == "whole":
            return dagisel.compile(whole, chip, verify=True).hsaco
        if way == "assembly":
            return link(assemble(dagisel.compile(whole, chip).asm, chip))
        if way == "machine IR":
            return dagisel.compile(views.dump(whole, chip, stop_after="select"), chip).hsaco
        makers = [lambda ir: dagisel.compile(ir, chip).object, lambda ir: llc_object(ir, chip)]
        one, other = makers if way == "ours first" else makers[::-1]
        return link(one(module(listed, address, first)), other(module(listed, address, second)))

    # These kernels take no arguments, so their functions are told where the simulator will put the buffer.
    case = Case(f"amdgcn.device.{kind}", (1, 1, 1), (1, 1, 1), [], {"log": np.zeros(1, np.uint32)}, {"log": Output()})
    address = Dispatch(case, CodeObject(build(1 << 40)), False).buffers["log"].base
    assert run_case(case, build(address)).buffers["log"].tolist() == [order]
