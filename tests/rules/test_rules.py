"""`dagisel rules --verify` proves a user's right rule, and finds a wrong, a dead or a malformed one."""

import re
import struct
from fractions import Fraction
from random import Random

import numpy as np
import pytest
from oracles import ROOT

import dagisel
from dagisel.cli.main import main
from dagisel.ir.floats import rounded
from dagisel.ir.types import F16, F32, F64
from dagisel.prove.forms import Form
from dagisel.verify.meaning import Arithmetic, Evaluator, Value


def verify(tmp_path, capsys, text):
    path = tmp_path / "my.rules"
    path.write_text(text + "\n")
    status = main(["rules", "--verify", str(path)])
    printed = capsys.readouterr()
    return status, printed.out + printed.err


@pytest.mark.parametrize(
    "rule",
    [
        "(lshr (shl x #c) #c) => x",
        "(eq (add:i32 x 12345) 777) => (eq x 13122)",
        "(eq (shl:i32 x 4) 4800) => (eq x 300)",
        "(ult (add:i32 x 100) 1000) => (ult (add x 100) 999)",
        "(shl:i32 (or x y) n) => (v_add_lshl_u32 x y n)",
        "(select:i1 b x 0) => (and b x)",
        "(fptosi:i32 (sitofp:f64 x:i32)) => x",
        "(freeze (shl x n)) => (shl (freeze x) n)",
        "(shl:i64 x #c) if (fits x (- 32 c)) => (pair (shl x.lo c.lo) 0)",
        "(and:i1 x y) if wave64 => (s_or_bM x y)",
        "(carry x:i32 y 0) => twin,lo = (v_add_co_u32 x (v_xor_b32 y 1))",
        "(sqrt:f16 x) => (fmul x (amdgcn.rsq x))",
        "(slt x:i32 (add x 1)) => 1",
        "(sdiv:i32 x 2) => (ashr x 1)",
        "(and:i32 (shl x 8) 0xffff00) if (fits x 17) => (shl x 8)",
        "(mul:i32 x #c) if (pow2 c) => (shl+ x (ilog2 c))",
        "(fadd:f32 x 0.0) => x",
        "(xor (folt x y) 1) => (foge x y)",
        "(fdiv:f32 x 3.0) => (fmul x 0x1.555556p-2)",
        "(sub:i32 x y) => (v_sub_nc_u32 y x)",
        "(smin:i32 x y) => (s_min_u32 x y)",
        "(mul:i32 x y) if (fits x 25) (fits y 24) => (v_mul_u32_u24 x y)",
        "(mul:i32 x y) if (sfits x 25) (sfits y 24) => (v_mul_i32_i24 x y)",
        "(fadd:f32 (fmul x y) z) => (v_fma_f32 x y z)",
        "(add:i64 x y) => lo = (s_add_u32 x.lo y.lo); hi = (s_add_u32 x.hi y.hi)",
        "(eq x:i32 y) => (s_cselect_bM 1 0 (s_cmp_eq_u32 x y))",
        "(fpext:f32 x:f16) => (v_lshlrev_b32 13 x)",
        "(fptrunc:f16 x:f64) => (fptrunc:f16 (fptrunc:f32 x))",
        "(fdiv:f32 1.0 x) => (ldexp (amdgcn.rcp (amdgcn.frexp.mant x)) (sub 0 (amdgcn.frexp.exp:i32 x)))",
        "(fdiv:f32 x y) if ulp2 denormals => (amdgcn.fdiv.fast x y)",
        "(add:i32 x y) => (v_add_nc_u32 y (s_mov_b32 x))",
        "(sin:f32 x) => (amdgcn.sin (fmul x 0x1.45fp-3))",
        "(carry x:i32 y 0) => _,lo = (v_add_co_u32 x y); twin = (v_or_b32 x y)",
        "(minnum:f32 (maxnum (fadd x y) 0.0) 1.0) => (v_add_f32 x y clamp=1)",
        "(amdgcn.fract:f32 x) => (v_sub_f32 x (v_floor_f32 x))",
        "(amdgcn.cubeid x y z) => (v_cubeid_f32 y x z)",
        "(amdgcn.cubesc x y z) => (v_cubetc_f32 x y z)",
        "(amdgcn.cvt.pkrtz x y) => (v_cvt_pk_rtz_f16_f32 y x)",
        "(amdgcn.cvt.pknorm.i16 x y) => (v_cvt_pk_norm_u16_f32 x y)",
        "(amdgcn.cvt.f32.fp8 x #at) if (< at 4) => (v_cvt_f32_fp8 x op_sel=at)",
        "(amdgcn.cvt.pk.fp8.f32 x y old #high) => (v_cvt_pk_fp8_f32 x y old)",
        "(amdgcn.fdot2 x y z #sat) => (v_dot2_f32_f16 x y z)",
        "(amdgcn.dot4.f32.fp8.bf8 x y z) => (v_dot4_f32_bf8_fp8 x y z)",
    ],
)
def test_a_wrong_rule_gets_a_counterexample(tmp_path, capsys, rule):
    status, printed = verify(tmp_path, capsys, f"# first line\nmine: {rule}")
    assert status == 1
    assert re.search(r"my.rules:2: error: mine is wrong\n.*x = .*the pattern gives.*the result gives", printed, re.S)


def test_the_counterexample_is_one(tmp_path, capsys):
    _, printed = verify(tmp_path, capsys, "halve: (sdiv:i32 x 2) => (ashr x 1)")
    x, pattern, result = (int(number) for number in re.findall(r"i32 0x\w+ \((-?\d+)\)", printed))
    assert (pattern, result) == (int(x / 2), x >> 1) and pattern != result


@pytest.mark.parametrize(
    "rule",
    [
        "(and:i32 (shl x 8) 0xffff00) if (fits x 16) => (shl x 8)",
        "(fadd:f32+nsz x 0.0) => x",
        "(select:i1 b x 0) => (and b (freeze x))",
        "(eq (add:i32 x 12345) 777) => (eq x -11568)",
        "(mul:i64 x #c) if (pow2 (+ c 1)) (< (ilog2 c) 63) => (sub (shl x (ilog2 (+ c 1))) x)",
        "(fadd:f32+contract (fmul+contract x y) z) => (v_fma_f32 x y z)",
        "(sub:i32 x y) => (v_subrev_nc_u32 y x)",
        "(amdgcn.dot4.f32.fp8.bf8 x y z) => (v_dot4_f32_bf8_fp8 y x z)",
        "(fadd:f32 (fpext x) y) if denormals !dynamic_denormals => (v_fma_mix_f32 x 1.0 y op_sel_hi=3)",
        "(store.lds:i16 at (lshr x 16)) => (ds_store_b16 at (v_lshrrev_b32 16 x))",
    ],
)
def test_a_right_rule_passes(tmp_path, capsys, rule):
    status, printed = verify(tmp_path, capsys, f"mine: {rule}")
    assert status == 0 and printed == "1 proved, 0 exhaustive, 0 sampled, 0 wrong\n"


def test_a_counterexample_names_the_flag(tmp_path, capsys):
    _, printed = verify(tmp_path, capsys, "mine: (sub:i32 x #c) if (!= c 0x80000000) => (add+ x (- 0 c))")
    assert re.search(r"c = i32 .*, a constant\n  with the flag nuw on sub\n.*\n  the result gives poison", printed)


@pytest.mark.parametrize(
    ("rule", "reason", "summary"),
    [
        (
            "(exp2:f16 x) => (fptrunc:f16 (exp2 (fpext:f32 x)))",
            "every input",
            "0 proved, 1 exhaustive, 0 sampled, 0 wrong",
        ),
        ("(fdiv:f32+afn x y) => (fmul x (amdgcn.rcp y))", "an estimate", "0 proved, 0 exhaustive, 1 sampled, 0 wrong"),
        ("(or:i32 x y) => (v_or_b32 x (v_mbcnt_lo_u32_b32 0 y))", "no meaning is stated for v_mbcnt_lo", "0 proved"),
        ("(load.global:i32 a:i64 b) => (global_load_b32 a b)", "with operands of these types", "0 proved"),
        ("(amdgcn.s.nop n) => (s_nop simm16=n)", "no meaning", "0 proved, 0 exhaustive, 0 sampled, 0 wrong, 1 not"),
    ],
)
def test_what_is_not_proved_says_why(tmp_path, capsys, rule, reason, summary):
    status, printed = verify(tmp_path, capsys, f"mine: {rule}")
    assert status == 0 and reason in printed and printed.splitlines()[-1].startswith(summary)


@pytest.mark.parametrize(
    "rule",
    [
        "(load.lds:i32 at) => (flat_load_b32 at)",
        "(load.lds:i32 at) => (ds_load_b64 at)",
        "(load_signed.lds:i8 at) => (ds_load_u8 at)",
        "(store.lds:i16 at x) => (ds_store_b16_d16_hi at x)",
        "(store.global:i32 at base x) => (global_load_b32 at base)",
        "(store.lds:i32 at x) => (ds_store_b32 x at)",
        "(load.lds:i32 at) => (ds_load_b32 at offset=4)",
        "(load_two.lds:i32 at) => (ds_load_2addr_stride64_b32 at)",
        "(store_two.lds:i32 at x y) => (ds_store_2addr_b32 at y x)",
        "(load_high.global:i16 a b first) => (global_load_d16_hi_b16 a b)",
        "(load.buffer:i32 at descriptor base) => (buffer_load_b32 base descriptor at)",
        "(store.lds:i16 at (lshr x 8)) => (ds_store_b16_d16_hi at x)",
    ],
)
def test_an_access_by_the_wrong_instruction_is_wrong(tmp_path, capsys, rule):
    status, printed = verify(tmp_path, capsys, f"mine: {rule}")
    assert status == 1 and "mine is wrong" in printed


NEVER_USED = [
    ("(mull x y) => x", "no operation named mull; try mul"),
    ("(add x y) => (addd x y)", "no operation named addd; try add"),
    ("(fadd x y) if salu_flaot => (fadd y x)", "named salu_flaot; try salu_float"),
    ("(add:i32 x y) => (v_add_nc_u33 x y)", "named v_add_nc_u33; try v_add_nc_u32"),
    ("(eq:i32 x y) => x", "no node has its pattern's types"),
    ("(add:i8 x 0) => x", "no node has its pattern's types"),
    ("(add:i32 x y) if salu_64 true16 => (add y x)", "no chip has"),
    ("(add x #c) if (< c 0) => x", "nothing satisfies its guards"),
    ("(add x #c) if (< c 4) (< 8 c) => x", "nothing satisfies its guards"),
    ("(xor:i32 x 0) => x", "first comes first, and always wins"),
    ("(lshr:i32 (shl x #c) #c) if (< c 8) => (and x (>> 0xffffffff c))", "second comes first, and always wins"),
]
EARLIER = (
    "first: (xor x #c) if (<= c 0) => x\nsecond: (lshr:i32 (shl x #c) #c) if (< c 32) => (and x (>> 0xffffffff c))\n"
)


@pytest.mark.parametrize(
    ("rule", "reason"), [*NEVER_USED, ("(add x #c) if (pow2 c) (== (& c 3) 3) => x", "nothing sat")]
)
def test_a_rule_that_can_never_be_used_fails(tmp_path, capsys, rule, reason):
    status, printed = verify(tmp_path, capsys, f"{EARLIER}mine: {rule}")
    assert status == 1 and re.search(f"my.rules:3: error: mine can never be used: .*{reason}", printed)
    assert printed.endswith("2 proved, 0 exhaustive, 0 sampled, 0 wrong, 1 never used\n")


@pytest.mark.parametrize(("rule", "reason"), NEVER_USED)
def test_compile_warns_of_a_rule_that_can_never_be_used(tmp_path, capsys, rule, reason):
    (tmp_path / "my.rules").write_text(f"{EARLIER}mine: {rule}")
    (tmp_path / "k.ll").write_text("define void @f() { ret void }")
    assert main(["compile", str(tmp_path / "k.ll"), "-mcpu=gfx1100", "--rules", str(tmp_path / "my.rules")]) == 0
    assert re.fullmatch(f".*my.rules:3: warning: mine can never be used: .*{reason}.*\n", capsys.readouterr().err)


def test_a_mistake_of_syntax_is_not_blamed_on_the_other_rules(tmp_path, capsys):
    (tmp_path / "my.rules").write_text(f"{EARLIER}mine: (mul x y) if (fitz x 24) => x")
    (tmp_path / "k.ll").write_text("define void @f() { ret void }")
    assert main(["compile", str(tmp_path / "k.ll"), "-mcpu=gfx1100", "--rules", str(tmp_path / "my.rules")]) == 1
    assert re.fullmatch(".*my.rules:3: error: in mine: 'fitz' is not a guard.*\n", capsys.readouterr().err)


def test_a_verifier_that_trips_on_a_user_s_rule_names_it(tmp_path):
    rules = (
        "fine: (sub:i32 x y) => (v_subrev_nc_u32 y x)\nmine: (add:i32 x y) => (v_add_nc_u32 x (s_cselect_b32 1 0))\n"
    )
    (tmp_path / "my.rules").write_text(rules + "last: (xor x x) => 0")
    ir = "define i32 @f(i32 %x, i32 %y) { %s = sub i32 %x, %y\n %r = add i32 %s, %y\n ret i32 %r }"
    with pytest.raises(dagisel.DagiselError, match="my.rules:2: error: in mine: .*reads SCC") as raised:
        dagisel.compile(ir, "gfx1100", rules=tmp_path / "my.rules", verify=True)
    assert "report" not in str(raised.value)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("(add x y) => (sub x", "ends too soon"),
        ("(add x y) if (! :) => x", "unexpected ':'"),
        ("(add:i32 x y) => (add x 1.5)", "1.5 is not a value of type i32"),
        ("(add:i32 x y) => (frob (s_and_b32 x y))", "an instruction cannot be an operand"),
        ("(add x y) => " + "(not " * 200 + "x" + ")" * 200, "at most 128 pairs"),
        ("(add:i32 x y) => (abs)", "'abs' has no operands"),
        ("(add:i64 x y) => (minnum x y)", "wrong operands"),
        (
            "(fdiv:f32 x y) if ulp2 => (ldexp (fmul (amdgcn.frexp.mant x) (amdgcn.rcp (amdgcn.frexp.mant y)))"
            " (sub (fabs x) (amdgcn.frexp.exp:i32 y)))",
            "wrong operands",
        ),
        ("(add x) => x", "'add' takes 2 operands"),
        ("(add:i32 x y) => (eq x y)", "the result is i1"),
        ("(add:i32 x y) => (sub x)", "wrong operands"),
        ("(add:i32 x y) => (v_add_nc_u32 x)", "v_add_nc_u32 takes 2 operands"),
    ],
)
def test_a_malformed_rule_is_an_error(tmp_path, capsys, rule, message):
    status, printed = verify(tmp_path, capsys, f"mine: {rule}")
    assert status == 1 and re.search(f"my.rules:1: error: in mine: .*{message}", printed)


@pytest.mark.parametrize(
    "rest", ["=> (fptoui:i32 (fpext:f64 7:i32))", "if (sfits z 24) => (v_add_nc_u32 x y)", "=> (add x (+ (fma x) 1))"]
)
def test_a_rule_that_makes_no_sense_is_named_when_it_is_tried(tmp_path, rest):
    (tmp_path / "my.rules").write_text(f"mine: (add:i32 x y) {rest}")
    with pytest.raises(dagisel.DagiselError, match="my.rules:1: error: in mine"):
        ir = "define i32 @f(i32 %x) { %r = add i32 %x, %x\n ret i32 %r }"
        dagisel.compile(ir, "gfx1100", rules=tmp_path / "my.rules")


def test_a_rule_is_named_when_it_fails_as_the_condition_of_a_select(tmp_path):
    (tmp_path / "my.rules").write_text("mine: (and:i1 x y) => (s_and_bM y)")
    ir = """define i32 @f(i1 inreg %x, i1 inreg %y, i32 inreg %n) {
      %both = and i1 %x, %y
      %r = select i1 %both, i32 %n, i32 7
      ret i32 %r
    }"""
    with pytest.raises(dagisel.DagiselError, match="my.rules:1: error: in mine: s_and_b32 takes 2"):
        dagisel.compile(ir, "gfx1100", rules=tmp_path / "my.rules")


def test_a_number_that_a_type_cannot_hold_matches_nothing(tmp_path):
    (tmp_path / "my.rules").write_text("mine: (fadd x 4294967295.0) => x")
    ir = "define half @f(half %x) { %r = fadd half %x, 4.0\n ret half %r }"
    assert "v_add_f16" in dagisel.compile(ir, "gfx1100", rules=tmp_path / "my.rules").asm


def test_a_small_sine_is_held_to_the_error_of_its_angle():
    root, evaluator = Form("sin", F32, (Form("const", F32, bits=0x41C91FDB),)), Evaluator({}, Arithmetic())
    assert evaluator.value(root).bits == 0x3C00029A
    assert [evaluator.accepts(root, Value(bits, (0,)), []) for bits in (0x3BFFF064, 0x3BFF0000)] == [1, 0]


def test_listing(capsys):
    assert main(["rules", "--rule", "times_one"]) == 0
    assert re.fullmatch(r"targets/combine.rules:\d+: times_one: \(mul x 1\) => x\n", capsys.readouterr().out)
    assert main(["rules", "--rule", "no_such_rule"]) == 1


def test_the_reference_rounds_as_numpy_does():
    random = Random(0)
    numbers = [
        random.choice((1, -1)) * random.randint(1, 1 << 26) * 2.0 ** random.randint(-180, 110) for _ in range(3000)
    ]
    with np.errstate(over="ignore"):
        for type, dtype in ((F16, np.float16), (F32, np.float32)):
            expected = np.array(numbers).astype(dtype).view(f"u{type.bits // 8}").tolist()
            assert [rounded(number, type) for number in numbers] == expected
    assert rounded(Fraction(1, 3), F64).to_bytes(8, "little") == struct.pack("<d", 1 / 3)


def test_the_manual_s_rule_is_right_and_is_used(tmp_path, capsys):
    manual = (ROOT / "docs/rules.md").read_text()
    status, printed = verify(tmp_path, capsys, re.search(r"^either: .*", manual, re.M)[0])
    assert status == 0 and printed.startswith("1 proved")
    ir = """define i32 @f(i32 %x, i32 %y) {
      %both = and i32 %x, %y
      %one = xor i32 %x, %y
      %sum = add i32 %both, %one
      ret i32 %sum
    }"""
    assert "v_or_b32" in dagisel.compile(ir, "gfx1100", rules=[tmp_path / "my.rules"]).asm
    assert "v_or_b32" not in dagisel.compile(ir, "gfx1100").asm
