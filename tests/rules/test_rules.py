"""Every built-in rule's result agrees with its pattern, and `dagisel rules --verify` finds a user's wrong rule."""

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
from dagisel.rules.ruleset import STAGES, built_in_rules
from dagisel.verify.rules import RuleChecker

# These are steps of division, which is checked as a whole, and a barrier.
WITHOUT_REFERENCE = {"inverse_32", "inverse_64", "scaled_operand", "scaled_flag", "first_to_signal"}
WITHOUT_REFERENCE |= {"quotient_in_any_mode", "double_quotient_in_any_mode"}  # lower/test_mode.py runs these


@pytest.mark.parametrize("stage", STAGES)
def test_built_in_rules(stage):
    checker = RuleChecker(instances=12)
    verdicts = [verdict for rule in built_in_rules(stage) for verdict in checker.check(rule, stage)]
    assert [(verdict.text, verdict.counterexample) for verdict in verdicts if verdict.counterexample] == []
    unchecked = {verdict.source.name: verdict.unchecked for verdict in verdicts if not verdict.values}
    assert {name: reason for name, reason in unchecked.items() if name not in WITHOUT_REFERENCE} == {}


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
        "(fadd:f32+contract (fmul+contract x y) z) => (v_fma_f32 x y z)",
        "(sub:i32 x y) => (v_subrev_nc_u32 y x)",
    ],
)
def test_a_right_rule_passes(tmp_path, capsys, rule):
    status, printed = verify(tmp_path, capsys, f"mine: {rule}")
    assert status == 0 and printed.startswith("1 passed, 0 wrong, 0 not checked")


@pytest.mark.parametrize(
    ("rule", "reason"),
    [("(frob x) => x", "frob has no reference"), ("(add x #c) if (< c 0) => x", "no types and values")],
)
def test_a_rule_that_cannot_be_checked_does_not_pass(tmp_path, capsys, rule, reason):
    _, printed = verify(tmp_path, capsys, f"mine: {rule}")
    assert reason in printed and "0 passed, 0 wrong, 1 not checked" in printed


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
    assert status == 0 and printed.startswith("1 passed")
    ir = """define i32 @f(i32 %x, i32 %y) {
      %both = and i32 %x, %y
      %one = xor i32 %x, %y
      %sum = add i32 %both, %one
      ret i32 %sum
    }"""
    assert "v_or_b32" in dagisel.compile(ir, "gfx1100", rules=[tmp_path / "my.rules"]).asm
    assert "v_or_b32" not in dagisel.compile(ir, "gfx1100").asm
