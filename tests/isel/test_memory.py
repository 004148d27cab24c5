"""Scalar loads, buffer intrinsics and volatile accesses, on both generations."""

import re

import pytest

import dagisel
from dagisel.testing import GENERATIONS, wrap_kernel

GFX11, GFX12 = GENERATIONS
VOLATILE = -(1 << 31)
SINGLE_LANE = '"amdgpu-flat-work-group-size"="1,1"'


def shader(body, arguments="ptr addrspace(4) inreg %p", attributes=""):
    """No kernel arguments are loaded here, so every scalar load is the test's own."""
    return f"define amdgpu_cs void @f({arguments}, ptr addrspace(1) %out) {attributes} {{\n{body}\nret void\n}}"


def copy(type, load):
    return f"%v = load {load}\nstore {type} %v, ptr addrspace(1) %out"


def test_a_single_lane_makes_an_address_in_vgprs_uniform(isel):
    load = copy("<3 x i32>", "<3 x i32>, ptr addrspace(4) %p, align 4")
    isel(shader(load, "ptr addrspace(4) %p"), has="global_load_b96", lacks="s_load.*")
    ir = shader(load, "ptr addrspace(4) %p", SINGLE_LANE)
    isel(ir, GFX11, has=["v_readfirstlane_b32", "s_load_b64"], lacks=["s_load_b96", "global_load.*"])
    isel(ir, GFX12, has=["v_readfirstlane_b32", "s_load_b96"], lacks="global_load.*")


@pytest.mark.parametrize(("type", "extend", "suffix"), [("i8", "z", "u8"), ("i8", "s", "i8"), ("i16", "s", "i16")])
def test_scalar_sub_dword_loads_are_gfx12s(isel, type, extend, suffix):
    body = (
        f"%v = load {type}, ptr addrspace(4) %p\n%w = {extend}ext {type} %v to i32\nstore i32 %w, ptr addrspace(1) %out"
    )
    isel(shader(body), GFX11, has=f"global_load_{suffix}", lacks="s_load.*")
    isel(shader(body), GFX12, has=f"s_load_{suffix}", lacks="global_load.*")


@pytest.mark.parametrize(
    ("before", "load", "scalar"),
    [
        ("", "i32, ptr addrspace(1) %p", True),
        ("store i32 0, ptr addrspace(3) null", "i32, ptr addrspace(1) %p", True),
        ("call void @llvm.amdgcn.s.barrier()", "i32, ptr addrspace(1) %p", False),  # another wave may have stored
        ("store i32 0, ptr addrspace(1) %out", "i32, ptr addrspace(1) %p, !invariant.load !{}", True),
        ("store i32 0, ptr addrspace(1) %out", "i32, ptr addrspace(1) %p", False),
        ("", "i32, ptr addrspace(1) %p, align 2", False),
        ("", "volatile i32, ptr addrspace(1) %p", False),
        ("", "atomic i32, ptr addrspace(1) %p monotonic, align 4", False),
    ],
)
def test_a_scalar_load_is_aligned_and_unchanging(isel, before, load, scalar):
    wanted, unwanted = ("s_load_b32", "global_load.*")[:: 1 if scalar else -1]
    isel(shader(f"{before}\n{copy('i32', load)}", "ptr addrspace(1) inreg %p"), has=wanted, lacks=unwanted)


def buffer_load(aux, name="%v", descriptor="%rsrc"):
    operands = f"ptr addrspace(8) {descriptor}, i32 %tid, i32 0, i32 {aux}"
    return f"{name} = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32({operands})\n"


def buffer_store(aux, offset="%tid"):
    operands = f"i32 %n, ptr addrspace(8) %rsrc, i32 {offset}, i32 0, i32 {aux}"
    return f"call void @llvm.amdgcn.raw.ptr.buffer.store.i32({operands})\n"


KEEP = "store i32 %v, ptr addrspace(1) %out\n"


@pytest.mark.parametrize(
    ("aux", "old", "new"),
    [
        (0, "", ""),
        (1, " glc", " th:TH_LOAD_NT"),
        (2, " slc", " th:TH_LOAD_HT"),
        (16, "", " scope:SCOPE_DEV"),
        (VOLATILE, " glc dlc", " scope:SCOPE_SYS"),
        (VOLATILE + 2, " glc slc dlc", " th:TH_LOAD_HT scope:SCOPE_SYS"),
    ],
)
def test_aux_bits_mean_different_things(isel, aux, old, new):
    isel(buffer_load(aux) + KEEP, GFX11, has=f"buffer_load_b32 .* offen{old}$")
    isel(buffer_load(aux) + KEEP, GFX12, has=f"buffer_load_b32 .* offen{new}$")


@pytest.mark.parametrize("use", ["", KEEP])
@pytest.mark.parametrize("chip", GENERATIONS)
def test_bit_31_never_reaches_an_atomics_encoding(chip, use):
    def code(aux):
        call = f"@llvm.amdgcn.raw.ptr.buffer.atomic.add.i32(i32 %n, ptr addrspace(8) %rsrc, i32 %tid, i32 0, i32 {aux})"
        return dagisel.compile(wrap_kernel(f"%v = call i32 {call}\n{use}"), chip)

    assert code(VOLATILE).object == code(0).object
    assert bool(re.search("buffer_atomic_add_u32 .*(glc|RETURN)", code(0).asm)) == bool(use)


@pytest.mark.parametrize(
    ("type", "call", "instruction"),
    [
        ("<2 x i32>", "raw.buffer.load.v2i32(<4 x i32> %d, i32 %i, i32 0, i32 0)", "buffer_load_b64 .* offen"),
        ("i32", "struct.buffer.load.i32(<4 x i32> %d, i32 %i, i32 %i, i32 0, i32 0)", "buffer_load_b32 .* idxen offen"),
        ("float", "raw.buffer.load.format.f32(<4 x i32> %d, i32 %i, i32 0, i32 0)", "buffer_load_format_x"),
        ("<2 x half>", "raw.buffer.load.format.v2f16(<4 x i32> %d, i32 %i, i32 0, i32 0)", "buffer_load_d16_format_xy"),
        ("float", "raw.tbuffer.load.f32(<4 x i32> %d, i32 %i, i32 0, i32 22, i32 0)", "tbuffer_load_format_x"),
        ("i32", "raw.buffer.atomic.cmpswap.i32(i32 1, i32 2, <4 x i32> %d, i32 %i, i32 0, i32 0)",
         "buffer_atomic_cmpswap_b32"),
        ("i32", "s.buffer.load.i32(<4 x i32> %d, i32 16, i32 0)", "s_buffer_load_b32"),
        ("i32", "s.buffer.load.i32(<4 x i32> %d, i32 %i, i32 0)", "buffer_load_b32"),
    ],
)  # fmt: skip
def test_buffer_forms(isel, type, call, instruction):
    body = f"%v = call {type} @llvm.amdgcn.{call}\nstore {type} %v, ptr addrspace(1) %out"
    isel(shader(body, "<4 x i32> inreg %d, i32 %i"), has=instruction, lacks="v_readfirstlane_b32")


def test_only_a_divergent_descriptor_needs_a_waterfall_loop(isel):
    make = (
        "%d = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %in, i16 0, i64 {}, i32 0)\n"
    )
    load = buffer_load(0, descriptor="%d") + KEEP
    isel(make.format(64) + load, has="buffer_load_b32", lacks=["v_readfirstlane_b32", "s_cbranch.*"])
    divergent = "%size = zext i32 %tid to i64\n" + make.format("%size") + load
    isel(divergent, has=["v_readfirstlane_b32", "buffer_load_b32", "s_cbranch.*"])


@pytest.mark.parametrize(
    "store",
    [
        "store volatile i32 1, ptr addrspace(1) %out\n",
        "store volatile i32 1, ptr %flat\n",
        buffer_store(VOLATILE),
        buffer_store(24),
    ],
)
def test_a_system_scope_store_waits_for_earlier_stores_on_gfx12(isel, store):
    ir = f"store i8 0, ptr addrspace(1) %in\n{store}"
    isel(ir, GFX12, has=["global_store_b8", "s_wait_storecnt 0x0", r"\w+_store_b32 .*scope:SCOPE_SYS"])


def test_a_volatile_lds_store_waits_for_nothing(isel):
    ir = shader("store i8 0, ptr addrspace(1) %out\nstore volatile i32 1, ptr addrspace(3) %p", "ptr addrspace(3) %p")
    isel(ir, has=["global_store_b8", "ds_store_b32"], lacks=r"s_wait\w*cnt")
