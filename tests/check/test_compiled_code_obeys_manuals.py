"""Code on which llc 22, or an obvious selection, breaks a rule of AMD's manuals."""

import numpy as np
import pytest

import dagisel
from dagisel.check.checker import check_code
from dagisel.sim.launch import Buffer, Case, Output, scalar
from dagisel.sim.run import run_case

pytestmark = pytest.mark.parametrize("chip", ["gfx1100", "gfx1200"])

KERNEL = """
define amdgpu_kernel void @k(ptr addrspace(1) noalias %out, ptr addrspace(1) noalias readonly %in, i32 %n, i32 %m) {{
entry:
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %own = getelementptr {type}, ptr addrspace(1) %out, i32 %lane
  %x = load {type}, ptr addrspace(1) %own
  {body}
  store {type} %result, ptr addrspace(1) %own
  ret void
}}
"""
WORDS = np.arange(100, 164, dtype=np.uint32)


def compiled(ir, chip, **options):
    result = dagisel.compile(ir, chip, verify=True, **options)
    assert [str(finding) for finding in check_code(result.hsaco)] == []
    return result


def run(chip, body, type="i32", x=WORDS, n=0, m=0, **options):
    """The %result of each of 64 lanes, from its %x."""
    hsaco = compiled(KERNEL.format(type=type, body=body), chip, **options).hsaco
    arguments = [Buffer("out"), Buffer("in"), scalar("u32", n), scalar("u32", m)]
    case = Case("k", (1, 1, 1), (64, 1, 1), arguments, {"out": x, "in": WORDS}, {"out": Output()})
    return run_case(case, hsaco, withhold=True).buffers["out"]


def test_a_wave_with_no_lane_on_skips_a_matrix_multiply(chip):
    factor = f"<{16 if chip == 'gfx1100' else 8} x half>"
    multiply = f"call <8 x float> @llvm.amdgcn.wmma.f32.16x16x16.f16({factor} %a, {factor} %a, <8 x float>"
    body = f"""
      %one = uitofp i32 %n to half
      %first = insertelement {factor} poison, half %one, i32 0
      %a = shufflevector {factor} %first, {factor} poison, {factor.replace("half", "i32")} zeroinitializer
      %once = {multiply} %x)
      %low = icmp ult i32 %lane, 32
      br i1 %low, label %again, label %join
    again:
      %twice = {multiply} %once)
      br label %join
    join:
      %result = phi <8 x float> [%twice, %again], [%once, %entry]
    """
    result = run(chip, body, "<8 x float>", np.zeros(512, np.float32), n=1)
    assert result.tolist() == [32] * 256 + [16] * 256


@pytest.mark.parametrize(
    ("offset", "n"), [("add i64 0, 2", 6), ("add i64 0, 3", 5), ("add i64 0, -2", 10), ("zext i32 %m to i64", 5)]
)
@pytest.mark.parametrize("type", ["i32", "i16"])
def test_an_aligned_scalar_address_may_have_unaligned_parts(chip, offset, n, type):
    body = f"""
      %first = zext i32 %n to i64
      %second = {offset}
      %base = getelementptr i8, ptr addrspace(1) %in, i64 %first
      %address = getelementptr i8, ptr addrspace(1) %base, i64 %second
      %next = getelementptr i8, ptr addrspace(1) %address, i64 4
      %a = load {type}, ptr addrspace(1) %address, align 4
      %b = load {type}, ptr addrspace(1) %next, align 4
      %sum = add {type} %a, %b
      %result = {"zext" if type == "i16" else "bitcast"} {type} %sum to i32
    """
    assert run(chip, body, n=n, m=3)[0] == WORDS[2] + WORDS[3]


def test_a_scalar_buffer_offset_may_have_unaligned_parts(chip):
    body = """
      %address = ptrtoint ptr addrspace(1) %in to i64
      %pair = insertelement <2 x i64> <i64 0, i64 256>, i64 %address, i32 0
      %descriptor = bitcast <2 x i64> %pair to <4 x i32>
      %offset = add nuw i32 %n, 6
      %result = call i32 @llvm.amdgcn.s.buffer.load.i32(<4 x i32> %descriptor, i32 %offset, i32 0)
    """
    assert run(chip, body, n=2)[0] == WORDS[2]


@pytest.mark.parametrize("type", ["i32", "i64", "float", "double"])
def test_wave64_masks_stay_off_the_sgprs_that_they_are_made_from(chip, type):
    """The masks are all live at once, so that they cannot all take VCC."""
    test, make = ("icmp ult", "mul") if type[0] == "i" else ("fcmp olt", "fdiv")
    body = f"""
      %a = {test} {type} %x, %u
      %b = {test} {type} %x, %v
      %made = {make} {type} %x, %w
      %c = {test} {type} %made, %w
      %either = xor i1 %a, %b
      %odd = xor i1 %either, %c
      %result = select i1 %odd, {type} %made, {type} %x
    """
    ir = KERNEL.format(type=type, body=body).replace("i32 %n, i32 %m", f"{type} %u, {type} %v, {type} %w")
    assert "v_cmp" in compiled(ir, chip, mattr="+wavefrontsize64").asm


@pytest.mark.parametrize("intrinsic", ["fdot2.f16.f16", "fdot2"])
def test_a_constant_factor_of_a_dot_product_keeps_both_halves(chip, intrinsic):
    type = "float" if intrinsic == "fdot2" else "half"
    clamp = ", i1 false" * (type == "float")
    body = f"""
      %pair = bitcast i32 %x to <2 x half>
      %dot = call {type} @llvm.amdgcn.{intrinsic}(<2 x half> %pair, <2 x half> <half 1.0, half 0.0>, {type} 0.0{clamp})
      %result = fptoui {type} %dot to i32
    """
    two_and_four = np.full(64, 0x44004000, np.uint32)
    assert run(chip, body, x=two_and_four)[0] == 2


def test_only_gfx11_lets_the_first_half_of_a_pair_overwrite_a_source_of_the_second(chip):
    ir = """
    define <2 x i32> @f(i32 %x) {
      %sum = add i32 %x, 5
      %result = insertelement <2 x i32> zeroinitializer, i32 %sum, i32 1
      ret <2 x i32> %result
    }"""
    assert ("::" in compiled(ir, chip).asm) == (chip == "gfx1100")


@pytest.mark.parametrize("other", ["%u", "1000"])
def test_a_half_of_a_pair_reads_one_scalar_value(chip, other):
    ir = f"""
    define <2 x i32> @f(i32 %x, i32 %y, i32 %z, i32 inreg %u) {{
      %test = icmp ult i32 %x, %y
      %chosen = select i1 %test, i32 %x, i32 {other}
      %sum = add i32 %z, %y
      %first = insertelement <2 x i32> poison, i32 %chosen, i32 0
      %result = insertelement <2 x i32> %first, i32 %sum, i32 1
      ret <2 x i32> %result
    }}"""
    assert "v_dual_cndmask" not in compiled(ir, chip).asm


@pytest.mark.parametrize(
    "operands", ["%u, %v", "%u, %x", "%x, %u", "0.1, %u", "3.0, %u", "%swapped, %x", "%x, %swapped"]
)
def test_div_scale_names_one_operand_twice(chip, operands):
    ir = f"""
    define double @f(double %x, double inreg %u, double inreg %v) {{
      %words = bitcast double %x to <2 x i32>
      %turned = shufflevector <2 x i32> %words, <2 x i32> poison, <2 x i32> <i32 1, i32 0>
      %swapped = bitcast <2 x i32> %turned to double
      %quotient = fdiv double {operands}
      ret double %quotient
    }}"""
    assert "v_div_scale_f64" in compiled(ir, chip).asm


def test_a_wave64_mask_does_not_take_the_place_of_its_dying_source(chip):
    ir = """
    define amdgpu_kernel void @k(i32 %n, i32 %m, ptr addrspace(1) %out) {
      %lane = call i32 @llvm.amdgcn.workitem.id.x()
      %twice = shl i32 %lane, 1
      %a = icmp ult i32 %lane, %m
      %b = icmp ult i32 %twice, %n
      %one = xor i1 %a, %b
      %result = select i1 %one, i32 7, i32 %twice
      %own = getelementptr i32, ptr addrspace(1) %out, i32 %lane
      store i32 %result, ptr addrspace(1) %own
      ret void
    }"""
    assert "v_cmp_gt_u32_e64" in compiled(ir, chip, mattr="+wavefrontsize64").asm


@pytest.mark.parametrize("operation", ["usub_sat", "usub_cond"])
@pytest.mark.parametrize("space", [1, 7])
def test_an_atomic_that_must_return_does_so_when_its_result_is_unused(chip, operation, space):
    ir = f"""
    define void @f(ptr addrspace({space}) inreg %p, i32 %x) {{
      atomicrmw {operation} ptr addrspace({space}) %p, i32 %x monotonic, !amdgpu.no.fine.grained.memory !{{}}
      ret void
    }}"""
    (atomic,) = [line for line in compiled(ir, chip).asm.splitlines() if "_atomic_" in line]
    assert "glc" in atomic or "TH_ATOMIC_RETURN" in atomic
