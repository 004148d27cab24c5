"""A kernel reserves the LDS that it can reach, however kernels share their callees."""

import pytest
from lane_results import LANES, kernel, run
from llc_code import link
from oracles import CHIPS

import dagisel
from dagisel.errors import CompileError


def tile(name, words, convention=""):
    """A variable, and a function that swaps a lane's word in it. With no words it is dynamic."""
    definition = (
        f"internal addrspace(3) global [{words} x i32] poison" if words else "external addrspace(3) global [0 x i32]"
    )
    return f"""
@{name} = {definition}
define {convention} i32 @swap_{name}(i32 %id, i32 %new) "amdgpu-no-lds-kernel-id" {{
  %p = getelementptr i32, ptr addrspace(3) @{name}, i32 %id
  %old = atomicrmw xchg ptr addrspace(3) %p, i32 %new monotonic
  ret i32 %old
}}
define i32 @relay_{name}(i32 %id, i32 inreg %new) "amdgpu-no-lds-kernel-id" {{
  %old = tail call {convention} i32 @swap_{name}(i32 %id, i32 %new)
  ret i32 %old
}}"""


def user(first, second):
    """Each lane gets 12 if the variables lie apart and the kernel finds the second where its callee does."""
    body = f"""call i32 @relay_{first}(i32 %id, i32 inreg 10)
  call i32 @relay_{second}(i32 %id, i32 inreg 2)
  %ten = call i32 @relay_{first}(i32 %id, i32 inreg 0)
  %p = getelementptr i32, ptr addrspace(3) @{second}, i32 %id
  %two = load i32, ptr addrspace(3) %p
  %result = add i32 %ten, %two"""
    return kernel(body, first + second)


def sizes(result):
    return {name: described.lds_bytes for name, described in result.kernels.items()}


@pytest.mark.parametrize("opt_level", [0, 2])
@pytest.mark.parametrize("chip", CHIPS)
def test_three_kernels_reach_two_each_of_three_variables(chip, opt_level):
    ir = "".join(tile(name, 8000) for name in "abc") + user("a", "b") + user("b", "c") + user("c", "a")
    result = dagisel.compile(ir, chip, verify=True, opt_level=opt_level)
    assert sizes(result) == {"ab": 64000, "bc": 64000, "ca": 64000}
    for name in result.kernels:
        assert run(result.hsaco, name) == run(link(result.object), name) == [12] * len(LANES)


@pytest.mark.parametrize("chip", CHIPS)
def test_dynamic_lds_follows_each_kernels_own(chip):
    result = dagisel.compile(tile("a", 100) + tile("b", 15000) + tile("d", 0) + user("a", "d") + user("b", "d"), chip)
    assert sizes(result) == {"ad": 400, "bd": 60000}
    for name in result.kernels:
        assert run(result.hsaco, name, dynamic_lds=4 * len(LANES)) == [12] * len(LANES)


@pytest.mark.parametrize("chip", CHIPS)
def test_an_indirect_call_hands_on_the_kernels_number(chip):
    pointer = """
@chosen = internal addrspace(1) global ptr @swap_d
define i32 @relay_x(i32 %id, i32 inreg %new) "amdgpu-no-lds-kernel-id" {
  %callee = load ptr, ptr addrspace(1) @chosen
  %old = call i32 %callee(i32 %id, i32 %new)
  ret i32 %old
}"""
    users = (user("a", "d") + user("b", "d")).replace("relay_d", "relay_x")
    result = dagisel.compile(tile("a", 100) + tile("b", 200) + tile("d", 0) + pointer + users, chip, verify=True)
    assert sizes(result) == {"ad": 400, "bd": 800}
    for name in result.kernels:
        assert run(result.hsaco, name, dynamic_lds=4 * len(LANES)) == [12] * len(LANES)


def test_under_the_gfx_convention_a_variable_has_one_address():
    ir = "".join(tile(name, 100, "amdgpu_gfx") for name in "abc") + user("a", "b") + user("b", "c") + user("c", "a")
    result = dagisel.compile(ir, CHIPS[0], verify=True)
    for name in result.kernels:
        assert run(result.hsaco, name) == [12] * len(LANES)


def test_a_kernel_is_over_the_limit_by_its_callees_alone():
    calls = kernel("call i32 @swap_a(i32 %id, i32 0)\n%result = call i32 @swap_b(i32 %id, i32 0)", "greedy")
    with pytest.raises(CompileError, match="greedy.*80000 bytes of LDS"):
        dagisel.compile(tile("a", 10000) + tile("b", 10000) + calls, CHIPS[0])


def test_padding_does_not_put_a_kernel_over_the_limit():
    ir = """
@flag = internal addrspace(3) global [4 x i8] poison
@rest = internal addrspace(3) global [16383 x i32] poison, align 16
define internal void @set() {
  store volatile i8 1, ptr addrspace(3) @flag
  ret void
}""" + kernel("call void @set()\n%result = load volatile i32, ptr addrspace(3) @rest")
    assert sizes(dagisel.compile(ir, CHIPS[0])) == {"k": 65536}
