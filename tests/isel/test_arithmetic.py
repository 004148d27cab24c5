"""The instructions that integer and 16-bit arithmetic select."""

import pytest
from oracles import CHIPS

from dagisel.testing import instructions

pytestmark = pytest.mark.parametrize("chip", CHIPS)


def vector_work(chip, result, arguments, body):
    """The vector instructions of a function that returns %r, without those that only move registers."""
    lines = instructions(f"define {result} @f({arguments}) {{\n{body}\nret {result} %r\n}}", chip, disable="pair")
    return [line for line in lines if line.startswith("v_") and not line.startswith(("v_mov", "v_swap"))]


def names(lines):
    return sorted(line.split()[0].removesuffix("_e32").removesuffix("_e64") for line in lines)


def integers(chip, body):
    return names(vector_work(chip, "i32", "i32 %a, i32 %b, i32 %c, i32 %d, i32 %e, i32 inreg %n", body))


def test_a_choice_of_bits_survives_the_sum_that_it_is_in(chip):
    body = """%x = xor i32 %b, %c\n%y = and i32 %x, %a\n%f = xor i32 %y, %c\n%s = add i32 %d, %e\n%t = add i32 %s, %f
      %not = xor i32 %b, -1\n%r = or i32 %t, %not"""
    assert integers(chip, body) == ["v_add3_u32", "v_bfi_b32", "v_bfi_b32"]


def test_a_majority_takes_two_steps(chip):
    body = "%o = or i32 %a, %b\n%x = and i32 %o, %c\n%y = and i32 %a, %b\n%r = or i32 %x, %y"
    assert integers(chip, body) == ["v_bfi_b32", "v_xor_b32"]


def test_a_fold_is_left_to_the_operand_that_needs_it(chip):
    body = "%x = xor i32 %a, %b\n%y = xor i32 %x, %c\n%s = add i32 %d, %e\n%r = add i32 %y, %s"
    assert integers(chip, body) == ["v_add3_u32", "v_xor3_b32"]


def test_a_scalar_test_joins_a_mask_or_a_sum_from_scc(chip):
    body = """%a = icmp ult i32 %x, 9\n%b = icmp ult i32 %n, 7\n%c = and i1 %a, %b\n%d = icmp eq i32 %m, 3
      %bit = zext i1 %d to i32\n%sum = add i32 %n, %bit\n%r = select i1 %c, i32 %x, i32 %sum"""
    lines = instructions(f"define i32 @f(i32 %x, i32 inreg %n, i32 inreg %m) {{\n{body}\nret i32 %r\n}}", chip)
    assert sum(line.startswith(("s_cselect", "s_and_b")) for line in lines) == 1


def test_the_low_half_of_a_needed_sum_is_not_made_again(chip):
    body = "%s = add i64 %a, %b\n%t = add i64 %s, %c\nstore i64 %t, ptr addrspace(1) %p\n%r = trunc i64 %t to i32"
    work = vector_work(chip, "i32", "i64 %a, i64 %b, i64 %c, ptr addrspace(1) %p", body)
    assert names(work) == ["v_add_co_ci_u32"] * 2 + ["v_add_co_u32"] * 2


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("%s = lshr i32 %a, 8\n%f = and i32 %s, 255\n%r = shl i32 %f, 2", ["v_dot4_u32_u8"]),
        ("%s = lshr i32 %a, 14\n%r = and i32 %s, 1020", ["v_dot4_u32_u8"]),
        ("%f = lshr i32 %a, 24\n%s = shl i32 %f, 3\n%r = add i32 %s, %b", ["v_dot4_u32_u8"]),
        ("%s = lshr i32 %a, 12\n%f = and i32 %s, 15\n%r = shl i32 %f, 2", ["v_dot8_u32_u4"]),
        ("%r = mul i32 %a, 1000", ["v_mad_u32_u16", "v_pk_mul_lo_u16"]),
        ("%r = mul i32 %a, 65792", ["v_lshl_add_u32", "v_lshlrev_b32"]),
    ],
)
def test_products_and_scaled_fields_run_at_the_full_rate(body, wanted, chip):
    assert integers(chip, body) == wanted


def test_packed_operands_are_splat_swapped_and_negated_for_nothing(chip):
    body = """%high = shufflevector <2 x half> %a, <2 x half> poison, <2 x i32> <i32 1, i32 1>
      %swapped = shufflevector <2 x half> %b, <2 x half> poison, <2 x i32> <i32 1, i32 0>
      %negated = fneg <2 x half> %c
      %r = call <2 x half> @llvm.fma(<2 x half> %high, <2 x half> %swapped, <2 x half> %negated)"""
    assert vector_work(chip, "<2 x half>", "<2 x half> %a, <2 x half> %b, <2 x half> %c", body) == [
        "v_pk_fma_f16 v0, v0, v1, v2 op_sel:[1,1,0] op_sel_hi:[1,0,1] neg_lo:[0,0,1] neg_hi:[0,0,1]"
    ]


def test_packed_integers_multiply_and_add_in_one(chip):
    body = "%m = mul <2 x i16> %a, %b\n%r = add <2 x i16> %m, %c"
    assert names(vector_work(chip, "<2 x i16>", "<2 x i16> %a, <2 x i16> %b, <2 x i16> %c", body)) == ["v_pk_mad_u16"]


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        ("contract", ["v_fma_mixhi_f16", "v_fma_mixlo_f16"]),
        ("", ["v_cvt_f16_f32", "v_fma_mix_f32", "v_fma_mix_f32", "v_fma_mixhi_f16"]),
    ],
)
def test_a_product_is_rounded_once_into_its_half_only_if_it_may_contract(flags, wanted, chip):
    body = f"""%wide = fpext <2 x half> %a to <2 x float>\n%p = fmul {flags} <2 x float> %wide, %b
      %r = fptrunc {flags} <2 x float> %p to <2 x half>"""
    assert names(vector_work(chip, "<2 x half>", "<2 x half> %a, <2 x float> %b", body)) == wanted


def test_nibbles_become_floats_under_one_mask(chip):
    body = """%bytes = bitcast i32 %a to <4 x i8>
      %low = and <4 x i8> %bytes, splat (i8 15)\n%r = uitofp <4 x i8> %low to <4 x float>"""
    wanted = ["v_and_b32", *[f"v_cvt_f32_ubyte{k}" for k in range(4)]]
    assert names(vector_work(chip, "<4 x float>", "i32 %a", body)) == wanted


def test_a_constant_for_inline_assembly_is_moved_once(chip):
    call = 'call i32 asm sideeffect "v_perm_b32 $0, $1, $1, $2", "=v,v,v"'
    body = "\n".join(f"%x{k + 1} = {call}(i32 %x{k}, i32 33619975)" for k in range(4))
    lines = instructions(f"define i32 @f(i32 %x0) {{\n{body}\nret i32 %x4\n}}", chip)
    assert sum("0x2010007" in line for line in lines) == 1
