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
