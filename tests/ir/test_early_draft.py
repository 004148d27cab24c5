"""Text is read while LLVM parses it, and that reading counts only if LLVM prints the same lines."""

import pytest

import dagisel
from dagisel.ir import llvm, source

HEAD = '\nsource_filename = "k"\ntarget triple = "amdgcn-amd-amdhsa"\n'
KERNEL = """
define amdgpu_kernel void @k(ptr addrspace(1) %p, float %x) #0 {
entry:
  %q = fdiv float 1.000000e+00, %x, !fpmath !0
  store float %q, ptr addrspace(1) %p, align 4
  ret void
}
attributes #0 = { "amdgpu-flat-work-group-size"="1,64" }
!0 = !{float 2.500000e+00}
"""


@pytest.fixture
def readings(monkeypatch):
    made = []

    def counted(lines, draft=source.Draft):
        made.append(lines)
        return draft(lines)

    if not source.__file__.endswith(".py"):
        pytest.skip("compiled code cannot be watched")
    monkeypatch.setattr(source, "Draft", counted)
    return made


def test_llvms_own_printing_is_read_once(readings):
    printed = llvm.print_text(HEAD + KERNEL).replace("2.500000e+00", "2.5").replace('"1,64"', '"1\\2C64"')
    result = dagisel.compile(printed, "gfx1100")
    assert len(readings) == 1
    assert result.kernels["k"].max_workgroup_size == 64
    assert result.object == dagisel.compile(KERNEL, "gfx1100").object


@pytest.mark.parametrize(
    ("canonical", "written"), [("1.000000e+00", "0x3FF0000000000000"), (", align 4", ""), ("  ret", "; ret\nret")]
)
def test_any_other_spelling_is_read_again(canonical, written, readings):
    result = dagisel.compile(HEAD + KERNEL.replace(canonical, written), "gfx1100")
    assert len(readings) == 2
    assert result.object == dagisel.compile(KERNEL, "gfx1100").object


def test_a_string_does_not_change_the_next_line():
    lines = '  %"ptr addrspace(" = fneg float %x\n  %y = call float @llvm.fabs.f32(float %x)\n  ret void'
    result = dagisel.compile(KERNEL.replace("  ret void", lines), "gfx1100")
    assert result.object == dagisel.compile(KERNEL, "gfx1100").object


@pytest.mark.parametrize(
    "line",
    [
        "  %a = add i99999999999 1, 2",
        "  %a = freeze [9999999999 x i8] splat (i8 1)",
        "  %a = freeze <9_999_999_999 x i8> splat (i8 1)",
        "  %a = freeze " + "] " * 90_000 + "[1 x " * 90_000,
        "   %a = freeze" + "\n    [1 x" * 90_000 + "\n  i8",
        "  call void @k(",
    ],
    ids=range(6),
)
def test_invalid_text_gets_llvms_verdict(line):
    with pytest.raises(dagisel.CompileError, match=r"^<input>:(\d+:)? error: (?!internal)"):
        dagisel.compile(HEAD + KERNEL.replace("  ret void", line + "\n  ret void"), "gfx1100")
