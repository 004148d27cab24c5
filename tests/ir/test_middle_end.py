"""--link and --optimize."""

import numpy as np
import pytest
from oracles import CHIPS, run_tool

import dagisel
from dagisel import views
from dagisel.loader.elf import Elf
from dagisel.sim.launch import Buffer, Case, Output
from dagisel.sim.run import run_case
from dagisel.testing import instructions

CALLER = """
define amdgpu_kernel void @k(ptr addrspace(1) %out) noinline optnone {
  %x = call i32 @first(i32 5)
  store i32 %x, ptr addrspace(1) %out
  ret void
}
declare i32 @first(i32)
"""
# @first reaches @third, in its own library, only through the other one. Both count in one private variable.
OUTER = """
@count = internal addrspace(1) global i32 0
define i32 @first(i32 %x) "target-cpu"="gfx900" "target-features"="+dpp" {
  store volatile i32 100, ptr addrspace(1) @count
  %y = call i32 @second(i32 %x)
  ret i32 %y
}
define i32 @third(i32 %x) {
  %count = load volatile i32, ptr addrspace(1) @count
  %y = add i32 %x, %count
  ret i32 %y
}
define i32 @unused() {
  %y = call i32 @nowhere()
  ret i32 %y
}
declare i32 @second(i32)
declare i32 @nowhere()
"""
INNER = """
define protected i32 @second(i32 %x) noinline optnone {
  %twice = shl i32 %x, 1
  %y = call i32 @third(i32 %twice)
  ret i32 %y
}
declare i32 @third(i32)
"""


@pytest.fixture
def library(tmp_path):
    def write(content, name="library.ll"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def stored(result):
    case = Case("k", (1, 1, 1), (1, 1, 1), [Buffer("out")], {"out": np.zeros(1, np.int32)}, {"out": Output()})
    return run_case(case, result.hsaco).buffers["out"][0]


@pytest.mark.parametrize("mattr", ["", "+wavefrontsize64"])
@pytest.mark.parametrize("optimize", [False, True])
def test_libraries_that_need_each_other(library, optimize, mattr):
    link = [library(run_tool("llvm-as-22", input=OUTER), "outer.bc"), library(INNER)]
    result = dagisel.compile(CALLER, "gfx1100", link=link, optimize=optimize, mattr=mattr, verify=True)
    assert stored(result) == 110
    assert len(result.program.functions) == (1 if optimize else 4)
    assert {symbol.name for symbol in Elf(result.object).symbols if symbol.binding} == {"k", "k.kd"}


def test_the_module_and_then_the_first_library_win(library):
    one, two = (library(f"define i32 @first(i32 %x) {{ ret i32 {n} }}", f"{n}.ll") for n in (1, 2))
    assert stored(dagisel.compile(CALLER, "gfx1200", link=[two, one])) == 2
    own = CALLER.replace("declare i32 @first(i32)", "define weak i32 @first(i32) { ret i32 3 }")
    assert stored(dagisel.compile(own, "gfx1200", link=one)) == 3


@pytest.mark.parametrize("optimize", [False, True])
def test_internalizing_keeps_kernels_and_variables(library, optimize):
    ir = CALLER.replace(
        "declare i32 @first(i32)", "@kept = addrspace(1) global i32 1\n" + OUTER.replace("gfx900", "gfx1100")
    )
    result = dagisel.compile(ir, "gfx1100", link=library(INNER), internalize=True, optimize=optimize)
    assert {symbol.name for symbol in Elf(result.object).symbols if symbol.binding} == {"k", "k.kd", "kept"}
    assert "unused" not in result.asm


def test_a_library_may_call_back_into_an_internalized_module(library):
    ir = CALLER + "define i32 @third(i32 %x) { ret i32 %x }"
    assert (
        stored(dagisel.compile(ir, "gfx1100", link=library(INNER.replace("second", "first")), internalize=True)) == 10
    )


def test_rocms_controls_follow_the_chip_unless_a_library_sets_them(library):
    reader = library(
        "@__oclc_ISA_version = external addrspace(4) constant i32\n"
        "define i32 @first(i32) { %v = load i32, ptr addrspace(4) @__oclc_ISA_version\n ret i32 %v }"
    )
    control = library("@__oclc_ISA_version = addrspace(4) constant i32 7", "control.ll")
    assert stored(dagisel.compile(CALLER, "gfx1151", link=reader)) == 11501
    assert stored(dagisel.compile(CALLER, "gfx1151", link=[control, reader])) == 7


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"BC\xc0\xde" + bytes(40), "library.ll cannot be read"),
        ("\nint main;", "library.ll cannot be read: line 2"),
        ('target triple = "x86_64-linux-gnu"', "library.ll is for x86_64"),
    ],
)
def test_a_bad_library(library, content, message):
    with pytest.raises(dagisel.CompileError, match=message):
        dagisel.compile(CALLER, "gfx1100", link=library(content))


def test_headers_with_every_kind_of_parenthesis():
    ir = r"""
    $group = comdat any
    %"pair<int (*)()>" = type { ptr addrspace(1), i32 }
    define weak i32 @"f(x)"(ptr addrspace(5) byval(%"pair<int (*)()>") %p, ptr initializes((0, 4)) %q) unnamed_addr
        noinline optnone "target-cpu"="gfx1100" comdat($group) align 4 {
      %x = alloca i32, addrspace(5)
      store i32 1, ptr %q
      store i32 7, ptr addrspace(5) %x
      %y = load i32, ptr addrspace(5) %x
      ret i32 %y
    }"""
    asm = dagisel.compile(ir, optimize=True, retarget=True, opt_level=0).asm
    assert "flat_store" in asm and "scratch_store" not in asm


def test_a_missing_library(tmp_path):
    with pytest.raises(dagisel.CompileError, match="none.bc: error: No such file"):
        dagisel.compile(CALLER, "gfx1100", link=tmp_path / "none.bc")


def test_invalid_ir_keeps_its_line():
    with pytest.raises(dagisel.CompileError, match=":4: "):
        dagisel.compile(CALLER.replace("i32 %x,", "i32 %y,"), "gfx1100", optimize=True)


def test_views_show_the_optimized_function(library):
    link = [library("define i32 @first(i32 %x) { %y = mul i32 %x, 111\n ret i32 %y }")]
    assert "0x22b" in views.dump(CALLER, "gfx1100", stop_after="select", link=link, optimize=True)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(("aux", "loads"), [(0, 1), (-(1 << 31), 3), (1 - (1 << 31), 3)])
@pytest.mark.parametrize(("family", "type"), [("raw", "<4 x i32>"), ("raw.ptr", "ptr addrspace(8)")])
def test_volatile_buffer_loads_survive(family, type, aux, loads, chip):
    load = f"call i32 @llvm.amdgcn.{family}.buffer.load.i32({type} %r, i32 0, i32 0, i32 {aux}) memory(read)"
    ir = f"""define amdgpu_kernel void @k(ptr addrspace(1) %out, {type} %r) {{
      %unused = {load}
      %a = {load}
      %b = {load}
      %sum = add i32 %a, %b
      store i32 %sum, ptr addrspace(1) %out
      ret void
    }}"""
    assert sum(line.startswith("buffer_load") for line in instructions(ir, chip, optimize=True)) == loads


def test_a_volatile_poll_stays_in_its_loop():
    ir = """define amdgpu_kernel void @k(<4 x i32> %r) {
      br label %poll
    poll:
      %flag = call i32 @llvm.amdgcn.raw.buffer.load.i32(<4 x i32> %r, i32 0, i32 0, i32 -2147483648)
      %is_set = icmp ne i32 %flag, 0
      br i1 %is_set, label %done, label %poll
    done:
      ret void
    }"""
    assert instructions(ir, "gfx1100", optimize=True) == instructions(ir, "gfx1100")


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("sin", "__ocml_sin_f64 .*ocml.bc"),
        ("_Z3sinf", "libclc"),
        ("_Z13get_global_idj", "opencl.bc.*libclc"),
        ("get_global_id", "libclc"),
        ("__ockl_get_local_id", "--link ockl.bc"),
        ("_Z6sinkerf", "_Z6sinkerf; --link the IR that defines them"),
    ],
)
def test_an_undefined_symbol_names_its_library(name, advice):
    with pytest.raises(dagisel.DagiselError, match=advice):
        _ = dagisel.compile(CALLER.replace("first", name), "gfx1100").hsaco
