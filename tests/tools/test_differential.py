"""The comparison with llc: what it excuses, what it must not, and the right values where llc 22's code is wrong."""

import differential
import numpy as np
import pytest
from oracles import CHIPS

import dagisel
from dagisel.sim.launch import Buffer, Case, Output
from dagisel.sim.run import run_case

LANE = np.arange(32, dtype=np.uint32)


def kernel(body):
    """Replaces each lane's %x with its %result."""
    return f"""
define amdgpu_kernel void @k(ptr addrspace(1) %data) {{
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %own = getelementptr i32, ptr addrspace(1) %data, i32 %lane
  %x = load i32, ptr addrspace(1) %own
  {body}
  store i32 %result, ptr addrspace(1) %own
  ret void
}}
!0 = !{{i32 0, i32 2}}"""


def run(body, x, chip):
    case = Case("k", (1, 1, 1), (32, 1, 1), [Buffer("data")], {"data": np.resize(x, 32)}, {"data": Output()})
    return run_case(case, dagisel.compile(kernel(body), chip, verify=True).hsaco).buffers["data"]


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ("%result = sdiv i32 %x, 3", differential.DIFFERENT),
        ("%result = sdiv exact i32 %x, 3", differential.UNDEFINED),
        ("%result = load i32, ptr addrspace(1) %own, align 4", differential.DIFFERENT),
        ("%result = load i32, ptr addrspace(1) %own, align 8", differential.UNDEFINED),
        ("%result = load i32, ptr addrspace(1) %own, !range !0", differential.UNDEFINED),
        ("%bit = load i1, ptr addrspace(1) %own\n%result = zext i1 %bit to i32", differential.UNDEFINED),
        ("%result = add i32 %x, 1\nstore i32 %lane, ptr addrspace(1) %data", differential.DIFFERENT),
        (
            """%pair = bitcast i32 %x to <2 x i16>
            %half = shufflevector <2 x i16> %pair, <2 x i16> %pair, <2 x i32> <i32 1, i32 poison>
            %result = bitcast <2 x i16> %half to i32""",
            differential.DIFFERENT,
        ),
    ],
)
def test_a_planted_fault_is_excused_only_on_undefined_input(body, verdict, tmp_path, monkeypatch):
    compile = dagisel.compile

    def with_a_fault(ir, **options):
        return compile(ir.replace("store i32 %result", "%wrong = xor i32 %result, 1\nstore i32 %wrong"), **options)

    monkeypatch.setattr(dagisel, "compile", with_a_fault)
    ir = kernel(body.replace("%result = load", "store volatile i32 %lane, ptr addrspace(1) %own\n%result = load"))
    assert [found for _, found, _ in differential.compare_module(ir, "gfx1100", tmp_path)] == [verdict]


@pytest.mark.parametrize("chip", CHIPS)
def test_a_variable_power_of_a_negative_number(chip):
    body = "%power = call float @llvm.powi(float -2.0, i32 %x)\n%result = bitcast float %power to i32"
    assert run(body, LANE, chip).view(np.float32) == pytest.approx((-2.0) ** LANE, rel=1e-5)


@pytest.mark.parametrize("chip", CHIPS)
def test_a_wide_24_bit_product_in_a_sum_drops_the_high_bits_of_its_factors(chip):
    body = """%product = call i64 @llvm.amdgcn.mul.u24.i64(i32 %x, i32 %x)
    %addend = zext i32 %lane to i64
    %sum = add i64 %product, %addend
    %result = trunc i64 %sum to i32"""
    assert (run(body, np.uint32(0x01000003), chip) == 9 + LANE).all()


@pytest.mark.parametrize("chip", CHIPS)
def test_a_branch_on_whether_any_lane_fails_a_test(chip):
    body = """%small = icmp ult i32 %x, 12
    %failing = call i32 @llvm.amdgcn.icmp.i32(i1 %small, i1 0, i32 32)
    %any = icmp ne i32 %failing, 0
    br i1 %any, label %some, label %none
    none:
    ret void
    some:
    %result = add i32 %x, 100"""
    assert (run(body, LANE, chip) == LANE + 100).all()


@pytest.mark.parametrize("chip", CHIPS)
def test_a_product_narrowed_to_half_keeps_the_sign_of_zero(chip):
    body = """%float = bitcast i32 %x to float
    %product = fmul float %float, -3.0
    %half = fptrunc float %product to half
    %bits = bitcast half %half to i16
    %result = zext i16 %bits to i32"""
    assert (run(body, np.uint32(0), chip) == 0x8000).all()


def test_hidden_arguments_in_the_layout_of_code_object_v4_are_refused():
    body = (
        "%hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()\n%result = load i32, ptr addrspace(4) %hidden"
    )
    flag = '\n!llvm.module.flags = !{!1}\n!1 = !{i32 1, !"amdhsa_code_object_version", i32 400}'
    with pytest.raises(dagisel.CompileError, match=":6: .*code object v4"):
        dagisel.compile(kernel(body) + flag, "gfx1100")


def test_messages_are_sent_but_for_the_one_that_frees_the_vgprs():
    body = "call void @llvm.amdgcn.s.sendmsg(i32 {}, i32 77)\n%result = add i32 %x, 1"
    asm = dagisel.compile(kernel(body.format(1)), "gfx1100", verify=True).asm
    assert asm.index("m0, 0x4d") < asm.index("s_sendmsg sendmsg(MSG_INTERRUPT)")
    with pytest.raises(dagisel.CompileError, match=":6: .*frees the wave's VGPRs"):
        dagisel.compile(kernel(body.format(3)), "gfx1100")
