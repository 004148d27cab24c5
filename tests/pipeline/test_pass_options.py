"""An option that cannot apply to a pass says why."""

import pytest

import dagisel


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"disable": ["waits"]}, "the waits pass is required"),
        ({"disable": ["peepole"]}, "no optional pass or rule is named peepole; try peephole"),
        ({"start_after": "exec"}, "-run-pass and -start-after take machine IR"),
    ],
)
def test_the_refusal_gives_its_reason(options, message):
    with pytest.raises(dagisel.CompileError, match=message):
        dagisel.compile("define void @f() { ret void }", mcpu="gfx1100", **options)


@pytest.mark.parametrize(
    ("rule", "mode"),
    [("quotient_in_any_mode", "dynamic"), ("flushing_quotient", "preserve-sign"), ("exact_root", "ieee")],
)
def test_no_rule_for_another_mode_takes_a_disabled_rules_place(rule, mode):
    ir = f"""define float @f(float %x, float %y) "denormal-fp-math-f32"="{mode},{mode}" {{
      %q = fdiv float %x, %y
      %r = call float @llvm.sqrt.f32(float %q)
      ret float %r
    }}"""
    dagisel.compile(ir, "gfx1100")
    with pytest.raises(dagisel.CompileError, match=rule):
        dagisel.compile(ir, "gfx1100", disable=[rule])
