"""`dagisel bisect` finds planted faults, and --trace-rules lists what fired."""

import re

import pytest
from oracles import ROOT
from test_views import TUTORIAL, run

from dagisel import pipeline

CASE = ROOT / "examples" / "vector_add"


@pytest.mark.parametrize(
    ("rule", "step"),
    [("wrong: (fadd:f32 x y) => (v_sub_f32 x y)", "select"), ("wrong: (fadd:f32 x y) => (fmul x y)", "combine")],
)
def test_a_wrong_rule(capsys, tmp_path, rule, step):
    (tmp_path / "my.rules").write_text(f"right: (add:i32 x y) if divergent => (v_add_nc_u32 y x)\n{rule}\n")
    status, text, _ = run(capsys, "bisect", CASE, "-mcpu=gfx1100", "--rules", tmp_path / "my.rules")
    assert status == 0 and re.search(rf"@vector_add: {step}: wrong \(.*my.rules:2\) on %\w+ \(line \d+\)", text)
    assert "values differ" in text and "With only --disable wrong, the case passes" in text


def break_pass(monkeypatch, name):
    real = getattr(pipeline, name)

    def damaged(machine):
        for inst in machine.instructions():
            if inst.op.name == "v_add_f32":
                inst.op = machine.subtarget.isa["v_mul_f32"]
        real(machine)

    monkeypatch.setattr(pipeline, name, damaged)


def test_a_wrong_optional_pass(capsys, monkeypatch):
    break_pass(monkeypatch, "simplify_instructions")
    status, text, _ = run(capsys, "bisect", CASE, "-mcpu=gfx1100")
    assert status == 0 and "\n  the peephole pass\n" in text


def test_no_optional_step_is_blamed_for_another_fault(capsys, monkeypatch):
    assert run(capsys, "bisect", CASE, "-mcpu=gfx1100")[:2] == (1, "The case passes, so there is nothing to find.\n")
    break_pass(monkeypatch, "fix_hazards")
    status, text, _ = run(capsys, "bisect", CASE, "-mcpu=gfx1100")
    assert status == 1 and "optional steps left out too" in text


def test_a_rule_that_the_mode_needs_is_never_left_out(capsys, tmp_path):
    (tmp_path / "my.rules").write_text("wrong: (fmul:f32 x #c) => (v_add_f32 c x)\n")
    case = ROOT / "tests/corpus/faults/divide_dynamic_denormals"
    status, text, _ = run(capsys, "bisect", case, "-mcpu=gfx1200", "--rules", tmp_path / "my.rules")
    assert status == 0 and "select: wrong" in text


def test_trace_rules(capsys):
    status, assembly, trace = run(capsys, "compile", TUTORIAL, "-mcpu=gfx1100", "--trace-rules")
    assert (status, assembly) == run(capsys, "compile", TUTORIAL, "-mcpu=gfx1100")[:2]
    assert re.search(
        r"(?s)combine: times_power_of_two \S+ on %first \(line 6\).*select: contract_add \S+ on %sum", trace
    )
