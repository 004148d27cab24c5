"""Behaviour that AMD's manuals give, or that others have seen on a GPU, and that LLVM does not assume."""

import numpy as np
import pytest
from sim_kernels import run

import dagisel
from dagisel.sim.launch import Buffer, Case, Output
from dagisel.sim.run import run_case

CHIPS = ["gfx1100", "gfx1200"]


@pytest.mark.parametrize(
    ("chip", "load", "expected"),
    [
        ("gfx1100", "s_load_b32 s8, s[12:13], 2", 0),
        ("gfx1100", "s_load_b32 s8, s[12:13], s9", 0),
        ("gfx1200", "s_load_b32 s8, s[6:7], s9 offset:6", 1),
        ("gfx1200", "s_load_u16 s8, s[12:13], 2", 1),
        ("gfx1100", "s_buffer_load_b32 s8, s[12:15], s9 offset:2", 1),
        ("gfx1200", "s_buffer_load_b32 s8, s[12:15], s9 offset:2", 0),
    ],
)
def test_a_scalar_load_rounds_each_part_of_its_address(chip, load, expected):
    parts = "s_add_u32 s12, s6, 2; s_mov_b32 s13, s7; s_mov_b64 s[14:15], 64; s_mov_b32 s9, 2"
    assert run(f"{parts}; {load}; s_wait_idle; v_mov_b32 v20, s8", chip=chip)[0, 0] == expected


@pytest.mark.parametrize("chip", CHIPS)
def test_a_16_bit_dot_product_repeats_an_inline_constant(chip):
    two_and_four = 0x44004000
    result = run("v_mov_b32 v20, 0; v_dot2_f16_f16 v20.l, 1.0, v10, 0", two_and_four, chip=chip)
    assert result[0].view(np.float16)[0] == 6


# The cases are those of tinygrad's tests of v_div_scale_f32, which run on GPUs with f32 denormals flushed.
@pytest.mark.parametrize(
    ("scaled", "numerator", "denominator", "value", "flag"),
    [
        ("v10", 2.0, 4.0, 2.0, 0),
        ("v10", 1.0, 0.0, np.nan, 1),
        ("v10", 0.0, 1.0, np.nan, 1),
        ("v11", 2.0**127, 1.0, 2.0**64, 1),
        ("v11", 1.0, 2.0**-149, np.nan, 1),
        ("v10", 2.0**-126, 1.0, 2.0**-62, 1),
        ("v10", 1.0, 2.0**127, 1.0, 1),
    ],
)
def test_div_scale_gives_the_hardware_s_value_and_flag(scaled, numerator, denominator, value, flag):
    body = f"v_div_scale_f32 v20, vcc_lo, {scaled}, v11, v10; v_cndmask_b32 v21, 0, 1, vcc_lo"
    results = run(body, numerator, denominator, results=2, float_denorm_mode_32=0)
    np.testing.assert_array_equal([results[0].view(np.float32)[0], results[1, 0]], [value, flag])


@pytest.mark.parametrize(("name", "type"), [("float", np.float32), ("double", np.float64)])
def test_division_is_correctly_rounded_where_quotients_turn_denormal(name, type):
    info, random = np.finfo(type), np.random.default_rng(1)
    low = random.integers(0, info.maxexp, 1024)
    high = low + info.minexp + random.integers(-3, 4, 1024)
    a, b = (np.ldexp(1 + random.random(1024) * 0.99, exponents).astype(type) for exponents in (high, low))
    ir = f"""
    define amdgpu_kernel void @k(ptr addrspace(1) %a, ptr addrspace(1) %b) {{
      %item = call i32 @llvm.amdgcn.workitem.id.x()
      %p = getelementptr {name}, ptr addrspace(1) %a, i32 %item
      %q = getelementptr {name}, ptr addrspace(1) %b, i32 %item
      %x = load {name}, ptr addrspace(1) %p
      %y = load {name}, ptr addrspace(1) %q
      %quotient = fdiv {name} %x, %y
      store {name} %quotient, ptr addrspace(1) %p
      ret void
    }}"""
    case = Case("k", (1, 1, 1), (1024, 1, 1), [Buffer("a"), Buffer("b")], {"a": a, "b": b}, {"a": Output()})
    np.testing.assert_array_equal(run_case(case, dagisel.compile(ir, "gfx1100").hsaco).buffers["a"], a / b)
